"""Three or more runs: a matrix of what varies, with each run aligned to the first."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import PurePath
from typing import NamedTuple

from captures.errors import InputError
from register_db import Placed, Value
from register_db.model.definitions import DESCRIPTOR_SPACES, TASK
from workbench.analysis.diffing.change import Change
from workbench.analysis.diffing.comparison import Comparison
from workbench.analysis.diffing.options import TASK_KIND, Options
from workbench.core.run import RunData

__all__ = ["Matrix", "MatrixRow", "column_names"]

_NO_FIELD = "n/a"
"""Shown where a chip has no such field, which is not the same as a task not writing it."""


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
        by_field = {(row.task, row.name): row for row in rows if row.task is not None and row.name != TASK}
        rest = [row for row in rows if row.task is None or row.name == TASK]
        in_tasks = [*self._field_rows(by_field), *(row for row in rest if row.task is not None)]
        in_events = sorted((row for row in rest if row.task is None), key=lambda row: row.seq or 0)
        # Within a task, values that differ matter more than values that some runs leave out.
        return sorted(in_tasks, key=lambda row: (row.task, len({*row.values} - {None}) < 2)) + in_events

    def _field_rows(self, found: dict[tuple[int, str], MatrixRow]) -> Iterator[MatrixRow]:
        """Read each run's own value: one that differs from none of the first's may lack the field, or the task."""
        partners = [dict(zip(*(side.tolist() for side in diff.task_pairs[:2]), strict=True)) for diff in self._diffs]
        mixed = len({run.chip.generation for run in self.runs}) > 1
        for task in sorted(set(partners[0]) - {-1} if mixed else {task for task, _ in found}):
            tasks = [task, *(partner.get(task, -1) for partner in partners)]
            values = [run.task_values(its) if its >= 0 else {} for run, its in zip(self.runs, tasks, strict=True)]
            names = dict.fromkeys(
                [name for each in values for name in each] + [name for at, name in found if at == task]
            )
            for name in names:
                placed = [self._placed(run, name) for run in self.runs]
                known = next(filter(None, placed), None)
                row = found.get((task, name))
                if known is None and row:
                    lacking = [
                        its < 0 or (mixed and run.chip.generation != self.runs[0].chip.generation)
                        for run, its in zip(self.runs, tasks, strict=True)
                    ]
                    cells = [
                        (None, "") if lacks else cell
                        for lacks, *cell in zip(lacking, row.values, row.texts, strict=True)
                    ]
                    yield row._replace(
                        values=tuple(cell[0] for cell in cells), texts=tuple(str(cell[1]) for cell in cells)
                    )
                elif known and (row or (placed[0] is None and self._varies(known, placed, values))):
                    column = tuple(each.get(name) for each in values)
                    texts = tuple(
                        _NO_FIELD if p is None else "" if v is None else p.format(v)
                        for p, v in zip(placed, column, strict=True)
                    )
                    yield MatrixRow(name, task, row.seq if row else None, column, texts)

    @staticmethod
    def _placed(run: RunData, name: str) -> Placed | None:
        return next(
            filter(None, (run.db.layout(space, run.chip).fields.get(name) for space in DESCRIPTOR_SPACES)), None
        )

    def _varies(self, known: Placed, placed: list[Placed | None], values: list[dict[str, Value]]) -> bool:
        """For a field that the first run's chip lacks: whether the runs that have it disagree."""
        rules = self._options.rules
        excused = (known.field.role == "position" and "position" in rules) or (
            known.field.volatile and "volatile" in rules
        )
        seen = {repr(each.get(known.name)) for has, each in zip(placed, values, strict=True) if has}
        return len(seen) > 1 and not excused and self._options.wants(TASK_KIND, known.field.block)


def _keyed(diff: Comparison) -> Iterator[tuple[tuple[object, ...], Change]]:
    """Rows with keys that are the same in every diff against the first run: an added row's is what it follows."""
    repeats: Counter[tuple[object, ...]] = Counter()
    task_a, seq_a = diff.task_pairs.task_a, diff.steps.seq_a
    before = -1
    for pair in range(len(task_a)):
        before = max(before, int(task_a[pair]))
        for row in diff.task_changes(pair) if diff.task_pairs.state[pair] else ():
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
