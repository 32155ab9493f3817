"""A register database, built from layers of text."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

from register_db.errors import DatabaseError, did_you_mean
from register_db.files.entries import text_digest
from register_db.files.outlines import Outline, block_of, outline_of
from register_db.files.selection import SHIPPED, parse_basis
from register_db.history.revisions import state_hash
from register_db.loading import verdicts
from register_db.loading.builder import Builder
from register_db.loading.checks import find_faults, malformed
from register_db.loading.partitions import Partition
from register_db.model.chips import UNKNOWN_CHIP, Chip
from register_db.model.definitions import Device, Field
from register_db.model.layout import Layout

__all__ = ["SHIPPED", "Database"]


class Database:
    """Chips, devices, blocks, registers and fields, from layers of TOML text keyed by file name.

    With `check=False`, faulty entries are left out instead of refused, and `faults()` lists them.
    """

    def __init__(self, layers: Sequence[Mapping[str, str]], check: bool = True) -> None:
        unreadable: list[DatabaseError] = []
        outlines = [_outlines(layer, unreadable) for layer in layers]
        built = self.built = Builder(outlines)
        built.faults[:0] = unreadable
        self.stacks = built.stacks
        self.sources = built.sources
        self.chips = built.chips
        self.devices = built.devices
        self.structures = built.structures
        self.queues = built.queues
        self.applies = built.applies
        self.blocks = built.blocks
        self.folder: Path | None = None
        """Where findings go, if a folder was given or found."""
        self.is_past = False
        """Whether an earlier revision was asked for, which can't be edited."""
        self.basis: tuple[str, ...] = ()
        """The only kinds of fact that it holds; empty for all."""
        self._key = text_digest(repr([[outline.digest for outline in layer] for layer in outlines]))[:20]
        self._name: Callable[[], str] = partial(_name_of, layers)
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

    def _named(self, kind: str, partition: Partition | None = None) -> dict[str, Field]:
        named = self.built.named(kind, partition)
        return _resting_on(named, self.basis) if self.basis else named

    def in_space(self, kind: str, space: str) -> list[Field]:
        """The fields, or the registers, of one space. Those of other spaces are not read."""
        partition = self.built.partition_of(space)
        return [each for each in self._named(kind, partition).values() if each.space == space] if partition else []

    def near(self, kind: str, name: str) -> dict[str, Field]:
        """Those of `fields`, or of `registers`, that could have a name, now or as an alias."""
        partition = self.built.partitions.get(block_of(name))
        return self._named(kind, partition) if partition else {}

    @property
    def malformed(self) -> list[DatabaseError]:
        """The faults of the files and entries that were left out."""
        return malformed(self.built)

    @cached_property
    def revision(self) -> str:
        """The name of this state, for exports to record: `load(f"{folder}@{revision}")` gives it back."""
        return self._name() + (f"@{','.join(self.basis)}" if self.basis else "")

    def faults(self) -> list[DatabaseError]:
        """Every fault: unreadable files, malformed entries, duplicates and overlaps."""
        if not self._verdict:
            if not self.built.faults and verdicts.is_sound(self._key):
                self._verdict.append([])
            else:
                self._verdict.append([*self.malformed, *find_faults(self.built)])
                if not self._verdict[0]:
                    verdicts.keep_sound(self._key)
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

    def find(self, name: str) -> Field | None:
        """A field or register by its name or an alias, if there is one."""
        found = self.built.find(name)
        return _resting_on({name: found}, self.basis).get(name) if found and self.basis else found

    def field(self, name: str) -> Field:
        """A field or register by its name or an alias."""
        if (found := self.find(name)) is None:
            known = (
                {**self.registers, **self.fields} if self.basis else [*self.stacks["register"], *self.stacks["field"]]
            )
            raise DatabaseError(f"unknown field {name!r}{did_you_mean(name, known)}")
        return found

    def layout(self, space: str, chip: str | Chip | None) -> Layout:
        """One chip's view of a space."""
        key = (space, self.chip(chip))
        if key not in self._layouts:
            self._layouts[key] = Layout(
                *key,
                self.in_space("field", space),
                self.in_space("register", space),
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
        db.queues = {name: queue for name, queue in self.queues.items() if db.allows(queue.sources)}
        db.applies = {name: entry for name, entry in self.applies.items() if db.allows(entry.sources)}
        db.structures = {name: s for name, s in self.structures.items() if name in db.queues or name not in self.queues}
        return db

    def allows(self, sources: Iterable[str]) -> bool:
        """Whether all of some sources are within its basis."""
        return not self.basis or all(self.sources[name].basis in self.basis for name in sources)

    def _device_within_basis(self, device: Device) -> Device:
        kept = (each for each in device.instances if self.allows(each.sources or device.sources))
        return replace(device, instances=tuple(kept))


def _outlines(layer: Mapping[str, str], unreadable: list[DatabaseError]) -> list[Outline]:
    outlines = []
    for file, text in layer.items():
        try:
            outlines.append(outline_of(text, file))
        except DatabaseError as fault:
            unreadable.append(fault)
    return outlines


def _name_of(layers: Sequence[Mapping[str, str]]) -> str:
    return state_hash({f"{n}/{at}": text for n, layer in enumerate(layers) for at, text in enumerate(layer.values())})


def _resting_on(fields: Mapping[str, Field], allowed: tuple[str, ...]) -> dict[str, Field]:
    places = {name: tuple(p for p in field.places if set(p.basis) <= set(allowed)) for name, field in fields.items()}
    return {name: replace(field, places=places[name]) for name, field in fields.items() if places[name]}
