"""Arithmetic on task fields that remembers what is unknown and which defaults it leant on."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from captures.arrays import Mask, Numbers, coded_text, factorize, to_arrow
from captures.lazy import pa
from decoders.ane.task_fields import task_values
from decoders.ane.task_set import TaskSet
from decoders.columns import natural_values
from register_db import Chip, Database, Placed, Value
from register_db.model.definitions import DESCRIPTOR_SPACES

__all__ = ["FieldReader", "Figure", "Labels", "names_of_bits"]

_LARGEST = float(1 << 62)
_ASSUMPTION_BITS = 64


@dataclass(frozen=True)
class Figure:
    """A whole number for each task. `assumed` has a bit for each assumption that went into it."""

    values: Numbers
    known: Mask
    assumed: Numbers

    def _with(self, other: Figure | int, operation: np.ufunc) -> Figure:
        other = self._like(other)
        fits = np.abs(operation(self.values, other.values, dtype=np.float64)) < _LARGEST
        return Figure(
            operation(self.values, other.values), self.known & other.known & fits, self.assumed | other.assumed
        )

    def _like(self, other: Figure | int | None) -> Figure:
        return other if isinstance(other, Figure) else _constant(len(self.values), other)

    def __add__(self, other: Figure | int) -> Figure:
        return self._with(other, np.add)

    def __sub__(self, other: Figure | int) -> Figure:
        return self._with(other, np.subtract)

    def __mul__(self, other: Figure | int) -> Figure:
        return self._with(other, np.multiply)

    def __floordiv__(self, other: Figure | int) -> Figure:
        other = self._like(other)
        return self.combine(other, lambda above, below: above // np.maximum(below, 1)).only_if(other.values > 0)

    def combine(self, other: Figure | int, function: Callable[[Numbers, Numbers], Numbers]) -> Figure:
        """A function of two figures' values that can't overflow, such as `np.maximum` or `np.equal`."""
        other = self._like(other)
        values = function(self.values, other.values).astype(np.int64, copy=False)
        return Figure(values, self.known & other.known, self.assumed | other.assumed)

    def map(self, function: Callable[[Numbers], Numbers]) -> Figure:
        """A function of its values."""
        return replace(self, values=function(self.values).astype(np.int64))

    def only_if(self, valid: Mask) -> Figure:
        """Itself where `valid`, and unknown elsewhere."""
        return replace(self, known=self.known & valid)

    def choose(self, then: Figure | int | None, otherwise: Figure | int | None) -> Figure:
        """`then` where it is not zero. The figure that isn't chosen doesn't count, even if it is unknown."""
        is_set, then, otherwise = self.values != 0, self._like(then), self._like(otherwise)
        if (everywhere := is_set.all()) or not is_set.any():
            chosen = then if everywhere else otherwise
            return Figure(chosen.values, self.known & chosen.known, self.assumed | chosen.assumed)
        return Figure(
            np.where(is_set, then.values, otherwise.values),
            self.known & np.where(is_set, then.known, otherwise.known),
            self.assumed | np.where(is_set, then.assumed, otherwise.assumed),
        )

    def or_else(self, value: int) -> Figure:
        """Itself, with a number wherever it is unknown."""
        return Figure(self.filled(value), np.ones(len(self.values), np.bool_), self.assumed)

    def filled(self, unknown: int) -> Numbers:
        """Its values, with a number in place of the unknown ones."""
        return np.where(self.known, self.values, unknown)

    def at(self, task: int) -> int | None:
        """One task's value."""
        return int(self.values[task]) if self.known[task] else None

    def to_arrow(self) -> pa.Array:
        """Its values, null where unknown."""
        return to_arrow(np.ascontiguousarray(self.values), np.ascontiguousarray(self.known))


def _constant(count: int, value: int | None, assumed: int = 0) -> Figure:
    # A stride of 0 repeats one element, so a constant takes no memory.
    arrays = (np.int64(value or 0), np.bool_(value is not None), np.uint64(assumed))
    return Figure(*(np.ndarray(count, each.dtype, each.tobytes(), 0, (0,)) for each in arrays))


@dataclass(frozen=True)
class Labels:
    """A word for each task. `figure` holds its position in `names`."""

    figure: Figure
    names: tuple[str, ...]
    aliases: tuple[tuple[str, str], ...] = ()
    """Former words, each with what the database calls it today."""

    @property
    def codes(self) -> Numbers:
        """Each task's position in `names`, or -1 where its word is unknown."""
        return self.figure.filled(-1)

    def among(self, *names: str) -> Figure:
        """1 where the word is one of these, and 0 where it is another."""
        today = {self.present(name) for name in names}
        return self._each(name in today for name in self.names)

    def present(self, name: str) -> str | None:
        """What a word is called today; None if no value has or had that name."""
        return name if name in self.names else dict(self.aliases).get(name)

    def is_(self, *names: str) -> Mask:
        """Where the word is known to be one of these."""
        return self.among(*names).filled(0).astype(np.bool_)

    def meaning(self, function: Callable[[str], int | None]) -> Figure:
        """A number for each word, or for a former name of it. None is unknown."""
        spellings = ((name, *(old for old, new in self.aliases if new == name)) for name in self.names)
        return self._each(next((n for n in map(function, each) if n is not None), None) for each in spellings)

    def _each(self, numbers: Iterable[int | None]) -> Figure:
        meant = [*numbers, None]
        codes = self.codes
        values, known = np.array([each or 0 for each in meant], np.int64), np.array([m is not None for m in meant])
        return Figure(values[codes], known[codes], self.figure.assumed)

    def select(self, cases: Mapping[str, Figure | int]) -> Figure:
        """The figure that each word picks. Other words give an unknown one."""
        chosen = _constant(len(self.figure.values), None)
        for name, figure in cases.items():
            chosen = self.among(name).choose(figure, chosen)
        return chosen

    def at(self, task: int) -> str | None:
        """One task's word."""
        code = self.figure.at(task)
        return None if code is None else self.names[code]

    def to_arrow(self) -> pa.Array:
        """Its words, null where unknown."""
        return coded_text(self.codes, self.names)


class FieldReader:
    """Tasks' fields as figures, with the database's default where a task doesn't write one."""

    def __init__(self, db: Database, chip: Chip, tasks: TaskSet) -> None:
        self.db, self.chip, self.tasks = db, chip, tasks
        self._layouts = [db.layout(space, chip) for space in DESCRIPTOR_SPACES]
        self._numbers: dict[str, Figure] = {}
        self._labels: dict[str, Labels] = {}
        self._reals: dict[str, NDArray[np.float64]] = {}
        self._last_column: tuple[tuple[str, int], tuple[Numbers, Mask]] | None = None
        self.assumptions: list[str] = []
        """What each bit of `Figure.assumed` stands for."""

    def constant(self, value: int | None, assuming: str | None = None) -> Figure:
        """The same number for every task; None is unknown."""
        return _constant(len(self.tasks), value, self._bit(assuming) if assuming else 0)

    def place(self, name: str) -> Placed | None:
        """Where a field, or an element of an array, is on the chip."""
        return next(filter(None, (layout.find(name) for layout in self._layouts)), None)

    def places(self, name: str) -> list[Placed]:
        """A field's place, or an array's places."""
        if placed := self.place(name):
            return [placed]
        found: list[Placed] = []
        while placed := self.place(f"{name}[{len(found)}]"):
            found.append(placed)
        return found

    def number(self, name: str, lacking: int | None = None) -> Figure:
        """A field's natural value, or the number of its named value. `lacking` is for a chip without the field."""
        if (placed := self.place(name)) is None:
            return self.constant(lacking)
        if name not in self._numbers:
            self._numbers[name] = self._read(placed)
        return self._numbers[name]

    def _read(self, placed: Placed) -> Figure:
        words, present = self._column(placed)
        values, default = natural_values(placed, words).astype(np.int64, copy=False), placed.place.default
        if default is None or present.all():
            return Figure(values, present, self.constant(0).assumed)
        number = placed.place.values[default] if isinstance(default, str) else int(default)
        if not present.any():
            return self.constant(number, placed.field.name)
        assumed = np.where(present, np.uint64(0), np.uint64(self._bit(placed.field.name)))
        return Figure(np.where(present, values, number), self.constant(0).known, assumed)

    def _column(self, placed: Placed) -> tuple[Numbers, Mask]:
        word = placed.field.space, placed.addr
        last = self._last_column
        if last is None or last[0] != word:
            last = self._last_column = word, self.tasks.column(*word)
        return last[1]

    def real(self, name: str) -> NDArray[np.float64]:
        """A floating-point field's value, NaN where unknown."""
        if (placed := self.place(name)) is None:
            return np.full(len(self.tasks), np.nan)
        if name not in self._reals:
            words, present = self._column(placed)
            default = np.nan if placed.place.default is None else float(placed.place.default)
            self._reals[name] = np.where(present, natural_values(placed, words), default)
        return self._reals[name]

    def labels(self, name: str) -> Labels:
        """The names of a field's values. A value without a name is unknown."""
        if name not in self._labels:
            self._labels[name] = self._name(self.number(name), self.place(name))
        return self._labels[name]

    def _name(self, figure: Figure, placed: Placed | None) -> Labels:
        names = {number: text for text, number in reversed(list(placed.place.values.items()))} if placed else {}
        codes = np.full(len(self.tasks), -1, np.int64)
        for code, number in enumerate(names):
            codes[figure.values == number] = code
        aliases = tuple(placed.place.value_aliases.items()) if placed else ()
        return Labels(replace(figure, values=codes).only_if(codes >= 0), tuple(names.values()), aliases)

    def slot(self, base: str, header: str) -> Figure:
        """The buffer slot of an address: from a field of the header, or else from the record that writes `base`."""
        if self.place(header):
            return self.number(f"{header}_enable").choose(self.number(header), None)
        if (placed := self.place(base)) is None:
            return self.constant(None)
        codes, tags = factorize(self.tasks.tags(placed.addr))
        slots = [self.tasks.framing.slot_in_tag(tag) for tag in tags.tolist()]
        values = np.array([-1 if slot is None else slot for slot in slots], np.int64)[codes]
        return Figure(values, values >= 0, self.constant(0).assumed)

    def values(self, task: int) -> dict[str, Value]:
        """One task's fields by name, with the defaults of those that it leaves out."""
        return self._defaults | task_values(self.db, self.chip, self.tasks.framing, self.tasks.task(task))

    @cached_property
    def _defaults(self) -> dict[str, Value]:
        placed = (each for layout in self._layouts for each in layout.fields.values())
        return {p.name: p.decode(p.encode(p.place.default)) for p in placed if p.place.default is not None}

    def _bit(self, assumption: str) -> int:
        if assumption not in self.assumptions and len(self.assumptions) >= _ASSUMPTION_BITS - 1:
            assumption = "other defaults"
        if assumption not in self.assumptions:
            self.assumptions.append(assumption)
        return 1 << self.assumptions.index(assumption)


def names_of_bits(bits: Numbers, names: Sequence[str]) -> pa.Array:
    """For each row, the names of its set bits with commas between them; null if it has none."""
    codes, distinct = factorize(bits)
    texts = [", ".join(name for bit, name in enumerate(names) if each >> bit & 1) for each in distinct.tolist()]
    return coded_text(codes, [text or None for text in texts])
