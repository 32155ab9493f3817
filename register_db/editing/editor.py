"""Changing a database folder. Each change is checked first, then written whole, as a revision."""

import getpass
import operator
import os
import subprocess
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

from register_db.editing import findings
from register_db.editing.devices import add_regions, rename_device
from register_db.editing.draft import Draft
from register_db.editing.findings import Bits, Finding, Outcome, read_bits
from register_db.editing.queues import declare
from register_db.editing.recording import new_revision, record
from register_db.editing.undoing import take_back, to_undo
from register_db.editing.word_address import Mapped, check_name, find_word
from register_db.errors import DatabaseError
from register_db.files import selection
from register_db.files.store import Folder
from register_db.history.revisions import Evidence, History, Revision
from register_db.history.versions import read_texts
from register_db.loading.database import Database
from register_db.loading.folders import DbArgument
from register_db.model.chips import ChipArgument
from register_db.model.definitions import STATUSES

__all__ = ["Edit", "Editor"]

Cited = Evidence | Iterable[Evidence]
Shape = int | Sequence[int] | None


class Edit(NamedTuple):
    """What a change made, or in a dry run would make."""

    db: Database
    revision: Revision
    warnings: list[str]
    space: str | None = None
    addr: int | None = None
    """With `space`: where the field landed, which for a log's region or an absolute address is not what was given."""


class Editor:
    """Edits the folder that `db` names or `load` would find; failing that, a new `mmio-db` in the current folder.

    Every refusal is a `DatabaseError` and changes nothing. With `dry_run`, nothing is written at all.
    """

    def __init__(self, db: DbArgument = None, author: str | None = None) -> None:
        if isinstance(db, Database):
            folder, is_past, self._basis = db.folder, db.is_past, db.basis
        else:
            folder, revision, self._basis = selection.select(db)
            is_past = revision is not None
        self._is_past = is_past
        self.folder = (folder or Path(selection.PROJECT_FOLDER)).absolute()
        self._store = Folder(self.folder)
        self._author = author

    @cached_property
    def author(self) -> str:
        """As given, or else MMIO_AUTHOR, git's user.name or the login name."""
        return self._author or os.environ.get("MMIO_AUTHOR") or _git_user(self.folder) or _login()

    def load(self) -> Database:
        """The database as it now stands, even if the folder is yet to be made."""
        with self._store.locked():
            db = self._draft().loaded()
        db.require_sound()
        return db.only(self._basis)

    def stamp(self) -> Hashable:
        """A value that changes when the folder's files do. It reads none of them, so it is cheap to ask often."""
        return self._store.stamp()

    def log(self) -> list[Revision]:
        """The folder's revisions, newest first."""
        with self._store.locked():
            return list(History(self._store))

    def promote(
        self,
        name: str,
        *,
        addr: int,
        why: str,
        bits: Bits | None = None,
        chip: ChipArgument = None,
        space: str | None = None,
        type: str | None = None,
        values: Mapping[str, int] | None = None,
        scale: float | None = None,
        bias: int | None = None,
        unit: str | None = None,
        description: str | None = None,
        volatile: bool | None = None,
        status: str | None = None,
        basis: str | None = None,
        sources: Sequence[str] = (),
        labelled_by: str | None = None,
        evidence: Cited = (),
        count: Shape = None,
        stride: Shape = None,
        width: int | None = None,
        base: int | None = None,
        size: int | None = None,
        regions: Sequence[str] = (),
        access: str | None = None,
        replace: bool = False,
        force: bool = False,
        dry_run: bool = False,
    ) -> Edit:
        """Name `bits` of the word at `addr`, or without them a device's whole register of `width` bytes.

        A known name gains a place on `chip`; `replace` lets it move there. `force` promotes a rejected idea.
        `base` and `size` place a new device, and `regions` are what logs call it. With an `access` of `read` or
        `write` it names only those.
        """
        check_name(name)
        if status not in (None, *STATUSES[:-1]):
            raise DatabaseError(f"status must be one of {', '.join(STATUSES[:-1])}, not {status!r}")
        about = _given(description=description or None, type=type, unit=unit or None, volatile=volatile)
        line = _given(
            width=width,
            count=count,
            stride=stride,
            access=access,
            status=status,
            scale=scale if scale is None or scale % 1 else int(scale),
            bias=bias if bias is None else operator.index(bias),
            values={key: operator.index(number) for key, number in (values or {}).items()} or None,
            sources=_listed(sources),
            basis=basis,
            labelled_by=labelled_by,
            note=why.strip(),
        )

        def change(draft: Draft) -> Outcome:
            mapped = Mapped(base, size, tuple(_listed(regions) or ()))
            word = find_word(draft, name.partition(".")[0], chip, space, operator.index(addr), mapped)
            finding = Finding(name, word, None if bits is None else read_bits(bits), about, line)
            return findings.promote(draft, finding, self.author, replace, force)

        return self._apply("promote", change, why, evidence, dry_run)

    def queue(self, name: str, *, why: str, evidence: Cited = (), dry_run: bool = False, **keys: Any) -> Edit:
        """Declare a queue, or change one. `keys` are those of its TOML table, and `space` may be a log's region."""
        change = partial(declare, kind="queue", name=name, keys=_given(**keys), why=why.strip())
        return self._apply("queue", change, why, evidence, dry_run)

    def structure(self, name: str, *, why: str, evidence: Cited = (), dry_run: bool = False, **keys: Any) -> Edit:
        """Declare the layout of a message or a snapshot, or change one. `keys` are those of its TOML table."""
        change = partial(declare, kind="structure", name=name, keys=_given(**keys), why=why.strip())
        return self._apply("structure", change, why, evidence, dry_run)

    def rename(self, old: str, new: str, *, why: str, evidence: Cited = (), dry_run: bool = False) -> Edit:
        """Give a field, register or device a new name. The old one keeps working."""

        def change(draft: Draft) -> Outcome:
            is_device = "." not in new and not draft.db.find(old)
            return (rename_device if is_device else findings.rename)(draft, old, new)

        return self._apply("rename", change, why, evidence, dry_run)

    def device(
        self, name: str, *, regions: Sequence[str], why: str, evidence: Cited = (), dry_run: bool = False
    ) -> Edit:
        """Have a device name the accesses that logs put in other regions too."""
        change = partial(add_regions, name=name, regions=_listed(regions) or ())
        return self._apply("device", change, why, evidence, dry_run)

    def add_values(
        self,
        name: str,
        values: Mapping[str, int],
        *,
        why: str,
        chip: ChipArgument = None,
        evidence: Cited = (),
        dry_run: bool = False,
    ) -> Edit:
        """Name more of a field's values, on `chip` or wherever it has a place. The other names stay."""
        numbers = {key: operator.index(number) for key, number in values.items()}
        change = partial(findings.add_values, name=name, chip=chip, values=numbers)
        return self._apply("value", change, why, evidence, dry_run)

    def confirm(
        self,
        name: str,
        *,
        why: str,
        chip: ChipArgument = None,
        basis: str | None = None,
        evidence: Cited = (),
        dry_run: bool = False,
    ) -> Edit:
        """Mark a field as confirmed, on `chip` or wherever it has a place."""
        return self._apply(
            "confirm", lambda draft: findings.confirm(draft, name, chip, why.strip(), basis), why, evidence, dry_run
        )

    def reject(
        self,
        name: str,
        *,
        why: str,
        chip: ChipArgument = None,
        space: str | None = None,
        addr: int | None = None,
        bits: Bits | None = None,
        basis: str | None = None,
        sources: Sequence[str] = (),
        labelled_by: str | None = None,
        evidence: Cited = (),
        dry_run: bool = False,
    ) -> Edit:
        """Reject a field's places on `chip`; or, with `addr` and `bits`, an idea that need never have been promoted."""
        check_name(name)
        if addr is None and (bits, space) != (None, None):
            raise DatabaseError(f"--{'space' if bits is None else 'bits'} needs --addr")
        line = _given(sources=_listed(sources), basis=basis, labelled_by=labelled_by, note=why.strip())

        def change(draft: Draft) -> Outcome:
            present = known.name if (known := draft.db.find(name)) else name
            if addr is None:
                try:
                    draft.db.field(name)
                except DatabaseError as error:
                    raise DatabaseError(f"{error.cause} (for a new idea, give --addr and --bits)") from None
                return findings.reject(draft, name, chip, line)
            word = find_word(draft, present.partition(".")[0], chip, space, operator.index(addr), Mapped())
            return findings.reject_at(
                draft, Finding(present, word, None if bits is None else read_bits(bits), {}, line)
            )

        return self._apply("reject", change, why, evidence, dry_run)

    def note(
        self,
        text: str,
        *,
        field: str | None = None,
        chip: ChipArgument = None,
        conditions: str = "",
        outcome: str = "",
        evidence: Cited = (),
        dry_run: bool = False,
    ) -> Edit:
        """Keep an experiment: what was tried, on which chip, under what conditions, and what happened."""

        def change(draft: Draft) -> Outcome:
            chips = draft.db.chips.named(chip)
            named = draft.db.chips.describe(chips) if chips else ""
            return Outcome(
                " on ".join(filter(None, (field or "an experiment", named))), (field,) if field else (), named
            )

        return self._apply("note", change, text, evidence, dry_run, conditions=conditions, outcome=outcome)

    def undo(self, revision: str | None = None, *, why: str = "", dry_run: bool = False) -> Edit:
        """Take back a revision: by default the newest that still stands. The undo is itself a revision."""

        def change(draft: Draft) -> Outcome:
            history = History(self._store)
            target = to_undo(history, revision)
            take_back(draft, history, target)
            return Outcome(
                f"{target.id}, {target.action} {target.summary}", target.names, target.chips, None, target.id
            )

        return self._apply("undo", change, why, (), dry_run)

    def import_svd(
        self,
        path: str | os.PathLike[str],
        *,
        chip: str | None = None,
        prefix: str = "",
        why: str = "",
        dry_run: bool = False,
    ) -> Edit:
        """Add the peripherals of a CMSIS-SVD file as devices. A new `chip` is made; `prefix` starts each name."""
        from register_db.editing.svd_import import add_device
        from register_db.exchange.svd_reader import read_svd

        device, cited = read_svd(path), Evidence.of(path)
        why = why or f"Documented in {cited.file}."
        return self._apply("import", lambda draft: add_device(draft, device, chip, prefix), why, cited, dry_run)

    def _draft(self) -> Draft:
        if selection.is_shipped(self.folder):
            return Draft(self.folder, self._store.texts(), {})
        return Draft(self.folder, read_texts(selection.SHIPPED), self._store.texts())

    def _apply(
        self, action: str, change: Callable[[Draft], Outcome], why: str, evidence: Cited, dry_run: bool, **more: str
    ) -> Edit:
        if self._is_past:
            raise DatabaseError("an earlier revision can't be edited; name the folder without @REVISION")
        if not (why.strip() or dry_run or action == "undo"):
            raise DatabaseError("a note can't be empty" if action == "note" else "give a reason with --why")
        cited = (evidence,) if isinstance(evidence, Evidence) else tuple(evidence)
        if not dry_run and not self.folder.exists():
            self._plan(action, change)  # so that a refusal doesn't leave a new folder behind
        with self._store.locked(write=not dry_run):
            draft, done = self._plan(action, change)
            about = {"names": done.names, "chips": done.chips, "undoes": done.undoes, "evidence": cited, **more}
            revision = new_revision(draft, self.author, action, done.summary, why.strip(), **about)
            if not dry_run:
                record(self._store, draft, revision)
        db = draft.loaded(None if dry_run else revision.id).only(self._basis)
        return Edit(db, revision, draft.warnings, *(done.word[1:] if done.word else (None, None)))

    def _plan(self, action: str, change: Callable[[Draft], Outcome]) -> tuple[Draft, Outcome]:
        draft = self._draft()
        if action not in ("undo", "note") and draft.db.faults() and draft.db.malformed:
            draft.db.require_sound()
        done = change(draft)
        for fault in draft.new_faults(done.names):
            cause = f"{fault.entry}: {fault.cause}" if fault.entry else fault.cause
            raise DatabaseError(f"undoing {done.undoes} would leave a fault: {cause}" if done.undoes else cause)
        if left := len(draft.result().faults()):
            draft.warnings.append(f"the database still has faults ({left}); `mmio db check` lists them")
        return draft, done


def _given(**keys: Any) -> dict[str, Any]:
    return {key: value for key, value in keys.items() if value is not None}


def _listed(names: Sequence[str]) -> list[str] | None:
    return [names] if isinstance(names, str) else list(names) or None


def _git_user(folder: Path) -> str:
    near = next(path for path in (folder, *folder.parents) if path.is_dir())
    with suppress(OSError, subprocess.SubprocessError, UnicodeError):
        command = ["git", "config", "user.name"]
        return subprocess.run(command, cwd=near, capture_output=True, text=True, timeout=5).stdout.strip()
    return ""


def _login() -> str:
    with suppress(OSError, KeyError):
        return getpass.getuser()
    return "unknown"
