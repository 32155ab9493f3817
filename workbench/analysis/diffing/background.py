"""What only repeats in a queue: its sequence numbers, and a message sent all the time, such as a meter's poll."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from captures.arrays import Mask, Numbers, factorize
from workbench.analysis.diffing.align import mix, positions_in
from workbench.analysis.diffing.counters import span
from workbench.analysis.diffing.places import Places
from workbench.analysis.diffing.sides import Side

__all__ = ["Background", "clear_sequence_numbers", "drop_background", "routine_tokens"]

_FEWEST = 8
_MOST = 3 / 4
_HEADER = 64
"""Bytes of a message that are searched for a sequence number."""


class Background(NamedTuple):
    """A message that was set aside, with its first `seq` and its count in each run."""

    place: int
    seqs: Sequence[int]
    counts: Sequence[int]
    unusual: int
    """How many were kept, because they have a write more or less after them."""


def _queues(sides: Sequence[Side], places: Places, fewest: int = _FEWEST) -> Iterator[list[Numbers]]:
    """The rows of each queue that is busy in both runs, in each run."""
    for queue in sorted({place.queue for place in places.shared if place.queue}):
        wanted = places.having(lambda place: place.queue == queue)  # noqa: B023
        rows = [np.flatnonzero(wanted[side.place]) for side in sides]
        if min(map(len, rows[:2])) >= fewest:
            yield rows


def _counting_bits(runs: Sequence[Numbers]) -> int:
    """The byte, half or whole of a word that goes up by one at every message."""
    for width in (32, 16, 8):
        for low in range(0, 32, width):
            bits = np.uint32(span(low, low + width - 1))
            if all((np.diff(words & bits) & bits == 1 << low).all() for words in runs):
                return int(bits)
    return 0


def clear_sequence_numbers(sides: Sequence[Side], places: Places) -> None:
    """Leave out what counts the messages of a queue, whatever their kind."""
    for rows in _queues(sides, places):
        held = [(side.payloads, side.value[its].astype(np.int64)) for side, its in zip(sides, rows, strict=True)]
        # Among messages of one kind it may be an argument, such as a block's number, so the first is still compared.
        one_kind = all(len(factorize(side.place[its])[1]) <= 1 for side, its in zip(sides, rows, strict=True))
        size = min(int(payloads.sizes[numbers].min(initial=_HEADER)) for payloads, numbers in held)
        for addr in range(0, size - 3, 4):
            if bits := _counting_bits([payloads.words(numbers, addr) for payloads, numbers in held]):
                for payloads, numbers in held:
                    payloads.clear(numbers[one_kind:], addr, bits)


class _Turns(NamedTuple):
    """What follows some of a queue's messages in one run, up to its next message."""

    steps: Numbers
    turn: Numbers
    """For each step, which of those messages it follows."""
    tokens: Numbers
    size: int

    @classmethod
    def of(cls, side: Side, places: Places, messages: Numbers, chosen: Mask) -> "_Turns":
        streams = places.streams[side.place]
        steps = np.flatnonzero(np.isin(streams, streams[messages[:1]]) & places.having(lambda p: p.targets)[side.place])
        latest = np.searchsorted(messages, steps, "right") - 1
        follows = np.append(chosen, False)[latest]
        steps, turn = steps[follows], np.cumsum(chosen)[latest[follows]] - 1
        return cls(steps, turn, mix(side.place[steps], side.key[steps]), int(chosen.sum()))

    def share(self, tokens: Numbers) -> Numbers:
        """The part of the turns that has each of some tokens."""
        codes = positions_in(self.tokens, tokens)
        found = factorize(self.turn[codes >= 0] * len(tokens) + codes[codes >= 0])[1]
        return np.bincount(found % max(1, len(tokens)), minlength=len(tokens)) / self.size


def _usual(turns: Sequence[_Turns], least: float) -> Numbers:
    """The tokens that some part of the turns have, in both runs."""
    tokens = factorize(turns[0].tokens)[1]
    return tokens[(turns[0].share(tokens) >= least) & (turns[1].share(tokens) >= least)]


def routine_tokens(sides: Sequence[Side], places: Places) -> Numbers:
    """The accesses that follow most messages of a queue in both runs, such as status reads and an acknowledgement."""
    found = [np.zeros(0, np.uint64)]
    for rows in _queues(sides, places, fewest=2):
        both = zip(sides[:2], rows, strict=False)
        found.append(_usual([_Turns.of(side, places, its, np.ones(len(its), np.bool_)) for side, its in both], _MOST))
    return np.concatenate(found)


def _is_paced(usual: Mask) -> bool:
    """Whether a message mostly comes one fixed number of times between others, and so is part of the work."""
    streaks = np.diff(np.flatnonzero(~usual)) - 1
    streaks = streaks[streaks > 0]
    return len(streaks) >= 3 and 2 * int(np.bincount(streaks).max()) > len(streaks)


def drop_background(sides: Sequence[Side], places: Places) -> list[Background]:
    """Take out each message that is most of its queue in both runs, and the accesses that usually follow it."""
    found = []
    dropped = [np.zeros(len(side.place), np.bool_) for side in sides]
    for rows in _queues(sides, places):
        tokens = [mix(side.place[its], side.key[its]) for side, its in zip(sides, rows, strict=True)]
        codes, distinct = factorize(tokens[0])
        usual = [each == distinct[np.bincount(codes).argmax()] for each in tokens]
        counts = [int(each.sum()) for each in usual[:2]]
        if any(count < max(_FEWEST, _MOST * len(each)) for count, each in zip(counts, usual, strict=False)):
            continue
        if _is_paced(usual[0]) and _is_paced(usual[1]):
            continue
        firsts = [its[chosen][0] for its, chosen in zip(rows[:2], usual, strict=False)]
        seqs = [int(side.seq[first]) for side, first in zip(sides, firsts, strict=False)]
        _mark_turns(sides, places, rows, usual, dropped)
        unusual = sum(
            int((chosen & ~gone[its]).sum()) for its, chosen, gone in zip(rows[:2], usual, dropped, strict=False)
        )
        found.append(Background(int(sides[0].place[firsts[0]]), seqs, counts, unusual))
    for side, gone in zip(sides, dropped, strict=True) if found else ():
        side.seq, side.place, side.value, side.key = (c[~gone] for c in (side.seq, side.place, side.value, side.key))
    return found


def _mark_turns(
    sides: Sequence[Side], places: Places, rows: list[Numbers], usual: list[Mask], gone: list[Mask]
) -> None:
    """Mark a background message and its usual accesses, but for a turn with a write more or less than the others."""
    turns = [_Turns.of(side, places, its, chosen) for side, its, chosen in zip(sides, rows, usual, strict=True)]
    reads, writes = _usual(turns, 1 / _FEWEST), _usual(turns, _MOST)
    # A register that follows only some of the messages is the driver's other work, which they happened to fall into.
    registers = _usual(
        [each._replace(tokens=side.place[each.steps]) for side, each in zip(sides, turns, strict=True)], _MOST
    )
    is_write, expected = places.having(lambda place: place.kind == "write"), None
    for side, its, chosen, each, marks in zip(sides, rows, usual, turns, gone, strict=True):
        written = is_write[side.place[each.steps]]
        routine = np.where(written, positions_in(each.tokens, writes), positions_in(each.tokens, reads)) >= 0
        routine &= np.isin(side.place[each.steps], registers)
        counts = np.bincount(each.turn[routine & written], minlength=each.size)
        expected = np.bincount(counts).argmax() if expected is None else expected
        plain = counts == expected
        plain[-1:] |= chosen[-1:] & (counts[-1:] < expected)  # the log may end in the middle of it
        marks[its[chosen][plain]] = marks[each.steps[routine & plain[each.turn]]] = True
