"""The rules `defaults`, `unused` and `slots`, which compare what two generations' tasks mean."""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from captures.arrays import Mask
from register_db import Placed
from register_db.model.definitions import DESCRIPTOR_SPACES
from workbench.analysis.diffing.ane.buffer_uses import BufferUses, names_a_buffer
from workbench.analysis.diffing.ane.differences import Difference, TaskPairs
from workbench.analysis.diffing.ane.effects import Effects
from workbench.analysis.diffing.ane.task_items import Item, field_item
from workbench.core.run import RunData

__all__ = ["GenerationRules"]

_TRANSPORT = re.compile(
    r"(header|cache_dma)\..*|.*_alias_.*|.*(user_tag|dataset_id|cache_hint\w*|dependency_\w+)2?"
    r"|l2\.src2_element_size|tile_src\.format_mode2|tile_dst\.zero_pad_\w+"
)
"""Fields on how a task is scheduled and its data moved, which differ between any two generations."""
_LISTED_IN_A_BLOCK = 3


def _only_on_its_chip(run: RunData, other: RunData) -> Iterator[Placed]:
    for space in DESCRIPTOR_SPACES:
        written, theirs = set(run.task_set.addresses(space)), other.db.layout(space, other.chip).fields
        for placed in run.db.layout(space, run.chip).fields.values():
            if placed.addr in written and placed.name not in theirs and placed.field.role != "position":
                yield placed


def _by_block(names: set[str]) -> str:
    blocks: dict[str, list[str]] = {}
    for name in sorted(names):
        blocks.setdefault(name.partition(".")[0], []).append(name)
    return ", ".join(
        f"{len(each)} fields of {block}" if len(each) > _LISTED_IN_A_BLOCK else ", ".join(each)
        for block, each in blocks.items()
    )


class GenerationRules:
    """Judges items between runs of two generations. With all three rules off, every difference stands."""

    def __init__(self, a: RunData, b: RunData, pairs: TaskPairs, rules: frozenset[str]) -> None:
        self._runs, self._pairs, self._rules = (a, b), pairs, rules
        self._nowhere = np.zeros(len(pairs.state), np.bool_)
        self._effects = (Effects(a), Effects(b)) if "unused" in rules else None
        self._buffers = BufferUses(a, b, pairs) if "slots" in rules else None
        self.notices = list(dict.fromkeys(fault for each in self._effects or () for fault in each.faults))
        """What could not be used or compared."""

    def judge(self, item: Item) -> Iterator[Difference]:
        """Where an item differs, in parts. A value can differ where the words don't: by another default or base."""
        pairs, by_default = self._pairs, "defaults" in self._rules
        left = pairs.differing(item)
        use = self._buffers.by_use(item) if self._buffers else None
        if use and use.stand_in:
            yield Difference(use.stand_in, None, use.changed)
        other_defaults = by_default and not use and item.a.default_key != item.b.default_key
        if not left.any() and not other_defaults:
            return
        filled = replace(item, a=item.a.with_default(), b=item.b.with_default(), note="left out: the defaults differ")
        at_default = ~pairs.differing(filled) if by_default else self._nowhere
        unused = self._nowhere
        if self._effects and item.field:
            unused = pairs.both(*(effects.unused(item.field) for effects in self._effects))
        excuses = [("defaults", at_default), ("unused", unused)]
        if use:
            left &= ~use.changed
            excuses.append(("slots", use.same))
        elif other_defaults and None not in (item.a.default, item.b.default):
            yield Difference(filled, None, pairs.both(~item.a.present, ~item.b.present) & ~unused)
        for rule, holds in excuses:
            yield Difference(item, rule, left & holds)
            left &= ~holds
        yield Difference(item, None, left)

    def beyond_shared_fields(self) -> Iterator[Difference]:
        """Buffers, and the fields that only one chip is known to have: rows, unless they are about transport."""
        if self._buffers:
            yield from self._buffers.changed_slots()
        uncompared: list[set[str]] = [set(), set()]
        for side, (run, other) in enumerate((self._runs, self._runs[::-1])):
            for placed in _only_on_its_chip(run, other):
                of_buffers = names_a_buffer(placed.field)
                if of_buffers and self._buffers:
                    continue
                item = field_item(*self._runs, placed)
                rows = self._set_in(side, item)
                if "defaults" in self._rules and not of_buffers and not _TRANSPORT.fullmatch(placed.field.name):
                    yield Difference(replace(item, note=f"no known place on {other.chip}"), None, rows)
                elif rows.any():
                    uncompared[side].add(placed.field.name)
        if sides := [f"{side} sets {_by_block(names)}" for side, names in zip("AB", uncompared, strict=True) if names]:
            self.notices.append(f"Not compared, for lack of a place on the other chip: {'; '.join(sides)}.")

    def _set_in(self, side: int, item: Item) -> Mask:
        """The pairs in which one side's field has an effect, and is not at its default or, lacking one, at zero."""
        reading = (item.a, item.b)[side]
        is_set = reading.present & (reading.keys != np.uint64(reading.default_key))
        if self._effects and item.field:
            is_set &= ~self._effects[side].unused(item.field)
        return np.asarray(is_set[self._pairs[side]] & self._pairs.paired)
