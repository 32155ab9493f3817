"""Captures as Parquet: written atomically, read in batches or by position."""

from __future__ import annotations

import os
from bisect import bisect_right
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cached_property
from itertools import accumulate
from typing import Any, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from captures.arrays import to_arrow
from captures.atomic import atomic_output
from captures.errors import InputError
from captures.events import CaptureInfo
from captures.footer import BLANK_STAMP, is_footer_damaged, stamp_footer
from captures.schema import SCHEMA, TEXT, with_pandas_types

__all__ = ["GROUP_ROWS", "METADATA_KEY", "Capture", "write_capture"]

GROUP_ROWS = 65_536
"""Events in a row group: few enough that the TUI decodes one between two frames."""

METADATA_KEY = b"mmio_workbench"
_GROUP_BYTES = 64 << 20
_GROUPS_AHEAD = 2
_HELD_IN_MEMORY = 1 << 20
_RISING = ("seq", "time_ns", "line", "link")


def write_capture(
    path: str | os.PathLike[str], batches: Iterable[pa.RecordBatch], info: CaptureInfo, overwrite: bool = False
) -> int:
    """Write a capture and return its length. `seq` is assigned here, and `info` is read after the last batch."""
    with atomic_output(path, overwrite) as scratch:
        count = _write(str(scratch), batches, info)
        stamp_footer(scratch)
    return count


def _write(sink: Any, batches: Iterable[pa.RecordBatch], info: CaptureInfo) -> int:
    count = 0
    with pq.ParquetWriter(
        sink,
        with_pandas_types(SCHEMA),
        compression="zstd",
        compression_level=3,
        # Numbers stay plain: zstd finds a driver's repeated sequences in them, which packed dictionary indices hide.
        use_dictionary=[column.name for column in SCHEMA if column.type in (TEXT, pa.string())],
        column_encoding=dict.fromkeys(_RISING, "DELTA_BINARY_PACKED"),
        write_page_checksum=True,
        max_rows_per_page=GROUP_ROWS,  # each page is compressed alone
        write_batch_size=GROUP_ROWS,
    ) as writer:
        with _in_background(writer.write_table) as write:
            for group in _row_groups(batches):
                seq = to_arrow(np.arange(count, count + len(group), dtype=np.int64))
                write(group.set_column(0, SCHEMA.field("seq"), seq))
                count += len(group)
        writer.add_key_value_metadata({METADATA_KEY: info.to_json(), **BLANK_STAMP})
    return count


@contextmanager
def _in_background(write: Callable[[pa.Table], None]) -> Iterator[Callable[[pa.Table], None]]:
    """Compress row groups, in order, while the next ones are being made."""
    writing: deque[Future[None]] = deque()

    def finish(leaving: int) -> None:
        while len(writing) > leaving:
            writing.popleft().result()

    def submit(group: pa.Table) -> None:
        finish(_GROUPS_AHEAD)
        try:
            writing.append(thread.submit(write, group))
        except RuntimeError:  # a recording may be sealed at exit, when Python starts no more threads
            finish(0)
            write(group)

    with ThreadPoolExecutor(1) as thread:
        yield submit
        finish(0)


def _row_groups(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    held: list[pa.RecordBatch] = []
    rows = size = 0
    for batch in batches:
        while len(batch):
            piece, batch = batch.slice(0, GROUP_ROWS - rows), batch.slice(min(len(batch), GROUP_ROWS - rows))
            held.append(piece)
            rows += len(piece)
            size += piece["data"].nbytes
            if rows == GROUP_ROWS or size >= _GROUP_BYTES:
                yield _one_table(held)
                held, rows, size = [], 0, 0
    if held:
        yield _one_table(held)


def _one_table(batches: list[pa.RecordBatch]) -> pa.Table:
    # Parquet falls back to plain strings when a row group's chunks have different dictionaries.
    return pa.Table.from_batches(batches, SCHEMA).combine_chunks()


class Capture:
    """A capture open for reading. Nothing but its footer is read until events are asked for."""

    def __init__(self, source: str | os.PathLike[str] | pa.Buffer, name: str | None = None) -> None:
        self.source: str | pa.Buffer = source if isinstance(source, pa.Buffer) else os.fspath(source)
        self.name: str = name or str(self.source)
        if is_footer_damaged(self._handle):
            raise InputError("damaged: it fails its checksum", self.name, "the Parquet footer")
        try:
            self.metadata = pq.read_metadata(self._handle)
            stored = (self.metadata.metadata or {}).get(METADATA_KEY)
            schema = self.metadata.schema.to_arrow_schema()
        except (pa.ArrowException, OSError, ValueError) as error:
            raise InputError(f"not a whole Parquet file ({error})", self.name) from None
        if stored is None:
            raise InputError("a Parquet file, but not a capture: it has no mmio_workbench metadata", self.name)
        self.info = CaptureInfo.from_json(stored, self.name)
        for column in SCHEMA:
            if schema.get_field_index(column.name) < 0 or schema.field(column.name).type != column.type:
                raise InputError(f"column {column.name} is missing or is not of type {column.type}", self.name)
        sizes = (self.metadata.row_group(group).num_rows for group in range(self.metadata.num_row_groups))
        self._data_group: tuple[int, Any] = -1, None
        self.group_starts: list[int] = list(accumulate(sizes, initial=0))
        last = self.bounds(self.group_count - 1, "seq") if len(self) else None
        if last and last[1] != len(self) - 1:
            raise InputError(
                f"it has {len(self):,} rows but ends at seq {last[1]:,}: rows were taken out or added", self.name
            )

    @classmethod
    def in_memory(cls, batches: Iterable[pa.RecordBatch], info: CaptureInfo, name: str) -> Capture:
        """Hold events as compressed Parquet in memory, so that every input is read in the same way."""
        sink = pa.BufferOutputStream()
        _write(sink, batches, info)
        return cls(sink.getvalue(), name)

    def __len__(self) -> int:
        return self.group_starts[-1]

    @property
    def group_count(self) -> int:
        """The number of row groups."""
        return len(self.group_starts) - 1

    def group_of(self, seq: int) -> int:
        """The row group that holds an event."""
        return bisect_right(self.group_starts, seq) - 1

    def read_group(self, group: int, columns: Sequence[str] | None = None) -> pa.RecordBatch:
        """Read one row group. Safe to call from several threads."""
        names = list(SCHEMA.names if columns is None else columns)
        rows = self.group_starts[group + 1] - self.group_starts[group]
        stored = [name for name in names if not self.is_all_null(group, name)]
        try:
            file = pq.ParquetFile(self._handle, metadata=self.metadata, page_checksum_verification=True)
            table = file.read_row_group(group, stored, use_threads=False)
            arrays = [
                _whole(table[name]) if name in stored else pa.nulls(rows, SCHEMA.field(name).type) for name in names
            ]
            return pa.RecordBatch.from_arrays(arrays, names=names)
        except (pa.ArrowException, OSError, ValueError) as error:
            raise InputError(f"damaged ({error})", self.name, f"row group {group}") from None

    def batches(self, columns: Sequence[str] | None = None) -> Iterator[pa.RecordBatch]:
        """Yield the events, a row group at a time."""
        for group in range(self.group_count):
            yield self.read_group(group, columns)

    def bounds(self, group: int, column: str) -> tuple[Any, Any] | None:
        """The least and greatest value of a column in a row group, where the footer has them."""
        statistics = self._statistics(group, column)
        return (statistics.min, statistics.max) if statistics is not None and statistics.has_min_max else None

    def is_all_null(self, group: int, column: str) -> bool:
        """Whether the footer shows that a column is empty in a row group."""
        statistics = self._statistics(group, column)
        return statistics is not None and statistics.has_null_count and statistics.num_values == 0

    def rows_of_kind(self, kind: str) -> list[dict[str, Any]]:
        """The events of a rare kind, such as `memory` or `mark`, reading only the row groups that have any."""
        rows: list[dict[str, Any]] = []
        for group in range(self.group_count):
            bounds = self.bounds(group, "kind")
            if bounds is not None and not bounds[0] <= kind <= bounds[1]:
                continue
            kinds = self.read_group(group, ["kind"])["kind"]
            names = kinds.dictionary.to_pylist()
            if kind in names:
                wanted = pc.take(pc.match_like(kinds.dictionary, kind), kinds.indices)
                rows += self.read_group(group).filter(wanted).to_pylist()
        return rows

    def data_of(self, event: dict[str, Any]) -> bytes | None:
        """An event's bytes, which an earlier event with the same content may hold for it."""
        seq = event["same_as"]
        if event["data"] is None and seq is not None and 0 <= seq < len(self):
            group = self.group_of(seq)
            if self._data_group[0] != group:
                self._data_group = group, self.read_group(group, ["data"])["data"]
            event = {"data": self._data_group[1][seq - self.group_starts[group]].as_py()}
        return cast("bytes | None", event["data"])

    def _statistics(self, group: int, column: str) -> Any:
        return self.metadata.row_group(group).column(self._column_numbers[column]).statistics

    @cached_property
    def _column_numbers(self) -> dict[str, int]:
        return {name: number for number, name in enumerate(self.metadata.schema.names)}

    @cached_property
    def _handle(self) -> pa.NativeFile:
        # Held open, so that a capture that is replaced or deleted meanwhile still reads as it was.
        if isinstance(self.source, pa.Buffer):
            return pa.BufferReader(self.source)
        with open(self.source, "rb") as file:
            # A process may have few files open, and a sweep has many small captures.
            if os.fstat(file.fileno()).st_size <= _HELD_IN_MEMORY:
                return pa.BufferReader(file.read())
        return pa.OSFile(os.fsencode(self.source))


def _whole(column: pa.ChunkedArray) -> pa.Array:
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
