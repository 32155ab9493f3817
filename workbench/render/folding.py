"""Folding a short sequence of events that repeats. Only lines that read exactly alike are folded."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from workbench.render.events import EventText

__all__ = ["Fold", "fold_repeats"]

_LONGEST = 8
_LEAST_REPEATS = 2
_LEAST_LINES = 4
_LOOK_AHEAD = (_LEAST_REPEATS + 1) * _LONGEST


class Fold(NamedTuple):
    """The last `length` lines came `repeats` more times, up to event `last_seq`."""

    length: int
    repeats: int
    last_seq: int

    def __str__(self) -> str:
        lines = "the line" if self.length == 1 else f"the {self.length} lines"
        return f"... {lines} above, {self.repeats:,} more times, to event {self.last_seq}"


def fold_repeats(events: Iterable[EventText]) -> Iterator[EventText | Fold]:
    """Give a repeating sequence once, and then a `Fold`."""
    pending = iter(events)
    held: list[EventText] = []
    keys: list[tuple[object, ...]] = []

    def look_ahead() -> bool:
        if len(held) < _LOOK_AHEAD:
            more = list(islice(pending, 256))
            held.extend(more)
            keys.extend(event[1:] for event in more)
        return bool(held)

    while look_ahead():
        length = _period(keys) if keys[0] in keys[1 : _LONGEST + 1] else 0
        yield from held[: length or 1]
        cycle = keys[: length or 1]
        del held[: len(cycle)], keys[: len(cycle)]
        repeats = last_seq = 0
        while length and look_ahead() and keys[:length] == cycle:
            repeats, last_seq = repeats + 1, held[length - 1].seq
            del held[:length], keys[:length]
        if repeats:
            yield Fold(length, repeats, last_seq)


def _period(keys: list[tuple[object, ...]]) -> int:
    """The length of the sequence at the start that repeats furthest, or 0 if none is worth a fold."""
    best = reach = 0
    ahead = keys[:_LOOK_AHEAD]
    for length in range(1, min(_LONGEST, len(ahead) // (_LEAST_REPEATS + 1)) + 1):
        alike = next((at for at in range(length, len(ahead)) if ahead[at] != ahead[at - length]), len(ahead))
        repeats = alike // length - 1
        if alike > reach and repeats >= _LEAST_REPEATS and repeats * length >= _LEAST_LINES:
            best, reach = length, alike
    return best
