"""Entries to the model, with each layer amending those below it."""

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Any, TypeVar

from register_db.errors import DatabaseError, did_you_mean
from register_db.files.entries import IN_BLOCKS, Entry, text_digest
from register_db.files.outlines import Outline, block_of
from register_db.loading.ane.firmware_queue import with_firmware_queue
from register_db.loading.partitions import MemberStacks, Partition, join_blocks
from register_db.loading.queues import queue_of, spaces_of, structure_of
from register_db.loading.stacks import aliases_of, merged, stack_entries
from register_db.model.chips import Chips, ChipSet, Generation, Soc
from register_db.model.definitions import (
    ACCESSES,
    BASES,
    CLAIMS,
    DESCRIPTOR_SPACES,
    STATUSES,
    TYPES,
    UNBOUNDED,
    Applies,
    Block,
    Device,
    Field,
    Instance,
    Place,
    Source,
    Span,
    Structure,
)
from register_db.model.queues import Queue

__all__ = ["MAX_ELEMENTS", "Builder", "parse_bits"]

MAX_ELEMENTS = 65_536

_READING_KEYS = ("type", "sources", "basis", "scale", "bias", "values", "value_aliases", "default", "labelled_by")
_FIELD_KEYS = ("description", "unit", "aliases", "renames", "volatile", "role", "log_names", "at", *_READING_KEYS)
_PLACE_KEYS = ("chips", "addr", "status", "count", "stride", "access", "note", *_READING_KEYS)
_INSTANCE_KEYS = ("chips", "name", "base", "within", "offset", "size", "claims", "status", "sources", "note")
_BITS = re.compile(r"\s*(\d{1,3})\s*(?::\s*(\d{1,3})\s*)?", re.ASCII)
_Built = TypeVar("_Built")
_Located = TypeVar("_Located", Place, Span, Instance)


def parse_bits(text: str) -> tuple[int, int]:
    """The lowest bit and the width of `7:6` or `7`."""
    match = _BITS.fullmatch(text)
    if not match or int(match[1]) < int(match[2] or 0):
        raise DatabaseError(f"bits must be HIGH:LOW, such as 7:6, or one bit, not {text!r}")
    lsb = int(match[2] or match[1])
    return lsb, int(match[1]) - lsb + 1


_shared_partition = lru_cache(maxsize=1024)(Partition)
"""An edit leaves most partitions as they were, with what has been built of them."""


class Builder:
    """Builds the model from layers of entries, lowest layer first. A faulty entry is left out and listed."""

    def __init__(self, layers: Sequence[Sequence[Outline]]) -> None:
        heads, self.faults = stack_entries(with_firmware_queue(layers))
        """`faults` leaves out those of fields and registers, which `faults_of` gives."""
        self.stacks: dict[str, Mapping[str, list[Entry]]] = dict(heads)
        self.sources = self._build("source", self._source)
        self._generations = self._build("generation", self._generation)
        self.chips = Chips(self._generations, self._build("soc", self._soc))
        self.devices = self._build("device", self._device)
        self.structures = self._build("structure", self._structure)
        self.queues = self._build("queue", self._queue)
        self.blocks = self._build("block", self._block)
        self.applies = self._build("applies", self._applies)
        self._layers = layers
        self.partitions = self._partition()
        """By block."""
        whole = Partition(frozenset(self.partitions), layers)
        self.stacks |= {kind: MemberStacks(kind, self.partitions, whole) for kind in IN_BLOCKS}

    def _partition(self) -> dict[str, Partition]:
        holders: dict[str, list[tuple[int, int]]] = {}
        for depth, layer in enumerate(self._layers):
            for position, outline in enumerate(layer):
                for block in outline.links:
                    holders.setdefault(block, []).append((depth, position))
        partitions: dict[str, Partition] = {}
        for blocks in join_blocks(self._layers, {name: block.space for name, block in self.blocks.items()}):
            held = sorted({at for block in blocks for at in holders.get(block, ())})
            layers = tuple(tuple(layer[at] for d, at in held if d == n) for n, layer in enumerate(self._layers))
            spaces = sorted({self.blocks[block].space for block in blocks if block in self.blocks})
            sizes = [self.structures[space].size for space in spaces if space in self.structures]
            key = self.key_of(
                [[outline.digest for outline in layer] for layer in layers],
                [
                    sorted(blocks),
                    sorted(blocks & self.blocks.keys()),
                    sizes,
                    self.tables("block", sorted(blocks)),
                    self.tables("device", spaces),
                ],
            )
            partitions |= dict.fromkeys(blocks, _shared_partition(blocks, layers, key))
        return partitions

    def tables(self, kind: str, names: Iterable[str] | None = None) -> list[object]:
        """What the files say of some entries of a kind, or of all."""
        stacks = self.stacks.get(kind, {})
        return [
            (name, [entry.table for entry in stacks.get(name, ())]) for name in (stacks if names is None else names)
        ]

    def key_of(self, *facts: object) -> str:
        """A short name for some facts, together with the sources and chips that everything is built on."""
        return text_digest(repr((self._foundation, facts)))[:20]

    @cached_property
    def _foundation(self) -> str:
        return text_digest(repr([self.tables(kind) for kind in ("source", "generation", "soc")]))

    def partition_of(self, space: str) -> Partition | None:
        """The partition with the blocks of a space, if it has any."""
        return next((self.partitions[name] for name, block in self.blocks.items() if block.space == space), None)

    def named(self, kind: str, partition: Partition | None = None) -> dict[str, Field]:
        """The registers or the fields of one partition, or of all. Each is built when first asked for."""
        names = partition.stacks(kind) if partition else self.stacks[kind]
        built = {name: field for name in names if (field := self._one(kind, name))}
        if kind == "register":
            return built
        return {name: each for name, each in self.named("register", partition).items() if self._is_typed(name)} | built

    def find(self, name: str) -> Field | None:
        """A field or register by its name or an alias."""
        if (partition := self.partitions.get(block_of(name))) is None:
            return None
        for kind in ("field", "register"):
            if name in partition.stacks(kind) and (found := self._one(kind, name)):
                return found
        near = (*self.named("field", partition).values(), *self.named("register", partition).values())
        return next((each for each in near if name in each.aliases), None)

    def faults_of(self, partition: Partition) -> list[DatabaseError]:
        """The faults of a partition's entries that were left out."""
        self.named("field", partition)
        return [*partition.clashes, *(each for each in partition.built.values() if isinstance(each, DatabaseError))]

    def _one(self, kind: str, name: str) -> Field | None:
        partition = self.partitions[block_of(name)]
        if (built := partition.built.get((kind, name))) is None:
            stack = partition.stacks(kind)[name]
            try:
                built = self._field(merged(stack), stack)
            except DatabaseError as fault:
                built = fault
            partition.built[kind, name] = built
        return built if isinstance(built, Field) else None

    def _is_typed(self, register: str) -> bool:
        return any("type" in entry.table for entry in self.stacks.get("register", {}).get(register, ()))

    def _build(self, kind: str, make: Callable[[Entry, list[Entry]], _Built]) -> dict[str, _Built]:
        built = {}
        for name, stack in self.stacks.get(kind, {}).items():
            try:
                built[name] = make(merged(stack), stack)
            except DatabaseError as fault:
                self.faults.append(fault)
        return built

    def _source(self, entry: Entry, _: list[Entry]) -> Source:
        entry.allow(("title", "url", "licence", "basis"))
        basis = entry.choice("basis", BASES, "unstated")
        return Source(entry.name, entry.need("title", str), entry.get("url", str), entry.get("licence", str), basis)

    def credits(self, entry: Entry) -> tuple[str, ...]:
        """The sources that an entry names."""
        names = entry.items("sources", str)
        for name in names:
            if name not in self.sources:
                raise entry.fail(f"unknown source {name!r}{did_you_mean(name, self.sources)}")
        return names

    def _generation(self, entry: Entry, _: list[Entry]) -> Generation:
        numbers = ("subtype", "closing_record", "weight_memory")
        entry.allow((*numbers, "framing", "header_words", "sources"))
        given: dict[str, Any] = {key: entry.number(key) for key in numbers if key in entry.table}
        if "framing" in entry.table:
            given["framing"] = entry.choice("framing", ("linked", "packed"))
            given["header_words"] = entry.number("header_words", least=8 if given["framing"] == "linked" else 1)
            if given["header_words"] > 64:
                raise entry.fail(f"header_words must be at most 64, not {given['header_words']}")
        return Generation(entry.name, sources=self.credits(entry), **given)

    def _soc(self, entry: Entry, _: list[Entry]) -> Soc:
        entry.allow(("generation", "names"))
        generation = entry.choice("generation", self._generations) if "generation" in entry.table else None
        return Soc(entry.name, generation, entry.items("names", str))

    def _chips(self, place: Entry) -> ChipSet:
        selector = place.get("chips", str)
        try:
            return self.chips.select(selector)
        except DatabaseError as error:
            raise place.fail(error.cause) from None

    def _device(self, top: Entry, stack: list[Entry]) -> Device:
        top.allow(("description", "size", "regions", "sources", "at"))
        if top.name in DESCRIPTOR_SPACES:
            raise top.fail("this name is taken by the descriptors' space")
        size = top.number("size", least=1) if "size" in top.table else UNBOUNDED
        instances = _layered([[self._instance(place, size) for place in entry.places()] for entry in stack])
        description = top.get("description", str, default="")
        return Device(top.name, description, size, instances, top.items("regions", str), self.credits(top), top.file)

    def _instance(self, place: Entry, size: int) -> Instance:
        place.allow(_INSTANCE_KEYS)
        if size == UNBOUNDED and "size" not in place.table:
            raise place.fail("size is missing: a device with an address needs one")
        within = place.choice("within", self.stacks["device"]) if "within" in place.table else None
        return Instance(
            self._chips(place),
            place.get("name", str, default=place.name),
            place.number("size", least=1, default=size),
            place.choice("status", STATUSES),
            base=None if within else place.number("base"),
            within=within,
            offset=place.number("offset") if within else 0,
            sources=self.credits(place),
            note=place.get("note", str, default=""),
            claims=place.choice("claims", CLAIMS, "any"),
        )

    def _structure(self, entry: Entry, _: list[Entry]) -> Structure:
        if entry.name in (*DESCRIPTOR_SPACES, *self.devices):
            raise entry.fail("duplicate name: a device or the descriptors' space has it")
        return structure_of(entry, self.credits(entry))

    def _queue(self, entry: Entry, _: list[Entry]) -> Queue:
        queue = queue_of(entry, self._chips(entry), self.credits(entry))
        spaces = {space.name: space for space in spaces_of(queue, entry)}
        for name in spaces:
            if name in (*DESCRIPTOR_SPACES, *self.devices, *self.structures):
                raise entry.fail(f"duplicate name: {name} is already a space")
        self.structures |= spaces
        return queue

    def _block(self, top: Entry, stack: list[Entry]) -> Block:
        top.allow(("space", "description", "at"))
        space = top.choice("space", (*DESCRIPTOR_SPACES, *self.devices, *self.structures))
        spans = _layered([[self._span(place) for place in entry.places()] for entry in stack])
        return Block(top.name, space, top.get("description", str, default=""), spans, top.file)

    def _applies(self, entry: Entry, _: list[Entry]) -> Applies:
        entry.allow(("fields", "when", "status", "sources", "note"))
        if not (fields := entry.items("fields", str)) or not (when := entry.get("when", str)):
            raise entry.fail("it needs fields, and a filter as when")
        status, note = entry.choice("status", STATUSES), entry.get("note", str, default="")
        return Applies(entry.name, fields, when, status, self.credits(entry), note, entry.file)

    def _span(self, place: Entry) -> Span:
        place.allow(("chips", "addr", "size"))
        return Span(self._chips(place), place.number("addr"), place.number("size", least=1))

    def _field(self, top: Entry, stack: list[Entry]) -> Field:
        top.allow(_FIELD_KEYS)
        if top.kind == "field" and self._is_typed(top.name):
            raise top.fail(
                f"duplicate name: a register with a type has it in {self.stacks['register'][top.name][0].file}"
            )
        block = top.name.partition(".")[0]
        if block not in self.blocks:
            raise top.fail(f"there is no [block.{block}]{did_you_mean(block, self.blocks)}")
        layers = []
        for depth, entry in enumerate(stack):
            # A layer's reading of the bits holds for all places, but credit stays with the layer that gave a place.
            own = merged(stack[: depth + 1]) if not entry.table.get("at") else entry
            shared = {key: top.table[key] for key in ("type", "scale", "bias", "values", "default") if key in top.table}
            shared |= {key: own.table[key] for key in ("sources", "basis", "labelled_by") if key in own.table}
            lines = enumerate(entry.places(shared))
            layers.append([place for at, line in lines for place in self._places(line, at, self.blocks[block].space)])
        return Field(
            top.name,
            self.blocks[block].space,
            top.get("description", str, default=""),
            _layered(layers),
            type=top.choice("type", TYPES, "unsigned"),
            unit=top.get("unit", str),
            aliases=aliases_of(stack),
            volatile=top.get("volatile", bool, default=False),
            role=top.get("role", str),
            log_names=top.items("log_names", str),
            labelled_by=stack[0].get("labelled_by", str, default=stack[0].labelled_by),
            file=top.file,
        )

    def _places(self, line: Entry, position: int, space: str) -> list[Place]:
        if line.kind == "register":
            line.allow((*_PLACE_KEYS, "width"))
            if (size := line.number("width", default=4)) not in (1, 2, 4, 8):
                raise line.fail(f"width must be 1, 2, 4 or 8 bytes, not {size}")
            lsb, width = 0, 8 * size
        else:
            line.allow((*_PLACE_KEYS, "bits", "register"))
            bits = str(line.need("bits", str, int))
            try:
                lsb, width = parse_bits(bits)
            except DatabaseError as error:
                raise line.fail(error.cause) from None
        sources = self.credits(line)
        place = Place(
            self._chips(line),
            0 if "register" in line.table else line.number("addr"),
            lsb,
            width,
            line.choice("status", STATUSES),
            *_shape(line),
            type=line.choice("type", TYPES, "unsigned"),
            scale=line.get("scale", int, float, default=1),
            bias=line.get("bias", int, default=0),
            values=line.get("values", dict, default={}),
            value_aliases={old: str(new) for old, new in line.get("value_aliases", dict, default={}).items()},
            default=line.get("default", int, float, str, bool),
            sources=sources,
            basis=self._basis(line, sources),
            note=line.get("note", str, default=""),
            labelled_by=line.get("labelled_by", str, default=line.labelled_by),
            file=line.file,
            line=position,
            access=line.choice("access", ACCESSES) if "access" in line.table else None,
        )
        if place.access and space not in self.devices:
            raise line.fail(f"access is for a device's registers and fields, and {space} is no device")
        return self._in_register(line, place, space) if "register" in line.table else [place]

    def _basis(self, line: Entry, sources: tuple[str, ...]) -> tuple[str, ...]:
        if "basis" in line.table:
            given = line.items("basis", str)
            if not given or not set(given) <= set(BASES):
                raise line.fail(f"basis must be one of {', '.join(BASES)}, not {line.table['basis']!r}")
            return given
        return tuple(dict.fromkeys(self.sources[name].basis for name in sources)) or ("unstated",)

    def _in_register(self, line: Entry, place: Place, space: str) -> list[Place]:
        name = line.need("register", str)
        if name in self.stacks.get("register", {}):
            register = self._one("register", name)
        else:
            near = self.partitions[block_of(name)]
            register = next((each for each in self.named("register", near).values() if name in each.aliases), None)
        if register is None:
            raise line.fail(f"unknown register {name!r}{did_you_mean(name, self.stacks['register'])}")
        if register.space != space:
            raise line.fail(f"register {name} is in space {register.space}, not {space}")
        if clash := {"addr", "count", "stride", "access"} & set(line.table):
            raise line.fail(f"{clash.pop()} comes from register {name} and can't be given too")
        homes = [home for home in register.places if home.status != "rejected" and home.chips & place.chips]
        for home in homes:
            if place.lsb + place.width > home.width:
                raise line.fail(f"bits {place.bits} don't fit the {home.width} bits of register {name}")
        return [
            replace(
                place,
                chips=home.chips & place.chips,
                addr=home.addr,
                count=home.count,
                stride=home.stride,
                access=home.access,
            )
            for home in homes
        ]


def _shape(line: Entry) -> tuple[tuple[int, ...], tuple[int, ...]]:
    count, stride = line.items("count", int), line.items("stride", int)
    if len(count) != len(stride) or any(number < 1 for number in count + stride):
        raise line.fail(f"count {list(count)} and stride {list(stride)} must be positive, and as many of each")
    if math.prod(count) > MAX_ELEMENTS:
        raise line.fail(f"an array may have {MAX_ELEMENTS} elements, not {math.prod(count)}")
    return count, stride


def _layered(layers: list[list[_Located]]) -> tuple[_Located, ...]:
    """Each layer's places replace those below it on the chips that they cover."""
    kept: list[_Located] = []
    for layer in layers:
        for upper in layer:
            kept = [replace(low, chips=low.chips - upper.chips) if _replaces(upper, low) else low for low in kept]
        kept = [low for low in kept if low.chips] + layer
    return tuple(kept)


def _replaces(upper: Place | Span | Instance, lower: Place | Span | Instance) -> bool:
    if isinstance(upper, Instance) and isinstance(lower, Instance):
        return upper.name == lower.name
    if isinstance(upper, Place) and isinstance(lower, Place) and "rejected" in (upper.status, lower.status):
        # A rejection speaks of one position only, and leaves a place elsewhere standing.
        return (upper.addr, upper.mask) == (lower.addr, lower.mask)
    return True
