"""Commands that change a program and check it."""

import json
import re
from collections.abc import Sequence
from typing import Annotated, Any, Literal

import typer

from captures.errors import InputError
from workbench.cli.db_options import AuthorOption
from workbench.cli.options import ChipOption, DbOption, ForceOption, WhereOption, load_runs
from workbench.cli.terminal import print_lines, warn
from workbench.core.text import count_of, printable

__all__ = ["app", "notes"]

app = typer.Typer()


def _read_weights(options: Sequence[str]) -> dict[str, Any]:
    from workbench.core.array_files import read_array, read_arrays

    arrays: dict[str, Any] = {}
    for option in options:
        if match := re.fullmatch(r"((?:layer|task)?[0-9]+(?:\.\w+)?)=(.+)", option):
            arrays[match[1]] = read_array(match[2])
        elif option.lower().endswith(".npy"):
            raise InputError(f"say which layer it is for, as in --weights 0={option}", option)
        else:
            arrays |= read_arrays(option)
    return arrays


@app.command("patch")
def patch(
    file: Annotated[str, typer.Argument(metavar="FILE", help="An .hwx, an .ane or a bare task stream.")],
    output: Annotated[
        str,
        typer.Option("-o", "--output", metavar="OUT", help="The file to write, or a sweep's folder. .ane converts it."),
    ],
    edits: Annotated[
        list[str] | None, typer.Argument(metavar="[FIELD=VALUE...]", help="Such as pe.op=min or 'task+0x4c[21]=1'.")
    ] = None,
    task: Annotated[list[int] | None, typer.Option(metavar="N", help="Only this task. Repeatable.")] = None,
    where: WhereOption = None,
    weights: Annotated[
        list[str] | None,
        typer.Option(metavar="[LAYER=]FILE", help="A layer's weights as .npy, or an .npz from `mmio weights`."),
    ] = None,
    sweep: Annotated[
        str | None,
        typer.Option(metavar="FIELD[=VALUES]", help="One program for each of a,b,c or 1..8, or else for each bit."),
    ] = None,
    chip: ChipOption = None,
    db: DbOption = None,
    force: ForceOption = False,
) -> None:
    """Set fields in a program's tasks, and write it under a new name."""
    from decoders.ane.patching.assignments import split_edit
    from workbench.analysis.ane.patching import TaskEdit, chosen_tasks
    from workbench.export.ane.programs import save_patch, save_sweep
    from workbench.render.ane.patches import change_lines, fault_texts

    (run,) = load_runs([file], chip, db)
    tasks, arrays = chosen_tasks(run, task or (), where), _read_weights(weights or ())
    wanted = [TaskEdit(tasks, *split_edit(edit)) for edit in edits or ()]
    if sweep is None:
        written, last = [save_patch(run, wanted, output, arrays, force)], []
    else:
        written, table = save_sweep(run, wanted, tasks, sweep, output, arrays, force)
        last = [f"{table}: a row for each. Fill in `outcome`, for `mmio infer` and `mmio db notes`."]
    for patched in written:
        count = sum(map(len, patched.changes.values()))
        print_lines([printable(f"{patched.path}: {count_of(count, 'change') if count else 'no field changes'}")])
        print_lines(f"  {line}" for line in change_lines(patched.changes))
        for text in fault_texts(patched.faults):
            warn(f"{patched.path}: check: {text}")
    print_lines(map(printable, last))
    for notice in dict.fromkeys(notice for patched in written for notice in patched.notices):
        warn(f"{output}: {notice}")


@app.command("check")
def check(
    file: Annotated[str, typer.Argument(metavar="FILE", help="A program, or a capture that holds tasks.")],
    style: Annotated[Literal["text", "json"], typer.Option("--format", help="How to print it.")] = "text",
    chip: ChipOption = None,
    db: DbOption = None,
) -> None:
    """Find what would hang or corrupt a device. Exits with 1 if there is a fault."""
    from workbench.analysis.ane.checks import check_program
    from workbench.render.ane.patches import check_lines

    (run,) = load_runs([file], chip, db)
    checked = check_program(run)
    if style == "json":
        faults = [fault._asdict() for fault in checked.faults]
        print(json.dumps({"file": run.name, "faults": faults, "unchecked": checked.unchecked}, indent=2))
    else:
        print_lines(check_lines(checked, len(run.task_set)))
    raise typer.Exit(1 if checked.faults else 0)


def notes(
    table: Annotated[str, typer.Argument(metavar="TABLE.csv", help="From `mmio patch --sweep`, with its outcomes.")],
    conditions: Annotated[str, typer.Option(metavar="TEXT", help="The system, firmware, model and so on.")] = "",
    author: AuthorOption = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what it would file; write nothing.")] = False,
    db: DbOption = None,
) -> None:
    """Keep a note for each row of a sweep's table that says what the device did."""
    from register_db import Editor
    from workbench.analysis.outcomes import file_outcomes

    editor = Editor(db, author)
    filed = file_outcomes(editor, table, conditions, dry_run)
    lines = [f"{edit.revision.why}: {edit.revision.outcome}" for edit in filed]
    place = "a dry run: nothing was written" if dry_run else f"in {editor.folder}"
    print_lines(map(printable, [*lines, f"{count_of(len(filed), 'new note')}, {place}"]))
