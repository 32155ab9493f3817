"""How often bits that have nothing to do with a label would fit it as well. Everything is a natural logarithm."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from workbench.analysis.inference.samples import Block

__all__ = ["Rivals", "decided_by", "same_grouping", "same_order", "same_values"]


def same_order(sizes: Sequence[int]) -> float:
    """The chance that a shuffle leaves values with these counts as they were."""
    return sum(math.lgamma(size + 1) for size in sizes) - math.lgamma(sum(sizes) + 1)


def same_grouping(sizes: Sequence[int]) -> float:
    """The chance that a shuffle keeps equal values together, whichever they are."""
    return same_order(sizes) + sum(math.lgamma(count + 1) for count in Counter(sizes).values())


def decided_by(label_sizes: Sequence[int], value_sizes: Sequence[int]) -> float:
    """A bound on the chance that after a shuffle each group of a label still holds only one value of some bits."""
    shares = np.log(np.array(value_sizes) / sum(value_sizes))
    drawn = sum(float(np.logaddexp.reduce(size * shares)) for size in label_sizes)
    # A shuffle is a run of independent draws that happens to give these counts.
    return drawn - (float(shares @ value_sizes) - same_order(value_sizes))


def _commonness(value: int, width: int, is_float: bool) -> float:
    """How often unrelated bits hold a value. Hardware favours values with few bits set, and round floats."""
    if is_float:
        fraction_bits = 10 if width == 16 else 23
        fraction = value % (1 << fraction_bits) | 1 << fraction_bits
        digits = fraction_bits + 1 - (fraction & -fraction).bit_length()
        return 0.25 if value == 0 else 2.0 ** -(3 + digits)
    return max(2.0**-width, 1 / ((width + 1) * math.comb(width, value.bit_count())))


def same_values(values: Iterable[int], width: int, is_float: bool, choices: float = 1) -> float:
    """The chance that bits with as many different values have just these, given some choices for each."""
    chance, left = 0.0, 1.0
    for share in sorted(_commonness(value, width, is_float) for value in values):
        chance += math.log(min(1.0, choices * share / max(left, share)))
        left -= share
    return chance


class Rivals:
    """How many bits were searched, each of which might have fitted by chance."""

    def __init__(self, blocks: Sequence[Block], samples: int) -> None:
        self.samples = samples
        self.bits = max(1, sum(int(np.bitwise_count(block.varying).sum()) for block in blocks))
        patterns: set[bytes] = set()
        self._splits: Counter[int] = Counter()
        for block in (block for block in blocks if not block.has_choices):
            whole = block.present.all(axis=0)
            for bit in range(int(block.varying.max()).bit_length()):
                columns = whole & (block.varying >> np.uint64(bit) & np.uint64(1) != 0)
                bits = (block.values[:, columns, 0] >> np.uint64(bit) & np.uint64(1) != 0).T
                for pattern, ones in zip(np.packbits(bits, axis=1), bits.sum(axis=1).tolist(), strict=True):
                    if pattern.tobytes() not in patterns:
                        patterns.add(pattern.tobytes())
                        self._splits[min(ones, samples - ones)] += 1

    def of_grouping(self, sizes: Sequence[int]) -> float:
        """How many could match groups of these sizes. Two groups are matched only by a bit that splits as they do."""
        if len(sizes) == 2 and sum(sizes) == self.samples:
            return math.log(max(1, self._splits[min(sizes)]))
        return math.log(self.bits)
