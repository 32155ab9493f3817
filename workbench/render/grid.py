"""Arrow streams as aligned text for people."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from workbench.core.text import printable
from workbench.render.columns import aligned
from workbench.tables.hex_columns import is_hex_name

__all__ = ["grid_lines"]

_PAGE = 2_000


def _cell(value: Any, in_hex: bool) -> str:
    if value is None:
        return "-"
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:#x}" if in_hex else value.hex() if isinstance(value, bytes) else printable(value)


def grid_lines(reader: pa.RecordBatchReader) -> Iterator[str]:
    """A heading and a line a row, with addresses and values in hex and `-` for absent."""
    schema = reader.schema
    in_hex = [is_hex_name(column.name) and pa.types.is_unsigned_integer(column.type) for column in schema]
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
