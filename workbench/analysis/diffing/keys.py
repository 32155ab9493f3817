"""What is compared of each value: all but the bits that are volatile, or that a baseline shows to count."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from captures.arrays import Mask, Numbers, rows_by_key
from register_db import Placed
from workbench.analysis.diffing.align import mix
from workbench.analysis.diffing.background import clear_sequence_numbers
from workbench.analysis.diffing.counters import FEWEST_VALUES, Counter, find_counter
from workbench.analysis.diffing.places import Places
from workbench.analysis.diffing.sides import Side

__all__ = ["Masks", "rows_by_place"]


def rows_by_place(places: Numbers, wanted: Mask) -> Iterator[tuple[int, Numbers]]:
    """The rows of each wanted place."""
    rows = np.flatnonzero(wanted[places])
    for same in rows_by_key(rows, places[rows]):
        yield int(places[same[0]]), same


class Masks:
    """Each place's bits that a rule sets aside. It sets the sides' keys; a third side is the baseline."""

    def __init__(self, sides: Sequence[Side], places: Places, rules: frozenset[str]) -> None:
        self._places, self._rules = places, rules
        self.volatile = [self._bits(side, self.is_volatile) for side in range(len(sides))]
        """By side."""
        self.address = [self._bits(side, self.is_address) for side in range(len(sides))]
        self.counting, self.beside_counter = np.zeros(len(places), np.uint64), np.zeros(len(places), np.uint64)
        for side, volatile in zip(sides, self.volatile, strict=True):
            side.key = side.value & ~volatile[side.place] if volatile.any() else side.value
        if any(place.carrier for place in places.shared):
            self._hash_payloads(sides)
        if len(sides) > 2:
            self._clear_counters(sides)

    def is_volatile(self, placed: Placed) -> bool:
        """Whether a field is never compared."""
        return placed.field.volatile and "volatile" in self._rules

    def is_address(self, placed: Placed) -> bool:
        """Whether a field is compared by the buffer that it names."""
        return placed.field.type == "address" and "addresses" in self._rules

    def _bits(self, side: int, chosen: Callable[[Placed], bool]) -> Numbers:
        return self._places.column(lambda p: sum(f.mask for f in p.fields(side) if chosen(f.placed)), np.uint64)

    def _hash_payloads(self, sides: Sequence[Side]) -> None:
        for side in sides:
            for placed in side.payloads.fields(lambda placed: self.is_volatile(placed) or self.is_address(placed)):
                side.payloads.clear_field(placed)
        if "volatile" in self._rules:
            clear_sequence_numbers(sides, self._places)
        carries = self._places.having(lambda place: place.carrier)
        for side in sides:
            side.key, rows = side.key.copy(), np.flatnonzero(carries[side.place])
            side.key[rows] = side.payloads.digests()[side.value[rows]]

    def _clear_counters(self, sides: Sequence[Side]) -> None:
        numeric = self._places.having(lambda place: place.has_numbers)
        a, b, repeat = sides
        # Only places that are used often, and otherwise in the repeat, are worth a closer look.
        sums = [np.bincount(s.place, mix(s.key, s.key) >> np.uint64(40), len(numeric)) for s in (a, repeat)]
        numeric &= (sums[0] != sums[1]) & (np.bincount(a.place, minlength=len(numeric)) >= FEWEST_VALUES)
        rows = [dict(rows_by_place(side.place, numeric)) for side in sides]
        for side in sides:
            side.key = side.key.copy()
        for number in rows[0].keys() & rows[2].keys():
            in_a, in_repeat = rows[0][number], rows[2][number]
            plain = ~self.address[0][number]
            if counter := find_counter([a.key[in_a] & plain, repeat.key[in_repeat] & plain]):
                if (in_b := rows[1].get(number)) is not None:
                    counter = counter.carried_on(b.key[in_b] & plain)
                    b.key[in_b] = _without_counter(counter, b.key[in_b], a.key[in_a])
                self.counting[number], self.beside_counter[number] = counter.bits, counter.above | counter.below
                a.key[in_a] &= ~np.uint64(counter.bits)
                repeat.key[in_repeat] &= ~np.uint64(counter.bits)


def _without_counter(counter: Counter, values: Numbers, in_a: Numbers) -> Numbers:
    """B's keys. A value that is out of step gets one that equals no other."""
    keys = values & ~np.uint64(counter.bits)
    for beside in np.array([counter.above, counter.below], np.uint64):
        if not ((in_a ^ in_a[0]) & beside).any() and not ((values ^ values[0]) & beside).any():
            # These bits are a flag, or tell where the counter started: one row says so.
            keys[1:] ^= (values[0] ^ in_a[0]) & beside
    return np.where(counter.in_step(values), keys, mix(values, values))
