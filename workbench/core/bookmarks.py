"""Bookmarks with notes, kept in a JSON file beside their capture."""

import fcntl
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from captures.atomic import atomic_output
from captures.errors import InputError
from captures.journal import JOURNAL_SUFFIX

__all__ = ["Bookmark", "Bookmarks"]

_FORMAT = 1
_SUFFIX = ".bookmarks.json"
_MAX_BYTES = 16 << 20


class Bookmark(NamedTuple):
    """A note on one event or task."""

    kind: str
    """`event` or `task`."""
    number: int
    note: str = ""


class Bookmarks:
    """The bookmarks of a capture, log or program. Each change is saved at once, on top of what others saved."""

    def __init__(self, capture: str | os.PathLike[str]) -> None:
        self.path = Path(os.fspath(capture).removesuffix(JOURNAL_SUFFIX) + _SUFFIX)

    def __iter__(self) -> Iterator[Bookmark]:
        """The events' bookmarks in order, then the tasks'."""
        return iter(sorted(self._read().values()))

    def add(self, kind: str, number: int, note: str = "") -> None:
        """Bookmark an `event` or a `task`, or replace its note."""
        if not _is_sound(bookmark := Bookmark(kind, number, note)):
            raise InputError(f"a bookmark needs 'event' or 'task', a number from 0 and a text, not {tuple(bookmark)}")
        with self._editing() as marks:
            marks[kind, number] = bookmark

    def remove(self, kind: str, number: int) -> None:
        """Take a bookmark away, if it is there."""
        with self._editing() as marks:
            marks.pop((kind, number), None)

    def _read(self) -> dict[tuple[str, int], Bookmark]:
        try:
            with self.path.open("rb") as file:
                data = file.read(_MAX_BYTES + 1)
        except FileNotFoundError:
            return {}
        if len(data) > _MAX_BYTES:
            raise InputError(f"larger than {_MAX_BYTES:,} bytes, which is the limit for bookmarks", self.path)
        try:
            stored: Any = json.loads(data)
            version = int(stored["format"])
            found = [] if version > _FORMAT else [Bookmark(**entry) for entry in stored["bookmarks"]]
        except (ValueError, TypeError, KeyError, OverflowError, RecursionError) as error:
            raise InputError(f"damaged, and left as it is ({error})", self.path) from None
        if version > _FORMAT:
            cause = f"bookmark format {version} is newer than format {_FORMAT}, which this release reads"
            raise InputError(f"{cause}; upgrade mmio-workbench", self.path)
        for position, bookmark in enumerate(found, 1):
            if not _is_sound(bookmark):
                raise InputError("damaged, and left as it is", self.path, f"bookmark {position}")
        return {(bookmark.kind, bookmark.number): bookmark for bookmark in found}

    @contextmanager
    def _editing(self) -> Iterator[dict[tuple[str, int], Bookmark]]:
        try:
            with _locked(self.path.parent):
                marks = self._read()
                yield marks
                if not marks:
                    self.path.unlink(missing_ok=True)
                    return
                stored = {"format": _FORMAT, "bookmarks": [mark._asdict() for mark in sorted(marks.values())]}
                with atomic_output(self.path, overwrite=True) as scratch:
                    scratch.write_text(json.dumps(stored, indent=1) + "\n")
        except OSError as error:
            cause = f"can't be saved ({error.strerror}); bookmarks need the capture in a folder that you can write to"
            raise InputError(cause, self.path) from None


def _is_sound(bookmark: Bookmark) -> bool:
    kind, number, note = bookmark
    return kind in ("event", "task") and type(number) is int and number >= 0 and isinstance(note, str)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        with suppress(OSError):  # some network file systems have no locks
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)
