"""One word as its fields and its leftover bits. Every listing, diff, table and view starts from here."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from register_db import Layout, Placed, Value
from register_db.model.definitions import bits_text

__all__ = ["BitRange", "Word", "WordField", "bit_runs", "decode_word", "short_name", "unknown_name", "word_layout"]


class BitRange(NamedTuple):
    """A run of bits in the word at an address. As text, it is what bits with no name are called: `task+0x4c[21]`."""

    space: str
    addr: int
    lsb: int
    width: int

    def __str__(self) -> str:
        return unknown_name(*self)

    @property
    def mask(self) -> int:
        """Its bits in the word."""
        return (1 << self.width) - 1 << self.lsb

    def raw(self, word: int) -> int:
        """Its bits of a word."""
        return (word & self.mask) >> self.lsb


class WordField(NamedTuple):
    """A field in a word that need not start at the field's own address."""

    placed: Placed
    shift: int
    """The bit of the word from which the field's own bits count. It is negative if the word starts later."""

    @property
    def mask(self) -> int:
        """Its bits in the word."""
        return (1 << self.placed.place.width) - 1 << self.placed.place.lsb + self.shift

    def own_word(self, word: int) -> int:
        """A word, moved to where `Placed` reads it."""
        return word >> self.shift if self.shift >= 0 else word << -self.shift


class Word(NamedTuple):
    """A value at an address. One without a `space` is framing or plain data, whose bits can have no names."""

    value: int
    space: str = ""
    addr: int = 0
    bits: int = 32
    fields: Sequence[WordField] = ()
    """Those that lie wholly inside it."""
    named: int = 0
    """The bits that belong to a field, even to one that it holds only in part."""

    @property
    def values(self) -> list[tuple[Placed, Value]]:
        """The natural value of each field."""
        return [(field.placed, field.placed.decode(field.own_word(self.value))) for field in self.fields]

    @property
    def unknown(self) -> int:
        """The bits that are set and have no name."""
        return self.value & ~self.named if self.space else 0

    def unknown_ranges(self) -> Iterator[BitRange]:
        """In each gap between fields, the bits from the lowest to the highest that is set."""
        unknown = self.unknown
        for lsb, width in bit_runs(~self.named & (1 << unknown.bit_length()) - 1):
            if inside := unknown & (1 << width) - 1 << lsb:
                lowest = (inside & -inside).bit_length() - 1
                yield BitRange(self.space, self.addr, lowest, inside.bit_length() - lowest)


def decode_word(layout: Layout, addr: int, value: int, size: int = 4) -> Word:
    """The word of `size` bytes at an address. It may be as long as a whole message, read as little-endian."""
    return Word(value, layout.space, addr, 8 * size, *word_layout(layout, addr, size))


@lru_cache(maxsize=1 << 16)
def word_layout(layout: Layout, addr: int, size: int = 4) -> tuple[Sequence[WordField], int]:
    """The `fields` and the `named` bits of any word at an address, for those who decode a whole column of them."""
    ordered, fields, named = _in_order(layout), [], 0
    # A field's own word has up to 8 bytes, so it can start 7 before this one.
    start, stop = (bisect_left(ordered, edge, key=lambda placed: placed.addr) for edge in (addr - 7, addr + size))
    for placed in ordered[start:stop]:
        shift = 8 * (placed.addr - addr)
        named |= placed.place.mask << 64 + shift >> 64
        if 0 <= shift + placed.place.lsb <= 8 * size - placed.place.width:
            fields.append(WordField(placed, shift))
    return tuple(fields), named & (1 << 8 * size) - 1


@lru_cache(maxsize=256)
def _in_order(layout: Layout) -> list[Placed]:
    return list(layout.fields.values())


def bit_runs(mask: int) -> Iterator[tuple[int, int]]:
    """The lowest bit and the width of each run of set bits, lowest first."""
    while mask:
        lsb = (mask & -mask).bit_length() - 1
        above = (mask >> lsb) + 1
        width = (above & -above).bit_length() - 1
        yield lsb, width
        mask &= -1 << (lsb + width)


def unknown_name(space: str, addr: int, lsb: int, width: int) -> str:
    """What to call bits that have no name, such as `task+0x4c[21]`."""
    return f"{space}+{addr:#x}[{bits_text(lsb, width)}]"


def short_name(placed: Placed) -> str:
    """A field's name without its block, and with `?` if it is only a hypothesis."""
    return placed.name.partition(".")[2] + ("?" if placed.place.status == "hypothesis" else "")
