"""A run's tasks as the layers of its model."""

from collections.abc import Iterator
from math import prod
from weakref import WeakKeyDictionary

import numpy as np

from captures.errors import InputError
from workbench.analysis.ane.layers.memory import Read
from workbench.analysis.ane.layers.model import ORIGIN, Layer, Network, Shape, Source
from workbench.analysis.ane.layers.nodes import Draft, Node
from workbench.analysis.ane.layers.patterns import fuse_patterns
from workbench.analysis.ane.layers.slices import merge_slices
from workbench.analysis.ane.layers.steps import Region, read_steps
from workbench.core.run import RunData

__all__ = ["MAX_TASKS", "find_layers"]

MAX_TASKS = 1_000_000

_ROLES = ("input", "input2", "weights")
_ROLE_WORDS = {"input": "input", "input2": "second input", "weights": "weights"}
_FOUND: WeakKeyDictionary[RunData, Network] = WeakKeyDictionary()


def find_layers(run: RunData) -> Network:
    """Join each task to those whose results it reads, and merge the tasks of each layer."""
    if run not in _FOUND:
        if len(run.task_set) > MAX_TASKS:
            cause = f"it has {len(run.task_set):,} tasks; the limit for finding layers is {MAX_TASKS:,}"
            raise InputError(cause, run.name)
        draft = Draft(read_steps(run))
        merge_slices(draft)
        fuse_patterns(draft)
        numbers = {node: number for number, node in enumerate(draft.nodes())}
        submissions = run.run_tasks.submission.tolist()
        layers = [_layer(draft, numbers, node, submissions[node.tasks[0]]) for node in numbers]
        _FOUND[run] = Network(layers, np.array([numbers[node] for node in draft.node_of], np.int64))
    return _FOUND[run]


def _layer(draft: Draft, numbers: dict[Node, int], node: Node, submission: int) -> Layer:
    operation, last = node.operation, draft.steps[node.tasks[-1]]
    roles = [f"input{at + 1 if at else ''}" for at in range(len(node.reads))] if operation.op == "concat" else _ROLES
    sources = tuple(
        source
        for role, read in zip(roles, node.reads, strict=True)
        if read
        for source in _sources(draft, numbers, role, read)
    )
    in_shape = sources[0].shape if sources else None
    if operation.op != "concat" and in_shape != node.out_shape and (second := node.reads[1]):
        # The input that isn't broadcast.
        in_shape = in_shape and max(in_shape, second.region.shape or in_shape, key=prod)
    is_output = last.writes and last.writes[0].space >= 0 and not node.readers
    return Layer(
        numbers[node],
        last.stream,
        submission,
        operation,
        tuple(node.tasks),
        tuple(node.slices),
        sources,
        in_shape,
        node.out_shape,
        node.macs,
        last.writes[0].space if is_output else None,
        (*node.notes, *_unknowns(node, sources, in_shape)),
    )


def _unknowns(node: Node, sources: tuple[Source, ...], in_shape: Shape | None) -> Iterator[str]:
    if node.operation.op == "unknown":
        yield "its operation is not known"
    if node.operation.activation is None:
        yield "its activation is not known"
    if in_shape is None or node.out_shape is None:
        yield f"its {'output' if in_shape else 'input' if node.out_shape else 'input and output'} shape is not known"
    if node.macs is None:
        yield "its MACs are not known"
    for source in sources:
        if source.layer is None and source.slot is None:
            yield f"what wrote its {_ROLE_WORDS.get(source.role, source.role)} is not known"


def _sources(draft: Draft, numbers: dict[Node, int], role: str, read: Read) -> list[Source]:
    region = read.region
    found: dict[Node, Source] = {}
    for task, written in read.writers:
        if (maker := draft.node_of[task]) in found:
            continue
        if region.shape is None and role == "weights":
            found[maker] = Source(role, numbers[maker], None, maker.out_shape, ORIGIN)
        elif written is region and region.shape == maker.out_shape:
            found[maker] = Source(role, numbers[maker], None, region.shape, ORIGIN)
        else:
            found[maker] = Source(role, numbers[maker], None, region.shape, *_view(draft, task, written, region))
    sources = (
        sorted(found.values(), key=lambda source: source.offset or ORIGIN) if len(found) > 1 else [*found.values()]
    )
    if read.slot is not None:
        sources.append(Source(role, None, read.slot, region.shape, None if found else ORIGIN, None, region.base))
    if not read.is_known:
        sources.append(Source(role, None, None, region.shape))
    return sources


def _view(
    draft: Draft, task: int, written: Region, read: Region
) -> tuple[Shape | None, tuple[tuple[int, ...], tuple[int, ...]] | None]:
    """A `Source`'s offset and order."""
    maker = draft.node_of[task]
    shape = maker.out_shape
    if not (shape and read.layout and written.layout and read.space == written.space):
        return (ORIGIN if shape and shape == read.shape and read.space < 0 else None), None
    if read.layout.shape != read.shape or written.layout.shape != written.shape:
        return None, None  # a convolution's groups with gaps between them
    steps = written.layout.strides
    frame = written.layout.resized(shape, steps._replace(height=steps.batch) if maker.rows_are_groups else steps)
    distance = read.base - written.base + frame.distance_to(draft.offsets[task])
    if not distance and frame.shape != read.shape and frame.has_bytes_of(read.layout):
        return None, (frame.order, read.layout.order)
    if not frame.steps_like(read.layout):
        return None, (frame.order, read.layout.order) if not distance and frame.has_bytes_of(read.layout) else None
    if distance <= 0:
        return read.layout.place_of(-distance), None
    place = frame.place_of(distance)
    return place and Shape(*(-at for at in place)), None
