"""Aligning two runs' tasks as sequences, by how alike their fields are."""

from collections import Counter
from collections.abc import Hashable, Iterable, Set
from functools import partial
from typing import TypeVar

import numpy as np

from captures.arrays import Numbers
from workbench.analysis.diffing.align import Aligner, mix, pair_equal
from workbench.analysis.diffing.ane.task_items import same_generation, task_items
from workbench.core.run import RunData

__all__ = ["TaskSequences", "inverse", "most_voted"]

_T = TypeVar("_T", bound=Hashable)

_SKETCH = 64
"""Hashes kept of each task, each over a share of its fields, by which two tasks' likeness is judged."""
_MOST_CELLS = 40_000
_GAP_COST = 0.51
"""A little over half the worst pairing, so that two tasks left in the same spot are always paired."""


def _most_alike(first: Numbers, second: Numbers, in_first: slice, in_second: slice) -> tuple[Numbers, Numbers]:
    left, right = first[in_first], second[in_second]
    if len(left) * len(right) > _MOST_CELLS:
        return _in_order(left, right)
    unlike = (left[:, None] != right[None, :]).sum(axis=2)
    cost = (unlike / max(1, unlike.max())).tolist()
    best = [[_GAP_COST * (i + j) for j in range(len(right) + 1)] for i in range(len(left) + 1)]
    for i, row in enumerate(cost):
        for j, paired in enumerate(row):
            best[i + 1][j + 1] = min(best[i][j] + paired, best[i][j + 1] + _GAP_COST, best[i + 1][j] + _GAP_COST)
    pairs, i, j = [], len(left), len(right)
    while i and j:
        if best[i][j] == best[i - 1][j] + _GAP_COST:
            i -= 1
        elif best[i][j] == best[i][j - 1] + _GAP_COST:
            j -= 1
        else:
            i, j = i - 1, j - 1
            pairs.append((i, j))
    rows_left, rows_right = np.array(pairs[::-1], np.int64).reshape(-1, 2).T
    return rows_left, rows_right


def _in_order(left: Numbers, right: Numbers) -> tuple[Numbers, Numbers]:
    """For long stretches: align on the hashes that both runs have in common, and pair what is left in order."""
    shared = [n for n in range(_SKETCH) if np.isin(left[:, n], right[:, n]).mean() > 0.9]
    rows_left, rows_right = pair_equal(left[:, shared].sum(axis=1), right[:, shared].sum(axis=1))
    ends = zip([*rows_left.tolist(), len(left)], [*rows_right.tolist(), len(right)], strict=True)
    pairs, i, j = [], 0, 0
    for stop_i, stop_j in ends:
        pairs += [*zip(range(i, stop_i), range(j, stop_j), strict=False), (stop_i, stop_j)]
        i, j = stop_i + 1, stop_j + 1
    rows_left, rows_right = np.array(pairs[:-1], np.int64).reshape(-1, 2).T
    return rows_left, rows_right


def inverse(partner: Numbers, size: int) -> Numbers:
    """A pairing as the other side, of `size` rows, sees it. -1 is unpaired."""
    found, rows = np.full(size, -1, np.int64), np.flatnonzero(partner >= 0)
    found[partner[rows]] = rows
    return found


def most_voted(votes: Iterable[tuple[_T, _T]]) -> dict[_T, _T]:
    """A pairing in which each thing has one partner, with the pairs that occur most often taken first."""
    partner: dict[_T, _T] = {}
    taken = set()
    for (a, b), _ in Counter(votes).most_common():
        if a not in partner and b not in taken:
            partner[a] = b
            taken.add(b)
    return partner


class TaskSequences:
    """The chosen tasks of two runs, aligned in order."""

    def __init__(self, a: RunData, b: RunData, chosen: tuple[Numbers, Numbers], noisy: Set[str]) -> None:
        sketches = [np.zeros((len(run.task_set), _SKETCH), np.uint64) for run in (a, b)]
        alike = same_generation(a, b)
        # Whatever the options, a task's place in the stream must not decide which task it is.
        for item in task_items(a, b, frozenset({"position", "volatile"})):
            readings = (item.a, item.b) if alike else (item.a.with_default(), item.b.with_default())
            # One generation writes what another leaves out, so only what is known of every task is telling.
            telling = alike or (not item.is_slot and all(reading.present.all() for reading in readings))
            if item.rule is None and item.name not in noisy and telling:
                salt = int.from_bytes(item.name.encode(), "little") % 1_000_000_007
                for sketch, reading in zip(sketches, readings, strict=True):
                    sketch[:, salt % _SKETCH] += mix(reading.keys, reading.present + np.uint64(2 * salt))
        self.tokens = [sketch.sum(axis=1) for sketch in sketches]
        """For each run, a number for each task that is equal where tasks are."""
        sketches = [sketch[tasks] for sketch, tasks in zip(sketches, chosen, strict=True)]
        tokens = [each[tasks] for each, tasks in zip(self.tokens, chosen, strict=True)]
        self.swapped = (len(tokens[1]), tokens[1].tobytes()) < (len(tokens[0]), tokens[0].tobytes())
        """Whether B goes first. Ties are broken by content, not by side, so swapping the runs mirrors the result."""
        first, second = (1, 0) if self.swapped else (0, 1)
        aligner = Aligner(tokens[first], tokens[second], partial(_most_alike, sketches[first], sketches[second]))
        self.approximate = aligner.approximate
        rows = inverse(aligner.partner, len(chosen[0])) if self.swapped else aligner.partner
        self.partner = np.full(len(a.task_set), -1, np.int64)
        """For each task of A, its task of B, or -1."""
        self.partner[chosen[0]] = np.append(chosen[1], -1)[rows]
