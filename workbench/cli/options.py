"""The options that many commands share, and loading the files that they name."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from captures.errors import InputError
from workbench.cli.terminal import warn

if TYPE_CHECKING:
    from workbench.api.run import Run

__all__ = [
    "ChipOption",
    "DbOption",
    "FilesArgument",
    "ForceOption",
    "LabelOption",
    "PartialOption",
    "TableFormatOption",
    "WhereOption",
    "load_folders",
    "load_runs",
    "parse_labels",
]


def _warn_in_one_line(context: typer.Context, db: str | None) -> str | None:
    """While a command that reads the database runs, show its warnings as all others are shown."""
    context.with_resource(warnings.catch_warnings())
    warnings.showwarning = lambda message, *_, **__: warn(str(message))
    return db


FilesArgument = Annotated[
    list[str], typer.Argument(metavar="FILE...", help="Captures, logs, programs or folders of them.")
]
TableFormatOption = Annotated[Literal["text", "json", "csv"], typer.Option("--format", help="How to print it.")]
ChipOption = Annotated[
    str | None,
    typer.Option(
        "--chip", metavar="C[,C]", help="A generation, SoC or name (h13, t8103, M1): one for all files or one each."
    ),
]
DbOption = Annotated[
    str | None,
    typer.Option(
        "--db",
        metavar="DIR[@REV]",
        callback=_warn_in_one_line,
        help="Your own findings, laid over the shipped database. By default MMIO_DB, or the nearest mmio-db folder. "
        "Add @REV for an earlier revision, or @observation to leave out other people's disassembly.",
    ),
]
PartialOption = Annotated[bool, typer.Option("--partial", help="Show what can be read of a damaged file.")]
ForceOption = Annotated[bool, typer.Option("--force", help="Replace the output if it exists.")]
LabelOption = Annotated[
    list[str] | None, typer.Option("--label", metavar="KEY=VALUE", help="A label to keep in the capture. Repeatable.")
]
WhereOption = Annotated[
    str | None, typer.Option("--where", metavar="FILTER", help="Keep only what matches, such as 'kind == write'.")
]


def parse_labels(pairs: Sequence[str] | None) -> dict[str, str]:
    """The values of `--label`."""
    labels = {}
    for pair in pairs or ():
        key, equals, value = pair.partition("=")
        if not equals or not key.strip():
            raise InputError(f"--label takes KEY=VALUE, not {pair!r}")
        labels[key.strip()] = value
    return labels


def load_runs(files: Sequence[str | Path], chip: str | None, db: str | None, partial: bool = False) -> list[Run]:
    """Load files as `--chip`, `--db` and `--partial` say, and print their notices to standard error."""
    from workbench.api.run import Run
    from workbench.core.loading import load_each

    runs = list(map(Run.of, load_each(files, chip, db, partial=partial)))
    for run in runs:
        for notice in run.notices:
            warn(f"{run.name}: {notice}")
    return runs


def load_folders(files: Sequence[str], chip: str | None, db: str | None, partial: bool) -> list[Run]:
    """`load_runs`, with a folder standing for its captures and programs."""
    from workbench.core.loading import files_in

    return load_runs([str(file) for file in files_in(files)], chip, db, partial)
