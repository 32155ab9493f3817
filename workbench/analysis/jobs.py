"""Jobs: each submission of work, with its doorbell, its completion and the time between them."""

import numpy as np
import pyarrow as pa

from captures.arrays import Mask, Numbers, coded_text, text_codes, to_arrow, to_numpy
from captures.errors import InputError
from captures.events import KINDS, attrs_of
from captures.schema import SCHEMA
from captures.store import Capture
from decoders.mmio.accesses import kind_codes
from workbench.core.run import RunData

__all__ = ["jobs_table"]

_COLUMNS = ("seq", "time_ns", "kind", "device", "name", "queue", "link", "attrs")
_IRQ, _QUEUE = KINDS.index("irq"), KINDS.index("queue")


def _queue_events(capture: Capture) -> pa.RecordBatch:
    """A capture's queue events and interrupts."""
    found = []
    for group in range(capture.group_count):
        bounds = capture.bounds(group, "kind")
        if bounds is None or bounds[0] <= "queue":
            kinds = kind_codes(capture.read_group(group, ["kind"]))
            if (wanted := (kinds == _IRQ) | (kinds == _QUEUE)).any():
                found.append(capture.read_group(group, _COLUMNS).filter(to_arrow(wanted)))
    table = pa.Table.from_batches(found, pa.schema([SCHEMA.field(name) for name in _COLUMNS]))
    return pa.RecordBatch.from_arrays([column.combine_chunks() for column in table.columns], names=_COLUMNS)


def _times(capture: Capture, seqs: Numbers) -> tuple[Numbers, Mask]:
    """The times of some events; -1 stands for no event."""
    times, known = np.zeros(len(seqs), np.int64), np.zeros(len(seqs), np.bool_)
    order = np.argsort(seqs)
    edges = np.searchsorted(seqs[order], capture.group_starts)
    for group in np.flatnonzero(np.diff(edges)).tolist():
        rows = order[edges[group] : edges[group + 1]]
        values, valid = to_numpy(capture.read_group(group, ["time_ns"])["time_ns"])
        inside = seqs[rows] - capture.group_starts[group]
        times[rows], known[rows] = values[inside], valid[inside]
    return times, known


def _positions(sorted_seqs: Numbers, wanted: Numbers) -> Numbers:
    """Where each wanted event is among some, or -1."""
    positions = np.searchsorted(sorted_seqs, wanted)
    return np.where(np.append(sorted_seqs, -2)[positions] == wanted, positions, -1)


def _tasks(run: RunData, submits: Numbers) -> tuple[Numbers, Numbers]:
    """Each job's first task, and how many it has."""
    try:
        submission = run.run_tasks.submission
    except InputError:
        submission = np.zeros(0, np.int64)  # the run's notices say why
    job = _positions(submits, submission)
    first = np.full(len(submits) + 1, len(job))
    np.minimum.at(first, job, np.arange(len(job)))
    return first[:-1], np.bincount(job[job >= 0], minlength=len(submits))


def jobs_table(run: RunData) -> pa.Table:
    """One row for each `submit` event. Where one doorbell has several completions, the last ends the job."""
    events = _queue_events(run.capture)
    seq, (link, has_link) = to_numpy(events["seq"])[0], to_numpy(events["link"])
    link = np.where(has_link, link, -1)
    kinds, (codes, names) = kind_codes(events), text_codes(events["name"])
    submits, completes = (
        np.flatnonzero((kinds == _QUEUE) & np.array([name == wanted for name in names])[codes])
        for wanted in ("submit", "complete")
    )
    count = len(submits)
    # Each array has a spare last place, for the events that belong to no job.
    completion, interrupt, failed = np.full(count + 1, -1), np.full(count + 1, -1), np.zeros(count + 1, np.bool_)
    job = _positions(seq[submits], link[completes])
    np.maximum.at(completion, job, seq[completes])
    irqs = np.flatnonzero(kinds == _IRQ)[::-1]
    announcer = np.full(len(completes) + 1, -1)
    announcer[_positions(seq[completes], link[irqs])] = seq[irqs]
    for position in np.flatnonzero(to_numpy(events["attrs"].is_valid())[0][completes]).tolist():
        attrs = attrs_of({"attrs": events["attrs"][completes[position]].as_py()})
        failed[job[position]] |= attrs.get("failed") is True
        if type(earlier := attrs.get("interrupt")) is int and 0 <= earlier < len(run.capture):
            announcer[position] = earlier
    np.maximum.at(interrupt, job, announcer[:-1])
    completion, interrupt, doorbell = completion[:-1], interrupt[:-1], link[submits]
    started, has_start = _times(run.capture, np.where(doorbell >= 0, doorbell, seq[submits]))
    ended, has_end = _times(run.capture, completion)
    first_task, tasks = _tasks(run, seq[submits])
    return pa.table(
        {
            "job": to_arrow(np.arange(count)),
            "device": events["device"].take(to_arrow(submits)),
            "queue": events["queue"].take(to_arrow(submits)),
            "tasks": to_arrow(tasks, tasks > 0),
            "first_task": to_arrow(first_task, tasks > 0),
            "submission": to_arrow(seq[submits]),
            "doorbell": to_arrow(doorbell, doorbell >= 0),
            "completion": to_arrow(completion, completion >= 0),
            "interrupt": to_arrow(interrupt, interrupt >= 0),
            "completions": to_arrow(np.bincount(job[job >= 0], minlength=count)),
            "failed": to_arrow(failed[:-1], completion >= 0),
            "doorbell_ns": to_arrow(started, has_start),
            "completion_ns": to_arrow(ended, has_end),
            "latency_ns": to_arrow(ended - started, has_start & has_end),
            "clock": coded_text(np.where(has_start | has_end, 0, -1), [run.info.clock or "unstated"]),
        }
    )
