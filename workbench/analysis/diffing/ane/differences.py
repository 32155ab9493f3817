"""Pairs of tasks, and the ways in which tasks and layers differ."""

from typing import NamedTuple

import numpy as np

from captures.arrays import Mask, Numbers
from workbench.analysis.diffing.ane.task_items import Item

__all__ = ["Aspect", "Difference", "TaskPairs"]


class TaskPairs(NamedTuple):
    """Tasks side by side, in A's order. -1 means that the run lacks the task."""

    task_a: Numbers
    task_b: Numbers
    state: Numbers

    @property
    def paired(self) -> Mask:
        """The rows that have a task of each run."""
        return np.asarray((self.task_a >= 0) & (self.task_b >= 0))

    def differing(self, item: Item) -> Mask:
        """The rows in which an item differs."""
        differs = item.a.keys[self.task_a] != item.b.keys[self.task_b]
        if item.speaks_when_absent:
            differs |= item.a.present[self.task_a] != item.b.present[self.task_b]
        return np.asarray(differs & self.paired)

    def both(self, in_a: Mask, in_b: Mask) -> Mask:
        """The rows in which something holds of both tasks."""
        return np.asarray(in_a[self.task_a] & in_b[self.task_b] & self.paired)


class Difference(NamedTuple):
    """An item, the rule that sets it aside if one does, and the rows of `TaskPairs` for which that is so."""

    item: Item
    rule: str | None
    rows: Mask


class Aspect(NamedTuple):
    """One way in which two layers differ, with words for each side."""

    what: str
    a: str
    b: str
    note: str = ""
