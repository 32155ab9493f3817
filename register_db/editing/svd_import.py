"""The peripherals of an SVD file as devices, blocks, registers and fields.

A bit has one name here, or one for reads and one for writes, where SVD allows several. The first is kept, and each
other is reported.
"""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from register_db.editing.draft import Draft, file_text
from register_db.editing.findings import Outcome
from register_db.editing.word_address import snake_case
from register_db.errors import DatabaseError
from register_db.exchange.register_map import Names, one_line
from register_db.exchange.svd_reader import SvdDevice, SvdField, SvdPeripheral, SvdRegister
from register_db.model.chips import ChipSet
from register_db.model.definitions import DESCRIPTOR_SPACES, Place

__all__ = ["add_device"]

_MOST_WARNINGS = 10
_PLACEHOLDER = re.compile(r"(reserved|rsvd|unused)_?[0-9_]*")

Tables = dict[str, dict[str, Any]]


@dataclass
class _Group:
    """Peripherals whose registers lie among each other's, and so must be one device."""

    members: list[SvdPeripheral]
    start: int
    end: int
    addresses: list[int]

    def must_join(self, other: _Group) -> bool:
        if self.end <= other.start or other.end <= self.start:
            return False
        inner, outer = sorted((self, other), key=lambda group: group.end - group.start)
        is_inside = outer.start < inner.start and inner.end <= outer.end
        return not is_inside or bisect_left(outer.addresses, inner.start - 7) != bisect_left(outer.addresses, inner.end)


class _Holder(NamedTuple):
    """A register that has taken a byte, with its table."""

    label: str
    access: str | None
    table: dict[str, Any]


def _size(register: SvdRegister) -> int:
    """In bytes; 0 for one that is too wide."""
    return next((size for size in (1, 2, 4, 8) if 8 * size >= register.size), 0)


def _offsets(register: SvdRegister) -> Iterator[int]:
    place = Place(frozenset(), register.offset, 0, 1, "", register.count, register.stride)
    return (addr for _, addr in place.elements())


def _groups(peripherals: list[SvdPeripheral]) -> list[_Group]:
    groups: list[_Group] = []
    for peripheral in sorted(peripherals, key=lambda peripheral: peripheral.is_alternate):
        extents = [(peripheral.base + at, _size(each)) for each in peripheral.registers for at in _offsets(each)]
        end = max((addr + (size or 8) for addr, size in extents), default=peripheral.base + peripheral.size)
        group = _Group([peripheral], peripheral.base, end, sorted(addr for addr, _ in extents))
        while extents and (other := next((other for other in groups if group.must_join(other)), None)):
            groups.remove(other)
            start, end = min(group.start, other.start), max(group.end, other.end)
            group = _Group(other.members + group.members, start, end, sorted(other.addresses + group.addresses))
        groups += [group] if extents else []
    for group in groups:
        # An address block names the words after the last register too, as far as the next device.
        declared = max(member.base + member.size for member in group.members)
        others = [other for other in groups if other is not group]
        edges = [edge for other in others for edge in (other.start, other.end - 1)]
        for other in others:
            edges += other.addresses[bisect_left(other.addresses, group.end) :][:1]
        group.end = max(group.end, min([declared, *(edge for edge in edges if edge >= group.end - 1)]))
    return groups


def add_device(draft: Draft, device: SvdDevice, chip: str | None, prefix: str) -> Outcome:
    """Add a file's peripherals to a draft, one file a device."""
    db, stem = draft.db, snake_case(f"{prefix}_{device.name}", "device")
    source, left_out = f"svd_{stem}", list[str]()
    if source in db.sources:
        raise DatabaseError(f"{device.name} is imported already; undo that, or give --prefix and --chip", device.file)
    top: Tables = {f"source.{source}": {"title": one_line(device.title), "basis": "documentation"}}
    if chip and not db.chips.find_or_unknown(chip):
        top[f"soc.{snake_case(chip, 'chip')}"] = {"names": [chip]}
        draft.warnings.append(f"started chip {snake_case(chip, 'chip')}")
    taken = {*DESCRIPTOR_SPACES, *db.devices, *db.structures, *db.blocks}
    names, totals = Names(taken), {"device": 0, "register": 0, "field": 0}
    for group in _groups(device.peripherals):
        wanted = [snake_case(f"{prefix}_{member.name}", "device") for member in group.members]
        blocks = [names.claim(f"{stem[:24]}_{name[:48]}" if name in taken else name) for name in wanted]
        chips = _free_chips(draft, device, group, chip)
        tables = _device_tables(group, blocks, chips, source, left_out)
        draft.add_file(f"imported/{stem}/{blocks[0]}", file_text(tables))
        for kind in totals:
            totals[kind] += sum(header.startswith(f"{kind}.") for header in tables)
    notes = "".join(f"# {one_line(line)}\n" for line in left_out)
    file = draft.add_file(f"imported/{stem}/_source", file_text(top) + (notes and f"\n# Left out:\n{notes}"))
    draft.warnings += [f"left out {line}" for line in left_out[:_MOST_WARNINGS]]
    if len(left_out) > _MOST_WARNINGS:
        draft.warnings.append(f"left out {len(left_out):,} in all; {file} lists them")
    counts = ", ".join(f"{count:,} {kind}{'s' * (count != 1)}" for kind, count in totals.items())
    return Outcome(f"{device.name}: {counts}", chips=chip or "")


def _free_chips(draft: Draft, device: SvdDevice, group: _Group, chip: str | None) -> str | None:
    """The `chips` value for a device: those asked for, less any on which a known device has its addresses."""
    chips, known = draft.db.chips, draft.db.chips.find_or_unknown(chip or "")
    wanted: ChipSet = chips.select(known.name) if known else known.keys if chip else chips.everywhere
    free = wanted
    for copy in (copy for other in draft.db.devices.values() for copy in other.instances):
        if copy.base is not None and copy.base < group.end and group.start < copy.base + copy.size:
            free -= copy.chips
        if not free:
            raise DatabaseError(
                f"{group.members[0].name} at {group.start:#x} lies where {copy.name} is; "
                "import it into another folder, or import each file with its own --chip",
                device.file,
            )
    if free != wanted:
        draft.warnings.append(f"{group.members[0].name} gives way to a known device on {chips.describe(wanted - free)}")
    return (
        snake_case(chip, "chip") if chip and not known else None if free == chips.everywhere else chips.describe(free)
    )


def _device_tables(group: _Group, blocks: list[str], chips: str | None, source: str, left_out: list[str]) -> Tables:
    first, credit = group.members[0], {"sources": [source]}
    instance = ({"chips": chips} if chips else {}) | {"base": group.start, "status": "reported"}
    regions = [m.name for m in group.members if m.base == group.start and m.name.lower() != blocks[0]]
    about = {"description": one_line(first.description) or None, "size": group.end - group.start}
    tables: Tables = {f"device.{blocks[0]}": about | {"regions": regions or None} | credit | {"at": [instance]}}
    holders: dict[int, list[_Holder]] = {}
    for block, member in zip(blocks, group.members, strict=True):
        tables[f"block.{block}"] = {"space": blocks[0], "description": one_line(member.description) or None}
        names = Names()
        for register in sorted(member.registers, key=lambda register: register.is_alternate):
            size, shift, label = _size(register), member.base - group.start, f"{member.name}.{register.name}"
            if _PLACEHOLDER.fullmatch(register.name.lower()):
                continue
            covered = [shift + at + byte for at in _offsets(register) for byte in range(size)]
            sharers = [holder for byte in covered for holder in holders.get(byte, ())]
            if holder := next((h for h in sharers if {h.access, register.access} != {"read", "write"}), None):
                left_out.append(f"register {label}, which shares its address with {holder.label}")
                if f"{label}." not in (said := holder.table["description"] or ""):
                    holder.table["description"] = f"{said} Also {one_line(label)}.".strip()
            elif not size or len(set(covered)) < len(covered):
                left_out.append(f"register {label}, whose {register.size} bits don't fit a word or its array's step")
            else:
                name = f"{block}.{names.claim(snake_case(register.name, 'register'))}"
                fields = dict(_field_tables(names, name, register, label, credit, left_out))
                table = _register_table(register, shift, bool(fields), credit)
                tables |= {f"register.{name}": table} | fields
                own = _Holder(label, register.access, table)
                # A register that has its address to itself names every access, even one that it doesn't allow.
                for each in (*sharers, own) if sharers else ():
                    each.table["at"][0]["access"] = each.access
                for byte in covered:
                    holders.setdefault(byte, []).append(own)
    return tables


def _register_table(register: SvdRegister, shift: int, has_fields: bool, credit: dict[str, Any]) -> dict[str, Any]:
    line: dict[str, Any] = {"addr": register.offset + shift} | (
        {} if _size(register) == 4 else {"width": _size(register)}
    )
    if register.count:
        line |= {"count": register.count, "stride": register.stride}
    about = {"description": one_line(register.description) or None, "type": None if has_fields else "unsigned"}
    return about | credit | {"at": [line | {"status": "reported"}]}


def _field_tables(
    names: Names, name: str, register: SvdRegister, label: str, credit: dict[str, Any], left_out: list[str]
) -> Iterator[tuple[str, dict[str, Any]]]:
    (block, _, stem), used = name.partition("."), 0
    for field in register.fields:
        if _PLACEHOLDER.fullmatch(field.name.lower()):
            continue
        fits = field.width > 0 and field.lsb + field.width <= 8 * _size(register)
        place = Place(frozenset(), 0, field.lsb, field.width, "")
        if not fits or used & place.mask:
            cause = "overlap another field" if fits else "don't fit the register"
            left_out.append(f"field {label}.{field.name}, whose bits {place.bits} {cause}")
            continue
        used |= place.mask
        values = _values(field)
        kind = "enum" if values else "flag" if field.width == 1 else None
        about = {"description": one_line(field.description) or None, "type": kind, "values": values or None}
        line = {"register": name, "bits": place.bits, "status": "reported"}
        own = snake_case(f"x_{field.name}", "x").removeprefix("x")
        yield f"field.{block}.{names.claim(stem + own)}", about | credit | {"at": [line]}


def _values(field: SvdField) -> dict[str, int]:
    """A value whose name is only a number, or that has a name already, is left as it is."""
    names, values = Names(), dict[int, str]()
    for text, number in field.values:
        name = snake_case(f"x_{text}", "x")[2:]
        is_name = re.search("[a-z]", name) and not re.fullmatch("0x[0-9a-f]+|0b[01]+", name)
        if is_name and number not in values and not number >> field.width and not _PLACEHOLDER.fullmatch(name):
            values[number] = names.claim(name)
    return {name: number for number, name in values.items()}
