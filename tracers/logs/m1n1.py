"""m1n1's hypervisor, from its console or its `-l` file.

Rests on proxyclient/m1n1/trace/__init__.py and hv/__init__.py, in every form that their history shows.
"""

import json
import re
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa

from captures.events import PIECE
from tracers.logs.fields import END, HEX, Fields, Ignored, Span, digits, note_of, text_of, unreadable, width_of
from tracers.logs.m1n1_mailbox import Mailboxes
from tracers.logs.m1n1_tracers import SPELLED, attrs_of_spelled, indices, pmgr_line, tracer_line
from tracers.logs.maps import MappedRange
from tracers.logs.reader import LineReader
from tracers.logs.rows import Rows
from tracers.logs.source import Chunk

__all__ = ["M1n1Reader"]

_KINDS = {"R": "read", "W": "write"}
_START = re.compile(
    r"MMIO:\s*+(?:[RW](?![A-Za-z])|$)|(?:PMGR|CPUSTART|CPU\s++STATE|RVBAR)\s++[RW](?:\s++[0-9a-fA-F]|\s*$)"
    rf"|CPU\s++W\s++{HEX}\+|PMGR:\s*+[RW](?![A-Za-z])"
)
_PREFIX = re.compile(
    rf"(?=\[)(?:\[0x(?P<ticks>{HEX})\]\s*+(?=\[))?(?:\[cpu\s*+(?P<cpu>[0-9]++)\]\s*+)?"
    rf"(?:\[(?:0x(?P<pc>{HEX})|(?P<tracer>[A-Za-z_][^\s\[\]]*+))\]\s*+)?$"
)
# Of the hypervisor's own lines, those that tell of devices. Its other traps fill every boot.
_HYPERVISOR = re.compile(r"(?:Pass|Skip):\s++msr\s++TLBI|MMIO\s++(?:read|write)\s++failed:")
_TRACER = re.compile(r"\[(?P<tracer>[A-Za-z_][^\s\[\]]*+)\]\s*+(?=\S)")
_ACCESS = re.compile(
    rf"MMIO:\s*+(?P<kind>[RW])(?:\.(?P<width>[0-9]++))?\s*+(?P<piece>\+)?\s*+"
    rf"(?:0[xX](?P<addr>{HEX})\s*+(?:\((?P<device>[^,]*+),\s*+offset\s*+(?:0[xX](?P<offset>{HEX})|-0[xX]{HEX})\s*+\))?"
    rf"|(?P<name>[A-Za-z_][\w.]*+)(?P<index>\[\(?[0-9][0-9,\s]*+\)?\])?)"
    rf"\s*+=\s*+0[xX](?P<value>{HEX}){END}(?(name){SPELLED})"
)
_GUARDED = re.compile(
    rf"(?P<guard>\w+)(?:\s++STATE)?\s++(?P<kind>[RW])\s++(?P<base>{HEX})\+(?P<offset>{HEX}):(?P<bits>[0-9]++)"
    rf"(?:\s*+=\s*+0x(?P<value>{HEX}))?(?:\s*+->\s*+0x(?P<seen>{HEX}))?{END}(?::\s*+Dangerous\s++write)?"
)
_IRQ = re.compile(r"(?<![A-Za-z_])IRQ:\s++(?P<device>[^:]{1,100}):\s++(?P<number>[0-9]++)(?=\s*+(?:$|[#/;<*\"'`(]))")


class M1n1Reader(LineReader):
    """Accesses, messages, interrupts and what else tracers say. A `-l` file's `p.write32(...)` are other lines."""

    name = "m1n1"
    clock = "the target's CNTPCT_EL0, taken to tick at 24 MHz"
    keywords = (
        "MMIO:",
        "PMGR",
        "CPUSTART",
        "CPU STATE",
        "CPU W",
        "RVBAR",
        "IRQ:",
        "Tracer",
        "@/",
        "] [",
        "TLBI",
        "failed:",
    )

    def __init__(self, maps: Sequence[MappedRange] = ()) -> None:
        super().__init__(maps)
        self._mailboxes = Mailboxes()
        self._last_pin: tuple[object, ...] = ()

    def parse(self, line: str) -> Fields | None:
        start = _START.search(line)
        if start is None:
            return _interrupt(line) or _logged(line)
        at = start.start()
        if line.startswith("PMGR:", at):
            return _origin(line, at)[0] | pmgr_line(line, at)
        match = (_ACCESS if line.startswith("MMIO", at) else _GUARDED).match(line, at)
        if match is None:
            return unreadable("it is incomplete or damaged")
        if _ACCESS.search(line, match.end(), match.end() + 500):
            return unreadable("two accesses ran together")
        fields, tracer = _origin(line, at)
        fields |= {
            "kind": _KINDS[match["kind"]],
            "value": digits(match, "value"),
            "note": note_of(line[match.end() :]),
        }
        if match.re is _GUARDED:
            return fields | _guarded(match)
        if match["name"] and line[match.end() :].lstrip().startswith("(") and ")" not in line[match.end() :]:
            fields["note"] = None  # A list of fields that was cut off.
        device = (match["device"] or "").strip() or tracer.rpartition("@")[2]
        known = device not in ("", "unknown")
        return fields | {
            "device": device if known else None,
            "addr": digits(match, "addr"),
            "offset": digits(match, "offset") if known or not match["offset"] else Ignored(*match.span("offset"), 16),
            "width": match["width"] and width_of(match["width"]),
            "name": match["name"] and match["name"] + indices(match["index"]),
            "flags": PIECE if match["piece"] else None,
            "spelled": Span(*match.span("spelled")) if match["spelled"] else None,
            "pin": 1 if match["name"] == "PIN" else None,
        }

    def read(self, chunks: Iterable[Chunk]) -> Iterator[pa.RecordBatch]:
        # A chunk is held while its last message may yet be named by a line of the next.
        held = None
        for rows in self.refined(chunks):
            if held is not None:
                yield self.finish(held)
            held = rows if self._mailboxes.waits_in(rows) else None
            if held is None:
                yield self.finish(rows)
        if held is not None:
            yield self.finish(held)

    def refine(self, rows: Rows) -> None:
        rows.trim_values()  # m1n1 prints all 64 bits of a SIMD register, however few of them were stored.
        if ticks := rows.numbers.get("ticks"):
            ticks.valid &= ticks.values < 2**56
            ticks.values *= 125
            ticks.values //= 3
            rows.numbers["time_ns"] = ticks
        if spelled := rows.texts.get("spelled"):
            attrs = rows.text("attrs")
            codes = [attrs.code(text) if (text := attrs_of_spelled(word)) else -1 for word in spelled.words]
            attrs.codes = np.maximum(attrs.codes, np.array([*codes, -1], np.int32)[spelled.codes])
        self._mailboxes.refine(rows)
        self._drop_repeated_pins(rows)

    def _drop_repeated_pins(self, rows: Rows) -> None:
        """At verbosity 3, the GPIO tracer prints an access as `PIN[n]`, and again by the pin's name."""
        pin = rows.numbers.get("pin")
        for row, line, which, *access in rows.each(pin.valid, "line", "pin", "kind", "device", "value") if pin else ():
            if which == 2 and self._last_pin[1:] == tuple(access) and self._last_pin[0] == line - 1:
                rows.text("kind").codes[row] = -1
            self._last_pin = (line, *access) if which == 1 else ()


def _origin(line: str, at: int) -> tuple[Fields, str]:
    """The fields of what stands before a message, and the tracer that it names, if any."""
    prefix = _PREFIX.search(line, max(0, at - 300), at)
    fields: Fields = {
        "before": Ignored(0, prefix.start() if prefix else at),
        "ticks": digits(prefix, "ticks"),
        "cpu": digits(prefix, "cpu", 10),
        "pc": digits(prefix, "pc"),
    }
    return fields, (prefix and prefix["tracer"]) or ""


def _logged(line: str) -> Fields | None:
    """A line of `Tracer.log`. A guest's `[drm]` looks much the same, but has no cpu, path or "Tracer" to it."""
    for match in _TRACER.finditer(line, 0, 1000):
        fields, tracer = _origin(line, match.end())
        if tracer and not re.fullmatch("cpu[0-9]+", tracer) and (fields["cpu"] or re.search("@/|Tracer", tracer)):
            return fields | tracer_line(line, match.end(), tracer)
    if found := _HYPERVISOR.search(line):
        return _origin(line, found.start())[0] | {"kind": "text", "name": text_of(line, found.start())}
    return None


def _guarded(match: re.Match[str]) -> Fields:
    """A register that m1n1 hooks. Its offset counts from the hook, not from the device, so only the sum is kept."""
    fields: Fields = {
        "device": "pmgr" if match["guard"] in ("PMGR", "CPUSTART") else None,
        "addr": int(match["base"], 16) + int(match["offset"], 16),
        "width": width_of(match["bits"], unit_bits=1),
    }
    if match["kind"] == "R":
        if not match["seen"]:
            raise ValueError("the value that the guest saw is missing")
        fields["value"] = digits(match, "seen")
        fields["attrs"] = match["value"] and json.dumps({"hardware_value": f"0x{match['value']}"})
    elif not match["value"]:
        raise ValueError("its value is missing")
    return fields


def _interrupt(line: str) -> Fields | None:
    match = _IRQ.search(line)
    if match is None:
        return None
    return {
        "before": Ignored(0, match.start()),
        "kind": "irq",
        "device": match["device"].strip(),
        "name": match["device"].strip(),
        "value": digits(match, "number", 10),
        "note": note_of(line[match.end() :]),
    }
