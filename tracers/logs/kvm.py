"""A KVM host's `kvm_mmio` trace event. Rests on include/trace/events/kvm.h."""

import re

from tracers.logs import ftrace
from tracers.logs.fields import END, HEX, Fields, digits, note_of, unreadable

__all__ = ["KvmReader"]

_START = re.compile(r"(?<![A-Za-z0-9_])kvm_mmio:")
# An access that crosses a page comes in pieces of any length.
_BODY = re.compile(
    r"\s*+mmio\s++(?P<asked>unsatisfied-)?(?P<kind>read|write)\s++len\s++(?P<width>[1-9][0-9]?)\s++"
    rf"gpa\s++0x(?P<addr>{HEX})\s++val\s++0x(?P<value>{HEX}){END}"
)


class KvmReader(ftrace.PairReader):
    """An `unsatisfied-read` and the `read` that answers it are one access."""

    name = "kvm_mmio"
    keywords = ("kvm_mmio:", *ftrace.LOSS_KEYWORDS)
    unanswered = "the trace has no answer to their unsatisfied-read"

    def parse(self, line: str) -> Fields | None:
        start = _START.search(line)
        if start is None:
            return ftrace.loss(line)
        match = _BODY.match(line, start.end())
        if match is None:
            return unreadable("it is incomplete or damaged")
        if _START.search(line, start.end()):
            return unreadable("two accesses ran together")
        return ftrace.origin(line, start.start()) | {
            "kind": match["kind"],
            "half": ftrace.BEFORE if match["asked"] else ftrace.AFTER,
            "addr": digits(match, "addr"),
            "width": int(match["width"]),
            "value": None if match["asked"] else digits(match, "value"),
            "note": note_of(line[match.end() :]),
        }
