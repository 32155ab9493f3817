"""One message, as its fields and its leftover bits."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from decoders.messages.formats import Part, byte_range, message_format
from decoders.messages.found import Route
from decoders.words import BitRange, Word, WordField, word_layout
from register_db import Chip, Database, Placed, Value
from register_db.model.queues import TO_DEVICE, Queue

__all__ = ["Message", "MessageKind", "read_message"]


@dataclass(frozen=True, eq=False)
class MessageKind:
    """What messages share that go the same way and have the same layouts."""

    device: str | None
    queue: str | None
    direction: str | None
    name: str
    parts: tuple[Part, ...]
    declared: Queue | None
    space: str
    """Where a new field of theirs belongs: their last layout, or else their queue."""
    choosing: tuple[Part, ...] = ()
    """The structures whose selectors are yet to be read."""

    @classmethod
    def of(cls, db: Database, chip: Chip, route: Route) -> MessageKind:
        """That of a route's messages, before any selector has been read."""
        form = message_format(db, chip, route.space, route.direction or TO_DEVICE)
        declared = db.queues.get(route.space) or db.queues.get(route.queue or "")
        return cls(*route[:3], route.space, tuple(form.parts), declared, route.space, tuple(form.choosing))

    def chosen(self, number: int | None) -> MessageKind:
        """What it becomes when its next selector has a value, or None for one that is absent."""
        part, *later = self.choosing
        if number is None:
            return replace(self, choosing=tuple(later))
        is_inner = part.structure.extends is not None
        name = part.name_for(number) or f"{self.name}." * is_inner + f"{number:#x}"
        if (layout := part.choices.get(number)) is None:
            return replace(self, name=name, choosing=tuple(later))
        choosing = (layout, *later) if layout.selector else tuple(later)
        return replace(self, name=name, parts=(*self.parts, layout), space=layout.name, choosing=choosing)

    def space_at(self, addr: int) -> str:
        """Where a new field at an address belongs: with the fields of its word, in the header, or else in `space`."""
        beside = (part for part in reversed(self.parts) if word_layout(part.layout, addr & ~3)[1])
        before_payload = (part for part in self.parts if part.length and addr < part.payload_range(0)[0])
        return next((part.name for part in (*beside, *before_payload)), self.space)

    @property
    def key(self) -> tuple[str | None, str | None, str | None, str]:
        """What it is known by in another run."""
        return self.device, self.queue, self.direction, self.name


@dataclass(frozen=True)
class Message:
    """Some bytes, read as a kind of message."""

    kind: MessageKind
    data: bytes
    origin: int = 0
    """The address of its first byte, where it is an access to an inner space."""
    missing: int = 0
    """The bits that no access gave, which are 0 in `data`."""

    @cached_property
    def _bits(self) -> int:
        return int.from_bytes(self.data, "little")

    def _own_word(self, field: WordField) -> int:
        if field.shift < 0:
            return field.own_word(self._bits)
        return int.from_bytes(self.data[field.shift // 8 : field.shift // 8 + 8], "little")

    def _payload(self, part: Part) -> tuple[int, int] | None:
        if part.length is None or self.origin or byte_range(part.length)[1] > len(self.data):
            return None
        field = WordField(part.length, 8 * part.length.addr)
        if self.missing & field.mask:
            return None
        return part.payload_range(max(0, int(part.length.decode(self._own_word(field)))))

    @cached_property
    def fields(self) -> list[WordField]:
        """The fields that it holds whole, outermost structure first."""
        found = []
        for part in self.kind.parts:
            start, end = self._payload(part) or (len(self.data), len(self.data))
            for field in word_layout(part.layout, self.origin, len(self.data))[0]:
                first, last = byte_range(field.placed)
                is_counted_out = first - self.origin >= start and last - self.origin > end
                if not is_counted_out and not (self.missing and self.missing & field.mask):
                    found.append(field)
        return found

    @cached_property
    def values(self) -> list[tuple[Placed, Value]]:
        """The natural value of each field."""
        return [(field.placed, field.placed.decode(self._own_word(field))) for field in self.fields]

    @property
    def payloads(self) -> dict[str, bytes]:
        """The bytes that its length fields count."""
        spans = ((part, self._payload(part)) for part in self.kind.parts)
        return {part.payload_name: self.data[span[0] : span[1]] for part, span in spans if span}

    @cached_property
    def named(self) -> int:
        """The bits that belong to its fields, counted from the lowest bit of its first byte."""
        named = 0
        for field in self.fields:
            named |= field.mask
        return named

    def words(self) -> Iterator[Word]:
        """Its bytes, four at a time, with the bits that have a name. An access to an inner space is one word."""
        named = self.named.to_bytes(len(self.data), "little")
        step = len(self.data) if self.origin else 4
        for start in range(0, len(self.data), step):
            piece, mask = self.data[start : start + step], int.from_bytes(named[start : start + step], "little")
            yield Word(
                int.from_bytes(piece, "little"),
                self.kind.space_at(self.origin + start),
                self.origin + start,
                8 * len(piece),
                (),
                mask,
            )

    def unknown_ranges(self) -> Iterator[BitRange]:
        """The bits that are set and have no name, word by word."""
        return (bits for word in self.words() for bits in word.unknown_ranges())

    def raw(self, bits: BitRange) -> int:
        """The value of some of its bits."""
        start = bits.addr - self.origin
        return bits.raw(int.from_bytes(self.data[start : start + 8], "little"))


def read_message(db: Database, chip: Chip, route: Route, data: bytes) -> Message:
    """One message, with the layouts that its selectors choose."""
    kind = MessageKind.of(db, chip, route)
    while kind.choosing:
        selector = kind.choosing[0].selector
        assert selector
        word = int.from_bytes(data[selector.addr : selector.addr + 8], "little")
        kind = kind.chosen(selector.raw(word) if byte_range(selector)[1] <= len(data) else None)
    return Message(kind, data)
