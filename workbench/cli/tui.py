"""The command that opens the TUI."""

from typing import Annotated

import typer

from captures.errors import InputError
from workbench.cli.options import ChipOption, DbOption, PartialOption
from workbench.cli.terminal import is_interactive

__all__ = ["app"]

app = typer.Typer()


@app.command("tui")
def tui(
    paths: Annotated[
        list[str] | None,
        typer.Argument(metavar="[FILE | FOLDER] [FILE...]", help="One file to browse, more to compare, or a folder."),
    ] = None,
    chip: ChipOption = None,
    db: DbOption = None,
    baseline: Annotated[
        str | None, typer.Option("--baseline", metavar="A2", help="A repeat of the first file, to tell noise by.")
    ] = None,
    partial: PartialOption = False,
    where: Annotated[str, typer.Option(metavar="FILTER", help="Compare only what matches.", show_default=False)] = "",
    same_device: Annotated[
        list[str] | None, typer.Option(metavar="NAME_A=NAME_B", help="Compare two devices as one. Repeatable.")
    ] = None,
) -> None:
    """Browse, compare and annotate runs in the terminal."""
    if "-" in (paths or ()):
        raise InputError("the TUI needs standard input for its keys; save the log, or `mmio import` it, first")
    if baseline and len(paths or ()) != 2:
        raise InputError(f"--baseline needs two files to compare, not {len(paths or ())}")
    if (where or same_device) and len(paths or ()) < 2:
        raise InputError("--where and --same-device need files to compare; in one file, press f to filter")
    if not is_interactive():
        raise InputError("the TUI needs a terminal; for a pipe or a script, use `mmio decode` or `mmio diff`")
    from workbench.tui.app import run_tui

    raise typer.Exit(
        run_tui(paths or [], chip, db, baseline=baseline, partial=partial, where=where, same_devices=same_device or ())
    )
