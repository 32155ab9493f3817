"""The things that can be compared between two runs' tasks, each as a column of numbers for either run."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from captures.arrays import Mask, Numbers
from decoders.columns import natural_values
from decoders.words import bit_runs, unknown_name
from register_db import Field, Placed, Value
from register_db.model.definitions import DESCRIPTOR_SPACES, HEADER, TASK
from workbench.core.run import RunData

__all__ = ["Item", "Reading", "same_generation", "task_items"]

_Column = tuple[Numbers, Mask]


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

    def at(self, task: int) -> Value | None:
        """The natural value in a task."""
        return self.value(task) if self.present[task] else None

    def with_default(self) -> "Reading":
        """The same, with the default in the tasks that leave it out."""
        if (default := self.default) is None:
            return self
        keys = np.where(self.present, self.keys, np.uint64(self.default_key))
        return Reading(keys, np.ones_like(self.present), lambda t: self.value(t) if self.present[t] else default, self.text)


@dataclass(frozen=True)
class Item:
    """A field, a run of unknown bits, a buffer slot, or the writes that a later one overwrites."""

    name: str
    space: str
    addr: int | None
    block: str
    a: Reading
    b: Reading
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


def _field(placed: Placed, column: _Column, names: dict[str, int]) -> Reading:
    words, present = column
    keys = _keys(placed, words, names) * present
    reading = Reading(keys, present, lambda task: placed.decode(int(words[task])), placed.format)
    if placed.place.default is None:
        return reading
    word = placed.encode(placed.place.default)
    key = int(_keys(placed, np.array([word], np.uint32), names)[0])
    return replace(reading, default=placed.decode(word), default_key=key)


def _bits(column: _Column, lsb: int, width: int) -> Reading:
    words, present = column
    keys = words >> np.uint32(lsb) & np.uint32((1 << width) - 1)
    return Reading(keys, present, lambda task: int(keys[task]), _hex)


def _slot(run: RunData, addr: int, present: Mask) -> Reading:
    tags, framing = run.task_set.tags(addr), run.task_set.framing

    def value(task: int) -> Value:
        tag = int(tags[task])
        slot = framing.slot_in_tag(tag)
        return (-1 if slot is None else slot) if tag == framing.tag_of_slot(slot) else f"record bits {tag:#x}"

    return Reading(tags, present & (tags != 0), value, str)


def _overwritten(run: RunData, addr: int) -> Reading:
    earlier = dict(run.task_set.rewrites(addr))
    keys, present = np.zeros(len(run.task_set), np.uint64), np.zeros(len(run.task_set), np.bool_)
    for task, values in earlier.items():
        keys[task], present[task] = hash(tuple(values)) % (1 << 64), True
    return Reading(keys, present, lambda task: " ".join(map(hex, earlier[task])), str)


def _rule(placed: Placed, rules: frozenset[str]) -> str | None:
    rule = "position" if placed.field.role == "position" else "volatile" if placed.field.volatile else None
    return rule if rule in rules else None


def task_items(a: RunData, b: RunData, rules: frozenset[str]) -> Iterator[Item]:
    """All that either run writes and both can express, in address order. Each is made when it is asked for."""

    @lru_cache(maxsize=8)
    def column(run: RunData, space: str, addr: int) -> _Column:
        return run.task_set.column(space, addr)

    alike = same_generation(a, b)
    for space in DESCRIPTOR_SPACES:
        layout_a, layout_b = (run.db.layout(space, run.chip) for run in (a, b))
        written_a, written_b = (set(run.task_set.addresses(space)) for run in (a, b))
        shared = [
            (placed, layout_b.fields[name]) for name, placed in layout_a.fields.items() if name in layout_b.fields
        ]
        by_addr: dict[int, list[tuple[Placed, Placed]]] = {
            addr: [] for addr in (written_a | written_b if alike else ())
        }
        for first, second in shared:
            other_defaults = "defaults" in rules and first.place.default != second.place.default
            if first.addr in written_a or second.addr in written_b or other_defaults:
                by_addr.setdefault(first.addr, []).append((first, second))
        for addr, pairs in sorted(by_addr.items()):
            for first, second in pairs:
                names: dict[str, int] = {}
                in_a = _field(first, column(a, space, first.addr), names)
                in_b = _field(second, column(b, space, second.addr), names)
                place, rule = first.place, _rule(first, rules)
                status = next(
                    (s for s in ("hypothesis", "reported") if s in (place.status, second.place.status)), place.status
                )
                named = (first.name, space, addr, first.field.block, in_a, in_b, place.lsb, place.width, status, rule)
                yield Item(*named, field=first.field, index=first.index)
            block = layout_a.block_at(addr) or space
            if alike:
                unknown = ~sum(first.place.mask for first, _ in pairs) & 0xFFFFFFFF
                position = (
                    a.task_set.framing.position_bits().get(addr, 0) if space == HEADER and "position" in rules else 0
                )
                for lsb, width in bit_runs(unknown & ~position):
                    in_a, in_b = (_bits(column(run, space, addr), lsb, width) for run in (a, b))
                    name = unknown_name(space, addr, lsb, width)
                    yield Item(name, space, addr, block, in_a, in_b, lsb, width, speaks_when_absent=not pairs)
            if space == TASK:
                yield from _record_items(a, b, addr, pairs, block, column)


def _record_items(
    a: RunData,
    b: RunData,
    addr: int,
    pairs: list[tuple[Placed, Placed]],
    block: str,
    column: Callable[[RunData, str, int], _Column],
) -> Iterator[Item]:
    addr_b = pairs[0][1].addr if pairs else addr
    label = pairs[0][0].name if len(pairs) == 1 else f"{TASK}+{addr:#x}"
    if type(a.task_set.framing) is type(b.task_set.framing):
        in_a, in_b = _slot(a, addr, column(a, TASK, addr)[1]), _slot(b, addr_b, column(b, TASK, addr_b)[1])
        if in_a.present.any() or in_b.present.any():
            field = pairs[0][0].field if len(pairs) == 1 else None
            yield Item(f"{label} (slot)", TASK, addr, block, in_a, in_b, field=field, is_slot=True)
    if same_generation(a, b):
        in_a, in_b = _overwritten(a, addr), _overwritten(b, addr)
        if in_a.present.any() or in_b.present.any():
            yield Item(f"{label} (overwritten)", TASK, addr, block, in_a, in_b)
