"""Opening whatever a user has: a capture, a journal, a log or a program."""

from __future__ import annotations

import os
import resource
import stat
import sys
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import register_db
from captures.atomic import refuse_existing
from captures.errors import InputError
from captures.events import CaptureInfo
from captures.journal import JOURNAL_MAGIC, journal_path
from captures.lazy import pa
from captures.progress import Progress
from captures.text import is_log
from decoders.ane.programs import is_same_file, read_program, split_stream
from register_db import Database
from workbench.core.ane.program_capture import with_fingerprint
from workbench.core.run import RunData
from workbench.core.text import count_of

if TYPE_CHECKING:  # a program needs neither Arrow nor the readers of logs
    from captures.store import Capture
    from tracers.logs import Patterns

__all__ = [
    "DbArgument",
    "Notice",
    "PathArgument",
    "allow_open_files",
    "each_chip",
    "files_in",
    "import_file",
    "is_pipe",
    "load_each",
    "open_run",
    "warn_of_notices",
]

PathArgument = str | os.PathLike[str]
DbArgument = PathArgument | Database | None

_PROGRAM_SUFFIXES = (".hwx", ".ane", ".anec")
_FOLDER_SUFFIXES = (".parquet", *_PROGRAM_SUFFIXES)
_SPARE_FILES = 256
_CAPTURE_MAGICS = (b"PAR1", JOURNAL_MAGIC)


class Notice(UserWarning):
    """Something to know before trusting a run's tables, such as lines that could not be read."""


def _kind_of(path: PathArgument) -> str:
    if os.fspath(path) == "-":
        return "log"
    if split_stream(path)[1] is not None:
        return "program"
    if os.path.isfile(journal_path(path)):
        return "capture"
    file = Path(path)
    if not file.exists():
        raise InputError("no such file", path)
    if file.is_dir():
        raise InputError("is a folder; name a capture, a log or a program", path)
    if not file.is_file():
        return "log"  # a pipe can be read only once
    with file.open("rb") as stream:
        head = stream.read(1 << 16)
    if head.startswith(_CAPTURE_MAGICS):
        return "capture"
    if not head:
        raise InputError("the file is empty", path, "offset 0x0")
    return "log" if file.suffix.lower() not in _PROGRAM_SUFFIXES and is_log(head) else "program"


def is_pipe(path: str) -> bool:
    """Whether more may come after what can be read now. `-` is standard input."""
    try:
        mode = os.stat(sys.stdin.fileno() if path == "-" else path).st_mode
    except (OSError, ValueError, AttributeError):
        return False
    return stat.S_ISFIFO(mode) or stat.S_ISCHR(mode) or stat.S_ISSOCK(mode)


def open_run(
    path: PathArgument,
    chip: str | None = None,
    db: DbArgument = None,
    *,
    partial: bool = False,
    maps: Sequence[Any] = (),
    pattern: Patterns = None,
    progress: Progress | None = None,
) -> RunData:
    """Open a file of any kind. Its notices are for the caller to show."""
    database = register_db.load(db)
    given, name = database.chip(chip), os.fspath(path)
    kind = _kind_of(path)
    if pattern and kind != "log":
        raise InputError("--pattern is for logs, and this is a capture or a program", path)
    if kind == "program":
        return RunData(name, read_program(path, database, given, partial), database, given)
    if kind == "log":
        capture = _read_log(name, maps=maps, partial=partial, progress=progress, pattern=pattern)
        return RunData(name, capture, database, given)
    capture = _open_capture(path)
    stored = database.chips.find_or_unknown(capture.info.chip or "")
    if given.generation and stored.generation not in (None, given.generation):
        capture.info.notices.append(f"read as {given}, as asked, though the capture says that it is of {stored}")
    elif given.generation and stored.generation and given.name == given.generation.name:
        given = stored  # the capture's SoC says more than its generation
    return RunData(name, capture, database, given)


def _read_log(name: str, **options: Any) -> Capture:
    from captures.store import Capture
    from tracers import logs

    info = CaptureInfo()
    capture = Capture.in_memory(logs.read_log(name, info, **options), info, name)
    if info.source == logs.NO_FORMAT:
        raise InputError(info.notices[0], name)  # as a run with no events, it would equal any other such file
    return capture


def _open_capture(path: PathArgument) -> Capture:
    from captures.recovery import is_recording_file, open_capture
    from captures.resaved import is_resaved, open_resaved

    return open_resaved(path) if not is_recording_file(path) and is_resaved(path) else open_capture(path)


def allow_open_files(count: int) -> None:
    """Raise the limit on open files if need be, since each capture stays open and macOS allows 256 by default."""
    allowed, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = count + _SPARE_FILES if most == resource.RLIM_INFINITY else min(most, count + _SPARE_FILES)
    if allowed != resource.RLIM_INFINITY and allowed < wanted:
        with suppress(ValueError, OSError):  # opening the files will then say so
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, most))


def load_each(
    paths: Sequence[PathArgument],
    chips: str | Sequence[str | None] | None = None,
    db: DbArgument = None,
    *,
    partial: bool = False,
) -> list[RunData]:
    """Open several files. `chips` is one chip for all or one for each, as a list or with commas between them."""
    database = register_db.load(db)
    each = each_chip(chips, len(paths))
    allow_open_files(len(paths))
    return [open_run(path, chip, database, partial=partial) for path, chip in zip(paths, each, strict=True)]


def each_chip(chips: str | Sequence[str | None] | None, count: int) -> list[str | None]:
    """One chip for each of some files."""
    each = [chip.strip() or None for chip in chips.split(",")] if isinstance(chips, str) else list(chips or [None])
    if len(each) not in (1, count):
        raise InputError(
            f"--chip has {len(each)} values for {count_of(count, 'file')}; give one for all, or one for each"
        )
    return each * count if len(each) == 1 else each


def _checked_at_the_end(
    batches: Iterable[pa.RecordBatch], info: CaptureInfo, path: PathArgument, output: PathArgument
) -> Iterator[pa.RecordBatch]:
    """Fail before the output takes its name, for what shows only once a log has been read."""
    from captures.recovery import refuse_recording
    from tracers import logs

    yield from batches
    if info.source == logs.NO_FORMAT:
        raise InputError(info.notices[0], path)
    refuse_recording(output, overwrite=True)


def import_file(
    path: PathArgument,
    output: PathArgument,
    *,
    chip: str | None = None,
    db: DbArgument = None,
    labels: Mapping[str, str] | None = None,
    maps: Sequence[Any] = (),
    pattern: Patterns = None,
    overwrite: bool = False,
    partial: bool = False,
    progress: Progress | None = None,
) -> Capture:
    """Write a program, log, journal or capture to `output` as a capture. A failure leaves nothing behind."""
    from captures.recovery import refuse_recording
    from captures.store import Capture, write_capture
    from tracers import logs

    # A journal that was left behind may be imported to its own capture's name.
    refuse_recording(output, overwrite or os.path.realpath(path) == os.path.realpath(journal_path(output)))
    if not overwrite:
        refuse_existing(output)
    kind = _kind_of(path)
    if kind != "capture" and is_same_file(path, output):
        raise InputError("the output would replace the input; choose another name", output)
    batches: Iterable[pa.RecordBatch]
    if kind == "log":
        info = CaptureInfo(chip=register_db.load(db).chip(chip).name if chip else None)
        batches = logs.read_log(path, info, maps=maps, partial=partial, progress=progress, pattern=pattern)
        batches = _checked_at_the_end(batches, info, path, output)
    elif maps:
        raise InputError("--map is for logs, and this is a capture or a program", path)
    else:
        run = open_run(path, chip, db, partial=partial, pattern=pattern)
        info, batches = replace(run.info, chip=run.chip.name if chip else run.info.chip), run.capture.batches()
        if "|" in (info.chip or ""):
            info.chip = run.db.chip(chip).name
        if run.program:
            info = with_fingerprint(info, run.program)
    info.labels = {**info.labels, **(labels or {})}
    write_capture(output, batches, info, overwrite)
    return Capture(output)


def files_in(paths: Iterable[PathArgument]) -> list[PathArgument]:
    """Paths with each folder replaced by its captures and programs, in order of name."""
    files: list[PathArgument] = []
    for path in paths:
        if not os.path.isdir(path):
            files.append(path)
            continue
        inside = [file for file in sorted(Path(path).iterdir()) if file.suffix.lower() in _FOLDER_SUFFIXES]
        inside = [file for file in inside if not file.name.startswith(".")]
        if not inside:
            raise InputError(f"the folder has no file that ends in {', '.join(_FOLDER_SUFFIXES)}", path)
        files += inside
    return files


def warn_of_notices(runs: Iterable[RunData], stacklevel: int) -> None:
    """Give runs' notices as `Notice` warnings."""
    for run in runs:
        for notice in run.notices:
            warnings.warn(f"{run.name}: {notice}", Notice, stacklevel=stacklevel)
