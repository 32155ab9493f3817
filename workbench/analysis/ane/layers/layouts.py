"""Which bytes a strided tensor takes, and how two such tensors lie to each other."""

from functools import cached_property, lru_cache
from math import prod

import numpy as np

from captures.arrays import Numbers
from workbench.analysis.ane.layers.model import Shape

__all__ = ["MAX_RUNS", "Layout", "Remainder", "are_interleaved"]

MAX_RUNS = 1 << 20
"""The most separate stretches of bytes that two tensors are compared by."""

_Axes = tuple[tuple[int, int], ...]


class Layout:
    """A shape with its strides in bytes. With `interleave` n, a column holds n channels and a plane steps n."""

    def __init__(self, shape: Shape, strides: Shape, interleave: int, element_bytes: int) -> None:
        self.shape, self.strides, self.interleave, self.element_bytes = shape, strides, interleave, element_bytes
        counts = shape._replace(channels=-(-shape.channels // interleave))
        axes = sorted(
            (stride, count) for count, stride in zip(counts, strides, strict=True) if count > 1 and stride > 0
        )
        run = element_bytes * interleave
        while axes and axes[0][0] <= run:
            stride, count = axes.pop(0)
            run += stride * (count - 1)
        self.run = run
        """How many bytes lie together."""
        self.axes: _Axes = tuple(reversed(axes))
        """The stride and count of each way in which the run repeats, widest first."""
        self.extent = _extent(self.axes, run)
        self.runs = prod(count for _, count in axes)
        self.size = run * self.runs

    @property
    def starts(self) -> Numbers:
        """Where each run starts, in rising order."""
        starts = np.zeros(1, np.int64)
        for stride, count in self.axes:
            starts = np.add.outer(starts, np.arange(count) * stride).ravel()
        return np.sort(starts, kind="stable")

    def steps_like(self, other: "Layout") -> bool:
        """Whether both could be parts of one tensor. The stride of an axis of size 1 says nothing."""
        return self is other or (
            self.interleave == other.interleave
            and all(
                mine == theirs or 1 in sizes
                for mine, theirs, *sizes in zip(self.strides, other.strides, self.shape, other.shape, strict=True)
            )
        )

    def is_like(self, other: "Layout") -> bool:
        """Whether both put every element in the same place."""
        return self.shape == other.shape and self.steps_like(other)

    def has_bytes_of(self, other: "Layout") -> bool:
        """Whether both take the same bytes, one element after another, in whatever shapes."""
        if self.interleave * other.interleave != 1 or (self.size, self.extent) != (other.size, other.extent):
            return False
        return self.run == other.run and self.runs <= MAX_RUNS and np.array_equal(self.starts, other.starts)

    def resized(self, shape: Shape, strides: Shape) -> "Layout":
        """Another tensor of the same elements."""
        is_same = (shape, strides) == (self.shape, self.strides)
        return self if is_same else Layout(shape, strides, self.interleave, self.element_bytes)

    def place_of(self, distance: int) -> Shape | None:
        """The index of the element that lies so many bytes after the first, in a tensor that this is a part of."""
        index = [0] * len(self.shape)
        for axis in sorted(range(len(index)), key=lambda axis: (-self.strides[axis], self.shape[axis] == 1)):
            stride = self.strides[axis]
            if stride and (self.shape[axis] > 1 or axis == 1 or stride >= self.extent):
                index[axis], distance = divmod(distance, stride)
        index[1] *= self.interleave
        return None if distance else Shape(*index)

    def distance_to(self, place: Shape) -> int:
        """The reverse of `place_of`."""
        steps = place._replace(channels=place.channels // self.interleave)
        return sum(step * stride for step, stride in zip(steps, self.strides, strict=True))

    @cached_property
    def order(self) -> tuple[int, ...]:
        """Its axes, from the one with the widest stride to the narrowest."""
        return tuple(sorted(range(len(self.shape)), key=lambda axis: -self.strides[axis]))


class Remainder:
    """The bytes of a tensor that some others don't have. Networks repeat themselves, so each step is remembered."""

    def __init__(self, layout: Layout, runs: tuple[Numbers, Numbers] | None = None) -> None:
        self._layout, self._runs = layout, runs
        self.is_empty = runs is not None and not len(runs[0])
        self._after: dict[tuple[Layout, int], Remainder | None] = {}

    def without(self, other: Layout, distance: int) -> "Remainder":
        """Less a tensor that starts `distance` after this one. It is itself if they share no byte."""
        if (other, distance) not in self._after:
            starts, ends = self._runs or ((whole := self._layout.starts), whole + self._layout.run)
            theirs = other.starts + distance
            edges = np.concatenate([starts, ends, theirs, theirs + other.run])
            order = edges.argsort(kind="stable")
            # Going up the addresses, count the runs of ours in the low half of a word, and of theirs in the high.
            steps = np.repeat([1, -1, 1 << 32, -1 << 32], [len(starts)] * 2 + [len(theirs)] * 2)
            edges, depth = edges[order], steps[order].cumsum()[:-1]
            ours = (edges[1:] > edges[:-1]) & (depth & 0xFFFFFFFF != 0)
            left = ours & (depth >> 32 == 0)
            rest = Remainder(self._layout, (edges[:-1][left], edges[1:][left]))
            self._after[other, distance] = None if np.array_equal(left, ours) else rest
        return self._after[other, distance] or self


def _extent(axes: _Axes, run: int) -> int:
    return run + sum(stride * (count - 1) for stride, count in axes)


@lru_cache(maxsize=4096)
def are_interleaved(first: Layout, second: Layout, distance: int) -> bool:
    """Whether two tensors, the second `distance` after the first, are sure to share no byte though their extents do."""
    ours, theirs = first.axes, second.axes
    while ours or theirs:
        period = max(axes[0][0] for axes in (ours, theirs) if axes)
        ours, theirs = (axes[1:] if axes and axes[0][0] == period else axes for axes in (ours, theirs))
        mine, other = _extent(ours, first.run), _extent(theirs, second.run)
        distance %= period
        meets_this, meets_next = distance < mine, distance + other > period
        if max(mine, other) > period or meets_this == meets_next:
            return max(mine, other) <= period and not meets_this
        distance -= period * meets_next
    return False
