"""Naming a batch of events: each distinct place is resolved once, and the rest is NumPy."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from captures.arrays import Mask, Numbers, distinct_rows, factorize, rows_by_key, text_codes, to_numpy
from captures.events import KINDS
from decoders.columns import decode_column, field_words
from decoders.mmio.address_map import AddressMap, Target
from register_db import Layout, Placed

__all__ = [
    "NAMING_COLUMNS",
    "READ",
    "WRITE",
    "Located",
    "Locator",
    "Pooled",
    "field_column",
    "kind_codes",
    "raw_places",
]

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


class Pooled(NamedTuple):
    """As `Located`, but a device's places without a name share one target. Row i is at `offsets[i]`."""

    codes: Numbers
    targets: list[Target]
    offsets: Numbers


class _Places(NamedTuple):
    """Distinct places as columns. Texts are codes."""

    addr: Numbers
    has_addr: Mask
    offset: Numbers
    has_offset: Mask
    region: Numbers
    name: Numbers


def kind_codes(batch: pa.RecordBatch) -> Numbers:
    """Each event's position in `KINDS`; a kind that isn't there gets the position after the last."""
    codes, names = text_codes(batch["kind"])
    return np.array([KINDS.index(name) if name in KINDS else len(KINDS) for name in names], np.int8)[codes]


def raw_places(batch: pa.RecordBatch) -> tuple[Numbers, list[RawPlace]]:
    """Number the distinct places that a batch's accesses go to. Other events get -1."""
    codes, places, regions, names = _distinct_places(batch)
    return codes, _listed(places, regions, names)


def _listed(places: _Places, regions: list[Any], names: list[Any]) -> list[RawPlace]:
    return [_raw_place(place, regions, names) for place in zip(*(column.tolist() for column in places), strict=True)]


def _raw_place(place: Sequence[Any], regions: list[Any], names: list[Any]) -> RawPlace:
    addr, has_addr, offset, has_offset, region, name = place
    return regions[region], addr if has_addr else None, offset if has_offset else None, names[name]


def _distinct_places(batch: pa.RecordBatch) -> tuple[Numbers, _Places, list[Any], list[Any]]:
    is_access = kind_codes(batch) <= WRITE
    rows = slice(None) if is_access.all() else np.flatnonzero(is_access)
    addr, has_addr = (part[rows] for part in to_numpy(batch["addr"]))
    offset, has_offset = (part[rows] for part in to_numpy(batch["offset"]))
    (region, regions), (name, names) = text_codes(batch["device"]), text_codes(batch["name"])
    parts = [addr, has_addr, offset, has_offset, region[rows], name[rows]]
    codes, sample = distinct_rows(parts)
    if not isinstance(rows, slice):
        codes, of_accesses = np.full(len(batch), -1, np.int32), codes
        codes[rows] = of_accesses
    return codes, _Places(*(part[sample] for part in parts)), regions, names


class Locator:
    """Finds the targets of the accesses in batches that have `NAMING_COLUMNS`."""

    def __init__(self, address_map: AddressMap) -> None:
        self.address_map = address_map
        self._known: dict[RawPlace, Target] = {}
        self._pools: dict[tuple[str, str, str], Target] = {}
        self._room = lru_cache(_CACHED_PLACES)(address_map.room)

    def __call__(self, batch: pa.RecordBatch) -> Located:
        codes, places = raw_places(batch)
        return Located(*_part_writes(batch, codes, list(map(self._target, places))))

    def _target(self, place: RawPlace) -> Target:
        if len(self._known) > _CACHED_PLACES:
            self._known = {}
        return self._known.get(place) or self._known.setdefault(place, self.address_map.locate(*place))

    def pooled(self, batch: pa.RecordBatch, fewest: int = 0) -> Pooled:
        """Locate unnamed places a stretch at a time: a framebuffer has millions. All batches share the pools.

        A batch with under `fewest` places gets no pools, which is quicker where most have names.
        """
        codes, places, regions, names = _distinct_places(batch)
        if len(places.addr) < fewest:
            exact = list(map(self._target, _listed(places, regions, names)))
            at = np.array([target.offset or 0 for target in exact] + [0], np.uint64)
            return Pooled(*_part_writes(batch, codes, exact), at.take(codes))
        along = np.where(places.has_addr, places.addr, places.offset)
        # Places can share a stretch if they differ only in how far along they are.
        shift = np.where(places.has_addr & places.has_offset, places.addr - places.offset, np.uint64(0))
        alike = (shift, places.has_addr, places.has_offset, places.region, places.name)
        order = np.lexsort((along, *alike))
        along, changes = along[order], np.any([np.diff(column[order]) != 0 for column in alike], axis=0)
        numbers, offsets = np.full(len(order) + 1, -1, np.int32), np.zeros(len(order) + 1, np.uint64)
        targets: dict[Target, int] = {}
        start = 0
        for end in (*(np.flatnonzero(changes) + 1).tolist(), len(order)):
            while start < end:
                place = _raw_place([column[order[start]].item() for column in places], regions, names)
                target, stop = self._target(place), start + 1
                first = np.uint64(target.offset or 0)
                if place[3] is None and (room := self._room(*place[:3])):
                    last = np.uint64(min(int(along[start]) + room, 1 << 64) - 1)
                    target, stop = self._pool(target), start + int(np.searchsorted(along[start:end], last, "right"))
                numbers[order[start:stop]] = targets.setdefault(target, len(targets))
                offsets[order[start:stop]] = along[start:stop] - along[start] + first
                start = stop
        return Pooled(*_part_writes(batch, numbers.take(codes), list(targets)), offsets.take(codes))

    def _pool(self, target: Target) -> Target:
        key = target.device, target.space, target.label.removesuffix(f"{target.offset:#x}")
        return self._pools.setdefault(key, Target(*key[:2], None, key[2], None, target.layout, is_pooled=True))


def _part_writes(batch: pa.RecordBatch, codes: Numbers, targets: list[Target]) -> tuple[Numbers, list[Target]]:
    """Give writes their own targets, where those differ. Every target that is returned has a row."""
    if not any(target.written for target in targets):
        return codes, targets
    rows = np.flatnonzero(codes >= 0)
    is_apart = np.array([target.written is not None for target in targets])[codes[rows]]
    parted = np.full(len(codes), -1, np.int32)
    parted[rows], keys = factorize(2 * codes[rows].astype(np.int64) + (is_apart & (kind_codes(batch)[rows] == WRITE)))
    return parted, [targets[key >> 1].of_kind("write" if key & 1 else "read") for key in keys.tolist()]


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
