"""Revisions: who changed a folder, when, why and on what evidence, and what the folder then held.

Each is two new files with a name of their own, so histories merge in git. `history/TIME-ID.toml` is for people.
`history/states/ID.json.gz` holds the files that differ from an earlier revision's, and what this one replaced.
"""

from __future__ import annotations

import gzip
import hashlib
import json
import os
import re
import zlib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple, get_type_hints

from register_db.errors import DatabaseError
from register_db.files.entries import Entry, check_format, parse_toml, toml_source
from register_db.files.store import HISTORY, Folder, Texts
from register_db.files.toml_text import table_text

__all__ = ["Evidence", "History", "Revision", "Step", "differences", "state_hash"]

_FORMAT = 1
_STAMP = "%Y%m%d-%H%M%S-%f"
_ID = re.compile(r"[0-9a-f]{12}")


@dataclass(frozen=True)
class Evidence:
    """A capture, known by its hash, and the event or task in it that shows a fact."""

    sha256: str
    file: str = ""
    event: int | None = None
    task: int | None = None

    @classmethod
    def of(cls, path: str | os.PathLike[str], event: int | None = None, task: int | None = None) -> Evidence:
        """Cite a file. Only its name is kept, not the folder that it is in."""
        if not os.path.isfile(path):
            raise DatabaseError("no such file to cite as evidence", os.fspath(path))
        with open(path, "rb") as stream:
            digest = hashlib.file_digest(stream, "sha256").hexdigest()
        return cls(digest, Path(path).name, *(None if number is None else int(number) for number in (event, task)))

    def __str__(self) -> str:
        positions = (f" {name} {n}" for name, n in (("event", self.event), ("task", self.task)) if n is not None)
        return f"{self.file}{''.join(positions)} (sha256 {self.sha256[:16]})".strip()


@dataclass(frozen=True)
class Revision:
    """One change to a database folder, or one experiment note."""

    id: str
    time: datetime
    author: str
    action: str
    """The `mmio db` command that made it, such as `promote` or `undo`; or `edit` for changes made by hand."""
    summary: str
    why: str
    names: tuple[str, ...] = ()
    chips: str = ""
    conditions: str = ""
    outcome: str = ""
    undoes: str = ""
    state: str = ""
    """The hash of the folder's files afterwards."""
    shipped: str = ""
    """The hash of the shipped data that lay under them."""
    evidence: tuple[Evidence, ...] = ()


class Step(NamedTuple):
    """The files of a revision. None stands for a file that is absent."""

    parent: str | None
    files: Mapping[str, str | None]
    replaced: Mapping[str, str | None]


def state_hash(texts: Texts) -> str:
    """A name for what a folder holds, the same wherever it is and whatever its line ends."""
    joined = "\0".join(f"{name}\0{text}" for name, text in sorted(texts.items()))
    return hashlib.sha256(joined.encode(errors="surrogatepass")).hexdigest()[:12]


def differences(old: Texts, new: Texts) -> dict[str, str | None]:
    """The files that differ, as they are in `new`."""
    return {name: new.get(name) for name in sorted({*old, *new}) if old.get(name) != new.get(name)}


class History:
    """The revisions of one folder."""

    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        self.names = folder.history_names()

    def __iter__(self) -> Iterator[Revision]:
        """Newest first."""
        return map(self.read, reversed(self.names))

    def read(self, name: str) -> Revision:
        """The revision in one file. Keys that a later release has added are passed over."""
        file = str(self.folder.path / name)
        try:
            top = Entry("", "", parse_toml(toml_source(self.folder.read(name) or b"", file), file), file)
            check_format(top, _FORMAT)
            time = datetime.fromisoformat(top.need("time", str)).astimezone(UTC)
        except DatabaseError:
            raise
        except (ValueError, RecursionError, OverflowError) as error:
            raise DatabaseError(f"not a valid revision: {error}", file) from None
        if not _ID.fullmatch(top.need("id", str)):
            raise top.fail("id must be 12 hexadecimal digits")
        cited = [Entry("evidence", "", table, file) for table in top.items("evidence", dict)]
        evidence = tuple(
            Evidence(e.need("sha256", str), e.get("file", str, default=""), e.get("event", int), e.get("task", int))
            for e in cited
        )
        words = {key: top.get(key, str, default="") for key, kind in get_type_hints(Revision).items() if kind is str}
        return Revision(**words, time=time, names=top.items("names", str), evidence=evidence)

    def find(self, word: str) -> Revision | None:
        """A revision by the start of its id, by its state's hash, or as `~2`: two before the newest."""
        if re.fullmatch(r"~\d{1,9}", word, re.ASCII):
            return self.read(self.names[-1 - int(word[1:])]) if int(word[1:]) < len(self.names) else None
        word = word.lower()
        named = [name for name in self.names if len(word) >= 4 and name.rpartition("-")[2].startswith(word)]
        if len(named) > 1:
            raise DatabaseError(f"{len(named)} revisions start with {word}; give more digits", str(self.folder.path))
        return self.read(named[0]) if named else next((old for old in self if old.state == word), None)

    def faults(self) -> list[DatabaseError]:
        """The faults of the revisions' own files."""
        faults = []
        for name in self.names:
            try:
                self.step(self.read(name).id)
            except DatabaseError as fault:
                faults.append(fault)
        return faults

    def stop_at(self, revision_id: str) -> None:
        """Leave out the revisions after one; or all, if it isn't here."""
        last = next((at for at, name in enumerate(self.names) if revision_id in name), -1)
        del self.names[last + 1 :]

    def undone(self) -> set[str]:
        """The ids of the revisions that an undo, itself standing, has taken back."""
        undone: set[str] = set()
        for revision in self:
            if revision.undoes and revision.id not in undone:
                undone.add(revision.undoes)
        return undone

    def step(self, revision_id: str) -> Step:
        """The files that a revision stored."""
        name = f"{HISTORY}/states/{revision_id}.json.gz"
        raw, file = self.folder.read(name), str(self.folder.path / name)
        if raw is None:
            raise DatabaseError(f"is missing, so the files of revision {revision_id} are unknown", file)
        try:
            top = Entry("", "", dict(json.loads(gzip.decompress(raw))), file)
        except (ValueError, TypeError, OSError, EOFError, zlib.error, RecursionError) as error:
            raise DatabaseError(f"is damaged: {error}", file) from None
        check_format(top, _FORMAT)
        step = Step(top.get("parent", str), top.need("files", dict), top.need("replaced", dict))
        sound = all(
            isinstance(text, str | None) and name.endswith(".toml") and not re.search(r"(^|/)[./]|\0", name)
            for name, text in (*step.files.items(), *step.replaced.items())
        )
        if not sound or not _ID.fullmatch(step.parent or revision_id):
            raise DatabaseError("is damaged: it holds something other than database files", file)
        return step

    def texts(self, revision: Revision) -> Texts:
        """What the folder held just after a revision."""
        files: dict[str, str | None] = {}
        seen: set[str] = set()
        at: str | None = revision.id
        while at and at not in seen:
            seen.add(at)
            at, changed, _ = self.step(at)
            for name, text in changed.items():
                files.setdefault(name, text)
        texts = {name: text for name, text in sorted(files.items()) if text is not None}
        if state_hash(texts) != revision.state:
            raise DatabaseError(f"the stored files of revision {revision.id} are damaged", str(self.folder.path))
        return texts

    def texts_before(self, revision: Revision) -> Texts:
        """What the folder held just before a revision."""
        files = {**self.texts(revision), **self.step(revision.id).replaced}
        return {name: text for name, text in sorted(files.items()) if text is not None}

    def append(self, revision: Revision, step: Step) -> dict[str, bytes]:
        """The files that record a revision as the newest, even if the clock says otherwise."""
        time = revision.time.replace(tzinfo=None)
        if self.names and (stamp := re.search(r"/(\d{8}-\d{6}-\d{6})-", self.names[-1])):
            with suppress(ValueError, OverflowError):
                time = max(time, datetime.strptime(stamp[1], _STAMP) + timedelta(microseconds=1))
        self.names.append(f"{HISTORY}/{time.strftime(_STAMP)}-{revision.id}.toml")
        table: dict[str, Any] = {"format": _FORMAT} | {key: value for key, value in asdict(revision).items() if value}
        table["time"] = revision.time.isoformat()
        if revision.evidence:
            table["evidence"] = [{k: v for k, v in cited.items() if v is not None} for cited in table["evidence"]]
        stored = gzip.compress(json.dumps({"format": _FORMAT, **step._asdict()}).encode(), mtime=0)
        return {f"{HISTORY}/states/{revision.id}.json.gz": stored, self.names[-1]: table_text(None, table).encode()}
