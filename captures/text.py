"""The one place where a user's bytes become text."""

import codecs
from collections.abc import Iterable, Iterator

import webencodings

__all__ = ["decode_blocks", "decode_text"]


def _as_windows_1252(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    stray = error.object[error.start : error.end]
    return stray.decode("cp1252", "replace") if error.encoding == "utf-8" else "\ufffd", error.end


codecs.register_error("mmio-cp1252", _as_windows_1252)


def decode_blocks(blocks: Iterable[bytes], errors: str = "mmio-cp1252") -> Iterator[str]:
    """UTF-8, or the UTF-16 that a BOM announces. Unless `errors` is "strict", a stray byte is Windows-1252's."""
    text: Iterator[str] = webencodings.iter_decode(blocks, "utf-8", errors)[0]
    return text


def decode_text(raw: bytes, errors: str = "mmio-cp1252") -> str:
    """`decode_blocks` for a whole file."""
    return "".join(decode_blocks([raw], errors))
