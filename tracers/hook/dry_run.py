"""What the hook finds in the device tree and would follow, told before the boot. It asks nothing of the target."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, cast

from tracers.hook.ane.engine import Engine
from tracers.hook.ane.paths import paths_of
from tracers.hook.discovery import FoundEngine, Plan, span_text
from tracers.hook.memory import RAM_TRACERS
from tracers.hook.settings import Profile, Settings
from tracers.recorder import Recorder

__all__ = ["describe"]


def describe(hv: Any, plan: Plan, settings: Settings, ignored: list[tuple[int, int]]) -> Iterator[str]:
    """The lines about a plan."""
    yield "in the device tree:"
    for name, regions in plan.nodes.items():
        spans = " ".join(span_text(*region[:2]) for region in regions) or "no registers"
        yield f"  {name} ({', '.join(plan.compatible.get(name, ())) or 'no compatible'}): {spans}"
    yield f"would record {'writes' if settings.writes_only else 'reads and writes'}:"
    by_name: dict[str, list[str]] = {}
    for region in plan.regions:
        by_name.setdefault(region.name or "unnamed", []).append(span_text(*region[:2]))
    for name, listed in by_name.items():
        yield f"  {name}: {' '.join(dict.fromkeys(listed))}"
    if not by_name:
        yield "  nothing"
    if plan.shared:
        yield f"would record only power registers in: {' '.join(span_text(*window[:2]) for window in plan.shared)}"
    if ignored:
        yield f"would leave out: {' '.join(span_text(start, start + size) for start, size in ignored)}"
    interrupts = ", ".join(f"{number} ({name})" for number, name in plan.interrupts.items())
    yield f"would record interrupts: {interrupts or 'none'}"
    for found in plan.engines:
        yield from _following(found, plan.profile)
    if plan.engines:
        zones = hv.mmio_maps.overlaps(range(1 << 48))
        ram = sum(len(zone) for zone, tracers in zones if not RAM_TRACERS.isdisjoint(tracers))
        yield f"may read {ram >> 20:,} MiB of the guest's RAM"


def _following(found: FoundEngine, profile: Profile) -> Iterator[str]:
    # Only a handler would use the recorder or read memory, and none is called.
    engine = Engine(found.name, found.base, found.darts, profile, cast(Recorder, None), lambda addr, size: b"")
    if not (paths := paths_of(engine)):
        yield f"would follow no doorbell of {found.name}: the database has none for this chip; --chip tries another's"
        return
    names = {place.addr: name for name, place in reversed(profile.spots.items()) if name.startswith(("tm.", "fw."))}
    yield f"would follow on {found.name}:"
    for path in paths:
        stops = (f"{names[watch.addr - found.base]} ({watch.addr:#x})" for watch in path.watches() if watch.stops)
        yield f"  the {path.name} path, stopping the guest at {', '.join(stops)}"
    if any(engine.memory.watches()):
        yield f"  the page tables of the DARTs at {' '.join(map(hex, found.darts))}"
    else:
        yield "  no page tables, since a DART or its format is unknown; memory would be recorded as unmapped"
