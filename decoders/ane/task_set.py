"""Many task descriptors at once: the NumPy path, driven by the definitions in `framing`."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple, cast

import numpy as np

from captures.arrays import Mask, Numbers, rows_by_key
from decoders.ane.framing import Frame, Framing, FramingError, Record, Task, framing_for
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
    """The arrangements whose record number `record` has the same word, and the word at which its values start."""

    record: int
    word: int
    arrangements: Numbers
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

    def blank_task(self, number: int) -> Task:
        """One task's record words, with zero for its header and its values."""
        words, header = self.words(number), self.framing.header_words + int(self._extended[number])
        position, end, records = header, self._ends[self.arrangements[number]], []
        while position < end:
            records.append(Record(words[position], (0,) * self.framing.count(words[position])))
            position += 1 + len(records[-1].values)
        return Task((0,) * header, tuple(records), len(words) - position)

    def addresses(self, space: str) -> list[int]:
        """The addresses of `header` or `task` that any task writes, in order."""
        if space == HEADER:
            return list(range(0, 4 * self.framing.header_words + 4 * int(self._extended.any()), 4)) if len(self) else []
        return sorted(self._by_address)

    def column(self, space: str, addr: int) -> tuple[Numbers, Mask]:
        """Each task's last value for a word, 0 where it writes none, and which tasks write it."""
        if space == HEADER:
            last = 4 * self.framing.header_words
            present = self._extended.copy() if addr == last else np.full(len(self), addr < last)
            positions: Numbers | int = addr // 4
        else:
            found = np.zeros(len(self._ends), np.intp)
            for records, position in self._by_address.get(addr, ()):
                found[records.arrangements] = records.starts + position
            positions = found.take(self.arrangements)
            present = positions != 0
        values = self._words.take(self._starts + positions, mode="clip")
        values *= present
        return values, present

    def tags(self, addr: int) -> Numbers:
        """For each task, the record bits that came with its last write to an address: see `Framing.tag`."""
        tags = np.zeros(len(self._ends), np.uint32)
        for records, _ in self._by_address.get(addr, ()):
            tags[records.arrangements] = self.framing.tag(records.word)
        return tags.take(self.arrangements)

    def rewrites(self, addr: int) -> Iterator[tuple[int, list[int]]]:
        """The tasks that write an address more than once, each with the values before its last."""
        writes = self._by_address.get(addr, [])
        if len(writes) < 2:
            return
        writers = np.concatenate([records.arrangements for records, _ in writes])
        repeated = np.bincount(writers, minlength=len(self._ends)) > 1
        history: dict[int, list[int]] = {}
        for records, position in writes if repeated.any() else ():
            chosen = repeated[records.arrangements]
            tasks, starts = self._tasks_with(records.arrangements[chosen], records.starts[chosen])
            for task, value in zip(tasks.tolist(), self._words[starts + position].tolist(), strict=True):
                history.setdefault(task, []).append(value)
        for task, written in history.items():
            yield task, written[:-1]

    def writes(self) -> dict[str, Numbers]:
        """Every register write in order: task, record, slot (-1 for none), tag, addr and value."""
        names = ("task", "record", "slot", "tag", "addr", "value")
        counts = np.zeros(len(self._ends), np.int64)
        for records in self._records:
            counts[records.arrangements] += self.framing.count(records.word)
        counts = counts[self.arrangements]
        cursor = np.cumsum(counts) - counts
        columns = {name: np.empty(int(counts.sum()), np.int64) for name in names}
        for record, word, arrangements, first_values in self._records:
            tasks, starts = self._tasks_with(arrangements, first_values)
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

    @cached_property
    def _members(self) -> tuple[Numbers, Numbers]:
        """The tasks in order of arrangement, and where those of each arrangement start."""
        counts = np.bincount(self.arrangements, minlength=len(self._ends))
        return np.argsort(self.arrangements, kind="stable"), np.cumsum(np.append(0, counts))

    def _tasks_with(self, arrangements: Numbers, positions: Numbers) -> tuple[Numbers, Numbers]:
        """The tasks of some arrangements, and for each where its arrangement's position is in the words."""
        order, edges = self._members
        firsts, counts = edges[arrangements], edges[arrangements + 1] - edges[arrangements]
        tasks = order[np.repeat(firsts - np.cumsum(counts) + counts, counts) + np.arange(counts.sum())]
        return tasks, self._starts[tasks] + np.repeat(positions, counts)

    def _arrange(self) -> Numbers:
        """Step through all tasks together, parting those whose records differ. Returns one task of each arrangement."""
        framing, words = self.framing, self._words
        ends = self._starts + self.sizes // 4
        positions = self._starts + framing.header_words
        self._extended: Mask = framing.is_extended(words[np.minimum(positions, ends) - 1])
        positions += self._extended
        _, firsts, codes = np.unique(2 * self.sizes + self._extended, return_index=True, return_inverse=True)
        leaders, seen = firsts[codes], np.zeros(len(self), np.int64)
        tasks = np.arange(len(self))
        while True:
            if not (unfinished := positions < ends).all():
                tasks, positions, ends = tasks[unfinished], positions[unfinished], ends[unfinished]
            if not len(tasks):
                break
            found = words.take(positions)
            keys = found.astype(np.int64)
            if len(zeros := np.flatnonzero(found == 0)):  # padding, unless something follows
                keys[zeros] = (words.take(positions[zeros] + 1, mode="clip") != 0).astype(np.int64) << 32
            seen[tasks] = keys
            if len(odd := np.flatnonzero(keys != seen.take(leaders.take(tasks)))):
                parted = tasks[odd]
                _, firsts, codes = np.unique(leaders[parted] << 33 | keys[odd], return_index=True, return_inverse=True)
                leaders[parted] = parted[firsts][codes]
            positions += 1 + framing.count(found)
        is_leader = leaders == np.arange(len(self))
        self.arrangements: Numbers = (np.cumsum(is_leader) - 1)[leaders]
        """A number for each task. Tasks with the same number have the same records, and differ only in values."""
        return np.flatnonzero(is_leader)

    def _walk(self) -> Numbers:
        """Find the records of each arrangement. Returns the tasks that don't frame."""
        framing, samples = self.framing, self._arrange()
        firsts, sizes = self._starts[samples], self.sizes[samples] // 4
        self._ends: Numbers = framing.header_words + self._extended[samples].astype(np.int64)
        """The word at which each arrangement's records end."""
        self._records: list[_Records] = []
        going = np.flatnonzero(self._ends < sizes)
        record = 0
        while len(going):
            starts = self._ends[going] + 1
            found = self._words[firsts[going] + starts - 1].astype(np.int64)
            is_record = np.ones(len(going), np.bool_)
            for row in np.flatnonzero(found == 0).tolist():
                first, size = int(firsts[going[row]]), int(sizes[going[row]])
                is_record[row] = not framing.is_padding(
                    self.data, 4 * (first + int(starts[row]) - 1), 4 * (first + size)
                )
            going, starts, found = going[is_record], starts[is_record], found[is_record]
            self._ends[going] = starts + framing.count(found)
            for same in rows_by_key(np.arange(len(going)), found):
                self._records.append(_Records(record, int(found[same[0]]), going[same], starts[same]))
            going = going[self._ends[going] < sizes[going]]
            record += 1
        return np.flatnonzero((self._ends > sizes)[self.arrangements])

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
        numbers.extend(chain.from_iterable(framing.spans(*stream)))
    except FramingError as error:
        fault = error
    return np.array(numbers, np.int64).reshape(-1, 2), fault
