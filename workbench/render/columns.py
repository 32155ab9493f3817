"""The one column aligner."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence

__all__ = ["aligned"]


def _cells(text: str) -> int:
    from rich.cells import cell_len

    return cell_len(text)


def aligned(
    rows: Iterable[Sequence[str]],
    to_right: Sequence[bool],
    widths: list[int] | None = None,
    *,
    widest: int = sys.maxsize,
    paint: Callable[[str], str] | None = None,
) -> Iterator[str]:
    """Rows of cells as lines. `widths` is widened in place, so that a later page lines up with an earlier.

    A cell longer than `widest` pushes the rest of its own row aside. `paint` colours a cell.
    """
    widths = [0] * len(to_right) if widths is None else widths
    columns = []
    for at, cells in enumerate(zip(*rows, strict=True)):
        lengths = [len(cell) if cell.isascii() else _cells(cell) for cell in cells]
        width = widths[at] = min(widest, max(widths[at], *lengths))
        cells = tuple(map(paint, cells)) if paint else cells
        pad = str.rjust if to_right[at] else str.ljust
        columns.append([pad(cell, width + len(cell) - length) for cell, length in zip(cells, lengths, strict=True)])
    return ("  ".join(row).rstrip() for row in zip(*columns, strict=True))
