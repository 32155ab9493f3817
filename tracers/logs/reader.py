"""The interface of a log format."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, ClassVar, NamedTuple, TypeVar

import numpy as np
import pyarrow as pa

from captures.events import CUT_SHORT, KINDS
from tracers.logs.account import Account
from tracers.logs.fields import UNREADABLE, Fields
from tracers.logs.maps import MappedRange, apply_maps
from tracers.logs.rows import Rows
from tracers.logs.scanning import Scanner
from tracers.logs.source import Chunk

__all__ = ["LOST", "Evidence", "LineReader", "Reader", "worked_ahead"]

LOST = "lost"
"""The `kind` of a line on which the source admits to losing events; `value` is how many, if it says."""

_WORKERS = 2
_Result = TypeVar("_Result")


def worked_ahead(chunks: Iterable[Chunk], work: Callable[[Chunk], _Result]) -> Iterator[_Result]:
    """Work on chunks a little ahead, in other threads. Nothing is held back at a pause."""
    waiting: deque[Future[_Result]] = deque()
    with ThreadPoolExecutor(_WORKERS) as pool:
        for chunk in chunks:
            waiting.append(pool.submit(work, chunk))
            while len(waiting) > (2 * _WORKERS if chunk.data else 0):
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()


class Evidence(NamedTuple):
    """How many lines of a chunk are surely in a format, and how many more may be."""

    sure: int
    likely: int = 0


class Reader(ABC):
    """Reads one log in one format."""

    name: ClassVar[str]
    """The capture's `source`."""
    clock: str | None = None
    """Whose clock `time_ns` is on, if any event has a time."""
    virtual_addresses: ClassVar[bool] = False

    def __init__(self, maps: Sequence[MappedRange] = ()) -> None:
        self.account = Account()
        self.maps = maps
        self.timed = False

    @abstractmethod
    def recognise(self, chunk: Chunk) -> Evidence:
        """Weigh a chunk, without counting it. The reader with the most evidence gets the whole log."""

    @abstractmethod
    def read(self, chunks: Iterable[Chunk]) -> Iterator[pa.RecordBatch]:
        """Yield the events of the log, each batch made by `finish`.

        An empty chunk says that a pipe has paused: yield all that is held back, and then an empty batch.
        """

    def details(self) -> dict[str, Any]:
        """What the capture's `details` keep of the log."""
        return self.account.details()

    def finish(self, rows: Rows) -> pa.RecordBatch:
        """Enter rows in the account, apply the user's maps, and give the events among them."""
        kind = rows.text("kind")
        for _, line, cause, text in rows.each(kind.among(UNREADABLE), "line", "name", "text"):
            self.account.reject(line, cause, text or "")
        for _, line, count in rows.each(kind.among(LOST), "line", "value"):
            self.account.lose(line, count or 0)
        keep = np.zeros(len(rows), bool)
        for name in kind.words.keys() & KINDS:
            found = kind.among(name)
            self.account.kinds[name] += int(np.count_nonzero(found))
            keep |= found
        if "flags" in rows.numbers and len(rows) and rows.numbers["flags"].values[-1] & CUT_SHORT and keep[-1]:
            self.account.cut_short_line = int(rows.line[-1])
        if "time_ns" in rows.numbers:
            self.timed = self.timed or bool(rows.numbers["time_ns"].valid.any())
        if self.maps or self.virtual_addresses:
            apply_maps(self.maps, rows, self.virtual_addresses, self.account)
        return rows.to_batch(keep)


class LineReader(Reader):
    """A format with an event a line, which needs only `name`, `keywords` and `parse`."""

    keywords: ClassVar[Sequence[str]]
    """Every line of interest holds one of these. A space stands for any spacing, and a 0 for any digit."""

    def __init__(self, maps: Sequence[MappedRange] = ()) -> None:
        super().__init__(maps)
        self._scanner = Scanner(self.keywords, self.parse)

    @abstractmethod
    def parse(self, line: str) -> Fields | None:
        """A line's fields, or None for another line. It sees only some of the lines, so it must keep no state."""

    def refine(self, rows: Rows) -> None:
        """Work out the columns that depend on other columns or on earlier lines. Chunks come in order."""

    def recognise(self, chunk: Chunk) -> Evidence:
        kind = self._scanner.scan(chunk).text("kind")
        sure = int(np.count_nonzero(kind.among("read", "write", "queue")))
        return Evidence(sure, int(np.count_nonzero(kind.codes >= 0)) - sure)

    def read(self, chunks: Iterable[Chunk]) -> Iterator[pa.RecordBatch]:
        return map(self.finish, self.refined(chunks))

    def refined(self, chunks: Iterable[Chunk]) -> Iterator[Rows]:
        """The rows of each chunk, scanned a little ahead in other threads."""
        return map(self._refined, worked_ahead(chunks, self._scanner.scan))

    def feed(self, chunk: Chunk) -> pa.RecordBatch:
        """The events of one more chunk of a log that is still being written."""
        self.account.lines += chunk.line_count()
        return self.finish(self._refined(self._scanner.scan(chunk)))

    def _refined(self, rows: Rows) -> Rows:
        self.refine(rows)
        return rows
