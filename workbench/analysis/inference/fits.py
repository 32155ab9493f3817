"""Bits that fit a label, and how far their field may reach."""

from __future__ import annotations

from dataclasses import dataclass, field
from fractions import Fraction

import numpy as np

from captures.arrays import Numbers
from workbench.analysis.inference.labels import Label
from workbench.analysis.inference.relations import NAMED, RELATIONS
from workbench.analysis.inference.samples import WordChoice

__all__ = ["Fit"]


@dataclass(eq=False)
class Fit:
    """Bits that hold a label in the samples `rows`, whose words are `words`. `chance` is a logarithm."""

    label: Label
    relation: str
    column: WordChoice
    lsb: int
    width: int
    rows: Numbers
    words: Numbers
    chance: float
    scale: Fraction = Fraction(1)
    bias: int = 0
    is_signed: bool = False
    exception: int | None = None
    """The one sample that contradicts a near miss."""
    is_one_to_one: bool = True
    also: list[Fit] = field(default_factory=list)
    """The fits of the same label to the same bits that this one stands for."""

    @property
    def mask(self) -> int:
        """Its bits in the word."""
        return (1 << self.width) - 1 << self.lsb

    @property
    def raw(self) -> list[int]:
        """What its bits hold in each of its samples."""
        return [(word & self.mask) >> self.lsb for word in self.words.tolist()]

    @property
    def is_flag(self) -> bool:
        """Whether it is one bit for a label that is only ever 0 or 1."""
        return self.relation == "direct" and set(self.label.values) <= {0, 1, None}

    @property
    def merit(self) -> tuple[int, bool, int, int]:
        """Sorts the best supported and simplest first."""
        return -len(self.rows), self.column.ordinal is None, RELATIONS.index(self.relation), self.width

    @property
    def possible(self) -> tuple[int, int]:
        """The lowest bit and width of the widest field that the samples allow."""
        if self.relation in ("fp16", "fp32"):
            return self.lsb, self.width
        ever, always = int(np.bitwise_or.reduce(self.words)), int(np.bitwise_and.reduce(self.words))
        above = ever & ~always if self.relation == NAMED else ever
        below = above if self.relation == NAMED else ~always if self.bias else ever
        finer = self.lsb if self.relation == NAMED else (self.scale.numerator & -self.scale.numerator).bit_length() - 1
        low, high = self.lsb, self.lsb + self.width
        while low > max(0, self.lsb - finer) and not below >> low - 1 & 1:
            low -= 1
        while high < min(64, 8 * self.column.word.size) and not above >> high & 1 and not self.is_signed:
            high += 1
        return low, high - low

    def overlaps(self, other: Fit) -> bool:
        """Whether both claim a bit of the same word."""
        return self.column.word == other.column.word and bool(self.mask & other.mask)
