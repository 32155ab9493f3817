"""The declared rings of a guest's devices, followed from its writes to their registers."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

from captures.errors import InputError
from decoders.messages.formats import byte_range, message_format
from decoders.mmio.address_map import AddressMap, Target
from register_db import Chip, Database, Layout, Placed
from register_db.model.queues import Queue, Ring
from tracers.qemu.live_regions import LiveRegions

__all__ = ["MAX_RING_BYTES", "Entries", "Rings"]

MAX_RING_BYTES = 4 << 20
"""The most that one doorbell has read. NVMe's largest ring is this size."""


class Entries(NamedTuple):
    """New entries that lie together in a ring. `data` is short of `size` where they could not all be read."""

    queue: str
    device: str
    addr: int
    size: int
    data: bytes
    is_unmapped: bool
    attrs: dict[str, Any]


@dataclass
class _Live:
    """One ring, as the driver has set it up."""

    base: int
    entries: int
    position: int = 0
    phase: int = 1


@dataclass
class _Device:
    """One device in the guest: the bytes last written to the registers that matter, and its rings."""

    number: int
    written: dict[int, int] = field(default_factory=dict)
    rings: dict[tuple[str, int], _Live] = field(default_factory=dict)


class _Declared:
    """A ring's declaration on one chip."""

    def __init__(self, db: Database, chip: Chip, queue: Queue, ring: Ring) -> None:
        self.name, self.ring = queue.name, ring
        layout = db.layout(queue.space or "", chip)
        names = [name for name in (*ring.base, ring.entries, ring.bytes, ring.number) if isinstance(name, str)]
        self.fields = {name: _placed(db, chip, name) for name in names}
        """Where its base, size and number come from."""
        self.setup = {
            byte
            for placed in self.fields.values()
            if placed.field.space == queue.space
            for byte in range(*byte_range(placed))
        }
        """The bytes of the device's registers among those."""
        self.space = queue.space
        self.is_created = self.fields[ring.base[0]].field.space != queue.space
        """Whether a message gives its address."""
        self.phase = _placed(db, chip, ring.phase) if ring.phase else None
        self.tail = _offset(layout, ring.tail)
        self.head = None if ring.head is None else _offset(layout, ring.head)

    def number_at(self, first: int | None, offset: int) -> int | None:
        """Which of its rings has a register at an offset, given that register's offset in ring 0."""
        if first is None or offset < first:
            return None
        number, rest = divmod(offset - first, self.ring.stride) if self.ring.stride else (0, offset - first)
        if isinstance(self.ring.number, int):
            is_ours = not rest and number == (self.ring.number if self.ring.stride else 0)
            return self.ring.number if is_ours else None
        return None if rest else number

    def set_up(self, device: _Device, message: Mapping[str, Any]) -> None:
        """Start a ring afresh, if the device's registers and this message say all that it needs."""
        values: dict[str | int | None, int | None] = {}
        for name, placed in self.fields.items():
            if placed.field.space != self.space:
                values[name] = None if placed.name not in message else int(message[placed.name])
            elif byte_range(placed)[0] in device.written:
                word = bytes(device.written.get(placed.addr + at, 0) for at in range(8))
                values[name] = int(
                    (placed.raw(int.from_bytes(word, "little")) + placed.place.bias) * placed.place.scale
                )
        ring = self.ring
        base, entries, size, number = (
            it if isinstance(it, int) else values.get(it)
            for it in (ring.base[0], ring.entries, ring.bytes, ring.number)
        )
        entries = entries if size is None else size // ring.entry_size
        if base is None or entries is None or number is None:
            return
        for high in ring.base[1:]:  # a driver with small addresses may never write it
            base += (values.get(high) or 0) << (32 if self.fields[high].place.scale == 1 else 0)
        device.rings[self.name, number] = _Live(base % (1 << 64), entries)


def _placed(db: Database, chip: Chip, name: str) -> Placed:
    # `db.field` would load every space. It is needed only for a name from before a block was renamed.
    home = db.blocks.get(name.partition(".")[0]) or db.field(name.partition("[")[0])
    return _found(db.layout(home.space, chip), name)


def _found(layout: Layout, name: str) -> Placed:
    if (placed := layout.find(name) or layout.registers.get(name)) is None:
        raise LookupError(f"{name} has no place on this chip")
    return placed


def _offset(layout: Layout, address: int | str) -> int:
    return address if isinstance(address, int) else _found(layout, address).addr


class Rings:
    """Takes each write before the device acts on it, and gives the entries that a doorbell hands over."""

    def __init__(self, db: Database, chip: Chip, read: Callable[[int, int], bytes]) -> None:
        self.notices: dict[str, str] = {}
        """The first of each kind of trouble on each queue."""
        self._db, self._chip, self._read = db, chip, read
        self.regions = LiveRegions()
        self._located = lru_cache(maxsize=1 << 14)(AddressMap(db, chip, self.regions).locate)
        self._declared: dict[str, list[_Declared]] = {}
        self._devices: dict[tuple[str, object], _Device] = {}
        for queue in db.queues.values():
            is_here = chip.within(queue.chips)
            if isinstance(queue.transport, Ring) and queue.space and queue.status != "rejected" and is_here:
                try:
                    self._declared.setdefault(queue.space, []).append(_Declared(db, chip, queue, queue.transport))
                except LookupError as error:
                    self._notice(queue.name, "place", f"it is not followed, since {error}; --chip chooses the chip")
        if not any(self._declared.values()):
            raise InputError("--dma follows the rings that the database declares, and it declares none")

    @property
    def names(self) -> list[str]:
        """The queues that are followed."""
        return [declared.name for same in self._declared.values() for declared in same]

    def _locate(self, region: str, addr: int | None, offset: int | None) -> Target:
        if addr is not None and self.regions.see(region, addr):
            self._located.cache_clear()
        return self._located(region, addr, offset)

    def follows(self, region: str, addr: int) -> bool:
        """Whether an address is in a device that has rings."""
        return self._locate(region, addr, None).space in self._declared

    def write(
        self, identity: object, region: str, addr: int | None, offset: int | None, value: int, width: int
    ) -> list[Entries]:
        """Follow a write to a region. `identity` tells devices of one kind apart."""
        target = self._locate(region, addr, offset)
        if target.space not in self._declared or (offset := target.offset) is None:
            return []
        if (device := self._devices.get((target.space, identity))) is None:
            others = sum(space == target.space for space, _ in self._devices)
            device = self._devices[target.space, identity] = _Device(others)
        declarations = self._declared[target.space]
        for declared in declarations:
            if not declared.setup.isdisjoint(range(offset, offset + width)):
                device.written.update((offset + at, value >> 8 * at & 0xFF) for at in range(width))
                if not declared.is_created:
                    declared.set_up(device, {})
            number = declared.number_at(declared.head, offset)
            if number is not None and (live := device.rings.get((declared.name, number))):
                live.position = value
        rung = [(it, number) for it in declarations if (number := it.number_at(it.tail, offset)) is not None]
        for declared, number in rung:
            if live := device.rings.get((declared.name, number)):
                found = list(self._take(declared, live, value, region, number))
                for entries in found:
                    entries.attrs.update({"instance": device.number} if device.number else {})
                    self._create_rings(device, declarations, declared, entries.data)
                return found
        if rung and value:
            why = "the guest was not seen to give its address and size"
            self._notice(rung[0][0].name, "unseen", f"the entries of ring {rung[0][1]} are not recorded: {why}")
        return []

    def _take(self, declared: _Declared, live: _Live, tail: int, region: str, number: int) -> Iterator[Entries]:
        name, entry_size = declared.name, declared.ring.entry_size
        if max(tail, live.position) >= live.entries:
            if max(tail, live.position):
                said = f"entry {max(tail, live.position):,} in a ring of {max(0, live.entries):,}"
                self._notice(name, "index", f"the guest named {said}, so that doorbell's entries are not recorded")
            live.position = live.position if tail >= live.entries else tail
            return
        if live.entries * entry_size > MAX_RING_BYTES:
            cause = f"its size of {live.entries:,} entries is hard to believe"
            self._notice(name, "size", f"{cause}; at most {MAX_RING_BYTES >> 20} MiB are read at a doorbell")
        room = MAX_RING_BYTES - MAX_RING_BYTES % entry_size
        while (first := live.position) != tail:
            stop = tail if tail > first else live.entries
            addr, size = (live.base + first * entry_size) % (1 << 64), (stop - first) * entry_size
            data = self._read(addr, wanted := min(size, room))
            room -= wanted
            if is_unmapped := len(data) < wanted:
                self._notice(name, "unmapped", f"its entries at {addr:#x} are not in the guest's RAM")
                data = data[: len(data) - len(data) % entry_size]
            self._check_phase(declared, live, data)
            live.position = stop % live.entries
            live.phase ^= stop == live.entries
            attrs = {"direction": declared.ring.direction, "ring": number, "slot": first}
            yield Entries(name, region, addr, min(size, (1 << 64) - 1), data, is_unmapped, attrs)

    def _check_phase(self, declared: _Declared, live: _Live, data: bytes) -> None:
        if (phase := declared.phase) is None:
            return
        starts = range(phase.addr, len(data), declared.ring.entry_size)
        phases = [phase.raw(int.from_bytes(data[at : at + 8], "little")) for at in starts]
        if any(found != live.phase for found in phases):
            self._notice(
                declared.name,
                "phase",
                f"{phase.name} is not that of this lap at entry {live.position:,}: "
                "the ring went round with no doorbell, or the driver skipped entries, so some are missing or stale",
            )
            live.phase = phases[-1]

    def _create_rings(self, device: _Device, declarations: list[_Declared], source: _Declared, data: bytes) -> None:
        form = message_format(self._db, self._chip, source.name, source.ring.direction)
        spaces = {part.name for first in form.parts for part in first.family()}
        spaces.add(source.space or "")
        made = [it for it in declarations if it.is_created and {at.field.space for at in it.fields.values()} <= spaces]
        for start in range(0, len(data) if made else 0, source.ring.entry_size):
            message = form.parse(data[start : start + source.ring.entry_size])
            for declared in made:
                declared.set_up(device, message)

    def _notice(self, queue: str, kind: str, text: str) -> None:
        self.notices.setdefault(f"{queue} {kind}", f"{queue}: {text}")
