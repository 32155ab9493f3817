"""The screen on which the open runs are browsed: a tab for each view."""

from __future__ import annotations

from collections.abc import Sequence
from typing import ClassVar

from textual.app import ComposeResult
from textual.containers import Container
from textual.dom import DOMNode

from captures.progress import Progress
from register_db import Database
from workbench.api.run import Run
from workbench.core.text import count_of, printable
from workbench.render.overview import chip_text
from workbench.tui.base.guard import FAULTS, reason
from workbench.tui.base.keys import Keys, key
from workbench.tui.base.theme import Line, clip_left, length
from workbench.tui.dialogs.bookmarks import BookmarkDialog
from workbench.tui.models.opened import Opened
from workbench.tui.models.requests import Jump, Promote, Promoted, Refilter
from workbench.tui.screens.page import Page
from workbench.tui.screens.tabs import TABS, empty_tabs, tab_buttons, view_class
from workbench.tui.views.view import View
from workbench.tui.widgets.bars import Bar, Button
from workbench.tui.widgets.lists import LineList

__all__ = ["Workspace"]

_PANES = {"FieldTree": "Among the fields", "BitDiagram": "In the bit diagram"}
_FOLLOW_SECONDS = 0.5
_WATCH_SECONDS = 1.0


class _TitleBar(Bar):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace

    def parts(self) -> tuple[list[Button], list[Button]]:
        space = self._workspace
        opened, spans = space.opened, bool(space.view and space.view.spans_runs)
        runs = opened.runs if spans else [opened.runs[space.number]]
        marks = {
            "LIVE": opened.is_live,
            "SIMULATED": any(run.info.simulated for run in runs),
            "RECOVERED": any(run.info.recovered for run in runs),
        }
        right = [Button([(f" {word} ", "badge"), (" ", "")], "7") for word, applies in marks.items() if applies]
        if len(opened.runs) > len(runs):
            right.insert(
                0, Button([(f"{'run ' * (self.size.width >= 100)}{opened.letter(space.number)} ", "key")], "r")
            )
        room = self.size.width - sum(length(button.line) for button in right)
        tabs = tab_buttons(space.shown_titles, space.view.title if space.view else None, room)
        return tabs, right


class Workspace(Page):
    """Views are made when first shown, and one that is hidden catches up when it is shown again."""

    DEFAULT_CSS = "Workspace > Container { height: 1fr; }"
    BINDINGS: ClassVar[Keys] = [
        *(key(tab.key, f"tab('{title}')", f"Show the {title.lower()} view") for title, tab in TABS.items()),
        key("r", "next_run", "Turn to the next open run", "run"),
        key("backspace,ctrl+o", "back", "Go back to where the last jump started"),
        key("apostrophe", "bookmarks", "List the bookmarks"),
        key("ctrl+z", "undo", "Undo the last name, bookmark or edit"),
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
        self._empty: dict[int, set[str]] = {}
        """Each run's tabs with nothing to show, once that is known."""

    def body(self) -> ComposeResult:
        yield from (self._title_bar, self._stage)

    @property
    def titles(self) -> list[str]:
        """The views that a run of this kind can have."""
        runs = self.opened.runs
        lacking = {"Events", "Jobs", "Messages", "Survey"} if runs[self.number].is_program else set()
        lacking |= {"Diff"} if len(runs) != 2 else set()
        lacking |= {"Matrix"} if len(runs) < 3 else set()
        return [title for title in TABS if title not in lacking]

    @property
    def shown_titles(self) -> list[str]:
        """The views in the bar: those with something to show. A tab comes late rather than going."""
        unsure = set() if self.opened.runs[self.number].is_program else {t for t in TABS if TABS[t].why_empty}
        hidden = self._empty.get(self.number, unsure) - {self.view.title if self.view else ""}
        return [title for title in self.titles if title not in hidden]

    @property
    def hint(self) -> Line:
        if self.view and self.view.filter_text:
            return [("filter ", "key"), (self.view.filter_text, ""), ("  esc", "key"), (" clear", "dim")]
        if self.app.has_unsaved:
            return [("✎ unsaved edits", "changed"), ("  s", "key"), (" in Tasks shows and saves them", "dim")]
        if self.view and self.view.shows_notices:
            return []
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
        self.call_after_refresh(self._check_runs)
        self.set_interval(_WATCH_SECONDS, self.watch_database)
        if self.opened.follower:
            self.set_interval(_FOLLOW_SECONDS, self.follow)

    def on_unmount(self) -> None:
        if self.opened.follower:
            self.opened.follower.close()

    def on_screen_resume(self) -> None:
        self._redraw()

    def _redraw(self) -> None:
        for rows in self.query(LineList):
            rows.redraw()

    def _check_runs(self) -> None:
        runs, is_live = self.opened.runs, self.opened.is_live

        def work(_: Progress) -> list[tuple[set[str], list[str]]]:
            return [(set() if is_live else empty_tabs(run), run.notices) for run in runs]

        def done(found: list[tuple[set[str], list[str]]]) -> None:
            for number, (empty, notices) in enumerate(found):
                self._empty[number] = empty
                self.opened.add_notices(number, notices)
            self._title_bar.refresh()

        self.app.start(self, "Checking", work, done, quiet=True)

    def watch_database(self) -> None:
        """Take in what another shell or an editor has done to the database."""

        def done(db: Database | None) -> None:
            if db is not None:
                self._use_db(db)
                self.app.say(f"The database changed on disk, and is now at revision {db.revision}")

        def failed(fault: Exception) -> None:
            self.app.complain(f"The database changed and can't be read, so the names are as before. {reason(fault)}")

        if (self, "Watching") not in self.app.jobs and self.is_active:
            self.app.start(self, "Watching", lambda _: self.opened.changed_db(), done, failed, quiet=True)

    def _use_db(self, db: Database) -> None:
        self.opened.use_db(db)
        for view in self._views.values():
            view.is_stale = True
        if self.view:
            self.view.reload()
        self._check_runs()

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
                self._check_runs()
            self._title_bar.refresh()

        def failed(fault: Exception) -> None:
            follower.close()
            self.app.complain(fault)
            self._title_bar.refresh()

        self.app.start(self, "Following", work, done, failed, quiet=True)

    async def switch(self, title: str) -> View:
        """Show a view of the current run."""
        kind = view_class(title)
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
            view.reload()
        self._title_bar.refresh()
        self.refresh_bindings()
        self.app.status_changed.publish(None)
        return view

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "tab":
            return parameters[0] in self.titles
        return action != "next_run" or len(self.opened.runs) > 1

    async def action_tab(self, title: str) -> None:
        if title in self._empty.get(self.number, ()):
            self.app.say(TABS[title].why_empty)
        else:
            await self.switch(title)

    async def action_next_run(self) -> None:
        self.number = (self.number + 1) % len(self.opened.runs)
        titles = [title for title in self.titles if title not in self._empty.get(self.number, ())]
        title = self.view.title if self.view and self.view.title in titles else titles[0]
        if (await self.switch(title)).spans_runs:
            self.app.say(f"Enter and the other views now show {self.opened.names[self.number]}")

    async def on_jump(self, jump: Jump) -> None:
        run = self.opened.runs[jump.run]
        if jump.kind == "event" and (run.is_program or jump.number >= len(run.capture)):
            self.app.complain(f"{self.opened.names[jump.run]} has no event {jump.number:,}")
            return
        is_in_message = jump.bits and jump.bits.space in run.db.structures
        title = "Messages" if is_in_message else f"{jump.kind.title()}s"
        if title in self._empty.get(jump.run, ()):
            self.app.say(TABS[title].why_empty)
            return
        if self.view:
            self._trail.append((self.view, None if self.view.spans_runs else self.view.here()))
        self.number = jump.run
        (await self.switch(title)).show(jump)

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
        self.app.push_screen(BookmarkDialog(self.opened, self.post_message))

    def on_promote(self, request: Promote) -> None:
        from workbench.tui.dialogs.promotion import PromotionDialog

        try:
            self.app.push_screen(PromotionDialog(self.opened, request, self.post_message))
        except FAULTS as fault:
            self.app.complain(fault)

    def action_undo(self) -> None:
        stack = self.app.undo_stack
        if not stack:
            self.app.say("Nothing to undo here; `mmio db undo` takes back older findings")
            return
        try:
            self.app.say(f"Undid {stack.pop()()}")
        except FAULTS as fault:
            self.app.complain(f"That can't be undone. {reason(fault)}")
        self._redraw()

    def on_promoted(self, message: Promoted) -> None:
        edit = message.edit

        def undo() -> str:
            self._use_db(self.opened.editor().undo(edit.revision.id).db)
            return f"revision {edit.revision.id}: {edit.revision.summary}"

        self._use_db(edit.db)
        self.app.undo_stack.append(undo)
        self.app.say(f"Saved; ctrl+z undoes it. {edit.revision.summary}")
        for warning in edit.warnings:
            self.notify(printable(warning), severity="warning", markup=False)

    def clear(self) -> None:
        if self.view and self.view.filter_text:
            self.view.set_filter("")
