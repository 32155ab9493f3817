"""Many task descriptors at once: the NumPy path, driven by the definitions in `framing`."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple, cast

import numpy as np

from captures.arrays import Mask, Numbers, rows_by_key
from decoders.ane.framing import Frame, Framing, FramingError, Task, framing_for
from register_db.errors import DatabaseError
from register_db.model.chips import Generation
from register_db.model.definitions import HEADER

__all__ = ["Stream", "TaskSet", "framing_of"]


def framing_of(generation: Generation) -> Framing:
    """The framing of a generation's tasks."""
    if generation.framing is None or generation.header_words is None:
        raise DatabaseError(f"the database gives no task framing for {generation.name}: no sample of it is known")
    return framing_for(generation.framing, generation.header_words, generation.closing_record)


class Stream(NamedTuple):
    """The bytes of a task stream, and what its container or doorbell said about it."""

    data: bytes
    first_size: int | None = None
    task_count: int | None = None


class _Records(NamedTuple):
    """The tasks whose record number `record` has the same word, and where in the words its values start."""

    record: int
    word: int
    tasks: Numbers
    starts: Numbers


class TaskSet:
    """The tasks of some streams, as one column a register. A stream is read up to its first fault."""

    def __init__(self, framing: Framing, streams: Sequence[Stream]) -> None:
        self.framing = framing
        self.faults: dict[int, FramingError] = {}
        """The fault of each stream that has one, by the stream's position."""
        self._streams = list(streams)
        found: dict[Stream, tuple[int, Numbers, FramingError | None]] = {}
        parts: list[bytes] = []
        size = 0
        for position, stream in enumerate(streams):
            if stream not in found:
                frames, fault = _frames(framing, stream)
                found[stream] = size, frames, fault
                parts.append(stream.data[: int(frames.sum(axis=1).max(initial=0))])
                size += len(parts[-1])
            if fault := found[stream][2]:
                self.faults[position] = fault
        self.data = b"".join(parts)
        self._words = np.frombuffer(self.data, "<u4")
        placed = [found[stream] for stream in streams]
        counts = [len(frames) for _, frames, _ in placed]
        frames = np.concatenate([np.empty((0, 2), np.int64), *(frames for _, frames, _ in placed)])
        self.stream: Numbers = np.repeat(np.arange(len(placed)), counts)
        self.offsets: Numbers = frames[:, 0]
        self.sizes: Numbers = frames[:, 1]
        self._starts = (self.offsets + np.array([base for base, _, _ in placed], np.int64)[self.stream]) // 4
        while len(broken := self._walk()):
            self._drop_from(broken)

    def __len__(self) -> int:
        return len(self.sizes)

    def task(self, number: int) -> Task:
        """One task, parsed by Construct."""
        return self.framing.parse_task(self.data, Frame(4 * int(self._starts[number]), int(self.sizes[number])))

    def words(self, number: int) -> list[int]:
        """One task's words as they lie in the stream."""
        start = self._starts[number]
        return cast(list[int], self._words[start : start + self.sizes[number] // 4].tolist())

    @cached_property
    def arrangements(self) -> Numbers:
        """A number for each task. Tasks with the same number have the same records, and differ only in values."""
        numbers, unused = self._extended.astype(np.int64), 2
        for records in self._records:
            distinct, codes = np.unique(numbers[records.tasks], return_inverse=True)
            numbers[records.tasks] = unused + codes
            unused += len(distinct)
        return numbers

    def addresses(self, space: str) -> list[int]:
        """The addresses of `header` or `task` that any task writes, in order."""
        if space == HEADER:
            return list(range(0, 4 * self.framing.header_words + 4 * int(self._extended.any()), 4)) if len(self) else []
        return sorted(self._by_address)

    def column(self, space: str, addr: int) -> tuple[Numbers, Mask]:
        """Each task's last value for a word, 0 where it writes none, and which tasks write it."""
        values, present = np.zeros(len(self), np.uint32), np.zeros(len(self), np.bool_)
        if space == HEADER:
            if addr <= 4 * self.framing.header_words:
                present[:] = self._extended if addr == 4 * self.framing.header_words else True
                values[present] = self._words[self._starts[present] + addr // 4]
            return values, present
        for records, position in self._by_address.get(addr, ()):
            values[records.tasks] = self._words[position:].take(records.starts)
            present[records.tasks] = True
        return values, present

    def tags(self, addr: int) -> Numbers:
        """For each task, the record bits that came with its last write to an address: see `Framing.tag`."""
        tags = np.zeros(len(self), np.uint32)
        for records, _ in self._by_address.get(addr, ()):
            tags[records.tasks] = self.framing.tag(records.word)
        return tags

    def rewrites(self, addr: int) -> Iterator[tuple[int, list[int]]]:
        """The tasks that write an address more than once, each with the values before its last."""
        writes = self._by_address.get(addr, [])
        if len(writes) < 2:
            return
        repeated = np.bincount(np.concatenate([records.tasks for records, _ in writes]), minlength=len(self)) > 1
        history: dict[int, list[int]] = {}
        for records, position in writes:
            chosen = repeated[records.tasks]
            values = self._words[records.starts[chosen] + position]
            for task, value in zip(records.tasks[chosen].tolist(), values.tolist(), strict=True):
                history.setdefault(task, []).append(value)
        for task, written in history.items():
            yield task, written[:-1]

    def writes(self) -> dict[str, Numbers]:
        """Every register write in order: task, record, slot (-1 for none), tag, addr and value."""
        names = ("task", "record", "slot", "tag", "addr", "value")
        counts = np.zeros(len(self), np.int64)
        for records in self._records:
            counts[records.tasks] += self.framing.count(records.word)
        cursor = np.cumsum(counts) - counts
        columns = {name: np.empty(int(counts.sum()), np.int64) for name in names}
        for record, word, tasks, starts in self._records:
            addresses, slot = self.framing.addresses(word), self.framing.slot(word)
            steps = np.arange(len(addresses))
            rows = cursor[tasks, None] + steps
            values = self._words[starts[:, None] + steps]
            given: tuple[Any, ...] = (
                tasks[:, None],
                record,
                -1 if slot is None else slot,
                self.framing.tag(word),
                addresses,
                values,
            )
            for name, value in zip(names, given, strict=True):
                columns[name][rows] = value
            cursor[tasks] += len(addresses)
        return columns

    @cached_property
    def _by_address(self) -> dict[int, list[tuple[_Records, int]]]:
        by_address: dict[int, list[tuple[_Records, int]]] = {}
        for records in self._records:
            for position, addr in enumerate(self.framing.addresses(records.word)):
                by_address.setdefault(addr, []).append((records, position))
        return by_address

    def _walk(self) -> Numbers:
        """Step through all tasks together, one record at a time. Returns the tasks that don't frame."""
        framing, words = self.framing, self._words
        ends = self._starts + self.sizes // 4
        positions = self._starts + framing.header_words
        self._extended: Mask = framing.is_extended(words[np.minimum(positions, ends) - 1])
        positions += self._extended
        broken = [np.flatnonzero(positions > ends)]
        tasks = np.flatnonzero(positions < ends)
        self._records: list[_Records] = []
        record = 0
        while len(tasks):
            starts = positions[tasks] + 1
            found = words[starts - 1].astype(np.int64)
            positions[tasks] = starts + framing.count(found)
            fits = positions[tasks] <= ends[tasks]
            padding = np.zeros(len(tasks), np.bool_)
            for row in np.flatnonzero(found == 0).tolist():
                padding[row] = framing.is_padding(self.data, 4 * int(starts[row] - 1), 4 * int(ends[tasks[row]]))
            broken.append(tasks[~fits & ~padding])
            keep = np.flatnonzero(fits & ~padding)
            for same in rows_by_key(keep, found[keep]):
                self._records.append(_Records(record, int(found[same[0]]), tasks[same], starts[same]))
            tasks = tasks[keep]
            tasks = tasks[positions[tasks] < ends[tasks]]
            record += 1
        return np.sort(np.concatenate(broken))

    def _drop_from(self, broken: Numbers) -> None:
        keep = np.ones(len(self), np.bool_)
        for first in broken[np.unique(self.stream[broken], return_index=True)[1]].tolist():
            position = int(self.stream[first])
            try:
                self.framing.parse_task(
                    self._streams[position].data, Frame(int(self.offsets[first]), int(self.sizes[first]))
                )
            except FramingError as fault:
                self.faults[position] = fault
            keep[first : np.searchsorted(self.stream, position, "right")] = False
        self.stream, self.offsets, self.sizes = self.stream[keep], self.offsets[keep], self.sizes[keep]
        self._starts = self._starts[keep]


def _frames(framing: Framing, stream: Stream) -> tuple[Numbers, FramingError | None]:
    numbers: list[int] = []
    fault = None
    try:
        for frame in framing.frames(*stream):
            numbers += frame
    except FramingError as error:
        fault = error
    return np.array(numbers, np.int64).reshape(-1, 2), fault
