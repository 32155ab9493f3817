"""Which bytes of each buffer earlier tasks have written."""

from collections.abc import Mapping
from math import prod

import numpy as np
from numpy.lib.stride_tricks import as_strided

from captures.arrays import Mask
from decoders.ane.container import Tensor
from decoders.ane.operands import TensorColumns

__all__ = ["Footprint", "Written", "declared_footprint", "footprints"]

Footprint = tuple[int, ...] | None
"""A tensor's base and extent, its counts of groups, planes, slices, rows and bytes in a row, and four strides."""

_MAX_BYTES = 1 << 28


def footprints(tensor: TensorColumns) -> list[Footprint]:
    """The bytes that each task's tensor takes; None where that is unknown, or past the limit."""
    planes = (tensor.channels + tensor.interleave - 1) // tensor.interleave
    counts = (
        tensor.groups,
        planes,
        tensor.depth,
        tensor.height,
        tensor.width * tensor.interleave * tensor.element_bytes,
    )
    strides = (tensor.group_stride, tensor.plane_stride, tensor.depth_stride, tensor.row_stride)
    rows = np.stack([figure.filled(-1) for figure in (tensor.base, tensor.extent, *counts, *strides)], axis=1).tolist()
    return [_within_limit(tuple(row)) for row in rows]


def declared_footprint(tensor: Tensor | None) -> Footprint:
    """The bytes of a container's tensor, if it is NCHW with adjacent columns of fp16."""
    if tensor is None or (tensor.axes, tensor.type, tensor.strides[3:]) != ("nchw", "float16", (2,)):
        return None
    (batch, channels, height, width), (whole, plane, row, _) = tensor.shape, tensor.strides
    extent = (batch - 1) * whole + (channels - 1) * plane + (height - 1) * row + 2 * width
    return _within_limit((0, extent, batch, channels, 1, height, 2 * width, whole, plane, 0, row))


def _within_limit(row: tuple[int, ...]) -> Footprint:
    return row if min(row) >= 0 and max(row[0] + row[1], prod(row[2:7])) <= _MAX_BYTES else None


class Written:
    """A flag for each byte of each slot. A write whose place is unknown makes its whole slot unknown."""

    def __init__(self, periods: Mapping[int, int]) -> None:
        self._periods = periods
        """The size of each slot whose addresses wrap round."""
        self._flags: dict[int, Mask] = {}
        self._unknown: set[int] = set()

    def _view(self, slot: int, footprint: tuple[int, ...]) -> Mask:
        if slot not in self._flags:
            self._flags[slot] = np.zeros(_MAX_BYTES, np.bool_)  # pages that are never touched take no memory
        return as_strided(self._flags[slot][footprint[0] :], footprint[2:7], (*footprint[7:], 1))

    def _wrap(self, slot: int, footprint: tuple[int, ...]) -> None:
        """Give the bytes past a slot's end and those at its start the same flags."""
        if (period := self._periods.get(slot)) and (over := min(period, footprint[0] + footprint[1] - period)) > 0:
            flags = self._flags[slot]
            flags[:over] = flags[period : period + over] = flags[:over] | flags[period : period + over]

    def add(self, slot: int, footprint: Footprint) -> None:
        """Note a write."""
        if footprint is None:
            self._unknown.add(slot)
        else:
            self._view(slot, footprint)[...] = True
            self._wrap(slot, footprint)

    def has_any(self, slot: int) -> bool:
        """Whether a slot has been written at all."""
        return slot in self._flags or slot in self._unknown

    def holds(self, slot: int, footprint: Footprint) -> bool | None:
        """Whether all these bytes have been written; None if that can't be told."""
        if not self.has_any(slot):
            return False
        if footprint is not None:
            read = self._view(slot, footprint)
            self._wrap(slot, footprint)
            if read.all():
                return True
        return None if footprint is None or slot in self._unknown else False
