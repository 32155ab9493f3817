import pickle

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from support.tables import BIG, EVENTS, capture_file, program_file, program_run

import workbench
from captures.arrays import coded_text, to_arrow
from captures.errors import InputError
from captures.events import CaptureInfo
from captures.schema import batch_from_columns
from captures.store import GROUP_ROWS, Capture, write_capture
from workbench.api.runs import load_many
from workbench.tables import catalogue as sources
from workbench.tables.catalogue import TABLES

TASKS = [{"common.in_width": 8, "pe.op": "mul"}, {"common.in_channels": 0, "kernel_dma.coeff_size[1]": 64}]


@pytest.fixture
def run(tmp_path):
    return workbench.load(capture_file(tmp_path / "a.parquet"))


def values(column):
    return [None if pd.isna(value) else value for value in column.astype(object)]


def test_events_are_exact_beside_nulls(run):
    events = run.events()
    assert list(events)[:10] == ["seq", "time_ns", "kind", "cpu", "pc", "device", "addr", "width", "value", "register"]
    assert values(events["pc"])[:4] == [None, BIG, None, BIG - 1]
    assert values(events["value"]) == [event.get("value") for event in EVENTS]
    assert values(events["register"])[:5] == [None, "tm.push", None, "tm.status", "tm.status"]
    assert [str(events[name].dtype) for name in ("value", "kind", "register")] == ["UInt64", "category", "category"]


def test_device_fields_are_columns_for_the_asking(run):
    events = run.events("seq, tm.queue, tm.idle, tm.push, block", where="register ~ 'tm.*'")
    assert {name: values(events[name]) for name in events} == {
        "seq": [1, 3, 4, 7],
        "tm.queue": [4, None, None, 0],
        "tm.idle": [None, False, True, None],
        "tm.push": [0x402, None, None, 5],
        "block": ["tm"] * 4,
    }


def test_categories_are_only_those_that_occur(run):
    assert run.events(where="kind == irq")["kind"].value_counts().to_dict() == {"irq": 1}


@pytest.mark.parametrize("table", TABLES)
def test_an_empty_table_has_the_columns_of_a_full_one(tmp_path, run, table):
    empty = workbench.load(capture_file(tmp_path / "empty.parquet", []))
    assert len(getattr(empty, table)()) == 0
    assert list(getattr(empty, table)()) == list(getattr(run, table)())
    assert empty.arrow(table).read_all().schema == run.arrow(table).read_all().schema


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (("events", ["vlaue"]), "did you mean value"),
        (("events", ["nothing.*"]), "unknown name"),
        (("events", []), "is empty"),
        (("tasks", ["tm.queue"]), "a field of events, not of tasks"),
        (("evnts",), "did you mean events"),
        (("jobs", None, "latency > 1"), "did you mean latency_ns"),
    ],
)
def test_bad_requests_fail_before_any_row_is_read(run, arguments, words):
    with pytest.raises(InputError, match=words):
        run.arrow(*arguments)


def test_batches_keep_their_order_and_only_needed_columns_are_read(tmp_path, monkeypatch):
    rows = 5 * GROUP_ROWS + 7
    numbers = np.arange(rows, dtype=np.uint64)
    marks = coded_text(np.arange(rows) // 1000, [f"m{number}" for number in range(rows // 1000 + 1)])
    batch = batch_from_columns({"kind": coded_text(numbers * 0, ["mark"]), "value": to_arrow(numbers), "name": marks})
    write_capture(tmp_path / "a.parquet", [batch], CaptureInfo())
    run = workbench.load(tmp_path / "a.parquet")
    events = run.events()
    assert (events["value"].to_numpy() == numbers).all()
    assert events["name"].tolist() == marks.to_pylist()
    assert [len(frame) for frame in run.batches(columns=["seq"])] == [GROUP_ROWS] * 5 + [7]
    read, original = [], Capture.read_group
    monkeypatch.setattr(Capture, "read_group", lambda *args: read.append(args[1:]) or original(*args))
    assert run.events(["seq"], f"value >= {rows - 2}")["seq"].tolist() == [rows - 2, rows - 1]
    assert read == [(5, ["value"]), (5, ["seq"])]


def test_task_columns_patterns_and_arrays(tmp_path):
    run = program_run(tmp_path, "h16", TASKS)
    tasks = run.tasks(["task", "common.in_wi*", "common.in_channels", "kernel_dma.coeff_size"])
    assert values(tasks["common.in_width"]) == [8, None]
    assert values(tasks["common.in_channels"]) == [None, 0]
    assert values(tasks["kernel_dma.coeff_size[1]"]) == [None, 64]
    assert len(tasks.columns) == 3 + 16
    assert run.tasks(where="pe.op == mul")["task"].tolist() == [0]


def test_tasks_beyond_one_batch(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "_TASK_BATCH", 3)
    monkeypatch.setattr(sources, "_TASKS_HELD", 6)
    run = program_run(tmp_path, "h13", [{"common.in_width": width} for width in range(20)])
    tasks = run.tasks(["task", "common.in_width"], "common.in_width != 4")
    assert tasks["task"].tolist() == tasks["common.in_width"].tolist() == [0, 1, 2, 3, *range(5, 20)]


def test_writes_take_task_fields_as_filter_and_column(tmp_path):
    writes = program_run(tmp_path, "h16", TASKS).writes(["task", "value", "pe.op"], "pe.op == mul and addr == 4")
    assert writes.astype(object).values.tolist() == [[0, 8, "mul"]]


def test_a_renamed_field_answers_to_its_old_name(tmp_path):
    (db := tmp_path / "db").mkdir()
    (db / "mine.toml").write_text('[field.common.in_width]\naliases = ["common.win"]\n')
    run = workbench.load(program_file(tmp_path / "a.hwx", "h16", TASKS), db=db)
    tasks = run.tasks()
    assert "common.win" not in tasks.columns
    assert values(tasks["common.win"]) == values(run.tasks(["common.win"])["common.win"]) == [8, None]
    assert tasks[tasks["task"] == 0][["task", "common.win"]].values.tolist() == [[0, 8]]
    assert values(pickle.loads(pickle.dumps(tasks))["common.win"]) == [8, None]
    with pytest.raises(KeyError):
        tasks["common.wine"]


def test_several_runs_come_with_their_labels(tmp_path):
    capture_file(tmp_path / "a.parquet", labels={"size": "64", "kind": "cold", "model": "relu"})
    capture_file(tmp_path / "b.parquet", EVENTS[:2], "t8132", labels={"size": "128", "model": "007"})
    runs = load_many(tmp_path)
    events = runs.events(where="seq == 1")
    assert list(events)[:5] == ["run", "size", "label.kind", "model", "seq"]
    assert events["run"].tolist() == [str(tmp_path / "a.parquet"), str(tmp_path / "b.parquet")]
    assert (events["size"].tolist(), values(events["label.kind"])) == ([64, 128], ["cold", None])
    assert values(runs.events(["tm.queue"], "seq == 1")["tm.queue"]) == [4, None]
    assert runs.events(["model", "chip"], "size > 100")[["model", "chip"]].values.tolist() == [["007", "t8132"]] * 2
    assert runs.runs()["events"].tolist() == [len(EVENTS), 2]
    with pytest.raises(InputError, match="did you mean relu"):
        runs.events(where="model == rleu")


def test_generations_line_up_by_field(tmp_path):
    files = [program_file(tmp_path / f"{chip}.hwx", chip, TASKS[:1]) for chip in ("h13", "h18")]
    runs = load_many([workbench.load(files[0]), files[1]])
    tasks = runs.tasks()
    assert tasks["common.in_width"].tolist() == [8, 8]
    assert tasks["pe.op"].tolist() == ["mul", "mul"]
    assert values(tasks["header.next_offset"]) == [0, None]
    assert runs.arrow("tasks").read_all()["common.in_width"].type == pa.int64()


def test_nothing_to_load(tmp_path):
    with pytest.raises(InputError, match="has no file"):
        load_many(tmp_path)
    with pytest.raises(InputError, match="no files"):
        load_many([])


def test_display_is_in_hex_and_escaped(tmp_path):
    nasty = "<script>\x1b[2J"
    path = capture_file(tmp_path / "a.parquet", [{"kind": "mark", "name": nasty}, *EVENTS], labels={nasty: nasty})
    run = workbench.load(path)
    for html in (run._repr_html_(), run.events()[["name", "value"]]._repr_html_(), load_many(path)._repr_html_()):
        assert "&lt;script&gt;" in html
        assert "<script>" not in html
        assert "\x1b" not in html
    assert "0x26bc24008" in run._repr_html_()
    events = run.events(["name", "pc", "value"])
    assert "0xfffffffffffffffe" in repr(events)
    assert "\x1b" not in repr(events)
    assert "0x" not in repr(events.groupby("name", observed=True).count())
