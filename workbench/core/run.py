"""The data of a loaded capture, log or program."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np

from captures.errors import InputError
from captures.events import CaptureInfo
from captures.lazy import pa
from decoders.ane.framing import Framing
from decoders.ane.operands import Operands
from decoders.ane.programs import Program
from decoders.ane.summary import summarize_task
from decoders.ane.task_fields import task_values
from decoders.ane.task_set import TaskSet, framing_of
from register_db import Chip, Database, Value
from workbench.core.ane.program_capture import program_batch, program_info
from workbench.core.ane.submissions import RunTasks, find_streams, read_tasks

if TYPE_CHECKING:  # a program has no events, so what reads them is imported where it is used
    from captures.store import Capture
    from decoders.messages.message_set import MessageSet
    from decoders.mmio.accesses import Locator
    from decoders.mmio.pci import Function

__all__ = ["RunData"]


class RunData:
    """One run's events and tasks, with the database and the chip that name them."""

    def __init__(self, name: str, source: Capture | Program, db: Database, chip: Chip) -> None:
        self.name = name
        self.db = db
        self._source = source
        self._given_chip = chip
        self._distinct: dict[str, list[str]] = {}

    def with_db(self, db: Database) -> Self:
        """The same run, named by another database."""
        return type(self)(self.name, self._source, db, self._given_chip)

    def with_chip(self, chip: Chip) -> Self:
        """The same events, read as another chip's."""
        return type(self)(self.name, self.capture, self.db, chip)

    @classmethod
    def of(cls, data: RunData) -> Self:
        """A run as this class, keeping what has been worked out for it."""
        if isinstance(data, cls):
            return data
        run = cls.__new__(cls)
        vars(run).update(vars(data))
        return run

    def __repr__(self) -> str:
        return f"<Run {self.name!r}: {self.info.source}, chip {self.chip}>"

    @cached_property
    def info(self) -> CaptureInfo:
        """Its source, labels and other metadata."""
        return program_info(self._source) if isinstance(self._source, Program) else self._source.info

    @cached_property
    def capture(self) -> Capture:
        """Its raw events."""
        from captures.store import Capture

        if isinstance(self._source, Program):
            return Capture.in_memory([program_batch(self._source)], self.info, self.name)
        return self._source

    @property
    def program(self) -> Program | None:
        """The program that it was read from, unless it is a capture or a log."""
        return self._source if isinstance(self._source, Program) else None

    @property
    def is_program(self) -> bool:
        """Whether it is a compiled program, which has tasks and no accesses."""
        return "program" in self.info.details

    @property
    def chip(self) -> Chip:
        """The chip whose names apply; false if it is unknown."""
        return self._chip_and_basis[0]

    @property
    def chip_basis(self) -> str:
        """How the chip is known."""
        return self._chip_and_basis[1]

    @cached_property
    def _chip_and_basis(self) -> tuple[Chip, str]:
        if isinstance(self._source, Program):
            return self._source.chip, self._source.chip_basis
        from decoders.mmio.chip_inference import infer_chip, why_unknown

        chip, basis = self._given_chip, "as given"
        if not chip and self.info.chip:
            chip, basis = self.db.chips.find_or_unknown(self.info.chip), "from the capture"
        if not chip:
            basis = why_unknown(self.info)
        if chip and chip.name not in self.db.chips.generations:
            return chip, basis
        return infer_chip(self.db, self._source, chip) or (chip, basis)

    @cached_property
    def pci_functions(self) -> list[Function]:
        """The PCI functions that it shows, with their BARs."""
        from decoders.mmio.pci import find_functions

        return find_functions(self.capture)

    @cached_property
    def locate(self) -> Locator:
        """Finds the device and register of each access in a batch of raw events."""
        from decoders.mmio.accesses import Locator
        from decoders.mmio.address_map import AddressMap
        from decoders.mmio.regions import Regions

        return Locator(AddressMap(self.db, self.chip, Regions(self.capture, lambda: self.pci_functions)))

    @property
    def notices(self) -> list[str]:
        """What a reader should know before trusting the tables: recovery, lost lines, damaged snapshots."""
        # Finding messages takes a pass over all accesses, so their notices come only once they have been read.
        of_messages = self.message_set.notices if "message_set" in vars(self) else []
        try:
            return [*self.info.notices, *self.run_tasks.notices, *of_messages]
        except InputError as error:
            return [*self.info.notices, error.cause, *of_messages]

    @cached_property
    def message_set(self) -> MessageSet:
        """The messages of the queues that the database declares."""
        from decoders.messages.reading import read_messages

        return read_messages(self.capture, self.locate)

    @cached_property
    def run_tasks(self) -> RunTasks:
        """Its tasks, with the events that they come from."""
        if isinstance(self._source, Program):
            tasks = self._source.tasks
            return RunTasks(tasks, np.zeros(len(tasks), np.int64), np.full(len(tasks), -1), [])
        uses, notices = find_streams(self._source, self.db, self.chip)
        generation = self.chip.generation if uses else None
        if uses and generation is None:
            raise InputError("it holds tasks, but its generation is unknown; give it with --chip", self.name)
        found = read_tasks(framing_of(generation) if generation else Framing(1), uses, self.name)
        return found._replace(notices=notices + found.notices)

    @property
    def task_set(self) -> TaskSet:
        """Its tasks' words, as columns."""
        return self.run_tasks.set

    @cached_property
    def operands(self) -> Operands:
        """What its tasks read, compute and write."""
        return Operands(self.db, self.chip, self.task_set)

    def task_values(self, task: int) -> dict[str, Value]:
        """The fields that one task writes, by name."""
        return task_values(self.db, self.chip, self.task_set.framing, self.task_set.task(task))

    def summary(self, task: int) -> str:
        """One task in a line, such as `conv 3x3  64x8x8 -> 64x8x8  relu`."""
        return summarize_task(self.operands, task)

    def decode_batch(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """Raw events with the database's names applied."""
        from workbench.core.event_columns import EVENT_COLUMNS, EventColumns

        return EventColumns(self.locate, batch).select(EVENT_COLUMNS)

    def distinct_texts(self, name: str) -> list[str]:
        """The values that a text column of its events takes."""
        from workbench.core.event_columns import EventColumns, raw_columns

        if name not in self._distinct:
            columns = (EventColumns(self.locate, batch)[name] for batch in self.capture.batches(raw_columns([name])))
            distinct = (getattr(column, "dictionary", column).unique().drop_null().to_pylist() for column in columns)
            self._distinct[name] = list(dict.fromkeys(text for texts in distinct for text in texts))
        return self._distinct[name]
