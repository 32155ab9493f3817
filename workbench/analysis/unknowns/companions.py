"""Which named fields some unnamed bits move with, judged on a bounded sample of tasks and accesses."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from captures.arrays import Mask, Numbers
from workbench.analysis.unknowns.activity import WordKey
from workbench.analysis.unknowns.unnamed_bits import Words

__all__ = ["Companions"]

_SAMPLED_PER_WORD = 512
_MOST_WORDS = 500
_MOST_NAMED_WORDS = 256
_LISTED = 4
_CHANCE = 0.01
_IN_STEP_CHANCE = 0.35
"""Looser, for bits that change exactly when a field does: three samples that rise together pass."""


class _Chunk(NamedTuple):
    """Some values of a word, and for each the value of every named word beside it."""

    own: Numbers
    named: Numbers
    values: Numbers
    present: Mask


class Companions:
    """Beside a task's word stand its other words; beside an access, the nearest one to each register of its device."""

    def __init__(self, run_count: int) -> None:
        self._per_run = max(4, _SAMPLED_PER_WORD // max(run_count, 1))
        self._chunks: dict[WordKey, list[_Chunk]] = {}
        self._taken: Counter[tuple[int, WordKey]] = Counter()
        self._numbers: dict[tuple[WordKey, int], int] = {}
        self._named: list[Words] = []

    def add(self, run: int, chip: str, group: Sequence[Words], varying: Sequence[Words]) -> None:
        """Sample the `varying` words of a group."""
        by_device: dict[str, list[tuple[WordKey, Numbers, Numbers]]] = {}
        for words in varying:
            key = WordKey(chip, words.space, words.addr, words.access)
            room = self._per_run - self._taken[run, key]
            if room > 0 and (key in self._chunks or len(self._chunks) < _MOST_WORDS):
                rows = _telling_rows(words.values & ~np.uint64(words.named), room)
                self._taken[run, key] += len(rows)
                self._chunks.setdefault(key, [])
                by_device.setdefault(words.device, []).append((key, words.values[rows], words.positions[rows]))
        for device, picks in by_device.items():
            named = [words for words in group if words.fields and words.device == device]
            named = sorted(named, key=lambda words: -len(words.values))[:_MOST_NAMED_WORDS] if device else named
            if not named:
                continue
            positions = np.concatenate([at for _, _, at in picks])
            beside = [_nearest(words, positions) for words in named]
            values = np.array([values for values, _ in beside])
            present = np.array([exact | bool(device) for _, exact in beside])
            numbers, start = np.array([self._number(chip, words) for words in named]), 0
            for key, own, _ in picks:
                part = slice(start, start := start + len(own))
                self._chunks[key].append(_Chunk(own, numbers, values[:, part], present[:, part]))

    def of(self, key: WordKey, lsb: int, width: int) -> tuple[str, ...]:
        """The fields that decide some bits or rise and fall with them, the closest first."""
        chunks = self._chunks.get(key)
        if not chunks:
            return ()
        own = np.concatenate([chunk.own for chunk in chunks]) >> np.uint64(lsb) & np.uint64((1 << width) - 1)
        numbers = np.unique(np.concatenate([chunk.named for chunk in chunks]))
        values, present = np.zeros((len(numbers), len(own)), np.uint64), np.zeros((len(numbers), len(own)), np.bool_)
        start = 0
        for chunk in chunks:
            at = np.searchsorted(numbers, chunk.named), slice(start, start := start + len(chunk.own))
            values[at], present[at] = chunk.values, chunk.present
        scored = []
        for number, column, known in zip(numbers.tolist(), values, present, strict=True):
            words, bits, column = self._named[number], own[known], column[known]
            changing = int(np.bitwise_or.reduce(column ^ column[0])) if (bits[1:] != bits[:-1]).any() else 0
            for field in words.fields:
                if changing & field.mask:
                    distance = abs(words.addr - key.addr) if words.space == key.space else math.inf
                    chance, in_step = _following(bits, column & np.uint64(field.mask))
                    scored.append((chance, distance, field.placed.name, in_step and known.all()))
        unlikely = math.log(_CHANCE / max(len(scored), 1))
        kept = [name for chance, _, name, in_step in sorted(scored) if in_step or chance < unlikely]
        return tuple(dict.fromkeys(kept))[:_LISTED]

    def _number(self, chip: str, words: Words) -> int:
        key = WordKey(chip, words.space, words.addr, words.access), words.size
        if key not in self._numbers:
            self._numbers[key] = len(self._named)
            self._named.append(words._replace(values=np.empty(0), positions=np.empty(0), is_read=None))
        return self._numbers[key]


def _telling_rows(values: Numbers, room: int) -> Numbers:
    """Scattered rows, and the first of each value so that rare ones count too."""
    if len(values) <= room:
        return np.arange(len(values))
    firsts = np.unique(values, return_index=True)[1][: room // 2]
    # A fixed seed in place of a fixed step, which could beat with a loop in the driver.
    return np.union1d(firsts, np.random.default_rng(0).choice(len(values), room - len(firsts), replace=False))


def _nearest(words: Words, positions: Numbers) -> tuple[Numbers, Mask]:
    after = np.minimum(np.searchsorted(words.positions, positions), len(words.positions) - 1)
    before = np.maximum(after - 1, 0)
    rows = np.where(positions - words.positions[before] <= abs(words.positions[after] - positions), before, after)
    return words.values[rows], words.positions[rows] == positions


def _following(bits: Numbers, field: Numbers) -> tuple[float, bool]:
    """The log of the chance that unrelated bits would follow a field so closely, and whether they keep in step."""
    order = np.argsort(field, kind="stable")
    bits, field = bits[order], field[order]
    repeats = field[1:] == field[:-1]
    if (bits[1:] != bits[:-1])[repeats].any():
        return 0.0, False
    _, codes, counts = np.unique(bits, return_inverse=True, return_counts=True)
    shares = counts / len(bits)
    sizes = np.diff(np.flatnonzero(np.concatenate([[True], ~repeats, [True]])))
    # Every value of the field has one value of the bits.
    chance = sum(
        times * float(np.logaddexp.reduce(size * np.log(shares))) for size, times in Counter(sizes.tolist()).items()
    )
    steps = np.diff(codes)
    if (steps >= 0).all() or (steps <= 0).all():
        orders = math.lgamma(len(bits) + 1) - sum(math.lgamma(count + 1) for count in counts.tolist())
        chance = min(chance, math.log(2) - orders)
    return round(chance, 6), len(sizes) == len(counts) and chance < math.log(_IN_STEP_CHANCE)
