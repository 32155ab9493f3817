"""JSON Lines: an object a line."""

import json
import re
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from captures.arrays import Numbers, to_arrow
from tracers.logs.cells import Cell
from tracers.logs.columns import Heading, describes_accesses, recognise_columns
from tracers.logs.delimited import column_key
from tracers.logs.plain_rows import Cells, matches
from tracers.logs.reader import Evidence
from tracers.logs.source import MAX_LINE_BYTES, Chunk, Line
from tracers.logs.tabular import Record, TabularReader

__all__ = ["JsonLinesReader"]

# Objects come as pairs, so that a repeated key shows, and fractions as text, so that they stay exact.
_DECODER = json.JSONDecoder(object_pairs_hook=tuple, parse_float=str, parse_constant=str, strict=False)
_VALUE_KEY = re.compile(rb'"(?i: ?(?:val|data))[^"\n]{0,20}"\s*+:')
_OBJECT = re.compile(r"[^{\w]*+(?=\{)", re.ASCII)
_SHAPES = 16
_VALUES = {
    "text": r'"[^"\\,]*"',
    "fraction": r"(?:0|[1-9][0-9]*)\.[0-9]+",
    "whole": "0|-?[1-9][0-9]{0,19}",
    "truth": "true|false",
    "nothing": "null",
}
_AS_CELLS: dict[str, Callable[[pa.Array], pa.Array]] = {
    "text": lambda values: pc.ascii_trim(values, '"'),
    "truth": pc.ascii_capitalize,
    "nothing": lambda values: pc.ascii_trim(values, "nul"),
}
_KEY = r"[ !#-+\--\[\]-~]*+"
_MEMBER = re.compile(rf'"(?P<key>{_KEY})" *: *(?:{"|".join(f"(?P<{name}>{form})" for name, form in _VALUES.items())})')
_FLAT_OBJECT = re.compile(rf' *\{{(?: *"{_KEY}" *: *(?:{"|".join(_VALUES.values())}) *(?:,(?! *\}})|(?=\}})))++\}},? *')


class JsonLinesReader(TabularReader):
    """Keys are recognised as a table's columns are. An array with an object on each line reads too."""

    name = "jsonl"

    def recognise(self, chunk: Chunk) -> Evidence:
        key = _VALUE_KEY.search(chunk.data)
        if key is None:
            return Evidence(0)
        start = chunk.data.rfind(b"\n", 0, key.start()) + 1
        return super().recognise(Chunk(chunk.data[start:], 1))

    def split(self, lines: pa.Array, first_line: int) -> Iterator[Cells]:
        numbers = np.arange(len(lines)) + first_line
        for attempt in range(_SHAPES):
            # Taken from all over the chunk, so that one odd line doesn't stand in the way.
            example = lines[len(lines) * (attempt * 7 % _SHAPES) // _SHAPES].as_py() if len(lines) else ""
            if (members := _members(example)) and (is_alike := matches(lines, _shape(example, members))).any():
                yield _cells(lines.filter(to_arrow(is_alike)), numbers[is_alike], example, members)
                lines, numbers = lines.filter(to_arrow(~is_alike)), numbers[~is_alike]

    def records(self, lines: Iterable[Line], unended: int | None) -> Iterator[Record]:
        for number, line in lines:
            if (start := _OBJECT.match(line)) and (record := _record(number, line, start.end())):
                yield record


def _members(line: str) -> list[re.Match[str]]:
    """The keys and values of a flat object that describes an access, if commas stand only between them."""
    members = list(_MEMBER.finditer(line)) if _FLAT_OBJECT.fullmatch(line) else []
    return members if _columns(tuple(member["key"] for member in members))[1] else []


def _shape(line: str, members: list[re.Match[str]]) -> str:
    """A pattern for the lines that differ from this one only in their values, and not in those values' types."""
    pattern, end = "", 0
    for member in members:
        assert member.lastgroup
        pattern += rf"\Q{line[end : member.start(member.lastgroup)]}\E(?:{_VALUES[member.lastgroup]})"
        end = member.end()
    return rf"{pattern}\Q{line[end:]}\E"


def _cells(lines: pa.Array, numbers: Numbers, example: str, members: list[re.Match[str]]) -> Cells:
    columns, cells = dict(_columns(tuple(member["key"] for member in members))[0]), {}
    pieces, each = pc.split_pattern(lines, ",").values, example.count(",") + 1
    for role, column in columns.items():
        member = members[column.at]
        assert member.lastgroup
        start, end = member.span(member.lastgroup)
        before, after = len(example[:start].rpartition(",")[2]), len(example[end:].partition(",")[0])
        own = pieces.take(to_arrow(np.arange(column.at, len(pieces), each))).view(pa.binary())
        own = pc.binary_slice(own, before, -after or MAX_LINE_BYTES).view(pa.string())
        cells[role] = _AS_CELLS.get(member.lastgroup, lambda same: same)(own)
        if member.lastgroup == "whole":
            columns[role] = column._replace(base=10)
    return Cells(numbers, columns, cells)


def _record(number: int, line: str, start: int) -> Record | None:
    try:
        pairs, end = _DECODER.raw_decode(line, start)
    except (ValueError, RecursionError) as error:
        return Record(
            number, {}, (), line.strip(), f"it is not JSON ({getattr(error, 'msg', 'too large or too deep')})"
        )
    columns, is_access = _columns(tuple(key for key, _ in pairs))
    if not is_access and len(columns.keys() & {"kind", "addr", "offset", "value", "name"}) < 2:
        return None
    rest = line[end:].lstrip(", ")
    fault = "it holds more than one object" if rest.startswith("{") else ""
    if not columns.keys() & {"kind", "is_write"}:
        fault = 'no key says whether it is a read or a write; add one called "op"'
    return Record(number, columns, [_cell(value) for _, value in pairs], rest, fault)


@lru_cache(maxsize=64)
def _columns(keys: tuple[str, ...]) -> tuple[dict[str, Heading], bool]:
    plain = [column_key(key) for key in keys]
    return recognise_columns(plain), describes_accesses(plain)


def _cell(value: object) -> Cell:
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, bool):
        return str(value)
    return value if isinstance(value, int) else "" if value is None else "[...]"
