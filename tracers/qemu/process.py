"""A running QEMU: its log, its signals and its exit status."""

from __future__ import annotations

import os
import signal
import subprocess
import termios
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress

from tracers.qemu.log_pipes import LogPipe

__all__ = ["QemuProcess"]

_ECHO_SECONDS = 1.0
_STOP_SECONDS = 10


class QemuProcess:
    """Runs QEMU on our own standard streams, with its log in a pipe.

    Inside the `with` block a signal to stop goes to QEMU. A later one kills it or, once it has ended, interrupts us.
    """

    def __init__(self, log: LogPipe) -> None:
        self._log = log
        self._process: subprocess.Popen[bytes] | None = None
        self._first_signal: tuple[int, float] | None = None

    def __enter__(self) -> QemuProcess:
        with ExitStack() as stack:
            if threading.current_thread() is threading.main_thread():
                under_nohup = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
                for number in (signal.SIGINT, signal.SIGTERM, *(() if under_nohup else (signal.SIGHUP,))):
                    stack.callback(signal.signal, number, signal.signal(number, self._on_signal))
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    @property
    def status(self) -> int:
        """QEMU's exit status as a shell gives it: 128 plus the number of a signal that killed it."""
        code = self._process.wait() if self._process else 0
        return code if code >= 0 else 128 - code

    @contextmanager
    def running(self, arguments: Sequence[str]) -> Iterator[Iterator[bytes]]:
        """Start QEMU, and give its log as whole lines, or nothing, several times a second until it ends."""
        with _terminal_restored():
            process = self._process = subprocess.Popen(arguments, stderr=self._log.stderr)
            try:
                if self._first_signal is not None:
                    process.send_signal(self._first_signal[0])
                yield self._chunks(process)
            finally:
                self._stop(process)

    def _chunks(self, process: subprocess.Popen[bytes]) -> Iterator[bytes]:
        rest = b""
        while process.poll() is None:
            lines, newline, rest = (rest + self._log.read_for(self._log.chunk_seconds)).rpartition(b"\n")
            yield lines + newline
        yield rest + self._log.read_for(0)

    def _stop(self, process: subprocess.Popen[bytes]) -> None:
        """End a QEMU that outlives the recording. It can't shut down while its log is full."""
        process.terminate()
        deadline = time.monotonic() + _STOP_SECONDS
        while process.poll() is None and time.monotonic() < deadline:
            self._log.read_for(self._log.chunk_seconds)
        process.kill()
        process.wait()

    def _on_signal(self, number: int, _: object) -> None:
        if self._first_signal is None:
            self._first_signal = (number, time.monotonic())
        elif time.monotonic() - self._first_signal[1] < _ECHO_SECONDS:
            return  # `timeout` signals both us and our group, and people press Ctrl-C twice.
        elif self._process is not None and self._process.returncode is not None:
            raise KeyboardInterrupt
        else:
            number = signal.SIGKILL
        if self._process is not None:
            with suppress(PermissionError):  # It runs as another user, and gets Ctrl-C from the terminal.
                self._process.send_signal(number)


@contextmanager
def _terminal_restored() -> Iterator[None]:
    """Undo the raw mode that a killed QEMU leaves behind."""
    try:
        before = termios.tcgetattr(0)
    except termios.error:
        before = None
    try:
        yield
    finally:
        with suppress(termios.error, OSError):
            if before is not None and os.tcgetpgrp(0) == os.getpgrp() and termios.tcgetattr(0) != before:
                termios.tcsetattr(0, termios.TCSANOW, before)
                os.set_blocking(0, True)
