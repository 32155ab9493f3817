"""Reading runs as columns of place and value, with one numbering of the places for all of them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from captures.arrays import Mask, Numbers, factorize, text_codes, to_arrow, to_numpy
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

__all__ = ["Side", "read_sides"]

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
    if len(rows):
        at, found = factorize(offsets[rows])
        at, pairs = factorize(at.astype(np.int64) << 32 | places[rows])
        places[rows] = numbering.in_pools(pairs & 0xFFFFFFFF, found[pairs >> 32])[at]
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


def _read(run: RunData, side: int, options: Options, where: Where, numbering: Numbering) -> Side:
    wanted = seq_range(run, options.between)
    count = 0 if run.is_program or isinstance(where, TaskFilter) else len(run.capture)
    place, value = np.full(count, -1, np.int32), np.zeros(count, np.uint64)
    messages = run.message_set
    others: list[bytes] = []
    for group in range(run.capture.group_count if count else 0):
        start, stop = run.capture.group_starts[group : group + 2]
        options.report(start, count)
        if start < wanted.stop and stop > wanted.start:
            batch = run.capture.read_group(group, _COLUMNS)
            value[start:stop] = to_numpy(batch["value"])[0]
            place[start:stop] = _number_rows(run, side, batch, value[start:stop], numbering)
            if isinstance(where, EventFilter):
                place[start:stop][~where.group_mask(run, group)] = -1
            is_loose = (place[start:stop] >= 0) & (messages.carrier[start:stop] < 0 if len(messages) else True)
            for event in _with_bytes(run, group, is_loose):
                seq, own = event["seq"], b"" if event["value"] is None else event["value"].to_bytes(8, "little")
                data = run.capture.data_of(event) or b""
                place[seq], value[seq] = numbering.carrying(place[seq]), len(messages) + len(others)
                others.append(data if data.startswith(own) else data + own)
    place[: wanted.start] = place[wanted.stop :] = -1
    read = Side(run, np.empty(0, np.int32), place, value, Payloads(messages, others))
    if count and (len(messages) or isinstance(where, MessageFilter)):
        _put_messages(read, options, where, numbering)
    return read


def _put_messages(side: Side, options: Options, where: Where, numbering: Numbering) -> None:
    """Put messages in place of the events that carry them. Who asks for accesses gets accesses."""
    messages = side.run.message_set
    sender = side.place[messages.seq]
    chosen = (sender >= 0) & (where.mask(side.run) if isinstance(where, MessageFilter) else True)
    if chosen.any() and (isinstance(where, EventFilter) or (options.kinds and "message" not in options.kinds)):
        chosen &= ~np.array([bool(place.targets) for place in numbering.shared], np.bool_)[numbering.codes[sender]]
    rows = np.flatnonzero(chosen)
    places = np.zeros(len(messages.kinds), np.int32)
    for code, first in zip(*np.unique(messages.kind[rows], return_index=True), strict=True):
        places[code] = numbering.message(messages.kinds[code], numbering[sender[rows[first]]].kind)
    side.place[slice(None) if isinstance(where, MessageFilter) else np.append(chosen, False)[messages.carrier]] = -1
    slots = messages.seq[rows] + 1
    side.seq = np.insert(np.arange(len(side.place), dtype=np.int32), slots, messages.seq[rows])
    side.place = np.insert(side.place, slots, places[messages.kind[rows]])
    side.value = np.insert(side.value, slots, rows.astype(np.uint64))


def read_sides(runs: Sequence[RunData], options: Options, where: Where) -> tuple[list[Side], Places]:
    """The runs' events, and their places."""
    numbering = Numbering()
    sides = [_read(run, side, options, where, numbering) for side, run in enumerate(runs)]
    places, final = numbering.finish("interleaving" in options.rules)
    wanted = places.having(lambda place: options.wants_device(place.device))
    final = np.append(np.where(wanted[final], final, -1), np.int32(-1))
    for side in sides:
        place = final[side.place]
        rows = np.flatnonzero(place >= 0).astype(np.int32)
        rows = rows[np.argsort(places.streams[place[rows]], kind="stable")]
        side.seq, side.place, side.value = side.seq[rows] if len(side.seq) else rows, place[rows], side.value[rows]
    return sides, places
