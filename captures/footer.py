"""A checksum for the Parquet footer. Pages have their own, but a damaged footer can misread them, or abort pyarrow."""

import re
import zlib
from pathlib import Path
from typing import Any

__all__ = ["BLANK_STAMP", "is_footer_damaged", "is_stamped", "stamp_footer"]

_STAMP = re.compile(rb"footer bytes ([0-9a-f]{8}) crc32 ([0-9a-f]{8})")
_TAIL = 8


def _stamp(size: int, crc: int) -> bytes:
    return b"footer bytes %08x crc32 %08x" % (size, crc)


_BLANK = _stamp(0, 0)
BLANK_STAMP = {b"mmio_workbench_footer": _BLANK}
"""Metadata that holds the place for the checksum."""


def _read_footer(file: Any) -> tuple[int, bytes]:
    file.seek(0, 2)
    end = file.tell()
    file.seek(max(0, end - _TAIL))
    start = max(0, end - _TAIL - int.from_bytes(file.read(4), "little"))
    file.seek(start)
    return start, file.read(max(0, end - _TAIL - start) if start else 0)


def stamp_footer(path: Path) -> None:
    """Fill in the blank stamp of a finished file."""
    with path.open("r+b") as file:
        start, footer = _read_footer(file)
        file.seek(start + footer.rindex(_BLANK))
        file.write(_stamp(len(footer), zlib.crc32(footer)))


def is_stamped(file: Any) -> bool:
    """Whether the footer has a stamp of its own, and not one that a tool copied from another file."""
    _, footer = _read_footer(file)
    return any(int(stamp[1], 16) == len(footer) for stamp in _STAMP.finditer(footer))


def is_footer_damaged(file: Any) -> bool:
    """Whether the footer contradicts its stamp. One of another length was written anew by some tool, and passes."""
    _, footer = _read_footer(file)
    for stamp in _STAMP.finditer(footer):
        if int(stamp[1], 16) == len(footer):
            return zlib.crc32(footer[: stamp.start()] + _BLANK + footer[stamp.end() :]) != int(stamp[2], 16)
    return False
