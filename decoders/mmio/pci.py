"""PCI functions and their BARs, from configuration accesses or from what a log says of them."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from captures.arrays import text_codes, to_numpy
from captures.store import Capture

__all__ = ["CONFIGURATION", "Bar", "Bus", "Function", "Mapping", "find_bars", "find_functions"]

# QEMU's names for the memory-mapped configuration space, and for the ports 0xcf8 and 0xcfc.
_ECAM, _PORT_INDEX, _PORT_DATA = CONFIGURATION = ("pcie-mmcfg-mmio", "pci-conf-idx", "pci-conf-data")
_INTERRUPT_TABLES = ("msix-table", "msix-pba")
_FIRST_BAR, _BAR_COUNT, _BRIDGE_BAR_COUNT = 0x10, 6, 2
_PORT_WINDOWS = (0, 0x3EFF_0000, 0x0300_0000)  # on a PC, and on the Arm and RISC-V `virt` boards
_ALL_ONES = 0xFFFF_FFFF


@dataclass(eq=False)
class Bar:
    """One range of a function. `bases` has each address that it was given, and `regions` the log's names inside it."""

    name: str
    is_io: bool
    size: int | None = None
    bases: list[int] = field(default_factory=list)
    regions: dict[str, set[int]] = field(default_factory=dict)
    """Each with the addresses at which the BAR started while the region was used."""
    device: str = ""
    """The name of its one region, or else the function's ids and the BAR, as in `1b36:000d:bar0`."""

    def place(self, base: int) -> None:
        """Note an address that it was given; 0 is none."""
        if base and base not in self.bases:
            self.bases.append(base)


class Mapping(NamedTuple):
    """A BAR at one base, with the log's names for the regions that were used there."""

    name: str
    base: int
    size: int
    regions: tuple[str, ...]


@dataclass(eq=False)
class Function:
    """A PCI function. What the trace doesn't show is None."""

    slot: str
    id: str | None = None
    class_code: int | None = None
    driver: str | None = None
    bars: list[Bar] = field(default_factory=list)


class _Header:
    """One function's configuration header, as far as the accesses so far show it."""

    def __init__(self, slot: str) -> None:
        self.slot = slot
        self._bytes: dict[int, int] = {}
        self._words: dict[int, int] = {}
        self._masks: dict[int, int] = {}
        self._probing: set[int] = set()
        self._bars: dict[int, Bar] = {}

    def access(self, is_write: bool, register: int, width: int, value: int) -> None:
        index = (register - _FIRST_BAR) // 4
        if not 0 <= index < _BAR_COUNT:
            if not is_write and register < _FIRST_BAR:
                self._bytes |= {register + at: value >> 8 * at & 0xFF for at in range(width)}
        elif width == 4 and is_write and value | 0xF == _ALL_ONES:
            self._probing.add(index)
        elif width == 4 and not is_write and index in self._probing:
            self._masks[index] = value
        elif width == 4:
            self._probing.discard(index)
            self._words[index] = value

    def _number(self, start: int, size: int) -> int | None:
        places = range(start, start + size)
        known = all(at in self._bytes for at in places)
        return int.from_bytes(bytes(self._bytes[at] for at in places), "little") if known else None

    def placed(self) -> Iterator[tuple[Bar, int]]:
        """Each BAR that exists, with its base now; 0 if it has none."""
        count = _BRIDGE_BAR_COUNT if self._bytes.get(0xE, 0) & 0x7F else _BAR_COUNT
        indexes = iter(range(count))
        for index in indexes:
            flags = self._masks.get(index, self._words.get(index, 0))
            base, mask, is_io = self._words.get(index, 0), self._masks.get(index, 0), bool(flags & 1)
            if flags & 7 == 4:  # 64 bits wide
                upper = next(indexes, -1)
                base, mask = base | self._words.get(upper, 0) << 32, mask | self._masks.get(upper, 0) << 32
            base, mask = (word & ~(3 if is_io else 15) for word in (base, mask))
            if mask or (base and index not in self._masks):
                bar = self._bars.setdefault(index, Bar(f"bar{index}", is_io))
                bar.size = mask & -mask or None
                yield bar, base

    def function(self) -> Function | None:
        vendor, device = self._number(0, 2), self._number(2, 2)
        for bar, base in self.placed():
            bar.place(base)
        bars = [bar for bar, _ in self.placed()]
        if vendor in (0, 0xFFFF) or (vendor is None and not bars):
            return None
        ids = None if vendor is None or device is None else f"{vendor:04x}:{device:04x}"
        kind = self._number(0xA, 2)
        return Function(self.slot, ids, None if kind is None else kind << 8 | self._bytes.get(9, 0), None, bars)


class Bus:
    """Follows a QEMU guest's configuration accesses, and notes which regions it then finds in each BAR."""

    def __init__(self) -> None:
        self.headers: dict[int, _Header] = {}
        self.seen: set[str | None] = {None}
        """The regions that have been looked for since a BAR last moved."""
        self._ecam: int | None = None
        self._selected = 0
        self._placed: list[tuple[Bar, int]] | None = None

    def read(self, batch: pa.RecordBatch) -> None:
        """Follow some events."""
        (regions, names), (kinds, kind_names) = text_codes(batch["device"]), text_codes(batch["kind"])
        addrs, has_addr = to_numpy(batch["addr"])
        values, has_value = to_numpy(batch["value"])
        widths = to_numpy(batch["width"])[0]
        is_setup = np.array([name in CONFIGURATION for name in names])[regions]
        rows = np.flatnonzero(has_addr)
        # Between two configuration accesses, one access to each page of a region is enough to place it.
        stretches = np.cumsum(is_setup)[rows] * len(names) + regions[rows]
        pages = stretches << 24 | (addrs[rows] >> 12 & 0xFF_FFFF).astype(np.int64)
        for row in np.sort(rows[np.unique(pages, return_index=True)[1]]).tolist():
            name, addr = names[regions[row]], int(addrs[row])
            if name is not None and not is_setup[row]:
                self.place(name, addr)
            elif is_setup[row] and has_value[row]:
                self.configure(name, kind_names[kinds[row]] == "write", addr, int(widths[row]), int(values[row]))

    def configure(self, region: str, is_write: bool, addr: int, width: int, value: int) -> None:
        """Follow an access to one of the `CONFIGURATION` regions."""
        if region == _PORT_INDEX:
            self._selected = value if is_write and width == 4 else self._selected
            return
        if region == _PORT_DATA:
            number, register = self._selected >> 8 & 0xFFFF, self._selected & 0xFC | addr & 3
        else:
            self._ecam = addr & ~0xFFFFF if self._ecam is None else self._ecam  # a scan starts on bus 0
            number, register = addr - self._ecam >> 12 & 0xFFFF, addr & 0xFFF
        if number not in self.headers:
            self.headers[number] = _Header(f"{number >> 8:02x}:{number >> 3 & 31:02x}.{number & 7}")
        self.headers[number].access(is_write, register, width, value)
        if 0 <= register - _FIRST_BAR < 4 * _BAR_COUNT:
            self.seen, self._placed = {None}, None

    def functions(self) -> list[Function]:
        """Those seen so far, in order of their slots."""
        return [function for _, header in sorted(self.headers.items()) if (function := header.function())]

    def place(self, region: str, addr: int) -> None:
        """Note an access to any other region."""
        self.seen.add(region)
        if self._placed is None:
            self._placed = [(bar, base) for each in self.headers.values() for bar, base in each.placed() if base]
        for bar, base in self._placed:
            for window in _PORT_WINDOWS if bar.is_io else (0,):
                if 0 <= addr - window - base < (bar.size or 0):
                    bar.place(base)
                    bar.regions.setdefault(region, set()).add(window + base)
                    return


def _from_accesses(capture: Capture) -> list[Function]:
    bus = Bus()
    for group in range(capture.group_count):
        low, high = capture.bounds(group, "device") or (min(CONFIGURATION), max(CONFIGURATION))
        if bus.headers or any(low <= name <= high for name in CONFIGURATION):
            names = set(text_codes(capture.read_group(group, ["device"])["device"])[1])
            if names.intersection(CONFIGURATION) or (bus.headers and names - bus.seen):
                bus.read(capture.read_group(group, ["kind", "device", "addr", "width", "value"]))
    functions = bus.functions()
    taken: Counter[str] = Counter()
    for function in functions:
        for bar in function.bars:
            own = [name for name in bar.regions if name not in _INTERRUPT_TABLES] or list(bar.regions)
            name = own[0] if len(own) == 1 else f"{function.id or function.slot}:{bar.name}"
            taken[name] += 1
            bar.device = name if taken[name] == 1 else f"{name}#{taken[name]}"
    return functions


def _from_details(told: dict[str, Any]) -> Function:
    function = Function(told["slot"], told["id"], told.get("class_code"), told.get("driver"))
    for bar in told["bars"]:
        device, bases = bar.get("device", f"{function.slot}:{bar['name']}"), [bar["addr"]] if bar["addr"] else []
        function.bars.append(Bar(bar["name"], bar["space"] == "io", bar["size"], bases, {}, device))
    return function


def find_functions(capture: Capture) -> list[Function]:
    """The functions that a capture shows, in order of their slots."""
    told = [_from_details(each) for each in capture.info.details.get("pci", {}).get("functions", ())]
    return told or (_from_accesses(capture) if "qemu" in capture.info.source.lower() else [])


def find_bars(functions: Iterable[Function]) -> list[Mapping]:
    """Where the BARs lie whose accesses a log gives by address alone. An access needs one's region and range."""
    regions: dict[tuple[str, int, int], dict[str, None]] = {}
    for bar in (bar for function in functions for bar in function.bars):
        for region, bases in bar.regions.items():
            for base in sorted(bases):
                regions.setdefault((bar.device, base, bar.size or 0), {})[region] = None
    return [Mapping(*where, tuple(names)) for where, names in regions.items()]
