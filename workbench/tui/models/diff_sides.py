"""What one row of a diff holds on each side."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from decoders.words import Word
from register_db import Placed
from workbench.analysis.diffing.change import ASIDE, CHANGED, STATE_NAMES, Change
from workbench.analysis.diffing.options import RULES
from workbench.api.diff import Diff
from workbench.api.run import Run
from workbench.core.text import count_of
from workbench.render.events import describe_event
from workbench.tui.base.theme import without_device
from workbench.tui.models.ane.tasks import inspect_task
from workbench.tui.models.arrays import fold_arrays
from workbench.tui.models.event_rows import EventRows
from workbench.tui.models.inspected import Entry, Inspected, access_word, inspect_event, inspect_message

__all__ = ["DiffRow", "PairDetails", "Side", "fold_changes", "loose_row", "pair_details", "pair_row", "step_rows"]

_MARKS = {"equal": " ", "changed": "~", "added": "+", "removed": "-", "aside": "≈"}


class Side(NamedTuple):
    """One run's half of a row."""

    kind: str
    """`task` or `event`; empty for what is neither, such as constants."""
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
    """Two sides, or a `label` across both."""

    state: str
    mark: str = ""
    a: Side | None = None
    b: Side | None = None
    label: str = ""
    is_probable_noise: bool = False


class PairDetails(NamedTuple):
    """The rows below a pair of tasks: its changes, then a row that opens onto the rest of its fields."""

    changes: list[DiffRow]
    opener: DiffRow
    rest: list[DiffRow]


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
        if change.name.startswith("bytes+") and isinstance(change.a, int) and isinstance(change.b, int):
            word = next((word for word in self._inspected.words if word.addr == change.addr), None)
            return Side(self.kind, self.number, change.name, text, word=word, mask=change.a ^ change.b, is_field=True)
        word = self._words.get((change.space, change.addr or 0))
        if change.lsb is None or change.width is None or change.kind != "task":
            return Side(self.kind, self.number, change.name, text, is_field=True)
        mask = (1 << change.width) - 1 << change.lsb
        return Side(self.kind, self.number, change.name, text, word=word, mask=mask, is_field=True)


def fold_changes(changes: Iterable[Change]) -> list[tuple[str, list[Change]]]:
    """The name and the changes of each row. Elements of an array that changed alike share one."""
    return fold_arrays(changes, lambda change: change.name, lambda change: (change.a_text, change.b_text, change.rule))


def _change_rows(changes: Iterable[Change], a: _Fields, b: _Fields) -> list[DiffRow]:
    rows = []
    for name, (change, *rest) in fold_changes(changes):
        state = "aside" if change.rule else change.change
        sides = a.of_change(change, change.a_text), b.of_change(change, change.b_text)
        one, other = (side._replace(name=name) if rest else side for side in sides)
        rows.append(DiffRow(state, _MARKS[state], one, other, change.rule or "", change.probable_noise))
    return rows


def loose_row(change: Change) -> DiffRow:
    """A change that is in no task and no step: constants, or a line that couldn't be read."""
    a, b = (
        None if value is None else Side("", 0, change.name, text, change.detail_text or change.detail)
        for value, text in ((change.a, change.a_text), (change.b, change.b_text))
    )
    return DiffRow(change.change, _MARKS[change.change], a, b, is_probable_noise=change.probable_noise)


def pair_details(diff: Diff, pair: int) -> PairDetails:
    """Everything about two tasks' fields."""
    a, b = (
        _Fields(inspect_task(run, int(tasks[pair])))
        for run, tasks in zip((diff.a, diff.b), diff.task_pairs, strict=False)
    )
    found = diff.tasks.rows_of(pair)
    rows = _change_rows(found, a, b)
    changes = [row for row in rows if row.state != "aside"]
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
    return PairDetails(changes, DiffRow("rest", "▸", label=", ".join(parts)), [*aside, *apart, *equal])


def step_rows(diff: Diff) -> Callable[[int], list[DiffRow]]:
    """Gives a step's row, and below it the changed fields of a message."""
    steps = diff.steps
    events = EventRows(diff.a), EventRows(diff.b)

    def side_of(side: int, run: Run, step: int, seq: int, value: int, reads: int) -> Side:
        place = diff.events.places[steps.place[step]]
        target = place.targets.get(side)
        if place.kind == "message":
            name = place.label.removeprefix("message ")
            return Side("event", seq, name, "", str(diff.events.value_of(step, side)), "msg", "queue")
        # An access is all in the step, so that a screen of scattered changes reads no row group.
        event = {"seq": seq, "kind": place.kind, "value": value, "width": place.width or None}
        event = (
            event | dict.fromkeys(("flags", "link", "note", "attrs"))
            if target
            else events[side][seq].event | {"link": None}
        )
        text = describe_event(run, event, target)
        word = access_word(target, value, place.width or None) if target else None
        detail = f"×{reads:,} {text.detail}" if reads > 1 else text.detail
        placed = target.register if target else None
        return Side(
            "event",
            seq,
            text.name,
            text.value,
            without_device(detail, text.device),
            text.verb,
            text.kind,
            word,
            0,
            placed,
        )

    def carried_by(side: int, step: int, seq: int) -> Inspected:
        run = events[side].run
        if diff.events.places[steps.place[step]].kind != "message":
            return inspect_event(run, events[side][seq].event, None)
        # One doorbell may send several, and then the change's own words say it best.
        held = run.message_set.rows_at(seq)
        return inspect_message(run.message_set, held[0]) if len(held) == 1 else Inspected(evidence=("event", seq))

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
        row = row._replace(is_probable_noise=bool(steps.probable[step]) and state not in ("equal", "aside"))
        if not a or not b or a.word or steps.state[step] != CHANGED:
            return [row]
        changes = [change for change in diff.step_changes(step) if change.detail]
        first, second = (_Fields(carried_by(side, step, own.number)) for side, own in enumerate((a, b)))
        return [row, *_change_rows(changes, first, second)]

    return rows
