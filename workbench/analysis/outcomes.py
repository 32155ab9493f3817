"""Filing a sweep's table, once its outcomes are filled in, as notes in the database."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from captures.errors import InputError
from register_db import DatabaseError, Edit, Editor, Evidence
from tracers.logs import read_table

__all__ = ["file_outcomes"]

_SETTING = ("file", "chip", "task", "field", "value", "faults")
_TRAILING_ZEROS = re.compile(r"^(-?[0-9]+)\.0+$")


class _Trial(NamedTuple):
    text: str
    field: str | None
    chip: str | None
    outcome: str
    evidence: list[Evidence]


def _trial(folder: Path, cells: Mapping[str, str]) -> _Trial:
    """Every column that the user added is part of the outcome."""
    # A spreadsheet saves 1 as 1.0, and is kept from reading -0.5 as a formula by a quote.
    row = {title.casefold(): cell for title, cell in cells.items()}
    number, value = (_TRAILING_ZEROS.sub(r"\1", row.get(name, "").removeprefix("'")) for name in ("task", "value"))
    added = sorted(title for title, cell in row.items() if cell and title not in (*_SETTING, "outcome"))
    outcome = "; ".join(filter(None, [row.get("outcome"), *(f"{title}: {row[title]}" for title in added)]))
    if outcome and not (row["file"] and row["field"] and value):
        raise InputError("it has an outcome, but lacks its file, field or value; remove a row of totals or units")
    if number and not number.isdecimal():
        raise InputError(f"its task is {number!r}, which is no task's number")
    task, program = int(number) if number else None, folder / row["file"]
    return _Trial(
        f"Set {row['field']}={value} in {'' if task is None else f'task {task} of '}{row['file']}",
        None if "+" in row["field"] else row["field"].partition("[")[0],
        row.get("chip") or None,
        outcome,
        [Evidence.of(program, task=task)] if outcome and program.is_file() else [],
    )


def file_outcomes(
    editor: Editor, path: str | os.PathLike[str], conditions: str = "", dry_run: bool = False
) -> list[Edit]:
    """A note for each row that says what happened, and isn't filed yet."""
    table, chips, trials = read_table(path, ["file", "field", "value"]), editor.load().chips, []
    for line, cells in table.rows:
        try:
            trials.append(_trial(Path(path).parent, dict(zip(table.header, cells, strict=True))))
            chips.named(trials[-1].chip)
        except (DatabaseError, InputError) as error:
            raise InputError(str(error), path, f"line {line}") from None
    if not any(trial.outcome for trial in trials):
        raise InputError("no row has an outcome; write in what the device did", path)
    filed = {(old.why, old.conditions, old.outcome) for old in editor.log()}
    return [
        editor.note(
            text, field=field, chip=chip, conditions=conditions, outcome=outcome, evidence=cited, dry_run=dry_run
        )
        for text, field, chip, outcome, cited in trials
        if outcome and (text, conditions, outcome) not in filed
    ]
