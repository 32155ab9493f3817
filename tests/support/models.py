"""What each corpus program should compute, in float64 NumPy, from the model that the corpus lists for it."""

import csv
import math
import re
from typing import Any, NamedTuple

import numpy as np

import workbench
from benchmarks.baselines import resnet
from benchmarks.execute import weights_by_layer
from workbench.analysis.ane.layers.graph import find_layers


class Case(NamedTuple):
    inputs: Any
    expected: Any
    weights: dict = {}  # noqa: RUF012
    tolerance: float = 0.01
    floor: float | None = None
    """Errors count against the expected value, or against this where that is smaller. By default, the values' rms."""

    def error(self, output):
        expected = np.asarray(self.expected, np.float64).ravel()
        if output.size != expected.size:
            return math.inf
        floor = np.sqrt(np.mean(expected**2)) or 1 if self.floor is None else self.floor
        errors = np.abs(output.ravel() - expected) / np.maximum(np.abs(expected), floor)
        return float(np.nan_to_num(errors.max(), nan=math.inf))


def convolution(x, weights, bias=None, stride=1, relu=False):
    """With `same` padding, the odd row or column last. The groups follow from the shapes."""
    outputs, inputs, *size = weights.shape
    counts = [-(-length // stride) for length in x.shape[2:]]
    pads = [max((n - 1) * stride + k - length, 0) for n, k, length in zip(counts, size, x.shape[2:], strict=True)]
    x = np.pad(x[0], [(0, 0), *((pad // 2, pad - pad // 2) for pad in pads)])
    groups = len(x) // inputs
    y = np.zeros((groups, outputs // groups, counts[0] * counts[1]))
    for row, column in np.ndindex(*size):
        shifted = x[:, row::stride, column::stride][:, : counts[0], : counts[1]]
        y += weights[:, :, row, column].reshape(groups, -1, inputs) @ shifted.reshape(groups, inputs, -1)
    y = y.reshape(1, outputs, *counts) + (0 if bias is None else bias[:, None, None])
    return np.maximum(y, 0) if relu else y


def softmax(x):
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def layer_norm(x, axes):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 1e-5)


def gelu(x):
    values, places = np.unique(x, return_inverse=True)
    return np.array([v * (1 + math.erf(v / math.sqrt(2))) / 2 for v in values])[places].reshape(x.shape)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


UNARY = {
    "gelu": gelu,
    "hardtanh": lambda x: np.clip(x, -1, 1),
    "leakyrelu": lambda x: np.where(x < 0, x / 100, x),
    "logsoftmax": lambda x: np.log(softmax(x)),
    "relu": lambda x: np.maximum(x, 0),
    "relu6": lambda x: np.clip(x, 0, 6),
    "rrelu": lambda x: np.where(x < 0, x * (1 / 8 + 1 / 3) / 2, x),
    "selu": lambda x: 1.0507 * np.where(x < 0, 1.67326 * (np.exp(x) - 1), x),
    "silu": lambda x: x * sigmoid(x),
    "softmax": softmax,
    "softmin": lambda x: softmax(-x),
    "abs": np.abs,
    "atan": np.arctan,
    "ceil": np.ceil,
    "cube": lambda x: x**3,
    "exp": np.exp,
    "exp2": np.exp2,
    "norm": lambda x: x / np.linalg.norm(x, axis=-1, keepdims=True),
    "sigmoid": sigmoid,
    "sign": np.sign,
    "square": np.square,
    "tanh": np.tanh,
}
POSITIVE = {"inv": lambda x: 1 / x, "log": np.log, "log10": np.log10, "log2": np.log2, "sqrt": np.sqrt}
POSITIVE["rsqrt"] = lambda x: x**-0.5
BINARY = {"add": np.add, "sum": np.add, "mul": np.multiply, "sub": np.subtract, "div": np.divide}
BINARY |= {"max": np.maximum, "maximum": np.maximum, "min": np.minimum, "ave": lambda x, y: (x + y) / 2}
# Linear interpolation between the table's samples is itself this far off.
COARSE_TABLES = {"selu": 0.013, "atan": 0.028}

# Input shape, then for each convolution: the weights' shape, stride, bias and relu.
CONVOLUTIONS = {
    "conv_k1_c256_n1024_s1_bias0": ((256, 1, 1), ((1024, 256, 1, 1), 1, False, False)),
    "conv_k3_c64_n64_s8_bias0": ((64, 8, 8), ((64, 64, 3, 3), 1, False, False)),
    "conv_desc_chain2_dw64s2_pw128_s112_relu": (
        (64, 112, 112),
        ((64, 1, 3, 3), 2, False, True),
        ((128, 64, 1, 1), 1, False, True),
    ),
    "conv_desc_reg_k3_c3_n32_s224_st2": ((3, 224, 224), ((32, 3, 3, 3), 2, False, False)),
    "encoder_conv_idx_c1024_n1024_k1x9_s1_g1024_bias1_same_wmaj": ((1024, 1, 375), ((1024, 1, 1, 9), 1, True, False)),
    "conv_desc_dw_k3_c128_s56_bias": ((128, 56, 56), ((128, 1, 3, 3), 1, True, False)),
    "conv_k3_c64_n64_s16_st2_g4": ((64, 16, 16), ((64, 16, 3, 3), 2, False, False)),
    "conv_k3_c64_s16_depthwise": ((64, 16, 16), ((64, 1, 3, 3), 1, False, False)),
    "conv_sweep_dw_c3_o3_8x56": ((3, 56, 8), ((3, 1, 3, 3), 1, True, True)),
    "conv_sweep_k3_c59_o93_26x17": ((59, 17, 26), ((93, 59, 3, 3), 1, True, True)),
    "conv_k3_c64_n64_s112": ((64, 112, 112), ((64, 64, 3, 3), 1, False, False)),
}
# Input shapes by rising slot, and the function.
OTHERS = {
    "conv": ([(1, 3, 1, 1)], lambda x: np.full(3, 2 * x.sum())),
    "conv-bias": ([(1, 3, 1, 1)], lambda x: np.full(2, 3 * x.sum() + 1)),
    "env_mm_r2rr_m128_k2048_n2048_tx1_ty1": ([(2048, 2048), (2048, 128)], lambda y, x: x.T @ y.T),
    "bmm_b8_m375_k128_n375": ([(8, 128, 375), (8, 375, 128)], lambda y, x: x @ y),
    "reduce_mean_axes_2_3": ([(1, 64, 8, 8)], lambda x: x.mean((2, 3))),
    "reduce_max_axes_2_3": ([(1, 64, 8, 8)], lambda x: x.max((2, 3))),
    "reduce_sum_axes_1": ([(1, 64, 8, 8)], lambda x: x.sum(1)),
    "encoder_transpose_r3_021": ([(1, 375, 1024)], lambda x: x.transpose(0, 2, 1)),
    "env_bcast_mul_1x64x8x8_runtime_1x1x8x8": ([(1, 64, 8, 8), (1, 1, 8, 8)], np.multiply),
    "bcast_add_2x64x8x8_1x64x1x1": ([(2, 64, 8, 8), (1, 64, 1, 1)], np.add),
    "unary_abs_c128": ([(1, 128, 1, 1)], np.abs),
    "boundary_quantize_fp16_to_int8": ([(1, 64, 64, 64)], lambda x: np.clip(np.rint(x / 0.125), -128, 127)),
}
NORMS = {
    "layer_norm_1x64x8x8": ((1, 64, 8, 8), (1, 2, 3)),
    "layer_norm_1x1x1x64": ((1, 1, 1, 64), (1, 2, 3)),
    "layer_norm_ax1_1x32x4x4": ((1, 32, 4, 4), 1),
}
# Streams have no constants, so they are given a real table of their function: its file and its task there.
WITH_TABLES = {
    "unary_sigmoid_c512": ((1, 512, 1, 1), sigmoid, 0, "hwx/sigmoid.hwx"),
    "sigmoid_1x256x256": ((1, 1, 256, 256), sigmoid, 0, "hwx/sigmoid.hwx"),
    "unary_gelu_c64": ((1, 64, 1, 1), gelu, 0, "dumps/activation-gelu.bin"),
    "softmax_1x512x1x1": ((1, 512, 1, 1), softmax, 2, "dumps/unary-exp2.bin"),
}
REFUSED = {
    "networks/h14/select_bool_1x64x1x1.bin": "task 0: common.in_format = uint8 is not modelled",
    "networks/h14/upsample_nearest2x_64x16x16.bin": "task 0: common.upsample_y = 2 is not modelled",
}


def by_slot(machine, case):
    return dict(zip(sorted(port.view.slot for port in machine.inputs), case.inputs, strict=True))


def listed(corpus):
    """Each program of the corpus, with its chip."""
    tables = (csv.DictReader((corpus / name).read_text().splitlines()) for name in ("programs.csv", "networks.csv"))
    return {row["file"]: row["chip"] for table in tables for row in table}


def with_known_models(corpus):
    """Those that can be run and compared. What the H19 excerpt computes is not known."""
    return {file: chip for file, chip in listed(corpus).items() if file not in REFUSED and chip != "h19"}


def case_for(corpus, file, run):
    rng = np.random.default_rng(0)

    def random(*shape, scale=2.0, mean=0.0):
        return rng.normal(mean, scale, shape).astype(np.float16).astype(np.float64)

    folder, name = re.fullmatch(r".*/(\w+)/(.*)\.\w+", file).groups()
    if folder == "dumps":
        return _dump(name.partition("-")[2], random(1, 1, 2560, 1600), lambda: random(1, 1, 2560, 1600))
    if name in CONVOLUTIONS:
        shape, *layers = CONVOLUTIONS[name]
        x = y = random(1, *shape)
        given = {}
        for number, (size, stride, has_bias, relu) in enumerate(layers):
            weights, bias = random(*size, scale=math.prod(size[1:]) ** -0.5), random(size[0]) if has_bias else None
            given |= {f"layer{number}.weights": weights} | ({f"layer{number}.bias": bias} if has_bias else {})
            y = convolution(y, weights, bias, stride, relu)
        return Case([x], y, given)
    if name in OTHERS:
        inputs = [random(*shape) for shape in OTHERS[name][0]]
        return Case(inputs, OTHERS[name][1](*inputs))
    if name in NORMS:
        # So narrow that the epsilon counts.
        x = random(*NORMS[name][0], scale=0.004, mean=0.004)
        return Case([x], layer_norm(x, NORMS[name][1]))
    if name in WITH_TABLES:
        shape, function, task, source = WITH_TABLES[name]
        x, table = random(*shape), workbench.load(corpus / "programs" / source).program.constants()[:128]
        return Case([x], function(x), {f"task{task}.table": table}, floor=1)
    if name == "resnet50_224":
        x, weights = random(1, 3, 224, 224, scale=1), resnet.random_weights()
        return Case([x], resnet.forward(weights, x), weights_by_layer(run, weights))
    if name.startswith("concat"):
        long, short = random(1, 16384, 1, 1), random(1, 16, 1, 1)
        return Case([short, long], np.concatenate([long, short], 1))
    if name == "conv-index":
        x = random(1, 3, 1, 1, scale=4000)
        return Case([x], np.arange(9).reshape(3, 3) * 2.0**-24 @ x.ravel())
    if name == "gemm":
        return Case([random(1, 512, 1, 1)], np.zeros(512))  # its weights are all zeros
    if name == "matmul_m2_k256_n512_ty1":
        x, weights = random(2, 256), random(512, 256, scale=0.1)
        return Case([x], x @ weights.T, {f"layer{find_layers(run).layer_of_task[1]}.weights": weights})
    if name == "boundary_dequantize_int8_to_fp16":
        x = rng.integers(-128, 128, (1, 64, 64, 64))
        return Case([x], x * 0.125)
    op, size = re.fullmatch(r"(?:binary_|unary_)?([a-z]+)(?:-compiler\d)?(?:_(.*))?", name).groups()
    size = {None: "1x64x1x1" if op in BINARY else "1x1x1x77", "c64": "1x64x1x1"}.get(size, size)
    inputs = [random(*map(int, size.split("x"))) for _ in range(1 + (op in BINARY))]
    return Case(inputs, (UNARY | BINARY)[op](*inputs))


def _dump(op, x, another):
    if op == "frac":  # only part of its operation: floor(|x|) comes from elsewhere
        return Case([np.floor(np.abs(x)), x], np.modf(x)[0])
    if op in POSITIVE:
        x = (np.abs(x) + 0.125).astype(np.float16).astype(np.float64)
        return Case([x], POSITIVE[op](x))
    if op in BINARY:
        y = another()
        y = np.where(np.abs(y) < 0.125, 1, y)
        return Case([x, y], BINARY[op](x, y))
    # It takes the logarithm of an fp16 softmax, which must not underflow.
    x = x / 4 if op == "logsoftmax" else np.clip(x, -10, 10)
    return Case([x], UNARY[op](x), {}, COARSE_TABLES.get(op, 0.01), 1 if op in (*COARSE_TABLES, "gelu") else None)
