"""Keeping users' text harmless wherever it is shown."""

import re
from collections.abc import Iterable, Sequence
from itertools import groupby

__all__ = ["count_of", "listed", "number_spans", "printable"]

# Control characters, line and direction overrides, and the surrogates that stand for undecodable bytes.
_UNSAFE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: object) -> str:
    """Text on one line, with escape codes and other control characters spelt out."""
    text = str(text)
    return text if text.isprintable() else _UNSAFE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def count_of(count: int, noun: str) -> str:
    """Such as `1 task` or `1,200 tasks`."""
    return f"{count:,} {noun}" + ("" if count == 1 else "es" if noun.endswith("s") else "s")


def listed(parts: Sequence[str], most: int = 4) -> str:
    """The first few of some texts, such as `a, b, ...`."""
    return ", ".join(parts[:most]) + ", ..." * (len(parts) > most)


def number_spans(numbers: Iterable[int]) -> list[str]:
    """Rising numbers as texts such as `0-3` and `7`."""
    runs = ([number for _, number in run] for _, run in groupby(enumerate(numbers), lambda at: at[1] - at[0]))
    return [f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs]
