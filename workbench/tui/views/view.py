"""What all views have in common: finding, bookmarks, export, and jumps from one to another."""

import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import ClassVar

from textual import getters
from textual.containers import Vertical
from textual.widget import Widget

from captures.atomic import atomic_output
from captures.errors import InputError
from captures.progress import Progress
from workbench.api.run import Run
from workbench.tui.base.guard import Guarded
from workbench.tui.base.keys import Keys, key
from workbench.tui.base.shell import Shell
from workbench.tui.dialogs.bookmarks import change_bookmark
from workbench.tui.models.opened import Opened
from workbench.tui.models.requests import Jump, Promote, Refilter
from workbench.tui.widgets.lists import LineList
from workbench.tui.widgets.prompt import Prompt
from workbench.where import filter_for

__all__ = ["View", "complete_names"]


def complete_names(text: str, names: Sequence[str]) -> tuple[int, list[str]]:
    """Complete the last word of a text from some names."""
    typed = re.split(r"[\s,(]", text)[-1]
    return len(text) - len(typed), [name for name in names if name.startswith(typed)]


class View(Guarded, Vertical):
    """One tab. A subclass has a `main` list, and `load` fills it."""

    BINDINGS: ClassVar[Keys] = [
        key("f,ampersand", "filter", "Filter the rows", "filter"),
        key("colon", "go", "Go to an event or task by its number"),
        key("m", "bookmark", "Bookmark the event or task, with a note"),
        key("p", "promote", "Give the chosen bits a name", "promote"),
        key("e", "export", "Export this view to a file"),
    ]
    app = getters.app(Shell)
    title: ClassVar[str]
    spans_runs: ClassVar[bool] = False
    """Whether it shows all open runs at once."""
    shows_notices: ClassVar[bool] = False
    """Whether it has the runs' notices itself, so that the status line needn't."""
    filter_hint: ClassVar[str] = ""
    """An example of a filter; none if the view has no filter."""
    formats: ClassVar[tuple[str, ...]] = (".txt",)
    main: LineList

    def __init__(self, opened: Opened, number: int) -> None:
        super().__init__()
        self.opened, self.number = opened, number
        self.filter_text = ""
        self.is_stale = True
        self.last_focus: Widget | None = None

    @property
    def run(self) -> Run:
        """The run that it shows."""
        return self.opened.runs[self.number]

    def load(self) -> None:
        """Show the runs as they are now, keeping the cursor where it is."""
        raise NotImplementedError

    def reload(self) -> None:
        """Catch up with the runs and their database."""
        self.is_stale = False
        self.load()
        if self.filter_text:
            self.refilter()

    def refilter(self) -> None:
        """Apply the filter again, or clear it if it uses a name that has gone."""
        try:
            self.apply_filter(self.filter_text)
        except InputError as fault:
            self.set_filter("")
            self.app.complain(f"The filter is cleared: {fault.cause}")

    def grow(self) -> None:
        """A recording has more events. A view that is slow to fill waits until its tab is chosen again."""
        self.is_stale = True

    def use_run(self, number: int) -> None:
        """The user has turned to a run."""

    def here(self) -> Jump | None:
        """The event or task under the cursor."""
        return None

    def show(self, jump: Jump) -> None:
        """Put the cursor on an event or task."""

    def promotion(self) -> Promote | None:
        """The bits that are chosen."""
        return None

    def apply_filter(self, text: str) -> None:
        """Keep the rows that match; all for an empty text. Raises if it can't be parsed."""

    def complete(self, text: str) -> tuple[int, Sequence[str]]:
        """What could be typed next in a filter."""
        return 0, ()

    @property
    def table_name(self) -> str:
        """Its table's name for an export."""
        return self.title.lower()

    def export(self, path: Path, progress: Progress) -> None:
        """Write the view in the format of the path's suffix. Runs in a thread."""
        if path.suffix.lower() != ".txt":
            self.run.export(path, self.table_name, where=self.filter_text or None, progress=progress)
            return
        with atomic_output(path) as scratch, scratch.open("w", encoding="utf-8") as file:
            file.writelines(self.main.as_text(progress))

    def set_filter(self, text: str) -> None:
        """Apply a filter and remember it."""
        if text.strip() and self.title in ("Events", "Tasks"):
            meant = filter_for(text, self.run).scope.subject.title()
            if meant != self.title:
                self.post_message(Refilter(meant, text))
                return
        self.apply_filter(text if text.strip() else "")
        self.filter_text = text.strip()
        self.app.say("")

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "promote":
            return type(self).promotion is not View.promotion
        if action in ("go", "bookmark"):
            return type(self).here is not View.here
        return action != "filter" or bool(self.filter_hint)

    async def action_filter(self) -> None:
        hint = f"Such as: {self.filter_hint}    tab completes"
        await self.app.push_screen(Prompt("Filter", self.set_filter, self.filter_text, hint, self.complete))

    async def action_go(self) -> None:
        here = self.here() or Jump(self.number, "event", 0)

        def accept(text: str) -> Callable[[], object]:
            run = self.opened.runs[here.run]
            count = len(run.capture) if here.kind == "event" else len(run.task_set)
            typed = text.strip().lower().removeprefix("#").replace(",", "")
            try:
                if typed.endswith("%"):
                    number = int(float(typed[:-1]) / 100 * max(0, count - 1))
                else:
                    number = int(typed, 16 if typed.startswith("0x") else 10)
            except (ValueError, OverflowError):
                raise InputError(f"{text!r} is not a number, such as 120, or a share, such as 50%") from None
            if not 0 <= number < count:
                raise InputError(
                    f"there is no {here.kind} {number:,}; " + (f"the last is {count - 1:,}" if count else "it has none")
                )
            return lambda: self.go_to(Jump(here.run, here.kind, number))

        await self.app.push_screen(
            Prompt(f"Go to {here.kind}", accept, hint="A number, or a share of the run such as 50%")
        )

    def go_to(self, jump: Jump) -> None:
        """Act on a number that the user typed."""
        self.post_message(jump)

    async def action_bookmark(self) -> None:
        if (here := self.here()) is None:
            self.app.say("There is no event or task under the cursor")
            return

        def accept(note: str) -> None:
            change_bookmark(self.app, self.opened, here, note.strip())
            self.app.say("Saved. Press ' for the list.")

        note = self.opened.notes[here.run].get((here.kind, here.number), "")
        hint = "The note may be empty. It is kept in a file beside the capture."
        await self.app.push_screen(Prompt(f"Note on {here.kind} {here.number}", accept, note, hint))

    def action_promote(self) -> None:
        if request := self.promotion():
            self.post_message(request)
        else:
            self.app.say("Choose some bits first: an unknown run among the fields, or a range in the bit diagram")

    async def action_export(self) -> None:
        def accept(text: str) -> None:
            path = Path(os.path.expanduser(text.strip()))
            if path.suffix.lower() not in self.formats:
                raise InputError(f"the name must end in {', '.join(self.formats)}")
            if os.path.lexists(path):
                raise InputError("already exists; choose another name", path)
            self.app.start(
                self, "Exporting", lambda tell: self.export(path, tell), lambda _: self.app.say(f"Wrote {path}")
            )

        stem = "" if self.spans_runs else Path(self.run.name).name.partition(".")[0] + "-"
        hint = f"The ending chooses the format: {' '.join(self.formats)}"
        await self.app.push_screen(Prompt("Export to", accept, f"{stem}{self.title.lower()}{self.formats[0]}", hint))

    def show_fault(self, fault: Exception) -> None:
        """Leave the reason why the view is empty in its place."""
        self.main.empty = "This can't be shown."
        self.main.reset(0)
        self.app.complain(fault)

    def show_cancelled(self) -> None:
        """Say how to start the work again."""
        self.is_stale = True
        self.main.empty = "Cancelled. Press this tab's number to start again."
        self.main.reset(0)
