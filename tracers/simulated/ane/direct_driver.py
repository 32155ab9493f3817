"""A guest that drives the task manager itself, in the order of the Linux driver for the M1 (eiln/ane)."""

from collections.abc import Iterator

from decoders.ane.task_set import Stream
from tracers.simulated.ane.machine import Machine
from tracers.simulated.steps import Interrupt, Step

__all__ = ["DirectDriver"]

_QUEUE, _PRIORITY, _NETWORK = 4, 5, 0x40
_TENSOR_SLOTS = (4, 5, 6)
_WEIGHTS = b"\x00\x3c" * 256


class DirectDriver:
    """Submits programs through the doorbell of the task manager."""

    def __init__(self, machine: Machine) -> None:
        self.machine = machine
        self._loaded: list[tuple[Stream, int, dict[int, int]]] = []
        self._time = 0

    def start(self) -> Iterator[Step]:
        """Switch the queues on."""
        machine = self.machine
        yield machine.read("tm.queue_control", 0)
        yield machine.write("tm.queue_control", machine.word({"tm.queues_enabled": True}))
        yield machine.write(f"tq.priority[{_QUEUE}]", _PRIORITY)

    def load(self, stream: Stream) -> Iterator[Step]:
        """Put a program into memory, with its weights right behind it. It gets the next number, from 0."""
        machine = self.machine
        padded = stream.data + bytes(-len(stream.data) % 16)
        tasks = yield from machine.upload(padded + _WEIGHTS)
        slots = {0: tasks, 1: tasks + len(padded)}
        for slot in _TENSOR_SLOTS:
            slots[slot] = yield from machine.allocate(machine.page_size)
        first = bytearray(stream.data[: stream.first_size])
        network = machine.place("header.network_id")
        word = int.from_bytes(first[network.addr : network.addr + 4], "little")
        first[network.addr : network.addr + 4] = (word & ~network.place.mask | network.encode(_NETWORK)).to_bytes(
            4, "little"
        )
        copy = yield from machine.upload(bytes(first))
        yield from machine.invalidate()
        self._loaded.append((stream, copy, slots))

    def run(self, program: int) -> Iterator[Step]:
        """Run a loaded program to its end."""
        machine = self.machine
        stream, first, slots = self._loaded[program]
        size, count = stream.first_size or 0, stream.task_count or 0
        queue = f"[{_QUEUE}]"
        yield machine.write("tq.status" + queue, machine.word({"tq.in_use" + queue: True}))
        for slot, addr in slots.items():
            yield machine.write(f"tq.buffer{queue}[{slot}]", addr)
        yield machine.write("tq.request" + queue, machine.word({"tq.task_size" + queue: size}))
        yield machine.write("tq.task_address" + queue, first)
        yield machine.write("tq.network" + queue, machine.word({"tq.network_id" + queue: _NETWORK}) | 1)
        yield machine.write("tm.task_address", first)
        yield machine.write("tm.request", machine.word({"tm.task_size": size, "tm.task_count": count}))
        yield machine.write("tm.push", machine.word({"tm.priority": _PRIORITY, "tm.queue": _QUEUE}))
        yield from machine.poll("tm.status", 0, machine.word({"tm.idle": True}))
        yield Interrupt(machine.interrupt)
        self._time += machine.random.randrange(2000, 9000)
        yield machine.read("tm.event_count[0]", 1)
        yield machine.read("tm.event[0]", machine.word({"tm.event_network[0]": _NETWORK}))
        yield machine.read("tm.event_time[0]", self._time & 0xFFFFFFFF)
        yield machine.write("tm.interrupt_acknowledge", 2)
        yield machine.read("tm.event_count[1]", 0)
        yield machine.write("tq.status" + queue, 0)
