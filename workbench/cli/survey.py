"""The survey command."""

import sys
from typing import Annotated

import typer

from captures.errors import InputError
from workbench.cli.db_options import AuthorOption, report
from workbench.cli.options import ChipOption, DbOption, FilesArgument, TableFormatOption, WhereOption, load_folders
from workbench.cli.terminal import print_lines
from workbench.core.text import count_of, printable

__all__ = ["app"]

app = typer.Typer()


@app.command("survey")
def survey(
    files: FilesArgument,
    ram: Annotated[
        str | None,
        typer.Option(metavar="START+SIZE", help="Where RAM is, such as 0x40000000+0x10000000. By default, inferred."),
    ] = None,
    where: WhereOption = None,
    everything: Annotated[bool, typer.Option("--all", help="List every register of every device.")] = False,
    promote: Annotated[
        list[str] | None,
        typer.Option(
            metavar="PLACE=NAME",
            help="Keep a suggestion as a hypothesis: ahci+0x138=port.issue names a register, and "
            "0x408=mailbox declares the queue of a doorbell or an index. Repeatable.",
        ),
    ] = None,
    format: TableFormatOption = "text",
    chip: ChipOption = None,
    db: DbOption = None,
    author: AuthorOption = None,
) -> None:
    """Find the devices, registers, roles and queues in traces of an unknown device.

    Several files are taken together, as more evidence about the same devices.
    """
    import numpy as np

    from captures.arrays import to_arrow
    from workbench.analysis.survey.survey import Survey
    from workbench.render.survey import survey_facts, survey_lines
    from workbench.where import TableFilter

    promotions = [each.rpartition("=")[::2] for each in promote or ()]
    if not all(place and name for place, name in promotions):
        raise InputError("--promote takes PLACE=NAME, such as ahci+0x138=port.issue or 0x408=mailbox")
    runs = load_folders(files, chip, db, False)
    found = Survey(runs, ram)
    if promotions:
        from register_db import Editor
        from workbench.analysis.survey.suggestions import find_register, promote_register

        # All places are looked up first, so that a mistyped one changes nothing.
        for register, name in [(find_register(found, place), name) for place, name in promotions]:
            report(promote_register(found, register, name, db, author=author), Editor(db, author).folder)
        return
    table, chosen = found.table, np.ones(len(found.table), np.bool_) if everything else None
    if where and where.strip():
        chosen = TableFilter(where, table, subject="survey").mask(table)
        table = table.filter(to_arrow(chosen))
    if format == "csv":
        from workbench.export import write_csv

        write_csv(table.to_reader(), sys.stdout)
    elif format == "json":
        from workbench.export.request import provenance
        from workbench.render.json_lines import json_lines

        rows = (row for batch in table.to_batches(10_000) for row in batch.to_pylist())
        print_lines(json_lines(provenance(runs) | survey_facts(found), {"registers": rows}))
    else:
        name = runs[0].name if len(runs) == 1 else count_of(len(runs), "run")
        simulated = ", SIMULATED" * any(run.info.simulated for run in runs)
        counts = f"{count_of(len(found.trace.register), 'access')} to {count_of(len(found.table), 'register')}"
        print_lines([printable(f"{name}: {counts}{simulated}"), *(() if len(found.table) else ["Nothing to survey."])])
        print_lines(survey_lines(found, chosen) if len(found.table) else ())
