"""One chip's view of a space: which field each bit belongs to, and how the bits read."""

import re
import struct
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from register_db.model.chips import Chip
from register_db.model.definitions import ACCESSES, Block, Field, Place

__all__ = ["Layout", "Placed", "Value"]

Value = int | float | bool | str
"""A field's natural value."""

_NUMBER = re.compile(r"[0-9]+|0x[0-9a-fA-F]+")


@dataclass(frozen=True, slots=True)
class Placed:
    """A field or register, or one element of an array of them, at its address on one chip."""

    name: str
    addr: int
    index: tuple[int, ...]
    field: Field
    place: Place

    def raw(self, word: int) -> int:
        """Its bits of a word."""
        return (word & self.place.mask) >> self.place.lsb

    def decode(self, word: int) -> Value:
        """Its natural value in a word. An `enum` value with no name comes as its number in a string."""
        raw, place, kind = self.raw(word), self.place, self.place.type
        if kind == "enum":
            return next((name for name, number in place.values.items() if number == raw), str(raw))
        if kind == "flag":
            return bool(raw)
        if kind in ("fp16", "fp32"):
            return float(struct.unpack("<e" if kind == "fp16" else "<f", raw.to_bytes(place.width // 8, "little"))[0])
        if kind == "signed" and raw >> (place.width - 1):
            raw -= 1 << place.width
        return (raw + place.bias) * place.scale

    def encode(self, value: Value) -> int:
        """The word that has this natural value in its bits and zero elsewhere."""
        place, kind = self.place, self.place.type
        if isinstance(value, str):
            value = place.value_name(value)
            if value not in place.values and not _NUMBER.fullmatch(value):
                raise ValueError(f"{self.name} has no value {value!r}; it has {', '.join(place.values) or 'no names'}")
            raw = place.values[value] if value in place.values else int(value, 16 if "x" in value else 10)
        elif kind in ("fp16", "fp32"):
            raw = int.from_bytes(struct.pack("<e" if kind == "fp16" else "<f", value), "little")
        else:
            steps, rest = divmod(value, place.scale)
            if rest:
                raise ValueError(f"{self.name} counts in steps of {place.scale}, so it can't be {value}")
            raw = int(steps) - place.bias
        least = -(1 << place.width - 1) if kind == "signed" else 0
        if not least <= raw < least + (1 << place.width):
            raise ValueError(f"{self.name} has {place.width} bits, which can't hold {value!r}")
        return raw << place.lsb & place.mask

    def format(self, value: Value) -> str:
        """A natural value as people expect to read it."""
        if isinstance(value, str):
            return f"{int(value):#x}" if value.isdecimal() else value
        if isinstance(value, float):
            return f"{value:.9g}" if self.place.type != "fp16" else f"{value:.5g}"
        is_pattern = self.place.type == "unsigned" and self.field.unit is None and value > 0xFFFF
        return f"{value:#x}" if self.place.type == "address" or is_pattern else str(int(value))


def _placed(fields: Iterable[Field], chip: Chip) -> list[Placed]:
    found = []
    for field in fields:
        if place := field.place_on(chip):
            for index, addr in place.elements():
                found.append(Placed(field.name + "".join(f"[{i}]" for i in index), addr, index, field, place))
    return sorted(found, key=lambda placed: (placed.addr, placed.place.lsb))


class Layout:
    """The fields and registers of one space on one chip, with arrays expanded, in address order."""

    def __init__(
        self, space: str, chip: Chip, fields: Iterable[Field], registers: Iterable[Field], blocks: Iterable[Block]
    ) -> None:
        self.space = space
        self.chip = chip
        self.fields = {placed.name: placed for placed in _placed(fields, chip)}
        self.registers = {placed.name: placed for placed in _placed(registers, chip)}
        self.spans = {block.name: span for block in blocks if (span := block.span_on(chip))}

    def seen_by(self, access: str) -> "Layout":
        """Without what only the other of `read` and `write` reaches."""
        return self._views.get(access, self)

    @cached_property
    def _views(self) -> dict[str, "Layout"]:
        views = {}
        if any(placed.place.access for placed in (*self.fields.values(), *self.registers.values())):
            for access in ACCESSES:
                view = views[access] = Layout(self.space, self.chip, (), (), ())
                view.spans, view._views = self.spans, {}
                view.fields, view.registers = (
                    {name: placed for name, placed in named.items() if placed.place.access in (None, access)}
                    for named in (self.fields, self.registers)
                )
        return views

    @cached_property
    def addresses(self) -> list[int]:
        """Where its fields and registers start, in order."""
        return sorted({placed.addr for placed in (*self.fields.values(), *self.registers.values())})

    def find(self, name: str) -> Placed | None:
        """A field by its name or an alias."""
        return self.fields.get(name) or self._aliases.get(name)

    def fields_at(self, addr: int) -> list[Placed]:
        """The fields of the word at an address, lowest bits first."""
        return self._fields_by_addr.get(addr, [])

    def register_at(self, addr: int) -> Placed | None:
        """The register that starts at an address."""
        return self._registers_by_addr.get(addr)

    def named_mask(self, addr: int) -> int:
        """The bits of the word at an address that have a name."""
        return sum(placed.place.mask for placed in self.fields_at(addr))

    def block_at(self, addr: int) -> str | None:
        """The block that an address lies in."""
        for name, span in self.spans.items():
            if span.addr <= addr < span.addr + span.size:
                return name
        known = self.register_at(addr) or next(iter(self.fields_at(addr)), None)
        return known.field.block if known else None

    @cached_property
    def _fields_by_addr(self) -> dict[int, list[Placed]]:
        by_addr: dict[int, list[Placed]] = {}
        for placed in self.fields.values():
            by_addr.setdefault(placed.addr, []).append(placed)
        return by_addr

    @cached_property
    def _registers_by_addr(self) -> dict[int, Placed]:
        return {placed.addr: placed for placed in self.registers.values()}

    @cached_property
    def _aliases(self) -> dict[str, Placed]:
        return {
            alias + placed.name.removeprefix(placed.field.name): placed
            for placed in self.fields.values()
            for alias in placed.field.aliases
        }
