"""Arithmetic on task fields that remembers what is unknown and which defaults it leant on."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from captures.arrays import Mask, Numbers, coded_text, factorize, to_arrow
from decoders.columns import natural_values
from register_db import Placed
from register_db.model.definitions import TASK
from workbench.core.field_names import elements_named
from workbench.core.run import RunData

__all__ = ["FieldReader", "Figure", "names_of_bits"]

_LARGEST = float(1 << 62)


@dataclass(frozen=True)
class Figure:
    """A whole number for each task. `assumed` has a bit for each assumption that went into it."""

    values: Numbers
    known: Mask
    assumed: Numbers

    def _with(self, other: Figure, operation: np.ufunc) -> Figure:
        fits = np.abs(operation(self.values, other.values, dtype=np.float64)) < _LARGEST
        return Figure(
            operation(self.values, other.values), self.known & other.known & fits, self.assumed | other.assumed
        )

    def __add__(self, other: Figure) -> Figure:
        return self._with(other, np.add)

    def __mul__(self, other: Figure) -> Figure:
        return self._with(other, np.multiply)

    def map(self, function: Callable[[Numbers], Numbers]) -> Figure:
        """A function of its values."""
        return replace(self, values=function(self.values).astype(np.int64))

    def only_if(self, valid: Mask) -> Figure:
        """Itself where `valid`, and unknown elsewhere."""
        return replace(self, known=self.known & valid)

    def choose(self, then: Figure, otherwise: Figure) -> Figure:
        """`then` where it is not zero. The figure that isn't chosen doesn't count, even if it is unknown."""
        is_set = self.values != 0
        return Figure(
            np.where(is_set, then.values, otherwise.values),
            self.known & np.where(is_set, then.known, otherwise.known),
            self.assumed | np.where(is_set, then.assumed, otherwise.assumed),
        )

    def to_arrow(self) -> pa.Array:
        """Its values, null where unknown."""
        return to_arrow(self.values, self.known)


class FieldReader:
    """A run's task fields as figures, with the database's default where a task doesn't write one."""

    def __init__(self, run: RunData) -> None:
        self._run = run
        self._tasks = len(run.task_set)
        self.assumptions: list[str] = []
        """What each bit of `Figure.assumed` stands for."""

    def constant(self, value: int | None, assuming: str | None = None) -> Figure:
        """The same number for every task; None is unknown."""
        assumed = np.full(self._tasks, self._bit(assuming) if assuming else 0, np.uint64)
        return Figure(np.full(self._tasks, value or 0, np.int64), np.full(self._tasks, value is not None), assumed)

    def places(self, name: str) -> list[Placed]:
        """A field's place, or an array's places, on the run's chip."""
        return elements_named(self._run.db, self._run.chip, name, (TASK,))

    def number(self, name: str) -> Figure:
        """A field's natural value, or the number of its named value."""
        if not (found := self.places(name)):
            return self.constant(None)
        placed = found[0]
        words, present = self._run.task_set.column(TASK, placed.addr)
        values, default = natural_values(placed, words).astype(np.int64), placed.place.default
        if default is None:
            return Figure(values, present, np.zeros(self._tasks, np.uint64))
        number = placed.place.values[default] if isinstance(default, str) else int(default)
        assumed = np.where(present, np.uint64(0), np.uint64(self._bit(placed.field.name)))
        return Figure(np.where(present, values, number), np.ones(self._tasks, np.bool_), assumed)

    def by_name(self, name: str, meaning: Callable[[str], int | None]) -> Figure:
        """What each named value of a field means. A value without a name, or without a meaning, is unknown."""
        figure = self.number(name)
        values, known = np.zeros(self._tasks, np.int64), np.zeros(self._tasks, np.bool_)
        for placed in self.places(name):
            for text, number in placed.place.values.items():
                if (meant := meaning(text)) is not None:
                    values[figure.values == number], known[figure.values == number] = meant, True
        return Figure(values, figure.known & known, figure.assumed)

    def is_named(self, name: str, value: str) -> Figure:
        """1 where a field has this named value, and 0 where it has another. Unknown if it has no such name at all."""
        if not any(value in placed.place.values for placed in self.places(name)):
            return self.constant(None)
        return self.by_name(name, lambda text: text == value)

    def _bit(self, assumption: str) -> int:
        if assumption not in self.assumptions:
            self.assumptions.append(assumption)
        return 1 << self.assumptions.index(assumption)


def names_of_bits(bits: Numbers, names: list[str]) -> pa.Array:
    """For each row, the names of its set bits with commas between them; null if it has none."""
    codes, distinct = factorize(bits)
    texts = [", ".join(name for bit, name in enumerate(names) if each >> bit & 1) for each in distinct.tolist()]
    return coded_text(codes, [text or None for text in texts])
