"""A loaded register database."""

from __future__ import annotations

import copy
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache, partial
from pathlib import Path

from register_db.errors import DatabaseError, did_you_mean
from register_db.files import cache, selection
from register_db.files.entries import Entry, parse_entries
from register_db.files.selection import SHIPPED, parse_basis, select
from register_db.files.store import Folder, Texts
from register_db.history.revisions import History, state_hash
from register_db.history.versions import name_state, own_folder, read_texts, state_at
from register_db.loading.builder import Builder
from register_db.loading.checks import find_faults
from register_db.loading.upgrades import yield_to_own_findings
from register_db.model.chips import UNKNOWN_CHIP, Chip
from register_db.model.definitions import Device, Field
from register_db.model.layout import Layout

__all__ = ["SHIPPED", "Database", "DbArgument", "assemble", "check", "load", "load_folders", "settled"]

_parse = lru_cache(maxsize=4096)(parse_entries)


class Database:
    """Chips, devices, blocks, registers and fields, from layers of TOML text keyed by file name.

    With `check=False`, faulty entries are left out instead of refused, and `faults()` lists them.
    """

    def __init__(self, layers: Sequence[Mapping[str, str]], check: bool = True) -> None:
        unreadable: list[DatabaseError] = []
        built = self._built = Builder([_entries(layer, unreadable) for layer in layers])
        built.faults[:0] = unreadable
        self.stacks = built.stacks
        self.sources = built.sources
        self.chips = built.chips
        self.devices = built.devices
        self.structures = built.structures
        self.blocks = built.blocks
        self.folder: Path | None = None
        """Where findings go, if a folder was given or found."""
        self.is_past = False
        """Whether an earlier revision was asked for, which can't be edited."""
        self.basis: tuple[str, ...] = ()
        """The only kinds of fact that it holds; empty for all."""
        self._hash = state_hash(
            {f"{n}/{at}": text for n, layer in enumerate(layers) for at, text in enumerate(layer.values())}
        )
        self._name: Callable[[], str] = partial(str, self._hash)
        self._layouts: dict[tuple[str, Chip], Layout] = {}
        self._verdict: list[list[DatabaseError]] = []  # shared with its copies
        if check:
            self.require_sound()

    @cached_property
    def fields(self) -> dict[str, Field]:
        """Every field by name, and every register that has a type."""
        return self._named("field")

    @cached_property
    def registers(self) -> dict[str, Field]:
        """Every register by name."""
        return self._named("register")

    def _named(self, kind: str, space: str | None = None) -> dict[str, Field]:
        named = self._built.named(kind, space)
        return _resting_on(named, self.basis) if self.basis else named

    @property
    def malformed(self) -> list[DatabaseError]:
        """The faults of the files and entries that were left out."""
        self._built.named("field")
        return list(self._built.faults)

    @cached_property
    def revision(self) -> str:
        """The name of this state, for exports to record: `load(f"{folder}@{revision}")` gives it back."""
        return self._name() + (f"@{','.join(self.basis)}" if self.basis else "")

    def faults(self) -> list[DatabaseError]:
        """Every fault: unreadable files, malformed entries, duplicates and overlaps."""
        if not self._verdict:
            # Files that this release has passed before are not checked again.
            key = f"{self._hash}-{_code_stamp()}"
            self._verdict.append([] if cache.recall("sound", key) else [*self.malformed, *find_faults(self)])
            if not self._verdict[0]:
                cache.keep("sound", key, True, most=500)
        return list(self._verdict[0])

    def require_sound(self) -> None:
        """Raise the first fault, if there is one."""
        for fault in self.faults():
            raise DatabaseError(fault.cause, fault.path, fault.entry)

    def chip(self, name: str | Chip | None) -> Chip:
        """The chip of a generation, SoC or marketing name."""
        if isinstance(name, Chip):
            return name
        return UNKNOWN_CHIP if name is None else self.chips.find(name)

    def field(self, name: str) -> Field:
        """A field or register by its name or an alias."""
        everything = {**self.registers, **self.fields}
        found = everything.get(name) or next((field for field in everything.values() if name in field.aliases), None)
        if found is None:
            raise DatabaseError(f"unknown field {name!r}{did_you_mean(name, everything)}")
        return found

    def layout(self, space: str, chip: str | Chip | None) -> Layout:
        """One chip's view of a space."""
        key = (space, self.chip(chip))
        if key not in self._layouts:
            self._layouts[key] = Layout(
                *key,
                self._named("field", space).values(),
                self._named("register", space).values(),
                (block for block in self.blocks.values() if block.space == space),
            )
        return self._layouts[key]

    def only(self, basis: str | Iterable[str] | None) -> Database:
        """Without the places that rest, even in part, on any other basis than these."""
        allowed = parse_basis(basis or ())
        if not allowed:
            return self
        if self.basis and not (allowed := tuple(word for word in allowed if word in self.basis)):
            raise DatabaseError(f"the database is already limited to {', '.join(self.basis)}")
        self.faults()  # while it is whole
        db = copy.copy(self)
        db.basis, db._layouts = allowed, {}
        for name in ("fields", "registers", "revision"):
            vars(db).pop(name, None)
        db.devices = {name: db._device_within_basis(device) for name, device in self.devices.items()}
        return db

    def _device_within_basis(self, device: Device) -> Device:
        kept = []
        for instance in device.instances:
            if all(self.sources[name].basis in self.basis for name in instance.sources or device.sources):
                kept.append(instance)
        return replace(device, instances=tuple(kept))


DbArgument = str | os.PathLike[str] | Database | None


def _entries(layer: Mapping[str, str], unreadable: list[DatabaseError]) -> list[Entry]:
    entries = []
    for file, text in layer.items():
        try:
            entries += _parse(text, file)
        except DatabaseError as fault:
            unreadable.append(fault)
    return entries


@lru_cache(maxsize=1)
def _code_stamp() -> str:
    """Changes with the code that checks, so that another release's verdict is not taken."""
    files = sorted(Path(__file__).parents[1].glob("*/*.py"))
    return state_hash({file.name: str((file.stat().st_mtime_ns, file.stat().st_size)) for file in files})


def _resting_on(fields: Mapping[str, Field], allowed: tuple[str, ...]) -> dict[str, Field]:
    places = {name: tuple(p for p in field.places if set(p.basis) <= set(allowed)) for name, field in fields.items()}
    return {name: replace(field, places=places[name]) for name, field in fields.items() if places[name]}


def load(db: DbArgument = None) -> Database:
    """The shipped database, with the user's own findings laid over it. `db` is `[DIR][@REVISION][@BASIS]`.

    Without a folder, that in MMIO_DB is used, or else the nearest `mmio-db` in or above the current one.
    """
    if isinstance(db, Database):
        return db
    folder, revision, basis = select(db)
    mine = own_folder(folder)
    if revision:
        loaded = settled(folder, *state_at(folder, revision))
        loaded.is_past = True
    else:
        loaded = settled(folder, read_texts(selection.SHIPPED), read_texts(mine) if mine else {})
    loaded.require_sound()
    return loaded.only(basis)


def check(db: str | os.PathLike[str] | None = None) -> list[DatabaseError]:
    """Every fault of a folder laid over the shipped data, where `load` would stop at the first."""
    folder, revision, _ = select(db)
    if revision:
        return assemble(folder, *state_at(folder, revision)).faults()
    faults: list[DatabaseError] = []
    mine = own_folder(folder)
    loaded = assemble(folder, read_texts(selection.SHIPPED, faults), read_texts(mine, faults) if mine else {})
    return faults + loaded.faults() + History(Folder(folder or selection.SHIPPED)).faults()


def load_folders(folders: Sequence[str | os.PathLike[str]]) -> Database:
    """Load and check folders, each laid over those before it. Unchanged files are not parsed twice."""
    loaded = _from_texts(tuple(_with_paths(Path(folder), read_texts(Path(folder))) for folder in folders))
    loaded.require_sound()
    return loaded


def settled(folder: Path | None, shipped: Texts, own: Texts, revision: str | None = None) -> Database:
    """`assemble`, with the user's findings standing where a later release has named the same bits."""
    loaded = assemble(folder, shipped, own, revision)
    if folder and own and loaded.faults():
        return yield_to_own_findings(
            loaded, folder, state_hash(shipped), partial(assemble, folder, shipped, own, revision)
        )
    return loaded


def assemble(
    folder: Path | None, shipped: Texts, own: Texts, revision: str | None = None, between: str = ""
) -> Database:
    """The database of the shipped files with a folder's over them, unchecked."""
    middle = _with_paths(selection.SHIPPED, {"": between} if between else {})
    layers = (_with_paths(selection.SHIPPED, shipped), middle, _with_paths(folder or Path(), own))
    loaded = copy.copy(_from_texts(layers))
    vars(loaded).pop("revision", None)
    loaded.folder = folder and folder.absolute()
    loaded._name = partial(str, revision) if revision else partial(name_state, loaded.folder, shipped, own)
    return loaded


def _with_paths(folder: Path, texts: Texts) -> tuple[tuple[str, str], ...]:
    return tuple((os.path.join(folder, name), text) for name, text in sorted(texts.items()))


@lru_cache(maxsize=8)
def _from_texts(layers: tuple[tuple[tuple[str, str], ...], ...]) -> Database:
    return Database([dict(layer) for layer in layers], check=False)
