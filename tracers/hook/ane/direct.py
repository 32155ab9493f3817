"""The direct path: the guest hands task chains to the task manager itself."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from captures.events import TASKS
from decoders.ane.framing import FramingError, framing_for
from tracers.hook.ane.engine import Engine
from tracers.hook.memory import Watch
from tracers.hook.settings import Profile

__all__ = ["DirectPath"]

_MAX_RUNNING = 256
_NEEDED = ("tm.task_address", "tm.request", "tm.task_count", "tm.task_size", "tm.push", "tm.queue")


@dataclass
class _Submission:
    seq: int | None
    queue: int
    network: int | None
    is_complete: bool = False


class DirectPath:
    """Follows one engine's task manager."""

    name = "direct"

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._profile = engine.profile
        self._values: dict[int, int] = {}
        self._streams = self._profile.elements("tq.buffer[{}][0]")
        self._networks = self._profile.elements("tq.network_id[{}]")
        self._fifos = self._profile.elements("tm.event_network[{}]")
        # Either FIFO or both may report a submission, so each has its own list of what it has yet to report.
        self._running: list[deque[_Submission]] = [deque(maxlen=_MAX_RUNNING) for _ in self._fifos]

    @staticmethod
    def exists_on(profile: Profile) -> bool:
        """Whether the database has what it takes to follow this path on a chip."""
        return profile.has(*_NEEDED) and profile.framing is not None

    def watches(self) -> Iterator[Watch]:
        """The registers to follow."""
        engine = self._engine
        for spot in (self._profile["tm.task_address"], self._profile["tm.request"], *self._streams, *self._networks):
            yield Watch(engine.base + spot.addr, on_write=partial(self._keep, spot.addr))
        for number, spot in enumerate(self._fifos):
            yield Watch(engine.base + spot.addr, on_read=partial(self._event, number))
        yield Watch(engine.addr("tm.push"), on_write=self._push, stops=True)

    def forget_events(self) -> None:
        """Drop the references to a capture that has ended."""
        for running in self._running:
            for submission in running:
                submission.seq = None

    def _keep(self, offset: int, value: int, seq: int | None) -> None:
        self._values[offset] = value

    def _last(self, name: str) -> int | None:
        spot = self._profile.spots.get(name)
        return spot.of(self._values[spot.addr]) if spot and spot.addr in self._values else None

    def _push(self, value: int, doorbell: int | None) -> None:
        engine = self._engine
        queue = self._profile["tm.queue"].of(value)
        first, size, count = map(self._last, ("tm.task_address", "tm.task_size", "tm.task_count"))
        submit = engine.queue_event("submit", queue, addr=first, link=doorbell)
        submission = _Submission(submit, queue, self._last(f"tq.network_id[{queue}]"))
        for running in self._running:
            running.append(submission)
        if first is None or size is None or count is None:
            engine.notice("a doorbell rang before the guest was seen to say where the tasks are")
            return
        start = self._last(f"tq.buffer[{queue}][0]") or first
        chain, wanted = self._read_chain(start, size, count or None)
        engine.snapshot(TASKS, start, wanted, chain, link=submit, attrs={"first_size": size, "count": count})
        if first != start:
            copy = engine.memory.read(first, size)
            engine.snapshot("first_task", first, size, copy, link=submit)
            # Drivers put the request's network id into the copy's first word.
            if len(copy) == size <= len(chain) and copy[4:] != chain[4:size]:
                engine.notice(
                    "the copy of a first task, which is what the engine runs, differs from the task in its stream; "
                    "it is in the snapshot named first_task"
                )

    def _read_chain(self, start: int, first_size: int, count: int | None) -> tuple[bytes, int]:
        """The bytes up to the end of the last task, and how many that should be."""
        framing = framing_for(*self._profile.framing or ())
        limit = self._engine.recorder.max_snapshot
        data, asked = b"", first_size
        while True:
            asked = min(asked, limit)
            data += self._engine.memory.read(start + len(data), asked - len(data))
            try:
                end = max(frame.offset + frame.size for frame in framing.frames(data, first_size, count))
            except FramingError as fault:
                if fault.needs is None or len(data) < asked or asked == limit:
                    return data, fault.needs or len(data)
                asked = max(fault.needs, 2 * asked)
            else:
                return data[:end], end

    def _event(self, fifo: int, value: int, read: int | None) -> None:
        network = self._fifos[fifo].of(value)
        running = self._running[fifo]
        for position, submission in enumerate(running):
            if submission.network in (network, None):
                del running[position]
                if not submission.is_complete:
                    submission.is_complete = True
                    self._engine.complete(submission.queue, submission.seq, {})
                return
