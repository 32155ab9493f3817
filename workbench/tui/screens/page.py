"""A full screen: the keys that work everywhere, and the help on them."""

from collections.abc import Iterator, Sequence
from typing import ClassVar

from textual import getters
from textual.actions import parse
from textual.app import ComposeResult
from textual.binding import Binding
from textual.dom import DOMNode
from textual.screen import Screen

from workbench.tui.base.guard import Guarded
from workbench.tui.base.keys import Keys, key
from workbench.tui.base.shell import Shell
from workbench.tui.base.theme import DARK, LIGHT, STATUS_MARKS, Line, cell
from workbench.tui.dialogs.list_dialog import ListDialog
from workbench.tui.widgets.bars import KeyBar, StatusBar
from workbench.tui.widgets.lists import LineList, Notes

__all__ = ["Page", "own_bindings"]

_SIGNS = {
    **{mark: f"A name that is {status}" for status, mark in STATUS_MARKS.items()},
    "?": "Bits that are set and have no name; after a name, a hypothesis",
    "— absent": "A register that the task doesn't write, which is not zero",
    "×120": "A poll: 120 reads folded into the last",
    "» ! ≡ ◆ ★": "Queue event, interrupt, memory snapshot, mark, bookmark",
    "✎": "An edit: the file's value, then the new one",
    "~ + - ≈": "Changed, added, removed, set aside as noise",
}


def own_bindings(node: DOMNode | type[DOMNode]) -> Iterator[Binding]:
    """The keys that this package gives a widget and that apply now, its own class's first."""
    for kind in (node if isinstance(node, type) else type(node)).__mro__:
        for binding in vars(kind).get("BINDINGS", ()) if kind.__module__.startswith("workbench.") else ():
            if isinstance(node, type) or node.check_action(*parse(binding.action)[1:]):
                yield binding


class Page(Guarded, Screen[None]):
    """Has the status line and the footer below whatever `body` gives."""

    BINDINGS: ClassVar[Keys] = [
        key("question_mark", "help", "Show the keys and signs", "help"),
        key("q,ctrl+c", "app.quit", "Quit", "quit"),
        key("escape", "escape", "Cancel the work in progress, end the search or clear the filter"),
        key("tab", "app.focus_next", "Next pane"),
        key("shift+tab", "app.focus_previous", "Previous pane"),
        key("T", "theme", "Switch between the dark and the light theme"),
        key("ctrl+p", "app.command_palette", "Open the command palette"),
    ]
    DEFAULT_CSS = "Page > StatusBar { dock: bottom; margin-bottom: 1; } Page > KeyBar { dock: bottom; }"
    app = getters.app(Shell)

    @property
    def hint(self) -> Line:
        """What the status line says when there is no message."""
        return []

    def body(self) -> ComposeResult:
        """The widgets above the status line."""
        yield from ()

    def compose(self) -> ComposeResult:
        yield from self.body()
        yield StatusBar()
        yield KeyBar()

    def topics(self) -> Sequence[tuple[str, DOMNode]]:
        """What has keys on this screen, for the help and the command palette."""
        return []

    def action_help(self) -> None:
        lines: list[Line] = []
        in_lists = list(own_bindings(LineList))
        titles = {node: title for title, node in (("Everywhere", self), *self.topics())}
        nodes = dict.fromkeys([*(node for _, node in self.topics()), self])
        topics = [
            (titles[node], [binding for binding in own_bindings(node) if binding not in in_lists]) for node in nodes
        ]
        for title, bindings in (*topics, ("In any list", in_lists)):
            lines += [[], [(title, "bold")]] if bindings else []
            for binding in bindings:
                keys = " ".join(self.app.get_key_display(Binding(name, "")) for name in binding.key.split(","))
                lines.append([cell(keys, 15, "key"), (binding.tooltip, "")])
        lines += [
            [],
            [("Signs", "bold")],
            *([cell(sign, 15, "key"), (meaning, "")] for sign, meaning in _SIGNS.items()),
        ]
        notes = Notes()
        self.app.push_screen(ListDialog("Help", notes, lambda: notes.show([cell("key", 15), ("does", "")], lines[1:])))

    def action_theme(self) -> None:
        self.app.theme = (LIGHT if self.app.is_dark else DARK).name

    def clear(self) -> None:
        """What escape does when there is no work to cancel and no search to end."""

    def action_escape(self) -> None:
        if self.app.cancel_jobs():
            return
        if self.app.needle:
            self.app.needle = ""
            for rows in self.query(LineList):
                rows.refresh()
        else:
            self.clear()
