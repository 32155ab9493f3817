"""What the diff and the matrix share: noise rules that toggle live."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import ClassVar

from captures.atomic import atomic_output
from captures.errors import InputError
from captures.progress import Progress
from workbench.analysis.diffing.matrix import Matrix
from workbench.analysis.diffing.options import RULES, Options
from workbench.api.diff import Diff
from workbench.render.diff.formats import report_lines
from workbench.tui.base.keys import Keys, key
from workbench.tui.models.opened import Opened
from workbench.tui.views.view import View
from workbench.tui.widgets.bars import Bar, Button, TextBar

__all__ = ["ComparingView", "RuleBar"]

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
        buttons = [Button([(" noise", "dim")])]
        for rule, is_on in self._rules.items():
            before, _, after = rule.partition(_KEYS[rule].lower())
            count = f" {self._counts[rule]:,}" if self._counts.get(rule) else ""
            role = "dim" if is_on else "warning"
            line = [(" ✓" if is_on else " ✗", "added" if is_on else "warning"), (before, role), (_KEYS[rule], "key")]
            buttons.append(
                Button([*line, (after, role), (count, ""), (" " * (self.size.width >= 100), "")], _KEYS[rule])
            )
        return buttons, []


class ComparingView(View):
    """A view of all the open runs under the noise rules."""

    BINDINGS: ClassVar[Keys] = [
        key(letter, f"rule('{rule}')", f"Noise rule: {RULES[rule]}") for rule, letter in _KEYS.items()
    ]
    spans_runs = True
    formats = tuple(_REPORTS)

    def __init__(self, opened: Opened, number: int) -> None:
        super().__init__(opened, number)
        self.summary, self.rule_bar = TextBar(under=""), RuleBar()
        self.options = Options()

    @property
    def result(self) -> Diff | Matrix | None:
        """The comparison, once it is made."""
        raise NotImplementedError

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
        if len({run.chip.generation for run in self.opened.runs} - {None}) < 2:
            idle |= {"defaults", "unused", "slots"}
        self.rule_bar.show({rule: rule in self.options.rules for rule in _KEYS if rule not in idle}, counts)

    def show_cancelled(self) -> None:
        self.summary.show([])
        super().show_cancelled()

    def action_rule(self, rule: str) -> None:
        if rule == "baseline" and self.opened.baseline is None:
            self.app.say("There is no baseline; start with --baseline and a repeat of the first run")
            return
        self.options = replace(self.options, rules=self.options.rules ^ {rule})
        self.app.say(f"{'Setting aside' if rule in self.options.rules else 'Comparing'} {RULES[rule]}")
        self.load()
