"""Arrow streams as aligned text for people."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import pyarrow as pa
from rich.cells import cell_len

from workbench.core.event_columns import HEX_COLUMNS
from workbench.core.text import printable

__all__ = ["aligned", "grid_lines"]

_PAGE = 2_000


def aligned(rows: Iterable[Sequence[str]], to_right: Sequence[bool], widths: list[int] | None = None) -> Iterator[str]:
    """Rows of cells as lines. `widths` is widened in place, so that a later page lines up with an earlier."""
    widths = [0] * len(to_right) if widths is None else widths
    columns = []
    for at, cells in enumerate(zip(*rows, strict=True)):
        lengths = [len(cell) if cell.isascii() else cell_len(cell) for cell in cells]
        width = widths[at] = max(widths[at], *lengths)
        pad = str.rjust if to_right[at] else str.ljust
        columns.append([pad(cell, width + len(cell) - length) for cell, length in zip(cells, lengths, strict=True)])
    return ("  ".join(row).rstrip() for row in zip(*columns, strict=True))


def _cell(value: Any, in_hex: bool) -> str:
    if value is None:
        return "-"
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:#x}" if in_hex else value.hex() if isinstance(value, bytes) else printable(value)


def grid_lines(reader: pa.RecordBatchReader) -> Iterator[str]:
    """A heading and a line a row, with addresses and values in hex and `-` for absent."""
    schema = reader.schema
    in_hex = [column.name in HEX_COLUMNS and pa.types.is_unsigned_integer(column.type) for column in schema]
    to_right = [pa.types.is_integer(t) or pa.types.is_floating(t) or pa.types.is_decimal(t) for t in schema.types]
    rows, widths = [list(map(printable, schema.names))], [0] * len(schema)
    for batch in reader:
        for start in range(0, len(batch), _PAGE):
            columns = [column.to_pylist() for column in batch.slice(start, _PAGE).columns]
            rows += [list(map(_cell, row, in_hex)) for row in zip(*columns, strict=True)]
            if len(rows) >= _PAGE:
                yield from aligned(rows, to_right, widths)
                rows = []
    yield from aligned(rows, to_right, widths)
