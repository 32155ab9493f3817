"""Linux's rwmmio trace events, as ftrace, trace-cmd and perf print them. Rests on include/trace/events/rwmmio.h."""

import json
import re

from tracers.logs import ftrace
from tracers.logs.fields import END, HEX, Fields, digits, note_of, unreadable, width_of

__all__ = ["RwmmioReader"]

_START = re.compile(r"rwmmio_(?P<post>post_)?(?P<kind>read|write):")
_BODY = re.compile(
    rf"(?P<caller>.{{0,400}}?)\bwidth=(?P<bits>[0-9]++)\s++(?:val=(?:0x)?(?P<value>{HEX})\s++)?addr=0x(?P<addr>{HEX}){END}"
)


class RwmmioReader(ftrace.PairReader):
    """A pair of trace events is one access."""

    name = "rwmmio"
    keywords = ("rwmmio_", *ftrace.LOSS_KEYWORDS)
    virtual_addresses = True
    unanswered = "they never returned, or rwmmio_post_read was not enabled"

    def parse(self, line: str) -> Fields | None:
        start = _START.search(line)
        if start is None:
            return ftrace.loss(line)
        match = _BODY.match(line, start.end())
        if match is None or (not match["value"] and (start["post"] or start["kind"] == "write")):
            return unreadable("it is incomplete or damaged")
        if _START.search(line, start.end()):
            return unreadable("two accesses ran together")
        if len(match["addr"]) not in (8, 16):
            return unreadable("its address is cut short")
        # A caller without a symbol is an address, which differs between boots.
        caller = " ".join(re.sub(r"(?<!\S)0x[0-9a-f]+", "?", match["caller"]).split())
        return ftrace.origin(line, start.start()) | {
            "kind": start["kind"],
            "half": ftrace.AFTER if start["post"] else ftrace.BEFORE,
            "addr": digits(match, "addr"),
            "width": width_of(match["bits"], unit_bits=1),
            "value": digits(match, "value") if start["post"] or start["kind"] == "write" else None,
            "attrs": json.dumps({"caller": caller}) if caller else None,
            "note": note_of(line[match.end() :]),
            "open_ended": 1 if len(match["addr"]) < 16 and match.end() == len(line) else None,
        }
