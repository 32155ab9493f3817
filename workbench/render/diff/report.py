"""A diff or a matrix as headings, paragraphs and tables, which each output format then sets in its own way."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, islice
from typing import NamedTuple

import numpy as np

from decoders.words import unknown_name
from workbench.analysis.diffing.change import Change
from workbench.analysis.diffing.comparison import Comparison
from workbench.analysis.diffing.matrix import Matrix
from workbench.analysis.diffing.options import RULES, TASK_KIND
from workbench.core.text import count_of
from workbench.render.overview import headline

__all__ = ["DEFAULT_LIMIT", "ReportRow", "Section", "diff_sections", "matrix_sections"]

DEFAULT_LIMIT = 500

_SIGNS = {"changed": "~", "added": "+", "removed": "-"}
_ABSENT = "absent"
_BLOCKS_SHOWN = 15
_ZEROS_LISTED = 8
_APPROXIMATE = "The runs are so unlike that the alignment is approximate: the count may be too high."


class ReportRow(NamedTuple):
    """A table's row. `sign` is `~`, `+` or `-` for a change, and empty for anything else."""

    sign: str
    cells: Sequence[str]


class Section(NamedTuple):
    """A heading, some lines of text, a table, and lines to follow it. All of it is plain text, not yet escaped."""

    title: str
    lines: Sequence[str] = ()
    columns: Sequence[str] = ()
    rows: Sequence[ReportRow] = ()
    after: Sequence[str] = ()


def _name(row: Change) -> str:
    return row.name + "?" * (row.status == "hypothesis")


def _sides(row: Change) -> tuple[str, str]:
    return _ABSENT if row.a is None else row.a_text, _ABSENT if row.b is None else row.b_text


def _position(a: int | None, b: int | None, noun: str) -> str:
    if a is not None and a == b:
        return f"{noun} {a}"
    return " and ".join(f"{noun} {number} of {side}" for side, number in (("A", a), ("B", b)) if number is not None)


def _first(row: Change) -> str:
    in_task = row.kind == TASK_KIND
    where = _position(row.task_a, row.task_b, "task") if in_task else _position(row.seq_a, row.seq_b, "event")
    what = _name(row) if in_task or row.name.startswith(row.kind) else f"{row.kind} {_name(row)}"
    how = " -> ".join(_sides(row))
    if row.change != "changed":
        how = f"{row.a_text or row.b_text} (only in {'A' if row.b is None else 'B'})".lstrip()
    return f"First divergence: {where}: {what} {how}"


def _summary(diff: Comparison) -> Iterator[Section]:
    runs = [("A", diff.a), ("B", diff.b), *([("Baseline", diff.baseline)] if diff.baseline else [])]
    lines = [f"{side}: {run.name} ({headline(run)})" for side, run in runs]
    counts = diff.counts_by_block()
    totals = {change: sum(each[change] for each in counts.values()) for change in _SIGNS}
    parts = ", ".join(f"{count:,} {change}" for change, count in totals.items() if count)
    title = f"{count_of(len(diff), 'difference')}: {parts}" if diff else "No differences"
    if diff.chip_assumed:
        lines.append(
            f"{diff.chip_assumed} doesn't settle its chip, and is read as the other's; --chip gives one for each."
        )
    if diff.a.is_program != diff.b.is_program:
        lines.append("One is a program, so only tasks are compared.")
    if not len(diff.steps) and not len(diff.task_pairs.state):
        lines.append("Nothing was compared: the runs are empty, or nothing in them passes the filters.")
    if diff.approximate:
        lines.append(_APPROXIMATE)
    if first := diff.first():
        lines.append(_first(first))
    rows = [
        ReportRow("", [block, *(f"{each[c]:,}" if each[c] else "" for c in _SIGNS)]) for block, each in counts.items()
    ]
    more = [f"and {count_of(len(rows) - _BLOCKS_SHOWN, 'more block')}"] if len(rows) > _BLOCKS_SHOWN else []
    yield Section(title, lines, ("block", *_SIGNS), rows[:_BLOCKS_SHOWN], more)
    if aside := diff.set_aside_counts():
        rows = [ReportRow("", [rule, f"{count:,}", RULES[rule]]) for rule, count in aside.items()]
        yield Section(
            "Set aside", (), ("rule", "count", ""), rows, ["--aside lists these; --off RULE or --strict compares them."]
        )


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
    title = _position(task_a, task_b, "task").replace("task", "Task", 1)
    if task_a is None or task_b is None:
        return Section(
            title,
            (),
            ("", ""),
            [ReportRow(_SIGNS[changes[0].change], [changes[0].change, changes[0].a_text or changes[0].b_text])],
        )
    summaries = diff.a.summary(task_a), diff.b.summary(task_b)
    lines = [summaries[0]] if summaries[0] == summaries[1] else [f"A: {summaries[0]}", f"B: {summaries[1]}"]
    rows = sorted(_array_runs(changes), key=lambda row: list(_SIGNS).index(row.change))
    after = []
    for change, side in (("removed", "A"), ("added", "B")):
        zeros = [row for row in rows if row.change == change and not row.a and not row.b]
        if len(zeros) > _ZEROS_LISTED and not everything:
            rows = [row for row in rows if row not in zeros]
            after.append(f"Written as zero in {side} alone: {', '.join(map(_name, zeros))}")
    return Section(
        title,
        lines,
        ("field", "A", "B"),
        [ReportRow(_SIGNS[row.change], [_name(row), *_sides(row)]) for row in rows],
        after,
    )


def _event_row(row: Change, sign: str, reads: tuple[int, int] = (1, 1)) -> ReportRow:
    verb = row.kind[0].upper() + (f".{row.width // 8}" if row.width else "") if row.kind in ("read", "write") else ""
    name = _name(row) if row.device is None or row.name.startswith(row.device) else f"{row.device} {_name(row)}"
    waited = f"after {reads[0]:,} and {reads[1]:,} reads" if min(reads) and max(reads) > 1 else ""
    seqs = ("" if seq is None else str(seq) for seq in (row.seq_a, row.seq_b))
    detail = "; ".join(filter(None, (row.detail_text or row.detail, waited)))
    return ReportRow(sign, [*seqs, f"{verb} {name}".strip(), row.a_text, row.b_text, detail])


_EVENT_COLUMNS = ("#A", "#B", "event", "A", "B", "")


def _event_section(diff: Comparison, changed: list[int], context: int) -> Section:
    steps = diff.steps
    near = np.unique(np.array(changed)[:, None] + np.arange(-context, context + 1))
    rows: list[ReportRow] = []
    previous = None
    for step in near[(near >= 0) & (near < len(steps))].tolist():
        if previous is not None and step > previous + 1:
            rows.append(ReportRow("", ["", "", f"... {count_of(step - previous - 1, 'step')}", "", "", ""]))
        previous = step
        reads = int(steps.reads_a[step]), int(steps.reads_b[step])
        if changes := diff.step_changes(step):
            rows += [_event_row(row, _SIGNS[row.change], reads) for row in changes]
        else:
            rule = next((row.rule for row in diff.events.rows_of(step)), None)
            rows.append(
                _event_row(diff.events.step_row(step)._replace(detail=f"set aside: {rule}" if rule else ""), "", reads)
            )
    return Section("Events", (), _EVENT_COLUMNS, rows)


def _across(diff: Comparison, everything: bool) -> Iterator[Section]:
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


def _aside_section(diff: Comparison, limit: int | None) -> Section:
    rows = []
    for row in islice(diff.aside_rows(), limit):
        if row.kind == TASK_KIND:
            cells = [f"task {row.task_a}", f"task {row.task_b}", _name(row), *_sides(row), ""]
        else:
            cells = list(_event_row(row, "").cells)
        rows.append(ReportRow("", [str(row.rule), *cells]))
    left = sum(diff.set_aside_counts().values()) - len(rows)
    return Section(
        "What was set aside", (), ("rule", *_EVENT_COLUMNS), rows, [f"{left:,} more; --all shows them."] if left else []
    )


def diff_sections(
    diff: Comparison, context: int = 2, limit: int | None = DEFAULT_LIMIT, aside: bool = False
) -> Iterator[Section]:
    """The summary, then about `limit` changes with their context. Without a limit, nothing is abridged."""
    yield from _summary(diff)
    room = len(diff) if limit is None else limit
    shown = 0
    guesses = False
    for _, group in groupby(diff.tasks.rows(aside=False), lambda row: (row.task_a, row.task_b)):
        # Events keep half of the room, so that many changed tasks don't crowd them out.
        if shown >= (room // 2 if limit and len(diff.events.changed_steps) else room):
            break
        changes = list(group)
        shown += len(changes)
        guesses |= any(row.status == "hypothesis" for row in changes)
        yield _task_section(diff, changes, limit is None)
    if changed := diff.events.changed_steps[: max(room - shown, room // 2)].tolist():
        changes = [row for step in changed for row in diff.step_changes(step)]
        shown += len(changes)
        guesses |= any(row.status == "hypothesis" for row in changes)
        yield _event_section(diff, changed, context)
    notes = ["A name with ? is a hypothesis."] if guesses else []
    if shown < len(diff):
        notes.append(f"{count_of(len(diff) - shown, 'more difference')} not shown; --all shows everything.")
    if notes:
        yield Section("", notes)
    yield from _across(diff, limit is None)
    if aside:
        yield _aside_section(diff, limit)


def matrix_sections(matrix: Matrix, limit: int | None = DEFAULT_LIMIT) -> Iterator[Section]:
    """The runs, then one row for each thing that varies."""
    lines = [f"{column}: {run.name} ({headline(run)})" for column, run in zip(matrix.columns, matrix.runs, strict=True)]
    lines += [_APPROXIMATE] * matrix.approximate
    rows = [
        ReportRow(
            "",
            [
                f"event {row.seq}" if row.task is None else f"task {row.task}",
                row.name,
                *(
                    text or (_ABSENT if value is None else "present")
                    for value, text in zip(row.values, row.texts, strict=True)
                ),
            ],
        )
        for row in matrix.rows[:limit]
    ]
    more = [f"{len(matrix) - len(rows):,} more; --all shows them."] if len(rows) < len(matrix) else []
    title = f"{count_of(len(matrix), 'difference')} over {len(matrix.runs)} runs" if matrix else "No differences"
    yield Section(title, lines, ("where", "name", *matrix.columns), rows, more)
