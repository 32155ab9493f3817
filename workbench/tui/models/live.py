"""Following a recording while it runs."""

import threading
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any

import numpy as np
import pyarrow as pa

from captures.arrays import to_arrow
from captures.events import CaptureInfo
from captures.journal_reader import JournalReader
from captures.progress import Progress
from captures.store import GROUP_ROWS, Capture
from register_db import Chip, Database
from workbench.api.run import Run

__all__ = ["Follower"]


class _Joined(Capture):
    """Captures end to end, so that a recording grows without its earlier events being stored again."""

    def __init__(self, parts: Sequence[Capture], info: CaptureInfo, name: str) -> None:
        super().__init__(Capture.in_memory([], info, name).source, name)
        self._groups = [(part, group) for part in parts for group in range(part.group_count)]
        sizes = (part.group_starts[group + 1] - part.group_starts[group] for part, group in self._groups)
        self.group_starts = list(accumulate(sizes, initial=0))

    def read_group(self, group: int, columns: Sequence[str] | None = None) -> pa.RecordBatch:
        part, inner = self._groups[group]
        batch = part.read_group(inner, columns)
        if "seq" not in batch.schema.names:
            return batch
        numbers = to_arrow(np.arange(self.group_starts[group], self.group_starts[group + 1]))
        return batch.set_column(batch.schema.get_field_index("seq"), "seq", numbers)

    def bounds(self, group: int, column: str) -> tuple[Any, Any] | None:
        part, inner = self._groups[group]
        return (
            (self.group_starts[group], self.group_starts[group + 1] - 1)
            if column == "seq"
            else part.bounds(inner, column)
        )

    def is_all_null(self, group: int, column: str) -> bool:
        part, inner = self._groups[group]
        return part.is_all_null(inner, column)


class Follower:
    """Turns a journal that grows into a series of runs, each longer than the last."""

    def __init__(self, reader: JournalReader, name: str, chip: Chip) -> None:
        self.is_live = True
        self._reader, self._name, self._chip = reader, name, chip
        self._whole: list[Capture] = []
        self._tail: list[pa.RecordBatch] = []
        self._lock = threading.Lock()

    def catch_up(self, db: Database, progress: Progress | None = None) -> Run | None:
        """The run with what was recorded since the last call, or None if nothing has changed."""
        with self._lock:
            if not self.is_live:
                return None
            before, is_live = (self._reader.count, self._reader.info), self._reader.is_live()
            for batch in self._reader.batches():
                self._tail.append(batch)
                if sum(map(len, self._tail)) >= GROUP_ROWS:
                    self._whole.append(Capture.in_memory(self._tail, CaptureInfo(), self._name))
                    self._tail = []
                if progress:
                    progress(self._reader.count, None)
            self.is_live = is_live
            if not is_live:
                self._reader.close()
            return self.run(db) if not is_live or before != (self._reader.count, self._reader.info) else None

    def run(self, db: Database) -> Run:
        """The run so far."""
        info = self._reader.info
        if not self.is_live and not self._reader.ended:
            notice = f"recovered: the recording ended abruptly, after {self._reader.count:,} whole events"
            info = replace(info, recovered=True, notices=[*info.notices, notice])
        tail = Capture.in_memory(self._tail, CaptureInfo(), self._name)
        run = Run(self._name, _Joined([*self._whole, tail], info, self._name), db, self._chip)
        _ = run.chip  # inferring it reads events, which is not for the thread that draws
        return run

    def close(self) -> None:
        """Stop following."""
        with self._lock:
            self.is_live = False
            self._reader.close()
