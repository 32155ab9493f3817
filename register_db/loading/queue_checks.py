"""Whether the names in queues and structures refer to things that are there, and that can serve."""

from collections.abc import Collection, Iterator

from register_db.errors import DatabaseError, did_you_mean
from register_db.loading.builder import Builder
from register_db.model.definitions import Structure
from register_db.model.queues import RING_NUMBER, Queue, Ring, addresses_of

__all__ = ["queue_faults"]


def queue_faults(built: Builder) -> Iterator[DatabaseError]:
    """Every fault in how queues, structures and fields refer to each other."""
    checker = _Checker(built)
    for queue in built.queues.values():
        for cause in checker.of_queue(queue):
            yield DatabaseError(cause, queue.file, f"queue {queue.name}")
    for structure in built.structures.values():
        kind = "queue" if structure.name in built.queues else "structure"
        for cause in checker.of_structure(structure):
            yield DatabaseError(cause, structure.file, f"{kind} {structure.name}")


class _Checker:
    def __init__(self, built: Builder) -> None:
        self._built = built
        self._taken: dict[tuple[str, int], list[Structure]] = {}

    def of_queue(self, queue: Queue) -> Iterator[str]:
        built, way = self._built, queue.transport
        for key, name, known in (
            ("space", queue.space, built.devices),
            ("header", queue.header, built.structures.keys() - built.queues.keys()),
            ("answers", queue.answers, built.queues),
        ):
            if name is not None and name not in known:
                yield f"unknown {key} {name!r}{did_you_mean(name, known)}"
        if isinstance(way, Ring):
            for setting in (*way.base, way.entries, way.bytes, way.number):
                yield from self._lies_in(setting, [queue.space, *built.structures], f"{queue.space} or a message")
            yield from self._lies_in(way.phase, built.structures, "a message")
        device = built.devices.get(queue.space or "")
        for address in addresses_of(way):
            yield from self._lies_in(address, [queue.space], str(queue.space))
            if (
                device
                and isinstance(address, int)
                and address >= max([device.size, *(c.size for c in device.instances)])
            ):
                yield f"address {address:#x} is outside device {device.name}"
        for name in (*queue.failed, *queue.match, *set(queue.match.values()) - {RING_NUMBER}):
            yield from self._lies_in(name, built.structures, "a message")

    def of_structure(self, structure: Structure) -> Iterator[str]:
        spaces = self._lineage(structure)
        if spaces.count(structure.name) > 1:
            yield f"it extends itself, through {', '.join(spaces[1:])}"
            return
        for name in (structure.selector, structure.payload and structure.payload.length):
            yield from self._lies_in(name, spaces, " or ".join(spaces), is_single=True)
        # The release took any number for `command`, even twice.
        is_released = any("command" in e.table for e in self._built.stacks.get("structure", {}).get(structure.name, ()))
        if structure.extends is None or is_released:
            return
        if (parent := self._built.structures.get(structure.extends)) is None:
            hint = did_you_mean(structure.extends, self._built.structures)
            yield f"it extends {structure.extends!r}, which is unknown{hint}"
            return
        if (selector := self._built.find(parent.selector_name)) is None:
            yield f"it extends {parent.name}, which has no selector"
            return
        for number in structure.ids:
            if not all(0 <= number < 1 << place.width for place in selector.places if place.status != "rejected"):
                yield f"id {number:#x} doesn't fit {selector.name}"
            rivals = self._taken.setdefault((parent.name, number), [])
            for rival in rivals:
                if None in (rival.direction, structure.direction) or rival.direction == structure.direction:
                    yield f"id {number:#x} of {parent.name} is taken by {rival.name} in {rival.file}"
            rivals.append(structure)

    def _lineage(self, structure: Structure) -> list[str]:
        """It and the structures before it in a message. A circle ends with the name that comes twice."""
        names = [structure.name]
        while names.count(names[-1]) == 1:
            queue, known = self._built.queues.get(names[-1]), self._built.structures.get(names[-1])
            if not (before := queue.header if queue else known and known.extends):
                break
            names.append(before)
        return names

    def _lies_in(
        self, name: object, spaces: Collection[str | None], where: str, is_single: bool = False
    ) -> Iterator[str]:
        if not isinstance(name, str):
            return
        stem = name.partition("[")[0]
        if (field := self._built.find(stem)) is None:
            known = [*self._built.stacks["register"], *self._built.stacks["field"]]
            yield f"unknown field {name!r}{did_you_mean(stem, known)}"
        elif field.space not in spaces:
            yield f"{name} is in space {field.space}, not in {where}"
        elif is_single and any(place.count for place in field.places):
            yield f"{name} is an array, so it can't select a layout or count a payload"
