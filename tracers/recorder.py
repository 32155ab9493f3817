"""The interface through which a hypervisor or emulator records a capture. docs/reference/recorder.md has an example.

Recording needs only the standard library, since this also runs inside m1n1.
"""

from __future__ import annotations

import hashlib
import json
import os
import struct
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from captures.atomic import check_target
from captures.errors import InputError
from captures.events import CUT_SHORT, PIECE, UNMAPPED, CaptureInfo
from captures.journal import (
    ACCESS,
    HAS_OFFSET,
    HAS_PC,
    IS_WRITE,
    NO_CPU,
    NO_DEVICE,
    JournalWriter,
    file_stamp,
    journal_path,
)
from tracers.console import tell

__all__ = ["MAX_SNAPSHOT", "Recorder", "check_output"]

MAX_SNAPSHOT = 16 << 20
"""Bytes in one snapshot, unless the recorder is given another limit."""

_MAX_REMEMBERED = 100_000
_MAX_NOTICES = 100
_pack_access = ACCESS.pack


def _stopwatch() -> Callable[[], int]:
    now, start = time.monotonic_ns, time.monotonic_ns()
    return lambda: now() - start


class Recorder:
    """Appends events to a journal beside `path`, and seals it into that capture on `close`.

    Each method that records returns the event's seq, which later events can give as their `link`.
    `read_memory(addr, size)` gives guest memory, and stops short at an address that isn't mapped.
    `clock` gives nanoseconds, and `report` gets each warning once.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        info: CaptureInfo | None = None,
        *,
        overwrite: bool = False,
        read_memory: Callable[[int, int], bytes] | None = None,
        max_snapshot: int = MAX_SNAPSHOT,
        clock: Callable[[], int] | None = None,
        report: Callable[[str], None] = tell,
    ) -> None:
        self.path = os.path.abspath(path)
        self.info = replace(info or CaptureInfo(source="recorder"))
        """The capture's metadata. Changes reach the journal with the next notice, and on closing."""
        self.info.notices = list(self.info.notices)
        if clock is None and self.info.clock is None:
            self.info.clock = "host"
        self.read_memory = read_memory
        self.max_snapshot = max_snapshot
        self._clock = clock or _stopwatch()
        self._report = report
        self._devices: dict[str | None, int] = {None: NO_DEVICE}
        self._contents: dict[bytes, int] = {}
        self._lost = 0
        check_output(path, overwrite)
        self._journal = JournalWriter(journal_path(self.path), self.info, report, file_stamp(path))
        self._append_access = self._journal.append_access

    def __enter__(self) -> Recorder:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if isinstance(error, Exception) and not self._journal.closed:
            self.note_failure(error)
        self.close()

    @property
    def count(self) -> int:
        """Events so far, which is the next one's seq."""
        return self._journal.count

    def access(
        self,
        write: bool,
        addr: int,
        value: int,
        width: int = 4,
        device: str | None = None,
        offset: int | None = None,
        cpu: int | None = None,
        pc: int | None = None,
        piece: bool = False,
    ) -> int:
        """Record a read or write of up to 8 bytes. A wider one is recorded as several, each with `piece` set."""
        number = self._devices.get(device)
        if number is None:
            number = self._devices[device] = self._journal.device_number(str(device))
        bits = (IS_WRITE if write else 0) | (0 if pc is None else HAS_PC) | (0 if offset is None else HAS_OFFSET)
        core, flags = NO_CPU if cpu is None else cpu, PIECE if piece else 0
        try:
            record = _pack_access(self._clock(), pc or 0, addr, offset or 0, value, number, core, width, bits, flags)
        except struct.error:
            raise InputError(
                f"an access needs whole numbers that fit their columns, not {addr=}, {value=}, {width=}, "
                f"{offset=}, {cpu=}, {pc=}"
            ) from None
        return self._append_access(record)

    def interrupt(
        self, number: int, name: str | None = None, *, device: str | None = None, link: int | None = None
    ) -> int:
        """Record an interrupt. `link` is the completion that it announces."""
        return self._event(None, kind="irq", value=number, name=name, device=device, link=link)

    def queue_event(
        self,
        name: str,
        queue: str | int,
        *,
        value: int | None = None,
        device: str | None = None,
        addr: int | None = None,
        data: bytes | None = None,
        link: int | None = None,
        attrs: Mapping[str, Any] | None = None,
        flags: int = 0,
    ) -> int:
        """Record a `submit`, `complete`, `command` or `reply` on a queue, with the message's bytes if it has any."""
        columns = {"name": name, "queue": queue, "value": value, "device": device, "addr": addr, "link": link}
        return self._event(attrs, kind="queue", data=data, flags=flags or None, **columns)

    def mark(self, text: str) -> int:
        """Record a note of your own, and put everything so far into the file."""
        seq = self._event(None, kind="mark", name=text)
        self._journal.flush()
        return seq

    def snapshot(
        self,
        name: str,
        addr: int,
        size: int,
        *,
        data: bytes | None = None,
        device: str | None = None,
        link: int | None = None,
        attrs: Mapping[str, Any] | None = None,
    ) -> int:
        """Record guest memory: `data`, or else what `read_memory` gives. Equal contents are stored once."""
        wanted = min(size, self.max_snapshot)
        if data is None:
            if self.read_memory is None:
                raise InputError("a snapshot needs its `data`, or a recorder that was given `read_memory`")
            data = self.read_memory(addr, wanted)
        data = bytes(data[:wanted])
        flags = (UNMAPPED if len(data) < wanted else 0) | (CUT_SHORT if len(data) < size and data else 0)
        if self._lost != self._journal.lost or len(self._contents) >= _MAX_REMEMBERED:
            self._lost, self._contents = self._journal.lost, {}
        digest = hashlib.sha256(data).digest()
        earlier = self._contents.get(digest)
        columns = {"name": name, "addr": addr, "value": size, "device": device, "link": link, "same_as": earlier}
        stored = data if data and earlier is None else None
        seq = self._event(attrs, kind="memory", data=stored, flags=flags or None, **columns)
        if stored:
            self._contents[digest] = seq
        return seq

    def extend(self, batch: Any) -> int:
        """Record an Arrow batch in the capture schema, and return its first event's seq. This needs pyarrow."""
        from captures.journal_batches import batch_stream

        return self._journal.append_batch(batch_stream(batch), len(batch)) if len(batch) else self.count

    def notice(self, text: str) -> None:
        """Warn the user now, and whoever opens the capture later. Each text is given once."""
        if text not in self.info.notices and len(self.info.notices) < _MAX_NOTICES:
            self.info.notices.append(text)
            self._journal.set_info(self.info)
            self._report(text)

    def note_failure(self, error: BaseException | None) -> None:
        """Have the capture say that its source broke off, as when a serial link is lost."""
        self.info.recovered = True
        self.info.notices.append(f"recovered: the recording ended abruptly, with {type(error).__name__}: {error}")

    def close(self, seal: bool = True) -> None:
        """End the recording. Sealing needs pyarrow; without it, the capture is sealed when it is first opened."""
        if self._journal.closed:
            return
        try:
            self._journal.set_info(self.info)
        finally:
            self._journal.close()
        if seal:
            try:
                from captures import recovery
            except ImportError:
                return
            try:
                recovery.seal(self.path)
            except (InputError, OSError) as error:
                # A reader may have sealed it first.
                if os.path.exists(self._journal.path):
                    self._report(f"{self.path} could not be sealed ({error}); its events are in {self._journal.path}")

    def _event(self, attrs: Mapping[str, Any] | None, **columns: Any) -> int:
        columns.update(time_ns=self._clock(), attrs=json.dumps(dict(attrs)) if attrs else None)
        return self._journal.append_event(columns)


def check_output(path: str | os.PathLike[str], overwrite: bool) -> None:
    """Refuse a path that a recording can't be sealed to."""
    if os.path.lexists(journal_path(path)):
        raise InputError(
            f"an earlier recording is still in {journal_path(path)}; if it has ended, `mmio info` on this path "
            "seals it. Or choose another name",
            path,
        )
    check_target(path, overwrite)
