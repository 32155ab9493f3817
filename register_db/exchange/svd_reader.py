"""A CMSIS-SVD file as flat peripherals: clusters, lists and inheritance are written out, and arrays are kept."""

import math
import operator
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from register_db.exchange.svd_tree import Node, parse_number, read_tree
from register_db.loading.builder import MAX_ELEMENTS

__all__ = ["SvdDevice", "SvdField", "SvdPeripheral", "SvdRegister", "read_svd"]

MAX_REGISTERS = 1_000_000
_ONE_WAY = {"read-only": "read", "write-only": "write", "writeOnce": "write"}


class SvdField(NamedTuple):
    """Some bits of a register."""

    name: str
    description: str
    lsb: int
    width: int
    values: list[tuple[str, int]]
    access: str = ""


@dataclass(frozen=True)
class SvdRegister:
    """A register or an array of them. `size` is in bits."""

    name: str
    description: str
    offset: int
    size: int
    count: tuple[int, ...]
    stride: tuple[int, ...]
    is_alternate: bool
    fields: list[SvdField]
    access: str | None = None
    """`read` or `write`, if it allows only that."""


class SvdPeripheral(NamedTuple):
    """A peripheral at its address. `size` is what its address blocks cover."""

    name: str
    description: str
    base: int
    size: int
    is_alternate: bool
    registers: list[SvdRegister]


class SvdDevice(NamedTuple):
    """A whole file."""

    name: str
    title: str
    file: str
    peripherals: list[SvdPeripheral]


@dataclass(frozen=True)
class _Around:
    """What the clusters around a register add to it."""

    size: int
    access: str
    prefix: str = ""
    offset: int = 0
    count: tuple[int, ...] = ()
    stride: tuple[int, ...] = ()
    is_alternate: bool = False
    clusters: tuple[Node, ...] = ()


def read_svd(path: str | os.PathLike[str]) -> SvdDevice:
    """Read a file. What can't be understood is an error that names the element."""
    device, reader = read_tree(path), _Reader()
    if (unit := device.number("addressUnitBits", 8)) not in (8, 32, 64):  # many files give the bus width here
        raise device.fail(f"addresses count units of {unit} bits; only bytes are supported")
    usual = _Around(device.number("size", 32), device.text("access"))
    peripherals = [each for node in device.children() for each in reader.peripherals(node, usual)]
    if not any(peripheral.registers for peripheral in peripherals):
        raise device.fail("it describes no register")
    name = device.name or os.path.splitext(os.path.basename(device.file))[0]
    title = " ".join(filter(None, (device.text("vendor"), name, device.text("version"))))
    return SvdDevice(name, f"The CMSIS-SVD file of {title}", device.file, peripherals)


class _Reader:
    def __init__(self) -> None:
        self._left = MAX_REGISTERS
        self._fields: dict[Node, list[SvdField]] = {}

    def _spend(self, node: Node, count: int) -> None:
        self._left -= count
        if self._left < 0:
            raise node.fail(f"the file has more than {MAX_REGISTERS:,} registers and fields")

    def peripherals(self, node: Node, usual: _Around) -> Iterator[SvdPeripheral]:
        blocks = [
            [parse_number(b.findtext(tag) or "") or 0 for tag in ("offset", "size")]
            for b in node.elements("addressBlock")
        ]
        extent, is_alternate = max(map(sum, blocks), default=0), node.element.find("alternatePeripheral") is not None
        for name, step in _copies(node):
            self._spend(node, 1)
            around = _Around(node.number("size", usual.size), node.text("access") or usual.access)
            registers = list(self._registers(node, around))
            base = node.number("baseAddress") + step
            ends = (each.offset + sum(map(operator.mul, each.count, each.stride)) + 8 for each in registers)
            if (base + max(extent, *ends, 0)) >> 64:
                raise node.fail("its addresses go past 64 bits")
            yield SvdPeripheral(name, node.text("description"), base, extent, is_alternate, registers)

    def _registers(self, holder: Node, outer: _Around) -> Iterator[SvdRegister]:
        for node in holder.children():
            if node in outer.clusters:
                raise node.fail("it is derived from a cluster that holds it")
            marked = any(node.text(tag) for tag in ("alternateRegister", "alternateGroup", "alternateCluster"))
            around = replace(outer, size=node.number("size", outer.size), is_alternate=outer.is_alternate or marked)
            around = replace(around, access=node.text("access") or outer.access)
            if node.name.endswith("[%s]") and _dim(node) and (stride := node.number("dimIncrement")):
                around = replace(around, count=(*outer.count, _dim(node)), stride=(*outer.stride, stride))
                copies = [(node.name.removesuffix("[%s]"), 0)]
            else:
                copies = _copies(node)
            for name, step in copies:
                name, offset = outer.prefix + name, outer.offset + node.number("addressOffset") + step
                if node.tag == "cluster":
                    self._spend(node, 1)
                    inner = replace(around, prefix=f"{name}_", offset=offset, clusters=(*outer.clusters, node))
                    yield from self._registers(node, inner)
                    continue
                if node not in self._fields:
                    self._fields[node] = [field for child in node.children() for field in _fields(child)]
                if math.prod(around.count) > MAX_ELEMENTS:
                    raise node.fail(f"an array may have {MAX_ELEMENTS} elements, not {math.prod(around.count)}")
                self._spend(node, math.prod(around.count) * (1 + len(self._fields[node])))
                ways = {_ONE_WAY.get(field.access or around.access) for field in self._fields[node]}
                access = _ONE_WAY.get(around.access) or (ways.pop() if len(ways) == 1 else None)
                shape = around.size, around.count, around.stride, around.is_alternate
                yield SvdRegister(name, node.text("description"), offset, *shape, self._fields[node], access)


def _dim(node: Node) -> int:
    dim = node.number("dim", 0)
    if dim > (64 if node.tag == "field" else MAX_ELEMENTS):
        raise node.fail(f"<dim> is too large: {dim}")
    return dim


def _copies(node: Node) -> list[tuple[str, int]]:
    """The name and distance of each element of a list such as `CCR%s`; one, if it is no list."""
    if not node.name:
        raise node.fail("<name> is missing")
    # What is derived from a list under a plain name is a single thing.
    if not _dim(node) or ("%s" not in node.name and node.element.find("dim") is None):
        return [(node.name.replace("[%s]", "").replace("%s", ""), 0)]
    dim, text = _dim(node), node.text("dimIndex")
    if span := re.fullmatch(r"([0-9]{1,9})\s*-\s*([0-9]{1,9})", text):
        indices = [str(number) for number in range(int(span[1]), int(span[2]) + 1)[: dim + 1]]
    elif span := re.fullmatch(r"([A-Za-z])\s*-\s*([A-Za-z])", text):
        indices = [chr(code) for code in range(ord(span[1]), ord(span[2]) + 1)]
    else:
        indices = [index.strip() for index in text.split(",")] if text else [str(number) for number in range(dim)]
    if len(indices) < dim:
        raise node.fail(f"<dim> is {dim}, but <dimIndex> {text!r} has only {len(indices)}")
    pattern, step = node.name.replace("[%s]", "%s") + ("" if "%s" in node.name else "%s"), node.number("dimIncrement")
    return [(pattern.replace("%s", index), number * step) for number, index in enumerate(indices[:dim])]


def _bits(node: Node) -> tuple[int, int]:
    for source in node.lineage:
        if source.element.find("bitRange") is not None:
            match = re.fullmatch(r"\[\s*([0-9]{1,3})\s*(?::\s*([0-9]{1,3})\s*)?\]", node.text("bitRange"))
            if match is None:
                raise node.fail(f"<bitRange> must be [MSB:LSB], not {node.text('bitRange')!r}")
            lsb, msb = sorted((int(match[2] or match[1]), int(match[1])))
        elif source.element.find("lsb") is not None or source.element.find("msb") is not None:
            lsb, msb = sorted((node.number("lsb"), node.number("msb")))
        elif source.element.find("bitOffset") is not None:
            others = (other for other in node.lineage[node.lineage.index(source) + 1 :])
            inherited = 1 if node.text("bitWidth") else next((_bits(other)[1] for other in others), 1)
            return node.number("bitOffset"), node.number("bitWidth", inherited)
        else:
            continue
        return lsb, msb - lsb + 1
    raise node.fail("it has no <bitRange>, <bitOffset> or <lsb>")


def _fields(node: Node) -> Iterator[SvdField]:
    (lsb, width), values = _bits(node), []
    # Where a value has one name when read and another when written, the one for reading comes first.
    for group in sorted(node.children(), key=lambda group: group.text("usage") == "write"):
        for value in group.elements("enumeratedValue"):
            if (number := parse_number(value.findtext("value") or "")) is not None:
                values.append(((value.findtext("name") or "").strip(), number))
    for name, step in _copies(node):
        yield SvdField(name, node.text("description"), lsb + step, width, values, node.text("access"))
