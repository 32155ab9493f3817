"""Comparing addresses by the buffer that they name."""

from typing import NamedTuple

import numpy as np

from captures.arrays import Mask, Numbers, factorize
from register_db import Placed

__all__ = ["Uses", "judge_moves"]

_PAGE = 0x1000
"""Smaller values are null pointers, or counts that share an address's register."""
_LARGE_PAGE = 0x4000
_LEAST_MOVE = 64
"""A buffer that is fewer bytes further on is the same memory, pointed at wrongly."""


class Uses(NamedTuple):
    """One field's addresses in pairs of steps."""

    placed: Placed
    when: Numbers
    """Puts the uses of all fields in order."""
    a: Numbers
    b: Numbers
    all_ones: Mask
    """Whether every bit of the field is set in either run."""

    @property
    def is_upper_half(self) -> bool:
        """Whether it holds only the high bits, which many buffers share and so name none."""
        return self.placed.field.name.endswith("_high")


def _alignment(addresses: Numbers) -> int:
    """That of all a run's buffers, up to a page."""
    bits = int(np.bitwise_or.reduce(addresses[addresses >= _PAGE], initial=np.uint64(_PAGE)))
    return bits & -bits


def _fellows_alignment(a: Numbers, b: Numbers) -> int:
    """A few buffers lie on large pages by chance, so all of one run's and most of the other's must."""
    distinct = [factorize(side[side >= _PAGE])[1] for side in (a, b)]
    shares = sorted(float(np.mean(side % _LARGE_PAGE == 0)) if len(side) > 2 else 0 for side in distinct)
    return _LARGE_PAGE if shares[0] > 1 / 2 and shares[1] == 1 else max(map(_alignment, distinct))


def _against_the_matching(a: Numbers, b: Numbers, could_move: Mask, moved_to: dict[int, int]) -> tuple[Mask, Mask]:
    """Which pairs of addresses, in order of use, go against how the buffers moved; and which go round in a ring.

    Each buffer is matched with the one that it is most often paired with. Two that trade addresses are swapped.
    """
    (codes_a, in_a), (codes_b, in_b) = factorize(a), factorize(b)
    pair_codes, pairs = factorize(codes_a.astype(np.int64) * len(in_b) + codes_b)
    left, right = in_a[pairs // max(1, len(in_b))], in_b[pairs % max(1, len(in_b))]
    uses = np.bincount(pair_codes, could_move, len(pairs))
    taken = set(moved_to.values())
    # Pairs are numbered by first use, so of two that are as common, the earlier wins.
    order = np.lexsort((left != right, -uses))[: np.count_nonzero(uses)]
    for source, target in zip(left[order].tolist(), right[order].tolist(), strict=True):
        if source not in moved_to and target not in taken:
            moved_to[source] = target
            taken.add(target)
    rings = dict(moved_to)
    for source in moved_to.keys() - taken:
        while source in rings:
            source = rings.pop(source)
    listed = list(zip(left.tolist(), right.tolist(), strict=True))
    against = np.array([moved_to.get(s) != t or (s != t and moved_to.get(t) == s) for s, t in listed], np.bool_)
    in_ring = np.array([s != t and s in rings for s, t in listed], np.bool_) & ~against
    return against[pair_codes] | ~could_move, in_ring[pair_codes] & could_move


def judge_moves(fields: list[Uses], moved_to: dict[int, int]) -> list[tuple[Mask, Mask]]:
    """For each field: the uses that are no mere move, and those of them that may be one all the same.

    `moved_to` has the moves that are settled already, and gets the new ones.
    """
    if not fields:
        return []
    fellows: dict[str, list[Uses]] = {}
    for uses in fields:
        fellows.setdefault(uses.placed.field.name, []).append(uses)
    alignments = {
        name: _fellows_alignment(np.concatenate([u.a for u in same]), np.concatenate([u.b for u in same]))
        for name, same in fellows.items()
    }
    sizes = [len(uses.when) for uses in fields]
    order = np.argsort(np.concatenate([uses.when for uses in fields]), kind="stable")
    a, b, all_ones = (np.concatenate(c)[order] for c in zip(*((u.a, u.b, u.all_ones) for u in fields), strict=True))
    upper = np.repeat([uses.is_upper_half for uses in fields], sizes)[order]
    alignment = np.repeat(np.array([alignments[uses.placed.field.name] for uses in fields], np.uint64), sizes)[order]
    distance = np.maximum(a, b) - np.minimum(a, b)
    like_buffers = ~all_ones & (np.minimum(a, b) >= _PAGE) & (distance >= _LEAST_MOVE)
    aligned = distance % alignment == 0
    wrong, unsure = np.zeros(len(a), np.bool_), np.zeros(len(a), np.bool_)
    could_move = (a == b) | (like_buffers & aligned)
    wrong[~upper], unsure[~upper] = _against_the_matching(a[~upper], b[~upper], could_move[~upper], moved_to)
    unsure |= ~upper & like_buffers & ~aligned & (distance % np.uint64(_LEAST_MOVE) == 0) & (distance >= _PAGE)
    moved = np.pad(~upper & (a != b), 1)
    unsure |= upper & (a != b) & ~all_ones & ~moved[:-2] & ~moved[2:]
    wrong |= unsure | (upper & (a != b) & all_ones)
    back, cuts = np.argsort(order), np.cumsum(sizes)[:-1]
    return list(zip(np.split(wrong[back], cuts), np.split(unsure[back], cuts), strict=True))
