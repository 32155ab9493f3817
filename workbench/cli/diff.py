"""The diff command."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from captures.errors import InputError
from workbench.analysis.diffing.options import ROW_KINDS, RULES, Options
from workbench.cli.options import ChipOption, DbOption, PartialOption
from workbench.cli.terminal import is_interactive, paint, print_lines, warn

if TYPE_CHECKING:
    from workbench.analysis.diffing.matrix import Matrix
    from workbench.api.diff import Diff

__all__ = ["app", "show_diff"]

app = typer.Typer()

Format = Literal["text", "json", "markdown", "html"]
Names = list[str] | None


@app.command("diff")
def diff(
    files: Annotated[list[str], typer.Argument(metavar="A B [MORE...]", help="Two runs, or more for a matrix.")],
    chip: ChipOption = None,
    db: DbOption = None,
    baseline: Annotated[
        str | None, typer.Option(metavar="A2", help="A repeat of A, which shows what varies by itself.")
    ] = None,
    style: Annotated[Format, typer.Option("--format", help="JSON always has every row.")] = "text",
    off: Annotated[Names, typer.Option(metavar="RULE", help=f"Turn a noise rule off: {', '.join(RULES)}.")] = None,
    strict: Annotated[bool, typer.Option("--strict", help="Turn every noise rule off.")] = False,
    aside: Annotated[bool, typer.Option("--aside", help="List what the rules set aside.")] = False,
    device: Annotated[Names, typer.Option(metavar="NAME", help="Compare only this device. Repeatable.")] = None,
    block: Annotated[Names, typer.Option(metavar="NAME", help="Compare only this block. Repeatable.")] = None,
    kind: Annotated[Names, typer.Option(metavar="NAME", help=f"One of {', '.join(ROW_KINDS)}. Repeatable.")] = None,
    start: Annotated[str | None, typer.Option("--from", metavar="MARK", help="Start after this mark.")] = None,
    stop: Annotated[str | None, typer.Option("--to", metavar="MARK", help="Stop at this mark.")] = None,
    where: Annotated[
        str | None, typer.Option("--where", "-w", metavar="FILTER", help="Filter the runs before they are compared.")
    ] = None,
    same_device: Annotated[
        Names, typer.Option(metavar="NAME_A=NAME_B", help="Compare two devices as one. Repeatable.")
    ] = None,
    context: Annotated[
        int, typer.Option("--context", "-C", min=0, max=1000, help="Steps to show around a change.")
    ] = 2,
    everything: Annotated[
        bool, typer.Option("--all", help="Show every change and the whole layout, however long.")
    ] = False,
    partial: PartialOption = False,
) -> None:
    """Show what changed between runs. Exits with 1 if they differ, and 2 if nothing could be compared."""
    from workbench.render.diff.formats import report_lines

    if len(files) < 2:
        raise InputError("diff needs two files or more")
    between = None if start is None and stop is None else (start, stop)
    options = Options.of(off or (), strict, device or (), block or (), kind or (), between, None, where, same_device)
    result = _compare(files, chip, db, partial, baseline, options)
    for notice in result.notices if style != "text" else ():  # that report is not read at once
        warn(notice)
    print_lines(report_lines(result, style, context, everything, aside, paint))
    raise typer.Exit(2 if result.is_void else 1 if result else 0)


def show_diff(files: Sequence[str | Path]) -> None:
    """Open runs' diff in the TUI, or print it where there is no terminal."""
    if is_interactive():
        from workbench.tui.app import run_tui

        run_tui([str(file) for file in files])
    else:
        from workbench.render.diff.formats import report_lines

        print_lines(report_lines(_compare(files, None, None, False, None, Options()), "text", paint=paint))


def _compare(
    files: Sequence[str | Path], chip: str | None, db: str | None, partial: bool, baseline: str | None, options: Options
) -> Diff | Matrix:
    from workbench.analysis.diffing.matrix import Matrix
    from workbench.api.diff import Diff
    from workbench.api.run import Run
    from workbench.core.loading import each_chip, load_each

    chips = each_chip(chip, len(files))
    repeats = [baseline] if baseline else []
    given = ",".join(each or "" for each in chips + chips[: len(repeats)])
    runs = list(map(Run.of, load_each([*files, *repeats], given, db, partial=partial)))
    repeat = runs.pop() if baseline else None
    return Diff(runs[0], runs[1], repeat, options) if len(runs) == 2 else Matrix(runs, options, repeat)
