"""Messages as they are found in a capture, before their layouts are known."""

from dataclasses import dataclass, field
from typing import NamedTuple

import pyarrow as pa

from captures.arrays import Numbers

__all__ = ["Found", "Route"]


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
