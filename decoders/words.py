"""One word as its fields and its leftover bits."""

from __future__ import annotations

from collections.abc import Iterator

from register_db import Placed
from register_db.model.definitions import bits_text

__all__ = ["bit_runs", "short_name", "unknown_name"]


def bit_runs(mask: int) -> Iterator[tuple[int, int]]:
    """The lowest bit and the width of each run of set bits, lowest first."""
    while mask:
        lsb = (mask & -mask).bit_length() - 1
        above = (mask >> lsb) + 1
        width = (above & -above).bit_length() - 1
        yield lsb, width
        mask &= -1 << (lsb + width)


def unknown_name(space: str, addr: int, lsb: int, width: int) -> str:
    """What to call bits that have no name, such as `task+0x4c[21]`."""
    return f"{space}+{addr:#x}[{bits_text(lsb, width)}]"


def short_name(placed: Placed) -> str:
    """A field's name without its block, and with `?` if it is only a hypothesis."""
    return placed.name.partition(".")[2] + ("?" if placed.place.status == "hypothesis" else "")
