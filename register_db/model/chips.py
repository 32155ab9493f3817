"""Generations, SoCs and the names that people call them by."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from register_db.errors import DatabaseError

__all__ = ["UNKNOWN_CHIP", "Chip", "ChipArgument", "ChipSet", "Chips", "Generation", "Soc"]

_NO_CHIP = "?"

ChipSet = frozenset[str]
"""Names of generations and SoCs. An entry that holds everywhere has them all, and the unknown chip's too."""


@dataclass(frozen=True)
class Generation:
    """A Neural Engine generation."""

    name: str
    subtype: int | None = None
    framing: str | None = None
    header_words: int | None = None
    closing_record: int | None = None
    weight_memory: int | None = None
    sources: tuple[str, ...] = ()


@dataclass(frozen=True)
class Soc:
    """A system on a chip."""

    name: str
    generation: str | None = None
    names: tuple[str, ...] = ()


@dataclass(frozen=True)
class Chip:
    """What is known of the chip behind a run: a generation, one SoC, or several SoCs that it could be."""

    keys: ChipSet
    generation: Generation | None = None

    @property
    def name(self) -> str:
        """Such as `h13`, `t8103` or `t8103|t8112`."""
        return "|".join(sorted(self.keys)) if self else "unknown"

    def within(self, chips: ChipSet) -> bool:
        """Whether an entry for `chips` holds whichever chip this is."""
        return self.keys <= chips

    def __bool__(self) -> bool:
        return _NO_CHIP not in self.keys

    def __str__(self) -> str:
        return self.name


UNKNOWN_CHIP = Chip(frozenset({_NO_CHIP}))

ChipArgument = str | Chip | Iterable[str | Chip] | None


def _spelling(name: str) -> str:
    return re.sub(r"^apple|[\s_-]", "", name.strip().lower())


class Chips:
    """All the chips of a database."""

    def __init__(self, generations: Mapping[str, Generation], socs: Mapping[str, Soc]) -> None:
        self.generations = dict(generations)
        self.socs = dict(socs)
        self.everywhere: ChipSet = frozenset({_NO_CHIP, *generations, *socs})
        self._spellings = {_spelling(name): soc.name for soc in socs.values() for name in soc.names}
        self._spellings |= {_spelling(name): name for name in (*generations, *socs)}
        self._selected: dict[str, ChipSet] = {}

    def find(self, name: str) -> Chip:
        """Look up a generation, SoC or marketing name, in any letter case."""
        key = self._spellings.get(_spelling(name))
        if key is None:
            raise DatabaseError(
                f"unknown chip {name!r}; give a generation ({', '.join(self.generations)}), "
                "a SoC such as t8103 or a name such as M1"
            )
        return self.one_of([key])

    def find_or_unknown(self, name: str) -> Chip:
        """Look up a name that a capture stored, which may be of a chip that the database lacks."""
        return self.find(name) if _spelling(name) in self._spellings else UNKNOWN_CHIP

    def one_of(self, keys: Iterable[str]) -> Chip:
        """The chip that could be any of these generations or SoCs."""
        chosen = frozenset(keys)
        families = {self.socs[key].generation if key in self.socs else key for key in chosen}
        return Chip(chosen, self.generations.get(families.pop() or "") if len(families) == 1 else None)

    def socs_of(self, generation: str) -> list[str]:
        """The SoCs of a generation."""
        return [soc.name for soc in self.socs.values() if soc.generation == generation]

    def select(self, selector: str | None) -> ChipSet:
        """Expand a `chips` value, such as `h13 h15-h18 t8112`."""
        if selector is None:
            return self.everywhere
        if selector not in self._selected:
            words = selector.replace(",", " ").split()
            if not words:
                raise DatabaseError("chips is empty; leave it out for an entry that holds everywhere")
            chosen: ChipSet = frozenset()
            for word in words:
                keys = self._expand(word.removeprefix("!"))
                named = frozenset(keys).union(*map(self.socs_of, keys))
                chosen = chosen - named if word.startswith("!") else chosen | named
            if not chosen:
                raise DatabaseError(f"chips {selector!r} leaves no chip; to leave one out of all, write 'all !h13'")
            self._selected[selector] = chosen
        return self._selected[selector]

    def named(self, chip: ChipArgument, whole_generations: bool = False) -> ChipSet | None:
        """The chips that a user names, if any, as `h15-h18` or `M1 Pro,M2`. A SoC may stand for its generation."""
        chosen: set[str] = set()
        for item in [chip] if isinstance(chip, str | Chip) else chip or ():
            for word in re.split(r"[,|]", str(item)) if item else ():
                chosen |= self.select(self._spellings.get(_spelling(word), word))
        for name in chosen & self.socs.keys() if whole_generations else ():
            chosen |= self.select(self.socs[name].generation or name)
        return frozenset(chosen) or None

    def describe(self, chips: ChipSet) -> str:
        """The shortest `chips` value for a set, or `all`."""
        if _NO_CHIP in chips:
            words = ["all", *(f"!{word}" for word in self._ranges(self.everywhere - chips))]
        else:
            words = self._ranges(chips)
        for soc in self.socs.values():
            if (soc.name in chips) != ((soc.generation or _NO_CHIP) in chips):
                words.append(soc.name if soc.name in chips else f"!{soc.name}")
        return " ".join(words)

    def _ranges(self, chips: ChipSet) -> list[str]:
        order = list(self.generations)
        runs: list[list[str]] = []
        for position, name in enumerate(order):
            if name in chips and runs and runs[-1][-1] == order[position - 1]:
                runs[-1].append(name)
            elif name in chips:
                runs.append([name])
        return [run[0] if len(run) == 1 else f"{run[0]}-{run[-1]}" for run in runs]

    def _expand(self, word: str) -> list[str]:
        if word.lower() == "all":
            return list(self.everywhere)
        order = list(self.generations)
        first, dash, last = word.lower().partition("-")
        if dash and first in order and last in order and order.index(first) <= order.index(last):
            return order[order.index(first) : order.index(last) + 1]
        return list(self.find(word).keys)
