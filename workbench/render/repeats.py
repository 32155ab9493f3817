"""Folding a short sequence of events that repeats. Only lines that read exactly alike are folded."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from captures.arrays import Numbers

__all__ = ["Fold", "Lines", "fold_repeats"]

_LONGEST = 8
_LEAST_REPEATS = 2
_LEAST_LINES = 4
_LOOK_AHEAD = (_LEAST_REPEATS + 1) * _LONGEST


class Lines(NamedTuple):
    """Row i is the event `seq[i]`, which reads `texts[codes[i]]`."""

    seq: Numbers
    codes: Numbers
    texts: list[str]


class Fold(NamedTuple):
    """The `length` lines before row `start` came `repeats` more times, in place of the rows up to `stop`."""

    start: int
    stop: int
    length: int
    repeats: int
    last_seq: int

    def __str__(self) -> str:
        lines = "the line" if self.length == 1 else f"the {self.length} lines"
        return f"... {lines} above, {self.repeats:,} more times, to event {self.last_seq}"


def fold_repeats(pieces: Iterable[Lines]) -> Iterator[tuple[Lines, list[Fold]]]:
    """The same lines with their folds. Those at the end of a piece wait for the next, in which a fold may go on."""
    held, dropped = Lines(np.zeros(0, np.int64), np.zeros(0, np.int64), []), 0
    for piece in pieces:
        lines = _joined(held, piece)
        folds = _folds(lines, dropped)
        # What is near the end can't be decided yet.
        decided = max(0, len(lines.seq) - _LOOK_AHEAD)
        waiting = next((fold for fold in folds if fold.stop > decided), None)
        decided = min(decided, waiting.start - waiting.length) if waiting else decided
        yield Lines(lines.seq[:decided], lines.codes[:decided], lines.texts), [f for f in folds if f.stop <= decided]
        rows, dropped = np.arange(decided, len(lines.seq)), 0
        if waiting and decided == waiting.start - waiting.length:
            # Of a long repeat, only enough is held to find it again.
            found = (waiting.stop - waiting.start) // waiting.length
            spare = max(0, found - _LOOK_AHEAD)
            rows = np.delete(rows, slice(waiting.length, waiting.length * (1 + spare)))
            dropped = waiting.repeats - found + spare
        held = Lines(lines.seq[rows], np.arange(len(rows)), [lines.texts[code] for code in lines.codes[rows]])
    lines = _joined(held)
    yield lines, _folds(lines, dropped)


def _joined(*pieces: Lines) -> Lines:
    """Pieces as one, in which equal texts have equal codes."""
    numbers: dict[str, int] = {}
    codes = [
        np.array([numbers.setdefault(t, len(numbers)) for t in each.texts], np.int64)[each.codes] for each in pieces
    ]
    return Lines(np.concatenate([each.seq for each in pieces]), np.concatenate(codes), list(numbers))


def _folds(lines: Lines, dropped: int) -> list[Fold]:
    """From the top down, the sequence that repeats furthest. One in the first row has `dropped` more repeats."""
    codes, rows = lines.codes, np.arange(len(lines.codes), dtype=np.int32)
    lengths, reach = np.zeros(len(rows), np.int32), np.zeros(len(rows), np.int32)
    for length in range(1, min(_LONGEST, len(rows) // (_LEAST_REPEATS + 1)) + 1):
        starts, differs = rows[:-length], codes[length:] != codes[:-length]
        if differs.all():
            continue
        alike = np.minimum.accumulate(np.where(differs, starts, len(starts))[::-1])[::-1] - starts + length
        least = length * (1 + max(_LEAST_REPEATS, -(-_LEAST_LINES // length)))
        better = (alike >= least) & (np.minimum(alike, _LOOK_AHEAD) > reach[:-length])
        lengths[:-length][better], reach[:-length][better] = length, alike[better]
    folds, following = [], np.minimum.accumulate(np.where(lengths > 0, rows, len(rows))[::-1])[::-1]
    stop = 0
    while stop < len(rows) and (first := following.item(stop)) < len(rows):
        length = lengths.item(first)
        times = reach.item(first) // length
        stop = first + times * length
        folds.append(
            Fold(first + length, stop, length, times - 1 + (0 if first else dropped), lines.seq.item(stop - 1))
        )
    return folds
