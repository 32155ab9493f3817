"""From a name that a user typed to its places on a chip."""

from collections.abc import Collection
from functools import lru_cache

from register_db import Chip, Database, Field, Placed

__all__ = ["device_spaces", "elements_named"]


def device_spaces(db: Database) -> tuple[str, ...]:
    """The spaces that accesses go to."""
    return tuple(db.devices)


@lru_cache(maxsize=8)
def _by_name(db: Database) -> dict[str, Field]:
    return {name: f for f in (*db.registers.values(), *db.fields.values()) for name in (f.name, *f.aliases)}


@lru_cache(maxsize=1024)
def _elements(db: Database, chip: Chip, space: str, name: str) -> list[Placed]:
    layout = db.layout(space, chip)
    return [p for p in (layout.fields if name in db.fields else layout.registers).values() if p.field.name == name]


def elements_named(db: Database, chip: Chip, name: str, spaces: Collection[str]) -> list[Placed]:
    """A field or register of some spaces, by its name or an alias. An array without an index gives every element."""
    stem = name.partition("[")[0]
    field = _by_name(db).get(stem)
    if field is None or field.space not in spaces:
        return []
    today = field.name + name[len(stem) :]
    return [
        p for p in _elements(db, chip, field.space, field.name) if p.name == today or p.name.startswith(today + "[")
    ]
