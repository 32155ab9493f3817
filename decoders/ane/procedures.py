"""Which of a program's tasks a call runs, by the sections that were loaded with it."""

from collections.abc import Mapping

from decoders.ane.task_set import Stream
from register_db import Chip, Database

__all__ = ["Procedures"]

_PROCEDURES, _PROCEDURE, _CHAINS = "procedures", "procedure", "task_properties"


class _NotFollowedError(Exception):
    """Why the way from a procedure to its tasks ends."""


class Procedures:
    """One loaded program: its task stream, and the bytes of its other sections by name."""

    def __init__(self, db: Database, chip: Chip, stream: Stream, sections: Mapping[str, bytes]) -> None:
        self._db, self._chip, self._stream, self._sections = db, chip, stream, sections

    def tasks_of(self, procedure: int) -> tuple[Stream | None, str | None]:
        """A procedure's tasks if they are known, and what is in doubt."""
        if _PROCEDURES not in self._sections and not procedure:
            return self._stream, None
        count = None
        try:
            count = self._read(_PROCEDURES, "count")
            if procedure >= count:
                raise _NotFollowedError(f"the program lists {count:,} in all")
            if count == 1 and not self._db.layout(_PROCEDURE, self._chip).fields:
                return self._stream, None
            return self._follow(procedure), None
        except _NotFollowedError as why:
            if not procedure and count in (None, 1):
                return self._stream, f"calls of procedure 0 are given all its tasks, but may run only some: {why}"
            return None, f"calls of procedure {procedure} have no tasks, and its tasks are listed with no job: {why}"

    def _follow(self, procedure: int) -> Stream:
        start = self._read(_PROCEDURES, f"offset[{procedure}]")
        kind, chains, chain = (self._read(_PROCEDURE, name, start) for name in ("kind", "chain_count", "chain"))
        if kind != self._db.layout(_PROCEDURE, self._chip).fields["procedure.kind"].place.values.get("tasks"):
            raise _NotFollowedError(f"no source describes a procedure of kind {kind}")
        if chains != 1:
            raise _NotFollowedError(f"no source describes a procedure with {chains:,} chains of tasks")
        if chain >= self._read(_CHAINS, "count"):
            raise _NotFollowedError(f"it names chain {chain:,}, which the program lacks")
        offset, size, count = (self._read(_CHAINS, f"{name}[{chain}]") for name in ("offset", "size", "task_count"))
        if not size or offset + size > len(self._stream.data):
            raise _NotFollowedError(f"its chain, {size:,} bytes at {offset:#x}, is not in the recorded task stream")
        return Stream(self._stream.data[offset : offset + size], None, count or None)

    def _read(self, structure: str, field: str, start: int = 0) -> int:
        placed = self._db.layout(structure, self._chip).find(f"{structure}.{field}")
        if placed is None:
            raise _NotFollowedError(f"the database has no {structure}.{field} on {self._chip.name}")
        section = _PROCEDURES if structure == _PROCEDURE else structure
        word = self._sections.get(section, b"")[start + placed.addr : start + placed.addr + 8]
        if 8 * len(word) < placed.place.lsb + placed.place.width:
            raise _NotFollowedError(f"its section `{section}` was not recorded as far as {placed.name}")
        return placed.raw(int.from_bytes(word, "little"))
