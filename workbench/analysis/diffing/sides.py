"""Reading runs as columns of place and value, with one numbering of the places for all of them."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from captures.arrays import Mask, Numbers, factorize, rows_by_key, text_codes, to_arrow, to_numpy
from captures.events import KINDS, TASKS
from decoders.mmio.accesses import NAMING_COLUMNS, kind_codes
from workbench.analysis.diffing.inputs import seq_range
from workbench.analysis.diffing.numbering import Numbering
from workbench.analysis.diffing.options import Options
from workbench.analysis.diffing.payloads import Payloads
from workbench.analysis.diffing.places import Places
from workbench.analysis.diffing.selection import Where
from workbench.core.run import RunData
from workbench.where.filters import EventFilter, MessageFilter, TaskFilter

__all__ = ["Side", "SideReader", "read_sides"]

_COLUMNS = (*NAMING_COLUMNS, "width", "value", "queue")
_TASK_SNAPSHOTS = (TASKS, "first_task")


@dataclass
class Side:
    """One run's events, stream by stream."""

    run: RunData
    seq: Numbers
    place: Numbers
    value: Numbers
    payloads: Payloads
    key: Numbers = field(init=False)
    """What is compared of each value."""


def _number_rows(run: RunData, side: int, batch: pa.RecordBatch, values: Numbers, numbering: Numbering) -> Numbers:
    """Each row's place, or -1 for a task snapshot, which is compared as tasks. Lines get their `values` here."""
    kinds, widths = kind_codes(batch).astype(np.int64), to_numpy(batch["width"])[0]
    located, targets, offsets = run.locate.pooled(batch)
    codes, distinct = factorize((located.astype(np.int64) << 11 | kinds << 8 | widths) | np.where(located < 0, -1, 0))
    known = [
        -1 if key < 0 else numbering.access(side, KINDS[key >> 8 & 7], targets[key >> 11], key & 255)
        for key in distinct.tolist()
    ]
    places: Numbers = np.array(known, np.int32)[codes]
    rows = np.flatnonzero(np.array([key >= 0 and targets[key >> 11].is_pooled for key in distinct.tolist()])[codes])
    for same in rows_by_key(rows, codes[rows].astype(np.min_scalar_type(len(distinct)))):
        at, found = factorize(offsets[same])
        places[same] = numbering.in_pool(int(places[same[0]]), found) + at
    rows = np.flatnonzero(located < 0)
    if len(rows):
        (device, devices), (name, names), (queue, queues) = (text_codes(batch[c]) for c in ("device", "name", "queue"))
        is_numbered = (kinds[rows] == KINDS.index("irq")) & to_numpy(batch["value"])[1][rows]
        lines, numbers = factorize(np.where(is_numbered, values[rows], np.uint64(0)))
        parts = np.stack([kinds[rows], device[rows], name[rows], queue[rows], np.where(is_numbered, lines, -1)])
        combinations, which = np.unique(parts, axis=1, return_inverse=True)
        known, hashes = [], []
        for kind, d, n, q, line in combinations.T.tolist():
            word = (*KINDS, "event")[kind]
            instance = run.locate.address_map.instance_named(devices[d] or "")
            number = None if line < 0 else int(numbers[line])
            is_tasks = word == "memory" and names[n] in _TASK_SNAPSHOTS
            place, value = numbering.line(instance, names[n] or "") if word == "text" else (-1, 0)
            if place < 0 and not is_tasks:
                place = numbering.other(word, instance, names[n] or "", queues[q] or "", number)
            known.append(place)
            hashes.append(value)
        places[rows] = np.array(known, np.int32)[which.ravel()]
        values[rows] ^= np.array(hashes, np.uint64)[which.ravel()]
    return places


def _with_bytes(run: RunData, group: int, wanted: Mask) -> list[dict[str, Any]]:
    capture = run.capture
    if capture.is_all_null(group, "data") and capture.is_all_null(group, "same_as"):
        return []
    batch = capture.read_group(group, ["seq", "value", "data", "same_as"])
    has_bytes = to_numpy(pc.or_(batch["data"].is_valid(), batch["same_as"].is_valid()))[0]
    return list(batch.filter(to_arrow(has_bytes & wanted)).to_pylist())


class SideReader:
    """Reads stretches of one run. Its payloads keep their numbers from one stretch to the next."""

    def __init__(self, run: RunData, side: int, options: Options, where: Where) -> None:
        self.run, self._side, self._options, self._where = run, side, options, where
        wanted = seq_range(run, options.between)
        count = 0 if run.is_program or isinstance(where, TaskFilter) else len(run.capture)
        self.span = range(min(wanted.start, count), min(wanted.stop, count))
        """The events that are to be compared."""
        self._others: list[bytes] = []

    def _groups(self, span: range) -> Iterator[tuple[int, int, slice, slice]]:
        """Each row group with its start, and the rows that it shares with a stretch, counted in each."""
        for group, (start, stop) in enumerate(pairwise(self.run.capture.group_starts)):
            if (low := max(start, span.start)) < (high := min(stop, span.stop)):
                yield group, start, slice(low - start, high - start), slice(low - span.start, high - span.start)

    def events(self, span: range, numbering: Numbering) -> tuple[Numbers, Numbers]:
        """The place of each event, or -1 if it isn't compared, and its value."""
        place, value = np.empty(len(span), np.int32), np.empty(len(span), np.uint64)
        for group, start, rows, into in self._groups(span):
            self._options.report(start, self.span.stop)
            batch = self.run.capture.read_group(group, _COLUMNS)[rows]
            value[into] = to_numpy(batch["value"])[0]
            place[into] = _number_rows(self.run, self._side, batch, value[into], numbering)
            if isinstance(self._where, EventFilter):
                place[into][~self._where.group_mask(self.run, group)[rows]] = -1
        return place, value

    def side(self, span: range, numbering: Numbering, place: Numbers, value: Numbers) -> Side:
        """Those events, with their bytes and their messages."""
        messages, capture = self.run.message_set, self.run.capture
        is_loose = (place >= 0) & (messages.carrier[span.start : span.stop] < 0 if len(messages) else True)
        for group, start, rows, into in self._groups(span):
            wanted = np.zeros(capture.group_starts[group + 1] - start, np.bool_)
            wanted[rows] = is_loose[into]
            for event in _with_bytes(self.run, group, wanted):
                row, data = event["seq"] - span.start, capture.data_of(event) or b""
                own = b"" if event["value"] is None else event["value"].to_bytes(8, "little")
                place[row], value[row] = numbering.carrying(place[row]), len(messages) + len(self._others)
                self._others.append(data if data.startswith(own) else data + own)
        seq = np.arange(span.start, span.stop, dtype=np.int32)
        side = Side(self.run, seq, place, value, Payloads(messages, self._others))
        if len(messages) or isinstance(self._where, MessageFilter):
            self._put_messages(side, span, numbering)
        return side

    def _put_messages(self, side: Side, span: range, numbering: Numbering) -> None:
        """Put messages in place of the events that carry them. Who asks for accesses gets accesses."""
        messages, where, kinds = self.run.message_set, self._where, self._options.kinds
        inside = (messages.seq >= span.start) & (messages.seq < span.stop)
        sender = np.append(side.place, -1)[np.where(inside, messages.seq - span.start, -1)]
        chosen = (sender >= 0) & (where.mask(self.run) if isinstance(where, MessageFilter) else True)
        if chosen.any() and (isinstance(where, EventFilter) or (kinds and "message" not in kinds)):
            chosen &= ~np.array([bool(place.targets) for place in numbering.shared], np.bool_)[numbering.codes[sender]]
        rows = np.flatnonzero(chosen)
        places = np.zeros(len(messages.kinds), np.int32)
        for code, first in zip(*np.unique(messages.kind[rows], return_index=True), strict=True):
            places[code] = numbering.message(messages.kinds[code], numbering[sender[rows[first]]].kind)
        carriers = np.append(chosen, False)[messages.carrier[span.start : span.stop]]
        side.place[slice(None) if isinstance(where, MessageFilter) else carriers] = -1
        slots = messages.seq[rows] - span.start + 1
        side.seq = np.insert(side.seq, slots, messages.seq[rows])
        side.place = np.insert(side.place, slots, places[messages.kind[rows]])
        side.value = np.insert(side.value, slots, rows.astype(np.uint64))


def read_sides(readers: Sequence[SideReader], spans: Sequence[range], options: Options) -> tuple[list[Side], Places]:
    """A stretch of each run's events, and their places."""
    numbering = Numbering()
    with ThreadPoolExecutor(1) as other_core:
        # Finding messages is a pass of its own over all accesses. An error in it is raised again by `side`.
        other_core.submit(lambda: [reader.run.message_set for reader in readers])
        events = [reader.events(span, numbering) for reader, span in zip(readers, spans, strict=True)]
    sides = [reader.side(span, numbering, *events.pop(0)) for reader, span in zip(readers, spans, strict=True)]
    places, final = numbering.finish("interleaving" in options.rules)
    wanted = places.having(lambda place: options.wants_device(place.device))
    final = np.append(np.where(wanted[final], final, -1), np.int32(-1))
    for side in sides:
        place = final[side.place]
        rows = np.flatnonzero(place >= 0).astype(np.int32)
        rows = rows[np.argsort(places.streams[place[rows]], kind="stable")]
        side.seq, side.place, side.value = side.seq[rows], place[rows], side.value[rows]
    return sides, places
