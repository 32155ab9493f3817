"""Lists of any length. Only the rows on screen are ever made."""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import ClassVar

from textual import events
from textual.message import Message

from captures.errors import InputError
from captures.progress import Progress
from workbench.core.text import printable
from workbench.tui.base.guard import FAULTS, reason
from workbench.tui.base.keys import Keys, key
from workbench.tui.base.theme import Line, highlight, lay_on, length, plain, skip
from workbench.tui.widgets.canvas import Canvas
from workbench.tui.widgets.prompt import Prompt

__all__ = ["LineList", "Notes", "RowList"]

_CACHED_ROWS = 1024
_PAN_STEP = 16
_WHEEL_STEP = 3


class LineList(Canvas, can_focus=True):
    """A heading over `count` rows, with a cursor and the keys of less and vim. Subclasses give `line`."""

    BINDINGS: ClassVar[Keys] = [
        key("j,down", "step(1)", "Next row"),
        key("k,up", "step(-1)", "Previous row"),
        key("space,pagedown,ctrl+f", "page(1)", "Next page"),
        key("b,pageup,ctrl+b", "page(-1)", "Previous page"),
        key("ctrl+d", "page(0.5)", "Half a page down"),
        key("ctrl+u", "page(-0.5)", "Half a page up"),
        key("g,home", "edge(0)", "First row"),
        key("G,end", "edge(1)", "Last row"),
        key("l,right", "pan(1)", "Scroll right"),
        key("h,left", "pan(-1)", "Scroll left"),
        key("enter", "choose", "Open the row"),
        key("slash", "search", "Search this pane"),
        key("n", "again(1)", "Next match"),
        key("N", "again(-1)", "Previous match"),
        key("y", "copy", "Copy the row"),
    ]
    has_cursor = True
    has_neighbour = False
    """Whether another pane stands to its right."""
    frozen = 0
    """The cells at the start of each row that stay when it scrolls sideways."""

    @dataclass
    class Moved(Message):
        """The user or the program put the cursor on another row."""

        source: LineList

    @dataclass
    class Chosen(Message):
        """Enter or a double click on a row."""

        source: LineList

    def __init__(self, id: str | None = None) -> None:
        super().__init__(id=id)
        self.count = 0
        self.cursor = 0
        self.top = 0
        """The first row on screen."""
        self.empty = ""
        """What shows when there are no rows."""
        self._pan = 0
        self._version = 0
        self._has_size = False
        self._lines: dict[int, Line] = {}

    def heading(self) -> Line:
        """The line above the rows."""
        raise NotImplementedError

    def line(self, row: int) -> Line:
        """One row."""
        raise NotImplementedError

    def clicked(self, column: int) -> None:
        """Called after a click has moved the cursor."""

    @property
    def room(self) -> int:
        """The cells that a row has, between the cursor's mark and the scrollbar."""
        return max(10, (self.size.width or self.app.size.width) - 2)

    @property
    def page_rows(self) -> int:
        """How many rows show at once."""
        return max(1, self.size.height - 1)

    @property
    def position(self) -> str:
        """Where the cursor is, for the status line."""
        return f"{self.cursor + 1:,}/{self.count:,}" if self.count and self.has_cursor else ""

    def reset(self, count: int, cursor: int | None = None) -> None:
        """Take new rows. The cursor's row keeps its place on the screen."""
        place = min(max(0, self.cursor - self.top), self.page_rows - 1)
        self.count = count
        self.cursor = max(0, min(self.cursor if cursor is None else cursor, count - 1))
        self._scroll(self.cursor - place if self.has_cursor else 0)
        self._version += 1
        self.redraw()
        if self.has_cursor:
            self.post_message(self.Moved(self))

    def redraw(self) -> None:
        """Make the rows again."""
        self._lines = {}
        self.refresh()

    def move(self, row: int, quietly: bool = False) -> None:
        """Put the cursor on a row, in view. A far jump lands a third of the way down."""
        row, top = max(0, min(row, self.count - 1)), self.top
        if not top - 1 <= row <= top + self.page_rows:
            top = row - self.page_rows // 3
        self._scroll(max(min(top, row), row - self.page_rows + 1))
        if row != self.cursor:
            self.cursor = row
            self.refresh()
            if self.has_cursor and not quietly:
                self.post_message(self.Moved(self))
        self.app.status_changed.publish(None)

    def _scroll(self, top: int) -> None:
        top = max(0, min(top, self.count - self.page_rows))
        if top != self.top:
            self.top = top
            self.refresh()

    def _panned(self, line: Line) -> Line:
        return skip(line, self.frozen, self._pan) if self._pan else line

    def _shown(self, row: int) -> Line:
        if row >= self.count:
            return [(self.empty * (row == 0), "absent")]
        if row not in self._lines:
            if len(self._lines) > _CACHED_ROWS:
                self._lines = {}
            try:
                self._lines[row] = self.line(row)
            except Exception as error:
                if not isinstance(error, FAULTS):
                    self.app.note_bug(error)
                self._lines[row] = [(reason(error), "error")]
        line = self._panned(self._lines[row])
        return highlight(line, self.app.needle) if self.app.needle else line

    def paint(self, width: int, height: int) -> list[Line]:
        rows, hidden = height - 1, self.count - height + 1
        thumb = range(0)
        if 0 < rows < self.count:
            size = max(1, rows * rows // self.count)
            thumb = range(start := (rows - size) * min(self.top, hidden) // hidden, start + size)
        track = ("│" if thumb or self.has_neighbour else " ", "rule")
        lines = [lay_on([(" ", ""), *self._panned(self.heading())], width, "focused" if self.has_focus else "heading")]
        for y in range(rows):
            gutter, under = " ", ""
            if self.top + y == self.cursor < self.count and self.has_cursor:
                gutter, under = ("▌", "cursor") if self.has_focus else ("▏", "resting")
            line = lay_on([(gutter, "key"), *self._shown(self.top + y)], width - 1, under)
            lines.append([*line, ("┃", "dim") if y in thumb else track])
        return lines

    def on_resize(self) -> None:
        self.redraw()
        # A cursor that was placed before the list had a size would otherwise stand on its top edge.
        self._scroll(self.top if self._has_size else self.cursor - self.page_rows // 3)
        self._has_size = True
        if self.has_cursor:
            self.move(self.cursor)

    def on_focus(self) -> None:
        self.refresh()
        self.app.status_changed.publish(None)

    def on_blur(self) -> None:
        self.refresh()

    def on_click(self, event: events.Click) -> None:
        if event.y > 0 and event.x < self.size.width - 1 and (row := self.top + event.y - 1) < self.count:
            if self.has_cursor:
                self.move(row)
            self.clicked(event.x - 1 + self._pan)
            if event.chain == 2:
                self.action_choose()

    def on_mouse_scroll_down(self, event: events.MouseScrollDown) -> None:
        event.stop()
        self._scroll(self.top + _WHEEL_STEP)

    def on_mouse_scroll_up(self, event: events.MouseScrollUp) -> None:
        event.stop()
        self._scroll(self.top - _WHEEL_STEP)

    def on_mouse_down(self, event: events.MouseDown) -> None:
        if event.x == self.size.width - 1 and event.y > 0:
            self.capture_mouse()
            self._drag(event.y)

    def on_mouse_move(self, event: events.MouseMove) -> None:
        if self.app.mouse_captured is self:
            self._drag(event.y)

    def on_mouse_up(self) -> None:
        self.release_mouse()

    def _drag(self, y: int) -> None:
        self._scroll((self.count - self.page_rows) * (y - 1) // max(1, self.page_rows - 1))

    def action_step(self, rows: int) -> None:
        if self.has_cursor:
            self.move(self.cursor + rows)
        else:
            self._scroll(self.top + rows)

    def action_page(self, pages: float) -> None:
        rows = int(pages * self.page_rows) or (1 if pages > 0 else -1)
        self._scroll(self.top + rows)
        if self.has_cursor:
            self.move(self.cursor + rows)

    def action_edge(self, end: int) -> None:
        self.move(end * self.count)

    def action_pan(self, direction: int) -> None:
        widest = max(map(length, self._lines.values()), default=0)
        self._pan = max(0, min(self._pan + direction * _PAN_STEP, widest - self.room))
        self.refresh()

    def action_choose(self) -> None:
        if self.count:
            self.post_message(self.Chosen(self))

    def action_copy(self) -> None:
        if self.count:
            rows = [self.cursor] if self.has_cursor else range(self.count)
            text = "\n".join(" ".join(plain(self.line(row)).split()) for row in rows)
            self.app.copy_to_clipboard(text)
            self.app.say(f"Copied: {text}")

    async def action_search(self) -> None:
        def accept(text: str) -> Callable[[], None]:
            self.app.needle = text.strip()
            return lambda: self._search(self.cursor, 1)

        await self.app.push_screen(
            Prompt("Search", accept, hint="Any letter case. Then n and N go on, and esc ends it.")
        )

    def action_again(self, direction: int) -> None:
        if not self.app.needle:
            self.app.say("Nothing to search for yet: press /")
        self._search(self.cursor + direction, direction)

    def _search(self, start: int, direction: int) -> None:
        needle = self.app.needle
        self.refresh()

        def found(row: int | None) -> None:
            if row is None:
                self.app.say(f"Not found: {needle}")
                return
            if (row - start) * direction < 0:
                self.app.say("The search went round the end")
            self.move(row)

        if needle and self.count:
            self.app.start(self, "Searching", lambda tell: self.find(needle.lower(), start, direction, tell), found)

    def find(self, needle: str, start: int, direction: int, progress: Progress) -> int | None:
        """The first row from `start` that has the lower-case text, going round the end. Runs in a thread."""
        start %= max(1, self.count)  # the list may have been emptied since the search began
        rows = (
            chain(range(start, self.count), range(start))
            if direction > 0
            else chain(range(start, -1, -1), range(self.count - 1, start, -1))
        )
        return next((row for row, text in self._texts(rows, progress) if needle in text.lower()), None)

    def _texts(self, rows: Iterable[int], progress: Progress) -> Iterator[tuple[int, str]]:
        """For a thread, under which the user may replace the rows."""
        version = self._version
        for done, row in enumerate(rows):
            if not done % 64:
                progress(done, self.count)
            try:
                text = plain(self.line(row))
            finally:
                if version != self._version:
                    raise InputError("the rows changed meanwhile; try again")
            yield row, text

    def as_text(self, progress: Progress) -> Iterator[str]:
        """The heading and every row, as lines of a text file."""
        yield plain(self.heading()).rstrip() + "\n"
        for _, text in self._texts(range(self.count), progress):
            yield text.rstrip() + "\n"


class RowList(LineList):
    """A list whose heading and rows come from what `show` was given."""

    _heading: Callable[[], Line] = list
    _row: Callable[[int], Line]

    def show(
        self, heading: Callable[[], Line], count: int, row: Callable[[int], Line], cursor: int | None = None
    ) -> None:
        """Take new rows."""
        self._heading, self._row = heading, row
        self.reset(count, cursor)

    def heading(self) -> Line:
        return self._heading()

    def line(self, row: int) -> Line:
        return self._row(row)


class Notes(LineList):
    """Prose that wraps and scrolls. The last piece of a paragraph wraps, and hangs under the pieces before it."""

    has_cursor = False

    def __init__(self, id: str | None = None) -> None:
        super().__init__(id)
        self._title: Line = []
        self._paragraphs: Sequence[Line] = []
        self._wrapped: list[Line] = []

    def show(self, title: Line, paragraphs: Sequence[Line]) -> None:
        """Take a new text."""
        self._title, self._paragraphs, self._wrapped = title, paragraphs, []
        for *lead, (text, role) in (paragraph or [("", "")] for paragraph in paragraphs):
            indent = length(lead)
            pieces = textwrap.wrap(printable(text), max(10, self.room - indent)) or [""]
            self._wrapped += [
                [*(lead if not at else [(" " * indent, "")]), (piece, role)] for at, piece in enumerate(pieces)
            ]
        self.reset(len(self._wrapped), 0)

    def on_resize(self) -> None:
        self.show(self._title, self._paragraphs)

    def heading(self) -> Line:
        return self._title

    def line(self, row: int) -> Line:
        return self._wrapped[row]
