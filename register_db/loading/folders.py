"""Loading the shipped database with a user's folder laid over it."""

import copy
import os
from collections.abc import Sequence
from functools import lru_cache, partial
from pathlib import Path

from register_db.errors import DatabaseError
from register_db.files import selection
from register_db.files.store import Folder, Texts
from register_db.history.revisions import History, state_hash
from register_db.history.versions import name_state, own_folder, read_texts, state_at
from register_db.loading.database import Database
from register_db.loading.upgrades import yield_to_own_findings

__all__ = ["DbArgument", "assemble", "check", "load", "load_folders", "settled"]

DbArgument = str | os.PathLike[str] | Database | None


def load(db: DbArgument = None) -> Database:
    """The shipped database, with the user's own findings laid over it. `db` is `[DIR][@REVISION][@BASIS]`.

    Without a folder, that in MMIO_DB is used, or else the nearest `mmio-db` in or above the current one.
    """
    if isinstance(db, Database):
        return db
    folder, revision, basis = selection.select(db)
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
    folder, revision, _ = selection.select(db)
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
