"""A diff as rows: changes with a little context, and everything equal collapsed."""

from bisect import bisect_right
from collections.abc import Callable
from functools import lru_cache
from itertools import accumulate
from operator import add
from typing import NamedTuple

import numpy as np

from captures.arrays import Mask, Numbers
from captures.progress import Progress
from workbench.analysis.diffing.change import ASIDE, CHANGED, EQUAL
from workbench.api.diff import Diff
from workbench.core.text import count_of
from workbench.tui.models.diff_sides import (
    DiffRow,
    PairDetails,
    fold_changes,
    loose_row,
    pair_details,
    pair_row,
    step_rows,
)

__all__ = ["Anchor", "DiffRows"]

_CONTEXT = 2
_TASKS, _EVENTS, _LOOSE = range(3)
_TITLES = ("Tasks", "Events", "Constants and unreadable lines")


class Anchor(NamedTuple):
    """Where a row is, in terms that outlast the opening of a stretch."""

    section: int
    item: int
    below: int


class _Section:
    """Task pairs, steps or loose rows. A shown item takes a row and some below it; a hidden stretch takes one."""

    def __init__(self, state: Numbers, context: int) -> None:
        self.state = state
        self.differs: Mask = (state != EQUAL) & (state != ASIDE)
        self.near = self.differs.copy()
        for distance in range(1, context + 1):
            self.near[distance:] |= self.differs[:-distance]
            self.near[:-distance] |= self.differs[distance:]
        # A stretch of one takes as much room collapsed as open.
        self.near |= np.append(True, self.near)[:-1] & np.append(self.near, True)[1:]
        self.shown = self.near.copy()
        self.below: dict[int, tuple[int, int]] = {}
        """For an item with rows below it: how many, and how many of the first are changes."""
        self.arrange()

    def arrange(self) -> None:
        self.items: Numbers = np.flatnonzero(self.shown | np.append(True, self.shown)[:-1]).astype(np.int32)
        heights, self._stops = np.ones(len(self.items), np.int32), self.differs[self.items].astype(np.int32)
        owners = [item for item in self.below if self.shown[item]]
        at = np.searchsorted(self.items, owners)
        heights[at] += np.array([self.below[item][0] for item in owners], np.int32)
        self._stops[at] = [self.below[item][1] for item in owners]
        self.starts: Numbers = np.append(np.int32(0), np.cumsum(heights, dtype=np.int32))
        first = self.starts[:-1].copy()
        first[at] += 1
        self.firsts: Numbers = first[self._stops > 0]
        self.lasts: Numbers = self.firsts + self._stops[self._stops > 0] - 1

    def __len__(self) -> int:
        return int(self.starts[-1])

    def locate(self, row: int) -> tuple[int, int]:
        at = int(np.searchsorted(self.starts, np.int32(row), "right")) - 1
        return int(self.items[at]), row - int(self.starts[at])

    def stretch(self, item: int) -> slice:
        at = int(np.searchsorted(self.items, np.int32(item), "right"))
        return slice(item, int(self.items[at]) if at < len(self.items) else len(self.state))

    def row_of(self, item: int, below: int) -> int:
        at = max(0, int(np.searchsorted(self.items, np.int32(item), "right")) - 1)
        return min(int(self.starts[at]) + below, int(self.starts[at + 1]) - 1)


class DiffRows:
    """The tasks, the events, then what is in neither. Making it can take long; reading a row doesn't."""

    def __init__(self, diff: Diff, progress: Progress) -> None:
        self.diff = diff
        loose = np.full(len(diff.loose_rows), CHANGED)
        self._sections = _Section(diff.task_pairs.state, 0), _Section(diff.steps.state, _CONTEXT), _Section(loose, 0)
        self._open: set[int] = set()
        self._details: Callable[[int], PairDetails] = lru_cache(64)(lambda pair: pair_details(diff, pair))
        self._steps: Callable[[int], list[DiffRow]] = lru_cache(256)(step_rows(diff))
        tasks, events, _ = self._sections
        changed = np.flatnonzero(tasks.state == CHANGED).tolist()
        for done, pair in enumerate(changed):
            progress(done, len(changed))
            stops = len(fold_changes(diff.task_changes(pair)))
            tasks.below[pair] = stops + 1, stops
        steps = np.flatnonzero(events.state == CHANGED)
        carrying = np.setdiff1d(steps, diff.events.plain_steps(steps)).tolist()
        for done, step in enumerate(carrying):
            progress(done, len(carrying))
            if below := len(self._steps(step)) - 1:
                events.below[step] = below, below
        if len(tasks.state) == 1 and not changed and tasks.state[0] in (EQUAL, ASIDE):
            tasks.below[0] = 1, 0
        self._arrange()

    def _arrange(self) -> None:
        for section in self._sections:
            section.arrange()
        filled = [len(section) > 0 for section in self._sections]
        self._titles = [int(has_rows and sum(filled) > 1) for has_rows in filled]
        self._ends: list[int] = list(accumulate(map(add, self._titles, map(len, self._sections))))
        self._offsets = [end - len(section) for end, section in zip(self._ends, self._sections, strict=True)]
        pairs = list(zip(self._sections, self._offsets, strict=True))
        self._firsts = np.concatenate([section.firsts + offset for section, offset in pairs])
        self._lasts = np.concatenate([section.lasts + offset for section, offset in pairs])

    def __len__(self) -> int:
        return self._ends[-1]

    def anchor_of(self, row: int) -> Anchor:
        """Where a row is. A section's title has -1 for `below`."""
        section = bisect_right(self._ends, row)
        row -= self._offsets[section]
        return Anchor(section, 0, -1) if row < 0 else Anchor(section, *self._sections[section].locate(row))

    def row_of(self, anchor: Anchor) -> int:
        """The row at or near an anchor."""
        section = self._sections[anchor.section]
        return self._offsets[anchor.section] + section.row_of(anchor.item, anchor.below) if len(section) else 0

    def find(self, side: int, kind: str, number: int) -> int:
        """The row of one run's `task` or `event`, or of the nearest before it. Its stretch is opened."""
        pairs, steps = self.diff.task_pairs, self.diff.steps
        numbers = pairs[side] if kind == "task" else (steps.seq_a, steps.seq_b)[side]
        if not len(numbers):
            return 0
        anchor = Anchor(
            _TASKS if kind == "task" else _EVENTS, int(np.where(numbers <= number, numbers, -1).argmax()), 0
        )
        self._sections[anchor.section].shown[max(0, anchor.item - _CONTEXT) : anchor.item + _CONTEXT + 1] = True
        self._arrange()
        return self.row_of(anchor)

    def _pair_rows(self, pair: int) -> list[DiffRow]:
        changes, opener, rest = self._details(pair)
        return [*changes, opener._replace(mark="▾"), *rest] if pair in self._open else [*changes, opener]

    def __getitem__(self, row: int) -> DiffRow:
        number, item, below = self.anchor_of(row)
        section = self._sections[number]
        if below < 0:
            return DiffRow("title", label=_TITLES[number])
        if not section.shown[item]:
            state = section.state[section.stretch(item)]
            aside = int(np.count_nonzero(state == ASIDE))
            label = count_of(len(state) - aside, ("equal task", "equal step")[number])
            return DiffRow("gap", "▸", label=label + f", {aside:,} set aside as noise" * bool(aside))
        if number == _LOOSE:
            return loose_row(self.diff.loose_rows[item])
        if number == _EVENTS:
            return self._steps(item)[below]
        return self._pair_rows(item)[below - 1] if below else pair_row(self.diff, item)

    def toggle(self, row: int) -> bool:
        """Open a collapsed stretch, or open or close the rest of a task's fields; tell whether the row is one."""
        number, item, below = self.anchor_of(row)
        section, shown = self._sections[number], self[row]
        if shown.state == "gap":
            section.shown[section.stretch(item)] = True
        elif shown.state == "rest":
            self._open ^= {item}
            section.below[item] = len(self._pair_rows(item)), len(self._details(item).changes)
        elif number == _TASKS and not below and item not in section.below and shown.a and shown.b:
            section.below[item] = 1, 0
            self._arrange()
            return self.toggle(row + 1)
        else:
            return False
        self._arrange()
        return True

    def toggle_all(self) -> bool:
        """Open all stretches, or collapse them again; tell whether they are open."""
        opens = all(np.array_equal(section.shown, section.near) for section in self._sections)
        for section in self._sections:
            section.shown = section.near | opens
        self._arrange()
        return opens

    def next_change(self, row: int, direction: int, by_run: bool = False) -> int | None:
        """The nearest row after or before one that is a change, or with `by_run` that starts a run of them."""
        firsts, lasts = self._firsts, self._lasts
        if by_run:
            firsts = lasts = firsts[firsts > np.append(-2, lasts)[:-1] + 1]
        if direction > 0:
            at = int(np.searchsorted(lasts, row, "right"))
            return max(row + 1, int(firsts[at])) if at < len(firsts) else None
        at = int(np.searchsorted(firsts, row)) - 1
        return min(row - 1, int(lasts[at])) if at >= 0 else None
