"""From a name that a user typed to its places on a chip."""

from collections.abc import Collection, Mapping
from functools import lru_cache

from register_db import Chip, Database, Field, Placed, Value

__all__ = ["device_spaces", "elements_named", "with_earlier_names"]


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


@lru_cache(maxsize=8)
def _renamed(db: Database) -> dict[str, str]:
    return {alias: field.name for field in db.fields.values() for alias in field.aliases}


def with_earlier_names(db: Database, values: Mapping[str, Value]) -> Mapping[str, Value]:
    """Values that also answer to their fields' aliases, for code that knows a field by its shipped name."""
    earlier = {alias: values[name] for alias, name in _renamed(db).items() if name in values}
    return {**values, **earlier} if earlier else values
