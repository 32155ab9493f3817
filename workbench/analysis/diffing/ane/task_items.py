"""The things that can be compared between two runs' tasks, each as a column of numbers for either run."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache, partial

import numpy as np

from captures.arrays import Mask, Numbers
from decoders.columns import natural_values
from decoders.words import bit_runs, unknown_name
from register_db import Field, Placed, Value
from register_db.model.definitions import DESCRIPTOR_SPACES, HEADER, TASK
from workbench.core.run import RunData

__all__ = ["Item", "Reading", "field_item", "same_generation", "task_items"]

_Columns = Callable[[RunData, str, int], tuple[Numbers, Mask]]


@dataclass(frozen=True)
class Reading:
    """An item in one run: a number for each task that is equal where the item is, and what that number stands for."""

    keys: Numbers
    present: Mask
    value: Callable[[int], Value]
    text: Callable[[Value], str]
    default: Value | None = None
    """What the database takes a task to mean that doesn't write it."""
    default_key: int = 0
    """The default's key, or else that of bits that are all zero."""

    def at(self, task: int) -> Value | None:
        """The natural value in a task."""
        return self.value(task) if self.present[task] else None

    def with_default(self) -> "Reading":
        """The same, with the default in the tasks that leave it out."""
        if (default := self.default) is None:
            return self
        keys = np.where(self.present, self.keys, np.uint64(self.default_key))
        return Reading(
            keys, np.ones_like(self.present), lambda t: self.value(t) if self.present[t] else default, self.text
        )


@dataclass(frozen=True)
class Item:
    """A field, a run of unknown bits, a buffer slot, or the writes that a later one overwrites."""

    name: str
    space: str
    addr: int | None
    block: str
    a: Reading
    b: Reading
    read: Callable[[RunData], Reading | None]
    """Reads it in any run, for the matrix. None if that run's chip has no such thing."""
    lsb: int | None = None
    width: int | None = None
    status: str | None = None
    rule: str | None = None
    """The rule that sets it aside."""
    speaks_when_absent: bool = True
    """False if a zero here need not be reported when the other task lacks the word, since named fields do that."""
    field: Field | None = None
    """The field that it is, or whose slot it is."""
    index: tuple[int, ...] = ()
    is_slot: bool = False
    note: str = ""
    """What its rows say about their values."""


def same_generation(a: RunData, b: RunData) -> bool:
    """Whether two runs' descriptors can be compared bit for bit."""
    return a.chip.generation == b.chip.generation or not len(a.task_set) or not len(b.task_set)


def _hex(value: Value) -> str:
    return f"{value:#x}"


def _keys(placed: Placed, words: Numbers, names: dict[str, int]) -> Numbers:
    numbers = natural_values(placed, words)
    if placed.place.type != "enum":
        return numbers.astype(np.float64).view(np.uint64)
    # By name, since a name may have another number on another chip.
    distinct, codes = np.unique(numbers, return_inverse=True)
    texts = (str(placed.decode(int(number) << placed.place.lsb)) for number in distinct)
    return np.array([names.setdefault(text, len(names)) for text in texts], np.uint64)[codes]


def _column(run: RunData, space: str, addr: int) -> tuple[Numbers, Mask]:
    return run.task_set.column(space, addr)


def _place(run: RunData, placed: Placed) -> Placed | None:
    return run.db.layout(placed.field.space, run.chip).fields.get(placed.name)


def _field(like: Placed, names: dict[str, int], column: _Columns, run: RunData) -> Reading | None:
    if (placed := _place(run, like)) is None:
        return None
    words, present = column(run, placed.field.space, placed.addr)
    keys = _keys(placed, words, names) * present
    word = 0 if placed.place.default is None else placed.encode(placed.place.default)
    default = None if placed.place.default is None else placed.decode(word)
    key = int(_keys(placed, np.array([word], np.uint32), names)[0])
    return Reading(keys, present, lambda task: placed.decode(int(words[task])), placed.format, default, key)


def _bits(like: RunData, place: tuple[str, int, int, int], column: _Columns, run: RunData) -> Reading | None:
    if not same_generation(like, run):
        return None
    space, addr, lsb, width = place
    words, present = column(run, space, addr)
    keys = words >> np.uint32(lsb) & np.uint32((1 << width) - 1)
    return Reading(keys, present, lambda task: int(keys[task]), _hex)


def _slot(like: RunData, addr: int, field: Placed | None, run: RunData) -> Reading | None:
    tasks, framing = run.task_set, run.task_set.framing
    if not same_generation(like, run):
        placed = _place(run, field) if field else None
        if placed is None or type(framing) is not type(like.task_set.framing):
            return None
        addr = placed.addr
    tags = tasks.tags(addr)

    def value(task: int) -> Value:
        tag = int(tags[task])
        slot = framing.slot_in_tag(tag)
        return (-1 if slot is None else slot) if tag == framing.tag_of_slot(slot) else f"record bits {tag:#x}"

    return Reading(tags, tasks.column(TASK, addr)[1] & (tags != 0), value, str)


def _overwritten(like: RunData, addr: int, run: RunData) -> Reading | None:
    if not same_generation(like, run):
        return None
    earlier = dict(run.task_set.rewrites(addr))
    keys, present = np.zeros(len(run.task_set), np.uint64), np.zeros(len(run.task_set), np.bool_)
    for task, values in earlier.items():
        keys[task], present[task] = hash(tuple(values)) % (1 << 64), True
    return Reading(keys, present, lambda task: " ".join(map(hex, earlier[task])), str)


def _nothing(run: RunData) -> Reading:
    return Reading(np.zeros(len(run.task_set), np.uint64), np.zeros(len(run.task_set), np.bool_), int, str)


def field_item(a: RunData, b: RunData, placed: Placed, column: _Columns = _column) -> Item:
    """A field that has a place on either run's chip. On a chip where it has none, no task writes it."""
    read, field, place = partial(_field, placed, {}, column), placed.field, placed.place
    statuses = {each.place.status for run in (a, b) if (each := _place(run, placed))}
    status = next((s for s in ("hypothesis", "reported") if s in statuses), place.status)
    named = (placed.name, field.space, placed.addr, field.block, read(a) or _nothing(a), read(b) or _nothing(b), read)
    return Item(*named, place.lsb, place.width, status, field=field, index=placed.index)


def task_items(a: RunData, b: RunData, rules: frozenset[str]) -> Iterator[Item]:
    """All that either run writes and both can express, in address order. Each is made when it is asked for."""
    column, alike = lru_cache(maxsize=8)(_column), same_generation(a, b)
    for space in DESCRIPTOR_SPACES:
        layout_a, layout_b = (run.db.layout(space, run.chip) for run in (a, b))
        written_a, written_b = (set(run.task_set.addresses(space)) for run in (a, b))
        by_addr: dict[int, list[Placed]] = {addr: [] for addr in (written_a | written_b if alike else ())}
        for name, first in layout_a.fields.items():
            if second := layout_b.fields.get(name):
                other_defaults = "defaults" in rules and first.place.default != second.place.default
                if first.addr in written_a or second.addr in written_b or other_defaults:
                    by_addr.setdefault(first.addr, []).append(first)
        position = a.task_set.framing.position_bits() if alike and space == HEADER and "position" in rules else {}
        for addr, fields in sorted(by_addr.items()):
            for placed in fields:
                item = field_item(a, b, placed, column)
                rule = "position" if placed.field.role == "position" else "volatile" if placed.field.volatile else None
                yield replace(item, rule=rule) if rule in rules else item
            block = layout_a.block_at(addr) or space
            unknown = ~sum(placed.place.mask for placed in fields) & ~position.get(addr, 0) & 0xFFFFFFFF
            for lsb, width in bit_runs(unknown) if alike else ():
                place, read = (space, addr, lsb, width), partial(_bits, a, (space, addr, lsb, width), column)
                if (in_a := read(a)) and (in_b := read(b)):
                    named = (unknown_name(*place), space, addr, block, in_a, in_b, read)
                    yield Item(*named, lsb, width, speaks_when_absent=not fields)
            if space == TASK:
                yield from _record_items(a, b, addr, fields, block)


def _record_items(a: RunData, b: RunData, addr: int, fields: list[Placed], block: str) -> Iterator[Item]:
    label, field = (fields[0].name, fields[0].field) if len(fields) == 1 else (f"{TASK}+{addr:#x}", None)
    slot, overwritten = partial(_slot, a, addr, next(iter(fields), None)), partial(_overwritten, a, addr)
    for what, read in (("slot", slot), ("overwritten", overwritten)):
        if (in_b := read(b)) and (in_a := read(a)) and (in_a.present.any() or in_b.present.any()):
            item = Item(f"{label} ({what})", TASK, addr, block, in_a, in_b, read)
            yield replace(item, field=field, is_slot=True) if what == "slot" else item
