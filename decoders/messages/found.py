"""Messages as they are found in a capture, before their layouts are known."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from captures.arrays import Numbers, to_arrow

__all__ = ["Found", "Route", "binary_column", "binary_parts", "ramps"]


class Route(NamedTuple):
    """Where some messages travel. A snapshot of a structure has no queue and no direction."""

    device: str | None
    queue: str | None
    direction: str | None
    space: str


@dataclass
class Found:
    """Some messages of one route, in order."""

    route: Route
    seq: Numbers
    data: pa.Array
    carriers: tuple[Numbers, Numbers]
    """The `seq` of the events that carry them, and for each the row that it carries."""
    missing: pa.Array | None = None
    """Like `data`, with 0xff for each byte that no access gave. It is empty for a message that lacks none."""
    numbers: dict[str, Numbers] = field(default_factory=dict)
    """Any of `answers` (the seq of an event of the request), `origin`, `ring` and `index`."""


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


def binary_parts(column: pa.Array) -> tuple[Numbers, Numbers]:
    """The bytes of such a column, and the edges of its rows among them."""
    _, edges, flat = column.buffers()
    return np.frombuffer(flat or b"", np.uint8), np.frombuffer(edges, np.int64, len(column) + 1, 8 * column.offset)
