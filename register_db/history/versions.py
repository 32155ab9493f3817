"""Naming the state of a database, and getting the state back from its name."""

import json
import os
import re
import warnings
from contextlib import suppress
from pathlib import Path

from register_db.errors import DatabaseError, did_you_mean
from register_db.files import cache, selection
from register_db.files.store import Folder, Texts
from register_db.history.revisions import History, state_hash
from register_db.model.definitions import BASES

__all__ = ["history_of", "keep_state", "name_state", "own_folder", "read_texts", "state_at"]

_STATE = re.compile(r"(?:([0-9a-f]{12})\+)?([0-9a-f]{12})")


def own_folder(folder: Path | None) -> Path | None:
    """The folder that lies over the shipped data, if there is one."""
    return None if selection.is_shipped(folder) else folder


def read_texts(path: Path, faults: list[DatabaseError] | None = None) -> Texts:
    """What a folder holds now."""
    if not path.exists():
        raise DatabaseError("no such database folder", str(path))
    folder = Folder(path)
    with folder.locked():
        return folder.texts(faults)


def history_of(db: str | os.PathLike[str] | None) -> History:
    """The revisions of the user's folder, or without one of the shipped data, up to any that `db` names."""
    folder, word, _ = selection.select(db)
    if folder and not folder.is_dir():
        raise DatabaseError("no such database folder", str(folder))
    history = History(Folder(selection.SHIPPED if folder is None or word == "shipped" else folder))
    if word and word != "shipped":
        if (last := history.find(word)) is None:
            raise DatabaseError(f"no revision {word!r}", str(history.folder.path))
        history.stop_at(last.id)
    return history


def keep_state(texts: Texts) -> None:
    """Put a copy in the cache. Its name is its hash, so it needs no other checksum."""
    cache.write("states", state_hash(texts), json.dumps(texts).encode())


def name_state(folder: Path | None, shipped: Texts, own: Texts) -> str:
    """The id of the newest revision with these files, or else their hashes, with a copy kept in the cache."""
    lower, upper = state_hash(shipped), state_hash(own)
    keep_state(shipped)
    for path, wanted in ((own_folder(folder), (upper, lower)), (None if own else selection.SHIPPED, (lower, ""))):
        with suppress(DatabaseError, OSError):
            for revision in History(Folder(path)) if path else ():
                if (revision.state, revision.shipped) == wanted:
                    return revision.id
    if not own:
        return lower
    keep_state(own)
    return f"{upper}+{lower}"


def state_at(folder: Path | None, word: str) -> tuple[Texts, Texts, str | None]:
    """The shipped files and the user's own at a revision, with its name if they are exactly as they were."""
    mine = own_folder(folder)
    if word == "shipped":
        return read_texts(selection.SHIPPED), {}, None
    if mine and not mine.is_dir():
        raise DatabaseError("no such database folder", str(mine))
    if mine and (revision := (history := History(Folder(mine))).find(word)):
        return _over_shipped(revision.shipped, history.texts(revision), revision.id)
    if mine and history.names and word == f"~{len(history.names)}":
        first = history.read(history.names[0])
        return _over_shipped(first.shipped, history.texts_before(first), None)
    if not (mine and word.startswith("~")) and (revision := (history := History(Folder(selection.SHIPPED))).find(word)):
        return history.texts(revision), {}, revision.id
    if hashes := _STATE.fullmatch(word.lower()):
        if hashes[1] and (own := _find_state(mine, hashes[1])) is not None:
            return _over_shipped(hashes[2], own, hashes[0])
        if not hashes[1] and (shipped := _find_state(selection.SHIPPED, hashes[2])) is not None:
            return shipped, {}, hashes[0]
    hint = did_you_mean(word, (*BASES, "shipped")) or "; `mmio db log` lists them"
    raise DatabaseError(f"no revision {word!r}{hint}", str(folder) if folder else None)


def _over_shipped(wanted: str, own: Texts, name: str | None) -> tuple[Texts, Texts, str | None]:
    if (found := _find_state(selection.SHIPPED, wanted)) is not None:
        return found, own, name
    message = f"the revision was made over shipped data {wanted}, which is not here; this release's lies under it"
    warnings.warn(message, stacklevel=2)
    return read_texts(selection.SHIPPED), own, None


def _find_state(path: Path | None, wanted: str) -> Texts | None:
    if path:
        if state_hash(texts := read_texts(path)) == wanted:
            return texts
        history = History(Folder(path))
        if revision := next((old for old in history if old.state == wanted), None):
            return history.texts(revision)
    with suppress(ValueError, AttributeError, RecursionError):
        if _STATE.fullmatch(wanted) and state_hash(texts := json.loads(cache.read("states", wanted))) == wanted:
            return texts
    return None
