"""m1n1's hypervisor, from its console or its `-l` file.

Rests on proxyclient/m1n1/trace/__init__.py and hv/__init__.py, in every form that their history shows.
"""

import json
import re

from captures.events import PIECE
from tracers.logs.fields import END, HEX, Fields, Ignored, digits, note_of, unreadable, width_of
from tracers.logs.reader import LineReader
from tracers.logs.rows import Rows

__all__ = ["M1n1Reader"]

_KINDS = {"R": "read", "W": "write"}
_START = re.compile(
    r"MMIO:\s*+(?:[RW](?![A-Za-z])|$)|(?:PMGR|CPUSTART|CPU\s++STATE|RVBAR)\s++[RW](?:\s++[0-9a-fA-F]|\s*$)"
)
_PREFIX = re.compile(
    rf"(?=\[)(?:\[0x(?P<ticks>{HEX})\]\s*+(?=\[))?(?:\[cpu\s*+(?P<cpu>[0-9]++)\]\s*+)?"
    rf"(?:\[(?:0x(?P<pc>{HEX})|(?P<tracer>[A-Za-z_][^\s\[\]]*+))\]\s*+)?$"
)
_NESTED = r"(?:[^()]|\([^()]*+\))*+"
_ACCESS = re.compile(
    rf"MMIO:\s*+(?P<kind>[RW])(?:\.(?P<width>[0-9]++))?\s*+(?P<piece>\+)?\s*+"
    rf"(?:0[xX](?P<addr>{HEX})\s*+(?:\((?P<device>[^,]*+),\s*+offset\s*+(?:0[xX](?P<offset>{HEX})|-0[xX]{HEX})\s*+\))?"
    rf"|(?P<name>[A-Za-z_][\w.]*+)(?P<index>\[\(?[0-9][0-9,\s]*+\)?\])?)"
    rf"\s*+=\s*+0[xX](?P<value>{HEX}){END}(?(name)(?:\s*+\((?:\w++=(?:[^()]|\({_NESTED}\))*+)?\))?)"
)
_GUARDED = re.compile(
    rf"(?P<guard>\w+)(?:\s++STATE)?\s++(?P<kind>[RW])\s++(?P<base>{HEX})\+(?P<offset>{HEX}):(?P<bits>[0-9]++)"
    rf"(?:\s*+=\s*+0x(?P<value>{HEX}))?(?:\s*+->\s*+0x(?P<seen>{HEX}))?{END}(?::\s*+Dangerous\s++write)?"
)
_IRQ = re.compile(r"(?<![A-Za-z_])IRQ:\s++(?P<device>[^:]{1,100}):\s++(?P<number>[0-9]++)(?=\s*+(?:$|[#/;<*\"'`(]))")


class M1n1Reader(LineReader):
    """Accesses, guarded registers and interrupts. The `p.write32(...)` echoes of a `-l` file are other lines."""

    name = "m1n1"
    clock = "the target's CNTPCT_EL0, taken to tick at 24 MHz"
    keywords = ("MMIO:", "PMGR", "CPUSTART", "CPU STATE", "RVBAR", "IRQ:")

    def parse(self, line: str) -> Fields | None:
        start = _START.search(line)
        if start is None:
            return _interrupt(line)
        at = start.start()
        match = (_ACCESS if line.startswith("MMIO", at) else _GUARDED).match(line, at)
        if match is None:
            return unreadable("it is incomplete or damaged")
        if _ACCESS.search(line, match.end(), match.end() + 500):
            return unreadable("two accesses ran together")
        prefix = _PREFIX.search(line, max(0, at - 300), at)
        fields: Fields = {
            "before": Ignored(0, prefix.start() if prefix else at),
            "kind": _KINDS[match["kind"]],
            "ticks": digits(prefix, "ticks"),
            "cpu": digits(prefix, "cpu", 10),
            "pc": digits(prefix, "pc"),
            "value": digits(match, "value"),
            "note": note_of(line[match.end() :]),
        }
        if match.re is _GUARDED:
            return fields | _guarded(match)
        if match["name"] and line[match.end() :].lstrip().startswith("(") and ")" not in line[match.end() :]:
            fields["note"] = None  # A list of fields that was cut off.
        tracer = prefix and prefix["tracer"]
        device = (match["device"] or "").strip() or (tracer.rpartition("@")[2] if tracer else "")
        known = device not in ("", "unknown")
        return fields | {
            "device": device if known else None,
            "addr": digits(match, "addr"),
            "offset": digits(match, "offset") if known or not match["offset"] else Ignored(*match.span("offset"), 16),
            "width": match["width"] and width_of(match["width"]),
            "name": match["name"] and match["name"] + _indices(match["index"]),
            "flags": PIECE if match["piece"] else None,
            "decoded": Ignored(match.end("value"), match.end(), 16),
        }

    def refine(self, rows: Rows) -> None:
        rows.trim_values()  # m1n1 prints all 64 bits of a SIMD register, however few of them were stored.
        if ticks := rows.numbers.get("ticks"):
            ticks.valid &= ticks.values < 2**56
            ticks.values *= 125
            ticks.values //= 3
            rows.numbers["time_ns"] = ticks


def _indices(text: str | None) -> str:
    """`[(2, 0)]`, as m1n1 prints an element of an array of arrays, is `[2][0]`."""
    return "".join(f"[{number}]" for number in re.findall("[0-9]+", text or ""))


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
