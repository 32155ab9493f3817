"""Which fields have no effect on which tasks, by the database's `applies` entries."""

from fnmatch import fnmatchcase
from functools import reduce
from typing import NamedTuple

import numpy as np

from captures.arrays import Mask
from decoders.columns import decode_column, natural_values
from register_db import Field, Placed
from register_db.model.definitions import DESCRIPTOR_SPACES, Applies
from workbench.core.field_names import elements_named
from workbench.core.run import RunData
from workbench.where.checking import check_test
from workbench.where.evaluation import ColumnValues, evaluate
from workbench.where.scopes import Scope
from workbench.where.syntax import Joined, Node, Not, Test, parse
from workbench.where.tokens import FilterError

__all__ = ["Effects"]


class _Truth(NamedTuple):
    """The tasks for which a condition is known to hold, and known not to. Some may be in neither."""

    holds: Mask
    fails: Mask


class _AnyGeneration(Scope):
    """A condition serves every generation, so it may name what only another one has."""

    def elements(self, name: str) -> list[Placed]:
        db = self.runs[0].db
        return [p for each in db.chips.generations for p in elements_named(db, db.chip(each), name, self.spaces)]


class Effects:
    """One run's tasks against the database's conditions. A condition that can't be settled leaves a field in effect."""

    def __init__(self, run: RunData) -> None:
        self._run = run
        self._scope = _AnyGeneration([run], {}, DESCRIPTOR_SPACES)
        self._nowhere = np.zeros(len(run.task_set), np.bool_)
        self._fails: list[tuple[Applies, Mask]] = []
        self.faults: list[str] = []
        """Why some entries could not be used."""
        for entry in run.db.applies.values():
            try:
                if entry.status != "rejected" and (truth := self._truth(entry.when, parse(entry.when))):
                    self._fails.append((entry, truth.fails))
            except FilterError as error:
                self.faults.append(f"applies.{entry.name} in {entry.file} is not used: {error.cause}")

    def unused(self, field: Field) -> Mask:
        """The tasks on which a field is known to have no effect."""
        names = (field.name, *field.aliases)
        found = (
            fails
            for entry, fails in self._fails
            if any(fnmatchcase(name, pattern) for pattern in entry.fields for name in names)
        )
        return reduce(np.logical_or, found, self._nowhere)

    def _truth(self, text: str, node: Node) -> _Truth | None:
        """None for tests of fields that the chip lacks, which drop out of the `and` or `or` around them."""
        if isinstance(node, Not):
            truth = self._truth(text, node.part)
            return truth and _Truth(truth.fails, truth.holds)
        if not isinstance(node, Joined):
            return self._test(text, node)
        parts = [truth for part in node.parts if (truth := self._truth(text, part))]
        if not parts:
            return None
        holds, fails = (np.array(masks) for masks in zip(*parts, strict=True))
        return _Truth(holds.all(0), fails.any(0)) if node.op == "and" else _Truth(holds.any(0), fails.all(0))

    def _test(self, text: str, test: Test) -> _Truth | None:
        second = check_test(text, test, self._scope)
        columns = {token.text: self._columns(token.text) for token in (test.name, second) if token}
        if not all(columns.values()):
            return None
        holds = evaluate(test, lambda name: [values for values, _ in columns[name]], len(self._nowhere), {test: second})
        settled = np.all([known for each in columns.values() for _, known in each], axis=0)
        return _Truth(holds, ~holds & (settled | (test.op in ("absent", "present"))))

    def _columns(self, name: str) -> list[tuple[ColumnValues, Mask]]:
        """A field's values with its default filled in, and where they are known. An `enum` value with no name is not."""
        run, found = self._run, []
        for placed in elements_named(run.db, run.chip, name, DESCRIPTOR_SPACES):
            words, known = run.task_set.column(placed.field.space, placed.addr)
            if placed.place.default is not None:
                words, known = np.where(known, words, np.uint32(placed.encode(placed.place.default))), ~self._nowhere
            values = ColumnValues(decode_column(placed, words, known), placed.place)
            if placed.place.type == "enum":
                known = known & np.isin(natural_values(placed, words), list(placed.place.values.values()))
            found.append((values, known))
        return found
