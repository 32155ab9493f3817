"""Some columns and rows of one table of some runs."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from functools import cache, cached_property
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from captures.arrays import to_arrow
from captures.errors import InputError
from captures.progress import Progress
from captures.schema import TEXT
from register_db import Field
from workbench.core.run import RunData
from workbench.tables.catalogue import source_of
from workbench.tables.labels import PROVENANCE, run_columns

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["Columns", "Selection"]

Columns = str | Sequence[str] | None
"""Names or patterns such as `common.*`, as a list or with commas between them."""


class Selection:
    """Checks its columns and filter when it is made, and reads rows only when asked. `labelled` adds runs' labels."""

    def __init__(
        self,
        runs: Sequence[RunData],
        table: str,
        columns: Columns = None,
        where: str | None = None,
        labelled: bool = False,
        **options: object,
    ) -> None:
        self.runs = runs
        self.table = table
        self.where = where if where and where.strip() else None
        self._source = source_of(table, runs, **options)
        self._constants = run_columns(runs, self._source.types)
        if self.where:
            self._source.narrow(self.where, self._constants)
        labels = [name for name in self._constants if labelled and name not in PROVENANCE]
        if columns is None:
            names = [*labels, *self._source.usual]
        else:
            names = [name.strip() for name in columns.split(",")] if isinstance(columns, str) else list(columns)
            if not names:
                raise InputError("the list of columns is empty")
            names = [*(label for label in labels[:1] if label not in names), *names]
        self.schema = pa.schema([])
        self.add(names)

    def add(self, names: Iterable[str]) -> None:
        """Add the columns that some names or patterns stand for."""
        types = dict(zip(self.schema.names, self.schema.types, strict=True))
        for name in names:
            types |= self._expand(name)
        self.schema = pa.schema(types)

    def _expand(self, name: str) -> dict[str, pa.DataType]:
        if name in self._constants:
            found = {name: self._constants[name].type}
        elif not (found := self._source.expand(name)) and "*" in name:
            known = (*self._source.usual, *self._source.scope.names) if name != "*" else self._source.usual
            matching = (each for each in known if fnmatchcase(each, name.replace("[", "[[]")))
            found = {column: kind for each in matching for column, kind in self._source.expand(each).items()}
        if not found:
            raise InputError(self._source.scope.why_unknown(name), place="columns")
        return found

    def batches(self, progress: Progress | None = None, only: Sequence[str] | None = None) -> Iterator[pa.RecordBatch]:
        """The rows in order, with all columns or `only` some. `progress` hears how many rows have been looked at."""
        for position in range(len(self.runs)):
            yield from self.batches_of(position, progress, only)

    def batches_of(
        self, position: int, progress: Progress | None = None, only: Sequence[str] | None = None
    ) -> Iterator[pa.RecordBatch]:
        """The rows of one of the runs."""
        schema = self.schema if only is None else pa.schema([self.schema.field(name) for name in only])
        own = [name for name in schema.names if name not in self._constants]
        done = sum(self._sizes[:position]) if progress else 0
        for rows, arrays, covered in self._source.pieces(position, own):
            if rows:
                yield self._batch(schema, position, rows, dict(zip(own, arrays, strict=True)))
            if progress:
                progress(done := done + covered, sum(self._sizes))

    @cached_property
    def _sizes(self) -> list[int]:
        return [self._source.size(position) for position in range(len(self.runs))]

    def _near(self, kind: str) -> dict[str, Field]:
        """The fields or registers of the columns' blocks. Building the whole database would take longer than most."""
        dbs, samples = {run.db for run in self.runs}, {name.partition(".")[0]: name for name in self.schema.names}
        return {name: each for db in dbs for column in samples.values() for name, each in db.near(kind, column).items()}

    @cached_property
    def _fields(self) -> dict[str, Field]:
        return self._near("field")

    def address_fields(self) -> set[str]:
        """The names of the fields that people read in hex."""
        addresses = {name for name, field in self._fields.items() if field.type == "address"}
        return addresses | (self._near("register").keys() - self._fields.keys())

    def reader(self, progress: Progress | None = None) -> pa.RecordBatchReader:
        """The rows as an Arrow stream."""
        return pa.RecordBatchReader.from_batches(self.schema, self.batches(progress))

    def frame(self) -> pd.DataFrame:
        """The rows in pandas."""
        from workbench.tables.frames import frame_from_batches

        counts = [self._source.count(position) for position in range(len(self.runs))]
        rows = None if None in counts else sum(count or 0 for count in counts)
        return frame_from_batches(
            self.schema,
            self.batches(),
            rows,
            aliases={alias: field.name for field in self._fields.values() for alias in field.aliases},
            hexadecimal=self.address_fields(),
            every_category=self.table == "tasks",
        )

    def _batch(self, schema: pa.Schema, position: int, rows: int, arrays: dict[str, pa.Array]) -> pa.RecordBatch:
        @cache
        def absent(kind: pa.DataType) -> pa.Array:
            return pa.nulls(rows, kind)

        def column(name: str, kind: pa.DataType) -> pa.Array:
            if name not in arrays:
                return _repeated(self._constants[name], position, rows)
            array = arrays[name]
            if array.type == kind:
                return array
            if array.null_count == rows:
                return absent(kind)
            return (array.cast(pa.string()) if kind == TEXT else array).cast(kind)

        return pa.RecordBatch.from_arrays(list(map(column, schema.names, schema.types)), schema=schema)


def _repeated(values: pa.Array, position: int, rows: int) -> pa.Array:
    first = to_arrow(np.zeros(rows, np.int32))
    value = values.slice(position, 1)
    if value.type == TEXT and not value.null_count:
        return pa.DictionaryArray.from_arrays(first, value.dictionary_decode(), safe=False)
    return value.take(first)
