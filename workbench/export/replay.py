"""A script for m1n1's proxy client that repeats a run's register accesses."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple, TextIO

from captures.errors import InputError
from captures.events import PIECE
from captures.progress import Progress
from workbench.core.run import RunData
from workbench.core.text import count_of
from workbench.tables.selection import Selection

__all__ = ["MAX_REPLAYED", "write_replay"]

MAX_REPLAYED = 1_000_000

_COLUMNS = ("seq", "kind", "cpu", "addr", "width", "value", "register", "name", "flags")

# The first two lines hold none of the user's text, since Python looks there for an encoding.
_HEAD = '''#!/usr/bin/env python3
"""Repeats recorded register accesses through m1n1's proxy. Run it with m1n1's proxyclient folder on PYTHONPATH.

Touching a device that is powered down hangs the machine: power it up first, or replay a span that does.
Memory is not restored: buffers, page tables and tasks must already be where these writes say that they are.
"""
{about}
import sys
import time

from m1n1.setup import p, u

CHIP_IDS = [{chip_ids}]  # where these addresses hold; empty if the capture doesn't say
POLL_SECONDS = 1.0

if CHIP_IDS and u.adt["/chosen"].chip_id not in CHIP_IDS:
    sys.exit("This is not the chip that was recorded. Empty CHIP_IDS to go on regardless.")

p.get_exc_count()  # clears the count, so that an earlier script's fault isn't taken for ours


def access(seq, function, addr, *rest):
    # u.read and u.write raise after a fault. p.read32 and p.write32 would carry on.
    try:
        return function(addr, *rest)
    except Exception:
        print(f"event {{seq}}: the access to {{addr:#x}} failed, so the replay stops here", file=sys.stderr)
        raise


def write(seq, bits, addr, value):
    access(seq, u.write, addr, value, bits)


def read(seq, bits, addr, recorded):
    value = access(seq, u.read, addr, bits)
    if recorded is not None and value != recorded:
        print(f"event {{seq}}: {{addr:#x}} reads {{value:#x}}; the capture has {{recorded:#x}}")


def poll(seq, bits, addr, mask, wanted):
    deadline = time.monotonic() + POLL_SECONDS
    while access(seq, u.read, addr, bits) & mask != wanted:
        if time.monotonic() > deadline:
            sys.exit(f"event {{seq}}: bits {{mask:#x}} of {{addr:#x}} never became {{wanted:#x}}")


'''


class _Event(NamedTuple):
    seq: int
    kind: str
    cpu: int | None
    addr: int | None
    width: int | None
    value: int | None
    register: str | None
    name: str | None
    flags: int | None

    @property
    def is_replayed(self) -> bool:
        return self.kind in ("read", "write") and self.cpu != -1


def _comment(text: Any) -> str:
    return "# " + ascii(str(text))[1:-1]


def write_replay(runs: Sequence[RunData], where: str | None, stream: TextIO, progress: Progress | None) -> int:
    """Write the script, and return how many accesses it stands for."""
    if len(runs) != 1:
        raise InputError("a replay script is of one run; give one file")
    run = runs[0]
    events: list[_Event] = []
    for batch in Selection(runs, "events", _COLUMNS, where).batches(progress):
        if len(events) + len(batch) > MAX_REPLAYED:
            raise InputError(f"a replay holds at most {MAX_REPLAYED:,} events; choose a part with --span", run.name)
        events += map(_Event, *(column.to_pylist() for column in batch.columns))
    accesses = [event for event in events if event.is_replayed]
    if not accesses:
        raise InputError("no register access is among the chosen events, so there is nothing to replay", run.name)
    for event in accesses:
        if fault := _fault(event):
            cause = f"this access can't be replayed: {fault}; leave it out with --span or --where"
            raise InputError(cause, run.name, f"event {event.seq}")
    about = [
        f"From {run.name}: {run.info.source}, chip {run.chip}, events {events[0].seq} to {events[-1].seq}.",
        f"Names are those of database revision {run.db.revision}.",
        *(["SIMULATED: no real device gave these values."] if run.info.simulated else []),
        *([f"Filter: {where}"] if where else []),
        *run.notices,
    ]
    socs = sorted(soc for key in run.chip.keys for soc in run.db.chips.socs_of(key) or [key])
    chip_ids = ", ".join(f"0x{soc[1:]}" for soc in socs if re.fullmatch(r"t[0-9a-f]{4}", soc))
    stream.write(_HEAD.format(about="\n".join(map(_comment, about)), chip_ids=chip_ids))
    stream.writelines(f"{line}\n" for line in _steps(events))
    return len(accesses)


def _fault(event: _Event) -> str | None:
    if event.addr is None:
        return "the capture has no physical address for it"
    if event.width not in (1, 2, 4, 8):
        return "the capture has no width of 1, 2, 4 or 8 bytes for it"
    if event.addr % event.width:
        return "m1n1 refuses an address that isn't aligned to its width"
    return "the capture has no value for it" if event.kind == "write" and event.value is None else None


def _call(function: str, event: _Event, *numbers: int | None, remark: str = "") -> str:
    arguments = ", ".join("None" if number is None else f"{number:#x}" for number in (event.addr, *numbers))
    remark += ", a piece of a wider access" if (event.flags or 0) & PIECE else ""
    return f"{function}({event.seq}, {8 * (event.width or 0)}, {arguments})  {_comment(f'{event.register}{remark}')}"


def _steps(events: Sequence[_Event]) -> Iterator[str]:
    def place_read(event: _Event) -> object:
        return (event.addr, event.width) if event.kind == "read" and event.is_replayed else event.seq

    # An interrupt in the middle of a wait doesn't end it.
    for _, group in groupby((event for event in events if event.kind not in ("irq", "memory")), place_read):
        *before, last = same = list(group)
        waited = {event.value for event in before}
        if len(before) > 1 and len(waited) == 1 and last.value not in waited and None not in (last.value, *waited):
            changed = (before[0].value or 0) ^ (last.value or 0)
            remark = f", after {count_of(len(same), 'read')}"
            yield _call("poll", last, changed, (last.value or 0) & changed, remark=remark)
        elif last.is_replayed:
            yield from (_call(event.kind, event, event.value) for event in same)
        else:
            yield _comment(
                f"{last.seq}: {last.kind} {last.name or last.register or ''}" + " by a device" * (last.cpu == -1)
            )
