"""From accesses to the bytes that they leave in a window of registers, at many moments at once."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from captures.arrays import Mask, Numbers
from decoders.messages.byte_rows import binary_column, ramps
from register_db.model.queues import Signal

__all__ = ["Accesses", "Contents", "Filling"]


class Accesses(NamedTuple):
    """Accesses to one device, in order."""

    seq: Numbers
    is_write: Mask
    offset: Numbers
    width: Numbers
    value: Numbers

    @classmethod
    def joined(cls, parts: Sequence[Accesses]) -> Accesses:
        """Several, one after the other."""
        return parts[0] if len(parts) == 1 else cls(*map(np.concatenate, zip(*parts, strict=True)))

    def take(self, rows: Numbers | slice) -> Accesses:
        """Some of them."""
        if isinstance(rows, np.ndarray) and rows.dtype == np.bool_:
            rows = np.flatnonzero(rows)
        return Accesses(*(column[rows] for column in self))

    def inside(self, addr: int, size: int) -> Mask:
        """Which of them start in a window."""
        return self.offset - np.uint64(addr) < size

    def signals(self, addr: int, signal: Signal) -> Mask:
        """Which of them give a signal at an address."""
        has_value: Mask = self.value & np.uint64(signal.mask) == np.uint64(signal.value)
        return np.equal(self.offset, np.uint64(addr)) & has_value


class Contents(NamedTuple):
    """A window's first bytes at each of some moments."""

    flat: Numbers
    known: Mask
    starts: Numbers
    sizes: Numbers
    carriers: tuple[Numbers, Numbers]

    def columns(self) -> tuple[pa.Array, pa.Array | None]:
        """The `data` and `missing` of messages."""
        data = binary_column(self.flat, self.starts, self.sizes)
        if self.known.all():
            return data, None
        unknown = np.append(0, np.cumsum(~self.known))
        has_holes = unknown[self.starts + self.sizes] > unknown[self.starts]
        return data, binary_column(~self.known * np.uint8(0xFF), self.starts, self.sizes * has_holes)


class Filling:
    """Accesses to a window, with offsets from its start, and the moments at which it is sent.

    `earlier` is what the window held before, and which of its bytes were known. Without it, the window holds
    nothing over from one moment to the next.
    """

    def __init__(self, accesses: Accesses, moments: Numbers, earlier: tuple[Numbers, Mask] | None = None) -> None:
        offset, width = accesses.offset.astype(np.int64), accesses.width.astype(np.int64)
        # Work goes by cells: the most bytes that no access splits.
        spread = int(np.bitwise_or.reduce(offset | width, initial=8))
        self._unit = unit = spread & -spread
        self._seq, self._cell, value = accesses.seq, offset // unit, accesses.value
        if (width != unit).any():
            access, step = ramps(width // unit)
            self._seq, self._cell = self._seq[access], self._cell[access] + step
            value = value[access] >> (8 * unit * step).astype(np.uint64)
        self._value = value.astype(f"<u{unit}")
        self._ends = np.searchsorted(self._seq, moments, "right")
        self._moment = np.repeat(np.arange(len(moments)), np.diff(self._ends, prepend=0))
        self._earlier = earlier

    def extents(self) -> Numbers:
        """For each moment, the end of the last byte that was accessed since the one before."""
        ends = np.zeros(len(self._ends), np.int64)
        np.maximum.at(ends, self._moment, (self._cell + 1) * self._unit)
        return ends

    def contents(self, sizes: Numbers) -> Contents:
        """So many bytes of the window at each moment."""
        unit, counts = self._unit, -(-sizes // self._unit)
        starts = np.cumsum(counts) - counts
        source = np.full(int(counts.sum()), -1)
        fresh = np.flatnonzero(self._cell < counts[self._moment])
        slots = starts[self._moment[fresh]] + self._cell[fresh]
        np.maximum.at(source, slots, fresh)
        kept = fresh[source[slots] == fresh]
        gaps = np.flatnonzero(source < 0)
        moment = np.searchsorted(starts, gaps, "right") - 1
        cell = gaps - starts[moment]
        if self._earlier and len(gaps):
            source[gaps] = self._last_access(cell, self._ends[moment])
        cells = np.append(self._value, self._value.dtype.type(0))[source]
        known = np.repeat(source >= 0, unit).reshape(-1, unit)
        if self._earlier and (old := source[gaps] < 0).any():
            cells[gaps[old]] = self._earlier[0].view(cells.dtype)[cell[old]]
            known[gaps[old]] = self._earlier[1].reshape(-1, unit)[cell[old]]
        return Contents(
            cells.view(np.uint8),
            known.ravel(),
            starts * unit,
            sizes,
            (self._seq[kept], self._moment[kept].astype(np.int32)),
        )

    def _last_access(self, cell: Numbers, before: Numbers) -> Numbers:
        """The last access to each of some cells before a position, or -1."""
        keys = np.append(-1, np.sort(self._cell << 40 | np.arange(len(self._cell))))
        found = keys[np.searchsorted(keys, cell << 40 | before) - 1]
        return np.where(found >> 40 == cell, found & (1 << 40) - 1, -1)

    def leave(self) -> None:
        """Bring `earlier` up to the last moment."""
        assert self._earlier
        memory, known = self._earlier
        last = np.full(len(memory) // self._unit, -1)
        np.maximum.at(last, self._cell, np.arange(len(self._cell)))
        memory.view(self._value.dtype)[last >= 0] = self._value[last[last >= 0]]
        known.reshape(-1, self._unit)[last >= 0] = True
