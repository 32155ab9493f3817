"""Tables as spreadsheets and people save them: any common separator, a title above the header, empty rows."""

import csv
import os
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from captures.arrays import Mask, Numbers, to_arrow, to_numpy
from captures.errors import InputError
from tracers.logs.plain_rows import matches
from tracers.logs.source import Chunk, Line, opened

__all__ = ["Header", "Splitter", "Table", "column_key", "find_header", "read_table"]

_HEADER_LINES = 100
_CELL_LINES = 50
_SEPARATORS = ("\t", ",", ";", "|", " ")
_PREFIX = re.compile(r"(?:\s*+(?:#++|//++|>++|\*(?= )))*+ *")
_RULE = re.compile(r"[\s|:+=-]*$")


class Header(NamedTuple):
    """A table's header row, and how the rows under it are written."""

    line: int
    names: list[str]
    separator: str
    prefix: str


class Table(NamedTuple):
    """Column names, and rows of as many cells, each with its line number."""

    header: list[str]
    rows: list[tuple[int, list[str]]]
    separator: str


def read_table(path: str | os.PathLike[str], required: Sequence[str]) -> Table:
    """Read a small table whose header has the `required` columns, in any letter case.

    Those come back spelt as asked, and the others as written. Cells are stripped, and empty rows are left out.
    """
    wanted = {column_key(name): name for name in required}
    with opened(path) as source:
        chunks = source.chunks()
        first = next(chunks, Chunk(b"", 1))
        header = find_header(first, lambda keys: wanted.keys() <= set(keys))
        if header is None:
            cause = f"none of its first {_HEADER_LINES} lines is a header with the columns {', '.join(required)}"
            raise InputError(cause if first.data.strip() else "the table is empty", source.name)
        names = [wanted.get(column_key(name), name) for name in header.names]
        folded = [name.casefold() for name in names if name]
        if len(set(folded)) < len(folded):
            twice = next(name for name in folded if folded.count(name) > 1)
            raise InputError(f"two columns are called {twice!r}", source.name, f"line {header.line}")
        rows = []
        lines = (pair for chunk in chain([first], chunks) for pair in enumerate(chunk.lines(), chunk.first_line))
        for line, cells in Splitter(header).rows(lines, is_last=True):
            if any(cells[len(names) :]):
                cause = f"{len(cells)} cells under a header of {len(names)}; quote any that hold {header.separator!r}"
                raise InputError(cause, source.name, f"line {line}")
            cells += [""] * (len(names) - len(cells))
            rows.append((line, [cell for name, cell in zip(names, cells, strict=False) if name]))
    return Table([name for name in names if name], rows, header.separator)


def column_key(name: str) -> str:
    """A column's name for comparing: `Time (ns)`, `timeNs` and `TIME_NS` are all `time_ns`."""
    return re.sub(r"[\W_]+", "_", re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z])", "_", name).casefold()).strip("_")


def find_header(chunk: Chunk, accepts: Callable[[list[str]], bool]) -> Header | None:
    """The first line near the top whose cells' `column_key`s are accepted. Spaces separate only as a last resort."""
    top = Chunk(b"\n".join(chunk.data.split(b"\n", _HEADER_LINES)[:_HEADER_LINES]), 1).lines()
    for separators in (_SEPARATORS[:-1], _SEPARATORS[-1:]):
        for number, line in enumerate(top, chunk.first_line):
            prefix = _PREFIX.match(line)
            start = prefix.end() if prefix else 0
            for separator in sorted(separators, key=line.count, reverse=True) if len(line) < 65536 else ():
                names = _split(line[start:], separator)
                # A log's own line can say "addr 0x10 value 0x1".
                numeric = any(name.startswith("0x") or (separator == " " and name.isdigit()) for name in names)
                if not numeric and accepts([column_key(name) for name in names]):
                    return Header(number, names, separator, line[:start].strip())
    return None


class Splitter:
    """Splits the lines under a header into rows, less the empty ones, comments, rules and the header's repeats."""

    def __init__(self, header: Header) -> None:
        self.header = header
        self._ahead: deque[Line] = deque()

    def rows(self, lines: Iterable[Line], is_last: bool = False) -> Iterator[tuple[int, list[str]]]:
        """The next rows, with their line numbers. A quoted cell that may go on is held back until it can't."""
        header, ahead = self.header, self._ahead
        ahead.extend(pair for pair in lines if pair[0] > header.line)
        while ahead and (is_last or len(ahead) > _CELL_LINES or not _may_go_on(ahead)):
            number, line = ahead.popleft()
            if header.prefix:
                line = line.lstrip()[len(header.prefix) :] if line.lstrip().startswith(header.prefix) else line
            if not line[:1].isalnum() and (_RULE.match(line) or line.lstrip().startswith(("# ", "//", "```"))):
                continue
            if line.count('"') % 2:
                line = _with_rest_of_cell(line, ahead, header.separator)
            cells = _split(line, header.separator)
            if any(cells) and cells != header.names:
                yield number, cells

    def columns(self, lines: pa.Array, first_line: int, wanted: Iterable[int]) -> tuple[Numbers, list[pa.Array]]:
        """The numbers of the lines that split at each separator into a whole row, and some of their columns."""
        header, count = self.header, len(self.header.names)
        if header.prefix or header.separator == " ":
            return np.zeros(0, np.int64), []
        cells = pc.split_pattern(lines, header.separator)
        starts, row = to_numpy(cells.offsets)[0], np.arange(len(lines))
        is_whole = (np.diff(starts) == count) & (row + first_line > header.line)
        is_whole &= ~matches(lines, r"[\s\pZ\pC]*(?:# |//|```).*", ~_starts_with_letter(lines))
        quotes, returns = (_counts(lines, character) for character in '"\r')
        sep = re.escape(header.separator)
        cell = rf'(?:[^"{sep}]*|"[^"{sep}]*")'
        is_whole &= (returns == 0) & ((quotes == 0) | matches(lines, rf"{cell}(?:{sep}{cell})*", quotes > 0))
        # What follows an open quote may be the rest of its cell, and the chunk before may have ended in one.
        is_whole &= row - np.maximum.accumulate(np.where(quotes % 2, row, -1)) > _CELL_LINES
        columns = [cells.values.take(to_arrow(starts[:-1][is_whole] + at)) for at in wanted]
        return row[is_whole] + first_line, [pc.ascii_trim(each, '"') for each in columns] if quotes.any() else columns


def _parts(lines: pa.Array) -> tuple[Numbers, Numbers]:
    """Where each line starts and the last ends, and their bytes."""
    bounds = np.frombuffer(lines.buffers()[1], np.int32, len(lines) + 1)
    return bounds, np.frombuffer(lines.buffers()[2], np.uint8, bounds[-1])


def _counts(lines: pa.Array, character: str) -> Numbers:
    bounds, text = _parts(lines)
    return np.diff(np.searchsorted(np.flatnonzero(text == ord(character)), bounds))


def _starts_with_letter(lines: pa.Array) -> Mask:
    """Or with a digit. It says anything of an empty line."""
    bounds, text = _parts(lines)
    first = text.take(bounds[:-1], mode="clip") if len(text) else np.zeros(len(lines), np.uint8)
    return (first >= ord("0")) & (first <= ord("z")) & np.not_equal(first, ord("`"))


def _may_go_on(lines: deque[Line]) -> bool:
    """Whether the first line opens a quote that none of the others closes."""
    return lines[0][1].count('"') % 2 == 1 and not any(line.count('"') % 2 for _, line in islice(lines, 1, None))


def _with_rest_of_cell(line: str, ahead: deque[Line], separator: str) -> str:
    """Join the lines of a quoted cell. A stray quote joins nothing, so it can't swallow rows."""
    count = next((count for count, (_, later) in enumerate(islice(ahead, _CELL_LINES), 1) if later.count('"') % 2), 0)
    lines = [f"{text}\n" for text in (line, *(later for _, later in islice(ahead, count)))]
    try:
        if len(list(csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True))) != 1:
            return line
    except csv.Error:
        return line
    for _ in range(count):
        ahead.popleft()
    return "".join(lines)[:-1]


def _split(line: str, separator: str) -> list[str]:
    if '"' in line:
        text = (line.replace("\t", " ").strip() if separator == " " else line).replace("\r", " ")
        try:
            return [cell.strip() for cell in next(csv.reader([text], delimiter=separator, skipinitialspace=True))]
        except csv.Error:
            pass
    return line.split() if separator == " " else list(map(str.strip, line.split(separator)))
