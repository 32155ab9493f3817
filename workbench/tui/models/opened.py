"""The runs that are open together."""

import os
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import register_db
from captures.errors import InputError
from captures.journal_reader import JournalReader
from captures.progress import Progress
from captures.recovery import live_journal
from register_db import Database
from workbench.api.run import Run
from workbench.core.bookmarks import Bookmarks
from workbench.core.loading import DbArgument, open_run
from workbench.tui.base.guard import FAULTS, reason
from workbench.tui.models.live import Follower

__all__ = ["Opened", "Request", "open_all"]


@dataclass(frozen=True)
class Request:
    """Files to open, each with its chip, and how."""

    paths: Sequence[str]
    chips: Sequence[str | None]
    db: DbArgument = None
    baseline: str | None = None
    partial: bool = False
    where: str = ""
    same_devices: Sequence[str] = ()


@dataclass
class Opened:
    """The runs of a request, with their bookmarks and notices."""

    request: Request
    runs: list[Run]
    baseline: Run | None = None
    follower: Follower | None = None
    notices: dict[int, list[str]] = field(default_factory=dict)
    notes: dict[int, dict[tuple[str, int], str]] = field(default_factory=dict)
    """Each run's bookmarks: their notes by kind and number."""
    _stamp: Hashable = None

    @property
    def db(self) -> Database:
        """The database that names them all."""
        return self.runs[0].db

    @property
    def names(self) -> list[str]:
        """The shortest ends of the runs' paths that tell them apart."""
        paths = [Path(os.path.abspath(run.name)).parts for run in self.runs]
        for depth in range(1, max(map(len, paths))):
            if len({parts[-depth:] for parts in paths}) == len(set(paths)):
                break
        return ["/".join(parts[-depth:]) for parts in paths]

    @property
    def is_live(self) -> bool:
        """Whether the run is a recording that goes on."""
        return bool(self.follower and self.follower.is_live)

    def add_notices(self, number: int, notices: Iterable[str]) -> None:
        """Keep those of a run's notices that are new."""
        self.notices[number] = list(dict.fromkeys([*self.notices[number], *notices]))

    def editor(self) -> "register_db.Editor":
        """The editor of the user's findings. A new one also finds a folder that was made since."""
        return register_db.Editor(self.request.db)

    def changed_db(self) -> Database | None:
        """The database as it now stands, if that is not how the runs have it. Runs in a thread."""
        if self.db.is_past or isinstance(self.request.db, Database):
            return None
        editor = self.editor()
        before, self._stamp = self._stamp, editor.stamp()
        if before == self._stamp:
            return None
        db = editor.load()
        return None if db.revision == self.db.revision else db

    def letter(self, number: int) -> str:
        """What a run is called in a comparison."""
        return chr(ord("A") + number) if len(self.runs) <= 26 else str(number + 1)

    def use_db(self, db: Database) -> None:
        """Name everything by another database."""
        self.runs = [run.with_db(db) for run in self.runs]
        self.baseline = self.baseline and self.baseline.with_db(db)

    def set_bookmark(self, run: int, kind: str, number: int, note: str | None) -> None:
        """Give an event or task a note, or with None remove its bookmark."""
        bookmarks = Bookmarks(self.runs[run].name)
        if note is None:
            bookmarks.remove(kind, number)
        else:
            bookmarks.add(kind, number, note)
        self.read_bookmarks(run)

    def read_bookmarks(self, number: int) -> None:
        """Read a run's bookmarks again."""
        found = {(kind, at): note for kind, at, note in Bookmarks(self.runs[number].name)}
        self.notes[number].clear()
        self.notes[number].update(found)


def _follow(reader: JournalReader, request: Request, db: Database, progress: Progress) -> Opened:
    follower = Follower(reader, request.paths[0], db.chip(request.chips[0]))
    return Opened(request, [follower.catch_up(db, progress) or follower.run(db)], follower=follower)


def open_all(request: Request, progress: Progress) -> Opened:
    """Load the files. One recording that is still running is followed. Runs in a thread."""
    db = register_db.load(request.db)
    if len(request.paths) == 1 and (reader := live_journal(request.paths[0])):
        opened = _follow(reader, request, db, progress)
    else:
        opened = Opened(request, [])
        for number, (path, chip) in enumerate(zip(request.paths, request.chips, strict=True)):
            progress(number, len(request.paths))
            try:
                opened.runs.append(Run.of(open_run(path, chip, db, partial=request.partial, progress=progress)))
            except register_db.DatabaseError as error:
                raise InputError(str(error), path) from None
        if request.baseline:
            baseline = open_run(request.baseline, request.chips[0], db, partial=request.partial, progress=progress)
            opened.baseline = Run.of(baseline)
    for number, run in enumerate(opened.runs):
        opened.notices[number], opened.notes[number] = list(run.info.notices), {}
        _ = run.chip  # inferring it reads events, which is not for the thread that draws
        try:
            opened.read_bookmarks(number)
        except FAULTS as fault:
            opened.notices[number].append(reason(fault))
    return opened
