"""A filter's text as tokens, and the error that points into it."""

import re
from collections.abc import Iterator
from fractions import Fraction
from typing import NamedTuple

from captures.errors import InputError
from workbench.core.text import printable

__all__ = ["KEYWORDS", "MAX_LENGTH", "FilterError", "Number", "Token", "spelling", "tokenize"]

MAX_LENGTH = 10_000
KEYWORDS = ("and", "or", "not", "in", "is", "contains", "matches")

Number = int | Fraction

_TOKEN = re.compile(
    r"""(?P<space>\s+)
    |(?P<word>[A-Za-z_]\w*(?:\.\w+)*(?:\[\d+\])*)
    |(?P<number>-?(?:0[xX]\w*|\d[\d_]*(?:\.\d+)?(?:[eE][-+]\d)?\w*))
    |(?P<text>"[^"]*"|'[^']*'|\u201c[^\u201d]*\u201d|\u2018[^\u2019]*\u2019)
    |(?P<symbol>==|!=|<=|>=|&&|\|\||\.\.|[<>=&!~(),])
    |(?P<stray>.)""",
    re.VERBOSE | re.DOTALL,
)
_DECIMAL = re.compile(r"-?\d+(?:\.\d+)?(?:[eE][-+]?\d{1,2})?")
_SYNONYMS = {"&&": "and", "||": "or", "!": "not", "=": "==", "~": "matches"}
_CONTEXT = 50


class FilterError(InputError):
    """A fault in a filter, at `text[start:end]`."""

    def __init__(self, cause: str, text: str, start: int, end: int | None = None) -> None:
        self.text = text
        self.start = start
        self.end = max(end or 0, start + 1)
        super().__init__(cause, place=f"filter, column {start + 1}")

    def caret(self) -> str:
        """Two lines: the filter, and marks under the fault."""
        from rich.cells import cell_len

        first, last = max(0, self.start - _CONTEXT), min(self.end, self.start + _CONTEXT)
        before = ("..." if first else "") + printable(self.text[first : self.start])
        fault = printable(self.text[self.start : last])
        after = printable(self.text[last : last + _CONTEXT]) + ("..." if last + _CONTEXT < len(self.text) else "")
        return f"{before}{fault}{after}\n{' ' * cell_len(before)}{'^' * max(1, cell_len(fault))}"


class Token(NamedTuple):
    """`kind` is word, number, text, stray or end, or else the keyword or symbol itself."""

    kind: str
    text: str
    start: int
    end: int

    @property
    def number(self) -> Number | None:
        """Its exact value, if it is a well-formed number."""
        if self.kind != "number" or len(self.text) > 100:
            return None
        digits = self.text.replace("_", "")
        if _DECIMAL.fullmatch(digits):
            exact = Fraction(digits)
            return exact.numerator if exact.denominator == 1 else exact
        try:
            return int(digits, 0)
        except ValueError:
            return None


def tokenize(text: str) -> Iterator[Token]:
    """The tokens of any text, the last of kind `end`. Nothing is refused here, so that completion can use it."""
    for match in _TOKEN.finditer(text):
        kind, found = match.lastgroup or "stray", match[0]
        if kind == "symbol" or (kind == "word" and found.lower() in KEYWORDS):
            kind = _SYNONYMS.get(found, found.lower())
        if kind != "space":
            yield Token(kind, found[1:-1] if kind == "text" else found, *match.span())
    yield Token("end", "", len(text), len(text))


def spelling(value: str) -> str:
    """A value as it is typed in a filter: bare if it can be, or else in quotes."""
    first = next(tokenize(value))
    if first.kind in ("word", "number") and first.text == value and (first.kind == "word" or value.isdecimal()):
        return value
    return f"'{value}'" if '"' in value else f'"{value}"'
