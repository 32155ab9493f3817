"""The bookmarks of the open runs: listing them, and changing one so that it can be undone."""

from collections.abc import Callable
from typing import ClassVar

from workbench.tui.base.guard import FAULTS
from workbench.tui.base.keys import Keys, key
from workbench.tui.base.shell import Shell
from workbench.tui.base.theme import Line, cell
from workbench.tui.dialogs.list_dialog import ListDialog
from workbench.tui.models.opened import Opened
from workbench.tui.models.requests import Jump
from workbench.tui.widgets.lists import RowList

__all__ = ["BookmarkDialog", "change_bookmark"]


def change_bookmark(app: Shell, opened: Opened, at: Jump, note: str | None) -> None:
    """Give an event or task a note, or with None remove its bookmark."""
    before = opened.notes[at.run].get((at.kind, at.number))

    def undo() -> str:
        opened.set_bookmark(at.run, at.kind, at.number, before)
        return f"the change to the bookmark on {at.kind} {at.number:,}"

    opened.set_bookmark(at.run, at.kind, at.number, note)
    app.undo_stack.append(undo)


class BookmarkDialog(ListDialog):
    """Enter gives a bookmark's place to `go`."""

    BINDINGS: ClassVar[Keys] = [key("d,delete", "delete", "Delete the bookmark", "delete")]

    def __init__(self, opened: Opened, go: Callable[[Jump], object]) -> None:
        self._list, self._opened = RowList(), opened
        self._list.empty = "None yet. Press m on an event or a task."
        self._marks: list[tuple[int, str, int, str]] = []
        super().__init__("Bookmarks", self._list, self._show, lambda row: go(Jump(*self._marks[row][:3])))

    def _show(self) -> None:
        opened, names = self._opened, self._opened.names
        self._marks = [(run, *item, note) for run, notes in opened.notes.items() for item, note in notes.items()]

        def line(row: int) -> Line:
            run, kind, number, note = self._marks[row]
            return [cell(names[run], 20, "dim"), cell(f"{kind} {number:,}", 17, "name"), (note, "")]

        self._list.show(lambda: [cell("file", 20), cell("where", 17), ("note", "")], len(self._marks), line)

    def action_delete(self) -> None:
        if self._marks:
            try:
                change_bookmark(self.app, self._opened, Jump(*self._marks[self._list.cursor][:3]), None)
            except FAULTS as fault:
                self.app.complain(fault)
            self._show()
