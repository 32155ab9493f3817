"""Where the rows of each table come from."""

import os
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache, cached_property, lru_cache, partial
from importlib import import_module

import numpy as np
import pyarrow as pa

from captures.arrays import Mask, Numbers, to_arrow
from captures.errors import InputError
from captures.schema import TEXT
from decoders.ane.operands import SLOT_COLUMNS
from decoders.columns import decode_column
from register_db import Placed
from register_db.errors import did_you_mean
from register_db.model.definitions import DESCRIPTOR_SPACES
from workbench.core.event_columns import EVENT_COLUMNS, EVENT_TYPES, EventColumns, raw_columns
from workbench.core.message_columns import (
    MESSAGE_COLUMNS,
    MESSAGE_TYPES,
    held_fields,
    message_column,
    messages_of,
    payload_names,
)
from workbench.core.run import RunData
from workbench.tables.names import TABLES
from workbench.where import EventFilter, MessageFilter, TableFilter, TaskFilter
from workbench.where.filters import task_scope
from workbench.where.scopes import EventScope, MessageScope, Scope, TableScope

__all__ = ["Piece", "TableSource", "source_of"]

Piece = tuple[int, list[pa.Array], int]
"""Some rows: how many, their columns, and how many rows of the whole table they stand for."""

_TASK_BATCH = 8_192
_TASKS_HELD = 32 * _TASK_BATCH
_ROW_BATCH = 65_536


def _field_type(places: Sequence[Placed]) -> pa.DataType:
    """The type that holds a field on all of some chips."""
    distinct = {id(placed.place): placed for placed in places}.values()
    types = {decode_column(placed, np.zeros(0, np.uint64), np.zeros(0, np.bool_)).type for placed in distinct}
    return next((wide for wide in (TEXT, pa.float64(), pa.uint64()) if wide in types), next(iter(types)))


class TableSource(ABC):
    """One table of some runs."""

    def __init__(self, runs: Sequence[RunData]) -> None:
        self.runs = runs
        self._masks: list[Mask] | None = None

    @property
    @abstractmethod
    def scope(self) -> Scope:
        """The names that can be asked for."""

    @property
    @abstractmethod
    def types(self) -> Mapping[str, pa.DataType]:
        """Its own columns."""

    @property
    def usual(self) -> list[str]:
        """The columns that it has unless others are asked for."""
        are_programs = all(run.is_program for run in self.runs)
        return [name for name in self.types if name != "submission" or not are_programs]

    def expand(self, name: str) -> dict[str, pa.DataType]:
        """The columns that a name asks for; none if it is unknown. An array of task fields has one an element."""
        if name in self.types:
            return {name: self.types[name]}
        stem = name.partition("[")[0]
        found = self.scope.elements(name)
        return dict.fromkeys((stem + p.name.removeprefix(p.field.name) for p in found), found and _field_type(found))

    @abstractmethod
    def narrow(self, where: str, constants: Mapping[str, pa.Array]) -> None:
        """Keep only the rows that match a filter."""

    @abstractmethod
    def size(self, position: int) -> int:
        """How many rows one of the runs has before any filter."""

    def count(self, position: int) -> int | None:
        """How many rows one of the runs gives, if that is known before they are read."""
        return int(np.count_nonzero(self._masks[position])) if self._masks else self.size(position)

    @abstractmethod
    def pieces(self, position: int, names: Sequence[str]) -> Iterator[Piece]:
        """The rows of one of the runs."""


class _Events(TableSource):
    _filter: EventFilter | None = None

    @cached_property
    def scope(self) -> Scope:
        return EventScope(self.runs)

    @property
    def types(self) -> Mapping[str, pa.DataType]:
        return EVENT_TYPES

    @property
    def usual(self) -> list[str]:
        return list(EVENT_COLUMNS)

    def expand(self, name: str) -> dict[str, pa.DataType]:
        if name in self.types or not (found := self.scope.elements(name)):
            return super().expand(name)
        is_field = any(found[0].field.name in run.db.fields for run in self.runs)
        return {name: _field_type(found) if is_field else pa.uint64()}

    def narrow(self, where: str, constants: Mapping[str, pa.Array]) -> None:
        self._filter = EventFilter(where, *self.runs, constants=constants)

    def size(self, position: int) -> int:
        return len(self.runs[position].capture)

    def count(self, position: int) -> int | None:
        return None if self._filter else self.size(position)

    def pieces(self, position: int, names: Sequence[str]) -> Iterator[Piece]:
        run, needed = self.runs[position], raw_columns(names)
        capture, _ = run.capture, run.locate  # made here, before the threads ask for them

        def read(group: int) -> Piece:
            size = capture.group_starts[group + 1] - capture.group_starts[group]
            mask = self._filter.group_mask(run, group) if self._filter else None
            rows = size if mask is None else int(np.count_nonzero(mask))
            if not rows or not names:
                return rows, [], size
            batch = capture.read_group(group, needed)
            events = EventColumns(run.locate, batch if mask is None or rows == size else batch.filter(to_arrow(mask)))
            return rows, [events[name] for name in names], size

        return _read_ahead(read, capture.group_count)


def _read_ahead(read: Callable[[int], Piece], count: int) -> Iterator[Piece]:
    """Decode the next few row groups on other threads while the last is used."""
    workers = min(4, os.cpu_count() or 1, count)
    if workers < 2:
        yield from map(read, range(count))
        return
    with ThreadPoolExecutor(workers) as pool:
        pending: deque[Future[Piece]] = deque()
        for group in range(count):
            pending.append(pool.submit(read, group))
            if len(pending) > workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def _task_fields(run: RunData, names: Sequence[str], tasks: Numbers) -> Callable[[slice], Iterator[pa.Array]]:
    """Gather the words of some tasks once, and return what decodes fields for a slice of them."""
    written = {space: set(run.task_set.addresses(space)) for space in DESCRIPTOR_SPACES}
    layouts = [run.db.layout(space, run.chip) for space in DESCRIPTOR_SPACES]
    places = [layouts[0].find(name) or layouts[1].find(name) for name in names]

    @cache
    def words(space: str, addr: int) -> tuple[Numbers, Mask]:
        values, present = run.task_set.column(space, addr)
        return values[tasks], present[tasks]

    def decode(rows: slice) -> Iterator[pa.Array]:
        absent = pa.nulls(len(tasks[rows]))
        for placed in places:
            if placed is None or placed.addr not in written[placed.field.space]:
                yield absent
            else:
                values, present = words(placed.field.space, placed.addr)
                yield decode_column(placed, values[rows], present[rows])

    return decode


class _Tasks(TableSource):
    @cached_property
    def scope(self) -> Scope:
        return task_scope(self.runs)

    @cached_property
    def types(self) -> Mapping[str, pa.DataType]:
        places: dict[str, list[Placed]] = {}
        for space in DESCRIPTOR_SPACES:
            for layout in dict.fromkeys(run.db.layout(space, run.chip) for run in self.runs):
                for name, placed in layout.fields.items():
                    places.setdefault(name, []).append(placed)
        fields = {name: _field_type(found) for name, found in places.items()}
        return {"task": pa.int64(), "submission": pa.int64(), **fields, **dict.fromkeys(SLOT_COLUMNS, pa.int64())}

    def narrow(self, where: str, constants: Mapping[str, pa.Array]) -> None:
        chosen = TaskFilter(where, *self.runs, constants=constants)
        self._masks = [chosen.mask(run) for run in self.runs]

    def size(self, position: int) -> int:
        return len(self.runs[position].task_set)

    def pieces(self, position: int, names: Sequence[str]) -> Iterator[Piece]:
        run = self.runs[position]
        chosen = np.flatnonzero(self._masks[position]) if self._masks else np.arange(self.size(position))
        yield 0, [], self.size(position) - len(chosen)
        slots = {name: run.operands.slots(name).to_arrow() for name in SLOT_COLUMNS if name in names and len(chosen)}
        for first in range(0, len(chosen), _TASKS_HELD):
            held = chosen[first : first + _TASKS_HELD]
            decode = _task_fields(run, names, held)
            for start in range(0, len(held), _TASK_BATCH):
                tasks = held[rows := slice(start, start + _TASK_BATCH)]
                submission = run.run_tasks.submission[tasks]
                own = {"task": to_arrow(tasks), "submission": to_arrow(submission, submission >= 0)}
                own |= {name: column.take(own["task"]) for name, column in slots.items()}
                arrays = [own.get(name, field) for name, field in zip(names, decode(rows), strict=True)]
                yield len(tasks), arrays, len(tasks)


class _Messages(TableSource):
    @cached_property
    def scope(self) -> Scope:
        return MessageScope(self.runs)

    @cached_property
    def types(self) -> Mapping[str, pa.DataType]:
        return MESSAGE_TYPES | dict.fromkeys(payload_names({run.db for run in self.runs}), pa.large_binary())

    @cached_property
    def usual(self) -> list[str]:
        held = (each for run in self.runs for each in held_fields(messages_of(run)))
        return [*MESSAGE_COLUMNS, *dict.fromkeys(each if isinstance(each, str) else each.name for each in held)]

    def narrow(self, where: str, constants: Mapping[str, pa.Array]) -> None:
        chosen = MessageFilter(where, *self.runs, constants=constants)
        self._masks = [chosen.mask(run) for run in self.runs]

    def size(self, position: int) -> int:
        return len(messages_of(self.runs[position]))

    def pieces(self, position: int, names: Sequence[str]) -> Iterator[Piece]:
        run, size = self.runs[position], self.size(position)
        for start in range(0, size, _ROW_BATCH):
            rows, count = slice(start, start + _ROW_BATCH), min(_ROW_BATCH, size - start)
            mask = self._masks[position][rows] if self._masks else np.ones(count, np.bool_)
            arrays = [message_column(run, name, rows) for name in names if mask.any()]
            yield int(mask.sum()), arrays if mask.all() else [each.filter(to_arrow(mask)) for each in arrays], count


class _Computed(TableSource):
    """A table that is made whole, a run at a time. If it has a `task` column, task fields can be asked for too."""

    def __init__(self, runs: Sequence[RunData], name: str, make: Callable[[RunData], pa.Table]) -> None:
        super().__init__(runs)
        self._name = name
        self._table = lru_cache(maxsize=1)(lambda position: make(runs[position]))

    @cached_property
    def scope(self) -> Scope:
        return TableScope([self._table(0)], self.runs, self._name)

    @cached_property
    def types(self) -> Mapping[str, pa.DataType]:
        return {column.name: column.type for column in self._table(0).schema}

    def narrow(self, where: str, constants: Mapping[str, pa.Array]) -> None:
        tables = [self._table(position) for position in range(len(self.runs))]
        chosen = TableFilter(where, *tables, runs=self.runs, subject=self._name, constants=constants)
        self._masks = [chosen.mask(table, run) for table, run in zip(tables, self.runs, strict=True)]

    def size(self, position: int) -> int:
        return len(self._table(position))

    def count(self, position: int) -> int | None:
        return None

    def pieces(self, position: int, names: Sequence[str]) -> Iterator[Piece]:
        run, table = self.runs[position], self._table(position)
        if self._masks:
            table = table.filter(to_arrow(self._masks[position]))
        yield 0, [], self.size(position) - len(table)
        asked = [name for name in names if name not in self.types]
        fields = {}
        if asked:
            whole = _task_fields(run, asked, np.arange(len(run.task_set)))(slice(None))
            fields = dict(zip(asked, whole, strict=True))
        for batch in table.to_batches(_ROW_BATCH):
            arrays = [fields[name].take(batch["task"]) if name in fields else batch[name] for name in names]
            yield len(batch), arrays, len(batch)


def _writes_table(run: RunData) -> pa.Table:
    writes = run.task_set.writes()
    columns = {name: to_arrow(writes[name]) for name in ("task", "record")}
    columns["slot"] = to_arrow(writes["slot"], writes["slot"] >= 0)
    return pa.table(columns | {name: to_arrow(writes[name].view(np.uint64)) for name in ("addr", "value", "tag")})


def _analysis(module: str, function: str) -> Callable[..., pa.Table]:
    """Imported on first use, so that one table doesn't pay for the others."""
    return lambda run, **options: getattr(import_module(f"workbench.analysis.{module}"), function)(run, **options)


_COMPUTED: dict[str, Callable[..., pa.Table]] = {
    "writes": _writes_table,
    "unknowns": _analysis("unknowns.unnamed_bits", "unknown_runs"),
    "dataflow": _analysis("ane.dataflow", "dataflow_table"),
    "jobs": _analysis("jobs", "jobs_table"),
    "survey": _analysis("survey.survey", "survey_table"),
    "layers": _analysis("ane.layers.table", "layers_table"),
    "layer_dataflow": _analysis("ane.dataflow", "layer_dataflow_table"),
}
_SOURCES: dict[str, Callable[[Sequence[RunData]], TableSource]] = {
    "events": _Events,
    "tasks": _Tasks,
    "messages": _Messages,
}


def source_of(table: str, runs: Sequence[RunData], **options: object) -> TableSource:
    """The source of a table, by its name. `options` are the table's own, such as a survey's `ram`."""
    if table not in TABLES:
        hint = did_you_mean(table, TABLES) or f"; there are {', '.join(TABLES)}"
        raise InputError(f"there is no table {table!r}{hint}")
    if table in _COMPUTED:
        return _Computed(runs, table, partial(_COMPUTED[table], **options))
    return _SOURCES[table](runs)
