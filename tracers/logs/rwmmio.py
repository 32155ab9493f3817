"""Linux's rwmmio trace events, as ftrace, trace-cmd and perf print them. Rests on include/trace/events/rwmmio.h."""

import json
import re
from collections.abc import Iterable, Iterator

import pyarrow as pa

from tracers.logs import ftrace
from tracers.logs.clocks import SECONDS, join_time, time_fields
from tracers.logs.fields import END, HEX, Fields, Ignored, digits, note_of, unreadable, width_of
from tracers.logs.reader import LineReader
from tracers.logs.rows import Rows
from tracers.logs.source import Chunk

__all__ = ["RwmmioReader"]

_START = re.compile(r"rwmmio_(?P<post>post_)?(?P<kind>read|write):")
_BODY = re.compile(
    rf"(?P<caller>.{{0,400}}?)\bwidth=(?P<bits>[0-9]++)\s++(?:val=(?:0x)?(?P<value>{HEX})\s++)?addr=0x(?P<addr>{HEX}){END}"
)
_PREFIX = re.compile(
    r"(?:(?<![0-9])(?P<pid>[0-9]++)\s++(?:\([\s0-9-]*+\)\s++)?)?(?:\[(?P<cpu>[0-9]++)\]\s*+(?:[\w.]{4,8}\s++)?)?"
    rf"(?<![0-9])(?:{SECONDS}|(?P<counter>[0-9]++)):\s*+(?:rwmmio:)?$"
)
_BEFORE, _AFTER = 1, 2


class RwmmioReader(LineReader):
    """A pair of trace events is one access. It sits on the line that has the value first."""

    name = "rwmmio"
    clock = ftrace.CLOCK
    keywords = ("rwmmio_", *ftrace.LOSS_KEYWORDS)
    virtual_addresses = True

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
        prefix = _PREFIX.search(line, max(0, start.start() - 100), start.start())
        # A caller without a symbol is an address, which differs between boots.
        caller = " ".join(re.sub(r"(?<!\S)0x[0-9a-f]+", "?", match["caller"]).split())
        return time_fields(prefix) | {
            "before": Ignored(0, prefix.start() if prefix else start.start()),
            "counter": Ignored(*prefix.span("counter")) if prefix and prefix["counter"] else None,
            "kind": start["kind"],
            "half": _AFTER if start["post"] else _BEFORE,
            "pid": digits(prefix, "pid", 10),
            "cpu": digits(prefix, "cpu", 10),
            "addr": digits(match, "addr"),
            "width": width_of(match["bits"], unit_bits=1),
            "value": digits(match, "value") if start["post"] or start["kind"] == "write" else None,
            "attrs": json.dumps({"caller": caller}) if caller else None,
            "note": note_of(line[match.end() :]),
            "open_ended": 1 if len(match["addr"]) < 16 and match.end() == len(line) else None,
        }

    def read(self, chunks: Iterable[Chunk]) -> Iterator[pa.RecordBatch]:
        # A chunk is held until the next has been paired, since its last reads may return there.
        begun: dict[tuple[object, ...], list[tuple[Rows, int]]] = {}
        held = None
        for rows in self.refined(chunks):
            _pair(rows, begun)
            if held is not None:
                begun = {key: kept for key, starts in begun.items() if (kept := [s for s in starts if s[0] is rows])}
                yield self._finish(held)
            held = rows
        if held is not None:
            yield self._finish(held)

    def refine(self, rows: Rows) -> None:
        join_time(rows)

    def _finish(self, rows: Rows) -> pa.RecordBatch:
        if (rows.text("kind").among("read") & ~rows.number("value").valid).any():
            self.account.warn("some reads have no value: they never returned, or rwmmio_post_read was not enabled")
        return self.finish(rows)


def _pair(rows: Rows, begun: dict[tuple[object, ...], list[tuple[Rows, int]]]) -> None:
    """Strike out the half of each pair that adds nothing. A task may move between CPUs, except the idle one, pid 0."""
    kind = rows.text("kind")
    columns = ("half", "kind", "pid", "cpu", "addr", "width", "value", "note")
    for row, half, action, pid, cpu, addr, width, value, note in rows.each(kind.among("read", "write"), *columns):
        key = (action, pid or (cpu,), addr, width, value if action == "write" else None)
        if half == _BEFORE:
            begun.setdefault(key, []).append((rows, row))
        elif starts := begun.get(key):
            earlier, at = starts.pop()
            if action == "write":
                kind.codes[row] = -1
                if note is not None and earlier.text("note").codes[at] < 0:
                    earlier.text("note").codes[at] = earlier.text("note").code(note)
            else:
                earlier.text("kind").codes[at] = -1
                if note is None and "note" in earlier.texts and (code := earlier.texts["note"].codes[at]) >= 0:
                    rows.text("note").codes[row] = rows.text("note").code(list(earlier.texts["note"].words)[code])
