"""From a journal to a capture: sealing at the end of a recording, and recovery after a crash."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import fields

import pyarrow as pa

from captures.errors import InputError
from captures.events import CaptureInfo
from captures.journal import JOURNAL_SUFFIX, file_stamp, journal_path
from captures.journal_reader import JournalReader, is_journal
from captures.store import Capture, write_capture

__all__ = ["is_recording_file", "live_journal", "open_capture", "refuse_recording", "seal"]


def is_recording_file(path: str | os.PathLike[str]) -> bool:
    """Whether this is a journal, or the path of a capture whose journal is still to be sealed."""
    return is_journal(path) or os.path.isfile(journal_path(path))


def live_journal(path: str | os.PathLike[str]) -> JournalReader | None:
    """A reader with which to follow a recording, by its capture's or its journal's path, if it is still running."""
    try:
        reader = JournalReader(path if is_journal(path) else journal_path(path))
    except (OSError, InputError):
        return None
    if reader.is_live():
        return reader
    reader.close()
    return None


def refuse_recording(path: str | os.PathLike[str], overwrite: bool) -> None:
    """Raise if a recording is writing at `path`, or will be sealed there."""
    if reader := live_journal(path):
        reader.close()
        raise InputError("is being recorded; choose another name", path)
    if not overwrite and os.path.isfile(journal_path(path)):
        raise InputError(f"is the name of an unsealed recording, {journal_path(path)}; choose another name", path)


def open_capture(path: str | os.PathLike[str]) -> Capture:
    """Open a capture, first sealing its journal if one was left. A journal's own path is read and left as it is."""
    name = os.fspath(path)
    if is_journal(name):
        return _in_memory(name, name)
    if name.endswith(JOURNAL_SUFFIX) and not os.path.lexists(name):
        sealed = name.removesuffix(JOURNAL_SUFFIX)
        return Capture(sealed if os.path.isfile(sealed) else name)
    pending = journal_path(name)
    if not os.path.isfile(pending):
        return Capture(name)
    try:
        seal(name)
    except (InputError, OSError) as error:
        if not os.path.exists(pending):
            return Capture(name)
        if not _has_another_capture(name):
            return _in_memory(pending, name)
        capture = Capture(name)
        if not _is_sealed_from(name, pending):
            cause = error.cause if isinstance(error, InputError) else error.strerror
            capture.info.notices.append(f"{pending} lies beside it and was left alone: {cause}")
        return capture
    return Capture(name)


def seal(path: str | os.PathLike[str]) -> int:
    """Turn the journal of the capture at `path` into that capture, remove it, and return the number of events."""
    with JournalReader(journal_path(path)) as reader:
        if reader.is_live():
            raise InputError("is still being recorded", path)
        if _is_sealed_from(path, reader.path):
            count = sum(map(len, reader.batches()))
        elif _has_another_capture(path):
            raise InputError("it is of another recording; open it by its own path", reader.path)
        else:
            info = CaptureInfo()
            count = write_capture(path, _events(reader, info), info, overwrite=os.path.lexists(path))
        with suppress(FileNotFoundError):
            if reader.damaged_bytes:
                os.replace(reader.path, f"{reader.path}.damaged")
            else:
                os.unlink(reader.path)
        return count


def _has_another_capture(path: str | os.PathLike[str]) -> bool:
    """Whether something is at `path` that the recording wasn't told to replace."""
    if not os.path.lexists(path):
        return False
    try:
        with JournalReader(journal_path(path)) as reader:
            return reader.replaces == (0, 0) or reader.replaces != file_stamp(path)
    except (InputError, OSError):
        return True


def _is_sealed_from(path: str | os.PathLike[str], journal: str) -> bool:
    try:
        with JournalReader(journal) as reader:
            info = Capture(path).info
            return bool(info.details.get("journal") == [reader.identity, os.path.getsize(journal)])
    except (InputError, OSError):
        return False


def _in_memory(journal: str, name: str) -> Capture:
    with JournalReader(journal) as reader:
        info = CaptureInfo()
        return Capture.in_memory(_events(reader, info), info, name)


def _events(reader: JournalReader, info: CaptureInfo) -> Iterator[pa.RecordBatch]:
    """The journal's events. After the last, `info` is what the capture has to say about itself."""
    live = reader.is_live()
    size = file_stamp(reader.path)[0]
    yield from reader.batches()
    for known in fields(info):
        setattr(info, known.name, getattr(reader.info, known.name))
    info.details["journal"] = [reader.identity, size]
    if live and not reader.ended:
        info.notices.append(f"still being recorded: these are the {reader.count:,} events so far")
    elif not reader.ended:
        info.recovered = True
        info.notices.append(f"recovered: the recording ended abruptly, after {reader.count:,} whole events")
    if reader.damaged_bytes:
        info.recovered = True
        info.notices.append(f"recovered: {reader.damaged_bytes:,} bytes of the journal failed their checksum")
    if reader.gaps.lost:
        info.recovered = True
        info.notices.append(f"{reader.gaps.lost:,} events are missing from the middle of the recording")
