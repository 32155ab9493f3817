"""Naming a batch of events: each distinct place is resolved once, and the rest is NumPy."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from captures.arrays import Mask, Numbers, factorize, rows_by_key, text_codes, to_numpy
from captures.events import KINDS
from decoders.columns import decode_column, field_words
from decoders.mmio.address_map import AddressMap, Target
from register_db import Layout, Placed

__all__ = ["NAMING_COLUMNS", "READ", "WRITE", "Located", "Locator", "field_column", "kind_codes", "raw_places"]

NAMING_COLUMNS = ("kind", "device", "addr", "offset", "name")
READ, WRITE = KINDS.index("read"), KINDS.index("write")

_CACHED_PLACES = 200_000

RawPlace = tuple[str | None, int | None, int | None, str | None]
"""What a capture says of an access: region, address, offset and register name."""


class Located(NamedTuple):
    """Row i of a batch is an access to `targets[codes[i]]`, or no access where its code is -1."""

    codes: Numbers
    targets: list[Target]

    def by_target(self, widths: Numbers) -> Iterator[tuple[Target, int, Numbers]]:
        """The rows of each target and access width (0 if not given), in order."""
        rows = np.flatnonzero(self.codes >= 0)
        keys = self.codes[rows].astype(np.int64) << 8 | widths[rows]
        for same in rows_by_key(rows, keys):
            yield self.targets[self.codes[same[0]]], int(widths[same[0]]), same


def kind_codes(batch: pa.RecordBatch) -> Numbers:
    """Each event's position in `KINDS`; a kind that isn't there gets the position after the last."""
    codes, names = text_codes(batch["kind"])
    return np.array([KINDS.index(name) if name in KINDS else len(KINDS) for name in names], np.int8)[codes]


def raw_places(batch: pa.RecordBatch) -> tuple[Numbers, list[RawPlace]]:
    """Number the distinct places that a batch's accesses go to. Other events get -1."""
    is_access = kind_codes(batch) <= WRITE
    if not is_access.all():
        rows = np.flatnonzero(is_access)
        codes = np.full(len(batch), -1, np.int32)
        codes[rows], places = _distinct(batch, rows)
        return codes, places
    return _distinct(batch, slice(None))


def _distinct(batch: pa.RecordBatch, rows: Numbers | slice) -> tuple[Numbers, list[RawPlace]]:
    addr, has_addr = (part[rows] for part in to_numpy(batch["addr"]))
    offset, has_offset = (part[rows] for part in to_numpy(batch["offset"]))
    (region, regions), (name, names) = text_codes(batch["device"]), text_codes(batch["name"])
    parts = [addr, has_addr, offset, has_offset, region[rows], name[rows]]
    codes, distinct = factorize(addr if has_addr.all() else addr ^ offset)
    sample = np.empty(len(distinct), np.int64)
    sample[codes] = np.arange(len(codes))
    # The address nearly always decides the rest, so a column is only mixed in when it tells more.
    for part in parts:
        if not np.array_equal(part[sample].take(codes), part):
            finer, kinds = factorize(part.astype(np.uint64))
            codes, distinct = factorize(codes.astype(np.int64) * len(kinds) + finer)
            sample = np.empty(len(distinct), np.int64)
            sample[codes] = np.arange(len(codes))
    picked = zip(*(part[sample].tolist() for part in parts), strict=True)
    return codes, [
        (regions[r], a if has_a else None, o if has_o else None, names[n]) for a, has_a, o, has_o, r, n in picked
    ]


class Locator:
    """Finds the targets of the accesses in batches that have `NAMING_COLUMNS`."""

    def __init__(self, address_map: AddressMap) -> None:
        self.address_map = address_map
        self._known: dict[RawPlace, Target] = {}

    def __call__(self, batch: pa.RecordBatch) -> Located:
        codes, places = raw_places(batch)
        if len(self._known) > _CACHED_PLACES:
            self._known = {}
        known = self._known
        return Located(
            codes, [known.get(place) or known.setdefault(place, self.address_map.locate(*place)) for place in places]
        )


def field_column(name: str, located: Located, batch: pa.RecordBatch) -> pa.Array | None:
    """A device field's natural value in each access that covers it, or None if none does. Needs `value` and `width`.

    An array's name without an index matches all its elements.
    """
    stem, bracket, index = name.partition("[")
    offsets = {layout: _offsets_near(layout, stem) for layout in {t.layout for t in located.targets} if layout}
    is_near = np.array([t.layout is not None and t.offset in offsets[t.layout] for t in located.targets] + [False])
    near = Located(np.where(is_near.take(located.codes), located.codes, -1), located.targets)
    values, has_value = to_numpy(batch["value"])
    words = np.zeros(len(values), np.uint64)
    present: Mask = np.zeros(len(values), np.bool_)
    found: Placed | None = None
    for target, width, rows in near.by_target(to_numpy(batch["width"])[0]):
        for field in target.fields(width):
            placed = field.placed
            if stem in (placed.field.name, *placed.field.aliases) and (
                not bracket or (placed.name.partition("[")[2] + "[").startswith(index + "[")
            ):
                found = placed
                words[rows] = field_words(field, values[rows])
                present[rows] = True
    return None if found is None else decode_column(found, words, present & has_value)


@lru_cache(maxsize=256)
def _offsets_near(layout: Layout, name: str) -> frozenset[int]:
    """The offsets from which an access of up to 8 bytes can reach a field."""
    places = (placed for placed in layout.fields.values() if name in (placed.field.name, *placed.field.aliases))
    return frozenset(offset for placed in places for offset in range(placed.addr - 7, placed.addr + 8))
