"""The part of m1n1's `HV` that a script sees, over a simulated machine.

Rests on m1n1 at 7c7716b (proxyclient/m1n1/hv/__init__.py, src/hv_vm.c). Where m1n1 would open a shell, hang or
break in, this raises and notes a violation. It needs only the standard library, so it also runs on old interpreters.
"""

from __future__ import annotations

import runpy
import struct
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from enum import IntEnum
from types import SimpleNamespace
from typing import Any, NoReturn

from tracers.simulated.steps import Access, Description, Interrupt, Mark, Step

__all__ = ["Ram", "SimulatedHypervisor", "TraceMode"]

TraceMode = IntEnum("TraceMode", ["OFF", "BYPASS", "ASYNC", "UNBUF", "WSYNC", "SYNC", "HOOK", "RESERVED"], start=0)

_PAGE = 0x4000
_RAM = "RAM-HIGH"
_ACCESS_EVENT, _INTERRUPT_EVENT = 1, 2
_ACCESS, _INTERRUPT = struct.Struct("<IIQQQ"), struct.Struct("<IHH")
_WRITE, _MULTI = 0x20, 0x40


class Ram:
    """Physical memory, which is zero until it is written."""

    def __init__(self) -> None:
        self._pages: dict[int, bytearray] = {}

    def read(self, addr: int, size: int) -> bytes:
        """The bytes at an address."""
        numbers = range(addr // _PAGE, -(-(addr + size) // _PAGE))
        return b"".join(self._pages.get(number) or bytes(_PAGE) for number in numbers)[addr % _PAGE :][:size]

    def write(self, addr: int, data: bytes) -> None:
        """Change the bytes at an address."""
        done = 0
        while done < len(data):
            number, offset = divmod(addr + done, _PAGE)
            piece = data[done : done + _PAGE - offset]
            self._pages.setdefault(number, bytearray(_PAGE))[offset : offset + len(piece)] = piece
            done += len(piece)


class _Node:
    """A device tree node. What is absent raises, as in m1n1."""

    def __init__(self, description: Description, path: str) -> None:
        self._description, self._path = description, path
        self.name = path.rpartition("/")[2]
        vars(self).update({key.replace("-", "_"): value for key, value in description.nodes.get(path, {}).items()})
        self._children = [_Node(description, child) for child in description.nodes if child.rpartition("/")[0] == path]
        if self.name == "pmgr" and description.power_domains:
            flags = SimpleNamespace(no_ps=False)
            self.devices = [SimpleNamespace(name=name, flags=flags) for name in description.power_domains]

    def __iter__(self) -> Iterator[_Node]:
        return iter(self._children)

    def __getitem__(self, path: str) -> _Node:
        first, _, rest = path.lstrip("/").partition("/")
        child = {child.name: child for child in self}[first]
        return child[rest] if rest else child

    def get_reg(self, index: int) -> tuple[int, int]:
        base, size = self._description.nodes[self._path]["reg"][index]
        return base, size

    def pmgr_dev_get_addr(self, device: Any) -> int:
        return self._description.power_domains[device.name]


class _TracerTable:
    """The tracers at each address, by name."""

    def __init__(self) -> None:
        self.changes: list[tuple[range, str, Any]] = []
        self.known: dict[int, dict[str, Any]] = {}

    def __getitem__(self, addr: int) -> dict[str, Any]:
        if addr not in self.known:
            latest = {name: entry for zone, name, entry in self.changes if addr in zone}
            self.known[addr] = {name: entry for name, entry in latest.items() if entry}
        return self.known[addr]

    def lookup(self, addr: int, default: Any = None) -> Any:
        return self[addr] or default

    def overlaps(self, zone: range) -> Iterator[tuple[range, dict[str, Any]]]:
        edges = {edge for changed, _, _ in self.changes for edge in (changed.start, changed.stop) if edge in zone}
        starts = sorted({zone.start, *edges})
        return ((range(start, stop), self[start]) for start, stop in zip(starts, [*starts[1:], zone.stop]))


class SimulatedHypervisor:
    """Plays a machine's steps to the scripts that have been loaded."""

    IRQTRACE_IRQ = 1
    simulated = True

    def __init__(self, description: Description) -> None:
        self.adt = _Node(description, "")
        self.ram = Ram()
        self.ctx: Any = None
        self.started = False
        self.mmio_maps = _TracerTable()
        self.interrupt_map: dict[int, str] = {}
        self.violations: list[str] = []
        """What a script did that would harm a real machine."""
        self.stops: list[Access] = []
        """The accesses that halted the guest."""
        self.printed: list[str] = []
        """The lines that m1n1 would have printed about interrupts."""
        self._change(description.ram, _RAM, (TraceMode.OFF, _RAM, None, None, {}))
        handlers: dict[int, Callable[[bytes], None]] = {
            _ACCESS_EVENT: self.handle_mmiotrace,
            _INTERRUPT_EVENT: self.handle_irqtrace,
        }
        self.iface = SimpleNamespace(
            readmem=self._readmem, evt_handlers=handlers, set_event_handler=handlers.__setitem__
        )
        self.shell_locals: dict[str, Any] = {"hv": self, "iface": self.iface, "TraceMode": TraceMode}

    def add_tracer(
        self, zone: range, ident: str, mode: TraceMode, read: Any = None, write: Any = None, **kwargs: Any
    ) -> None:
        """Have callbacks called for a range, in place of what this name had there."""
        if zone.start % 4 or zone.stop % 4 or not (read or write) or mode > TraceMode.SYNC:
            self._refuse(f"the tracer {ident} can't be mapped at {zone.start:#x}")
        self._change(zone, ident, (mode, ident, read, write, kwargs))

    def del_tracer(self, zone: range, ident: str) -> None:
        """Remove a name from a range."""
        self._change(zone, ident, None)

    def clear_tracers(self, ident: str) -> None:
        """Remove a name everywhere."""
        self._change(range(1 << 62), ident, None)

    def trace_irq(self, device: str, num: int, count: int, flags: int) -> None:
        """Switch the reports of some interrupts on or off."""
        self._need_stopped("a request to trace interrupts")
        for number in range(num, num + count):
            self.interrupt_map.pop(number, None)
            if flags & self.IRQTRACE_IRQ:
                self.interrupt_map[number] = device

    def run_script(self, path: str) -> None:
        """Run a script as `-m` does, or as the shell does once the guest has started."""
        with self.stopped():
            self.shell_locals = runpy.run_path(path, init_globals=self.shell_locals, run_name="<hv_script>")

    @contextmanager
    def stopped(self) -> Iterator[None]:
        """Halt the guest."""
        self.ctx = SimpleNamespace(cpu_id=0) if self.started else None
        try:
            yield
        finally:
            self.ctx = None

    def play(self, steps: Iterable[Step]) -> None:
        """Run the guest."""
        self.started = True
        for step in steps:
            if isinstance(step, Access):
                self._access(step)
            elif isinstance(step, Interrupt):
                if step.number in self.interrupt_map:
                    self.iface.evt_handlers[_INTERRUPT_EVENT](_INTERRUPT.pack(self.IRQTRACE_IRQ, 1, step.number))
            elif isinstance(step, Mark):
                with self.stopped():
                    self.shell_locals["mark"](step.text)
            else:
                self.ram.write(*step)

    def handle_mmiotrace(self, data: bytes) -> None:
        """Call each tracer of an access, from the highest mode down."""
        flags, _, pc, addr, value = _ACCESS.unpack(data)
        bits = SimpleNamespace(value=flags, WRITE=flags >> 5 & 1, WIDTH=flags & 0x1F, MULTI=flags >> 6 & 1)
        event = SimpleNamespace(flags=bits, pc=pc, addr=addr, data=value)
        for _, _, read, write, kwargs in sorted(self.mmio_maps[addr].values(), reverse=True):
            if callback := write if bits.WRITE else read:
                callback(event, **kwargs)

    def handle_irqtrace(self, data: bytes) -> None:
        """Print an interrupt."""
        number = _INTERRUPT.unpack(data)[2]
        self.printed.append(f"IRQ: {self.interrupt_map[number]}: {number}")

    def _access(self, access: Access) -> None:
        tracers = self.mmio_maps[access.addr].values()
        if not any(entry[3 if access.write else 2] for entry in tracers):
            return
        width = min(access.width, 8)
        flags = width.bit_length() - 1 | access.write * _WRITE | (access.width > 8) * _MULTI | access.cpu << 16
        events = [
            _ACCESS.pack(flags, 0, access.pc, access.addr + start, access.value >> 8 * start & (1 << 64) - 1)
            for start in range(0, access.width, width)
        ]
        if max(entry[0] for entry in tracers) < (TraceMode.WSYNC if access.write else TraceMode.SYNC):
            for event in events:
                self.iface.evt_handlers[_ACCESS_EVENT](event)
            return
        self.stops.append(access)
        with self.stopped():
            for event in events:
                self.handle_mmiotrace(event)

    def _readmem(self, addr: int, size: int) -> bytes:
        self._need_stopped(f"a read of {addr:#x}")
        if any(_RAM not in tracers for _, tracers in self.mmio_maps.overlaps(range(addr, addr + size))):
            self._refuse(f"a read of {addr:#x}, which is not RAM")
        return self.ram.read(addr, size)

    def _change(self, zone: range, ident: str, entry: Any) -> None:
        self.mmio_maps.changes.append((zone, ident, entry))
        self.mmio_maps.known.clear()

    def _need_stopped(self, what: str) -> None:
        if self.started and self.ctx is None:
            self._refuse(f"{what} while the guest runs")

    def _refuse(self, what: str) -> NoReturn:
        self.violations.append(what)
        raise RuntimeError(f"the simulated target refuses {what}")
