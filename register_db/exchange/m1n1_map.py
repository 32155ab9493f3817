"""The database as register maps for m1n1's proxy client and tracers (proxyclient/m1n1/utils.py)."""

from collections.abc import Iterator

from register_db.exchange.register_map import MapRegister, Names, Scope, remarks

__all__ = ["render"]

_PREAMBLE = '''
from enum import IntEnum

from m1n1.utils import RegMap, Register8, Register16, Register32, Register64, irange


class _Values(IntEnum):
    """m1n1 reads every field of a word at once, so a value without a name must not be an error."""

    @classmethod
    def _missing_(cls, value):
        member = int.__new__(cls, value)
        member._name_, member._value_ = "?", value
        return member'''


def render(scope: Scope) -> str:
    """A `RegMap` for each space, with a `Register` class for each word that has fields."""
    maps, names = scope.maps(), Names()
    # The first line is ours, and the second too if it exists, so that no text is taken for an encoding declaration.
    lines = ["# Register maps for m1n1.", "#", *(f"# {line}" for line in scope.credits_of(maps)), _PREAMBLE]
    for space, words in maps.items():
        members, body = Names(), []
        for word in words:
            member = members.claim(word.name.replace(".", "_").upper())
            kind = f"Register{8 * word.size}"
            if word.parts:
                lines += _register(names, word, name := names.claim(f"R_{member}"), kind)
                kind = name
            note = f"  # {remarks(word.register)}" if word.register else ""
            body.append(f"    {member} = {_address(word)}, {kind}{note}")
        title = names.claim("".join(part.capitalize() for part in space.split("_")) + "Regs")
        bases = (f"# {name} is at {base:#x}" for name, base in scope.bases(space))
        lines += ["", "", f"# {space}: {scope.about(space)}", *bases, f"class {title}(RegMap):", *body]
    return "\n".join([*lines, ""])


def _address(word: MapRegister) -> str:
    place = word.place
    ranges = [
        f"irange({0 if number else place.addr:#x}, {count}, {step:#x})"
        for number, (count, step) in enumerate(zip(place.count, place.stride, strict=True))
    ]
    return f"({', '.join(ranges)})" if len(ranges) > 1 else ranges[0] if ranges else f"{place.addr:#x}"


def _register(names: Names, word: MapRegister, name: str, base: str) -> Iterator[str]:
    members, body = Names(), []
    for part in word.parts:
        place = part.place
        bits = (
            str(place.lsb) if place.width == 1 and not place.values else f"{place.lsb + place.width - 1}, {place.lsb}"
        )
        if place.values:
            values, enum = Names(), names.claim(f"E_{part.field.name.replace('.', '_').upper()}")
            yield from ("", "", f"class {enum}(_Values):")
            for value, number in place.values.items():
                yield f"    {values.claim(value.upper() if value[0].isalpha() else f'V_{value.upper()}')} = {number}"
            bits += f", {enum}"
        body.append(f"    {members.claim(part.field.name.partition('.')[2].upper())} = {bits}  # {remarks(part)}")
    yield from ("", "", f"class {name}({base}):", *body)
