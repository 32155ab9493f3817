"""How a message reads: a header, and the layouts that its selectors choose, as a Construct definition."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Any, BinaryIO

from construct import Computed, Construct, Default, GreedyBytes, Pass, Struct, Switch

from register_db import Chip, Database, Placed, Value
from register_db.model.definitions import Structure
from register_db.model.queues import TO_DEVICE

__all__ = ["MessageFormat", "Part", "byte_range", "message_format"]


def byte_range(placed: Placed) -> tuple[int, int]:
    """The first byte that a field touches, and the one after its last."""
    place = placed.place
    return placed.addr + place.lsb // 8, placed.addr + (place.lsb + place.width + 7) // 8


class Part:
    """One structure of a message on one chip, with the structures that may continue it."""

    def __init__(self, db: Database, chip: Chip, structure: Structure, direction: str, before: Sequence[Part]) -> None:
        self.structure = structure
        self.name = structure.name
        self.layout = db.layout(structure.name, chip)
        self._context = db, chip, direction, (*before, self)
        self.selector = self._find(structure.selector_name)
        self.length = self._find(structure.payload.length) if structure.payload else None
        """The field that counts its payload."""

    def _find(self, name: str) -> Placed | None:
        return next((found for part in self._context[3] if (found := part.layout.find(name))), None)

    @cached_property
    def choices(self) -> dict[int, Part]:
        """What continues it, by its selector's value."""
        db, chip, direction, lineage = self._context
        found: dict[int, Part] = {}
        for structure in db.structures.values():
            if structure.extends == self.name and structure.direction in (None, direction):
                found = dict.fromkeys(structure.ids, Part(db, chip, structure, direction, lineage)) | found
        return found

    @property
    def payload_name(self) -> str:
        """What its payload is called among its fields."""
        return f"{self.name}.payload"

    def payload_range(self, count: Any) -> tuple[int, Any]:
        """Where its payload starts and ends, for its length field's natural value or a column of them."""
        assert self.structure.payload
        return self.structure.payload.addr, self.structure.payload.addr + count * self.structure.payload.unit

    def name_for(self, number: int) -> str | None:
        """What a value of its selector is called."""
        assert self.selector
        named = next((name for name, value in self.selector.place.values.items() if value == number), None)
        return named or (self.choices[number].name if number in self.choices else None)

    def family(self) -> Iterator[Part]:
        """It and all that may follow it."""
        yield self
        for part in dict.fromkeys(self.choices.values()):
            yield from part.family()


class MessageFormat:
    """The messages of one queue that go one way, or the instances of one structure."""

    def __init__(self, db: Database, chip: Chip, space: str, direction: str) -> None:
        self.space = space
        names = [space]
        while before := db.queues[names[0]].header if names[0] in db.queues else db.structures[names[0]].extends:
            if before not in db.structures:
                break
            names.insert(0, before)
        self.parts: list[Part] = []
        """The structures that every such message has, outermost first."""
        for name in names:
            self.parts.append(Part(db, chip, db.structures[name], direction, self.parts))
        # What a layout extends has made its choice. A queue's header has not.
        self.choosing = [part for part in (self.parts[-2:] if space in db.queues else self.parts[-1:]) if part.selector]
        """Those of them whose selector decides how a message goes on."""

    @cached_property
    def definition(self) -> Construct:
        """Parses to and builds from `data`, which is all the bytes, and one container for each structure."""
        parts = (part.name / _struct(part, part in self.choosing) for part in self.parts)
        return Struct("data" / Default(GreedyBytes, b""), "_found" / Computed(lambda _: {}), *parts)

    def parse(self, data: bytes) -> dict[str, Any]:
        """The natural value of each field that a message holds, and the bytes of each payload, by full name."""
        return dict(self.definition.parse(data)["_found"])

    def build(self, values: Mapping[str, Value | bytes], onto: bytes = b"") -> bytes:
        """The message with these values. Other bits are those of `onto`, or 0; a payload sets its length field."""
        left = dict(values)
        given: dict[str, Any] = {part.name: {} for part in self.parts}
        for part in (each for first in self.parts for each in first.family()):
            if part.length and part.structure.payload and isinstance(payload := left.get(part.payload_name), bytes):
                left.setdefault(part.length.name, len(payload) // part.structure.payload.unit)
        built: bytes = self.definition.build({"data": onto, **given}, values=left)
        if left:
            raise ValueError(f"this message of {self.space} has no {', '.join(left)}")
        return built


@lru_cache(maxsize=256)
def message_format(db: Database, chip: Chip, space: str, direction: str = TO_DEVICE) -> MessageFormat:
    """The format of a queue's messages, or of a structure."""
    return MessageFormat(db, chip, space, direction)


def _struct(part: Part, chooses: bool = True) -> Construct:
    members = [placed.name / _Bits(placed, part) for placed in part.layout.fields.values()]
    if part.length:
        members.append(part.payload_name / _Payload(part))
    if chooses and (selector := part.selector):
        cases = {number: _struct(choice) for number, choice in part.choices.items()}
        members.append("layout" / Default(Switch(lambda this: _raw(selector, this._io), cases, Pass), {}))
    return Struct(*members)


def _raw(placed: Placed, stream: BinaryIO) -> int | None:
    word = _word(placed, stream)
    return None if word is None else placed.raw(word)


def _word(placed: Placed, stream: BinaryIO) -> int | None:
    stream.seek(placed.addr)
    found = stream.read(size := byte_range(placed)[1] - placed.addr)
    return int.from_bytes(found, "little") if len(found) == size else None


def _payload_range(part: Part, stream: BinaryIO) -> tuple[int, int] | None:
    if part.length is None or (word := _word(part.length, stream)) is None:
        return None
    return part.payload_range(max(0, int(part.length.decode(word))))


class _Bits(Construct):  # type: ignore[misc]
    """A field at its own address. Fields share bytes, so building one keeps the bits around it."""

    def __init__(self, placed: Placed, part: Part) -> None:
        super().__init__()
        self.flagbuildnone = True
        self._placed, self._part = placed, part

    def _parse(self, stream: BinaryIO, context: Any, path: str) -> Value | None:
        start, end = byte_range(self._placed)
        payload = _payload_range(self._part, stream)
        if (word := _word(self._placed, stream)) is None or (payload and start >= payload[0] and end > payload[1]):
            return None
        value = context._root["_found"][self._placed.name] = self._placed.decode(word)
        return value

    def _build(self, value: Value | None, stream: BinaryIO, context: Any, path: str) -> Value | None:
        placed = self._placed
        given: dict[str, Value | None] = context._params.get("values", {})
        value = given.pop(placed.name, value)
        if value is not None:
            stream.seek(placed.addr)
            old = int.from_bytes(stream.read(size := byte_range(placed)[1] - placed.addr), "little")
            if _word(placed, stream) is None or repr(placed.decode(old)) != repr(value):  # a NaN keeps its bits
                old = old & ~placed.place.mask | placed.encode(value)
            stream.seek(placed.addr)
            stream.write(old.to_bytes(size, "little"))
        return value


class _Payload(Construct):  # type: ignore[misc]
    """The bytes that a field counts, as far as the message has them."""

    def __init__(self, part: Part) -> None:
        super().__init__()
        self.flagbuildnone = True
        self._part = part

    def _parse(self, stream: BinaryIO, context: Any, path: str) -> bytes | None:
        if (payload := _payload_range(self._part, stream)) is None:
            return None
        stream.seek(0)
        value = context._root["_found"][self._part.payload_name] = stream.read()[payload[0] : payload[1]]
        return value

    def _build(self, value: bytes | None, stream: BinaryIO, context: Any, path: str) -> bytes | None:
        given: dict[str, bytes | None] = context._params.get("values", {})
        value = given.pop(self._part.payload_name, value)
        if value:
            stream.seek(self._part.payload_range(0)[0])
            stream.write(value)
        return value
