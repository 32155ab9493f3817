"""Reads that only one run has, but that belong to a wait.

Folding works on one run at a time, so it leaves some of a wait's reads behind: where another event splits the wait,
or where a loop reads a register only while it is still busy. Once the runs are paired, those reads can be recognised.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from captures.arrays import Mask, Numbers
from workbench.analysis.diffing.align import mix
from workbench.analysis.diffing.polls import Polling
from workbench.analysis.diffing.steps import Track

__all__ = ["UnpairedReads", "belong_to_waits"]

_PAIRS_AHEAD = 8
"""How many paired steps after a read are searched for the end of its wait."""


class UnpairedReads(NamedTuple):
    """Steps of `own` that `other` lacks. Step `paired[i]` of `own` is step `partners[i]` of `other`."""

    steps: Numbers
    own: Track
    other: Track
    paired: Numbers
    partners: Numbers

    def following_pairs(self) -> Iterator[tuple[Numbers, Numbers, Mask]]:
        """The pairs after each read, nearest first: both steps of each, and whether it reads the same register."""
        first = np.searchsorted(self.paired, self.steps)
        for ahead in range(_PAIRS_AHEAD):
            pair = np.minimum(first + ahead, len(self.paired) - 1)
            step = self.paired[pair]
            rereads = (step > self.steps) & (self.own.place[step] == self.own.place[self.steps])
            yield step, self.partners[pair], rereads


def belong_to_waits(reads: UnpairedReads, polling: Polling) -> Mask:
    """Which of the reads are part of a wait."""
    return _in_loop_body(reads, polling) | _busy_before_its_end(reads, polling) | _folded_in_other_run(reads)


def _in_loop_body(reads: UnpairedReads, polling: Polling) -> Mask:
    """`while (!ready) read(error);` went round here, and was ready at once in the other run."""
    own, seq = reads.own, reads.own.seq[reads.steps]
    wait, partner, _ = next(reads.following_pairs())
    during_wait = (own.began[wait] < seq) & (seq < own.seq[wait])
    ready_at_once: Mask = reads.other.reads[partner] == 1
    return ready_at_once & during_wait & ~polling.spins_alone[own.place[wait]]


def _busy_before_its_end(reads: UnpairedReads, polling: Polling) -> Mask:
    """It gave a busy value, and only other polled registers are read before this one gives another value."""
    own, values = reads.own, reads.own.value[reads.steps]
    still_waiting = np.isin(mix(own.place[reads.steps], values), polling.often_busy)
    found = np.zeros(len(values), np.bool_)
    for step, _, rereads in reads.following_pairs():
        found |= still_waiting & rereads & (own.value[step] != values)
        still_waiting &= polling.polled[own.place[step]]
    return found


def _folded_in_other_run(reads: UnpairedReads) -> Mask:
    """The other run read this value too, but nothing split its wait, so the read was folded into the wait's end."""
    values = reads.own.value[reads.steps]
    rows, tokens = [], []
    for _, partner, rereads in reads.following_pairs():
        rows.append(np.flatnonzero(rereads))
        tokens.append(mix(reads.other.seq[partner[rereads]], values[rereads]))
    found = np.zeros(len(values), np.bool_)
    found[np.concatenate(rows)[np.isin(np.concatenate(tokens), reads.other.passed)]] = True
    return found
