import subprocess
import sys

import numpy as np
import pytest
from support.tables import BIG, EVENTS, capture_file, program_run
from support.traces import run_of

from captures.arrays import coded_text, to_arrow
from captures.events import CaptureInfo
from captures.schema import batch_from_columns
from captures.store import GROUP_ROWS, Capture, write_capture
from workbench.core.loading import open_run
from workbench.where import EventFilter, FilterError, TaskFilter, complete, filter_for


@pytest.fixture(scope="module")
def run():
    return run_of(EVENTS, "t8103")


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    tasks = [
        {"common.in_channels": 128, "common.out_channels": 128, "pe.op": "mul", "pe.scale": 0.1},
        {"common.in_channels": 0, "common.out_channels": 4, "kernel_dma.coeff_size[3]": 128, "tile_dst.enable": True},
        {"pe.op": "add", "tile_dst.enable": False},
    ]
    return program_run(tmp_path_factory.mktemp("program"), "h14", tasks)


def matching(run, text):
    return np.concatenate(list(EventFilter(text, run).matches(run))).tolist()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("kind == write and tm.queue == 4", [1]),
        ("kind = irq || kind == 'mark' && seq > 0", [6, 10]),
        ("(kind == irq or kind == mark) AND seq > 0", [6, 10]),
        ("not kind in (read, write, queue,)", [0, 6, 10]),
        ("tm.queue == 0", [7]),
        ("tm.queue != 4", [7]),
        ("tm.queue not in (4, 5)", [7]),
        ("not tm.queue == 0 and kind == write", [1, 8, 9]),
        ("tm.queue is present", [1, 7]),
        ("value is absent", [0, 2, 5, 10]),
        ("pc is not null", [1, 3]),
        ("value == 0", [3]),
        (f"pc == {BIG}", [1]),
        ("pc < 0xffff_ffff_ffff_ffff", [3]),
        ("value > -1 and value < 1e30 and value != 0.5 and seq < 4", [1, 3]),
        ("value == -1", []),
        ("time_ns >= 1.2e4", [9, 10]),
        ("value > 4.5 and value <= 5.5", [7]),
        ("value & 0x8000000000000000", [9]),
        ("value & 0x700 == 0x400", [1]),
        ("(value & 0b111) in (2, 5)", [1, 7]),
        ("addr in 0x26bc24000..0x26bc24008", [1, 7]),
        ("seq in (0, 8..9)", [0, 8, 9]),
        ("tm.idle", [4]),
        ("tm.idle == false", [3]),
        ("tm.status", [3, 4]),
        ("tm.push == 0x402", [1]),
        ("register == tm.push", [1, 7]),
        ("register == tq.status", [8]),
        ("register == tq.status[1]", []),
        ("tq.status[2] == 1", [8]),
        ('register == "ane+0x40"', [9]),
        ('register ~ "TM.*" and kind == read', [3, 4]),
        ('register matches "tq.*[2]"', [8]),
        ("name contains here", [0]),
        ("name == \u201cStart Here\u201d", [0]),
        ('name == "never seen"', []),
        ("name == end", [10]),
        ("queue == 4", [2, 5]),
        ("queue >= 5", []),
        ("block == tm and device == ane and space == ane and kind != read", [1, 7]),
        ("tm.priority > tm.queue", [7]),
        ('note == "=1+1"', [9]),
    ],
)
def test_events(run, text, expected):
    assert matching(run, text) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("common.in_channels > 64", [0]),
        ("common.in_channels == 0", [1]),
        ("common.in_channels is absent", [2]),
        ("common.in_channels != common.out_channels", [1]),
        ("pe.op == mul", [0]),
        ("pe.op != mul", [2]),
        ("pe.op == 1", [0]),
        ("pe.scale == 0.1", [0]),
        ("pe.scale > 1e9", []),
        ("kernel_dma.coeff_size == 128", [1]),
        ("kernel_dma.coeff_size[2] == 128", []),
        ("kernel_dma.coeff_size is absent", [0, 2]),
        ("tile_dst.enable", [1]),
        ("tile_dst.enable == false", [2]),
        ("task >= 1", [1, 2]),
    ],
)
def test_tasks(program, text, expected):
    assert np.flatnonzero(TaskFilter(text, program).mask(program)).tolist() == expected


@pytest.mark.parametrize(
    ("text", "spot", "words"),
    [
        ("kind == wrte", "wrte", "did you mean write?"),
        ('kind in (read, "wirte")', '"wirte"', "did you mean write?"),
        ("kind == 1", "1", "it has read, write"),
        ("tm.quue == 4", "tm.quue", "did you mean tm.queue"),
        ("priority == 4", "priority", "did you mean tm.priority"),
        ("register == tm.psuh", "tm.psuh", "did you mean tm.push"),
        ("device == anne", "anne", "did you mean ane"),
        ("name == sumbit", "sumbit", "did you mean submit"),
        ("common.in_width > 1", "common.in_width", "a field of tasks, not of events"),
        ("tq.status[8] == 1", "tq.status[8]", "ends at tq.status[7]"),
        ("tm.queue[0] == 1", "tm.queue[0]", "not an array"),
        ("value == high", "high", "is a number"),
        ("value == kind", "kind", "is text"),
        ("value contains 1", "value", "only text"),
        ("kind & 1", "kind", "no bits"),
        ("kind > read", "read", "no order"),
        ("value", "value", "not a flag"),
        ("value == 0x", "0x", "not a number"),
        ("value == 1e999999999", "1e999999999", "not a number"),
        ("value & -1", "-1", "bit mask"),
        ("seq in 5..2", "2", "ends before"),
        ("kind is write", "write", "== write"),
        ("value == 1 kind == read", "kind", "expected and, or"),
        ("name == 'open", "'", "never closed"),
        ("seq > 1 | seq < 4", "|", "write `or`"),
        ("(seq > 1", "", "closing bracket"),
        ("", "", "expected a name"),
        ("__import__('os')", "(", "expected and, or"),
        ("(" * 5000, "(", "too deep"),
        ("not " * 2000 + "tm.idle", "not", "too deep"),
        ("x" * 20_000, "x", "the limit is 10,000"),
    ],
    ids=lambda value: value[:30],
)
def test_errors_point_at_the_spot(run, text, spot, words):
    with pytest.raises(FilterError) as caught:
        EventFilter(text, run)
    error = caught.value
    assert text[error.start : error.end] == spot
    assert words in error.cause
    assert str(error).startswith(f"filter, column {error.start + 1}: ")


def test_a_misspelt_value_name_of_a_field(program):
    with pytest.raises(FilterError, match="did you mean mul"):
        TaskFilter("pe.op == mull", program)


def test_the_caret_lines_up_and_is_safe_to_print(run):
    with pytest.raises(FilterError) as caught:
        EventFilter('name == "\x1b\u6f22" and kind == wrte', run)
    assert caught.value.caret() == 'name == "\\x1b\u6f22" and kind == wrte\n' + " " * 29 + "^^^^"


def test_a_field_that_one_of_several_chips_lacks_is_absent_there(run):
    newer = run_of(EVENTS, "t8132")
    with pytest.raises(FilterError, match="no known place on t8132"):
        EventFilter("tm.queue == 4", newer)
    assert not EventFilter("tm.queue == 4", run, newer).group_mask(newer, 0).any()


def test_earlier_names_keep_working(tmp_path):
    (tmp_path / "mine.toml").write_text(
        '[field.tm.queue]\naliases = ["tm.lane"]\n[register.tm.push]\naliases = ["tm.kick"]\n'
    )
    run = run_of(EVENTS, "t8103", tmp_path)
    assert matching(run, "tm.lane == 4") == [1]
    assert matching(run, "register == tm.kick") == [1, 7]


def test_the_names_choose_the_table(run):
    assert isinstance(filter_for("not (common.in_width > 1)", run), TaskFilter)
    assert isinstance(filter_for("name == task", run_of([{"kind": "mark", "name": "task"}])), EventFilter)


def test_row_groups_that_statistics_rule_out_are_not_read(tmp_path, monkeypatch):
    rows = 3 * GROUP_ROWS
    group = np.arange(rows) // GROUP_ROWS
    values = np.array([1, 1 << 62, BIG], np.uint64)[group]
    batch = batch_from_columns({"kind": coded_text(group // 2, ["read", "write"]), "value": to_arrow(values)})
    write_capture(tmp_path / "a.parquet", [batch], CaptureInfo())
    run = open_run(tmp_path / "a.parquet")
    read, original = [], Capture.read_group
    monkeypatch.setattr(Capture, "read_group", lambda *args: read.append(args[1:]) or original(*args))
    assert len(matching(run, "value > 0x8000000000000000 or pc == 1")) == GROUP_ROWS
    assert read == [(2, ["value", "pc"])]
    read.clear()
    assert matching(run, f"seq == {GROUP_ROWS}") == [GROUP_ROWS]
    assert [number for number, _ in read] == [1]


@pytest.mark.parametrize(
    ("text", "start", "first"),
    [
        ("ki", 0, "kind"),
        ("kind == w", 8, "write"),
        ("kind in (read, i", 15, "irq"),
        ("seq > 1 and not (tm.pu", 17, "tm.push"),
        ("in_chan", 0, "common.in_channels"),
        ("pe.op != m", 9, "mul"),
        ("tq.status[", 0, "tq.status[0]"),
        ("name == Sta", 8, '"Start Here"'),
        ("pc is a", 6, "absent"),
        ("pc ", 3, "=="),
        ("pc == 1 ", 8, "and"),
    ],
)
def test_completion(run, text, start, first):
    found = complete(text, run)
    assert (found.start, found.options[0]) == (start, first)


def test_completion_for_any_table(run):
    jobs = run.arrow("jobs").read_all()
    assert complete("lat", run, table=jobs).options == ["latency_ns"]
    assert complete("device == ", run, table=jobs).options == ["ane"]


def test_filtering_needs_no_pandas(tmp_path):
    code = """
import sys
from workbench import load
from workbench.where import EventFilter, complete
run = load(sys.argv[1])
assert EventFilter("name == end or tm.queue == 4 or note contains x", run).group_mask(run, 0).sum() == 2
complete("name == ", run)
for table in ("events", "tasks", "dataflow", "jobs"):
    run.arrow(table).read_all()
assert "pandas" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code, capture_file(tmp_path / "a.parquet")], check=True)
