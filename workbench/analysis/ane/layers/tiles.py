"""How regions fit together. Networks repeat themselves, so the answers are remembered."""

from functools import lru_cache
from math import prod
from operator import add

from workbench.analysis.ane.layers.layouts import Layout
from workbench.analysis.ane.layers.model import ORIGIN, Operation, Shape
from workbench.analysis.ane.layers.steps import Region

__all__ = ["box_around", "input_distance", "mixes_channels", "places_of", "tiled_shape", "view_of"]

_remembered = lru_cache(maxsize=4096)
_Order = tuple[tuple[int, ...], tuple[int, ...]]


@_remembered
def places_of(regions: tuple[Region, ...]) -> tuple[Shape | None, ...]:
    """Where each lies in a tensor that starts with the lowest; None if it can't be a part of that."""
    space, base, frame, _ = min(regions, key=lambda region: region.base)
    return tuple(
        frame.place_of(each.base - base)
        if frame and each.layout and each.space == space and frame.steps_like(each.layout)
        else None
        for each in regions
    )


@_remembered
def box_around(regions: tuple[Region, ...]) -> Region | None:
    """The smallest tensor that they are all parts of."""
    places = [place for place in places_of(regions) if place]
    layouts = [region.layout for region in regions if region.layout]
    if len(places) < len(regions):
        return None
    ends = [map(add, place, layout.shape) for place, layout in zip(places, layouts, strict=True)]
    shape = Shape(*map(max, zip(*ends, strict=True)))
    strides = Shape(*map(max, zip(*(layout.strides for layout in layouts), strict=True)))
    first = min(regions, key=lambda region: region.base)
    return Region(first.space, first.base, layouts[0].resized(shape, strides), first.shape and shape)


@_remembered
def tiled_shape(regions: tuple[Region, ...]) -> Shape | None:
    """The shape of the box that they fill without a gap, if they do."""
    box = box_around(regions)
    if not (box and box.shape) or len(set(places_of(regions))) < len(regions):
        return None
    return box.shape if sum(prod(region.shape or ()) for region in regions) == prod(box.shape) else None


def mixes_channels(operation: Operation) -> bool:
    """Whether each output channel reads all input channels."""
    return operation.op in ("conv", "linear", "matmul") and operation.groups == 1


@_remembered
def input_distance(operation: Operation, place: Shape, result: Shape, read: Layout) -> int:
    """How far into its input, padding included, a slice starts to read if its result lies at a place."""
    if operation.transpose:
        place, result = place.transposed, result.transposed
    if not (operation.stride and operation.padding):
        sizes = zip(place, read.shape, result, strict=True)
        return read.distance_to(Shape(*(0 if size == 1 < out else at for at, size, out in sizes)))
    steps = zip(place[2:4], operation.stride, operation.upsample, operation.padding, strict=True)
    rows, columns = (at * stride // upsample + pad for at, stride, upsample, pad in steps)
    channel = 0 if mixes_channels(operation) else place.channels * read.shape.channels // result.channels
    return read.distance_to(Shape(place.batch, channel, rows, columns, place.depth))


@_remembered
def view_of(
    read: Region, written: Region, place: Shape, whole: Shape | None, rows_are_groups: bool
) -> tuple[Shape | None, _Order | None]:
    """A `Source`'s offset and order, given a written part of the whole output and its place there."""
    if not (whole and read.layout and written.layout and read.space == written.space):
        return (ORIGIN if whole and whole == read.shape and read.space < 0 else None), None
    if read.layout.shape != read.shape or written.layout.shape != written.shape:
        return None, None  # a convolution's groups with gaps between them
    steps = written.layout.strides
    frame = written.layout.resized(whole, steps._replace(height=steps.batch) if rows_are_groups else steps)
    distance = read.base - written.base + frame.distance_to(place)
    if not distance and not frame.is_like(read.layout) and frame.has_bytes_of(read.layout):
        return None, (frame.order, read.layout.order)
    if not frame.steps_like(read.layout):
        return None, None
    if distance <= 0:
        return read.layout.place_of(-distance), None
    start = frame.place_of(distance)
    return start and Shape(*(-at for at in start)), None
