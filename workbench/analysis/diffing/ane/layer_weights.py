"""Comparing two layers' weights, biases and tables, wherever they lie and however they are sliced."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import product

import numpy as np

from captures.arrays import Numbers
from captures.errors import InputError
from decoders.ane.operands import CONSTANTS_SLOT
from workbench.analysis.ane.weights import LayerWeights, constants_of
from workbench.analysis.diffing.ane.differences import Aspect
from workbench.core.text import count_of

__all__ = ["weight_aspects"]


def _range(values: Numbers) -> str:
    return f"{values.min():.4g} to {values.max():.4g}" if values.any() else "all zero"


def _values(what: str, a: Numbers | None, b: Numbers | None) -> Iterator[Aspect]:
    # Another shape, or a bias on one side only, is a change in what the layer computes.
    if a is None or b is None or a.shape != b.shape:
        return
    if count := int((a.view(np.uint16) != b.view(np.uint16)).sum()):
        yield Aspect(what, _range(a), _range(b), f"{count:,} of {a.size:,} differ")


def _stored(side: LayerWeights) -> bytes:
    constants, layer = constants_of(side.run), side.layer
    return b"".join(constants.stored(task) or b"" for task in [each.task for each in layer.slices] or layer.tasks)


def _tables(side: LayerWeights) -> set[str]:
    return {repr(constants_of(side.run).table(task)) for task in side.table_tasks}  # as text, NaN equals itself


def _constant_inputs(side: LayerWeights) -> bytes:
    """The constants that a layer reads as tensors, such as the addend of `x + c`."""
    operands, constants, parts = side.run.operands, constants_of(side.run), []
    stored = memoryview(constants.data)[constants.tensors]
    for task, tensor in product(side.layer.tasks, (operands.src, operands.src2)):
        if tensor.slot.at(task) == CONSTANTS_SLOT and (base := tensor.base.at(task)) is not None:
            parts.append(stored[base : base + (tensor.extent.at(task) or 0)])
    return b"".join(parts)


def _as_stored(what: str, a: bytes, b: bytes) -> Iterator[Aspect]:
    if a != b:
        yield Aspect(what, count_of(len(a), "byte"), count_of(len(b), "byte"), "they differ as stored")


def weight_aspects(a: LayerWeights, b: LayerWeights) -> Iterator[Aspect]:
    """How two layers' constants differ. Weights in a form that can't be unpacked are compared as they are stored."""
    if a.has_weights or b.has_weights:
        try:
            first, second = a.read(), b.read()
        except InputError:
            yield from _as_stored("weights", _stored(a), _stored(b))
        else:
            yield from _values("weights", first.weights, second.weights)
            yield from _values("biases", first.bias, second.bias)
    yield from _as_stored("constants", _constant_inputs(a), _constant_inputs(b))
    with suppress(InputError):  # a table that isn't understood still shows as a range
        if a.table_tasks and b.table_tasks and _tables(a) != _tables(b):
            names = (side.layer.operation.activation or "?" for side in (a, b))
            yield Aspect("table", next(names), next(names), "its entries differ")
