"""What differs between two chips' layouts, as opposed to their values, and what can't be matched for lack of a name."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from decoders.words import bit_runs
from register_db import Chip, Database, Placed
from register_db.model.definitions import DESCRIPTOR_SPACES
from workbench.analysis.diffing.ane.task_items import same_generation
from workbench.analysis.diffing.places import Place
from workbench.core.run import RunData

__all__ = ["Moved", "Unmatched", "layout_changes", "unmatched_bits"]


class Moved(NamedTuple):
    """A field that moved, appeared or went. Arrays count once. `written` says whether either run has a value for it."""

    change: str
    name: str
    space: str
    addr_a: int | None
    bits_a: str | None
    addr_b: int | None
    bits_b: str | None
    written: bool


class Unmatched(NamedTuple):
    """Set bits with no name, in run `a` or `b`, which nothing ties to the other generation."""

    run: str
    space: str
    addr: int
    lsb: int
    width: int
    seen: int
    """In how many tasks or accesses."""


def _elements(db: Database, space: str, chip: Chip) -> dict[str, list[Placed]]:
    found: dict[str, list[Placed]] = {}
    for placed in db.layout(space, chip).fields.values():
        found.setdefault(placed.field.name, []).append(placed)
    return found


def _place(elements: list[Placed]) -> tuple[int | None, str | None]:
    return (elements[0].addr, elements[0].place.bits) if elements else (None, None)


def layout_changes(a: RunData, b: RunData, touched: dict[str, tuple[set[int], set[int]]]) -> Iterator[Moved]:
    """The fields whose places differ, in the descriptors and in the devices' spaces with their accessed offsets."""
    spaces = dict(touched)
    if len(a.task_set) and len(b.task_set):
        written = {
            space: (set(a.task_set.addresses(space)), set(b.task_set.addresses(space))) for space in DESCRIPTOR_SPACES
        }
        spaces = written | spaces
    for space, (seen_a, seen_b) in spaces.items():
        in_a, in_b = _elements(a.db, space, a.chip), _elements(b.db, space, b.chip)
        for name in {**in_a, **in_b}:
            first, second = in_a.get(name, []), in_b.get(name, [])
            if [(p.addr, p.place.bits) for p in first] != [(p.addr, p.place.bits) for p in second]:
                is_written = any(p.addr in seen_a for p in first) or any(p.addr in seen_b for p in second)
                change = "appeared" if not first else "went" if not second else "moved"
                yield Moved(change, name, space, *_place(first), *_place(second), is_written)


def _unnamed_in_tasks(run: RunData) -> Iterator[tuple[str, int, int, int, int]]:
    for space in DESCRIPTOR_SPACES:
        layout = run.db.layout(space, run.chip)
        for addr in sorted(run.task_set.addresses(space)):
            words = run.task_set.column(space, addr)[0]
            for lsb, width in bit_runs(int(np.bitwise_or.reduce(words)) & ~layout.named_mask(addr)):
                yield space, addr, lsb, width, int(np.count_nonzero(words & np.uint32((1 << width) - 1 << lsb)))


def _unnamed_in_registers(
    run: RunData, registers: set[tuple[str, int | None]]
) -> Iterator[tuple[str, int, int, int, int]]:
    from workbench.analysis.unknowns.unnamed_bits import unknown_runs  # two programs are compared without Arrow

    for row in unknown_runs(run).to_pylist():
        if (row["space"], row["addr"]) in registers:
            yield row["space"], row["addr"], row["lsb"], row["width"], row["count"]


def unmatched_bits(a: RunData, b: RunData, rearranged_registers: Sequence[Place]) -> Iterator[Unmatched]:
    """The unknown bits of descriptors of two generations, and of registers that the two chips lay out differently."""
    for side, run in enumerate((a, b)):
        found = [] if same_generation(a, b) else list(_unnamed_in_tasks(run))
        if registers := {(place.targets[side].space, place.targets[side].offset) for place in rearranged_registers}:
            found += _unnamed_in_registers(run, registers)
        yield from (Unmatched("ab"[side], *each) for each in found)
