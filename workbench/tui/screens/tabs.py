"""The workspace's tabs, and which of them a run has anything for."""

from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from typing import NamedTuple

from captures.errors import InputError
from workbench.api.run import Run
from workbench.tui.base.theme import length
from workbench.tui.views.view import View
from workbench.tui.widgets.bars import Button

__all__ = ["TABS", "empty_tabs", "tab_buttons", "view_class"]

_MOST_EVENTS_CHECKED = 1_000_000
_NO_TASKS = "This run has no tasks"


class Tab(NamedTuple):
    """A view's key, its name in a narrow bar, its module under `views`, and what to say if a run has nothing for it."""

    key: str
    short: str
    module: str
    why_empty: str = ""


TABS = {
    "Events": Tab("1", "Evts", "events"),
    "Tasks": Tab("2", "Tasks", "ane.tasks", _NO_TASKS),
    "Diff": Tab("3", "Diff", "diff"),
    "Matrix": Tab("3", "Mtrx", "matrix"),
    "Unknowns": Tab("4", "Unk", "unknowns"),
    "Dataflow": Tab("5", "Flow", "ane.dataflow", _NO_TASKS),
    "Jobs": Tab("6", "Jobs", "jobs", "No work was submitted to a known queue; `mmio db queue` declares one"),
    "Info": Tab("7", "Info", "info"),
    "Layers": Tab("8", "Lay", "ane.layers", _NO_TASKS),
    "Messages": Tab("9", "Msgs", "messages", "No known queue has messages here; `mmio db queue` declares one"),
    "Survey": Tab("0", "Surv", "survey", "A program has no accesses to survey"),
}


def view_class(title: str) -> type[View]:
    """Each view is imported when it is first shown, so that the first paint pays for one."""
    found: type[View] = getattr(import_module(f"workbench.tui.views.{TABS[title].module}"), f"{title}View")
    return found


def empty_tabs(run: Run) -> set[str]:
    """The tabs that are known to have nothing to show. One that has a fault to show stays. Runs in a thread."""
    from workbench.analysis.jobs import jobs_table

    found: set[str] = set()
    if run.is_program:
        return found
    with suppress(InputError):
        found |= set() if len(run.task_set) else {"Tasks", "Dataflow", "Layers"}
    if len(run.capture) <= _MOST_EVENTS_CHECKED:  # finding messages takes a pass over all accesses
        with suppress(InputError):
            found |= set() if len(run.message_set) else {"Messages"}
            found |= set() if len(jobs_table(run)) else {"Jobs"}
    return found


def tab_buttons(titles: Sequence[str], current: str | None, room: int) -> list[Button]:
    """The tabs in the fullest form that fits. The current one always has its name."""
    for form in (" {key} {title} ", "{key} {title} ", "{key}{title} ", "{key}{short} ", "{key} "):
        buttons = []
        for title in titles:
            key, short, *_ = TABS[title]
            before, _, after = form.format(key=key, title=title, short=short).partition(key)
            line = [(before + key, "key"), (after, "")]
            if title == current:
                line = [(f" {key} {title} " if before else f"{key} {title}", "tab"), (" " * (not before), "")]
            buttons.append(Button(line, key))
        if sum(length(button.line) for button in buttons) <= room:
            break
    return buttons
