"""The database as a C header of macros."""

import re
from collections.abc import Iterator

from register_db.exchange.register_map import Names, Part, Scope, remarks

__all__ = ["render"]

_ENDINGS = ("_ADDR", "_COUNT", "_SHIFT", "_WIDTH", "_MASK", "_SCALE", "_BIAS", "_GET")


def render(scope: Scope) -> str:
    """Each field's address, shift, width, mask and values, and each device's base addresses."""
    maps = scope.maps()
    guard = re.sub(r"\W+", "_", "_".join(("MMIO", scope.chip.name, *(maps if scope.is_chosen else ()), "H")).upper())
    names = Names([guard])
    lines = [*map(_comment, scope.credits_of(maps)), "", f"#ifndef {guard}", f"#define {guard}"]
    for space, words in maps.items():
        lines += ["", _comment(f"==== {space}: {scope.about(space)} ====")]
        lines += [f"#define {names.claim(f'{name.upper()}_BASE')} {base:#x}ull" for name, base in scope.bases(space)]
        for word in words:
            if word.register and all(part.field.name != word.name for part in word.parts):
                name = names.claim(_macro(word.register), _ENDINGS[:2])
                lines += ["", _comment(remarks(word.register)), *_address(name, word.register)]
            for part in word.parts:
                lines += ["", _comment(remarks(part)), *_field(names, part, word.size)]
    return "\n".join([*lines, "", "#endif", ""])


def _comment(text: str) -> str:
    """Nothing in it may end the comment, start another, or be a trigraph."""
    return "/* " + re.sub(r"\*(?=/)|/(?=\*)|\?(?=\?)", r"\g<0> ", text) + " */"


def _macro(part: Part) -> str:
    return part.field.name.replace(".", "_").upper()


def _number(value: int, is_long: bool = False) -> str:
    return f"{value:#x}{'ull' if is_long or value >> 32 else 'u'}"


def _address(name: str, part: Part) -> Iterator[str]:
    place = part.place
    if not place.count:
        yield f"#define {name}_ADDR {_number(place.addr)}"
        return
    indices = [f"i{number}" for number in range(len(place.count))]
    steps = "".join(f" + ({index}) * {_number(step)}" for index, step in zip(indices, place.stride, strict=True))
    yield f"#define {name}_ADDR({', '.join(indices)}) ({_number(place.addr)}{steps})"
    yield f"#define {name}_COUNT {place.count[0]}"


def _field(names: Names, part: Part, size: int) -> Iterator[str]:
    name, place = names.claim(_macro(part), _ENDINGS), part.place
    yield from _address(name, part)
    yield f"#define {name}_SHIFT {place.lsb}"
    yield f"#define {name}_WIDTH {place.width}"
    yield f"#define {name}_MASK {_number(place.mask, size == 8)}"
    yield f"#define {name}_GET(word) (((word) & {name}_MASK) >> {name}_SHIFT)"
    if place.scale != 1:
        yield f"#define {name}_SCALE {place.scale}"
    if place.bias:
        yield f"#define {name}_BIAS ({place.bias})"
    for value, number in place.values.items():
        yield f"#define {names.claim(f'{name}_{value.upper()}')} {_number(number)}"
