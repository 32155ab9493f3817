"""The one place where a user's bytes become text."""

import codecs
import re
from collections.abc import Iterable, Iterator

import webencodings

__all__ = ["compression_of", "decode_blocks", "decode_text", "is_log", "is_text"]

_COMPRESSIONS = {
    "gzip": rb"\x1f\x8b\x08",
    "xz": rb"\xfd7zXZ\0",
    "zstd": rb"\x28\xb5\x2f\xfd|\x50\x2a\x4d\x18",
    "bzip2": rb"BZh[1-9]1AY",
}
# A serial console can put any amount of noise around these.
_SURELY_LOG = re.compile(rb"MMIO: [RW][. ]|memory_region_ops_|vfio_region_|rwmmio_|\n[RW] \d \d+\.\d{6} ")
_CONTROLS = bytes(set(range(32)) - set(b"\a\b\t\n\f\r\x1b"))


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


def is_log(head: bytes) -> bool:
    """Whether a file that begins with these bytes is text or compressed, rather than a binary program."""
    return compression_of(head) is not None or is_text(head)


def compression_of(head: bytes) -> str | None:
    """How a file that begins with these bytes is compressed, if it is."""
    return next((kind for kind, magic in _COMPRESSIONS.items() if re.match(magic, head)), None)


def is_text(head: bytes) -> bool:
    """Whether these first bytes of a file are text."""
    if _has_few_controls(head) or _SURELY_LOG.search(head):
        return True
    # Wide characters: up to three NULs a letter, which `clean` drops. A program has controls among its first words.
    letters = decode_text(head).encode().replace(b"\0", b"")
    return 5 * len(letters) > len(head) and _has_few_controls(letters[:64]) and _has_few_controls(letters)


def _has_few_controls(data: bytes) -> bool:
    return len(data.translate(None, _CONTROLS)) >= 0.97 * len(data)
