"""What a file holds, known without reading its fields: an imported chip has tens of thousands."""

from collections.abc import Iterator
from functools import cached_property, lru_cache
from typing import Any

from register_db.files import cache
from register_db.files.entries import IN_BLOCKS, Entry, entries_in, parse_entries, parse_toml, text_digest

__all__ = ["Outline", "block_of", "outline_of"]

_LONG_FILE = 1500


def block_of(name: str) -> str:
    """The first half of `block.name`."""
    return name.partition(".")[0]


class Outline:
    """A file's entries. Its fields and registers are read when first asked for."""

    def __init__(self, text: str, file: str) -> None:
        self.file = file
        self.digest = text_digest(text)
        self._text = text
        is_long = len(text) > _LONG_FILE
        if not (stored := is_long and cache.recall("outlines", self.digest)):
            tables = parse_toml(text, file)
            self.members = [entry for entry in entries_in(tables, file) if entry.kind in IN_BLOCKS]
            stored = {key: value for key, value in tables.items() if key not in IN_BLOCKS}, _links(self.members)
            if is_long:
                cache.keep("outlines", self.digest, stored, most=4000)
        self.heads = entries_in(stored[0], file)
        """Every entry but the fields and registers."""
        self.links: dict[str, list[str]] = stored[1]
        """Each block that it has members of, with the other blocks that those speak of."""

    @cached_property
    def members(self) -> list[Entry]:
        """Its fields and registers."""
        return [entry for entry in parse_entries(self._text, self.file) if entry.kind in IN_BLOCKS]


outline_of = lru_cache(maxsize=4096)(Outline)


def _links(members: list[Entry]) -> dict[str, list[str]]:
    links: dict[str, set[str]] = {}
    for entry in members:
        links.setdefault(block_of(entry.name), set()).update(map(block_of, _names_in(entry)))
    return {block: sorted(others - {block}) for block, others in links.items()}


def _names_in(entry: Entry) -> Iterator[str]:
    """Its old names and its registers. What is malformed is passed over here, and reported when it is built."""
    registers = (line.get("register") for line in _listed(entry.table.get("at")) if isinstance(line, dict))
    names = (entry.table.get("renames"), *_listed(entry.table.get("aliases")), *registers)
    return (name for name in names if isinstance(name, str))


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
