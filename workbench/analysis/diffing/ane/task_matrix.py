"""The matrix's rows for task fields, each with every run's own value."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from register_db import Placed, Value
from register_db.model.definitions import DESCRIPTOR_SPACES, TASK
from workbench.analysis.diffing.ane.tasks import TaskDiff
from workbench.analysis.diffing.change import Change
from workbench.analysis.diffing.options import Options
from workbench.core.run import RunData

__all__ = ["FieldRow", "field_rows"]

_NO_FIELD = "n/a"
"""Shown where a chip has no such field, which is not the same as a task not writing it."""

_Cell = tuple[Value | None, str]


class FieldRow(NamedTuple):
    """Something that varies in one of the first run's tasks, with its value and text in each run."""

    name: str
    task: int
    seq: int | None
    values: tuple[Value | None, ...]
    texts: tuple[str, ...]


def _placed(run: RunData, name: str) -> Placed | None:
    return next(filter(None, (run.db.layout(space, run.chip).fields.get(name) for space in DESCRIPTOR_SPACES)), None)


def _other_pairs(runs: Sequence[RunData]) -> Iterator[tuple[int, int]]:
    """The runs to compare besides the first: it may lack their fields, and absent differs from written within a generation."""
    leaders: dict[object, int] = {}
    for number, run in enumerate(runs):
        if (leader := leaders.setdefault(run.chip.generation, number)) not in (0, number):
            yield leader, number
    yield from combinations(list(leaders.values())[1:], 2)


def field_rows(
    runs: Sequence[RunData], diffs: Sequence[TaskDiff], options: Options
) -> Iterator[FieldRow]:
    """What varies in the tasks that the first run has. `diffs` compare it with each of the others."""
    partners = np.full((len(runs), len(runs[0].task_set)), -1)
    for number, diff in enumerate(diffs, 1):
        task_a, task_b = (tasks[diff.pairs.task_a >= 0] for tasks in diff.pairs[:2])
        partners[0, task_a], partners[number, task_a] = task_a, task_b
    compared = [(0, number, diff) for number, diff in enumerate(diffs, 1)]
    for a, b in _other_pairs(runs):
        partner, shared = np.full(len(runs[a].task_set), -1), partners[a] >= 0
        partner[partners[a, shared]] = partners[b, shared]
        compared.append((a, b, TaskDiff(runs[a], runs[b], options, diffs[0].noisy, partner)))
    found: dict[int, dict[str, list[tuple[int, int, Change]]]] = {}
    for a, b, diff in compared:
        first_task = {its: task for task, its in enumerate(partners[a].tolist())}
        for row in diff.rows(aside=False):
            if row.name != TASK and row.task_a is not None:
                found.setdefault(first_task[row.task_a], {}).setdefault(row.name, []).append((a, b, row))
    for task, by_name in sorted(found.items()):
        tasks = partners[:, task].tolist()
        written = [run.task_values(its) if its >= 0 else {} for run, its in zip(runs, tasks, strict=True)]
        for name in dict.fromkeys([*(name for each in written for name in each if name in by_name), *by_name]):
            values, texts = zip(*_cells(runs, tasks, written, by_name[name]), strict=True)
            yield FieldRow(name, task, next((row.seq_a for a, _, row in by_name[name] if not a), None), values, texts)


def _cells(
    runs: Sequence[RunData], tasks: list[int], written: list[dict[str, Value]], rows: list[tuple[int, int, Change]]
) -> Iterator[_Cell]:
    name = rows[0][2].name
    places = [_placed(run, name) for run in runs]
    if any(places):
        for placed, values in zip(places, written, strict=True):
            value = values.get(name)
            yield value, _NO_FIELD if placed is None else "" if value is None else placed.format(value)
        return
    # Unknown bits and slots are known from the rows: a run in none is like its generation's first.
    cells: dict[int, _Cell] = {}
    for a, b, row in rows:
        cells[a], cells[b] = (row.a, row.a_text), (row.b, row.b_text)
    generations = [run.chip.generation for run in runs]
    for number, its in enumerate(tasks):
        like = cells.get(generations.index(generations[number]), (None, ""))
        yield cells.get(number, like) if its >= 0 else (None, "")
