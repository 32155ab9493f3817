"""The progress of a long command, on standard error and out of the way of a guest's console."""

from __future__ import annotations

import os
import sys
import time
from contextlib import suppress

from workbench.core.text import printable

__all__ = ["StatusLine"]

_QUIET_SECONDS = 1.0
_REDRAW_SECONDS = 0.25
_LONGEST_PAUSE = 60.0
_SAVE_CURSOR, _RESTORE_CURSOR = "\x1b7", "\x1b8"
# Down and up again: scrolls once if the cursor is on the last row, and otherwise changes nothing.
_FREE_A_ROW = "\x1bD\x1b[A"


class StatusLine:
    """After a second: on a terminal, a last row that does not scroll; elsewhere, plain lines at growing intervals."""

    def __init__(self) -> None:
        self._rows = 0
        self._text = ""
        self._pause = _QUIET_SECONDS
        self._due = time.monotonic() + _QUIET_SECONDS

    def __enter__(self) -> StatusLine:
        return self

    def __exit__(self, *_: object) -> None:
        if self._rows:
            _write(f"{_SAVE_CURSOR}\x1b[r\x1b[{self._rows};1H\x1b[2K{_RESTORE_CURSOR}")

    def show(self, text: str) -> None:
        """Show how far the work has come, if it is time to."""
        now = time.monotonic()
        if now < self._due:
            return
        text = f"mmio: {printable(text)}"
        if size := _terminal_size():
            # The region is set each time, since guests reset it and windows are resized.
            place = f"\x1b[1;{size.lines - 1}r\x1b[{size.lines};1H\x1b[2K"
            room = "" if size.lines == self._rows else _FREE_A_ROW
            _write(f"{room}{_SAVE_CURSOR}{place}{text[: size.columns - 1]}{_RESTORE_CURSOR}")
            self._rows, self._due = size.lines, now + _REDRAW_SECONDS
        elif text != self._text:
            _write(f"{text}\n")
            self._text, self._pause = text, min(2 * self._pause, _LONGEST_PAUSE)
            self._due = now + self._pause


def _terminal_size() -> os.terminal_size | None:
    """The size of the terminal, if we are in its foreground and can place the cursor."""
    with suppress(OSError, ValueError):
        terminal = sys.stderr.fileno()
        size = os.get_terminal_size(terminal)
        if size.lines > 2 and os.environ.get("TERM") != "dumb" and os.tcgetpgrp(terminal) == os.getpgrp():
            return size
    return None


def _write(text: str) -> None:
    # QEMU makes a shared terminal non-blocking, and a terminal can go away. Neither may end the work.
    with suppress(OSError, ValueError):
        os.write(sys.stderr.fileno(), text.encode())
