"""A run's events, messages and tasks, written out in full as text or JSON."""

from collections.abc import Callable, Iterator

import numpy as np

from captures.errors import InputError
from workbench.core.run import RunData
from workbench.core.text import printable
from workbench.render.ane.tasks import TaskListing, task_data
from workbench.render.json_lines import json_lines
from workbench.render.overview import headline

__all__ = ["Listing"]


class Listing:
    """What `mmio decode` shows. A filter keeps to the table that it speaks of."""

    def __init__(self, run: RunData, where: str | None = None, only: str | None = None) -> None:
        self._run = run
        if where is not None and not only:
            from workbench.where.filters import table_of

            only = table_of(where, [run])
        self.table = only or ("tasks" if run.is_program else "events")
        """The table that CSV gives."""
        self._events = self._messages = None
        if self.table != "tasks":
            from workbench.render.event_listing import EventListing, MessageListing

            self._events = EventListing(run, where) if self.table == "events" else None
            self._messages = MessageListing(run, where) if self.table == "messages" else None
        self._tasks: list[int] = []
        if where is not None and only == "tasks":
            from workbench.where import TaskFilter

            self._tasks = np.flatnonzero(TaskFilter(where, run).mask(run)).tolist()
        elif only in (None, "tasks"):
            try:
                self._tasks = list(range(len(run.task_set)))
            except InputError:
                if only:
                    raise  # otherwise the run's notices say why, and its events are still worth showing

    def text(
        self,
        brief: bool,
        nonzero: bool,
        paint: Callable[[str, str], str],
        fold: bool = False,
        first: int = 0,
        offsets: bool = False,
    ) -> Iterator[str]:
        """Pieces of text for a terminal, each of whole lines, from the event `first` on. `paint` colours a line."""
        run = self._run
        if not first:
            yield paint(printable(f"# {run.name}: {headline(run)}; {run.chip_basis}"), "dim") + "\n"
        if self._events:
            yield from self._events.text(paint, fold, first)
        if self._messages:
            yield from self._messages.text(paint, nonzero, first)
        if self._tasks:
            yield from TaskListing(run, paint, nonzero, offsets).text(self._tasks, brief)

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
        if self._messages:
            return json_lines(head, {"messages": self._messages.data()})
        events = self._events.data() if self._events else ()
        return json_lines(head, {"tasks": (task_data(run, task) for task in self._tasks), "events": events})
