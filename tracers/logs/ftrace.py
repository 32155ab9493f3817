"""What Linux's tracers share: their timestamps, and how they admit to losing events.

Rests on kernel/trace/trace.c.
"""

import re

from tracers.logs.fields import Fields, digits
from tracers.logs.reader import LOST

__all__ = ["CLOCK", "LOSS_KEYWORDS", "loss"]

CLOCK = "the traced kernel's ftrace clock"
LOSS_KEYWORDS = ("entries-in-buffer", "[LOST", "EVENTS DROPPED")

_HEADER = re.compile(r"entries-in-buffer/entries-written:\s*+([0-9]{1,19})/([0-9]{1,19})")
# The second form is trace-cmd's.
_LOST = re.compile(r"CPU:\s*+[0-9]++\s++\[(?:LOST\s++(?:([0-9]++)\s++)?EVENTS|(?:([0-9]++)\s++)?EVENTS\s++DROPPED)\]")


def loss(line: str) -> Fields | None:
    """The fields of a line that tells of lost events."""
    if match := _LOST.search(line):
        return {"kind": LOST, "value": digits(match, 1, 10) or digits(match, 2, 10)}
    if (match := _HEADER.search(line)) and int(match[2]) > int(match[1]):
        return {"kind": LOST, "value": int(match[2]) - int(match[1])}
    return None
