"""Apple's compiler output, against the models that were compiled."""

import csv
import re

import pytest
from support.programs import shipped_db

import workbench
from workbench.analysis.ane.dataflow import dataflow_totals, layer_dataflow_table
from workbench.analysis.ane.layers.graph import find_layers
from workbench.render.ane.layers import layer_details, operation_text

# What the `model` column of networks.csv says, for each layer: operation, details, activation, input and output.
# A table has a name only in the files that hold it. An epsilon of 1e-5 is 1.001e-05 in fp16.
BROADCAST_MUL = [("mul", "broadcast 1x8x8", "none", "64x8x8", "64x8x8")]
MODELS = {
    "conv_desc_chain2_dw64s2_pw128_s112_relu": [
        ("conv 3x3 stride 2", "depthwise", "relu", "64x112x112", "64x56x56"),
        ("conv 1x1", "", "relu", "64x56x56", "128x56x56"),
    ],
    "conv_desc_reg_k3_c3_n32_s224_st2": [("conv 3x3 stride 2", "", "none", "3x224x224", "32x112x112")],
    "encoder_conv_idx_c1024_n1024_k1x9_s1_g1024_bias1_same_wmaj": [
        ("conv 1x9", "pad 0x4, depthwise, bias", "none", "1024x1x375", "1024x1x375")
    ],
    "encoder_transpose_r3_021": [("transpose", "", "none", "375x1x1024", "1024x1x375")],
    "env_bcast_mul_1x64x8x8_runtime_1x1x8x8": BROADCAST_MUL,
    "layer_norm_1x64x8x8": [
        ("layer_norm", "over channels height width, epsilon 1.001e-05", "none", "64x8x8", "64x8x8")
    ],
    "layer_norm_1x1x1x64": [("layer_norm", "over width, epsilon 1.001e-05", "none", "1x1x64", "1x1x64")],
    "layer_norm_ax1_1x32x4x4": [("layer_norm", "over channels, epsilon 1.001e-05", "none", "32x4x4", "32x4x4")],
    "reduce_max_axes_2_3": [("reduce_max", "over height width", "none", "64x8x8", "64x1x1")],
    "reduce_sum_axes_1": [("sum", "over channels", "none", "64x8x8", "1x8x8")],
    "softmax_1x512x1x1": [("softmax", "over width", "none", "512x1x1", "512x1x1")],
    "unary_gelu_c64": [("activation", "", "lut", "64x1x1", "64x1x1")],
    "bmm_b8_m375_k128_n375": [("matmul", "", "none", "8x128x1x375", "8x375x1x375")],
    "conv_desc_dw_k3_c128_s56_bias": [("conv 3x3", "pad 1, depthwise, bias", "none", "128x56x56", "128x56x56")],
    "conv_k3_c64_n64_s16_st2_g4": [("conv 3x3 stride 2", "4 groups", "none", "64x16x16", "64x8x8")],
    "conv_k3_c64_s16_depthwise": [("conv 3x3", "pad 1, depthwise", "none", "64x16x16", "64x16x16")],
    "sigmoid_1x256x256": [("activation", "", "lut", "1x256x256", "1x256x256")],
    "upsample_nearest2x_64x16x16": [("upsample by 2", "", "none", "64x16x16", "64x32x32")],
    "bcast_add_2x64x8x8_1x64x1x1": [("add", "broadcast 64x1x1", "none", "2x64x8x8", "2x64x8x8")],
    "boundary_dequantize_int8_to_fp16": [("dequantize", "scale 0.125, int8 to fp16", "none", "64x64x64", "64x64x64")],
    "boundary_quantize_fp16_to_int8": [("quantize", "scale 8, fp16 to int8", "none", "64x64x64", "64x64x64")],
    "conv_sweep_dw_c3_o3_8x56": [("conv 3x3", "pad 1, depthwise, bias", "relu", "3x56x8", "3x56x8")],
    "conv_sweep_k3_c59_o93_26x17": [("conv 3x3", "pad 1, bias", "relu", "59x17x26", "93x17x26")],
    "conv_k3_c64_n64_s112": [("conv 3x3", "pad 1", "none", "64x112x112", "64x112x112")],
    "unary_abs_c128": [("abs", "", "none", "128x1x1", "128x1x1")],
    "concat-other-constants": [("concat", "along channels", "none", "16384x1x1", "16400x1x1")],
    "conv-bias": [("linear", "bias", "none", "3x1x1", "2x1x1")],
    "conv-index": [("linear", "", "none", "3x1x1", "3x1x1")],
    "sigmoid": [("activation", "", "sigmoid", "1x1x77", "1x1x77")],
    "sum": [("add", "", "none", "64x1x1", "64x1x1")],
}
TESTED_APART = {"resnet50_224", "select_bool_1x64x1x1", "excerpt_conv_k1x9_c256_h16w32"}


def rows_of(path):
    with open(path) as table:
        return list(csv.DictReader(table))


@pytest.fixture(scope="module")
def networks(corpus):
    rows = rows_of(corpus / "networks.csv")
    return [(row, workbench.load(corpus / row["file"], chip=row["chip"], db=shipped_db())) for row in rows]


def name_of(row):
    return re.search(r"([^/]+)\.\w+$", row["file"])[1]


def runs_named(networks, name):
    return [run for row, run in networks if name_of(row) == name]


def test_every_network_has_its_models_operations_and_shapes(networks):
    assert {name_of(row) for row, _ in networks} == {*MODELS, *TESTED_APART}
    for row, run in networks:
        layers = find_layers(run).layers
        assert sorted(task for layer in layers for task in layer.tasks) == list(range(int(row["tasks"])))
        if name_of(row) in MODELS:
            found = [
                (
                    operation_text(layer.operation),
                    ", ".join(layer_details(layer)),
                    layer.operation.activation,
                    str(layer.in_shape),
                    str(layer.out_shape),
                )
                for layer in layers
            ]
            assert found == MODELS[name_of(row)], row["file"]


def test_every_network_has_the_macs_that_it_lists(networks):
    listed = [(row, run, found[1]) for row, run in networks if (found := re.search(r"(\d[\d +]*) MACs", row["model"]))]
    assert len(listed) == 16
    for row, run, text in listed:
        expected, macs = [int(part) for part in text.split("+")], run.layers()["macs"].tolist()
        assert (macs if len(expected) > 1 else [sum(macs)]) == expected, row["file"]


@pytest.mark.slow
def test_the_programs_inputs_and_outputs_are_the_listed_tensors(networks, corpus):
    """Axes of size 1 aside, since the engine may take a matrix's rows as its channels."""

    def sizes(shape):
        return [size for size in map(int, str(shape).partition(":")[0].split("x")) if size > 1]

    programs = [row for row in rows_of(corpus / "programs.csv") if "streams/" in row["file"]]
    cases = [
        *networks,
        *((row, workbench.load(corpus / row["file"], chip=row["chip"], db=shipped_db())) for row in programs),
    ]
    checked = 0
    for row, run in cases:
        if row["tensors"]:
            layers = find_layers(run).layers
            inputs = {source.slot: source.shape for layer in layers for source in layer.sources if source.slot}
            outputs = [
                layer.out_shape for layer, others in zip(layers, find_layers(run).readers(), strict=True) if not others
            ]
            found = sorted(map(sizes, [*inputs.values(), *outputs]))
            assert found == sorted(map(sizes, row["tensors"].split())), row["file"]
            checked += 1
    assert checked == 79


def test_resnet50_is_exactly_its_published_layers_and_edges(networks, corpus):
    model = rows_of(corpus / "networks" / "resnet50_layers.csv")
    runs = runs_named(networks, "resnet50_224")
    assert [run.chip.name for run in runs] == ["h13", "h16"]
    for run in runs:
        table = run.layers()
        names = {}
        for layer in table.astype(object).where(table.notna(), "").to_dict("records"):
            # With its inputs, what it does and its shapes tell each layer from all others.
            found = {
                "op": layer["op"],
                "kernel": layer["kernel"],
                "stride": str(layer["stride"]),
                "in": layer["in_shape"],
                "out": layer["out_shape"],
                "relu": str(["none", "relu"].index(layer["activation"])),
                "macs": str(layer["macs"]),
            }
            inputs = sorted(names[number] for number in layer["inputs"]) or ["input"]
            (names[layer["layer"]],) = (
                row["name"] for row in model if found.items() <= row.items() and sorted(row["inputs"].split()) == inputs
            )
        assert sorted(names.values()) == sorted(row["name"] for row in model)
        assert (len(table), table["macs"].sum(), table["notes"].count()) == (72, 4_089_184_256, 0)
        totals = dataflow_totals(layer_dataflow_table(run))
        assert totals["unknown"] == {}
        assert totals["weight_bytes"] == {"h13": 53_158_912, "h16": 53_177_344}[run.chip.name]
        # The corpus's notes give the one place where the two plans differ.
        tasks = {names[number]: list(each) for number, each in enumerate(table["tasks"])}
        plan = [tasks[f"layer3.0.{name}"] for name in ("conv1", "conv2", "downsample")]
        assert plan == {"h13": [[34], [35, 36], [32, 33]], "h16": [[32], [33, 34, 35], [36, 37, 38]]}[run.chip.name]
    assert dataflow_totals(layer_dataflow_table(runs[0]))["dram_bytes"] == 60_285_904


def test_a_select_stays_its_steps_since_its_tables_are_not_in_the_file(networks):
    (run,) = runs_named(networks, "select_bool_1x64x1x1")
    layers = find_layers(run).layers
    steps = [("activation", ()), ("mul", (0,)), ("activation", ()), ("mul", (2,)), ("add", (1, 3))]
    assert [(layer.operation.op, layer.inputs) for layer in layers] == steps
    assert (layers[0].operation.element, layers[0].sources) == ("uint8", layers[2].sources)
    assert (str(layers[0].in_shape), str(layers[-1].out_shape)) == ("64x1x1", "64x1x1")


@pytest.mark.parametrize(("task", "edit"), [(0, {"pe.nonlinear_mode": "rsqrt"}), (2, {"pe.subtract": False})])
def test_a_patched_layer_norm_is_no_longer_called_one(networks, tmp_path, task, edit):
    (run,) = runs_named(networks, "layer_norm_1x64x8x8")
    patched = workbench.patch(run, tmp_path / "a.bin", edit, task=task)
    assert workbench.load(patched.path).layers()["op"].tolist() == ["mean", "variance", "gain_offset"]


def test_three_slices_on_h19_are_one_layer(networks):
    (run,) = runs_named(networks, "excerpt_conv_k1x9_c256_h16w32")
    (layer,) = find_layers(run).layers
    found = operation_text(layer.operation), str(layer.in_shape), str(layer.out_shape)
    assert found == ("conv 1x9", "256x16x32", "256x16x32")
    assert sorted(part.shape.channels for part in layer.slices) == [64, 96, 96]


def test_stored_bytes_are_the_listed_strides(networks):
    checked = 0
    for row, run in networks:
        if row["tasks"] == "1" and ":" in row["tensors"] and "transpose" not in row["file"]:
            (task,) = run.dataflow().to_dict("records")
            room = sum(map(int, re.findall(r":(\d+),", row["tensors"])))
            assert task["stored_dram_bytes"] - task["weight_bytes"] == room, row["file"]
            checked += 1
    assert checked == 14


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("unary-sigmoid", [("activation", "sigmoid")]),
        ("activation-silu", [("activation", "sigmoid"), ("mul", "none")]),
        ("activation-softmax", [("softmax", "none")]),
        ("activation-gelu", [("activation", "gelu")]),
        ("binary-sub", [("sub", "none")]),
    ],
)
def test_tables_in_the_file_give_their_names(corpus, name, expected):
    table = workbench.load(corpus / "programs" / "dumps" / f"{name}.bin", chip="h13").layers()
    assert list(zip(table["op"], table["activation"], strict=True)) == expected
    assert table["notes"].count() == 0
