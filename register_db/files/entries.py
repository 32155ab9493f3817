"""TOML files as entries whose values are checked as they are taken."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from captures.text import decode_text
from register_db.errors import DatabaseError, did_you_mean
from register_db.files import cache

__all__ = [
    "FORMAT_VERSION",
    "IN_BLOCKS",
    "Entry",
    "check_format",
    "entries_in",
    "parse_entries",
    "parse_toml",
    "text_digest",
    "toml_source",
]

FORMAT_VERSION = 1
IN_BLOCKS = ("register", "field")
"""The kinds of entry whose names are `block.name`."""

_LONG_FILE = 1500
_ONE_PART = ("source", "generation", "soc", "device", "structure", "queue", "block", "applies", "naming")
_SNAKE_CASE = re.compile(r"[a-z][a-z0-9_]*")
_TYPE_NAMES = {
    int: "an integer",
    str: "a string",
    bool: "true or false",
    list: "a list",
    dict: "a table",
    float: "a number",
}


@dataclass(frozen=True)
class Entry:
    """One table of a file, such as `[field.common.in_width]`, or one of its places."""

    kind: str
    name: str
    table: Mapping[str, Any]
    file: str
    labelled_by: str | None = None

    def fail(self, cause: str) -> DatabaseError:
        """An error that names this entry and its file."""
        return DatabaseError(cause, self.file, f"{self.kind} {self.name}".strip())

    def allow(self, keys: Collection[str]) -> None:
        """Refuse any other key, since a misspelt one would be ignored in silence."""
        for key in self.table:
            if key not in keys:
                raise self.fail(f"unknown key {key!r}{did_you_mean(key, keys)}")

    def get(self, key: str, *types: type, default: Any = None) -> Any:
        """An optional value of one of the types."""
        value = self.table.get(key)
        if value is None:
            return default
        if type(value) not in types:
            raise self.fail(f"{key} must be {' or '.join(_TYPE_NAMES[kind] for kind in types)}, not {value!r}")
        return value

    def need(self, key: str, *types: type) -> Any:
        """A required value of one of the types."""
        if key not in self.table:
            raise self.fail(f"{key} is missing")
        return self.get(key, *types)

    def number(self, key: str, least: int = 0, default: int | None = None) -> int:
        """An integer that fits in 64 bits; required unless it has a default."""
        value: int = self.need(key, int) if default is None else self.get(key, int, default=default)
        if not least <= value < 1 << 64:
            raise self.fail(f"{key} must be from {least} to 2**64 - 1, not {value:#x}")
        return value

    def choice(self, key: str, choices: Collection[str], default: str | None = None) -> str:
        """One of a few words; required unless it has a default."""
        value: str = self.need(key, str) if default is None else self.get(key, str, default=default)
        if value not in choices:
            raise self.fail(f"{key} must be one of {', '.join(choices)}, not {value!r}")
        return value

    def items(self, key: str, kind: type) -> tuple[Any, ...]:
        """A list of one type. A lone value counts as a list of one."""
        value = self.table.get(key, [])
        values = value if type(value) is list else [value]
        if any(type(item) is not kind for item in values):
            raise self.fail(f"each item of {key} must be {_TYPE_NAMES[kind]}, not {value!r}")
        return tuple(values)

    def places(self, shared: dict[str, Any] | None = None) -> list[Entry]:
        """The lines of its `at` list, each with the `shared` keys that it doesn't give itself."""
        tables = ((shared or {}) | table for table in self.items("at", dict))
        return [Entry(self.kind, self.name, table, self.file, self.labelled_by) for table in tables]


def toml_source(raw: bytes, file: str) -> str:
    """Decode a file as editors save it: UTF-8, or UTF-16 with a BOM, with any line ends."""
    try:
        text = decode_text(raw, "strict")
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise DatabaseError(
            f"byte {raw[error.start]:#x} is not valid UTF-8; save the file as UTF-8", file, f"line {line}"
        ) from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def check_format(top: Entry, newest: int) -> None:
    """Refuse a file from a later release."""
    if (version := top.get("format", int, default=newest)) > newest:
        raise top.fail(
            f"database format {version} is newer than format {newest}, which this release reads; upgrade mmio-workbench"
        )


def text_digest(text: str) -> str:
    """A key for the cache."""
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()


def parse_toml(text: str, file: str) -> dict[str, Any]:
    """A file's tables. A long file is parsed once and then read from the cache."""
    key = text_digest(text) if len(text) > _LONG_FILE else None
    if key and isinstance(tables := cache.recall("tables", key), dict):
        return tables
    import tomllib

    try:
        tables = tomllib.loads(text)
    except (RecursionError, ValueError) as error:
        if marker := re.search(r"^<{7} ", text, re.MULTILINE):
            line = text.count("\n", 0, marker.start()) + 1
            raise DatabaseError("a git merge conflict is not resolved", file, f"line {line}") from None
        raise DatabaseError(f"not valid TOML: {error}", file) from None
    if key:
        cache.keep("tables", key, tables, most=4000)
    return tables


def parse_entries(text: str, file: str) -> list[Entry]:
    """Split a file into its entries."""
    return entries_in(parse_toml(text, file), file)


def entries_in(tables: Mapping[str, Any], file: str) -> list[Entry]:
    """The entries in a file's tables."""
    top = Entry("", "", tables, file)
    check_format(top, FORMAT_VERSION)
    top.allow(("format", "labelled_by", *_ONE_PART, *IN_BLOCKS))
    labelled_by = top.get("labelled_by", str)
    return [
        Entry(kind, name, table, file, labelled_by)
        for kind in (*_ONE_PART, *IN_BLOCKS)
        for name, table in _tables(top.get(kind, dict, default={}), kind, file, 2 if kind in IN_BLOCKS else 1)
    ]


def _tables(tables: dict[str, Any], kind: str, file: str, parts: int, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for part, table in tables.items():
        name = prefix + part
        if not isinstance(table, dict):
            form = "block.name" if kind in IN_BLOCKS else "name"
            raise DatabaseError(f"expected a table [{kind}.{form}], not the value {table!r}", file, f"{kind} {name}")
        if kind != "source" and not _SNAKE_CASE.fullmatch(part):
            raise DatabaseError("a name must be in lower snake case, starting with a letter", file, f"{kind} {name}")
        if parts == 1:
            yield name, table
        else:
            yield from _tables(table, kind, file, parts - 1, f"{name}.")
