"""Two runs' steps side by side. A step is an event, a message, or the final read of a wait."""

from __future__ import annotations

from dataclasses import dataclass, fields

import numpy as np

from captures.arrays import Mask, Numbers

__all__ = ["Steps"]


@dataclass
class Steps:
    """Two runs' steps in the order in which they are shown. A `seq` of -1 means that the run lacks the step."""

    seq_a: Numbers
    seq_b: Numbers
    value_a: Numbers
    value_b: Numbers
    reads_a: Numbers
    reads_b: Numbers
    place: Numbers
    state: Numbers
    rule: Numbers
    """For a step that is set aside, the rule's position in `RULES`."""
    probable: Mask
    """Whether a change is probably noise."""

    def __len__(self) -> int:
        return len(self.state)

    def select(self, rows: Mask) -> Steps:
        """Some of the steps."""
        return Steps(*(getattr(self, column.name)[rows] for column in fields(self)))

    def going_back(self) -> Numbers:
        """The paired steps that B has earlier than the paired step before."""
        paired = (self.seq_a >= 0) & (self.seq_b >= 0)
        in_b = self.seq_b[paired]
        paired[paired.copy()] = np.append(False, in_b[1:] < in_b[:-1])[: len(in_b)]
        return np.flatnonzero(paired)

    @classmethod
    def none(cls) -> Steps:
        """Those of runs without events."""
        numbers = np.zeros(0, np.int32)
        return cls(**{column.name: numbers for column in fields(cls)[:-1]}, probable=np.zeros(0, np.bool_))
