"""A capture's jobs: each doorbell with its completion and the time between them."""

from typing import Any, ClassVar

import pyarrow as pa
from textual.app import ComposeResult

from captures.arrays import to_numpy
from workbench.analysis.jobs import jobs_table
from workbench.api.run import Run
from workbench.core.text import count_of
from workbench.render.figures import duration_text
from workbench.render.jobs import latency_range
from workbench.tui.base.keys import Keys, key
from workbench.tui.base.theme import Line, cell, clip_left
from workbench.tui.models.requests import Jump
from workbench.tui.views.table import TableView

__all__ = ["JobsView"]

_COLUMNS = {"job": 5, "device": 8, "queue": 8, "tasks": 5, "doorbell": 8, "completion": 10, "interrupt": 9}


class JobsView(TableView):
    """Enter goes to a job's doorbell."""

    DEFAULT_CSS = """
    JobsView > RowList { height: 1fr; }
    JobsView > Notes { height: 5; }
    """
    BINDINGS: ClassVar[Keys] = [
        key("t", "follow('task', 'first_task')", "Go to the job's tasks", "tasks"),
        key("i", "follow('event', 'interrupt')", "Go to the job's interrupt", "irq"),
        key("c", "follow('event', 'completion')", "Go to the job's completion", "completion"),
    ]
    title = "Jobs"
    nothing = "No work was submitted to a queue that the recording knew of."
    filter_hint = "latency_ns > 1000000"
    _slowest = 1
    _queues = 5

    def compose(self) -> ComposeResult:
        yield from (self.main, self.about)

    def make(self, run: Run) -> pa.Table:
        return jobs_table(run)

    def _cells(self, row: dict[str, Any], role: str = "") -> Line:
        widths = _COLUMNS | {"queue": self._queues}
        row = row | {"device": row["device"] and clip_left(row["device"], _COLUMNS["device"])}
        return [
            cell(
                "—" if row[name] is None else row[name],
                width,
                role if name in ("device", "queue") else "",
                name not in ("device", "queue"),
            )
            for name, width in widths.items()
        ]

    def heading(self) -> Line:
        return [*self._cells({name: name for name in _COLUMNS}), cell("latency", 9, right=True)]

    def line(self, row: dict[str, Any]) -> Line:
        line, latency = self._cells(row, "name"), row["latency_ns"]
        if latency is None:
            return [*line, cell("—", 9, "", True), ("open" * (row["completion"] is None), "warning")]
        room = max(4, min(50, self.main.room - sum(_COLUMNS.values()) - self._queues - 10))
        bar = "▇" * -(-max(0, latency) * room // self._slowest)
        return [
            *line,
            cell(duration_text(latency), 9, "bold", True),
            ("failed " * bool(row["failed"]), "error"),
            (bar, "read"),
        ]

    def summarize(self) -> None:
        values, known = to_numpy(self.table["latency_ns"].combine_chunks())
        self._slowest = int(values[known].max(initial=1))
        self._queues = min(
            16, max([5, *(len(name or "") for name in self.table["queue"].combine_chunks().dictionary.to_pylist())])
        )
        info, facts = self.run.info, {}
        if latencies := latency_range(self.table):
            facts["latency"] = f"from doorbell to completion: {latencies}"
            facts["clock"] = f"{info.clock or 'unstated'}{', in a simulation' * info.simulated}; tracing adds to it"
        if unfinished := self.table["completion"].null_count:
            facts["open"] = f"no completion was seen for {count_of(unfinished, 'job')}"
        facts["numbers"] = "the doorbell, completion and interrupt are event numbers"
        self.about.show(
            [(count_of(len(self.table), "job"), "")],
            [[cell(name, 7, "dim"), (text, "")] for name, text in facts.items()],
        )

    def here(self) -> Jump | None:
        row = self.current
        return (
            Jump(self.number, "event", row["submission"] if row["doorbell"] is None else row["doorbell"])
            if row
            else None
        )

    def action_follow(self, kind: str, column: str) -> None:
        if (row := self.current) and row[column] is not None:
            self.post_message(Jump(self.number, kind, row[column]))
        else:
            self.app.say(f"No {column.removeprefix('first_')} is known for this job")
