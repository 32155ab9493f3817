"""Pairing devices that two runs know by different names or at different addresses."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from captures.arrays import Mask, Numbers, factorize, rows_by_key
from captures.errors import InputError
from decoders.mmio.accesses import NAMING_COLUMNS, Locator
from decoders.mmio.address_map import AddressMap, Target
from register_db.errors import did_you_mean
from register_db.model.definitions import Device
from workbench.analysis.diffing.places import Places
from workbench.core.run import RunData

__all__ = ["has_lone_devices", "pair_devices"]

_LOCATION = re.compile(r"(?:[0-9a-f]{4}:)?[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]|(?<=@)(?:0x)?[0-9a-f]+\b")
_PAGE = 0x1000


class _Seen(NamedTuple):
    """A device as one run shows it."""

    name: str
    region: str | None
    base: int
    """The page of its lowest address, if its registers are known by address alone; otherwise 0."""
    registers: frozenset[object]
    is_declared: bool


class _Renamed(AddressMap):
    """Reads some devices as others: `pairs` has each as it is, and as it is to be."""

    def __init__(self, own: AddressMap, pairs: Sequence[tuple[_Seen, _Seen]]) -> None:
        super().__init__(own.db, own.chip, own.regions)
        self._own, self._pairs = own, {old.name: (old, new) for old, new in pairs}

    def _region(self, region: str) -> str:
        pair = self._pairs.get(self._own.instance_named(region))
        return pair[1].name if pair else region

    def device_named(self, region: str) -> Device | None:
        return super().device_named(self._region(region))

    def instance_named(self, region: str) -> str:
        return super().instance_named(self._region(region))

    def locate(self, region: str | None, addr: int | None, offset: int | None, name: str | None = None) -> Target:
        return self._own.locate(*self._moved(region, addr, offset, name), name)

    def room(self, region: str | None, addr: int | None, offset: int | None) -> int:
        return min(self._own.room(region, addr, offset), self._own.room(*self._moved(region, addr, offset, None)))

    def _moved(
        self, region: str | None, addr: int | None, offset: int | None, name: str | None
    ) -> tuple[str | None, int | None, int | None]:
        target = self._own.locate(region, addr, offset, name)
        window = None if addr is None else self._own.window_at(addr, region)
        if (pair := self._pairs.get(window.name if window else target.device)) is None:
            return region, addr, offset
        old, new = pair
        within = addr - window.base if window and addr is not None else target.offset
        if within is not None and new.base:
            return new.region, within - old.base + new.base, None
        return new.name, None, None if within is None else within - old.base


def has_lone_devices(places: Places, used: Sequence[Mask]) -> bool:
    """Whether the first run and another each have a device with no register in common with the other run.

    `used` marks each run's places.
    """

    def devices(chosen: Mask) -> set[str]:
        codes = np.flatnonzero(np.bincount(places.codes[chosen])).tolist()
        return {
            places.shared[code].device for code in codes if places.shared[code].targets or places.shared[code].queue
        }

    return any(all(devices(own) - devices(used[0] & other) for own in (used[0], other)) for other in used[1:])


def _accesses(run: RunData) -> dict[str, list[tuple[str | None, Target, Numbers]]]:
    """For each device, its targets with their regions in the log and their offsets."""
    found: dict[str, list[tuple[str | None, Target, Numbers]]] = {}
    for batch in () if run.is_program else run.capture.batches(NAMING_COLUMNS):
        codes, targets, offsets = run.locate.pooled(batch)
        rows = np.flatnonzero(codes >= 0)
        for same in rows_by_key(rows, codes[rows]):
            target, region, addr = (
                targets[codes[same[0]]],
                batch["device"][same[0]].as_py(),
                batch["addr"][same[0]].as_py(),
            )
            window = None if addr is None else run.locate.address_map.window_at(addr, region)
            entry = region, target, factorize(offsets[same])[1]
            found.setdefault(window.name if window else target.device, []).append(entry)
    return found


def _devices(run: RunData) -> dict[str, _Seen]:
    address_map, devices = run.locate.address_map, {}
    for name, seen in _accesses(run).items():
        lowest = (int(offsets.min()) for _, target, offsets in seen if target.label.startswith(f"{name}@"))
        base = min(lowest, default=0) // _PAGE * _PAGE
        registers: set[object] = set()
        for _, target, offsets in seen:
            is_placed = target.is_pooled or target.offset is not None
            registers.update((offsets - np.uint64(base)).tolist() if is_placed else [target.label])
        devices[name] = _Seen(name, seen[0][0], base, frozenset(registers), seen[0][1].layout is not None)
    others = (address_map.instance_named(region) for region in run.distinct_texts("device"))
    return {name: _Seen(name, name, 0, frozenset(), False) for name in others} | devices


def _likeness(a: _Seen, b: _Seen) -> float:
    return len(a.registers & b.registers) / max(1, len(a.registers | b.registers))


def _shares_half(a: _Seen, b: _Seen) -> bool:
    return 2 * len(a.registers & b.registers) >= min(len(a.registers), len(b.registers)) > 0


def _plain_pairs(in_a: Sequence[_Seen], in_b: Sequence[_Seen]) -> Iterator[tuple[_Seen, _Seen]]:
    """Devices whose names differ only in where they are, and that are more like each other than like any other."""
    alike = [
        (a, b)
        for a in in_a
        for b in in_b
        if _LOCATION.sub("@", a.region or "") == _LOCATION.sub("@", b.region or "")
        and _shares_half(a, b)
        and not (a.is_declared and b.is_declared)
    ]
    for a, b in alike:
        if all(_likeness(x, y) < _likeness(a, b) for x, y in alike if (x is a) != (y is b)):
            yield a, b


def _given_pairs(in_a: dict[str, _Seen], in_b: dict[str, _Seen], name_a: str, name_b: str) -> list[tuple[_Seen, _Seen]]:
    """A name may also be the log's, or a PCI address, which stands for each of the card's regions."""
    sides = [
        {
            text[len(name) :]: seen
            for seen in devices.values()
            for text in (seen.name, seen.region or "")
            if text == name or text.startswith(f"{name}:")
        }
        for devices, name in ((in_a, name_a), (in_b, name_b))
    ]
    return [(a, sides[1][rest]) for rest, a in sides[0].items() if rest in sides[1]]


def _is_lone(seen: _Seen, others: dict[str, _Seen]) -> bool:
    other = others.get(seen.name)
    if other is None or not seen.base:
        return other is None
    addresses = [{r + each.base for r in each.registers if isinstance(r, int)} for each in (seen, other)]
    return not addresses[0] & addresses[1]


def _called(seen: _Seen) -> str:
    return f"{seen.name} at {seen.base:#x}" if seen.base else seen.name


def pair_devices(runs: Sequence[RunData], given: Sequence[tuple[str, str]]) -> tuple[list[RunData], list[str]]:
    """The runs, with one name for each device that they share; and notices of what was paired, or might be."""
    devices, notices = [_devices(run) for run in runs], []
    renames: list[list[tuple[_Seen, _Seen]]] = [[] for _ in runs]
    for number, side in zip(range(1, len(runs)), ("B", "the baseline"), strict=False):
        in_a, in_b = devices[0], devices[number]
        pairs = []
        for name_a, name_b in given if number == 1 else ():
            found = _given_pairs(in_a, in_b, name_a, name_b)
            if not found and _given_pairs(in_a, in_b, name_a, name_a):  # as some runs of a matrix will
                notices.append(f"B has no {name_b}, so {name_a} is compared with its own {name_a}.")
            elif not found:
                run, name, known = (runs[1], name_b, in_b) if name_a in in_a else (runs[0], name_a, in_a)
                raise InputError(
                    f"no device {name!r} to pair{did_you_mean(name, known)}; it has {', '.join(known)}", run.name
                )
            pairs += found
        lone = [
            [seen for seen in own.values() if _is_lone(seen, other) and not any(seen is pair[n] for pair in pairs)]
            for n, (own, other) in enumerate(((in_a, in_b), (in_b, in_a)))
        ]
        pairs += _plain_pairs(*lone)
        for a, b in pairs:
            notices.append(f"{_called(a)} in A and {_called(b)} in {side} are compared as one device.")
            if b.is_declared and not a.is_declared and number == 1:
                renames[0].append((a, b))
                renames[-1] += [(a, b)] * (len(runs) > 2)
            else:
                renames[number].append((b, a))
        left = [[seen for seen in lone[n] if not any(seen is pair[n] for pair in pairs)] for n in (0, 1)]
        if number == 1 and (hints := [(a, b) for a in left[0] for b in left[1] if _shares_half(a, b)]):
            a, b = max(hints, key=lambda pair: _likeness(*pair))
            notices.append(
                f"Only A has {a.name} and only B has {b.name}. If they are one: --same-device {a.name}={b.name}"
            )
    return [_renamed(run, pairs) if pairs else run for run, pairs in zip(runs, renames, strict=True)], notices


def _renamed(run: RunData, pairs: Sequence[tuple[_Seen, _Seen]]) -> RunData:
    copy = run.with_chip(run.chip)
    copy.locate = Locator(_Renamed(run.locate.address_map, pairs))
    return copy
