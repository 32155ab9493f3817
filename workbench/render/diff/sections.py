"""What a report is made of: headings, paragraphs and tables, which each output format sets in its own way."""

from collections.abc import Sequence
from typing import NamedTuple

from workbench.analysis.diffing.change import Change

__all__ = ["ABSENT", "SIGNS", "ReportRow", "Section", "position", "row_name", "row_sides"]

SIGNS = {"changed": "~", "added": "+", "removed": "-"}
ABSENT = "absent"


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


def row_name(row: Change) -> str:
    """A row's name, with `?` after a hypothesis."""
    return row.name + "?" * (row.status == "hypothesis")


def row_sides(row: Change) -> tuple[str, str]:
    """A row's two values."""
    return ABSENT if row.a is None else row.a_text, ABSENT if row.b is None else row.b_text


def position(a: int | None, b: int | None, noun: str) -> str:
    """Where something is in both runs, as in `task 3 of A and task 4 of B`."""
    if a is not None and a == b:
        return f"{noun} {a}"
    return " and ".join(f"{noun} {number} of {side}" for side, number in (("A", a), ("B", b)) if number is not None)
