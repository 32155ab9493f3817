"""A view of an Arrow table that has one row for each task or job."""

from collections.abc import Sequence
from typing import Any, ClassVar

import pyarrow as pa

from captures.arrays import to_arrow
from workbench.api.run import Run
from workbench.tui.base.theme import Line
from workbench.tui.models.opened import Opened
from workbench.tui.views.view import View, complete_names
from workbench.tui.widgets.lists import Notes, RowList
from workbench.where import TableFilter, complete

__all__ = ["TableView"]


class TableView(View):
    """A subclass makes the table and draws its rows. Filtering is done here."""

    formats: ClassVar[tuple[str, ...]] = (".csv", ".parquet", ".jsonl", ".txt")
    nothing: ClassVar[str]
    """What to say of an empty table."""
    main: RowList

    def __init__(self, opened: Opened, number: int) -> None:
        super().__init__(opened, number)
        self.main, self.about = RowList(), Notes()
        self.table = self._whole = pa.table({})

    def make(self, run: Run) -> pa.Table:
        """The whole table. Runs in a thread."""
        raise NotImplementedError

    def heading(self) -> Line:
        """The line above the rows."""
        raise NotImplementedError

    def line(self, row: dict[str, Any]) -> Line:
        """One row."""
        raise NotImplementedError

    def summarize(self) -> None:
        """`table` has other rows."""

    def row(self, number: int) -> dict[str, Any]:
        """One of the rows that pass the filter."""
        found: dict[str, Any] = self.table.slice(number, 1).to_pylist()[0]
        return found

    @property
    def current(self) -> dict[str, Any] | None:
        """The row under the cursor."""
        return self.row(self.main.cursor) if self.main.count else None

    def load(self) -> None:
        run = self.run

        def done(table: pa.Table) -> None:
            self._whole = table
            self.refilter()

        self.main.empty = "Working…"
        self.app.start(self, self.title, lambda _: self.make(run), done, self.show_fault, self.show_cancelled)

    def grow(self) -> None:
        if (self, self.title) not in self.app.jobs:
            self.load()

    @property
    def _task_runs(self) -> list[Run]:
        return [self.run] if "task" in self._whole.column_names else []

    def apply_filter(self, text: str) -> None:
        table = self._whole
        if text:
            where = TableFilter(text, table, runs=self._task_runs)
            table = table.filter(to_arrow(where.mask(table, *self._task_runs)))
        self.table = table
        self.main.empty = "No row matches the filter. Press esc to clear it." if text else self.nothing
        self.summarize()
        self.main.show(self.heading, len(table), lambda number: self.line(self.row(number)))

    def complete(self, text: str) -> tuple[int, Sequence[str]]:
        start, columns = complete_names(text, self._whole.column_names)
        return (start, columns) if columns or not self._task_runs else complete(text, self.run, table="tasks")

    def on_line_list_chosen(self) -> None:
        if jump := self.here():
            self.post_message(jump)
