"""Where RAM is, and which registers are given addresses in it."""

import re
from typing import NamedTuple

import numpy as np

from captures.arrays import Mask, Numbers, to_numpy
from captures.errors import InputError
from workbench.analysis.survey.claims import Claim, claim
from workbench.analysis.survey.tallies import Tallies
from workbench.analysis.survey.trace import Trace

__all__ = ["Pointers", "Span", "parse_ram"]

_NUMBER = r"(0[xX][0-9a-fA-F]{1,16}|[0-9]{1,20})"
_REGION_BITS = 28  # RAM is inferred in regions of 256 MiB
_PORTS = 0x10000  # lower numbers are sizes and I/O ports far more often than addresses
_NEARBY = 16 << 20
_PAGE_BITS = 12


class Span(NamedTuple):
    """A range of addresses."""

    start: int
    size: int

    def __str__(self) -> str:
        return f"{self.start:#x}+{self.size:#x}"


def parse_ram(text: str) -> list[Span]:
    """Ranges such as `0x40000000+0x10000000`, with commas between them."""
    spans = []
    for part in str(text).replace("_", "").split(","):
        match = re.fullmatch(rf"\s*{_NUMBER}\s*\+\s*{_NUMBER}\s*", part)
        span = match and Span(*(int(number, 16 if "x" in number.lower() else 10) for number in match.groups()))
        if not span or not span.size or span.start + span.size > 1 << 64:
            raise InputError(f"give START+SIZE, such as 0x40000000+0x10000000, not {text!r}", place="ram")
        spans.append(span)
    return spans


def _inside(spans: list[Span], low: Numbers, high: Numbers) -> Mask:
    inside = np.zeros((2, len(low)), np.bool_)
    for start, size in spans:
        inside |= [(ends >= start) & (ends <= start + size - 1) for ends in (low, high)]
    return np.asarray(inside.all(axis=0))


class Pointers:
    """The addresses that each register might be given, with the upper half from the next register where it has one."""

    def __init__(self, trace: Trace, tallies: Tallies, eligible: Mask) -> None:
        self._trace, self._tallies = trace, tallies
        self._is_paired = np.zeros(len(eligible), np.bool_)
        self._is_paired[:-1] = (
            (np.diff(trace.device) == 0)
            & (np.diff(trace.offset) == 4)
            & (trace.offset[:-1] % 8 == 0)
            & (tallies.widths[:-1] == 4)
            & (tallies.writes[1:] > 0)
            & (abs(np.diff(tallies.first_write.astype(np.int64))) <= 3)
            & (tallies.highest_written[1:] < _PORTS)
        )
        upper = np.roll(tallies.highest_written, -1) * self._is_paired << np.uint64(32)
        self._low, self._high = tallies.lowest_written | upper, tallies.highest_written | upper
        self._is_plausible = (
            eligible
            & (tallies.widths >= 4)
            & (tallies.lowest_written > 0)
            & (self._low >= _PORTS)
            & (tallies.modifications * 2 < tallies.writes)
        )

    def infer_ram(self) -> list[Span]:
        """The regions into which aligned values that look like addresses fall, and where no register lies."""
        addr, has_addr = to_numpy(self._trace.places["addr"].combine_chunks())
        taken = np.unique(addr[has_addr & (addr >= _PORTS)] >> np.uint64(_REGION_BITS))
        region = self._low >> np.uint64(_REGION_BITS)
        is_wide = self._is_paired | (self._tallies.widths >= 8)
        likely = self._is_plausible & (self._low & np.uint64(0xF) == 0) & (np.bitwise_count(self._low) >= 3)
        likely &= ~np.isin(region, taken) & (self._tallies.modifications == 0) & (self._high - self._low < 1 << 30)
        sure = likely & is_wide & (self._low & np.uint64(0x3F) == 0)
        regions = self._crowded(sure)[0]
        if not len(regions):
            regions = np.unique(region[sure & (self._low & np.uint64(0xFFF) == 0) & (self._low < 1 << 32)])[:1]
        if not len(regions):
            crowded, counts = self._crowded(likely)
            regions = crowded[np.argsort(-counts, kind="stable")[:1]]
        spans: list[Span] = []
        for start in (number << _REGION_BITS for number in regions.tolist()):
            earlier = spans.pop() if spans and sum(spans[-1]) == start else Span(start, 0)
            spans.append(Span(earlier.start, earlier.size + (1 << _REGION_BITS)))
        return spans

    def _crowded(self, chosen: Mask) -> tuple[Numbers, Numbers]:
        """The regions in which different chosen values lie near each other, and how many do."""
        values = np.unique(np.concatenate([self._low[chosen], self._high[chosen]]))
        near = values[1:][np.diff(values) < _NEARBY]
        regions, counts = np.unique(near >> np.uint64(_REGION_BITS), return_counts=True)
        return (regions, counts) if len(regions) <= 64 else (regions[:0], counts[:0])  # that many are data

    def claims(self, ram: list[Span]) -> list[Claim]:
        """The registers that are only ever given aligned addresses in RAM."""
        tallies, bits = self._tallies, self._tallies.written_bits
        is_wide = self._is_paired | (tallies.widths >= 8)
        # The low bits of an aligned address often hold flags.
        is_aligned = (bits & np.uint64(3) == 0) | (bits & np.uint64(0xF0) == 0) | (is_wide & (bits & np.uint64(6) == 0))
        is_pointer = self._is_plausible & is_aligned & _inside(ram, self._low, self._high)
        is_pointer &= is_wide | (np.bitwise_count(bits) > 2)
        pages = [end << np.uint64(_PAGE_BITS) for end in (tallies.lowest_written, tallies.highest_written)]
        is_page = self._is_plausible & ~is_pointer & (tallies.widths == 4) & (tallies.modifications == 0)
        is_page &= (pages[0] >= 1 << _REGION_BITS) & (np.bitwise_count(pages[0]) > 3) & _inside(ram, *pages)
        is_one = self._low == self._high
        return [
            claim("pointer", is_pointer & is_one, "given {x}, in RAM", self._low),
            claim("pointer", is_pointer & ~is_one, "given {x} to {x}, in RAM", self._low, self._high),
            claim("pointer", is_page, "given the page number of {x}, in RAM", pages[0]),
            claim("pointer_high", np.roll(is_pointer & self._is_paired, 1), "written with {x}", self._trace.offset - 4),
        ]
