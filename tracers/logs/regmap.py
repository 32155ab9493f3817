"""Linux's regmap trace events. Rests on drivers/base/regmap/trace.h."""

import re

from tracers.logs import ftrace
from tracers.logs.clocks import join_time
from tracers.logs.fields import END, HEX, Fields, digits, note_of, unreadable
from tracers.logs.reader import LineReader
from tracers.logs.rows import Rows

__all__ = ["RegmapReader"]

_START = re.compile(r"(?<![A-Za-z0-9_])regmap_(?P<size>reg|bulk)_(?P<kind>read|write):")
_PLACE = rf"\s*+(?P<device>\S.{{0,200}}?)\s++reg=(?P<offset>{HEX})\s++val="
_SINGLE = re.compile(rf"{_PLACE}(?P<value>{HEX}){END}")
_BULK = re.compile(rf"{_PLACE}(?P<bytes>.*)")


class RegmapReader(LineReader):
    """A read from the cache never reached the device, and is another line. No line says how wide a register is."""

    name = "regmap"
    clock = ftrace.CLOCK
    keywords = ("regmap_reg_", "regmap_bulk_", *ftrace.LOSS_KEYWORDS)

    def parse(self, line: str) -> Fields | None:
        start = _START.search(line)
        if start is None:
            return ftrace.loss(line)
        match = (_SINGLE if start["size"] == "reg" else _BULK).match(line, start.end())
        if match is None:
            return unreadable("it is incomplete or damaged")
        if _START.search(line, start.end()):
            return unreadable("two accesses ran together")
        fields = ftrace.origin(line, start.start()) | {"device": match["device"]}
        if match.re is _BULK:  # Without a width, its bytes can't be split into registers.
            text = f"bulk {start['kind']} reg={match['offset']} val={' '.join(match['bytes'].split())}"
            return fields | {"kind": "text", "name": text}
        return fields | {
            "kind": start["kind"],
            "offset": digits(match, "offset"),
            "value": digits(match, "value"),
            "note": note_of(line[match.end() :]),
        }

    def refine(self, rows: Rows) -> None:
        join_time(rows)
