"""Three or more runs: a matrix of what varies, with each run aligned to the first."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import PurePath
from typing import NamedTuple

from captures.errors import InputError
from register_db import Value
from workbench.analysis.diffing.ane.task_matrix import field_rows
from workbench.analysis.diffing.change import ADDED, REMOVED, Change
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


class Matrix:
    """The fields, tasks and accesses that are not the same in all runs."""

    def __init__(self, runs: Sequence[RunData], options: Options, baseline: RunData | None = None) -> None:
        if len(runs) < 2:
            raise InputError(f"a matrix needs two runs or more, not {len(runs)}")
        self.runs = list(runs)
        self.columns = column_names(runs)
        self._options = options
        self._diffs = [Comparison(runs[0], run, baseline, options) for run in runs[1:]]
        self.approximate = any(diff.approximate for diff in self._diffs)
        self.rows = self._merged()
        named = (
            re.sub(r"\b[AB]\b", lambda side: self.columns[number * (side[0] == "B")], notice)  # noqa: B023
            for number, diff in enumerate(self._diffs, 1)
            for notice in diff.notices
        )
        self.notices = list(dict.fromkeys(named))
        """What was left out or assumed."""

    def __len__(self) -> int:
        return len(self.rows)

    def _merged(self) -> list[MatrixRow]:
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
        fields = field_rows(self.runs, [diff.tasks for diff in self._diffs], self._options)
        in_tasks = [*(MatrixRow(*row) for row in fields), *(row for row in rows if row.task is not None)]
        in_events = sorted((row for row in rows if row.task is None), key=lambda row: row.seq or 0)
        # Within a task, values that differ matter more than values that some runs leave out.
        return sorted(in_tasks, key=lambda row: (row.task, len({*row.values} - {None}) < 2)) + in_events


def _keyed(diff: Comparison) -> Iterator[tuple[tuple[object, ...], Change]]:
    """Rows with keys that are the same in every diff against the first run: an added row's is what it follows."""
    repeats: Counter[tuple[object, ...]] = Counter()
    task_a, seq_a = diff.task_pairs.task_a, diff.steps.seq_a
    before = -1
    for pair in range(len(task_a)):
        before = max(before, int(task_a[pair]))
        for row in diff.task_changes(pair) if diff.task_pairs.state[pair] in (ADDED, REMOVED) else ():
            key = (TASK_KIND, before, row.task_a is None, row.name)
            repeats[key] += 1
            yield (*key, repeats[key]), row
    previous = -2
    for step in diff.events.changed_steps.tolist():
        if seq_a[step] >= 0 or previous != step - 1:
            before = next((int(seq_a[back]) for back in range(step, -1, -1) if seq_a[back] >= 0), -1)
        previous = step
        for row in diff.step_changes(step):
            key = (row.kind, before, row.seq_a is None, row.name)
            repeats[key] += 1
            yield (*key, repeats[key]), row
    for row in diff.loose_rows:
        key = (row.kind, row.addr, row.a, row.name)
        repeats[key] += 1
        yield (*key, repeats[key]), row
