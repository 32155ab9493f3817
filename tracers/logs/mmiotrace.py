"""Linux's mmiotrace. Rests on Documentation/trace/mmiotrace.rst and kernel/trace/trace_mmiotrace.c."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from captures.arrays import factorize
from tracers.logs import ftrace
from tracers.logs.clocks import SECONDS, join_time, time_fields
from tracers.logs.fields import END, HEX, Fields, Ignored, digits, note_of, unreadable, width_of
from tracers.logs.maps import MappedRange, locate
from tracers.logs.reader import LOST, LineReader
from tracers.logs.rows import Rows

__all__ = ["MmiotraceReader", "marker"]

_KINDS = {"R": "read", "W": "write"}
_RECORD = re.compile(
    r"(?<![A-Za-z0-9_])(?:(?:[RW]\s++[0-9]++|MAP|UNMAP|MARK|UNKNOWN)\s++[0-9]++\.[0-9]|PCIDEV\s++[0-9a-f]{4}\s)"
)
_FRAGMENT = re.compile(r"\W*+[RW]\s++[0-9]++(?:\s*+$|\s++[0-9]|.{0,80}\s0x)")
_HEADER = re.compile(r"\W*+(?:VERSION\s++20070824|tracer:\s*+mmiotrace)")
_PLACE = rf"{SECONDS}\s++(?P<map>[0-9]++)\s++0[xX](?P<addr>{HEX})\s++"
_TAIL = rf"\s++0[xX](?P<pc>{HEX})\s++(?P<pid>[0-9]++){END}"
_ACCESS = re.compile(rf"(?P<kind>[RW])\s++(?P<width>[0-9]++)\s++{_PLACE}0[xX](?P<value>{HEX}){_TAIL}")
_MAP = re.compile(rf"MAP\s++{_PLACE}0[xX](?P<virtual>{HEX})\s++0[xX](?P<size>{HEX})\s")
_MARK = re.compile(rf"MARK\s++{SECONDS}(?:\s++|$)(?:Lost\s++(?P<lost>[0-9]++)\s++events\.)?")
_UNMAP = re.compile(rf"UNMAP\s++{SECONDS}\s++(?P<map>[0-9]++)")
_PCIDEV = re.compile(r"PCIDEV\s++(?P<words>[0-9a-f]{4}(?:\s++[0-9a-fA-F]{1,16}\b){16}(?:\s++[A-Za-z][\w-]*+)?)")
_MAPS_KEPT = 10_000
_UNKNOWN_MAP = MappedRange(0, 0)


class MmiotraceReader(LineReader):
    """A device is a PCI BAR where `PCIDEV` lines tell, and otherwise a mapping, named by its physical address."""

    name = "mmiotrace"
    clock = ftrace.CLOCK
    keywords = ("R 0", "W 0", "MAP 0", "MARK", "UNKNOWN", "PCIDEV", "VERSION", "mmiotrace", *ftrace.LOSS_KEYWORDS)

    def __init__(self, maps: Sequence[MappedRange] = ()) -> None:
        super().__init__(maps)
        self._mappings: dict[int, MappedRange] = {}
        self._bars: dict[int, MappedRange] = {}
        self._functions: dict[str, dict[str, Any]] = {}
        self._maps: list[dict[str, Any]] = []
        self._open_maps: dict[int, dict[str, Any]] = {}
        self._map_count = 0

    def parse(self, line: str) -> Fields | None:
        record = _RECORD.search(line)
        if record is None:
            if _FRAGMENT.match(line):
                return unreadable("it is incomplete or damaged")
            return {"kind": "header"} if _HEADER.match(line) else ftrace.loss(line)
        at = record.start()
        if match := _ACCESS.match(line, at):
            if _ACCESS.search(line, match.end(), match.end() + 500):
                return unreadable("two accesses ran together")
            return _placed(match) | {
                "kind": _KINDS[match["kind"]],
                "width": width_of(match["width"]),
                "value": digits(match, "value"),
                # The pc is 0 unless the tracer was asked for it.
                "pc": digits(match, "pc") if len(match["pc"]) > 1 else int(match["pc"], 16) or None,
                "pid": Ignored(*match.span("pid")),
                "note": note_of(line[match.end() :]),
            }
        if match := _MAP.match(line, at):
            return _placed(match) | {
                "kind": "map",
                "size": digits(match, "size"),
                "at": Ignored(*match.span("virtual"), 16),
            }
        if mark := marker(line, at):
            return mark
        if match := _PCIDEV.match(line, at):
            return {"kind": "pcidev", "name": match["words"]}
        if line.startswith("UNMAP", at):
            return {"kind": "unmap", "all": Ignored(0, len(line)), "map": digits(_UNMAP.match(line, at), "map", 10)}
        if line.startswith("UNKNOWN", at):
            return unreadable("the kernel could not decode the instruction that made this access")
        return unreadable("it is incomplete or damaged")

    def refine(self, rows: Rows) -> None:
        join_time(rows)
        kind = rows.text("kind")
        start = 0
        for row, number, addr, size in rows.each(kind.among("map"), "map", "addr", "size"):
            if number in self._mappings:  # Logs of two boots, joined.
                self._name_mappings(rows, slice(start, row))
                start = row
            self._mappings[number] = MappedRange(addr, size, f"map@{addr:#x}")
        self._name_mappings(rows, slice(start, None))
        for _, description in rows.each(kind.among("pcidev"), "name"):
            function = _function(description)
            self._functions[function["slot"]] = function
            for bar in function["bars"]:
                if bar["space"] == "memory" and bar["addr"]:
                    self._bars[bar["addr"]] = MappedRange(bar["addr"], bar["size"], f"{function['slot']}:{bar['name']}")
        if self._bars:
            self._name_bars(rows)
        self._keep_maps(rows)

    def details(self) -> dict[str, Any]:
        pci = {"functions": list(self._functions.values()), "maps": self._maps, "map_count": self._map_count}
        return super().details() | ({"pci": pci} if self._functions or self._maps else {})

    def _keep_maps(self, rows: Rows) -> None:
        wanted, columns = rows.text("kind").among("map", "unmap"), ("kind", "line", "map", "addr", "size", "device")
        for _, kind, line, number, addr, size, device in rows.each(wanted, *columns):
            if kind == "map":
                self._map_count += 1
            if (kept := self._open_maps.pop(number, None)) and kind == "unmap":
                kept["unmap_line"] = line
            elif kind == "map" and len(self._maps) < _MAPS_KEPT:
                self._maps.append({"line": line, "addr": addr, "size": size, "device": device, "unmap_line": None})
                self._open_maps[number] = self._maps[-1]

    def _name_mappings(self, rows: Rows, part: slice) -> None:
        which, numbers = factorize(rows.number("map").values[part])
        found = [self._mappings.get(number, _UNKNOWN_MAP) for number in numbers.tolist()]
        if not any(mapping.size for mapping in found):
            return
        addr, device, offset = rows.number("addr"), rows.text("device"), rows.number("offset")
        offset.values[part] = addr.values[part] - np.array([mapping.start for mapping in found], np.uint64).take(which)
        inside = offset.values[part] < np.array([mapping.size for mapping in found], np.uint64).take(which)
        offset.valid[part] = inside = inside & addr.valid[part]
        codes = np.array([device.code(mapping.device) if mapping.device else -1 for mapping in found], np.int32)
        device.codes[part] = np.where(inside, codes.take(which), -1)

    def _name_bars(self, rows: Rows) -> None:
        bars = sorted(self._bars.values(), key=lambda bar: bar.start)
        at, which, offset = locate(bars, rows.number("addr"))
        device = rows.text("device")
        device.codes[at] = np.array([device.code(str(bar.device)) for bar in bars], np.int32)[which]
        rows.number("offset").put(at, offset)


def marker(line: str, at: int = 0) -> Fields | None:
    """The fields of a `MARK` line: the user's, or the kernel's about lost events."""
    match = _MARK.match(line, at)
    if match is None:
        return None
    if match["lost"]:
        return {"kind": LOST, "value": digits(match, "lost", 10)}
    return time_fields(match) | {"kind": "mark", "name": line[match.end() :].strip()}


def _placed(match: re.Match[str]) -> Fields:
    place: Fields = {
        "before": Ignored(0, match.start()),
        "map": digits(match, "map", 10),
        "addr": digits(match, "addr"),
    }
    return place | time_fields(match)


def _function(description: str) -> dict[str, Any]:
    """A `PCIDEV` line: slot, ids, interrupt, seven starts with flags in their low bits, seven sizes, and any driver."""
    words = description.split()
    slot, ids, irq, *numbers = (int(word, 16) for word in words[:17])
    bars = []
    for index, (start, size) in enumerate(zip(numbers[:7], numbers[7:], strict=True)):
        is_io = index < 6 and start & 1
        if size:
            name, addr = "rom" if index == 6 else f"bar{index}", start & ~(3 if is_io else 15)
            bars.append({"name": name, "space": "io" if is_io else "memory", "addr": addr, "size": size})
    return {
        "slot": f"{slot >> 8:02x}:{slot >> 3 & 31:02x}.{slot & 7}",
        "id": f"{ids >> 16:04x}:{ids & 0xFFFF:04x}",
        "irq": irq,
        "driver": words[17] if len(words) > 17 else None,
        "bars": bars,
    }
