"""CSV, TSV and their kin, Markdown's tables among them."""

from collections.abc import Iterable, Iterator
from itertools import chain

from tracers.logs.columns import describes_accesses, recognise_columns
from tracers.logs.delimited import column_key, find_header, records
from tracers.logs.reader import Evidence
from tracers.logs.source import Chunk
from tracers.logs.tabular import PAUSE, Record, TabularReader

__all__ = ["TableReader"]


class TableReader(TabularReader):
    """A table with a header near its top."""

    name = "table"

    def recognise(self, chunk: Chunk) -> Evidence:
        if chunk.first_line > 1 or find_header(chunk, describes_accesses) is None:
            return Evidence(0)
        sure, likely = super().recognise(chunk)
        return Evidence(sure, likely + 1)

    def records(self, chunks: Iterable[Chunk]) -> Iterator[Record]:
        chunks = iter(chunks)
        first = next(chunks)
        header = find_header(first, describes_accesses)
        if header is None:
            return
        keys = [column_key(name) for name in header.names]
        columns = recognise_columns(keys)
        last_needed = max(column.at for role, column in columns.items() if role != "note")
        unended_line = 0

        def watched() -> Iterator[Chunk]:
            nonlocal unended_line
            for chunk in chain([first], chunks):
                if chunk.data[-1:].isalnum() or chunk.data.endswith(header.separator.encode()):
                    unended_line = chunk.first_line + chunk.line_count() - 1
                yield chunk

        for line, cells in records(watched(), header):
            note = fault = ""
            if len(cells) > len(keys):
                extra = header.separator.join(cells[len(keys) :]).strip(header.separator)
                if "note" in columns and columns["note"].at == len(keys) - 1 and extra:
                    cells[len(keys) - 1] += (" " if header.separator == " " else f"{header.separator} ") + extra
                elif extra[:1].isdigit():
                    fault = f"it has {len(cells)} cells under a header of {len(keys)}"
                else:
                    note = extra
            elif len(cells) <= last_needed and header.separator == " " and len(cells) > 2:
                fault = "it lacks a cell, and spaces don't show which" if any(c[:1].isdigit() for c in cells) else ""
            yield Record(line, columns, cells, note, fault, line == unended_line) if cells else PAUSE
