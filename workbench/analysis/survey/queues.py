"""Mailboxes and index registers, found in the order of a device's accesses."""

from typing import Any, NamedTuple

import numpy as np

from captures.arrays import Mask, Numbers
from workbench.analysis.survey.roles import busiest
from workbench.analysis.survey.tallies import Tallies
from workbench.analysis.survey.trace import Trace

__all__ = ["IndexPair", "Mailbox", "find_index_pairs", "find_mailboxes"]

_LEAST_MESSAGES, _LEAST_SELECTIONS = 4, 8
_BURSTS_STUDIED, _LONGEST_BURST = 256, 1024
_WIDEST_GAP = 16  # bytes, between the words of one window or between an index and its data


class Mailbox(NamedTuple):
    """Bursts of writes to a window that end in a write to one register."""

    doorbell: int
    value: int | None
    """The value that sends, if the doorbell takes others too."""
    window: Numbers
    size: int
    bursts: int


class IndexPair(NamedTuple):
    """A register that chooses what another reaches."""

    selector: int
    data: int
    selections: int
    indexes: int


def _commonest(values: Numbers) -> tuple[Any, int]:
    distinct, counts = np.unique(values, return_counts=True)
    return distinct[counts.argmax()].item(), int(counts.max())


def _bursts(trace: Trace, doorbell: int, ends: Numbers, longest: int) -> Numbers:
    """A row for each of some writes: the registers written just before it, latest first, then -1."""
    rows, exists = trace.beside(ends[:, None], -np.arange(1, longest + 1))
    registers = trace.register[rows]
    return np.where(
        np.logical_and.accumulate(exists & trace.is_write[rows] & (registers != doorbell), 1), registers, -1
    )


def _mailbox(trace: Trace, tallies: Tallies, doorbell: int) -> Mailbox | None:
    writes = trace.writes(doorbell)
    ends = writes[_bursts(trace, doorbell, writes, 2)[:, 1] >= 0]
    after, exists = trace.beside(ends, 1)
    goes_on = (
        exists & trace.is_write[after] & (abs(trace.offset[trace.register[after]] - trace.offset[doorbell]) <= 0x40)
    )
    if len(ends) < _LEAST_MESSAGES or 3 * len(ends) < len(writes) or 2 * goes_on.sum() > len(ends):
        return None
    studied = ends[:: -(-len(ends) // _BURSTS_STUDIED)]
    usual = _bursts(trace, doorbell, studied, 64)
    registers, counts = np.unique(usual[usual >= 0], return_counts=True)
    # A word of the window is written for nearly every message, and seldom otherwise.
    is_regular = (10 * counts >= 8 * len(studied)) & (
        tallies.writes[registers] * len(writes) <= 2 * len(ends) * tallies.writes[doorbell]
    )
    if is_regular.sum() < 2:
        return None
    every = _bursts(trace, doorbell, ends, _LONGEST_BURST)
    written = np.unique(every[every >= 0])
    clusters = np.split(written, np.flatnonzero(np.diff(trace.offset[written]) > _WIDEST_GAP) + 1)
    window = max(clusters, key=lambda cluster: int(np.isin(registers[is_regular], cluster).sum()))
    if np.isin(registers[is_regular], window).sum() < 2 or not tallies.varying[window].any():
        return None
    value, times = _commonest(trace.value[ends])
    is_chosen = times == len(ends) and bool((trace.value[writes] != value).any())
    size = int(trace.offset[window[-1]] - trace.offset[window[0]]) + (
        1 << int(tallies.widths[window[-1]] or 4).bit_length() - 1
    )
    return Mailbox(doorbell, value if is_chosen else None, window, size, len(ends))


def find_mailboxes(trace: Trace, tallies: Tallies, eligible: Mask) -> list[Mailbox]:
    """Each window with the write that ends most of its bursts."""
    chosen = busiest(eligible & (tallies.writes >= _LEAST_MESSAGES), tallies.writes)
    found = [mailbox for doorbell in chosen if (mailbox := _mailbox(trace, tallies, doorbell))]
    kept: list[Mailbox] = []
    # Of two that share words, the one whose doorbell is in no window, and then the busier, is the real one.
    for mailbox in sorted(
        found, key=lambda each: (any(each.doorbell in other.window for other in found), -each.bursts)
    ):
        if not any(np.isin(mailbox.window, other.window).any() for other in kept):
            kept.append(mailbox)
    return sorted(kept, key=lambda mailbox: mailbox.doorbell)


def _index_pair(trace: Trace, tallies: Tallies, selector: int, eligible: Mask) -> IndexPair | None:
    writes = trace.writes(selector)
    after, exists = trace.beside(writes, 1)
    data, times = _commonest(np.where(exists, trace.register[after], -1))
    if data in (-1, selector) or 10 * times < 8 * len(writes) or not eligible[data]:
        return None
    before, exists = trace.beside(trace.accesses(data), -1)
    is_led = exists & np.isin(trace.register[before], (selector, data))
    indexes = len(np.unique(trace.value[writes]))
    is_echo = 2 * (trace.value[after] == trace.value[writes]).sum() > len(writes)
    # A ring's tail and head take turns too, but both count up.
    is_echo |= 2 * tallies.steps[data] > tallies.reads[data] + tallies.writes[data]
    is_close = abs(trace.offset[data] - trace.offset[selector]) <= _WIDEST_GAP
    # A register that is read only to flush each write says the same every time.
    varies = 10 * tallies.common_counts[data, 0] < 9 * (tallies.reads[data] + tallies.writes[data])
    is_pair = is_close and varies and not is_echo and indexes >= 3 and 10 * is_led.sum() >= 7 * len(before)
    return IndexPair(selector, data, times, indexes) if is_pair else None


def find_index_pairs(trace: Trace, tallies: Tallies, eligible: Mask) -> list[IndexPair]:
    """Registers whose writes lead nearly every access to a neighbour."""
    chosen = eligible & (tallies.writes >= _LEAST_SELECTIONS) & (2 * tallies.acknowledgements < tallies.writes)
    pairs = [pair for each in busiest(chosen, tallies.writes) if (pair := _index_pair(trace, tallies, each, eligible))]
    # Two registers that take turns each seem to lead the other. The index is the one that starts.
    turns = {(pair.data, pair.selector) for pair in pairs}
    return [p for p in pairs if p[:2] not in turns or tallies.first[p.selector] < tallies.first[p.data]]
