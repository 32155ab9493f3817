"""What each register last held at some point of a run."""

from typing import NamedTuple

import numpy as np

from captures.arrays import to_numpy
from captures.progress import Progress
from decoders.mmio.accesses import NAMING_COLUMNS, WRITE, kind_codes
from decoders.mmio.address_map import Target
from workbench.core.run import RunData

__all__ = ["Access", "RegisterState", "register_state"]


class Access(NamedTuple):
    """One read or write."""

    seq: int
    value: int
    width: int | None


class RegisterState(NamedTuple):
    """A register's last read and last write. What the device did to it since is not in a capture."""

    target: Target
    read: Access | None
    write: Access | None

    @property
    def latest(self) -> Access:
        """The later of the two."""
        return max(access for access in (self.read, self.write) if access)


def register_state(run: RunData, seq: int, progress: Progress | None = None) -> list[RegisterState]:
    """Every register that was read or written up to and including an event, by device and offset."""
    capture, end = run.capture, min(seq + 1, len(run.capture))
    states: dict[tuple[str, int, str], RegisterState] = {}
    for group in range(capture.group_of(end - 1) + 1):
        start = capture.group_starts[group]
        if progress:
            progress(start, end)
        batch = capture.read_group(group, [*NAMING_COLUMNS, "value", "width"]).slice(0, end - start)
        codes, targets = run.locate(batch)
        (values, has_value), widths = to_numpy(batch["value"]), to_numpy(batch["width"])[0]
        rows = np.flatnonzero((codes >= 0) & has_value)
        last = np.full(2 * len(targets), -1)
        np.maximum.at(last, 2 * codes[rows] + (kind_codes(batch)[rows] == WRITE), rows)
        for slot in sorted(np.flatnonzero(last >= 0).tolist(), key=last.__getitem__):
            target, row = targets[slot // 2], int(last[slot])
            place = target.device, target.offset or 0, target.label
            access = Access(start + row, int(values[row]), int(widths[row]) or None)
            state = states.get(place) or RegisterState(target, None, None)
            states[place] = state._replace(write=access) if slot % 2 else state._replace(read=access)
    return [states[place] for place in sorted(states)]
