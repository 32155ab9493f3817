"""The firmware's messages, by the layouts in the register database."""

from decoders.words import decode_word
from register_db import Chip, Database, Placed, Value

__all__ = ["command_name", "describe_command", "describe_structure"]

_HEADER = "command"
_ID = "command.id"


def describe_command(
    db: Database, chip: str | Chip | None, data: bytes
) -> tuple[str | None, list[tuple[Placed, Value]]]:
    """A message's name, or None if it has none, and each field that lies wholly inside its bytes."""
    fields = describe_structure(db, _HEADER, chip, data)
    selector = next((placed for placed, _ in fields if _ID in (placed.name, *placed.field.aliases)), None)
    if selector is None:
        return None, fields
    number = selector.raw(int.from_bytes(data[selector.addr : selector.addr + 8], "little"))
    name = command_name(db, chip, number)
    structure = next((structure for structure in db.structures.values() if structure.command == number), None)
    if structure is None:
        return name, fields
    return name or structure.name, fields + describe_structure(db, structure.name, chip, data)


def command_name(db: Database, chip: str | Chip | None, number: int) -> str | None:
    """The name of a command id, if it has one."""
    selector = db.layout(_HEADER, chip).find(_ID)
    return next((name for name, value in selector.place.values.items() if value == number), None) if selector else None


def describe_structure(db: Database, space: str, chip: str | Chip | None, data: bytes) -> list[tuple[Placed, Value]]:
    """Each field of a structure that lies wholly inside some bytes."""
    return decode_word(db.layout(space, chip), 0, int.from_bytes(data, "little"), len(data)).values
