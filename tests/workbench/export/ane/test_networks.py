"""Graphs for other programs, each read back by the program that it is for."""

import csv
import json
import re
import shutil
import subprocess
import sys
from collections import Counter

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator
from support.programs import shipped_db
from support.runnable import CHAINED, OUT, SCRATCH, SIGMOID, A, B, activation, convolution, l2, load, random, task

import workbench

X = (4, 4, 4)
PLANE = 4 * 64
BLOCK = [
    convolution(X, (2, 4, 4), result=(SCRATCH, 2 * PLANE), bias=True, ne__nonlinear_mode="relu"),
    convolution(X, (2, 4, 4), result=SCRATCH, bias=True, offset=64, ne__nonlinear_mode="relu"),
    task("binary", X, src=SCRATCH, src2=A, pe__op="add", pe__scale=0.5),
]


def checked(run, path, **options):
    run.export(path, overwrite=True, **options)
    onnx.checker.check_model(path, full_check=True)
    return onnx.shape_inference.infer_shapes(onnx.load(path), check_type=True, strict_mode=True)


def dims(value):
    return [dim.dim_value for dim in value.type.tensor_type.shape.dim]


def evaluate(model, **inputs):
    with np.errstate(over="ignore"):
        (result,) = ReferenceEvaluator(model).run(None, {name: np.float16(x)[None] for name, x in inputs.items()})
    return result[0]


def test_onnx_has_the_files_weights_in_the_order_of_their_channels(tmp_path):
    weights, bias, x = random(4, 4), random(4), random(*X)
    stored = np.column_stack([bias, weights]).astype("<f2")
    constants = stored[2:].tobytes().ljust(64, b"\0") + stored[:2].tobytes().ljust(64, b"\0")
    model = checked(load(tmp_path, "h16", BLOCK, constants), tmp_path / "a.onnx")
    assert [node.op_type for node in model.graph.node] == ["Conv", "Relu", "Add", "Mul"]
    expected = (np.maximum(np.einsum("oi,ihw->ohw", weights, x) + bias[:, None, None], 0) + x) / 2
    assert np.allclose(evaluate(model, slot5=x), expected, atol=0.01)


def test_weights_that_the_file_lacks_and_layers_left_out_become_inputs(tmp_path):
    run = load(tmp_path, "h13", BLOCK)
    inputs = {each.name: dims(each) for each in checked(run, tmp_path / "a.onnx").graph.input}
    assert inputs == {"slot5": [1, 4, 4, 4], "layer0.weight": [4, 4, 1, 1], "layer0.bias": [4]}
    assert [each.name for each in checked(run, tmp_path / "a.onnx", where="op == add").graph.input] == [
        "layer0",
        "slot5",
    ]


def double(shape, **places):
    return task("unary", shape, pe__op="add", pe__scale=2, **places)


@pytest.mark.parametrize(
    ("tasks", "function"),
    [
        (
            [activation("h16", X, result=CHAINED), task("reduce", X, src=CHAINED, pe__pool_mode="max")],
            lambda a, b: (1 / (1 + np.exp(-a))).max((1, 2), keepdims=True),
        ),
        (
            [task("ne", X, src=B, result=(OUT, 4 * PLANE)), task("ne", X)],
            lambda a, b: np.concatenate([a, b]),
        ),
        # Two results side by side, of which the middle is read.
        (
            [
                double(X, result=l2(4 * 64)),
                task("ne", X, src=B, result=l2(0), ne__nonlinear_mode="relu"),
                double(X, src=l2(2 * 64)),
            ],
            lambda a, b: 2 * np.concatenate([np.maximum(b, 0), 2 * a])[2:6],
        ),
        # Rows read as channels.
        (
            [double(X, result=SCRATCH), double(X, src=SCRATCH, tile_src__plane_stride=64, tile_src__row_stride=PLANE)],
            lambda a, b: 4 * a.transpose(1, 0, 2),
        ),
        (
            [
                task("binary", X, src2=B, pe__op="add", pe__subtract=True),
                task("ne", X, src=OUT, result=7, common__transpose_output=True),
            ],
            lambda a, b: (a - b).transpose(2, 1, 0),
        ),
    ],
)
def test_onnx_computes_what_the_tasks_do(tmp_path, tasks, function):
    model = checked(load(tmp_path, "h16", tasks, SIGMOID), tmp_path / "a.onnx")
    given = {"slot5": random(*X), "slot6": random(*X, seed=1)}
    found = evaluate(model, **{each.name: given[each.name] for each in model.graph.input})
    assert np.allclose(found, function(*given.values()), atol=0.01)


def test_what_is_not_known_is_a_node_of_our_own(tmp_path):
    tasks = [activation("h16", X, result=SCRATCH), task("9", X, src=SCRATCH), convolution(X, (0, 4, 4), result=7)]
    nodes = checked(load(tmp_path, "h16", tasks), tmp_path / "a.onnx").graph.node
    assert [(node.op_type, node.domain) for node in nodes] == [
        (name, "mmio.workbench") for name in ("Activation", "Unknown", "Conv")
    ]


def test_resnet50_as_onnx(corpus, tmp_path):
    for chip in ("h13", "h16"):
        model = checked(workbench.load(corpus / "networks" / chip / "resnet50_224.bin", chip=chip), tmp_path / "a.onnx")
        kinds = Counter(node.op_type for node in model.graph.node)
        assert kinds == {"Conv": 54, "Relu": 49, "Add": 16, "MaxPool": 1, "ReduceMean": 1}
        assert [dims(model.graph.input[0]), *map(dims, model.graph.output)] == [[1, 3, 224, 224], [1, 1000, 1, 1]]
        # torchvision's 25,557,032 parameters, with each of the 26,560 pairs of batch norm folded into one bias.
        assert sum(np.prod(dims(each)) for each in model.graph.input[1:]) == 25_557_032 - 26_560


@pytest.mark.slow
def test_every_real_program_gives_valid_onnx_of_standard_operators(corpus, tmp_path):
    rows = [
        row
        for name in ("networks", "programs")
        for row in csv.DictReader((corpus / f"{name}.csv").read_text().splitlines())
    ]
    for row in rows:
        model = checked(workbench.load(corpus / row["file"], chip=row["chip"], db=shipped_db()), tmp_path / "a.onnx")
        assert {node.op_type for node in model.graph.node if node.domain} <= {"Activation"}, row["file"]


def test_a_real_kernel_reaches_the_model(corpus, tmp_path):
    model = checked(workbench.load(corpus / "networks" / "whole" / "conv-bias.hwx"), tmp_path / "a.onnx")
    assert evaluate(model, slot5=np.array([1, 2, 4]).reshape(3, 1, 1)).ravel().tolist() == [3 * 7 + 1] * 2


@pytest.mark.skipif(not shutil.which("dot"), reason="needs Debian's graphviz")
def test_graphviz_reads_the_graph_whatever_the_file_is_called(tmp_path, mmio):
    name = 'a"];b->c\\N<&amp;.hwx'
    shutil.move(load(tmp_path, "h16", BLOCK).name, tmp_path / name)
    text = mmio("layers", tmp_path / name, "--format", "dot")[1]
    graph = json.loads(subprocess.run(["dot", "-Tjson"], input=text, capture_output=True, text=True, check=True).stdout)
    names = [node["name"] for node in graph["objects"]]
    assert {(names[edge["tail"]], names[edge["head"]]) for edge in graph["edges"]} == {
        *(("input0_5", "layer0"), ("layer0", "layer1"), ("input0_5", "layer1"), ("layer1", "output0_4")),
    }
    assert any(step.get("text", "").startswith(name) for step in graph["_ldraw_"])


def test_mermaid(tmp_path, mmio):
    shutil.move(load(tmp_path, "h16", BLOCK).name, path := tmp_path / 'a"\n<b>{.hwx')
    assert mmio("export", path, "-o", tmp_path / "a.mmd")[0] == 0
    lines = (tmp_path / "a.mmd").read_text().splitlines()
    assert lines[0] == "flowchart TD"
    assert re.fullmatch(r'  %% "[^"<{]*"', lines[1])
    assert '  layer0 -->|"4x4x4"| layer1' in lines


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["--format", "onnx"], "needs a file"),
        (["-o", "a.png"], "use .parquet, .csv"),
        (["-o", "a.onnx", "--where", "layer > 5"], "no layer matches"),
        (["--where", "opp == conv"], "did you mean op"),
    ],
)
def test_refusals_leave_no_file(tmp_path, mmio, monkeypatch, arguments, complaint):
    monkeypatch.chdir(tmp_path)
    status, _, errors = mmio("layers", load(tmp_path, "h16", BLOCK).name, *arguments)
    assert (status, complaint in errors) == (2, True), errors
    assert [path.name for path in tmp_path.iterdir()] == ["program.hwx"]


def test_without_the_extra_the_error_names_it(tmp_path, mmio, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    status, _, errors = mmio("layers", load(tmp_path, "h16", BLOCK).name, "-o", tmp_path / "a.onnx")
    assert (status, "mmio-workbench[onnx]" in errors) == (2, True)
