"""Which devices a run has, and which ranges were mapped and never touched."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from decoders.mmio.pci import Function

__all__ = ["function_facts", "untouched_maps"]


def function_facts(
    functions: Sequence[Function], regions: Collection[str], details: Sequence[Mapping[str, Any]]
) -> list[dict[str, Any]]:
    """PCI functions as JSON holds them. `regions` are the log's own names for all that was accessed."""
    maps = Counter(each["device"] for one in details for each in one.get("pci", {}).get("maps", ()))
    return [
        {
            "slot": function.slot,
            "id": function.id,
            "class": None if function.class_code is None else f"{function.class_code:06x}",
            "driver": function.driver,
            "bars": [
                {
                    "name": bar.name,
                    "space": "io" if bar.is_io else "memory",
                    "bases": bar.bases,
                    "size": bar.size,
                    "device": bar.device,
                    "regions": list(bar.regions),
                    "maps": maps[bar.device],
                    "touched": bool(bar.regions) or bar.device in regions,
                }
                for bar in function.bars
            ],
        }
        for function in functions
    ]


def untouched_maps(details: Mapping[str, Any], regions: Collection[str]) -> Iterator[tuple[int, int]]:
    """The address and size of each of a log's `MAP` lines whose device has no access."""
    for each in details.get("pci", {}).get("maps", ()):
        if each["device"] not in regions:
            yield each["addr"], each["size"]
