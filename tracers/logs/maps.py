"""The user's word on which device an address range belongs to."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from captures.arrays import Numbers
from captures.errors import InputError
from tracers.logs.account import Account
from tracers.logs.rows import NumberColumn, Rows
from tracers.logs.source import opened

__all__ = ["MappedRange", "apply_maps", "locate", "parse_maps", "warn_of_unused"]

_NUMBER = r"(?:0x)?([0-9a-f]{1,16})"
_TARGET = rf"\s*=\s*(?:0x([0-9a-f]{{1,16}})|([a-z/][^@]*|\d+:[^@]*)(?:@{_NUMBER})?)"
_SPEC = re.compile(rf"{_NUMBER}\s*([-+:])\s*{_NUMBER}{_TARGET}", re.I)
_REGION_SPEC = re.compile(rf"(?!0x)([^=+]*[^=+\s]){_TARGET}", re.I)
# Linux's name for a chip on an I2C bus, such as 2-001a, looks like a range.
_I2C_CHIP = re.compile(r"[0-9]{1,3}-0[0-3][0-9a-f]{2}\s*=")
_VMALLOCINFO = re.compile(rf"\s*{_NUMBER}-{_NUMBER}\s.{{0,300}} phys={_NUMBER} ioremap")
_FORMS = "START+SIZE=TARGET, START-END=TARGET or NAME=TARGET, where TARGET is DEVICE, 0xPHYSICAL or DEVICE@0xPHYSICAL"


class MappedRange(NamedTuple):
    """A range of a log's addresses, with the device that starts there, its physical address, or both."""

    start: int
    size: int
    device: str | None = None
    physical: int | None = None
    region: str | None = None
    """The log's own name for a device, all of whose accesses are meant, in place of a range."""


def parse_maps(given: Iterable[MappedRange | str]) -> list[MappedRange]:
    """Maps in order of address, from values of `--map`: each a range, or a saved /proc/vmallocinfo."""
    maps: set[MappedRange] = set()
    for item in [given] if isinstance(given, str) else given:
        maps.update([item] if isinstance(item, MappedRange) else _parse(os.fspath(item)))
    ordered = sorted(maps, key=lambda found: found.start)
    for found in ordered:
        if not 0 < found.size < 2**64 or max(found.start, found.physical or 0) + found.size > 2**64:
            raise InputError(f"the map at {found.start:#x} is empty or runs past the last 64-bit address")
    for region, count in Counter(found.region for found in ordered).items():
        if region is not None and count > 1:
            raise InputError(f"--map gives {region} more than one target")
    for first, second in pairwise(found for found in ordered if found.region is None):
        if first.start + first.size > second.start:
            raise InputError(f"the maps at {first.start:#x} and {second.start:#x} overlap")
    return ordered


def locate(maps: Sequence[MappedRange], addr: NumberColumn) -> tuple[Numbers, Numbers, Numbers]:
    """The rows whose address is in one of these ordered maps, each one's map, and its offset there."""
    starts = np.array([found.start for found in maps], np.uint64)
    which = np.maximum(np.searchsorted(starts, addr.values, "right") - 1, 0)
    offset = addr.values - starts[which]
    at = np.flatnonzero(addr.valid & (offset < np.array([found.size for found in maps], np.uint64)[which]))
    return at, which[at], offset[at]


def apply_maps(maps: Sequence[MappedRange], rows: Rows, virtual: bool, account: Account) -> None:
    """Give accesses the device, offset and physical address that the maps say."""
    addr, offsets, device = rows.number("addr"), rows.number("offset"), rows.text("device")
    unmapped = addr.valid & rows.text("kind").among("read", "write")
    only_offset = offsets.valid & ~addr.valid
    regions = [(found, device.among(found.region)) for found in maps if found.region is not None]
    for found, inside in regions:
        only_offset &= ~inside
        if inside.any():
            account.used_maps.add(found)
        if found.device is not None:
            device.put(inside, found.device)
        if found.physical is not None:
            addr.put(placed := inside & offsets.valid, offsets.values[placed] + np.uint64(found.physical))
    if maps := [found for found in maps if found.region is None]:
        places = NumberColumn(np.where(only_offset, offsets.values, addr.values), addr.valid | only_offset)
        at, which, offset = locate(maps, places)
        account.used_maps.update(maps[index] for index in np.flatnonzero(np.bincount(which)).tolist())
        if len(np.unique(device.codes[at[only_offset[at]]])) > 1:
            account.warn("a --map range took in the offsets of several devices; to map one, give NAME=TARGET")
        unmapped[at] = False
        codes = np.array([-1 if found.device is None else device.code(found.device) for found in maps])[which]
        named = codes >= 0
        device.codes[at[named]] = codes[named]
        offsets.put(at[named], offset[named])
        moved = np.array([found.physical is not None for found in maps])[which]
        addr.put(at[moved], (np.array([found.physical or 0 for found in maps], np.uint64)[which] + offset)[moved])
        if virtual:
            addr.valid[at[~moved]] = False
    if virtual and unmapped.any() and not any("are virtual" in warning for warning in account.warnings):
        first = int(unmapped.argmax())
        account.warn(
            f"some addresses are virtual, such as {int(addr.values[first]):#x} on line {rows.line[first]}, and differ "
            "between boots; import with --map START+SIZE=DEVICE@0xPHYSICAL, or --map and a saved /proc/vmallocinfo"
        )


def warn_of_unused(maps: Sequence[MappedRange], account: Account) -> None:
    """Say if maps did nothing. Most of a vmallocinfo's ranges are of other drivers, so ranges count as one."""
    for found in maps:
        if found.region is not None and found not in account.used_maps:
            account.warn(f"--map names {found.region}, and the log has no such device")
    ranges = {found for found in maps if found.region is None}
    if ranges and not ranges & account.used_maps:
        account.warn("no access is in a range that --map gives")


def _parse(text: str) -> list[MappedRange]:
    if not _I2C_CHIP.match(text.strip()) and (match := _SPEC.fullmatch(text.strip())):
        start, extent, physical = int(match[1], 16), int(match[3], 16), match[4] or match[6]
        if match[2] != "-" and not re.search(r"[+:]\s*0x", text, re.I):
            raise InputError(f"--map {text}: write the size in hexadecimal, with 0x")
        size = extent - start if match[2] == "-" else extent
        return [MappedRange(start, size, match[5] and match[5].strip(), int(physical, 16) if physical else None)]
    if not os.path.exists(text):
        if match := _REGION_SPEC.fullmatch(text.strip()):
            physical = match[2] or match[4]
            return [MappedRange(0, 1, match[3] and match[3].strip(), int(physical, 16) if physical else None, match[1])]
        raise InputError(f"--map takes {_FORMS}, or a saved /proc/vmallocinfo; not {text!r}")
    with opened(text) as source:
        lines = (line for chunk in source.chunks() for line in chunk.lines())
        found = [[int(number, 16) for number in match.groups()] for match in map(_VMALLOCINFO.match, lines) if match]
    # With kptr_restrict or pointer hashing, the addresses are zeros or 32-bit hashes.
    if not found or any(start < 2**32 for start, _, _ in found):
        raise InputError("has no ioremap lines with real addresses; save it as root, with kernel.kptr_restrict=1", text)
    return [MappedRange(start, end - start, None, physical) for start, end, physical in found]
