"""Aligning two long sequences of tokens, in about linear time when they are alike."""

from __future__ import annotations

from array import array
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator

import numpy as np
from rapidfuzz.distance import Indel, Levenshtein

from captures.arrays import Numbers, factorize, to_arrow, to_numpy
from captures.lazy import pc

__all__ = ["Aligner", "Refine", "mix", "pair_equal", "positions_in", "rising"]

Refine = Callable[[slice, slice], tuple[Numbers, Numbers]]
"""Pairs up rows of two stretches that have no equal tokens to offer, counting from the stretches' starts."""

_SMALL = 1 << 22
"""Cells of an edit matrix that cost less than looking for anchors."""
_EXACT_BUDGET = 1 << 30
"""Length times edit distance up to which a stretch without anchors is aligned exactly."""
_GRAM = 16
_WINDOW = 2048


def mix(state: Numbers, more: Numbers) -> Numbers:
    """A 64-bit hash of two columns."""
    mixed = state.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    mixed ^= mixed >> np.uint64(29)
    mixed += more.astype(np.uint64, copy=False)
    mixed *= np.uint64(0xBF58476D1CE4E5B9)
    mixed ^= mixed >> np.uint64(32)
    return mixed


def positions_in(tokens: Numbers, among: Numbers) -> Numbers:
    """Where each token is among some others, or -1."""
    if not len(among):
        return np.full(len(tokens), -1, np.int32)
    found, present = to_numpy(pc.index_in(to_arrow(tokens), value_set=to_arrow(among)))
    return np.asarray(found - ~present)


def _symbols(a: Numbers, b: Numbers) -> tuple[array[int], array[int]]:
    codes = factorize(np.concatenate([a, b]))[0].astype(np.uint32)
    return array("I", codes[: len(a)].tobytes()), array("I", codes[len(a) :].tobytes())


def pair_equal(a: Numbers, b: Numbers) -> tuple[Numbers, Numbers]:
    """The rows of a longest common subsequence; window by window where the sequences are long."""
    pieces = max(1, -(-min(len(a), len(b)) // _WINDOW))
    found = []
    for piece in range(pieces):
        i, j = len(a) * piece // pieces, len(b) * piece // pieces
        left, right = _symbols(a[i : len(a) * (piece + 1) // pieces], b[j : len(b) * (piece + 1) // pieces])
        found += [(i + x, j + y, size) for x, y, size in Indel.opcodes(left, right).as_matching_blocks()]
    return _spread(np.array(found, np.int64))


def _spread(blocks: Numbers) -> tuple[Numbers, Numbers]:
    starts_a, starts_b, sizes = blocks.reshape(-1, 3).T
    before = np.cumsum(sizes) - sizes
    steps = np.arange(sizes.sum())
    return np.repeat(starts_a - before, sizes) + steps, np.repeat(starts_b - before, sizes) + steps


def _common_prefix(a: Numbers, b: Numbers) -> int:
    size, done, step = min(len(a), len(b)), 0, 256
    while done < size:
        stop = min(size, done + step)
        differs = a[done:stop] != b[done:stop]
        if differs.any():
            return done + int(differs.argmax())
        done, step = stop, step * 4
    return size


def _unique_grams(tokens: Numbers) -> tuple[Numbers, Numbers]:
    """The hashes and positions of a sample of the stretches that occur once. The content decides the sample."""
    hashes, span = tokens, 1
    while span < _GRAM:
        hashes = hashes[:-span] * np.uint64(0x9E3779B97F4A7C15 + 2 * span) + hashes[span:]
        span *= 2
    positions = np.flatnonzero(hashes < np.uint64(1 << 60))
    distinct, first, counts = np.unique(hashes[positions], return_index=True, return_counts=True)
    return distinct[counts == 1], positions[first[counts == 1]]


def rising(numbers: list[int]) -> list[int]:
    """The positions of a longest rising subsequence."""
    tails: list[int] = []
    ends: list[int] = []
    before = []
    for position, number in enumerate(numbers):
        slot = bisect_left(tails, number)
        before.append(ends[slot - 1] if slot else -1)
        tails[slot : slot + 1], ends[slot : slot + 1] = [number], [position]
    chain = [ends[-1]]
    while before[chain[-1]] >= 0:
        chain.append(before[chain[-1]])
    return chain[::-1]


def _anchors(a: Numbers, b: Numbers) -> Iterator[tuple[int, int]]:
    """Points at which the sequences surely agree: one after each difference that shows in the sample."""
    (grams_a, at_a), (grams_b, at_b) = _unique_grams(a), _unique_grams(b)
    _, in_a, in_b = np.intersect1d(grams_a, grams_b, assume_unique=True, return_indices=True)
    order = np.argsort(at_a[in_a])
    rows_a, rows_b = at_a[in_a][order], at_b[in_b][order]
    if len(rows_a) and (np.diff(rows_b) < 0).any():
        chain = rising(rows_b.tolist())
        rows_a, rows_b = rows_a[chain], rows_b[chain]
    if not len(rows_a):
        return
    cuts = np.flatnonzero(np.diff(rows_b - rows_a)) + 1
    for first, last in zip([0, *cuts.tolist()], [*(cuts - 1).tolist(), len(rows_a) - 1], strict=True):
        # In a repetitive trace, like edits at unlike places give unique stretches too, but never this many in a row.
        if rows_a[last] - rows_a[first] < 2 * _GRAM or last - first < 3:
            continue
        start, stop, shift = int(rows_a[first]), int(rows_a[last]), int(rows_b[first] - rows_a[first])
        differing = start + np.flatnonzero(a[start:stop] != b[start + shift : stop + shift])
        following = np.unique(rows_a[np.searchsorted(rows_a, differing)])
        for row in (start, *following.tolist()):
            yield row, row + shift


class Aligner:
    """Pairs the rows of two sequences: equal tokens first, then whatever `refine` makes of the stretches between."""

    def __init__(self, a: Numbers, b: Numbers, refine: Refine) -> None:
        self.approximate = False
        self._a, self._b = a, b
        self._blocks: list[tuple[int, int, int]] = []
        self._split(0, len(a), 0, len(b))
        blocks = np.array([*sorted(block for block in self._blocks if block[2]), (len(a), len(b), 0)], np.int64)
        self.partner: Numbers = np.full(len(a), -1, np.int64)
        """For each row of `a`, its row in `b` or -1."""
        rows_a, rows_b = _spread(blocks)
        self.partner[rows_a] = rows_b
        starts = np.vstack([[0, 0], blocks[:-1, :2] + blocks[:-1, 2:]])
        gaps = np.hstack([starts, blocks[:, :2]])[(blocks[:, :2] > starts).all(axis=1)]
        for i, j, stop_i, stop_j in gaps.tolist():
            rows_a, rows_b = refine(slice(i, stop_i), slice(j, stop_j))
            self.partner[i + rows_a] = j + rows_b

    def _split(self, i: int, stop_i: int, j: int, stop_j: int, depth: int = 0) -> None:
        head = _common_prefix(self._a[i:stop_i], self._b[j:stop_j])
        self._blocks.append((i, j, head))
        i, j = i + head, j + head
        tail = _common_prefix(self._a[i:stop_i][::-1], self._b[j:stop_j][::-1])
        stop_i, stop_j = stop_i - tail, stop_j - tail
        self._blocks.append((stop_i, stop_j, tail))
        a, b = self._a[i:stop_i], self._b[j:stop_j]
        if not len(a) or not len(b) or len(a) == len(b) == 1:
            return
        if len(a) * len(b) > _SMALL and min(len(a), len(b)) > 4 * _GRAM and depth < 4:
            points = [(i + x, j + y) for x, y in _anchors(a, b)]
            if points:
                for (x, y), (next_x, next_y) in zip([(i, j), *points], [*points, (stop_i, stop_j)], strict=True):
                    self._split(x, next_x, y, next_y, depth + 1)
                return
        left, right = _symbols(a, b)
        longest, surplus = max(len(a), len(b)), abs(len(a) - len(b))
        limit = _EXACT_BUDGET // longest
        if len(a) * len(b) <= _EXACT_BUDGET:
            self._take(Levenshtein.opcodes(left, right, score_hint=64).as_matching_blocks(), i, j)
        elif (
            surplus <= limit
            and (edits := Levenshtein.distance(left, right, score_cutoff=limit, score_hint=64)) <= limit
        ):
            self._take(Levenshtein.opcodes(left, right, score_hint=edits).as_matching_blocks(), i, j)
        else:
            self._slide(i, stop_i, j, stop_j, left, right)

    def _take(self, blocks: Iterable[Iterable[int]], i: int, j: int) -> None:
        self._blocks += [(i + x, j + y, size) for x, y, size in blocks]

    def _slide(self, i: int, stop_i: int, j: int, stop_j: int, left: array[int], right: array[int]) -> None:
        """Align window by window, trusting only the first half of each."""
        self.approximate = True
        x = y = 0
        while i + x < stop_i and j + y < stop_j:
            head = _common_prefix(self._a[i + x : stop_i], self._b[j + y : stop_j])
            self._blocks.append((i + x, j + y, head))
            x, y = x + head, y + head
            blocks = Levenshtein.opcodes(left[x : x + _WINDOW], right[y : y + _WINDOW]).as_matching_blocks()
            is_last = len(left) - x <= _WINDOW and len(right) - y <= _WINDOW
            trusted = [(p, q, size) for p, q, size in blocks if size and (is_last or max(p, q) < _WINDOW // 2)]
            self._take(trusted, i + x, j + y)
            p, q, size = trusted[-1] if trusted else (0, 0, 0)
            skip = _WINDOW if is_last else max(0, _WINDOW // 4 - max(p, q) - size)
            x, y = x + p + size + skip, y + q + size + skip
