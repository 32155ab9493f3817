"""The search for bits that hold a number: guess from one sample, then test the guesses on the rest."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from captures.arrays import Mask, Numbers
from workbench.analysis.inference.chance import Rivals, same_grouping, same_order, same_values
from workbench.analysis.inference.fits import Fit
from workbench.analysis.inference.relations import PRODUCT, Target
from workbench.analysis.inference.samples import Block

__all__ = ["numeric_fits"]

_MULTIPLE_BITS = 20
_NEAR_MISS_SAMPLES = 8
_CELLS_AT_ONCE = 1_000_000
_ONE = np.uint64(1)


class _Guesses(NamedTuple):
    """Places that might hold `multiple` times a target."""

    column: Numbers
    lsb: Numbers
    width: Numbers
    multiple: Numbers

    def where(self, keep: Mask) -> _Guesses:
        return _Guesses(*(part[keep] for part in self))


def _masks(widths: Numbers) -> Numbers:
    return np.asarray(~np.uint64(0) >> (64 - widths).astype(np.uint64))


def _bit_lengths(values: Numbers) -> Numbers:
    for shift in (1, 2, 4, 8, 16, 32):
        values = values | values >> np.uint64(shift)
    return np.asarray(np.bitwise_count(values), np.int64)


def _guesses(block: Block, target: Target, usable: Mask) -> _Guesses:
    """The places that fit the sample with the greatest value, which also shows how wide the field must be."""
    raw = target.raw[:, None]
    probes = np.where(usable, raw, np.uint64(0)).argmax(axis=0)
    greatest = target.raw[probes]
    columns = np.flatnonzero((usable & (raw != greatest)).any(axis=0) & usable[probes, np.arange(len(probes))])
    words, greatest, sizes = block.values[probes[columns], columns], greatest[columns], block.sizes[columns]
    widths = np.full(len(columns), target.width) if target.width else _bit_lengths(greatest)
    shifts = np.arange(block.sizes.max(), dtype=np.uint64)
    windows = words[:, :, None] >> shifts & _masks(np.minimum(widths, 64))[:, None, None]
    at, lsb = np.nonzero((windows == greatest[:, None, None]).any(axis=1))
    parts = [(at, lsb, widths[at], np.ones(len(at), np.uint64))]
    if target.any_multiple and not block.has_choices:
        # An odd multiple ends in as many zeros as the value, and starts and ends with a set bit otherwise.
        is_set = words >> shifts & _ONE != 0
        at, low = np.nonzero(is_set)
        lsb = low - (_bit_lengths(greatest & ~greatest + _ONE) - 1)[at]
        at, lsb = at[lsb >= 0], lsb[lsb >= 0]
        extra = np.arange(len(shifts)) + 1 - (lsb + widths[at])[:, None]
        pair, high = np.nonzero(is_set[at] & (extra > 0) & (extra <= _MULTIPLE_BITS))
        at, lsb, width = at[pair], lsb[pair], high + 1 - lsb[pair]
        multiple, rest = np.divmod(words[at, 0] >> lsb.astype(np.uint64) & _masks(width), greatest[at])
        parts.append((at[rest == 0], lsb[rest == 0], width[rest == 0], multiple[rest == 0]))
    at, lsb, width, multiple = map(np.concatenate, zip(*parts, strict=True))
    return _Guesses(columns[at], lsb, width, multiple).where(lsb + width <= sizes[at])


def _matches(block: Block, target: Target, guesses: _Guesses, rows: Numbers) -> Mask:
    """Whether each sample, guess and choice agree."""
    words = block.values[rows[:, None], guesses.column]
    held = words >> guesses.lsb.astype(np.uint64)[:, None] & _masks(guesses.width)[:, None]
    if target.is_float:
        held[held == 1 << target.width - 1] = 0  # a label can't tell minus zero from zero
    return np.asarray(held == (target.raw[rows, None] * guesses.multiple)[:, :, None])


def _survivors(block: Block, target: Target, guesses: _Guesses, usable: Mask) -> _Guesses:
    rows = np.flatnonzero(target.known)
    # Different values first: they rule out the most.
    firsts = rows[np.unique(target.raw[rows], return_index=True)[1]]
    rows = np.concatenate([firsts, np.setdiff1d(rows, firsts)])
    spare = (usable.sum(axis=0) >= _NEAR_MISS_SAMPLES).astype(np.int64)[guesses.column]
    step = 3
    while len(rows) and len(spare):
        step = max(1, min(step, _CELLS_AT_ONCE // (len(spare) * block.values.shape[2])))
        now, rows, step = rows[:step], rows[step:], 4 * step
        wrong = ~_matches(block, target, guesses, now).any(axis=2) & usable[now[:, None], guesses.column]
        spare = spare - wrong.sum(axis=0)
        guesses, spare = guesses.where(spare >= 0), spare[spare >= 0]
    return guesses


@lru_cache(maxsize=256)
def _evidence(raw: bytes, width: int, is_float: bool, choices: float) -> tuple[list[int], float]:
    values, sizes = np.unique(np.frombuffer(raw, np.uint64), return_counts=True)
    return sizes.tolist(), same_values(values.tolist(), width, is_float, choices)


def _chance(block: Block, target: Target, fit: Fit, multiple: int, column: int, rivals: Rivals, tried: int) -> float:
    """The lesser of two figures: for the label's order among the samples, and for its very values."""
    choices = 1.0
    if block.has_choices:
        held = np.sort(block.values[fit.rows, column] & np.uint64(fit.mask), axis=1)
        choices = float((np.diff(held, axis=1) != 0).sum(axis=1).mean()) + 1
    raw = (target.raw[fit.rows] * np.uint64(multiple)).tobytes()
    sizes, values = _evidence(raw, fit.width, target.is_float, choices)
    if len(sizes) < 2:
        return math.inf
    values += math.log(rivals.bits * tried * multiple**2)
    if block.has_choices:
        return values
    # With two values, all the relations of one label are the same test.
    tests = 1 if len(sizes) == 2 and target.relation != PRODUCT else tried
    order = same_grouping(sizes) if len(sizes) == 2 else same_order(sizes)
    return min(order + rivals.of_grouping(sizes) + math.log(tests), same_grouping(sizes) + values)


def numeric_fits(block: Block, target: Target, rivals: Rivals, tried: int) -> Iterator[Fit]:
    """The bits of a block that hold a target in every sample that writes them, or in all but one."""
    usable = block.present & target.known[:, None]
    guesses = _survivors(block, target, _guesses(block, target, usable), usable)
    for at, (column, lsb, width, multiple) in enumerate(zip(*(part.tolist() for part in guesses), strict=True)):
        rows = np.flatnonzero(usable[:, column])
        matches = _matches(block, target, _Guesses(*(part[at : at + 1] for part in guesses)), rows)[:, 0]
        agrees = matches.any(axis=1)
        words = block.values[rows, column, matches.argmax(axis=1)][agrees]
        scale = target.scale / multiple
        relation = "scaled" if target.relation == "direct" and scale != 1 else target.relation
        fit = Fit(target.label, relation, block.columns[column], lsb, width, rows[agrees], words, 0, scale, target.bias)
        fit.chance = _chance(block, target, fit, multiple, column, rivals, tried)
        if not agrees.all():
            fit.exception, fit.chance = int(rows[~agrees][0]), fit.chance + math.log(len(rows) * rivals.bits)
        fit.is_signed = target.is_signed
        while fit.is_signed and lsb + fit.width < block.sizes[column]:
            if ((words ^ words >> _ONE) >> np.uint64(lsb + fit.width - 1) & _ONE).any():
                break
            fit.width += 1
        yield fit
