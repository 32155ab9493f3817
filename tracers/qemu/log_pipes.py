"""Two ways for QEMU's log to reach us. With both, QEMU waits for us and loses nothing."""

import ctypes
import fcntl
import os
import select
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Protocol

__all__ = ["FifoLog", "LockstepLog", "LogPipe", "share_one_cpu"]

_PIPE_BYTES = 1 << 20
_CHUNK_BYTES = 2 << 20
_PACKET_BYTES = 4096
_IDLE_SECONDS = 0.1


class LogPipe(Protocol):
    """Where QEMU logs to."""

    path: str | None
    """What to give QEMU's -D."""
    stderr: int | None
    """What to give QEMU as its standard error."""
    chunk_seconds: float
    """How long to gather lines before they are parsed together."""

    def read_for(self, seconds: float) -> bytes:
        """What arrives within this time. With 0, all that is waiting."""


class FifoLog:
    """A large FIFO, so that QEMU seldom waits."""

    path: str | None
    stderr: int | None = None
    chunk_seconds = 0.1

    def __init__(self, stack: ExitStack) -> None:
        self.path = os.path.join(stack.enter_context(tempfile.TemporaryDirectory(prefix="mmio-")), "log")
        os.mkfifo(self.path, 0o600)
        self._log = os.open(self.path, os.O_RDONLY | os.O_NONBLOCK)
        stack.callback(os.close, self._log)
        # With a writer of our own, the FIFO never reads as ended before QEMU has opened it.
        stack.callback(os.close, os.open(self.path, os.O_WRONLY))
        if (resize := getattr(fcntl, "F_SETPIPE_SZ", None)) is not None:
            with suppress(OSError):
                fcntl.fcntl(self._log, resize, _PIPE_BYTES)

    def read_for(self, seconds: float) -> bytes:
        """What arrives within this time. With 0, all that is waiting."""
        deadline = time.monotonic() + seconds
        data = bytearray()
        while len(data) < _CHUNK_BYTES:
            left = max(0.0, deadline - time.monotonic())
            if not select.select([self._log], [], [], left)[0]:
                break
            piece = os.read(self._log, _PIPE_BYTES)
            data += piece
            if seconds and not left:
                break
            if seconds and len(piece) < 4096:
                time.sleep(0.002)  # QEMU writes a line at a time, and waking for each would slow it down.
        return bytes(data)


class LockstepLog:
    """A pipe that holds one line, which `look` sees before it is taken out. Till then QEMU is held at its next.

    It is QEMU's standard error, since -D would open it again, and so lose its packet mode. It needs Linux.
    """

    path: str | None = None
    stderr: int | None
    chunk_seconds = 0.5  # QEMU stands still while they are parsed

    def __init__(self, stack: ExitStack, look: Callable[[bytes], None]) -> None:
        self._look = look
        self._log, self.stderr = os.pipe2(os.O_DIRECT | os.O_CLOEXEC)
        self._copy, self._copy_in = os.pipe()
        for end in (self._log, self.stderr, self._copy, self._copy_in):
            stack.callback(os.close, end)
        fcntl.fcntl(self._log, fcntl.F_SETPIPE_SZ, _PACKET_BYTES)
        self._tee = ctypes.CDLL(None, use_errno=True).tee
        self._ready = select.poll()
        self._ready.register(self._log, select.POLLIN)
        self._started = b""

    def read_for(self, seconds: float) -> bytes:
        """What arrives within this time. With 0, all that is waiting."""
        deadline = time.monotonic() + seconds
        packets = []
        wait = min(seconds, _IDLE_SECONDS) * 1000
        while self._ready.poll(wait):
            if self._tee(self._log, self._copy_in, _PACKET_BYTES, 0) < 0:
                raise OSError(ctypes.get_errno(), f"tee: {os.strerror(ctypes.get_errno())}")
            # A message may come in pieces, and so does a line from QEMU 10.1 on, behind its time.
            *lines, self._started = (self._started + os.read(self._copy, _PACKET_BYTES)).split(b"\n")
            for line in lines:
                self._look(line)
            packets.append(os.read(self._log, _PACKET_BYTES))
            if seconds and time.monotonic() > deadline:
                break
        if not seconds and self._started:
            self._look(self._started)
            self._started = b""
        return b"".join(packets)


def share_one_cpu(stack: ExitStack) -> None:
    """Keep this thread and what it starts on one CPU. In lockstep, waking another costs several times the work."""
    allowed, own = os.sched_getaffinity(0), {ctypes.CDLL(None).sched_getcpu()}

    def release() -> None:
        for thread in map(int, os.listdir("/proc/self/task")):
            with suppress(ProcessLookupError):
                if os.sched_getaffinity(thread) == own:
                    os.sched_setaffinity(thread, allowed)

    with suppress(OSError):  # a sandbox may forbid it, which only costs time
        os.sched_setaffinity(0, own)
        stack.callback(release)
