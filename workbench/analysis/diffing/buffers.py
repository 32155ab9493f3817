"""Comparing addresses by the buffer that they name."""

import numpy as np

from captures.arrays import Mask, Numbers, factorize
from register_db import Placed

__all__ = ["is_upper_half", "names_another_buffer"]

_LOWEST_BUFFER = 0x1000
"""Smaller values are null pointers, or counts that share an address's register."""


def is_upper_half(placed: Placed) -> bool:
    """Whether an address field holds only the high bits, which many buffers share and so name none."""
    return placed.field.name.endswith("_high")


def names_another_buffer(a: Numbers, b: Numbers) -> Mask:
    """Which of the pairs of addresses, in order of use, go against how the buffers moved from one run to the other.

    Each buffer is matched with the one that it is most often paired with. Two that trade addresses are swapped.
    """
    (codes_a, in_a), (codes_b, in_b) = factorize(a), factorize(b)
    pair_codes, pairs = factorize(codes_a.astype(np.int64) * len(in_b) + codes_b)
    left, right = in_a[pairs // max(1, len(in_b))], in_b[pairs % max(1, len(in_b))]
    uses = np.bincount(pair_codes, minlength=len(pairs))
    moved_to: dict[int, int] = {}
    taken: set[int] = set()
    # Pairs are numbered by first use, so of two that are as common, the earlier wins.
    order = np.lexsort((left != right, -uses))
    for source, target in zip(left[order].tolist(), right[order].tolist(), strict=True):
        could_move = source == target or min(source, target) >= _LOWEST_BUFFER
        if could_move and source not in moved_to and target not in taken:
            moved_to[source] = target
            taken.add(target)
    against = [
        source != target and moved_to.get(target) == source if moved_to.get(source) == target else True
        for source, target in zip(left.tolist(), right.tolist(), strict=True)
    ]
    return np.array(against, np.bool_)[pair_codes]
