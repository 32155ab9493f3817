"""The bit patterns that a label would leave under each relation."""

import math
from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import combinations
from typing import NamedTuple

import numpy as np

from captures.arrays import Mask, Numbers
from workbench.analysis.inference.labels import Label

__all__ = ["NAMED", "PRODUCT", "RELATIONS", "Target", "label_targets", "product_targets"]

PRODUCT = "product"
NAMED = "named values"
RELATIONS = ("direct", "less one", "scaled", "log2", "fp16", "fp32", "scaled less one", PRODUCT, NAMED)
"""The simplest first."""

_Number = int | Fraction


class Target(NamedTuple):
    """What some bits must hold in each sample that has the label. The label is `(raw + bias) * scale`."""

    label: Label
    relation: str
    raw: Numbers
    known: Mask
    scale: Fraction = Fraction(1)
    bias: int = 0
    width: int = 0
    """Its bits, where the relation fixes that; otherwise as many as the greatest value needs."""
    any_multiple: bool = False
    """Whether the bits may hold any odd multiple of `raw`."""
    is_signed: bool = False
    is_float: bool = False


def _numbers(label: Label) -> tuple[list[_Number], Mask]:
    known = np.array([value is not None for value in label.values])
    return [value for value in label.values if value is not None and not isinstance(value, str)], known


def _target(label: Label, relation: str, raw: Sequence[int], known: Mask) -> list[Target]:
    if min(raw) < 0 or max(raw) >> 64 or min(raw) == max(raw):
        return []
    spread = np.zeros(len(known), np.uint64)
    spread[known] = np.array(raw, np.uint64)
    return [Target(label, relation, spread, known)]


def _steps(numbers: Sequence[_Number]) -> tuple[list[int], Fraction]:
    """Numbers as whole multiples of their greatest common measure."""
    denominator = math.lcm(*(number.denominator for number in numbers))
    whole = [number.numerator * (denominator // number.denominator) for number in numbers]
    divisor = math.gcd(*whole) or 1
    return [number // divisor for number in whole], Fraction(divisor, denominator)


def _proportional(label: Label, relation: str | None, numbers: Sequence[_Number], known: Mask) -> Iterator[Target]:
    steps, unit = _steps(numbers)
    # The plain value is tried as it is, without its low bits that are always zero.
    odd = unit.numerator // (unit.numerator & -unit.numerator)
    for multiple in dict.fromkeys((odd, 1)):
        scale = unit / multiple
        name = relation or ("direct" if scale == 1 else "scaled")
        for target in _target(label, name, [step * multiple for step in steps], known):
            yield target._replace(scale=scale, any_multiple=multiple == 1 and len(set(steps) - {0}) > 1)


def label_targets(label: Label) -> Iterator[Target]:
    """Every numeric relation that a label's values allow."""
    numbers, known = _numbers(label)
    if len(set(numbers)) < 2:
        return
    steps, unit = _steps(numbers)
    if min(steps) >= 0:
        yield from _proportional(label, None, numbers, known)
    else:
        width = max((step if step >= 0 else ~step).bit_length() for step in steps) + 1
        for target in _target(label, "direct" if unit == 1 else "scaled", [s % (1 << width) for s in steps], known):
            yield target._replace(scale=unit, width=width, is_signed=True)
    if unit.denominator == 1 and min(steps) > 0:
        whole = [int(number) for number in numbers]
        for scale in dict.fromkeys((1, unit.numerator & -unit.numerator, unit.numerator)):
            relation = "less one" if scale == 1 else "scaled less one"
            for target in _target(label, relation, [number // scale - 1 for number in whole], known):
                yield target._replace(scale=Fraction(scale), bias=1)
        if all(number.bit_count() == 1 for number in whole):
            yield from _target(label, "log2", [number.bit_length() - 1 for number in whole], known)
    for width in (16, 32):
        if max(max(numbers), -min(numbers)) <= float(np.finfo(f"f{width // 8}").max):
            patterns = np.array([float(number) for number in numbers], f"f{width // 8}").view(f"u{width // 8}")
            for target in _target(label, f"fp{width}", patterns.tolist(), known):
                yield target._replace(width=width, is_float=True)


def product_targets(labels: Sequence[Label]) -> Iterator[Target]:
    """The product of each pair of numeric labels, where both vary."""
    for first, second in combinations(labels, 2):
        pairs = [
            (a, b) if isinstance(a, _Number) and isinstance(b, _Number) else None
            for a, b in zip(first.values, second.values, strict=True)
        ]
        if all(len(set(side)) > 1 for side in zip(*filter(None, pairs), strict=True)) and any(pairs):
            names = first.name, second.name
            label = Label("*".join(names), [None if pair is None else pair[0] * pair[1] for pair in pairs], None, names)
            yield from _proportional(label, PRODUCT, *_numbers(label))
