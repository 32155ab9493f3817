"""Merging the tasks that each compute a part of one tensor.

Tasks are slices of one layer if they do the same to the same tensor, their results fill a box without a gap, and they
are read together or not at all. Without that last test, a query and a key side by side would be merged.
"""

from collections.abc import Hashable, Iterable
from math import prod

from workbench.analysis.ane.layers.layouts import Layout
from workbench.analysis.ane.layers.memory import Read
from workbench.analysis.ane.layers.model import Operation, Shape, Slice
from workbench.analysis.ane.layers.nodes import Draft
from workbench.analysis.ane.layers.steps import COPY, L2, Region

__all__ = ["merge_slices"]

_Parts = dict[int, Region]
"""Some tasks, with the region that each wrote."""
_MIX_CHANNELS = ("conv", "linear", "matmul")


def merge_slices(draft: Draft) -> None:
    """Merge the slices of each layer, and the copies of each concatenation."""
    families = _Families()
    for reads in draft.reads:
        for read in reads:
            if read and len(read.writers) > 1:
                families.join(read.writers)
    outputs: dict[tuple[int, int], list[tuple[int, Region]]] = {}
    for task, step in enumerate(draft.steps):
        if step.writes and step.writes[0].space >= L2 and not draft.node_of[task].readers:
            outputs.setdefault((step.stream, step.writes[0].space), []).append((task, step.writes[0]))
    for writers in outputs.values():
        families.join(writers)
    # Backwards, since slices that are read together show that what they read belongs together too.
    for task in reversed(range(len(draft.steps))):
        parts = families.take(task)
        if len(parts) > 1 and not _merge_concatenation(draft, parts):
            for group in _alike(draft, parts):
                for read in _merge_group(draft, group):
                    families.join(read.writers)


class _Families:
    """Sets of tasks whose results are read together."""

    def __init__(self) -> None:
        self._of: dict[int, _Parts] = {}

    def join(self, writers: Iterable[tuple[int, Region]]) -> None:
        family: _Parts = {}
        for task, region in writers:
            other = self._of.setdefault(task, {task: region})
            if other is not family:
                family, other = (family, other) if len(family) > len(other) else (other, family)
                family.update(other)
                self._of.update(dict.fromkeys(other, family))

    def take(self, task: int) -> _Parts:
        family = self._of.get(task, {})
        for member in family:
            del self._of[member]
        return family


def _places(parts: _Parts) -> dict[int, Shape]:
    """Where each result lies in a tensor that starts with the lowest. Those that can't be placed are left out."""
    space, base, frame, _ = min(parts.values(), key=lambda region: region.base)
    places = {}
    for task, region in sorted(parts.items()):
        is_akin = frame and region.layout and region.space == space and frame.steps_like(region.layout)
        if frame and is_akin and (place := frame.place_of(region.base - base)):
            places[task] = place
    return places


def _box(places: Iterable[Shape], shapes: Iterable[Shape]) -> tuple[Shape, Shape]:
    """The first corner and the size of the box around some others."""
    starts = list(places)
    ends = ([a + b for a, b in zip(*box, strict=True)] for box in zip(starts, shapes, strict=True))
    corner = Shape(*map(min, zip(*starts, strict=True)))
    return corner, Shape(*(max(axis) - low for axis, low in zip(zip(*ends, strict=True), corner, strict=True)))


def _tiling(parts: _Parts) -> tuple[list[Slice], Shape] | None:
    """The slices in order and their whole shape, if they fill a box."""
    places = _places(parts)
    shapes = [region.layout.shape for _, region in sorted(parts.items()) if region.layout]
    if len(set(places.values())) < len(parts):
        return None
    _, whole = _box(places.values(), shapes)
    if sum(map(prod, shapes)) != prod(whole):
        return None
    slices = [Slice(task, place, shape) for (task, place), shape in zip(places.items(), shapes, strict=True)]
    return sorted(slices, key=lambda part: part.offset), whole


def _mixes_channels(operation: Operation) -> bool:
    return operation.op in _MIX_CHANNELS and operation.groups == 1


def _input_place(operation: Operation, place: Shape, read: Shape, result: Shape) -> Shape:
    """Where a slice starts to read, counting the layer's padding, given where its result lies."""
    if operation.transpose:
        place, result = place.transposed, result.transposed
    if operation.stride and operation.padding:
        rows, columns = (
            at * stride // upsample + pad
            for at, stride, upsample, pad in zip(
                place[2:4], operation.stride, operation.upsample, operation.padding, strict=True
            )
        )
        channel = 0 if _mixes_channels(operation) else place.channels * read.channels // result.channels
        return Shape(place.batch, channel, rows, columns, place.depth)
    return Shape(*(0 if size == 1 < out else at for at, size, out in zip(place, read, result, strict=True)))


def _alike(draft: Draft, parts: _Parts) -> Iterable[_Parts]:
    """Groups that do the same, to inputs that lie to each other as their results do."""
    groups: dict[Hashable, _Parts] = {}
    for task, place in _places(parts).items():
        operation, result = draft.steps[task].operation, parts[task].layout
        key: list[Hashable] = [operation._replace(padding=None, groups=_mixes_channels(operation))]
        for read in filter(None, draft.reads[task][:2]):
            space, base, layout, _ = read.region
            if not (layout and result and read.is_known) or any(operation.transpose_first):
                break
            key += space, base - layout.distance_to(_input_place(operation, place, layout.shape, result.shape))
        else:
            if operation.op != "unknown" and len(draft.node_of[task].tasks) == 1:
                groups.setdefault(tuple(key), {})[task] = parts[task]
    return (group for group in groups.values() if len(group) > 1)


def _whole_read(reads: list[Read]) -> Read | None:
    """The read of all that some slices read, if that is one tensor."""
    if len(distinct := dict.fromkeys(reads)) == 1:
        return reads[0]
    if len({read.region for read in distinct}) < len(distinct):
        return None  # the same place, written again in between
    regions = dict(enumerate(read.region for read in distinct))
    layouts = [region.layout for region in regions.values() if region.layout]
    if len(places := _places(regions)) < len(regions):
        return None
    first = min(regions.values(), key=lambda region: region.base)
    _, shape = _box(places.values(), (layout.shape for layout in layouts))
    whole = Region(first.space, first.base, _widened(layouts, shape), shape)
    writers = tuple(dict.fromkeys(writer for read in distinct for writer in read.writers))
    return Read(whole, writers, next((read.slot for read in distinct if read.slot is not None), None))


def _widened(layouts: list[Layout], shape: Shape) -> Layout:
    strides = Shape(*map(max, zip(*(layout.strides for layout in layouts), strict=True)))
    return layouts[0].resized(shape, strides)


def _merge_group(draft: Draft, parts: _Parts) -> list[Read]:
    """Merge tasks if they are the slices of one layer, and return what that reads."""
    nodes = [draft.node_of[task] for task in parts]
    if not (tiling := _tiling(parts)) or not draft.can_merge(nodes) or any(n.readers & {*nodes} for n in nodes):
        return []
    slices, whole = tiling
    # Slices of the same channels have to use the same weights.
    kernels = {(part.offset.channels, draft.steps[part.task].kernel) for part in slices}
    if len(kernels) > len({part.offset.channels for part in slices}):
        return []
    reads: list[Read | None] = []
    for operand in zip(*(draft.reads[part.task] for part in slices), strict=True):
        read = _whole_read(list(operand)) if all(operand) else None
        if any(operand) and not read:
            return []
        reads.append(read)
    first = draft.node_of[slices[0].task]
    counts = [node.macs for node in nodes]
    groups = first.operation.groups
    if groups and slices[0].shape and not _mixes_channels(first.operation):
        groups = groups * whole.channels // slices[0].shape.channels
    draft.merge(first, nodes)
    first.operation, first.reads = first.operation._replace(groups=groups), reads
    first.slices, first.out_shape = slices, whole
    first.macs = None if None in counts else sum(filter(None, counts))
    for part in slices:
        draft.offsets[part.task] = part.offset
    return list(filter(None, reads))


def _merge_concatenation(draft: Draft, parts: _Parts) -> bool:
    """Merge plain copies of different tensors that are laid end to end."""
    nodes = [draft.node_of[task] for task in parts]
    if any(node.operation != COPY or len(node.tasks) > 1 for node in nodes) or not (tiling := _tiling(parts)):
        return False
    slices, whole = tiling
    axes = [
        name for name, *offsets in zip(Shape._fields, *(part.offset for part in slices), strict=True) if any(offsets)
    ]
    is_one_copy = any(len(group) == len(parts) for group in _alike(draft, parts))
    if len(axes) != 1 or is_one_copy or not draft.can_merge(nodes) or any(n.readers & {*nodes} for n in nodes):
        return False
    first = draft.node_of[slices[0].task]
    draft.merge(first, nodes)
    first.operation = COPY._replace(op="concat", axes=tuple(axes))
    first.reads, first.slices, first.out_shape = [draft.reads[part.task][0] for part in slices], slices, whole
    for part in slices:
        draft.offsets[part.task] = part.offset
    return True
