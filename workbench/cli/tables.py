"""Commands that give tables to other programs."""

from __future__ import annotations

import json
import shutil
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated, Any, Literal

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
from workbench.tables.names import TABLES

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
            help="parquet, csv, jsonl, perfetto (.json), replay (.py), or the layers as dot, mermaid (.mmd) or onnx. "
            "By default, OUT's extension.",
        ),
    ] = None,
    table: Annotated[
        str | None,
        typer.Option(
            "--table",
            metavar="T",
            help=f"One of {', '.join(TABLES)}. By default events, or a program's tasks.",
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
    """Write a decoded table, a Perfetto timeline, an m1n1 replay script or a graph of the layers."""
    from workbench.export.ane.networks import GRAPH_FORMATS
    from workbench.export.request import ExportRequest, export_to_file, export_to_stream, format_of

    format = format_of(output, format or ("csv" if output == "-" else None))
    runs = load_folders(files, chip, db, partial)
    is_many = len(runs) > 1 or runs[0].name != files[0]
    request = ExportRequest(runs, is_many, table, columns, where, span, hexadecimal)
    if output == "-":
        export_to_stream(request, sys.stdout, format)
        return
    count = export_to_file(request, output, format, force)
    noun = {"perfetto": "timeline item", "replay": "access", **dict.fromkeys(GRAPH_FORMATS, "layer")}.get(format)
    warn(f"wrote {count_of(count, noun or 'row')}{'' if noun else ' of ' + request.table_name()} to {output}")


@app.command("sql")
def sql(
    query: Annotated[
        str,
        typer.Argument(metavar="QUERY", help=f"SQL over {', '.join(TABLES)} and runs."),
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
    """Query the decoded tables of any number of runs with DuckDB.

    Values are unsigned: delta(value, lag(value) OVER (ORDER BY seq)) is a signed difference. in_hex(n) writes any
    number as 0x text.
    """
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


_FileArgument = Annotated[str, typer.Argument(metavar="FILE", help="A capture, a log or a program.")]


def _is_unicode() -> bool:
    return "utf" in (sys.stdout.encoding or "").lower()


def _print_text(run: Run, count: int, noun: str, lines: Iterable[str]) -> None:
    from workbench.render.overview import headline

    print(printable(f"{run.name}: {headline(run)}, {count_of(count, noun)}"))
    if count:
        print()
        print_lines(lines)


def _print_json(run: Run, tables: dict[str, pa.Table], **more: Any) -> None:
    from workbench.export.request import provenance
    from workbench.render.json_lines import json_lines

    made = provenance([run])
    rows = {name: (row for batch in table.to_batches() for row in batch.to_pylist()) for name, table in tables.items()}
    facts = made.pop("runs")[0] | made | more
    print_lines(json_lines(facts, rows) if rows else json.dumps(facts, indent=2).splitlines())


def _print_csv(run: Run, table: pa.Table) -> None:
    """With the columns that `mmio export` adds."""
    import pyarrow as pa

    from captures.arrays import to_text
    from workbench.export import write_csv

    facts = {"simulated": "true"} if run.info.simulated else {}
    for name, text in (facts | {"database_revision": run.db.revision}).items():
        table = table.append_column(name, pa.repeat(to_text([text])[0], len(table)))
    write_csv(table.to_reader(), sys.stdout)


@app.command("layers")
def layers(
    file: _FileArgument,
    where: WhereOption = None,
    format: Annotated[
        Literal["text", "json", "csv", "dot", "mermaid", "onnx"] | None,
        typer.Option("--format", help="How to print it. With -o, by default OUT's extension."),
    ] = None,
    output: Annotated[
        str | None,
        typer.Option("-o", "--output", metavar="OUT", help="Write it as .onnx, .dot, .mmd, .csv, .jsonl or .parquet."),
    ] = None,
    chip: ChipOption = None,
    db: DbOption = None,
    partial: PartialOption = False,
    force: ForceOption = False,
) -> None:
    """Show the layers of the model that a program computes, and how they are joined."""
    from workbench.export.ane.networks import GRAPH_FORMATS, chosen_layers
    from workbench.export.request import ExportRequest, export_to_file, export_to_stream, format_of
    from workbench.render.ane.layers import layer_lines

    output = None if output == "-" else output
    written = output and format_of(output, format, (*GRAPH_FORMATS, "parquet", "csv", "jsonl"))
    (run,) = load_runs([file], chip, db, partial)
    chosen, request = chosen_layers(run, where), ExportRequest([run], table="layers", where=where)
    if output:
        warn(f"wrote {count_of(export_to_file(request, output, written, force), 'layer')} to {output}")
    elif format == "json":
        _print_json(run, {"layers": run.arrow("layers", where=where).read_all()})
    elif format and format != "text":
        export_to_stream(request, sys.stdout, format)
    else:
        _print_text(run, len(chosen), "layer", layer_lines(chosen, not _is_unicode()))


@app.command("dataflow")
def dataflow(
    file: _FileArgument,
    where: WhereOption = None,
    by: Annotated[Literal["task", "layer"], typer.Option("--by", help="What a row is.")] = "task",
    sort: Annotated[
        str | None,
        typer.Option("--sort", metavar="COLUMN", help="Largest first, such as dram_bytes. Unknown figures lead."),
    ] = None,
    summary: Annotated[bool, typer.Option("--summary", help="Only the totals.")] = False,
    format: TableFormatOption = "text",
    chip: ChipOption = None,
    db: DbOption = None,
    partial: PartialOption = False,
) -> None:
    """Show how much each task or layer computes, and how much data it moves."""
    import pyarrow as pa

    from captures.arrays import to_arrow
    from workbench.analysis.ane.dataflow import dataflow_totals, ranking
    from workbench.render.ane.dataflow import dataflow_lines, summary_lines

    (run,) = load_runs([file], chip, db, partial)
    if not len(run.task_set):
        raise InputError("it holds no task descriptors, so it has no dataflow", run.name)
    table = run.arrow("dataflow" if by == "task" else "layer_dataflow", where=where).read_all()
    if sort is not None:
        table = table.take(to_arrow(ranking(table, sort)))
    if format == "json":
        _print_json(run, {} if summary else {f"{by}s": table}, totals=dataflow_totals(table))
    elif format == "csv" and summary:
        totals = dataflow_totals(table).items()
        _print_csv(run, pa.table({name: [value] for name, value in totals if not isinstance(value, dict | list)}))
    elif format == "csv":
        _print_csv(run, table)
    else:
        width, block = shutil.get_terminal_size((100, 24)).columns, "\u2588" if _is_unicode() else "#"
        lines = summary_lines(table) if summary else dataflow_lines(run, table, width, block, sort or "dram_bytes")
        _print_text(run, len(table), by, lines)


@app.command("jobs")
def jobs(
    file: _FileArgument,
    where: WhereOption = None,
    format: TableFormatOption = "text",
    chip: ChipOption = None,
    db: DbOption = None,
    partial: PartialOption = False,
) -> None:
    """List submissions with their queue, tasks, doorbell and latency."""
    from workbench.render.jobs import jobs_lines

    (run,) = load_runs([file], chip, db, partial)
    table = run.arrow("jobs", where=where).read_all()
    if format == "json":
        _print_json(run, {"jobs": table})
    elif format == "csv":
        _print_csv(run, table)
    else:
        _print_text(run, len(table), "job", jobs_lines(run, table))
