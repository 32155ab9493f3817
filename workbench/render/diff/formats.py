"""A diff or a matrix in one of the report formats."""

from collections.abc import Callable, Iterable
from pathlib import Path

from workbench.analysis.diffing.comparison import Comparison
from workbench.analysis.diffing.matrix import Matrix
from workbench.render.diff import html as report_html
from workbench.render.diff import json as report_json
from workbench.render.diff import report
from workbench.render.diff import text as report_text

__all__ = ["report_lines"]


def report_lines(
    result: Comparison | Matrix,
    style: str,
    context: int = 2,
    everything: bool = False,
    aside: bool = False,
    paint: Callable[[str, str], str] = lambda text, _: text,
) -> Iterable[str]:
    """The lines of a `text`, `json`, `markdown` or `html` report. `paint` colours the text."""
    limit = None if everything else report.DEFAULT_LIMIT
    if isinstance(result, Comparison):
        if style == "json":
            return report_json.diff_json(result, aside)
        sections, runs = report.diff_sections(result, context, limit, aside), [result.a, result.b]
    else:
        if style == "json":
            return report_json.matrix_json(result)
        sections, runs = report.matrix_sections(result, limit), result.runs
    if style == "html":
        return report_html.html_lines(sections, " against ".join(Path(run.name).name for run in runs))
    return report_text.markdown_lines(sections) if style == "markdown" else report_text.text_lines(sections, paint)
