"""What a reader says about one line."""

import re
from typing import NamedTuple

__all__ = [
    "END",
    "HEX",
    "UNREADABLE",
    "Digits",
    "Fields",
    "Ignored",
    "Span",
    "digits",
    "note_of",
    "text_of",
    "unreadable",
    "width_of",
]

HEX = "[0-9a-fA-F]++"
END = r"(?=[\s,;:#/*<)\]|\"'`(]|[.-](?!\w)|$)"
"""What may follow a line's last number. Anything else suggests that the number is damaged."""

UNREADABLE = "unreadable"

_MARKER = re.compile(r"(?://+|#+|/\*+|;+|<-+|<=+|--+)?\s*")


class Digits(NamedTuple):
    """A number given by its place in the line, so that it can be read from all similar lines at once."""

    start: int
    end: int
    base: int


class Ignored(NamedTuple):
    """A part of the line whose digits change from line to line and don't matter."""

    start: int
    end: int
    base: int = 10


class Span(NamedTuple):
    """Text given by its place in the line, since its digits change from line to line."""

    start: int
    end: int
    base: int = 16


Fields = dict[str, Digits | Ignored | Span | int | str | None]
"""A line's columns. One whose `kind` is not a kind of event is only for the reader's own use."""


def digits(match: re.Match[str] | None, group: str | int, base: int = 16) -> Digits | None:
    """The number in a group, in base 10 or 16, or None if the group did not match."""
    return None if match is None or not match[group] else Digits(*match.span(group), base)


def unreadable(cause: str) -> Fields:
    """The fields of a line that looks like an event but can't be read."""
    return {"kind": UNREADABLE, "name": cause}


def note_of(rest: str) -> str | None:
    """What someone typed behind an event, without its comment marks."""
    rest = rest.strip().removesuffix("*/").rstrip()
    marker = _MARKER.match(rest)
    return rest[marker.end() if marker else 0 :] if rest.strip("\"'`,;|.)] ") else None


def text_of(line: str, start: int) -> Span | str:
    """The rest of a line, with single spaces."""
    text = " ".join(line[start:].split())
    return Span(start, start + len(text)) if text and line.startswith(text, start) else text


def width_of(text: str, unit_bits: int = 8) -> int:
    """An access's width in bytes. Raises ValueError, which makes the line unreadable, if no bus has that width."""
    bits = int(text) * unit_bits if len(text) < 5 else 0
    if bits not in (8, 16, 32, 64, 128, 256, 512):
        raise ValueError(f"its width is {text[:20]}")
    return bits // 8
