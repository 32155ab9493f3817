"""Following a log that comes through a pipe, which may stay open."""

from collections.abc import Iterator
from itertools import chain, takewhile

import pyarrow as pa

import register_db
from captures.errors import InputError
from captures.events import CaptureInfo
from captures.store import Capture
from tracers import logs
from workbench.core.loading import DbArgument
from workbench.core.run import RunData

__all__ = ["follow"]


def follow(path: str, chip: str | None = None, db: DbArgument = None, partial: bool = False) -> Iterator[RunData]:
    """The whole run so far, each time that the pipe pauses, and at its end."""
    database, info = register_db.load(db), CaptureInfo()
    given = database.chip(chip)
    is_open = True

    def batches() -> Iterator[pa.RecordBatch]:
        nonlocal is_open
        yield from logs.read_log(path, info, partial=partial, follow=True)
        is_open = False

    arriving = batches()
    capture = None
    while is_open:
        # A name, a filter or a message may rest on any earlier event, so each run has them all.
        capture = Capture.in_memory(chain(capture.batches() if capture else (), takewhile(len, arriving)), info, path)
        if info.source == logs.NO_FORMAT:
            raise InputError(info.notices[0], path)
        yield RunData(path, capture, database, given)
