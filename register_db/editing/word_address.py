"""From what a user types or `unknowns` shows to a word on some chips, starting a device or block if need be."""

import hashlib
import re
from typing import NamedTuple

from register_db.editing.draft import Draft
from register_db.errors import DatabaseError, did_you_mean
from register_db.loading.database import Database
from register_db.model.chips import ChipArgument, ChipSet
from register_db.model.definitions import DESCRIPTOR_SPACES, TASK, Device, plain_region

__all__ = [
    "PAGE",
    "Mapped",
    "WordAddress",
    "check_name",
    "device_called",
    "find_device",
    "find_word",
    "need_block",
    "snake_case",
]

_NO_REGION = "unknown"
PAGE = 0x1000
"""The size of a new device, unless one is given."""
_NAME = re.compile(r"[a-z][a-z0-9_]{0,79}\.[a-z][a-z0-9_]{0,119}")


class WordAddress(NamedTuple):
    """A word on some chips."""

    chips: ChipSet
    space: str
    addr: int


class Mapped(NamedTuple):
    """Where a new device lies, as far as that is given."""

    base: int | None = None
    size: int | None = None
    regions: tuple[str, ...] = ()
    """What logs call it."""


def snake_case(text: str, prefix: str) -> str:
    """Any text as a name. One that would not start with a letter gets `prefix`."""
    words = re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z])", "_", text)
    name = re.sub(r"[^a-z0-9]+", "_", words.lower()).strip("_")[:64]
    return name if name[:1].isalpha() else f"{prefix}_{name}".rstrip("_")


def check_name(name: str) -> None:
    """Refuse what is not `block.name`."""
    if not _NAME.fullmatch(name):
        raise DatabaseError(f"a name must be block.name in lower snake case, such as ne.pad_mode, not {name!r}")


def need_block(draft: Draft, block: str, space: str) -> None:
    """Start a block in a space, unless it is there."""
    known = draft.db.blocks.get(block)
    if known is None:
        draft.add("block", block, {"space": space})
        draft.warnings.append(f"started block {block} in space {space}{did_you_mean(block, draft.db.blocks, 0.8)}")
    elif known.space != space:
        raise DatabaseError(f"block {block} is in space {known.space}, not {space}; choose another block name")


def find_word(
    draft: Draft, block: str, chip: ChipArgument, space: str | None, addr: int, mapped: Mapped
) -> WordAddress:
    """Where a field of a block is to go."""
    db, (base, size, _) = draft.db, mapped
    if not all(0 <= number < 1 << 64 for number in (base or 0, (size or 1) - 1)) or size == 0:
        raise DatabaseError("--base and --size must fit in 64 bits, and the size can't be 0")
    if not 0 <= addr < 1 << 64:
        raise DatabaseError(f"the address must be from 0 to 2**64 - 1, not {addr:#x}")
    if not space:
        space = db.blocks[block].space if block in db.blocks else TASK if base is None else block
    if space.lower() in DESCRIPTOR_SPACES:
        space = space.lower()
    chips = db.chips.named(chip, space in DESCRIPTOR_SPACES)
    if chips is None and space in DESCRIPTOR_SPACES:
        raise DatabaseError(f"a field of space {space} needs a chip: give --chip, such as h13 or 'h15-h18'")
    word = WordAddress(chips or db.chips.everywhere, space, addr)
    device = _device_of(db, word)
    if device or space in (*DESCRIPTOR_SPACES, *db.structures):
        if (device is None and (base, size) != (None, None)) or (device and not _agrees(device, base, size)):
            raise DatabaseError(f"--base and --size start a new device, and {space} is already known")
        word = _in_device(db, device, word) if device else word
    else:
        word = _in_new_device(draft, word, mapped)
    need_block(draft, block, word.space)
    return word


def find_device(draft: Draft, space: str, taken: str) -> str:
    """The device that a space or a log's region is, which is started if need be, under any name but `taken`."""
    word = WordAddress(draft.db.chips.everywhere, space, 0)
    if space == _NO_REGION:
        raise DatabaseError("the log names no device; name one register with `db promote --base` to start one")
    if space in (*DESCRIPTOR_SPACES, *draft.db.structures):
        raise DatabaseError(f"{space} is a space, but not a device")
    device = _device_of(draft.db, word)
    return device.name if device else _in_new_device(draft, word, Mapped(), taken).space


def _agrees(device: Device, base: int | None, size: int | None) -> bool:
    return base in (None, *(copy.base for copy in device.instances)) and size in (None, device.size)


def _device_of(db: Database, word: WordAddress) -> Device | None:
    if word.space in db.devices:
        return db.devices[word.space]
    if word.space == _NO_REGION:
        around = [(size, device) for device in db.devices.values() for _, size in _windows(device, word)]
        return min(around, key=lambda pair: pair[0])[1] if around else None
    inner = word.space.partition(".")[2]
    holders = (d for d in db.devices.values() if any(copy.within and copy.name == inner for copy in d.instances))
    return device_called(db, word.space) or next(holders, None)


def device_called(db: Database, name: str) -> Device | None:
    """The device with a name: its own, an instance's, or one that logs give it."""
    for device in () if name in db.devices else db.devices.values():
        if plain_region(name) in map(plain_region, (device.name, *device.regions, *(c.name for c in device.instances))):
            return device
    return db.devices.get(name)


def _windows(device: Device, word: WordAddress) -> list[tuple[int, int]]:
    """The base and size of each instance around an absolute address. One for another chip doesn't count."""
    return [
        (copy.base, copy.size)
        for copy in device.instances
        if copy.base is not None and 0 <= word.addr - copy.base < copy.size and copy.chips & word.chips
    ]


def _in_device(db: Database, device: Device, word: WordAddress) -> WordAddress:
    windows = _windows(device, word) if word.addr >= device.size or word.space == _NO_REGION else []
    offset = word.addr - windows[0][0] if windows else word.addr
    for inner in db.devices.values():
        for copy in inner.instances:
            if copy.within == device.name and copy.chips & word.chips and 0 <= offset - copy.offset < copy.size:
                raise DatabaseError(
                    f"on {db.chips.describe(copy.chips)}, {device.name}+{offset:#x} lies in {copy.name}: "
                    f"give --space {inner.name} --addr {offset - copy.offset:#x}, or another --chip"
                )
    return WordAddress(word.chips, device.name, offset)


def _in_new_device(draft: Draft, word: WordAddress, mapped: Mapped, taken: str = "") -> WordAddress:
    """What is written follows from the arguments alone, so two people who start the same device write the same file."""
    db, region, addr, (base, size, seen) = draft.db, word.space, word.addr, mapped
    chips = None if word.chips == db.chips.everywhere else db.chips.describe(word.chips)
    if region == _NO_REGION:
        base = addr - addr % PAGE if base is None else base
        region = snake_case(f"device_{base:x}_{chips or ''}", "device")
    name = snake_case(plain_region(region), "device")
    if name in (*db.devices, *db.structures, *DESCRIPTOR_SPACES, taken):
        name += "_" + hashlib.sha256(region.encode(errors="replace")).hexdigest()[:6]
    seen = () if chips else seen  # on one chip, the address is enough
    if known := [(each, other.name) for each in seen if (other := device_called(db, each))]:
        raise DatabaseError(f"{known[0][0]}, at that base, is device {known[0][1]}: give --space {known[0][1]} alone")
    regions = [each for each in dict.fromkeys((region, *seen)) if each != name]
    table: dict[str, object] = {"regions": regions or None, "size": size}
    if base is not None:
        table["size"] = size = PAGE if size is None else size
        # Other machines have other devices at the same address.
        claims = {"chips": chips} if chips else {"claims": "own" if seen else "fixed"}
        table["at"] = [{"base": base, **claims, "status": "reported"}]
        addr -= base if addr >= base and (addr >= size or word.space == _NO_REGION) else 0
    draft.add("device", name, table)
    hint = did_you_mean(region, (*DESCRIPTOR_SPACES, *db.devices, *db.structures), 0.75)
    hint = hint or "; `mmio db rename` gives it a better name" * name.startswith("device_")
    draft.warnings.append(f"started device {name}{hint}")
    return WordAddress(word.chips, name, addr)
