"""What a baseline teaches: the values that come and go between two runs of one workload, and how many of them."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from captures.arrays import Mask, Numbers, factorize
from workbench.analysis.diffing.align import positions_in
from workbench.analysis.diffing.counters import MARGIN, span

__all__ = ["Tally", "Variation", "is_cut_short", "varying_bits"]

_EXCUSED, _PROBABLE = 3, 10
"""Times the variation seen that is set aside, and that is marked as probable noise."""
_MANY_DIFFERENCES = 32
_COMMON = 8


def is_cut_short(steps_a: Numbers, steps_repeat: Numbers) -> Mask:
    """Whether repeats' streams differ so much in length that one must have stopped early."""
    missing = np.abs(steps_a - steps_repeat)
    return np.asarray((missing > _COMMON) & (10 * missing > np.maximum(steps_a, steps_repeat)))


class Tally(NamedTuple):
    """A run's steps as tokens of place and value, and which of them have no equal partner in the other run."""

    tokens: Numbers
    unmatched: Mask


class Variation:
    """How the tokens that differ between A and its repeat came and went. `uneven` marks the steps that the other may
    lack only because it stopped early.
    """

    def __init__(self, a: Tally, repeat: Tally, uneven: tuple[Mask, Mask]) -> None:
        self._tokens = factorize(np.concatenate([side.tokens[side.unmatched] for side in (a, repeat)]))[1]
        self._in_a, self._in_repeat = self._count(a.tokens), self._count(repeat.tokens)
        self._unmatched = self._count(a.tokens[a.unmatched]) + self._count(repeat.tokens[repeat.unmatched])
        # What a longer run goes on to do is no chance, unless both do it all the time.
        cut = self._count(a.tokens[uneven[0]]) + self._count(repeat.tokens[uneven[1]]) > 0
        self._unmatched[cut & (np.minimum(self._in_a, self._in_repeat) < _COMMON)] = 0

    def _count(self, tokens: Numbers) -> Numbers:
        return np.bincount(positions_in(tokens, self._tokens) + 1, minlength=len(self._tokens) + 1)[1:]

    def judge(self, a: Tally, b: Tally) -> tuple[Numbers, Numbers]:
        """The tokens whose differences between A and B are set aside, and those whose are probably noise."""
        in_b = self._count(b.tokens)
        unmatched = self._count(a.tokens[a.unmatched]) + self._count(b.tokens[b.unmatched])
        lost = (in_b == 0) & (self._in_a > 0) & (self._in_repeat > 0)
        spread, surplus = np.abs(self._in_a - self._in_repeat), np.abs(self._in_a - in_b)

        def within(factor: int) -> Numbers:
            # Where the repeats have as many and only their order varied, one more or less is never set aside.
            by_chance = factor * self._unmatched // 9 * ((spread > 0) | (factor > _EXCUSED))
            as_many = surplus <= factor * spread + by_chance
            return np.asarray(self._tokens[~lost & as_many & (unmatched <= factor * self._unmatched)])

        return within(_EXCUSED), within(_PROBABLE)


def varying_bits(differences: Numbers) -> int:
    """The bits seen to vary, given the exclusive or of each differing pair, and those that probably do too.

    A few samples of a cookie or an address miss some of its bits by chance, so a dense stretch of four varying bits or
    more counts as one number, and is widened the more, the fewer samples there are. Other bits are taken as seen.
    """
    mask, samples = int(np.bitwise_or.reduce(differences)), len(np.unique(differences))
    margin, hole = MARGIN // samples, 2 * MARGIN // samples
    bits = [bit for bit in range(64) if mask >> bit & 1]
    starts = [0, *(n for n in range(1, len(bits)) if bits[n] - bits[n - 1] > min(hole, MARGIN) + 1), len(bits)]
    for start, stop in pairwise(starts):
        # Many uses of a few buffers are few samples, but a few flags have no more patterns to show.
        exhausted = len(differences) >= _MANY_DIFFERENCES and stop - start <= samples.bit_length() + 1
        if stop - start >= 4 and not exhausted:
            mask |= span(bits[start] - margin, bits[stop - 1] + margin)
    return mask
