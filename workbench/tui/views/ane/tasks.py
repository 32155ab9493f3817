"""The tasks of one run."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, ClassVar

import numpy as np
from textual.app import ComposeResult

from captures.arrays import Numbers
from captures.progress import Progress
from workbench.tui.base.keys import Keys, key
from workbench.tui.base.theme import Line, cell
from workbench.tui.models.ane.tasks import inspect_task
from workbench.tui.models.inspected import Inspected
from workbench.tui.models.opened import Opened
from workbench.tui.models.requests import Jump, Promote
from workbench.tui.views.view import View
from workbench.tui.widgets.inspector import Inspector
from workbench.tui.widgets.lists import RowList
from workbench.where import TaskFilter, complete

if TYPE_CHECKING:
    from workbench.tui.dialogs.ane.patching import Edits

__all__ = ["TasksView"]

_DECODING = "Decoding tasks"


class TasksView(View):
    """A line a task, and the task under the cursor in detail."""

    DEFAULT_CSS = """
    TasksView > RowList { height: 2; max-height: 22%; }
    TasksView > Inspector { height: 1fr; }
    """
    BINDINGS: ClassVar[Keys] = [
        key("right_square_bracket", "task(1)", "Next task, from any pane", "task", "[ ]"),
        key("left_square_bracket", "task(-1)", "Previous task, from any pane"),
        key("x", "unknown", "Next unknown bits that are set", "unknown"),
        key("u", "submission", "Go to the event that submitted the task", "doorbell"),
        key("equals_sign", "edit", "Set the chosen field or bits in this task", "edit", "="),
        key("s", "edits", "Show the edits against the original, and save them"),
    ]
    title = "Tasks"
    filter_hint = "common.in_channels > 64"
    formats = (".csv", ".parquet", ".jsonl", ".txt")
    main: RowList

    def __init__(self, opened: Opened, number: int) -> None:
        super().__init__(opened, number)
        self.main, self.inspector = RowList(), Inspector()
        self._shown = self.run
        self._tasks: Numbers = np.zeros(0, np.int64)
        self._where: TaskFilter | None = None
        self._wanted: Jump | None = None
        self._inspected: object = None
        self._edits: Edits | None = None

    def compose(self) -> ComposeResult:
        yield from (self.main, self.inspector)

    @property
    def current(self) -> int | None:
        """The task under the cursor."""
        return int(self._tasks[self.main.cursor]) if self.main.count else None

    def load(self) -> None:
        run, where = self.run, self._where

        def work(_: Progress) -> Numbers:
            return np.flatnonzero(where.mask(run)) if where else np.arange(len(run.task_set))

        def done(tasks: Numbers) -> None:
            row = int(np.searchsorted(tasks, self.current or 0))
            self._shown, self._tasks = run, tasks
            self.main.empty = (
                "No task matches the filter. Press esc to clear it." if where else "This run has no tasks."
            )
            self.main.styles.height = max(1, len(tasks)) + 1
            self.main.show(self._heading, len(tasks), self._line, row)
            if jump := self._wanted:
                self.show(jump)
            elif len(run.task_set) == 1 and self.main.has_focus:
                self.inspector.fields.focus()

        self.main.empty = "Decoding…"
        self.app.start(self, _DECODING, work, done, self.show_fault, self.show_cancelled)

    def grow(self) -> None:
        if (self, _DECODING) not in self.app.jobs:
            self.load()

    def _heading(self) -> Line:
        events = [] if self._shown.is_program else [cell("event", 8, right=True)]
        return [cell("task", 5, right=True), *events, cell("bytes", 6, right=True), (" summary", "")]

    def _line(self, row: int) -> Line:
        run, task = self._shown, int(self._tasks[row])
        submission = int(run.run_tasks.submission[task])
        events = [] if run.is_program else [cell(f"#{submission}" if submission >= 0 else "—", 8, "dim", True)]
        operation, _, rest = run.summary(task).partition("  ")
        note = self.opened.notes[self.number].get(("task", task))
        return [
            cell(task, 5, "dim", True),
            *events,
            cell(run.task_set.sizes[task], 6, "dim", True),
            (f" {operation:<10} ", "name bold"),
            (rest, ""),
            ("" if note is None else f"  ★ {note}", "mark"),
        ]

    def apply_filter(self, text: str) -> None:
        self._where = TaskFilter(text, self.run) if text else None
        self.load()

    def complete(self, text: str) -> tuple[int, Sequence[str]]:
        return complete(text, self.run, table="tasks" if self.run.is_program else None)

    def here(self) -> Jump | None:
        return None if self.current is None else Jump(self.number, "task", self.current)

    async def action_go(self) -> None:
        if self.current is not None:
            await super().action_go()

    def show(self, jump: Jump) -> None:
        self._wanted = jump
        if (self, _DECODING) in self.app.jobs:
            return
        if self._where and jump.number not in self._tasks:
            self.set_filter("")
            self.app.say(f"Task {jump.number:,} was hidden, so the filter is cleared")
            return
        self._wanted = None
        if jump.number not in self._tasks:
            self.app.complain(f"{self.opened.names[self.number]} has no task {jump.number:,}")
            return
        self.main.move(int(np.searchsorted(self._tasks, jump.number)), quietly=True)
        self._inspect()
        if jump.bits:
            self.inspector.select(jump.bits.space, jump.bits.addr, jump.bits.mask)
            self.inspector.fields.focus()

    def promotion(self) -> Promote | None:
        return self.inspector.promotion(self.number)

    def _inspect(self) -> None:
        run, task = self._shown, self.current
        edited = self._edits.values_in(task) if self._edits and task is not None else {}
        if self._inspected != (run, task, edited):
            self._inspected = run, task, edited
            inspected = Inspected() if task is None else inspect_task(run, task)
            entries = [
                entry._replace(value=f"{entry.value} ✎ {edited[entry.name]}", is_zero=False)
                if entry.name in edited
                else entry
                for entry in inspected.entries
            ]
            self.inspector.show(run.db, inspected._replace(entries=entries))

    def on_line_list_moved(self) -> None:
        self._inspect()

    def on_line_list_chosen(self) -> None:
        self.inspector.fields.focus()

    def action_task(self, direction: int) -> None:
        self.main.action_step(direction)

    def action_unknown(self) -> None:
        if not self.inspector.next_unknown():
            self.app.say("Every bit that this task sets has a name")

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action in ("edit", "edits"):
            return self.run.program is not None
        return not self.run.is_program if action == "submission" else super().check_action(action, parameters)

    def _own_edits(self) -> Edits:
        from workbench.tui.dialogs.ane.patching import Edits

        if self._edits is None:
            edits = self._edits = Edits(self._inspect)
            self.app.unsaved[self] = lambda: edits.made not in ([], edits.saved)
        return self._edits

    async def action_edit(self) -> None:
        if (task := self.current) is None:
            return
        entry, bits = self.inspector.fields.entry, self.inspector.bits.chosen
        placed = entry.placed if entry and entry.placed and (not bits or bits.mask == entry.mask) else None
        text = f"{placed.name}=" if placed else f"{bits}=" if bits else ""
        await self.app.push_screen(self._own_edits().prompt(self.app, self.run, task, text, self.action_edits))

    def action_edits(self) -> None:
        from workbench.tui.dialogs.ane.patching import EditsDialog

        self.app.push_screen(EditsDialog(self.run, self._own_edits()))

    def action_submission(self) -> None:
        if (task := self.current) is not None:
            _, snapshot, submission, _ = self._shown.run_tasks
            self.post_message(
                Jump(self.number, "event", int(submission[task] if submission[task] >= 0 else snapshot[task]))
            )
