"""Every kind of change is found under every kind of noise. The cases follow the manual, not the code."""

import pytest

from benchmarks.planted import CHANGES, NOISES, judge, make_case

# The manual promises these, and the diff misses them for some seeds.
KNOWN_MISSES = {
    ("wait never ends", "background"): "a timeout is folded into the next wait",
    ("wait never ends", "all"): "a timeout is folded into the next wait",
    **{
        (change, noise): "a steady interrupt is excused when a timer's interrupts move around it"
        for change in ("added interrupt", "removed interrupt")
        for noise in ("baseline", "all")
    },
}


def combinations():
    for change in CHANGES:
        for noise in NOISES:
            reason = KNOWN_MISSES.get((change, noise))
            yield pytest.param(change, noise, marks=[pytest.mark.xfail(reason=reason)] if reason else [])


@pytest.mark.parametrize(("change", "noise"), list(combinations()))
def test_a_planted_change_is_found_in_a_short_run(change, noise):
    case = make_case(0, change, noise, long=False)
    assert judge(case).found, f"no row says {case.proof[0]}"


@pytest.mark.slow
@pytest.mark.parametrize(("change", "noise"), list(combinations()))
def test_a_planted_change_is_found_in_long_runs(change, noise):
    for seed in (1, 2):
        case = make_case(seed, change, noise, long=True)
        assert judge(case).found, f"seed {seed}: no row says {case.proof[0]}"
