"""The elements of a CMSIS-SVD file, with `derivedFrom` followed and numbers read."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from typing import Any

from lxml import etree

from captures.text import decode_text
from register_db.errors import DatabaseError

__all__ = ["Node", "parse_number", "read_tree"]

MAX_SVD_BYTES = 128 << 20

_MAX_DEPTH = 32
_HOLDS = {
    "device": ("peripherals/peripheral",),
    "peripheral": ("registers/*",),
    "cluster": ("*",),
    "register": ("fields/field",),
    "field": ("enumeratedValues",),
    "enumeratedValues": (),
}
_NUMBER = re.compile(
    r"\+?(?:0x([0-9a-f]{1,32})|(?:#|0b)([01]{1,128})|([0-9]{1,40}))([kmgt]?)", re.IGNORECASE | re.ASCII
)


def parse_number(text: str) -> int | None:
    """Such as `12`, `0x1F`, `#101` or `4k`."""
    if not (match := _NUMBER.fullmatch(text.strip())):
        return None
    number = int(match[1], 16) if match[1] else int(match[2], 2) if match[2] else int(match[3])
    return number << 10 * " kmgt".index(match[4].lower() or " ")


class Node:
    """The device, or a peripheral, cluster, register, field or list of values."""

    def __init__(self, element: Any, parent: Node | None, file: str) -> None:
        self.element, self.tag, self.file = element, element.tag, file
        self.name = (element.findtext("name") or "").strip()
        self.path: tuple[str, ...] = (*parent.path, self.name) if parent else ()
        self._index: dict[tuple[str, str], list[Node]] = parent._index if parent else {}
        self._index.setdefault((self.tag, self.name), []).append(self)
        if len(self.path) > _MAX_DEPTH:
            raise self.fail(f"clusters are nested more than {_MAX_DEPTH} deep")
        inside = (child for path in _HOLDS[self.tag] for child in element.iterfind(path))
        allowed = ("register", "cluster") if self.tag in ("peripheral", "cluster") else _HOLDS
        self._own = [Node(child, self, file) for child in inside if child.tag in allowed]

    def fail(self, cause: str) -> DatabaseError:
        """An error that names this element and its file."""
        return DatabaseError(cause, self.file, f"{self.tag} {'.'.join(filter(None, self.path))}".strip())

    @cached_property
    def lineage(self) -> list[Node]:
        """Itself, what it is derived from, and so on."""
        nodes = [self]
        while wanted := nodes[-1].element.get("derivedFrom", "").strip():
            base = nodes[-1]._nearest(tuple(wanted.split(".")))
            if base is None or base in nodes:
                raise nodes[-1].fail(
                    f"it is derived from {wanted!r}, which {'leads back to it' if base else 'is not there'}"
                )
            nodes.append(base)
        return nodes

    def _nearest(self, tail: tuple[str, ...]) -> Node | None:
        alike = [node for node in self._index.get((self.tag, tail[-1]), ()) if node is not self]
        # A path may go through a derived peripheral, which doesn't hold the element itself.
        exact = [node for node in alike if node.path[-len(tail) :] == tail]
        exact = exact or [node for node in alike if len(tail) > 1 and node.path[1 - len(tail) :] == tail[1:]]
        return max(exact, key=lambda node: sum(takewhile(bool, map(str.__eq__, node.path, self.path))), default=None)

    def elements(self, tag: str) -> list[Any]:
        """Its child elements of one kind, or else those that it inherits."""
        return next((found for node in self.lineage if (found := node.element.findall(tag))), [])

    def text(self, tag: str) -> str:
        """A child element's text, or nothing."""
        return next(((element.text or "").strip() for element in self.elements(tag)), "")

    def number(self, tag: str, default: int | None = None) -> int:
        """A child element's number; required unless it has a default."""
        text = self.text(tag)
        number = parse_number(text) if text else default
        if number is None or number >> 64:
            raise self.fail(
                f"<{tag}> must be a number of up to 64 bits, not {text!r}" if text else f"<{tag}> is missing"
            )
        return number

    def children(self) -> Iterator[Node]:
        """What it holds, then what it inherits under other names."""
        seen: set[str] = set()
        for node in self.lineage:
            yield from (child for child in node._own if child.name not in seen)
            seen.update(child.name for child in node._own)


def read_tree(path: str | os.PathLike[str]) -> Node:
    """The device of an SVD file."""
    file = os.fspath(path)
    if not os.path.isfile(file):
        raise DatabaseError("no such file", file)
    if os.path.getsize(file) > MAX_SVD_BYTES:
        raise DatabaseError(f"is larger than {MAX_SVD_BYTES >> 20} MiB", file)
    raw = Path(file).read_bytes()
    try:
        try:
            root = _parse(raw)
        except etree.XMLSyntaxError:  # vendors' files often declare one encoding and are in another
            root = _parse(decode_text(raw).lstrip().encode(), "utf-8")
    except etree.XMLSyntaxError as error:
        raise DatabaseError(f"not valid XML: {error.msg}", file) from None
    if (doctype := root.getroottree().docinfo.internalDTD) is not None and doctype.entities():
        raise DatabaseError("not valid XML: it defines entities, which SVD files don't use", file)
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
    if root.tag != "device":
        raise DatabaseError(f"not CMSIS-SVD: its outermost element is <{root.tag}>, not <device>", file)
    return Node(root, None, file)


def _parse(raw: bytes, encoding: str | None = None) -> Any:
    parser = etree.XMLParser(encoding=encoding, resolve_entities=False, remove_comments=True, remove_pis=True)
    return etree.fromstring(raw, parser)
