"""Matching two generations' buffers by their use, whatever their slots' numbers and however they are reached."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from captures.arrays import Mask
from decoders.ane.figures import Figure
from register_db.model.definitions import TASK
from workbench.analysis.diffing.ane.differences import Difference, TaskPairs
from workbench.analysis.diffing.ane.sequence import most_voted
from workbench.analysis.diffing.ane.task_items import Item, Reading
from workbench.core.field_names import elements_named
from workbench.core.run import RunData

__all__ = ["BufferUses", "Use"]

_BASES = {
    "src": "tile_src.base",
    "src2": "tile_src.base2",
    "dst": "tile_dst.base",
    "weights": "kernel_dma.base",
    "table": "kernel_dma.lut_base",
}
"""Each operand, and the field whose record carries its slot from H14."""
_SHARING_BUFFERS = (("src", "src2", "dst"), ("weights",), ("table",))
"""Weights and tables share a slot on some generations and not on others, so each is matched on its own."""
_OFFSET = "kernel_dma.coeff_offset"
_TABLE_ROUTES = frozenset(
    f"kernel_dma.{name}"
    for name in (
        *("coeff_enable", "coeff_offset", "coeff_size", "coeff_cache_hint"),
        *("lut_enable", "lut_size", "lut_cache_hint"),
    )
)
_ORDERLESS = ("add", "mul", "max", "min")


class Use(NamedTuple):
    """The pairs in which an item serves the same use, those in which it doesn't, and what to report there for it."""

    same: Mask
    changed: Mask
    stand_in: Item | None = None


def _reading(figure: Figure, like: Reading | None = None) -> Reading:
    return Reading(figure.values, figure.known, lambda task: int(figure.values[task]), like.text if like else str)


class BufferUses:
    """Each buffer of A is matched with the buffer of B that it is most often paired with, stream by stream."""

    def __init__(self, a: RunData, b: RunData, pairs: TaskPairs) -> None:
        self._runs, self._pairs = (a, b), pairs
        self._operands = {role: (getattr(a.operands, role), getattr(b.operands, role)) for role in _BASES}
        self._in_buffers = {
            role: pairs.both(*(side.where.is_("buffer") & side.slot.known for side in sides))
            for role, sides in self._operands.items()
        }
        self._unmatched = {role: rows for roles in _SHARING_BUFFERS for role, rows in self._against_matching(roles)}
        for role in ("src", "src2"):
            self._unmatched[role] |= self._reversed_inputs()
        self._same_table = self._same_table_by_another_route()

    def changed_slots(self) -> Iterator[Difference]:
        """The uses that go against the matching, even where the slots' numbers are equal."""
        a = self._runs[0]
        for role, name in _BASES.items():
            addr = next((placed.addr for placed in elements_named(a.db, a.chip, name, (TASK,))), None)
            first, second = (_reading(side.slot) for side in self._operands[role])
            item = Item(f"{name} (slot)", TASK, addr, name.partition(".")[0], first, second, note="another buffer")
            yield Difference(item, None, self._unmatched[role])

    def by_use(self, item: Item) -> Use | None:
        """What is known of an item's use, if it has to do with a buffer."""
        names = {item.field.name, *item.field.aliases} if item.field else set()
        nowhere = np.zeros_like(self._same_table)
        if item.is_slot:
            # The high word of an address is in the same record.
            role = next((role for role, name in _BASES.items() if name in {n.replace("_high", "") for n in names}), None)
            if role is None:
                return None
            plain = self._in_buffers[role] & self._only_slots(item)
            return Use(plain, plain & self._unmatched[role])
        if _OFFSET in names:
            return self._absolute_offset(item)
        if _BASES["weights"] in names:  # it is compared as part of each offset
            return Use(self._pairs.both(*(side.base.known for side in self._operands["weights"])) & self._in_buffers["weights"], nowhere)
        return Use(self._same_table, nowhere) if names & _TABLE_ROUTES else None

    def _only_slots(self, item: Item) -> Mask:
        """The pairs whose records carry a slot and no other bits."""
        masks = []
        for run, reading in zip(self._runs, (item.a, item.b), strict=True):
            framing = run.task_set.framing
            plain = [t for t in np.unique(reading.keys).tolist() if t == framing.tag_of_slot(framing.slot_in_tag(t))]
            masks.append(np.isin(reading.keys, plain))
        return self._pairs.both(*masks)

    def _absolute_offset(self, item: Item) -> Use:
        """H13 gives where a core's weights start in the buffer, and later generations how far that is from a base."""
        readings, fetching = [], []
        for side, written in zip(self._operands["weights"], (item.a, item.b), strict=True):
            offset, size = side.offsets[item.index[0]], side.sizes[item.index[0]]
            fetching.append(side.where.is_("buffer") & offset.known & (size.filled(0) > 0))
            readings.append(_reading(offset, written))
        absolute = replace(item, a=readings[0], b=readings[1], note="from the buffer's start")
        known = self._pairs.both(*fetching)
        return Use(known | self._same_table, known & self._pairs.differing(absolute), absolute)

    def _same_table_by_another_route(self) -> Mask:
        """H13 fetches an activation's table as if it were weights, and later generations through a channel of its own."""
        task_a, task_b, _ = self._pairs
        first, second = self._operands["table"]
        same = self._in_buffers["table"] & self._pairs.both(*(w.where.is_("none") for w in self._operands["weights"]))
        for in_a, in_b in ((first.base, second.base), (first.bytes, second.bytes)):
            same &= self._pairs.both(in_a.known, in_b.known) & (in_a.values[task_a] == in_b.values[task_b])
        route_a, route_b = (run.operands.fields.number("kernel_dma.lut_enable").filled(0) for run in self._runs)
        return np.asarray(same & (route_a[task_a] != route_b[task_b]))

    def _against_matching(self, roles: tuple[str, ...]) -> Iterator[tuple[str, Mask]]:
        uses = {}
        for role in roles:
            rows = np.flatnonzero(self._in_buffers[role])
            sides = (
                zip(run.task_set.stream[tasks[rows]].tolist(), side.slot.values[tasks[rows]].tolist(), strict=True)
                for run, side, tasks in zip(self._runs, self._operands[role], self._pairs[:2], strict=True)
            )
            uses[role] = rows, list(zip(*sides, strict=True))
        matched = most_voted(use for _, each in uses.values() for use in each)
        for role, (rows, each) in uses.items():
            against = np.zeros(len(self._pairs.state), np.bool_)
            against[rows] = [matched.get(in_a) != in_b for in_a, in_b in each]
            yield role, against

    def _reversed_inputs(self) -> Mask:
        """Inputs are numbered by rising slot, so `a - b` against `b - a` differs only in their slots' order."""
        rising = [
            (first.slot.values < second.slot.values)[tasks]
            for first, second, tasks in zip(self._operands["src"], self._operands["src2"], self._pairs[:2], strict=True)
        ]
        orderless = self._pairs.both(*(run.operands.op.name.is_(*_ORDERLESS) for run in self._runs))
        return np.asarray(self._in_buffers["src"] & self._in_buffers["src2"] & ~orderless & (rising[0] != rising[1]))
