"""`[naming]` entries: what other projects call some words and bits, and where a word lies in a stored task."""

from typing import NamedTuple

from register_db.errors import DatabaseError
from register_db.files.entries import Entry
from register_db.loading.builder import MAX_ELEMENTS, Builder, parse_bits
from register_db.loading.stacks import merged
from register_db.model.chips import ChipSet
from register_db.model.definitions import DESCRIPTOR_SPACES, TASK

__all__ = ["OtherName", "read_namings"]


class OtherName(NamedTuple):
    """Someone else's name for some bits of some words in a row. One with only an `offset` has no name."""

    name: str
    chips: ChipSet
    space: str
    addr: int
    words: int
    lsb: int
    width: int
    sources: tuple[str, ...]
    offset: int | None = None
    """Where the first word lies in a stored task."""


def read_namings(built: Builder) -> tuple[list[OtherName], list[DatabaseError]]:
    """Every name, and the faults of the entries that were left out."""
    names, faults = [], []
    for stack in built.stacks.get("naming", {}).values():
        try:
            names += _names_in(built, merged(stack))
        except DatabaseError as fault:
            faults.append(fault if fault.entry else stack[-1].fail(fault.cause))
    return names, faults


def _names_in(built: Builder, entry: Entry) -> list[OtherName]:
    entry.allow(("chips", "space", "sources", "at"))
    chips, sources = built.chips.select(entry.get("chips", str)), built.credits(entry)
    space, names = entry.choice("space", (*DESCRIPTOR_SPACES, *built.devices, *built.structures), TASK), []
    for line in entry.places():
        line.allow(("addr", "count", "name", "fields", "offset"))
        offset = line.number("offset") if "offset" in line.table else None
        name = line.need("name", str) if offset is None else line.get("name", str, default="")
        if (count := line.number("count", least=1, default=1)) > MAX_ELEMENTS:
            raise line.fail(f"an array may have {MAX_ELEMENTS} elements, not {count}")
        names.append(word := OtherName(name, chips, space, line.number("addr"), count, 0, 32, sources, offset))
        for part, bits in line.get("fields", dict, default={}).items():
            lsb, width = parse_bits(str(bits))
            names.append(word._replace(name=f"{name}.{part}", lsb=lsb, width=width, offset=None))
    return names
