"""Which device and register an access goes to."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from decoders.words import Word, WordField, decode_word
from register_db import Chip, Database, Layout, Placed, Value
from register_db.model.definitions import STATUSES, Device, Instance, plain_region

__all__ = ["UNKNOWN_DEVICE", "AddressMap", "Target", "Window"]

UNKNOWN_DEVICE = "unknown"

_INDEXED = re.compile(r"([^\[\]]+)((?:\[[\d, ]{1,40}\])*)")


class Window(NamedTuple):
    """One instance of a device, at its physical addresses."""

    name: str
    device: str
    base: int
    size: int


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

    def __init__(self, db: Database, chip: Chip) -> None:
        self.db = db
        self.chip = chip
        copies = [(device, copy) for device in db.devices.values() for copy in self._instances(device)]
        self._inner = sorted(((device, copy) for device, copy in copies if copy.within), key=lambda pair: pair[1].size)
        windows = [
            Window(copy.name, device.name, copy.base, copy.size) for device, copy in copies if copy.base is not None
        ]
        self.windows = sorted(windows, key=lambda window: window.size)
        self._regions: dict[str, tuple[str, Device]] = {}
        for device in db.devices.values():
            outer = [copy.name for copy in device.instances if not copy.within]
            self._regions |= {plain_region(name): (device.name, device) for name in (device.name, *device.regions)}
            self._regions |= {plain_region(name): (name, device) for name in outer}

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

    def window_at(self, addr: int) -> Window | None:
        """The smallest instance with a base of its own around an address."""
        return next((window for window in self.windows if 0 <= addr - window.base < window.size), None)

    def device_named(self, region: str) -> Device | None:
        """The device that a log's name for a region stands for."""
        return self._regions.get(plain_region(region), (None, None))[1]

    def instance_named(self, region: str) -> str:
        """What we call a region of a log: its device's instance, or else as the log does."""
        return self._regions.get(plain_region(region), (region, None))[0]

    def locate(self, region: str | None, addr: int | None, offset: int | None, name: str | None = None) -> Target:
        """Resolve what a capture says of an access."""
        if addr is not None and (window := self.window_at(addr)):
            return self._inside(window.name, window.device, addr - window.base, name)
        if region is not None and plain_region(region) in self._regions:
            instance, device = self._regions[plain_region(region)]
            if offset is None and addr is not None and device.size.bit_count() == 1:
                offset = addr % device.size  # buses align a device to its size
            elif offset is None and addr is None and name is not None:
                offset = self._offset_of(device, name)
            if offset is not None and offset < device.size:
                return self._inside(instance, device.name, offset, name)
        shown = region or UNKNOWN_DEVICE
        if offset is not None and region is not None:
            return Target(shown, shown, offset, name or f"{shown}+{offset:#x}")
        where = offset if addr is None else addr
        return Target(shown, shown, where, name or (shown if where is None else f"{shown}@{where:#x}"))

    def _inside(self, instance: str, space: str, offset: int, name: str | None) -> Target:
        for device, copy in self._inner:
            if copy.within == space and 0 <= offset - copy.offset < copy.size:
                instance, space, offset = f"{instance}.{copy.name}", device.name, offset - copy.offset
                break
        layout = self.db.layout(space, self.chip)
        for back in range(8):
            register = layout.register_at(offset - back)
            if register and 8 * back < register.place.width:
                return Target(instance, space, offset, register.name + (f"+{back}" if back else ""), register, layout)
        fields = layout.fields_at(offset)
        if len(fields) == 1:
            return Target(instance, space, offset, fields[0].name, fields[0], layout)
        return Target(instance, space, offset, name or f"{instance}+{offset:#x}", None, layout)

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
