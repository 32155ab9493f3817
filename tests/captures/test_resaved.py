"""Captures that other programs have filtered and saved."""

import json

import duckdb
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

from captures.errors import InputError
from captures.events import CaptureInfo
from captures.schema import batch_from_rows
from captures.store import write_capture
from workbench.core.loading import open_run

BIG = 2**64 - 3
EVENTS = [
    {"kind": "read", "addr": 16, "value": 1},
    {"kind": "write", "addr": 20, "value": BIG, "device": "a"},
    {"kind": "memory", "data": b"abc", "link": 0},
    {"kind": "memory", "same_as": 2, "link": 1},
    {"kind": "queue", "name": "submit", "attrs": '{"program": 3}'},
]


@pytest.fixture
def paths(tmp_path):
    write_capture(tmp_path / "a.parquet", [batch_from_rows(EVENTS)], CaptureInfo("m1n1", "t8103"))
    return tmp_path / "a.parquet", tmp_path / "b.parquet"


def by_pandas(a, b):
    frame = pd.read_parquet(a)
    frame[frame.kind != "read"].to_parquet(b)


def by_pyarrow(a, b):
    pq.write_table(pq.read_table(a).filter(pc.field("seq") > 0), b)


def by_duckdb(a, b):
    duckdb.connect().read_parquet(str(a)).filter("kind != 'read'").order("seq desc").write_parquet(str(b))


@pytest.mark.parametrize("save", [by_pandas, by_pyarrow, by_duckdb])
def test_it_opens_with_its_links_renumbered_and_says_what_was_lost(paths, save):
    save(*paths)
    run = open_run(paths[1])
    write, first, second, submit = run.capture.read_group(0).to_pylist()
    assert (write["seq"], write["value"], write["device"], first["link"], second["link"]) == (0, BIG, "a", None, 0)
    assert (run.capture.data_of(second), json.loads(submit["attrs"])) == (b"abc", {"program": 2})
    (notice,) = run.info.notices
    assert "at least 1 of its events were taken out" in notice
    assert "1 of its links" in notice
    assert (run.info.chip == "t8103") != ("give --chip" in notice)


def test_a_lost_tail_or_column_is_told_of(paths):
    pq.write_table(pq.read_table(paths[0]).slice(0, 2), paths[1])
    assert "may have been taken out" in open_run(paths[1]).info.notices[0]
    pq.write_table(pq.read_table(paths[0]).drop_columns(["pc", "seq"]), paths[1])
    assert "it has no seq, pc" in open_run(paths[1]).info.notices[0]
    assert open_run(paths[0]).info.notices == []


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"kind": ["read"], "addr": [16], "value": [float(BIG)]}, "column value: it has been through floating point"),
        ({"kind": ["read"], "addr": [-1], "value": [1]}, "column addr"),
        ({"kind": ["changed"], "addr": [16], "value": [1]}, "not a capture"),
        ({"price": [1]}, "not a capture"),
    ],
)
def test_what_cannot_be_trusted_is_refused(paths, columns, cause):
    pq.write_table(pa.table(columns), paths[1])
    with pytest.raises(InputError, match=f"b.parquet: .*{cause}"):
        open_run(paths[1])
