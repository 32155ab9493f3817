"""JSON Lines: an object a line."""

import json
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache

from tracers.logs.cells import Cell
from tracers.logs.columns import Heading, describes_accesses, recognise_columns
from tracers.logs.delimited import column_key
from tracers.logs.reader import Evidence
from tracers.logs.source import Chunk
from tracers.logs.tabular import PAUSE, Record, TabularReader

__all__ = ["JsonLinesReader"]

# Objects come as pairs, so that a repeated key shows, and fractions as text, so that they stay exact.
_DECODER = json.JSONDecoder(object_pairs_hook=tuple, parse_float=str, parse_constant=str, strict=False)
_VALUE_KEY = re.compile(rb'"(?i: ?(?:val|data))[^"\n]{0,20}"\s*+:')
_OBJECT = re.compile(r"[^{\w]*+(?=\{)", re.ASCII)


class JsonLinesReader(TabularReader):
    """Keys are recognised as a table's columns are. An array with an object on each line reads too."""

    name = "jsonl"

    def recognise(self, chunk: Chunk) -> Evidence:
        key = _VALUE_KEY.search(chunk.data)
        if key is None:
            return Evidence(0)
        start = chunk.data.rfind(b"\n", 0, key.start()) + 1
        return super().recognise(Chunk(chunk.data[start:], 1))

    def records(self, chunks: Iterable[Chunk]) -> Iterator[Record]:
        for chunk in chunks:
            if not chunk.data:
                yield PAUSE
            for number, line in enumerate(chunk.lines(), chunk.first_line):
                if (start := _OBJECT.match(line)) and (record := _record(number, line, start.end())):
                    yield record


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
