"""Matching two generations' buffers by their use, whatever their slots' numbers and however they are reached."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from captures.arrays import Mask
from register_db import Field
from register_db.model.definitions import TASK
from workbench.analysis.diffing.ane.differences import Difference, TaskPairs
from workbench.analysis.diffing.ane.layer_matching import ORDERLESS
from workbench.analysis.diffing.ane.sequence import most_voted
from workbench.analysis.diffing.ane.task_items import Item, Reading
from workbench.core.run import RunData

__all__ = ["BufferUses", "Use", "from_buffer_start", "names_a_buffer"]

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
_BUFFER_FIELDS = re.compile(
    r"header\.(\w+_slot\w*|\w+_in_memory)|kernel_dma\.(lut_)?base|common\.dma_sources|tile_src\.enable2"
)


class Use(NamedTuple):
    """The pairs in which an item serves the same use, those in which it doesn't, and what to report there for it."""

    same: Mask
    changed: Mask
    stand_in: Item | None = None


def names_a_buffer(field: Field) -> bool:
    """Whether a field is one generation's way to say which buffer an operand is in."""
    return any(_BUFFER_FIELDS.fullmatch(name) for name in (field.name, *field.aliases))


def _slots(role: str, run: RunData) -> Reading:
    slot = getattr(run.operands, role).slot
    return Reading(slot.filled(0), slot.known, lambda task: int(slot.values[task]), str)


def _fetches(run: RunData, core: int) -> Mask:
    weights = run.operands.weights
    return np.asarray(weights.where.is_("buffer") & weights.offsets[core].known & (weights.sizes[core].filled(0) > 0))


def from_buffer_start(item: Item, a: RunData, b: RunData) -> Item | None:
    """For a core's weight offset, which H13 counts from the buffer's start and later generations from a base."""
    if item.is_slot or item.field is None or _OFFSET not in (item.field.name, *item.field.aliases):
        return None

    def absolute(written: Reading, run: RunData) -> Reading:
        if item.index[0] >= len(run.operands.weights.offsets):
            return written
        offsets, fetches = run.operands.weights.offsets[item.index[0]].values, _fetches(run, item.index[0])
        keys = np.where(fetches, offsets.astype(np.float64).view(np.uint64), written.keys)
        return Reading(
            keys, fetches | written.present, lambda t: int(offsets[t]) if fetches[t] else written.value(t), written.text
        )

    def read(run: RunData) -> Reading | None:
        written = item.read(run)
        return written and absolute(written, run)

    return replace(item, a=absolute(item.a, a), b=absolute(item.b, b), read=read, note="from the buffer's start")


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
        a, b = self._runs
        for role, name in _BASES.items():
            addr = next((placed.addr for placed in a.operands.fields.places(name)), None)
            read, block = partial(_slots, role), name.partition(".")[0]
            item = Item(f"{name} (slot)", TASK, addr, block, read(a), read(b), read, note="another buffer")
            yield Difference(item, None, self._unmatched[role])

    def by_use(self, item: Item) -> Use | None:
        """What is known of an item's use, if it has to do with a buffer."""
        names = {item.field.name, *item.field.aliases} if item.field else set()
        nowhere = np.zeros_like(self._same_table)
        if item.is_slot:
            # The high word of an address is in the same record.
            role = next(
                (role for role, name in _BASES.items() if name in {n.replace("_high", "") for n in names}), None
            )
            if role is None:
                return None
            plain = self._in_buffers[role] & self._only_slots(item)
            return Use(plain, plain & self._unmatched[role])
        if absolute := from_buffer_start(item, *self._runs):
            known = self._pairs.both(*(_fetches(run, item.index[0]) for run in self._runs))
            return Use(known | self._same_table, known & self._pairs.differing(absolute), absolute)
        if _BASES["weights"] in names:  # it is compared as part of each offset
            return Use(
                self._pairs.both(*(side.base.known for side in self._operands["weights"]))
                & self._in_buffers["weights"],
                nowhere,
            )
        return Use(self._same_table, nowhere) if names & _TABLE_ROUTES else None

    def _only_slots(self, item: Item) -> Mask:
        """The pairs whose records carry a slot and no other bits."""
        masks = []
        for run, reading in zip(self._runs, (item.a, item.b), strict=True):
            framing = run.task_set.framing
            plain = [t for t in set(reading.keys.tolist()) if t == framing.tag_of_slot(framing.slot_in_tag(t))]
            masks.append(np.isin(reading.keys, plain))
        return self._pairs.both(*masks)

    def _same_table_by_another_route(self) -> Mask:
        """H13 fetches an activation's table as if it were weights; later generations have a channel for it."""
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
        orderless = self._pairs.both(*(run.operands.op.name.is_(*ORDERLESS) for run in self._runs))
        return np.asarray(self._in_buffers["src"] & self._in_buffers["src2"] & ~orderless & (rising[0] != rising[1]))
