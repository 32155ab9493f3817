"""Where m1n1's events come in: its tracer table, and its handlers for accesses and interrupts."""

from __future__ import annotations

import struct
import traceback
from collections.abc import Callable
from contextlib import suppress
from enum import IntEnum
from typing import Any, NamedTuple

from tracers.hook.discovery import Region, span_text
from tracers.hook.memory import Watch
from tracers.recorder import Recorder

__all__ = ["TRACER_NAME", "Tap"]

TRACER_NAME = "mmio-workbench"

# m1n1's link protocol: proxyclient/m1n1/hv/types.py and proxy.py.
_ACCESS_EVENT, _INTERRUPT_EVENT = 1, 2
_unpack_access = struct.Struct("<I4xQQQ").unpack_from
_unpack_interrupt = struct.Struct("<IHH").unpack_from
_WIDTH, _WRITE, _MULTI, _CPU_SHIFT = 0x1F, 0x20, 0x40, 16
_HARDWARE_LINE = 1
_WORD = 4
# By log2 of the width. m1n1 reports all 64 bits of a SIMD register, however few of them were stored.
_SIZES = [(width, (1 << 8 * width) - 1) for width in (1, 2, 4, 8)]
_NONE: dict[str, Any] = {}


class _Zone(NamedTuple):
    """What the tracer table holds for us at an address."""

    name: str | None
    base: int
    reads: bool
    writes: bool


class Tap:
    """Records each access and interrupt once, and passes on what other tracers want. It raises nothing into m1n1."""

    def __init__(self, hv: Any, modes: type[IntEnum], recorder: Recorder, on_stop: Callable[[], None]) -> None:
        self._hv = hv
        self._modes = modes
        self._recorder = recorder
        self._record: Callable[..., int] = self._record_first
        self._regions: list[Region] = []
        self._on_stop = on_stop
        self._tracers_at = hv.mmio_maps.lookup
        self._watches: dict[int, Watch] = {}
        self._interrupts: dict[int, Callable[[int], object]] = {}
        self._is_open = True
        self._is_forwarding = False
        # m1n1's own handler spends most of its time parsing, so ours goes in front of it.
        self._handlers = {_ACCESS_EVENT: self._access_event, _INTERRUPT_EVENT: self._interrupt_event}
        self._previous = {event: hv.iface.evt_handlers[event] for event in self._handlers}
        for event, handler in self._handlers.items():
            hv.iface.set_event_handler(event, handler)

    def trace(self, region: Region, reads: bool) -> None:
        """Record a region without stopping the guest."""
        self._regions.append(region)
        self._add(region.start, region.stop, "ASYNC", _Zone(region.name, region.base, reads, True), reads)

    def ignore(self, start: int, size: int) -> None:
        """Leave addresses out."""
        self._hv.del_tracer(_aligned(start, start + size), TRACER_NAME)

    def watch(self, watch: Watch) -> None:
        """Follow a register, whether or not its accesses are recorded."""
        entry = self._tracers_at(watch.addr, _NONE).get(TRACER_NAME)
        zone = entry[4]["where"] if entry else _Zone(None, 0, False, False)
        mode = "ASYNC" if not watch.stops else "SYNC" if watch.on_read else "WSYNC"
        self._add(watch.addr, watch.addr + _WORD, mode, zone, zone.reads or watch.on_read is not None)
        self._watches[watch.addr] = watch

    def trace_interrupt(self, number: int, handler: Callable[[int], object]) -> None:
        """Have an interrupt reported."""
        self._interrupts[number] = handler
        if number not in self._hv.interrupt_map:
            self._hv.trace_irq(TRACER_NAME, number, 1, self._hv.IRQTRACE_IRQ)

    def close(self) -> None:
        """Leave m1n1's tables. Interrupts stay traced, since m1n1 can hook the controller only once."""
        self._is_open = False
        self._notice_reserved()
        self._hv.clear_tracers(TRACER_NAME)
        for event, handler in self._handlers.items():
            if self._hv.iface.evt_handlers[event] is handler:
                self._hv.iface.set_event_handler(event, self._previous[event])

    def _record_first(self, *access: Any) -> int:
        # m1n1 takes its own registers in `hv.start()`, after the scripts have run.
        self._record = self._recorder.access
        self._notice_reserved()
        return self._record(*access)

    def _notice_reserved(self) -> None:
        spans = {
            (max(zone.start, start), min(zone.stop, stop))
            for start, stop, *_ in self._regions
            for zone, tracers in self._hv.mmio_maps.overlaps(range(start, stop))
            if TRACER_NAME in tracers and any(entry[0] == self._modes["RESERVED"] for entry in tracers.values())
        }
        if listed := ", ".join(span_text(*span) for span in sorted(spans)):
            self._recorder.notice(
                f"not recorded, since m1n1 keeps them to itself: {listed}; "
                "it prints accesses to power registers, and `mmio import` reads those lines from its -l log"
            )

    def _add(self, start: int, stop: int, mode: str, zone: _Zone, reads: bool) -> None:
        # One name everywhere: a later entry then replaces an earlier one, and no access comes twice.
        read = self._callback if reads else None
        self._hv.add_tracer(_aligned(start, stop), TRACER_NAME, self._modes[mode], read, self._callback, where=zone)

    def _access_event(self, data: bytes) -> None:
        is_wanted = True
        if self._is_open:
            try:
                flags, pc, addr, value = _unpack_access(data)
                tracers = self._tracers_at(addr, _NONE)
                ours = tracers.get(TRACER_NAME)
                if ours is not None:
                    is_wanted = False
                    for entry in tracers.values():
                        if entry[0] and entry is not ours:
                            is_wanted = True
                    self._access(ours[4]["where"], flags, pc, addr, value, False)
            except Exception:
                self._failed()
        if is_wanted:
            self._is_forwarding = True
            try:
                self._previous[_ACCESS_EVENT](data)
            finally:
                self._is_forwarding = False

    def _callback(self, event: Any, where: _Zone) -> None:
        """m1n1's call for an access that stopped the guest, or that didn't pass our handler."""
        if self._is_open and not self._is_forwarding:
            try:
                flags, pc, addr, value = map(int, (event.flags.value, event.pc, event.addr, event.data))
                self._access(where, flags, pc, addr, value, self._hv.ctx is not None)
            except Exception:
                self._failed()

    def _access(self, zone: _Zone, flags: int, pc: int, addr: int, value: int, is_stopped: bool) -> None:
        name, base, reads, writes = zone
        write = flags & _WRITE != 0
        width, mask = _SIZES[flags & _WIDTH]
        value &= mask
        seq = None
        if writes if write else reads:
            offset = None if name is None else addr - base
            seq = self._record(
                write, addr, value, width, name, offset, flags >> _CPU_SHIFT & 0xFF, pc, flags & _MULTI != 0
            )
        if addr in self._watches or width > _WORD:
            for start in range(0, width - _WORD + 1, _WORD):
                if watch := self._watches.get(addr + start):
                    self._follow(watch, write, value >> 8 * start & 0xFFFFFFFF, seq, is_stopped)

    def _follow(self, watch: Watch, write: bool, value: int, seq: int | None, is_stopped: bool) -> None:
        handler = watch.on_write if write else watch.on_read
        if handler is None:
            return
        if watch.stops and not is_stopped:
            self._recorder.notice(f"an access to {watch.addr:#x} did not stop the guest, so its memory was not read")
            return
        if watch.stops:
            self._on_stop()
        handler(value, seq)

    def _interrupt_event(self, data: bytes) -> None:
        is_wanted = True
        if self._is_open:
            try:
                _, kind, number = _unpack_interrupt(data)
                if kind == _HARDWARE_LINE and number in self._interrupts:
                    is_wanted = self._hv.interrupt_map.get(number, TRACER_NAME) != TRACER_NAME
                    self._interrupts[number](number)
            except Exception:
                self._failed()
        if is_wanted:
            self._previous[_INTERRUPT_EVENT](data)

    def _failed(self) -> None:
        with suppress(Exception):
            lines = traceback.format_exc().splitlines()
            place = next(line.strip() for line in reversed(lines) if line.startswith("  File"))
            self._recorder.notice(f"the hook skipped an event after an error of its own: {lines[-1]} ({place})")


def _aligned(start: int, stop: int) -> range:
    """m1n1 maps whole words."""
    return range(start - start % _WORD, stop + -stop % _WORD)
