"""Which queues a device has, and which messages an event holds."""

from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from functools import cache
from typing import Any, NamedTuple

from captures.events import CaptureInfo, attrs_of
from decoders.messages.found import Route
from decoders.mmio.address_map import AddressMap
from register_db.model.definitions import plain_region
from register_db.model.queues import DIRECTIONS, FROM_DEVICE, TO_DEVICE, Channels, Queue, Ring, WordPair

__all__ = ["Held", "Router"]

_MAILBOX_LINES = {"send": TO_DEVICE, "receive": FROM_DEVICE}


class Held(NamedTuple):
    """A message that an event holds whole. A number that it lacks is -1."""

    route: Route
    data: bytes
    seq: int
    event: int
    answers: int = -1
    ring: int = -1
    slot: int = -1


def _is_among(name: str, patterns: Sequence[str]) -> bool:
    """The last pattern that matches decides, and one that starts with `!` says no."""
    return next((not p.startswith("!") for p in reversed(patterns) if fnmatchcase(name, p.removeprefix("!"))), False)


class Router:
    """The queues that hold for one capture."""

    def __init__(self, address_map: AddressMap, info: CaptureInfo) -> None:
        self._map, self._source = address_map, info.source
        self.db, self.chip = address_map.db, address_map.chip
        self.queues = [
            queue
            for queue in self.db.queues.values()
            if queue.status != "rejected" and self.chip.within(queue.chips) and (queue.space or self._regions(queue))
        ]
        self.queues_of = cache(self._queues_of)

    def _regions(self, queue: Queue) -> list[str]:
        holds = not queue.recorded_by or self._source in queue.recorded_by
        return [pattern.lower().replace("[", "[[]") for pattern in queue.regions if holds]

    def _queues_of(self, device: str, space: str | None) -> list[Queue]:
        named = (queue for queue in self.queues if _is_among(plain_region(device), self._regions(queue)))
        own = list(dict.fromkeys((*(queue for queue in self.queues if space and queue.space == space), *named)))
        # A queue that any device may have gives way to one of its kind that is declared for this device.
        declared = {type(queue.transport) for queue in own if not queue.is_on_any_device}
        return [queue for queue in own if not queue.is_on_any_device or type(queue.transport) not in declared]

    def messages_in(self, event: dict[str, Any], data: bytes) -> Iterator[Held]:
        """The messages in a `queue` event, or in a snapshot that is named after a queue or a structure."""
        region, seq = event["device"], event["seq"]
        device = region and self._map.instance_named(region)
        link = event["link"] if event["link"] is not None and 0 <= event["link"] < seq else -1
        if event["kind"] == "memory" and event["name"] in self.db.structures:
            yield from self._in_snapshot(event, data, device, link)
        elif event["kind"] == "queue" and (queue := self.queue_of(event)):
            if isinstance(way := queue.transport, Channels):
                is_answer = event["name"] == "reply"
                direction = DIRECTIONS[_is_among(event["queue"] or "", way.from_device) != is_answer]
                route = Route(device, event["queue"], direction, queue.name)
                is_rung = direction == TO_DEVICE and not is_answer and link >= 0
                yield Held(route, data, link, seq) if is_rung else Held(route, data, seq, seq, link)
            else:
                yield Held(Route(device, queue.name, _MAILBOX_LINES[event["name"]], queue.name), data, seq, seq)

    def queue_of(self, event: dict[str, Any]) -> Queue | None:
        """The queue that a `queue` event is on."""
        region, channel = event["device"], event["queue"] or ""
        known = self._map.device_named(region) if region else None
        for queue in self.queues_of(region, known.name if known else None) if region else self.queues:
            way = queue.transport
            if isinstance(way, WordPair) and region and channel == "mailbox" and event["name"] in _MAILBOX_LINES:
                return queue
            # An event that names no device has only its channel's own name to go by.
            is_channel = isinstance(way, Channels) and (
                _is_among(channel, way.names) if region else channel in way.names
            )
            if is_channel and not (channel == "mailbox" and event["name"] in _MAILBOX_LINES):
                return queue
        return None

    def _in_snapshot(self, event: dict[str, Any], data: bytes, device: str | None, link: int) -> Iterator[Held]:
        name, seq, attrs = event["name"], event["seq"], attrs_of(event)
        queue = self.db.queues.get(name)
        if queue is None or not isinstance(ring := queue.transport, Ring):
            direction = attrs["direction"] if attrs.get("direction") in DIRECTIONS else None
            yield Held(Route(device, name if queue else None, direction, name), data, seq, seq)
            return
        given = map(attrs.get, ("ring", "slot", "instance"))
        number, slot, instance = (each if type(each) is int and 0 <= each < 1 << 32 else -1 for each in given)
        route = Route(f"{device}#{instance}" if instance > 0 else device, name, ring.direction, name)
        sent = link if ring.direction == TO_DEVICE and link >= 0 else seq
        for step, start in enumerate(range(0, len(data), ring.entry_size)):
            entry = data[start : start + ring.entry_size]
            yield Held(route, entry, sent, seq, -1, number, slot + step if slot >= 0 else -1)
