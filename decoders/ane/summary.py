"""A task in one line, in the same words on every generation."""

import math
from collections.abc import Callable, Iterator, Sequence
from operator import attrgetter
from typing import Any

import numpy as np

from captures.arrays import Numbers
from decoders.ane.figures import Figure, Labels
from decoders.ane.operands import Operands
from decoders.ane.operands.tensors import AXES

__all__ = ["operation_name", "summarize_task", "summarize_tasks"]

_WORDS = {"unity_conv": "unity conv", "gain_offset": "gain and offset"}
_WINDOWED = ("conv", "unity_conv", "transposed_conv", "max_pool", "min_pool", "avg_pool", "sum_pool")
_PLANAR_STEPS = {"pe.pre_scale": 1, "pe.scale": 1, "pe.bias": 0, "pe.final_scale": 1}
_MEANS = ("reduce_mean", "avg_pool")

_TASKS_AT_A_TIME = 4096
_OF_OPERATION = (
    *("name", "task_type", "engine", "depthwise", "kernel_height", "kernel_width", "stride_y", "stride_x", "pad_top"),
    *("pad_left", "upsample_y", "upsample_x", "groups", "has_weights", "bias", "transpose", "activation"),
)
_OF_TENSOR = ("used", "type", "channels", "groups", "depth", "height", "width")
_PATHS = (
    *(f"op.{name}" for name in _OF_OPERATION),
    *(f"{tensor}.{name}" for tensor in ("src", "src2", "dst") for name in _OF_TENSOR),
    *(f"{tensor}.{name}" for tensor in ("src", "src2") for name in ("broadcast", "transposed")),
)
_SIZES = (*(f"in_{axis}" for axis in AXES), "out_channels", "out_height", "out_width")


def _called(method: str, name: str) -> Callable[[Operands], Any]:
    return lambda operands: attrgetter(method)(operands)(name)


# All that a summary can read, so tasks that agree in these have the same one.
_COLUMNS: dict[str, Callable[[Operands], Figure | Labels | Numbers]] = {
    **{path: attrgetter(path) for path in _PATHS},
    **{name: _called("op.size", name) for name in _SIZES},
    **{name: _called("fields.labels", name) for name in ("ne.nonlinear_mode", "ne.kernel_format")},
    **{name: _called("fields.real", name) for name in _PLANAR_STEPS},
    "common.task_type": _called("fields.number", "common.task_type"),
}

_Task = Callable[[str], Any]
"""One task's value in each of `_COLUMNS`; None is unknown."""


def _task(column: Callable[[str], Figure | Labels | Numbers], task: int) -> _Task:
    return lambda name: float(found[task]) if isinstance(found := column(name), np.ndarray) else found.at(task)


def _text(*numbers: int | None) -> str:
    return "x".join("?" if number is None else str(number) for number in numbers)


def _operation(at: _Task) -> str:
    if (name := at("op.name")) is None:
        kind = at("op.task_type") or at("common.task_type")
        return "unknown operation" if kind in ("ne", None) else f"unknown operation of type {kind}"
    words: str = _WORDS.get(name, name.replace("_", " "))
    if at("op.depthwise"):
        words = f"depthwise {words}"
    return f"{words} {_text(at('op.kernel_height'), at('op.kernel_width'))}" if name in _WINDOWED else words


def _details(at: _Task) -> Iterator[str]:
    if at("op.engine") is None:
        # Which fields apply is unknown too.
        if (activation := at("ne.nonlinear_mode")) not in ("none", None):
            yield activation
        return
    for words, down, along, plain in (
        ("stride", at("op.stride_y"), at("op.stride_x"), 1),
        ("pad", at("op.pad_top"), at("op.pad_left"), 0),
        ("upsample", at("op.upsample_y"), at("op.upsample_x"), 1),
    ):
        if not down == along == plain:
            yield f"{words} {_text(down)}" + ("" if down == along else f",{_text(along)}")
    if (groups := at("op.groups")) != 1 and not at("op.depthwise"):
        yield f"{_text(groups)} groups" if at("op.has_weights") else f"batch {_text(groups)}"
    if at("op.bias"):
        yield "bias"
    for words, tensor in (("first input", "src"), ("second input", "src2")):
        # An axis of one step needs no repeating, and a gain and an offset are always repeated.
        mask = 0 if at("op.name") == "gain_offset" and tensor == "src2" else at(f"{tensor}.broadcast") or 0
        if axes := [axis for bit, axis in enumerate(AXES) if mask >> bit & 1 and at(f"in_{axis}") != 1]:
            yield f"{words} broadcast over {', '.join(reversed(axes))}"
        if at(f"{tensor}.transposed"):
            yield f"{words} transposed"
    if at("op.transpose"):
        yield "transposed"
    yield from _types(at)
    yield from _scales(at)
    if (activation := at("op.activation")) != "none":
        yield activation or "unknown activation"


def _types(at: _Task) -> Iterator[str]:
    inputs = [at(f"{tensor}.type") or "?" for tensor in ("src", "src2") if at(f"{tensor}.used")]
    output = at("dst.type") or "?"
    if {*inputs, output} != {"fp16"}:
        yield output if {*inputs} == {output} else f"{' and '.join(inputs)} to {output}"
    if at("op.has_weights") and (kind := at("ne.kernel_format")) != "fp16":
        yield f"{kind or '?'} weights"


def _scales(at: _Task) -> Iterator[str]:
    """Older compilers subtract and average by scaling an addition."""
    if at("op.engine") != "planar":
        return
    for name, plain in _PLANAR_STEPS.items():
        is_implied = name == "pe.final_scale" and at("op.name") in _MEANS
        if (value := at(name)) != plain and not is_implied and not math.isnan(value):
            yield f"{name.removeprefix('pe.')} {value:g}"


def _shape(at: _Task, tensor: str) -> str:
    channels, groups, depth, height, width = (at(f"{tensor}.{name}") for name in _OF_TENSOR[2:])
    if at("op.has_weights"):  # a model counts the channels of all a convolution's groups together
        channels = channels * groups if channels and groups else None
    return _text(channels, *([depth] if depth and depth > 1 else []), height, width)


def _summary(at: _Task) -> str:
    if at("op.engine") is None:
        shapes = [_text(*(at(f"{end}_{axis}") for axis in ("channels", "height", "width"))) for end in ("in", "out")]
    else:
        is_repeated = at("src.broadcast") and at("src2.broadcast") == 0
        shapes = [_shape(at, "src2" if is_repeated and at("src2.used") else "src"), _shape(at, "dst")]
    return "  ".join([_operation(at), " -> ".join(shapes), *_details(at)])


def operation_name(operands: Operands, task: int) -> str:
    """Such as `conv 3x3`, `depthwise conv 1x9`, `add` or `reduce mean`."""
    return _operation(_task(lambda name: _COLUMNS[name](operands), task))


def summarize_task(operands: Operands, task: int) -> str:
    """Such as `conv 3x3  64x8x8 -> 64x8x8  pad 1  relu`. Shapes are channels, height, width; `?` is unknown."""
    return _summary(_task(lambda name: _COLUMNS[name](operands), task))


def summarize_tasks(operands: Operands, tasks: Sequence[int]) -> Iterator[str]:
    """`summarize_task` for many tasks, worked out once for all that are alike."""
    columns = {name: column(operands) for name, column in _COLUMNS.items()}
    known: dict[bytes, str] = {}
    for start in range(0, len(tasks), _TASKS_AT_A_TIME):
        some = np.array(tasks[start : start + _TASKS_AT_A_TIME])
        rows = np.stack([_comparable(column, some) for column in columns.values()], axis=1)
        for task, row in zip(some.tolist(), map(bytes, rows), strict=True):
            yield known.get(row) or known.setdefault(row, _summary(_task(columns.__getitem__, task)))


def _comparable(column: Figure | Labels | Numbers, tasks: Numbers) -> Numbers:
    if isinstance(column, np.ndarray):
        return np.asarray(column[tasks]).view(np.int64)
    figure = column.figure if isinstance(column, Labels) else column
    return np.where(figure.known[tasks], figure.values[tasks], np.int64(-1 << 63))
