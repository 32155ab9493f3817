"""What differs between two revisions of the database, or between two chips in one."""

import os
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from register_db.errors import DatabaseError
from register_db.files.selection import select
from register_db.loading.database import Database
from register_db.loading.folders import load
from register_db.lookup.describing import entries_of, kind_of, reading_text, spot_text
from register_db.model.chips import Chip, ChipSet
from register_db.model.definitions import UNBOUNDED, Device, Field, Place

__all__ = ["Difference", "compare", "compare_chips", "compare_revisions"]

_ABOUT = ("description", "type", "unit", "volatile", "role", "log_names")


class Difference(NamedTuple):
    """One thing that differs, with how it stands on each side."""

    change: str
    """`added`, `removed`, `moved`, `renamed`, `rejected` or `changed`."""
    name: str
    space: str
    chips: str
    a: str
    b: str


def compare(a: str, b: str | None = None, db: str | os.PathLike[str] | None = None) -> list[Difference]:
    """Compare two chips, or two revisions. Without `b`, a revision is compared with the database as it is."""
    folder, _, basis = select(db)
    chips = load(db).chips
    first, second = (chips.find_or_unknown(word or "") for word in (a, b))
    if first and second:
        return compare_chips(load(db), first, second)
    if first or second:
        raise DatabaseError(f"{a if first else b} is a chip, so the other must be one too, such as `h13 h16`")
    old, new = (load(f"{folder or ''}@{word.removeprefix('@')}" if word else db).only(basis) for word in (a, b))
    return compare_revisions(old, new)


def compare_chips(db: Database, first: Chip, second: Chip) -> list[Difference]:
    """The fields and registers that moved, appeared, went or read differently from one chip to another."""
    found = []
    for field in entries_of(db):
        a, b = field.place_on(first), field.place_on(second)
        texts = [f"{spot_text(place)} {reading_text(place)}".strip() if place else "" for place in (a, b)]
        if texts[0] != texts[1]:
            found.append(Difference(_change(a, b), field.name, field.space, "", *texts))
    return sorted(found, key=lambda row: (row.change, row.space, row.name))


def compare_revisions(old: Database, new: Database) -> list[Difference]:
    """What was added, removed, renamed, moved, rejected or changed in any other way."""
    found = list(_other_differences(old, new))
    before = {(kind_of(old, field), field.name): field for field in entries_of(old)}
    by_alias = {(kind, alias): name for (kind, name), field in before.items() for alias in field.aliases}
    for b in entries_of(new):
        kind = kind_of(new, b)
        names = (b.name, *reversed(b.aliases), by_alias.get((kind, b.name), ""))
        a = next((before.pop((kind, name)) for name in names if (kind, name) in before), None)
        if a and a.name != b.name:
            found.append(Difference("renamed", b.name, b.space, "", a.name, b.name))
        for key in _ABOUT if a else ():
            if getattr(a, key) != getattr(b, key):
                sides = (f"{key} {getattr(side, key)!r}" for side in (a, b))
                found.append(Difference("changed", b.name, b.space, "", *sides))
        found += _place_differences(old, new, a or replace(b, places=()), b)
    for a in before.values():
        found += _place_differences(old, new, a, replace(a, places=()))
    return found


def _change(a: Place | None, b: Place | None) -> str:
    if a is None or b is None:
        return "removed" if b is None else "added"
    return "changed" if spot_text(a) == spot_text(b) else "moved"


def _place_differences(old: Database, new: Database, a: Field, b: Field) -> Iterator[Difference]:
    if a.places == b.places:
        return
    pairs: dict[tuple[str, str, str], set[str]] = {}
    shared = old.chips.everywhere & new.chips.everywhere
    for chip in sorted(old.chips.everywhere | new.chips.everywhere):
        # A place that holds everywhere has not changed just because a chip was added.
        sides = [
            [p for p in side.places if chip in p.chips or (chip not in shared and shared <= p.chips)] for side in (a, b)
        ]
        for row in _on_one_chip(*sides):
            pairs.setdefault(row, set()).add(chip)
    for (change, was, now), chips in pairs.items():
        chosen: ChipSet = frozenset(chips)
        yield Difference(
            change, b.name, b.space, (new if chosen <= new.chips.everywhere else old).chips.describe(chosen), was, now
        )


def _on_one_chip(before: list[Place], after: list[Place]) -> Iterator[tuple[str, str, str]]:
    a, b = (next((p for p in side if p.status != "rejected"), None) for side in (before, after))
    was, now = ({spot_text(p): p for p in side if p.status == "rejected"} for side in (before, after))
    for position in sorted(now.keys() - was.keys()):
        turned = a is not None and spot_text(a) == position
        yield "rejected", _text(a) if turned else "", f"{position} rejected: {now[position].note}"
        a = None if turned else a
    for position in sorted(was.keys() - now.keys()):
        yield "removed", f"{position} rejected: {was[position].note}", ""
    if _text(a) != _text(b):
        yield _change(a, b), _text(a), _text(b)
    elif a and b:
        for key in ("sources", "basis", "note", "default"):
            if getattr(a, key) != getattr(b, key):
                yield "changed", f"{key} {getattr(a, key)!r}", f"{key} {getattr(b, key)!r}"


def _text(place: Place | None) -> str:
    return " ".join(filter(None, (spot_text(place), reading_text(place), place.status))) if place else ""


def _device_text(db: Database, device: Device) -> str:
    copies = (
        f"{copy.name} at {copy.offset if copy.base is None else copy.base:#x} on {db.chips.describe(copy.chips)}"
        for copy in device.instances
    )
    return ", ".join((*([] if device.size == UNBOUNDED else [f"size {device.size:#x}"]), *device.regions, *copies))


def _other_texts(db: Database) -> dict[str, str]:
    texts = {f"device {name}": _device_text(db, device) or name for name, device in db.devices.items()}
    for name, block in db.blocks.items():
        spans = (f"{span.addr:#x}+{span.size:#x} on {db.chips.describe(span.chips)}" for span in block.spans)
        texts[f"block {name}"] = ", ".join((f"in {block.space}", *spans))
    for kind in ("generation", "soc", "structure", "queue", "source", "applies", "naming"):
        for name, stack in db.stacks.get(kind, {}).items():
            texts[f"{kind} {name}"] = ", ".join(f"{k} {v}" for entry in stack for k, v in entry.table.items()) or name
    return texts


def _other_differences(old: Database, new: Database) -> Iterator[Difference]:
    before, after = _other_texts(old), _other_texts(new)
    for name in before | after:
        if before.get(name) != after.get(name):
            change = "added" if name not in before else "removed" if name not in after else "changed"
            yield Difference(change, name, "", "", before.get(name, ""), after.get(name, ""))
