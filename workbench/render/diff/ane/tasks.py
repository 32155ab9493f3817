"""The changes in tasks: what many have in common said once, and the rest task by task or field by field."""

from collections.abc import Iterable, Iterator
from itertools import groupby, islice
from typing import NamedTuple

import numpy as np

from captures.arrays import Numbers, rows_by_key
from workbench.analysis.diffing.align import mix
from workbench.analysis.diffing.ane.differences import Difference
from workbench.analysis.diffing.change import ADDED, REMOVED, Change
from workbench.analysis.diffing.comparison import Comparison
from workbench.core.text import listed, number_spans
from workbench.render.diff.sections import SIGNS, ReportRow, Section, position, row_name, row_sides

__all__ = ["TaskReport", "task_sections"]

_MANY = 3
"""In how many tasks a change is the same before it is said once."""
_MOST_TASKS = 12
_MOST_LINES = 80
"""Beyond both of these, the report goes field by field."""
_LONE_TASKS_SHOWN = 10
_ZEROS_LISTED = 8


class TaskReport(NamedTuple):
    """Some sections, how many changes they give in full, and whether they name a hypothesis."""

    sections: list[Section]
    shown: int
    guesses: bool


class _Alike(NamedTuple):
    """A change, and the pairs of tasks that have it."""

    row: Change
    pairs: Numbers


def _by_value(diff: Comparison, difference: Difference) -> tuple[Numbers, Numbers, Numbers]:
    """The pairs that differ, a number for each that is equal where the change is, and how often each number occurs."""
    pairs = np.flatnonzero(difference.rows)
    key = np.zeros(len(pairs), np.uint64)
    for reading, tasks in zip((difference.item.a, difference.item.b), diff.task_pairs[:2], strict=True):
        key = mix(key, mix(reading.keys[tasks[pairs]], reading.present[tasks[pairs]].astype(np.uint64)))
    _, codes, counts = np.unique(key, return_inverse=True, return_counts=True)
    return pairs, codes, counts


def task_sections(diff: Comparison, room: int, everything: bool) -> TaskReport:
    """About `room` changes. With `everything`, each task's are listed in full."""
    differences = [each for each in diff.tasks.differences if each.rule is None]
    if everything:
        return _task_by_task(diff, differences, room, everything)
    rest, repeated, lines = [], [], 0
    for difference in differences:
        pairs, codes, counts = _by_value(diff, difference)
        is_common, rows = counts[codes] >= _MANY, difference.rows.copy()
        rows[pairs[is_common]] = False
        rest.append(difference._replace(rows=rows))
        repeated.append((difference, pairs[is_common], codes[is_common]))
        # An array's elements mostly change together, and then share a line.
        lines += 0 if any(difference.item.index) else int((counts >= _MANY).sum() + rows.sum())
    if lines > _MOST_LINES and np.any([each.rows for each in differences], axis=0).sum() > _MOST_TASKS:
        return _field_by_field(diff, differences, room)
    alike = [
        _Alike(diff.tasks.rows_of(int(same[0]), [difference])[0], same)
        for difference, pairs, codes in repeated
        for same in rows_by_key(pairs, codes)
    ][:room]
    sections, shown, guesses = _task_by_task(diff, rest, room - len(alike), everything)
    if not alike:
        return TaskReport(sections, shown, guesses)
    by_tasks: dict[bytes, list[_Alike]] = {}
    for each in alike:
        by_tasks.setdefault(each.pairs.tobytes(), []).append(each)
    table = [
        ReportRow(SIGNS[row.change], [row_name(row), *row_sides(row), *_tasks(diff, same[0].pairs), row.detail_text])
        for same in sorted(by_tasks.values(), key=lambda same: -len(same[0].pairs))
        for row in _array_runs(each.row for each in same)
    ]
    return TaskReport(
        [Section("The same in many tasks", (), ("field", "A", "B", "count", "tasks of A", ""), table), *sections],
        shown + sum(len(each.pairs) for each in alike),
        guesses or _has_guess(each.row for each in alike),
    )


def _has_guess(rows: Iterable[Change]) -> bool:
    return any(row.status == "hypothesis" for row in rows)


def _tasks(diff: Comparison, pairs: Numbers) -> tuple[str, str]:
    return f"{len(pairs):,}", listed(number_spans(diff.task_pairs.task_a[pairs].tolist()))


def _task_by_task(diff: Comparison, differences: list[Difference], room: int, everything: bool) -> TaskReport:
    chosen = np.any([np.isin(diff.task_pairs.state, (ADDED, REMOVED)), *(each.rows for each in differences)], axis=0)
    sections: list[Section] = []
    shown: list[Change] = []
    for pair in np.flatnonzero(chosen).tolist():
        if len(shown) >= room:
            break
        if changes := diff.tasks.rows_of(pair, differences):
            shown += changes
            sections.append(_task_section(diff, changes, everything))
    return TaskReport(sections, len(shown), _has_guess(shown))


def _field_by_field(diff: Comparison, differences: list[Difference], room: int) -> TaskReport:
    by_field: dict[str, list[Difference]] = {}
    for each in differences:
        name = each.item.name
        by_field.setdefault(f"{name.partition('[')[0]}[*]" if each.item.index else name, []).append(each)
    rows, table, shown = [], [], 0
    for name, parts in islice(by_field.items(), room):
        found = [(part, *_by_value(diff, part)) for part in parts]
        part, pairs, codes, counts = max(found, key=lambda each: int(each[3].max()))
        row = diff.tasks.rows_of(int(pairs[codes == counts.argmax()][0]), [part])[0]
        firsts = {row_sides(diff.tasks.rows_of(int(pairs[0]), [part])[0]) for part, pairs, _, _ in found}
        is_uniform = len(firsts) == 1 and all(len(counts) == 1 for *_, counts in found)
        shown += sum(len(pairs) for _, pairs, _, _ in found) if is_uniform else int(counts.max())
        in_any = np.flatnonzero(np.any([part.rows for part in parts], axis=0))
        share = "" if is_uniform else "for example" if counts.max() == 1 else f"these values in {int(counts.max()):,}"
        note = "; ".join(filter(None, (share, row.detail_text)))
        rows.append(row := row._replace(name=name) if len(parts) > 1 else row)
        table.append(ReportRow(SIGNS[row.change], [row_name(row), *row_sides(row), *_tasks(diff, in_any), note]))
    lines = ["Each field once, with its most common change."]
    by_field_section = Section("Fields that differ", lines, ("field", "A", "B", "count", "tasks of A", ""), table)
    lone = np.flatnonzero(np.isin(diff.task_pairs.state, (ADDED, REMOVED)))[: min(_LONE_TASKS_SHOWN, room - len(rows))]
    whole = [row for pair in lone.tolist() for row in diff.tasks.rows_of(pair)]
    table = [ReportRow(SIGNS[r.change], [position(r.task_a, r.task_b, "task"), r.a_text or r.b_text]) for r in whole]
    sections = [by_field_section, *([Section("Tasks that only one has", (), ("", ""), table)] if whole else [])]
    return TaskReport(sections, shown + len(whole), _has_guess(rows))


def _array_runs(rows: Iterable[Change]) -> Iterator[Change]:
    """Elements of an array that changed alike, as one row."""
    by_field: dict[str, list[Change]] = {}
    for row in rows:
        is_element = row.status is not None and row.name.endswith("]") and row.name.count("[") == 1
        by_field.setdefault(row.name.partition("[")[0] if is_element else row.name, []).append(row)
    for stem, same in by_field.items():
        numbered = [(int(row.name[len(stem) + 1 : -1]) if len(same) > 1 else 0, row) for row in same]
        for _, run in groupby(enumerate(numbered), lambda at: (at[1][0] - at[0], at[1][1].a_text, at[1][1].b_text)):
            elements = [element for _, element in run]
            (low, row), (high, _) = elements[0], elements[-1]
            yield row._replace(name=f"{stem}[{low}..{high}]") if high > low else row


def _task_section(diff: Comparison, changes: list[Change], everything: bool) -> Section:
    task_a, task_b = changes[0].task_a, changes[0].task_b
    title = position(task_a, task_b, "task").replace("task", "Task", 1)
    if task_a is None or task_b is None:
        return Section(
            title,
            (),
            ("", ""),
            [ReportRow(SIGNS[changes[0].change], [changes[0].change, changes[0].a_text or changes[0].b_text])],
        )
    summaries = diff.a.summary(task_a), diff.b.summary(task_b)
    lines = [summaries[0]] if summaries[0] == summaries[1] else [f"A: {summaries[0]}", f"B: {summaries[1]}"]
    rows = sorted(_array_runs(changes), key=lambda row: list(SIGNS).index(row.change))
    after = []
    for change, side in (("removed", "A"), ("added", "B")):
        zeros = [row for row in rows if row.change == change and not row.a and not row.b]
        if len(zeros) > _ZEROS_LISTED and not everything:
            rows = [row for row in rows if row not in zeros]
            after.append(f"Written as zero in {side} alone: {', '.join(map(row_name, zeros))}")
    return Section(
        title,
        lines,
        ("field", "A", "B", ""),
        [ReportRow(SIGNS[row.change], [row_name(row), *row_sides(row), row.detail_text]) for row in rows],
        after,
    )
