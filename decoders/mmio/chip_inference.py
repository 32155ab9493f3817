"""Which SoC a trace comes from, as far as its addresses and device names settle it."""

import numpy as np

from captures.events import CaptureInfo
from captures.store import Capture
from decoders.mmio.accesses import NAMING_COLUMNS, RawPlace, raw_places
from decoders.mmio.address_map import AddressMap
from register_db import Chip, Database
from register_db.model.chips import UNKNOWN_CHIP

__all__ = ["infer_chip", "why_unknown"]

_GROUPS_SAMPLED = 8
_PLACES_SAMPLED = 2_000
# Without a device name, one address inside a 32 MiB window could be chance.
_REGISTERS_THAT_PROVE = 3
# These trace emulated machines, or only run on x86.
_NOT_OF_APPLE_CHIPS = ("qemu", "renode", "kvm_mmio", "mmiotrace", "demmio")


def why_unknown(info: CaptureInfo) -> str:
    """What to tell a user about a capture whose chip nothing settles."""
    if info.chip:
        return f"the database lacks {info.chip}; give it with --chip"
    is_other = info.source.lower().startswith(_NOT_OF_APPLE_CHIPS)
    return "none is needed for this source" if is_other else "give it with --chip"


def infer_chip(db: Database, capture: Capture, given: Chip) -> tuple[Chip, str] | None:
    """The SoCs that explain the most accesses, among those of `given` if it is a generation, and the reason."""
    socs = db.chips.socs_of(given.name) if given else list(db.chips.socs)
    copies = (copy for device in db.devices.values() for copy in device.instances)
    bases = [(c.base, c.size) for c in copies if c.base is not None and not UNKNOWN_CHIP.within(c.chips)]
    if not socs or not bases or not (places := _sample(capture, bases)):
        return None
    scores = {soc: _score(AddressMap(db, db.chip(soc)), places, bool(given)) for soc in socs}
    best = max(scores.values())
    if not best[0]:
        return None
    chosen = [soc for soc, score in scores.items() if score == best]
    reason = "inferred from its addresses"
    if rivals := [soc for soc, score in scores.items() if score[0] == best[0] and score != best]:
        reason += f"; {', '.join(rivals)} would fit too, with fewer known registers"
    return db.chips.one_of(chosen), reason


def _sample(capture: Capture, bases: list[tuple[int, int]]) -> list[RawPlace]:
    def could_hit(low: int, high: int) -> bool:
        return any(base <= high and low < base + size for base, size in bases)

    groups = [
        group for group in range(capture.group_count) if (span := capture.bounds(group, "addr")) and could_hit(*span)
    ]
    places: dict[RawPlace, None] = {}
    starts, sizes = np.array(sorted(set(bases)), np.uint64).T
    for group in groups[:: max(1, -(-len(groups) // _GROUPS_SAMPLED))]:
        found = [place for place in raw_places(capture.read_group(group, NAMING_COLUMNS))[1] if place[1] is not None]
        # An address below a base wraps round to a huge offset.
        inside = (np.array([place[1] for place in found], np.uint64)[:, None] - starts < sizes).any(axis=1)
        places |= dict.fromkeys(place for place, hit in zip(found, inside, strict=True) if hit)
        if len(places) > _PLACES_SAMPLED:
            break
    return list(places)[:_PLACES_SAMPLED]


def _score(address_map: AddressMap, places: list[RawPlace], generation_known: bool) -> tuple[int, int]:
    """How many places lie in this SoC's devices, and how many of those are known registers."""
    inside = named = 0
    vouched = generation_known
    for region, addr, offset, name in places:
        window = next((w for w in address_map.windows if w.is_of_chip and 0 <= (addr or 0) - w.base < w.size), None)
        if window is None:
            continue
        target = address_map.locate(region, addr, offset, name)
        if region is not None:
            device = address_map.device_named(region)
            family = region.rpartition("/")[2].partition("[")[0].rstrip("0123456789")
            if not (
                device.name in (window.device, target.space) if device else family == window.device.partition("_")[0]
            ):
                continue
            vouched = True
        inside += 1
        named += target.register is not None
    return (inside, named) if vouched or named >= _REGISTERS_THAT_PROVE else (0, 0)
