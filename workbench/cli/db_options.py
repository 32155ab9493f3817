"""The options and the output that the database commands share."""

from __future__ import annotations

import inspect
import json
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from workbench.cli.options import DbOption
from workbench.cli.terminal import paint, print_lines, warn
from workbench.core.text import printable

if TYPE_CHECKING:
    from register_db import Edit, Revision

__all__ = [
    "AuthorOption",
    "BasisFilter",
    "ChipsOption",
    "FormatOption",
    "edit_command",
    "print_json",
    "report",
    "revision_lines",
    "status_table",
]

ChipsOption = Annotated[
    str | None, typer.Option("--chip", metavar="C", help="Generations, SoCs or names: h13, h15-h18, M1, 'h13,h16'.")
]
BasisFilter = Annotated[
    str | None,
    typer.Option(
        "--basis",
        metavar="B[,B]",
        help="Only facts that rest on nothing but these: observation, documentation, disassembly, unstated.",
    ),
]
FormatOption = Annotated[Literal["text", "json"], typer.Option("--format", help="How to print it.")]
AuthorOption = Annotated[
    str | None, typer.Option("--author", metavar="NAME", help="By default MMIO_AUTHOR, or git's user.name.")
]
_DryRunOption = Annotated[bool, typer.Option("--dry-run", help="Check it and say what it would do; write nothing.")]

_STYLES = {
    **dict.fromkeys(("confirmed", "added"), "green"),
    **dict.fromkeys(("hypothesis", "changed", "moved", "renamed"), "yellow"),
    **dict.fromkeys(("rejected", "removed"), "red"),
}


def status_table(rows: Sequence[Sequence[str]], indent: str = "", right: range = range(0)) -> Iterator[str]:
    """Rows of users' text in columns, with statuses in colour. Empty columns take no room."""
    from workbench.render.columns import aligned

    columns = {at: list(map(printable, cells)) for at, cells in enumerate(zip(*rows, strict=True)) if any(cells)}
    cells, to_right = zip(*columns.values(), strict=True), [at in right for at in columns]
    lines = aligned(cells, to_right, widest=48, paint=lambda cell: paint(cell, _STYLES.get(cell, "")))
    return (indent + line for line in lines)


def print_json(value: Any) -> None:
    """Print plain data."""
    print(json.dumps(value, indent=2, default=str))


def revision_lines(revision: Revision, is_undone: bool = False) -> Iterator[str]:
    """A revision with its reason and evidence."""
    when = f"{revision.time:%Y-%m-%d %H:%M:%S} UTC"
    yield f"{paint(revision.id, 'yellow')}  {when}  {printable(revision.author)}" + ("  (undone)" if is_undone else "")
    yield f"  {printable(revision.action)} {printable(revision.summary)}"
    said = [("tried" if revision.action == "note" else "why", revision.why), ("conditions", revision.conditions)]
    said += [("outcome", revision.outcome), *(("evidence", str(cited)) for cited in revision.evidence)]
    for label, text in said:
        for number, line in enumerate(text.split("\n") if text else ()):
            yield f"  {' ' * (len(label) + 1) if number else label + ':'} {printable(line)}"


def report(edit: Edit, folder: Path | None) -> None:
    """Say what an edit did, and in which folder: None for a dry run."""
    for warning in edit.warnings:
        warn(warning)
    done = f"{edit.revision.action} {edit.revision.summary}"
    where = f"revision {edit.revision.id} in {folder}" if folder else "a dry run: nothing was written"
    print_lines(map(printable, (done, where)))


def edit_command(app: typer.Typer, name: str) -> Callable[[Callable[..., Edit]], None]:
    """Make a command of `change(editor, dry_run, its options...)`, adding the options that every edit has."""

    def add(change: Callable[..., Edit]) -> None:
        def command(
            *, author: AuthorOption = None, dry_run: _DryRunOption = False, db: DbOption = None, **own: Any
        ) -> None:
            from register_db import Editor

            editor = Editor(db, author)
            report(change(editor, dry_run, **own), None if dry_run else editor.folder)

        _, _, *options = inspect.signature(change).parameters.values()
        *shared, _ = inspect.signature(command, eval_str=True).parameters.values()
        vars(command)["__signature__"] = inspect.Signature([*options, *shared])
        app.command(name, help=change.__doc__)(command)

    return add
