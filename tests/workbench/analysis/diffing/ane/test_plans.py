"""Diffs of networks: tasks paired by their layers, the plans' differences, and changes said once."""

import csv
import json
import re

import numpy as np
import pytest
from support.runnable import OUT, SCRATCH, SIGMOID, activation, convolution, l2, save, table_bytes, task

import workbench
from decoders.ane.container import Section
from workbench.render.diff.ane.tasks import task_sections

X = (4, 4, 4)


def pairs(a, b, **options):
    found = workbench.diff(a, b, **options).task_pairs
    return list(zip(found.task_a.tolist(), found.task_b.tolist(), strict=True))


def add(**places):
    return task("binary", X, pe__op="add", **places)


@pytest.fixture
def files(tmp_path):
    def write(first, second, constants=(b"", b""), chips=("h16", "h16")):
        sides = zip("ab", chips, (first, second), constants, strict=True)
        return [save(tmp_path / f"{name}.hwx", chip, tasks, data) for name, chip, tasks, data in sides]

    return write


@pytest.mark.parametrize("chips", [("h16", "h16"), ("h13", "h16")])
def test_another_order_and_other_slices_pair_rightly(files, mmio, chips):
    """The shortcut is the same 1x1 convolution as the branch's first, so only the graph tells them apart."""
    first = [
        convolution(X, X, result=l2(0)),
        convolution(X, X, result=SCRATCH, offset=512),
        convolution(X, X, 3, src=SCRATCH, result=l2(0x8000), offset=1024),
        add(src=l2(0x8000), src2=l2(0)),
    ]
    second = [
        convolution(X, X, result=l2(0x10000), offset=512),
        convolution(X, (1, 4, 4), 3, src=l2(0x10000), result=l2(0x8000 + 3 * 64), offset=2048),
        convolution(X, (3, 4, 4), 3, src=l2(0x10000), result=l2(0x8000), offset=1024),
        convolution(X, X, result=l2(0)),
        add(src=l2(0), src2=l2(0x8000)),
    ]
    a, b = files(first, second, chips=chips)
    assert sorted(pairs(a, b)) == [(-1, 1), (0, 3), (1, 0), (2, 2), (3, 4)]
    assert {(y, x) for x, y in pairs(b, a)} == set(pairs(a, b))
    out = mmio("diff", a, b)[1]
    assert "Both have the same layers and edges." in out
    for fact in ("order +before layers 1-2 +after layers 0-1", "result to +memory +L2", r"slices +1 +2: channels 3\+1"):
        assert re.search(fact, out), out
    assert [row["layer_b"] for row in json.loads(mmio("diff", a, b, "--format", "json")[1])["layers"]] == [2, 0, 1, 3]


def chain(count, **changes):
    return [
        convolution(X, X, src=l2(0x8000 * (at % 2)) if at else 5, result=l2(0x8000 * (1 - at % 2)), **changes)
        for at in range(count)
    ]


def test_a_wrong_address_changes_an_edge_and_not_the_pairing(files, mmio):
    broken = chain(4)
    broken[2] = convolution(X, X, src=l2(0x8000), result=l2(0x8000))
    a, b = files(chain(4), broken)
    assert pairs(a, b) == [(at, at) for at in range(4)]
    out = mmio("diff", a, b)[1]
    assert "The networks differ" in out
    assert re.search("inputs +layer 1 +layer 0", out), out


def test_a_layer_that_one_lacks(files, mmio):
    last = task("reduce", X, src=l2(0), pe__pool_mode="max", result=OUT)
    more = task("ne", X, src=l2(0), result=l2(0), ne__nonlinear_mode="relu")
    out = mmio("diff", *files([*chain(2), last], [*chain(2), more, last]))[1]
    assert re.search(r"\n\+ activation .* absent +layer 2, task 2", out), out


def test_a_change_in_many_tasks_is_said_once_and_a_rare_one_on_its_own(files, mmio):
    second = chain(8, header__cycles=7)
    second[5][0]["ne.nonlinear_mode"] = "relu"
    a, b = files(chain(8), second)
    out = mmio("diff", a, b)[1]
    assert re.findall(r"~ header.cycles.*", out)[0].split() == ["~", "header.cycles", "0", "7", "8", "0-7"]
    assert (out.count("~ header.cycles"), re.findall(r"Task \d", out), "not shown" in out) == (1, ["Task 5"], False)
    assert mmio("diff", a, b, "--all")[1].count("~ header.cycles") == 8


def test_layers_that_changed_alike_are_said_once(files, mmio):
    out = mmio("diff", *files(chain(8), chain(8, ne__nonlinear_mode="relu")))[1]
    assert (out.count("in B: conv"), out.count("8 layers: 0-7")) == (1, 2)


def test_very_many_tasks_are_paired_in_sequence(files, monkeypatch):
    monkeypatch.setattr("workbench.analysis.diffing.ane.alignment._MOST_TASKS", 3)
    found = workbench.diff(*files(chain(4), chain(4, header__cycles=7)))
    assert (len(found), len(found.layers())) == (4, 0)
    assert "paired in sequence and not by layer" in found.notices[0]


def test_changed_weights_and_tables_show_by_layer(files, mmio):
    tasks = [
        activation("h16", X, result=l2(0)),
        *(convolution(X, X, src=l2(0), offset=at, result=l2(0)) for at in (128, 192)),
    ]
    weights = np.arange(64, dtype="<f2")
    other = weights.copy()
    other[[32, 34]] += 0.5
    out = mmio("diff", *files(tasks, tasks, (SIGMOID + weights.tobytes(), table_bytes() + other.tobytes())))[1]
    assert re.search(r"layer 0, task 0\n.* table +sigmoid .* its entries differ", out), out
    assert re.search(r"layer 2, task 2\n.* weights +32 to 47 +32.5 to 47 +2 of 16 differ", out), out
    assert "layer 1," not in out


def test_a_constant_that_is_read_as_a_tensor_shows_by_layer(files):
    tasks = [add(src2=(1, 0), result=SCRATCH), add(src=SCRATCH, src2=(1, 1024))]
    found = workbench.diff(*files(tasks, tasks, (bytes(2048), bytes(1024) + b"\1" + bytes(1023))))
    assert found.layers().differs.tolist() == ["", "constants"]


def test_constant_tensors_count_from_their_own_section(files):
    tasks = [add(src2=(1, 0), result=SCRATCH), add(src=SCRATCH, src2=(1, 1024))]
    runs = list(map(workbench.load, files(tasks, tasks, (bytes(2048), b"\1" + bytes(2047)))))
    for run in runs:  # equal bytes, as a section of weights before the tensors
        run.program.container.constant_sections.insert(0, Section("__KERN_0", "__kern_0", 0, 1024, 0))
    assert workbench.diff(*runs).layers().differs.tolist() == ["constants", ""]


def test_a_long_report_goes_field_by_field_and_keeps_to_its_limit(files):
    second = chain(100)
    for number, (fields, _) in enumerate(second):
        fields |= {"header.cycles": number + 1, "header.log_events": 1, "ne.nonlinear_mode": "relu"}
    found = workbench.diff(*files(chain(100), second))
    listed = {room: task_sections(found, room, False).sections[0].rows for room in (2, 500)}
    assert [(row.cells[0].rstrip("?"), row.cells[3]) for row in listed[500]] == [
        (name, "100") for name in ("header.cycles", "header.log_events", "ne.nonlinear_mode")
    ]
    assert listed[2] == listed[500][:2]


def model_names(run, model):
    """Each layer's name in the published architecture, found from its operation, shape and producers' names."""
    names = {}
    for layer in run.layers().itertuples():
        inputs = {names[number] for number in layer.inputs} or {"input"}
        (names[layer.layer],) = (
            row["name"] for row in model if set(row["inputs"].split()) == inputs and row["out"] == layer.out_shape
        )
    return names


def test_the_two_resnets(corpus, mmio):
    files = [corpus / "networks" / chip / "resnet50_224.bin" for chip in ("h13", "h16")]
    found = workbench.diff(*files, chip="h13,h16")
    model = list(csv.DictReader((corpus / "networks/resnet50_layers.csv").read_text().splitlines()))
    in_a, in_b = model_names(found.a, model), model_names(found.b, model)
    layers = found.layers()
    assert layers.layer_a.map(in_a).tolist() == layers.layer_b.map(in_b).tolist()
    assert sorted(layers.layer_a.map(in_a)) == sorted(row["name"] for row in model)
    differing = layers[layers.differs != ""]
    assert all(in_a[number].startswith("layer3.0.") for number in differing.layer_a)
    # As the corpus's notes have it.
    assert differing[["tasks_a", "tasks_b"]].values.tolist() == [
        [[32, 33], [36, 37, 38]],
        [[34], [32]],
        [[35, 36], [33, 34, 35]],
    ]
    out = mmio("diff", *files, "--chip", "h13,h16")[1]
    assert len(out.splitlines()) < 150
    assert out.index("The plans differ in 3 layers") < out.index("Fields that differ")
