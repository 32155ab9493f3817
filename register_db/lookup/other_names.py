"""Our fields under other projects' names, and at offsets in the 0x274-byte task."""

from collections.abc import Iterator

from register_db.loading.database import Database
from register_db.loading.namings import OtherName, read_namings
from register_db.model.definitions import Field, Place

__all__ = ["OtherNames"]


class OtherNames:
    """A database's `[naming]` entries, within its basis."""

    def __init__(self, db: Database) -> None:
        names = read_namings(db.built)[0]
        allowed = [name for name in names if db.allows(name.sources)]
        self.words = [word for name in allowed for word in _each_word(name)]
        """Each of one word."""
        self._at: dict[tuple[str, int], list[OtherName]] = {}
        for word in self.words:
            self._at.setdefault((word.space, word.addr), []).append(word)

    def of(self, field: Field, place: Place) -> list[OtherName]:
        """What is said of any of a place's bits."""
        near = (word for _, addr in place.elements() for word in self._at.get((field.space, addr), ()))
        return [word for word in near if word.chips & place.chips and place.mask >> word.lsb & (1 << word.width) - 1]

    def offset_of(self, word: OtherName) -> int | None:
        """Where a word lies in the task."""
        beside = self._at[word.space, word.addr]
        return next((each.offset for each in beside if each.offset is not None and each.chips & word.chips), None)


def _each_word(name: OtherName) -> Iterator[OtherName]:
    for step in range(0, 4 * name.words, 4):
        yield name._replace(addr=name.addr + step, words=1, offset=None if name.offset is None else name.offset + step)
