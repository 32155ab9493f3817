"""The decode command."""

import sys
from typing import Annotated, Literal

import typer

from workbench.cli.options import ChipOption, DbOption, PartialOption, WhereOption, load_runs
from workbench.cli.terminal import paint, print_lines, print_text

__all__ = ["app"]

app = typer.Typer()


@app.command("decode")
def decode(
    file: Annotated[str, typer.Argument(help="A capture, a log or a program; - follows a log on standard input.")],
    chip: ChipOption = None,
    db: DbOption = None,
    where: WhereOption = None,
    style: Annotated[Literal["text", "json", "csv"], typer.Option("--format")] = "text",
    only: Annotated[
        Literal["events", "messages", "tasks"] | None,
        typer.Option(help="Show just these. CSV has a program's tasks, or else events."),
    ] = None,
    brief: Annotated[bool, typer.Option("--brief", help="One line a task.")] = False,
    nonzero: Annotated[bool, typer.Option("--nonzero", help="Leave out fields that are written as zero.")] = False,
    offsets: Annotated[bool, typer.Option("--offsets", help="Add each word's byte offset in its task.")] = False,
    fold: Annotated[bool, typer.Option(help="Show a short sequence of events that repeats once, with a count.")] = True,
    partial: PartialOption = False,
) -> None:
    """Show a file's events, messages and tasks with their names."""
    from workbench.core.loading import is_pipe
    from workbench.render.listing import Listing

    if style == "text" and is_pipe(file):
        from workbench.cli.following import print_as_it_grows
        from workbench.core.following import follow

        runs = follow(file, chip, db, partial)
        print_as_it_grows(runs, lambda run, first: Listing(run, where, only).text(brief, nonzero, paint, fold, first))
        return
    (run,) = load_runs([file], chip, db, partial)
    listing = Listing(run, where, only)
    if style == "csv":
        from workbench.export import write_csv

        write_csv(run.arrow(listing.table, where=where), sys.stdout)
    elif style == "json":
        print_lines(listing.json())
    else:
        print_text(listing.text(brief, nonzero, paint, fold, offsets=offsets))
