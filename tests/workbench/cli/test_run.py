import json
import pickle

import numpy as np
import pytest
from support.models import convolution as reference_convolution
from support.models import sigmoid
from support.runnable import OUT, SCRATCH, SIGMOID, A, B, activation, buffer, convolution, random, save, task

import register_db
import workbench
from tracers.simulated.ane.gate import gate_program
from workbench.analysis.ane.weights import layer_numbered
from workbench.render.ane.weights import weight_lines

SHAPE = (2, 3, 4)
X, Y = random(1, *SHAPE), random(1, *SHAPE, seed=1)
WEIGHTS, BIAS = np.array([[0, -1.5], [2, 0.5]]).reshape(2, 2, 1, 1), np.array([1, -1])
CONSTANTS = SIGMOID + np.array([1, 0, -1.5, -1, 2, 0.5], "<f2").tobytes().ljust(64, b"\0")
NETWORK = [convolution(SHAPE, SHAPE, bias=True, offset=128, result=SCRATCH), activation("h13", SHAPE, src=SCRATCH)]


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", X)
    np.save("y.npy", Y)
    # The container lists the higher slot first.
    buffers = {B: buffer("input", "right", *SHAPE), A: buffer("input", "left", *SHAPE)}
    buffers[OUT] = buffer("output", "file", *SHAPE)
    save(tmp_path / "sub.hwx", "h13", [task("binary", SHAPE, src2=B, pe__subtract=1)], buffers=buffers)
    save(tmp_path / "net.hwx", "h13", NETWORK, CONSTANTS)


@pytest.mark.parametrize("inputs", [("y.npy", "x.npy"), ("left=x.npy", "right=y.npy"), ("5=x.npy", "6=y.npy")])
def test_inputs_go_by_the_containers_order_or_name_or_slot(mmio, inputs):
    status, out, _ = mmio("run", "sub.hwx", "--input", inputs[0], "--input", inputs[1], "-o", "out.npz")
    assert status == 0 and out.splitlines()[1].split()[:2] == ["file", "1x2x3x4"]
    np.testing.assert_allclose(np.load("out.npz")["file"], X - Y, rtol=1e-3)


def test_saved_weights_run_a_program_that_has_none(mmio, tmp_path):
    assert mmio("weights", "net.hwx", "-o", "w.npz")[0] == 0
    saved = np.load("w.npz")
    assert list(saved) == ["layer0.weights", "layer0.bias", "task1.table"]
    assert saved["layer0.weights"].tolist() == WEIGHTS.tolist() and saved["task1.table"].tobytes() == SIGMOID
    save(tmp_path / "bare.hwx", "h13", NETWORK)
    (tmp_path / "constants.bin").write_bytes(CONSTANTS)
    status, _, error = mmio("run", "bare.hwx", "-i", "x.npy")
    assert status == 2 and "task 0: its weights are not in the file" in error and "--weights" in error
    first = reference_convolution(X, WEIGHTS, BIAS)
    for options, last in (
        (["--weights", "w.npz"], sigmoid(first)),
        (["--constants", "constants.bin"], sigmoid(first)),
        (["--weights", "w.npz", "--table", "1=tanh"], np.tanh(first)),
    ):
        assert mmio("run", "bare.hwx", "-i", "x.npy", *options, "--all-tasks", "-o", "out.npz", "--force")[0] == 0
        results = np.load("out.npz")
        assert list(results) == ["task0", "task1", "slot4"]
        np.testing.assert_allclose(results["task0"], first, atol=0.005)
        np.testing.assert_allclose(results["slot4"], last, atol=0.005)


def test_the_demos_program_is_a_gate(tmp_path):
    (tmp_path / "gate.hwx").write_bytes(gate_program(register_db.load()))
    run, image = workbench.load("gate.hwx"), random(1, 4, 8, 8)
    edges = np.array([[0, -1, 0], [-1, 4, -1], [0, -1, 0]]) / 4
    gate = sigmoid(reference_convolution(image, np.broadcast_to(edges, (4, 1, 3, 3)), np.array([-3, -1, 1, 3]) / 4))
    np.testing.assert_allclose(workbench.execute(run, {"image": image})[0], image * gate, atol=0.015)


def test_the_listing_gives_ranges_zeros_and_the_tables_name(mmio):
    status, out, error = mmio("weights", "net.hwx", "--plot")
    assert (status, error) == (0, "")
    rows = [line.split() for line in out.splitlines()]
    assert rows[1:3] == [
        ["0", "layer0.weights", "2x2x1x1", "-1.5", "2", "25.0%"],
        ["0", "layer0.bias", "2", "-1", "1", "0.0%"],
    ]
    assert rows[3][1:4] == ["task1.table", "sigmoid", "(error"] and "1.00┤" in out
    records = json.loads(mmio("weights", "net.hwx", "--format", "json")[1])
    assert (records[0]["zeros"], records[2]["function"]) == (0.25, "sigmoid")
    run = workbench.load("net.hwx")
    assert weight_lines(run, layer_numbered(run, 0))[0] == "weights  2x2x1x1  -1.5 to 2, 25.0% zeros"


def test_weights_that_are_all_zeros_get_a_warning(mmio, tmp_path):
    save(tmp_path / "zeros.hwx", "h13", NETWORK, SIGMOID + bytes(64))
    assert "the weights of layer 0 are all zeros" in mmio("weights", "zeros.hwx")[2]
    with pytest.warns(workbench.Notice, match="all zeros"):
        workbench.load("zeros.hwx").weights(0)


def test_an_archive_that_lacks_refused_weights_says_so(mmio, tmp_path):
    sparse = convolution(SHAPE, SHAPE, offset=128, result=SCRATCH, ne__sparse=1)
    save(tmp_path / "sparse.hwx", "h13", [sparse, NETWORK[1]], CONSTANTS)
    status, out, error = mmio("weights", "sparse.hwx", "-o", "w.npz")
    assert status == 1 and "sparse (ne.sparse)" in out and "lacks the 1 of 2" in error
    assert list(np.load("w.npz")) == ["task1.table"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("run sub.hwx", "takes 2 inputs, not 0: right (1x2x3x4), left (1x2x3x4)"),
        ("run sub.hwx -i x.npy -i left=y.npy", "give every --input a name"),
        ("run net.hwx -i absent.npy", "absent.npy: no such file"),
        ("run net.hwx -i .", "not a regular file"),
        ("run net.hwx -i net.hwx", "net.hwx: can't be read as an .npy"),
        ("run net.hwx -i pickled.npy", "pickled.npy: can't be read"),
        ("run net.hwx -i objects.npy", "objects.npy: can't be read"),
        ("run net.hwx -i cut.npy", "cut.npy: can't be read"),
        ("run net.hwx -i x.npy --weights x.npy", "x.npy: can't be read as an .npz"),
        ("run net.hwx -i x.npy --table tanh", "TASK=FUNCTION"),
        ("run net.hwx -i x.npy --table 1=tahn", "task 1: no function is called 'tahn'"),
        ("run net.hwx -i x.npy --task 2", "no task 2"),
        ("run net.hwx -i x.npy -o x.npy", "must end in .npz"),
        ("run net.hwx -i x.npy -o w.npz", "already exists"),
        ("run net.hwx -i x.npy --weights w.npz -o w.npz --force", "one of the inputs"),
        ("weights net.hwx --layer 9", "no layer 9"),
        ("weights sub.hwx -o new.npz", "nothing that can be saved"),
    ],
)
def test_bad_input_gets_one_line(mmio, tmp_path, arguments, cause):
    (tmp_path / "pickled.npy").write_bytes(pickle.dumps(X))
    (tmp_path / "cut.npy").write_bytes((tmp_path / "x.npy").read_bytes()[:-8])
    np.save("objects.npy", np.array([None]))
    np.savez("w.npz")
    status, _, error = mmio(*arguments.split())
    assert status == 2 and cause in error and error.count("\n") == 1
