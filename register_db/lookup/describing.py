"""Places and fields in words, and as plain data."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from register_db.errors import DatabaseError, did_you_mean
from register_db.loading.database import Database
from register_db.model.chips import ChipSet
from register_db.model.definitions import DESCRIPTOR_SPACES, Field, Place

__all__ = ["entries_named", "entries_of", "field_data", "kind_of", "reading_text", "spot_text"]


def kind_of(db: Database, field: Field) -> str:
    """`register` or `field`."""
    register = db.registers.get(field.name)
    return "register" if register and replace(register, places=field.places) == field else "field"


def entries_of(db: Database, chips: ChipSet | None = None, status: str | None = None) -> Iterator[Field]:
    """Every register and field, once, with only its places on some chips and of some status; none without a place."""
    registers = (register for name, register in db.registers.items() if db.fields.get(name) != register)
    for field in (*registers, *db.fields.values()):
        places = tuple(p for p in field.places if (not chips or p.chips & chips) and status in (None, p.status))
        if places or not (chips or status):
            yield replace(field, places=places)


def entries_named(db: Database, name: str | None, chips: ChipSet | None, status: str | None) -> list[Field]:
    """`entries_of` one field, block or space, or of all. An array's element stands for the array."""
    entries = list(entries_of(db, chips, status))
    if not name:
        return entries
    if "." in name:
        plain = name.partition("[")[0]
        if not any(plain in db.stacks.get(kind, {}) for kind in ("field", "register")):
            db.field(plain)
        return [field for field in entries if plain in (field.name, *field.aliases)]
    groups = (*db.blocks, *db.devices, *db.structures, *DESCRIPTOR_SPACES)
    if name not in groups:
        alike = [full for full in db.fields if full.partition(".")[2] == name]
        hint = f"; did you mean {' or '.join(alike)}?" if alike else did_you_mean(name, groups)
        raise DatabaseError(f"no field, block or device is called {name!r}{hint}")
    return [field for field in entries if name in (field.block, field.space)]


def spot_text(place: Place) -> str:
    """Such as `0x1380c[31:6]`, or `0x200[1:0] x16 every 0x4` for an array."""
    shape = "".join(f" x{count} every {step:#x}" for count, step in zip(place.count, place.stride, strict=True))
    return f"{place.addr:#x}[{place.bits}]{shape}" + (f" on {place.access}" if place.access else "")


def reading_text(place: Place) -> str:
    """How its bits read, such as `(bits + 1) * 64` or `add=0 mul=1`. Empty if as they are."""
    if place.values:
        return " ".join(f"{name}={number}" for name, number in place.values.items())
    text = f"bits {'-' if place.bias < 0 else '+'} {abs(place.bias)}" if place.bias else "bits"
    if place.scale != 1:
        return f"({text}) * {place.scale}" if place.bias else f"{text} * {place.scale}"
    return text if place.bias else place.type if place.type in ("fp16", "fp32") else ""


def field_data(db: Database, field: Field) -> dict[str, Any]:
    """A field with its places, ready for JSON."""
    kept = ("name", "space", "description", "type", "unit", "aliases", "volatile", "role", "labelled_by", "file")
    of_place = (
        "addr",
        "bits",
        "lsb",
        "width",
        "count",
        "stride",
        "access",
        "status",
        "type",
        "scale",
        "bias",
        "values",
    )
    credit = ("sources", "basis", "labelled_by", "note")
    places = [
        {"chips": db.chips.describe(place.chips)} | {key: getattr(place, key) for key in (*of_place, *credit)}
        for place in field.places
    ]
    return {key: getattr(field, key) for key in kept} | {"places": places}
