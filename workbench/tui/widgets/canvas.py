"""A widget that paints whole lines and has no border, padding or layout of its own, which keeps a key press cheap."""

from collections.abc import Sequence
from typing import Any, Self

from textual import getters
from textual.filter import ANSIToTruecolor
from textual.geometry import Region
from textual.strip import Strip
from textual.widget import Widget

from workbench.tui.base.guard import Guarded, reason
from workbench.tui.base.shell import Shell
from workbench.tui.base.theme import Line, to_strip

__all__ = ["Canvas"]


class Canvas(Guarded, Widget):
    """Subclasses give `paint`, and call `refresh` when it would give something else."""

    ALLOW_SELECT = False
    app = getters.app(Shell)
    _painted: tuple[object, list[Strip]] | None = None

    def paint(self, width: int, height: int) -> Sequence[Line]:
        """The lines from the top. Those that are missing or short are filled with background."""
        raise NotImplementedError

    def refresh(self, *regions: Region, **how: Any) -> Self:
        self._painted = None
        return super().refresh(*regions, **how)

    def _strips(self, width: int, height: int, dark: bool) -> list[Strip]:
        try:
            strips = [to_strip(tuple(line), width, dark) for line in self.paint(width, height)]
        except Exception as error:  # it would stop the whole screen from being drawn
            self.app.note_bug(error)
            strips = [to_strip(((reason(error), "error"),), width, dark)]
        return [*strips, *[to_strip((), width, dark)] * height][:height]

    def render_lines(self, crop: Region) -> list[Strip]:
        (width, height), dark = self.size, self.app.is_dark
        if self._painted is None or self._painted[0] != (width, height, dark):
            strips = self._strips(width, height, dark)
            # These are NO_COLOR's; the lines have no ANSI colours to convert.
            for line_filter in self.get_line_filters():
                if not isinstance(line_filter, ANSIToTruecolor):
                    strips = [strip.apply_filter(line_filter, self.background_colors[1]) for strip in strips]
            self._painted = (width, height, dark), strips
        strips = self._painted[1][crop.y : crop.bottom]
        return strips if (crop.x, crop.width) == (0, width) else [strip.crop(crop.x, crop.right) for strip in strips]
