"""The journal that a live recording appends to. docs/reference/recorder.md gives its format.

Only the standard library is used, since this also runs inside m1n1.
"""

from __future__ import annotations

import fcntl
import json
import os
import signal
import struct
import threading
from collections.abc import Callable, Mapping
from contextlib import suppress
from enum import IntEnum
from typing import Any
from zlib import crc32

from captures.errors import InputError
from captures.events import KINDS, CaptureInfo

__all__ = [
    "ACCESS",
    "CHECKSUM",
    "FILE_HEADER",
    "FRAME_HEADER",
    "HAS_OFFSET",
    "HAS_PC",
    "IS_WRITE",
    "JOURNAL_MAGIC",
    "JOURNAL_SUFFIX",
    "JOURNAL_VERSION",
    "MAX_PAYLOAD",
    "NO_CPU",
    "NO_DEVICE",
    "FrameType",
    "JournalWriter",
    "file_stamp",
    "journal_path",
]

JOURNAL_MAGIC = b"MMIOJRNL"
JOURNAL_VERSION = 1
JOURNAL_SUFFIX = ".journal"
MAX_PAYLOAD = 256 << 20

CHECKSUM = struct.Struct("<I")
FILE_HEADER = struct.Struct("<8sI8sQq")
"""Magic, version, the marker that opens each frame, and the size and time of the capture that may be replaced."""
FRAME_HEADER = struct.Struct("<8sBIqII")
"""Marker, type, payload length, the first event's seq, the number of events, and the payload's checksum."""
ACCESS = struct.Struct("<qQQQQHhBBBx")
"""time_ns, pc, addr, offset, value, device number, cpu, width, the bits below, and flags."""

IS_WRITE, HAS_PC, HAS_OFFSET = 1, 2, 4
NO_DEVICE, NO_CPU = 0xFFFF, -0x8000

_FLUSH_SECONDS = 0.2
_FLUSH_EVENTS = 4096
_MAX_BACKLOG = 64 << 20
_SIGNED, _UNSIGNED = range(-(1 << 63), 1 << 63), range(1 << 64)
_NUMBERS = {
    **dict.fromkeys(("time_ns", "link", "same_as", "line"), _SIGNED),
    **dict.fromkeys(("pc", "addr", "offset", "value"), _UNSIGNED),
    **dict.fromkeys(("width", "flags"), range(256)),
    "cpu": range(-0x8000, 0x8000),
}
_TEXTS = ("kind", "device", "name", "queue", "attrs", "note")


class FrameType(IntEnum):
    """What a frame holds."""

    INFO = 1
    DEVICE = 2
    ACCESSES = 3
    EVENT = 4
    BATCH = 5
    END = 6


def journal_path(capture: str | os.PathLike[str]) -> str:
    """Where the journal of a capture lies while it is being recorded."""
    return os.fspath(capture) + JOURNAL_SUFFIX


def file_stamp(path: str | os.PathLike[str]) -> tuple[int, int]:
    """The size and modification time of a file, or zeros if there is none."""
    try:
        status = os.stat(path)
    except OSError:
        return 0, 0
    return status.st_size, status.st_mtime_ns


def _checked(data: bytes) -> bytes:
    return data + CHECKSUM.pack(crc32(data))


def _storable(text: str) -> str:
    return text.encode("utf-8", "backslashreplace").decode()


class JournalWriter:
    """Appends events to a new journal. A thread takes them to the disk five times a second."""

    def __init__(
        self, path: str, info: CaptureInfo, report: Callable[[str], None], replaces: tuple[int, int] = (0, 0)
    ) -> None:
        self.path = path
        self.closed = False
        self.lost = 0
        """Events dropped because the disk took no more."""
        self._report = report
        self._failed = False
        self._marker = os.urandom(8)
        self._devices: dict[str, int] = {}
        self._accesses: list[bytes] = []
        self._framed = 0
        self._backlog = bytearray(_checked(FILE_HEADER.pack(JOURNAL_MAGIC, JOURNAL_VERSION, self._marker, *replaces)))
        self._unsynced = False
        self._lock = threading.RLock()
        self._stop = threading.Event()
        self.set_info(info)
        self._file = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666)
        # The lock tells readers that the writer lives, and goes with the process however that ends.
        with suppress(OSError):
            fcntl.flock(self._file, fcntl.LOCK_EX)
        self.flush()
        self._thread = threading.Thread(target=self._flush_regularly, name="mmio journal", daemon=True)
        self._thread.start()

    @property
    def count(self) -> int:
        """Events so far, which is the next one's seq."""
        with self._lock:
            return self._framed + len(self._accesses)

    def set_info(self, info: CaptureInfo) -> None:
        """Store the capture's metadata. The last one stored counts."""
        with self._lock:
            self._frame(FrameType.INFO, info.to_json().encode(), 0)

    def device_number(self, name: str) -> int:
        """The number that stands for a device in access records."""
        with self._lock:
            if name not in self._devices:
                if len(self._devices) == NO_DEVICE:
                    raise InputError(f"more than {NO_DEVICE:,} devices, which is the limit for one capture")
                number = self._devices[name] = len(self._devices)
                self._frame(FrameType.DEVICE, json.dumps([number, _storable(name)]).encode(), 0)
            return self._devices[name]

    def append_access(self, record: bytes) -> int:
        """Append a record packed with `ACCESS`, and return its seq."""
        with self._lock:
            accesses = self._accesses
            seq = self._framed + len(accesses)
            accesses.append(record)
            if len(accesses) >= _FLUSH_EVENTS or self.closed:
                self.flush()
            return seq

    def append_event(self, columns: Mapping[str, Any]) -> int:
        """Append an event with any columns of a capture, and return its seq."""
        if columns.get("kind") not in KINDS:
            raise InputError(f"an event's kind is one of {', '.join(KINDS)}, not {columns.get('kind')!r}")
        stored: dict[str, Any] = {}
        for name, value in columns.items():
            if value is None:
                continue
            if name == "data":
                stored[name] = True
            elif name in _TEXTS:
                stored[name] = _storable(str(value))
            elif name in _NUMBERS and int(value) in _NUMBERS[name]:
                stored[name] = int(value)
            else:
                raise InputError(f"an event's {name} can't be {value!r}")
        return self._append(FrameType.EVENT, json.dumps(stored).encode() + b"\n" + (columns.get("data") or b""), 1)

    def append_batch(self, stream: bytes, rows: int) -> int:
        """Append an Arrow IPC stream of `rows` events in the capture schema, and return the first one's seq."""
        return self._append(FrameType.BATCH, stream, rows)

    def flush(self) -> None:
        """Hand all events to the operating system, or keep them in memory for as long as it takes none."""
        with self._lock:
            self._need_open()
            self._frame_accesses()
            try:
                while self._backlog:
                    del self._backlog[: os.write(self._file, self._backlog)]
                    self._unsynced = True
            except OSError as error:
                self._fail(error)

    def close(self) -> None:
        """Write what is left, and mark the journal as whole."""
        with self._lock:
            if self.closed:
                return
            self._frame_accesses()
            self._frame(FrameType.END, b"", 0)
            self.flush()
            self.closed = True
        self._stop.set()
        self._thread.join(5)
        self._sync()
        os.close(self._file)

    def _append(self, kind: FrameType, payload: bytes, rows: int) -> int:
        if len(payload) > MAX_PAYLOAD:
            raise InputError(f"an event of {len(payload):,} bytes is over the limit of {MAX_PAYLOAD:,}")
        with self._lock:
            self._need_open()
            self._frame_accesses()
            seq = self._framed
            self._frame(kind, payload, rows)
            if len(self._backlog) >= 1 << 18:
                self.flush()
            return seq

    def _frame_accesses(self) -> None:
        if self._accesses:
            # Each record has its own checksum too, so that the whole ones in a torn frame can be trusted.
            payload = b"".join(map(_checked, self._accesses))
            rows, self._accesses = len(self._accesses), []
            self._frame(FrameType.ACCESSES, payload, rows)

    def _frame(self, kind: FrameType, payload: bytes, rows: int) -> None:
        seq, self._framed = self._framed, self._framed + rows
        if rows and len(self._backlog) > _MAX_BACKLOG:
            self.lost += rows
            return
        header = FRAME_HEADER.pack(self._marker, kind, len(payload), seq, rows, crc32(payload))
        self._backlog += _checked(header) + payload

    def _need_open(self) -> None:
        if self.closed:
            self._accesses.clear()
            raise InputError("the recording has ended", self.path)

    def _flush_regularly(self) -> None:
        # A Ctrl-C delivered to this thread would not wake a main thread that waits for a silent guest.
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        while not self._stop.wait(_FLUSH_SECONDS):
            with self._lock:
                if self.closed:
                    return
                self.flush()
            self._sync()

    def _sync(self) -> None:
        if self._unsynced:
            self._unsynced = False
            try:
                os.fsync(self._file)
            except OSError as error:
                self._fail(error)

    def _fail(self, error: OSError) -> None:
        if not self._failed:
            self._failed = True
            with suppress(Exception):
                self._report(
                    f"{self.path}: can't be written ({error.strerror}). The guest runs on. Up to "
                    f"{_MAX_BACKLOG >> 20} MiB of events wait in memory, and are written if you make room."
                )
