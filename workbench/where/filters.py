"""Filters that are ready to apply: to events, to tasks, or to any Arrow table."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import pairwise

import numpy as np
import pyarrow as pa

from captures.arrays import Mask, Numbers, to_arrow, to_numpy
from captures.store import Capture
from decoders.ane.operands import SLOT_COLUMNS
from decoders.columns import decode_column
from register_db.model.definitions import DESCRIPTOR_SPACES
from workbench.core.event_columns import STORED, EventColumns, raw_columns
from workbench.core.field_names import elements_named
from workbench.core.message_columns import hex_text, message_column
from workbench.core.run import RunData
from workbench.where.checking import check_test
from workbench.where.evaluation import OPERATORS, ColumnValues, Fetch, evaluate
from workbench.where.scopes import EventScope, MessageScope, Operand, Scope, TableScope, column_operands
from workbench.where.syntax import Joined, Node, Not, Test, parse, tests_of
from workbench.where.tokens import MAX_LENGTH, FilterError, Token, tokenize

__all__ = [
    "EventFilter",
    "Filter",
    "MessageFilter",
    "TableFilter",
    "TaskFilter",
    "filter_for",
    "table_of",
    "task_scope",
]

Constants = Mapping[str, pa.Array] | None
"""More names, such as labels, each with one value for every run."""


class Filter:
    """A parsed filter whose names and values have been checked."""

    def __init__(self, text: str, scope: Scope, constants: Constants = None) -> None:
        self.text = text
        self.scope = scope
        self._constants = constants or {}
        scope.columns |= column_operands({name: [array] for name, array in self._constants.items()})
        try:
            self._tree = parse(text)
            self._second_names = {test: check_test(text, test, scope) for test in tests_of(self._tree)}
        except FilterError as error:
            error.add_note(error.caret())
            raise
        tokens = (token for test, second in self._second_names.items() for token in (test.name, second) if token)
        self.names = list(dict.fromkeys(token.text for token in tokens if token.text not in self._constants))

    def _evaluate(self, fetch: Fetch, rows: int, run: RunData | None) -> Mask:
        @cache
        def columns(name: str) -> list[ColumnValues]:
            if name not in self._constants:
                return fetch(name)
            return [ColumnValues(self._constants[name].take(to_arrow(np.full(rows, self.scope.runs.index(run)))))]

        return evaluate(self._tree, columns, rows, self._second_names)


class EventFilter(Filter):
    """A filter for the events of any of some runs."""

    def __init__(self, text: str, *runs: RunData, constants: Constants = None) -> None:
        super().__init__(text, EventScope(runs), constants)
        self.columns = raw_columns(self.names) or ["kind"]
        """The columns of a capture that `mask` needs."""
        for test in list(self._second_names):
            operand = self.scope.find(test.name.text)
            if test.op == "true" and test.bits is None and operand and operand.kind == "register":
                self._tree = _replaced(self._tree, test, present := replace(test, op="present"))
                self._second_names[present] = None

    def mask(self, run: RunData, batch: pa.RecordBatch | EventColumns) -> Mask:
        """Which of a batch of raw events match."""
        events = batch if isinstance(batch, EventColumns) else EventColumns(run.locate, batch)

        def rename(text: str) -> str:
            found = elements_named(run.db, run.chip, text, self.scope.spaces)
            return found[0].field.name + text[len(text.partition("[")[0]) :] if found else text

        def fetch(name: str) -> list[ColumnValues]:
            if name in self.scope.columns:
                return [ColumnValues(events[name], None, rename if name == "register" else str)]
            found = elements_named(run.db, run.chip, name, self.scope.spaces)
            return [ColumnValues(events[name], found[0].place)] if found else []

        return self._evaluate(fetch, len(events.batch), run)

    def may_match(self, run: RunData, group: int) -> bool:
        """False if the capture's footer shows that nothing in a row group matches."""
        return self._may_match(self._tree, run.capture, group)

    def group_mask(self, run: RunData, group: int) -> Mask:
        """Which events of a row group match. Only the columns that decide it are read, or none at all."""
        if self.may_match(run, group):
            return self.mask(run, run.capture.read_group(group, self.columns))
        return np.zeros(run.capture.group_starts[group + 1] - run.capture.group_starts[group], np.bool_)

    def matches(self, run: RunData) -> Iterator[Numbers]:
        """The `seq` of the matching events, as one array for each row group."""
        for group in range(run.capture.group_count):
            yield np.flatnonzero(self.group_mask(run, group)) + run.capture.group_starts[group]

    def _may_match(self, node: Node, capture: Capture, group: int) -> bool:
        if isinstance(node, Joined):
            return (all if node.op == "and" else any)(self._may_match(part, capture, group) for part in node.parts)
        if isinstance(node, Not) or node.op == "absent" or node.name.text not in STORED:
            return True
        if capture.is_all_null(group, node.name.text):
            return False
        bounds = capture.bounds(group, node.name.text)
        if bounds is None or node.bits is not None or self._second_names[node]:
            return True
        low, high = bounds
        if isinstance(low, str):
            if node.op not in ("==", "in") or node.ranges or any(value.kind == "number" for value in node.values):
                return True
            return any(low[: len(value.text)] <= value.text <= high for value in node.values)
        if node.op in ("==", "in"):
            spans = (*((value, value) for value in node.values), *node.ranges)
            return any(first.number <= high and low <= last.number for first, last in spans)
        return node.op not in OPERATORS or any(OPERATORS[node.op](end, node.values[0].number) for end in bounds)


def _replaced(node: Node, old: Test, new: Test) -> Node:
    if isinstance(node, Test):
        return new if node == old else node
    if isinstance(node, Not):
        return Not(_replaced(node.part, old, new))
    return Joined(node.op, tuple(_replaced(part, old, new) for part in node.parts))


def task_scope(runs: Sequence[RunData]) -> Scope:
    """The names of the tasks table."""
    scope = Scope(runs, dict.fromkeys(("task", "submission", *SLOT_COLUMNS), Operand("number")), DESCRIPTOR_SPACES)
    scope.subject = "tasks"
    return scope


def _task_columns(run: RunData, name: str) -> list[ColumnValues]:
    if name in SLOT_COLUMNS:
        return [ColumnValues(run.operands.slots(name).to_arrow())]
    tasks = run.task_set
    return [
        ColumnValues(decode_column(placed, *tasks.column(placed.field.space, placed.addr)), placed.place)
        for placed in elements_named(run.db, run.chip, name, DESCRIPTOR_SPACES)
    ]


class TaskFilter(Filter):
    """A filter for the tasks of any of some runs."""

    def __init__(self, text: str, *runs: RunData, constants: Constants = None) -> None:
        super().__init__(text, task_scope(runs), constants)

    def mask(self, run: RunData) -> Mask:
        """Which of a run's tasks match."""
        submission = run.run_tasks.submission
        own = {"task": to_arrow(np.arange(len(submission))), "submission": to_arrow(submission, submission >= 0)}
        return self._evaluate(
            lambda name: [ColumnValues(own[name])] if name in own else _task_columns(run, name), len(submission), run
        )


class MessageFilter(Filter):
    """A filter for the messages of any of some runs."""

    def __init__(self, text: str, *runs: RunData, constants: Constants = None) -> None:
        super().__init__(text, MessageScope(runs), constants)

    def mask(self, run: RunData) -> Mask:
        """Which of a run's messages match."""

        def fetch(name: str) -> list[ColumnValues]:
            if operand := self.scope.columns.get(name):
                column = message_column(run, name)
                return [ColumnValues(hex_text(column) if operand.kind == "bytes" else column)]
            found = elements_named(run.db, run.chip, name, run.message_set.parts)
            return [ColumnValues(run.message_set.field_column(placed), placed.place) for placed in found]

        return self._evaluate(fetch, len(run.message_set), run)


def _elements(array: pa.Array) -> list[pa.Array]:
    """A column of lists as one column for each position, so that a test holds where it holds for any element."""
    if not pa.types.is_list(array.type):
        return [array]
    offsets = to_numpy(array.offsets)[0]
    starts, lengths = offsets[:-1], np.diff(offsets)
    return [array.values.take(to_arrow(starts + at, at < lengths)) for at in range(lengths.max(initial=0))]


class TableFilter(Filter):
    """A filter for Arrow tables of one schema. With `runs` and a `task` column, task fields count too."""

    def __init__(
        self,
        text: str,
        *tables: pa.Table,
        runs: Sequence[RunData] = (),
        subject: str = "this table",
        constants: Constants = None,
    ) -> None:
        super().__init__(text, TableScope(tables, runs, subject), constants)

    def mask(self, table: pa.Table, run: RunData | None = None) -> Mask:
        """Which rows of a table match."""

        def fetch(name: str) -> list[ColumnValues]:
            if run is None or name in table.column_names:
                return list(map(ColumnValues, _elements(table[name].combine_chunks())))
            tasks = table["task"].combine_chunks()
            return [column._replace(array=column.array.take(tasks)) for column in _task_columns(run, name)]

        return self._evaluate(fetch, len(table), run)


def table_of(text: str, runs: Sequence[RunData]) -> str:
    """`tasks` or `messages` if a filter names anything of theirs, `tasks` for programs, and otherwise `events`."""
    pairs = pairwise([Token("and", "", 0, 0), *tokenize(text[:MAX_LENGTH])])
    names = {token.text for last, token in pairs if token.kind == "word" and last.kind in ("and", "or", "not", "(")}
    blocks = {name.partition(".")[0] for name in names if "." in name}
    spaces = {block.space for run in runs for name in blocks if (block := run.db.blocks.get(name))}
    is_of_tasks = names & {"task", "submission"} or spaces & set(DESCRIPTOR_SPACES)
    if is_of_tasks or all(run.is_program for run in runs):
        return "tasks"
    is_of_messages = "direction" in names or any(
        run.db.structures.keys() & (spaces | blocks - run.db.blocks.keys()) for run in runs
    )
    return "messages" if is_of_messages else "events"


def filter_for(text: str, *runs: RunData) -> EventFilter | MessageFilter | TaskFilter:
    """A filter for the table that its names are of."""
    table = table_of(text, runs)
    if table == "messages":
        return MessageFilter(text, *runs)
    return TaskFilter(text, *runs) if table == "tasks" else EventFilter(text, *runs)
