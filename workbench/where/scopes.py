"""The names that a filter may use on each table, and what each can be compared with."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import pyarrow as pa

from captures.events import KINDS, TASKS
from register_db import Placed
from register_db.errors import did_you_mean
from register_db.model.definitions import DESCRIPTOR_SPACES, STATUSES
from register_db.model.queues import DIRECTIONS
from workbench.core.event_columns import EVENT_TYPES
from workbench.core.field_names import device_spaces, elements_named
from workbench.core.message_columns import MESSAGE_TYPES, payload_names
from workbench.core.run import RunData

__all__ = ["EventScope", "MessageScope", "Operand", "Scope", "TableScope", "column_operands"]

_EVENT_NAMES = ("submit", "complete", "command", "reply", TASKS)


class Operand(NamedTuple):
    """What a name stands for. `kind` is number, register, real, flag, enum, text or bytes."""

    kind: str
    values: Collection[str] = ()
    """Value names that are known without reading a capture."""
    seen: Callable[[], Collection[str]] | None = None
    """For text that may be anything: finds the values that occur."""


class Scope:
    """Some columns, and the fields of some spaces on the chips of some runs."""

    subject = "this table"

    def __init__(self, runs: Sequence[RunData], columns: dict[str, Operand], spaces: Iterable[str]) -> None:
        self.runs = runs
        self.columns = columns
        self.spaces = tuple(spaces)

    @cached_property
    def _by_chip(self) -> list[RunData]:
        return list({(run.db.revision, run.chip): run for run in self.runs}.values())

    def elements(self, name: str) -> list[Placed]:
        """The places of a field or register on every chip."""
        return [placed for run in self._by_chip for placed in elements_named(run.db, run.chip, name, self.spaces)]

    def find(self, name: str) -> Operand | None:
        """What a name stands for, if anything."""
        if name in self.columns:
            return self.columns[name]
        if not (found := self.elements(name)):
            return None
        kinds = {"fp16": "real", "fp32": "real", "flag": "flag", "enum": "enum"}
        is_register = any(found[0].field.name in run.db.registers for run in self._by_chip)
        kind = kinds.get(found[0].place.type, "register" if is_register else "number")
        names = (name for placed in found for name in (*placed.place.values, *placed.place.value_aliases))
        return Operand(kind, tuple(dict.fromkeys(names)))

    @cached_property
    def names(self) -> list[str]:
        """The columns, then the fields and registers. Arrays come without their indexes."""
        return [*self.columns, *sorted({placed.field.name for placed in self._everything()} - set(self.columns))]

    def _everything(self) -> Iterator[Placed]:
        for run in self._by_chip:
            for space in self.spaces:
                layout = run.db.layout(space, run.chip)
                yield from (*layout.fields.values(), *layout.registers.values())

    def why_unknown(self, name: str) -> str:
        """The reason why a name can't be used, with the nearest ones that can."""
        stem = name.partition("[")[0]
        if stem != name and self.find(stem):
            last = max(self.elements(stem), key=lambda placed: placed.index, default=None)
            return f"{stem} ends at {last.name}" if last and last.index else f"{stem} is not an array"
        for run in self._by_chip:
            for field in (*run.db.fields.values(), *run.db.registers.values()):
                if stem not in (field.name, *field.aliases):
                    continue
                if field.space in self.spaces:
                    chips = " or ".join(str(each.chip) for each in self._by_chip if each.chip)
                    return f"{stem} has no known place on {chips or 'an unknown chip; give the chip with --chip'}"
                home = "tasks" if field.space in DESCRIPTOR_SPACES else "events"
                home = f"messages with the {field.space} structure" if field.space in run.db.structures else home
                return f"{stem} is a field of {home}, not of {self.subject}"
        endings = [known for known in self.names if known.partition(".")[2] == stem.lower()][:3]
        hint = f"; did you mean {' or '.join(endings)}?" if endings else did_you_mean(stem.lower()[:80], self.names)
        return f"unknown name {name[:80]!r}{hint or '; the columns are ' + ', '.join(self.columns)}"


def _operand(kind: pa.DataType, seen: Callable[[], Collection[str]], values: Collection[str] = ()) -> Operand:
    if pa.types.is_integer(kind) or pa.types.is_list(kind):
        return Operand("number")
    if pa.types.is_floating(kind):
        return Operand("real")
    return Operand("flag") if pa.types.is_boolean(kind) else Operand("text", values, seen)


def column_operands(columns: Mapping[str, Sequence[pa.Array]]) -> dict[str, Operand]:
    """The operands of columns that are in memory, each as one or more arrays."""

    def operand(arrays: Sequence[pa.Array]) -> Operand:
        def seen() -> list[str]:
            distinct = (getattr(array, "dictionary", array).unique().drop_null() for array in arrays)
            return list(dict.fromkeys(text for texts in distinct for text in texts.to_pylist()))

        return _operand(arrays[0].type, seen)

    return {name: operand(arrays) for name, arrays in columns.items()}


class TableScope(Scope):
    """The columns of some Arrow tables. With `runs` and a `task` column, their task fields too."""

    def __init__(self, tables: Sequence[pa.Table], runs: Sequence[RunData] = (), subject: str = "this table") -> None:
        names = tables[0].column_names
        columns = column_operands({name: [table[name].combine_chunks() for table in tables] for name in names})
        super().__init__(runs, columns, DESCRIPTOR_SPACES if "task" in names else ())
        self.subject = subject


class EventScope(Scope):
    """The columns of events, and the registers and fields of devices."""

    subject = "events"

    def __init__(self, runs: Sequence[RunData]) -> None:
        super().__init__(runs, {}, dict.fromkeys(space for run in runs for space in device_spaces(run.db)))
        databases = list({run.db.revision: run.db for run in runs}.values())
        devices = [device for db in databases for device in db.devices.values()]
        outer = [(device.name, copy.name) for device in devices for copy in device.instances if not copy.within]
        inner = [(copy.within, copy.name) for device in devices for copy in device.instances if copy.within]
        instances = {name for _, name in outer} | {f"{a}.{b}" for d, a in outer for within, b in inner if d == within}
        known = {
            "name": _EVENT_NAMES,
            "device": sorted({*self.spaces, *instances}),
            "space": self.spaces,
            "block": sorted({b.name for db in databases for b in db.blocks.values() if b.space in self.spaces}),
            "register": sorted({name for db in databases for name in db.registers}),
        }

        def operand(name: str) -> Operand:
            def seen() -> list[str]:
                return list(dict.fromkeys(text for run in runs for text in run.distinct_texts(name)))

            return _operand(EVENT_TYPES[name], seen, known.get(name, ()))

        self.columns |= {name: operand(name) for name in EVENT_TYPES if name != "data"}
        self.columns |= {"kind": Operand("text", KINDS), "status": Operand("text", STATUSES[:-1])}


class MessageScope(Scope):
    """The columns of messages, and the fields of queues and structures. Bytes count as hexadecimal text."""

    subject = "messages"

    def __init__(self, runs: Sequence[RunData]) -> None:
        super().__init__(runs, {}, dict.fromkeys(space for run in runs for space in run.db.structures))
        databases = {run.db for run in runs}
        selectors = (self.elements(known.selector_name) for db in databases for known in db.structures.values())
        names = (value for found in selectors for placed in found for value in placed.place.values)
        known = {"name": [*self.spaces, *names], "queue": [name for db in databases for name in db.queues]}

        def operand(name: str, kind: pa.DataType) -> Operand:
            def seen() -> list[str]:
                kinds = (each for run in runs for each in run.message_set.kinds)
                return list(dict.fromkeys(filter(None, (getattr(each, name, None) for each in kinds))))

            return Operand("bytes") if kind == pa.large_binary() else _operand(kind, seen, known.get(name, ()))

        types = MESSAGE_TYPES | dict.fromkeys(payload_names(databases), pa.large_binary())
        self.columns |= {name: operand(name, kind) for name, kind in types.items()}
        self.columns["direction"] = Operand("text", DIRECTIONS)
