"""Three or more runs: a matrix of what varies, with each run aligned to the first."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import PurePath
from typing import NamedTuple, overload

import numpy as np

from captures.errors import InputError
from register_db import Value
from workbench.analysis.diffing.ane.task_matrix import TaskMatrix
from workbench.analysis.diffing.ane.tasks import seq_of
from workbench.analysis.diffing.change import Change
from workbench.analysis.diffing.comparison import Comparison
from workbench.analysis.diffing.options import TASK_KIND, Options
from workbench.core.run import RunData

__all__ = ["Matrix", "MatrixRow", "column_names"]


class MatrixRow(NamedTuple):
    """Something that varies, with its value and text in each run. `task` and `seq` are of the first to have it."""

    name: str
    task: int | None
    seq: int | None
    values: tuple[Value | None, ...]
    texts: tuple[str, ...]


def column_names(runs: Sequence[RunData]) -> list[str]:
    """A name for each run: its generation if no two share one, or else as little of its path as tells it apart."""
    generations = [run.chip.generation.name if run.chip.generation else "" for run in runs]
    paths = [PurePath(run.name) for run in runs]
    for names in (
        generations,
        [path.stem for path in paths],
        [path.name for path in paths],
        [run.name for run in runs],
    ):
        if len(set(names)) == len(runs) and not {"", "name", "task", "seq"} & set(names):
            return names
    return [f"{number}: {path.name}" for number, path in enumerate(paths, 1)]


class _Rows(Sequence[MatrixRow]):
    """The rows of task fields, each made when it is asked for, with the others among them in the order of tasks."""

    def __init__(self, run: RunData, fields: TaskMatrix, others: Sequence[MatrixRow]) -> None:
        self._run, self._fields = run, fields
        self._others = sorted(
            others, key=lambda row: (row.task is None, row.seq or 0 if row.task is None else row.task)
        )
        tasks = [np.inf if row.task is None else row.task for row in self._others]
        places = np.searchsorted(fields.tasks, tasks, side="right")
        self._order = np.insert(np.arange(len(fields.tasks)), places, ~np.arange(len(others)))

    def __len__(self) -> int:
        return len(self._order)

    @overload
    def __getitem__(self, at: int) -> MatrixRow: ...
    @overload
    def __getitem__(self, at: slice) -> list[MatrixRow]: ...
    def __getitem__(self, at: int | slice) -> MatrixRow | list[MatrixRow]:
        if isinstance(at, slice):
            return [self[number] for number in range(len(self))[at]]
        if (number := int(self._order[at])) < 0:
            return self._others[~number]
        task = int(self._fields.tasks[number])
        name, values, texts = self._fields.row(number)
        return MatrixRow(name, task, seq_of(self._run, task), values, texts)


class Matrix:
    """The fields, tasks and accesses that are not the same in all runs."""

    def __init__(self, runs: Sequence[RunData], options: Options, baseline: RunData | None = None) -> None:
        if len(runs) < 2:
            raise InputError(f"a matrix needs two runs or more, not {len(runs)}")
        self.runs = list(runs)
        self.columns = column_names(runs)
        self._diffs = [Comparison(runs[0], run, baseline, options) for run in runs[1:]]
        self.approximate = any(diff.approximate for diff in self._diffs)
        self.is_void = all(diff.is_void for diff in self._diffs)
        compared = [self._diffs[0].a, *(diff.b for diff in self._diffs)]
        fields = TaskMatrix(compared, [diff.tasks for diff in self._diffs], options)
        self.rows: Sequence[MatrixRow] = _Rows(runs[0], fields, self._other_rows())
        named = (
            re.sub(r"\b[AB]\b", lambda side: self.columns[number * (side[0] == "B")], notice)  # noqa: B023
            for number, diff in enumerate(self._diffs, 1)
            for notice in diff.notices
        )
        self.notices = list(dict.fromkeys([*named, *fields.notices]))
        """What was left out or assumed."""

    def __len__(self) -> int:
        return len(self.rows)

    def _other_rows(self) -> list[MatrixRow]:
        """Whole tasks, events and constants."""
        cells: dict[tuple[object, ...], tuple[Change, dict[int, Change]]] = {}
        for number, diff in enumerate(self._diffs, 1):
            for key, row in _keyed(diff):
                cells.setdefault(key, (row, {}))[1][number] = row
        rows = []
        for first, changed in cells.values():
            task, seq = (
                (first.task_b, first.seq_b) if first.task_a is first.seq_a is None else (first.task_a, first.seq_a)
            )
            sides = [
                (changed[n].b, changed[n].b_text) if n in changed else (first.a, first.a_text)
                for n in range(len(self.runs))
            ]
            rows.append(MatrixRow(first.name, task, seq, tuple(v for v, _ in sides), tuple(text for _, text in sides)))
        return rows


def _keyed(diff: Comparison) -> Iterator[tuple[tuple[object, ...], Change]]:
    """Rows with keys that are the same in every diff against the first run: an added row's is what it follows."""
    repeats: Counter[tuple[object, ...]] = Counter()
    task_a, seq_a = diff.task_pairs.task_a, diff.steps.seq_a
    latest = np.maximum.accumulate(task_a)
    for pair in np.flatnonzero(~diff.task_pairs.paired).tolist():
        for row in diff.task_changes(pair):
            key = (TASK_KIND, int(latest[pair]), row.task_a is None, row.name)
            repeats[key] += 1
            yield (*key, repeats[key]), row
    previous, before = -2, -1
    for step in diff.events.changed_steps.tolist():
        if seq_a[step] >= 0 or previous != step - 1:
            before = next((int(seq_a[back]) for back in range(step, -1, -1) if seq_a[back] >= 0), -1)
        previous = step
        for row in diff.step_changes(step):
            key = (row.kind, before, row.seq_a is None, row.name)
            repeats[key] += 1
            yield (*key, repeats[key]), row
    for row in diff.loose_rows:
        content = (row.kind, row.addr, row.a, row.name)
        repeats[content] += 1
        yield (*content, repeats[content]), row
