"""Where a running guest's regions start, as far as its accesses so far show."""

from collections.abc import Sequence

from decoders.mmio.pci import Bus, Mapping, find_bars
from decoders.mmio.regions import Regions

__all__ = ["LiveRegions"]

_PAGE_BITS = 12


class LiveRegions(Regions):
    """Gives a device that has no size in the database the offsets that it will have when the capture is read."""

    def __init__(self) -> None:
        self._bus = Bus()
        self._pages: set[tuple[str, int]] = set()
        self._spans = {}

    def configure(self, region: str, is_write: bool, addr: int, width: int, value: int) -> None:
        """Follow an access to PCI configuration space."""
        self._bus.configure(region, is_write, addr, width, value)
        self._pages.clear()

    def see(self, region: str, addr: int) -> bool:
        """Follow any other access. Says whether a region's start may have changed."""
        if (page := (region, addr >> _PAGE_BITS)) in self._pages:
            return False
        self._pages.add(page)
        self._bus.place(region, addr)
        ends = (addr, *self._spans.get(region, ()))
        self._spans[region] = min(ends), max(ends)
        return True

    def bars_of(self, region: str) -> Sequence[Mapping]:
        """The BARs that a region lies in, named by their ids, since more regions may yet turn up in them."""
        functions = self._bus.functions()
        for function in functions:
            for bar in function.bars:
                bar.device = f"{function.id or function.slot}:{bar.name}"
        return [bar for bar in find_bars(functions) if region in bar.regions]
