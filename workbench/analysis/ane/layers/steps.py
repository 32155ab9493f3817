"""Each task as the graph needs it: what it does in the model's words, and the regions that it reads and writes."""

from collections.abc import Callable, Sequence
from functools import cache
from math import isclose, isnan, prod
from typing import Any, NamedTuple, TypeVar

import numpy as np

from captures.arrays import Mask, Numbers, distinct_rows
from decoders.ane.figures import FieldReader, Figure, Labels
from decoders.ane.operands import Operands, TensorColumns
from decoders.ane.weights import Constants
from workbench.analysis.ane.layers.layouts import Layout
from workbench.analysis.ane.layers.model import Operation, Pair, Shape
from workbench.core.run import RunData

__all__ = ["CHAIN", "COPY", "L2", "REDUCTIONS", "UNKNOWN", "Region", "Step", "read_steps", "weight_places"]

L2, CHAIN, UNKNOWN, _ABSENT = -1, -2, -3, -4
"""The spaces that aren't buffers. Those go by their slots."""
COPY = Operation("copy")
REDUCTIONS = ("sum", "mean", "reduce_max", "reduce_min", "sum_of_squares", "mean_square")

_WINDOWED = ("conv", "transposed_conv", "unity_conv", "max_pool", "min_pool", "avg_pool", "sum_pool")
_ZERO_POINTS = ("pe.src_zero_point", "pe.src2_zero_point", "pe.result_zero_point", "ne.zero_point")
_Made = TypeVar("_Made")


class Region(NamedTuple):
    """Where a tensor is. Without a layout, the bytes that it takes are not known."""

    space: int
    base: int
    layout: Layout | None
    shape: Shape | None


class Step(NamedTuple):
    """One task."""

    stream: int
    operation: Operation
    reads: tuple[Region | None, ...]
    """The first input, the second, and weights that a task may have written."""
    keeps: tuple[tuple[int, Region], ...]
    """The inputs that stay in L2 after they are fetched, each with its position in `reads`."""
    writes: tuple[Region, ...]
    """Its result, and any copy of it that stays in L2."""
    shape: Shape | None
    macs: int | None


def weight_places(operands: Operands) -> Numbers:
    """The slot, base and extent of each task's weights. One that fetches none has those of the last that did."""
    weights = operands.weights
    holder = np.maximum.accumulate(np.where(weights.reused.filled(0) != 0, 0, np.arange(len(operands))))
    return np.stack([figure.filled(-1)[holder] for figure in (weights.slot, weights.base, weights.extent)])


def read_steps(run: RunData) -> list[Step]:
    """All of a run's tasks."""
    if not len(run.task_set):
        return []
    operands, streams = run.operands, run.task_set.stream
    written = operands.dst.slot.filled(-1)
    # Finding the weights is slow, and matters here only if a task writes a buffer that they may be in.
    may_be_written = np.isin(operands.fields.slot("kernel_dma.base", "header.kernel_slot0").filled(-2), written).any()
    slot, base, extent = weight_places(operands) if may_be_written else np.full((3, len(streams)), -1)
    is_conv = operands.op.has_weights.filled(0) != 0
    is_product = is_conv & (slot >= 0) & np.isin(streams << 8 | slot, (streams << 8 | written)[written >= 0])
    # The engine's groups are a convolution's groups, or else a batch.
    is_grouped = is_conv & ~is_product & (operands.dst.groups.filled(0) > 1)
    # The outputs of a linear layer are its channels, also where they are stored as a row.
    dst = operands.dst
    is_vector = is_conv & ((dst.transposed * dst.channels * dst.height * dst.interleave).filled(0) == 1)
    layout_of = cache(Layout)

    def regions(tensor: TensorColumns, in_l2: bool = False) -> list[Region | None]:
        wanted = (tensor.where.is_("buffer") & (tensor.kept.filled(0) != 0)) | (not in_l2)
        if not wanted.any():
            return [None] * len(streams)
        turned = is_vector & (tensor is operands.dst)
        return _regions(tensor.l2 if in_l2 else tensor, wanted, is_grouped, turned, layout_of)

    def kernel(space: int, start: int, size: int) -> Region | None:
        layout = layout_of(Shape(1, 1, 1, size), Shape(0, 0, 0, 1, 0), 1, 1) if size > 0 else None
        return Region(space, start, layout, None) if space >= 0 else None

    tensors = operands.src, operands.src2, operands.dst
    reads = zip(
        *map(regions, tensors[:2]),
        _each(kernel, *(np.where(is_product, c, -1) for c in (slot, base, extent))),
        strict=True,
    )
    kept = (regions(tensor, in_l2=True) for tensor in tensors)
    columns = (streams.tolist(), _operations(run, is_product, is_vector), reads, regions(dst), *kept)
    return [
        Step(
            stream,
            operation,
            read,
            tuple((at, region) for at, region in enumerate((first, second)) if region) if first or second else (),
            () if result is None else (result, copy) if copy else (result,),
            result and result.shape,
            None if macs < 0 else macs,
        )
        for stream, operation, read, result, first, second, copy, macs in zip(
            *columns, operands.op.macs.filled(-1).tolist(), strict=True
        )
    ]


def _each(make: Callable[..., _Made], *columns: Numbers) -> list[_Made]:
    """`make` of each row of some columns, called once for each distinct row."""
    # Floats go by their bits, so that NaN equals itself.
    codes, samples = distinct_rows([each.view(np.int64) if each.dtype == np.float64 else each for each in columns])
    made = [make(*row) for row in zip(*(column[samples].tolist() for column in columns), strict=True)]
    return [made[code] for code in codes.tolist()]


def _regions(
    tensor: TensorColumns, wanted: Mask, is_grouped: Mask, is_vector: Mask, layout_of: Callable[..., Layout]
) -> list[Region | None]:
    def region(
        space: int, base: int, interleave: int, size: int, grouped: bool, vector: bool, *numbers: int
    ) -> Region | None:
        if space == _ABSENT:
            return None
        stored, (group, plane, row, layer) = Shape(*numbers[:5]), numbers[5:]
        strides = Shape(group, plane, row, size * interleave, layer)
        if vector:
            stored, strides = stored.transposed, strides._replace(channels=size)
        if min(stored) < 1:
            return Region(space, base, None, None)
        shape = stored._replace(batch=1, channels=stored.batch * stored.channels) if grouped else stored
        if space == CHAIN or min(base, *strides) < 0 or min(interleave, size) < 1:
            return Region(space, base, None, shape)
        if grouped and stored.channels == 1:
            stored, strides = shape, strides._replace(channels=strides.batch * interleave)
        elif grouped and strides.batch * interleave == strides.channels * stored.channels:
            stored = shape
        return Region(space, base, layout_of(stored, strides, interleave, size), shape)

    spaces: dict[str, Figure | int] = {"buffer": tensor.slot, "l2": L2, "chained": CHAIN, "none": _ABSENT}
    space = np.where(wanted, tensor.where.select(spaces).filled(UNKNOWN), _ABSENT)
    sizes = tensor.groups, tensor.channels, tensor.height, tensor.width, tensor.depth
    steps = tensor.group_stride, tensor.plane_stride, tensor.row_stride, tensor.depth_stride
    first = (figure.filled(-1) for figure in (tensor.base, tensor.interleave, tensor.element_bytes))
    return _each(region, space, *first, is_grouped, is_vector, *(figure.filled(-1) for figure in (*sizes, *steps)))


def _any_set(fields: FieldReader, *names: str) -> Mask:
    return np.asarray(np.any([fields.number(name, 0).filled(0) for name in names], axis=0))


def _scaling(operands: Operands) -> list[Numbers]:
    """What multiplies the first input, what multiplies the result, what is added to that, and a sum's own scale."""
    fields, op = operands.fields, operands.op
    on_cores = op.on_cores.filled(0) != 0
    gain = np.where(_any_set(fields, "ne.post_shift", "ne.post_scale_mode"), np.nan, fields.real("ne.post_scale"))
    is_summed = op.task_type.is_("pool", "reduce", "binary_reduce")
    # A task without weights adds one number to all its results, before it scales them.
    added = fields.number("ne.bias").filled(0).astype(np.uint16).view(np.float16) * (op.has_weights.filled(0) == 0)
    shift = np.where(on_cores, np.where(added, added * gain, 0), fields.real("pe.bias"))
    shift[_any_set(fields, *_ZERO_POINTS)] = np.nan
    return [
        np.where(on_cores, 1, fields.real("pe.pre_scale")),
        np.where(on_cores, gain, fields.real("pe.scale")),
        shift,
        np.where(is_summed, fields.real("pe.final_scale"), 1),
    ]


def _operations(run: RunData, is_product: Mask, is_vector: Mask) -> list[Operation]:
    operands = run.operands
    op, src, dst, fields = operands.op, operands.src, operands.dst, operands.fields
    tables = Constants(operands, run.program).table_names()
    names = (*op.activation.names, *dict.fromkeys(tables.values()))
    activation = op.activation.codes
    activation[list(tables)] = [names.index(name) for name in tables.values()]
    words: dict[str, tuple[Numbers, Sequence[str]]] = {"activation": (activation, names)}
    labels: dict[str, Labels] = {"name": op.name, "element": src.type, "out_element": dst.type}
    words |= {key: (each.codes, each.names) for key, each in labels.items()}
    figures: dict[str, Figure] = {
        key: getattr(op, key)
        for key in (
            *("kernel_height", "kernel_width", "stride_y", "stride_x", "pad_top", "pad_left"),
            *("upsample_y", "upsample_x", "groups", "depthwise", "bias", "transpose"),
        )
    }
    figures |= {f"in_{axis}": op.size(f"in_{axis}") for axis in ("height", "width", "depth")}
    figures |= {"has_second": operands.src2.used, "relu": fields.number("l2.src_relu", 0)}
    figures |= {"relu2": operands.src2.used.choose(fields.number("l2.src2_relu", 0), 0)}
    figures["repeats"] = (src.bytes // src.element_bytes).combine(dst.bytes // dst.element_bytes, np.less)
    figures["subtracts_offset"] = op.task_type.among("gain_offset").choose(fields.number("pe.subtract"), 0)
    figures |= {"turned": src.transposed, "turned2": operands.src2.transposed}
    columns = {key: codes for key, (codes, _) in words.items()} | {key: f.filled(-1) for key, f in figures.items()}
    columns |= dict(zip(("pre_scale", "scale", "shift", "final_scale"), _scaling(operands), strict=True))
    columns["epsilon"] = np.where(op.reduces.filled(0) != 0, fields.real("pe.epsilon"), 0)
    columns |= {"is_product": is_product, "transpose": columns["transpose"] * ~is_vector}

    def operation(*row: Any) -> Operation:
        facts: dict[str, Any] = {
            key: None if isnan(v) or (v < 0 and type(v) is int) else v for key, v in zip(columns, row, strict=True)
        }
        return _operation(facts | {k: texts[facts[k]] for k, (_, texts) in words.items() if facts[k] is not None})

    return _each(operation, *columns.values())


def _pair(facts: dict[str, Any], down: str, across: str) -> Pair | None:
    return None if None in (facts[down], facts[across]) else (facts[down], facts[across])


def _operation(facts: dict[str, Any]) -> Operation:
    """One task's operation, from its operands' words and figures by name."""
    name = facts["name"] or "unknown"
    operation = Operation(
        name,
        bias=bool(facts["bias"]),
        transpose=bool(facts["transpose"]),
        subtracts_offset=bool(facts["subtracts_offset"]),
        relu_first=(bool(facts["relu"]), bool(facts["relu2"])),
        transpose_first=(bool(facts["turned"]), bool(facts["turned2"])),
        **{key: facts[key] for key in ("activation", "element", "out_element", "pre_scale", "scale", "shift")},
    )
    if name in ("copy", "unary"):
        return _unary(operation, bool(facts["repeats"]))
    plane = _pair(facts, "in_height", "in_width")
    final = facts["final_scale"]
    if name.startswith("reduce_"):
        name = name if name in REDUCTIONS else name.removeprefix("reduce_")
        count = prod(plane or (0,)) * (facts["in_depth"] or 0)
        if name == "sum_of_squares" and isclose((final or 0) * count, 1, rel_tol=2e-3):
            name = "variance" if facts["has_second"] else "mean_square"
        axes = ("depth",) * (facts["in_depth"] != 1) + ("height", "width")
        epsilon = facts["epsilon"] if "rsqrt" in (operation.activation or "") else 0.0
        operation = operation._replace(op=name, kernel=plane, axes=axes, epsilon=epsilon)
    elif name in _WINDOWED:
        operation = operation._replace(
            kernel=_pair(facts, "kernel_height", "kernel_width"),
            stride=_pair(facts, "stride_y", "stride_x"),
            padding=_pair(facts, "pad_top", "pad_left"),
            upsample=_pair(facts, "upsample_y", "upsample_x") or (1, 1),
        )
    if name not in ("mean", "avg_pool", "variance", "mean_square") and final != 1:
        operation = operation._replace(scale=final and operation.scale and final * operation.scale)
    return _convolution(operation, facts, plane) if name in ("conv", "transposed_conv") else operation


def _convolution(operation: Operation, facts: dict[str, Any], plane: Pair | None) -> Operation:
    operation = operation._replace(groups=facts["groups"], depthwise=bool(facts["depthwise"]))
    is_pointwise = operation.kernel == operation.stride == (1, 1)
    if operation.upsample != (1, 1):
        return operation._replace(op="upsample" if is_pointwise and operation.depthwise else "transposed_conv")
    if facts["is_product"] and is_pointwise:
        return operation._replace(op="matmul", groups=1, depthwise=False)
    return operation._replace(op="linear") if is_pointwise and plane == (1, 1) and operation.groups == 1 else operation


def _unary(operation: Operation, repeats: bool) -> Operation:
    """Name a task that has one input and no window after what it does on the way."""
    is_real = [(name or "").startswith("fp") for name in (operation.element, operation.out_element)]
    if repeats:
        return operation._replace(op="broadcast")
    if operation.activation == "abs":
        return operation._replace(op="abs", activation="none")
    if operation.activation != "none":
        name = "activation"
    elif operation.element != operation.out_element:
        is_alike = None in (operation.element, operation.out_element) or is_real[0] == is_real[1]
        name = "convert" if is_alike else "quantize" if is_real[0] else "dequantize"
    elif operation.bias or (operation.pre_scale, operation.scale, operation.shift) != (1, 1, 0):
        name = "scale"
    else:
        is_turned = operation.transpose != operation.transpose_first[0]
        operation = operation._replace(transpose=is_turned, transpose_first=(False, False))
        name = "transpose" if is_turned else "copy"
    return operation._replace(op=name)
