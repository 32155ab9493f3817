"""The comparison of two runs' events, as steps side by side and as rows of changes."""

from collections.abc import Iterator, Sequence

import numpy as np

from captures.arrays import Numbers
from decoders.words import short_name
from register_db import Value
from workbench.analysis.diffing.baseline import Noise
from workbench.analysis.diffing.change import ASIDE, CHANGED, EQUAL, STATE_NAMES, Change, change_of
from workbench.analysis.diffing.options import RULES, Options
from workbench.analysis.diffing.pairing import Pairing
from workbench.analysis.diffing.payloads import Difference
from workbench.analysis.diffing.places import Place, read_sides
from workbench.analysis.diffing.steps import fold_sides, side_by_side
from workbench.core.run import RunData

__all__ = ["EventDiff"]

_RULE_NAMES = tuple(RULES)


class EventDiff:
    """Two runs' events, aligned and judged. A third run is the baseline."""

    def __init__(self, runs: Sequence[RunData], options: Options) -> None:
        sides, self.places, streams = read_sides(runs, options)
        tracks, polling = fold_sides(sides, self.places, streams, "polls" in options.rules)
        noise = Noise()
        if len(tracks) > 2:
            noise = Pairing(tracks[0], tracks.pop(), self.places, streams, polling, noise, options).as_noise(tracks[1])
        pairing = Pairing(tracks[0], tracks[1], self.places, streams, polling, noise, options)
        self.approximate = pairing.approximate
        self.rearranged_registers = [self.places[number] for number in np.flatnonzero(pairing.layout_differs)]
        self.steps, step_a = side_by_side(tracks[0], tracks[1], pairing.partner, pairing.verdicts, streams)
        wanted = np.array([options.wants(place.kind, place.block) for place in self.places], np.bool_)
        if not wanted.all():
            step_a, self.steps = step_a[wanted[self.steps.place]], self.steps.select(wanted[self.steps.place])
        carrying = np.flatnonzero(np.isin(step_a, list(pairing.differences))).tolist() if pairing.differences else []
        self._differences = {row: pairing.differences[int(step_a[row])] for row in carrying}
        state = self.steps.state
        self.changed_steps: Numbers = np.flatnonzero((state != EQUAL) & (state != ASIDE))

    def counts(self) -> Iterator[tuple[str, str, int]]:
        """The block, the change and the number of rows, perhaps in several parts."""
        plain = self.plain_steps(self.changed_steps)
        counts = np.bincount(self.steps.place[plain] * np.int64(len(STATE_NAMES)) + self.steps.state[plain])
        for key in np.flatnonzero(counts).tolist():
            yield self.places[key // len(STATE_NAMES)].block, STATE_NAMES[key % len(STATE_NAMES)], int(counts[key])
        for row in self.carried_rows(aside=False):
            yield row.block, row.change, 1

    def plain_steps(self, steps: Numbers) -> Numbers:
        """Those of some steps that make one row each; the others carry bytes, and make one a field."""
        return steps[~np.isin(steps, list(self._differences))] if self._differences else steps

    def carried_rows(self, aside: bool) -> Iterator[Change]:
        """The rows for fields of commands and snapshots: those set aside, or the others."""
        for step in self._differences:
            yield from (row for row in self.rows_of(step) if bool(row.rule) == aside)

    def aside_steps(self) -> dict[str, Numbers]:
        """The steps that each rule took care of, other than those that carry bytes."""
        steps = self.steps
        aside = self.plain_steps(np.flatnonzero(steps.state == ASIDE))
        found = {rule: aside[steps.rule[aside] == number] for number, rule in enumerate(_RULE_NAMES)}
        found["polls"] = np.union1d(found["polls"], np.flatnonzero((steps.reads_a > 1) | (steps.reads_b > 1)))
        paired = np.flatnonzero((steps.seq_a >= 0) & (steps.seq_b >= 0))
        goes_back = np.flatnonzero(np.diff(steps.seq_b[paired]) < 0)
        found["interleaving"] = paired[goes_back + 1]
        return found

    def step_row(self, step: int) -> Change:
        """A step as one row, whether it differs or not."""
        steps = self.steps
        place = self.places[steps.place[step]]
        target = place.targets.get(0) or place.targets.get(1)
        seq_a, seq_b = (None if seq[step] < 0 else int(seq[step]) for seq in (steps.seq_a, steps.seq_b))
        a = None if seq_a is None else _value(place, int(steps.value_a[step]))
        b = None if seq_b is None else _value(place, int(steps.value_b[step]))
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
        )

    def rows_of(self, step: int) -> list[Change]:
        """A step's differences, those set aside included."""
        state = self.steps.state[step]
        if state == EQUAL:
            return []
        row, place = self.step_row(step), self.places[self.steps.place[step]]
        if step in self._differences:
            return [_carried(row, difference, rule) for difference, rule in self._differences[step]]
        if state == CHANGED and isinstance(row.a, int) and isinstance(row.b, int) and place.targets:
            return [_with_changed_fields(row, place, row.a, row.b)]
        return [row._replace(rule=_RULE_NAMES[self.steps.rule[step]]) if state == ASIDE else row]

    def aside_row(self, step: int, rule: str) -> Change:
        """A step, as listed under a rule that took care of it."""
        reads = f"{self.steps.reads_a[step]:,} reads against {self.steps.reads_b[step]:,}"
        return self.step_row(step)._replace(rule=rule, detail=reads if rule == "polls" else "")


def _value(place: Place, value: int) -> Value:
    return place.label.partition(" ")[2] if place.kind == "mark" else value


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
    a_text, b_text = ("" if v is None else placed.format(v) if placed else f"{v:#x}" for v in (a, b))
    row = row._replace(detail=f"in {row.name}", rule=rule)
    row = row._replace(change=change_of(a, b), name=name, addr=addr, a=a, b=b, a_text=a_text, b_text=b_text)
    if placed:
        row = row._replace(
            space=placed.field.space, lsb=placed.place.lsb, width=placed.place.width, status=placed.place.status
        )
    return row
