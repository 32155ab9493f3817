"""The parts of a diff's report that are about tasks."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any

from decoders.words import unknown_name
from workbench.analysis.diffing.change import Change
from workbench.analysis.diffing.comparison import Comparison
from workbench.render.diff.sections import SIGNS, ReportRow, Section, position, row_name, row_sides

__all__ = ["leading_sections", "task_sections", "task_tables", "trailing_sections"]

_ZEROS_LISTED = 8


def leading_sections(diff: Comparison, everything: bool) -> Iterable[Section]:
    """What follows the summary at once."""
    return ()


def task_sections(diff: Comparison, room: int, everything: bool) -> tuple[list[Section], list[Change]]:
    """A section for each changed task, until about `room` changes are shown; and those changes."""
    sections: list[Section] = []
    shown: list[Change] = []
    for _, group in groupby(diff.tasks.rows(aside=False), lambda row: (row.task_a, row.task_b)):
        if len(shown) >= room:
            break
        changes = list(group)
        shown += changes
        sections.append(_task_section(diff, changes, everything))
    return sections, shown


def task_tables(diff: Comparison) -> dict[str, Iterable[dict[str, Any]]]:
    """The JSON report's lists, other than the changes."""
    return {
        "layout": (row._asdict() for row in diff.moved),
        "unmatched": (row._asdict() for row in diff.unmatched_bits),
    }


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
        ("field", "A", "B"),
        [ReportRow(SIGNS[row.change], [row_name(row), *row_sides(row)]) for row in rows],
        after,
    )


def trailing_sections(diff: Comparison, everything: bool) -> Iterator[Section]:
    """What follows the changes: across chips, the layout and the bits that can't be matched."""
    if moved := diff.moved:
        written = [row for row in moved if row.written]
        counts = ", ".join(f"{sum(row.change == c for row in written)} {c}" for c in ("moved", "appeared", "went"))
        lines = [f"Of the fields that either run has a value for, {counts}. These are no changes of value."]
        rows = [
            ReportRow(
                "",
                [
                    row.change,
                    row.name,
                    *("" if addr is None else f"{addr:#x}[{bits}]" for addr, bits in (row[3:5], row[5:7])),
                ],
            )
            for row in (moved if everything else [])
        ]
        yield Section("Layout", lines, ("", "field", "A", "B"), rows, [] if everything else ["--all lists them."])
    if unmatched := diff.unmatched_bits:
        rows = [ReportRow("", [row.run.upper(), unknown_name(*row[1:5]), f"{row.seen:,}"]) for row in unmatched]
        yield Section("Unknown bits that can't be matched", (), ("run", "bits", "seen"), rows)
