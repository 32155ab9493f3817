"""The checks that span entries: ranges, duplicate names and overlaps."""

import math
import re
from collections.abc import Collection, Iterable, Iterator
from itertools import combinations

from register_db.errors import DatabaseError
from register_db.loading import verdicts
from register_db.loading.builder import Builder
from register_db.loading.namings import read_namings
from register_db.loading.partitions import Partition
from register_db.loading.queue_checks import queue_faults
from register_db.model.definitions import DESCRIPTOR_SPACES, HEADER, Field, Place

__all__ = ["OverlapError", "find_faults", "malformed"]

_FULL_NAME = re.compile(r"[a-z][a-z0-9_]*\.[a-z][a-z0-9_]*")
_VALUE_NAME = re.compile(r"[a-z0-9_]*[a-z][a-z0-9_]*")
_FIXED_WIDTHS = {"flag": 1, "fp16": 16, "fp32": 32}


class OverlapError(DatabaseError):
    """Two names for the same bits."""

    sides: tuple[tuple[Field, Place], ...] = ()


def malformed(built: Builder) -> list[DatabaseError]:
    """The faults of the entries that were left out."""
    return [*built.faults, *(fault for partition in _unproven(built) for fault in built.faults_of(partition))]


def find_faults(built: Builder, newest: Collection[str] = ()) -> list[DatabaseError]:
    """Every fault among the entries that are well formed. An overlap is blamed on the `newest` names."""
    faults, passed = [], []
    for partition in _unproven(built):
        faults += (found := list(_partition_faults(built, partition, newest)))
        passed += [] if found or built.faults_of(partition) else [partition.key]
    spaces = {*built.structures, *(queue.space for queue in built.queues.values())}
    reached = sorted({built.partitions[name].key for name, block in built.blocks.items() if block.space in spaces})
    devices = built.tables("device")
    for key, check in (
        (built.key_of(devices), _device_faults),
        (built.key_of(devices, built.tables("queue"), built.tables("structure"), reached), queue_faults),
        (built.key_of(list(built.devices), list(built.structures), built.tables("naming")), _naming_faults),
    ):
        if key not in verdicts.sound_parts():
            faults += (found := list(check(built)))
            passed += [] if found else [key]
    verdicts.keep_sound_parts(passed)
    return faults


def _naming_faults(built: Builder) -> Iterator[DatabaseError]:
    yield from read_namings(built)[1]


def _unproven(built: Builder) -> list[Partition]:
    sound = set(verdicts.sound_parts())
    return [partition for partition in dict.fromkeys(built.partitions.values()) if partition.key not in sound]


def _partition_faults(built: Builder, partition: Partition, newest: Collection[str]) -> Iterator[DatabaseError]:
    for kind in ("register", "field"):
        entries = built.named(kind, partition)
        for field in entries.values():
            for place in field.places:
                if cause := _place_fault(built, field, place):
                    yield DatabaseError(cause, place.file, f"{kind} {field.name}")
            live = [place for place in field.places if place.status != "rejected"]
            for first, second in combinations(live, 2):
                if shared := first.chips & second.chips:
                    yield DatabaseError(
                        f"two places on {built.chips.describe(shared)}", second.file, f"{kind} {field.name}"
                    )
        yield from _alias_faults(kind, entries.values())
        yield from _overlaps(built, kind, sorted(entries.values(), key=lambda field: field.name in newest))


def _place_fault(built: Builder, field: Field, place: Place) -> str | None:
    in_descriptor = field.space in DESCRIPTOR_SPACES
    limit = 32 if in_descriptor else 64
    if place.lsb + place.width > limit:
        return f"bits {place.bits} don't fit a word of {limit} bits"
    if in_descriptor and any(number % 4 for number in (place.addr, *place.stride)):
        return f"address {place.addr:#x} and any stride must be multiples of 4"
    if place.status == "rejected":
        return None
    return _reading_fault(field, place) or _range_fault(built, field, place)


def _reading_fault(field: Field, place: Place) -> str | None:
    if place.type != field.type and {place.type, field.type} != {"fp16", "fp32"}:
        return f"a place of a field of type {field.type} can't be {place.type}: only fp16 and fp32 may mix"
    if _FIXED_WIDTHS.get(place.type, place.width) != place.width:
        return f"type {place.type} takes {_FIXED_WIDTHS[place.type]} bits, but {place.bits} is {place.width}"
    if not 0 < place.scale < math.inf:
        return f"scale must be a positive number, not {place.scale}"
    if (place.scale, place.bias) != (1, 0):
        if place.type in ("enum", *_FIXED_WIDTHS):
            return f"type {place.type} can't have a scale or a bias"
        limit = 64 if place.type == "address" and place.bias >= 0 else 63
        if ((1 << place.width) - 1 + abs(place.bias)) * place.scale >= 1 << limit:
            return f"scale {place.scale} and bias {place.bias} take its {place.width} bits past 64"
    if place.values and place.type != "enum":
        return f"it has values, so its type must be enum, not {place.type}"
    for name, number in place.values.items():
        if not _VALUE_NAME.fullmatch(name):
            return f"value name {name!r} must be in lower snake case, with a letter in it"
        if type(number) is not int or not 0 <= number < 1 << place.width:
            return f"value {name} = {number!r} doesn't fit bits {place.bits}"
    if len(set(place.values.values())) < len(place.values):
        return "two of its values have the same number"
    if isinstance(place.default, str) and place.default not in place.values:
        return f"default {place.default!r} is not one of its values"
    return None


def _range_fault(built: Builder, field: Field, place: Place) -> str | None:
    bounds = [
        (f"block {field.block}", span.addr, span.size)
        for span in built.blocks[field.block].spans
        if span.chips & place.chips
    ]
    if device := built.devices.get(field.space):
        bounds.append((f"device {device.name}", 0, max([device.size, *(copy.size for copy in device.instances)])))
    elif (structure := built.structures.get(field.space)) and structure.size is not None:
        bounds.append((f"structure {structure.name}", 0, structure.size))
    elif field.space == HEADER:
        # An extended header has one more word.
        generations = (built.chips.generations[name] for name in place.chips if name in built.chips.generations)
        bounds += [(f"the {g.name} header", 0, 4 * g.header_words + 4) for g in generations if g.header_words]
    for what, start, size in bounds:
        for addr in (place.addr, place.last_addr):
            if not start <= addr < start + size:
                return f"address {addr:#x} is outside {what} ({start:#x} to {start + size - 1:#x})"
    return None


def _alias_faults(kind: str, fields: Iterable[Field]) -> Iterator[DatabaseError]:
    owners = {field.name: field for field in fields}
    for field in list(owners.values()):
        for alias in field.aliases:
            if not _FULL_NAME.fullmatch(alias):
                yield DatabaseError(
                    f"alias {alias!r} must be block.name in snake case", field.file, f"{kind} {field.name}"
                )
            elif alias in owners:
                other = owners[alias]
                cause = f"duplicate name: alias {alias} is taken by {other.name} in {other.file}"
                yield DatabaseError(cause, field.file, f"{kind} {field.name}")
            owners.setdefault(alias, field)


def _overlaps(built: Builder, kind: str, fields: Iterable[Field]) -> Iterator[DatabaseError]:
    # Bits are filed by aligned 8-byte word, so that a 64-bit field meets the 32-bit one in its upper half.
    taken: dict[tuple[str, int], list[tuple[int, Field, Place]]] = {}
    for field in fields:
        for place in field.places:
            if place.status == "rejected":
                continue
            clash = None
            for _, addr in place.elements():
                bits, word = place.mask << 8 * (addr & 7), addr >> 3
                while bits:
                    holders = taken.setdefault((field.space, word), [])
                    for held, other, its_place in holders:
                        if held & bits and _meet(place, its_place):
                            clash = clash or (addr, other, its_place)
                    holders.append((bits & (1 << 64) - 1, field, place))
                    bits, word = bits >> 64, word + 1
            if clash:
                addr, other, its_place = clash
                chips = built.chips.describe(its_place.chips & place.chips)
                cause = (
                    f"bits {place.bits} of {addr:#x} overlap {other.name} (bits {its_place.bits}, in {its_place.file})"
                )
                fault = OverlapError(f"{cause} on {chips}", place.file, f"{kind} {field.name}")
                fault.sides = (field, place), (other, its_place)
                yield fault


def _meet(one: Place, other: Place) -> bool:
    """Whether one access on one chip can reach both."""
    return not one.chips.isdisjoint(other.chips) and {one.access, other.access} != {"read", "write"}


def _device_faults(built: Builder) -> Iterator[DatabaseError]:
    copies = [
        (device, copy) for device in built.devices.values() for copy in device.instances if copy.status != "rejected"
    ]
    for device, copy in copies:
        if (parent := built.devices.get(copy.within or "")) is None:
            continue
        if any(outer.within for outer in parent.instances):
            yield DatabaseError(f"{parent.name} is itself within a device", device.file, f"device {device.name}")
        elif copy.offset + copy.size > max([parent.size, *(outer.size for outer in parent.instances)]):
            yield DatabaseError(f"{copy.name} ends outside {parent.name}", device.file, f"device {device.name}")
    for (_, first), (device, second) in combinations(copies, 2):
        shared = first.chips & second.chips
        if not shared or first.within != second.within:
            continue
        (low, low_end), (high, high_end) = sorted((at := c.base or c.offset, at + c.size) for c in (first, second))
        nested = (low == high) != (high_end == low_end) if low == high or high_end == low_end else high_end < low_end
        if first.name == second.name or (high < low_end and not nested):
            cause = f"instance {second.name} clashes with {first.name} on {built.chips.describe(shared)}"
            yield DatabaseError(cause, device.file, f"device {device.name}")
