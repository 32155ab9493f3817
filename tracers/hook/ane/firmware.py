"""The firmware path, which macOS uses: the start-up handshake, and the messages in the rings that it gives away."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Any

from captures.events import CUT_SHORT, UNMAPPED
from tracers.hook.ane.calls import Calls
from tracers.hook.ane.engine import Engine
from tracers.hook.ane.rings import MAX_CHANNELS, MAX_MESSAGE, Message, Ring, Slot, read_channels
from tracers.hook.memory import Watch
from tracers.hook.settings import Profile

__all__ = ["FirmwarePath"]

_HALVES = ("fw.argument_low", "fw.argument_high")
_NEEDED = (*_HALVES, "fw.stage", "fw.doorbell", "fw.pending", "command.id", "channel.ring_address", "ring_slot.done")


class FirmwarePath:
    """Follows one engine's firmware."""

    name = "firmware"

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._profile = engine.profile
        self._calls = Calls(engine)
        self._stage = "off"
        self._halves: dict[str, int] = {}
        self._channel_count = MAX_CHANNELS
        self._table: int | None = None
        self._rings: list[Ring] = []

    @staticmethod
    def exists_on(profile: Profile) -> bool:
        """Whether the database has what it takes to follow this path on a chip."""
        return profile.has(*_NEEDED)

    def watches(self) -> Iterator[Watch]:
        """The registers to follow."""
        addr = self._engine.addr
        yield Watch(addr("fw.stage"), self._stage_read, self._stage_written)
        for half in _HALVES:
            yield Watch(addr(half), on_read=partial(self._argument_read, half), stops=True)
        yield Watch(addr("fw.doorbell"), on_write=self._doorbell, stops=True)
        yield Watch(addr("fw.pending"), on_read=self._pending, stops=True)

    def forget_events(self) -> None:
        """Drop the references to a capture that has ended."""
        self._calls.forget_events()
        for ring in self._rings:
            for message in ring.waiting:
                message.seq = None

    def _stage_written(self, value: int, seq: int | None) -> None:
        stage = self._profile["fw.stage"]
        if stage.of(value) == stage.values["wake"]:
            self._stage, self._halves, self._table, self._rings = "woken", {}, None, []
            self._calls.restart()

    def _stage_read(self, value: int, seq: int | None) -> None:
        stage = self._profile["fw.stage"]
        if stage.of(value) == stage.values["ready"]:
            self._stage = "answered" if self._stage in ("woken", "answered") else "asking"

    def _argument_read(self, half: str, value: int, seq: int | None) -> None:
        if self._stage == "asking" and half == _HALVES[0]:
            self._channel_count = value if 0 < value <= MAX_CHANNELS else MAX_CHANNELS
        elif self._stage == "answered":
            self._halves[half] = self._profile[half].of(value)
            if len(self._halves) == len(_HALVES):
                low, high = _HALVES
                self._stage = "running"
                self._table = self._halves[high] << self._profile[low].width | self._halves[low]
                self._read_table(seq, True)

    def _read_table(self, link: int | None, is_first_try: bool) -> None:
        if self._table is None:
            return
        size = self._channel_count * self._profile.sizes["channel"]
        table = self._engine.memory.read(self._table, size)
        self._rings = read_channels(table, self._profile)
        if self._rings or is_first_try:
            self._engine.snapshot("channels", self._table, size, table, link=link)

    def _doorbell(self, bits: int, seq: int | None) -> None:
        self._look(bits, seq, "to_firmware")

    def _pending(self, bits: int, seq: int | None) -> None:
        self._look(bits, seq, "to_host")
        self._engine.interrupt_served()

    def _look(self, bits: int, link: int | None, sent: str) -> None:
        if bits and not self._rings:
            self._read_table(link, False)
            if not self._rings:
                why = "its handshake was not seen" if self._table is None else "its channel table can't be read"
                self._engine.notice(f"the firmware's messages are not recorded: {why}")
        memory = self._engine.memory
        arrivals: list[tuple[Ring, Message]] = []
        answers = []
        for ring in self._rings:
            ring.forget()
            answered = ring.answers(memory)
            answers += [(ring, *answer) for answer in answered]
            if bits >> ring.bit & 1:
                is_senders_signal = (ring.direction == "to_firmware") == (sent == "to_firmware")
                if is_senders_signal or sent == "to_firmware":
                    arrivals += [(ring, new) for new in ring.arrivals(memory, is_senders_signal or not answered)]
        # A buffer that holds a new message no longer holds the answer to the last one.
        reused = {message.slot.addr for _, message in arrivals}
        for ring, message, slot, data in answers:
            self._reply(ring, message, slot, None if message.slot.addr in reused and data else data)
        for ring, message in arrivals:
            self._message(ring, message, link)
        for ring in dict.fromkeys(ring for ring, message in arrivals if message.slot.done):
            for message, slot, data in ring.answers(memory):
                self._reply(ring, message, slot, data)

    def _command_id(self, ring: Ring, data: bytes | None) -> int | None:
        return self._profile["command.id"].read(data) if data and ring.has_commands else None

    def _message(self, ring: Ring, message: Message, link: int | None) -> None:
        slot, data = message.slot, message.data
        columns: dict[str, Any] = {
            "value": self._command_id(ring, data),
            "addr": slot.addr or None,
            "data": data or None,
        }
        attrs: dict[str, Any] = {}
        if data is None:
            attrs["missed"] = True
            self._engine.notice(f"a message on {ring.name} was answered and gone before the guest stopped")
        elif not ring.has_commands and ring.direction != "log":
            attrs["length"] = slot.length
        elif len(data) < slot.length:
            is_unmapped = len(data) < min(slot.length, MAX_MESSAGE)
            columns["flags"] = (UNMAPPED if is_unmapped else 0) | (CUT_SHORT if data else 0)
        if data and slot.done and ring.direction == "to_firmware":
            attrs["answered"] = True
        message.seq = self._calls.message(ring.name, ring.direction == "to_firmware", link, attrs, columns)

    def _reply(self, ring: Ring, message: Message, slot: Slot | None, data: bytes | None) -> None:
        if ring.direction == "log":
            return
        command = self._command_id(ring, message.data)
        if data and self._command_id(ring, data) != command:
            data = None
        attrs = {"missed": True} if data is None and ring.direction == "to_firmware" else None
        # The host hands most slots back untouched, and the firmware may have filled the buffer again since.
        kept = data if ring.direction == "to_firmware" or data != message.data else None
        addr = (slot or message.slot).addr or None
        self._engine.queue_event(
            "reply", ring.name, value=command, addr=addr, data=kept or None, link=message.seq, attrs=attrs
        )
        if ring.direction == "to_firmware":
            self._calls.reply(message.seq, command, message.data, data)
