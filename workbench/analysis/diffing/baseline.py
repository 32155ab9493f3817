"""What a baseline teaches: the bits, registers and interrupts that vary between two runs of one workload."""

from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from captures.arrays import Numbers

__all__ = ["Noise", "varying_bits"]

_MARGIN = 7
"""Bits that one sample of a number misses in a row, by chance, less than once in a hundred times."""
_MANY_DIFFERENCES = 32
_LONGEST_STEP = 16
"""Times the baseline's longest step that a counter may take in another run."""
_ALL = (1 << 64) - 1


def _span(low: int, high: int) -> int:
    return ((2 << high) - (1 << max(0, low))) & _ALL


def varying_bits(differences: Numbers, first: Numbers, repeat: Numbers, later: Numbers) -> int:
    """A register's bits to set aside, given the exclusive or of each differing pair and each run's values."""
    seen = int(np.bitwise_or.reduce(differences))
    return _widened(seen, differences) | _counter_bits(seen, first, repeat, later)


def _widened(seen: int, differences: Numbers) -> int:
    """The bits seen to vary, and those that probably do too.

    A few samples of a counter or an address miss some of its bits by chance, so a dense stretch of varying bits counts
    as one number, and is widened the more, the fewer samples there are. Lone bits are flags, and are taken as seen.
    """
    mask, samples = seen, len(np.unique(differences))
    margin, hole = _MARGIN // samples, 2 * _MARGIN // samples
    bits = [bit for bit in range(64) if mask >> bit & 1]
    starts = [0, *(n for n in range(1, len(bits)) if bits[n] - bits[n - 1] > min(hole, _MARGIN) + 1), len(bits)]
    for start, stop in pairwise(starts):
        # Many uses of a few buffers are few samples, but a few flags have no more patterns to show.
        exhausted = len(differences) >= _MANY_DIFFERENCES and stop - start <= samples.bit_length() + 1
        if stop - start >= 3 and not exhausted:
            mask |= _span(bits[start] - margin, bits[stop - 1] + margin)
    return mask


def _steps(values: Numbers, bits: int) -> Numbers:
    """How far some bits advance from each value to the next, wrapping round."""
    return np.asarray(np.diff(values & np.uint64(bits)) & np.uint64(bits))


def _has_fixed_stride(values: Numbers, low: int, high: int) -> bool:
    """Whether some bits nearly always advance by the same odd number, so that the lowest is part of the count."""
    steps = _steps(values, _span(low, high))
    stride = int(np.sort(steps)[len(steps) // 2])
    return bool(stride >> low & 1 and (steps == stride).mean() > 0.9)


def _counter_bits(varying: int, first: Numbers, repeat: Numbers, later: Numbers) -> int:
    """If a register's varying bits are part of a counter or a clock: all of its bits. Otherwise 0.

    However often it is read, two runs give one sample of where a counter starts, so some bits may agree by chance.
    They are taken in as far as the later run counts steadily in them too, which a changed value would not.
    """
    if min(len(first), len(repeat), len(later)) < 3:
        return 0
    low, high = (varying & -varying).bit_length() - 1, varying.bit_length() - 1
    lower = range(max(0, low - _MARGIN), low)
    low = next((bit for bit in lower if _has_fixed_stride(first, bit, high)), low)
    for top in range(min(63, high + _MARGIN), high - 1, -1):
        bits = _span(low, top)
        known = np.concatenate([_steps(first, bits), _steps(repeat, bits)])
        counts = 2 * np.count_nonzero(known) > len(known) and int(known.max()) <= bits // 4
        steady = int(_steps(later, bits).max()) <= min(_LONGEST_STEP * int(known.max()), bits // 4)
        starts_anywhere = first[0] != repeat[0] or not int(first[0] ^ later[0]) & bits & ~varying
        if counts and steady and starts_anywhere:
            return bits
    return 0


@dataclass
class Noise:
    """What varies by itself. Events are keyed by place number, and the words of tasks and commands by name."""

    bits: dict[int, int] = field(default_factory=dict)
    unpaired: dict[int, int] = field(default_factory=dict)
    """How many events of a place the baseline added or removed."""
    names: set[str] = field(default_factory=set)
