"""The error for a database that can't be used, or a name that it lacks."""

from collections.abc import Iterable
from difflib import get_close_matches

__all__ = ["DatabaseError", "RejectedError", "did_you_mean"]


class DatabaseError(ValueError):
    """A fault in the register database, with the file and the entry."""

    def __init__(self, cause: str, path: str | None = None, entry: str | None = None) -> None:
        self.cause = cause
        self.path = path
        self.entry = entry
        super().__init__(": ".join(part for part in (path, entry, cause) if part))


class RejectedError(DatabaseError):
    """An idea was promoted that had been rejected. The message says why it was."""


def did_you_mean(word: str, known: Iterable[str], cutoff: float = 0.6) -> str:
    """A hint to append to a message, or nothing."""
    close = get_close_matches(word, list(known), n=3, cutoff=cutoff)
    return f"; did you mean {' or '.join(close)}?" if close else ""
