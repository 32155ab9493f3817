"""Commands that find what unnamed bits mean."""

from __future__ import annotations

import json
import shutil
import sys
from typing import TYPE_CHECKING, Annotated

import typer

from captures.errors import InputError
from workbench.analysis.inference import MAX_CHANCE
from workbench.cli.db_options import AuthorOption, report
from workbench.cli.options import (
    ChipOption,
    DbOption,
    FilesArgument,
    PartialOption,
    TableFormatOption,
    WhereOption,
    load_folders,
)
from workbench.cli.terminal import paint, print_lines, warn
from workbench.core.text import count_of, printable
from workbench.render.json_lines import json_lines

if TYPE_CHECKING:
    import pyarrow as pa

__all__ = ["app"]

app = typer.Typer()

_TEXT_ROWS = 40
_TEXT_PLACES = 8
_TEXT_VALUES = 4


def _print_csv(table: pa.Table) -> None:
    from workbench.export import write_csv

    write_csv(table.to_reader(), sys.stdout, {"addr"})


@app.command("unknowns")
def unknowns(
    files: FilesArgument,
    chip: ChipOption = None,
    space: Annotated[
        list[str] | None, typer.Option("--space", metavar="S", help="Only task, header or this device. Repeatable.")
    ] = None,
    where: WhereOption = None,
    limit: Annotated[
        int | None, typer.Option("--limit", min=0, help=f"Rows to print, 0 for all. Text has {_TEXT_ROWS} by default.")
    ] = None,
    output: TableFormatOption = "text",
    db: DbOption = None,
    partial: PartialOption = False,
) -> None:
    """Rank the bits that are set and have no name, with their values and the fields that they move with."""
    from decoders.words import unknown_name
    from workbench.analysis.unknowns.ranking import FEW_VALUES, rank_bits
    from workbench.render.columns import aligned

    runs = load_folders(files, chip, db, partial)
    ranking = rank_bits(runs, space or (), where=where)
    for notice in ranking.notices:
        warn(notice)
    rows = ranking.rows[: (_TEXT_ROWS if limit is None and output == "text" else limit) or None]
    if output == "csv":
        return _print_csv(ranking._replace(rows=rows).table())
    if output == "json":
        listed = ranking._replace(rows=rows).table().to_pylist()
        for cells, row in zip(listed, rows, strict=True):
            cells["commonest"] = [{"value": value, "count": count} for value, count in row.values]
            cells["moves_with"] = row.moves_with
            cells["first"] = {"file": runs[row.run].name, "task" if row.in_descriptor else "event": row.first}
        return print_lines(
            json_lines({"database_revision": runs[0].db.revision, "notices": ranking.notices}, {"unknowns": listed})
        )
    if not rows:
        return print("No unnamed bit is set" + (f" in {printable(', '.join(space))}." if space else "."))
    table = [["chip", "bits", "on", "in", "set", "files", "varies", "values (count)", "moves with"]]
    for row in rows:
        table.append(
            [
                row.chip,
                unknown_name(row.space, row.addr, row.lsb, row.width),
                row.access,
                "" if row.register.endswith(f"{row.addr:#x}") else row.register,
                f"{row.nonzero:,}/{row.seen:,}",
                str(row.files),
                "no" if not row.varies else f"{row.varies:.0%}" if row.varies >= 0.01 else "<1%",
                row._replace(values=row.values[: _TEXT_VALUES if row.distinct > FEW_VALUES else None]).values_text,
                ", ".join(row.moves_with),
            ]
        )
    # A program has no reads or writes, and a log of another machine has no chip.
    left_out = {2} if not any(row.access for row in rows) else set()
    left_out |= {0} if all(row.chip == "unknown" for row in rows) else set()
    shown = [at for at in range(9) if at not in left_out]
    heading, *lines = aligned(
        [[printable(cells[at]) for at in shown] for cells in table], [4 <= at <= 6 for at in shown]
    )
    print(paint(heading, "bold"), *lines, sep="\n")
    if len(rows) < len(ranking.rows):
        print(f"and {len(ranking.rows) - len(rows):,} more (--limit 0 shows all)")
    return None


@app.command("infer")
def infer(
    table: Annotated[
        str, typer.Argument(metavar="LABELS.csv", help="A file column, an optional chip and task, and the labels.")
    ],
    chip: Annotated[str | None, typer.Option("--chip", metavar="C", help="The chip of rows that give none.")] = None,
    label: Annotated[
        list[str] | None, typer.Option("--label", metavar="NAME", help="Only this column or field. Repeatable.")
    ] = None,
    from_chip: Annotated[
        str | None, typer.Option("--from", metavar="C", help="Seek this generation's fields in the others' models.")
    ] = None,
    new: Annotated[bool, typer.Option("--new", help="In text, leave out labels that the database agrees on.")] = False,
    max_chance: Annotated[
        float, typer.Option("--max-chance", metavar="P", help="Drop fits that chance explains more often than this.")
    ] = MAX_CHANCE,
    limit: Annotated[
        int, typer.Option("--limit", min=0, help="In text, places for a label; 0 for all.")
    ] = _TEXT_PLACES,
    output: TableFormatOption = "text",
    db: DbOption = None,
    promote: Annotated[int | None, typer.Option("--promote", metavar="N", help="Name suggestion N's bits.")] = None,
    name: Annotated[str | None, typer.Option("--as", metavar="NAME", help="The field's name, as block.name.")] = None,
    bits: Annotated[
        str | None, typer.Option("--bits", metavar="HIGH:LOW", help="Promote these bits, not only the proven ones.")
    ] = None,
    why: Annotated[str, typer.Option("--why", metavar="TEXT", help="Your reason, kept with the evidence.")] = "",
    author: AuthorOption = None,
) -> None:
    """Find the bits that encode each label of a table of samples."""
    import register_db
    from workbench.analysis.inference.inference import run_inference
    from workbench.analysis.inference.promotion import promote_suggestion
    from workbench.render.suggestions import inference_lines

    if promote is None and (name or bits or why or author):
        raise InputError("--as, --bits, --why and --author go with --promote N")
    database = register_db.load(db) if promote is None else register_db.Editor(db).load()
    result = run_inference(table, database, chip=chip, labels=label or (), from_chip=from_chip, max_chance=max_chance)
    for notice in result.notices:
        warn(notice)
    if promote is not None:
        if not 1 <= promote <= len(result.suggestions):
            raise InputError(f"it gives {count_of(len(result.suggestions), 'suggestion')}, so no {promote}", table)
        row = result.suggestions[promote - 1]
        if name is None and "." not in row.label:
            raise InputError("--promote needs --as with the field's name, such as --as common.in_width")
        edit = promote_suggestion(row, name, db, why=why, author=author, bits=bits)
        if row.ties:
            warn(f"the samples don't tell it from {row.tied_with}")
        report(edit, register_db.Editor(db).folder)
    elif output == "csv":
        _print_csv(result.table())
    elif output == "json":
        listed = [
            {"number": number, **row._asdict(), "codes": json.loads(row.codes or "{}")}
            | {"evidence": json.loads(row.evidence)}
            for number, row in enumerate(result.suggestions, 1)
        ]
        unfound = [miss._asdict() for miss in result.unfound]
        head = {"database_revision": database.revision, "notices": result.notices}
        print_lines(json_lines(head, {"suggestions": listed, "unfound": unfound}))
    else:
        for line in inference_lines(result, max(60, shutil.get_terminal_size((120, 24)).columns), limit, new):
            print(
                line
                if line[:1] in " " or line.startswith(("Nothing for ", "Nothing: ", "Left out: "))
                else paint(line, "bold")
            )
