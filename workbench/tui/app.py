"""The application: opens files, and moves between the picker and the workspace."""

import gc
import os
import sys
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from textual.app import SystemCommand
from textual.binding import Binding
from textual.screen import Screen

import register_db
from workbench.core.loading import DbArgument, PathArgument, each_chip
from workbench.core.text import printable
from workbench.tui.base.shell import Shell
from workbench.tui.base.theme import DARK, LIGHT
from workbench.tui.models.opened import Opened, Request, open_all
from workbench.tui.screens.page import Page, own_bindings
from workbench.tui.screens.workspace import Workspace

__all__ = ["WorkbenchApp", "run_tui"]


class WorkbenchApp(Shell):
    """Browses one file, compares several, or with a folder or nothing lets the user choose."""

    TITLE = "MMIO Workbench"
    CSS = "Toast { background: $panel; width: 72; max-width: 90%; padding: 0 1; margin-bottom: 1; }"
    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (120, "-wide")]  # noqa: RUF012

    def __init__(
        self,
        paths: Sequence[PathArgument] = (),
        chip: str | Sequence[str | None] | None = None,
        db: DbArgument = None,
        *,
        baseline: PathArgument | None = None,
        partial: bool = False,
        where: str = "",
        same_devices: Sequence[str] = (),
    ) -> None:
        super().__init__()
        names = [os.fspath(path) for path in paths] or ["."]
        self._request = Request(
            names,
            each_chip(chip, len(names)),
            db,
            os.fspath(baseline) if baseline else None,
            partial,
            where,
            same_devices,
        )
        database = register_db.load(db)
        for name in self._request.chips:
            database.chip(name)  # a mistake on the command line is reported there
        self._last_opened = Path(names[0])
        self.animation_level = "none"
        for theme in (DARK, LIGHT):
            self.register_theme(theme)
        on_white = os.environ.get("COLORFGBG", "").rpartition(";")[2] in ("7", "15")
        self.theme = {"dark": DARK, "light": LIGHT}.get(
            os.environ.get("MMIO_THEME", ""), LIGHT if on_white else DARK
        ).name

    def get_default_screen(self) -> Screen[Any]:
        return Page(id="_default")

    def on_mount(self) -> None:
        paths = self._request.paths
        if len(paths) == 1 and os.path.isdir(paths[0]):
            self.action_pick()
        else:
            self._open(self._request)

    def _open(self, request: Request) -> None:
        def pick_instead() -> None:
            if len(self.screen_stack) == 1:
                self.action_pick()

        def failed(fault: Exception) -> None:
            pick_instead()
            self.complain(fault)

        self.start(self, "Opening", partial(open_all, request), self._show, failed, pick_instead)

    def _show(self, opened: Opened) -> None:
        self._last_opened = Path(opened.request.paths[0])
        self.undo_stack.clear()
        self.unsaved.clear()
        while len(self.screen_stack) > 1:
            self.stop(self.screen)
            self.pop_screen()
        self.push_screen(Workspace(opened))

    def action_pick(self) -> None:
        from workbench.tui.screens.picker import Picker

        if not self.may_leave():
            return
        given = self._request

        def choose(paths: list[str], chips: list[str | None]) -> None:
            self._open(Request(paths, chips, given.db, partial=given.partial))

        # A chip given for some files says nothing about the others in their folder.
        chip = given.chips[0] if os.path.isdir(given.paths[0]) else None
        self.push_screen(Picker(self._last_opened, chip, given.db, choose))

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        if isinstance(screen, Page):
            for node in dict.fromkeys([*(node for _, node in screen.topics()), screen]):
                for binding in own_bindings(node):
                    if binding.action != "app.command_palette":
                        pressed = self.get_key_display(Binding(binding.key.partition(",")[0], ""))
                        run = partial(self.run_action, binding.action, node)
                        yield SystemCommand(binding.tooltip, f"Key: {pressed}".replace("[", r"\["), run)


def run_tui(
    paths: Sequence[PathArgument] = (),
    chip: str | Sequence[str | None] | None = None,
    db: DbArgument = None,
    *,
    baseline: PathArgument | None = None,
    partial: bool = False,
    where: str = "",
    same_devices: Sequence[str] = (),
) -> int:
    """Run the TUI until the user quits, and return its exit status."""
    app = WorkbenchApp(paths, chip, db, baseline=baseline, partial=partial, where=where, same_devices=same_devices)
    gc.freeze()  # a full collection over everything imported would stall a key press for a fifth of a second
    gc.set_threshold(2_000)  # and so would the command line's few, large collections
    app.run()
    app.wait_briefly()
    for report in app.bugs.values():
        print(*map(printable, report.splitlines()), sep="\n", file=sys.stderr)
    return 0 if app.return_code == 0 else 2
