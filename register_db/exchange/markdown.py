"""The database as a reference page."""

import re
from collections.abc import Iterator

from register_db.errors import DatabaseError
from register_db.exchange.register_map import Part, Scope, one_line
from register_db.lookup.describing import entries_of, kind_of, reading_text, spot_text
from register_db.model.definitions import Field

__all__ = ["render"]


def render(scope: Scope) -> str:
    """A table for each block, one row a place, with the rejected places after it."""
    db, blocks = scope.db, dict[str, list[Field]]()
    for field in entries_of(db, scope.chip.keys if scope.chip else None):
        if field.space in scope.spaces and field.places:
            blocks.setdefault(field.block, []).append(field)
    if not blocks:
        raise DatabaseError("nothing to export: no field there has a place")
    origin, *rest = scope.credits(Part(f, place) for fields in blocks.values() for f in fields for place in f.places)
    lines = ["# Register reference", "", origin]
    for space in scope.spaces:
        if names := [name for name in blocks if db.blocks[name].space == space]:
            lines += ["", f"## `{space}`", "", _prose(scope.about(space))]
            lines += [f"- `{name}` is at `{base:#x}`" for name, base in scope.bases(space)]
            lines += [line for name in names for line in _block(scope, name, blocks[name])]
    if rest:
        lines += ["", "## Credits", "", *(f"- {_prose(line)}" for line in rest)]
    return "\n".join([*lines, ""])


def _prose(text: str) -> str:
    """Text that renders as itself."""
    return re.sub(r"[\\`*\[\]<>|~&#$!]|(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])|^[-+=]", r"\\\g<0>", one_line(text))


def _block(scope: Scope, name: str, fields: list[Field]) -> Iterator[str]:
    db, rows, rejected = scope.db, [], []
    for field in sorted(fields, key=lambda field: (field.places[0].addr, field.places[0].lsb)):
        description = field.description
        for place in field.places:
            where = f"`{field.name}`", db.chips.describe(place.chips), f"`{spot_text(place)}`"
            if place.status == "rejected":
                rejected.append((*where, _prose(place.note)))
                continue
            kind = "register" if kind_of(db, field) == "register" else place.type
            reading = ", ".join(dict.fromkeys(filter(None, (kind, reading_text(place), field.unit))))
            credit = "+".join(place.basis) + (f" ({', '.join(place.sources)})" if place.sources else "")
            rows.append((*where, *map(_prose, (reading, place.status, credit, f"{description} {place.note}"))))
            description = ""
    yield from ("", f"### Block `{name}`", "", _prose(db.blocks[name].description))
    columns = ("Name", "Chips", "Place", "Reads as", "Status", "Basis", "Description")
    for titles, table in ((columns, rows), (("Rejected", "Chips", "Place", "Why"), rejected)):
        if table:
            yield from ("", f"| {' | '.join(titles)} |", "|" + "---|" * len(titles))
            yield from (f"| {' | '.join(row)} |" for row in table)
