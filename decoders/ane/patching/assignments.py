"""From `pe.op=min` or `task+0x4c[21]=1` to the bits that it sets."""

import re
from contextlib import suppress
from typing import NamedTuple

from captures.errors import InputError
from decoders.words import BitRange
from register_db import Chip, Database, Placed, Value
from register_db.errors import did_you_mean
from register_db.model.definitions import DESCRIPTOR_SPACES

__all__ = ["Assignment", "Settable", "assignments", "find_settable", "split_edit"]

_RAW_BITS = re.compile(r"(header|task)\+(0x[0-9a-f]{1,8})(?:\[([0-9]{1,2})(?::([0-9]{1,2}))?\])?")
_TRUTH = {"true": 1, "on": 1, "yes": 1, "false": 0, "off": 0, "no": 0}


class Settable(NamedTuple):
    """Bits of a task that a name stands for. `placed` is None for raw bits."""

    bits: BitRange
    placed: Placed | None = None

    def __str__(self) -> str:
        return self.placed.name if self.placed else str(self.bits)


class Assignment(NamedTuple):
    """Some bits, and the word that holds their new value."""

    target: Settable
    word: int


def split_edit(text: str) -> tuple[str, str]:
    """The two halves of `FIELD=VALUE`."""
    name, equals, value = (part.strip() for part in text.partition("="))
    if not (name and equals and value):
        raise InputError(f"an edit is FIELD=VALUE, such as pe.op=min or task+0x4c[21]=1, not {text!r}")
    return name, value


def find_settable(db: Database, chip: Chip, name: str) -> list[Settable]:
    """A field, each element of an array that has no index, or raw bits as `mmio unknowns` spells them."""
    if raw := _RAW_BITS.fullmatch(name.lower()):
        high = int(raw[3] or 31)
        addr, lsb = int(raw[2], 16), int(raw[4] or raw[3] or 0)
        if addr % 4 or not lsb <= high < 32:
            raise InputError("a word's address is a multiple of 4, and its bits are HIGH:LOW within 31:0", place=name)
        return [Settable(BitRange(raw[1], addr, lsb, high - lsb + 1))]
    stem = name.partition("[")[0]
    everything = [placed for space in DESCRIPTOR_SPACES for placed in db.layout(space, chip).fields.values()]
    elements = [placed for placed in everything if stem in (placed.field.name, *placed.field.aliases)]
    found = [placed for placed in elements if stem == name or placed.name == placed.field.name + name[len(stem) :]]
    if found:
        return [Settable(BitRange(p.field.space, p.addr, p.place.lsb, p.place.width), p) for p in found]
    if elements:
        raise InputError(f"there is no such element; the last is {elements[-1].name}", place=name)
    if stem in db.fields and db.fields[stem].space in DESCRIPTOR_SPACES:
        raise InputError(f"the database has no place for it on {chip}", place=name)
    names = {placed.field.name for placed in everything}
    raise InputError(f"no task field has this name{did_you_mean(stem, names)}", place=name)


def assignments(db: Database, chip: Chip, name: str, value: Value) -> list[Assignment]:
    """What setting a name to a natural value, a value's name or the text of either comes to."""
    try:
        return [Assignment(target, _encode(target, _plain(target, value))) for target in find_settable(db, chip, name)]
    except InputError:
        raise
    except ValueError as error:
        raise InputError(str(error)) from None
    except OverflowError:
        raise InputError(f"{name} can't hold {value}") from None


def _plain(target: Settable, value: Value) -> Value:
    """Text as the number that it spells, unless the field has a value of that name."""
    if not isinstance(value, str) or (target.placed and value in target.placed.place.values):
        return value
    if target.bits.width == 1 and value.lower() in _TRUTH:
        return _TRUTH[value.lower()]
    for parse in (int, lambda text: int(text, 0), float):
        with suppress(ValueError):
            return parse(value)
    names = ", ".join(target.placed.place.values) if target.placed else ""
    raise ValueError(f"{target} has no value {value!r}; it takes {names or 'a number'}")


def _encode(target: Settable, value: Value) -> int:
    bits, placed = target
    if placed is None:
        if not isinstance(value, int) or not 0 <= value < 1 << bits.width:
            raise ValueError(f"{bits} takes a whole number from 0 to {(1 << bits.width) - 1:#x}, not {value}")
        return value << bits.lsb
    word = placed.encode(value)
    if value and placed.decode(word) == 0:
        raise ValueError(f"{placed.name} is {placed.place.type}, in which {value} would become 0")
    return word
