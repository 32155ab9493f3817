"""The rules `defaults`, `unused` and `slots`: what they set aside, and what must still show."""

from fnmatch import fnmatchcase
from itertools import combinations

import numpy as np
import pytest
from support.programs import GENERATIONS, add_fields, save_hwx
from support.runnable import A, B, convolution, save, task

import register_db
import workbench
from workbench.analysis.diffing.ane.effects import Effects

RULES = ("defaults", "unused", "slots")
X = (4, 4, 4)


def rows(a, b, **options):
    return {(row.name, row.a, row.b) for row in workbench.diff(a, b, **options).rows()}


@pytest.fixture
def program(tmp_path):
    names = (tmp_path / f"{number}.hwx" for number in range(100))
    return lambda chip, *tasks: save_hwx(next(names), chip, tasks)


@pytest.fixture
def runnable(tmp_path):
    names = (tmp_path / f"runnable{number}.hwx" for number in range(100))
    return lambda chip, *tasks: save(next(names), chip, tasks)


@pytest.fixture(scope="module")
def streams(corpus):
    files = sorted([*corpus.glob("programs/streams/h*/*.bin"), *corpus.glob("networks/h1[3-8]/*.bin")])
    return {(file.stem, file.parent.name): workbench.load(file, chip=file.parent.name) for file in files}


def test_a_default_that_is_left_out_is_set_aside_only_across_generations(program, mmio):
    written, left_out = add_fields(common__groups=1), add_fields()
    a, b = program("h14", written), program("h16", left_out)
    assert workbench.diff(a, b).set_aside().set_index("name").rule["common.groups"] == "defaults"
    assert ("common.groups", 1, None) in rows(a, b, off=RULES) - rows(a, b)
    assert "Defaults are inferred" in mmio("diff", a, b)[1]
    assert ("common.groups", 1, None) in rows(program("h16", written), b)
    assert ("common.groups", 2, None) in rows(program("h14", add_fields(common__groups=2)), b)


def test_a_field_that_both_leave_out_differs_where_the_defaults_do(program, tmp_path):
    (tmp_path / "db").mkdir()
    places = (
        f'{{ chips = "{chip}", addr = 0x3f0, bits = "3:0", status = "hypothesis", default = {n} }}'
        for chip, n in (("h14", 1), ("h16", 2))
    )
    (tmp_path / "db/mine.toml").write_text(f'[field.common.mode]\ndescription = "A test."\nat = [{", ".join(places)}]')
    assert ("common.mode", 1, 2) in rows(program("h14", add_fields()), program("h16", add_fields()), db=tmp_path / "db")


def test_a_field_is_unused_only_if_neither_task_uses_it(program):
    a = program("h13", add_fields(ne__nonlinear_mode="relu", tile_src__depth_stride=64, tile_src__enable=True))
    flat, deep = (add_fields(tile_src__depth_stride=128, tile_src__enable=True, common__in_depth=n) for n in (1, 2))
    aside = workbench.diff(a, program("h16", flat)).set_aside().set_index("name").rule
    assert aside[["ne.nonlinear_mode", "tile_src.depth_stride"]].tolist() == ["unused", "unused"]
    assert ("tile_src.depth_stride", 64, 128) in rows(a, program("h16", deep))
    assert ("ne.nonlinear_mode", "relu", None) in rows(a, program("h16", add_fields(common__task_type="ne")))


@pytest.mark.parametrize(
    ("when", "cause"),
    [
        ("common.task_type == binry", "can't be compared with 'binry'"),
        ("common.task_typ == ne", "did you mean common.task_type"),
        ("pe.scale > 1", "whole-number"),
        ("common.groups ==", "not used"),
    ],
)
def test_a_faulty_condition_hides_nothing(program, tmp_path, when, cause):
    (tmp_path / "db").mkdir()
    (tmp_path / "db/mine.toml").write_text(
        f'[applies.mine]\nfields = ["pe.op"]\nwhen = "{when}"\nstatus = "hypothesis"'
    )
    found = workbench.diff(program("h13", add_fields()), program("h16", add_fields(pe__op="mul")), db=tmp_path / "db")
    assert "pe.op" in {row.name for row in found.rows()}
    assert cause in "\n".join(found.notices)


def test_buffers_match_by_use(runnable):
    def two(first, second, third, op="add"):
        return [task("binary", X, src=first, src2=second, pe__op=op), task("binary", X, src=third, src2=second)]

    def slots(a, b, **options):
        return {name for name, _, _ in rows(runnable("h14", *a), runnable("h16", *b), **options) if "slot" in name}

    assert slots(two(A, B, A), two(7, 8, 7)) == set()
    assert slots(two(A, B, A), two(7, 8, 7), off=["slots"]) == {"tile_src.base (slot)", "tile_src.base2 (slot)"}
    assert slots(two(A, B, A), two(A, B, B)) == {"tile_src.base (slot)"}


def test_an_offset_is_one_value_whether_absolute_or_from_a_base(runnable):
    absolute = runnable("h13", convolution(X, X, offset=512))
    same, other = (runnable("h16", convolution(X, X, offset=at, kernel_dma__base=512)) for at in (0, 512))
    assert not {row for row in rows(absolute, same) if row[0].startswith("kernel_dma")}
    assert ("kernel_dma.coeff_offset[0]", 512, 1024) in rows(absolute, other)
    table = workbench.matrix([absolute, same, other]).set_index("name")
    assert table.loc["kernel_dma.coeff_offset[0]"].tolist()[2:] == [512, 512, 1024]


def test_a_field_that_one_chip_has_is_a_row_or_is_named(program):
    found = workbench.diff(
        program("h13", add_fields()), program("h16", add_fields(l2__src2_relu=True, cache_dma__enable=1))
    )
    assert ("l2.src2_relu", None, True) in {(row.name, row.a, row.b) for row in found.rows()}
    assert any("Not compared" in notice and "B sets cache_dma.enable" in notice for notice in found.notices)


@pytest.mark.parametrize("least", ["h18", pytest.param("h14", marks=pytest.mark.slow)])
def test_one_task_models_differ_in_at_most_15_rows(streams, corpus, least):
    models = {file.stem for file in corpus.glob("programs/streams/h*/*.bin")}
    singles = [key for key, run in streams.items() if key[0] in models and len(run.task_set) == 1]
    pairs = [(a, b) for a, b in combinations(singles, 2) if a[0] == b[0] and b[1] >= least]
    counts = {(a, b): len(workbench.diff(streams[a], streams[b])) for a, b in pairs}
    assert len(counts) > 30
    assert max(counts.values()) <= 15, counts


@pytest.mark.parametrize("chip", GENERATIONS[1:])
@pytest.mark.parametrize(
    ("first", "second", "names"),
    [
        ("binary_mul_1x64x8x8", "binary_add_1x128x16x16", {"pe.op", "common.in_channels", "common.in_width"}),
        ("binary_add_1x3x224x224", "binary_maximum_1x512x1x1", {"pe.op", "common.in_height", "common.out_width"}),
        ("unary_sigmoid_c512", "unary_relu_c64", {"ne.nonlinear_mode"}),
        ("unary_relu_c64", "binary_sub_1x2048x1x1", {"common.task_type"}),
    ],
)
def test_another_operation_shape_or_activation_shows(streams, chip, first, second, names):
    assert names <= {name for name, _, _ in rows(streams[first, "h13"], streams[second, chip])}


def test_with_the_rules_off_every_written_difference_is_a_row(streams):
    a, b = (streams["binary_add_1x128x16x16", chip] for chip in ("h13", "h18"))
    layouts = [[run.db.layout(space, run.chip).fields for space in ("header", "task")] for run in (a, b)]
    shared = {name for ours, theirs in zip(*layouts, strict=True) for name in ours if name in theirs}
    first, second = a.task_values(0), b.task_values(0)
    expected = {(name, first.get(name), second.get(name)) for name in shared if first.get(name) != second.get(name)}
    assert rows(a, b, off=[*RULES, "position"]) == expected
    assert len(expected) == len(workbench.diff(a, b)) + len(workbench.diff(a, b).set_aside())


def test_confirmed_conditions_say_when_the_compiler_sets_their_fields(streams):
    db = register_db.load()
    seen = {name: set() for name, entry in db.applies.items() if entry.status == "confirmed"}
    for run in (run for (_, chip), run in streams.items() if chip != "h13"):
        effects = Effects(run)
        assert not effects.faults
        for name in seen:
            fails = effects.fails.get(name, np.zeros(len(run.task_set), bool))
            seen[name] |= {"fails"} if fails.any() else set()
            for placed in db.layout("task", run.chip).fields.values():
                if any(fnmatchcase(placed.field.name, pattern) for pattern in db.applies[name].fields):
                    bits = run.task_set.column("task", placed.addr)[0] & placed.place.mask
                    default = 0 if placed.place.default is None else placed.encode(placed.place.default)
                    is_set = (bits != 0) & (bits != default)
                    assert not (is_set & fails).any(), (name, placed.name, run.name)
                    seen[name] |= {"set"} if is_set.any() else set()
    assert all(each == {"fails", "set"} for each in seen.values()), seen
