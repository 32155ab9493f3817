"""Inference on generated samples, whose true fields are known."""

import json
import random
import re

import pytest
from support.sweeps import FREE, MODES, PLANTED, shuffled, sweep, write_log, write_program, write_table

from captures.errors import InputError
from workbench.analysis.inference.inference import run_inference
from workbench.api.inference import infer

WIDTHS = [77, 123, 300, 19, 1001, 640, 45, 902]


def places(found):
    return sorted(zip(found.label, found.addr, found.lsb, found.relation, strict=True))


def programs(folder, samples, chip="h16", name="p"):
    """Rows from pairs of labels and tasks."""
    return [
        {"file": write_program(folder / f"{name}{number}.bin", tasks, chip), "chip": chip, **labels}
        for number, (labels, tasks) in enumerate(samples)
    ]


def inferred(folder, samples, **options):
    return run_inference(write_table(folder, programs(folder, samples)), **options)


@pytest.mark.parametrize("seed", [0, 1, 11])
def test_each_planted_field_is_found_alone_at_its_lowest_bit(tmp_path, seed):
    found = infer(write_table(tmp_path, sweep(tmp_path, seed)))
    assert list(found.columns[:6]) == ["label", "space", "addr", "lsb", "width", "relation"]
    assert places(found) == sorted((label, *place) for label, place in PLANTED.items())
    assert set(found.ties) == {0} and set(found.support) == {24} and set(found.database) == {"new"}
    assert found.chance.is_monotonic_increasing
    by_label = found.set_index("label")
    assert json.loads(by_label.codes["mode"]) == MODES
    assert (by_label.scale["stride"], by_label.scale["length"], by_label.bias["length"]) == (64, 4, 1)
    assert by_label.type["shift"] == "signed" and by_label.scale["pixels"] == pytest.approx(1 / 3)
    assert {"label": "unused", "chip": "h16", "reason": "no bits encode it"} in found.attrs["unfound"]


@pytest.mark.slow
def test_shuffled_labels_find_nothing(tmp_path):
    rows = sweep(tmp_path, 3)
    for seed in range(5):
        assert infer(write_table(tmp_path, shuffled(rows, seed))).empty


@pytest.mark.slow
def test_words_dealt_at_random_fit_no_random_bits(tmp_path):
    rng = random.Random(0)
    pools = {f"label{n}": [f"w{at % n}" for at in range(24)] for n in (2, 3, 6, 12, 16, 20, 23, 24)}
    pools |= {f"rare{n}": ["a"] * n + ["b"] * (24 - n) for n in (1, 2, 3)}
    # Bits that are seldom set are the ones that fit rare words.
    words = [
        {FREE + 4 * at: rng.getrandbits(32) & rng.getrandbits(32) & rng.getrandbits(at % 2 * 32) for at in range(60)}
        | {FREE + 240 + 4 * at: rng.getrandbits(32) for at in range(30)}
        for _ in range(24)
    ]
    rows = programs(tmp_path, [({key: pool[n] for key, pool in pools.items()}, [words[n]]) for n in range(24)])
    for seed in range(10):
        assert infer(write_table(tmp_path, shuffled(rows, seed))).empty
    assert not infer(write_table(tmp_path, rows), max_chance=1).empty


def test_proven_and_possible_bits(tmp_path):
    samples = [({"stride": 64 * width}, [{FREE: 1 << 24 | width << 8 | 1 << 3}]) for width in WIDTHS]
    (row,) = inferred(tmp_path, samples).suggestions
    assert (row.bits, row.possible, row.scale) == ("17:8", "23:4", 64)
    assert "make stride 65536 or more" in row.experiment and "no multiple of 64" in row.experiment


def test_ties_come_with_the_experiment_that_splits_them(tmp_path):
    square = [({"width": size, "height": size}, [{FREE: size << 16 | size}]) for size in WIDTHS]
    rows = inferred(tmp_path, square).suggestions
    assert [(row.label, row.lsb, row.ties) for row in rows] == [
        (label, lsb, 2) for label in ("width", "height") for lsb in (0, 16)
    ]
    assert rows[0].tied_with == f"height here, task+{FREE:#x}[25:16]"
    assert "changes width and keeps height" in rows[0].experiment
    rows = inferred(tmp_path, [*square, ({"width": 5, "height": 77}, [{FREE: 77 << 16 | 5}])]).suggestions
    assert sorted((row.label, row.lsb, row.ties) for row in rows) == [("height", 16, 0), ("width", 0, 0)]


def test_absent_is_not_zero(tmp_path):
    samples = [({"width": width}, [{FREE: width, FREE + 4: width, FREE + 8: width}]) for width in WIDTHS]
    samples.append(({"width": 33}, [{FREE: 33, FREE + 8: 0}]))
    rows = inferred(tmp_path, samples).suggestions
    assert [(row.addr, row.support, row.samples, row.tier) for row in rows] == [(FREE, 9, 9, 1), (FREE + 4, 8, 9, 2)]
    assert "absent from 1 sample, such as p8.bin" in rows[1].experiment


def test_programs_with_several_tasks(tmp_path):
    samples = []
    for number, width in enumerate(WIDTHS):
        tasks = [{FREE: 9, FREE + 4: 9, FREE + 8: 9} for _ in range(3 + number % 3)]
        tasks[1][FREE], tasks[-1][FREE + 4], tasks[number % 2][FREE + 8] = width, width, width
        samples.append(({"width": width}, tasks))
    rows = inferred(tmp_path, samples).suggestions
    assert [(row.addr - FREE, row.position) for row in rows] == [(0, "task 1"), (4, "last task"), (8, "some task")]
    assert json.loads(rows[2].evidence)[0] == {"file": str(tmp_path / "p4.bin"), "task": 0, "word": 1001}


def test_a_task_column_makes_each_task_a_sample(tmp_path):
    file = write_program(tmp_path / "net.bin", [{FREE: width - 1} for width in WIDTHS])
    rows = [{"file": file, "task": task, "width": width} for task, width in enumerate(WIDTHS)]
    assert places(infer(write_table(tmp_path, rows), chip="M4")) == [("width", FREE, 0, "less one")]


def test_logs_as_samples(tmp_path):
    rng, rows = random.Random(1), []
    for number, width in enumerate(WIDTHS):
        polls = [("R", 0x8, rng.getrandbits(32)) for _ in range(300 + number)]
        port = [("W", 0x20, 1)] * (20 + number) + [("W", 0x20, width << 4), ("W", 0x20, 2)]
        accesses = [("W", 0x10, 0), ("W", 0x10, width << 8 | 3), ("W", 0x10, 0), *polls, *port, ("R", 0x30, width - 1)]
        rows.append({"file": write_log(tmp_path / f"{number}.log", accesses), "width": width})
    found = infer(write_table(tmp_path, rows))
    assert list(zip(found.space, found.addr, found.lsb, found.position, strict=True)) == [
        ("widget", 0x10, 8, "write 1"),
        ("widget", 0x20, 4, "some write"),
        ("widget", 0x30, 0, "read"),
    ]


def test_generations_are_never_pooled(tmp_path):
    rows = programs(tmp_path, [({"width": width}, [{FREE: width}]) for width in WIDTHS], "h16", "a")
    rows += programs(tmp_path, [({"width": width}, [{FREE: width << 16}]) for width in WIDTHS], "h18", "b")
    found = infer(write_table(tmp_path, rows))
    assert sorted(zip(found.chip, found.lsb, found.support, strict=True)) == [("h16", 0, 8), ("h18", 16, 8)]


def test_one_wrong_label_is_pointed_out_and_not_reported(tmp_path):
    samples = [({"width": width + (width == 19)}, [{FREE: width}]) for width in [*WIDTHS, 513, 731]]
    result = inferred(tmp_path, samples)
    assert not result.suggestions and "but for p3.bin on line 5" in result.unfound[0].reason


def test_too_few_samples_say_so(tmp_path):
    result = inferred(tmp_path, [({"on": on, "depth": 1}, [{FREE: on}]) for on in (0, 1, 1, 0)])
    assert not result.suggestions
    assert re.search("4 samples, chance would explain", result.unfound[0].reason)
    assert "vary it" in result.unfound[1].reason


def test_words_that_share_a_code(tmp_path):
    codes = {"add": 0, "sub": 0, "mul": 1, "max": 2}
    (row,) = inferred(tmp_path, [({"op": op}, [{FREE: codes[op] << 2}]) for op in list(codes) * 8]).suggestions
    assert (row.bits, json.loads(row.codes)) == ("3:2", codes) and "share a code" in row.experiment


@pytest.mark.parametrize(
    ("label", "addr", "word", "verdict", "detail"),
    [
        ("size", 0x4, lambda width: width, "agrees", ""),
        ("size", 0x4, lambda width: width << 1, "overlaps", "2 times the label"),
        ("size", 0x4, lambda width: width << 2 | 1, "overlaps", "only a part"),
        ("size", 0x4, lambda width: width - 1, "clashes", "1000 where the label is 1001"),
        ("size", 0x4, lambda width: width << 12, "clashes", "has bits 16:0"),
        ("common.in_width", FREE, lambda width: width, "clashes", "at task+0x4[16:0]"),
    ],
)
def test_agreement_with_the_database(tmp_path, label, addr, word, verdict, detail):
    (row,) = inferred(tmp_path, [({label: width}, [{addr: word(width)}]) for width in WIDTHS]).suggestions
    assert (row.database, row.field) == (verdict, "common.in_width") and detail in row.detail


def test_a_look_alike_is_no_clash_while_the_known_place_is_not_contradicted(tmp_path):
    samples = [({"pe.subtract": n % 2}, [{FREE: n % 2} | ({0x4500: 1 << 18} if n % 2 else {})]) for n in range(24)]
    (row,) = [row for row in inferred(tmp_path, samples).suggestions if row.space == "task"]
    assert (row.addr, row.type, row.database) == (FREE, "flag", "new") and "fits no worse" in row.detail


def test_value_names_clash_with_the_database(tmp_path):
    for codes, verdict in (({"add": 0, "mul": 1, "max": 2}, "agrees"), ({"add": 0, "mul": 2, "max": 1}, "clashes")):
        (row,) = inferred(tmp_path, [({"op": op}, [{0x4500: codes[op] << 2}]) for op in list(codes) * 6]).suggestions
        assert (row.field, row.database) == ("pe.op", verdict)


@pytest.mark.parametrize(
    ("chips", "message"),
    [(["h16", "h16"], "needs files of h16 and of another generation"), (["h16", "h18"], "add a model column")],
)
def test_models_that_cant_be_paired_are_refused(tmp_path, chips, message):
    rows = [programs(tmp_path, [({}, [{0x4: 1}])], chip, f"m{at}")[0] for at, chip in enumerate(chips)]
    with pytest.raises(InputError, match=message):
        infer(write_table(tmp_path, rows), from_chip="h16")


def test_a_known_field_is_sought_on_another_generation(tmp_path):
    rows = programs(tmp_path, [({"model": width}, [{0x4: width}]) for width in WIDTHS], "h16", "old")
    rows += programs(tmp_path, [({"model": width}, [{FREE: width - 1 << 5}]) for width in WIDTHS[::-1]], "h18", "new")
    found = infer(write_table(tmp_path, rows), from_chip="h16")
    assert places(found) == [("common.in_width", FREE, 5, "less one")] and list(found.chip) == ["h18"]
