"""From a capture to its messages."""

import numpy as np

from captures.arrays import to_arrow
from captures.store import Capture
from decoders.messages.finding import Finder
from decoders.messages.found import Found
from decoders.messages.message_set import MessageSet
from decoders.mmio.accesses import Locator
from register_db.model.definitions import plain_region

__all__ = ["read_messages"]

_LINE_REACH = 8
"""How many events may lie between a mailbox's last access and the line that a tracer prints about it."""


def read_messages(capture: Capture, locate: Locator) -> MessageSet:
    """The messages of the queues in the locator's database, and the snapshots that are named after a structure."""
    finder = Finder(capture, locate)
    finder.run()
    recorded = (_without_repeats(lines, finder.found) for lines in finder.recorded)
    found = [*finder.found, *(some for some in recorded if len(some.seq))]
    return MessageSet(locate.address_map.db, locate.address_map.chip, len(capture), found, finder.done, finder.notices)


def _without_repeats(lines: Found, accessed: list[Found]) -> Found:
    """A log may give a message as accesses and as a line. The line then only carries the message of the accesses."""
    is_new = np.ones(len(lines.seq), np.bool_)
    for some in accessed:
        devices = {plain_region(route.device or "") for route in (some.route, lines.route)}
        if some.route[1:] != lines.route[1:] or len(devices) > 1:
            continue
        near = np.searchsorted(lines.seq, [some.seq - 1, some.seq + _LINE_REACH]).T
        pairs = []
        for row in np.flatnonzero(near[:, 0] < near[:, 1]).tolist():
            word = some.data[row].as_py()[:8]
            line = next((at for at in range(*near[row]) if is_new[at] and lines.data[at].as_py()[:8] == word), None)
            if line is not None:
                is_new[line] = False
                pairs.append((lines.seq[line], row))
        seqs, rows = np.array(pairs, np.int64).reshape(-1, 2).T
        some.carriers = np.append(some.carriers[0], seqs), np.append(some.carriers[1], rows)
    if is_new.all():
        return lines
    seq = lines.seq[is_new]
    return Found(lines.route, seq, lines.data.filter(to_arrow(is_new)), (seq, np.arange(len(seq))))
