"""How a run shows in Jupyter."""

from collections.abc import Iterable, Mapping
from html import escape

import pandas as pd

from captures.errors import InputError
from workbench.core.run import RunData
from workbench.core.text import printable
from workbench.render.overview import headline
from workbench.tables.display import WRAPPER, table_html
from workbench.tables.frames import to_frame

__all__ = ["run_html"]

_SHOWN_TASKS = 10


def _facts_html(title: str, facts: Mapping[str, object], notices: Iterable[str] = ()) -> str:
    """A heading, a list of facts without the empty ones, and warnings."""
    rows = "".join(
        f'<tr><th style="text-align:left">{escape(printable(name))}</th>'
        f'<td style="text-align:left">{escape(printable(fact))}</td></tr>'
        for name, fact in facts.items()
        if fact not in (None, "")
    )
    warnings = "".join(f"<p><em>Notice: {escape(printable(notice))}</em></p>" for notice in notices)
    return WRAPPER.format(f"<p><strong>{escape(printable(title))}</strong></p><table>{rows}</table>{warnings}")


def run_html(run: RunData) -> str:
    """What a run is, with its first tasks and events."""

    try:
        tasks = len(run.task_set)
    except InputError:
        tasks = 0  # the notices say why
    facts = {
        "source": headline(run),
        "labels": ", ".join(f"{key}={value}" for key, value in run.info.labels.items()),
        "events": None if run.is_program else f"{len(run.capture):,}",
        "tasks": f"{tasks:,}" if tasks else None,
        "clock": run.info.clock,
        "database": run.db.revision,
    }
    html = _facts_html(run.name, facts, run.notices)
    if shown := range(min(tasks, _SHOWN_TASKS)):
        html += table_html(pd.DataFrame({"task": shown, "summary": list(map(run.summary, shown))}))
    if not run.is_program and run.capture.group_count:
        first = run.decode_batch(run.capture.read_group(0).slice(0, _SHOWN_TASKS))
        html += table_html(to_frame(first.select(["seq", "kind", "device", "register", "addr", "value", "name"])))
    return html
