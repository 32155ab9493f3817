"""Keeping users' text harmless wherever it is shown."""

import re

__all__ = ["count_of", "printable"]

# Control characters, line and direction overrides, and the surrogates that stand for undecodable bytes.
_UNSAFE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: object) -> str:
    """Text on one line, with escape codes and other control characters spelt out."""
    return _UNSAFE.sub(lambda match: match[0].encode("unicode_escape").decode(), str(text))


def count_of(count: int, noun: str) -> str:
    """Such as `1 task` or `1,200 tasks`."""
    return f"{count:,} {noun}" + ("" if count == 1 else "es" if noun.endswith("s") else "s")
