"""One task's operands as plain values. None is unknown. The column classes describe each attribute."""

from __future__ import annotations

from dataclasses import dataclass, fields
from typing import Any, TypeVar

__all__ = ["Operation", "Table", "TaskOperands", "TensorOperand", "Weights", "row_of"]

_Row = TypeVar("_Row", "Operation", "Table", "TensorOperand", "Weights")


@dataclass(frozen=True)
class Operation:
    """What a task computes."""

    name: str | None
    engine: str | None
    kernel_height: int | None
    kernel_width: int | None
    stride_y: int | None
    stride_x: int | None
    pad_top: int | None
    pad_left: int | None
    upsample_y: int | None
    upsample_x: int | None
    paired: int | None
    groups: int | None
    depthwise: int | None
    inputs_per_output: int | None
    bias: int | None
    transpose: int | None
    activation: str | None
    macs: int | None


@dataclass(frozen=True)
class TensorOperand:
    """A tensor that a task reads or writes."""

    where: str | None
    slot: int | None
    base: int | None
    groups: int | None
    channels: int | None
    depth: int | None
    height: int | None
    width: int | None
    group_stride: int | None
    plane_stride: int | None
    depth_stride: int | None
    row_stride: int | None
    interleave: int | None
    type: str | None
    element_bytes: int | None
    broadcast: int | None
    transposed: int | None
    kept: int | None
    bytes: int | None
    extent: int | None
    l2: TensorOperand | None

    @property
    def shape(self) -> tuple[int | None, ...]:
        """Groups, channels, depth, height and width."""
        return self.groups, self.channels, self.depth, self.height, self.width


@dataclass(frozen=True)
class Weights:
    """A task's weights and biases."""

    where: str | None
    slot: int | None
    constant: int | None
    base: int | None
    extent: int | None
    bytes: int | None
    useful_bytes: int | None
    offsets: list[int | None]
    sizes: list[int | None]
    group_stride: int | None
    channel_group_stride: int | None
    run_length: int | None
    cores: int | None
    type: str | None
    form: str | None
    reused: int | None


@dataclass(frozen=True)
class Table:
    """A task's activation table."""

    where: str | None
    slot: int | None
    constant: int | None
    base: int | None
    bytes: int | None


@dataclass(frozen=True)
class TaskOperands:
    """All that one task reads and writes."""

    op: Operation
    src: TensorOperand
    src2: TensorOperand
    dst: TensorOperand
    weights: Weights
    table: Table


def row_of(kind: type[_Row], columns: object, task: int, **given: Any) -> _Row:
    """One task's values from the columns of the same names."""
    for field in fields(kind):
        if field.name not in given:
            column = getattr(columns, field.name)
            given[field.name] = [each.at(task) for each in column] if isinstance(column, list) else column.at(task)
    return kind(**given)
