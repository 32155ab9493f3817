"""The matrix's rows for task fields, kept as columns until a row is asked for."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import combinations

import numpy as np

from captures.arrays import Mask, Numbers
from register_db import Value
from workbench.analysis.diffing.ane.buffer_uses import from_buffer_start
from workbench.analysis.diffing.ane.task_items import Item, Reading
from workbench.analysis.diffing.ane.tasks import TaskDiff
from workbench.analysis.diffing.options import Options
from workbench.core.run import RunData

__all__ = ["TaskMatrix"]

_NO_FIELD = "n/a"
"""Shown where a chip has no such field, which is not the same as a task not writing it."""
_ABSOLUTE = "Offsets of weights count from their buffer's start."


def _other_pairs(runs: Sequence[RunData]) -> Iterator[tuple[int, int]]:
    """More runs to compare: the first may lack their fields, and within a generation absent differs from written."""
    leaders: dict[object, int] = {}
    for number, run in enumerate(runs):
        if (leader := leaders.setdefault(run.chip.generation, number)) not in (0, number):
            yield leader, number
    yield from combinations(list(leaders.values())[1:], 2)


class _Varying:
    """An item, and the first run's tasks in which it is not the same everywhere."""

    def __init__(self, item: Item, runs: Sequence[RunData]) -> None:
        self.item, self._runs = item, runs
        self.tasks = np.zeros(len(runs[0].task_set), np.bool_)

    @cached_property
    def readings(self) -> list[Reading | None]:
        return [self.item.read(run) if len(run.task_set) else None for run in self._runs]

    def has_one_value(self, partners: Numbers) -> Mask:
        """For each of its tasks, whether the runs that write it agree."""
        shared = partners[:, self.tasks]
        seen, differs = np.zeros((2, shared.shape[1]), np.bool_)
        last = np.zeros(shared.shape[1], np.uint64)
        for reading, tasks in zip(self.readings, shared, strict=True):
            if reading:
                keys, present = reading.keys[tasks].astype(np.uint64), reading.present[tasks] & (tasks >= 0)
                differs |= seen & present & (keys != last)
                seen, last = seen | present, np.where(present, keys, last)
        return np.asarray(~differs)


class TaskMatrix:
    """What varies in the tasks that the first run has. `diffs` compare it with each of the others."""

    def __init__(self, runs: Sequence[RunData], diffs: Sequence[TaskDiff], options: Options) -> None:
        self._partners = np.full((len(runs), len(runs[0].task_set)), -1)
        for number, diff in enumerate(diffs, 1):
            task_a, task_b = (tasks[diff.pairs.task_a >= 0] for tasks in diff.pairs[:2])
            self._partners[0, task_a], self._partners[number, task_a] = task_a, task_b
        self.notices: list[str] = []
        is_by_use = "slots" in options.rules and len({run.chip.generation for run in runs}) > 1
        found: dict[str, _Varying] = {}
        for number, diff in [*((0, diff) for diff in diffs), *self._other_diffs(runs, diffs[0], options)]:
            first_tasks = np.full(len(runs[number].task_set), -1)
            shared = np.flatnonzero(self._partners[number] >= 0)
            first_tasks[self._partners[number, shared]] = shared
            for item, rule, rows in diff.differences:
                if rule is None and item.name not in found:
                    absolute = is_by_use and from_buffer_start(item, runs[number], diff.b)
                    self.notices += [_ABSOLUTE] * bool(absolute)
                    found[item.name] = _Varying(absolute or item, runs)
                if rule is None:
                    found[item.name].tasks[first_tasks[diff.pairs.task_a[rows]]] = True
        self._varying = list(found.values())
        none = [np.empty(0, np.int64)]
        tasks = [np.flatnonzero(each.tasks) for each in self._varying]
        items = np.repeat(np.arange(len(tasks)), [len(each) for each in tasks])
        # Within a task, values that differ matter more than values that some runs leave out.
        minor = np.concatenate(none + [each.has_one_value(self._partners) for each in self._varying])
        order = np.argsort(2 * np.concatenate(none + tasks) + minor, kind="stable")
        self.tasks = np.concatenate(none + tasks)[order]
        """Each row's task in the first run, rising."""
        self._items = items[order]

    def _other_diffs(
        self, runs: Sequence[RunData], first: TaskDiff, options: Options
    ) -> Iterator[tuple[int, TaskDiff]]:
        for a, b in _other_pairs(runs):
            partner, shared = np.full(len(runs[a].task_set), -1), self._partners[a] >= 0
            partner[self._partners[a, shared]] = self._partners[b, shared]
            yield a, TaskDiff(runs[a], runs[b], options, first.noisy, partner)

    def row(self, number: int) -> tuple[str, tuple[Value | None, ...], tuple[str, ...]]:
        """A row's name, and its value and text in each run."""
        varying = self._varying[self._items[number]]
        cells = list(zip(varying.readings, self._partners[:, self.tasks[number]].tolist(), strict=True))
        values = tuple(reading.at(task) if reading and task >= 0 else None for reading, task in cells)
        is_written = any(value is not None for value in values)
        texts = tuple(
            _text(reading, value, is_written) if task >= 0 else ""
            for (reading, task), value in zip(cells, values, strict=True)
        )
        return varying.item.name, values, texts


def _text(reading: Reading | None, value: Value | None, is_written: bool) -> str:
    if reading is None:
        return _NO_FIELD
    if value is not None:
        return reading.text(value)
    return "" if is_written or reading.default is None else f"default {reading.text(reading.default)}"
