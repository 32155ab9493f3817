"""What one row of a diff holds on each side."""

from collections.abc import Callable
from typing import NamedTuple

from decoders.words import Word
from register_db import Placed
from workbench.analysis.diffing.change import ASIDE, CHANGED, STATE_NAMES, Change
from workbench.analysis.diffing.options import RULES
from workbench.api.diff import Diff
from workbench.api.run import Run
from workbench.core.text import count_of
from workbench.render.events import describe_event
from workbench.tui.models.ane.tasks import inspect_task
from workbench.tui.models.event_rows import EventRows
from workbench.tui.models.inspected import Entry, Inspected, access_word, inspect_event

__all__ = ["DiffRow", "PairDetails", "Side", "pair_details", "pair_row", "step_rows"]

_MARKS = {"equal": " ", "changed": "~", "added": "+", "removed": "-", "aside": "≈"}


class Side(NamedTuple):
    """One run's half of a row."""

    kind: str
    """`task` or `event`."""
    number: int
    name: str
    value: str = ""
    detail: str = ""
    """A field's place, or an access's fields."""
    verb: str = ""
    role: str = ""
    word: Word | None = None
    mask: int = 0
    placed: Placed | None = None
    is_field: bool = False


class DiffRow(NamedTuple):
    """Two sides, or a `label` across both. `group` names the rows that enter opens below it."""

    state: str
    mark: str = ""
    a: Side | None = None
    b: Side | None = None
    label: str = ""
    group: str = ""


class PairDetails(NamedTuple):
    """The rows below a pair of tasks: its changes, then groups that open."""

    changes: list[DiffRow]
    groups: list[tuple[DiffRow, list[DiffRow]]]


def pair_row(diff: Diff, pair: int) -> DiffRow:
    """Two tasks' summaries."""
    state = STATE_NAMES[diff.task_pairs.state[pair]]
    tasks = int(diff.task_pairs.task_a[pair]), int(diff.task_pairs.task_b[pair])
    a, b = (
        Side("task", task, f"task {task}", detail=run.summary(task)) if task >= 0 else None
        for run, task in zip((diff.a, diff.b), tasks, strict=True)
    )
    return DiffRow(state, _MARKS[state], a, b)


class _Fields:
    """A task's or a message's entries, as sides."""

    def __init__(self, inspected: Inspected) -> None:
        self._inspected = inspected
        self.kind, self.number = inspected.evidence or ("", 0)
        self.by_name = {entry.name: entry for entry in inspected.entries if entry.status}
        self._words = {(word.space, word.addr): word for word in inspected.words}

    def of_entry(self, entry: Entry) -> Side:
        word = None if entry.word is None else self._inspected.words[entry.word]
        name, value = entry.name, "" if entry.is_absent else entry.value
        return Side(self.kind, self.number, name, value, entry.where, "", "", word, entry.mask, entry.placed, True)

    def of_change(self, change: Change, text: str) -> Side:
        if entry := self.by_name.get(change.name):
            return self.of_entry(entry)
        word = self._words.get((change.space, change.addr or 0))
        if change.lsb is None or change.width is None or change.kind != "task":
            return Side(self.kind, self.number, change.name, text, is_field=True)
        mask = (1 << change.width) - 1 << change.lsb
        return Side(self.kind, self.number, change.name, text, word=word, mask=mask, is_field=True)


def _change_row(change: Change, a: _Fields, b: _Fields) -> DiffRow:
    state = "aside" if change.rule else change.change
    return DiffRow(
        state, _MARKS[state], a.of_change(change, change.a_text), b.of_change(change, change.b_text), change.rule or ""
    )


def pair_details(diff: Diff, pair: int) -> PairDetails:
    """Everything about two tasks' fields."""
    a, b = (
        _Fields(inspect_task(run, int(tasks[pair])))
        for run, tasks in zip((diff.a, diff.b), diff.task_pairs, strict=False)
    )
    found = diff.tasks.rows_of(pair)
    rows = [_change_row(change, a, b) for change in found]
    # One generation writes its defaults and another leaves them out, which would bury the real changes.
    lone = [row for row in rows if row.state in ("added", "removed")] if diff.across_generations else []
    lone.sort(key=lambda row: not any(side and side.word and side.word.value & side.mask for side in (row.a, row.b)))
    changes = [row for row in rows if row.state == "changed" or (row.state != "aside" and not lone)]
    differing = {change.name for change in found}
    equal = [
        DiffRow("equal", " ", a.of_entry(entry), b.of_entry(b.by_name[name]))
        for name, entry in a.by_name.items()
        if entry.placed and not entry.is_absent and name in b.by_name and name not in differing
    ]
    aside = [row for row in rows if row.state == "aside"]
    apart = (
        []
        if not diff.across_generations
        else [
            DiffRow(
                "equal",
                "?" if entry.placed is None else " ",
                *((own.of_entry(entry), None) if own is a else (None, own.of_entry(entry))),
            )
            for own, other in ((a, b), (b, a))
            for entry in own.by_name.values()
            if not entry.is_zero and (entry.placed is None or entry.name not in other.by_name)
        ]
    )
    moved = sum(bool(row.a and row.b and row.a.detail != row.b.detail) for row in equal)
    parts = [count_of(len(equal), "equal field") + f" ({moved:,} moved)" * bool(moved)]
    parts += [f"{len(aside):,} set aside"] * bool(aside) + [f"{len(apart):,} with no counterpart"] * bool(apart)
    groups = [(DiffRow("rest", "▸", label=", ".join(parts), group="rest"), [*aside, *apart, *equal])]
    if lone:
        is_set = sum(any(side and side.word and side.word.value & side.mask for side in (row.a, row.b)) for row in lone)
        label = f"{count_of(len(lone), 'field')} that only one side writes, {is_set:,} of them not zero"
        groups.insert(0, (DiffRow("lone", "▸", label=label, group="lone"), lone))
    return PairDetails(changes, groups)


def step_rows(diff: Diff) -> Callable[[int], list[DiffRow]]:
    """Gives a step's row, and below it the changed fields of a message."""
    steps = diff.steps
    events = EventRows(diff.a), EventRows(diff.b)

    def side_of(side: int, run: Run, step: int, seq: int, value: int, reads: int) -> Side:
        place = diff.events.places[steps.place[step]]
        target = place.targets.get(side)
        # An access is all in the step, so that a screen of scattered changes reads no row group.
        event = {"seq": seq, "kind": place.kind, "value": value, "width": place.width or None}
        event = (
            event | dict.fromkeys(("flags", "link", "note", "attrs"))
            if target
            else events[side][seq].event | {"link": None}
        )
        text = describe_event(run, event, target)
        word = target and access_word(target, value, place.width or None)
        detail = f"×{reads:,} {text.detail}" if reads > 1 else text.detail
        placed = target.register if target else None
        return Side("event", seq, text.name, text.value, detail, text.verb, text.kind, word, 0, placed)

    def rows(step: int) -> list[DiffRow]:
        columns = (
            (diff.a, steps.seq_a, steps.value_a, steps.reads_a),
            (diff.b, steps.seq_b, steps.value_b, steps.reads_b),
        )
        a, b = (
            side_of(side, run, step, int(seq[step]), int(value[step]), int(reads[step])) if seq[step] >= 0 else None
            for side, (run, seq, value, reads) in enumerate(columns)
        )
        state = STATE_NAMES[steps.state[step]]
        row = DiffRow(state, _MARKS[state], a, b, list(RULES)[steps.rule[step]] if steps.state[step] == ASIDE else "")
        if not a or not b or a.word or steps.state[step] != CHANGED:
            return [row]
        changes = [change for change in diff.step_changes(step) if change.detail]
        first, second = (
            _Fields(inspect_event(side.run, side[own.number].event, None))
            for side, own in zip(events, (a, b), strict=True)
        )
        return [row, *(_change_row(change, first, second) for change in changes)]

    return rows
