"""Finding a log's format from its content, and reading it."""

import os
import sys
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from importlib.metadata import EntryPoints, entry_points
from itertools import chain
from typing import IO, BinaryIO

import pyarrow as pa

from captures.errors import InputError
from captures.events import CaptureInfo
from captures.progress import Progress
from tracers.logs.demmio import DemmioReader
from tracers.logs.jsonl import JsonLinesReader
from tracers.logs.kvm import KvmReader
from tracers.logs.m1n1 import M1n1Reader
from tracers.logs.maps import MappedRange, parse_maps, warn_of_unused
from tracers.logs.mmiotrace import MmiotraceReader
from tracers.logs.pattern import PatternReader, Patterns
from tracers.logs.qemu import QemuReader
from tracers.logs.reader import Evidence, Reader
from tracers.logs.regmap import RegmapReader
from tracers.logs.renode import RenodeReader
from tracers.logs.rwmmio import RwmmioReader
from tracers.logs.source import Chunk, opened
from tracers.logs.table import TableReader

__all__ = ["ENTRY_POINT_GROUP", "MAX_PREAMBLE_BYTES", "NO_FORMAT", "read_log"]

NO_FORMAT = "text"
"""The source of a file in which no reader found its format."""
ENTRY_POINT_GROUP = "mmio_workbench.readers"
MAX_PREAMBLE_BYTES = 256 << 20

_BUILT_IN: tuple[type[Reader], ...] = (
    TableReader,
    JsonLinesReader,
    M1n1Reader,
    MmiotraceReader,
    RwmmioReader,
    QemuReader,
    RegmapReader,
    KvmReader,
    DemmioReader,
    RenodeReader,
)


def read_log(
    path: str | os.PathLike[str] | BinaryIO,
    info: CaptureInfo,
    *,
    maps: Iterable[MappedRange | str] = (),
    progress: Progress | None = None,
    partial: bool = False,
    pattern: Patterns = None,
    follow: bool = False,
) -> Iterator[pa.RecordBatch]:
    """Yield the events of a log or table, and fill in `info`. `path` may be `-` or a binary stream.

    `progress` gets the bytes read and the total, if known, and may raise to cancel.
    With `partial`, a damaged compressed file is read up to the damage.
    With `follow`, an empty batch says that a pipe has paused, and `info` then tells of the lines so far.
    """
    ranges = parse_maps(maps)
    readers: list[Reader] = [PatternReader(pattern, ranges)] if pattern else _readers(ranges, info)
    with opened(path, follow) as source, tempfile.SpooledTemporaryFile(16 << 20) as spool:
        try:
            chunks = source.chunks(progress, partial)
            reader, passed = (readers[0], ()) if pattern else _choose(readers, chunks, spool, info)
            earlier = list(info.notices)
            if reader is not None:
                info.source = reader.name
                for batch in reader.read(chain(passed, chunks)):
                    if len(batch):
                        yield batch
                    elif source.is_paused and reader.account.events:
                        info.notices = earlier + reader.account.notices()
                        yield batch
            if pattern and not (readers[0].account.events or readers[0].account.unreadable):
                raise InputError(f"--pattern finds no event in it, up to line {source.lines:,}")
        except InputError as error:
            raise InputError(error.cause, error.path or source.name, error.place) from None
    if reader is None:
        info.source, reader = NO_FORMAT, readers[0]
        formats = ", ".join(dict.fromkeys(known.name for known in readers))
        reader.account.warn(
            f"no line is in a known format ({formats}); "
            "a table needs an address and a value column, JSON an object a line, and other lines mmio import --pattern"
        )
    if source.damage is not None:
        reader.account.warn(f"{source.damage}; only the {source.lines:,} lines before that were read")
    if reader.account.events:
        warn_of_unused(ranges, reader.account)
    reader.account.lines = source.lines
    info.clock = reader.clock if reader.timed else None
    info.notices = earlier + reader.account.notices()
    info.details |= reader.details()


@lru_cache(maxsize=1)
def _installed(search_path: tuple[str, ...]) -> EntryPoints:
    """Other packages' readers. Finding them takes as long as reading a small log, so it is done once a path."""
    return entry_points(group=ENTRY_POINT_GROUP)


def _readers(maps: Sequence[MappedRange], info: CaptureInfo) -> list[Reader]:
    readers = [kind(maps) for kind in _BUILT_IN]
    for entry in _installed(tuple(sys.path)):
        try:
            reader = entry.load()(maps)
            if not isinstance(reader, Reader):
                raise TypeError("it is no subclass of tracers.logs.Reader")
            readers.append(reader)
        except Exception as error:  # Another package's fault must not stop the import of a known format.
            info.notices.append(f"the reader {entry.name} ({entry.value}) could not be loaded: {error}")
    return readers


def _choose(
    readers: list[Reader], chunks: Iterator[Chunk], spool: IO[bytes], info: CaptureInfo
) -> tuple[Reader | None, Iterable[Chunk]]:
    """The reader with the most evidence in the first chunk that has any, and the chunks up to that one."""
    totals = [Evidence(0)] * len(readers)
    spooled: list[tuple[int, int]] = []
    last: list[Chunk] = []
    for chunk in chunks:
        if not chunk.data:
            continue
        found = [reader.recognise(chunk) for reader in readers]
        totals = [Evidence(new.sure, old.likely + new.likely) for old, new in zip(totals, found, strict=True)]
        if max(totals).sure or spool.tell() > MAX_PREAMBLE_BYTES:
            if not any(max(totals)):
                raise InputError(f"no event in its first {MAX_PREAMBLE_BYTES:,} bytes, the limit; cut off the start")
            last = [chunk]
            break
        spooled.append((spool.write(chunk.data), chunk.first_line))
    if not any(max(totals)):
        return None, ()
    best = readers[totals.index(max(totals))]
    for reader, evidence in zip(readers, totals, strict=True):
        if evidence.sure and reader is not best:
            info.notices.append(f"it was read as {best.name}; its {reader.name} events are counted as other lines")
    spool.seek(0)
    return best, chain((Chunk(spool.read(size), first_line) for size, first_line in spooled), last)
