"""The comparison of two runs' tasks: aligned as sequences, then compared field by field."""

from collections.abc import Iterator, Set
from functools import partial
from typing import NamedTuple

import numpy as np

from captures.arrays import Mask, Numbers
from register_db.model.definitions import TASK
from workbench.analysis.diffing.align import Aligner, mix, pair_equal
from workbench.analysis.diffing.ane.task_items import Item, same_generation, task_items
from workbench.analysis.diffing.change import ADDED, ASIDE, CHANGED, EQUAL, REMOVED, Change, change_of
from workbench.analysis.diffing.inputs import seq_range
from workbench.analysis.diffing.options import TASK_KIND, Options
from workbench.core.run import RunData

__all__ = ["TaskDiff", "TaskPairs"]

_SKETCH = 64
"""Hashes kept of each task, each over a share of its fields, by which two tasks' likeness is judged."""
_MOST_CELLS = 40_000
_GAP_COST = 0.51
"""A little over half the worst pairing, so that two tasks left in the same spot are always paired."""


class TaskPairs(NamedTuple):
    """Tasks side by side, in order. -1 means that the run lacks the task."""

    task_a: Numbers
    task_b: Numbers
    state: Numbers


def _in_range(run: RunData, options: Options) -> Numbers:
    found, span = run.run_tasks, seq_range(run, options.between)
    seq = np.where(found.submission >= 0, found.submission, found.snapshot)
    return np.flatnonzero((seq >= span.start) & (seq < span.stop) & options.wants_tasks)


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


class TaskDiff:
    """Two runs' tasks, aligned and judged. `noisy` names what a baseline showed to vary."""

    def __init__(self, a: RunData, b: RunData, options: Options, noisy: Set[str] = frozenset()) -> None:
        self._a, self._b, self._options = a, b, options
        self.approximate = False
        chosen_a, chosen_b = _in_range(a, options), _in_range(b, options)
        partner = np.full(len(chosen_a), -1, np.int64)
        if len(chosen_a) and len(chosen_b):
            partner = self._align(chosen_a, chosen_b, noisy)
        added = np.setdiff1d(np.arange(len(chosen_b)), partner)
        paired = np.flatnonzero(partner >= 0)
        slots = np.append(paired, len(partner))[np.searchsorted(partner[paired], added)]
        task_a = np.insert(chosen_a, slots, -1)
        task_b = np.insert(np.append(chosen_b, -1)[partner], slots, chosen_b[added])
        state = np.where(task_a < 0, ADDED, np.where(task_b < 0, REMOVED, EQUAL)).astype(np.int8)
        self.pairs = TaskPairs(task_a, task_b, state)
        self._differing: list[tuple[Item, str | None, Mask]] = []
        """Each item that differs somewhere, any rule that sets it aside, and the pairs in which it does."""
        for item in task_items(a, b, options.rules) if len(paired) else ():
            if options.wants(TASK_KIND, item.block) and (differs := self._differs(item)).any():
                rule = item.rule or ("baseline" if item.name in noisy else None)
                self._differing.append((item, rule, differs))
                state[differs & (state != CHANGED)] = ASIDE if rule else CHANGED

    def _differs(self, item: Item) -> Mask:
        task_a, task_b, _ = self.pairs
        differs = item.a.keys[task_a] != item.b.keys[task_b]
        if item.speaks_when_absent:
            differs |= item.a.present[task_a] != item.b.present[task_b]
        return np.asarray(differs & (task_a >= 0) & (task_b >= 0))

    def _align(self, chosen_a: Numbers, chosen_b: Numbers, noisy: Set[str]) -> Numbers:
        if len(chosen_a) == len(chosen_b) == 1:
            return np.zeros(1, np.int64)
        sketches = [np.zeros((len(chosen), _SKETCH), np.uint64) for chosen in (chosen_a, chosen_b)]
        alike = same_generation(self._a, self._b)
        # Whatever the options, a task's place in the stream must not decide which task it is.
        for item in task_items(self._a, self._b, frozenset({"position", "volatile"})):
            # One generation writes its defaults and another leaves them out, so only what both always write is telling.
            telling = alike or (item.a.present.all() and item.b.present.all())
            if item.rule is None and item.name not in noisy and telling:
                salt = int.from_bytes(item.name.encode(), "little") % 1_000_000_007
                for sketch, reading, chosen in zip(sketches, (item.a, item.b), (chosen_a, chosen_b), strict=True):
                    sketch[:, salt % _SKETCH] += mix(
                        reading.keys[chosen], reading.present[chosen] + np.uint64(2 * salt)
                    )
        tokens = [sketch.sum(axis=1) for sketch in sketches]
        # Ties are broken by content rather than by side, so that swapping the runs mirrors the result.
        swapped = (len(tokens[1]), tokens[1].tobytes()) < (len(tokens[0]), tokens[0].tobytes())
        first, second = (1, 0) if swapped else (0, 1)
        aligner = Aligner(tokens[first], tokens[second], partial(_most_alike, sketches[first], sketches[second]))
        self.approximate = aligner.approximate
        if not swapped:
            return aligner.partner
        partner, rows = np.full(len(chosen_a), -1, np.int64), np.flatnonzero(aligner.partner >= 0)
        partner[aligner.partner[rows]] = rows
        return partner

    def varying_names(self) -> set[str]:
        """What differs in any pair."""
        return {item.name for item, _, _ in self._differing}

    def counts(self) -> Iterator[tuple[str, str, int]]:
        """The block, the change and the number of rows, perhaps in several parts."""
        task_a, task_b, state = self.pairs
        if self._options.wants(TASK_KIND, TASK):
            yield from (
                (TASK, name, int((state == lone).sum())) for name, lone in (("added", ADDED), ("removed", REMOVED))
            )
        for item, rule, differs in self._differing:
            if rule is None:
                in_a, in_b = item.a.present[task_a[differs]], item.b.present[task_b[differs]]
                for name, chosen in (("changed", in_a & in_b), ("added", ~in_a), ("removed", ~in_b)):
                    yield item.block, name, int(chosen.sum())

    def aside_counts(self) -> Iterator[tuple[str, int]]:
        """The rule and the number of rows that it set aside, perhaps in several parts."""
        return ((rule, int(differs.sum())) for _, rule, differs in self._differing if rule)

    def rows(self, aside: bool) -> Iterator[Change]:
        """The rows that are set aside, or the others."""
        for pair in np.flatnonzero(self.pairs.state != EQUAL).tolist():
            yield from (row for row in self.rows_of(pair) if bool(row.rule) == aside)

    def rows_of(self, pair: int) -> list[Change]:
        """A pair's rows, those set aside included. A whole task that one run lacks is one row."""
        task_a, task_b = (None if tasks[pair] < 0 else int(tasks[pair]) for tasks in self.pairs[:2])
        where = (_seq(self._a, task_a), _seq(self._b, task_b), task_a, task_b)
        if task_a is None or task_b is None:
            a, b = (None if task is None else run.summary(task) for run, task in ((self._a, task_a), (self._b, task_b)))
            whole = Change(
                change_of(a, b), TASK, TASK, None, a, b, TASK_KIND, None, TASK, *where, a_text=a or "", b_text=b or ""
            )
            return [whole] if self._options.wants(TASK_KIND, TASK) else []
        rows = []
        for item, rule, differs in self._differing:
            if differs[pair]:
                first, second = item.a.at(task_a), item.b.at(task_b)
                texts = ("" if first is None else item.a.text(first), "" if second is None else item.b.text(second))
                named = (item.name, item.space, item.addr, first, second, TASK_KIND, None, item.block)
                rows.append(
                    Change(
                        change_of(first, second), *named, *where, item.lsb, item.width, item.status, *texts, rule=rule
                    )
                )
        return rows


def _seq(run: RunData, task: int | None) -> int | None:
    if task is None or run.is_program:
        return None
    submission = int(run.run_tasks.submission[task])
    return submission if submission >= 0 else int(run.run_tasks.snapshot[task])
