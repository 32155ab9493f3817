"""A database folder on disk. Several files change together or not at all, whoever else writes and whatever is killed.

A writer locks the folder, and commits by renaming into place one pending file that holds the whole change. It then
writes each file and removes the pending one. Readers lay a pending file over what they find. The next writer ends it.
"""

import base64
import codecs
import fcntl
import glob
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath

from captures.atomic import atomic_output
from register_db.errors import DatabaseError
from register_db.files.entries import toml_source

__all__ = ["HISTORY", "Folder", "Texts"]

HISTORY = "history"
MAX_FILE_BYTES = 64 << 20

Texts = dict[str, str]
"""The text of a folder's database files, by their path inside it."""

_PENDING = ".pending.json"


def _write(path: Path, data: bytes) -> None:
    path = path.resolve()  # so that a link to the file stays a link
    path.parent.mkdir(parents=True, exist_ok=True)
    for scratch in path.parent.glob(f".{glob.escape(path.name[:100])}.*.tmp"):  # left by a writer that was killed
        scratch.unlink()
    with atomic_output(path, overwrite=True) as scratch:
        scratch.write_bytes(data)


class Folder:
    """The files of one database folder, which need not exist until it is written."""

    def __init__(self, path: Path) -> None:
        self.path = path

    @contextmanager
    def locked(self, write: bool = False) -> Iterator[None]:
        """Keep writers out, or with `write` everyone else. The lock is on the folder itself, and dies with us."""
        if self.path.exists() and not self.path.is_dir():
            raise DatabaseError("is a file, not a database folder", str(self.path))
        if write:
            self.path.mkdir(parents=True, exist_ok=True)
        elif not self.path.exists():
            yield
            return
        handle = os.open(self.path, os.O_RDONLY)
        try:
            try:
                fcntl.flock(handle, fcntl.LOCK_EX if write else fcntl.LOCK_SH)
            except OSError as error:
                if write:
                    raise DatabaseError(f"can't lock the folder: {error.strerror}", str(self.path)) from None
            yield
        finally:
            os.close(handle)

    def texts(self, faults: list[DatabaseError] | None = None) -> Texts:
        """Every TOML file that is neither hidden nor history. With `faults`, unreadable ones are listed there."""
        pending = self._pending()
        names = {*self._walk(), *(name for name in pending if not name.startswith(f"{HISTORY}/"))}
        texts = {}
        for name in sorted(names):
            try:
                if (raw := pending[name] if name in pending else self._on_disk(name)) is not None:
                    texts[name] = toml_source(raw, str(self.path / name))
            except DatabaseError as fault:
                if faults is None:
                    raise
                faults.append(fault)
        return texts

    def stamp(self) -> frozenset[tuple[str, int, int, int]]:
        """The name, identity, size and time of each database file."""
        stamps = set()
        for name in (*self._walk(), _PENDING):
            with suppress(OSError):  # removed meanwhile
                status = (self.path / name).stat()
                stamps.add((name, status.st_ino, status.st_size, status.st_mtime_ns))
        return frozenset(stamps)

    def history_names(self) -> list[str]:
        """The revisions' files, oldest first."""
        folder = self.path / HISTORY
        names = {f"{HISTORY}/{name}" for name in (os.listdir(folder) if folder.is_dir() else ()) if name[0] != "."}
        names |= {name for name in self._pending() if name.startswith(f"{HISTORY}/")}
        return sorted(name for name in names if name.endswith(".toml"))

    def read(self, name: str) -> bytes | None:
        """A file of the history, if it is there."""
        # A writer may finish between the first two looks.
        return self._on_disk(name) or self._pending().get(name) or self._on_disk(name)

    def commit(self, texts: Mapping[str, str | None], records: Mapping[str, bytes]) -> None:
        """Write or, for None, remove database files, and add files to the history. The write lock must be held."""
        self._finish()
        changes: dict[str, tuple[bytes | None, bytes | None]] = {name: (None, data) for name, data in records.items()}
        for name, text in texts.items():
            old = self._on_disk(name)
            changes[name] = old, None if text is None else _encode_like(text, old or b"")
        for name in changes:
            parent = next(parent for parent in (self.path / name).parents if parent.exists())
            if not parent.is_dir() or not os.access(parent, os.W_OK):
                raise DatabaseError("is not a folder that can be written", str(parent))
        coded = {name: [_to_json(old), _to_json(new)] for name, (old, new) in changes.items()}
        _write(self.path / _PENDING, json.dumps(coded).encode())
        self._finish()

    def _finish(self) -> None:
        for name, data in self._pending().items():
            if data is not None:
                _write(self.path / name, data)
            else:
                (self.path / name).unlink(missing_ok=True)
                if "/" in name:
                    with suppress(OSError):
                        (self.path / name).parent.rmdir()
        (self.path / _PENDING).unlink(missing_ok=True)

    def _pending(self) -> dict[str, bytes | None]:
        """What an interrupted write has yet to do. A file that has been edited since stays as its editor left it."""
        raw = self._on_disk(_PENDING)
        if raw is None:
            return {}
        try:
            changes = {name: (_from_json(old), _from_json(new)) for name, (old, new) in json.loads(raw).items()}
            if any(name.startswith("/") or ".." in PurePosixPath(name).parts for name in changes):
                raise ValueError("it names a file outside the folder")
        except (ValueError, TypeError, AttributeError) as error:
            raise DatabaseError(f"is damaged ({error}); delete it", str(self.path / _PENDING)) from None
        return {name: new for name, (old, new) in changes.items() if self._on_disk(name) == old}

    def _on_disk(self, name: str) -> bytes | None:
        path = self.path / name
        if not path.is_file():
            return None
        if path.stat().st_size > MAX_FILE_BYTES:
            raise DatabaseError(f"is larger than {MAX_FILE_BYTES >> 20} MiB; split it", str(path))
        return path.read_bytes()

    def _walk(self) -> Iterator[str]:
        for parent, folders, files in os.walk(self.path):
            inside = Path(parent).relative_to(self.path)
            folders[:] = [name for name in folders if name[0] != "." and (inside.parts or name != HISTORY)]
            yield from ((inside / name).as_posix() for name in files if name[0] != "." and name.endswith(".toml"))


def _encode_like(text: str, old: bytes) -> bytes:
    """Keep a file's line ends and byte order mark, so that a diff shows only the change."""
    data = text.replace("\n", "\r\n").encode() if b"\r\n" in old else text.encode()
    return codecs.BOM_UTF8 + data if old.startswith(codecs.BOM_UTF8) else data


def _to_json(data: bytes | None) -> str | None:
    return None if data is None else base64.b64encode(data).decode()


def _from_json(text: str | None) -> bytes | None:
    return None if text is None else base64.b64decode(text, validate=True)
