"""The cells of a table of events. Each function raises ValueError for a cell that it can't read."""

import re
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from functools import lru_cache
from typing import NamedTuple

from captures.events import KINDS

__all__ = [
    "IS_WRITE",
    "TIME_UNITS",
    "Bare",
    "Cell",
    "Hex",
    "comma_groups_thousands",
    "has_unclear_comma",
    "in_bytes",
    "is_empty",
    "read_cpu",
    "read_kind",
    "read_number",
    "read_time",
    "read_width",
]

Cell = str | int

TIME_UNITS = {"ns": 1, "us": 10**3, "μs": 10**3, "ms": 10**6, "s": 10**9, "sec": 10**9, "seconds": 10**9}
IS_WRITE = {"1": "write", "true": "write", "yes": "write", "0": "read", "false": "read", "no": "read"}

_EMPTY = frozenset(("", "-", "--", "?", "na", "n/a", "<na>", "nan", "null", "none", "#n/a", "\u2013", "\u2014"))
_KINDS = (
    {kind: kind for kind in KINDS}
    | dict.fromkeys(("r", "rd", "reads", "load", "ld", "ldr", "in"), "read")
    | dict.fromkeys(("w", "wr", "writes", "store", "st", "str", "out"), "write")
    | {"interrupt": "irq"}
)
_KIND = re.compile(r"(?:mmio[ _:]*|p\.)?([a-z]+)(?:\.([1248]|16)|_?(8|16|32|64))?")
_SUFFIX_WIDTHS = {"b": 1, "w": 2, "l": 4, "q": 8}
_NOTE = re.compile(r"\s(?=#|//|/\*|;|<-|--|\(|[0-9a-f]{0,8}+[g-wyz])", re.IGNORECASE)
_EXPONENT = re.compile(r"[0-9](?:[.,]([0-9]{1,14}))?e\+([0-9]{1,2})")
_PLAIN_HEX = re.compile("0x[0-9a-fA-F]{1,16}")
_HEX = re.compile(r"(?:0x|\$)([0-9a-f][0-9a-f_]*)(?:u?l{0,2})|([0-9a-f]+)h")
_GROUPED = re.compile(r"[1-9][0-9]{0,2}([,. '_\u2019])[0-9]{3}(?:\1[0-9]{3})*")
_WIDTH = re.compile(r"(?:0x([0-9a-f]{1,2})|u?([0-9]{1,3})(?:[.,]0+)?)[ -]*(bit|byte)?s?")
_TIME = re.compile(r"(-?[0-9]{1,20}(?:\.[0-9]{0,30})?(?:e[-+]?[0-9]{1,2})?) *([a-zμ]*)")
_ONE_COMMA = re.compile(r"-?[1-9][0-9]{0,2},[0-9]{3} *([a-zμ]*)")
_THOUSANDS = re.compile(r"-?[1-9][0-9]{0,2}(?:,[0-9]{3})+(?:,[0-9]{3}|\.[0-9]+) *[a-zμ]*")
# Marks that can only group thousands: a space or an apostrophe, or a point with a decimal comma behind it.
_PLAINLY_GROUPED = re.compile(r"(?<=[0-9])(?:[ '\u2019](?=[0-9]{3}(?![0-9]))|\.(?=[0-9]{3}(?:\.[0-9]{3})*,[0-9]))")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Bare(NamedTuple):
    """Digits without a sign of their base, which the rest of their column must settle."""

    text: str


class Hex(int):
    """A number that was marked as hexadecimal."""


def is_empty(cell: Cell) -> bool:
    """Whether a cell says that it has no value."""
    return isinstance(cell, str) and cell.casefold() in _EMPTY


@lru_cache(maxsize=256)
def read_kind(cell: Cell) -> tuple[str, int | None]:
    """The kind, and the width in bytes that `W.4`, `write32` or `writel` gives."""
    if match := _KIND.fullmatch(str(cell).casefold().strip("`*'")):
        word = match[1]
        if word in _KINDS:
            return _KINDS[word], int(match[2]) if match[2] else int(match[3]) // 8 if match[3] else None
        if word[:-1] in ("read", "write") and word[-1] in _SUFFIX_WIDTHS:
            return word[:-1], _SUFFIX_WIDTHS[word[-1]]
    raise ValueError(f"{str(cell)[:40]!r} is neither a read nor a write")


@lru_cache(maxsize=1 << 16)
def read_number(cell: Cell, base: int | None = None) -> tuple[int | Bare | None, str]:
    """A whole number, or None for an empty cell, and the note behind it."""
    if isinstance(cell, int):
        return _in_range(cell), ""
    if _PLAIN_HEX.fullmatch(cell):
        return Hex(cell, 16), ""
    split = _NOTE.search(cell)
    text, note = (cell[: split.start()], cell[split.end() :]) if split else (cell, "")
    text = _without_exponent(text.casefold().lstrip("=").strip("'\"`* \t"))
    if note[:1].isalnum() and not text.startswith("0x"):
        text = cell  # As in "16 k", the word may be part of the number.
    if text in _EMPTY:
        return None, note
    if len(text) <= 40:
        if match := _HEX.fullmatch(text):
            return _in_range(Hex((match[1] or match[2]).replace("_", ""), 16)), note
        if re.fullmatch("[0-9]+" if base == 10 else "[0-9a-f]+", text):
            return (
                _in_range(int(text, base or 10)) if base or (text in "0123456789" and len(text) == 1) else Bare(text)
            ), note
        # Past 2**53, whatever wrote a fraction has lost the low bits.
        if base != 16 and re.fullmatch("[0-9]{1,15}[.,]00?", text):
            return int(re.split("[.,]", text)[0]), note
        if base != 16 and _GROUPED.fullmatch(text) and not re.fullmatch("[0-9]+[.,]000", text):
            return _in_range(int(re.sub("[^0-9]", "", text))), note
        if re.fullmatch(r"[0-9.,]+e\+[0-9]+|[0-9]{16,}[.,]0+", text):
            raise ValueError(f"{cell[:40]!r} has been through floating point, which loses digits; save numbers as text")
    raise ValueError(f"{cell[:40]!r} is not plainly a whole number")


@lru_cache(maxsize=256)
def read_width(cell: Cell) -> tuple[int, str | None]:
    """A width, and `bit` or `byte` if the cell says which."""
    text = _without_exponent(str(cell).casefold().strip("'`"))
    match = _WIDTH.fullmatch(text)
    width = 0 if match is None else int(match[1], 16) if match[1] else int(match[2])
    if match is None or width.bit_count() != 1 or width > 64:
        raise ValueError(f"its width is {text[:40]!r}")
    return width, "bit" if text.startswith("u") else match[3]


def in_bytes(size: int, unit: str) -> int:
    """A width that is given in `bit` or `byte`."""
    if unit == "bit" and size < 8:
        raise ValueError(f"its width is {size} bits")
    return size // 8 if unit == "bit" else size


def read_cpu(cell: Cell) -> int:
    """A processor's number, such as `2` or `cpu2`."""
    text = str(cell).casefold().removeprefix("cpu").removesuffix(".0").strip("' ")
    if text != "-1" and not (text.isascii() and text.isdigit() and len(text) < 5):
        raise ValueError(f"its cpu is {text[:40]!r}")
    return int(text)


def read_time(cell: Cell, unit: str | None) -> int | None:
    """Nanoseconds, or None for a number without a unit. A date without a zone is taken as UTC."""
    text = _PLAINLY_GROUPED.sub("", str(cell).casefold())
    if _GROUPED.fullmatch(text) and (len(re.findall("[^0-9]", text)) > 1 or unit == "ns"):
        text = re.sub("[^0-9]", "", text)
    elif _THOUSANDS.fullmatch(text) or (text.endswith("ns") and _ONE_COMMA.fullmatch(text)):
        text = text.replace(",", "")
    if match := _TIME.fullmatch(text.replace(",", ".")):
        scale = TIME_UNITS.get(match[2] or unit or "")
        if scale is None:
            return None
        time = round(Decimal(match[1]) * scale)
    else:
        date = datetime.fromisoformat(text.upper())
        time = (date.replace(tzinfo=date.tzinfo or UTC) - _EPOCH) // timedelta(microseconds=1) * 1000
    if abs(time) >= 2**63:
        raise ValueError("its time is out of range")
    return time


def has_unclear_comma(text: str, unit: str | None) -> bool:
    """Whether a time is such as "1,024", which `read_time` takes for a fraction."""
    match = _ONE_COMMA.fullmatch(text.casefold()) if "," in text else None
    return match is not None and (match[1] or unit) != "ns"


def comma_groups_thousands(text: str) -> bool | None:
    """What a time shows of its column's commas: "1,024.5" and "0.5" that they group, "0,5" that they don't."""
    text = text.casefold()
    if _THOUSANDS.fullmatch(text) or ("." in text and _TIME.fullmatch(text)):
        return True
    return False if "," in text and _TIME.fullmatch(text.replace(",", ".")) and not _ONE_COMMA.fullmatch(text) else None


def _without_exponent(text: str) -> str:
    """`1.60E+01` as `16`, but only if it shows every digit."""
    if (match := _EXPONENT.fullmatch(text)) and int(match[2]) <= len(match[1] or ""):
        number = Decimal(text.replace(",", "."))
        return str(int(number)) if number == int(number) else text
    return text


def _in_range(number: int) -> int:
    if not 0 <= number < 2**64:
        raise ValueError("a number is negative or has more than 64 bits")
    return number
