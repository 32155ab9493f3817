"""A guest that talks to the engine's firmware, and that firmware's side of the rings.

The order follows the driver in omarchy-ane, and the channels are those of the firmware in macOS 13.5.
"""

from collections.abc import Generator, Iterator, Mapping
from dataclasses import dataclass

from decoders.ane.task_set import Stream
from register_db import Value
from tracers.simulated.ane.machine import Machine
from tracers.simulated.steps import Interrupt, Step

__all__ = ["FirmwareDriver"]

_CHANNELS = (
    ("TERMINAL", "log", 0x300),
    ("IO", "to_firmware", 16),
    ("DEBUG", "to_firmware", 8),
    ("BUF_H2T", "to_firmware", 64),
    ("BUF_T2H", "to_host", 64),
    ("SHAREDMALLOC", "to_host", 8),
    ("IO_T2H", "to_host", 64),
    ("DATA_CHAIN_H2T", "to_firmware", 16),
)
_NO_ID = 0xFFFFFFFF
_COOKIE = 0xADD0
_WEIGHTS = b"\x00\x3c" * 256


@dataclass
class _Ring:
    bit: int
    count: int
    addr: int
    cursor: int = 0


class FirmwareDriver:
    """Starts the firmware, loads programs and calls them. All its commands go through one buffer."""

    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self.rings: dict[str, _Ring] = {}
        self.command_buffer = self.event_buffer = 0
        self.programs: list[int] = []
        """The device address of each loaded task stream."""
        self._tensors: list[int] = []
        self._events = 0

    def start(self) -> Iterator[Step]:
        """Go through the handshake, and let the firmware ask for memory and say hello."""
        machine = self.machine
        ready, wake = (machine.word({"fw.stage": stage}) for stage in ("ready", "wake"))
        for number in range(8):
            yield machine.write(f"fw.scratch[{number}]", int(number == 6))
        if machine.has("coprocessor.run"):
            yield machine.write("coprocessor.control", machine.word({"coprocessor.run": True}))
        yield from machine.poll("fw.stage", 0, ready)
        slots = sum(count for _, _, count in _CHANNELS)
        size = len(_CHANNELS) * machine.size_of("channel") + slots * machine.size_of("ring_slot")
        yield machine.read("fw.argument_low", len(_CHANNELS))
        yield machine.read("fw.argument_high", size)
        table = yield from machine.allocate(size)
        arguments = yield from machine.allocate(machine.size_of("boot_arguments"))
        self.command_buffer = yield from machine.allocate(machine.page_size)
        yield from machine.invalidate()
        yield machine.write("fw.argument_low", arguments & 0xFFFFFFFF)
        yield machine.write("fw.argument_high", arguments >> 32)
        yield machine.write("fw.stage", wake)
        yield from self._publish_channels(table)
        yield from machine.poll("fw.stage", wake, ready)
        yield machine.read("fw.argument_high", table >> 32)
        yield machine.read("fw.argument_low", table & 0xFFFFFFFF)
        yield from self._free_slots("to_firmware")
        yield machine.write("fw.scratch[3]", ready)
        yield from self._serve_allocation()
        greeting = b"simulated firmware is up\n"
        yield from self.notify("TERMINAL", greeting)
        yield from self.exchange("IO", self.message("ping", {}))

    def load(self, stream: Stream, **others: bytes) -> Iterator[Step]:
        """Hand a program to the firmware, with any other sections by name. It gets the next number, from 0."""
        machine = self.machine
        tasks = yield from machine.upload(stream.data)
        weights = yield from machine.upload(_WEIGHTS)
        while len(self._tensors) < 2:
            self._tensors.append((yield from machine.allocate(machine.page_size)))
        yield from machine.invalidate()
        number = len(self.programs)
        self.programs.append(tasks)
        sections: dict[str, Value] = {
            "tasks_address": tasks,
            "tasks_size": len(stream.data),
            "section_present[2]": True,
        }
        sections |= {"weights_address": weights, "weights_size": len(_WEIGHTS), "section_present[1]": True}
        for name, data in others.items():
            sections |= {f"{name}_address": (yield from machine.upload(data)), f"{name}_size": len(data)}
        request, answer = (self.message("load_program", sections | {"program_id": it}) for it in (_NO_ID, number))
        yield from self.exchange("IO", request, answer)
        if machine.has("create_process.process_id"):
            fields = [{"program_id": number, "process_id": process} for process in (_NO_ID, number)]
            yield from self.exchange("IO", *(self.message("create_process", each) for each in fields))

    def run(self, program: int, procedure: int = 0) -> Iterator[Step]:
        """Call a loaded program, and wait for its end."""
        yield from self.exchange("IO", self.call(program, procedure))
        for state in ("started", "finished"):
            yield from self.notify("IO_T2H", self.event(program, state))

    def message(self, command: str, fields: Mapping[str, Value], size: int | None = None) -> bytes:
        """A command's bytes. Its fields are named without their block."""
        machine = self.machine
        size = size or machine.size_of(command if command in machine.db.structures else "command")
        named = {name if "." in name else f"{command}.{name}": value for name, value in fields.items()}
        return machine.build(size, {"command.id": command, **named})

    def call(self, program: int, procedure: int = 0) -> bytes:
        """The command that calls a program, with one input and one output."""
        fields: dict[str, Value] = {"program_id": program, "process_id": program, "cookie": _COOKIE, "priority": 4}
        fields["procedure_id"] = procedure
        for number, (kind, addr) in enumerate(zip(("input", "output"), self._tensors, strict=True)):
            entry = {"present": True, "id": number + 4, "kind": kind, "address": addr, "size": self.machine.page_size}
            fields |= {f"buffer_{name}[{number}]": value for name, value in entry.items()}  # type: ignore[misc]
        size = self.machine.place(f"procedure_call.buffer_present[{len(self._tensors)}]").addr
        return self.message("procedure_call", fields | {"buffer_count": len(self._tensors)}, size)

    def event(self, program: int, state: str) -> bytes:
        """The firmware's report on a call."""
        self._events += 1
        fields: dict[str, Value] = {"program_id": program, "process_id": program, "cookie": _COOKIE, "state": state}
        return self.message("program_event", fields | {"command.sequence": self._events})

    def exchange(self, channel: str, request: bytes, answer: bytes | None = None) -> Iterator[Step]:
        """Send a command, and take the interrupt that announces its answer."""
        slot = yield from self.post(channel, self.command_buffer, request)
        yield self.ring_bell(channel)
        yield from self.settle(slot, self.command_buffer, answer or request)
        yield from self.signal(channel)

    def notify(self, channel: str, message: bytes) -> Iterator[Step]:
        """Have the firmware send a message, which the driver takes and hands back."""
        slot = yield from self.post(channel, self.event_buffer, message)
        yield from self.signal(channel)
        yield from self.settle(slot, self.event_buffer, message)
        yield self.ring_bell(channel)

    def post(self, channel: str, buffer: int, message: bytes) -> Generator[Step, None, int]:
        """Put a message into a ring's next slot, and return that slot's address."""
        slot = self._next_slot(channel)
        yield from self.machine.store(buffer, message)
        yield from self._fill(slot, False, buffer, len(message), len(message))
        return slot

    def settle(self, slot: int, buffer: int, answer: bytes) -> Iterator[Step]:
        """Answer in place, and give the slot back."""
        yield from self.machine.store(buffer, answer)
        yield from self._fill(slot, True, buffer, len(answer), 0)

    def ring_bell(self, channel: str) -> Step:
        """The driver's signal to the firmware."""
        return self.machine.write("fw.doorbell", 1 << self.rings[channel].bit)

    def signal(self, channel: str) -> Iterator[Step]:
        """The firmware's signal to the driver."""
        bit = 1 << self.rings[channel].bit
        yield Interrupt(self.machine.interrupt)
        yield self.machine.read("fw.pending", bit)
        yield self.machine.write("fw.acknowledge", bit)

    def _next_slot(self, channel: str) -> int:
        ring = self.rings[channel]
        index, ring.cursor = ring.cursor, (ring.cursor + 1) % ring.count
        return ring.addr + index * self.machine.size_of("ring_slot")

    def _slot(self, done: bool, addr: int, length: int, reply_length: int) -> bytes:
        fields = {"done": done, "address": addr, "length": length, "reply_length": reply_length}
        size = self.machine.size_of("ring_slot")
        return self.machine.build(size, {f"ring_slot.{name}": value for name, value in fields.items()})

    def _fill(self, slot: int, done: bool, addr: int, length: int, reply_length: int) -> Iterator[Step]:
        return self.machine.store(slot, self._slot(done, addr, length, reply_length))

    def _publish_channels(self, table: int) -> Iterator[Step]:
        machine = self.machine
        size = machine.size_of("channel")
        addr = table + len(_CHANNELS) * size
        for bit, (name, direction, count) in enumerate(_CHANNELS):
            self.rings[name] = _Ring(bit, count, addr)
            fields: dict[str, Value] = {"direction": direction, "doorbell_bit": bit, "slot_count": count}
            entry = machine.build(size, {f"channel.{key}": it for key, it in (fields | {"ring_address": addr}).items()})
            yield from machine.store(table + bit * size, entry)
            yield from machine.store(table + bit * size + machine.place("channel.name[0]").addr, name.encode())
            addr += count * machine.size_of("ring_slot")
        yield from self._free_slots("log", "to_host")

    def _free_slots(self, *directions: str) -> Iterator[Step]:
        for name, direction, count in _CHANNELS:
            if direction in directions:
                yield from self.machine.store(self.rings[name].addr, self._slot(True, 0, 0, 0) * count)

    def _serve_allocation(self) -> Iterator[Step]:
        slot = self._next_slot("SHAREDMALLOC")
        yield from self._fill(slot, False, 0, self.machine.page_size, 0)
        yield from self.signal("SHAREDMALLOC")
        self.event_buffer = yield from self.machine.allocate(self.machine.page_size)
        yield from self.machine.invalidate()
        yield from self._fill(slot, True, self.event_buffer, 0, 1)
        yield self.ring_bell("SHAREDMALLOC")
