"""Editing a program: what differs from the original, what `check` says of that, and saving it."""

import os
import tempfile
from collections.abc import Callable, Sequence
from itertools import count
from pathlib import Path
from typing import ClassVar

from textual.app import ComposeResult

from captures.errors import InputError
from decoders.ane.patching.assignments import split_edit
from decoders.ane.programs import split_stream
from register_db.model.definitions import DESCRIPTOR_SPACES
from workbench.analysis.ane.checks import check_program
from workbench.analysis.ane.patching import TaskEdit, make_patch
from workbench.api.run import Run
from workbench.export.ane.programs import read_back, save_patch
from workbench.render.ane.patches import change_lines, fault_texts
from workbench.tui.base.keys import Keys, key
from workbench.tui.base.shell import Shell
from workbench.tui.base.theme import Line
from workbench.tui.dialogs.list_dialog import Dialog
from workbench.tui.widgets.lists import Notes
from workbench.tui.widgets.prompt import Prompt

__all__ = ["Edits", "EditsDialog"]


class Edits:
    """The edits that have been made to a program and not saved. A later edit of a field replaces an earlier."""

    def __init__(self, changed: Callable[[], object]) -> None:
        self._changed = changed
        self.made: list[TaskEdit] = []
        self.saved: list[TaskEdit] = []

    @staticmethod
    def standing(made: Sequence[TaskEdit]) -> list[TaskEdit]:
        """The last edit of each name in each task."""
        return list({(tuple(edit.tasks), edit.name): edit for edit in made}.values())

    def undo(self) -> str:
        """Take back the last edit, and say which it was."""
        name = self.made.pop().name
        self._changed()
        return f"the edit of {name}"

    def values_in(self, task: int) -> dict[str, object]:
        """What a task's fields and bits were set to, by name."""
        return {edit.name: edit.value for edit in self.made if task in edit.tasks}

    def prompt(self, app: Shell, run: Run, task: int, text: str, then: Callable[[], object]) -> Prompt:
        """Asks for one more edit, which is kept only if it can be made."""
        fields = {name: p for space in DESCRIPTOR_SPACES for name, p in run.db.layout(space, run.chip).fields.items()}

        def complete(typed: str) -> tuple[int, list[str]]:
            name, equals, value = typed.partition("=")
            words = (fields[name].place.values if name in fields else ()) if equals else fields
            return len(name + equals) if equals else 0, [
                word for word in words if word.startswith(value if equals else name)
            ]

        def accept(typed: str) -> Callable[[], object]:
            edit = TaskEdit([task], *split_edit(typed))
            make_patch(run, self.standing([*self.made, edit]))
            self.made.append(edit)
            app.undo_stack.append(self.undo)
            self._changed()
            return then

        return Prompt(f"Set in task {task}", accept, text, "FIELD=VALUE, in natural units    tab completes", complete)


class EditsDialog(Dialog):
    """The edited program against the original. Closing it keeps the edits."""

    DEFAULT_CSS = "EditsDialog Notes { height: 1fr; }"
    BINDINGS: ClassVar[Keys] = [
        key("s", "save", "Save the edited program under a new name", "save"),
        key("u,ctrl+z", "undo", "Take back the last edit", "undo"),
    ]

    def __init__(self, run: Run, edits: Edits) -> None:
        super().__init__(f"Edits to {Path(run.name).name}")
        self._run, self._edits, self._notes = run, edits, Notes()

    def body(self) -> ComposeResult:
        yield self._notes

    def on_mount(self) -> None:
        edits = Edits.standing(self._edits.made)
        heading: Line = [("The original, then the edited program" if edits else "Nothing is edited", "")]
        self.app.start(self, "Checking", lambda _: self._lines(edits), lambda lines: self._notes.show(heading, lines))

    def _lines(self, edits: list[TaskEdit]) -> list[Line]:
        run, patch = self._run, make_patch(self._run, edits)
        with tempfile.TemporaryDirectory(prefix="mmio-edit-") as folder:
            edited = read_back(run, patch, Path(folder, "edited"))
            faults = fault_texts(check_program(edited).faults)
        lines: list[Line] = [[(line, "bold")] for line in change_lines(patch.changes)]
        lines += [[("Each field has that value already.", "")]] * bool(edits and not lines)
        for task in sorted({task for tasks in patch.changes.values() for task in tasks}):
            if run.summary(task) != edited.summary(task):
                lines += [
                    [],
                    [(f"- task {task}  {run.summary(task)}", "removed")],
                    [(f"+ task {task}  {edited.summary(task)}", "added")],
                ]
        lines += [[], *([(notice, "warning")] for notice in patch.notices)]
        return lines + ([[(text, "error")] for text in faults] or [[("The check finds no fault.", "dim")]])

    def action_undo(self) -> None:
        stack = self.app.undo_stack
        if self._edits.made:
            last = max(at for at, undo in enumerate(stack) if undo == self._edits.undo)
            self.app.say(f"Undid {stack.pop(last)()}")
            self.on_mount()

    async def action_save(self) -> None:
        def accept(text: str) -> None:
            path = os.path.expanduser(text.strip())
            if os.path.lexists(path):
                raise InputError("already exists; choose another name", path)
            patched = save_patch(self._run, Edits.standing(self._edits.made), path)
            self._edits.saved = list(self._edits.made)
            self.app.say(f"Wrote {patched.path}")

        original = split_stream(self._run.name)[0]
        names = (original.with_stem(f"{original.stem}-edited{number or ''}") for number in count())
        name = str(next(name for name in names if not os.path.lexists(name)))
        await self.app.push_screen(Prompt("Save as", accept, name, "A name that ends in .ane is for the Linux driver"))
