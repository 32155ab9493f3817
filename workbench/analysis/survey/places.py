"""From what a capture says of each access to one row a register, with one device for each BAR."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from captures.arrays import Numbers, coded_text, distinct_rows, text_codes, to_arrow, to_numpy
from captures.store import GROUP_ROWS
from decoders.mmio.accesses import Locator
from decoders.mmio.pci import Mapping

__all__ = ["RawPlaces", "merged"]

_Context = tuple[str | None, str | None, bool, bool, int]
"""Region, register name, whether there is an address, whether there is an offset, and the one less the other."""


class RawPlaces:
    """The places of one run's accesses, as two numbers each, until all have been read."""

    def __init__(self, most: int) -> None:
        self._where, self._context, self._end = np.empty(most, np.uint64), np.empty(most, np.int32), 0
        self._contexts: dict[_Context, int] = {}

    @property
    def regions(self) -> set[str]:
        """The regions that have been accessed."""
        return {context[0] for context in self._contexts if context[0] is not None}

    def add(self, batch: pa.RecordBatch, rows: Numbers | slice) -> None:
        """Take in some rows of a batch."""
        addr, has_addr = (part[rows] for part in to_numpy(batch["addr"]))
        offset, has_offset = (part[rows] for part in to_numpy(batch["offset"]))
        (region, regions), (name, names) = text_codes(batch["device"]), text_codes(batch["name"])
        parts = [region[rows], name[rows], has_addr, has_offset, (addr - offset) * (has_addr & has_offset)]
        codes, sample = distinct_rows(parts)
        found = (
            (regions[r], names[n], *rest) for r, n, *rest in zip(*(p[sample].tolist() for p in parts), strict=True)
        )
        numbers = np.array([self._contexts.setdefault(context, len(self._contexts)) for context in found], np.int32)
        part = slice(self._end, self._end + len(codes))
        self._where[part], self._context[part] = np.where(has_addr, addr, offset), numbers.take(codes)
        self._end = part.stop

    def resolve(self, locate: Locator, bars: Sequence[Mapping]) -> tuple[Numbers, pa.Table]:
        """The row of each access in a table of places, where one register may still have several rows."""
        codes, sample = distinct_rows([self._where[: self._end], self._context[: self._end]])
        where, context = self._where[sample], self._context[sample]
        del self._where, self._context
        regions, names, *rest = list(zip(*self._contexts, strict=True)) or [()] * 5
        has_addr, has_offset, base = (
            np.array(r, t)[context] for r, t in zip(rest, (bool, bool, np.uint64), strict=True)
        )
        raw = pa.RecordBatch.from_pydict(
            {
                "kind": coded_text(np.zeros(len(where), np.int32), ["read"]),
                "device": coded_text(context, regions),
                "addr": to_arrow(where, has_addr),
                "offset": to_arrow(where - base, has_offset),
                "name": coded_text(context, names),
            }
        )
        pieces = [_named(locate, raw.slice(start, GROUP_ROWS)) for start in range(0, len(raw) or 1, GROUP_ROWS)]
        return codes, _by_device(pa.Table.from_batches(pieces).unify_dictionaries().combine_chunks(), raw, bars)


def _named(locate: Locator, raw: pa.RecordBatch) -> pa.RecordBatch:
    codes, targets, offsets = locate.pooled(raw)
    has_offset = np.array([target.is_pooled or target.offset is not None for target in targets], np.bool_)
    offset = to_arrow(offsets, has_offset.take(codes))
    names = [t.label if t.register or not known else None for t, known in zip(targets, has_offset, strict=True)]
    logged, logged_names = text_codes(raw["name"])
    is_named = np.array([name is not None for name in names], np.bool_).take(codes)
    columns = {
        "device": coded_text(codes, [target.device for target in targets]),
        "addr": raw["addr"],
        "offset": offset,
        "register": coded_text(np.where(is_named, codes, len(names) + logged), names + logged_names),
        "space": coded_text(codes, [target.space for target in targets]),
        "space_offset": offset,
    }
    return pa.RecordBatch.from_pydict(columns)


def _column(table: pa.Table, name: str) -> pa.Array:
    return table[name].combine_chunks()


def _by_device(table: pa.Table, raw: pa.RecordBatch, bars: Sequence[Mapping]) -> pa.Table:
    """Join the regions of one BAR, and part the copies of a device that a log calls by one name."""
    (device, devices), (region, regions) = text_codes(_column(table, "device")), text_codes(raw["device"])
    (addr, has_addr), (offset, has_offset) = to_numpy(raw["addr"]), to_numpy(_column(table, "offset"))
    device, offset = device.copy(), offset.copy()
    in_bar = np.zeros(len(device), np.bool_)
    for bar in bars:
        inside = np.array([name in bar.regions for name in regions])[region] & (addr - np.uint64(bar.base) < bar.size)
        is_renamed = np.array([name not in bar.regions for name in devices])[device]
        moved = inside & has_addr & ~(is_renamed & (offset == addr - np.uint64(bar.base)) & ("#" not in bar.name))
        device[moved], offset[moved] = len(devices), addr[moved] - np.uint64(bar.base)
        devices.append(bar.name)
        in_bar |= inside
    loose = np.flatnonzero(has_addr & has_offset & ~in_bar)
    bases = addr[loose] - offset[loose]
    copy, sample = distinct_rows([device[loose], bases])
    owners = device[loose[sample]]
    is_twin = np.bincount(owners, minlength=1)[owners] > 1
    names = [f"{devices[owner]}@{base:#x}" for owner, base in zip(owners.tolist(), bases[sample].tolist(), strict=True)]
    device[loose] = np.where(is_twin[copy], len(devices) + copy, device[loose])
    table = table.set_column(0, "device", coded_text(device, devices + names))
    return table.set_column(2, "offset", to_arrow(offset, has_offset)).append_column("in_bar", to_arrow(in_bar))


def merged(tables: Sequence[pa.Table]) -> tuple[Numbers, pa.Table]:
    """One row a register, in order of device and offset, and where each row of the tables went."""
    table = pa.concat_tables(tables).unify_dictionaries().combine_chunks()
    (device, devices), (offset, has_offset) = text_codes(_column(table, "device")), to_numpy(_column(table, "offset"))
    name = np.where(has_offset, -1, text_codes(_column(table, "register"))[0])
    names = sorted(devices[code] for code in np.unique(device).tolist())
    numbers = {text: number for number, text in enumerate(names)}
    device = np.array([numbers.get(text, -1) for text in devices], np.int32)[device]
    order = np.lexsort((offset, name, device))
    is_first = np.ones(len(order), np.bool_)
    is_first[1:] = (np.diff(device[order]) != 0) | (np.diff(name[order]) != 0) | (np.diff(offset[order]) != 0)
    rows = np.empty(len(order), np.int32)
    rows[order] = np.cumsum(is_first) - 1
    table = table.take(to_arrow(order[is_first]))
    return rows, table.set_column(0, "device", coded_text(device[order[is_first]], names))
