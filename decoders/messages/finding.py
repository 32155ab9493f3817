"""One pass over a capture that finds the messages of every declared queue."""

from functools import cache

import numpy as np
import pyarrow as pa

from captures.arrays import Numbers, text_codes, to_arrow, to_numpy
from captures.events import KINDS
from captures.store import Capture
from decoders.messages.assembly import Accesses
from decoders.messages.byte_rows import binary_column
from decoders.messages.found import Found, Route
from decoders.messages.readers import Reader, reader_for
from decoders.messages.routing import Held, Router
from decoders.mmio.accesses import NAMING_COLUMNS, WRITE, Locator, kind_codes
from decoders.mmio.address_map import Target
from register_db.model.queues import Ring

__all__ = ["Finder"]

_QUEUE, _MEMORY = KINDS.index("queue"), KINDS.index("memory")
_EVENT_COLUMNS = ("seq", "kind", "device", "name", "queue", "link", "data", "same_as", "attrs")


def _found(held: list[Held], is_ring: bool) -> Found:
    seq, event, answers, ring, slot = np.array([each[2:] for each in held], np.int64).T
    sizes, rows = np.array([len(each.data) for each in held]), np.arange(len(held))
    flat = np.frombuffer(b"".join(each.data for each in held), np.uint8)
    data = binary_column(flat, np.cumsum(sizes) - sizes, sizes)
    if is_ring:
        carriers = np.append(event, seq), np.append(rows, rows)
        return Found(held[0].route, seq, data, carriers, None, {"ring": ring, "index": slot})
    # A channel's doorbell may ring for other channels too, so it stays an access.
    return Found(held[0].route, seq, data, (event, rows), None, {"answers": answers})


class Finder:
    """After `run`, `found` has the messages that accesses make and `recorded` those that events hold."""

    def __init__(self, capture: Capture, locate: Locator) -> None:
        self._capture, self._locate = capture, locate
        self._db, self._chip = locate.address_map.db, locate.address_map.chip
        self._router = Router(locate.address_map, capture.info)
        self._readers_of = cache(self._make_readers)
        self._readers: list[Reader] = []
        self.found: list[Found] = []
        self.recorded: list[Found] = []
        self.done: list[tuple[Numbers, Numbers]] = []
        self.notices: list[str] = []

    def run(self) -> None:
        """Read the capture."""
        capture = self._capture
        has_readers = any(reader_for(self._db, self._chip, queue, "") for queue in self._router.queues)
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

    def _make_readers(self, device: str, space: str | None) -> list[Reader]:
        made = (reader_for(self._db, self._chip, queue, device) for queue in self._router.queues_of(device, space))
        self._readers += (readers := [reader for reader in made if reader])
        return readers

    def _wanting(self, target: Target) -> list[Reader]:
        offset, readers = target.offset, self._readers_of(target.device, target.space if target.layout else None)
        if offset is None:
            return readers if target.is_pooled else []
        return [reader for reader in readers if any(0 <= offset - start < size for start, size in reader.ranges)]

    def _read_accesses(self, group: int, batch: pa.RecordBatch, kinds: Numbers) -> None:
        codes, targets, offsets = self._locate.pooled(batch)
        wanted: dict[Reader, list[int]] = {}
        for code, target in enumerate(targets):
            for reader in self._wanting(target):
                wanted.setdefault(reader, []).append(code)
        if not wanted:
            return
        more = self._capture.read_group(group, ("width", "value"))
        (values, has_value), widths = to_numpy(more["value"]), to_numpy(more["width"])[0]
        for reader, its_codes in wanted.items():
            is_wanted = np.zeros(len(targets) + 1, np.bool_)
            is_wanted[its_codes] = True
            rows = np.flatnonzero(is_wanted.take(codes) & has_value)
            rows = rows[np.any([offsets[rows] - np.uint64(start) < size for start, size in reader.ranges], axis=0)]
            if len(rows):
                width = widths[rows]
                width = np.where(width == 0, np.uint8(4), np.minimum(width, 8))
                seq = rows + self._capture.group_starts[group]
                self.found += reader.feed(Accesses(seq, kinds[rows] == WRITE, offsets[rows], width, values[rows]))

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
        by_route: dict[Route, list[Held]] = {}
        for event in events.filter(to_arrow(wanted)).to_pylist():
            for held in self._router.messages_in(event, data) if (data := capture.data_of(event)) else ():
                by_route.setdefault(held.route, []).append(held)
        for route, same in by_route.items():
            queue = self._db.queues.get(route.space)
            self.recorded.append(_found(same, bool(queue and isinstance(queue.transport, Ring))))
