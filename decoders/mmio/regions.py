"""Where the regions of one log start, for accesses that it gives by address alone."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np

from captures.arrays import rows_by_key, text_codes, to_numpy
from captures.store import Capture
from decoders.mmio.pci import Function, Mapping, find_bars

__all__ = ["Regions", "is_nameless"]

_PAGE_BITS = 12


def is_nameless(region: str | None) -> bool:
    """Whether a log leaves a device without a name. mmiotrace calls a mapping only by its address."""
    return region is None or region.startswith("map@")


class Regions:
    """Reads the capture only when first asked."""

    def __init__(self, capture: Capture, functions: Callable[[], Sequence[Function]]) -> None:
        self._capture = capture
        self._functions = functions

    @cached_property
    def _bars(self) -> dict[str, list[Mapping]]:
        bars: dict[str, list[Mapping]] = {}
        for bar in find_bars(self._functions()):
            for region in bar.regions:
                bars.setdefault(region, []).append(bar)
        return bars

    def bars_of(self, region: str) -> Sequence[Mapping]:
        """The PCI BARs that a region lies in."""
        return self._bars.get(region, ())

    def start_of(self, region: str) -> int:
        """The start of the smallest aligned block, of a page or more, that holds all accesses to a region."""
        low, high = self._spans.get(region, (0, 0))
        bits = max((low ^ high).bit_length(), _PAGE_BITS)
        return low >> bits << bits

    @cached_property
    def _spans(self) -> dict[str, tuple[int, int]]:
        spans: dict[str, tuple[int, int]] = {}
        for batch in self._capture.batches(["device", "addr"]):
            (codes, names), (addrs, has_addr) = text_codes(batch["device"]), to_numpy(batch["addr"])
            rows = np.flatnonzero(has_addr)
            for same in rows_by_key(rows, codes[rows]):
                name, ends = names[codes[same[0]]], (int(addrs[same].min()), int(addrs[same].max()))
                spans[name] = min(ends + spans.get(name, ())), max(ends + spans.get(name, ()))
        return spans
