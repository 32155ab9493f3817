"""Which events a list shows. It keeps about a bit for each, and reads a row group when its rows are asked for."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from captures.arrays import Mask, Numbers, text_codes, to_arrow, to_numpy
from captures.errors import InputError
from captures.progress import Progress
from decoders.mmio.accesses import NAMING_COLUMNS, READ, kind_codes
from decoders.mmio.address_map import Target
from workbench.analysis.diffing.polls import FIFO_ROLES, Streaks, fold, learn
from workbench.api.run import Run
from workbench.render.events import describe_batch
from workbench.where import EventFilter

__all__ = ["Chooser", "EventRows", "Shown", "accesses_to", "every_event", "matching", "polls_folded"]

_HELD_ROWS = 100
"""A row group that shows no more than this keeps those rows, or one screen could need dozens of groups."""
_CACHED_GROUPS = 4

Chooser = Callable[[Run, int], tuple[Numbers, Numbers | None]]
"""The rows of a row group to show, and how many events each stands for."""


def every_event(run: Run, group: int) -> tuple[Numbers, None]:
    """Show everything."""
    return np.arange(run.capture.group_starts[group + 1] - run.capture.group_starts[group]), None


def polls_folded(run: Run, group: int) -> tuple[Numbers, Numbers | None]:
    """Fold each wait into its final read, as the diff does."""
    batch = run.capture.read_group(group, [*NAMING_COLUMNS, "value"])
    codes, targets = run.locate(batch)
    is_fifo = np.array([*(bool(t.register and t.register.field.role in FIFO_ROLES) for t in targets), False])
    streaks = Streaks(codes + 1, to_numpy(batch["value"])[0], (kind_codes(batch) == READ) & ~is_fifo[codes])
    folded = fold(streaks, learn([streaks]))
    return folded.rows, folded.reads


def matching(where: EventFilter) -> Chooser:
    """Show what a filter matches."""
    return lambda run, group: (np.flatnonzero(where.group_mask(run, group)), None)


def accesses_to(target: Target) -> Chooser:
    """Show one register's accesses, with equal neighbours as one."""

    def choose(run: Run, group: int) -> tuple[Numbers, Numbers]:
        batch = run.capture.read_group(group, [*NAMING_COLUMNS, "value"])
        codes, targets = run.locate(batch)
        wanted = target.device, target.offset, target.label
        rows = np.flatnonzero(np.array([(t.device, t.offset, t.label) == wanted for t in targets] + [False])[codes])
        values, kinds = to_numpy(batch["value"])[0][rows], kind_codes(batch)[rows]
        is_last = np.ones(len(rows), np.bool_)
        is_last[:-1] = (values[1:] != values[:-1]) | (kinds[1:] != kinds[:-1])
        return rows[is_last], np.diff(np.flatnonzero(is_last), prepend=-1)

    return choose


class Shown(NamedTuple):
    """One row. A damaged row group has a `fault` in place of its events."""

    seq: int
    event: dict[str, Any]
    target: Target | None = None
    repeats: int = 1
    fault: str = ""


class _Page(NamedTuple):
    seqs: Numbers
    repeats: Numbers | None
    batch: pa.RecordBatch | None
    rows: Numbers
    fault: str = ""


class _Part(NamedTuple):
    events: int
    shown: int
    held: _Page | None = None
    bits: Numbers | None = None
    """Without `held`: a bit for each event, set if it is shown."""
    repeats: Numbers | None = None
    """The rows that stand for several events, over how many."""


def _packed(events: int, rows: Numbers, repeats: Numbers | None) -> _Part:
    is_shown = np.zeros(events, np.bool_)
    is_shown[rows] = True
    several = None if repeats is None else np.array([np.flatnonzero(repeats > 1), repeats[repeats > 1]], np.int32)
    return _Part(events, len(rows), None, np.packbits(is_shown), several)


def _unpacked(part: _Part) -> tuple[Numbers, Numbers]:
    assert part.bits is not None
    repeats = np.ones(part.shown, np.int32)
    if part.repeats is not None:
        repeats[part.repeats[0]] = part.repeats[1]
    return np.flatnonzero(np.unpackbits(part.bits)), repeats


class EventRows:
    """A run's events as a chooser picks them. Row groups that aren't scanned yet show all of theirs."""

    def __init__(self, run: Run, choose: Chooser = every_event, parts: Sequence[_Part] = ()) -> None:
        self.run, self.choose, self._parts = run, choose, list(parts)
        sizes = np.diff(run.capture.group_starts).tolist()
        self._starts = list(accumulate([*(part.shown for part in parts), *sizes[len(parts) :]], initial=0))
        self._page = lru_cache(_CACHED_GROUPS)(self._read_page)

    def __len__(self) -> int:
        return self._starts[-1]

    @property
    def is_whole(self) -> bool:
        """Whether every row group is scanned."""
        return self.choose is every_event or len(self._parts) == self.run.capture.group_count

    def scanned(self, run: Run, progress: Progress, groups: int | None = None) -> EventRows:
        """The rows with all row groups scanned, or the first few. `run` may be a longer form of this one."""
        if self.choose is every_event:
            return EventRows(run)
        starts, parts = run.capture.group_starts, list[_Part]()
        for group in range(min(run.capture.group_count, groups or run.capture.group_count)):
            progress(group, run.capture.group_count)
            size = starts[group + 1] - starts[group]
            if group < len(self._parts) and self._parts[group].events == size:
                parts.append(self._parts[group])
                continue
            try:
                rows, repeats = self.choose(run, group)
                held = None
                if len(rows) <= _HELD_ROWS:
                    batch = run.capture.read_group(group).take(to_arrow(rows)) if len(rows) else None
                    held = _Page(rows + starts[group], repeats, batch, np.arange(len(rows)))
            except InputError as error:
                rows = np.zeros(1, np.int64)
                held = _Page(rows + starts[group], None, None, rows, f"{size:,} events can't be read: {error.cause}")
            parts.append(_Part(size, len(rows), held) if held else _packed(size, rows, repeats))
        return EventRows(run, self.choose, parts)

    def _read_page(self, group: int) -> _Page:
        is_scanned, start = group < len(self._parts), self.run.capture.group_starts[group]
        if is_scanned and (held := self._parts[group].held):
            return held
        try:
            rows, repeats = _unpacked(self._parts[group]) if is_scanned else every_event(self.run, group)
            return _Page(rows + start, repeats, self.run.capture.read_group(group), rows)
        except InputError as error:
            rows = np.arange(self._starts[group + 1] - self._starts[group])
            return _Page(rows + start, None, None, rows, f"can't be read: {error.cause}")

    def __getitem__(self, row: int) -> Shown:
        group = bisect_right(self._starts, row) - 1
        page, at = self._page(group), row - self._starts[group]
        if page.batch is None:
            return Shown(int(page.seqs[at]), {}, fault=page.fault)
        event, target = page.batch.slice(int(page.rows[at]), 1).to_pylist()[0], None
        if event["kind"] in ("read", "write"):
            target = self.run.locate.address_map.locate(event["device"], event["addr"], event["offset"], event["name"])
            target = target.of_kind(event["kind"])
        return Shown(int(page.seqs[at]), event, target, 1 if page.repeats is None else int(page.repeats[at]))

    def is_near_edge(self, row: int, reach: int) -> bool:
        """Whether rows of another row group lie within reach of one."""
        return bisect_right(self._starts, max(0, row - reach)) != bisect_right(
            self._starts, min(len(self) - 1, row + reach)
        )

    def row_of(self, seq: int) -> int:
        """The row of an event, or of the next that is shown."""
        if not len(self):
            return 0
        group = self.run.capture.group_of(min(seq, len(self.run.capture) - 1))
        return min(len(self) - 1, self._starts[group] + int(np.searchsorted(self._page(group).seqs, seq)))

    def find(self, needle: str, start: int, direction: int, progress: Progress) -> int | None:
        """The first row from `start` with a name, note or number that has the text, going round the end."""
        if not len(self):
            return None
        start %= len(self)
        first, groups = bisect_right(self._starts, start) - 1, self.run.capture.group_count
        for step in range(groups + 1):
            progress(step, groups)
            group = (first + step * direction) % groups
            page = self._read_page(group)
            if page.batch is not None:
                rows = self._starts[group] + np.flatnonzero(_mentions(self.run, page.batch, needle)[page.rows])
                rows = rows[(rows - start) * direction >= 0] if step == 0 else rows
                if len(rows):
                    return int(rows[0 if direction > 0 else -1])
        return None


def _mentions(run: Run, batch: pa.RecordBatch, needle: str) -> Mask:
    codes, targets = run.locate(batch)
    names = (" ".join([t.device, t.label, *(placed.name for placed, _ in t.fields(8))]) for t in targets)
    found: Mask = np.array([needle in name.lower() for name in names] + [False])[codes]
    for column in ("kind", "name", "device"):
        numbers, texts = text_codes(batch[column])
        found |= np.array([needle in (text or "").lower() for text in texts])[numbers]
    wordy = (codes < 0) | (to_numpy(batch["note"].is_valid())[0] if batch["note"].null_count < len(batch) else False)
    rows = np.flatnonzero(wordy & ~found)
    found[rows] = [needle in str(text).lower() for text in describe_batch(run, batch.take(to_arrow(rows)))]
    try:
        number = int(needle, 0)
    except ValueError:
        return found
    for column in ("value", "addr", "pc") if 0 <= number < 1 << 64 else ():
        values, present = to_numpy(batch[column])
        found |= present & (values == np.uint64(number))
    return found
