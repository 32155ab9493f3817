"""CSV, TSV and their kin, Markdown's tables among them."""

from collections.abc import Iterable, Iterator
from itertools import chain

import pyarrow as pa

from tracers.logs.columns import describes_accesses, recognise_columns
from tracers.logs.delimited import Splitter, column_key, find_header
from tracers.logs.plain_rows import Cells
from tracers.logs.reader import Evidence
from tracers.logs.source import Chunk, Line
from tracers.logs.tabular import Record, TabularReader

__all__ = ["TableReader"]


class TableReader(TabularReader):
    """A table with a header near its top."""

    name = "table"

    def _find_header(self, first: Chunk) -> bool:
        if header := find_header(first, describes_accesses):
            self._splitter = Splitter(header)
            self.may_have_decimal_commas = header.separator == ";"
            self._columns = recognise_columns([column_key(name) for name in header.names])
            self._last_needed = max(column.at for role, column in self._columns.items() if role != "note")
            self._open_ended_line: int | None = None
        return header is not None

    def recognise(self, chunk: Chunk) -> Evidence:
        if chunk.first_line > 1 or not self._find_header(chunk):
            return Evidence(0)
        sure, likely = super().recognise(chunk)
        # Any sentence with "address" and "value" in it could be a header with spaces, so that needs rows.
        return Evidence(sure, likely + (self._splitter.header.separator != " "))

    def read(self, chunks: Iterable[Chunk]) -> Iterator[pa.RecordBatch]:
        chunks = iter(chunks)
        if self._find_header(first := next(chunks)):
            yield from super().read(chain([first], chunks))

    def split(self, lines: pa.Array, first_line: int) -> Iterator[Cells]:
        numbers, cells = self._splitter.columns(lines, first_line, (column.at for column in self._columns.values()))
        if len(numbers):
            yield Cells(numbers, self._columns, dict(zip(self._columns, cells, strict=True)))

    def records(self, lines: Iterable[Line], unended: int | None) -> Iterator[Record]:
        lines = list(lines)
        if unended and ((last := lines[-1][1][-1:]).encode().isalnum() or last == self._splitter.header.separator):
            self._open_ended_line = unended
        return (self._record(line, cells) for line, cells in self._splitter.rows(lines))

    def held_records(self) -> Iterator[Record]:
        return (self._record(line, cells) for line, cells in self._splitter.rows((), is_last=True))

    def _record(self, line: int, cells: list[str]) -> Record:
        columns, separator, count = self._columns, self._splitter.header.separator, len(self._splitter.header.names)
        note = fault = ""
        if len(cells) > count:
            extra = separator.join(cells[count:]).strip(separator)
            if "note" in columns and columns["note"].at == count - 1 and extra:
                cells[count - 1] += (" " if separator == " " else f"{separator} ") + extra
            elif extra[:1].isdigit():
                fault = f"it has {len(cells)} cells under a header of {count}"
            else:
                note = extra
        elif separator == " " and 2 < len(cells) <= self._last_needed and any(cell[:1].isdigit() for cell in cells):
            fault = "it lacks a cell, and spaces don't show which"
        return Record(line, columns, cells, note, fault, line == self._open_ended_line)
