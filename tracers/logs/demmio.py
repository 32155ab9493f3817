"""An mmiotrace as envytools' demmio prints it. Rests on rnn/demmio.c."""

import json
import re

from tracers.logs import ftrace
from tracers.logs.clocks import SECONDS, join_time, time_fields
from tracers.logs.fields import END, HEX, Fields, Ignored, digits, note_of, unreadable, width_of
from tracers.logs.mmiotrace import marker
from tracers.logs.reader import LineReader
from tracers.logs.rows import Rows

__all__ = ["DemmioReader"]

_KINDS = {"R": "read", "=>": "read", "W": "write", "<=": "write"}
# `MEM` is video memory through the PRAMIN window, and has that memory's addresses.
_SPACES = {"MMIO": "bar0", "FB": "bar1", "RAMIN": "ramin", "MEM": "vram"}
_START = re.compile(
    rf"\[(?P<card>[0-9]{{1,2}})\]\s++(?:{SECONDS},?\s++)?"
    r"(?:(?P<space>MMIO|FB|RAMIN|MEM|CRTC)(?P<bits>[0-9]++)|(?P<summary>I2C|HWSQ)(?=\s++0x))"
)
_REGISTER = re.compile(
    rf"\s++(?P<kind>[RW])\s++0x(?P<offset>{HEX})\s++0x(?P<value>{HEX})\s++(?P<name>\S.{{0,200}}?)\s++(?:<=|=>)"
    r"\s*+(?P<decoded>\{(?P<fields>(?:[^{}]|\{[^{}]*+\})*+)\}|(?:(?!\s(?://|#|/\*|<-)).)*+)"
)
_MEMORY = re.compile(rf"\s++(?P<offset>{HEX})\s++(?:(?P<page>{HEX})\s++)?(?P<kind><=|=>)\s++(?P<value>{HEX}){END}")
_FIELD = re.compile(r"(?:^|\|)\s*+([A-Za-z_]\w*+)(?:\s*+=\s*+(\{[^{}]*+\}|[^|]*+))?")


class DemmioReader(LineReader):
    """Offsets in each card's BARs, with demmio's names. It sums up I2C and HWSQ traffic, which is kept as text."""

    name = "demmio"
    clock = ftrace.CLOCK
    keywords = ("MMIO0", "FB0", "RAMIN0", "MEM0", "CRTC0", "] I2C", "] HWSQ", "MARK")

    def parse(self, line: str) -> Fields | None:
        start = _START.search(line)
        if start is None:
            return marker(line)
        card, space = f"card{start['card']}", start["space"]
        fields = time_fields(start) | {"before": Ignored(0, start.start())}
        if start["summary"]:
            text = " ".join(line[start.start("summary") :].split())
            return fields | {"kind": "text", "device": f"{card}:bar0", "name": text}
        match = (_REGISTER if space in ("MMIO", "CRTC") else _MEMORY).match(line, start.end())
        if match is None:
            return unreadable("it is incomplete or damaged")
        if _START.search(line, start.end()):
            return unreadable("two accesses ran together")
        fields |= {
            "kind": _KINDS[match["kind"]],
            "device": f"{card}:crtc{start['bits']}" if space == "CRTC" else f"{card}:{_SPACES[space]}",
            "width": 1 if space == "CRTC" else width_of(start["bits"], unit_bits=1),
            "offset": digits(match, "offset"),
            "value": digits(match, "value"),
            "note": note_of(line[match.end() :]),
        }
        if match.re is _MEMORY:
            return fields | {"page": Ignored(*match.span("page"), 16) if match["page"] else None}
        return fields | {
            "name": None if match["name"].startswith(("0x", "0 ")) or match["name"] == "0" else match["name"],
            "attrs": _attrs(match["fields"] or ""),
            "decoded": None if match["fields"] else Ignored(*match.span("decoded"), 16),
        }

    def refine(self, rows: Rows) -> None:
        join_time(rows)


def _attrs(listed: str) -> str | None:
    """From `ENABLE | MODE = 0x1`. A flag that is clear isn't listed."""
    fields: dict[str, int | str] = {}
    for name, value in _FIELD.findall(listed):
        text = value.strip() or "1"
        fields[name] = int(text, 0) if re.fullmatch(rf"0x{HEX}|0|[1-9][0-9]{{0,19}}", text) else text
    return json.dumps({"fields": fields}) if fields else None
