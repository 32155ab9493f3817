"""The strip that shows activity over a whole run."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from textual import events
from textual.message import Message

from captures.arrays import Numbers, to_numpy
from captures.errors import InputError
from captures.events import KINDS
from captures.progress import Progress
from decoders.mmio.accesses import READ, WRITE, kind_codes
from workbench.api.run import Run
from workbench.render.figures import duration_text
from workbench.tui.base.theme import Line
from workbench.tui.widgets.canvas import Canvas
from workbench.tui.widgets.event_list import KIND_MARKS

__all__ = ["Activity", "ActivityStrip", "measure_activity"]

_SLOTS = 400
_BARS = " ▁▂▃▄▅▆▇█"
_LABEL = 10


class _Slots(NamedTuple):
    """A row group in slices: where each begins, its first event, and its events of each kind."""

    events: int
    places: Numbers
    first: Numbers
    counts: Numbers


class Activity(NamedTuple):
    """A run in slices of time, or of position if it has no times."""

    is_timed: bool = False
    groups: Sequence[_Slots] = ()


def measure_activity(run: Run, known: Activity, progress: Progress) -> Activity:
    """Count a run's events, apart from the row groups that are `known` from a shorter form of it."""
    capture, groups = run.capture, []
    spans = [capture.bounds(group, "time_ns") for group in range(capture.group_count)]
    is_timed = bool(spans) and all(spans) and len({end for span in spans for end in span or ()}) > 1
    for group in range(capture.group_count):
        progress(group, capture.group_count)
        start, size = capture.group_starts[group], capture.group_starts[group + 1] - capture.group_starts[group]
        if is_timed == known.is_timed and group < len(known.groups) and known.groups[group].events == size:
            groups.append(known.groups[group])
            continue
        try:
            batch = capture.read_group(group, ["kind", "time_ns"])
        except InputError:
            continue  # the list reports it
        places = np.arange(start, start + size)
        if is_timed:
            times, has_time = to_numpy(batch["time_ns"])
            places = np.maximum.accumulate(np.where(has_time, times, times[has_time][0]))
        slots = ((places - places[0]) * (_SLOTS / (float(places[-1] - places[0]) + 1))).astype(np.int64)
        first = np.flatnonzero(np.diff(slots, prepend=-1))
        kinds = len(KINDS) + 1
        counts = np.bincount(slots * kinds + kind_codes(batch), minlength=(_SLOTS + 1) * kinds).reshape(-1, kinds)
        groups.append(_Slots(size, places[first], first + start, counts[slots[first]].astype(np.int32)))
    return Activity(is_timed, groups)


class ActivityStrip(Canvas):
    """Bars for the accesses, on a log scale, over marks for the rarer events and the cursor."""

    DEFAULT_CSS = "ActivityStrip { height: 2; }"

    @dataclass
    class Picked(Message):
        """The user clicked at an event."""

        seq: int

    def __init__(self) -> None:
        super().__init__()
        self.activity = Activity()
        self._seq = 0
        self._span = 0
        self._first: Numbers = np.zeros(0, np.int64)
        """Each column's first event, or the next column's if it has none."""
        self._counts: Numbers = np.zeros((0, len(KINDS) + 1))

    def show(self, activity: Activity) -> None:
        """Take a new count."""
        self.activity = activity
        if activity.groups:
            width = max(1, self.size.width - _LABEL - 2)
            places, first, counts = (np.concatenate([group[part] for group in activity.groups]) for part in (1, 2, 3))
            places = np.maximum.accumulate(places) - places[0]
            self._span = int(places[-1])
            columns = np.minimum((places * (width / max(1, self._span))).astype(np.int64), width - 1)
            self._counts = np.stack([np.bincount(columns, column, width) for column in counts.T], axis=1)
            self._first = first[np.minimum(np.searchsorted(columns, np.arange(width)), len(first) - 1)]
        self.refresh()

    def point_at(self, seq: int) -> None:
        """Move the mark of the cursor."""
        before, self._seq = self._column, seq
        if self._column != before:
            self.refresh()

    @property
    def _column(self) -> int:
        return max(0, int(np.searchsorted(self._first, self._seq, "right")) - 1)

    def on_resize(self) -> None:
        self.show(self.activity)

    def _bars(self) -> Line:
        reads, writes = self._counts[:, READ], self._counts[:, WRITE]
        totals = self._counts.sum(axis=1) if self.activity.is_timed else writes
        heights = np.ceil(np.log1p(totals) / np.log1p(max(1, totals.max())) * (len(_BARS) - 1)).astype(int)
        return [
            (_BARS[height] if height else "▁", "rule" if not height else "write" if write >= read else "read")
            for height, read, write in zip(heights.tolist(), reads.tolist(), writes.tolist(), strict=True)
        ]

    def _marks(self) -> Line:
        line = [(" ", "")] * len(self._counts)
        for kind in ("memory", "irq", "queue", "mark"):
            for column in np.flatnonzero(self._counts[:, KINDS.index(kind)]).tolist():
                line[column] = KIND_MARKS[kind], kind
        line[self._column] = "▲", "key"
        return line

    def paint(self, width: int, height: int) -> list[Line]:
        if not len(self._counts):
            return []
        labels = ("activity", duration_text(self._span)) if self.activity.is_timed else ("writes", "by order")
        lines = zip((self._bars(), self._marks()), labels, strict=True)
        return [[(" ", ""), *line, (label.rjust(_LABEL), "dim")] for line, label in lines]

    def on_click(self, event: events.Click) -> None:
        if len(self._first):
            self.post_message(self.Picked(int(self._first[max(0, min(event.x - 1, len(self._first) - 1))])))
