"""Colours and lines. Everything on screen is drawn by `to_strip`, which is what keeps users' text harmless."""

import re
from functools import cache, lru_cache
from itertools import groupby

from rich.cells import cell_len, set_cell_size
from rich.segment import Segment
from rich.style import Style
from textual.strip import Strip
from textual.theme import Theme

from workbench.core.text import printable

__all__ = [
    "DARK",
    "LIGHT",
    "STATUS_MARKS",
    "Line",
    "cell",
    "clip",
    "clip_left",
    "highlight",
    "lay_on",
    "length",
    "plain",
    "shorten_device",
    "skip",
    "tint",
    "to_strip",
    "without_device",
]

Line = list[tuple[str, str]]
"""Pieces of text, each with the names of its roles."""

STATUS_MARKS = {"confirmed": "●", "reported": "◐", "hypothesis": "○"}

_LONGEST_DEVICE = 12
_OFFSET = re.compile(r"[+@]0x[0-9a-f]+(\[[\d:]+\])?$")
_COLOURS = {  # dark, light
    "ink": ("#d5dbe5", "#1f2328"),
    "paper": ("#11151c", "#ffffff"),
    "panel": ("#1d2430", "#e9edf2"),
    "grey": ("#8691a3", "#636c76"),
    "pale": ("#3d4757", "#c2c9d1"),
    "blue": ("#6cb6ff", "#0757ba"),
    "cyan": ("#5fd3d3", "#0a6e77"),
    "green": ("#7bd88f", "#17702f"),
    "amber": ("#f0c05a", "#855800"),
    "orange": ("#ffa066", "#b04500"),
    "red": ("#ff7b82", "#c2192a"),
    "violet": ("#c9a2ff", "#7540cc"),
    "pink": ("#ff8fd0", "#b0267f"),
    "focus": ("#24405f", "#cde3ff"),
    "rosy": ("#4a2229", "#ffd9d9"),
    "minty": ("#1b3f2a", "#c9f2d2"),
}
_ROLES = {
    "text": "{ink} on {paper}",
    "dim": "{grey}",
    "rule": "{pale}",
    "bold": "bold",
    "bar": "on {panel}",
    "heading": "{grey} on {panel}",
    "focused": "bold {blue} on {panel}",
    "tab": "bold {paper} on {blue}",
    "cursor": "on {focus}",
    "resting": "on {panel}",
    "key": "bold {blue}",
    "name": "{blue}",
    "value": "{ink}",
    "read": "{cyan}",
    "write": "{orange}",
    "irq": "bold {red}",
    "queue": "bold {green}",
    "memory": "{violet}",
    "mark": "bold {pink}",
    "confirmed": "{green}",
    "reported": "{cyan}",
    "hypothesis": "{violet}",
    "unknown": "bold {amber}",
    "absent": "italic {grey}",
    "lit": "bold underline {paper} on {blue}",
    "found": "underline {paper} on {amber}",
    "badge": "bold {paper} on {amber}",
    "warning": "{amber}",
    "error": "bold {red}",
    "changed": "bold {amber}",
    "removed": "{red}",
    "added": "{green}",
    "was": "bold {red} on {rosy}",
    "now": "bold {green} on {minty}",
}


def _colours(dark: bool) -> dict[str, str]:
    return {name: pair[not dark] for name, pair in _COLOURS.items()}


def _theme(name: str, dark: bool) -> Theme:
    colours = _colours(dark)
    return Theme(
        name,
        primary=colours["blue"],
        accent=colours["blue"],
        warning=colours["amber"],
        error=colours["red"],
        success=colours["green"],
        foreground=colours["ink"],
        background=colours["paper"],
        surface=colours["paper"],
        panel=colours["panel"],
        dark=dark,
        variables={"scrollbar": colours["pale"], "scrollbar-background": colours["paper"]},
    )


DARK, LIGHT = _theme("workbench-dark", True), _theme("workbench-light", False)


@cache
def _style(roles: str, dark: bool) -> Style:
    colours = _colours(dark)
    return Style.combine(Style.parse(_ROLES[role].format(**colours)) for role in f"text {roles}".split())


def plain(line: Line) -> str:
    """A line's text."""
    return printable("".join(text for text, _ in line))


def length(line: Line) -> int:
    """A line's width in cells."""
    return cell_len(plain(line))


def tint(line: Line, role: str) -> Line:
    """The line with one more role, which wins over those that it has."""
    return [(text, f"{roles} {role}") for text, roles in line]


def clip(line: Line, width: int) -> Line:
    """The line padded or cut to a width. A cut shows."""
    if (spare := width - length(line)) >= 0:
        return [*line, (" " * spare, "")]
    kept: Line = []
    for text, roles in line:
        text = printable(text)
        if cell_len(text) >= width:
            if len(plain(line).rstrip()) <= len(plain(kept)) + width:  # only padding is lost
                return [*kept, (set_cell_size(text, width), roles)]
            return [*kept, (set_cell_size(text, width - 1) + "…", roles)] if width > 0 else kept
        kept.append((text, roles))
        width -= cell_len(text)
    return kept


def cell(text: object, width: int, role: str = "", right: bool = False) -> tuple[str, str]:
    """One column of a row, and the space after it. Text that is too long is cut, but a number never is."""
    shown = shorten_device(printable(text), width)
    spare = width - cell_len(shown)
    if right:
        return " " * spare + shown + " ", role
    return (shown + " " * spare if spare >= 0 else set_cell_size(shown, max(0, width - 1)) + "…") + " ", role


def clip_left(text: str, width: int) -> str:
    """The end of a path that is too long."""
    return text if len(text) <= width else "…" + text[len(text) - width + 1 :]


def shorten_device(name: str, width: int) -> str:
    """A name such as `0000:09:00.0:region0+0x8024[3:0]` in a width. The offset matters most, so the device is cut."""
    if len(name) > width and (offset := _OFFSET.search(name)):
        return clip_left(name, max(width, len(offset[0]) + 1))
    return name


def without_device(detail: str, device: str) -> str:
    """An access's fields without a long name of its device before each run of unnamed bits."""
    return detail.replace(f"{device}+0x", "…+0x") if len(device) > _LONGEST_DEVICE else detail


def lay_on(line: Line, width: int, role: str) -> Line:
    """The line at a width, over a background role."""
    return [(text, f"{role} {roles}") for text, roles in clip(line, width)]


def skip(line: Line, start: int, count: int) -> Line:
    """The line without some characters."""
    kept, at = [], 0
    for text, roles in line:
        text = printable(text)
        kept.append((text[: max(0, start - at)] + text[max(0, start + count - at) :], roles))
        at += len(text)
    return kept


def highlight(line: Line, needle: str) -> Line:
    """The line with what matches a search marked."""
    pattern = re.compile(f"({re.escape(needle)})", re.IGNORECASE)
    return [
        (piece, f"{roles} found" if number % 2 else roles)
        for text, roles in line
        for number, piece in enumerate(pattern.split(text))
    ]


@lru_cache(512)
def to_strip(line: tuple[tuple[str, str], ...], width: int, dark: bool) -> Strip:
    """Draw a line."""
    runs = groupby((span for span in line if span[0]), lambda span: span[1])
    segments = [Segment(printable("".join(text for text, _ in run)), _style(roles, dark)) for roles, run in runs]
    return Strip(Segment.adjust_line_length(segments, width, _style("", dark)), width)
