import pandas as pd
import pytest
from support.tables import capture_file

import workbench

TOP = (1 << 64) - 1


@pytest.fixture
def counter(tmp_path):
    events = [{"kind": "read", "device": "card", "offset": 8, "width": 8, "value": v} for v in (7, 2, TOP, TOP - 3)]
    return capture_file(tmp_path / "counter.parquet", events)


def test_a_difference_of_values_is_signed_and_exact_in_sql_and_pandas(counter):
    expected = [-5, TOP - 2, -3]
    found = workbench.sql(
        "SELECT delta(value, lag(value) OVER (ORDER BY seq)) AS step FROM events ORDER BY seq", counter
    )
    values = workbench.load(counter).events()["value"]
    for steps in (found["step"], workbench.delta(values, values.shift())):
        assert pd.isna(steps[0]) and steps[1:].tolist() == expected
    assert workbench.delta(values[:2], 5).tolist() == [2, -3]


def test_a_subtraction_that_overflows_points_to_delta(counter, mmio):
    status, _, err = mmio("sql", "SELECT value - lag(value) OVER (ORDER BY seq) FROM events", counter)
    assert status == 2 and "delta(" in err


def test_aggregates_of_values_print_in_hex_and_counts_do_not(counter, mmio):
    query = "SELECT max(value), min(value) AS least_value, count(value), in_hex(sum(seq) - 22) FROM events"
    assert mmio("sql", query, counter)[1].splitlines()[1].split() == ["0xffffffffffffffff", "0x2", "4", "-0x10"]


def test_in_hex_keeps_large_numbers_exact_beside_absent_ones():
    assert workbench.in_hex(pd.Series([TOP, None, 10], dtype="UInt64")).fillna("-").tolist() == [hex(TOP), "-", "0xa"]


def test_thousands_of_unnamed_places_keep_their_own_labels_beside_a_named_one(tmp_path):
    offsets = range(0, 20_000, 4)
    events = [{"kind": "write", "device": "screen", "offset": offset, "width": 4, "value": 1} for offset in offsets]
    events += [{"kind": "write", "addr": 0x26BC24008, "width": 4, "value": 0x405}, {"kind": "mark", "name": "end"}]
    run = workbench.load(capture_file(tmp_path / "frame.parquet", events), chip="t8103")
    found = run.events(["register", "offset", "tm.queue"])
    assert found["register"][:-1].tolist() == [*(f"screen+{offset:#x}" for offset in offsets), "tm.push"]
    assert found["offset"][:-1].tolist() == [*offsets, 0x1C24008]
    assert found["tm.queue"].dropna().tolist() == [4] and found.iloc[-1].isna().all()
