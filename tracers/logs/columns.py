"""Recognising a table's columns by their names."""

from collections.abc import Sequence
from typing import NamedTuple

from tracers.logs.cells import TIME_UNITS

__all__ = ["NUMBER_ROLES", "TEXT_ROLES", "Heading", "describes_accesses", "recognise_columns"]

NUMBER_ROLES = ("addr", "offset", "value", "pc")
TEXT_ROLES = ("device", "name", "queue", "note")

# Best first: where a table has two, the other is left out.
_NAMES = {
    "kind": "kind op operation rw r_w read_write access access_type dir direction action type event_type event",
    "is_write": "is_write write",
    "addr": "addr address phys_addr physical_address phys physical paddr pa mmio_addr reg_addr register_address",
    "offset": "offset off reg_offset register_offset",
    "value": "value val data",
    "width": "width size len length access_size access_width",
    "device": "device dev region block peripheral",
    "name": "name register reg register_name reg_name",
    "cpu": "cpu core cpu_id",
    "pc": "pc",
    "time": "time timestamp ts t",
    "queue": "queue",
    "note": "note notes comment comments remark remarks",
}
_RANKS = {name: (role, rank) for role, names in _NAMES.items() for rank, name in enumerate(names.split())}
_BASES = {"hex": 16, "hexadecimal": 16, "0x": 16, "dec": 10, "decimal": 10}
_WIDTH_UNITS = {"bit": "bit", "bits": "bit", "byte": "byte", "bytes": "byte"}


class Heading(NamedTuple):
    """Where a column is, and what its name says of its cells. `twice` means that another has the same name."""

    at: int
    key: str
    base: int | None = None
    unit: str | None = None
    twice: bool = False


def recognise_columns(keys: Sequence[str]) -> dict[str, Heading]:
    """The best column for each role."""
    best: dict[str, tuple[int, Heading]] = {}
    for at, key in enumerate(keys):
        stem, _, last = key.rpartition("_")
        stem = stem.removesuffix("_in")
        column = Heading(at, key)
        if key in _RANKS:
            role, rank = _RANKS[key]
        elif last in _BASES and stem in _RANKS:
            (role, rank), column = _RANKS[stem], Heading(at, key, base=_BASES[last])
        elif last in _WIDTH_UNITS and _RANKS.get(stem or "length", ("",))[0] == "width":
            role, rank, column = "width", -1 if stem else 9, Heading(at, key, unit=_WIDTH_UNITS[last])
        elif last in TIME_UNITS and _RANKS.get(stem or "t", ("",))[0] == "time":
            role, rank, column = "time", -1, Heading(at, key, unit=last)
        else:
            continue
        if role not in best or rank < best[role][0]:
            best[role] = rank, column
        elif best[role][1].key == key:
            best[role] = rank, column._replace(twice=True)
    return {role: column for role, (_, column) in best.items()}


def describes_accesses(keys: Sequence[str]) -> bool:
    """Whether these columns give a value and where it went."""
    roles = recognise_columns(keys).keys()
    return "value" in roles and bool(roles & {"addr", "offset"} or ("name" in roles and "kind" in roles))
