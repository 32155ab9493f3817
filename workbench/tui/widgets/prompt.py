"""One line of input at the foot of the screen, with completion and errors that point at the spot."""

import os
import textwrap
from collections.abc import Callable, Sequence
from typing import ClassVar

from textual import getters
from textual.app import ComposeResult
from textual.containers import Horizontal, Vertical
from textual.screen import ModalScreen
from textual.widgets import Input, Label

from workbench.core.text import printable
from workbench.tui.base.guard import FAULTS, Guarded, reason
from workbench.tui.base.keys import Keys, key
from workbench.tui.base.shell import Shell
from workbench.tui.widgets.bars import TextBar
from workbench.where.tokens import FilterError

__all__ = ["Completer", "Prompt", "TextInput"]

_ERROR_LINES = 5

Completer = Callable[[str], tuple[int, Sequence[str]]]
"""From the text before the cursor: where the word being typed starts, and what it could become."""


class TextInput(Guarded, Input):
    """An input on one line, in which pasted control characters are spelt out."""

    def __init__(self, value: str = "", placeholder: str = "", id: str | None = None) -> None:
        super().__init__(printable(value), placeholder, id=id, compact=True, select_on_focus=False)
        self.cursor_blink = False

    def replace(self, text: str, start: int, end: int) -> None:
        super().replace(printable(text), start, end)


class Prompt(Guarded, ModalScreen[None]):
    """Asks for a line and gives it to `accept`. If that raises, the prompt stays open and shows why.

    `accept` may return something to call once the prompt has closed.
    """

    DEFAULT_CSS = """
    Prompt { background: transparent; align-vertical: bottom; }
    Prompt > Vertical { height: auto; background: $background; }
    Prompt Horizontal { height: 1; }
    Prompt Label { color: $primary; text-style: bold; padding: 0 1; }
    Prompt TextInput, Prompt TextInput:focus { width: 1fr; background: $background; background-tint: transparent; }
    """
    BINDINGS: ClassVar[Keys] = [
        key("escape", "dismiss", "Leave the prompt"),
        key("tab", "complete", "Complete the word, or take the next choice"),
    ]
    app = getters.app(Shell)

    def __init__(
        self,
        label: str,
        accept: Callable[[str], object],
        value: str = "",
        hint: str = "",
        complete: Completer | None = None,
    ) -> None:
        super().__init__()
        self.label, self._accept, self._hint, self._complete = label, accept, hint, complete
        self._input = TextInput(value)
        self._below = TextBar([(f" {hint}", "dim")])
        self._cycle: tuple[str, int, list[str]] | None = None

    def compose(self) -> ComposeResult:
        with Vertical():
            yield Horizontal(Label(self.label, markup=False), self._input)
            yield self._below

    def on_mount(self) -> None:
        self.set_focus(self._input)

    def _choices(self) -> tuple[int, list[str]]:
        start, words = self._complete(self._input.value[: self._input.cursor_position]) if self._complete else (0, ())
        return start, list(words)

    def on_input_changed(self) -> None:
        if self._cycle and self._cycle[0] != self._input.value:
            self._cycle = None
        words = self._cycle[2] if self._cycle else self._choices()[1] if self._input.value else []
        choices = [(" tab ", "key"), ("  ".join(words[:40]), "name")]
        self._below.show(choices if words else [(f" {self._hint}", "dim")])

    def action_complete(self) -> None:
        start, words = self._cycle[1:] if self._cycle else self._choices()
        if not words:
            return
        end, shared = self._input.cursor_position, os.path.commonprefix(words)  # noqa: RUF071
        grows = not self._cycle and (len(words) == 1 or len(shared) > end - start)
        self._input.replace(shared if grows else words[0], start, end)
        self._cycle = None if grows else (self._input.value, start, words[1:] + words[:1])

    def on_input_submitted(self) -> None:
        try:
            after = self._accept(self._input.value)
        except FAULTS as fault:
            self._point_at(fault)
            return
        self.dismiss()
        if callable(after):
            self.app.call_later(after)

    def _point_at(self, fault: Exception) -> None:
        if isinstance(fault, FilterError):
            self._input.cursor_position = fault.start
            marks = " " * self._input.cursor_screen_offset.x + "^" * (fault.end - fault.start)
            lines = [marks, *textwrap.wrap(f" ✗ {printable(fault.cause)}", self.size.width, subsequent_indent="   ")]
        else:
            lines = textwrap.wrap(f" ✗ {reason(fault)}", self.size.width, subsequent_indent="   ")
        self._below.show(*([(line, "error")] for line in lines[:_ERROR_LINES]))
