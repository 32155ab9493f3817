"""Ranking unnamed bits over many runs."""

import numpy as np
import pytest
from support.sweeps import FREE, write_log, write_program
from support.traces import read, run_of, write

from captures.arrays import coded_text
from captures.errors import InputError
from captures.events import CaptureInfo
from captures.schema import batch_from_columns
from captures.store import write_capture
from workbench.analysis.unknowns import activity
from workbench.analysis.unknowns import ranking as unknown_ranking
from workbench.analysis.unknowns.ranking import preview_bits, rank_bits
from workbench.api.inference import rank_unknowns
from workbench.api.run import load

TM_PUSH, UNNAMED_REGISTER = 0x26BC24008, 0x26A001000


def program(folder, name, tasks, chip="h16"):
    return load(folder / write_program(folder / name, tasks, chip), chip)


def capture(path, addresses, values):
    count = len(values)
    columns = {"addr": np.array(addresses, np.uint64), "value": np.array(values, np.uint64), "width": [4] * count}
    batch = batch_from_columns({"kind": coded_text(np.zeros(count, int), ["write"]), **columns})
    write_capture(path, [batch], CaptureInfo(chip="t8103"))
    return load(path)


def test_bits_that_move_with_a_field_come_first_and_constants_last(tmp_path):
    noise = [3, 1, 2, 2, 1, 3, 1, 1]
    tasks = [{0x4: 8 + n % 2, 0x8: 1, FREE: 0xF0, FREE + 4: noise[n], FREE + 8: n % 2 << 20} for n in range(8)]
    runs = [program(tmp_path, "a.bin", tasks[:1]), program(tmp_path, "b.bin", tasks[1:])]
    assert [
        (row.addr - FREE, row.bits, row.nonzero, row.files, row.varies, row.values, row.moves_with, row.run)
        for row in rank_bits(runs).rows
    ] == [
        (8, "20", 4, 1, 0.5, ((0, 4), (1, 4)), ("common.in_width",), 1),
        (4, "1:0", 8, 2, 0.5, ((1, 4), (3, 2), (2, 2)), (), 0),
        (0, "7:4", 8, 2, 0, ((15, 8),), (), 0),
    ]


def test_generations_are_not_pooled(tmp_path):
    runs = [program(tmp_path, f"{chip}.bin", [{FREE: value}], chip) for chip, value in (("h16", 1), ("h18", 3))]
    frame = rank_unknowns(runs)
    assert sorted(zip(frame.chip, frame.width, frame.varies, strict=True)) == [("h16", 1, 0), ("h18", 2, 0)]
    assert list(rank_unknowns(tmp_path / "h18.bin", "h18").width) == [2]


def test_an_absent_register_is_not_a_zero(tmp_path):
    (row,) = rank_bits([program(tmp_path, "a.bin", [{FREE: 1}, {0x4: 1}, {FREE: 1}])]).rows
    assert (row.seen, row.varies) == (2, 0)


def test_a_register_moves_with_a_field_that_is_written_just_after_it(tmp_path):
    queues = np.random.default_rng(0).integers(0, 8, 300).tolist()
    accesses = [[(UNNAMED_REGISTER, 1 << q), (TM_PUSH, q << 8), *[(UNNAMED_REGISTER + 4, 0)] * 3] for q in queues]
    run = capture(tmp_path / "a.parquet", *zip(*(access for burst in accesses for access in burst), strict=True))
    (row,) = rank_bits([run]).rows
    assert (row.chip, row.space, row.addr, row.bits, row.moves_with) == ("t8103", "ane", 0x1000, "7:0", ("tm.queue",))


def test_a_counter_keeps_a_bounded_tally_and_progress_reaches_the_end(tmp_path):
    values = [7 if n % 2 else n for n in range(140_000)]
    run, steps = capture(tmp_path / "a.parquet", [UNNAMED_REGISTER] * len(values), values), []
    (row,) = rank_bits([run], progress=lambda done, total: steps.append(done / total)).rows
    assert (row.seen, row.nonzero, row.more, row.values[0], row.varies) == (140_000, 139_999, True, (7, 70_000), 0.5)
    assert row.distinct == unknown_ranking.KEPT_VALUES + 1 and steps == sorted(steps) and steps[-1] == 1


def test_addresses_past_the_limit_are_reported(tmp_path, monkeypatch):
    monkeypatch.setattr(activity, "MAX_WORDS", 3)
    ranking = rank_bits([load(tmp_path / write_log(tmp_path / "a.log", [("W", 4 * n, 1) for n in range(5)]))])
    assert len(ranking.rows) == 3 and "2 accesses were left out" in ranking.notices[0]


def test_preview_of_any_bits(tmp_path):
    runs = [program(tmp_path, "a.bin", [{0x4: 0}, {0x4: 0x30}, {0x4: 0x31}]), program(tmp_path, "b.bin", [{0x8: 1}])]
    assert [view[1:] for view in preview_bits(runs, "task", 0x4, 4, 2)] == [
        ("h16", 3, ((3, 2), (0, 1)), False, 1),
        ("h16", 0, (), False, None),
    ]


def test_a_space_that_no_file_has_is_not_reported_as_fully_named(tmp_path):
    with pytest.raises(InputError, match="no file has space 'tsak'; they have header, task"):
        rank_bits([program(tmp_path, "a.bin", [{FREE: 1}])], ["tsak"])


def test_reads_and_writes_are_apart_and_a_word_with_few_values_is_whole():
    events = [write(0, value) for value in (0x80000001, 0x100, 0x100)] + [read(0, 0x1000)]
    events += [write(4, n << 24 | n) for n in range(1, 10)]
    assert [(row.addr, row.access, row.bits, row.values[:2]) for row in rank_bits([run_of(events)]).rows] == [
        (4, "write", "3:0", ((1, 1), (2, 1))),
        (4, "write", "27:24", ((1, 1), (2, 1))),
        (0, "write", "31:0", ((0x100, 2), (0x80000001, 1))),
        (0, "read", "31:0", ((0x1000, 1),)),
    ]


def test_constants_are_counted_over_runs_and_batches(monkeypatch):
    monkeypatch.setattr(activity, "_MERGED_AT", 0)
    runs = [run_of([write(8, 0)]), run_of([write(4, 0), write(0, 5), write(0, 5)]), run_of([write(0, 5)])]
    (row,) = rank_bits(runs).rows
    assert (row.register, row.seen, row.files, row.run, row.first) == ("dev+0x0", 3, 2, 1, 1)


def test_a_filter_chooses_events_or_tasks(tmp_path):
    run = run_of([write(0, 1), read(0, 2), write(4, 3, "other")])
    assert [(row.space, row.access) for row in rank_bits([run], where="kind == read").rows] == [("dev", "read")]
    assert rank_bits([run], where="value > 9") == ([], ["nothing matches the filter"])
    tasks = program(tmp_path, "a.bin", [{0x4: 8, FREE: 1}, {0x4: 9, FREE: 0x30}])
    assert [row.bits for row in rank_bits([tasks], where="common.in_width == 9").rows] == ["5:4"]
