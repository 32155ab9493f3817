"""Make docs/diff.svg, the README's picture of the demo's diff: `python docs/screenshot.py [OUTPUT]`."""

from __future__ import annotations

import asyncio
import os
import sys
import tempfile
from collections.abc import Iterator, Sequence
from html import escape
from pathlib import Path

from rich.cells import cell_len
from textual.strip import Strip

import register_db
from tracers.simulated.demo import record_demo
from workbench.tui.app import WorkbenchApp
from workbench.tui.base.theme import DARK

_COLUMNS, _ROWS = 124, 33
_WIDTH, _HEIGHT, _MARGIN = 8, 17, 10
_FONTS = "ui-monospace,Menlo,Consolas,'DejaVu Sans Mono',monospace"


async def _diff_screen(folder: Path) -> list[Strip]:
    db = register_db.load("@shipped")
    demo = record_demo(db, folder)
    app = WorkbenchApp([demo.older, demo.newer], db=db)
    async with app.run_test(size=(_COLUMNS, _ROWS)) as pilot:
        while not getattr(app.focused, "count", 0) or app.jobs:
            await pilot.pause(0.05)
        await pilot.press("right_square_bracket")
        await pilot.pause(0.2)
        return app.screen._compositor.render_strips()


def _svg(strips: Sequence[Strip]) -> Iterator[str]:
    """Each character is placed by itself, so that columns line up in whichever font the reader has."""
    width, height = _COLUMNS * _WIDTH + 2 * _MARGIN, _ROWS * _HEIGHT + 2 * _MARGIN
    yield f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" shape-rendering="crispEdges"'
    yield f'  font-family="{_FONTS}" font-size="13.3">'
    yield "<title>mmio tui: the diff of the demo's two simulated runs</title>"
    paper = DARK.background
    yield f'<rect width="{width}" height="{height}" rx="8" fill="{paper}"/>'
    texts = []
    for row, strip in enumerate(strips):
        x, y = _MARGIN, _MARGIN + row * _HEIGHT
        for text, style, _ in strip.simplify():
            assert style and style.color and style.bgcolor
            ink, ground = style.color.get_truecolor().hex, style.bgcolor.get_truecolor().hex
            size = cell_len(text) * _WIDTH
            if ground != paper:
                yield f'<rect x="{x}" y="{y}" width="{size}" height="{_HEIGHT}" fill="{ground}"/>'
            if text.strip():
                places = " ".join(str(x + at * _WIDTH) for at, character in enumerate(text) if character != " ")
                look = ' font-weight="bold"' * bool(style.bold) + ' font-style="italic"' * bool(style.italic)
                words = escape(text.replace(" ", ""))
                texts.append(f'<text x="{places}" y="{y + 13}" fill="{ink}"{look}>{words}</text>')
            x += size
    yield from texts
    yield "</svg>"


def main() -> None:
    output = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).with_name("diff.svg")
    os.environ["MMIO_THEME"] = "dark"
    os.environ.pop("NO_COLOR", None)
    with tempfile.TemporaryDirectory() as folder:
        strips = asyncio.run(_diff_screen(Path(folder)))
    output.write_text("\n".join(_svg(strips)) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
