"""Finding the bits of a register that are a counter or a clock."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from captures.arrays import Mask, Numbers

__all__ = ["FEWEST_VALUES", "MARGIN", "Counter", "find_counter", "span"]

MARGIN = 7
"""Bits that one sample of a number misses in a row, by chance, less than once in a hundred times."""
FEWEST_VALUES = 4
_SAMPLE = 4_096
_SLACK = 4
"""A clock's step may be this many times longer or shorter than those seen."""


def span(low: int, high: int) -> int:
    """A mask of the bits from `low` to `high`."""
    return ((2 << high) - (1 << max(0, low))) & (1 << 64) - 1


def _steps(values: Numbers, bits: int, apart: int = 1) -> Numbers:
    """How far some bits advance from each value to a later one, wrapping round."""
    values = values & np.uint64(bits)
    return np.asarray((values[apart:] - values[:-apart]) & np.uint64(bits))


class Counter(NamedTuple):
    """Some bits that count, and the steps that they were seen to take."""

    bits: int
    steps: Numbers
    is_clock: bool

    @property
    def above(self) -> int:
        """The bits just above, which may be the counter's too, or flags."""
        return span(self.bits.bit_length(), self.bits.bit_length() + MARGIN - 1)

    @property
    def below(self) -> int:
        """The bits just below, which a counter with a large step never moves, or flags."""
        lowest = self.bits & -self.bits
        return (lowest - 1) & ~((lowest - 1) >> MARGIN)

    def _usual(self, steps: Numbers, apart: int) -> Mask:
        if self.is_clock:
            least, most = apart * int(self.steps[0]) // _SLACK, apart * int(self.steps[-1]) * _SLACK
            return np.asarray((steps >= least) & (steps <= min(most, self.bits // 2)))
        return np.isin(steps, self.steps * np.uint64(apart) & np.uint64(self.bits))

    def carried_on(self, values: Numbers) -> "Counter":
        """With the bits above it that another run is seen to carry into."""
        moving, steps = int(np.bitwise_or.reduce(values ^ values[0])), _steps(values, self.bits)
        for top in range(self.above.bit_length() - 1, self.bits.bit_length() - 1, -1):
            wider = self.bits | span(self.bits.bit_length(), top)
            if moving >> top & 1 and np.array_equal(_steps(values, wider), steps):
                return self._replace(bits=wider)
        return self

    def in_step(self, values: Numbers) -> Mask:
        """Which of another run's values go on from the one before, as in the runs that showed the counter."""
        found = np.ones(len(values), np.bool_)
        found[1:] = self._usual(_steps(values, self.bits), 1)
        # One stray value is one change: the value after it goes on from the one before it.
        found[2:] |= ~found[1:-1] & self._usual(_steps(values, self.bits, 2), 2)
        if len(values) > 2 and not found[1] and self._usual(_steps(values[1:3], self.bits), 1)[0]:
            found[:2] = False, True
        return found


def _top(low: int, moving: int, differing: int) -> int:
    """A number's highest bit: the last of those that move, or one near them in which the runs' starts differ."""
    high = low
    while near := (moving >> high + 1 & 1) or (differing & ~moving) >> high + 1 & span(0, MARGIN):
        high += (near & -near).bit_length()
    return high


def find_counter(runs: Sequence[Numbers]) -> Counter | None:
    """The bits that count in both of two runs' values of a register, from different starts or at different rates."""
    size = min(map(len, runs))
    if size < FEWEST_VALUES or not (differing := int(np.bitwise_or.reduce(runs[0][:size] ^ runs[1][:size]))):
        return None
    samples = [values[:_SAMPLE] for values in runs]
    moving = int(np.bitwise_or.reduce(np.concatenate([values ^ values[0] for values in runs])))
    flips = np.concatenate([values[1:] ^ values[:-1] for values in samples])
    lows = [bit for bit in range(64) if moving >> bit & 1 and 4 * np.count_nonzero(flips >> bit & 1) >= len(flips)]
    counter = _first_counter(runs, [span(low, _top(low, moving, differing)) for low in lows])
    if counter and all(np.ptp(_steps(values, counter.bits)) == 0 for values in samples):
        return counter
    # A clock's upper bits nearly count, so an uneven counter gives way to a clock that starts lower.
    for low in lows:
        bits = span(low, _top(low, moving | _holes(moving), differing))
        if counter and counter.bits >> low & 1:
            break
        # Bits below a counter that are the same in both runs are data.
        varied = differing >> low & 1 if counter else differing & bits
        if bits.bit_count() >= 3 and varied and _runs_like_a_clock(runs, bits):
            return Counter(bits, np.unique(np.concatenate([_steps(values, bits) for values in runs])), True)
    return counter


def _first_counter(runs: Sequence[Numbers], candidates: Sequence[int]) -> Counter | None:
    """The first of some masks whose bits mostly advance by one step."""
    for bits in candidates:
        # Repeats that part ways after an event more or less count alike, so they don't show that it varies.
        if bits.bit_count() >= 3 and int(runs[0][0] ^ runs[1][0]) & bits:
            steps = np.concatenate([_steps(values[:_SAMPLE], bits) for values in runs])
            stride = int(np.sort(steps)[len(steps) // 2])
            if stride and 3 * np.count_nonzero(steps == stride) >= 2 * len(steps):
                shared = np.intersect1d(_steps(runs[0], bits), _steps(runs[1], bits))
                return Counter(bits, np.union1d(shared, np.array([stride], np.uint64)), False)
    return None


def _holes(moving: int) -> int:
    """Single bits between bits that move: a few readings of a clock miss some by chance."""
    return moving << 1 & moving >> 1


def _runs_like_a_clock(runs: Sequence[Numbers], bits: int) -> bool:
    """Whether the bits only ever go forward, and the runs have few of their values in common."""
    masked = [values & np.uint64(bits) for values in runs]
    steps = np.concatenate([_steps(values, bits) for values in runs])
    rises = all((values[1:] >= values[:-1]).all() for values in masked) or int(steps.max()) <= bits // 4
    size = min(map(len, runs))
    moved = 2 * np.count_nonzero(masked[0][:size] != masked[1][:size]) > size
    shifted = masked[0][0] == masked[1][0] and np.isin(masked[1], masked[0]).mean() > 0.9
    return bool(rises and moved and not shifted and 2 * np.count_nonzero(steps) > len(steps))
