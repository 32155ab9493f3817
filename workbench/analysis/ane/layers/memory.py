"""Which tasks wrote the bytes that a task reads."""

from array import array
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from workbench.analysis.ane.layers.layouts import MAX_RUNS, Layout, Remainder, are_interleaved
from workbench.analysis.ane.layers.steps import CHAIN, L2, UNKNOWN, Region, Step

__all__ = ["Read", "follow_reads"]

_RECENT = 32
_MOST_MISSES = 256
"""How many writes that add nothing a read looks past, before it gives up."""


class Read(NamedTuple):
    """The contents of a region at some moment."""

    region: Region
    writers: tuple[tuple[int, Region], ...]
    """The tasks whose results it holds, each with the region that it wrote."""
    slot: int | None = None
    """The buffer, if some of it is as the program's caller left it."""
    is_known: bool = True


class _Space:
    """The writes to a buffer, or to L2, in order."""

    def __init__(self, is_spoilt: bool = False) -> None:
        self._writes: list[tuple[Region, Read]] = []
        self._starts, self._ends = array("q"), array("q")
        self._is_spoilt = is_spoilt
        """Whether a task before these may have written anywhere in it."""

    def write(self, region: Region, extent: int, contents: Read) -> None:
        self._writes.append((region, contents))
        self._starts.append(region.base)
        self._ends.append(region.base + extent)

    def _near(self, start: int, end: int) -> Iterator[int]:
        """The writes whose extents meet some addresses, newest first. Most reads need only the last few."""
        starts, ends = self._starts, self._ends
        older = max(0, len(starts) - _RECENT)
        for at in range(len(starts) - 1, older - 1, -1):
            if starts[at] < end and ends[at] > start:
                yield at
        while older:
            newer, older = older, max(0, older - 8 * (len(starts) - older))
            meets = (np.array(starts[older:newer]) < end) & (np.array(ends[older:newer]) > start)
            yield from (np.flatnonzero(meets)[::-1] + older).tolist()

    def read(self, region: Region, remainders: dict[Layout, Remainder]) -> Read:
        _, base, layout, _ = region
        if layout is None:
            # Whatever its extent, it holds the caller's bytes if no task has written the buffer.
            return self._joined(region, [], is_covered=False, is_known=not self._writes)
        parts: list[Read] = []
        rest, misses = None, 0
        for at in self._near(base, base + layout.extent):
            (_, start, written, _), contents = self._writes[at]
            assert written
            if not parts and start == base and (written is layout or written.is_like(layout)):
                return contents
            left = rest = rest or remainders.get(layout) or remainders.setdefault(layout, Remainder(layout))
            if not are_interleaved(layout, written, start - base):
                if max(layout.runs, written.runs) > MAX_RUNS:
                    return self._joined(region, parts, is_covered=False, is_known=False)
                rest = rest.without(written, start - base)
            if rest is not left:
                parts.append(contents)
            if rest.is_empty or (misses := misses + (rest is left)) > _MOST_MISSES:
                return self._joined(region, parts, is_covered=rest.is_empty, is_known=rest.is_empty)
        return self._joined(region, parts, is_covered=False, is_known=True)

    def _joined(self, region: Region, parts: list[Read], *, is_covered: bool, is_known: bool) -> Read:
        slots = {part.slot for part in parts if part.slot is not None}
        is_known = is_known and (is_covered or not (region.space == L2 or self._is_spoilt))
        if is_known and not is_covered:
            slots.add(region.space)
        writers = tuple(dict.fromkeys([writer for part in parts for writer in part.writers]))
        is_known = is_known and len(slots) < 2 and all(part.is_known for part in parts)
        return Read(region, writers, slots.pop() if len(slots) == 1 else None, is_known)


def follow_reads(steps: list[Step]) -> Iterator[list[Read | None]]:
    """For each task, what its first input, second input and weights hold. Each stream starts afresh."""
    remainders: dict[Layout, Remainder] = {}
    spaces: dict[int, _Space] = {}
    stream, chained = None, None

    def read(region: Region) -> Read:
        if region.space >= L2:
            return spaces[region.space].read(region, remainders)
        return Read(region, chained.writers) if chained and region.space == CHAIN else Read(region, (), None, False)

    def write(region: Region, contents: Read) -> None:
        nonlocal spaces, chained
        if region.space == CHAIN:
            chained = contents
        elif region.space == UNKNOWN:
            spaces = defaultdict(lambda: _Space(is_spoilt=True))
        elif region.layout is None:
            spaces[region.space] = _Space(is_spoilt=True)
        else:
            spaces[region.space].write(region, region.layout.extent, contents)

    for task, step in enumerate(steps):
        if step.stream != stream:
            stream, spaces, chained = step.stream, defaultdict(_Space), None
        reads = [region and read(region) for region in step.reads]
        chained = None
        for position, region in step.keeps:
            write(region, reads[position] or Read(region, (), None, False))
        for region in step.writes:
            write(region, Read(region, ((task, region),)))
        yield reads
