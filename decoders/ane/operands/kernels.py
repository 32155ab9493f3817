"""What kernel DMA fetches: weights and activation tables."""

from collections.abc import Callable
from functools import cached_property, reduce
from operator import add

import numpy as np

from decoders.ane.figures import FieldReader, Figure, Labels
from decoders.ane.operands.operation import OperationColumns
from decoders.ane.operands.tensors import BUFFER, NONE, PLACES, address, bits_of_type

__all__ = ["TABLE_BYTES", "TableColumns", "WeightColumns"]

TABLE_BYTES = 128
_SLOT = "header.kernel_slot0"
_SIDE_PARTS = ("bias", "post_scale", "palette")
_FAR = 1 << 61


def _enabled(fields: FieldReader, part: str) -> Figure:
    return fields.number("kernel_dma.enable").choose(fields.number(f"kernel_dma.{part}", 0), 0)


def _origin(fields: FieldReader) -> Figure:
    """What the cores' offsets count from. On H13 that is the start of the buffer."""
    if fields.place("kernel_dma.base"):
        return address(fields, "kernel_dma.base", "kernel_dma.base_high")
    return fields.constant(0)


class TableColumns:
    """The activation table of each task. It is unknown where a task uses one and fetches none."""

    def __init__(self, fields: FieldReader, op: OperationColumns, is_constant: Callable[[Figure], Figure]) -> None:
        self._fields, self.is_constant = fields, is_constant
        self._used = op.on_cores.choose(fields.labels("ne.nonlinear_mode").among("lut"), 0)
        self._is_apart = _enabled(fields, "lut_enable")
        self.with_weights = self._used.choose(self._is_apart.choose(0, _enabled(fields, "coeff_enable[0]")), 0)
        """1 where it comes at the start of what each core fetches, as on H13."""

    @cached_property
    def where(self) -> Labels:
        fetched = self._is_apart.combine(self.with_weights, np.maximum).choose(BUFFER, None)
        return Labels(self._used.choose(fetched, NONE), PLACES)

    def _either(self, apart: Figure, with_weights: Figure | int, otherwise: int | None = None) -> Figure:
        return self._is_apart.choose(apart, self.with_weights.choose(with_weights, otherwise))

    @cached_property
    def slot(self) -> Figure:
        slot = self._fields.slot
        return self._either(slot("kernel_dma.lut_base", _SLOT), slot("kernel_dma.base", _SLOT))

    @cached_property
    def constant(self) -> Figure:
        """1 where its slot holds the program's constants."""
        return self.where.among("buffer").choose(self.is_constant(self.slot), 0)

    @cached_property
    def base(self) -> Figure:
        apart = address(self._fields, "kernel_dma.lut_base", "kernel_dma.lut_base_high")
        return self._either(apart, _origin(self._fields) + self._fields.number("kernel_dma.coeff_offset[0]"))

    @cached_property
    def bytes(self) -> Figure:
        """Its size, counted once however many cores fetch it."""
        return self._either(self._fields.number("kernel_dma.lut_size"), TABLE_BYTES, 0)


class WeightColumns:
    """The weights and biases of each task. Offsets count from the start of the slot's buffer."""

    def __init__(self, fields: FieldReader, op: OperationColumns, table: TableColumns) -> None:
        self._fields, self._op, self._table = fields, op, table
        self._cores = range(len(fields.places("kernel_dma.coeff_enable")))

    @cached_property
    def _table_bytes(self) -> Figure:
        return self._table.with_weights * TABLE_BYTES

    def _size(self, core: int) -> Figure:
        whole = self._fields.number(f"kernel_dma.coeff_size[{core}]")
        size = whole.combine(self._table_bytes, lambda fetched, table: np.maximum(fetched - table, 0))
        return _enabled(self._fields, f"coeff_enable[{core}]").choose(size, 0)

    @cached_property
    def sizes(self) -> list[Figure]:
        """How much each core fetches."""
        return [self._size(core) for core in self._cores]

    @cached_property
    def offsets(self) -> list[Figure]:
        """Where each core starts."""
        first = _origin(self._fields) + self._table_bytes
        return [first + offset for offset in self._written_offsets]

    @cached_property
    def _written_offsets(self) -> list[Figure]:
        return [self._fields.number(f"kernel_dma.coeff_offset[{core}]") for core in self._cores]

    @cached_property
    def _span(self) -> tuple[Figure, Figure, Figure]:
        """The lowest offset that a core fetches from, the end of the highest, and the count of distinct bytes."""
        if not self._cores:
            return (self._fields.constant(None),) * 3
        known, assumed = self._fields.constant(0).known, self._fields.constant(0).assumed
        for offset, size in zip(self._written_offsets, self.sizes, strict=True):
            known = known & size.known & (offset.known | (size.values == 0))
            assumed = assumed | size.assumed
        sizes = np.stack([size.values for size in self.sizes])
        # Only the first core's offset has a default that samples bear out. Others that lack one aren't known to share.
        unplaced = sizes[1:] * np.array([offset.assumed != 0 for offset in self._written_offsets[1:]], np.bool_)
        sizes[1:] -= unplaced
        extra = unplaced.sum(axis=0)
        starts = np.where(sizes > 0, np.stack([offset.values for offset in self._written_offsets]), _FAR)
        if (starts[1:] < starts[:-1]).any():
            order = starts.argsort(axis=0)
            starts, sizes = np.take_along_axis(starts, order, 0), np.take_along_axis(sizes, order, 0)
        end, distinct = np.zeros((2, len(known)), np.int64)
        for start, size in zip(starts, sizes, strict=True):
            stop = np.where(size > 0, start + size, 0)
            distinct += np.maximum(stop - np.maximum(start, end), 0)
            end = np.maximum(end, stop)
        ends = [Figure(each, known & (extra == 0), assumed) for each in (starts[0].copy(), end)]
        return ends[0], ends[1], Figure(distinct + extra, known, assumed)

    @cached_property
    def _fetches(self) -> Figure:
        return self._span[2].map(np.sign)

    @cached_property
    def where(self) -> Labels:
        return Labels(self._fetches.choose(BUFFER, NONE), PLACES)

    @cached_property
    def reused(self) -> Figure:
        """1 where a convolution fetches nothing, and so uses the weights that an earlier task left."""
        return self._fetches.choose(0, self._op.has_weights)

    @cached_property
    def slot(self) -> Figure:
        # Most tasks show at core 0 that they fetch, which saves reading all the others.
        first = self._size(0) if self._cores else self._fields.constant(None)
        is_plain = (first.filled(0) > 0) | (self._fields.number("kernel_dma.enable").filled(1) == 0)
        fetched = first if is_plain.all() else sum(self.sizes[1:], first)
        return fetched.choose(self._fields.slot("kernel_dma.base", _SLOT), None)

    @cached_property
    def constant(self) -> Figure:
        """1 where its slot holds the program's constants, and 0 for an input or another task's result."""
        return self._fetches.choose(self._table.is_constant(self.slot), 0)

    @cached_property
    def base(self) -> Figure:
        return self._fetches.choose(_origin(self._fields) + self._table_bytes + self._span[0], None)

    @cached_property
    def group_stride(self) -> Figure:
        """From one group's weights to the next, where another task wrote them as a tensor. Otherwise 0."""
        return self._fields.number("kernel_dma.group_stride", 0).or_else(0)

    @cached_property
    def channel_group_stride(self) -> Figure:
        """Likewise from one round of runs, one a core, to the next."""
        return self._fields.number("kernel_dma.channel_group_stride", 0).or_else(0)

    @cached_property
    def run_length(self) -> Figure:
        """How many output channels a core works on at once."""
        return self._fields.number("common.channel_group_log2").map(lambda power: 1 << power)

    @cached_property
    def cores(self) -> Figure:
        """How many cores are at work."""
        cores = self._fields.number("common.active_cores_log2").map(lambda power: 1 << power)
        return self._op.on_cores.choose(cores, 0)

    @cached_property
    def type(self) -> Labels:
        return self._fields.labels("ne.kernel_format")

    @cached_property
    def form(self) -> Labels:
        code = self._fields.number("ne.sparse") + self._fields.number("ne.palettized") * 2
        return Labels(code, ("dense", "sparse", "palettized", "sparse palettized"))

    @cached_property
    def useful_bytes(self) -> Figure:
        """What its weights and biases would take with no padding and no compression."""
        op = self._op
        weights = op.has_weights.choose(op.weight_count * self.type.meaning(bits_of_type) // 8, 0)
        return self._fetches.choose(weights + op.bias.choose(op.size("out_channels") * op.size("groups") * 2, 0), 0)

    @cached_property
    def bytes(self) -> Figure:
        """What is fetched, with its padding. Bytes that several cores share count once."""
        fields = self._fields
        # With strides, a core's size is that of one step among many.
        stepped = (self.group_stride + self.channel_group_stride).choose(self.useful_bytes, self._span[2])
        parts = (_enabled(fields, f"{p}_enable").choose(fields.number(f"kernel_dma.{p}_size"), 0) for p in _SIDE_PARTS)
        return reduce(add, parts, stepped)

    @cached_property
    def extent(self) -> Figure:
        """From `base` to the end of the last byte fetched."""
        first, end, _ = self._span
        op = self._op
        if self.channel_group_stride.values.any():
            last_run = (op.size("out_channels") - 1) // self.run_length
            rounds = last_run // self.cores
            last_core, last_end = last_run - rounds * self.cores, self._fields.constant(None)
            for core in self._cores:
                last_end = last_core.combine(core, np.equal).choose(
                    self._written_offsets[core] + self.sizes[core], last_end
                )
            end = self.channel_group_stride.choose(rounds * self.channel_group_stride + last_end, end)
        return self._fetches.choose(end - first + (op.size("groups") - 1) * self.group_stride, 0)
