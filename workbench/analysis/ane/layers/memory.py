"""Which tasks wrote the bytes that a task reads."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from workbench.analysis.ane.layers.layouts import MAX_RUNS, Layout, are_interleaved
from workbench.analysis.ane.layers.steps import CHAIN, L2, UNKNOWN, Region, Step

__all__ = ["Read", "follow_reads"]


class Read(NamedTuple):
    """The contents of a region at some moment."""

    region: Region
    writers: tuple[tuple[int, Region], ...]
    """The tasks whose results it holds, each with the region that it wrote."""
    slot: int | None = None
    """The buffer, if some of it is as the program's caller left it."""
    is_known: bool = True


class _Write(NamedTuple):
    base: int
    layout: Layout
    contents: Read


_Stretch = tuple[int, int, tuple[_Write, ...]]
_Overlaps = dict[tuple[Layout, Layout, int, int, int], int]


class _Space:
    """A buffer, or L2, as stretches of addresses. The writes that share a stretch are interleaved in it."""

    def __init__(self, overlaps: _Overlaps) -> None:
        self._starts: list[int] = []
        self._stretches: list[_Stretch] = []
        self._overlaps = overlaps
        self.is_spoilt = False
        """Whether a task may have written anywhere in it."""

    def spoil(self) -> None:
        self._starts, self._stretches, self.is_spoilt = [], [], True

    def _span(self, start: int, end: int) -> slice:
        first = bisect_right(self._starts, start)
        if first and self._stretches[first - 1][1] > start:
            first -= 1
        return slice(first, bisect_left(self._starts, end))

    def write(self, base: int, layout: Layout, contents: Read) -> None:
        end, write = base + layout.extent, _Write(base, layout, contents)
        span = self._span(base, end)
        found = self._stretches[span]
        stretches: list[_Stretch] = [(found[0][0], base, found[0][2])] if found and found[0][0] < base else []
        done = base
        for low, high, writes in found:
            kept = [old for old in writes if old.base != base and are_interleaved(old.layout, layout, base - old.base)]
            if kept:
                if low > done:
                    stretches.append((done, low, (write,)))
                stretches.append((max(low, base), done := min(high, end), (*kept, write)))
        if done < end:
            stretches.append((done, end, (write,)))
        if found and found[-1][1] > end:
            stretches.append((end, *found[-1][1:]))
        self._stretches[span] = stretches
        self._starts[span] = [stretch[0] for stretch in stretches]

    def read(self, region: Region, layout: Layout) -> Read:
        base = region.base
        found = self._stretches[self._span(base, base + layout.extent)]
        if len(found) == 1:
            low, high, writes = found[0]
            if writes[-1].layout is layout and writes[-1].base == low == base and high == base + layout.extent:
                return writes[-1].contents
        parts: dict[int, Read] = {}
        missing, is_known = layout.size, True
        for low, high, writes in found:
            for write in writes:
                if max(layout.runs, write.layout.runs) > MAX_RUNS:
                    return Read(region, (), is_known=False)
                if shared := self._overlap(layout, write.layout, write.base - base, low - base, high - base):
                    missing -= shared
                    parts[id(write)] = write.contents
                    if shared == layout.size == write.layout.size and layout.is_like(write.layout):
                        return write.contents
        slots = {part.slot for part in parts.values()} - {None}
        if missing > 0:
            is_known = region.space != L2 and not self.is_spoilt
            slots |= {region.space} if is_known else set()
        writers = tuple(dict.fromkeys(writer for part in parts.values() for writer in part.writers))
        is_known = is_known and len(slots) < 2 and all(part.is_known for part in parts.values())
        return Read(region, writers, slots.pop() if len(slots) == 1 else None, is_known)

    def read_anywhere(self, region: Region) -> Read:
        """A read of unknown extent still gets the caller's bytes from a buffer that no task has written."""
        is_fresh = region.space != L2 and not self._starts and not self.is_spoilt
        return Read(region, (), region.space if is_fresh else None, is_fresh)

    def _overlap(self, read: Layout, written: Layout, distance: int, low: int, high: int) -> int:
        """How many bytes between `low` and `high` both have. Addresses count from the first that is read."""
        key = read, written, distance, low, high
        if key not in self._overlaps:
            near = read.starts[np.searchsorted(read.starts, low - read.run) : np.searchsorted(read.starts, high)]
            below, above = (written.bytes_below(np.clip(at, low, high) - distance) for at in (near, near + read.run))
            self._overlaps[key] = int((above - below).sum())
        return self._overlaps[key]


class _Memory(dict[int, _Space]):
    """All that one stream's tasks have written so far."""

    def __init__(self, overlaps: _Overlaps) -> None:
        self._overlaps = overlaps
        self._is_spoilt = False
        self.chained: Read | None = None

    def __missing__(self, space: int) -> _Space:
        self[space] = _Space(self._overlaps)
        self[space].is_spoilt = self._is_spoilt
        return self[space]

    def read(self, region: Region) -> Read:
        if region.space == CHAIN and self.chained:
            return Read(region, self.chained.writers)
        if region.space in (CHAIN, UNKNOWN):
            return Read(region, (), is_known=False)
        space = self[region.space]
        if region.layout is None:
            return space.read_anywhere(region)
        return space.read(region, region.layout)

    def write(self, region: Region, contents: Read) -> None:
        if region.space == UNKNOWN:
            self.clear()
            self._is_spoilt = True
        elif region.layout is None:
            self[region.space].spoil()
        else:
            self[region.space].write(region.base, region.layout, contents)


def follow_reads(steps: list[Step]) -> Iterator[list[Read | None]]:
    """For each task, what its first input, second input and weights hold. Each stream starts afresh."""
    overlaps: _Overlaps = {}
    memory, stream = _Memory(overlaps), 0
    for task, step in enumerate(steps):
        if step.stream != stream:
            memory, stream = _Memory(overlaps), step.stream
        reads = [region and memory.read(region) for region in step.reads]
        for position, region in step.keeps:
            memory.write(region, reads[position] or Read(region, (), is_known=False))
        memory.chained = None
        for region in step.writes:
            result = Read(region, ((task, region),))
            if region.space == CHAIN:
                memory.chained = result
            else:
                memory.write(region, result)
        yield reads
