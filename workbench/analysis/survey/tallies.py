"""What each register does, counted over all of its accesses."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from itertools import pairwise

import numpy as np

from captures.arrays import Mask, Numbers
from workbench.analysis.survey.trace import Trace, stable_order

__all__ = ["COMMONEST", "Tallies", "tally"]

COMMONEST = 3
_SLAB_ACCESSES, _SLAB_REGISTERS = 1 << 17, 1 << 15
_VALUES_SAMPLED = 4096  # of one register, to choose its commonest values; their counts are exact
_LARGEST_STEP = 64
_VALUES = ("lowest_written", "highest_written", "varying", "written_bits", "common_values")
_ONES = np.uint64(2**64 - 1)


@dataclass
class Tallies:
    """One element a register. "Then" and "after" speak of its own accesses within one run."""

    reads: Numbers
    writes: Numbers
    first: Numbers
    """The position of its first access."""
    first_write: Numbers
    lowest_written: Numbers
    """Leaving out 0 and all ones, with which drivers clear and probe; 0 if there is no other."""
    highest_written: Numbers
    widths: Numbers
    """The sizes of its accesses, in bytes, ORed together."""
    varying: Numbers
    written_bits: Numbers
    common_values: Numbers
    common_counts: Numbers
    read_backs: Numbers
    """Reads straight after a write."""
    same_read_backs: Numbers
    rereads: Numbers
    """Reads straight after a read."""
    changed_rereads: Numbers
    set_rereads: Numbers
    """Rereads after a value other than 0."""
    cleared_rereads: Numbers
    modifications: Numbers
    """Writes that change one or two bits of a value just read."""
    acknowledgements: Numbers
    """Writes, straight after a read other than 0, that have all of its bits or only one of them."""
    cleared: Numbers
    """Acknowledgements whose bits then read as 0."""
    kept: Numbers
    """Acknowledgements whose bits then read as 1."""
    self_cleared: Numbers
    """Writes other than 0, with no such bits just read, that are then read until all their bits are 0."""
    steps: Numbers
    """Writes a little above the write before."""
    wraps: Numbers
    repeats: Numbers
    interrupts: Numbers
    """Writes that an interrupt follows."""


def _before(array: Numbers) -> Numbers:
    return np.concatenate([np.zeros(1, array.dtype), array[:-1]])[: len(array)]


def _after(array: Numbers) -> Numbers:
    return np.concatenate([array[1:], np.zeros(1, array.dtype)])[: len(array)]


class _Slab:
    """The accesses with values to some neighbouring registers, register by register and then in order."""

    def __init__(self, trace: Trace, rows: Numbers, counts: Numbers) -> None:
        self.size, self.owner = len(counts), np.repeat(np.arange(len(counts), dtype=np.uint16), counts)
        self.starts = np.cumsum(counts, dtype=np.int64) - counts
        self.is_write, self.value, has_value = trace.is_write[rows], trace.value[rows], trace.has_value[rows]
        self.found = {"first": rows[self.starts], "widths": np.bitwise_or.reduceat(trace.width[rows], self.starts)}
        self.found["writes"] = self.count(self.is_write)
        self.found["first_write"] = np.minimum.reduceat(np.where(self.is_write, rows, len(trace.value)), self.starts)
        self.found["reads"] = counts - self.found["writes"]
        self.found["interrupts"] = self.count(self.is_write & trace.interrupts[rows])
        self.is_read, self.is_write = has_value & ~self.is_write, has_value & self.is_write
        self.follows = np.ones(len(rows), np.bool_)
        self.follows[self.starts] = False
        if len(trace.run_starts) > 1:
            self.follows[1:] &= np.diff(np.searchsorted(trace.run_starts, rows, "right")) == 0
        self._values(counts, has_value)
        self._neighbours()
        self._successive_writes()

    def count(self, mask: Mask) -> Numbers:
        return np.add.reduceat(mask.view(np.uint8), self.starts, dtype=np.int32)

    def _values(self, counts: Numbers, has_value: Mask) -> None:
        value = self.value
        always = np.bitwise_and.reduceat(value if has_value.all() else np.where(has_value, value, _ONES), self.starts)
        self.found["varying"] = np.bitwise_or.reduceat(value, self.starts) & ~always
        written = value * (self.is_write & (value != 0xFFFF_FFFF) & (value != _ONES))
        self.found["written_bits"] = np.bitwise_or.reduceat(written, self.starts)
        self.found["highest_written"] = np.maximum.reduceat(written, self.starts)
        self.found["lowest_written"] = np.minimum.reduceat(written - np.uint64(1), self.starts) + np.uint64(1)
        sampled = np.minimum(counts, _VALUES_SAMPLED)
        owner = np.repeat(np.arange(self.size, dtype=np.uint16), sampled)
        rows = np.arange(len(owner))
        if is_sampled := len(owner) < len(value):
            within = rows - np.repeat(np.cumsum(sampled) - sampled, sampled)
            # Golden-ratio steps, since even ones could fall in with a period of the values.
            spread = (within * 0.6180339887498949 % 1 * counts[owner]).astype(np.int64)
            rows = self.starts[owner] + np.where(counts[owner] > _VALUES_SAMPLED, spread, within)
        owner, chosen = owner[has_value[rows]], value[rows[has_value[rows]]]
        order = np.argsort(chosen)
        order = order[np.argsort(owner[order], kind="stable")]
        owner, chosen = owner[order], chosen[order]
        firsts = np.flatnonzero((owner != _before(owner)) | (chosen != _before(chosen)) | (np.arange(len(owner)) == 0))
        owner, chosen, times = owner[firsts], chosen[firsts], np.diff(firsts, append=len(order))
        order = stable_order(owner.astype(np.int32) << 13 | _VALUES_SAMPLED - times)
        rank = np.arange(len(owner)) - np.searchsorted(owner, np.arange(self.size))[owner]
        top = order[rank < COMMONEST]
        values, tallied = np.zeros((self.size, COMMONEST), np.uint64), np.zeros((self.size, COMMONEST), np.int32)
        at = owner[top], rank[rank < COMMONEST]
        values[at], tallied[at] = chosen[top], times[top]
        if is_sampled:
            for place in range(COMMONEST):
                exact = self.count(has_value & (value == np.repeat(values[:, place], counts)))
                tallied[:, place] = exact * (tallied[:, place] > 0)
            order = np.argsort(-tallied, axis=1, kind="stable")
            values, tallied = np.take_along_axis(values, order, 1), np.take_along_axis(tallied, order, 1)
        self.found |= {"common_values": values, "common_counts": tallied}

    def _neighbours(self) -> None:
        value, last = self.value, _before(self.value)
        after_read, after_write = self.follows & _before(self.is_read), self.follows & _before(self.is_write)
        is_same, was_set, is_zero = value == last, last != 0, value == 0
        common = value & last
        is_apart, covers, is_one_of = common == 0, common == last, (common == value) & (np.bitwise_count(value) == 1)
        read_back, reread, answer = self.is_read & after_write, self.is_read & after_read, self.is_write & after_read
        acknowledges = answer & was_set & ~is_zero & (is_one_of | covers)
        answered = _before(acknowledges) & read_back
        masks = {
            "read_backs": read_back,
            "same_read_backs": read_back & is_same,
            "rereads": reread,
            "changed_rereads": reread & ~is_same,
            "set_rereads": reread & was_set,
            "cleared_rereads": reread & was_set & is_zero,
            "modifications": answer & was_set & ~is_same & (np.bitwise_count(value ^ last) <= 2),
            "acknowledgements": acknowledges,
            "cleared": answered & is_apart,
            "kept": answered & covers,
        }
        self.found |= {name: self.count(mask) for name, mask in masks.items()}
        starts = np.flatnonzero(self.is_write & ~is_zero & ~(after_read & ~is_apart) & _after(read_back))
        breaks = np.append(np.flatnonzero(~(self.is_read & self.follows)), len(value))
        ends = breaks[np.searchsorted(breaks, starts, "right")] - 1
        done = starts[value[ends] & value[starts] == 0]
        self.found["self_cleared"] = np.bincount(self.owner[done], minlength=self.size).astype(np.int32)

    def _successive_writes(self) -> None:
        owner, value = self.owner[self.is_write], self.value[self.is_write]
        is_next, step = owner[1:] == owner[:-1], np.diff(value)
        masks = {
            "steps": step - np.uint64(1) < _LARGEST_STEP,
            "wraps": (value[1:] < value[:-1]) & (value[1:] < _LARGEST_STEP) & (value[1:] <= value[:-1] >> np.uint64(1)),
            "repeats": step == 0,
        }
        for name, mask in masks.items():
            self.found[name] = np.bincount(owner[1:][mask & is_next], minlength=self.size).astype(np.int32)


def _slabs(edges: Numbers) -> Iterator[tuple[slice, slice]]:
    """Registers and their accesses, in parts small enough to stay in the processor's cache."""
    size = len(edges) - 1
    cuts = np.searchsorted(edges, np.arange(0, edges[-1], _SLAB_ACCESSES))
    for first, last in pairwise(sorted({*cuts.tolist(), *range(0, size, _SLAB_REGISTERS), size})):
        yield slice(first, last), slice(edges[first], edges[last])


def tally(trace: Trace) -> Tallies:
    """Count what each register of a trace does."""
    order, edges = trace.by_register
    counts = np.diff(edges).astype(np.int32)
    found: dict[str, Numbers] = {}
    for registers, accesses in _slabs(edges):
        for name, part in _Slab(trace, order[accesses], counts[registers]).found.items():
            if name not in found:
                found[name] = np.empty((len(counts), *part.shape[1:]), part.dtype)
            found[name][registers] = part
    if not found:
        found = {each.name: np.zeros(0, np.uint64 if each.name in _VALUES else np.int32) for each in fields(Tallies)}
        found |= {name: found[name].reshape(0, COMMONEST) for name in ("common_values", "common_counts")}
    return Tallies(**found)
