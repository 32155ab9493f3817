"""The database as CMSIS-SVD 1.3. The schema fixes the order of every element's children."""

import re
from itertools import product
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from register_db.exchange.register_map import MapRegister, Names, Part, Scope, remarks

__all__ = ["render"]


def render(scope: Scope) -> str:
    """A peripheral for each instance of each device, and for the descriptors. Structures come only if asked for."""
    maps = scope.maps(space for space in scope.spaces if scope.is_chosen or space not in scope.db.structures)
    device = Element("device", schemaVersion="1.3")
    _fill(device, name=re.sub(r"\W", "_", scope.chip.name if scope.chip else "devices").upper())
    _fill(device, version=scope.db.revision, description="\n".join(scope.credits_of(maps)))
    _fill(device, addressUnitBits=8, width=64, size=32)
    peripherals, names, first_at_zero = SubElement(device, "peripherals"), Names(), None
    for space, words in maps.items():
        bases = scope.bases(space)
        (name, base), *others = bases or [(space, 0)]
        peripheral, name = SubElement(peripherals, "peripheral"), names.claim(name.upper())
        about = scope.about(space) + ("" if bases else " It has no known base address here, so these are offsets.")
        _fill(peripheral, name=name, description=about.strip(), alternatePeripheral=None if bases else first_at_zero)
        first_at_zero = first_at_zero or (None if bases else name)
        _fill(peripheral, baseAddress=hex(base))
        end = max(word.place.last_addr + word.size for word in words)
        _fill(SubElement(peripheral, "addressBlock"), offset=0, size=hex(end), usage="registers")
        registers, members = SubElement(peripheral, "registers"), Names()
        for word in words:
            _add_word(registers, members, word, space)
        for other, base in others:
            copy = SubElement(peripherals, "peripheral", derivedFrom=name)
            _fill(copy, name=names.claim(other.upper()), baseAddress=hex(base))
    indent(device)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(device, encoding="unicode")}\n'


def _fill(parent: Element, **children: object) -> Element:
    for tag, text in children.items():
        if text not in (None, ""):
            SubElement(parent, tag).text = str(text)
    return parent


def _add_word(registers: Element, names: Names, word: MapRegister, space: str) -> None:
    """A register has one dimension in SVD, so an array's outer dimensions are written out."""
    place, stem = word.place, word.name.removeprefix(f"{space}.").replace(".", "_").upper()
    for outer in product(*map(range, place.count[:-1])):
        register = SubElement(registers, "register")
        name = names.claim(stem + "".join(f"_{index}" for index in outer))
        if place.count:
            _fill(register, dim=place.count[-1], dimIncrement=hex(place.stride[-1]))
            name += "[%s]" if place.stride[-1] == word.size else "_%s"
        offset = place.addr + sum(map(int.__mul__, outer, place.stride))
        _fill(register, name=name, description=word.register and remarks(word.register))
        _fill(register, addressOffset=hex(offset), size=8 * word.size, access=place.access and f"{place.access}-only")
        if word.parts:
            fields, members = SubElement(register, "fields"), Names()
            for part in word.parts:
                _add_field(fields, members, part)


def _add_field(fields: Element, names: Names, part: Part) -> None:
    field, place = SubElement(fields, "field"), part.place
    name = names.claim(part.field.name.partition(".")[2].upper())
    _fill(field, name=name, description=remarks(part), bitOffset=place.lsb, bitWidth=place.width)
    if place.values:
        values = SubElement(field, "enumeratedValues")
        for value, number in place.values.items():
            _fill(SubElement(values, "enumeratedValue"), name=value.upper(), value=number)
