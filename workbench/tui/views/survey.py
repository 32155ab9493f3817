"""The registers of all open runs, with their likely roles."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
from textual.app import ComposeResult

from captures.arrays import to_arrow
from captures.progress import Progress
from workbench.analysis.survey.claims import HINTS
from workbench.analysis.survey.pointers import parse_ram
from workbench.analysis.survey.suggestions import promote_register, suggested_queues
from workbench.analysis.survey.survey import Survey
from workbench.api.run import Run
from workbench.render.survey import device_ranks, role_lines, summary_lines
from workbench.tui.base.keys import Keys, key
from workbench.tui.base.theme import Line, cell, clip_left
from workbench.tui.models.requests import Jump, Promoted
from workbench.tui.views.table import TableView
from workbench.tui.widgets.prompt import Prompt

__all__ = ["SurveyView"]

_FIXED_WIDTH = 44  # of the offset, the counts and the roles


class SurveyView(TableView):
    """The main devices come first. Enter goes to a register's first access."""

    DEFAULT_CSS = """
    SurveyView > RowList { height: 1fr; }
    SurveyView > Notes { height: 7; }
    SurveyView.summary > Notes { height: 3fr; }
    """
    BINDINGS: ClassVar[Keys] = [
        key("p", "keep", "Keep the register's name, or its queue, as a hypothesis", "promote"),
        key("d", "summary", "Show or hide the devices, PCI functions and queues", "devices"),
        key("a", "ram", "Say where RAM is", "RAM"),
    ]
    title = "Survey"
    spans_runs = True
    nothing = "There are no accesses to survey."
    filter_hint = "roles contains doorbell"
    survey: Survey | None = None
    _ram: str | None = None
    _device_width = 6
    _offset_width = 6

    def compose(self) -> ComposeResult:
        yield from (self.main, self.about)

    def make(self, run: Run) -> pa.Table:
        survey = Survey(self.opened.runs, self._ram)
        order = np.argsort(device_ranks(survey)[survey.trace.device], kind="stable")
        table = survey.table.take(to_arrow(order)).append_column("number", to_arrow(order))
        self.survey = survey
        return table

    def heading(self) -> Line:
        names = cell("device", self._device_width), cell("offset", self._offset_width, right=True)
        counts = cell("reads", 7, right=True), cell("writes", 7, right=True)
        return [*names, *counts, cell("roles", 18), ("name or values", "")]

    def line(self, row: dict[str, Any]) -> Line:
        roles = row["roles"].split()
        offset = "—" if row["offset"] is None else f"{row['offset']:#x}"
        return [
            cell(clip_left(row["device"], self._device_width), self._device_width, "dim"),
            cell(offset, self._offset_width, "name", True),
            cell(f"{row['reads']:,}", 7, "read" if row["reads"] else "dim", True),
            cell(f"{row['writes']:,}", 7, "write" if row["writes"] else "dim", True),
            cell(" ".join(r + "?" * (r in HINTS) for r in roles), 18, "dim" if set(roles) <= set(HINTS) else "queue"),
            (row["register"], "name") if row["register"] else (row["commonest"], "dim"),
        ]

    def summarize(self) -> None:
        if self.survey:
            longest = max(map(len, self.survey.trace.device_names), default=0)
            self._device_width = max(6, min(longest, (self.size.width - _FIXED_WIDTH) // 2))
            self._offset_width = max(6, len(f"{int(self.survey.trace.offset.view(np.uint64).max(initial=0)):#x}"))
        self.call_later(self._describe)

    def on_line_list_moved(self) -> None:
        if not self.has_class("summary"):
            self._describe()

    def _describe(self) -> None:
        survey, row = self.survey, self.current
        if survey and self.has_class("summary"):
            lines = ((line, line.lstrip()) for line in summary_lines(survey) if line)
            self.about.show([("Devices", "")], [[(line.removesuffix(text), ""), (text, "")] for line, text in lines])
        elif survey and row:
            queues = (queue for queue in suggested_queues(survey) if queue.register == row["number"])
            facts = [("role", text) for text in role_lines(row)] + [("queue", queue.command) for queue in queues]
            facts.append(("values", row["commonest"] or "not logged"))
            back = row["reads_back"] or "not tried"
            varying = f"{row['varying']:#x}" if row["varying"] else "none"
            bits = f"{varying} vary; {row['widths'] or '?'} bytes wide; reads back: {back}"
            facts += [("bits", bits), *([("array", row["element"])] if row["element"] else [])]
            paragraphs = [[cell(name, 6, "dim"), (text, "")] for name, text in facts]
            self.about.show([(survey.trace.label(row["number"]), "")], paragraphs)
        else:
            self.about.show([], [])

    def here(self) -> Jump | None:
        if self.survey is None or (row := self.current) is None:
            return None
        run, seq = self.survey.first_event(row["number"])
        return Jump(run, "event", seq)

    def export(self, path: Path, progress: Progress) -> None:
        from workbench.export.request import format_of, save_table

        if path.suffix.lower() == ".txt":
            super().export(path, progress)
        else:
            rows = self.table.drop_columns("number").to_reader()
            save_table(rows, path, format_of(path, None), self.opened.runs, {"table": "survey"}, False)

    def action_summary(self) -> None:
        self.toggle_class("summary")
        self._describe()

    async def action_ram(self) -> None:
        def accept(text: str) -> Callable[[], object]:
            self._ram = ",".join(map(str, parse_ram(text))) if text.strip() else None
            return self.load

        hint = "Such as 0x40000000+0x10000000. Leave it empty to infer it."
        await self.app.push_screen(Prompt("RAM", accept, self._ram or "", hint))

    async def action_keep(self) -> None:
        survey, row = self.survey, self.current
        if survey is None or row is None:
            self.app.say("There is no register under the cursor")
            return

        def accept(name: str) -> None:
            self.post_message(Promoted(promote_register(survey, row["number"], name.strip(), self.opened.request.db)))

        has_queue = any(queue.register == row["number"] for queue in suggested_queues(survey))
        hint = "block.name names the register" + ", and a name with no dot declares its queue" * has_queue
        await self.app.push_screen(Prompt(f"Name {survey.trace.label(row['number'])}", accept, hint=hint))
