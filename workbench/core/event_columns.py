"""The columns of decoded events, each made from a batch of raw events only when it is asked for."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa

from captures.arrays import Numbers, coded_text, hex_texts, text_codes, to_arrow, to_numpy, to_text
from captures.lazy import pc
from captures.schema import SCHEMA, TEXT
from captures.store import Capture
from decoders.columns import decode_column
from decoders.mmio.accesses import NAMING_COLUMNS, Located, Locator, Pooled, field_column
from workbench.core.field_names import device_spaces, elements_named

__all__ = ["EVENT_COLUMNS", "EVENT_TYPES", "HEX_COLUMNS", "STORED", "EventColumns", "event_times", "raw_columns"]

EVENT_COLUMNS = (
    *("seq", "time_ns", "kind", "cpu", "pc", "device", "addr", "width", "value", "register"),
    *("offset", "status", "name", "queue", "link", "flags", "line", "note"),
)
"""The columns of `events()` unless others are asked for."""

EVENT_TYPES: dict[str, pa.DataType] = {
    name: SCHEMA.field(name).type if name in SCHEMA.names else TEXT
    for name in (*EVENT_COLUMNS, "space", "block", "same_as", "attrs", "data")
}
HEX_COLUMNS = ("pc", "addr", "offset", "value", "tag")
"""The columns of any table that people read in hex."""
STORED = frozenset(SCHEMA.names) - {"device", "offset"}
"""The columns that decoding leaves as they are."""

_MANY_PLACES = 2_048


def raw_columns(names: Iterable[str]) -> list[str]:
    """The columns of a capture that some columns of events are made from."""
    needed: list[str] = []
    for name in names:
        needed += [name] if name in STORED else NAMING_COLUMNS
        needed += [] if name in EVENT_TYPES else ["width", "value"]
    return list(dict.fromkeys(needed))


def event_times(capture: Capture, seqs: Numbers) -> pa.Array:
    """The times of some events; -1 stands for no event."""
    times, known = np.zeros(len(seqs), np.int64), np.zeros(len(seqs), np.bool_)
    order = np.argsort(seqs, kind="stable")
    edges = np.searchsorted(seqs[order], capture.group_starts)
    for group in np.flatnonzero(np.diff(edges)).tolist():
        rows = order[edges[group] : edges[group + 1]]
        values, valid = to_numpy(capture.read_group(group, ["time_ns"])["time_ns"])
        inside = seqs[rows] - capture.group_starts[group]
        times[rows], known[rows] = values[inside], valid[inside]
    return to_arrow(times, known)


def _labels(located: Pooled) -> pa.Array:
    """The register of each access, where many have only a device and an offset."""
    codes, targets, offsets = located
    is_pooled = np.array([target.is_pooled for target in targets] + [False]).take(codes)
    stems = to_text([target.label for target in targets]).take(to_arrow(codes, codes >= 0))
    nothing = to_text([""])[0]
    ends = pc.if_else(to_arrow(is_pooled), hex_texts(offsets), nothing)
    return pc.binary_join_element_wise(stems, ends, nothing).dictionary_encode()


class EventColumns:
    """A batch of raw events, from which `events[name]` gives a column, a device's field or a register."""

    def __init__(self, locate: Locator, batch: pa.RecordBatch) -> None:
        self._locate = locate
        self.batch = batch

    @cached_property
    def _located(self) -> Pooled:
        return self._locate.pooled(self.batch, _MANY_PLACES)

    def select(self, names: Sequence[str]) -> pa.RecordBatch:
        """Some columns as a batch."""
        return pa.RecordBatch.from_arrays([self[name] for name in names], names=list(names))

    def __getitem__(self, name: str) -> pa.Array:
        if name in STORED:
            return self.batch[name]
        codes, targets, offsets = self._located
        if name == "device":
            regions, names = text_codes(self.batch["device"])
            return coded_text(np.where(codes >= 0, codes, len(targets) + regions), [t.device for t in targets] + names)
        if name == "offset":
            has_offset = [target.is_pooled or target.offset is not None for target in targets]
            return to_arrow(offsets, np.array([*has_offset, False]).take(codes))
        if name == "register" and any(target.is_pooled for target in targets):
            return _labels(self._located)
        if name in EVENT_TYPES:
            return coded_text(codes, [getattr(target, "label" if name == "register" else name) for target in targets])
        return self._field(name)

    def _field(self, name: str) -> pa.Array:
        db, rows = self._locate.address_map.db, len(self.batch)
        found = elements_named(db, self._locate.address_map.chip, name, device_spaces(db))
        if not found:
            return pa.nulls(rows)
        if found[0].field.name in db.fields:
            column = field_column(name, Located(*self._located[:2]), self.batch)
            absent = np.zeros(rows, np.uint64), np.zeros(rows, np.bool_)
            return decode_column(found[0], *absent) if column is None else column
        codes, targets, _ = self._located
        labels = {placed.name for placed in found}
        values, has_value = to_numpy(self.batch["value"])
        return to_arrow(values, has_value & np.array([t.label in labels for t in targets] + [False]).take(codes))
