"""One Neural Engine as both submission paths see it: its memory, its interrupts and the capture that they go to."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tracers.hook.memory import DeviceMemory
from tracers.hook.settings import Profile
from tracers.recorder import Recorder

__all__ = ["Engine"]


class Engine:
    """Records an engine's queue events, and ties its completions to its interrupts."""

    def __init__(
        self,
        name: str,
        base: int,
        darts: list[int],
        profile: Profile,
        recorder: Recorder,
        read_ram: Callable[[int, int], bytes],
    ) -> None:
        self.name = name
        self.base = base
        self.profile = profile
        self.recorder = recorder
        self.memory = DeviceMemory(profile, darts, read_ram, self.notice)
        self._interrupt: int | None = None
        self._unannounced: int | None = None

    def addr(self, register: str) -> int:
        """The physical address of one of its registers."""
        return self.base + self.profile[register].addr

    def notice(self, text: str) -> None:
        """Warn about this engine, once."""
        self.recorder.notice(f"{self.name}: {text}")

    def snapshot(self, name: str, addr: int, size: int, data: bytes | None = None, **rest: Any) -> int:
        """Record memory at a device address."""
        if data is None:
            data = self.memory.read(addr, min(size, self.recorder.max_snapshot))
        if size > self.recorder.max_snapshot:
            self.notice(f"a snapshot was cut to {self.recorder.max_snapshot:,} bytes; --max-snapshot raises the limit")
        return self.recorder.snapshot(name, addr, size, data=data, device=self.name, **rest)

    def queue_event(self, name: str, queue: str | int, **rest: Any) -> int:
        """Record a submission, a command or a reply."""
        if name != "reply":
            self._unannounced = None
        return self.recorder.queue_event(name, queue, device=self.name, **rest)

    def complete(self, queue: str | int, submit: int | None, attrs: dict[str, Any], **rest: Any) -> int:
        """Record the end of a submission, with the interrupt that made the guest look."""
        announced = self._interrupt is not None and (submit is None or self._interrupt > submit)
        if announced:
            attrs = {**attrs, "interrupt": self._interrupt}
        seq = self.queue_event("complete", queue, link=submit, attrs=attrs, **rest)
        self._unannounced = None if announced else seq
        return seq

    def interrupt(self, number: int) -> None:
        """Record one of its interrupts. It may come after a completion that the guest found by polling."""
        seq = self.recorder.interrupt(number, self.name, device=self.name, link=self._unannounced)
        self._interrupt = seq if self._unannounced is None else None
        self._unannounced = None

    def interrupt_served(self) -> None:
        """Note that the last interrupt announces nothing more."""
        self._interrupt = None

    def move_to(self, recorder: Recorder) -> None:
        """Go on in another capture."""
        self.recorder = recorder
        self._interrupt = self._unannounced = None
