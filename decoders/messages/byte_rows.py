"""Many short runs of bytes, end to end."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from captures.arrays import Numbers, to_arrow

__all__ = ["ByteRows", "binary_column", "ramps"]

_HASHED_AT_A_TIME = 1 << 20
_SPLITMIX64_FINALISER = ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1))
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def ramps(counts: Numbers) -> tuple[Numbers, Numbers]:
    """For runs of these lengths laid end to end: each item's run, and its position in that run."""
    run = np.repeat(np.arange(len(counts)), counts)
    return run, np.arange(len(run)) - (np.cumsum(counts) - counts)[run]


def binary_column(flat: Numbers, starts: Numbers, sizes: Numbers) -> pa.Array:
    """Pieces of some bytes, which must be in order and not overlap, as a column."""
    edges = np.empty(2 * len(starts) + 1, np.int64)
    edges[:-1:2], edges[1::2], edges[-1] = starts, starts + sizes, flat.nbytes
    buffers = [None, pa.py_buffer(edges), pa.py_buffer(np.ascontiguousarray(flat))]
    with_gaps = pa.Array.from_buffers(pa.large_binary(), 2 * len(starts), buffers)
    return with_gaps.take(to_arrow(np.arange(0, 2 * len(starts), 2)))


class ByteRows:
    """Columns of bytes as one, in another order, from which a word can be read at any place."""

    def __init__(self, pieces: Sequence[pa.Array], order: Numbers) -> None:
        # Spare bytes at the end, so that a word may start anywhere.
        slack = binary_column(np.zeros(16, np.uint8), np.array([0]), np.array([16]))
        whole = pa.concat_arrays([*pieces, slack])
        if (np.diff(order) < 0).any():
            whole = whole.take(to_arrow(np.append(order, len(order))))
        self.column = whole[: len(order)]
        _, offsets, flat = whole.buffers()
        edges = np.frombuffer(offsets, np.int64, len(order) + 1)
        self.flat, self.starts, self.sizes = np.frombuffer(flat, np.uint8), edges[:-1], np.diff(edges)

    def words(self, rows: Numbers, start: Numbers | int) -> Numbers:
        """Eight bytes of some rows, which run on into the next row where one ends."""
        return np.asarray(_words(self.flat)[self.starts[rows] + start])

    def digests(self, flat: Numbers) -> Numbers:
        """A hash of each row in a copy of `flat` that may have bits cleared. It is 0 for no bytes."""
        sizes = self.sizes
        digests, counts = sizes.astype(np.uint64), (sizes + 7) // 8
        edges = np.flatnonzero(np.diff(np.cumsum(counts) // _HASHED_AT_A_TIME, prepend=-1))
        for first, last in zip(edges.tolist(), [*edges[1:].tolist(), len(sizes)], strict=False):
            row, step = ramps(counts[first:last])
            row += first
            beyond = (8 * np.maximum(8 * step + 8 - sizes[row], 0)).astype(np.uint64)
            mixed = (_words(flat)[self.starts[row] + 8 * step] << beyond) + (step + 1).astype(np.uint64) * _GOLDEN
            for shift, factor in _SPLITMIX64_FINALISER:
                mixed = (mixed ^ mixed >> np.uint64(shift)) * np.uint64(factor)
            np.add.at(digests, row, mixed)
        return digests


def _words(flat: Numbers) -> Numbers:
    return np.ndarray((len(flat) - 7,), "<u8", flat, strides=(1,))
