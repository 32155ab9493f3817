"""A diff or a matrix as JSON, with every row."""

from collections.abc import Iterator
from typing import Any

from workbench.analysis.diffing.change import Change
from workbench.analysis.diffing.comparison import Comparison
from workbench.analysis.diffing.matrix import Matrix
from workbench.core.run import RunData
from workbench.render.diff.ane.tables import task_tables
from workbench.render.json_lines import json_lines, json_value

__all__ = ["diff_json", "matrix_json"]


def _run(run: RunData) -> dict[str, Any]:
    chip = run.chip.name if run.chip else None
    return {
        "file": run.name,
        "source": run.info.source,
        "chip": chip,
        "simulated": run.info.simulated,
        "notices": run.notices,
    }


def _row(row: Change) -> dict[str, Any]:
    left_out = ("a_text", "b_text", "detail_text", *(() if row.rule else ("rule",)))
    return {name: json_value(value) for name, value in zip(Change._fields, row, strict=True) if name not in left_out}


def diff_json(diff: Comparison, aside: bool = False) -> Iterator[str]:
    """The lines of one JSON object."""
    first = diff.first()
    summary = {
        "changes": len(diff),
        "probable_noise": diff.probable_noise_count(),
        "nothing_compared": diff.is_void,
        "approximate": diff.approximate,
        "first": first and _row(first),
        "blocks": diff.counts_by_block(),
        "set_aside": diff.set_aside_counts(),
    }
    head = {"a": _run(diff.a), "b": _run(diff.b), "baseline": diff.baseline and _run(diff.baseline)}
    return json_lines(
        {**head, "database_revision": diff.a.db.revision, "notices": diff.notices, "summary": summary},
        {
            "changes": map(_row, diff.rows()),
            **task_tables(diff),
            **({"set_aside": map(_row, diff.aside_rows())} if aside else {}),
        },
    )


def matrix_json(matrix: Matrix) -> Iterator[str]:
    """The lines of one JSON object."""
    runs = [{"column": column, **_run(run)} for column, run in zip(matrix.columns, matrix.runs, strict=True)]
    rows = (
        {"name": r.name, "task": r.task, "seq": r.seq, "values": list(map(json_value, r.values))} for r in matrix.rows
    )
    return json_lines(
        {
            "runs": runs,
            "database_revision": matrix.runs[0].db.revision,
            "approximate": matrix.approximate,
            "nothing_compared": matrix.is_void,
            "notices": matrix.notices,
        },
        {"rows": rows},
    )
