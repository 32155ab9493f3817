"""One pass over a capture that finds the messages of every declared queue."""

from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa

from captures.arrays import Numbers, text_codes, to_arrow, to_numpy
from captures.events import KINDS, attrs_of
from captures.store import Capture
from decoders.messages.assembly import Accesses
from decoders.messages.found import Found, Route, binary_column
from decoders.messages.readers import Reader, reader_for
from decoders.mmio.accesses import NAMING_COLUMNS, WRITE, Locator, kind_codes
from decoders.mmio.address_map import Target
from register_db.model.definitions import plain_region
from register_db.model.queues import DIRECTIONS, FROM_DEVICE, TO_DEVICE, Channels, Queue, Ring, WordPair

__all__ = ["Finder"]

_QUEUE, _MEMORY = KINDS.index("queue"), KINDS.index("memory")
_EVENT_COLUMNS = ("seq", "kind", "device", "name", "queue", "link", "data", "same_as", "attrs")
_MAILBOX_LINES = {"send": TO_DEVICE, "receive": FROM_DEVICE}


def _is_among(name: str, patterns: Sequence[str]) -> bool:
    """The last pattern that matches decides, and one that starts with `!` says no."""
    return next((not p.startswith("!") for p in reversed(patterns) if fnmatchcase(name, p.removeprefix("!"))), False)


class _Recorded:
    """The messages of one route that events hold whole."""

    def __init__(self) -> None:
        self.pieces: list[bytes] = []
        self.rows: list[tuple[int, int, int, int, int]] = []
        """Each one's seq, its event, the event that it answers, its ring and its slot."""

    def found(self, route: Route, is_ring: bool) -> Found:
        seq, event, answers, ring, slot = np.array(self.rows, np.int64).T
        sizes = np.fromiter(map(len, self.pieces), np.int64)
        data = binary_column(np.frombuffer(b"".join(self.pieces), np.uint8), np.cumsum(sizes) - sizes, sizes)
        numbers = {"ring": ring, "index": slot} if is_ring else {"answers": answers}
        rows = np.arange(len(seq))
        # A channel's doorbell may ring for other channels too, so it stays an access.
        carriers = (np.append(event, seq), np.append(rows, rows)) if is_ring else (event, rows)
        return Found(route, seq, data, carriers, None, numbers)


class Finder:
    """After `run`, `found` has the messages that accesses make and `recorded` those that events hold."""

    def __init__(self, capture: Capture, locate: Locator) -> None:
        self._capture, self._locate = capture, locate
        self._db, self._chip = locate.address_map.db, locate.address_map.chip
        self._queues = [q for q in self._db.queues.values() if q.status != "rejected" and self._chip.within(q.chips)]
        self._queues_of = cache(self._match_queues)
        self._readers_of = cache(self._make_readers)
        self._readers: list[Reader] = []
        self._events: dict[Route, _Recorded] = {}
        self.found: list[Found] = []
        self.recorded: list[Found] = []
        self.done: list[tuple[Numbers, Numbers]] = []
        self.notices: list[str] = []

    def run(self) -> None:
        """Read the capture."""
        capture = self._capture
        possible = (q for q in self._queues if q.space or self._has_regions(q))
        has_readers = any(reader_for(self._db, self._chip, queue, "") for queue in possible)
        for group in range(capture.group_count):
            low, high = capture.bounds(group, "kind") or ("", "~")
            if has_readers or (low <= "queue" and high >= "memory"):
                batch = capture.read_group(group, NAMING_COLUMNS if has_readers else ("kind", "name"))
                kinds = kind_codes(batch)
                if has_readers:
                    self._read_accesses(group, batch, kinds)
                self._read_events(group, batch, kinds)
        for reader in self._readers:
            self.found += reader.finish()
            self.done += reader.done
            for fault, (count, first) in reader.faults.items():
                times = f"at event {first:,}" + f" and {count - 1:,} more" * (count > 1)
                self.notices.append(f"queue {reader.queue.name}, {times}: {fault}")
        for route, events in self._events.items():
            queue = self._db.queues.get(route.space)
            self.recorded.append(events.found(route, bool(queue and isinstance(queue.transport, Ring))))

    def _has_regions(self, queue: Queue) -> bool:
        return bool(queue.regions) and (not queue.recorded_by or self._capture.info.source in queue.recorded_by)

    def _match_queues(self, device: str, space: str | None) -> list[Queue]:
        own = [
            queue
            for queue in self._queues
            if (space and queue.space == space)
            or (self._has_regions(queue) and _is_among(plain_region(device), [p.lower() for p in queue.regions]))
        ]
        # A queue that any device may have gives way to one of its kind that is declared for this device.
        declared = {type(queue.transport) for queue in own if "*" not in queue.regions}
        return [queue for queue in own if "*" not in queue.regions or type(queue.transport) not in declared]

    def _make_readers(self, device: str, space: str | None) -> list[Reader]:
        made = (reader_for(self._db, self._chip, queue, device) for queue in self._queues_of(device, space))
        self._readers += (readers := [reader for reader in made if reader])
        return readers

    def _wanting(self, target: Target) -> Iterator[Reader]:
        if (offset := target.offset) is not None:
            for reader in self._readers_of(target.device, target.space if target.layout else None):
                if any(0 <= offset - start < size for start, size in reader.ranges):
                    yield reader

    def _read_accesses(self, group: int, batch: pa.RecordBatch, kinds: Numbers) -> None:
        codes, targets = self._locate(batch)
        wanted: dict[Reader, list[int]] = {}
        for code, target in enumerate(targets):
            for reader in self._wanting(target):
                wanted.setdefault(reader, []).append(code)
        if not wanted:
            return
        more = self._capture.read_group(group, ("width", "value"))
        (values, has_value), widths = to_numpy(more["value"]), to_numpy(more["width"])[0]
        offsets = np.array([target.offset or 0 for target in targets], np.uint64)
        for reader, its_codes in wanted.items():
            is_wanted = np.zeros(len(targets) + 1, np.bool_)
            is_wanted[its_codes] = True
            rows = np.flatnonzero(is_wanted.take(codes) & has_value)
            width = widths[rows]
            width = np.where(width == 0, np.uint8(4), np.minimum(width, 8))
            seq = rows + self._capture.group_starts[group]
            self.found += reader.feed(Accesses(seq, kinds[rows] == WRITE, offsets[codes[rows]], width, values[rows]))

    def _read_events(self, group: int, batch: pa.RecordBatch, kinds: Numbers) -> None:
        wanted = kinds == _QUEUE
        if (is_memory := kinds == _MEMORY).any():
            codes, names = text_codes(batch["name"])
            wanted |= is_memory & np.array([name in self._db.structures for name in names])[codes]
        capture = self._capture
        if not wanted.any() or (capture.is_all_null(group, "data") and capture.is_all_null(group, "same_as")):
            return
        events = capture.read_group(group, _EVENT_COLUMNS)
        wanted &= to_numpy(events["data"].is_valid())[0] | to_numpy(events["same_as"].is_valid())[0]
        for event in events.filter(to_arrow(wanted)).to_pylist():
            if data := capture.data_of(event):
                (self._snapshot if event["kind"] == "memory" else self._queue_event)(event, data)

    def _add(self, route: Route, data: bytes, *row: int) -> None:
        events = self._events.get(route) or self._events.setdefault(route, _Recorded())
        events.pieces.append(data)
        events.rows.append(row)  # type: ignore[arg-type]

    def _device(self, event: dict[str, Any]) -> tuple[str | None, str | None]:
        if (region := event["device"]) is None:
            return None, None
        known = self._locate.address_map.device_named(region)
        return self._locate.address_map.instance_named(region), known.name if known else None

    def _link(self, event: dict[str, Any]) -> int:
        return int(event["link"]) if event["link"] is not None and 0 <= event["link"] < event["seq"] else -1

    def _snapshot(self, event: dict[str, Any], data: bytes) -> None:
        name, seq, device = event["name"], event["seq"], self._device(event)[0]
        queue = self._db.queues.get(name)
        if queue is None or not isinstance(ring := queue.transport, Ring):
            attrs = attrs_of(event)
            direction = attrs["direction"] if attrs.get("direction") in DIRECTIONS else None
            self._add(Route(device, queue and name, direction, name), data, seq, seq, -1, -1, -1)
            return
        attrs = attrs_of(event)
        given = map(attrs.get, ("ring", "slot", "instance"))
        number, slot, instance = (each if type(each) is int and 0 <= each < 1 << 32 else -1 for each in given)
        device = f"{device}#{instance}" if instance > 0 else device
        sent = self._link(event) if ring.direction == TO_DEVICE and self._link(event) >= 0 else seq
        for step, start in enumerate(range(0, len(data), ring.entry_size)):
            route, entry = Route(device, name, ring.direction, name), data[start : start + ring.entry_size]
            self._add(route, entry, sent, seq, -1, number, slot + step if slot >= 0 else -1)

    def _queue_event(self, event: dict[str, Any], data: bytes) -> None:
        (device, space), channel, seq = self._device(event), event["queue"] or "", event["seq"]
        for queue in self._queues if device is None else self._queues_of(device, space):
            way = queue.transport
            if isinstance(way, WordPair) and device and channel == "mailbox" and event["name"] in _MAILBOX_LINES:
                self._add(
                    Route(device, queue.name, _MAILBOX_LINES[event["name"]], queue.name), data, seq, seq, -1, 0, 0
                )
                return
            # An event that names no device has only its channel's own name to go by.
            if isinstance(way, Channels) and (_is_among(channel, way.names) if device else channel in way.names):
                is_answer = event["name"] == "reply"
                direction = DIRECTIONS[_is_among(channel, way.from_device) != is_answer]
                link = self._link(event)
                is_rung = direction == TO_DEVICE and not is_answer and link >= 0
                row = (link, seq, -1) if is_rung else (seq, seq, link)
                self._add(Route(device, channel, direction, queue.name), data, *row, 0, 0)
                return
