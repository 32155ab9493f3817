"""The symbol table of an `.hwx`: tensors as stabs, and the names of addresses."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from construct import Array, Default, Int8ul, Int32ul, Int64ul, Padding, Struct

from decoders.ane.container import Tensor, text_of

__all__ = ["SYMBOL", "Symbols", "build_symbols", "parse_symbols"]

SYMBOL = Struct("name" / Int32ul, "type" / Int8ul, Padding(3), "value" / Default(Int64ul, 0))

_ADDRESS_SYMBOL, _GLOBAL_SYMBOL, _TYPE_SYMBOL = 0x0F, 0x20, 0x80
_LONGEST_NAME = 4096
_AXIS = re.compile(r"ar\d+;0;(\d{1,18});\d+=s(\d{1,18})([a-z]):")
_TENSOR = re.compile(rf"(.*):t\d+=((?:{_AXIS.pattern})+)(\d+)")
_TYPE = re.compile(r"(\w+):t(\d+)=")


class Symbols(NamedTuple):
    """What a symbol table says."""

    tensors: list[Tensor]
    addresses: list[tuple[int, str]]


def parse_symbols(table: bytes, strings: bytes) -> Symbols:
    """Read the entries of a symbol table."""
    types: dict[str, str] = {}
    found = Symbols([], [])
    for symbol in Array(len(table) // SYMBOL.sizeof(), SYMBOL).parse(table):
        text = text_of(strings[symbol.name : symbol.name + _LONGEST_NAME])
        if symbol.type == _TYPE_SYMBOL and (match := _TYPE.match(text)):
            types[match[2]] = match[1]
        elif match := _TENSOR.fullmatch(text):
            sizes, strides, axes = zip(*_AXIS.findall(match[2]), strict=True)
            shape, steps = tuple(map(int, sizes)), tuple(map(int, strides))
            found.tensors.append(Tensor(match[1], shape, steps, "".join(axes), types.get(match[6])))
        elif symbol.value:
            found.addresses.append((symbol.value, text))
    return found


def build_symbols(tensors: Sequence[Tensor], addresses: Mapping[int, str]) -> tuple[bytes, bytes]:
    """A symbol table and its strings."""
    types = {name: number for number, name in enumerate(dict.fromkeys(t.type or "void" for t in tensors), 1)}
    entries = [(_TYPE_SYMBOL, f"{name}:t{number}=", 0) for name, number in types.items()]
    entries += [(_ADDRESS_SYMBOL, name, addr) for addr, name in addresses.items()]
    for tensor in tensors:
        axes = "".join(map("ar1;0;{};0=s{}{}:".format, tensor.shape, tensor.strides, tensor.axes))
        entries.append((_GLOBAL_SYMBOL, f"{tensor.name}:t0={axes}{types[tensor.type or 'void']}", 0))
    symbols, strings = b"", b"\0"
    for kind, text, value in entries:
        symbols += SYMBOL.build({"name": len(strings), "type": kind, "value": value})
        strings += text.encode() + b"\0"
    return symbols, strings
