"""One task's fields, and refusing those that the model doesn't cover."""

from collections.abc import Collection
from fnmatch import fnmatchcase
from functools import lru_cache

from captures.errors import InputError
from decoders.ane.task_set import TaskSet
from decoders.words import unknown_name
from register_db import Layout, Placed, Value

__all__ = ["Settings"]


class Settings:
    """It remembers which fields were asked for, so that any other that is set can be refused."""

    def __init__(self, layout: Layout, words: dict[int, int]) -> None:
        self._layout, self._words = layout, words
        self._asked: set[str] = set()

    @classmethod
    def of_each(cls, layout: Layout, tasks: TaskSet) -> list["Settings"]:
        """One for each task."""
        words: list[dict[int, int]] = [{} for _ in range(len(tasks))]
        writes = tasks.writes()
        for task, addr, value in zip(*(writes[name].tolist() for name in ("task", "addr", "value")), strict=True):
            words[task][addr] = value
        return [cls(layout, each) for each in words]

    def get(self, name: str, absent: Value | None = None) -> Value:
        """A field's value, or its default. Without either it is `absent`, or else an error."""
        value = absent
        if placed := self._layout.find(name):
            self._asked.add(placed.name)
            if placed.addr in self._words:
                value = placed.decode(self._words[placed.addr])
            elif placed.place.default is not None:
                value = _default(placed)
        if value is None:
            raise InputError(f"{name} is not written, and the database has no default for it")
        return value

    def number(self, name: str, absent: float | None = None) -> float:
        """`get`, for a field that holds a number."""
        return float(self.get(name, absent))

    def choice(self, name: str, *modelled: Value, context: str = "") -> Value:
        """A field's value, which must be one of these. If it has none, the first."""
        value = self.get(name, modelled[0])
        if value not in modelled:
            raise self.refusal(name, context)
        return value

    def refusal(self, name: str, context: str = "") -> InputError:
        """The error for a field's value."""
        placed = self._layout.find(name)
        shown = f"{placed.name} = {placed.format(self.get(name))}" if placed else name
        return InputError(f"{shown} is not modelled {context}".rstrip())

    def was_asked(self, name: str) -> bool:
        """Whether a field has been read or ignored."""
        placed = self._layout.find(name)
        return placed is not None and placed.name in self._asked

    def ignore(self, *names: str) -> None:
        """Accept any value of these fields."""
        self._asked.update(placed.name for name in names if (placed := self._layout.find(name)))

    def refuse_matching(self, patterns: tuple[str, ...]) -> None:
        """Refuse any of these fields that is set and was not asked for."""
        self._refuse_set(_matching(self._layout, patterns))

    def refuse_rest(self, block: str) -> None:
        """Refuse whatever else is set in a block, with a name or without."""
        self.refuse_matching((f"{block}.*",))
        for addr, word in self._words.items():
            if (unnamed := word & ~self._layout.named_mask(addr)) and self._layout.block_at(addr) == block:
                bit = unknown_name(self._layout.space, addr, (unnamed & -unnamed).bit_length() - 1, 1)
                raise InputError(f"{bit} is set, and has no name; it may change the result")

    def _refuse_set(self, fields: Collection[Placed]) -> None:
        for placed in fields:
            word = self._words.get(placed.addr, 0)
            if placed.raw(word) and placed.name not in self._asked and placed.decode(word) != _default(placed):
                raise self.refusal(placed.name)


def _default(placed: Placed) -> Value | None:
    default = placed.place.default
    return None if default is None else placed.decode(placed.encode(default))


@lru_cache(maxsize=32)
def _matching(layout: Layout, patterns: tuple[str, ...]) -> list[Placed]:
    return [
        placed
        for placed in layout.fields.values()
        if any(fnmatchcase(name, pattern) for pattern in patterns for name in (placed.name, *placed.field.aliases))
    ]
