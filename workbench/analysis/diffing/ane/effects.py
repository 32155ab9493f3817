"""Which fields have no effect on which tasks, by the database's `applies` entries."""

import operator
from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import lru_cache, reduce
from typing import NamedTuple

import numpy as np

from captures.arrays import Mask, Numbers
from register_db import Field, Placed
from register_db.errors import did_you_mean
from register_db.model.definitions import DESCRIPTOR_SPACES
from workbench.core.run import RunData
from workbench.where.syntax import Joined, Node, Not, Test, parse
from workbench.where.tokens import FilterError

__all__ = ["Effects"]

_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_WILDCARDS = frozenset("*?[")
_TESTS = ("true", "==", "!=", "in", "not in", *_ORDERINGS)


class _Truth(NamedTuple):
    """The tasks for which a condition is known to hold, and known not to. Some may be in neither."""

    holds: Mask
    fails: Mask


def _joined(op: str, parts: list[_Truth]) -> _Truth | None:
    if len(parts) < 2:
        return next(iter(parts), None)
    holds, fails = zip(*parts, strict=True)
    for_holds, for_fails = (operator.and_, operator.or_) if op == "and" else (operator.or_, operator.and_)
    return _Truth(reduce(for_holds, holds), reduce(for_fails, fails))


@lru_cache(maxsize=1 << 14)
def _matches(name: str, patterns: tuple[str, ...]) -> bool:
    # Compiling every plain name as a pattern would take as long as the rest of a small diff.
    return name in patterns or any(fnmatchcase(name, each) for each in patterns if not _WILDCARDS.isdisjoint(each))


class Effects:
    """One run's tasks against the database's conditions.

    Unlike a filter, a condition reads a field that is left out as its default. One that can't be settled leaves its
    fields in effect.
    """

    def __init__(self, run: RunData) -> None:
        self._run = run
        self._nowhere = np.zeros(len(run.task_set), np.bool_)
        self.fails: dict[str, Mask] = {}
        """For each entry, the tasks that are known not to meet its condition."""
        self.faults: list[str] = []
        """Why some entries could not be used."""
        for entry in run.db.applies.values():
            try:
                if entry.status != "rejected" and (truth := self._truth(entry.when, parse(entry.when))):
                    self.fails[entry.name] = truth.fails
            except FilterError as error:
                self.faults.append(f"applies.{entry.name} in {entry.file} is not used: {error.cause}")

    def unused(self, field: Field) -> Mask:
        """The tasks on which a field is known to have no effect."""
        entries, names = self._run.db.applies, (field.name, *field.aliases)
        found = (fails for name, fails in self.fails.items() if any(_matches(n, entries[name].fields) for n in names))
        return reduce(np.logical_or, found, self._nowhere)

    def _truth(self, text: str, node: Node) -> _Truth | None:
        """None for tests of fields that the chip lacks, which drop out of the `and` or `or` around them."""
        if isinstance(node, Not):
            truth = self._truth(text, node.part)
            return truth and _Truth(truth.fails, truth.holds)
        if isinstance(node, Joined):
            return _joined(node.op, [truth for part in node.parts if (truth := self._truth(text, part))])
        self._check(text, node)
        elements = self._run.operands.fields.places(node.name.text)
        return _joined("or", [self._test(node, placed) for placed in elements])

    def _check(self, text: str, test: Test) -> None:
        """A misspelt name would fail on every task, and so hide every change."""
        name = test.name.text.partition("[")[0]
        db = self._run.db
        if (field := db.find(name)) is None or field.space not in DESCRIPTOR_SPACES:
            raise FilterError(f"tasks have no field {name}{did_you_mean(name, db.fields)}", text, test.name.start)
        if test.op not in _TESTS or test.bits is not None or test.ranges or field.type in ("fp16", "fp32"):
            raise FilterError("a condition compares whole-number fields with numbers or names", text, test.name.start)
        known = {name for place in field.places for name in (*place.values, *place.value_aliases)}
        for value in test.values:
            if value.number is None and (value.text not in known or test.op in _ORDERINGS):
                raise FilterError(f"{name} can't be compared with {value.text!r}", text, value.start)

    def _test(self, test: Test, placed: Placed) -> _Truth:
        figure, place = self._run.operands.fields.number(placed.name), placed.place
        named = (place.values.get(place.value_name(v.text)) if v.number is None else v.number for v in test.values)
        wanted = [float(number) for number in named if number is not None]
        if test.op in _ORDERINGS:
            holds = _ORDERINGS[test.op](figure.values, wanted[0])
        else:
            holds = _among(figure.values, wanted if test.values else [0]) == (test.op in ("==", "in"))
        # A value with no name may be another mode of the same thing.
        known = figure.known & _among(figure.values, place.values.values()) if place.type == "enum" else figure.known
        return _Truth(holds & known, ~holds & known)


def _among(values: Numbers, wanted: Iterable[float]) -> Mask:
    return np.asarray((values[:, None] == np.array([*wanted])).any(axis=1))
