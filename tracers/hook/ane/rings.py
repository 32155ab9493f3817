"""One ring of the firmware path, followed by looking at its slots whenever the guest stops."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from tracers.hook.memory import DeviceMemory
from tracers.hook.settings import Profile

__all__ = ["MAX_CHANNELS", "MAX_MESSAGE", "Message", "Ring", "Slot", "read_channels"]

MAX_CHANNELS = 32
MAX_MESSAGE = 64 << 10
_MAX_SLOTS = 4096
_SLOTS_A_READ = 16
_MAX_BUFFERS = 256


class Slot(NamedTuple):
    """What a slot says. Its receiver sets `done`."""

    done: bool
    addr: int
    length: int
    reply_length: int

    @property
    def is_waiting(self) -> bool:
        """Whether it holds a message that has no answer yet. Memory that is still all zero holds none."""
        return not self.done and bool(self.addr or self.length)


@dataclass
class Message:
    """A message in a slot. `data` is None where it was gone before it could be read."""

    index: int
    slot: Slot
    data: bytes | None
    seq: int | None = None


class Ring:
    """A channel's slots, and how far they have been followed."""

    def __init__(self, name: str, direction: str, bit: int, count: int, addr: int, profile: Profile) -> None:
        self.name = name
        self.direction = direction
        self.bit = bit
        self.waiting: list[Message] = []
        self.has_commands = direction != "log"
        self._count = count
        self._addr = addr
        self._profile = profile
        self._cursor = 0
        self._settled: dict[int, Slot] = {}
        self._contents: dict[int, int] = {}
        self._slots: dict[int, bytes] = {}

    def forget(self) -> None:
        """Drop the slots read so far, since the guest has run."""
        self._slots.clear()

    def answers(self, memory: DeviceMemory) -> list[tuple[Message, Slot | None, bytes | None]]:
        """Each message that has been answered since the last look, with its slot and its buffer as they are now."""
        found: list[tuple[Message, Slot | None, bytes | None]] = []
        for message in list(self.waiting):
            slot = self._slot(memory, message.index)
            if slot is None or (not slot.done and slot == message.slot):
                continue
            self.waiting.remove(message)
            if slot.done:
                self._settled[message.index] = slot
                size = max(message.slot.length, message.slot.reply_length)
                found.append((message, slot, self._read(memory, message.slot.addr, size, message.slot.length)))
            else:
                found.append((message, None, None))  # the ring went round, and the slot is in use again
        return found

    def arrivals(self, memory: DeviceMemory, is_expected: bool) -> list[Message]:
        """The new messages. `is_expected` says that a signal came for which nothing else accounts."""
        found: list[Message] = []
        while len(self.waiting) < self._count and len(found) < self._count:
            slot = self._slot(memory, self._cursor)
            if slot is None or any(message.index == self._cursor for message in self.waiting):
                break
            # A receiver that polls can be done with a message before its signal stops the guest.
            is_taken = slot.done and slot.addr and slot != self._settled.get(self._cursor)
            if not (slot.is_waiting or is_taken):
                break
            found.append(self._take(memory, slot))
        return found or (self._search(memory) if is_expected else [])

    def _search(self, memory: DeviceMemory) -> list[Message]:
        """Find a message that left its slot just as the last one there did."""
        known = {message.index for message in self.waiting}
        if self._cursor in known:
            return []
        for ahead in range(1, self._count):
            index = (self._cursor + ahead) % self._count
            slot = self._slot(memory, index)
            if slot is None or index in known:
                break
            if slot.is_waiting:
                passed = [(self._cursor + step) % self._count for step in range(ahead)]
                self._cursor = index
                missed = [Message(at, old, None) for at in passed if (old := self._slot(memory, at)) and old.addr]
                self._settled.update((message.index, message.slot) for message in missed)
                return missed + self.arrivals(memory, False)
        slot = self._slot(memory, self._cursor)
        if slot and slot.addr in self._contents:
            before = self._contents[slot.addr]
            self._read(memory, slot.addr, slot.length, slot.length)
            if self._contents.get(slot.addr, before) != before:
                return [self._take(memory, slot)]
        return []

    def _take(self, memory: DeviceMemory, slot: Slot) -> Message:
        if not slot.addr:
            self.has_commands = False  # only requests for memory have no address
        message = Message(self._cursor, slot, self._read(memory, slot.addr, slot.length, slot.length))
        self.waiting.append(message)
        self._cursor = (self._cursor + 1) % self._count
        return message

    def _read(self, memory: DeviceMemory, addr: int, size: int, length: int) -> bytes:
        if not self.has_commands and self.direction != "log":
            return b""
        data = memory.read(addr, min(size, MAX_MESSAGE))
        self._contents.pop(addr, None)
        self._contents[addr] = hash(data[:length])
        if len(self._contents) > max(self._count, _MAX_BUFFERS):
            del self._contents[next(iter(self._contents))]
        return data

    def _slot(self, memory: DeviceMemory, index: int) -> Slot | None:
        size = self._profile.sizes["ring_slot"]
        group, position = divmod(index, _SLOTS_A_READ)
        if group not in self._slots:
            count = min(_SLOTS_A_READ, self._count - group * _SLOTS_A_READ)
            self._slots[group] = memory.read(self._addr + group * _SLOTS_A_READ * size, count * size)
        raw = self._slots[group][position * size : (position + 1) * size]
        if len(raw) < size:
            return None
        done, addr, length, reply_length = (
            self._profile["ring_slot." + name].read(raw) or 0 for name in ("done", "address", "length", "reply_length")
        )
        return Slot(bool(done), addr, length, reply_length)


def read_channels(table: bytes, profile: Profile) -> list[Ring]:
    """The rings of a channel table, up to its first entry that makes no sense."""
    size = profile.sizes["channel"]
    name_parts = profile.elements("channel.name[{}]")
    directions = {number: name for name, number in profile["channel.direction"].values.items()}
    rings = []
    for start in range(0, len(table) - size + 1, size):
        entry = table[start : start + size]
        raw_name = entry[name_parts[0].addr : name_parts[-1].addr + name_parts[-1].width // 8]
        name = raw_name.partition(b"\0")[0].decode("latin-1")
        direction, bit, count, addr = (
            profile["channel." + part].read(entry) or 0
            for part in ("direction", "doorbell_bit", "slot_count", "ring_address")
        )
        if not (name and name.isascii() and name.isprintable() and addr and bit < MAX_CHANNELS and count <= _MAX_SLOTS):
            break
        if count and direction in directions:
            rings.append(Ring(name, directions[direction], bit, count, addr, profile))
    return rings
