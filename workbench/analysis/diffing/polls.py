"""Telling a wait from reads that each matter, and folding a wait into its final reads.

A burst is a register's reads between two of the device's other events, or of its waits' ends.
A register is polled if the runs' bursts differ as spinning makes them differ.
Otherwise, as for a FIFO, all its reads are compared.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from rapidfuzz.distance import Levenshtein

from captures.arrays import Mask, Numbers, factorize
from workbench.analysis.diffing.align import mix

__all__ = ["Bursts", "Folded", "Polling", "fold", "learn"]

_LONGEST_LOOP = 32
_SAMPLE = 2_000
_BUSY_SHARE = 0.9


class Bursts:
    """One run's reads, sorted by register. `breaks` marks the events that start a new stretch of reads."""

    def __init__(self, places: Numbers, values: Numbers, is_read: Mask, breaks: Mask | None = None) -> None:
        self.size = len(places)
        stretch = np.cumsum(~is_read if breaks is None else ~is_read | breaks, dtype=np.int32)
        rows = np.flatnonzero(is_read).astype(np.int32)
        keys = places[rows]
        self.rows: Numbers = rows[np.argsort(keys.astype(np.min_scalar_type(keys.max(initial=0))), kind="stable")]
        self.places: Numbers = places[self.rows]
        self.values: Numbers = values[self.rows]
        self.gap: Numbers = np.zeros(len(rows), np.int32)
        """Events from each read to the register's next read in the same burst, or 0."""
        self.again: Mask = np.zeros(len(rows), np.bool_)
        """Whether the register is read again in the same stretch, however much later."""
        self.again[:-1] = (np.diff(self.places) == 0) & (np.diff(stretch[self.rows]) == 0)
        gaps = np.diff(self.rows)
        self.gap[:-1] = gaps * (self.again[:-1] & (gaps <= _LONGEST_LOOP))

    def span(self, place: int) -> slice:
        """Where a register's reads lie."""
        return slice(*np.searchsorted(self.places, np.array([place, place + 1], self.places.dtype)))

    def of(self, place: int) -> tuple[Numbers, Numbers]:
        """A register's values and gaps."""
        span = self.span(place)
        return self.values[span], self.gap[span]

    def end_at(self, rows: Numbers) -> bool:
        """Let no burst go on past these events, and say whether any did."""
        passed = np.zeros(self.size + 1, np.int32)
        passed[rows + 1] = 1
        np.cumsum(passed, out=passed)
        crosses = passed[self.rows + self.gap] > passed[self.rows]
        self.gap[crosses] = 0
        return bool(crosses.any())

    def reread(self) -> Numbers:
        """The registers that are read twice in some burst."""
        return factorize(self.places[self.gap > 0])[1]


class Polling(NamedTuple):
    """What the runs show of each register."""

    polled: Mask
    spins_alone: Mask
    busy: Numbers
    """Tokens of register and value after which the wait nearly always goes on."""
    often_busy: Numbers


class Folded(NamedTuple):
    """The events that are left, how many reads each stands for, and the row of the first of those."""

    rows: Numbers
    reads: Numbers
    first: Numbers
    passed: tuple[Numbers, Numbers]
    """Each value that a wait saw before its end, after the row of that end."""


def _lengths(gaps: Numbers) -> Numbers:
    return np.diff(np.flatnonzero(gaps == 0), prepend=-1)


def _is_data(earlier: Sequence[Numbers]) -> bool:
    """Whether values are varied, are no counter, and come out much the same in each run: noise would not."""
    longest = max(earlier, key=len)[:_SAMPLE]
    rises = np.count_nonzero(longest[1:] > longest[:-1]) / max(1, len(longest) - 1)
    if len(longest) < 4 or 2 * len(set(longest.tolist())) < len(longest) or not 0.15 < rises < 0.85:
        return False
    return all(
        Levenshtein.normalized_similarity(longest.tolist(), other[:_SAMPLE].tolist()) >= 0.5 for other in earlier
    )


def _is_polled(sides: Sequence[tuple[Numbers, Numbers]]) -> bool:
    earlier = [values[gaps > 0] for values, gaps in sides]
    pooled = np.concatenate(earlier)
    # One read before the last is no proof of spinning: a driver may always read the register twice.
    spins = len(sides) == 1 or any(np.logical_and(gaps[1:], gaps[:-1]).any() for _, gaps in sides)
    if spins and (pooled == pooled[0]).all():
        return True
    repeats = sum(np.count_nonzero((values[1:] == values[:-1]) & (gaps[:-1] > 0)) for values, gaps in sides)
    mostly_repeats = bool(2 * repeats >= len(pooled))
    if len(sides) == 1:
        return mostly_repeats or 8 * len(factorize(pooled)[1]) <= len(pooled)
    lengths = [_lengths(gaps) for _, gaps in sides]
    if all(np.array_equal(lengths[0], other) for other in lengths[1:]):
        return False
    return mostly_repeats or (not _is_data(earlier) and _vary_by_chance(lengths))


def _vary_by_chance(lengths: Sequence[Numbers]) -> bool:
    """Whether too many bursts differ in length between the runs for edits to explain it."""
    long = [each[each > 1][:_SAMPLE].tolist() for each in lengths]
    enough = max(map(len, long)) / 4
    return any(
        np.count_nonzero(lengths[0] != other) >= enough
        if len(other) == len(lengths[0])
        else Levenshtein.distance(long[0], its_long) >= enough
        for other, its_long in zip(lengths[1:], long[1:], strict=True)
    )


def _busy_values(sides: Sequence[tuple[Numbers, Numbers, Mask]]) -> Numbers:
    """The value that a register's waits most often go on after, and any other that is mostly read again at once."""
    distinct, counts = np.unique(np.concatenate([v[gaps > 0][:_SAMPLE] for v, gaps, _ in sides]), return_counts=True)
    usual = distinct[counts.argmax()]
    others = [(values, np.flatnonzero(again & (values != usual))) for values, _, again in sides]
    distinct, codes = np.unique(np.concatenate([values[rows] for values, rows in others]), return_inverse=True)
    repeated = np.concatenate([values[rows] == values[rows + 1] for values, rows in others])
    return np.append(distinct[2 * np.bincount(codes[repeated], minlength=len(distinct)) > np.bincount(codes)], usual)


def _sure_ends(runs: Sequence[Bursts], place: int) -> list[Mask] | None:
    """Which reads of a polled register end a wait whatever follows, if the runs show that."""
    sides = [(*run.of(place), run.again[run.span(place)]) for run in runs]
    busy = _busy_values(sides)
    sides = [(np.isin(values, busy, invert=True, kind="sort"), gaps, again) for values, gaps, again in sides]
    if any((ready[:-1] & again[:-1] & ~ready[1:]).any() for ready, _, again in sides):
        # It was ready and then busy again: a second wait if that happens alike in each run, and otherwise flicker.
        waits = [_lengths(again[ready | ~again]) for ready, _, again in sides]
        return None if _vary_by_chance(waits) else [ready for ready, _, _ in sides]
    if all(gaps.max(initial=0) <= 1 for _, gaps, _ in sides):
        return [ready & (gaps == 0) for ready, gaps, _ in sides]
    return None


def _polled(runs: Sequence[Bursts], allowed: Mask) -> Mask:
    polled = np.zeros(len(allowed), np.bool_)
    for place in np.unique(np.concatenate([run.reread() for run in runs])).tolist():
        polled[place] = allowed[place] and _is_polled([run.of(place) for run in runs])
    return polled


def _part_waits(runs: Sequence[Bursts], polled: Mask) -> bool:
    """End all bursts wherever a wait surely ends, and say whether that parted any."""
    ends: list[list[Numbers]] = [[] for _ in runs]
    for place in np.flatnonzero(polled).tolist():
        for rows, run, chosen in zip(ends, runs, _sure_ends(runs, place) or (), strict=False):
            rows.append(run.rows[run.span(place)][chosen])
    parted = [run.end_at(np.concatenate(rows)) for run, rows in zip(runs, ends, strict=True) if rows]
    return any(parted)


def learn(runs: Sequence[Bursts], count: int, never: Mask | None = None) -> Polling:
    """Judge `count` registers by all the runs together, so that all are folded alike. `never` marks known FIFOs.

    Bursts that turn out to hold several waits are parted in place.
    """
    allowed = np.ones(count, np.bool_) if never is None else ~never
    polled, spins_alone = _polled(runs, allowed), np.zeros(count, np.bool_)
    if len(runs) > 1 and _part_waits(runs, polled):
        polled = _polled(runs, allowed)
    tokens, goes_on = [], []
    for run in runs:
        spins_alone[run.places[run.gap == 1]] = True
        chosen = polled[run.places]
        tokens.append(mix(run.places[chosen], run.values[chosen]))
        goes_on.append(run.gap[chosen] > 0)
    codes, distinct = factorize(np.concatenate(tokens))
    seen = np.bincount(codes, minlength=len(distinct))
    share = np.bincount(codes[np.concatenate(goes_on)], minlength=len(distinct)) / np.maximum(seen, 1)
    return Polling(polled, spins_alone, distinct[(share >= _BUSY_SHARE) & (seen > 1)], distinct[share >= 0.5])


def fold(run: Bursts, polling: Polling) -> Folded:
    """Drop each read that a later read of the same wait supersedes."""
    again = polling.polled[run.places] & (run.gap > 0)
    gone = again & ((run.gap == 1) | ~polling.spins_alone[run.places])
    # A register that spins by itself may start a second wait after other reads; its value tells which it is.
    unsure = np.flatnonzero(again & ~gone)
    gone[unsure] = np.isin(mix(run.places[unsure], run.values[unsure]), polling.busy)
    looping = gone & (run.gap > 1)
    if looping.any():
        _fold_companions(run, gone, unsure[~gone[unsure]], looping)
    last = np.flatnonzero(~gone)
    counts = np.diff(last, prepend=-1).astype(np.int32)
    final_rows, first_rows = run.rows[last], run.rows[last - counts + 1]
    # A register that a loop reads only while it goes on has no final value.
    loops = polling.polled & ~polling.spins_alone
    loops[run.places[gone & (run.gap > 1)]] = True
    reach = np.zeros(run.size + 1, np.int32)
    reach[first_rows + 1] = final_rows
    only_inside = (np.maximum.accumulate(reach)[first_rows] > final_rows) & loops[run.places[last]]
    keep, reads, first = np.ones(run.size, np.bool_), np.ones(run.size, np.int32), np.arange(run.size, dtype=np.int32)
    keep[run.rows[gone]] = keep[final_rows[only_inside]] = False
    reads[final_rows], first[final_rows] = counts, first_rows
    rows = np.flatnonzero(keep)
    # Of a streak of one value, the last folded read stands for all.
    streak_ends = np.flatnonzero(gone[:-1] & ~(gone[1:] & (run.values[1:] == run.values[:-1])))
    passed = final_rows[np.cumsum(~gone, dtype=np.int32)[streak_ends]], run.values[streak_ends]
    return Folded(rows, reads[rows], first[rows], passed)


def _fold_companions(run: Bursts, gone: Mask, candidates: Numbers, looping: Mask) -> None:
    """Fold the reads that go round with a busy one, at the same period."""
    period = np.zeros(run.size + 2 * _LONGEST_LOOP, np.int8)
    period[run.rows[looping] + _LONGEST_LOOP] = run.gap[looping]
    rows, gaps = run.rows[candidates] + _LONGEST_LOOP, run.gap[candidates]
    for distance in range(1, int(gaps.max(initial=0))):
        beside = (period[rows - distance] == gaps) | (period[rows + distance] == gaps)
        gone[candidates[beside & (distance < gaps)]] = True
