"""Telling a wait from reads that each matter, and folding a wait into its final read.

A burst is a register's reads between two of the device's writes, and a streak is a burst's neighbouring reads of one
value. Only values that the runs show to be busy values are folded. Every other read is a step of its own.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from rapidfuzz.distance import Levenshtein

from captures.arrays import Mask, Numbers, factorize, rows_by_key
from workbench.analysis.diffing.align import mix, positions_in

__all__ = ["FIFO_ROLES", "Folded", "Polling", "Streaks", "fold", "learn"]

FIFO_ROLES = ("fifo", "event_fifo")

_LONGEST_LOOP = 32
_LONG_STREAK = 16
"""From this length, a streak that is no wait is one step, whose length is compared."""
_MOST_BUSY_VALUES = 4
"""Of a register that also gives varied values."""
_SAMPLE = 2_000


class Streaks:
    """One run's streaks, sorted by register. `breaks` marks the events at which another device's start."""

    def __init__(self, places: Numbers, values: Numbers, is_read: Mask, breaks: Mask | None = None) -> None:
        self.size = len(places)
        stretch = np.cumsum(~is_read if breaks is None else ~is_read | breaks, dtype=np.int32)
        rows = np.flatnonzero(is_read).astype(np.int32)
        keys = places[rows]
        rows = rows[np.argsort(keys.astype(np.min_scalar_type(keys.max(initial=0))), kind="stable")]
        places, values = places[rows], values[rows]
        goes_on, repeats = np.zeros(len(rows), np.bool_), np.zeros(len(rows), np.bool_)
        goes_on[:-1] = (np.diff(places) == 0) & (np.diff(stretch[rows]) == 0) & (np.diff(rows) <= _LONGEST_LOOP)
        repeats[:-1] = goes_on[:-1] & (values[1:] == values[:-1])
        ends = np.flatnonzero(~repeats)
        self.rows: Numbers = rows
        """The events of all the streaks, one streak after another."""
        self.length: Numbers = np.diff(ends, prepend=-1).astype(np.int32)
        self.first: Numbers = rows[ends - self.length + 1]
        self.last: Numbers = rows[ends]
        self.place: Numbers = places[ends]
        self.token: Numbers = mix(self.place, values[ends])
        self.gives_way: Mask = goes_on[ends]
        """Whether the burst goes on, with another value."""
        starts = np.flatnonzero(np.roll(~self.gives_way, 1))
        count = np.diff(starts, append=len(ends))
        third = np.minimum(starts + 2, len(ends) - 1)
        clears = (count == 3) & (self.token[starts] == self.token[third]) & (self.length[third] == 1)
        self.plain: Mask = np.repeat((count <= 2) | clears, count)
        """Whether the burst changes its value once at most, but for a last read that goes back to the first value."""

    def inside_waits(self, absorbed: Mask) -> Mask:
        """Which streaks lie between the first read of a wait and the read that ends it."""
        waits = np.flatnonzero(absorbed)
        reach = np.zeros(self.size + 1, np.int32)
        reach[self.first[waits] + 1] = self.first[waits + 1]
        return np.asarray(np.maximum.accumulate(reach)[self.first] > self.last)


class Polling(NamedTuple):
    """What the runs show of values, each as a token of the register and the value."""

    repeated: Numbers
    """How often these are read in a row doesn't count."""
    busy: Numbers
    """Nor whether these are read at all before the value that follows them."""
    in_body: Numbers
    """Nor whether these are read while another register is waited for."""
    unshared: Numbers
    """Those of the repeated values that only one of the first two runs ever reads."""


class Folded(NamedTuple):
    """The events that are left, and how many reads each stands for."""

    rows: Numbers
    reads: Numbers
    counted: Mask
    """Whether the number of reads is to be compared."""
    spinning: Mask
    """Whether a read could be one more turn of a wait."""


def _has(tokens: Numbers, among: Numbers) -> Mask:
    return positions_in(tokens, among) >= 0


def _vary_by_chance(lengths: Sequence[Numbers]) -> bool:
    """Whether too many streaks of a value differ in length between the runs for edits to explain it."""
    first, *others = (each[:_SAMPLE].tolist() for each in lengths)
    pooled = np.concatenate(lengths)
    return 4 * int(np.count_nonzero(pooled > 1)) >= len(pooled) and any(
        Levenshtein.distance(first, other) - abs(len(first) - len(other)) >= max(3, min(len(first), len(other)) / 8)
        for other in others
    )


def _busy_among_data(runs: Sequence[Streaks], place: int, candidates: Numbers) -> list[int]:
    """Which values of a register with varied bursts are busy. Each is judged with those before it taken out."""
    sides = []
    for run in runs:
        span = slice(*np.searchsorted(run.place, np.array([place, place + 1], run.place.dtype)))
        sides.append((run.token[span], run.length[span], np.cumsum(np.roll(~run.gives_way[span], 1))))
    found = []
    for token in candidates[:_MOST_BUSY_VALUES]:
        lengths = []
        for tokens, length, burst in sides:
            rows = np.flatnonzero(tokens == token)
            streak = np.cumsum((np.diff(rows, prepend=-2) > 1) | (np.diff(burst[rows], prepend=-1) != 0)) - 1
            lengths.append(np.bincount(streak, length[rows]).astype(np.int64))
        if _vary_by_chance(lengths):
            found.append(int(token))
            sides = [(t[t != token], length[t != token], burst[t != token]) for t, length, burst in sides]
    return found


def _differ_by_one_read(a: Numbers, b: Numbers) -> bool:
    """Whether two runs' streaks of a value have the same lengths, but for one."""
    codes, distinct = factorize(np.concatenate([a, b]))
    surplus = np.bincount(codes, np.repeat([1, -1], [len(a), len(b)]), len(distinct))
    is_fixed = any(len(each) >= 4 and np.mean(each == max(2, np.median(each))) >= 4 / 5 for each in (a, b))
    return (is_fixed or min(len(a), len(b)) >= _LONG_STREAK) and int(np.abs(surplus).sum()) <= 2


class _Evidence:
    """What each run shows of some values."""

    def __init__(self, runs: Sequence[Streaks], tokens: Sequence[Numbers]) -> None:
        self.runs = runs
        self.tokens = factorize(np.concatenate(tokens))[1]
        self._codes = [positions_in(run.token, self.tokens) for run in runs]
        self.place = np.zeros(len(self.tokens) + 1, np.int64)
        for run, codes in zip(runs, self._codes, strict=True):
            self.place[codes] = run.place
        self.is_plain: Mask = self.total([~run.plain for run in runs]) == 0

    def _each(self, weights: Sequence[Numbers]) -> list[Numbers]:
        return [np.bincount(c + 1, w, len(self.tokens) + 1)[1:] for c, w in zip(self._codes, weights, strict=True)]

    def total(self, weights: Sequence[Numbers]) -> Numbers:
        """For each value, the sum of a figure over its streaks."""
        return np.asarray(np.sum(self._each(weights), axis=0))

    def steady(self) -> Mask:
        """The values that the driver reads a fixed number of times, but for one read more or less in B."""
        reads, found = self._each([run.length for run in self.runs]), np.zeros(len(self.tokens), np.bool_)
        if len(reads) > 1:
            wanted = np.append((np.abs(reads[0] - reads[1]) == 1) & (reads[0] == reads[2 % len(reads)]), False)
            sides = []
            for run, codes in zip(self.runs[:2], self._codes, strict=False):
                rows = np.flatnonzero(wanted[codes])
                sides.append({int(codes[same[0]]): run.length[same] for same in rows_by_key(rows, codes[rows])})
            for code in sides[0].keys() & sides[1].keys():
                found[code] = _differ_by_one_read(sides[0][code], sides[1][code])
        return found


def learn(runs: Sequence[Streaks]) -> Polling:
    """Judge values by all the runs together, so that all are folded alike."""
    # One read before the last is no proof of spinning: a driver may always read the register twice.
    seen = _Evidence(runs, [run.token[run.length + run.gives_way > 2] for run in runs])
    repeated = seen.is_plain & ~seen.steady()
    varied = np.flatnonzero(~seen.is_plain)
    if len(runs) > 1:
        varied = varied[np.argsort(-seen.total([run.length - 1 for run in runs])[varied], kind="stable")]
        groups = rows_by_key(varied, seen.place[varied])
        found = [t for same in groups for t in _busy_among_data(runs, int(seen.place[same[0]]), seen.tokens[same])]
        repeated |= _has(seen.tokens, np.array(found, np.uint64))
    # A done bit that clears on reading gives way too, but it isn't read again and again first.
    spun = seen.total([run.gives_way & (run.length > 1) for run in runs])
    busy = seen.tokens[repeated & (spun > 0) & (8 * spun >= seen.total([run.gives_way for run in runs]))]
    inside = [run.inside_waits(run.gives_way & _has(run.token, busy)) for run in runs]
    body = _Evidence(runs, [run.token[within & (run.length > 1)] for run, within in zip(runs, inside, strict=True)])
    in_body = body.tokens[body.is_plain]
    # A listing says how often a value was read, so nothing is lost there by folding a streak.
    folded = np.union1d(seen.tokens[repeated | (len(runs) == 1)], in_body)
    shared = np.all(
        [np.bincount(positions_in(run.token, folded) + 1, minlength=len(folded) + 1)[1:] for run in runs[:2]], 0
    )
    return Polling(folded, busy, in_body, folded[~shared])


def fold(run: Streaks, polling: Polling, others: Sequence[Streaks] = ()) -> Folded:
    """Fold each wait into its final read. A value that one of `others` never reads keeps a step."""
    repeated = _has(run.token, polling.repeated)
    # A listing has no other run to go by, so it keeps a value that is read once: it may be a done bit.
    absorbed = run.gives_way & _has(run.token, polling.busy) & (bool(others) | (run.length > 1))
    gone = absorbed | (_has(run.token, polling.in_body) & run.inside_waits(absorbed))
    for other in others:
        hidden = np.flatnonzero(gone)
        codes, tokens = factorize(run.token[hidden])
        first = np.zeros(len(tokens), np.int64)
        first[codes[::-1]] = hidden[::-1]
        found = positions_in(np.concatenate([other.token, run.token[~gone]]), tokens)
        own = first[np.bincount(found + 1, minlength=len(tokens) + 1)[1:] == 0]
        gone[own] = absorbed[own] = False
    counted = ~repeated & (run.length >= _LONG_STREAK)
    whole = repeated | counted
    keep, reads = np.ones(run.size, np.bool_), np.ones(run.size, np.int32)
    keep[run.rows[np.repeat(whole, run.length)]] = False
    keep[run.last[whole & ~gone]] = True
    reads[run.last[whole]] = run.length[whole]
    ends = np.flatnonzero(~absorbed)
    waited = np.diff(np.cumsum(run.length * absorbed)[ends], prepend=0)
    reads[np.where(whole, run.last, run.first)[ends]] += waited.astype(np.int32)
    is_counted, spinning = np.zeros(run.size, np.bool_), np.zeros(run.size, np.bool_)
    is_counted[run.last[counted]] = True
    spinning[run.rows] = np.repeat(repeated | (run.length > 1) | (run.plain & run.gives_way), run.length)
    rows = np.flatnonzero(keep)
    return Folded(rows, reads[rows], is_counted[rows], spinning[rows])
