"""What only repeats in a queue: its sequence numbers, and a message that is sent all the time, such as a meter's poll."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from captures.arrays import Mask, Numbers, factorize
from workbench.analysis.diffing.align import mix, positions_in
from workbench.analysis.diffing.counters import span
from workbench.analysis.diffing.places import Place, Side

__all__ = ["Background", "clear_sequence_numbers", "drop_background"]

_FEWEST = 8
_HEADER = 64
"""Bytes of a message that are searched for a sequence number."""


class Background(NamedTuple):
    """A message that was set aside, with its first `seq` and its count in each run."""

    place: int
    seqs: Sequence[int]
    counts: Sequence[int]


def _queues(sides: Sequence[Side], places: Sequence[Place]) -> Iterator[list[Numbers]]:
    """The rows of each queue that is busy in both runs, in each run."""
    for queue in sorted({place.queue for place in places if place.queue}):
        wanted = np.array([place.queue == queue for place in places], np.bool_)
        rows = [np.flatnonzero(wanted[side.place]) for side in sides]
        if min(map(len, rows[:2])) >= _FEWEST:
            yield rows


def _counting_bits(runs: Sequence[Numbers]) -> int:
    """The byte, half or whole of a word that goes up by one at every message."""
    for width in (32, 16, 8):
        for low in range(0, 32, width):
            bits = np.uint32(span(low, low + width - 1))
            if all((np.diff(words & bits) & bits == 1 << low).all() for words in runs):
                return int(bits)
    return 0


def clear_sequence_numbers(sides: Sequence[Side], places: Sequence[Place]) -> None:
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


def drop_background(sides: Sequence[Side], places: Sequence[Place], streams: Numbers) -> list[Background]:
    """Take out each message that is most of its queue in both runs, and the accesses that usually follow it."""
    found = []
    dropped = [np.zeros(len(side.place), np.bool_) for side in sides]
    for rows in _queues(sides, places):
        tokens = [mix(side.place[its], side.key[its]) for side, its in zip(sides, rows, strict=True)]
        codes, distinct = factorize(tokens[0])
        usual = [each == distinct[np.bincount(codes).argmax()] for each in tokens]
        counts = [int(each.sum()) for each in usual]
        if all(count >= max(_FEWEST, len(each) / 2) for count, each in zip(counts[:2], usual, strict=False)):
            firsts = [its[chosen][0] for its, chosen in zip(rows[:2], usual, strict=False)]
            seqs = [int(side.seq[first]) for side, first in zip(sides, firsts, strict=False)]
            found.append(Background(int(sides[0].place[firsts[0]]), seqs, counts[:2]))
            _mark_with_followers(sides, rows, usual, streams, dropped)
    for side, gone in zip(sides, dropped, strict=True) if found else ():
        side.seq, side.place, side.value, side.key = (c[~gone] for c in (side.seq, side.place, side.value, side.key))
    return found


def _mark_with_followers(
    sides: Sequence[Side], rows: list[Numbers], usual: list[Mask], streams: Numbers, dropped: list[Mask]
) -> None:
    followers = []
    stream = streams[sides[0].place[rows[0][0]]]
    for side, its, chosen in zip(sides, rows, usual, strict=True):
        steps = np.flatnonzero(streams[side.place] == stream)
        turn = np.searchsorted(its, steps, "right") - 1
        follows = np.append(chosen, False)[turn]
        followers.append((steps[follows], turn[follows], mix(side.place[steps[follows]], side.key[steps[follows]])))
    distinct = factorize(followers[0][2])[1]
    common = np.ones(len(distinct), np.bool_)
    for (_, turn, tokens), chosen in zip(followers[:2], usual, strict=False):
        codes = positions_in(tokens, distinct)
        turns = np.unique(turn[codes >= 0] * len(distinct) + codes[codes >= 0])
        common &= _FEWEST * np.bincount(turns % len(distinct), minlength=len(distinct)) >= chosen.sum()
    for (steps, _, tokens), gone in zip(followers, dropped, strict=True):
        gone[steps[positions_in(tokens, distinct[common]) >= 0]] = True
