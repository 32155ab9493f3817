"""The rules `defaults`, `unused` and `slots`, which compare what two generations' tasks mean and not what they write."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from captures.arrays import Mask
from decoders.ane.figures import Labels
from register_db.model.definitions import TASK
from workbench.analysis.diffing.ane.buffer_uses import BufferUses
from workbench.analysis.diffing.ane.differences import Difference, TaskPairs
from workbench.analysis.diffing.ane.effects import Effects
from workbench.analysis.diffing.ane.task_items import Item, Reading
from workbench.core.run import RunData

__all__ = ["GenerationRules"]

_OPERATION_BLOCKS = ("common", "ne", "pe")
_ONE_CHIP = "by a field that only one chip is known to have"


def _words(labels: Labels, numbers: dict[str, int]) -> Reading:
    keys = np.array([*(numbers.setdefault(name, len(numbers)) for name in labels.names), -1])[labels.codes]
    return Reading(keys, labels.codes >= 0, lambda task: labels.at(task) or "", str)


class GenerationRules:
    """Judges items between runs of two generations. With all three rules off, every difference stands."""

    def __init__(self, a: RunData, b: RunData, pairs: TaskPairs, rules: frozenset[str]) -> None:
        self._runs, self._pairs, self._rules = (a, b), pairs, rules
        self._explained = np.zeros(len(pairs.state), np.bool_)
        self._effects = (Effects(a), Effects(b)) if "unused" in rules else None
        self._buffers = BufferUses(a, b, pairs) if "slots" in rules else None
        self.faults = list(dict.fromkeys(fault for each in self._effects or () for fault in each.faults))

    def judge(self, item: Item) -> Iterator[Difference]:
        """Where an item differs, in parts. A value can differ where the words don't: by another default or base."""
        pairs = self._pairs
        left, unused, at_default = pairs.differing(item), self._unused(item), self._at_default(item)
        excuses = [("defaults", at_default), ("unused", unused)]
        if self._buffers and (use := self._buffers.by_use(item)):
            if use.stand_in:
                yield Difference(use.stand_in, None, use.changed)
            left &= ~use.changed
            excuses.append(("slots", use.same))
        elif "defaults" in self._rules and None not in (item.a.default, item.b.default):
            defaults = replace(item, a=item.a.with_default(), b=item.b.with_default(), note="left out: the defaults differ")
            neither = pairs.both(~item.a.present, ~item.b.present)
            yield Difference(defaults, None, neither & ~at_default & ~unused)
        for rule, holds in excuses:
            yield Difference(item, rule, left & holds)
            left &= ~holds
        if item.block in _OPERATION_BLOCKS:
            self._explained |= left
        yield Difference(item, None, left)

    def beyond_fields(self) -> Iterator[Difference]:
        """What no field of both chips shows. Ask after all items are judged."""
        if self._buffers:
            yield from self._buffers.changed_slots()
        for name in ("name", "activation") if "defaults" in self._rules else ():
            numbers: dict[str, int] = {}
            a, b = (_words(getattr(run.operands.op, name), numbers) for run in self._runs)
            item = Item(f"{TASK} ({name.replace('name', 'operation')})", TASK, None, TASK, a, b, note=_ONE_CHIP)
            differs = self._pairs.differing(item) & self._pairs.both(a.present, b.present)
            yield Difference(item, None, differs & ~self._explained)

    def _unused(self, item: Item) -> Mask:
        if self._effects is None or item.field is None:
            return np.zeros(len(self._pairs.state), np.bool_)
        return self._pairs.both(*(effects.unused(item.field) for effects in self._effects))

    def _at_default(self, item: Item) -> Mask:
        if "defaults" not in self._rules:
            return np.zeros(len(self._pairs.state), np.bool_)
        return ~self._pairs.differing(replace(item, a=item.a.with_default(), b=item.b.with_default()))
