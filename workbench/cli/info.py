"""The info command."""

import json
from typing import Annotated, Literal

import typer

from workbench.cli.options import ChipOption, DbOption, PartialOption, load_runs
from workbench.core.text import printable

__all__ = ["app"]

app = typer.Typer()


@app.command("info")
def info(
    files: Annotated[list[str], typer.Argument(metavar="FILE...", help="Captures, logs or programs.")],
    chip: ChipOption = None,
    db: DbOption = None,
    partial: PartialOption = False,
    style: Annotated[Literal["text", "json"], typer.Option("--format", help="JSON has one object a file.")] = "text",
) -> None:
    """Say what a file is: its chip, source, labels, tensors and counts."""
    from workbench.render.overview import chip_text, overview, overview_rows

    for number, run in enumerate(load_runs(files, chip, db, partial)):
        facts = overview(run)
        if style == "json":
            print(json.dumps(facts, indent=2))
            continue
        if number:
            print()
        for key, value in overview_rows(facts, chip_text(run)):
            print(f"{key:<10} {printable(value)}")
