"""A report as terminal text or as Markdown."""

import re
import textwrap
from collections.abc import Callable, Iterable, Iterator

from workbench.core.text import printable
from workbench.render.columns import aligned
from workbench.render.diff.sections import Section

__all__ = ["markdown_lines", "text_lines"]

_STYLES = {"~": "yellow", "+": "green", "-": "red"}
_WIDTH = 110
_WIDEST_CELL = 48


def text_lines(sections: Iterable[Section], paint: Callable[[str, str], str] = lambda text, _: text) -> Iterator[str]:
    """Aligned columns. `paint` colours a line by a style's name."""
    for number, section in enumerate(sections):
        if number:
            yield ""
        if section.title:
            yield paint(printable(section.title), "bold")
        yield from map(printable, section.lines)
        table = [list(map(printable, cells)) for cells in (section.columns, *(row.cells for row in section.rows))]
        has_changes = any(row.sign for row in section.rows)
        signs = (None, *(row.sign for row in section.rows))
        for sign, line in zip(signs, aligned(table, [False] * len(section.columns), widest=_WIDEST_CELL), strict=False):
            if section.rows and (sign or line):
                style = _STYLES.get(sign or "", "dim" if sign is None or has_changes else "")
                yield paint(f"{sign or ' '} {line}".rstrip(), style)
        for line in section.after:
            yield from textwrap.wrap(
                printable(line), _WIDTH, initial_indent="  ", subsequent_indent="    ", break_on_hyphens=False
            )


def _prose(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|~&#@$!])", r"\\\1", printable(text))


def _code(text: str) -> str:
    """A table cell that renders literally."""
    if not text:
        return ""
    text = printable(text).replace("|", "\\|")
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if "`" in text else f"`{text}`"


def markdown_lines(sections: Iterable[Section]) -> Iterator[str]:
    """GitHub's Markdown, for a bug report."""
    for number, section in enumerate(sections):
        if section.title:
            yield from (f"{'###' if number else '##'} {_prose(section.title)}", "")
        if section.lines:
            yield from (*(f"- {_prose(line)}" for line in section.lines), "")
        if section.rows:
            signed = any(row.sign for row in section.rows)
            columns = [""] * signed + [_prose(column) for column in section.columns]
            yield from (f"| {' | '.join(columns)} |", "|" + "---|" * len(columns))
            for row in section.rows:
                yield f"| {' | '.join(map(_code, [row.sign] * signed + list(row.cells)))} |"
            yield ""
        for line in section.after:
            yield from (_prose(line), "")
