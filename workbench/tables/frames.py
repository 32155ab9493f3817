"""Arrow to pandas, with integers exact beside nulls."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from captures.arrays import text_codes, to_numpy

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["frame_from_batches", "to_frame"]


def to_frame(table: pa.Table | pa.RecordBatch | pa.RecordBatchReader) -> pd.DataFrame:
    """A DataFrame with nullable numbers, and categories for dictionary columns."""
    if isinstance(table, pa.RecordBatchReader):
        return frame_from_batches(table.schema, table)
    return frame_from_batches(table.schema, table.to_batches() if isinstance(table, pa.Table) else [table])


def frame_from_batches(
    schema: pa.Schema,
    batches: Iterable[pa.RecordBatch],
    rows: int | None = None,
    *,
    aliases: Mapping[str, str] | None = None,
    hexadecimal: Collection[str] = (),
    every_category: bool = False,
) -> pd.DataFrame:
    """Fill a DataFrame batch by batch. If `rows` is known, no batch is kept longer than that takes."""
    from workbench.tables.display import Frame

    if rows is None:
        batches = list(batches)
        rows = sum(map(len, batches))
    columns = [_filler(kind, rows, every_category) for kind in schema.types]
    start = 0
    for batch in batches:
        part = slice(start, start := start + len(batch))
        for column, array in zip(columns, batch.columns, strict=True):
            column.fill(part, array)
    frame = Frame(dict(enumerate(column.finish() for column in columns)), copy=False)
    frame.columns = schema.names  # a query's columns may share a name
    # Unsigned addresses show in hex anyway. Some tables have signed ones.
    signed = (c.name for c in schema if c.name.partition("_")[0] == "addr" and pa.types.is_signed_integer(c.type))
    frame.describe_columns(aliases or {}, {*hexadecimal, *signed})
    return frame


class _Numbers:
    def __init__(self, kind: pa.DataType, rows: int) -> None:
        # Untouched zeros take no memory, which matters for the many columns that are all absent.
        self._values = np.zeros(rows, to_numpy(pa.nulls(0, kind))[0].dtype)
        self._absent = np.zeros(rows, np.bool_)

    def fill(self, part: slice, array: pa.Array) -> None:
        if array.null_count == len(array):
            self._absent[part] = True
            return
        self._values[part], valid = to_numpy(array)
        if array.null_count:
            np.logical_not(valid, out=self._absent[part])

    def finish(self) -> Any:
        from pandas import arrays

        masked = {"b": arrays.BooleanArray, "f": arrays.FloatingArray}.get(self._values.dtype.kind, arrays.IntegerArray)
        return masked(self._values, self._absent)


class _Categories:
    def __init__(self, rows: int, keep_unused: bool) -> None:
        self._codes = np.full(rows, -1, np.int8)
        self._numbers: dict[str, int] = {}
        self._keep_unused = keep_unused

    def fill(self, part: slice, array: pa.Array) -> None:
        if array.null_count == len(array) and not self._keep_unused:
            return
        codes, texts = text_codes(array)
        codes = codes.astype(np.intp)
        used = np.full(len(texts), self._keep_unused)
        used[codes] = True
        numbers = [
            self._numbers.setdefault(text, len(self._numbers)) if is_used and text is not None else -1
            for text, is_used in zip(texts, used.tolist(), strict=True)
        ]
        if len(self._numbers) >= np.iinfo(self._codes.dtype).max:
            self._codes = self._codes.astype(np.min_scalar_type(-len(self._numbers) - 2))
        np.array(numbers, self._codes.dtype).take(codes, out=self._codes[part], mode="clip")

    def finish(self) -> Any:
        import pandas as pd

        kind = pd.CategoricalDtype(pd.Index(list(self._numbers), dtype=str))
        return pd.Categorical.from_codes(self._codes, dtype=kind, validate=False)


class _Other:
    def __init__(self, kind: pa.DataType) -> None:
        self._kind = kind
        self._chunks: list[pa.Array] = []

    def fill(self, part: slice, array: pa.Array) -> None:
        self._chunks.append(array)

    def finish(self) -> Any:
        import pandas as pd

        whole = pa.chunked_array(self._chunks, self._kind)
        if pa.types.is_string(self._kind) or pa.types.is_large_string(self._kind):
            return pd.StringDtype("pyarrow").__from_arrow__(whole)  # type: ignore[attr-defined]
        if pa.types.is_large_binary(self._kind):
            # Millions of messages' bytes, which as objects take five times the room.
            return pd.arrays.ArrowExtensionArray(whole)
        if pa.types.is_decimal(self._kind) and not self._kind.scale:  # what SQL's sums of integers come as
            for kind in (pa.int64(), pa.uint64()):
                with suppress(pa.ArrowInvalid):
                    numbers = _Numbers(kind, len(whole))
                    numbers.fill(slice(None), whole.cast(kind).combine_chunks())
                    return numbers.finish()
        return whole.to_pandas(integer_object_nulls=True).array


def _filler(kind: pa.DataType, rows: int, every_category: bool) -> _Numbers | _Categories | _Other:
    if pa.types.is_integer(kind) or pa.types.is_boolean(kind) or kind in (pa.float32(), pa.float64()):
        return _Numbers(kind, rows)
    return _Categories(rows, every_category) if pa.types.is_dictionary(kind) else _Other(kind)
