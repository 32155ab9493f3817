"""Commands that give tables to other programs."""

from __future__ import annotations

import shutil
import sys
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Annotated

import typer

from captures.errors import InputError
from workbench.cli.options import (
    ChipOption,
    DbOption,
    FilesArgument,
    ForceOption,
    PartialOption,
    TableFormatOption,
    WhereOption,
    load_folders,
    load_runs,
)
from workbench.cli.terminal import print_lines, warn
from workbench.core.text import count_of, printable

if TYPE_CHECKING:
    import pyarrow as pa

    from workbench.api.run import Run

__all__ = ["app"]

app = typer.Typer()


@app.command("export")
def export(
    files: FilesArgument,
    output: Annotated[
        str, typer.Option("-o", "--output", metavar="OUT", help="The file to write; - for standard output.")
    ],
    format: Annotated[
        str | None,
        typer.Option(
            "--format",
            metavar="F",
            help="parquet, csv, jsonl, perfetto (.json) or replay (.py). By default, OUT's extension.",
        ),
    ] = None,
    table: Annotated[
        str | None,
        typer.Option(
            "--table",
            metavar="T",
            help="events, tasks, writes, unknowns, dataflow or jobs. By default events, or a program's tasks.",
        ),
    ] = None,
    columns: Annotated[
        str | None, typer.Option("--columns", metavar="A,B", help="Columns, fields or patterns such as 'common.*'.")
    ] = None,
    where: WhereOption = None,
    span: Annotated[
        str | None, typer.Option("--span", metavar="FIRST..LAST", help="A stretch between event numbers or marks.")
    ] = None,
    hexadecimal: Annotated[
        bool, typer.Option("--hex", help="Write addresses and values in CSV or JSON as 0x text.")
    ] = False,
    chip: ChipOption = None,
    db: DbOption = None,
    partial: PartialOption = False,
    force: ForceOption = False,
) -> None:
    """Write a decoded table, a Perfetto timeline or an m1n1 replay script."""
    from workbench.export.request import ExportRequest, export_to_file, export_to_stream, format_of

    format = format_of(output, format or ("csv" if output == "-" else None))
    runs = load_folders(files, chip, db, partial)
    is_many = len(runs) > 1 or runs[0].name != files[0]
    request = ExportRequest(runs, is_many, table, columns, where, span, hexadecimal)
    if output == "-":
        export_to_stream(request, sys.stdout, format)
        return
    count = export_to_file(request, output, format, force)
    noun = {"perfetto": "timeline item", "replay": "access"}.get(format)
    warn(f"wrote {count_of(count, noun or 'row')}{'' if noun else ' of ' + request.table_name()} to {output}")


@app.command("sql")
def sql(
    query: Annotated[
        str, typer.Argument(metavar="QUERY", help="SQL over events, tasks, writes, unknowns, dataflow, jobs and runs.")
    ],
    files: FilesArgument,
    output: Annotated[
        str | None, typer.Option("-o", "--output", metavar="OUT", help="Write the result as .parquet, .csv or .jsonl.")
    ] = None,
    format: Annotated[str | None, typer.Option("--format", metavar="F", help="text, csv, jsonl or parquet.")] = None,
    memory: Annotated[
        str | None, typer.Option("--memory", metavar="SIZE", help="Spill to disk beyond this, such as 2GB.")
    ] = None,
    chip: ChipOption = None,
    db: DbOption = None,
    partial: PartialOption = False,
    force: ForceOption = False,
) -> None:
    """Query the decoded tables of any number of runs with DuckDB."""
    from captures.atomic import refuse_existing
    from workbench.export import write_csv, write_jsonl
    from workbench.export.request import format_of, save_table
    from workbench.render.grid import grid_lines
    from workbench.tables.queries import query_reader

    output = None if output == "-" else output
    if output is None:
        format = format_of("-", format or "text", ("text", "csv", "jsonl"))
    else:
        format = format_of(output, format, ("parquet", "csv", "jsonl"))
        if not force:
            refuse_existing(output)
    runs = load_folders(files, chip, db, partial)
    with query_reader(query, runs, memory) as reader:
        if output is not None:
            count = save_table(reader, output, format, runs, {"query": query}, force)
            warn(f"wrote {count_of(count, 'row')} to {output}")
        elif format == "text" and reader.schema.names == ["explain_key", "explain_value"]:
            plans = reader.read_all()["explain_value"].to_pylist()
            print_lines(printable(line) for plan in plans for line in plan.split("\n"))
        elif format == "text":
            print_lines(grid_lines(reader))
        else:
            (write_csv if format == "csv" else write_jsonl)(reader, sys.stdout)


def _report_command(name: str, noun: str, about: str, text_of: Callable[[Run, pa.Table], Iterable[str]]) -> None:
    """Add the command that prints one table of one run."""

    @app.command(name, help=about)
    def report(
        file: Annotated[str, typer.Argument(metavar="FILE", help="A capture, a log or a program.")],
        where: WhereOption = None,
        format: TableFormatOption = "text",
        chip: ChipOption = None,
        db: DbOption = None,
        partial: PartialOption = False,
    ) -> None:
        from workbench.analysis.ane.dataflow import dataflow_totals
        from workbench.export.request import ExportRequest, export_to_stream, provenance
        from workbench.render.json_lines import json_lines
        from workbench.render.overview import headline

        (run,) = load_runs([file], chip, db, partial)
        if name == "dataflow" and not len(run.task_set):
            raise InputError("it holds no task descriptors, so it has no dataflow", run.name)
        if format == "csv":
            export_to_stream(ExportRequest([run], table=name, where=where), sys.stdout, "csv")
            return
        table = run.arrow(name, where=where).read_all()
        if format == "json":
            made = provenance([run])
            facts = made.pop("runs")[0] | made | ({"totals": dataflow_totals(table)} if name == "dataflow" else {})
            rows = (row for batch in table.to_batches() for row in batch.to_pylist())
            print_lines(json_lines(facts, {f"{noun}s": rows}))
            return
        print(printable(f"{run.name}: {headline(run)}, {count_of(len(table), noun)}"))
        if len(table):
            print_lines(["", *text_of(run, table)])


def _dataflow_text(run: Run, table: pa.Table) -> Iterable[str]:
    from workbench.render.ane.dataflow import dataflow_lines

    block = "\u2588" if "utf" in (sys.stdout.encoding or "").lower() else "#"
    return dataflow_lines(run, table, shutil.get_terminal_size((100, 24)).columns, block)


def _jobs_text(run: Run, table: pa.Table) -> Iterable[str]:
    from workbench.render.jobs import jobs_lines

    return jobs_lines(run, table)


_report_command("dataflow", "task", "Show how much each task computes, and how much data it moves.", _dataflow_text)
_report_command("jobs", "job", "List submissions with their queue, tasks, doorbell and latency.", _jobs_text)
