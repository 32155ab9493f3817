"""What a `db` value means: which folder, at which revision, and which kinds of fact."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from register_db.errors import DatabaseError, did_you_mean
from register_db.model.definitions import BASES

__all__ = ["ENVIRONMENT_VARIABLE", "PROJECT_FOLDER", "SHIPPED", "DbChoice", "is_shipped", "parse_basis", "select"]

SHIPPED = Path(__file__).parents[1] / "data"
ENVIRONMENT_VARIABLE = "MMIO_DB"
PROJECT_FOLDER = "mmio-db"


class DbChoice(NamedTuple):
    """A `db` value, taken apart."""

    folder: Path | None
    revision: str | None = None
    basis: tuple[str, ...] = ()


def parse_basis(words: str | Iterable[str]) -> tuple[str, ...]:
    """Such as `observation,documentation`, in a fixed order."""
    given = [word.strip().lower() for word in (words.split(",") if isinstance(words, str) else words)]
    for word in given:
        if word not in BASES:
            raise DatabaseError(f"basis must be one of {', '.join(BASES)}, not {word!r}{did_you_mean(word, BASES)}")
    return tuple(basis for basis in BASES if basis in given)


def select(db: str | os.PathLike[str] | None) -> DbChoice:
    """Read `[DIR][@REV][@BASIS]`. What it leaves out comes from MMIO_DB, and then from the project folder."""
    given = _parse("" if db is None else os.fspath(db))
    if given.folder:
        return given
    usual = _parse(os.environ.get(ENVIRONMENT_VARIABLE, ""))
    return DbChoice(usual.folder or _project_folder(), given.revision or usual.revision, given.basis or usual.basis)


def is_shipped(folder: Path | None) -> bool:
    """Whether a folder is the shipped data itself, which maintainers edit in place."""
    return folder is not None and folder.resolve() == SHIPPED.resolve()


def _parse(text: str) -> DbChoice:
    marks: list[str] = []
    while "@" in os.path.basename(text) and not os.path.isdir(text):
        text, _, mark = text.rpartition("@")
        marks.append(mark)
    bases = [mark for mark in marks if "," in mark or mark.lower() in BASES]
    revisions = [mark for mark in marks if mark not in bases]
    if len(revisions) > 1 or len(bases) > 1 or "" in marks:
        raise DatabaseError(f"expected DIR@REVISION@BASIS or part of it, not {'@'.join([text, *marks[::-1]])!r}")
    folder = Path(os.path.expanduser(text)) if text else None
    return DbChoice(folder, revisions[0] if revisions else None, parse_basis(bases[0]) if bases else ())


def _project_folder() -> Path | None:
    try:
        here = Path.cwd()
    except OSError:
        return None
    return next((at / PROJECT_FOLDER for at in (here, *here.parents) if os.path.isdir(at / PROJECT_FOLDER)), None)
