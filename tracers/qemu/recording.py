"""From a running QEMU's log, through the journal, to a capture."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from typing import NamedTuple

import pyarrow as pa

import register_db
from captures.errors import InputError
from captures.events import CaptureInfo
from captures.journal import journal_path
from captures.schema import SCHEMA
from register_db import Database
from tracers.console import tell
from tracers.logs.qemu import TRACE_POINTS, QemuReader
from tracers.qemu.command import QemuCommand
from tracers.qemu.dma import DmaTap
from tracers.qemu.log_pipes import FifoLog
from tracers.qemu.process import QemuProcess
from tracers.recorder import Recorder

__all__ = ["Recording", "record_qemu"]

_ACCESS_POINT = "memory_region_ops_write"


class Recording(NamedTuple):
    """How a recording ended."""

    status: int
    """QEMU's exit status."""
    kinds: dict[str, int]
    """The number of events of each kind."""
    path: str | None
    """The capture, or its journal if that could not be sealed. None if QEMU failed before the first event."""


def record_qemu(
    command: Sequence[str],
    path: str | os.PathLike[str],
    *,
    chip: str | None = None,
    labels: Mapping[str, str] | None = None,
    ignore: Iterable[str] = (),
    overwrite: bool = False,
    dma: bool = False,
    db: Database | None = None,
    progress: Callable[[int], object] | None = None,
    report: Callable[[str], None] = tell,
) -> Recording:
    """Run QEMU to its end, and record its guest into the capture at `path`.

    `ignore` names memory regions whose accesses are left out. `progress` gets the number of events so far, and
    `report` each warning. With `dma`, the entries of the rings that `db` declares are recorded at their doorbells.
    """
    qemu, path = QemuCommand(command), os.fspath(path)
    available = qemu.trace_points()
    points = _points_to_trace(qemu, available, report)
    if qemu.log_file and os.path.realpath(qemu.log_file) in map(os.path.realpath, (path, journal_path(path))):
        raise InputError("QEMU's log and the capture can't be the same file", qemu.log_file)
    ignored = dict.fromkeys(ignore, 0)
    about: dict[str, object] = {"version": qemu.version(), "command": qemu.without_secrets(), "ignored": ignored}
    reader = QemuReader()
    info = CaptureInfo("qemu", chip, dict(labels or {}), clock=reader.clock, details={"qemu": about})
    if ignored:
        info.notices.append(f"accesses to {', '.join(ignored)} were not recorded")

    with ExitStack() as resources:
        tap = None
        if dma:
            db = db or register_db.load()
            tap = DmaTap(resources, qemu, db, db.chip(chip), available, points)
            points, about["dma"] = list(dict.fromkeys([*points, *tap.points])), True
        log = tap.log if tap else FifoLog(resources)
        arguments = qemu.arguments(points, log.path, tap.options if tap else ())
        process = resources.enter_context(QemuProcess(log))
        recorder = Recorder(path, info, overwrite=overwrite, report=report)
        status = None
        try:
            with ExitStack() as stack:
                copy = stack.enter_context(open(qemu.log_file, "wb", buffering=0)) if qemu.log_file else None
                chunks = stack.enter_context(process.running(arguments))
                if copy is not None:
                    chunks = _copied(chunks, copy.fileno(), copy.name, report)
                for lines in chunks:
                    if lines:
                        batch = reader.feed_bytes(_blanked(lines, ignored))
                        batch = tap.weave(batch) if tap else batch
                        recorder.extend(batch if copy else _without_line_numbers(batch))
                        for notice in tap.notices() if tap else ():
                            recorder.notice(notice)
                    if progress is not None:
                        progress(recorder.count)
            status = about["status"] = process.status
        finally:
            started = bool(recorder.count) or status == 0
            if started:
                for notice in tap.notices(has_ended=True) if tap else ():
                    recorder.notice(notice)
                _seal(recorder, reader, ignored, report)
            else:
                # An empty capture would stand in the way of the corrected command, or replace a good one.
                recorder.close(seal=False)
                with suppress(FileNotFoundError):
                    os.unlink(journal_path(path))
    result = journal_path(path) if os.path.exists(journal_path(path)) else path
    kinds = reader.account.kinds + Counter(memory=tap.count if tap else 0)
    return Recording(process.status, dict(kinds), result if started else None)


def _points_to_trace(qemu: QemuCommand, available: list[str], report: Callable[[str], None]) -> list[str]:
    if _ACCESS_POINT not in available:
        cause = f"`-trace help` does not list {_ACCESS_POINT}; give a qemu-system program that was built with tracing"
        raise InputError(cause, qemu.program[-1])
    if qemu.log_file is None and qemu.logs_any_of([point for point in available if point not in TRACE_POINTS]):
        report("a capture has no place for what your -d or -trace adds to the log; give QEMU -D FILE to keep that")
    return [point for point in TRACE_POINTS if point in available]


def _copied(chunks: Iterator[bytes], file: int, name: str, report: Callable[[str], None]) -> Iterator[bytes]:
    """Pass chunks on, and write them to the user's log for as long as it takes them."""
    for lines in chunks:
        unwritten = memoryview(lines)
        try:
            while unwritten:
                unwritten = unwritten[os.write(file, unwritten) :]
        except OSError as error:
            report(f"{name}: can't be written ({error.strerror}), so it ends here. The recording goes on")
            yield lines
            yield from chunks
            return
        yield lines


def _blanked(lines: bytes, ignored: dict[str, int]) -> bytes:
    """Empty the lines of ignored regions and count them. Doing so before parsing keeps links and line numbers true."""
    endings = {region: os.fsencode(f" name '{region}'") for region in ignored}
    for region, ending in endings.items():
        ignored[region] += lines.count(ending + b"\n")
    if not (unwanted := tuple(endings.values())):
        return lines
    return b"\n".join([b"" if line.endswith(unwanted) else line for line in lines.split(b"\n")])


def _without_line_numbers(batch: pa.RecordBatch) -> pa.RecordBatch:
    column = SCHEMA.field("line")
    return batch.set_column(SCHEMA.get_field_index(column.name), column, pa.nulls(len(batch), column.type))


def _seal(recorder: Recorder, reader: QemuReader, ignored: Mapping[str, int], report: Callable[[str], None]) -> None:
    recorder.info.clock = reader.clock if reader.timed else None
    recorder.info.details["account"] = reader.account.summary()
    try:
        for notice in reader.account.notices() if reader.account.lines else ():
            recorder.notice(f"QEMU's log: {notice}")
        if not reader.account.lines:
            recorder.notice("QEMU logged nothing: its guest touched no device, or it lacks the `log` trace backend")
        for region in (region for region, count in ignored.items() if not count):
            report(f"no access went to a region named {region!r}, so ignoring it changed nothing")
    finally:
        try:
            recorder.close()
        except KeyboardInterrupt:
            report(f"sealing was interrupted; {recorder.path} will be sealed when it is first opened")
