"""A run's events, messages and tasks, written out in full as text or JSON."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from captures.arrays import Numbers, to_arrow, to_numpy
from captures.errors import InputError
from workbench.core.message_columns import messages_in, messages_of
from workbench.core.run import RunData
from workbench.core.text import printable
from workbench.render.ane.tasks import task_data, task_lines
from workbench.render.events import describe_batch
from workbench.render.folding import Fold, fold_repeats
from workbench.render.json_lines import json_lines, json_value
from workbench.render.line_fields import line_fields
from workbench.render.messages import describe_message, message_data
from workbench.render.overview import headline
from workbench.where import EventFilter, MessageFilter, TaskFilter
from workbench.where.filters import table_of

__all__ = ["Listing"]

_ROWS_AT_A_TIME = 4096
_KIND_STYLES = {"write": "bold", "irq": "red", "queue": "cyan", "mark": "green", "memory": "dim"}
_STATUS_STYLES = {"unknown": "red", "hypothesis": "yellow"}


class Listing:
    """What `mmio decode` shows. A filter keeps to the table that it speaks of."""

    def __init__(self, run: RunData, where: str | None = None, only: str | None = None) -> None:
        self._run = run
        self._filter = None
        if where is not None:
            only = only or table_of(where, [run])
            self._filter = {"events": EventFilter, "messages": MessageFilter, "tasks": TaskFilter}[only](where, run)
        self.table = only or ("tasks" if run.is_program else "events")
        """The table that CSV gives."""
        self._messages: Numbers = np.zeros(0, np.int64)
        if only == "messages":
            self._messages = np.arange(len(messages_of(run)))
            if isinstance(self._filter, MessageFilter):
                self._messages = self._messages[self._filter.mask(run)]
        self.has_events = only == "events" or (only is None and not run.is_program)
        self._tasks: list[int] = []
        if isinstance(self._filter, TaskFilter):
            self._tasks = np.flatnonzero(self._filter.mask(run)).tolist()
        elif only in (None, "tasks"):
            try:
                self._tasks = list(range(len(run.task_set)))
            except InputError:
                if only:
                    raise  # otherwise the run's notices say why, and its events are still worth showing

    def _batches(self, first: int = 0) -> Iterator[pa.RecordBatch]:
        run = self._run
        for group in range(run.capture.group_of(first), run.capture.group_count if self.has_events else 0):
            mask = self._filter.group_mask(run, group) if isinstance(self._filter, EventFilter) else None
            if mask is None or mask.any():
                batch = run.capture.read_group(group)
                batch = batch if mask is None else batch.filter(to_arrow(mask))
                batch = batch.slice(np.searchsorted(to_numpy(batch["seq"])[0], first))
                yield from (batch.slice(start, _ROWS_AT_A_TIME) for start in range(0, len(batch), _ROWS_AT_A_TIME))

    def text(
        self, brief: bool, nonzero: bool, paint: Callable[[str, str], str], fold: bool = False, first: int = 0
    ) -> Iterator[str]:
        """Lines for a terminal, from the event `first` on. `paint` colours a line by a style's name."""
        run = self._run
        if not first:
            yield paint(printable(f"# {run.name}: {headline(run)}; {run.chip_basis}"), "dim")
        digits = len(str(len(run.capture))) if self.has_events else 0
        events = (event for batch in self._batches(first) for event in describe_batch(run, batch))
        for event in fold_repeats(events) if fold else events:
            if isinstance(event, Fold):
                yield paint(f"{'':>{digits}}  {event}", "dim")
            else:
                yield paint(f"{event.seq:>{digits}}  {event}", _KIND_STYLES.get(event.kind, ""))
        if self.table == "messages":
            yield from self._message_lines(first, nonzero, paint)
        for task in self._tasks:
            submission = int(run.run_tasks.submission[task])
            title = f"task {task}  {run.summary(task)}" + (
                f"  (submitted at event {submission})" if submission >= 0 else ""
            )
            yield from [title] if brief else ["", paint(title, "bold"), *self._fields(task, nonzero, paint)]

    def _message_lines(self, first: int, nonzero: bool, paint: Callable[[str, str], str]) -> Iterator[str]:
        messages, digits = self._run.message_set, len(str(len(self._run.capture)))
        for row in self._messages[messages.seq[self._messages] >= first]:
            line = describe_message(messages, row, nonzero)
            yield paint(f"{line.seq:>{digits}}  {line}", "red" if messages.failed[0][row] else "")
        if not first and not len(messages):
            yield paint("# no messages: no queue in the database has any here; `mmio db queue` declares one", "dim")

    def _fields(self, task: int, nonzero: bool, paint: Callable[[str, str], str]) -> Iterator[str]:
        for line in task_lines(self._run, task):
            if not (nonzero and line.is_zero):
                says_block = line.status != "unknown" or line.name.startswith(f"{line.block}+")
                name = line.name if says_block else f"{line.block} {line.name}"
                text = f"  {name:<44} {line.value:<18} {line.where:<16} {line.status}"
                yield paint(text, _STATUS_STYLES.get(line.status, "dim" if line.is_zero else ""))

    def json(self) -> Iterator[str]:
        """The lines of one JSON object."""
        run = self._run
        head = {
            "file": run.name,
            "chip": run.chip.name if run.chip else None,
            "simulated": run.info.simulated,
            "database_revision": run.db.revision,
            "notices": run.notices,
        }
        if self.table == "messages":
            return json_lines(head, {"messages": (message_data(run.message_set, row) for row in self._messages)})
        return json_lines(head, {"tasks": (task_data(run, task) for task in self._tasks), "events": self._events()})

    def _events(self) -> Iterator[dict[str, Any]]:
        run = self._run
        for batch in self._batches():
            codes, targets = run.locate(batch)
            for raw, event, code in zip(
                batch.to_pylist(), run.decode_batch(batch).to_pylist(), codes.tolist(), strict=True
            ):
                fields = []
                if code >= 0 and raw["value"] is not None:
                    fields = targets[code].decode(raw["value"], raw["width"])
                elif raw["kind"] == "queue" and (data := run.capture.data_of(raw)):
                    event["data"] = data.hex()
                if len(held := messages_in(run, raw)) == 1:
                    fields = held[0].values
                named = {placed.name: json_value(value) for placed, value in fields}
                yield {**event, "fields": named or line_fields(raw)}
