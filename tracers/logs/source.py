"""From a file as people save it to chunks of whole, clean lines: decompressed, in UTF-8, without colour codes."""

from __future__ import annotations

import bz2
import gzip
import io
import lzma
import os
import re
import select
import stat
import sys
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from captures.arrays import to_bytes
from captures.errors import InputError
from captures.progress import Progress
from captures.text import compression_of, decode_blocks, is_text

__all__ = ["MAX_LINE_BYTES", "MAX_TEXT_BYTES", "Chunk", "Line", "LogFile", "clean", "opened"]

MAX_LINE_BYTES = 1 << 20
MAX_TEXT_BYTES = 32 << 30
CHUNK_BYTES = 4 << 20


_HEAD_BYTES = 64 << 10
_PAUSE_SECONDS = 0.5
_ESCAPES = re.compile(rb"\x1b(?:\[[0-?]*+[ -/]*+[@-~]|\][^\a\x1b\n]*+(?:\a|\x1b\\)|[()][0-9A-Z]|[78=>c])?")
_RETURNS = re.compile(rb"(?<!\r)\r++\n")
_INVISIBLE = {"\ufeff": b"", "\u200b": b"", "\xa0": b" ", "\u202f": b" "}


Line = tuple[int, str]
"""A line's number and its text."""


class Chunk(NamedTuple):
    """Whole lines in UTF-8, and the number of the first. Only a file's last line can lack its newline."""

    data: bytes
    first_line: int

    def lines(self) -> list[str]:
        """The lines as text, without their newlines."""
        return self.data.decode().removesuffix("\n").split("\n")

    def line_array(self) -> pa.Array:
        """The same as Arrow strings."""
        text = to_bytes([self.data.removesuffix(b"\n")])
        return pc.split_pattern(text, "\n").values.view(pa.string())

    def line_count(self) -> int:
        """The number of lines."""
        text = np.frombuffer(self.data, np.uint8)
        # Several times faster than bytes.count, in blocks that stay in the processor's cache.
        newlines = sum(
            int(np.count_nonzero(text[at : at + _HEAD_BYTES] == 10)) for at in range(0, len(text), _HEAD_BYTES)
        )
        return newlines + (self.data[-1:] not in (b"\n", b""))


def clean(data: bytes) -> bytes:
    """Remove what terminals, editors and browsers add to lines."""
    if b"\0" in data:
        data = data.replace(b"\0", b"")
    if b"\x1b" in data:
        data = _ESCAPES.sub(b"", data)
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n")
        if b"\r" in data:
            data = _RETURNS.sub(b"\n", data)
    if not data.isascii():
        for character, plain in _INVISIBLE.items():
            data = data.replace(character.encode(), plain)
    return data


@contextmanager
def opened(path: str | os.PathLike[str] | BinaryIO, follow: bool = False) -> Iterator[LogFile]:
    """Open a path, `-` for standard input, or a binary stream. To `follow` is to hear of a pipe's pauses."""
    if not isinstance(path, str | os.PathLike):
        yield LogFile(path, str(getattr(path, "name", "input")))
    elif os.fspath(path) == "-" and not follow:
        yield LogFile(sys.stdin.buffer, "standard input")
    elif os.fspath(path) == "-":
        with open(sys.stdin.fileno(), "rb", buffering=0, closefd=False) as file:
            yield LogFile(file, "standard input", follow)
    else:
        with open(path, "rb", buffering=0 if follow else -1) as file:
            yield LogFile(file, os.fspath(path), follow)


class LogFile:
    """An open file, which is read once from start to end, so it may be a pipe."""

    def __init__(self, file: BinaryIO, name: str, follow: bool = False) -> None:
        self.name = name
        self.is_paused = False
        self.lines = 0
        self.damage: str | None = None
        self._size = _size_of(file)
        self._raw = _Counted(file)
        self._followed = file if follow and compression_of(self._raw.head) is None else None

    def chunks(self, progress: Progress | None = None, partial: bool = False) -> Iterator[Chunk]:
        """Yield the text. With `partial`, damaged compression ends it and sets `damage`, rather than raising.

        An empty chunk follows the last whole line before a pause.
        """
        rest = b""
        for block in self._text(partial):
            if progress is not None:
                progress(self._raw.count, self._size)
            end = block.rfind(b"\n") + 1
            if end:
                yield self._chunk(b"".join((rest, memoryview(block)[:end])))
                rest = block[end:]
            else:
                rest += block
            self._refuse_long_lines(rest)
            if self.is_paused:
                yield Chunk(b"", self.lines + 1)
        if rest := clean(rest):
            yield self._chunk(rest[:-1] + b"\n" if rest.endswith(b"\r") else rest)

    def _chunk(self, data: bytes) -> Chunk:
        self._refuse_long_lines(data)
        chunk = Chunk(clean(data), self.lines + 1)
        self.lines += chunk.line_count()
        return chunk

    def _refuse_long_lines(self, data: bytes) -> None:
        start = 0
        while len(data) - start > MAX_LINE_BYTES:
            end = data.rfind(b"\n", start, start + MAX_LINE_BYTES + 1)
            if end < 0:
                line = self.lines + data.count(b"\n", 0, start) + 1
                raise InputError(f"longer than the limit of {MAX_LINE_BYTES:,} bytes", self.name, f"line {line}")
            start = end + 1

    def _text(self, partial: bool) -> Iterator[bytes]:
        """Blocks of UTF-8 in which a newline ends each line."""
        blocks = self._blocks(partial)
        first = next(blocks, b"")
        head = first[:_HEAD_BYTES]
        if head.startswith(b"PK\x03\x04") or head[257:262] == b"ustar":
            cause = "an archive or a spreadsheet; unpack the log, or save the sheet as CSV"
            raise InputError(cause, self.name)
        if not is_text(head):
            packed = compression_of(self._raw.head)
            cause = f"holds binary data in {packed}; only logs are read compressed, so decompress it first"
            raise InputError(cause if packed else "binary data, not a log or a table", self.name)
        blocks = map(str.encode, decode_blocks(chain([first], blocks)))
        first = next(blocks, b"")
        returns_end_lines = b"\r" in first and b"\n" not in first
        for block in chain([first], blocks):
            yield block.replace(b"\r", b"\n") if returns_end_lines else block

    def _blocks(self, partial: bool) -> Iterator[bytes]:
        packed = compression_of(self._raw.head)
        read = self._raw.read if packed is None else _decompressor(packed, self._raw)
        total = 0
        patience = _PAUSE_SECONDS
        while self.damage is None:
            self.is_paused, deadline = False, None
            pieces: list[bytes] = []
            size = 0
            wanted = CHUNK_BYTES if total else CHUNK_BYTES // 4  # Every reader weighs the first.
            try:
                while size < wanted and (piece := read(wanted - size)):
                    pieces.append(piece)
                    size += len(piece)
                    if self._followed is not None:
                        deadline = deadline or time.monotonic() + patience
                        if not select.select([self._followed], [], [], max(0, deadline - time.monotonic()))[0]:
                            self.is_paused = True
                            break
            except (EOFError, OSError, zlib.error, lzma.LZMAError, MemoryError, pa.ArrowException) as error:
                if packed is None:
                    raise
                self.damage = f"its {packed} data is damaged or cut short ({error})"
                if not partial:
                    raise InputError(f"{self.damage}; pass --partial to read what comes before", self.name) from None
            total += size
            if total > MAX_TEXT_BYTES:
                raise InputError(f"holds more than the limit of {MAX_TEXT_BYTES:,} bytes of text; split it", self.name)
            if not size:
                return
            handed_over = time.monotonic()
            yield b"".join(pieces)
            if self.is_paused:  # Showing a long log anew takes a while, and must not take all of the time.
                patience = max(_PAUSE_SECONDS, 3 * (time.monotonic() - handed_over))


class _Counted(io.RawIOBase):
    """A stream that shows its first bytes and counts those read."""

    def __init__(self, file: BinaryIO) -> None:
        self.head = self._unread = file.read(16)
        self.count = 0
        self._file = file

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1, /) -> bytes:
        if self._unread and size >= 0:
            data, self._unread = self._unread[:size], self._unread[size:]
        else:
            data, self._unread = self._unread + self._file.read(size), b""
        self.count += len(data)
        return data


def _decompressor(kind: str, raw: Any) -> Callable[[int], bytes]:
    """A function that reads a little at a time, so that little is lost before damage."""
    if kind == "zstd":
        stream = pa.CompressedInputStream(pa.PythonFile(raw, mode="r"), "zstd")
        return lambda size: bytes(stream.read(min(size, _HEAD_BYTES)))
    if kind == "gzip":
        return gzip.GzipFile(fileobj=raw).read1
    return (lzma.LZMAFile(raw) if kind == "xz" else bz2.BZ2File(raw)).read1


def _size_of(file: BinaryIO) -> int | None:
    try:
        status = os.fstat(file.fileno())
    except (OSError, AttributeError):
        return None
    return status.st_size if stat.S_ISREG(status.st_mode) and status.st_size else None
