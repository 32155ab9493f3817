"""What each task reads, computes and writes. Dataflow, layers, summaries, checking and running all start here."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from decoders.ane.figures import FieldReader, Figure
from decoders.ane.operands.kernels import TableColumns, WeightColumns
from decoders.ane.operands.operation import OperationColumns
from decoders.ane.operands.tensors import DST, SRC, SRC2, TensorColumns
from decoders.ane.task_set import TaskSet
from register_db import Chip, Database

if TYPE_CHECKING:
    from decoders.ane.operands.rows import TaskOperands

__all__ = [
    "CONSTANTS_SLOT",
    "SLOT_COLUMNS",
    "Operands",
    "OperationColumns",
    "TableColumns",
    "TensorColumns",
    "WeightColumns",
]

SLOT_COLUMNS = ("src_slot", "src2_slot", "dst_slot", "weights_slot", "table_slot")

CONSTANTS_SLOT = 1
"""Where tasks find the tensors that are part of the program."""


class Operands:
    """The operands of all tasks as columns, each worked out on first use. `operands[task]` gives one task's."""

    def __init__(self, db: Database, chip: Chip, tasks: TaskSet) -> None:
        self.fields = FieldReader(db, chip, tasks)
        self.op = OperationColumns(self.fields)
        self.src, self.src2, self.dst = (TensorColumns(self.fields, self.op, role) for role in (SRC, SRC2, DST))

    @cached_property
    def table(self) -> TableColumns:
        """The activation tables."""
        return TableColumns(self.fields, self.op, self._is_constant)

    @cached_property
    def weights(self) -> WeightColumns:
        """The weights and biases."""
        return WeightColumns(self.fields, self.op, self.table)

    def slots(self, column: str) -> Figure:
        """One of `SLOT_COLUMNS`. It is unknown where the operand is in no buffer."""
        slot: Figure = getattr(self, column.removesuffix("_slot")).slot
        return slot

    def _is_constant(self, slot: Figure) -> Figure:
        """Slot 1 holds the constants. From H16 a section of weights has a slot of its own, after the tensors'."""
        if self.fields.place("header.kernel_slot0"):
            return slot.combine(CONSTANTS_SLOT, np.equal)
        stream = self.fields.tasks.stream
        highest = np.zeros(int(stream.max(initial=0)) + 1, np.int64)
        for tensor in (self.src, self.src2, self.dst):
            np.maximum.at(highest, stream, tensor.slot.filled(0))
        return slot.map(lambda slots: (slots == CONSTANTS_SLOT) | (slots > highest[stream]))

    def __len__(self) -> int:
        return len(self.fields.tasks)

    def __iter__(self) -> Iterator[TaskOperands]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, task: int) -> TaskOperands:
        # Making these classes takes 6 ms, and listings need only the columns.
        from decoders.ane.operands.rows import Operation, Table, TaskOperands, TensorOperand, Weights, row_of

        src, src2, dst = (
            row_of(TensorOperand, columns, task, l2=row_of(TensorOperand, columns.l2, task, l2=None))
            for columns in (self.src, self.src2, self.dst)
        )
        weights, table = row_of(Weights, self.weights, task), row_of(Table, self.table, task)
        return TaskOperands(row_of(Operation, self.op, task), src, src2, dst, weights, table)
