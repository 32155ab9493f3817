"""Every confirmed place of a task or header field, checked against the model that was compiled."""

import csv
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support.programs import shipped_db

import workbench

GENERATIONS = ["h13", "h14", "h15", "h16", "h17", "h18"]
CORES = 16
FP16_BYTES = 2
PAIRWISE = {"add": "add", "sum": "add", "ave": "add", "sub": "add", "mul": "mul"}
PAIRWISE |= {"max": "max", "maximum": "max", "min": "min", "minimum": "min"}
ACTIVATIONS = {"relu": "relu", "sigmoid": "lut", "tanh": "lut", "gelu": "lut", "exp": "lut", "sqrt": "lut"}


@dataclass
class Tensor:
    channels: int
    height: int
    width: int
    plane_stride: int | None
    row_stride: int | None

    @classmethod
    def parse(cls, text):
        shape, _, strides = text.split("=")[-1].partition(":")
        *_, channels, height, width = [1, 1, *map(int, shape.split("x"))]
        plane_stride, row_stride = map(int, strides.split(",")[1:3]) if strides else (None, None)
        return cls(channels, height, width, plane_stride, row_stride)


@dataclass
class Model:
    """A row of programs.csv, none of which comes from a decoder."""

    path: Path
    chip: str
    tasks: int
    op: str
    tensors: list[Tensor]

    @property
    def is_bare_stream(self):
        return self.path.parent.name == self.chip

    @property
    def is_dump(self):
        return self.path.parent.name == "dumps"


def framing(model):
    """Sizes and offsets must add up to the file, which for a bare stream holds nothing else."""
    last = model.tasks - 1
    for task in range(model.tasks):
        yield task, "header.task_id", task
        if model.chip == "h13":
            yield task, "header.last_task", task == last
    if model.chip == "h13":
        yield last, "header.next_offset", 0
    if model.is_dump:
        for task in range(last):
            yield task, "header.next_offset", 0x300 * (task + 1)
            yield task, "header.next_size", 0x274
    if model.is_bare_stream and model.chip != "h13" and model.tasks == 1:
        yield 0, "header.task_size", model.path.stat().st_size - 16


def shape(side, tensor):
    yield f"common.{side}_width", tensor.width
    yield f"common.{side}_height", tensor.height
    yield f"common.{side}_channels", tensor.channels


def strides(model, block, tensor, suffix=""):
    if tensor.plane_stride is not None:
        yield f"{block}.plane_stride{suffix}", tensor.plane_stride
        if tensor.height > 1 or model.chip == "h13":
            yield f"{block}.row_stride{suffix}", tensor.row_stride


def tensors(model):
    source, result = model.tensors[0], model.tensors[-1]
    yield from shape("in", source)
    yield from shape("out", source if model.op == "reduce_mean" else result)
    yield from strides(model, "tile_src", source)
    yield from strides(model, "tile_dst", result)
    if len(model.tensors) == 3:
        yield from strides(model, "tile_src", model.tensors[1], "2")
    yield from {"tile_src.enable": True, "tile_dst.enable": True}.items()
    if model.chip == "h13":
        yield from {"common.in_format": "fp16", "common.out_format": "fp16"}.items()


def pairwise(model):
    yield from {"common.task_type": "binary", "pe.op": PAIRWISE[model.op], "pe.use_src2": True}.items()
    yield "kernel_dma.enable", False
    # The dumps come from an older compiler, which negates an operand instead.
    yield "pe.subtract", model.op == "sub" and not model.is_dump
    if model.chip == "h13":
        yield "pe.pre_scale", -1.0 if model.op == "sub" and model.is_dump else 1.0
        yield "pe.scale", 0.5 if model.op == "ave" else 1.0
        yield "pe.condition", "none"
    if model.chip >= "h15":
        yield "tile_src.enable2", True


def activation(model):
    yield from {"common.task_type": "ne", "ne.op_mode": "bypass", "ne.kernel_mode": "unity"}.items()
    yield "ne.nonlinear_mode", ACTIVATIONS[model.op]
    if ACTIVATIONS[model.op] == "lut":
        yield "kernel_dma.enable", True
        yield "kernel_dma.coeff_enable[0]" if model.chip == "h13" else "kernel_dma.lut_enable", True


def weighted(model, weights):
    """Each core fetches a sixteenth of the weights, one after the other."""
    yield from {"common.task_type": "ne", "ne.op_mode": "conv", "ne.kernel_mode": "weights"}.items()
    yield from {"ne.nonlinear_mode": "none", "kernel_dma.enable": True}.items()
    if model.chip == "h13":
        yield "ne.kernel_format", "fp16"
    share = weights * FP16_BYTES // CORES
    for core, offset in enumerate(accumulate([share] * (CORES - 1), initial=0)):
        yield f"kernel_dma.coeff_enable[{core}]", True
        yield f"kernel_dma.coeff_size[{core}]", share
        if core or model.chip == "h13":
            yield f"kernel_dma.coeff_offset[{core}]", offset


def operation(model):
    """What the last task must say about the model's operation."""
    source, result = (model.tensors[0], model.tensors[-1]) if model.tensors else (None, None)
    if model.op == "matmul" and len(model.tensors) == 2:
        yield from weighted(model, source.width * result.width)
        yield from shape("in", Tensor(source.width, 1, source.height, None, None))
        yield from shape("out", Tensor(result.width, 1, result.height, None, None))
    if model.tasks > 1:
        return
    if model.tensors:
        yield from tensors(model)
    if model.op in PAIRWISE:
        yield from pairwise(model)
    elif model.op in ACTIVATIONS:
        yield from activation(model)
    elif model.op == "abs":
        yield from {"common.task_type": "unary", "pe.condition": "abs", "pe.use_src2": False}.items()
    elif model.op == "reduce_mean":
        yield from {"common.task_type": "reduce", "pe.final_scale": 1 / (source.height * source.width)}.items()
    elif model.op in ("conv", "gemm") and result.channels >= CORES:
        side = 3 if "_k3_" in model.path.name else 1
        yield from weighted(model, source.channels * result.channels * side * side)
        if side > 1 or model.chip == "h13":
            yield from {"common.kernel_width": side, "common.kernel_height": side}.items()


def expectations(model):
    yield from framing(model)
    for name, value in operation(model):
        yield model.tasks - 1, name, value


def resnet_additions(chip):
    """A ReLU follows each. The first reads a result that streams from the task before, and the fourth a stored one."""
    for task in (6, 10, 14, 19):
        yield task, "pe.relu", True
    if chip == "h13":
        yield from ((6, "l2.src2_type", "chained"), (19, "l2.src2_type", "dma"))


def layer_norm(chip):
    yield from ((1, "pe.nonlinear_mode", "rsqrt"), (1, "pe.epsilon", float(np.float16(1e-5))))


def first_task(**fields):
    return lambda chip: [(0, name.replace("__", "."), value) for name, value in fields.items()]


def window(kernel, stride, pad, **more):
    """With `same` padding, a 3x3 of stride 1 pads the top and the left by 1, and a 7x7 of stride 2 by 2."""
    both = {"kernel_width": kernel, "kernel_height": kernel, "stride_x": stride, "stride_y": stride}
    both |= {"pad_left": pad, "pad_top": pad}
    return first_task(**{f"common__{name}": value for name, value in both.items()}, **more)


def resnet(chip):
    yield from window(7, 2, 2, ne__bias_mode=True)(chip)
    yield from ((1, "common.task_type", "pool"), (1, "pe.pool_mode", "max"))
    yield from resnet_additions(chip)


def broadcast(task, mask):
    return lambda chip: [(task, "common.src2_broadcast", mask)]


DEPTHWISE = window(3, 1, 1, common__unicast=True, ne__bias_mode=True)
BATCH = first_task(
    common__groups=2, common__src2_broadcast=3, tile_src__group_stride=32768, tile_dst__group_stride=32768
)
OVER_CHANNELS = "env_bcast_mul_1x64x8x8_runtime_1x1x8x8"
NETWORKS = {
    "h13": {
        "resnet50_224": resnet,
        "layer_norm_1x64x8x8": layer_norm,
        "softmax_1x512x1x1": lambda chip: [(3, "pe.nonlinear_mode", "reciprocal")],
        "conv_desc_chain2_dw64s2_pw128_s112_relu": window(3, 2, 0, common__unicast=True),
        "encoder_transpose_r3_021": first_task(common__transpose_output=True),
        OVER_CHANNELS: broadcast(1, 8),
    },
    "h14": {
        "layer_norm_1x1x1x64": layer_norm,
        "conv_desc_dw_k3_c128_s56_bias": DEPTHWISE,
        "conv_k3_c64_n64_s16_st2_g4": window(3, 2, 0, common__groups=4),
        "upsample_nearest2x_64x16x16": first_task(common__upsample_x=2, common__upsample_y=2),
        OVER_CHANNELS: broadcast(1, 8),
    },
    "h15": {"bcast_add_2x64x8x8_1x64x1x1": BATCH, OVER_CHANNELS: broadcast(0, 8)},
    "h16": {
        "resnet50_224": resnet,
        "conv_sweep_dw_c3_o3_8x56": DEPTHWISE,
        "boundary_dequantize_int8_to_fp16": first_task(common__in_format="int8", pe__scale=0.125),
        "boundary_quantize_fp16_to_int8": first_task(common__out_format="int8", pe__scale=8),
        OVER_CHANNELS: broadcast(0, 8),
    },
    "h17": {
        "conv_desc_dw_k3_c128_s56_bias": DEPTHWISE,
        "conv_desc_chain2_dw64s2_pw128_s112_relu": window(3, 2, 0),
        "unary_abs_c128": first_task(pe__condition="abs"),
    },
    "h18": {"bcast_add_2x64x8x8_1x64x1x1": BATCH},
}


def checks(corpus, models, chip):
    """Each file of a generation, with the task, field and value of each thing that its model implies."""
    yield from ((model.path, list(expectations(model))) for model in models if model.chip == chip)
    for name, implied in NETWORKS.get(chip, {}).items():
        yield corpus / "networks" / chip / f"{name}.bin", list(implied(chip))


@pytest.fixture(scope="module")
def models(corpus):
    with (corpus / "programs.csv").open() as rows:
        return [
            Model(
                corpus / row["file"],
                row["chip"],
                int(row["tasks"]),
                row["op"],
                [Tensor.parse(text) for text in row["tensors"].split()],
            )
            for row in csv.DictReader(rows)
        ]


@pytest.mark.parametrize("chip", GENERATIONS)
def test_fields_agree_with_the_compiled_models(corpus, models, chip):
    wrong = []
    for path, implied in checks(corpus, models, chip):
        tasks = workbench.load(path, chip=chip, db=shipped_db()).tasks()
        for task, name, expected in implied:
            found = tasks[name].iloc[task] if name in tasks else pd.NA
            if pd.isna(found) or found != expected:
                wrong.append(f"{path.name}, task {task}: {name} is {found}, expected {expected}")
    assert wrong == []


@pytest.mark.parametrize("chip", GENERATIONS)
def test_every_confirmed_place_has_a_check(corpus, models, chip):
    db = shipped_db()
    confirmed = {
        placed.field.name
        for space in ("header", "task")
        for placed in db.layout(space, chip).fields.values()
        # tests/decoders/ane/execution/test_evidence.py checks those that cite running.
        if placed.place.status == "confirmed" and "execution" not in placed.place.sources
    }
    # Nearly any bits read as zero or false, so such a check confirms nothing.
    checked = {
        name.partition("[")[0]
        for _, implied in checks(corpus, models, chip)
        for _, name, expected in implied
        if expected
    }
    assert confirmed
    assert confirmed - checked == set()
