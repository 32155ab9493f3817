"""The screen on which the open runs are browsed: a tab for each view."""

from __future__ import annotations

from collections.abc import Sequence
from importlib import import_module
from typing import TYPE_CHECKING, ClassVar

from textual.app import ComposeResult
from textual.containers import Container
from textual.dom import DOMNode

from captures.progress import Progress
from workbench.api.run import Run
from workbench.core.bookmarks import Bookmarks
from workbench.core.text import count_of, printable
from workbench.render.overview import chip_text
from workbench.tui.base.guard import FAULTS
from workbench.tui.base.keys import Keys, key
from workbench.tui.base.theme import Line, cell, clip_left, length
from workbench.tui.dialogs.list_dialog import ListDialog
from workbench.tui.models.opened import Opened
from workbench.tui.models.requests import Jump, Promote, Refilter
from workbench.tui.screens.page import Page
from workbench.tui.views.view import View
from workbench.tui.widgets.bars import Bar, Button
from workbench.tui.widgets.lists import LineList, RowList

if TYPE_CHECKING:
    from register_db.editing.editor import Edit

__all__ = ["Workspace"]

_TABS = {
    "Events": "1",
    "Tasks": "2",
    "Diff": "3",
    "Matrix": "3",
    "Unknowns": "4",
    "Dataflow": "5",
    "Jobs": "6",
    "Info": "7",
    "Layers": "8",
    "Messages": "9",
}
_PANES = {"FieldTree": "Among the fields", "BitDiagram": "In the bit diagram"}
_FOLLOW_SECONDS = 0.5


def _view_class(title: str) -> type[View]:
    """Each view is imported when it is first shown, so that the first paint pays for one."""
    folder = "views.ane" if title in ("Tasks", "Dataflow", "Layers") else "views"
    found: type[View] = getattr(import_module(f"workbench.tui.{folder}.{title.lower()}"), f"{title}View")
    return found


class _TitleBar(Bar):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace

    def parts(self) -> tuple[list[Button], list[Button]]:
        space = self._workspace
        opened, spans = space.opened, bool(space.view and space.view.spans_runs)
        runs = opened.runs if spans else [opened.runs[space.number]]
        marks = {
            "LIVE": opened.follower and opened.follower.is_live,
            "SIMULATED": any(run.info.simulated for run in runs),
            "RECOVERED": any(run.info.recovered for run in runs),
        }
        right = [Button([(f" {word} ", "badge"), (" ", "")], "7") for word, applies in marks.items() if applies]
        if len(opened.runs) > len(runs):
            right.insert(0, Button([(f"run {opened.letter(space.number)} ", "key")], "r"))
        room, current = self.size.width - sum(length(button.line) for button in right), space.view and space.view.title
        for pad, is_named in ((" ", True), ("", True), ("", False)):
            tabs = [
                Button([(f" {_TABS[title]} {title} ", "tab")], _TABS[title])
                if title == current
                else Button([(f"{pad}{_TABS[title]} ", "key"), (f"{title} " * is_named, "")], _TABS[title])
                for title in space.titles
            ]
            tabs = [part for tab in tabs for part in (tab, Button([(" " * (not pad and tab.line[0][1] == "tab"), "")]))]
            if sum(length(tab.line) for tab in tabs) <= room:
                break
        return tabs, right


class _BookmarkDialog(ListDialog):
    BINDINGS: ClassVar[Keys] = [key("d,delete", "delete", "Delete the bookmark", "delete")]

    def __init__(self, workspace: Workspace) -> None:
        self._list, self._opened = RowList(), workspace.opened
        self._list.empty = "None yet. Press m on an event or a task."
        self._marks: list[tuple[int, str, int, str]] = []
        super().__init__(
            "Bookmarks", self._list, self._show, lambda row: workspace.post_message(Jump(*self._marks[row][:3]))
        )

    def _show(self) -> None:
        opened, names = self._opened, self._opened.names
        self._marks = [(run, *item, note) for run, notes in opened.notes.items() for item, note in notes.items()]

        def line(row: int) -> Line:
            run, kind, number, note = self._marks[row]
            return [cell(names[run], 20, "dim"), cell(f"{kind} {number:,}", 17, "name"), (note, "")]

        self._list.show(lambda: [cell("file", 20), cell("where", 17), ("note", "")], len(self._marks), line)

    def action_delete(self) -> None:
        if self._marks:
            run, kind, number, _ = self._marks[self._list.cursor]
            try:
                Bookmarks(self._opened.runs[run].name).remove(kind, number)
                self._opened.read_bookmarks(run)
            except FAULTS as fault:
                self.app.complain(fault)
            self._show()


class Workspace(Page):
    """Views are made when first shown, and one that is hidden catches up when it is shown again."""

    DEFAULT_CSS = "Workspace > Container { height: 1fr; }"
    BINDINGS: ClassVar[Keys] = [
        *(key(number, f"tab('{title}')", f"Show the {title.lower()} view") for title, number in _TABS.items()),
        key("r", "next_run", "Turn to the next open run", "run"),
        key("backspace,ctrl+o", "back", "Go back to where the last jump started"),
        key("apostrophe", "bookmarks", "List the bookmarks"),
        key("o", "app.pick", "Open other files"),
    ]
    AUTO_FOCUS = ""

    def __init__(self, opened: Opened) -> None:
        super().__init__()
        self.opened = opened
        self.number = 0
        """The run that the views of one run show."""
        self.view: View | None = None
        self._views: dict[tuple[str, int], View] = {}
        self._title_bar, self._stage = _TitleBar(self), Container()
        self._trail: list[tuple[View, Jump | None]] = []

    def body(self) -> ComposeResult:
        yield from (self._title_bar, self._stage)

    @property
    def titles(self) -> list[str]:
        """The views that the current run has."""
        runs = self.opened.runs
        lacking = {"Events", "Jobs", "Messages"} if runs[self.number].is_program else set()
        lacking |= {"Diff"} if len(runs) != 2 else set()
        lacking |= {"Matrix"} if len(runs) < 3 else set()
        return [title for title in _TABS if title not in lacking]

    @property
    def hint(self) -> Line:
        if self.view and self.view.filter_text:
            return [("filter ", "key"), (self.view.filter_text, ""), ("  esc", "key"), (" clear", "dim")]
        numbers = range(len(self.opened.runs)) if self.view and self.view.spans_runs else [self.number]
        notices = [(number, notice) for number in numbers for notice in self.opened.notices[number]]
        run, name = self.opened.runs[self.number], clip_left(self.opened.names[self.number], 32)
        if not notices:
            chip = chip_text(run) if run.chip else "chip unknown"
            return [(name, "bold"), (f"  {chip}", "dim")] if len(numbers) == 1 else []
        whose = f"{clip_left(self.opened.names[notices[0][0]], 24)}: "
        return [
            (f"! {count_of(len(notices), 'notice')} ", "warning bold"),
            ("(7) ", "key"),
            (whose + notices[0][1], "warning"),
        ]

    def topics(self) -> Sequence[tuple[str, DOMNode]]:
        if self.view is None:
            return []
        panes = [(_PANES[name], pane) for pane in self.view.query() if (name := type(pane).__name__) in _PANES]
        return [(self.view.title, self.view), *panes]

    async def on_mount(self) -> None:
        runs = self.opened.runs
        await self.switch("Matrix" if len(runs) > 2 else "Diff" if len(runs) == 2 else self.titles[0])
        self.call_after_refresh(self._gather_notices)
        if self.opened.follower:
            self.set_interval(_FOLLOW_SECONDS, self.follow)

    def on_unmount(self) -> None:
        if self.opened.follower:
            self.opened.follower.close()

    def on_screen_resume(self) -> None:
        for rows in self.query(LineList):
            rows.redraw()

    def _gather_notices(self) -> None:
        runs = self.opened.runs

        def done(found: list[list[str]]) -> None:
            for number, notices in enumerate(found):
                self.opened.notices[number] = list(dict.fromkeys([*self.opened.notices[number], *notices]))

        self.app.start(self, "Checking", lambda _: [run.notices for run in runs], done, quiet=True)

    def follow(self) -> None:
        """Take in what a recording has added."""
        follower, db = self.opened.follower, self.opened.db
        if follower is None or not follower.is_live or (self, "Following") in self.app.jobs:
            return

        def work(_: Progress) -> Run | None:
            return follower.catch_up(db)

        def done(run: Run | None) -> None:
            if run is None:
                return
            self.opened.runs = [run if db is self.opened.db else run.with_db(self.opened.db)]
            self.opened.notices[0] = list(run.info.notices)
            for view in self._views.values():
                view.is_stale = view is not self.view
            if self.view:
                self.view.grow()
            if not follower.is_live:
                self.app.say("The recording has ended")
                self._gather_notices()
            self._title_bar.refresh()

        def failed(fault: Exception) -> None:
            follower.close()
            self.app.complain(fault)
            self._title_bar.refresh()

        self.app.start(self, "Following", work, done, failed, quiet=True)

    async def switch(self, title: str) -> View:
        """Show a view of the current run."""
        kind = _view_class(title)
        slot = title, -1 if kind.spans_runs else self.number
        if slot not in self._views:
            self._views[slot] = kind(self.opened, self.number)
        view = self._views[slot]
        if self.view and self.view is not view:
            self.view.last_focus = self.focused
            self.view.display = False
        self.view, view.display = view, True
        if not view.is_attached:
            await self._stage.mount(view)
        self.set_focus(view.last_focus or view.main, scroll_visible=False)
        view.use_run(self.number)
        if view.is_stale:
            view.is_stale = False
            view.load()
        self._title_bar.refresh()
        self.refresh_bindings()
        self.app.status_changed.publish(None)
        return view

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "tab":
            return parameters[0] in self.titles
        return action != "next_run" or len(self.opened.runs) > 1

    async def action_tab(self, title: str) -> None:
        await self.switch(title)

    async def action_next_run(self) -> None:
        self.number = (self.number + 1) % len(self.opened.runs)
        title = self.view.title if self.view and self.view.title in self.titles else "Tasks"
        if (await self.switch(title)).spans_runs:
            self.app.say(f"Enter and the other views now show {self.opened.names[self.number]}")

    async def on_jump(self, jump: Jump) -> None:
        run = self.opened.runs[jump.run]
        if jump.kind == "event" and (run.is_program or jump.number >= len(run.capture)):
            self.app.complain(f"{self.opened.names[jump.run]} has no event {jump.number:,}")
            return
        if self.view:
            self._trail.append((self.view, None if self.view.spans_runs else self.view.here()))
        self.number = jump.run
        is_in_message = jump.bits and jump.bits.space in run.db.structures
        (await self.switch("Messages" if is_in_message else f"{jump.kind.title()}s")).show(jump)

    async def on_refilter(self, request: Refilter) -> None:
        (await self.switch(request.title)).set_filter(request.text)

    async def action_back(self) -> None:
        if not self._trail:
            self.app.say("There is no jump to go back from")
            return
        view, place = self._trail.pop()
        self.number = view.number
        await self.switch(view.title)
        if place:
            view.show(place)

    def action_bookmarks(self) -> None:
        self.app.push_screen(_BookmarkDialog(self))

    def on_promote(self, request: Promote) -> None:
        from workbench.tui.dialogs.promotion import PromotionDialog

        try:
            self.app.push_screen(PromotionDialog(self.opened, request, self._promoted))
        except FAULTS as fault:
            self.app.complain(fault)

    def _promoted(self, edit: Edit) -> None:
        self.opened.use_db(edit.db)
        for view in self._views.values():
            view.is_stale = view is not self.view
        if self.view:
            self.view.load()
        self.app.say(f"Saved as revision {edit.revision.id}: {edit.revision.summary}")
        for warning in edit.warnings:
            self.notify(printable(warning), severity="warning", markup=False)

    def clear(self) -> None:
        if self.view and self.view.filter_text:
            self.view.set_filter("")
