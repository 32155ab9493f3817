"""The one place where a user's bytes become text."""

from __future__ import annotations

import codecs

__all__ = ["has_few_controls", "to_text", "wide_encoding"]

_BOMS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_CONTROLS = bytes(set(range(32)) - set(b"\a\b\t\n\f\r\x1b"))


def _as_windows_1252(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    stray = error.object[error.start : error.end]
    return stray.decode("cp1252", "replace") if error.encoding == "utf-8" else "\ufffd", error.end


codecs.register_error("mmio-cp1252", _as_windows_1252)


def to_text(raw: bytes, errors: str = "mmio-cp1252") -> str:
    """Text without its BOM. Unless `errors` is "strict", a byte that isn't UTF-8 is taken as Windows-1252."""
    return raw.decode(wide_encoding(raw[: 1 << 16]) or "utf-8", errors).removeprefix("\ufeff")


def wide_encoding(head: bytes) -> str | None:
    """UTF-16 or UTF-32, if a file that begins with these bytes is in one. A serial line's NULs don't mislead it."""
    for mark, encoding in _BOMS.items():
        if head.startswith(mark):
            return encoding
    for encoding, letters, zeros in (("utf-16-le", head[::2], head[1::2]), ("utf-16-be", head[1::2], head[::2])):
        if len(zeros) >= 8 and zeros.count(0) > 0.9 * len(zeros) and has_few_controls(letters):
            return encoding
    return None


def has_few_controls(data: bytes) -> bool:
    """Whether bytes look like text."""
    return len(data.translate(None, _CONTROLS)) >= 0.97 * len(data)
