"""Merging the tasks that each compute a part of one tensor.

Tasks are slices of one layer if they do the same to the same tensor, their results fill a box without a gap, and they
are read together or not at all. Without that last test, a query and a key side by side would be merged.
"""

from collections.abc import Hashable, Sequence
from functools import lru_cache

from workbench.analysis.ane.layers.memory import Read
from workbench.analysis.ane.layers.model import ORIGIN, Operation, Shape, Slice
from workbench.analysis.ane.layers.nodes import Draft, Node
from workbench.analysis.ane.layers.steps import COPY, L2, Region
from workbench.analysis.ane.layers.tiles import box_around, input_distance, mixes_channels, places_of, tiled_shape

__all__ = ["merge_slices"]

_Parts = dict[int, Region]
"""Some tasks, with the region that each wrote."""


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
        if task in families and not _merge_concatenation(draft, parts := families.take(task)):
            for group in _alike(draft, parts):
                for read in filter(None, _merge_group(draft, group)):
                    families.join(read.writers)


class _Families(dict[int, _Parts]):
    """For each task, those whose results are read together with its own."""

    def join(self, writers: Sequence[tuple[int, Region]]) -> None:
        if len(writers) < 2:
            return
        others = [self[task] for task, _ in writers if task in self]
        family = max(others, key=len, default={})
        for other in (*others, dict(writers)):
            if other is not family:
                family.update(other)
                self.update(dict.fromkeys(other, family))

    def take(self, task: int) -> _Parts:
        family = self[task]
        for member in family:
            del self[member]
        return family


@lru_cache(maxsize=1024)
def _kind(operation: Operation) -> Operation | None:
    """What the slices of one layer have in common; None if its slices can't be told."""
    if operation.op == "unknown" or any(operation.transpose_first):
        return None
    return operation._replace(padding=None, groups=mixes_channels(operation))


def _alike(draft: Draft, parts: _Parts) -> list[_Parts]:
    """Groups that do the same, to inputs that lie to each other as their results do."""
    groups: dict[Hashable, _Parts] = {}
    for (task, result), place in zip(parts.items(), places_of(tuple(parts.values())), strict=True):
        operation = draft.steps[task].operation
        key: list[Hashable] = [_kind(operation)]
        if not (place and result.shape and key[0]) or len(draft.node_of[task].tasks) > 1:
            continue
        for read in filter(None, draft.reads[task][:2]):
            space, base, layout, _ = read.region
            if not (layout and read.is_known):
                break
            key += space, base - input_distance(operation, place, result.shape, layout)
        else:
            groups.setdefault(tuple(key), {})[task] = result
    return [group for group in groups.values() if len(group) > 1]


def _tiling(draft: Draft, parts: _Parts) -> tuple[list[Slice], Shape] | None:
    """The slices in order and their whole shape, if they fill a box and nothing needs one before the last has run."""
    regions, last = tuple(parts.values()), max(parts)
    if not (whole := tiled_shape(regions)):
        return None
    if any(reader.tasks[-1] <= last for task in parts for reader in draft.node_of[task].readers):
        return None
    placed = sorted(zip(places_of(regions), parts, strict=True))
    return [Slice(task, place or ORIGIN, parts[task].shape) for place, task in placed], whole


def _whole_read(reads: Sequence[Read | None]) -> Read | None:
    """The read of all that some slices read, if that is one tensor."""
    if reads.count(reads[0]) == len(reads):
        return reads[0]
    distinct = [read for read in dict.fromkeys(reads) if read]
    regions = tuple(read.region for read in distinct)
    # Two reads of one region differ if it was written again in between.
    if None in reads or len(set(regions)) < len(regions) or not (whole := box_around(regions)):
        return None
    writers = tuple(dict.fromkeys(writer for read in distinct for writer in read.writers))
    return Read(whole, writers, next((read.slot for read in distinct if read.slot is not None), None))


def _merge(draft: Draft, slices: list[Slice], whole: Shape, reads: list[Read | None]) -> Node:
    nodes = [draft.node_of[part.task] for part in slices]
    first, counts = nodes[0], [node.macs for node in nodes]
    draft.merge(first, nodes[1:])
    first.slices, first.out_shape, first.reads = slices, whole, reads
    first.macs = None if None in counts else sum(filter(None, counts))
    for part in slices:
        draft.offsets[part.task] = part.offset
    return first


def _merge_group(draft: Draft, parts: _Parts) -> list[Read | None]:
    """Merge tasks if they are the slices of one layer, and return what that reads."""
    if not (tiling := _tiling(draft, parts)):
        return []
    slices, whole = tiling
    # Slices of the same channels have to use the same weights.
    leaders: dict[int, int] = {}
    for task, offset, _ in slices:
        leader = leaders.setdefault(offset.channels, task)
        if leader != task and draft.weights[leader] != draft.weights[task]:
            return []
    reads: list[Read | None] = []
    for operand in zip(*[draft.reads[task] for task in parts], strict=True):
        reads.append(_whole_read(operand))
        if not reads[-1] and any(operand):
            return []
    node = _merge(draft, slices, whole, reads)
    if (groups := node.operation.groups) and slices[0].shape and not mixes_channels(node.operation):
        node.operation = node.operation._replace(groups=groups * whole.channels // slices[0].shape.channels)
    return reads


def _merge_concatenation(draft: Draft, parts: _Parts) -> bool:
    """Merge plain copies of different tensors that are laid end to end."""
    for task in parts:
        if draft.node_of[task].operation != COPY or len(draft.node_of[task].tasks) > 1:
            return False
    if not (tiling := _tiling(draft, parts)) or any(len(group) == len(parts) for group in _alike(draft, parts)):
        return False
    slices, whole = tiling
    axes = [name for name in Shape._fields if any(getattr(part.offset, name) for part in slices)]
    if len(axes) == 1:
        node = _merge(draft, slices, whole, [draft.reads[part.task][0] for part in slices])
        node.operation = COPY._replace(op="concat", axes=tuple(axes))
    return len(axes) == 1
