"""Which device and register an access goes to."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import NamedTuple

from decoders.mmio.pci import Mapping
from decoders.mmio.regions import Regions, is_nameless
from decoders.words import Word, WordField, decode_word
from register_db import Chip, Database, Layout, Placed, Value
from register_db.model.chips import UNKNOWN_CHIP
from register_db.model.definitions import STATUSES, UNBOUNDED, Device, Instance, plain_region
from register_db.model.queues import addresses_of

__all__ = ["UNKNOWN_DEVICE", "AddressMap", "Target", "Window"]

UNKNOWN_DEVICE = "unknown"

_REACH = 7
"""A word has up to 8 bytes, so it can meet one that starts this far to either side."""
_INDEXED = re.compile(r"([^\[\]]+)((?:\[[\d, ]{1,40}\])*)")


class Window(NamedTuple):
    """One instance of a device, at its physical addresses."""

    name: str
    device: str
    base: int
    size: int
    is_of_chip: bool = True
    """False if it holds whatever the chip, and so says nothing of which that is."""
    claims: str = "any"


@dataclass(frozen=True, eq=False)
class Target:
    """A place that accesses go to. `offset` counts in `space`; it is the address where no base is known."""

    device: str
    space: str
    offset: int | None
    label: str
    """The register's name, or else the device and offset."""
    register: Placed | None = None
    layout: Layout | None = None
    written: "Target | None" = None
    """What writes go to, where that is not what reads go to."""
    is_pooled: bool = False
    """Whether it stands for many places that have no name. It then has no offset, and `at` gives each place."""

    def of_kind(self, kind: str) -> "Target":
        """The target of a `read` or of a `write` to this place."""
        return self.written if kind == "write" and self.written else self

    def at(self, offset: int) -> "Target":
        """One place of a pooled target. Any other target is its own only place."""
        if not self.is_pooled:
            return self
        return Target(self.device, self.space, offset, f"{self.label}{offset:#x}", None, self.layout)

    @property
    def status(self) -> str | None:
        """How sure the register's name is; None if the database has none."""
        return self.register.place.status if self.register else None

    @property
    def block(self) -> str:
        """The register's block, or else the device."""
        return self.register.field.block if self.register else self.device

    def word(self, value: int, width: int | None) -> Word:
        """The value of an access, which is taken to have 4 bytes if its width isn't known."""
        if self.layout and self.offset is not None:
            return decode_word(self.layout, self.offset, value, width or 4)
        return Word(value, "" if self.offset is None else self.space, self.offset or 0, 8 * (width or 4))

    def fields(self, width: int | None) -> Sequence[WordField]:
        """The fields that lie wholly inside an access."""
        return self.word(0, width).fields

    def named_mask(self, width: int | None) -> int:
        """The bits of an access that belong to a field."""
        return self.word(0, width).named

    def decode(self, value: int, width: int | None) -> list[tuple[Placed, Value]]:
        """The natural value of each field of an access."""
        return self.word(value, width).values


class AddressMap:
    """The devices of one chip, found by address or by the name that a log gives a region."""

    def __init__(self, db: Database, chip: Chip, regions: Regions | None = None) -> None:
        self.regions = regions
        self.db = db
        self.chip = chip
        copies = [(device, copy) for device in db.devices.values() for copy in self._instances(device)]
        self._inner = sorted(((device, copy) for device, copy in copies if copy.within), key=lambda pair: pair[1].size)
        windows = [
            Window(copy.name, device.name, copy.base, copy.size, not UNKNOWN_CHIP.within(copy.chips), copy.claims)
            for device, copy in copies
            if copy.base is not None
        ]
        self.windows = sorted(windows, key=lambda window: window.size)
        self._regions: dict[str, tuple[str, Device]] = {}
        for device in db.devices.values():
            outer = [copy.name for copy in device.instances if not copy.within]
            self._regions |= {plain_region(name): (device.name, device) for name in (device.name, *device.regions)}
            self._regions |= {plain_region(name): (name, device) for name in outer}
        self._addresses_of = cache(self._find_addresses)

    def _instances(self, device: Device) -> list[Instance]:
        agreed: dict[tuple[object, ...], list[Instance]] = {}
        for copy in device.instances:
            if copy.status != "rejected" and copy.chips & self.chip.keys:
                agreed.setdefault((copy.name, copy.base, copy.within, copy.offset), []).append(copy)
        return [
            min(same, key=lambda copy: copy.size)
            for same in agreed.values()
            if self.chip.within(frozenset().union(*(copy.chips for copy in same)))
        ]

    def window_at(self, addr: int, region: str | None = None) -> Window | None:
        """The smallest instance with a base of its own around an address, that a log's region there can be."""
        around = (window for window in self.windows if 0 <= addr - window.base < window.size)
        return next((window for window in around if self._claims(window, region, addr)), None)

    def _claims(self, window: Window, region: str | None, addr: int) -> bool:
        if (window.is_of_chip and window.claims != "own") or region is None or is_nameless(region):
            return True
        bar = self.bar_at(region, addr)
        known = self.device_named(region) or (self.device_named(bar.name) if bar else None)
        if known and known.name == window.device:
            return True
        # Each boot hands out the addresses of BARs afresh, so there an address alone says nothing.
        if window.claims == "any":
            return not (bar and known)
        return window.claims == "fixed" and not bar and not known

    def bar_at(self, region: str, addr: int) -> Mapping | None:
        """The PCI BAR that an access to a log's region lies in."""
        bars = self.regions.bars_of(region) if self.regions else ()
        return next((bar for bar in bars if 0 <= addr - bar.base < bar.size), None)

    def device_named(self, region: str) -> Device | None:
        """The device that a log's name for a region stands for."""
        return self._regions.get(plain_region(region), (None, None))[1]

    def instance_named(self, region: str) -> str:
        """What we call a region of a log: its device's instance, or else as the log does."""
        return self._regions.get(plain_region(region), (region, None))[0]

    def locate(self, region: str | None, addr: int | None, offset: int | None, name: str | None = None) -> Target:
        """Resolve what a capture says of an access. `Target.of_kind` then tells a write from a read."""
        if known := self._in_device(region, addr, offset, name):
            return self._inside(*known, name)
        shown = region or UNKNOWN_DEVICE
        if offset is not None and region is not None:
            return Target(shown, shown, offset, name or f"{shown}+{offset:#x}")
        if region is not None and addr is not None and (bar := self.bar_at(region, addr)):
            return Target(shown, bar.name, addr - bar.base, name or f"{bar.name}+{addr - bar.base:#x}")
        where = offset if addr is None else addr
        return Target(shown, shown, where, name or (shown if where is None else f"{shown}@{where:#x}"))

    def room(self, region: str | None, addr: int | None, offset: int | None) -> int:
        """For how many bytes from a place on nothing has a name, and only the offset changes. It may be 0."""
        rooms = [UNBOUNDED]
        if addr is not None:
            bars = self.regions.bars_of(region) if self.regions and region else ()
            edges = sorted((*self._edges, *(edge for bar in bars for edge in (bar.base, bar.base + bar.size))))
            rooms += [edge - addr for edge in edges[bisect_right(edges, addr) :][:1]]
        if known := self._in_device(region, addr, offset, None):
            _, space, at = known
            inner = (copy for _, copy in self._inner if copy.within == space)
            edges = [self.db.devices[space].size, *(e for c in inner for e in (c.offset, c.offset + c.size))]
            rooms += [edge - at for edge in edges if edge > at]
            target = self._inside(*known, None)
            named = self._addresses_of(target.space)
            # A device may be named by absolute addresses too.
            for start in {target.offset or 0, at if addr is None else addr}:
                rooms += [max(a - _REACH - start, 0) for a in named[bisect_left(named, start - _REACH) :][:1]]
        return 0 if addr is None and offset is None else min(rooms)

    @cached_property
    def _edges(self) -> set[int]:
        return {edge for window in self.windows for edge in (window.base, window.base + window.size)}

    def _in_device(
        self, region: str | None, addr: int | None, offset: int | None, name: str | None
    ) -> tuple[str, str, int] | None:
        """The instance, the device and the offset, if the database has a device there."""
        if addr is not None and (window := self.window_at(addr, region)):
            return window.name, window.device, addr - window.base
        if region is None:
            return None
        bar = self.bar_at(region, addr) if offset is None and addr is not None else None
        known = self._regions.get(plain_region(region))
        is_whole_bar = bar is not None and (known is None or bar.name == region)
        if (known := known or (self._regions.get(plain_region(bar.name)) if bar else None)) is None:
            return None
        instance, device = known
        if offset is None and addr is not None:
            offset = self._offset_in(device, region, addr, bar, is_whole_bar)
        elif offset is None and name is not None:
            offset = self._offset_of(device, name)
        return (instance, device.name, offset) if offset is not None and offset < device.size else None

    def _offset_in(self, device: Device, region: str, addr: int, bar: Mapping | None, is_whole_bar: bool) -> int:
        """For an access that the log gives only by its address."""
        is_measured = device.size.bit_count() == 1 and all(copy.claims == "any" for copy in device.instances)
        if device.size != UNBOUNDED and is_measured and not is_whole_bar:
            return addr % device.size  # buses align a device to its size
        start = bar.base if bar else self.regions.start_of(region) if self.regions else 0
        if device.size != UNBOUNDED:
            return addr - start
        # Without a size, its registers may be named by offsets, by absolute addresses, or some by each.
        named = self._addresses_of(device.name)
        is_named_here = bisect_left(named, addr - _REACH) < bisect_right(named, addr)
        has_offsets = named[0] < start if named else bar is not None
        return addr - start if has_offsets and not is_named_here else addr

    def _find_addresses(self, space: str) -> list[int]:
        queues = (queue for queue in self.db.queues.values() if queue.space == space and queue.status != "rejected")
        of_queues = (
            address for queue in queues for address in addresses_of(queue.transport) if isinstance(address, int)
        )
        return sorted({*self.db.layout(space, self.chip).addresses, *of_queues})

    def _inside(self, instance: str, space: str, offset: int, name: str | None) -> Target:
        for device, copy in self._inner:
            if copy.within == space and 0 <= offset - copy.offset < copy.size:
                instance, space, offset = f"{instance}.{copy.name}", device.name, offset - copy.offset
                break
        layout = self.db.layout(space, self.chip)
        read = _target(instance, offset, name, layout.seen_by("read"))
        if read.layout is layout:
            return read
        written = _target(instance, offset, name, layout.seen_by("write"))
        is_same = written.register is read.register and written.fields(8) == read.fields(8)
        return read if is_same else replace(read, written=written)

    def _offset_of(self, device: Device, name: str) -> int | None:
        match = _INDEXED.fullmatch(name)
        if match is None:
            return None
        index = tuple(map(int, re.findall(r"\d+", match[2])))
        found = [
            register
            for register in self.db.layout(device.name, self.chip).registers.values()
            if register.index == index
            and (match[1] in register.field.log_names or match[1].lower() == register.field.name.partition(".")[2])
        ]
        return min(found, key=lambda placed: STATUSES.index(placed.place.status)).addr if found else None


def _target(instance: str, offset: int, name: str | None, layout: Layout) -> Target:
    space = layout.space
    for back in range(_REACH + 1):
        register = layout.register_at(offset - back)
        if register and 8 * back < register.place.width:
            return Target(instance, space, offset, register.name + (f"+{back}" if back else ""), register, layout)
    fields = layout.fields_at(offset)
    if len(fields) == 1:
        return Target(instance, space, offset, fields[0].name, fields[0], layout)
    return Target(instance, space, offset, name or f"{instance}+{offset:#x}", None, layout)
