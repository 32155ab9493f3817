"""Finding fields, rejected ideas, notes and revisions by the words in them."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from register_db.errors import DatabaseError
from register_db.files import selection
from register_db.files.store import Folder
from register_db.history.revisions import History, Revision
from register_db.history.versions import own_folder
from register_db.loading.database import Database
from register_db.loading.namings import OtherName
from register_db.lookup.describing import entries_of
from register_db.lookup.other_names import OtherNames
from register_db.model.chips import ChipSet
from register_db.model.definitions import Field, Place

__all__ = ["Found", "revisions_of", "search"]


class Found(NamedTuple):
    """What a search found. Each field has only the places that match."""

    fields: list[Field]
    rejected: list[Field]
    notes: list[Revision]
    revisions: list[Revision]
    other_names: list[OtherName]
    """Other projects' names and offsets that match, each with its word's offset, whether or not a field is there."""


def revisions_of(db: Database) -> list[Revision]:
    """The standing revisions of the user's folder, then of the shipped data, newest first; none later than `db`."""
    found: list[Revision] = []
    for path in filter(None, (own_folder(db.folder), selection.SHIPPED)):
        history = History(Folder(path))
        if db.is_past and path == (own_folder(db.folder) or selection.SHIPPED):
            history.stop_at(db.revision[:12])
        undone = history.undone()
        found += [revision for revision in history if revision.id not in undone]
    return found


def search(db: Database, text: str, chips: ChipSet | None = None, status: str | None = None) -> Found:
    """Whatever holds every word of `text`, in any letter case. An address or offset matches as a whole."""
    words = text.casefold().split()
    others = OtherNames(db)
    found = Found([], [], [], [], [] if status else _other_names(others, words, chips))
    for field in entries_of(db, chips, status):
        places = [p for p in field.places if _holds(words, _words_of(db, field, p), p, others.of(field, p))]
        for hits, is_rejected in ((found.fields, False), (found.rejected, True)):
            if chosen := tuple(place for place in places if (place.status == "rejected") == is_rejected):
                hits.append(replace(field, places=chosen))
    # A revision's reason is not marked with a basis, so a clean-room search leaves revisions out.
    for old in revisions_of(db) if status is None and not db.basis else ():
        cited = (f"{evidence.file} {evidence.sha256}" for evidence in old.evidence)
        said = (old.id, old.author, old.summary, old.why, old.conditions, old.outcome, *cited)
        if _holds(words, " ".join(said)) and _is_on(db, old, chips):
            (found.notes if old.action == "note" else found.revisions).append(old)
    return found


def _words_of(db: Database, field: Field, place: Place) -> str:
    names = (field.name, *field.aliases, *field.log_names, *place.values, field.role or "")
    chips = (db.chips.describe(place.chips), *(name for name in place.chips if name in db.chips.generations))
    return " ".join((*names, field.description, place.note, place.status, *place.sources, *chips))


def _other_names(others: OtherNames, words: list[str], chips: ChipSet | None) -> list[OtherName]:
    found: dict[tuple[object, ...], OtherName] = {}
    for other in others.words:
        other = other._replace(offset=others.offset_of(other))
        if words and (not chips or other.chips & chips) and all(_is_said(word, other) for word in words):
            found.setdefault((other.name or other.offset, other.chips, other.sources), other)  # one for an array
    with_names = {(other.space, other.addr) for other in found.values() if other.name}
    return [other for other in found.values() if other.name or (other.space, other.addr) not in with_names]


def _is_said(word: str, other: OtherName) -> bool:
    """A name matches in whole parts, as `pecfg`, `opmode` or `ne.maccfg`: many are as short as `En`."""
    parts = word.removeprefix("aneregs.").removeprefix("anetd.")
    return f".{parts}." in f".{other.name.casefold()}." or (other.offset is not None and _number(word) == other.offset)


def _holds(words: list[str], text: str, place: Place | None = None, others: Sequence[OtherName] = ()) -> bool:
    text = text.casefold()
    return all(
        word in text or (place is not None and _is_at(word, place)) or any(_is_said(word, other) for other in others)
        for word in words
    )


def _number(word: str) -> int | None:
    return int(word, 16) if re.fullmatch(r"0x[0-9a-f]+", word) else None


def _is_at(word: str, place: Place) -> bool:
    wanted = _number(word)
    return wanted is not None and any(addr == wanted for _, addr in place.elements())


def _is_on(db: Database, revision: Revision, chips: ChipSet | None) -> bool:
    try:
        return not chips or not revision.chips or bool(db.chips.select(revision.chips) & chips)
    except DatabaseError:
        return False
