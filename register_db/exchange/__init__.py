"""The database in other tools' formats."""

import os
from collections.abc import Sequence

from register_db.errors import DatabaseError, did_you_mean
from register_db.exchange import c_header, m1n1_map, markdown, svd_writer
from register_db.exchange.register_map import Scope
from register_db.loading.folders import DbArgument, load
from register_db.model.chips import Chip
from register_db.model.definitions import DESCRIPTOR_SPACES

__all__ = ["export", "format_of"]

_WRITERS = {"svd": svd_writer.render, "c": c_header.render, "m1n1": m1n1_map.render, "markdown": markdown.render}
_SUFFIXES = {".svd": "svd", ".xml": "svd", ".h": "c", ".py": "m1n1", ".md": "markdown"}


def format_of(path: str | os.PathLike[str]) -> str:
    """The format that a file's name asks for."""
    suffix = os.path.splitext(path)[1].lower()
    if suffix not in _SUFFIXES:
        raise DatabaseError(f"give --format, or a name that ends in {', '.join(_SUFFIXES)}", os.fspath(path))
    return _SUFFIXES[suffix]


def export(db: DbArgument, format: str, chip: str | Chip | None = None, spaces: Sequence[str] = ()) -> str:
    """The text of a CMSIS-SVD file (`svd`), a C header (`c`), an m1n1 register map (`m1n1`) or `markdown`."""
    loaded = load(db)
    if format not in _WRITERS:
        raise DatabaseError(f"format must be one of {', '.join(_WRITERS)}, not {format!r}")
    known = (*DESCRIPTOR_SPACES, *loaded.devices, *loaded.structures)
    spaces = [spaces] if isinstance(spaces, str) else spaces
    for space in spaces:
        if space not in known:
            hint = f"; that is a block of {loaded.blocks[space].space}" if space in loaded.blocks else ""
            raise DatabaseError(f"unknown space {space!r}{hint or did_you_mean(space, known)}")
    scope = Scope(loaded, loaded.chip(chip), tuple(dict.fromkeys(spaces or known)), bool(spaces))
    return _WRITERS[format](scope)
