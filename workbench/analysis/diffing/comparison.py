"""The result of comparing two runs."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

from captures.errors import InputError
from register_db.errors import did_you_mean
from register_db.model.definitions import DESCRIPTOR_SPACES
from workbench.analysis.diffing.ane.generations import Moved, Unmatched, layout_changes, unmatched_bits
from workbench.analysis.diffing.ane.tasks import TaskDiff, TaskPairs
from workbench.analysis.diffing.change import Change
from workbench.analysis.diffing.events import EventDiff
from workbench.analysis.diffing.inputs import on_one_chip
from workbench.analysis.diffing.options import ROW_KINDS, RULES, TASK_KIND, Options
from workbench.analysis.diffing.steps import Steps
from workbench.analysis.diffing.unreadable import check_readable, unreadable_rows
from workbench.core.run import RunData

__all__ = ["Comparison"]


class Comparison:
    """What differs between runs `a` and `b`. Its length is the number of changes, so it is false if there are none."""

    def __init__(self, a: RunData, b: RunData, baseline: RunData | None, options: Options) -> None:
        for run in filter(None, (a, b, baseline)):
            check_readable(run)
        self.a, self.b = on_one_chip(a, b), on_one_chip(b, a)
        self.chip_assumed = "A" if self.a is not a else "B" if self.b is not b else None
        """The side, if any, that doesn't tell its chip and is read as the other's."""
        self.baseline = on_one_chip(baseline, self.a) if baseline and "baseline" in options.rules else None
        self.options = options
        if self.a.is_program != self.b.is_program and not options.kinds:
            options = self.options = options.only(TASK_KIND, "constants")  # a program has no events to compare
        runs = [self.a, self.b, *([self.baseline] if self.baseline else [])]
        self._table = None
        if options.where and options.where.strip():
            from workbench.analysis.diffing.selection import parse_where, table_name

            self._table = table_name(parse_where(options.where, runs))
            options = replace(options, has_tasks=self._table == "tasks")
        self.events = EventDiff()
        if not (self.a.is_program and self.b.is_program):
            # This loads Arrow, which two programs do without.
            from workbench.analysis.diffing.event_comparison import compare_events

            self.events = compare_events(runs, options)
            self.a, self.b, *repeats = self.events.runs
            self.baseline = next(iter(repeats), None)
        noisy = TaskDiff(self.a, self.baseline, options).varying_names() if self.baseline else set()
        self.tasks = TaskDiff(self.a, self.b, options, noisy)
        self.loose_rows: list[Change] = [*self.tasks.loose_rows, *unreadable_rows(self.a, self.b, options)]
        """The changes that are in no pair of tasks and no step."""
        self._check_filters()

    def _check_filters(self) -> None:
        """A misspelt filter would say that the runs are the same."""
        places = self.events.places.shared
        devices = {name for place in places for name in Options.spellings(place.device)} | {TASK_KIND}
        blocks = {place.block for place in places} | {*self.a.db.blocks, *DESCRIPTOR_SPACES, *ROW_KINDS}
        for what, given, known in (("device", self.options.devices, devices), ("block", self.options.blocks, blocks)):
            if strays := given - known:
                raise InputError(f"neither run has a {what} {min(strays)!r}{did_you_mean(min(strays), known)}")

    def __len__(self) -> int:
        return sum(counts.total() for counts in self._counts.values())

    @cached_property
    def notices(self) -> list[str]:
        """What was left out or assumed. Every report shows these."""
        runs = [("A", self.a), ("B", self.b), *([("Baseline", self.baseline)] if self.baseline else [])]
        found = [f"{side}: {notice}" for side, run in runs for notice in run.notices]
        if self.chip_assumed:
            found.append(
                f"{self.chip_assumed} doesn't settle its chip, and is read as the other's; --chip gives one for each."
            )
        if self.a.is_program != self.b.is_program:
            found.append("One is a program, so only tasks are compared.")
        if self.is_void:
            found.append("Nothing was compared: the runs are empty, or nothing in them passes the filters.")
        if self.approximate:
            found.append("The runs are so unlike that the alignment is approximate: the count may be too high.")
        if self._table:
            found.append(f"Only the {self._table} that pass the filter are compared: {self.options.where}")
        return [*found, *self.events.notices, *self.tasks.notices]

    @property
    def is_void(self) -> bool:
        """Whether nothing was compared, so that a length of 0 doesn't say that the runs are the same."""
        has_constants = "constants" in self.options.kinds and len(self.a.task_set) and len(self.b.task_set)
        compared = len(self.steps), len(self.events.background), len(self.task_pairs.state), len(self.loose_rows)
        return not has_constants and not any(compared)

    @property
    def approximate(self) -> bool:
        """Whether the runs are so unlike that some rows may be paired badly, and the count be too high."""
        return self.events.approximate or self.tasks.approximate

    @property
    def across_generations(self) -> bool:
        """Whether the runs are of two generations."""
        return (
            bool(self.a.chip.generation and self.b.chip.generation) and self.a.chip.generation != self.b.chip.generation
        )

    @property
    def steps(self) -> Steps:
        """The events side by side, for views."""
        return self.events.steps

    @property
    def task_pairs(self) -> TaskPairs:
        """The tasks side by side, for views."""
        return self.tasks.pairs

    def task_changes(self, pair: int) -> list[Change]:
        """The changes in one row of `task_pairs`."""
        return [row for row in self.tasks.rows_of(pair) if row.rule is None]

    def step_changes(self, step: int) -> list[Change]:
        """The changes in one row of `steps`."""
        return [row for row in self.events.rows_of(step) if row.rule is None]

    def rows(self) -> Iterator[Change]:
        """The changes: those in tasks, those in events, then the loose ones."""
        yield from self.tasks.rows(aside=False)
        for step in self.events.changed_steps:
            yield from self.step_changes(int(step))
        yield from self.loose_rows

    def aside_rows(self) -> Iterator[Change]:
        """What the rules set aside, rule by rule for events."""
        yield from self.tasks.rows(aside=True)
        yield from self.events.carried_rows(aside=True)
        for rule, steps in self.events.aside_steps().items():
            for step in steps:
                yield self.events.aside_row(int(step), rule)

    def first(self) -> Change | None:
        """The first divergence."""
        in_tasks = next(self.tasks.rows(aside=False), None)
        in_events = next((self.step_changes(int(step))[0] for step in self.events.changed_steps), None)
        if in_tasks is None or in_events is None:
            return in_tasks or in_events or next(iter(self.loose_rows), None)
        sides = [
            (t, e)
            for t, e in ((in_tasks.seq_a, in_events.seq_a), (in_tasks.seq_b, in_events.seq_b))
            if None not in (t, e)
        ]
        return in_tasks if sides and (sides[0][0] or 0) <= (sides[0][1] or 0) else in_events

    @cached_property
    def _counts(self) -> dict[str, Counter[str]]:
        found: dict[str, Counter[str]] = {}
        loose = ((row.block, row.change, 1) for row in self.loose_rows)
        for block, change, count in (*self.tasks.counts(), *self.events.counts(), *loose):
            if count:
                found.setdefault(block, Counter())[change] += count
        return dict(
            sorted(found.items(), key=lambda item: (-item[1]["changed"] * self.across_generations, -item[1].total()))
        )

    def counts_by_block(self) -> dict[str, Counter[str]]:
        """How many rows of each block are changed, added and removed; the busiest block first."""
        return self._counts

    def probable_noise_count(self) -> int:
        """How many of the changes in events look like noise, though the runs can't settle that."""
        changed = self.events.changed_steps
        marked = changed[self.steps.probable[changed]]
        carried = sum(row.probable_noise for row in self.events.carried_rows(aside=False))
        return len(self.events.plain_steps(marked)) + carried

    def set_aside_counts(self) -> dict[str, int]:
        """How many rows each rule set aside, for the rules that set any aside."""
        counts = Counter({rule: len(steps) for rule, steps in self.events.aside_steps().items()})
        counts.update(str(row.rule) for row in self.events.carried_rows(aside=True))
        for rule, count in self.tasks.aside_counts():
            counts[rule] += count
        return {rule: counts[rule] for rule in RULES if counts[rule]}

    @cached_property
    def moved(self) -> list[Moved]:
        """The rows of `layout()`."""
        if self.a.chip == self.b.chip:
            return []
        touched: dict[str, tuple[set[int], set[int]]] = {}
        for place in self.events.places.shared:
            for side, target in place.targets.items():
                if side < 2 and target.layout and target.offset is not None:
                    touched.setdefault(target.space, (set(), set()))[side].add(target.offset)
        return list(layout_changes(self.a, self.b, touched))

    @cached_property
    def unmatched_bits(self) -> list[Unmatched]:
        """The rows of `unmatched()`."""
        return list(unmatched_bits(self.a, self.b, self.events.rearranged_registers))
