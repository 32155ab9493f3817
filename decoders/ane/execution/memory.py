"""Buffers and L2, as bytes that remember whether anything wrote them."""

from collections.abc import Iterable, Iterator
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from captures.errors import InputError

__all__ = [
    "L2",
    "MAX_ELEMENTS",
    "MAX_MEMORY_BYTES",
    "TYPES",
    "Memory",
    "View",
    "buffer_sizes",
    "place_name",
]

L2 = -1
"""Stands where a buffer has its slot."""
MAX_ELEMENTS = 1 << 27
MAX_MEMORY_BYTES = 1 << 30
TYPES: dict[str, np.dtype[Any]] = {"fp16": np.dtype("<f2"), "int8": np.dtype("i1"), "uint8": np.dtype("u1")}


def place_name(slot: int) -> str:
    """Such as `slot 4` or `L2`."""
    return "L2" if slot == L2 else f"slot {slot}"


class View(NamedTuple):
    """A tensor's place in memory."""

    slot: int
    base: int
    shape: tuple[int, ...]
    """Groups, channels, depth, height and width."""
    strides: tuple[int, ...]
    """In bytes. With `interleave`, a step along the channels passes that many of them."""
    type: np.dtype[Any]
    interleave: int = 1

    def lanes(self) -> Iterator[tuple[slice, "View"]]:
        """It as views with plain strides, each with the channels that it holds."""
        groups, channels, *rest = self.shape
        for lane in range(min(self.interleave, channels)):
            shape = (groups, len(range(lane, channels, self.interleave)), *rest)
            yield (
                slice(lane, None, self.interleave),
                self._replace(base=self.base + lane * self.type.itemsize, shape=shape, interleave=1),
            )

    @property
    def end(self) -> int:
        """One past its last byte."""
        return self.type.itemsize + max(
            lane.base + sum((size - 1) * stride for size, stride in zip(lane.shape, lane.strides, strict=True))
            for _, lane in self.lanes()
        )

    @property
    def overlaps_itself(self) -> bool:
        """Whether a step along some axis lands inside what the smaller steps cover."""
        _, lane = next(self.lanes())
        covered = self.type.itemsize * min(self.interleave, self.shape[1])
        for stride, size in sorted(zip(lane.strides, lane.shape, strict=True)):
            if size > 1 and stride < covered:
                return True
            covered += (size - 1) * stride
        return False

    @property
    def size(self) -> int:
        """How many elements it has."""
        return prod(self.shape)


def buffer_sizes(views: Iterable[View]) -> dict[int, int]:
    """The bytes that each buffer needs. More than the limit in all is refused."""
    sizes: dict[int, int] = {}
    for view in views:
        sizes[view.slot] = max(sizes.get(view.slot, 0), view.end)
    if (total := sum(sizes.values())) > MAX_MEMORY_BYTES:
        raise InputError(f"its buffers would take {total:,} bytes; the limit is {MAX_MEMORY_BYTES:,}")
    return sizes


class Memory:
    """The buffers of one run of a program."""

    def __init__(self, sizes: dict[int, int]) -> None:
        self.data = {slot: np.zeros(size, np.uint8) for slot, size in sizes.items()}
        self.written = {slot: np.zeros(size, np.uint8) for slot, size in sizes.items()}
        """0xff for each byte that was written."""

    def mark(self, view: View) -> None:
        """Count a tensor's bytes as written."""
        for _, marks in _lanes(self.written, view, f"i{view.type.itemsize}"):
            marks[...] = -1

    def is_written(self, view: View) -> bool:
        """Whether all of a tensor's bytes were."""
        return all((marks == -1).all() for _, marks in _lanes(self.written, view, f"i{view.type.itemsize}"))

    def write(self, view: View, tensor: NDArray[Any]) -> None:
        """Store a tensor of the view's shape and type."""
        for channels, stored in _lanes(self.data, view, view.type):
            stored[...] = tensor[:, channels]
        self.mark(view)

    def load(self, slot: int, data: bytes) -> None:
        """Fill a buffer from its start, as far as the data and the buffer both go."""
        size = min(len(data), len(self.data[slot]))
        self.data[slot][:size], self.written[slot][:size] = np.frombuffer(data, np.uint8, size), 0xFF

    def read(self, view: View) -> NDArray[Any]:
        """A copy of a tensor. Reading what nothing wrote is refused."""
        if not self.is_written(view):
            where = f"{place_name(view.slot)}, between {view.base:#x} and {view.end:#x}"
            raise InputError(f"it reads bytes of {where}, that nothing wrote")
        tensor = np.empty(view.shape, view.type)
        for channels, stored in _lanes(self.data, view, view.type):
            tensor[:, channels] = stored
        return tensor


def _lanes(buffers: dict[int, NDArray[np.uint8]], view: View, type: DTypeLike) -> Iterator[tuple[slice, NDArray[Any]]]:
    for channels, lane in view.lanes():
        yield channels, np.ndarray(lane.shape, type, buffers[view.slot], lane.base, lane.strides)
