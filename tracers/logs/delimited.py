"""Tables as spreadsheets and people save them: any common separator, a title above the header, empty rows."""

import csv
import os
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

from captures.errors import InputError
from tracers.logs.source import Chunk, opened

__all__ = ["Header", "Table", "column_key", "find_header", "read_table", "records"]

_HEADER_LINES = 100
_CELL_LINES = 50
_PAUSE = "\0"  # which no cleaned line has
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
        for line, cells in records(chain([first], chunks), header):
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


def records(chunks: Iterable[Chunk], header: Header) -> Iterator[tuple[int, list[str]]]:
    """The rows under a header, less the empty ones, comments, rules and the header's repeats.

    An empty chunk gives a row with no cells.
    """
    numbered = (enumerate(chunk.lines() if chunk.data else [_PAUSE], chunk.first_line) for chunk in chunks)
    lines = (pair for pair in chain.from_iterable(numbered) if pair[0] > header.line)
    ahead: deque[tuple[int, str]] = deque()
    while pair := (ahead.popleft() if ahead else next(lines, None)):
        number, line = pair
        if line == _PAUSE:
            yield number, []
            continue
        if header.prefix:
            line = line.lstrip()[len(header.prefix) :] if line.lstrip().startswith(header.prefix) else line
        if not line[:1].isalnum() and (_RULE.match(line) or line.lstrip().startswith(("# ", "//", "```"))):
            continue
        if line.count('"') % 2:
            ahead.extend(islice(lines, _CELL_LINES - len(ahead)))
            line = _with_rest_of_cell(line, ahead, header.separator)
        cells = _split(line, header.separator)
        if any(cells) and cells != header.names:
            yield number, cells


def _with_rest_of_cell(line: str, ahead: deque[tuple[int, str]], separator: str) -> str:
    """Join the lines of a quoted cell. A stray quote joins nothing, so it can't swallow rows."""
    count = next((count for count, (_, later) in enumerate(ahead, 1) if later.count('"') % 2), 0)
    lines = [f"{text}\n" for text in (line, *(later for _, later in islice(ahead, count))) if text != _PAUSE]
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
