import csv
import json
import math
import re

import pytest
from support.runnable import SCRATCH, convolution, l2, load
from support.tables import capture_file, program_file, program_run

from workbench.analysis.ane.dataflow import dataflow_table, dataflow_totals
from workbench.core.loading import open_run

FIGURES = ("macs", "weight_bytes", "input_bytes", "output_bytes")


def conv(**changes):
    fields = {
        "task_type": "ne",
        **{f"{end}_{axis}": 8 for end in ("in", "out") for axis in ("width", "height")},
        "in_channels": 4,
        "out_channels": 2,
        "kernel_width": 3,
        "kernel_height": 3,
        "active_cores_log2": 1,
    }
    return {f"common.{name}": value for name, value in (fields | changes).items() if value is not None} | {
        "ne.op_mode": "conv",
        "ne.kernel_mode": "weights",
        "l2.src_type": "dma",
        "tile_dst.enable": True,
        "kernel_dma.enable": True,
        "kernel_dma.coeff_enable[0]": True,
        "kernel_dma.coeff_size[0]": 192,
        "kernel_dma.coeff_enable[1]": False,
        "kernel_dma.coeff_size[1]": 64,
    }


def row(tmp_path, fields):
    return dataflow_table(program_run(tmp_path, "h16", [fields])).to_pylist()[0]


def test_a_convolution(tmp_path):
    found = row(tmp_path, conv())
    assert [found[name] for name in FIGURES] == [8 * 8 * 2 * 4 * 3 * 3, 192, 8 * 8 * 4 * 2, 8 * 8 * 2 * 2]
    assert (found["dram_bytes"], found["cores"], found["macs_per_weight_byte"]) == (192 + 512 + 256, 2, 24)
    assert (found["weights_from"], found["input_from"], found["input2_from"]) == ("dram", "dram", None)
    assert found["weight_memory_ratio"] is None


@pytest.mark.parametrize(
    ("changes", "macs"),
    [
        ({"groups": 3}, 3 * 4608),
        ({"unicast": True, "unicast_channels": 1}, 4608 // 4),
        ({"upsample_x": 2}, None),
        ({"in_channels": 0}, None),
        ({"task_type": "9"}, None),
        (dict.fromkeys(("out_width", "out_height", "out_channels", "in_channels", "out_depth"), 16_000), None),
    ],
)
def test_multiply_accumulates(tmp_path, changes, macs):
    assert row(tmp_path, conv(**changes))["macs"] == macs


def test_a_default_marks_only_the_figures_that_rest_on_it(tmp_path):
    whole = conv(groups=1, in_depth=1, in_format="int8", out_format="fp16")
    written, assumed = row(tmp_path, whole), row(tmp_path, {k: v for k, v in whole.items() if k != "common.in_width"})
    assert (written["input_bytes"], assumed["input_bytes"]) == (8 * 8 * 4, 256 * 8 * 4)
    assert "input_bytes" not in written["assumed"]
    assert "input_bytes" in assumed["assumed"]
    assert "cores" not in assumed["assumed"]
    assert "common.in_width" in assumed["assumptions"]


def test_local_memory_is_not_traffic(tmp_path):
    found = row(tmp_path, conv() | {"l2.src_type": "chained", "tile_dst.enable": False, "kernel_dma.enable": False})
    assert (found["input_bytes"], found["output_bytes"], found["dram_bytes"]) == (512, 256, 0)
    assert {found[name] for name in ("weights_from", "input_from", "output_to")} == {"local"}


def test_a_broadcast_input_is_fetched_once(tmp_path):
    found = row(tmp_path, conv(task_type="binary", src2_broadcast=3) | {"l2.src2_type": "dma"})
    assert (found["macs"], found["cores"], found["input_bytes"]) == (0, 0, 512 + 4 * 2)


def test_totals_say_what_they_leave_out(tmp_path, mmio):
    path = program_file(tmp_path / "a.hwx", "h16", [conv(), conv(in_channels=0)])
    totals = dataflow_totals(dataflow_table(open_run(path)))
    assert (totals["macs"], totals["at_least"]["macs"], totals["unknown"]["macs"]) == (None, 4608, 1)
    assert totals["weight_bytes"] == 384
    assert totals["macs_per_weight_byte"] is None
    status, out, _ = mmio("dataflow", path)
    assert status == 0
    assert re.search(r"0  conv 3x3 +~4,608 .*\n +1  conv 3x3 +\? ", out)
    assert re.search(r"total +>=4,608 ", out)
    assert "the total of macs leaves out 1 task" in out
    assert "\u2588" in out
    assert json.loads(mmio("dataflow", path, "--format", "json", "--where", "macs > 0")[1])["totals"]["tasks"] == 1
    lines = mmio("dataflow", path, "--format", "csv")[1].splitlines()
    assert [task["macs"] for task in csv.DictReader(lines)] == ["4608", ""]


def test_a_run_without_tasks_is_refused(tmp_path, mmio):
    status, _, errors = mmio("dataflow", capture_file(tmp_path / "a.parquet"))
    assert status == 2
    assert "no task descriptors" in errors


@pytest.fixture(scope="module")
def models(corpus):
    with open(corpus / "programs.csv") as table:
        listed = list(csv.DictReader(table))
    return [(model, dataflow_table(open_run(corpus / model["file"], model["chip"])).to_pylist()) for model in listed]


def elements(model):
    return [math.prod(map(int, shape.split("x"))) for shape in re.findall(r"\d+(?:x\d+)+", model["tensors"])]


def test_every_real_task_has_every_figure(models):
    assert sum(len(tasks) for _, tasks in models) == 146
    assert all(task[name] is not None for _, tasks in models for task in tasks for name in (*FIGURES, "dram_bytes"))


def test_traffic_is_the_models_tensors(models):
    checked = set()
    for model, tasks in models:
        if model["tensors"] and len(tasks) == 1:
            *inputs, output = elements(model)
            assert (tasks[0]["input_bytes"], tasks[0]["output_bytes"]) == (2 * sum(inputs), 2 * output), model["file"]
            assert (tasks[0]["input_from"], tasks[0]["output_to"]) == ("dram", "dram")
            assert (tasks[0]["macs"] > 0) == (model["op"] in ("conv", "gemm"))
            checked.add(model["chip"])
    assert checked == {f"h{number}" for number in range(13, 19)}


def test_work_is_the_models_arithmetic(models):
    expected = {
        "conv_k3_c64_n64_s8": (2_359_296, 73_728),
        "conv_k1_c256_n1024_s1": (262_144, 524_288),
        "matmul_m2_k256_n512": (2 * 256 * 512, 256 * 512 * 2),
        "mm_r2rr_m128_k2048_n2048": (128 * 2048 * 2048, 128 * 2048 * 2),
        "gemm.hwx": (512 * 512, 512 * 512 * 2),
    }
    found = [(tasks, figures) for model, tasks in models for name, figures in expected.items() if name in model["file"]]
    assert len(found) == 11
    for tasks, figures in found:
        assert tuple(sum(task[name] for task in tasks) for name in FIGURES[:2]) == figures


def test_the_first_generation_writes_all_that_its_figures_need(models):
    for model, tasks in models:
        if model["chip"] == "h13":
            assert all(task["assumed"] is None or task["op"].startswith("reduce") for task in tasks), model["file"]
        if "h13/conv_k1" in model["file"]:
            assert tasks[0]["weight_memory_ratio"] == 0.5


def test_sorting_puts_unknown_figures_first(tmp_path, mmio):
    path = program_file(tmp_path / "a.hwx", "h16", [conv(), *[conv(out_channels=3)] * 21, conv(in_channels=0)])
    lines = mmio("dataflow", path, "--sort", "macs", "--format", "csv")[1].splitlines()
    assert [int(task["task"]) for task in csv.DictReader(lines)] == [22, *range(1, 22), 0]
    chart = mmio("dataflow", path)[1].partition("counting unknown as largest")[2]
    assert re.search(r"\n +22 +\? +\?\?\?", chart)
    status, _, errors = mmio("dataflow", path, "--sort", "mac")
    assert (status, "did you mean macs" in errors) == (2, True)


def test_totals_by_layer_and_the_summary(tmp_path, mmio):
    shape = (4, 4, 4)
    tasks = [
        convolution(shape, (2, 4, 4), result=(SCRATCH, 2 * 4 * 64)),
        convolution(shape, (2, 4, 4), result=SCRATCH, offset=64),
        convolution(shape, shape, src=SCRATCH, result=l2(0), offset=128),
        convolution(shape, (0, 4, 4), src=l2(0), offset=192),
    ]
    run = load(tmp_path, "h16", tasks)
    first, second, last = run.layer_dataflow().to_dict("records")
    # Each slice fetches all of the input. Rows of 8 bytes take 64, as do 16 bytes of weights.
    assert (list(first["tasks"]), first["macs"], first["dram_bytes"]) == ([0, 1], 16 * 16, 2 * 64 + 3 * 128)
    assert (first["useful_weight_bytes"], first["useful_dram_bytes"]) == (32, 32 + 3 * 128)
    assert first["stored_dram_bytes"] == 2 * 64 + 3 * 16 * 64
    assert (second["output_to"], last["macs"], last["dram_bytes"]) == ("local", None, None)
    out = mmio("dataflow", run.name, "--by", "layer", "--summary")[1]
    assert ("MACs: >=512." in out, "macs leaves out 1 layer" in out, "conv" in out) == (True, True, False)
    summary = json.loads(mmio("dataflow", run.name, "--by", "layer", "--summary", "--format", "json")[1])
    assert ("layers" in summary, summary["totals"]["tasks"], summary["totals"]["macs"]) == (False, 4, None)
