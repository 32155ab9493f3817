"""What Linux's tracers share: a line's start, how they admit to losing events, and accesses in two halves.

Rests on kernel/trace/trace.c.
"""

import re
from collections.abc import Iterable, Iterator
from typing import ClassVar

import pyarrow as pa

from tracers.logs.clocks import SECONDS, join_time, time_fields
from tracers.logs.fields import Fields, Ignored, digits
from tracers.logs.reader import LOST, LineReader
from tracers.logs.rows import Rows
from tracers.logs.source import Chunk

__all__ = ["AFTER", "BEFORE", "CLOCK", "LOSS_KEYWORDS", "PairReader", "loss", "origin"]

CLOCK = "the traced kernel's ftrace clock"
LOSS_KEYWORDS = ("entries-in-buffer", "[LOST", "EVENTS DROPPED")
BEFORE, AFTER = 1, 2

_HEADER = re.compile(r"entries-in-buffer/entries-written:\s*+([0-9]{1,19})/([0-9]{1,19})")
# The second form is trace-cmd's.
_LOST = re.compile(r"CPU:\s*+[0-9]++\s++\[(?:LOST\s++(?:([0-9]++)\s++)?EVENTS|(?:([0-9]++)\s++)?EVENTS\s++DROPPED)\]")
_PREFIX = re.compile(
    r"(?:(?<![0-9])(?P<pid>[0-9]++)\s++(?:\([\s0-9-]*+\)\s++)?)?(?:\[(?P<cpu>[0-9]++)\]\s*+(?:[\w.]{4,8}\s++)?)?"
    rf"(?<![0-9])(?:{SECONDS}|(?P<counter>[0-9]++)):\s*+(?:rwmmio:|regmap:|kvm:)?$"
)


def loss(line: str) -> Fields | None:
    """The fields of a line that tells of lost events."""
    if match := _LOST.search(line):
        return {"kind": LOST, "value": digits(match, 1, 10) or digits(match, 2, 10)}
    if (match := _HEADER.search(line)) and int(match[2]) > int(match[1]):
        return {"kind": LOST, "value": int(match[2]) - int(match[1])}
    return None


def origin(line: str, at: int) -> Fields:
    """The task, cpu and time that ftrace, trace-cmd and perf print before an event's name."""
    prefix = _PREFIX.search(line, max(0, at - 100), at)
    return time_fields(prefix) | {
        "before": Ignored(0, prefix.start() if prefix else at),
        "counter": Ignored(*prefix.span("counter")) if prefix and prefix["counter"] else None,
        "pid": digits(prefix, "pid", 10),
        "cpu": digits(prefix, "cpu", 10),
    }


class PairReader(LineReader):
    """Lines whose `half` is BEFORE and AFTER make one access. It sits on the line that has the value first."""

    clock = CLOCK
    unanswered: ClassVar[str]
    """Why a read may lack its second half."""

    def read(self, chunks: Iterable[Chunk]) -> Iterator[pa.RecordBatch]:
        # A chunk is held until the next has been paired, since its last reads may return there.
        begun: dict[tuple[object, ...], list[tuple[Rows, int]]] = {}
        held = None
        for rows in self.refined(chunks):
            _pair(rows, begun)
            if held is not None:
                # At a pause, a read is shown unanswered, as in a hang. A write's second half is still no event.
                live = rows if len(rows) else held
                begun = {
                    key: kept
                    for key, starts in begun.items()
                    if (len(rows) or key[0] == "write") and (kept := [s for s in starts if s[0] is live])
                }
                yield self._finish(held)
            held = rows if len(rows) else None
            if held is None:
                yield self._finish(rows)
        if held is not None:
            yield self._finish(held)

    def refine(self, rows: Rows) -> None:
        join_time(rows)

    def _finish(self, rows: Rows) -> pa.RecordBatch:
        if (rows.text("kind").among("read") & ~rows.number("value").valid).any():
            self.account.warn(f"some reads have no value: {self.unanswered}")
        return self.finish(rows)


def _pair(rows: Rows, begun: dict[tuple[object, ...], list[tuple[Rows, int]]]) -> None:
    """Strike out the half of each pair that adds nothing. A task may move between CPUs, except the idle one, pid 0."""
    kind = rows.text("kind")
    columns = ("half", "kind", "pid", "cpu", "addr", "width", "value", "note")
    for row, half, action, pid, cpu, addr, width, value, note in rows.each(kind.among("read", "write"), *columns):
        key = (action, pid or (cpu,), addr, width, value if action == "write" else None)
        if half == BEFORE:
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
