"""Blocks of registers that repeat at a fixed stride, such as the ports of a controller."""

from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from captures.arrays import Mask
from workbench.analysis.survey.tallies import Tallies
from workbench.analysis.survey.trace import Trace

__all__ = ["RegisterArray", "find_arrays"]

_LEAST_ELEMENTS, _LEAST_MEMBERS, _LEAST_REGISTERS = 3, 2, 8
_REGISTERS_STUDIED, _STRIDES_TRIED, _NEIGHBOURS = 4096, 24, 8


class RegisterArray(NamedTuple):
    """`members` has, for each register of an element, its copies in all elements."""

    device: str
    start: int
    stride: int
    members: list[list[int]]

    @property
    def elements(self) -> int:
        """How many times the block repeats."""
        return len(self.members[0])


def _chains(at: dict[int, int], uses: dict[int, tuple[int, ...]], stride: int) -> Iterator[list[int]]:
    """Offsets at one stride from each other, most of which are used just as the one before is."""
    for offset in at:
        if offset - stride not in at or uses[offset - stride][0] != uses[offset][0]:
            chain = [offset]
            while chain[-1] + stride in at and uses[chain[-1] + stride][0] == uses[offset][0]:
                chain.append(chain[-1] + stride)
            if (
                len(chain) >= _LEAST_ELEMENTS
                and 2 * sum(uses[a] == uses[b] for a, b in pairwise(chain)) >= len(chain) - 1
            ):
                yield chain


def _blocks(at: dict[int, int], uses: dict[int, tuple[int, ...]], stride: int) -> Iterator[list[list[int]]]:
    """Chains of one length that start within one stride."""
    block: list[list[int]] = []
    for chain in [*sorted(_chains(at, uses, stride), key=lambda chain: (len(chain), chain[0])), []]:
        if block and (len(chain) != len(block[0]) or chain[0] - block[0][0] >= stride):
            # Neighbours that are all used alike repeat at any stride.
            is_large = len(block) >= _LEAST_MEMBERS and len(block) * len(block[0]) >= _LEAST_REGISTERS
            if is_large and len({uses[member[-1]] for member in block}) > 1:
                yield block
            block = []
        block.append(chain)


def find_arrays(trace: Trace, tallies: Tallies, eligible: Mask) -> list[RegisterArray]:
    """The arrays of each device, choosing first those that explain the most registers."""
    found = []
    registers = np.flatnonzero(eligible)
    for own in np.split(registers, np.flatnonzero(np.diff(trace.device[registers])) + 1):
        if not _LEAST_REGISTERS <= len(own) <= _REGISTERS_STUDIED:
            continue
        at = dict(zip(trace.offset[own].tolist(), own.tolist(), strict=True))
        columns = (tallies.widths, tallies.reads, tallies.writes, tallies.highest_written > 0)
        uses = dict(zip(at, zip(*(column[own].tolist() for column in columns), strict=True), strict=True))
        alike: dict[tuple[int, ...], list[int]] = {}
        for offset, use in uses.items():
            alike.setdefault(use, []).append(offset)
        gaps = Counter(
            b - a for same in alike.values() for n, a in enumerate(same) for b in same[n + 1 : n + _NEIGHBOURS]
        )
        blocks = [
            (block, stride) for stride, _ in gaps.most_common(_STRIDES_TRIED) for block in _blocks(at, uses, stride)
        ]
        taken: list[range] = []
        for block, stride in sorted(blocks, key=lambda each: (-len(each[0]) * len(each[0][0]), each[1])):
            span = range(block[0][0], block[-1][-1] + 1)
            if not any(span.start < other.stop and other.start < span.stop for other in taken):
                taken.append(span)
                members = [[at[offset] for offset in chain] for chain in block]
                found.append(RegisterArray(trace.device_names[trace.device[own[0]]], span.start, stride, members))
    return sorted(found, key=lambda array: (array.device, array.start))
