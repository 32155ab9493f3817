"""A task in one line, in the same words on every generation."""

import math
from collections.abc import Iterator

from decoders.ane.figures import Figure
from decoders.ane.operands import Operands, TensorColumns

__all__ = ["describe_operation", "operation_name", "summarize_task"]

_WORDS = {"unity_conv": "unity conv", "gain_offset": "gain and offset"}
_WINDOWED = ("conv", "unity_conv", "transposed_conv", "max_pool", "min_pool", "avg_pool", "sum_pool")
_AXES = ("width", "height", "depth", "channels")  # in the order of the broadcast masks' bits
_PLANAR_STEPS = {"pe.pre_scale": 1, "pe.scale": 1, "pe.bias": 0, "pe.final_scale": 1}
_MEANS = ("reduce_mean", "avg_pool")


def _text(*numbers: int | None) -> str:
    return "x".join("?" if number is None else str(number) for number in numbers)


def _pair(task: int, rows: Figure, columns: Figure) -> str:
    down, along = rows.at(task), columns.at(task)
    return _text(down) if down == along else f"{_text(down)},{_text(along)}"


def operation_name(operands: Operands, task: int) -> str:
    """Such as `conv 3x3`, `depthwise conv 1x9`, `add` or `reduce mean`."""
    op = operands.op
    if (name := op.name.at(task)) is None:
        kind = op.task_type.at(task) or operands.fields.number("common.task_type").at(task)
        return "unknown operation" if kind in ("ne", None) else f"unknown operation of type {kind}"
    words = _WORDS.get(name, name.replace("_", " "))
    if op.depthwise.at(task):
        words = f"depthwise {words}"
    return f"{words} {_text(op.kernel_height.at(task), op.kernel_width.at(task))}" if name in _WINDOWED else words


def _details(operands: Operands, task: int) -> Iterator[str]:
    op = operands.op
    if op.engine.at(task) is None:
        # Which fields apply is unknown too.
        if (activation := operands.fields.labels("ne.nonlinear_mode").at(task)) not in ("none", None):
            yield str(activation)
        return
    for words, rows, columns, plain in (
        ("stride", op.stride_y, op.stride_x, "1"),
        ("pad", op.pad_top, op.pad_left, "0"),
        ("upsample", op.upsample_y, op.upsample_x, "1"),
    ):
        if (value := _pair(task, rows, columns)) != plain:
            yield f"{words} {value}"
    if (groups := op.groups.at(task)) != 1 and not op.depthwise.at(task):
        yield f"{_text(groups)} groups" if op.has_weights.at(task) else f"batch {_text(groups)}"
    if op.bias.at(task):
        yield "bias"
    for words, tensor in (("first input", operands.src), ("second input", operands.src2)):
        # An axis of one step needs no repeating, and a gain and an offset are always repeated.
        mask = 0 if op.name.at(task) == "gain_offset" and tensor is operands.src2 else tensor.broadcast.at(task) or 0
        if axes := [a for bit, a in enumerate(_AXES) if mask >> bit & 1 and op.size(f"in_{a}").at(task) != 1]:
            yield f"{words} broadcast over {', '.join(reversed(axes))}"
        if tensor.transposed.at(task):
            yield f"{words} transposed"
    if op.transpose.at(task):
        yield "transposed"
    yield from _types(operands, task)
    yield from _scales(operands, task)
    if (activation := op.activation.at(task)) != "none":
        yield activation or "unknown activation"


def _types(operands: Operands, task: int) -> Iterator[str]:
    inputs = [each.type.at(task) or "?" for each in (operands.src, operands.src2) if each.used.at(task)]
    output = operands.dst.type.at(task) or "?"
    if {*inputs, output} != {"fp16"}:
        yield output if {*inputs} == {output} else f"{' and '.join(inputs)} to {output}"
    if operands.op.has_weights.at(task) and (kind := operands.fields.labels("ne.kernel_format").at(task)) != "fp16":
        yield f"{kind or '?'} weights"


def _scales(operands: Operands, task: int) -> Iterator[str]:
    """Older compilers subtract and average by scaling an addition."""
    if operands.op.engine.at(task) != "planar":
        return
    for name, plain in _PLANAR_STEPS.items():
        value = float(operands.fields.real(name)[task])
        is_implied = name == "pe.final_scale" and operands.op.name.at(task) in _MEANS
        if value != plain and not is_implied and not math.isnan(value):
            yield f"{name.removeprefix('pe.')} {value:g}"


def _shape(tensor: TensorColumns, task: int, in_channels: bool) -> str:
    channels, groups, depth = tensor.channels.at(task), tensor.groups.at(task), tensor.depth.at(task)
    if in_channels:
        channels = channels * groups if channels and groups else None
    return _text(channels, *([depth] if depth and depth > 1 else []), tensor.height.at(task), tensor.width.at(task))


def describe_operation(operands: Operands, task: int) -> str:
    """A task without its shapes, such as `conv 3x3  stride 2  bias  relu`."""
    return "  ".join([operation_name(operands, task), *_details(operands, task)])


def summarize_task(operands: Operands, task: int) -> str:
    """Such as `conv 3x3  64x8x8 -> 64x8x8  pad 1  relu`. Shapes are channels, height, width; `?` is unknown."""
    # A model counts the channels of all a convolution's groups together.
    grouped = bool(operands.op.has_weights.at(task))
    is_repeated = operands.src.broadcast.at(task) and operands.src2.broadcast.at(task) == 0
    source = operands.src2 if is_repeated and operands.src2.used.at(task) else operands.src
    shapes = " -> ".join(_shape(tensor, task, grouped) for tensor in (source, operands.dst))
    if operands.op.engine.at(task) is None:
        sizes = [
            [operands.op.size(f"{end}_{axis}") for axis in ("channels", "height", "width")] for end in ("in", "out")
        ]
        shapes = " -> ".join(_text(*(size.at(task) for size in end)) for end in sizes)
    return "  ".join([operation_name(operands, task), shapes, *_details(operands, task)])
