"""The command that records QEMU."""

from contextlib import suppress
from typing import Annotated

import typer

from workbench.cli.options import DbOption, ForceOption, LabelOption, parse_labels
from workbench.cli.status_line import StatusLine
from workbench.cli.terminal import warn

__all__ = ["app"]

app = typer.Typer()


@app.command("record", context_settings={"allow_interspersed_args": False})
def record(
    command: Annotated[list[str], typer.Argument(metavar="-- QEMU ARGUMENT...", help="QEMU's own command line.")],
    output: Annotated[str, typer.Option("--output", "-o", metavar="FILE", help="The capture to write.")],
    ignore: Annotated[
        list[str] | None,
        typer.Option("--ignore", metavar="REGION", help="Leave out accesses to a region, such as pl011. Repeatable."),
    ] = None,
    dma: Annotated[
        bool, typer.Option("--dma", help="Record the new entries of declared rings, such as NVMe's, at each doorbell.")
    ] = False,
    label: LabelOption = None,
    chip: Annotated[str | None, typer.Option("--chip", metavar="C", help="The chip that QEMU emulates.")] = None,
    db: DbOption = None,
    force: ForceOption = False,
) -> None:
    """Run QEMU and record its guest's accesses, queue events and interrupts. Exits with QEMU's status."""
    import register_db
    from tracers.qemu import record_qemu

    database = register_db.load(db) if chip or dma else None
    with StatusLine() as status:
        recording = record_qemu(
            command,
            output,
            chip=database.chip(chip).name if database and chip else None,
            labels=parse_labels(label),
            ignore=ignore or (),
            overwrite=force,
            dma=dma,
            db=database,
            progress=lambda count: status.show(f"recording, {count:,} events"),
            report=_tell,
        )
    if recording.path is None:
        _tell(f"QEMU ended with status {recording.status} before its first event, so {output} was not written")
    else:
        kinds = ", ".join(f"{number:,} {kind}" for kind, number in sorted(recording.kinds.items()))
        _tell(f"{recording.path}: {sum(recording.kinds.values()):,} events{kinds and f' ({kinds})'}")
    # A capture that could not be sealed is a failure, even if the guest went well.
    raise typer.Exit(recording.status or (0 if recording.path == output else 2))


def _tell(message: str) -> None:
    with suppress(OSError):  # The terminal may have hung up.
        warn(message)
