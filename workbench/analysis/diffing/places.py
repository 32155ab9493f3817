"""Reading runs as columns of place and value, with one numbering of the places for all of them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from captures.arrays import Numbers, factorize, text_codes, to_numpy
from captures.events import KINDS, TASKS
from decoders.mmio.accesses import NAMING_COLUMNS, kind_codes
from decoders.mmio.address_map import Target
from decoders.words import WordField
from workbench.analysis.diffing.inputs import seq_range
from workbench.analysis.diffing.options import Options
from workbench.core.run import RunData

__all__ = ["Place", "Side", "read_sides"]

_COLUMNS = (*NAMING_COLUMNS, "width", "value", "queue")
_TASK_SNAPSHOTS = (TASKS, "first_task")
_FIRST_ELEMENT = re.compile(r"(\[0\])+$")


@dataclass
class Place:
    """A register, read or written at one width; or one kind of queue event, interrupt, snapshot or mark."""

    kind: str
    device: str
    label: str
    block: str
    stream: tuple[str, ...]
    """Events of one stream keep their order; separate streams may interleave."""
    width: int = 0
    targets: dict[int, Target] = field(default_factory=dict)
    """An access's target in each run that has it, by the run's position."""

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
    payloads: dict[int, tuple[str | None, bytes]]
    """The name and bytes of the events that have any, by `seq`."""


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

    def _add(self, key: tuple[Any, ...], place: Place) -> None:
        self.numbers[key] = len(self.places)
        self.places.append(place)


def _number_rows(run: RunData, side: int, batch: pa.RecordBatch, values: Numbers, numbering: _Numbering) -> Numbers:
    """Each row's place, or -1 for a task snapshot, which is compared as tasks."""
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
        known = []
        for kind, d, n, q, line in combinations.T.tolist():
            word = (*KINDS, "event")[kind]
            instance = run.locate.address_map.instance_named(devices[d] or "")
            number = None if line < 0 else int(numbers[line])
            is_tasks = word == "memory" and names[n] in _TASK_SNAPSHOTS
            known.append(-1 if is_tasks else numbering.other(word, instance, names[n] or "", queues[q] or "", number))
        places[rows] = np.array(known, np.int32)[which.ravel()]
    return places


def _is_command(event: dict[str, Any]) -> bool:
    return event["kind"] == "queue" and event["value"] is not None


def _payloads(run: RunData, group: int, wanted: range) -> dict[int, tuple[str | None, bytes]]:
    capture = run.capture
    if capture.is_all_null(group, "data") and capture.is_all_null(group, "same_as"):
        return {}
    batch = capture.read_group(group, ["seq", "kind", "name", "value", "data", "same_as"])
    held = batch.filter(pc.or_(batch["data"].is_valid(), batch["same_as"].is_valid()))
    return {
        event["seq"]: (None if _is_command(event) else event["name"] or "", capture.data_of(event) or b"")
        for event in held.to_pylist()
        if event["seq"] in wanted and not (event["kind"] == "memory" and event["name"] in _TASK_SNAPSHOTS)
    }


def _read(run: RunData, side: int, options: Options, numbering: _Numbering) -> Side:
    wanted = seq_range(run, options.between)
    count = 0 if run.is_program else len(run.capture)
    place, value = np.full(count, -1, np.int32), np.zeros(count, np.uint64)
    payloads: dict[int, tuple[str | None, bytes]] = {}
    for group in range(run.capture.group_count if count else 0):
        start, stop = run.capture.group_starts[group : group + 2]
        options.report(start, count)
        if start < wanted.stop and stop > wanted.start:
            batch = run.capture.read_group(group, _COLUMNS)
            value[start:stop] = to_numpy(batch["value"])[0]
            place[start:stop] = _number_rows(run, side, batch, value[start:stop], numbering)
            payloads |= _payloads(run, group, wanted)
    place[: wanted.start] = place[wanted.stop :] = -1
    return Side(run, np.empty(0, np.int32), place, value, payloads)


def read_sides(runs: Sequence[RunData], options: Options) -> tuple[list[Side], list[Place], Numbers]:
    """The runs' events, their places, and each place's stream. The numbering doesn't depend on the runs' order."""
    numbering = _Numbering()
    sides = [_read(run, side, options, numbering) for side, run in enumerate(runs)]
    order = [number for _, number in sorted(numbering.numbers.items())]
    places = [numbering.places[number] for number in order]
    separate = "interleaving" in options.rules
    numbers = {stream: number for number, stream in enumerate(sorted({place.stream for place in places}))}
    streams = np.array([numbers[p.stream] if separate else 0 for p in places], np.min_scalar_type(len(numbers)))
    rank = np.full(len(places) + 1, -1, np.int32)
    rank[order] = [number if options.wants_device(place.device) else -1 for number, place in enumerate(places)]
    for side in sides:
        place = rank[side.place]
        seq = np.flatnonzero(place >= 0).astype(np.int32)
        side.seq = seq[np.argsort(streams[place[seq]], kind="stable")]
        side.place, side.value = place[side.seq], side.value[side.seq]
    return sides, places, streams
