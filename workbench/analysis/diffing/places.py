"""Reading runs as columns of place and value, with one numbering of the places for all of them."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from captures.arrays import Mask, Numbers, factorize, text_codes, to_arrow, to_numpy
from captures.events import KINDS, TASKS
from decoders.messages.message import MessageKind
from decoders.mmio.accesses import NAMING_COLUMNS, kind_codes
from decoders.mmio.address_map import Target
from decoders.words import WordField
from register_db.model.queues import FROM_DEVICE
from workbench.analysis.diffing.inputs import seq_range
from workbench.analysis.diffing.options import Options
from workbench.analysis.diffing.payloads import Payloads
from workbench.analysis.diffing.selection import Where
from workbench.core.run import RunData
from workbench.where.filters import EventFilter, MessageFilter, TaskFilter

__all__ = ["Place", "Side", "read_sides"]

_COLUMNS = (*NAMING_COLUMNS, "width", "value", "queue")
_TASK_SNAPSHOTS = (TASKS, "first_task")
_FIRST_ELEMENT = re.compile(r"(\[0\])+$")
_NUMBER = re.compile(r"\b(?:0x)?[0-9a-fA-F]*[0-9][0-9a-fA-F]*\b")


@dataclass
class Place:
    """A register, read or written at one width; or one kind of message, queue event, interrupt, snapshot, line or mark."""

    kind: str
    device: str
    label: str
    block: str
    stream: tuple[str, ...]
    """Events of one stream keep their order; separate streams may interleave."""
    width: int = 0
    targets: dict[int, Target] = field(default_factory=dict)
    """An access's target in each run that has it, by the run's position."""
    texts: dict[int, str] = field(default_factory=dict)
    """For lines that differ only in their numbers: each line, by the hash that is its value."""
    carrier: str = ""
    """For what has bytes, whose value is its number among the run's payloads: the kind of event that holds them."""
    queue: tuple[str, ...] = ()
    """A message's device, queue and direction."""

    @property
    def has_numbers(self) -> bool:
        """Whether its values are numbers, which have bits."""
        return not self.carrier and self.kind in ("read", "write", "queue")

    @property
    def raw(self) -> tuple[object, ...]:
        """What tells it from most others, and stays the same when its register or its device is named."""
        offset = next((target.offset for target in self.targets.values()), None)
        return self.kind, self.width, self.label if offset is None else offset & 0xFFF

    def is_wanted(self, options: Options) -> bool:
        """Whether it passes the filters by kind and block."""
        return options.wants(self.kind, self.block) or options.wants(self.carrier or self.kind, self.block)

    def fields(self, side: int) -> Sequence[WordField]:
        """The fields of an access in one run."""
        return self.targets[side].fields(self.width) if side in self.targets else []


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


class _Numbering:
    def __init__(self) -> None:
        self.numbers: dict[tuple[Any, ...], int] = {}
        self.places: list[Place] = []

    def access(self, side: int, kind: str, target: Target, width: int) -> int:
        # One chip's `table_base[0][0]` is another's `table_base[0]`.
        where = _FIRST_ELEMENT.sub("", target.label) if target.register else target.label
        key = (kind, target.device, where, width)
        if key not in self.numbers:
            self._add(key, Place(kind, target.device, target.label, target.block, (target.device,), width))
        self.places[self.numbers[key]].targets.setdefault(side, target)
        return self.numbers[key]

    def other(self, kind: str, device: str, name: str, queue: str, value: int | None) -> int:
        if kind == "queue":
            label = f"queue {queue} {name}" if queue else name
        else:
            label = " ".join(filter(None, (kind, name, "" if value is None else str(value))))
        key = (kind, device, label, 0)
        if key not in self.numbers:
            block = f"{device} {kind}".strip()
            self._add(key, Place(kind, device, label, block, (device, kind, queue if kind == "queue" else "")))
        return self.numbers[key]

    def line(self, device: str, text: str) -> tuple[int, int]:
        """A line's place and value."""
        key = ("text", device, _NUMBER.sub("#", text), 0)
        if key not in self.numbers:
            self._add(key, Place("text", device, "text", f"{device} text".strip(), (device, "text")))
        value = int.from_bytes(hashlib.blake2b(text.encode(errors="replace"), digest_size=8).digest(), "little")
        self.places[self.numbers[key]].texts[value] = text
        return self.numbers[key], value

    def carrying(self, number: int) -> int:
        """The place for those of a place's events that have bytes."""
        place = self.places[number]
        key = (place.kind, place.device, place.label, 1)
        if key not in self.numbers:
            self._add(key, replace(place, carrier=place.kind))
        return self.numbers[key]

    def message(self, kind: MessageKind, carrier: str) -> int:
        device, queue, direction = kind.device or "", kind.queue or "", kind.direction or ""
        key = ("message", device, f"{queue} {direction} {kind.name}", 0)
        if key not in self.numbers:
            label = " ".join(filter(None, (queue or carrier, "<" * (direction == FROM_DEVICE), kind.name)))
            in_accesses = carrier in ("read", "write")
            block = queue if in_accesses else f"{device} {carrier}".strip()
            stream = (device,) if in_accesses else (device, carrier, queue)
            place = Place("message" if queue else carrier, device, label, block, stream, carrier=carrier)
            place.queue = (device, queue, direction) if queue else ()
            self._add(key, place)
        return self.numbers[key]

    def _add(self, key: tuple[Any, ...], place: Place) -> None:
        self.numbers[key] = len(self.places)
        self.places.append(place)


def _number_rows(run: RunData, side: int, batch: pa.RecordBatch, values: Numbers, numbering: _Numbering) -> Numbers:
    """Each row's place, or -1 for a task snapshot, which is compared as tasks. Lines get their `values` here."""
    kinds, widths = kind_codes(batch).astype(np.int64), to_numpy(batch["width"])[0]
    located, targets = run.locate(batch)
    codes, distinct = factorize((located.astype(np.int64) << 11 | kinds << 8 | widths) | np.where(located < 0, -1, 0))
    known = [
        -1 if key < 0 else numbering.access(side, KINDS[key >> 8 & 7], targets[key >> 11], key & 255)
        for key in distinct.tolist()
    ]
    places: Numbers = np.array(known, np.int32)[codes]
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


def _read(run: RunData, side: int, options: Options, where: Where, numbering: _Numbering) -> Side:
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


def _put_messages(side: Side, options: Options, where: Where, numbering: _Numbering) -> None:
    """Put messages in place of the events that carry them. Who asks for accesses gets accesses."""
    messages = side.run.message_set
    sender = side.place[messages.seq]
    chosen = (sender >= 0) & (where.mask(side.run) if isinstance(where, MessageFilter) else True)
    if isinstance(where, EventFilter) or (options.kinds and "message" not in options.kinds):
        chosen &= ~np.array([bool(place.targets) for place in numbering.places] + [False])[sender]
    rows = np.flatnonzero(chosen)
    places = np.zeros(len(messages.kinds), np.int32)
    for code, first in zip(*np.unique(messages.kind[rows], return_index=True), strict=True):
        places[code] = numbering.message(messages.kinds[code], numbering.places[sender[rows[first]]].kind)
    side.place[slice(None) if isinstance(where, MessageFilter) else np.append(chosen, False)[messages.carrier]] = -1
    slots = messages.seq[rows] + 1
    side.seq = np.insert(np.arange(len(side.place), dtype=np.int32), slots, messages.seq[rows])
    side.place = np.insert(side.place, slots, places[messages.kind[rows]])
    side.value = np.insert(side.value, slots, rows.astype(np.uint64))


def read_sides(runs: Sequence[RunData], options: Options, where: Where) -> tuple[list[Side], list[Place], Numbers]:
    """The runs' events, their places, and each place's stream. The numbering doesn't depend on the runs' order."""
    numbering = _Numbering()
    sides = [_read(run, side, options, where, numbering) for side, run in enumerate(runs)]
    order = [number for _, number in sorted(numbering.numbers.items())]
    places = [numbering.places[number] for number in order]
    separate = "interleaving" in options.rules
    numbers = {stream: number for number, stream in enumerate(sorted({place.stream for place in places}))}
    streams = np.array([numbers[p.stream] if separate else 0 for p in places], np.min_scalar_type(len(numbers)))
    rank = np.full(len(places) + 1, -1, np.int32)
    rank[order] = [number if options.wants_device(place.device) else -1 for number, place in enumerate(places)]
    for side in sides:
        place = rank[side.place]
        rows = np.flatnonzero(place >= 0).astype(np.int32)
        rows = rows[np.argsort(streams[place[rows]], kind="stable")]
        side.seq, side.place, side.value = side.seq[rows] if len(side.seq) else rows, place[rows], side.value[rows]
    return sides, places, streams
