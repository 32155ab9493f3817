"""What to record, from the device tree that m1n1 holds."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any, NamedTuple

from tracers.hook.settings import Profile, Settings

__all__ = ["FoundEngine", "Plan", "Region", "soc_of", "span_text"]

_BUS = "/arm-io"
_ENGINE = re.compile(r"ane\d*")
_POWER_DOMAIN = re.compile(r"ANE\d*([_-].*)?")
_WORD = 4
_PAGE = 0x4000


class Region(NamedTuple):
    """Addresses to record. Offsets count from `base`; a region without a name has none."""

    start: int
    stop: int
    name: str | None
    base: int


class FoundEngine(NamedTuple):
    """An engine's registers, its DARTs and its own interrupts."""

    name: str
    base: int
    darts: list[int]
    interrupts: list[int]


def _node(tree: Any, path: str) -> Any:
    try:
        return tree[path]
    except KeyError:
        return None


def soc_of(tree: Any) -> str | None:
    """The SoC's name, such as `t8103`."""
    chip_id = getattr(_node(tree, "/chosen"), "chip_id", None)
    return f"t{chip_id:04x}" if isinstance(chip_id, int) else None


def span_text(start: int, stop: int) -> str:
    """Addresses as `--range` takes them."""
    return f"{start:#x}+{stop - start:#x}"


def _regions_of(node: Any) -> list[Region]:
    regions = []
    listed = getattr(node, "reg", None)
    for index in range(len(listed) if isinstance(listed, list) else 0):
        try:
            start, size = map(int, node.get_reg(index))
        except (AttributeError, TypeError):
            continue
        if size:
            regions.append(Region(start, start + size, f"{node.name}[{index}]", start))
    return regions


@dataclass
class Plan:
    """The regions, interrupts and engines that the settings ask for and the tree has."""

    tree: Any
    profile: Profile
    notice: Callable[[str], None]
    regions: list[Region] = field(default_factory=list)
    """Where they overlap, the later one gives the name."""
    interrupts: dict[int, str] = field(default_factory=dict)
    engines: list[FoundEngine] = field(default_factory=list)
    nodes: dict[str, list[Region]] = field(default_factory=dict)
    """All the ranges that the tree gives each recorded node."""
    compatible: dict[str, list[str]] = field(default_factory=dict)
    """What the tree says that each recorded node is."""
    shared: list[Region] = field(default_factory=list)
    """The engines' windows on what the whole system uses. Of those, only power registers are recorded."""

    def add(self, settings: Settings) -> None:
        """Add what the settings ask for. What the tree lacks is skipped with a notice."""
        self.regions += [Region(start, start + size, None, start) for start, size in settings.ranges]
        engines = [node for node in _node(self.tree, _BUS) or () if _ENGINE.fullmatch(node.name)]
        chosen = engines if not settings.devices and not settings.ranges else []
        if chosen is engines and not engines:
            self.notice(f"the device tree has no Neural Engine under {_BUS}{self._like('ane')}")
        for name in settings.devices:
            path = name if name.startswith("/") else f"{_BUS}/{name}"
            node = _node(self.tree, path)
            if node is None and path == f"{_BUS}/ane" and engines:
                chosen += engines
            elif node is None:
                self.notice(f"the device tree has no node {path}; skipped{self._like(path)}")
            elif any(node is engine for engine in engines):
                chosen.append(node)
            else:
                self.regions += self._registers(node)
                self._interrupts(node)
        unique = {node.name: node for node in chosen}
        for node in unique.values():
            self._engine(node)
        if unique:
            self._power([region for node in unique.values() for region in _regions_of(node)], settings.chip)

    def _like(self, path: str) -> str:
        names = [node.name for node in _node(self.tree, _BUS) or ()]
        close = get_close_matches(path.rpartition("/")[2], names, cutoff=0.5)
        return f" (it has {', '.join(close)})" if close else ""

    def _registers(self, node: Any) -> list[Region]:
        regions = self.nodes[node.name] = _regions_of(node)
        if isinstance(kinds := getattr(node, "compatible", None), (list, str)):
            self.compatible[node.name] = [kinds] if isinstance(kinds, str) else list(map(str, kinds))
        if not regions:
            self.notice(f"{node.name} has no registers in the device tree; they are skipped")
        return regions

    def _interrupts(self, node: Any) -> list[int]:
        numbers = getattr(node, "interrupts", None)
        parent = getattr(node, "interrupt_parent", None)
        controller = getattr(_node(self.tree, f"{_BUS}/aic"), "AAPL,phandle", None)
        if not isinstance(numbers, (list, tuple)) or not numbers:
            self.notice(f"{node.name} has no interrupts in the device tree; they are skipped")
            return []
        if parent is not None and controller is not None and parent != controller:
            self.notice(f"the interrupts of {node.name} don't go straight to the interrupt controller; skipped")
            return []
        self.interrupts.update(dict.fromkeys(map(int, numbers), node.name))
        return list(map(int, numbers))

    def _engine(self, node: Any) -> None:
        listed = self._registers(node)
        interrupts = self._interrupts(node)
        if not listed:
            return
        size = self.profile.sizes.get("ane") or max(region.stop - region.start for region in listed)
        own = next((region for region in listed if region.stop - region.start == size), listed[0])
        self.regions.append(own._replace(name=node.name))
        # A single page is its own, as the power gates of t602x are. The other ranges are windows on the power manager
        # and the CPU clusters.
        for region in listed:
            if not own.start <= region.start < own.stop:
                (self.regions if region.stop - region.start == _PAGE else self.shared).append(region)
        dart = _node(self.tree, f"{_BUS}/dart-{node.name}")
        darts = [own.base + offset for offset in self.profile.inner.get("dart", [])]
        if dart is None:
            self.notice(f"the device tree has no node {_BUS}/dart-{node.name}; its interrupts are skipped")
        else:
            self._interrupts(dart)
            ranges = self._registers(dart)
            self.regions += [region for region in ranges if not own.start <= region.start < own.stop]
            filters = [own.base + offset for offset in self.profile.inner.get("dapf", [])]
            darts = [region.start for region in ranges if region.start not in filters] or darts
        self.engines.append(FoundEngine(node.name, own.base, darts, interrupts))

    def _power(self, windows: list[Region], borrowed_chip: str | None) -> None:
        manager = _node(self.tree, f"{_BUS}/pmgr")
        addresses = set(self.profile.power)
        if borrowed_chip is not None:  # its addresses may be anything here
            addresses = {addr for addr in addresses if any(start <= addr < stop for start, stop, *_ in windows)}
        try:
            domains = [domain for domain in manager.devices if _POWER_DOMAIN.fullmatch(domain.name)]
            addresses |= {int(self.tree.pmgr_dev_get_addr(domain)) for domain in domains if not domain.flags.no_ps}
        except (AttributeError, KeyError, IndexError, TypeError):
            self.notice("the device tree doesn't list the power domains; only those in the database are recorded")
        around = _regions_of(manager) + windows
        for addr in sorted(addresses):
            window = next((region for region in around if region.start <= addr < region.stop), Region(0, 0, None, 0))
            self.regions.append(window._replace(start=addr, stop=addr + _WORD))
