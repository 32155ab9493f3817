"""Comparing two layers' weights, biases and tables, wherever they lie and however they are sliced."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from captures.arrays import Numbers
from captures.errors import InputError
from workbench.analysis.ane.weights import LayerWeights, constants_of
from workbench.analysis.diffing.ane.differences import Aspect
from workbench.core.text import count_of

__all__ = ["weight_aspects"]


def _range(values: Numbers) -> str:
    return f"{values.min():.4g} to {values.max():.4g}" if values.any() else "all zero"


def _values(what: str, a: Numbers | None, b: Numbers | None) -> Iterator[Aspect]:
    # Another shape, or a bias on one side only, is a change in what the layer computes.
    if a is not None and b is not None and a.shape == b.shape:
        if count := int((a.view(np.uint16) != b.view(np.uint16)).sum()):
            yield Aspect(what, _range(a), _range(b), f"{count:,} of {a.size:,} differ")


def _stored(side: LayerWeights) -> bytes:
    constants, layer = constants_of(side.run), side.layer
    return b"".join(constants.stored(task) or b"" for task in [each.task for each in layer.slices] or layer.tasks)


def _tables(side: LayerWeights) -> set[str]:
    return {repr(constants_of(side.run).table(task)) for task in side.table_tasks}  # as text, NaN equals itself


def weight_aspects(a: LayerWeights, b: LayerWeights) -> Iterator[Aspect]:
    """How two layers' constants differ. Weights in a form that can't be unpacked are compared as they are stored."""
    try:
        first, second = a.read(), b.read()
    except InputError:
        if (in_a := _stored(a)) != (in_b := _stored(b)):
            yield Aspect("weights", count_of(len(in_a), "byte"), count_of(len(in_b), "byte"), "they differ as stored")
    else:
        yield from _values("weights", first.weights, second.weights)
        yield from _values("biases", first.bias, second.bias)
    with suppress(InputError):  # a table that isn't understood still shows as a range
        if a.table_tasks and b.table_tasks and _tables(a) != _tables(b):
            yield Aspect("table", a.layer.operation.activation or "?", b.layer.operation.activation or "?", "its entries differ")
