"""Comparing very long runs a part at a time, which bounds the memory that it takes.

A part ends where the runs plainly agree and no pair of steps lies across the cut. It grows until it has such a place.
"""

from collections.abc import Callable, Sequence
from dataclasses import fields, replace

import numpy as np

from captures.arrays import Numbers
from workbench.analysis.diffing.change import ASIDE, EQUAL
from workbench.analysis.diffing.events import EventDiff, Judged
from workbench.analysis.diffing.places import Place, Places
from workbench.analysis.diffing.sides import SideReader
from workbench.analysis.diffing.steps import Steps

__all__ = ["compare_in_parts", "first_spans"]

PART = 4_000_000
"""Events of each run."""
_AGREEING = 64
"""Steps on each side of a cut that must be the same in both runs."""


def first_spans(readers: Sequence[SideReader]) -> list[range]:
    """The events of the first part. A baseline and a background message are judged by the whole runs."""
    spans = [reader.span for reader in readers]
    if min(map(len, spans)) <= PART or len(readers) > 2 or any(len(reader.run.message_set) for reader in readers):
        return spans
    return [span[:PART] for span in spans]


def _cut(part: EventDiff, spans: Sequence[range]) -> int | None:
    """The last step with which the next part can start. Near a part's end, steps may be paired badly."""
    steps = part.steps
    agrees = ((steps.state == EQUAL) | (steps.state == ASIDE)) & (steps.seq_a >= 0) & (steps.seq_b >= 0)
    faults = np.cumsum(~agrees, dtype=np.int32)
    fits = np.zeros(len(steps), np.bool_)
    fits[_AGREEING:-_AGREEING] = faults[2 * _AGREEING :] == faults[: -2 * _AGREEING]
    fits &= ~part.places.having(lambda place: place.kind == "read")[steps.place]
    for seq, span in zip((steps.seq_a, steps.seq_b), spans, strict=True):
        later = np.minimum.accumulate(np.where(seq < 0, span.stop, seq)[::-1])[::-1]
        fits &= (np.maximum.accumulate(seq) == later) & (seq < span.stop - len(span) // 16)
    found = np.flatnonzero(fits)
    # A cut near the start would have the rest compared over and over.
    return int(found[-1]) if len(found) and 8 * found[-1] > len(steps) else None


def _narrowed(name: str, column: Numbers) -> Numbers:
    """A copy of a column of `Steps`, in fewer bytes where its values allow."""
    if name.startswith("reads"):
        return column.astype(np.min_scalar_type(column.max(initial=0)))
    return column.astype(np.uint32 if column.dtype == np.uint64 and column.max(initial=0) < 1 << 32 else column.dtype)


def compare_in_parts(
    readers: Sequence[SideReader], compare: Callable[[Sequence[range], dict[int, int]], EventDiff]
) -> EventDiff:
    """`compare` takes the events of each run, and the buffers' moves so far, to which it adds."""
    parts: list[EventDiff] = []
    spans, moves = first_spans(readers), dict[int, int]()
    while True:
        part = compare(spans, tried := dict(moves))
        if all(span.stop == reader.span.stop for span, reader in zip(spans, readers, strict=True)):
            return _joined([*parts, part]) if parts else part
        starts, size = [span.start for span in spans], 2 * max(map(len, spans))
        if (cut := _cut(part, spans)) is not None:
            starts, size, moves = [int(part.steps.seq_a[cut]), int(part.steps.seq_b[cut])], PART, tried
            steps = Steps(*(_narrowed(column.name, getattr(part.steps, column.name)[:cut]) for column in fields(Steps)))
            differences = {step: found for step, found in part.differences.items() if step < cut}
            parts.append(replace(part, steps=steps, differences=differences, payloads=()))
        spans = [range(start, reader.span.stop)[:size] for start, reader in zip(starts, readers, strict=True)]


def _joined(parts: list[EventDiff]) -> EventDiff:
    shared: list[Place] = []
    differences: dict[int, Judged] = {}
    codes, places, steps = [], 0, 0
    for part in parts:
        codes.append(part.places.codes + len(shared))
        shared += part.places.shared
        part.steps.place += places
        differences |= {steps + step: found for step, found in part.differences.items()}
        places, steps = places + len(part.places), steps + len(part.steps)
    columns = {}
    for column in fields(Steps):
        # Each column's pieces are let go of at once, or all the steps would be held twice.
        pieces = [vars(part.steps).pop(column.name) for part in parts]
        columns[column.name] = np.concatenate([*pieces[:-1], _narrowed(column.name, pieces[-1])])
    rearranged = {(p.kind, p.device, p.label, p.width): p for part in parts for p in part.rearranged_registers}
    return replace(
        parts[-1],
        places=Places(shared, np.concatenate(codes), np.concatenate([part.places.offsets for part in parts])),
        steps=Steps(**columns),
        differences=differences,
        rearranged_registers=list(rearranged.values()),
        approximate=any(part.approximate for part in parts),
    )
