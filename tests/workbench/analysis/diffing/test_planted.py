"""Every kind of change is found under every kind of noise. The cases follow the manual, not the code."""

import pytest

from benchmarks.planted import CHANGES, CLOCK, NOISES, judge, make_case


@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize("change", CHANGES)
def test_a_planted_change_is_found_in_a_short_run(change, noise):
    case = make_case(0, change, noise, long=False)
    assert judge(case).found, f"no row says {case.proof[0]}"


@pytest.mark.slow
@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize("change", CHANGES)
def test_a_planted_change_is_found_in_long_runs(change, noise):
    for seed in (1, 2):
        case = make_case(seed, change, noise, long=True)
        assert judge(case).found, f"seed {seed}: no row says {case.proof[0]}"


@pytest.mark.parametrize(
    ("seed", "change", "noise"),
    [(1613, "removed interrupt", "baseline"), (599, "added interrupt", "all"), (1245, "changed word", "baseline")],
)
def test_a_timer_or_a_clock_neither_hides_a_change_nor_floods_the_report(seed, change, noise):
    found, false = judge(make_case(seed, change, noise, long=True))
    assert found
    assert sum(row["addr"] == CLOCK for row in false) <= 1
