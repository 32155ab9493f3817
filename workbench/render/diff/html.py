"""A report as one HTML page that needs no script and loads nothing."""

from collections.abc import Iterable, Iterator
from html import escape

from workbench.analysis.diffing.comparison import Comparison
from workbench.core.text import printable
from workbench.render.diff.report import diff_sections
from workbench.render.diff.sections import Section

__all__ = ["html_fragment", "html_lines"]

_CLASSES = {"~": "changed", "+": "added", "-": "removed"}
_ROWS_IN_A_NOTEBOOK = 40
_STYLE = """<style>
.mmio-diff { font: 14px/1.45 system-ui, sans-serif; }
.mmio-diff h1 { font-size: 1.4em; margin: .4em 0; }
.mmio-diff summary { font-weight: 600; font-size: 1.1em; margin: 1.2em 0 .3em; cursor: pointer; }
.mmio-diff p { margin: .15em 0; overflow-wrap: anywhere; }
.mmio-diff table { border-collapse: collapse; margin: .5em 0; font: 13px/1.4 ui-monospace, monospace; }
.mmio-diff th, .mmio-diff td { padding: .1em .7em; text-align: left; white-space: pre-wrap; }
.mmio-diff th { border-bottom: 1px solid #8886; }
.mmio-diff .changed { background: #d4a72c38; }
.mmio-diff .added { background: #2da44e30; }
.mmio-diff .removed { background: #cf222e2a; }
.mmio-diff .context, .mmio-diff .after { opacity: .7; }
.mmio-diff:has(input:checked) .context { display: none; }
</style>"""


def _text(text: str) -> str:
    return escape(printable(text))


def _body(sections: Iterable[Section]) -> Iterator[str]:
    yield '<div class="mmio-diff">'
    for number, section in enumerate(sections):
        folds = bool(number and section.title)
        if section.title:
            yield (
                f"<details open><summary>{_text(section.title)}</summary>"
                if folds
                else f"<h1>{_text(section.title)}</h1>"
            )
        yield from (f"<p>{_text(line)}</p>" for line in section.lines)
        signed = any(row.sign for row in section.rows)
        if signed and not all(row.sign for row in section.rows):
            yield '<label><input type="checkbox"> Hide the context</label>'
        if section.rows:
            yield (
                "<table><tr>"
                + "".join(f"<th>{_text(cell)}</th>" for cell in [""] * signed + list(section.columns))
                + "</tr>"
            )
            for row in section.rows:
                cells = "".join(f"<td>{_text(cell)}</td>" for cell in [row.sign] * signed + list(row.cells))
                yield f'<tr class="{_CLASSES.get(row.sign, "context")}">{cells}</tr>' if signed else f"<tr>{cells}</tr>"
            yield "</table>"
        yield from (f'<p class="after">{_text(line)}</p>' for line in section.after)
        if folds:
            yield "</details>"
    yield "</div>"


def html_lines(sections: Iterable[Section], title: str) -> Iterator[str]:
    """A whole page."""
    yield '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
    yield '<meta name="viewport" content="width=device-width"><meta name="color-scheme" content="light dark">'
    yield """<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">"""
    yield f'<title>{_text(title)}</title>{_STYLE}</head><body style="margin: 1.5em">'
    yield from _body(sections)
    yield "</body></html>"


def html_fragment(diff: Comparison) -> str:
    """The summary and the first changes, for a notebook."""
    return "\n".join([_STYLE, *_body(diff_sections(diff, context=0, limit=_ROWS_IN_A_NOTEBOOK))])
