"""Commands that compare and check the register database, and list its revisions."""

from contextlib import suppress
from dataclasses import asdict
from typing import Annotated

import typer

from register_db.errors import DatabaseError, did_you_mean
from workbench.cli.db_options import FormatOption, print_json, revision_lines, status_table
from workbench.cli.options import DbOption
from workbench.cli.terminal import print_lines, warn
from workbench.core.text import count_of, printable

__all__ = ["app"]

app = typer.Typer()


@app.command("log")
def log(
    name: Annotated[str | None, typer.Argument(help="Only the revisions of this field or block.")] = None,
    limit: Annotated[int | None, typer.Option("--limit", "-n", min=1, help="Only the newest few.")] = None,
    style: FormatOption = "text",
    db: DbOption = None,
) -> None:
    """List revisions, newest first, with their author, reason and evidence."""
    import register_db
    from register_db.history.versions import history_of

    history, names = history_of(db), {name}
    with suppress(DatabaseError):
        field = register_db.load(db).field(name) if name else None
        names |= {field.name, *field.aliases} if field else set()
    about = (old for old in history if not name or any({n, n.partition(".")[0]} & names for n in old.names))
    revisions, undone = list(about)[:limit], history.undone()
    if style == "json":
        print_json([asdict(old) | {"time": old.time.isoformat(), "undone": old.id in undone} for old in revisions])
    elif revisions:
        print_lines(line for old in revisions for line in (*revision_lines(old, old.id in undone), ""))
    else:
        warn(f"{history.folder.path}: no revisions" + (f" of {name}" if name else ""))


@app.command("diff")
def diff(
    a: Annotated[str, typer.Argument(help="A revision (an id, ~2, shipped) or a chip.")] = "~1",
    b: Annotated[str | None, typer.Argument(help="Another of the same kind; by default the files as they are.")] = None,
    space: Annotated[str | None, typer.Option(metavar="S", help="Only this space, such as task.")] = None,
    style: FormatOption = "text",
    db: DbOption = None,
) -> None:
    """Compare two revisions, or two generations."""
    import register_db
    from register_db.lookup.comparing import compare

    rows = [row for row in compare(a, b, db) if space in (None, row.space)]
    if space and not rows and space not in (spaces := {block.space for block in register_db.load(db).blocks.values()}):
        raise DatabaseError(f"there is no space {space!r}{did_you_mean(space, spaces)}")
    if style == "json":
        print_json([row._asdict() for row in rows])
    elif rows:
        table = [(row.change, row.name, row.chips, " -> ".join(filter(None, (row.a, row.b)))) for row in rows]
        print_lines(status_table(table))
    else:
        warn("no differences")


@app.command("check")
def check(db: DbOption = None) -> None:
    """List every clash and fault, as after a merge. The exit status is 2 if there is any."""
    import register_db

    if faults := register_db.check(db):
        print_lines(map(printable, faults))
        raise DatabaseError(f"{count_of(len(faults), 'fault')}" + (f": {faults[0]}" if len(faults) == 1 else ""))
    loaded = register_db.load(db)
    counts = (count_of(len(loaded.fields), "field"), count_of(len(loaded.registers), "register"))
    print(f"no faults in {' and '.join(counts)}, at revision {loaded.revision}")
