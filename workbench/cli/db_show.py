"""Commands that show what the register database knows."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from workbench.cli.db_options import BasisFilter, ChipsOption, FormatOption, print_json, revision_lines, status_table
from workbench.cli.options import ChipOption, DbOption, FilesArgument, PartialOption, load_folders
from workbench.cli.terminal import paint, print_lines, warn
from workbench.core.text import printable

if TYPE_CHECKING:
    from register_db import Database, Field
    from register_db.loading.namings import OtherName

__all__ = ["app"]

app = typer.Typer()

StatusFilter = Annotated[
    Literal["confirmed", "reported", "hypothesis", "rejected"] | None,
    typer.Option("--status", help="Only places of this status."),
]


@app.command("show")
def show(
    name: Annotated[
        str | None, typer.Argument(help="A field, register, block, device or queue; by default all.")
    ] = None,
    chip: ChipsOption = None,
    status: StatusFilter = None,
    basis: BasisFilter = None,
    style: FormatOption = "text",
    db: DbOption = None,
) -> None:
    """Show a field with its places, sources and history, or list a block, a device or everything."""
    import register_db
    from register_db.lookup.describing import entries_named, field_data

    known = register_db.load(db).only(basis)
    fields = entries_named(known, name, known.chips.named(chip), status)
    if style == "json":
        print_json({"revision": known.revision, "fields": [field_data(known, field) for field in fields]})
    elif name and "." in name and fields:
        print_lines(line for field in fields for line in _field_lines(known, field))
    elif name in known.structures or name in known.devices:
        print_lines(_declaration(known, name or ""))
        print_lines(_listing(known, fields) if fields else ())
    elif fields:
        print_lines(_listing(known, fields))
    else:
        warn(f"{name or 'the database'} has no place" + (" that fits" if chip or status or known.basis else ""))


def _declaration(db: Database, name: str) -> Iterator[str]:
    """A device, queue or structure as TOML, with the layouts that continue it."""
    from register_db.files.toml_text import table_text
    from register_db.loading.stacks import merged

    kind = "queue" if name in db.queues else "device" if name in db.devices else "structure"
    if stack := db.stacks[kind].get(name):
        yield from map(printable, table_text(f"{kind}.{name}", merged(stack).table).splitlines())
    for layout in db.structures.values():
        if layout.extends == name:
            yield f"# {', '.join(map(hex, layout.ids))} goes on as {layout.name}"
    yield ""


@app.command("search")
def search(
    words: Annotated[
        list[str], typer.Argument(help="Words that must all occur, an address, or an offset in a 0x274-byte task.")
    ],
    chip: ChipsOption = None,
    status: StatusFilter = None,
    basis: BasisFilter = None,
    style: FormatOption = "text",
    db: DbOption = None,
) -> None:
    """Search fields, other projects' names for them, rejected ideas, notes and revisions."""
    import register_db
    from register_db.lookup import searching
    from register_db.lookup.describing import field_data, spot_text

    known = register_db.load(db).only(basis)
    found = searching.search(known, " ".join(words), known.chips.named(chip), status)
    if style == "json":
        fields = {key: [field_data(known, field) for field in getattr(found, key)] for key in ("fields", "rejected")}
        history = {key: [asdict(old) for old in getattr(found, key)] for key in ("notes", "revisions")}
        others = [other._asdict() | {"chips": known.chips.describe(other.chips)} for other in found.other_names]
        print_json({**fields, **history, "other_names": others})
        return
    rejected = [
        (field.name, known.chips.describe(place.chips), spot_text(place), "rejected", place.note)
        for field in found.rejected
        for place in field.places
    ]
    sections = {
        "Fields": list(status_table([_row(known, field) for field in found.fields], "  ")),
        "In other projects": list(status_table([_other_row(known, other) for other in found.other_names], "  ")),
        "Rejected": list(status_table(rejected, "  ")),
        "Notes": [f"  {line}" for old in found.notes for line in revision_lines(old)],
        "Revisions": [f"  {line}" for old in found.revisions for line in revision_lines(old)],
    }
    print_lines(line for title, lines in sections.items() if lines for line in (paint(title, "bold"), *lines))
    if not any(found):
        warn("nothing found")


@app.command("coverage")
def coverage(
    files: FilesArgument,
    chip: ChipOption = None,
    basis: BasisFilter = None,
    style: FormatOption = "text",
    partial: PartialOption = False,
    db: DbOption = None,
) -> None:
    """Show, for each generation, what share of the bits that the files set have a name, and how sure it is."""
    from workbench.analysis.unknowns.coverage import coverage as measure

    runs = load_folders(files, chip, db, partial)
    known = runs[0].db.only(basis)
    rows = measure(run.with_db(known) if basis else run for run in runs)
    if style == "json":
        about = {"revision": known.revision}
        print_json([vars(row) | {"set_bits": row.bits.total(), "shares": row.shares()} | about for row in rows])
        return
    titles = ("generation", "of", "files", "count", "set bits", "confirmed", "reported", "hypothesis", "unnamed")
    table: list[tuple[str, ...]] = [(*titles, "unnamed without hypotheses", "hypothesis, never varies")]
    for row in rows:
        counts = (f"{number:,}" for number in (row.files, row.count, row.bits.total()))
        table.append((row.generation, row.of, *counts, *(f"{share:.1%}" for share in row.shares().values())))
    print_lines(status_table(table, right=range(2, 11)))


def _row(db: Database, field: Field) -> tuple[str, ...]:
    from register_db.lookup.describing import kind_of, spot_text
    from register_db.model.definitions import STATUSES

    places = [place for place in field.places if place.status != "rejected"] or field.places
    spots = list(dict.fromkeys(map(spot_text, places)))
    chips = db.chips.describe(frozenset().union(*(place.chips for place in places)))
    statuses = "/".join(status for status in STATUSES if any(place.status == status for place in places))
    kind = "register" if kind_of(db, field) == "register" else field.type
    where = spots[0] if len(spots) == 1 else f"{len(spots)} places"
    return field.name, where, kind, chips, statuses, field.description or (places[0].note if places else "")


def _other_row(db: Database, other: OtherName) -> tuple[str, ...]:
    from register_db.model.definitions import bits_text

    where = f"{other.space} {other.addr:#x}[{bits_text(other.lsb, other.width)}]"
    offset = "" if other.offset is None else f"offset {other.offset:#x} of a 0x274-byte task"
    return other.name, db.chips.describe(other.chips), where, offset, ", ".join(other.sources) if other.name else ""


def _listing(db: Database, fields: Sequence[Field]) -> Iterator[str]:
    blocks: dict[str, list[Field]] = {}
    for field in fields:
        blocks.setdefault(field.block, []).append(field)
    for name, members in sorted(blocks.items(), key=lambda pair: (pair[1][0].space, pair[0])):
        block = db.blocks[name]
        yield f"{paint(name, 'bold')}, in space {block.space}" + printable(
            block.description and f": {block.description}"
        )
        members.sort(key=lambda field: [(place.addr, place.lsb) for place in field.places[:1]])
        yield from status_table([_row(db, field) for field in members], "  ")
        yield ""
    modelled = sum(field.labelled_by == "model" for field in fields)
    yield f"{len(fields):,} in all, {modelled:,} of them model-labelled; revision {db.revision}"


def _field_lines(db: Database, field: Field) -> Iterator[str]:
    from register_db.lookup.describing import kind_of, reading_text, spot_text
    from register_db.lookup.other_names import OtherNames
    from register_db.lookup.searching import revisions_of

    traits = (
        f"{kind_of(db, field)} in space {field.space}",
        field.type if field.name in db.fields else "",
        field.unit and f"in {field.unit}",
        "volatile" if field.volatile else "",
        field.role and f"role {field.role}",
        field.labelled_by
        and ("model-labelled" if field.labelled_by == "model" else f"labelled by {field.labelled_by}"),
    )
    yield f"{paint(field.name, 'bold')}: {printable(', '.join(filter(None, traits)))}"
    also = field.aliases and f"Earlier names: {', '.join(field.aliases)}"
    yield from (f"  {printable(line)}" for line in (field.description, also, f"In {field.file}") if line)
    rows = [("chips", "place", "status", "basis", "sources", "reads as")]
    for place in field.places:
        reading = "" if place.status == "rejected" else reading_text(place)
        credit = ("+".join(place.basis), ", ".join(place.sources))
        rows.append((db.chips.describe(place.chips), spot_text(place), place.status, *credit, reading))
    yield ""
    for line, note in zip(status_table(rows, "  "), ("", *(place.note for place in field.places)), strict=True):
        yield from (line, f"      {printable(note)}") if note else (line,)
    others = OtherNames(db)
    said = (other for place in field.places if place.status != "rejected" for other in others.of(field, place))
    if firsts := {(other.name, other.chips): other for other in reversed(list(said)) if other.name}:
        yield from ("", "  In other projects:")
        listed = (other._replace(offset=others.offset_of(other)) for other in reversed(firsts.values()))
        yield from status_table([_other_row(db, other) for other in listed], "  ")
    if credited := [db.sources[name] for name in dict.fromkeys(n for place in field.places for n in place.sources)]:
        yield ""
        yield from status_table(
            [(s.name, s.basis, ", ".join(filter(None, (s.title, s.url, s.licence)))) for s in credited], "  "
        )
    for old in () if db.basis else revisions_of(db):
        if {field.name, *field.aliases} & set(old.names):
            yield from ("", *(f"  {line}" for line in revision_lines(old)))
