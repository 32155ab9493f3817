"""Diffs of networks: tasks paired by their layers, the plans' differences, and changes said once."""

import json
import re

import numpy as np
import pytest
from support.runnable import OUT, SCRATCH, SIGMOID, activation, convolution, l2, save, table_bytes, task

import workbench

X = (4, 4, 4)
PLANE = 4 * 64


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
    assert pairs(a, b) == [(0, 3), (1, 0), (-1, 1), (2, 2), (3, 4)]
    assert {(y, x) for x, y in pairs(b, a)} == set(pairs(a, b))
    out = mmio("diff", a, b)[1]
    assert "Both have the same 4 layers, joined in the same way." in out
    for fact in ("runs 2 layers later in B", "goes to DRAM in A and stays in L2 in B", "-> 3+1 channels"):
        assert fact in out
    assert [row["layer_b"] for row in json.loads(mmio("diff", a, b, "--format", "json")[1])["layers"]] == [2, 0, 1]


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
    assert ("The networks differ" in out, "reads 1 in A and 0 in B" in out) == (True, True)


def test_a_layer_that_one_lacks(files, mmio):
    last = task("reduce", X, src=l2(0), pe__pool_mode="max", result=OUT)
    more = task("ne", X, src=l2(0), result=l2(0), ne__nonlinear_mode="relu")
    out = mmio("diff", *files([*chain(2), last], [*chain(2), more, last]))[1]
    assert re.search(r"\n\+ +2 \(task 2\) +activation", out)


def test_a_change_in_many_tasks_is_said_once_and_a_rare_one_on_its_own(files, mmio):
    second = chain(8, header__cycles=7)
    second[5][0]["ne.nonlinear_mode"] = "relu"
    a, b = files(chain(8), second)
    out = mmio("diff", a, b)[1]
    assert re.findall(r"~ header.cycles.*", out)[0].split() == ["~", "header.cycles", "0", "7", "8", "0-7"]
    assert (out.count("~ header.cycles"), re.findall(r"Task \d", out), "not shown" in out) == (1, ["Task 5"], False)
    assert mmio("diff", a, b, "--all")[1].count("~ header.cycles") == 8


def test_changed_weights_and_tables_show_by_layer(files, mmio):
    tasks = [activation("h16", X, result=l2(0)), *(convolution(X, X, src=l2(0), offset=at, result=l2(0)) for at in (128, 192))]
    weights = np.arange(64, dtype="<f2")
    other = weights.copy()
    other[[32, 34]] += 0.5
    out = mmio("diff", *files(tasks, tasks, (SIGMOID + weights.tobytes(), table_bytes() + other.tobytes())))[1]
    assert re.search(r"0 \(task 0\) .*\n.*1 of 1 activation tables differ", out)
    assert re.search(r"2 \(task 2\) .*\n.*2 of 16 weights differ, by up to 0.5", out)
    assert "1 (task 1)" not in out


def test_the_two_resnets(corpus, mmio):
    a, b = (corpus / "networks" / chip / "resnet50_224.bin" for chip in ("h13", "h16"))
    # The corpus's notes: H13's tasks 34, 35 to 36 and 32 to 33 are H16's 32, 33 to 35 and 36 to 38.
    found = dict(pairs(workbench.load(a, chip="h13"), workbench.load(b, chip="h16")))
    assert (found[34], {found[35], found[36]} < {33, 34, 35}, {found[32], found[33]} < {36, 37, 38}) == (32, True, True)
    assert all(found[task] == task + 2 * (task > 36) for task in [*range(32), *range(37, 80)])
    out = mmio("diff", a, b, "--chip", "h13,h16")[1]
    assert len(out.splitlines()) < 150
    layers = re.findall(r"~ \d+ \(tasks? ([\d-]+)\) +\d+ \(tasks? ([\d-]+)\)", out)
    assert layers == [("32-33", "36-38"), ("34", "32"), ("35-36", "33-35")]
    assert out.index("Both have the same 72 layers") < out.index("Changes by field")
