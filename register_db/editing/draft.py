"""A folder's files in memory, changed an entry at a time without disturbing the text around it."""

import os
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from functools import reduce
from itertools import count
from operator import getitem
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import AoT, Array

from register_db.errors import DatabaseError
from register_db.files import selection
from register_db.files.entries import FORMAT_VERSION, Entry
from register_db.files.store import Texts
from register_db.files.toml_text import table_text, value_text
from register_db.loading.checks import find_faults
from register_db.loading.database import Database
from register_db.loading.folders import assemble, settled

__all__ = ["Draft", "EntryText", "file_text"]


def file_text(tables: Mapping[str, Mapping[str, Any]]) -> str:
    """A new file that holds these tables, by header."""
    return "\n".join([f"format = {FORMAT_VERSION}\n", *(table_text(*table) for table in tables.items())])


class EntryText:
    """One entry's table in its file."""

    def __init__(self, table: Any) -> None:
        self._table = table

    def set(self, key: str, value: Any) -> None:
        """Give a key a value."""
        self._table[key] = tomlkit.value(value_text(value, key))

    def set_line(self, position: int, line: Mapping[str, Any]) -> None:
        """Replace a line of `at`, keeping a comment beside it."""
        lines = self._lines()
        if isinstance(lines, AoT):
            for key in [key for key in lines[position] if key not in line]:
                del lines[position][key]
            for key, value in line.items():
                if lines[position].get(key) != value:
                    lines[position][key] = tomlkit.value(value_text(value, key))
        else:
            lines[position] = tomlkit.value(value_text(line))

    def remove_line(self, position: int) -> None:
        """Remove a line of `at`."""
        del self._lines()[position]

    def add_line(self, line: Mapping[str, Any]) -> None:
        """Add a line to `at`."""
        lines = self._lines()
        if isinstance(lines, AoT):
            lines.append(tomlkit.table())
            self.set_line(len(lines) - 1, line)
        elif (len(lines) and "\n" in lines.as_string()) or ("#" in lines.as_string() and not len(lines)):
            lines.append(tomlkit.value(value_text(line)))
        else:
            items = [*(item.as_string() for item in lines), value_text(line)]
            self._table["at"] = tomlkit.value("[\n" + "".join(f"  {item},\n" for item in items) + "]")

    def _lines(self) -> Any:
        if not isinstance(self._table.get("at"), Array | AoT):
            self.set("at", [self._table["at"].unwrap()] if "at" in self._table else [])
        return self._table["at"]


class Draft:
    """The files that an edit works on, and the database that they made before it."""

    def __init__(self, folder: Path, shipped: Texts, own: Texts) -> None:
        self.folder = folder
        self._in_place = selection.is_shipped(folder)
        self.shipped = shipped
        self.before = shipped if self._in_place else own
        self.texts = dict(self.before)
        self.warnings: list[str] = []
        self.db = self.result()
        root = selection.SHIPPED if self._in_place else folder
        self._names = {os.path.join(root, name): name for name in self.texts}

    def result(self) -> Database:
        """The database as the files now stand, with all its faults."""
        return assemble(self.folder, *self._layers())

    def loaded(self, revision: str | None = None) -> Database:
        """The database as `load` will give it."""
        return settled(self.folder, *self._layers(), revision)

    def _layers(self) -> tuple[Texts, Texts]:
        return (dict(self.texts), {}) if self._in_place else (self.shipped, dict(self.texts))

    def new_faults(self, names: Collection[str] = ()) -> list[DatabaseError]:
        """The faults that an edit of `names` has brought. Older ones may stay, or no clash could be put right."""
        if not self.result().faults():
            return []
        old, new = (
            {str(f): f for f in (*db.malformed, *find_faults(db.built, names))} for db in (self.db, self.result())
        )
        return [fault for text, fault in new.items() if text not in old]

    def stack(self, kind: str, name: str) -> list[Entry]:
        """The entries that defined something before the edit, lowest layer first."""
        return self.db.stacks.get(kind, {}).get(name, [])

    def own_entry(self, kind: str, name: str) -> Entry | None:
        """The entry for something in this folder."""
        return next((entry for entry in self.stack(kind, name) if entry.file in self._names), None)

    def add_file(self, stem: str, text: str) -> str:
        """Add a file, under another name if that one is taken."""
        names = (f"{stem}-{number}.toml" if number > 1 else f"{stem}.toml" for number in count(1))
        name = next(name for name in names if name not in self.texts)
        self.texts[name] = text
        return name

    def add(self, kind: str, name: str, table: Mapping[str, Any]) -> str:
        """Add an entry in a file of its own, so that git never has two people's new entries to merge in one file."""
        return self.add_file(f"{kind}s/{name}", file_text({f"{kind}.{name}": table}))

    @contextmanager
    def edit(self, kind: str, name: str) -> Iterator[EntryText]:
        """Change this folder's entry for something, starting one if only a lower layer has it."""
        own = self.own_entry(kind, name)
        file = self._names[own.file] if own else self.add(kind, name, {})
        path = (kind, *(own.name if own else name).split("."))
        try:
            document: Any = tomlkit.parse(self.texts[file].removesuffix("\n") + "\n")
            yield EntryText(reduce(getitem, path, document))
            self.texts[file] = tomlkit.dumps(document)
        except TOMLKitError as error:
            raise DatabaseError(f"can't be changed in place ({error}); edit it by hand", file, name) from None

    def rename(self, kind: str, old: str, new: str, kept_in: str = "aliases") -> None:
        """Give an entry a new name, and keep the old one in a list."""
        own, stack = self.own_entry(kind, old), self.stack(kind, old)
        if own is None:
            self.add(kind, new, {"renames": old})
            return
        keys: dict[str, Any] = {kept_in: [a for a in dict.fromkeys((*own.items(kept_in, str), old)) if a != new]}
        if len(stack) > 1 and "renames" not in own.table:
            keys["renames"] = own.name
        with self.edit(kind, old) as entry:
            for key in keys.keys() & own.table.keys():
                entry.set(key, keys.pop(key))
        file = self._names[own.file]
        path = r"\s*\.\s*".join(f"[\"']?{part}[\"']?" for part in (kind, *own.name.split(".")))
        text = self.texts.pop(file)
        text, found = re.subn(
            rf"^([ \t]*\[\s*){path}(\s*\].*\n)",
            lambda header: f"{header[1]}{kind}.{new}{header[2]}{table_text(None, keys)}",
            text,
            flags=re.MULTILINE,
        )
        if found != 1:
            raise DatabaseError(f"has no line [{kind}.{own.name}] to change; rename it by hand", own.file, old)
        text = re.sub(rf"^([ \t]*\[\[?\s*){path}(?=\s*\.)", rf"\g<1>{kind}.{new}", text, flags=re.MULTILINE)
        if file == f"{kind}s/{own.name}.toml":
            self.add_file(f"{kind}s/{new}", text)
        else:
            self.texts[file] = text
