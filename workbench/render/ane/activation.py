"""An activation table as a plot in text."""

import numpy as np

from decoders.ane.activation import ActivationTable

__all__ = ["plot_table"]

_BRAILLE = 0x2800
_DOTS = np.array([[0x01, 0x08], [0x02, 0x10], [0x04, 0x20], [0x40, 0x80]])
_LABEL = 7
_OVERSAMPLING = 8


def plot_table(table: ActivationTable, width: int = 48, height: int = 10) -> list[str]:
    """`height` lines of at most `width` cells, with the ends of both axes labelled."""
    columns, rows = max(width - _LABEL - 1, 12), max(height - 2, 2)
    low, high = table.span
    count = 2 * columns * _OVERSAMPLING
    y = table(np.linspace(low, high, count))
    finite = y[np.isfinite(y)].astype(np.float64)
    bottom, top = (finite.min(), finite.max()) if finite.size else (0.0, 0.0)
    if finite.size:
        # A pole would flatten the rest of the curve.
        inner = np.percentile(finite, [3, 97])
        if top - bottom > 3 * (inner[1] - inner[0]) > 0:
            bottom, top = inner
    shown = np.flatnonzero((y >= bottom) & (y <= top))
    down = np.rint((top - y[shown]) / (top - bottom or 1) * (4 * rows - 1)).astype(int)
    across = shown // _OVERSAMPLING
    cells = np.zeros((rows, columns), int)
    np.bitwise_or.at(cells, (down // 4, across // 2), _DOTS[down % 4, across % 2])
    labels = {rows - 1: f"{bottom:.2f}" if abs(bottom) < 100 else f"{bottom:.0f}"}
    labels[0] = f"{top:.2f}" if abs(top) < 100 else f"{top:.0f}"
    lines = [
        f"{labels.get(row, ''):>{_LABEL}}{'┤' if row in labels else '│'}"
        + "".join(chr(_BRAILLE + cell) if cell else " " for cell in cells[row].tolist()).rstrip()
        for row in range(rows)
    ]
    first = f"{low:.3g}"
    return [*lines, " " * _LABEL + "└" + "─" * columns, f"{' ' * _LABEL} {first}{high:>{columns - len(first)}.3g}"]
