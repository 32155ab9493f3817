"""The import command."""

import sys
from typing import Annotated, Any

import typer

from workbench.cli.options import ChipOption, DbOption, ForceOption, LabelOption, PartialOption, parse_labels
from workbench.cli.status_line import StatusLine
from workbench.cli.terminal import warn
from workbench.core.text import count_of, printable

__all__ = ["app"]

app = typer.Typer()

_KIND_NOUNS = {
    "read": "read",
    "write": "write",
    "irq": "interrupt",
    "queue": "queue event",
    "memory": "snapshot",
    "mark": "mark",
    "text": "text line",
}


@app.command("import")
def import_(
    file: Annotated[
        str, typer.Argument(metavar="FILE", help="A log, table, program or journal; - for standard input.")
    ],
    output: Annotated[str, typer.Option("--output", "-o", metavar="OUT", help="The capture to write.")],
    chip: ChipOption = None,
    db: DbOption = None,
    label: LabelOption = None,
    maps: Annotated[
        list[str] | None,
        typer.Option(
            "--map",
            metavar="START+SIZE=TARGET",
            help="Tie a range, or with NAME=TARGET one of the log's devices, to DEVICE, 0xPHYSICAL or "
            "DEVICE@0xPHYSICAL; or give a saved /proc/vmallocinfo. Repeatable.",
        ),
    ] = None,
    pattern: Annotated[
        list[str] | None,
        typer.Option(
            "--pattern",
            metavar="REGEX",
            help="Read a tool's own lines. Named groups: kind, addr or offset, value, and other columns. Repeatable.",
        ),
    ] = None,
    partial: PartialOption = False,
    force: ForceOption = False,
) -> None:
    """Turn a log, a table or a program into a capture, and account for every line."""
    from workbench.core.loading import import_file

    name = "standard input" if file == "-" else file
    labels = parse_labels(label)
    with StatusLine() as status:
        capture = import_file(
            file,
            output,
            chip=chip,
            db=db,
            labels=labels,
            maps=maps or (),
            pattern=pattern,
            overwrite=force,
            partial=partial,
            progress=lambda done, total: status.show(f"{name[-32:]}: {_bytes_read(done, total)}"),
        )
    print(printable(f"{output}: {count_of(len(capture), 'event')} from {name} ({capture.info.source})"))
    for line in _account(capture.info.details.get("account")):
        print(f"  {line}")
    sys.stdout.flush()
    for notice in capture.info.notices:
        warn(f"{name}: {notice}")


def _account(account: Any) -> list[str]:
    try:
        kinds = [
            count_of(account["kinds"][kind], noun) for kind, noun in _KIND_NOUNS.items() if kind in account["kinds"]
        ]
        lines = (
            f"{count_of(account['lines'], 'line')}: {count_of(account['events'], 'event')}, "
            f"{account['other']:,} other, {account['unreadable']:,} unreadable"
        )
    except (TypeError, KeyError, ValueError):  # A program has none, and a capture's may be anything.
        return []
    return [", ".join(kinds), lines] if kinds else [lines]


def _bytes_read(done: int, total: int | None) -> str:
    return f"read {done / 1e6:,.1f}" + (f" of {total / 1e6:,.1f} MB ({done / total:.0%})" if total else " MB")
