"""Weights and activation tables in words: the listing of `mmio weights`, and one layer's lines for the TUI."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from captures.errors import InputError
from decoders.ane.activation import TABLE_BYTES, ActivationTable, fit_table
from decoders.ane.weights import shape_text
from workbench.analysis.ane.layers.model import Layer
from workbench.analysis.ane.weights import LayerWeights, Spread, constants_of
from workbench.core.run import RunData
from workbench.core.text import printable
from workbench.render.ane.activation import plot_table
from workbench.render.columns import aligned

__all__ = ["Entry", "entries_of", "listing", "tensor_lines", "weight_lines"]


class Entry(NamedTuple):
    """A layer's weights, its biases, a constant input or a table. It has either an `array` or a `refusal`."""

    layer: int
    name: str
    """As in an `.npz`, such as `layer3.weights`."""
    shape: tuple[int, ...] | None = None
    array: NDArray[Any] | None = None
    spread: Spread | None = None
    table: ActivationTable | None = None
    refusal: str | None = None

    @property
    def remark(self) -> str:
        """Why it is refused, what a table stands for, or what is odd about the values."""
        if self.table:
            return str(fit_table(self.table) or "fits no known function")
        if self.spread and self.spread.not_finite:
            return f"{self.spread.not_finite:,} infinite or NaN"
        return "all zeros" if self.spread and self.spread.zeros == 1 else self.refusal or ""

    def record(self) -> dict[str, Any]:
        """It as JSON has it."""
        fit = fit_table(self.table) if self.table else None
        values = self.spread._asdict() if self.spread else dict.fromkeys(Spread._fields)
        function = {"function": fit and fit.name, "error": fit and fit.error, "refusal": self.refusal}
        return {"layer": self.layer, "name": self.name, "shape": self.shape, **values, **function}


def entries_of(run: RunData, layer: Layer) -> Iterator[Entry]:
    """All the constants of a layer."""
    found, number = LayerWeights(run, layer), layer.number
    if found.has_weights:
        shape = None
        try:
            shape = found.shape
            for part, array in found.read()._asdict().items():
                if array is not None:
                    yield Entry(number, f"layer{number}.{part}", array.shape, array, Spread.of(array))
        except InputError as error:
            yield Entry(number, f"layer{number}.weights", shape, refusal=error.cause)
            if found.has_bias:
                yield Entry(number, f"layer{number}.bias", shape and shape[:1], refusal="stored with its weights")
    constants = constants_of(run)
    for operand in found.constant_operands:
        shape = None
        try:
            shape = operand.shape(run.operands)
            array = constants.operand(operand)
            yield Entry(number, str(operand), shape, array, Spread.of(array))
        except InputError as error:
            yield Entry(number, str(operand), shape, refusal=error.cause)
    for task in found.table_tasks:
        try:
            table = constants.table(task)
        except InputError as error:
            yield Entry(number, f"task{task}.table", refusal=error.cause)
        else:
            stored = np.frombuffer(constants.data, "<f2", TABLE_BYTES // 2, run.operands.table.base.at(task) or 0)
            yield Entry(number, f"task{task}.table", array=stored, table=table)


def _spread_cells(spread: Spread | None) -> list[str]:
    """Least, most and the share of zeros. Only all zeros round to 100%."""
    if spread is None:
        return ["", "", ""]
    share = spread.zeros if spread.zeros in (0, 1) else min(max(spread.zeros, 0.001), 0.999)
    return [*("" if value is None else f"{value:.5g}" for value in spread[:2]), f"{share:.1%}"]


def listing(entries: list[Entry], plots: bool = False) -> Iterator[str]:
    """A row for each entry, and with `plots` each table's curve."""
    rows = [
        [
            str(each.layer),
            each.name,
            shape_text(each.shape) if each.shape else "",
            *_spread_cells(each.spread),
            each.remark,
        ]
        for each in entries
    ]
    heading = ["layer", "name", "shape", "least", "most", "zeros", ""]
    yield from aligned([heading, *rows], [True, False, False, True, True, True, False])
    for entry in entries:
        if plots and entry.table:
            yield from ("", f"{entry.name}: {entry.remark}", *plot_table(entry.table, 64, 14))


def tensor_lines(tensors: Mapping[str, NDArray[Any]]) -> Iterator[str]:
    """A row for each tensor, with its range and first values."""
    rows = [["name", "shape", "least", "most", "zeros", "values"]]
    for name, tensor in tensors.items():
        spread = Spread.of(tensor)
        first = " ".join(f"{value:.5g}" for value in tensor.flat[:4].tolist()) + " ..." * (tensor.size > 4)
        odd = f"  ({spread.not_finite:,} infinite or NaN)" if spread.not_finite else ""
        rows.append([printable(name), shape_text(tensor.shape), *_spread_cells(spread), first + odd])
    return aligned(rows, [False, False, True, True, True, False])


def weight_lines(run: RunData, layer: Layer, width: int = 48) -> list[str]:
    """What is known of a layer's weights and tables, with each table's curve."""
    lines = []
    try:
        for entry in entries_of(run, layer):
            least, most, zeros = _spread_cells(entry.spread)
            values = f"{least} to {most}, {zeros} zeros" if least and entry.spread and entry.spread.zeros < 1 else ""
            parts = (entry.name.partition(".")[2], shape_text(entry.shape) if entry.shape else "", values, entry.remark)
            lines += ["  ".join(filter(None, parts)), *(plot_table(entry.table, min(width, 64)) if entry.table else ())]
    except OSError as error:
        lines.append(f"its file can't be read: {error.strerror}")
    return lines
