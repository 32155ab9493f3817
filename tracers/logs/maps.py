"""The user's word on which device an address range belongs to."""

import os
import re
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from captures.arrays import Numbers
from captures.errors import InputError
from tracers.logs.account import Account
from tracers.logs.rows import Rows
from tracers.logs.source import opened

__all__ = ["MappedRange", "apply_maps", "locate", "parse_maps"]

_NUMBER = r"(?:0x)?([0-9a-f]{1,16})"
_SPEC = re.compile(
    rf"{_NUMBER}\s*([-+:])\s*{_NUMBER}\s*=\s*(?:0x([0-9a-f]{{1,16}})|([a-z/][^@]*|\d+:[^@]*)(?:@{_NUMBER})?)", re.I
)
_VMALLOCINFO = re.compile(rf"\s*{_NUMBER}-{_NUMBER}\s.{{0,300}} phys={_NUMBER} ioremap")
_FORMS = "START+SIZE=TARGET or START-END=TARGET, where TARGET is DEVICE, 0xPHYSICAL or DEVICE@0xPHYSICAL"


class MappedRange(NamedTuple):
    """A range of a log's addresses, with the device that starts there, its physical address, or both."""

    start: int
    size: int
    device: str | None = None
    physical: int | None = None


def parse_maps(given: Iterable[MappedRange | str]) -> list[MappedRange]:
    """Maps in order of address, from values of `--map`: each a range, or a saved /proc/vmallocinfo."""
    maps: set[MappedRange] = set()
    for item in [given] if isinstance(given, str) else given:
        maps.update([item] if isinstance(item, MappedRange) else _parse(os.fspath(item)))
    ordered = sorted(maps, key=lambda found: found.start)
    for found in ordered:
        if not 0 < found.size < 2**64 or max(found.start, found.physical or 0) + found.size > 2**64:
            raise InputError(f"the map at {found.start:#x} is empty or runs past the last 64-bit address")
    for first, second in pairwise(ordered):
        if first.start + first.size > second.start:
            raise InputError(f"the maps at {first.start:#x} and {second.start:#x} overlap")
    return ordered


def locate(maps: Sequence[MappedRange], rows: Rows) -> tuple[Numbers, Numbers, Numbers]:
    """The rows whose address is in one of these ordered maps, each one's map, and its offset there."""
    addr = rows.number("addr")
    starts = np.array([found.start for found in maps], np.uint64)
    which = np.maximum(np.searchsorted(starts, addr.values, "right") - 1, 0)
    offset = addr.values - starts[which]
    at = np.flatnonzero(addr.valid & (offset < np.array([found.size for found in maps], np.uint64)[which]))
    return at, which[at], offset[at]


def apply_maps(maps: Sequence[MappedRange], rows: Rows, virtual: bool, account: Account) -> None:
    """Give accesses the device, offset and physical address that the maps say."""
    addr = rows.number("addr")
    unmapped = addr.valid & rows.text("kind").among("read", "write")
    if maps:
        at, which, offset = locate(maps, rows)
        unmapped[at] = False
        device = rows.text("device")
        codes = np.array([-1 if found.device is None else device.code(found.device) for found in maps])[which]
        named = codes >= 0
        device.codes[at[named]] = codes[named]
        rows.number("offset").put(at[named], offset[named])
        moved = np.array([found.physical is not None for found in maps])[which]
        addr.put(at[moved], (np.array([found.physical or 0 for found in maps], np.uint64)[which] + offset)[moved])
        if virtual:
            addr.valid[at[~moved]] = False
    if virtual and unmapped.any() and not any("--map" in warning for warning in account.warnings):
        first = int(unmapped.argmax())
        account.warn(
            f"some addresses are virtual, such as {int(addr.values[first]):#x} on line {rows.line[first]}, and differ "
            "between boots; import with --map START+SIZE=DEVICE@0xPHYSICAL, or --map and a saved /proc/vmallocinfo"
        )


def _parse(text: str) -> list[MappedRange]:
    if match := _SPEC.fullmatch(text.strip()):
        start, extent, physical = int(match[1], 16), int(match[3], 16), match[4] or match[6]
        if match[2] != "-" and not re.search(r"[+:]\s*0x", text, re.I):
            raise InputError(f"--map {text}: write the size in hexadecimal, with 0x")
        size = extent - start if match[2] == "-" else extent
        return [MappedRange(start, size, match[5] and match[5].strip(), int(physical, 16) if physical else None)]
    if not os.path.exists(text):
        raise InputError(f"--map takes {_FORMS}, or a saved /proc/vmallocinfo; not {text!r}")
    with opened(text) as source:
        lines = (line for chunk in source.chunks() for line in chunk.lines())
        found = [[int(number, 16) for number in match.groups()] for match in map(_VMALLOCINFO.match, lines) if match]
    # With kptr_restrict or pointer hashing, the addresses are zeros or 32-bit hashes.
    if not found or any(start < 2**32 for start, _, _ in found):
        raise InputError("has no ioremap lines with real addresses; save it as root, with kernel.kptr_restrict=1", text)
    return [MappedRange(start, end - start, None, physical) for start, end, physical in found]
