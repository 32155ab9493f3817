"""A run's events with its waits folded, and two such runs side by side."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from captures.arrays import Mask, Numbers
from workbench.analysis.diffing.align import mix
from workbench.analysis.diffing.payloads import Payloads
from workbench.analysis.diffing.places import Place, Places
from workbench.analysis.diffing.polls import FIFO_ROLES, Folded, Polling, Streaks, fold, learn
from workbench.analysis.diffing.sides import Side
from workbench.analysis.diffing.steps import Steps

__all__ = ["Track", "Verdicts", "fold_sides", "side_by_side"]


@dataclass
class Track:
    """One run's steps, stream by stream. A step is an event, or the final read of a wait."""

    side: int
    seq: Numbers
    place: Numbers
    value: Numbers
    key: Numbers
    """What is compared of each value."""
    reads: Numbers
    spinning: Mask
    """Whether a read could be one more turn of a wait."""
    payloads: Payloads

    @property
    def is_baseline(self) -> bool:
        """Whether it is the repeat of the first run."""
        return self.side == 2


class Verdicts(NamedTuple):
    """The last three columns of `Steps`, for one track."""

    state: Numbers
    rule: Numbers
    probable: Mask


def _may_wait(place: Place) -> bool:
    registers = (target.register for target in place.targets.values())
    return place.kind == "read" and not any(r and r.field.role in FIFO_ROLES for r in registers)


def fold_sides(sides: list[Side], places: Places, polls: bool) -> tuple[list[Track], Polling]:
    """Fold all runs' waits alike. `sides` is emptied, to let go of each run's events as early as possible."""
    is_read, streams = places.having(_may_wait) & polls, places.streams
    runs = []
    for side in sides:
        stream = streams[side.place]
        runs.append(Streaks(side.place, side.key, is_read[side.place], stream != np.roll(stream, 1)))
    polling = learn(runs)
    others = (runs[1:2], runs[:1], runs[:2])
    return [_track(n, sides.pop(0), fold(run, polling, others[n])) for n, run in enumerate(runs)], polling


def _track(number: int, side: Side, folded: Folded) -> Track:
    seq, place, value, key = (column[folded.rows] for column in (side.seq, side.place, side.value, side.key))
    key[folded.counted] = mix(key[folded.counted], folded.reads[folded.counted])
    return Track(number, seq, place, value, key, folded.reads, folded.spinning, side.payloads)


def side_by_side(
    a: Track, b: Track, partner: Numbers, verdicts: Sequence[Verdicts], streams: Numbers
) -> tuple[Steps, Numbers]:
    """Merge two tracks in the first's order, given their states and rules. Also gives each row's step of `a`."""
    only_b = np.ones(len(b.seq), np.bool_)
    only_b[partner[partner >= 0]] = False
    added = np.flatnonzero(only_b).astype(np.int32)
    step_a = np.argsort(a.seq, kind="stable").astype(np.int32)
    step_b = partner[step_a]
    if len(added):
        after = _comes_after(a, b, partner, added, streams)
        order = np.lexsort((b.seq[added], after))
        slots = np.searchsorted(a.seq[step_a], after[order], "right")
        step_a, step_b = np.insert(step_a, slots, -1), np.insert(step_b, slots, added[order])

    def pick(column: Numbers, steps: Numbers, absent: int = 0) -> Numbers:
        return np.append(column, column.dtype.type(absent))[steps]

    def either(in_a: Numbers, in_b: Numbers) -> Numbers:
        merged = pick(in_a, step_a)
        merged[step_a < 0] = in_b[step_b[step_a < 0]]
        return merged

    steps = Steps(
        *(pick(a.seq, step_a, -1), pick(b.seq, step_b, -1)),
        *(pick(a.value, step_a), pick(b.value, step_b)),
        *(pick(a.reads, step_a), pick(b.reads, step_b)),
        either(a.place, b.place),
        *(either(*columns) for columns in zip(*verdicts, strict=True)),
    )
    return steps, step_a


def _comes_after(a: Track, b: Track, partner: Numbers, added: Numbers, streams: Numbers) -> Numbers:
    """For each step that only `b` has, the `seq` in `a` to show it after, keeping its stream's order."""
    paired_a = np.flatnonzero(partner >= 0)
    paired_b = partner[paired_a]
    reached = np.full(int(b.seq.max()) + 1, -1, np.int32)
    reached[b.seq[paired_b]] = a.seq[paired_a]
    after = np.maximum.accumulate(reached)[b.seq[added]]
    if not len(a.seq):
        return after
    stream_a, stream = streams[a.place], streams[b.place[added]]
    following = np.append(paired_a, len(a.seq))[np.searchsorted(paired_b, added)]
    start, stop = np.searchsorted(stream_a, stream), np.searchsorted(stream_a, stream, "right")
    following = np.clip(following, start, stop)
    earliest = np.where(following > start, a.seq[following - 1], -1)
    latest = np.where(following < stop, a.seq[np.minimum(following, len(a.seq) - 1)] - 1, np.iinfo(np.int32).max)
    return np.asarray(np.clip(after, earliest, latest))
