"""A diff or a matrix as headings, paragraphs and tables, which each output format then sets in its own way."""

from collections.abc import Iterator
from itertools import groupby, islice

import numpy as np

from workbench.analysis.diffing.change import Change
from workbench.analysis.diffing.comparison import Comparison
from workbench.analysis.diffing.matrix import Matrix
from workbench.analysis.diffing.options import RULES, TASK_KIND
from workbench.core.text import count_of
from workbench.render.diff.ane.layouts import layout_sections
from workbench.render.diff.ane.plans import plan_sections
from workbench.render.diff.ane.tasks import task_sections
from workbench.render.diff.sections import ABSENT, SIGNS, ReportRow, Section, position, row_name, row_sides
from workbench.render.overview import headline

__all__ = ["DEFAULT_LIMIT", "diff_sections", "matrix_sections"]

DEFAULT_LIMIT = 500

_BLOCKS_SHOWN = 15


def _first(row: Change) -> str:
    in_task = row.kind == TASK_KIND
    where = position(row.task_a, row.task_b, "task") if in_task else position(row.seq_a, row.seq_b, "event")
    what = row_name(row) if in_task or row.name.startswith(row.kind) else f"{row.kind} {row_name(row)}"
    how = " -> ".join(row_sides(row))
    if row.change != "changed":
        how = f"{row.a_text or row.b_text} (only in {'A' if row.b is None else 'B'})".lstrip()
    return ": ".join(filter(None, ("First divergence", where, f"{what} {how}")))


def _all_alike(result: Comparison | Matrix) -> str:
    return "Nothing was compared" if result.is_void else "No differences"


def _summary(diff: Comparison) -> Iterator[Section]:
    runs = [("A", diff.a), ("B", diff.b), *([("Baseline", diff.baseline)] if diff.baseline else [])]
    lines = [f"{side}: {run.name} ({headline(run)})" for side, run in runs]
    counts = diff.counts_by_block()
    totals = {change: sum(each[change] for each in counts.values()) for change in SIGNS}
    parts = ", ".join(f"{count:,} {change}" for change, count in totals.items() if count)
    title = f"{count_of(len(diff), 'difference')}: {parts}" if diff else _all_alike(diff)
    if probable := diff.probable_noise_count():
        title += f" ({probable:,} probable noise)"
    lines += diff.notices
    if first := diff.first():
        lines.append(_first(first))
    rows = [
        ReportRow("", [block, *(f"{each[c]:,}" if each[c] else "" for c in SIGNS)]) for block, each in counts.items()
    ]
    more = [f"and {count_of(len(rows) - _BLOCKS_SHOWN, 'more block')}"] if len(rows) > _BLOCKS_SHOWN else []
    yield Section(title, lines, ("block", *SIGNS), rows[:_BLOCKS_SHOWN], more)
    if aside := diff.set_aside_counts():
        rows = [ReportRow("", [rule, f"{count:,}", RULES[rule]]) for rule, count in aside.items()]
        yield Section(
            "Set aside", (), ("rule", "count", ""), rows, ["--aside lists these; --off RULE or --strict compares them."]
        )


def _event_row(row: Change, sign: str, reads: tuple[int, int] = (1, 1)) -> ReportRow:
    verb = row.kind[0].upper() + (f".{row.width // 8}" if row.width else "") if row.kind in ("read", "write") else ""
    name = row_name(row) if row.device is None or row.name.startswith(row.device) else f"{row.device} {row_name(row)}"
    waited = f"after {reads[0]:,} and {reads[1]:,} reads" if min(reads) and max(reads) > 1 else ""
    seqs = ("" if seq is None else str(seq) for seq in (row.seq_a, row.seq_b))
    detail = "; ".join(filter(None, (row.detail_text or row.detail, waited, "probable noise" * row.probable_noise)))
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
            rows += [_event_row(row, SIGNS[row.change], reads) for row in changes]
        else:
            rule = next((row.rule for row in diff.events.rows_of(step)), None)
            rows.append(
                _event_row(diff.events.step_row(step)._replace(detail=f"set aside: {rule}" if rule else ""), "", reads)
            )
    return Section("Events", (), _EVENT_COLUMNS, rows)


def _loose_sections(changes: list[Change]) -> Iterator[Section]:
    for kind, same in groupby(changes, lambda row: row.kind):
        rows = [ReportRow(SIGNS[r.change], [r.name, r.a_text, r.b_text, r.detail_text or r.detail]) for r in same]
        yield Section(kind.capitalize(), (), ("", "A", "B", ""), rows)


def _aside_section(diff: Comparison, limit: int | None) -> Section:
    rows = []
    for row in islice(diff.aside_rows(), limit):
        if row.kind == TASK_KIND:
            cells = [f"task {row.task_a}", f"task {row.task_b}", row_name(row), *row_sides(row), ""]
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
    yield from plan_sections(diff, limit is None)
    room = len(diff) if limit is None else limit
    # Events keep half of the room, so that many changed tasks don't crowd them out.
    sections, shown, guesses = task_sections(
        diff, room // 2 if limit and len(diff.events.changed_steps) else room, limit is None
    )
    yield from sections
    if changed := diff.events.changed_steps[: max(room - shown, room // 2)].tolist():
        changes = [row for step in changed for row in diff.step_changes(step)]
        shown += len(changes)
        guesses |= any(row.status == "hypothesis" for row in changes)
        yield _event_section(diff, changed, context)
    if loose := diff.loose_rows[: max(room - shown, room // 4)]:
        shown += len(loose)
        yield from _loose_sections(loose)
    notes = ["A name with ? is a hypothesis."] if guesses else []
    if shown < len(diff):
        notes.append(f"{count_of(len(diff) - shown, 'more difference')} not shown; --all shows everything.")
    if notes:
        yield Section("", notes)
    yield from layout_sections(diff, limit is None)
    if aside:
        yield _aside_section(diff, limit)


def matrix_sections(matrix: Matrix, limit: int | None = DEFAULT_LIMIT) -> Iterator[Section]:
    """The runs, then one row for each thing that varies."""
    lines = [f"{column}: {run.name} ({headline(run)})" for column, run in zip(matrix.columns, matrix.runs, strict=True)]
    lines += matrix.notices
    rows = [
        ReportRow(
            "",
            [
                f"task {row.task}" if row.task is not None else "" if row.seq is None else f"event {row.seq}",
                row.name,
                *(
                    text or (ABSENT if value is None else "present")
                    for value, text in zip(row.values, row.texts, strict=True)
                ),
            ],
        )
        for row in matrix.rows[:limit]
    ]
    more = [f"{len(matrix) - len(rows):,} more; --all shows them."] if len(rows) < len(matrix) else []
    title = f"{count_of(len(matrix), 'difference')} over {len(matrix.runs)} runs" if matrix else _all_alike(matrix)
    yield Section(title, lines, ("where", "name", *matrix.columns), rows, more)
