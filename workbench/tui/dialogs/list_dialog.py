"""A list in a window over the screen."""

from collections.abc import Callable
from typing import ClassVar

from textual import getters
from textual.app import ComposeResult
from textual.containers import Vertical
from textual.content import Content
from textual.screen import ModalScreen

from workbench.core.text import printable
from workbench.tui.base.guard import Guarded
from workbench.tui.base.keys import Keys, key
from workbench.tui.base.shell import Shell
from workbench.tui.widgets.bars import KeyBar, StatusBar
from workbench.tui.widgets.lists import LineList

__all__ = ["Dialog", "ListDialog"]


class Dialog(Guarded, ModalScreen[None]):
    """A titled window, over the status line and the footer."""

    DEFAULT_CSS = """
    Dialog { background: $background 60%; }
    Dialog > .frame { height: 1fr; margin: 1 0 2 0; border: round $primary; background: $background; }
    Dialog.-wide > .frame { margin: 3 12; }
    Dialog > StatusBar { dock: bottom; margin-bottom: 1; }
    Dialog > KeyBar { dock: bottom; }
    """
    BINDINGS: ClassVar[Keys] = [key("escape", "close", "Close", "close")]
    app = getters.app(Shell)

    def __init__(self, title: str) -> None:
        super().__init__()
        self._title = title

    def body(self) -> ComposeResult:
        """What is in the window."""
        raise NotImplementedError

    def compose(self) -> ComposeResult:
        with Vertical(classes="frame") as frame:
            frame.border_title = Content(printable(self._title))
            yield from self.body()
        yield StatusBar()
        yield KeyBar()

    def action_close(self) -> None:
        self.app.stop(self)
        self.dismiss()


class ListDialog(Dialog):
    """Shows a list. Enter closes it and gives the row to `choose`."""

    BINDINGS: ClassVar[Keys] = [key("q", "close", "Close")]

    def __init__(
        self, title: str, rows: LineList, fill: Callable[[], object], choose: Callable[[int], object] | None = None
    ) -> None:
        super().__init__(title)
        self.rows, self._fill, self._choose = rows, fill, choose

    def body(self) -> ComposeResult:
        yield self.rows

    def on_mount(self) -> None:
        self._fill()

    def on_line_list_chosen(self) -> None:
        self.action_close()
        if self._choose:
            self._choose(self.rows.cursor)
