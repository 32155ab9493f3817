"""The layers as a table."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from itertools import accumulate, chain
from typing import TypeVar

import numpy as np

from captures.arrays import Numbers, coded_text, distinct_rows, to_arrow
from captures.lazy import pa
from workbench.analysis.ane.layers.graph import find_layers
from workbench.analysis.ane.layers.model import Operation, Pair
from workbench.core.run import RunData

__all__ = ["layers_table", "pair_text"]

_Value = TypeVar("_Value")


def pair_text(pair: Pair | None) -> str | None:
    """Such as `1x9`."""
    return pair and f"{pair[0]}x{pair[1]}"


def _numbers(values: Sequence[int | None]) -> pa.Array:
    numbers = np.array([-1 if value is None else value for value in values], np.int64)
    return to_arrow(numbers, numbers >= 0)


def _lists(rows: Sequence[Sequence[int]]) -> pa.Array:
    offsets = np.fromiter(accumulate(map(len, rows), initial=0), np.int32)
    return pa.ListArray.from_arrays(to_arrow(offsets), to_arrow(np.fromiter(chain.from_iterable(rows), np.int64)))


def _distinct(values: Sequence[_Value]) -> tuple[Numbers, list[_Value]]:
    """Layers share their operations and shapes, which are quicker to tell apart by identity than by value."""
    codes, samples = distinct_rows([np.fromiter(map(id, values), np.int64, len(values))])
    return codes, [values[at] for at in samples.tolist()]


def _texts(values: Sequence[object]) -> pa.Array:
    codes, distinct = _distinct(values)
    return coded_text(codes, [None if value is None else str(value) for value in distinct])


def _operation_columns(operations: Sequence[Operation]) -> dict[str, pa.Array]:
    strides = [each.stride or (None, None) for each in operations]
    return {
        "op": _texts([each.op for each in operations]),
        "kernel": _texts([pair_text(each.kernel) for each in operations]),
        "stride": _numbers([down if down == across else None for down, across in strides]),
        "groups": _numbers([each.groups for each in operations]),
        "activation": _texts([each.activation for each in operations]),
        "stride_y": _numbers([down for down, _ in strides]),
        "stride_x": _numbers([across for _, across in strides]),
        "pad_top": _numbers([each.padding and each.padding[0] for each in operations]),
        "pad_left": _numbers([each.padding and each.padding[1] for each in operations]),
        "bias": to_arrow(np.array([each.bias for each in operations], np.bool_)),
        "axes": _texts([" ".join(each.axes) or None for each in operations]),
        "element": _texts([each.out_element for each in operations]),
    }


def layers_table(run: RunData) -> pa.Table:
    """One row a layer, each after those that it reads."""
    layers = find_layers(run).layers
    codes, operations = _distinct([layer.operation for layer in layers])
    does = {name: column.take(to_arrow(codes)) for name, column in _operation_columns(operations).items()}
    joined = cache("; ".join)
    return pa.table(
        {
            "layer": to_arrow(np.arange(len(layers))),
            "submission": _numbers([layer.submission for layer in layers]),
            "op": does.pop("op"),
            "tasks": _lists([layer.tasks for layer in layers]),
            "inputs": _lists([layer.inputs for layer in layers]),
            "in_shape": _texts([layer.in_shape for layer in layers]),
            "out_shape": _texts([layer.out_shape for layer in layers]),
            **{name: does.pop(name) for name in ("kernel", "stride", "groups", "activation")},
            "macs": _numbers([layer.macs for layer in layers]),
            **does,
            "slices": _numbers([len(layer.slices) for layer in layers]),
            "notes": _texts([joined(layer.notes) or None for layer in layers]),
        }
    )
