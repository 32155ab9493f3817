"""What a run is, and what to know before trusting it."""

from typing import Any

from textual.app import ComposeResult

from workbench.render.overview import chip_text, overview, overview_rows
from workbench.tui.base.theme import cell
from workbench.tui.models.opened import Opened
from workbench.tui.views.view import View
from workbench.tui.widgets.lists import Notes

__all__ = ["InfoView"]


class InfoView(View):
    """The notices, then what `mmio info` prints."""

    DEFAULT_CSS = "InfoView > Notes { height: 1fr; }"
    title = "Info"
    main: Notes

    def __init__(self, opened: Opened, number: int) -> None:
        super().__init__(opened, number)
        self.main = Notes()

    def compose(self) -> ComposeResult:
        yield self.main

    def load(self) -> None:
        run = self.run

        def show(facts: dict[str, Any] | None) -> None:
            notices = dict.fromkeys([*self.opened.notices[self.number], *(facts["notices"] if facts else ())])
            rows = [*overview_rows(facts, chip_text(run)), ("database", f"revision {run.db.revision}")] if facts else []
            lines = [[cell("! notice", 10, "warning"), (notice, "warning")] for notice in notices]
            self.main.show(
                [(self.opened.names[self.number], "")],
                lines + [[cell(name, 10, "dim"), (text, "")] for name, text in rows],
            )

        show(None)
        self.app.start(self, "Counting", lambda tell: overview(run, tell), show, cancelled=self.show_cancelled)
