"""The register database, resolved into the plain data that the hook carries into m1n1."""

import re
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from typing import Any

from captures.errors import InputError
from decoders.mmio.address_map import AddressMap
from register_db import Chip, Database, Placed
from register_db.errors import did_you_mean

__all__ = ["check_register_names", "resolve_ignored", "resolve_profile"]

_ENGINE, _DART = "ane", "dart"
_STRUCTURES = ("page_entry", "device_address", "channel", "ring_slot", "command")
_FOLLOWED = re.compile(
    r"fw\.\w+|tm\.\w+|tm\.event_network\[\d+\]|tq\.network_id\[\d+\]|tq\.buffer\[\d+\]\[0\]"
    r"|dart\.(control|translate|bypass|four_levels|table_\w+)(\[0\])+"
)
_COMMAND_FIELDS = re.compile(r"\w+\.(\w+_(address|size)|(program|process|procedure)_id|cookie|state)")


def _spot(placed: Placed) -> list[Any]:
    place = placed.place
    return [placed.addr, place.lsb, place.width, int(place.scale), place.bias, dict(place.values)]


def _by_name(placed: Iterable[Placed]) -> Iterator[tuple[str, Placed]]:
    """Each under its name and its earlier names, so that the hook still finds what a user has renamed."""
    for found in placed:
        for name in (found.field.name, *found.field.aliases):
            yield name + found.name.removeprefix(found.field.name), found


def resolve_profile(db: Database, chip: Chip) -> dict[str, Any]:
    """What `tracers.hook.settings.Profile` needs for one chip."""
    layouts = [db.layout(space, chip) for space in (_ENGINE, _DART)]
    registers = (found for layout in layouts for found in (*layout.registers.values(), *layout.fields.values()))
    placed = {name: found for name, found in _by_name(registers) if _FOLLOWED.fullmatch(name)}
    for space in _STRUCTURES:
        placed.update(_by_name(db.layout(space, chip).fields.values()))
    commands = {known.command: known.name for known in db.structures.values() if known.command is not None}
    for name in commands.values():
        fields = _by_name(db.layout(name, chip).fields.values())
        placed.update((key, found) for key, found in fields if _COMMAND_FIELDS.fullmatch(key))
    inner: dict[str, list[int]] = {}
    for device in db.devices.values():
        for copy in device.instances:
            if copy.within == _ENGINE and copy.status != "rejected" and chip.within(copy.chips):
                inner.setdefault(device.name, []).append(copy.offset)
    generation = chip.generation
    framing = None
    if generation is not None and generation.framing is not None:
        framing = [generation.framing, generation.header_words, generation.closing_record]
    return {
        "spots": {name: _spot(found) for name, found in placed.items()},
        "sizes": {_ENGINE: db.devices[_ENGINE].size} | {name: db.structures[name].size for name in _STRUCTURES},
        "commands": list(commands.items()),
        "framing": framing,
        "inner": inner,
        "power": list(_power_registers(db, chip)),
    }


def _power_registers(db: Database, chip: Chip) -> Iterator[int]:
    """All that the database names in the power manager's windows: the engine's domains, and those that it needs."""
    for window in AddressMap(db, chip).windows:
        registers = db.layout(window.device, chip).registers.values()
        if any(register.field.role == "power" for register in registers):
            yield from (window.base + register.addr for register in registers)


def _matches(register: Placed, pattern: str) -> bool:
    return register.name == pattern or any(
        fnmatchcase(name, pattern) for name in (register.field.name, *register.field.aliases)
    )


def resolve_ignored(db: Database, chip: Chip, patterns: Sequence[str]) -> list[tuple[str, int, int]]:
    """The space, offset and size of each register that a pattern names. With no space, the offset is an address."""
    if not patterns:
        return []
    homes = [(space, space, 0) for space in (_ENGINE, _DART)]
    homes += [("", window.device, window.base) for window in AddressMap(db, chip).windows if window.device != _ENGINE]
    homes += [
        (_ENGINE, device, offset)
        for device, offsets in resolve_profile(db, chip)["inner"].items()
        for offset in offsets
        if device != _DART
    ]
    return [
        (home, base + register.addr, register.place.width // 8)
        for home, space, base in homes
        for register in db.layout(space, chip).registers.values()
        if any(_matches(register, pattern) for pattern in patterns)
    ]


def check_register_names(db: Database, patterns: Sequence[str]) -> None:
    """Refuse a pattern that names no register on any chip."""
    for pattern in patterns:
        if not any(resolve_ignored(db, db.chip(soc), [pattern]) for soc in db.chips.socs):
            raise InputError(
                f"--ignore {pattern!r} is neither an address range nor a register{did_you_mean(pattern, db.registers)}"
            )
