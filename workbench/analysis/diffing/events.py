"""The comparison of two runs' events, as steps side by side and as rows of changes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from captures.arrays import Numbers
from captures.events import attrs_of
from decoders.words import short_name
from register_db import Value
from workbench.analysis.diffing.change import ASIDE, CHANGED, EQUAL, STATE_NAMES, Change, change_of
from workbench.analysis.diffing.options import RULES
from workbench.analysis.diffing.places import Place, Places
from workbench.analysis.diffing.steps import Steps
from workbench.core.run import RunData

if TYPE_CHECKING:
    from workbench.analysis.diffing.payloads import Difference, Payloads

__all__ = ["EventDiff", "Judged"]

_RULE_NAMES = tuple(RULES)


Judged = list[tuple["Difference", str | None]]
"""The differences between two payloads, each with the rule that sets it aside."""


@dataclass
class EventDiff:
    """Two runs' events, aligned and judged. Without arguments, those of runs that have none."""

    runs: Sequence[RunData] = ()
    places: Places = field(default_factory=lambda: Places([], np.zeros(0, np.int32), np.zeros(0, np.uint64)))
    steps: Steps = field(default_factory=Steps.none)
    payloads: Sequence[Payloads] = ()
    differences: dict[int, Judged] = field(default_factory=dict)
    """For each changed step that carries bytes."""
    background: Sequence[Change] = ()
    """A row for each message that only repeats."""
    rearranged_registers: Sequence[Place] = ()
    approximate: bool = False
    notices: Sequence[str] = ()

    def __post_init__(self) -> None:
        self.changed_steps: Numbers = np.flatnonzero((self.steps.state != EQUAL) & (self.steps.state != ASIDE))
        runs = self.runs
        self._attrs = lru_cache(4)(lambda side, group: runs[side].capture.read_group(group, ["attrs"]))

    def value_of(self, step: int, side: int) -> Value | None:
        """A step's value in one run: a number, or text for a mark, a line or a message."""
        steps, place = self.steps, self.places.shared[int(self.places.codes[self.steps.place[step]])]
        if (steps.seq_a, steps.seq_b)[side][step] < 0:
            return None
        value = int((steps.value_a, steps.value_b)[side][step])
        if place.carrier:
            return self.payloads[side].text(value)
        return place.label.partition(" ")[2] if place.kind == "mark" else place.texts.get(value, value)

    def _spelled(self, side: int, seq: int) -> dict[str, Any]:
        """The fields that an event's line in the log spelled out."""
        capture = self.runs[side].capture
        if capture.is_all_null(group := capture.group_of(seq), "attrs"):
            return {}
        event = self._attrs(side, group).slice(seq - capture.group_starts[group], 1).to_pylist()[0]
        found = [attrs_of(event).get(key) for key in ("fields", "value_names")] if event["attrs"] else []
        return {name: value for each in found if isinstance(each, dict) for name, value in each.items()}

    def counts(self) -> Iterator[tuple[str, str, int]]:
        """The block, the change and the number of rows, perhaps in several parts."""
        plain = self.plain_steps(self.changed_steps)
        codes = self.places.codes[self.steps.place[plain]]
        counts = np.bincount(codes * np.int64(len(STATE_NAMES)) + self.steps.state[plain])
        for key in np.flatnonzero(counts).tolist():
            code, state = divmod(key, len(STATE_NAMES))
            yield self.places.shared[code].block, STATE_NAMES[state], int(counts[key])
        for row in self.carried_rows(aside=False):
            yield row.block, row.change, 1

    def plain_steps(self, steps: Numbers) -> Numbers:
        """Those of some steps that make one row each; the others carry bytes, and make one a field."""
        return steps[~np.isin(steps, list(self.differences))] if self.differences else steps

    def carried_rows(self, aside: bool) -> Iterator[Change]:
        """The rows for fields of messages and snapshots: those set aside, or the others."""
        yield from self.background if aside else ()
        for step in self.differences:
            yield from (row for row in self.rows_of(step) if bool(row.rule) == aside)

    def aside_steps(self) -> dict[str, Numbers]:
        """The steps that each rule took care of, other than those that carry bytes."""
        # First, since it takes the most memory.
        steps, interleaved = self.steps, self.steps.going_back()
        aside = self.plain_steps(np.flatnonzero(steps.state == ASIDE))
        rules = steps.rule[aside]
        found = {rule: aside[rules == number] for number, rule in enumerate(_RULE_NAMES)}
        waits = (steps.reads_a > 1) | (steps.reads_b > 1)
        waits[found["polls"]] = True
        found["polls"] = np.flatnonzero(waits)
        return found | {"interleaving": interleaved}

    def step_row(self, step: int) -> Change:
        """A step as one row, whether it differs or not."""
        steps = self.steps
        place = self.places[int(steps.place[step])]
        target = place.targets.get(0) or place.targets.get(1)
        seq_a, seq_b = (None if seq[step] < 0 else int(seq[step]) for seq in (steps.seq_a, steps.seq_b))
        a, b = self.value_of(step, 0), self.value_of(step, 1)
        return Change(
            change_of(a, b),
            place.label,
            target.space if target else place.device or place.kind,
            target.offset if target else None,
            a,
            b,
            place.kind,
            place.device or None,
            place.block,
            seq_a,
            seq_b,
            lsb=0 if target else None,
            width=8 * place.width or None,
            status=target.status if target else None,
            a_text=_text(place, a),
            b_text=_text(place, b),
            probable_noise=bool(steps.probable[step]) and steps.state[step] not in (EQUAL, ASIDE),
        )

    def rows_of(self, step: int) -> list[Change]:
        """A step's differences, those set aside included."""
        state = self.steps.state[step]
        if state == EQUAL:
            return []
        row, place = self.step_row(step), self.places[self.steps.place[step]]
        if step in self.differences:
            return [_carried(row, difference, rule) for difference, rule in self.differences[step]]
        if state == CHANGED and isinstance(row.a, int) and isinstance(row.b, int) and place.targets:
            if row.a == row.b and self.steps.reads_a[step] != self.steps.reads_b[step] and row.probable_noise:
                return [row._replace(detail="the same value, read another number of times")]
            spelled = (self._spelled(side, seq or 0) for side, seq in enumerate((row.seq_a, row.seq_b)))
            return [_with_spelled_fields(_with_changed_fields(row, place, row.a, row.b), *spelled)]
        return [row._replace(rule=_RULE_NAMES[self.steps.rule[step]]) if state == ASIDE else row]

    def aside_row(self, step: int, rule: str) -> Change:
        """A step, as listed under a rule that took care of it."""
        reads = f"{self.steps.reads_a[step]:,} reads against {self.steps.reads_b[step]:,}"
        return self.step_row(step)._replace(rule=rule, detail=reads if rule == "polls" else "")


def _with_spelled_fields(row: Change, a: dict[str, Any], b: dict[str, Any]) -> Change:
    """Where the database names no changed field, the lines' own names are better than bit numbers."""

    def text(value: object) -> str:
        return f"{value:#x}" if isinstance(value, int) and value > 9 else str(value)

    named = ", ".join(f"{name} {text(a[name])} -> {text(b[name])}" for name in a if name in b and a[name] != b[name])
    if not named or " -> " in row.detail:
        return row
    return row._replace(detail=", ".join(filter(None, (named, row.detail))), detail_text=named)


def _text(place: Place, value: Value | None) -> str:
    if value is None or place.kind in ("irq", "mark"):
        return ""
    return f"{value:#x}" if place.targets else str(value)


def _with_changed_fields(row: Change, place: Place, a: int, b: int) -> Change:
    if a == b:
        return row._replace(detail="the same address, but now another buffer's")
    first, second = place.targets[0].word(a, place.width), place.targets[1].word(b, place.width)
    before = {placed.field.name: placed.format(value) for placed, value in first.values}
    parts = [
        f"{short_name(placed).partition('[')[0]} {was} -> {now}"
        for placed, value in second.values
        if (now := placed.format(value)) != (was := before.get(placed.field.name, now))
        and placed.name != place.targets[1].label
    ]
    flipped = first._replace(value=a ^ b, named=first.named | second.named)
    shown = [f"{bits} {bits.raw(a):#x} -> {bits.raw(b):#x}" for bits in flipped.unknown_ranges()]
    mask = flipped.value & ~flipped.named
    as_mask = [f"{'unknown bits' if before else 'bits'} {mask:#x}"] if mask else []
    return row._replace(detail=", ".join(parts + as_mask), detail_text=", ".join(parts + shown))


def _carried(row: Change, difference: Difference, rule: str | None) -> Change:
    name, addr, a, b, placed = difference
    a_text, b_text = (
        "" if v is None else placed.format(v) if placed else f"{v:#x}" if isinstance(v, int) else str(v) for v in (a, b)
    )
    row = row._replace(detail=f"in {row.name}", rule=rule)
    row = row._replace(change=change_of(a, b), name=name, addr=addr, a=a, b=b, a_text=a_text, b_text=b_text)
    if placed:
        row = row._replace(
            space=placed.field.space, lsb=placed.place.lsb, width=placed.place.width, status=placed.place.status
        )
    return row
