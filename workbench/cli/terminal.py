"""Standard error and colour."""

import os
import sys
from collections.abc import Iterable
from itertools import islice

from workbench.core.text import printable

__all__ = ["is_interactive", "paint", "print_lines", "warn"]

_STYLES = {"bold": "1", "dim": "2", "red": "31", "green": "32", "yellow": "33", "cyan": "36"}


def warn(message: str) -> None:
    """Print one line to standard error."""
    print(f"mmio: {printable(message)}", file=sys.stderr)


def print_lines(lines: Iterable[str]) -> None:
    """Print lines to standard output and flush it. A reader that leaves early, as `head` does, is no error."""
    try:
        pending = iter(lines)
        while some := list(islice(pending, 256)):  # few writes, even where Python is told not to buffer
            sys.stdout.write("\n".join(some) + "\n")
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def is_interactive() -> bool:
    """Whether there is a terminal for the TUI."""
    # Textual draws on standard error.
    return all(stream.isatty() for stream in (sys.stdin, sys.stdout, sys.stderr)) and os.environ.get("TERM") != "dumb"


def paint(text: str, style: str) -> str:
    """Colour text for standard output, unless that is no terminal or NO_COLOR is set."""
    if not style or os.environ.get("NO_COLOR") or not sys.stdout.isatty():
        return text
    return f"\x1b[{_STYLES[style]}m{text}\x1b[0m"
