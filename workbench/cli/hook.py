"""The command that writes the m1n1 script."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from workbench.cli.options import DbOption, ForceOption, LabelOption, parse_labels
from workbench.cli.terminal import warn

__all__ = ["app"]

app = typer.Typer()


@app.command("hook")
def hook(
    output: Annotated[Path, typer.Option("--output", "-o", metavar="CAPTURE", help="The capture to record into.")],
    device: Annotated[
        list[str] | None,
        typer.Option("--device", metavar="NODE", help="A device tree node to record, such as ane or /arm-io/isp."),
    ] = None,
    ranges: Annotated[
        list[str] | None, typer.Option("--range", metavar="0xSTART+SIZE", help="Physical addresses to record.")
    ] = None,
    ignore: Annotated[
        list[str] | None,
        typer.Option("--ignore", metavar="WHAT", help="Leave out a range, or registers such as 'coprocessor.timer_*'."),
    ] = None,
    writes_only: Annotated[bool, typer.Option("--writes-only", help="Leave out reads.")] = False,
    max_snapshot: Annotated[
        int, typer.Option("--max-snapshot", metavar="MIB", min=1, max=128, help="The most memory in one snapshot.")
    ] = 16,
    chip: Annotated[
        str | None, typer.Option("--chip", metavar="C", help="Use this chip's offsets, not the device tree's chip's.")
    ] = None,
    no_read_ahead: Annotated[
        bool, typer.Option("--no-read-ahead", help="Leave the serial port to m1n1's own, slower reads.")
    ] = False,
    dry_run: Annotated[
        bool,
        typer.Option("--dry-run", help="Have the script say what it would record, and wait for start_recording()."),
    ] = False,
    label: LabelOption = None,
    db: DbOption = None,
    force: ForceOption = False,
) -> None:
    """Write the script for m1n1's run_guest.py -m to standard output.

    It records every Neural Engine, with its DARTs and power registers, unless --device or --range says otherwise.
    Those and --ignore can be given several times.
    """
    from captures.errors import InputError
    from register_db import load
    from tracers.hook_script import Settings, hook_script, parse_range
    from tracers.recorder import check_output

    check_output(output, force)
    if sys.stdout.isatty():
        raise InputError(f"the script goes to standard output; send it to a file: mmio hook -o {output} > trace.py")
    settings = Settings(
        str(output),
        overwrite=force,
        devices=device or [],
        ranges=[parse_range(text) for text in ranges or ()],
        ignore=[text for text in ignore or () if not text[:1].isdigit()],
        ignore_ranges=[parse_range(text) for text in ignore or () if text[:1].isdigit()],
        writes_only=writes_only,
        labels=parse_labels(label),
        chip=chip,
        max_snapshot=max_snapshot << 20,
        read_ahead=not no_read_ahead,
        dry_run=dry_run,
        sealer=sys.executable,
    )
    sys.stdout.write(hook_script(load(db), settings))
    if dry_run:
        warn("load this script with run_guest.py -S -m; it says what it would record")
    else:
        warn(f"load this script with run_guest.py -m; it records into {output.absolute()}")
