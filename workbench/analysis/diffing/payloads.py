"""Comparing the bytes that events carry, such as firmware commands, field by field."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from decoders.messages.commands import describe_command, describe_structure
from register_db import Placed, Value
from workbench.core.run import RunData

__all__ = ["Difference", "Payload", "parse_payload"]


class Difference(NamedTuple):
    """A field, or a word of unnamed bits, that differs."""

    name: str
    addr: int | None
    a: Value | None
    b: Value | None
    placed: Placed | None = None


class Payload(NamedTuple):
    """Some bytes as named fields, and what is left when those are zeroed."""

    fields: dict[str, tuple[Placed, Value]]
    rest: bytes

    def digest(self, rules: frozenset[str]) -> int:
        """A hash of all that no rule would set aside."""
        kept = [
            (name, value)
            for name, (placed, value) in self.fields.items()
            if not (placed.field.volatile and "volatile" in rules)
            and not (placed.field.type == "address" and "addresses" in rules)
        ]
        return int.from_bytes(hashlib.blake2b(repr(kept).encode() + self.rest, digest_size=8).digest(), "little")

    def against(self, other: Payload) -> Iterator[Difference]:
        """Every difference, before any rule is applied."""
        if len(self.rest) != len(other.rest):
            yield Difference("length", None, len(self.rest), len(other.rest))
        for name in {**self.fields, **other.fields}:
            (placed_a, a), (placed_b, b) = self.fields.get(name, (None, None)), other.fields.get(name, (None, None))
            if repr(a) != repr(b) and (placed := placed_a or placed_b):
                yield Difference(name, placed.addr, a, b, placed)
        size = min(len(self.rest), len(other.rest))
        left, right = (np.frombuffer(rest[:size] + bytes(-size % 4), "<u4") for rest in (self.rest, other.rest))
        for word in np.flatnonzero(left != right).tolist():
            yield Difference(f"bytes+{4 * word:#x}", 4 * word, int(left[word]), int(right[word]))


def parse_payload(run: RunData, structure: str | None, data: bytes) -> Payload:
    """Decode a command, or a snapshot whose name is the plural of a structure's, such as `channels`."""
    if structure is None:
        found = [(placed.name, 0, placed, value) for placed, value in describe_command(run.db, run.chip, data)[1]]
    else:
        known = run.db.structures.get(structure.removesuffix("s"))
        size = known.size if known else None
        found = (
            [
                (f"{placed.name} of entry {start // size}", start, placed, value)
                for start in range(0, len(data), size)
                for placed, value in describe_structure(run.db, known.name, run.chip, data[start : start + size])
            ]
            if known and size
            else []
        )
    rest = bytearray(data)
    for _, start, placed, _ in found:
        word = slice(start + placed.addr, start + placed.addr + 8)
        rest[word] = (int.from_bytes(rest[word], "little") & ~placed.place.mask).to_bytes(len(rest[word]), "little")
    return Payload({name: (placed, value) for name, _, placed, value in found}, bytes(rest))
