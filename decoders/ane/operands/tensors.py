"""The tensors that tasks read and write."""

from __future__ import annotations

import re
from functools import cached_property, reduce
from operator import add, mul
from typing import NamedTuple

import numpy as np

from decoders.ane.figures import FieldReader, Figure, Labels
from decoders.ane.operands.operation import OperationColumns

__all__ = ["AXES", "BUFFER", "DST", "NONE", "PLACES", "SRC", "SRC2", "TensorColumns", "address", "bits_of_type"]

PLACES = ("buffer", "l2", "chained", "none")
BUFFER, L2, CHAINED, NONE = range(len(PLACES))
_SOURCES = {"resident": L2, "dma_kept": BUFFER, "dma": BUFFER, "chained": CHAINED}
AXES = ("width", "height", "depth", "channels")  # in the order of the broadcast masks' bits


class _Role(NamedTuple):
    """How the fields of one operand are named."""

    name: str
    dma: str
    slot: str
    format: str


SRC = _Role("src", "tile_src.{}", "header.src_slot", "common.in_format")
SRC2 = _Role("src2", "tile_src.{}2", "header.src2_slot", "common.in2_format")
DST = _Role("result", "tile_dst.{}", "header.dst_slot", "common.out_format")


def bits_of_type(name: str) -> int | None:
    """The width of an element type, such as 16 for `fp16`."""
    return int(bits[0]) if (bits := re.search(r"\d+$", name)) else None


def address(fields: FieldReader, low: str, high: str) -> Figure:
    """An address that later generations spread over two registers."""
    upper = fields.number(high, 0)
    if upper.filled(0).any():
        return fields.number(low) + upper.or_else(0) * (1 << 32)
    return fields.number(low)


class TensorColumns:
    """One operand of every task. Sizes and strides are those of the tensor as it is stored; strides are in bytes."""

    def __init__(self, fields: FieldReader, op: OperationColumns, role: _Role, of: TensorColumns | None = None) -> None:
        self._fields, self._op, self._role, self._of = fields, op, role, of

    @cached_property
    def l2(self) -> TensorColumns:
        """Its side in L2, through which a buffer's tensor passes too."""
        return TensorColumns(self._fields, self._op, self._role, self)

    @cached_property
    def used(self) -> Figure:
        """1 where the task has this operand."""
        if self._role is SRC2:
            return self._op.task_type.among("binary", "binary_reduce", "gain_offset")
        return self._fields.constant(1)

    @cached_property
    def _l2_type(self) -> Labels:
        return self._fields.labels(f"l2.{self._role.name}_type")

    @cached_property
    def where(self) -> Labels:
        """`buffer`, `l2`, `chained` or `none`."""
        if self._of:
            place = self._fields.constant(L2)
        elif self._role is DST:
            local = self._l2_type.meaning({"resident": L2, "dma_kept": L2, "chained": CHAINED}.get)
            place = self._fields.number("tile_dst.enable").choose(BUFFER, local)
        else:
            place = self._l2_type.meaning(_SOURCES.get)
        return Labels(self.used.choose(place, NONE), PLACES)

    @cached_property
    def kept(self) -> Figure:
        """1 where all of it is in L2 once the task is done. Otherwise L2 holds only a few rows at a time."""
        return self.used.choose(self._l2_type.among("resident", "dma_kept"), 0)

    @cached_property
    def _in_buffer(self) -> Figure:
        return self.where.meaning({"buffer": 1, "l2": 0, "chained": 0}.get)

    @cached_property
    def slot(self) -> Figure:
        return self._in_buffer.choose(self._fields.slot(self._role.dma.format("base"), self._role.slot), None)

    @cached_property
    def base(self) -> Figure:
        """Its offset in its buffer, or in L2."""
        in_buffer = address(self._fields, self._role.dma.format("base"), self._role.dma.format("base_high"))
        return self._in_buffer.choose(in_buffer, self._fields.number(f"l2.{self._role.name}_base"))

    @cached_property
    def broadcast(self) -> Figure:
        """The axes along which it is repeated: 1 width, 2 height, 4 depth and 8 channels."""
        if self._role is DST:
            return self._fields.constant(0)
        # The cores ignore the mask.
        mask = self._op.on_cores.choose(0, self._fields.number(f"common.{self._role.name}_broadcast"))
        return self.used.choose(mask, 0)

    @cached_property
    def transposed(self) -> Figure:
        """1 where it is stored with the operation's channels and columns swapped."""
        if self._role is DST:
            return self._op.transpose
        return self.used.choose(
            self._op.on_cores.choose(0, self._fields.number(f"common.{self._role.name}_transpose")), 0
        )

    @cached_property
    def sizes(self) -> dict[str, Figure]:
        """Its width, height, depth and channels as the operation has them, before any transposing."""
        if self._of:
            return self._of.sizes
        op = self._op
        if self._role is DST:
            # A reduction writes its input's shape as its output's.
            plane = {"width": op.columns.results, "height": op.rows.results, "depth": op.size("out_depth")}
            sizes = {axis: op.reduces.choose(1, size) for axis, size in plane.items()}
            return sizes | {"channels": op.size("out_channels")}
        sizes = {
            axis: self.broadcast.combine(1 << bit, np.bitwise_and).choose(1, op.size(f"in_{axis}"))
            for bit, axis in enumerate(AXES)
        }
        if self._role is SRC2:
            # An offset and a gain for each channel, as two rows.
            is_pair = op.task_type.among("gain_offset")
            sizes |= {
                axis: is_pair.choose(size, sizes[axis]) for axis, size in (("width", 1), ("height", 2), ("depth", 1))
            }
        return {axis: self.used.choose(size, None) for axis, size in sizes.items()}

    @cached_property
    def groups(self) -> Figure:
        """A batch, or the groups of a convolution."""
        if self._of:
            return self._of.groups
        groups = self._op.size("groups")
        if self._role is DST:
            return groups
        # An input that serves the whole batch has no stride from one group to the next.
        stride = self._written_stride("group_stride", "group_stride")
        shared = self._op.on_cores.map(lambda on_cores: (on_cores == 0) & (stride.filled(0) == 0))
        return self.used.choose(shared.choose(1, groups), None)

    @cached_property
    def channels(self) -> Figure:
        """Its channels in each group."""
        return self.transposed.choose(self.sizes["width"], self.sizes["channels"])

    @cached_property
    def width(self) -> Figure:
        return self.transposed.choose(self.sizes["channels"], self.sizes["width"])

    @property
    def height(self) -> Figure:
        return self.sizes["height"]

    @property
    def depth(self) -> Figure:
        return self.sizes["depth"]

    @cached_property
    def type(self) -> Labels:
        """Its element type, such as `fp16`."""
        types = self._fields.labels(self._role.format)
        return Labels(self.used.choose(types.figure, None), types.names)

    @cached_property
    def element_bytes(self) -> Figure:
        return self.type.meaning(bits_of_type) // 8

    @cached_property
    def interleave(self) -> Figure:
        """How many channels lie together in each column."""
        name = self._role.dma.format("interleave")
        # On H13 both inputs go by the first's field.
        figure = self._fields.number(name if self._fields.place(name) else SRC.dma.format("interleave"))
        return self._in_buffer.choose(figure.map(lambda count: np.maximum(count, 1)), 1)

    def _written_stride(self, in_buffer: str, in_l2: str) -> Figure:
        number = self._fields.number
        return self._in_buffer.choose(number(self._role.dma.format(in_buffer)), number(f"l2.{self._role.name}_{in_l2}"))

    def _stride(self, count: Figure, in_buffer: str, in_l2: str) -> Figure:
        """A compiler leaves out the stride of an axis that has one step."""
        written = self._written_stride(in_buffer, in_l2)
        unneeded = ~written.known & count.known & (count.values == 1)
        return Figure(np.where(unneeded, 0, written.values), written.known | unneeded, written.assumed)

    @cached_property
    def _planes(self) -> Figure:
        return (self.channels + self.interleave - 1) // self.interleave

    @cached_property
    def group_stride(self) -> Figure:
        return self._stride(self.groups, "group_stride", "group_stride")

    @cached_property
    def plane_stride(self) -> Figure:
        """From one channel to the next, or one run of interleaved channels to the next."""
        return self._stride(self._planes, "plane_stride", "channel_stride")

    @cached_property
    def depth_stride(self) -> Figure:
        return self._stride(self.depth, "depth_stride", "depth_stride")

    @cached_property
    def row_stride(self) -> Figure:
        return self._stride(self.height, "row_stride", "row_stride")

    @cached_property
    def bytes(self) -> Figure:
        """The size of its elements, without padding."""
        sizes = (self.groups, self.channels, self.depth, self.height, self.width)
        return self.used.choose(reduce(mul, sizes, self.element_bytes), 0)

    @cached_property
    def extent(self) -> Figure:
        """From its base to the end of its last row. Unknown for what only passes through L2."""
        steps = (
            (self.groups - 1) * self.group_stride,
            (self._planes - 1) * self.plane_stride,
            (self.depth - 1) * self.depth_stride,
            (self.height - 1) * self.row_stride,
        )
        whole = reduce(add, steps, self.width * self.interleave * self.element_bytes)
        return self.used.choose(self._in_buffer.choose(whole, self.kept.choose(whole, None)), 0)
