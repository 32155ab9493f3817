"""Standard error and colour."""

import os
import sys
from collections.abc import Iterable
from functools import lru_cache
from itertools import islice
from typing import TextIO

from workbench.core.text import printable

__all__ = ["is_interactive", "paint", "print_lines", "print_text", "warn"]

_STYLES = {"bold": "1", "dim": "2", "red": "31", "green": "32", "yellow": "33", "cyan": "36"}


def warn(message: str) -> None:
    """Print one line to standard error."""
    print(f"mmio: {printable(message)}", file=sys.stderr)


def print_lines(lines: Iterable[str]) -> None:
    """Print lines to standard output and flush it. A reader that leaves early, as `head` does, is no error."""
    pending = iter(lines)
    # Few writes, even where Python is told not to buffer.
    print_text("\n".join(some) + "\n" for some in iter(lambda: list(islice(pending, 256)), []))


def print_text(pieces: Iterable[str]) -> None:
    """`print_lines` for text that has its own line ends."""
    try:
        sys.stdout.writelines(pieces)
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def is_interactive() -> bool:
    """Whether there is a terminal for the TUI."""
    # Textual draws on standard error.
    return all(stream.isatty() for stream in (sys.stdin, sys.stdout, sys.stderr)) and os.environ.get("TERM") != "dumb"


@lru_cache(maxsize=1)
def _has_colour(stream: TextIO) -> bool:
    return not os.environ.get("NO_COLOR") and stream.isatty()


def paint(text: str, style: str) -> str:
    """Colour text for standard output, unless that is no terminal or NO_COLOR is set."""
    if not style or not _has_colour(sys.stdout):
        return text
    return f"\x1b[{_STYLES[style]}m{text}\x1b[0m"
