"""What the diff and the matrix share: a filter, notices, and noise rules that toggle live."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import ClassVar

from textual.app import ComposeResult

from captures.atomic import atomic_output
from captures.errors import InputError
from captures.progress import Progress
from workbench.analysis.diffing.matrix import Matrix
from workbench.analysis.diffing.options import RULES, Options
from workbench.api.diff import Diff
from workbench.core.text import count_of
from workbench.render.diff.formats import report_lines
from workbench.tui.base.keys import Keys, key
from workbench.tui.base.theme import length
from workbench.tui.dialogs.list_dialog import ListDialog
from workbench.tui.models.opened import Opened
from workbench.tui.views.view import View, complete_names
from workbench.tui.widgets.bars import Bar, Button, TextBar
from workbench.tui.widgets.lists import Notes, RowList
from workbench.where import complete, filter_for

__all__ = ["ComparingView"]

_KEYS = {
    "polls": "P",
    "addresses": "A",
    "volatile": "V",
    "baseline": "B",
    "interleaving": "I",
    "position": "O",
    "defaults": "D",
    "unused": "U",
    "slots": "S",
}
_REPORTS = {".md": "markdown", ".html": "html", ".json": "json", ".txt": "text"}


class RuleBar(Bar):
    """Each rule with its key, whether it is on, and how many rows it set aside."""

    under = ""

    def __init__(self) -> None:
        super().__init__()
        self._rules: Mapping[str, bool] = {}
        self._counts: Mapping[str, int] = {}

    def show(self, rules: Mapping[str, bool], counts: Mapping[str, int]) -> None:
        """Take the rules that apply."""
        self._rules, self._counts = rules, counts
        self.refresh()

    def parts(self) -> tuple[list[Button], list[Button]]:
        # Where room is short, names go: first of the rules that set nothing aside, and never of those that are off.
        for gap, named in (("  ", self._rules), (" ", self._rules), (" ", self._counts), (" ", {})):
            buttons = [Button([(" noise", "dim")])]
            for rule, is_on in self._rules.items():
                count = f" {self._counts[rule]:,}" if self._counts.get(rule) else ""
                name = f" {rule}" if rule in named or not is_on else ""
                mark = (f"{gap}✓", "added") if is_on else (f"{gap}✗", "warning")
                line = [mark, (_KEYS[rule], "key"), (name, "dim" if is_on else "warning"), (count, "")]
                buttons.append(Button(line, _KEYS[rule]))
            if sum(length(button.line) for button in buttons) <= self.size.width:
                break
        return buttons, []


class NoticeBar(Bar):
    """The first notice, and how many there are. Without any it takes no room."""

    DEFAULT_CSS = "NoticeBar { display: none; }"
    under = ""
    notices: Sequence[str] = ()

    def show(self, notices: Sequence[str]) -> None:
        """Take other notices."""
        self.notices, self.display = notices, bool(notices)
        self.refresh()

    def parts(self) -> tuple[list[Button], list[Button]]:
        count = [(" !", "key"), (f" {count_of(len(self.notices), 'notice')} ", "warning bold")]
        return [Button([*count, *((notice, "warning") for notice in self.notices[:1])], "exclamation_mark")], []


class ComparingView(View):
    """A view of all the open runs under the noise rules."""

    BINDINGS: ClassVar[Keys] = [
        key("R", "report", "Read the report, as `mmio diff` prints it", "report"),
        key("exclamation_mark", "notices", "List the notices: what was left out or assumed"),
        *(key(letter, f"rule('{rule}')", f"Noise rule: {RULES[rule]}") for rule, letter in _KEYS.items()),
    ]
    spans_runs = shows_notices = True
    filter_hint = "kind == write, or a block's name"
    formats = tuple(_REPORTS)
    result: Diff | Matrix | None = None
    """The comparison, once it is made."""

    def __init__(self, opened: Opened, number: int) -> None:
        super().__init__(opened, number)
        self.summary, self.rule_bar, self.notice_bar = TextBar(under=""), RuleBar(), NoticeBar()
        self.filter_text = opened.request.where
        self.options = Options.of(where=self.filter_text, same_devices=opened.request.same_devices)
        self.blocks = set(opened.db.blocks)
        """The names that a filter can list, in place of a condition."""

    def compose(self) -> ComposeResult:
        yield from (self.summary, self.rule_bar, self.notice_bar, self.main)

    def apply_filter(self, text: str) -> None:
        blocks = frozenset(text.replace(",", " ").split())
        if blocks <= self.blocks:
            self.options = replace(self.options, blocks=blocks, where=None)
        else:
            filter_for(text, *self.opened.runs)  # so that a mistake shows in the prompt
            self.options = replace(self.options, blocks=frozenset(), where=text)
        self.load()

    def complete(self, text: str) -> tuple[int, Sequence[str]]:
        start, names = complete(text, *self.opened.runs)
        return (start, names) if names else complete_names(text, sorted(self.blocks))

    def export(self, path: Path, progress: Progress) -> None:
        if self.result is None:
            raise InputError("there is no comparison to export yet")
        with atomic_output(path) as scratch, scratch.open("w", encoding="utf-8") as file:
            for number, line in enumerate(report_lines(self.result, _REPORTS[path.suffix.lower()], everything=True)):
                progress(number, None)
                file.write(line + "\n")

    def show_rules(self, counts: Mapping[str, int]) -> None:
        """Bring the bar up to date."""
        has_events = not any(run.is_program for run in self.opened.runs)
        idle = {"baseline"} if self.opened.baseline is None else set()
        idle |= set() if has_events else {"polls", "addresses", "interleaving"}
        generations = {run.chip.generation for run in self.opened.runs} - {None}
        idle |= set() if generations else {"position"}
        if len(generations) < 2:
            idle |= {"defaults", "unused", "slots"}
        self.rule_bar.show({rule: rule in self.options.rules for rule in _KEYS if rule not in idle}, counts)

        self.notice_bar.show(self.result.notices if self.result is not None else ())

    def forget(self) -> None:
        """Drop the last comparison, which no longer answers to the rules and the filter."""
        self.result = None
        self.summary.show([])
        self.show_rules({})

    def show_fault(self, fault: Exception) -> None:
        self.forget()
        super().show_fault(fault)

    def show_cancelled(self) -> None:
        self.forget()
        super().show_cancelled()

    def action_notices(self) -> None:
        notes, lines = Notes(), [[("! ", "warning"), (notice, "")] for notice in self.notice_bar.notices]
        notes.empty = "None."
        self.app.push_screen(ListDialog("Notices", notes, lambda: notes.show([("Left out or assumed", "")], lines)))

    def action_report(self) -> None:
        def done(lines: list[str]) -> None:
            rows = RowList()
            fill = partial(rows.show, lambda: [(lines[0], "")], len(lines) - 1, lambda row: [(lines[row + 1], "")])
            self.app.push_screen(ListDialog("Report", rows, fill))

        if (result := self.result) is not None:
            self.app.start(self, "Writing the report", lambda _: list(report_lines(result, "text")), done)

    def action_rule(self, rule: str) -> None:
        if rule == "baseline" and self.opened.baseline is None:
            self.app.say("There is no baseline; start with --baseline and a repeat of the first run")
            return
        self.options = replace(self.options, rules=self.options.rules ^ {rule})
        self.app.say(f"{'Setting aside' if rule in self.options.rules else 'Comparing'} {RULES[rule]}")
        self.load()
