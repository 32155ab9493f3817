"""A run's tasks as the layers of its model."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from math import prod
from weakref import WeakKeyDictionary

import numpy as np

from captures.errors import InputError
from workbench.analysis.ane.layers.memory import Read
from workbench.analysis.ane.layers.model import ORIGIN, Layer, Network, Source
from workbench.analysis.ane.layers.nodes import Draft, Node
from workbench.analysis.ane.layers.patterns import fuse_patterns
from workbench.analysis.ane.layers.slices import merge_slices
from workbench.analysis.ane.layers.tiles import view_of
from workbench.core.run import RunData

__all__ = ["MAX_TASKS", "find_layers"]

MAX_TASKS = 1_000_000

_ROLES = ("input", "input2", "weights")
_UNKNOWNS = (
    *(f"its {fact} is not known" for fact in ("operation", "activation", "input's shape", "output's shape")),
    "its MACs are not known",
)
_FOUND: WeakKeyDictionary[RunData, Network] = WeakKeyDictionary()


@contextmanager
def _no_collecting() -> Iterator[None]:
    """Python would look for garbage among all the small objects again and again, which doubles the time."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def find_layers(run: RunData) -> Network:
    """Join each task to those whose results it reads, and merge the tasks of each layer."""
    if run not in _FOUND:
        if len(run.task_set) > MAX_TASKS:
            cause = f"it has {len(run.task_set):,} tasks; the limit for finding layers is {MAX_TASKS:,}"
            raise InputError(cause, run.name)
        with _no_collecting():
            _FOUND[run] = _network(run)
    return _FOUND[run]


def _network(run: RunData) -> Network:
    draft = Draft(run)
    merge_slices(draft)
    fuse_patterns(draft)
    numbers = {node: number for number, node in enumerate(draft.nodes())}
    submissions = run.run_tasks.submission.tolist()
    layers = [_layer(draft, numbers, node, submissions[node.tasks[0]]) for node in numbers]
    return Network(layers, np.array([numbers[node] for node in draft.node_of], np.int64))


def _layer(draft: Draft, numbers: dict[Node, int], node: Node, submission: int) -> Layer:
    operation, last, notes = node.operation, draft.steps[node.tasks[-1]], node.notes
    is_concat = operation.op == "concat"
    sources: list[Source] = []
    inputs: dict[int, None] = {}
    for at, read in enumerate(node.reads):
        if read:
            role = f"input{at + 1}" if is_concat and at else _ROLES[at]
            sources += _sources(draft, numbers, role, read, inputs)
            if not read.is_known:
                notes += (f"what wrote its {'second input' if role == 'input2' else role} is not known",)
    in_shape, out_shape = sources[0].shape if sources else None, node.out_shape
    if in_shape and not is_concat and (second := node.reads[1]) and in_shape != out_shape:
        # The input that isn't broadcast.
        in_shape = max(in_shape, second.region.shape or in_shape, key=prod)
    facts = operation.op != "unknown" or None, operation.activation, in_shape, out_shape, node.macs
    if None in facts:
        notes += tuple(note for note, fact in zip(_UNKNOWNS, facts, strict=True) if fact is None)
    is_output = not node.readers and last.writes and last.writes[0].space >= 0
    return Layer(
        numbers[node],
        last.stream,
        submission,
        operation,
        tuple(node.tasks),
        tuple(node.slices),
        tuple(sources),
        tuple(inputs),
        in_shape,
        out_shape,
        node.macs,
        last.writes[0].space if is_output else None,
        notes,
    )


def _sources(draft: Draft, numbers: dict[Node, int], role: str, read: Read, inputs: dict[int, None]) -> list[Source]:
    """Where one operand comes from. Its layers are added to `inputs`."""
    region, writers, slot, is_known = read
    shape = region.shape
    found: dict[int, Source] = {}
    for task, written in writers:
        maker = draft.node_of[task]
        if (number := numbers[maker]) in found:
            continue
        if role == "weights":
            # Only their extent is known, and the padding in it is nobody's input.
            found[number], slot = Source(role, number, None, maker.out_shape, ORIGIN), None
        elif written is region and shape == maker.out_shape:
            found[number] = Source(role, number, None, shape, ORIGIN)
        else:
            view = view_of(region, written, draft.offsets[task], maker.out_shape, maker.rows_are_groups)
            found[number] = Source(role, number, None, shape, *view)
    if len(found) > 1:
        found = dict(sorted(found.items(), key=lambda item: item[1].offset or ORIGIN))
    for number in found:
        inputs[number] = None
    sources = [*found.values()]
    if slot is not None:
        sources.append(Source(role, None, slot, shape, None if found else ORIGIN, None, region.base))
    if not is_known:
        sources.append(Source(role, None, None, shape))
    return sources
