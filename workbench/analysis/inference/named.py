"""The search for bits that give each value of a label a code of its own."""

import math
from collections.abc import Iterator

import numpy as np

from captures.arrays import Numbers
from workbench.analysis.inference.chance import Rivals, decided_by, same_grouping
from workbench.analysis.inference.fits import Fit
from workbench.analysis.inference.labels import Label
from workbench.analysis.inference.relations import NAMED
from workbench.analysis.inference.samples import Block, WordChoice
from workbench.analysis.unknowns.ranking import bit_groups

__all__ = ["named_fits"]

MAX_NAMES = 256
_WIDEST_SPARSE_CODE = 16
_SHARED_CODE_PENALTY = math.log(100)
"""Codes that several names share fit so much more easily that they must do this much better."""


def named_fits(block: Block, label: Label, rivals: Rivals) -> Iterator[Fit]:
    """The bits of a block that the label decides. Only words may share a code."""
    numbers = {value: number for number, value in enumerate(dict.fromkeys(v for v in label.values if v is not None))}
    classes = np.array([-1 if value is None else numbers[value] for value in label.values])
    rows = np.flatnonzero(classes >= 0)
    if block.has_choices or not 1 < len(numbers) <= MAX_NAMES or len(numbers) == len(rows):
        return
    rows = rows[np.argsort(classes[rows], kind="stable")]
    starts = np.flatnonzero(np.diff(classes[rows], prepend=-1))
    values, present = block.values[rows, :, 0], block.present[rows]
    ever = np.bitwise_or.reduceat(np.where(present, values, np.uint64(0)), starts)
    always = np.bitwise_and.reduceat(np.where(present, values, ~np.uint64(0)), starts)
    loose = np.bitwise_or.reduce(ever & ~always)
    decided = np.bitwise_or.reduce(ever) & ~np.bitwise_and.reduce(always) & ~loose
    for at in np.flatnonzero(decided).tolist():
        used = np.sort(rows[present[:, at]])
        given = label, block.columns[at], used, block.values[used, at, 0], classes[used], rivals
        mask, fences = int(decided[at]), int(loose[at])
        fits = [_fit(*given, *bits) for bits in bit_groups(mask, fences)]
        if len(fits) > 1 and not any(fit.is_one_to_one for fit in fits):
            joined = [_fit(*given, *bits) for bits in bit_groups(mask, fences, 64) if bits[1] <= _WIDEST_SPARSE_CODE]
            fits += [fit for fit in joined if fit.is_one_to_one]
        yield from (fit for fit in fits if fit.is_one_to_one or label.is_words)


def _fit(
    label: Label,
    column: WordChoice,
    rows: Numbers,
    words: Numbers,
    classes: Numbers,
    rivals: Rivals,
    lsb: int,
    width: int,
) -> Fit:
    fit = Fit(label, NAMED, column, lsb, width, rows, words, 0)
    names = np.unique(classes, return_counts=True)[1].tolist()
    codes = np.unique(words & np.uint64(fit.mask), return_counts=True)[1].tolist()
    fit.is_one_to_one = len(names) == len(codes)
    if fit.is_one_to_one:
        fit.chance = same_grouping(names) + rivals.of_grouping(names)
    else:
        fit.chance = decided_by(names, codes) + math.log(rivals.bits) + _SHARED_CODE_PENALTY
    return fit
