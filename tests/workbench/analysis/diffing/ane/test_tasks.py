import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.programs import GENERATIONS, add_fields, save_hwx, stream_of
from support.traces import run_of

import register_db
import workbench
from decoders.ane.task_builder import make_stream, make_task
from workbench.analysis.diffing.matrix import Matrix
from workbench.analysis.diffing.options import Options


@pytest.fixture
def program(tmp_path):
    names = (tmp_path / f"{number}.hwx" for number in range(10_000))
    return lambda chip, *tasks: save_hwx(next(names), chip, tasks)


def rows(found):
    assert len(found) == len(found.changes())
    return [(row.change, row.name, row.a, row.b) for row in found.rows()]


@pytest.mark.parametrize("chip", GENERATIONS)
def test_an_inserted_task_shifts_nothing(program, chip):
    tasks = [add_fields(width, header__task_id=number) for number, width in enumerate((2, 4, 6, 8))]
    longer = [tasks[0], add_fields(3, 5, pe__op="max"), {**tasks[1], "pe.op": "mul"}, *tasks[2:]]
    longer = [{**task, "header.task_id": number} for number, task in enumerate(longer)]
    found = workbench.diff(program(chip, *tasks), program(chip, *longer))
    assert rows(found) == [("added", "task", None, "max  5x3x3 -> 5x3x3"), ("changed", "pe.op", "add", "mul")]
    assert found.changes().task_b.tolist() == [1, 2]
    assert set(found.set_aside().rule) == {"position"}


def test_absent_differs_from_zero_and_unknown_bits_count(program):
    a = program("h16", (add_fields(tile_src__plane_stride=0), {0x3F0: 1}))
    b = program("h16", (add_fields(), {0x3F0: 3, 0x3F8: 0}))
    assert rows(workbench.diff(a, b)) == [
        ("changed", "task+0x3f0[31:0]", 1, 3),
        ("added", "task+0x3f8[31:0]", None, 0),
        ("removed", "tile_src.plane_stride", 0, None),
    ]


def test_slots_and_overwritten_values_count(tmp_path):
    db = register_db.load()

    def stream(name, slot, earlier):
        task = make_task(db, "h14", add_fields(tile_src__base=0), slots={"tile_src.base": slot})
        first = task.records[0]
        records = (first._replace(values=(earlier, *first.values[1:])), *task.records)
        (tmp_path / name).write_bytes(make_stream(db, "h14", [task._replace(records=records)]).data)
        return tmp_path / name

    assert rows(workbench.diff(stream("a", 4, 1), stream("b", 5, 2), chip="h14")) == [
        ("changed", "task+0x0 (overwritten)", "0x1", "0x2"),
        ("changed", "tile_src.base (slot)", 4, 5),
    ]


def test_generations_keep_values_places_and_unknown_bits_apart(program):
    found = workbench.diff(program("h13", (add_fields(), {0x3F0: 6})), program("h18", add_fields(channels=32)))
    changed = found.changes().query("change == 'changed'")
    assert changed[["name", "a", "b"]].values.tolist() == [
        ["common.in_channels", 64, 32],
        ["common.out_channels", 64, 32],
    ]
    stride = found.layout().set_index("name").loc["tile_src.row_stride"]
    assert (stride.change, stride.addr_a, stride.addr_b) == ("moved", 0x1380C, 0x4D20)
    assert {"moved", "appeared", "went"} == set(found.layout().change)
    assert found.unmatched()[["run", "addr", "lsb", "width"]].values.tolist() == [["a", 0x3F0, 1, 2]]


def test_a_baseline_teaches_fields(program):
    a, again, b = (program("h14", add_fields(width, header__cycles=n)) for width, n in ((8, 1), (8, 2), (4, 3)))
    assert "header.cycles" in set(workbench.diff(a, b).changes().name)
    assert set(workbench.diff(a, b, again).changes().block) == {"common"}


def capture_of(widths):
    data = stream_of("h16", [add_fields(width) for width in widths]).data
    return run_of([{"kind": "memory", "name": "tasks", "data": data}], "h16")


WIDTHS = st.lists(st.integers(1, 4), min_size=1, max_size=6)


@settings(max_examples=20)
@given(WIDTHS, WIDTHS)
def test_swapping_the_sides_mirrors_the_result(first, second):
    a, b = capture_of(first), capture_of(second)
    forward = {(row.name, row.task_a, row.task_b, row.a, row.b) for row in workbench.diff(a, b).rows()}
    assert forward == {(row.name, row.task_b, row.task_a, row.b, row.a) for row in workbench.diff(b, a).rows()}
    assert bool(forward) == (first != second)


def test_a_long_program_in_which_every_task_changed_still_aligns(program):
    widths = random.Random(0).sample(range(1, 4000), 300)
    a = program("h16", *(add_fields(width) for width in widths))
    b = program("h16", *(add_fields(width, pe__op="mul") for width in [4001, *widths]))
    assert workbench.diff(a, b).changes().name.value_counts().to_dict() == {"pe.op": 300, "task": 1}


def test_a_matrix_has_one_column_a_run(program):
    runs = [
        program("h13", add_fields(8)),
        program("h16", add_fields(8, pe__op="mul")),
        program("h18", add_fields(8, 3)),
    ]
    table = workbench.matrix(runs).set_index("name")
    assert table.loc["pe.op", ["h13", "h16", "h18"]].tolist() == ["add", "mul", "add"]
    assert table.loc["common.in_channels", ["h13", "h16", "h18"]].tolist() == [64, 64, 3]
    assert "common.in_width" not in table.index


def test_a_matrix_keeps_whole_tasks_in_their_place_and_unknown_bits_to_their_generation(program):
    runs = [
        program("h16", (add_fields(2), {0x3F0: 1}), add_fields(4)),
        program("h16", (add_fields(2), {0x3F0: 3}), add_fields(3, 5), add_fields(4, pe__op="mul")),
        program("h18", add_fields(2), add_fields(4)),
    ]
    rows = Matrix([workbench.load(run) for run in runs], Options()).rows
    assert [(row.name, row.task, row.texts) for row in rows] == [
        ("task+0x3f0[31:0]", 0, ("0x1", "0x3", "n/a")),
        ("pe.op", 1, ("add", "mul", "add")),
        ("task", 1, ("", "add  5x3x3 -> 5x3x3", "")),
    ]
    assert rows[1:] == [rows[1], rows[-1]]


def test_a_filter_chooses_the_tasks_of_every_run(program):
    a, b = (program("h16", add_fields(2, pe__op=op), add_fields(4, pe__op=op)) for op in ("add", "mul"))
    wide = "common.in_width > 2"
    assert workbench.diff(a, b, where=wide).changes().task_a.tolist() == [1]
    assert rows(workbench.diff(a, b, where="pe.op == add and task == 0"))[0][:2] == ("removed", "task")
    table = workbench.matrix([a, b, program("h18", add_fields(2), add_fields(4, pe__op="max"))], where=wide)
    assert table.query("name == 'pe.op'").iloc[:, 3:].values.tolist() == [["add", "mul", "max"]]


def test_real_programs(corpus):
    hwx, streams = corpus / "programs" / "hwx", corpus / "programs" / "streams"
    assert set(workbench.diff(hwx / "mul-compiler7.hwx", hwx / "mul-compiler9.hwx").changes().change) == {"removed"}
    activation = workbench.diff(hwx / "relu.hwx", hwx / "sigmoid.hwx").changes()
    assert {"ne.nonlinear_mode", "kernel_dma.enable"} <= set(activation.name)
    add = workbench.diff(*(streams / chip / "binary_add_1x128x16x16.bin" for chip in ("h13", "h18")), chip="h13,h18")
    shapes = {f"common.{side}_{axis}" for side in ("in", "out") for axis in ("width", "height", "channels")}
    strides = {f"tile_{side}.{kind}_stride" for side in ("src", "dst") for kind in ("row", "plane")}
    assert not {*shapes, *strides, "pe.op"} & set(add.changes().name)
