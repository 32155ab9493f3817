"""From a doorbell to its tasks and its interrupt."""

import numpy as np

from captures.arrays import Numbers, to_numpy
from captures.events import KINDS
from captures.progress import Progress
from decoders.mmio.accesses import kind_codes
from workbench.analysis.jobs import jobs_table
from workbench.api.run import Run

__all__ = ["Links"]

_EVENTS_OF_A_JOB = ("submission", "completion", "doorbell", "interrupt")


class Links:
    """A run's jobs, interrupts and marks. Making it reads the whole run."""

    def __init__(self, run: Run, progress: Progress) -> None:
        self.run = run
        capture = run.capture
        found: dict[str, list[Numbers]] = {kind: [np.zeros(0, np.int64)] for kind in ("irq", "mark")}
        for group in range(capture.group_count):
            progress(group, capture.group_count)
            kinds = kind_codes(capture.read_group(group, ["kind"]))
            for kind, seqs in found.items():
                seqs.append(np.flatnonzero(kinds == KINDS.index(kind)) + capture.group_starts[group])
        table = jobs_table(run)
        columns = {name: to_numpy(table[name].combine_chunks()) for name in (*_EVENTS_OF_A_JOB, "first_task")}
        self._jobs = {name: np.where(known, values, -1) for name, (values, known) in columns.items()}
        self._interrupts = np.concatenate(found["irq"])
        doorbells = np.where(self._jobs["doorbell"] >= 0, self._jobs["doorbell"], self._jobs["submission"])
        self._landmarks = np.unique(np.concatenate([doorbells, *found["mark"]]))

    def _of_job(self, column: str, seq: int, link: int | None) -> int | None:
        for event in (seq, link):
            for name in _EVENTS_OF_A_JOB if event is not None else ():
                if len(known := self._jobs[column][(self._jobs[name] == event) & (self._jobs[column] >= 0)]):
                    return int(known[0])
        return None

    def landmark(self, seq: int, hops: int) -> int | None:
        """The mark, or doorbell that submits work, so many after an event or before it; or the last that way."""
        found = self._landmarks[(self._landmarks - seq) * hops > 0]
        return int(found[:hops][-1] if hops > 0 else found[hops:][0]) if len(found) else None

    def interrupt(self, seq: int, link: int | None) -> int | None:
        """The interrupt that announces the end of an event's job."""
        return self._of_job("interrupt", seq, link)

    def next_interrupt(self, seq: int) -> int | None:
        """The first interrupt after an event, whatever it is for."""
        later = self._interrupts[self._interrupts > seq]
        return int(later[0]) if len(later) else None

    def task(self, seq: int, link: int | None) -> int | None:
        """The first task of a snapshot, or of an event's job."""
        held = np.flatnonzero(self.run.run_tasks.snapshot == seq)
        return int(held[0]) if len(held) else self._of_job("first_task", seq, link)
