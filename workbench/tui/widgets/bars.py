"""The one-line bars: status with progress, and the footer of keys."""

import time
from typing import NamedTuple

from textual import events

from workbench.tui.base.theme import Line, lay_on, length
from workbench.tui.widgets.canvas import Canvas

__all__ = ["Bar", "Button", "KeyBar", "StatusBar", "TextBar"]

_QUIET_SECONDS = 0.15
_METER = 12
_PINNED = ("question_mark", "q")


class Button(NamedTuple):
    """A stretch of a bar. A click on it presses `key`."""

    line: Line
    key: str = ""


class Bar(Canvas):
    """A line with a left part, which is cut when space is short, and a right part."""

    DEFAULT_CSS = "Bar { height: 1; }"
    under = "bar"

    def parts(self) -> tuple[list[Button], list[Button]]:
        """What stands on the left and on the right."""
        raise NotImplementedError

    def paint(self, width: int, height: int) -> list[Line]:
        left, right = ([span for button in side for span in button.line] for side in self.parts())
        return [lay_on(left, max(0, width - length(right)), self.under) + lay_on(right, length(right), self.under)]

    def on_click(self, event: events.Click) -> None:
        left, right = self.parts()
        edge = self.size.width - sum(length(button.line) for button in right)
        x, buttons = (edge, right) if event.x >= edge else (0, left)
        for button in buttons:
            x += length(button.line)
            if event.x < x:
                if button.key:
                    self.app.simulate_key(button.key)
                return


class TextBar(Canvas):
    """The few lines that it is given."""

    DEFAULT_CSS = "TextBar { height: 1; }"

    def __init__(self, *lines: Line, under: str = "bar") -> None:
        super().__init__()
        self.lines, self._under = lines, under

    def show(self, *lines: Line) -> None:
        """Replace the lines, and take their height."""
        if len(lines) != max(1, len(self.lines)):
            self.styles.height = len(lines)
        self.lines = lines
        self.refresh()

    def paint(self, width: int, height: int) -> list[Line]:
        return [lay_on(line, width, self._under) for line in self.lines]


class StatusBar(Bar):
    """Work in progress, or else the last message, or else the screen's standing hint; and the cursor's position."""

    under = ""

    def on_mount(self) -> None:
        self.app.status_changed.subscribe(self, lambda _: self._update(), immediate=True)
        self.app.screen_change_signal.subscribe(self, lambda _: self._update())
        self.set_interval(0.1, lambda: self._update() if self.app.jobs else None)

    def _update(self) -> None:
        if self.screen.is_active:  # a change on a screen below would repaint all of the one on top
            self.refresh()

    def parts(self) -> tuple[list[Button], list[Button]]:
        position = [Button([(f" {getattr(self.screen.focused, 'position', '')} ", "dim")])]
        jobs = [
            job
            for job in self.app.jobs.values()
            if time.monotonic() - job.started > _QUIET_SECONDS and not job.is_quiet
        ]
        if jobs and not self.app.message:
            job = jobs[-1]
            if job.fraction is None:
                at = int(10 * time.monotonic()) % _METER
                meter = [("─" * at, "rule"), ("━", "key"), ("─" * (_METER - at - 1), "rule")]
            else:
                full = round(job.fraction * _METER)
                meter = [("━" * full, "key"), ("─" * (_METER - full), "rule"), (f" {job.fraction:.0%}", "")]
            return [Button([(f" {job.label} ", ""), *meter, ("  esc", "key"), (" cancel", "dim")], "escape")], position
        hint: Line = [(self.app.message, "")] if self.app.message else getattr(self.screen, "hint", [])
        return [Button([(" ", ""), *hint])], position


class KeyBar(Bar):
    """As many of the active keys as fit. Help and quit always do."""

    def on_mount(self) -> None:
        self.screen.bindings_updated_signal.subscribe(self, lambda _: self.refresh())

    def parts(self) -> tuple[list[Button], list[Button]]:
        buttons: dict[str, Button] = {}
        for _, binding, enabled, _ in self.screen.active_bindings.values():
            if binding.show and enabled:
                line = [(f" {self.app.get_key_display(binding)}", "key"), (f" {binding.description} ", "")]
                if binding.key in _PINNED or binding.action not in buttons:
                    buttons[binding.action] = Button(line, binding.key)
        right = [button for key in _PINNED for button in buttons.values() if button.key == key]
        room = self.size.width - sum(length(button.line) for button in right)
        left = []
        for button in buttons.values():
            if button not in right and (room := room - length(button.line)) >= 0:
                left.append(button)
        return left, right
