"""Jobs: each submission of work, with its doorbell, its completion and the time between them."""

import numpy as np
import pyarrow as pa

from captures.arrays import Numbers, coded_text, text_codes, to_arrow, to_numpy
from captures.errors import InputError
from captures.events import KINDS, attrs_of
from captures.schema import SCHEMA, TEXT
from captures.store import Capture
from decoders.messages.message_set import MessageSet
from decoders.mmio.accesses import kind_codes
from register_db.model.queues import TO_DEVICE, RegisterWindow, Ring
from workbench.core.event_columns import event_times
from workbench.core.message_columns import messages_of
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
    return _one_batch(pa.Table.from_batches(found, pa.schema([SCHEMA.field(name) for name in _COLUMNS])))


def _one_batch(table: pa.Table) -> pa.RecordBatch:
    return pa.RecordBatch.from_arrays([column.combine_chunks() for column in table.columns], names=table.column_names)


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
    """One row for each `submit` event, and for each doorbell that sends a message with no such event."""
    messages = messages_of(run)
    submitted = _submitted(run)
    jobs = _with_messages(submitted, messages) if len(messages) else submitted
    (submission, _), (doorbell, has_doorbell), (completion, is_complete) = (
        to_numpy(jobs[name]) for name in ("submission", "doorbell", "completion")
    )
    started, has_start = to_numpy(event_times(run.capture, np.where(has_doorbell, doorbell, submission)))
    ended, has_end = to_numpy(event_times(run.capture, np.where(is_complete, completion, -1)))
    first_task, tasks = _tasks(run, submission)
    return pa.table(
        {
            "job": to_arrow(np.arange(len(submission))),
            **{name: jobs[name] for name in ("device", "queue")},
            "tasks": to_arrow(tasks, tasks > 0),
            "first_task": to_arrow(first_task, tasks > 0),
            **{
                name: jobs[name]
                for name in ("submission", "doorbell", "completion", "interrupt", "completions", "failed")
            },
            "doorbell_ns": to_arrow(started, has_start),
            "completion_ns": to_arrow(ended, has_end),
            "latency_ns": to_arrow(ended - started, has_start & has_end),
            "clock": coded_text(np.where(has_start | has_end, 0, -1), [run.info.clock or "unstated"]),
            "message": jobs["message"],
        }
    )


def _with_messages(jobs: pa.RecordBatch, messages: MessageSet) -> pa.RecordBatch:
    """Name jobs after their first message and fail them by its reply. Add those that only messages show."""
    is_sent = np.array([kind.direction == TO_DEVICE for kind in messages.kinds])[messages.kind] & (messages.request < 0)
    sent = np.flatnonzero(is_sent)
    doorbell, has_doorbell = to_numpy(jobs["doorbell"])
    submission = to_numpy(jobs["submission"])[0]
    # A recorded command is its own `submit` event, and a ring's entries share the doorbell of one.
    job = _positions(submission, messages.last_seq[sent])
    is_ring = np.array([bool(k.declared and isinstance(k.declared.transport, Ring)) for k in messages.kinds])
    order = np.argsort(np.where(has_doorbell, doorbell, -1), kind="stable")
    by_doorbell = np.append(order, -1)[_positions(np.where(has_doorbell, doorbell, -1)[order], messages.seq[sent])]
    job = np.where(is_ring[messages.kind[sent]], by_doorbell, job)
    first, (failed, is_known) = np.full(len(jobs) + 1, -1), to_numpy(jobs["failed"])
    first[job[::-1]] = sent[::-1]
    refused = np.bincount(job[(job >= 0) & messages.failed[0][sent]], minlength=len(jobs)) > 0
    names = messages.column("name").take(to_arrow(first[:-1], first[:-1] >= 0))
    columns = dict(zip(jobs.schema.names, jobs.columns, strict=True))
    columns |= {"message": names, "failed": to_arrow(failed | refused, is_known | refused)}
    is_work = np.array(
        [bool(k.declared and isinstance(k.declared.transport, RegisterWindow | Ring)) for k in messages.kinds]
    )
    others = _rung(messages, sent[(job < 0) & is_work[messages.kind[sent]]])
    both = pa.concat_tables([pa.table(columns), pa.table({name: others[name] for name in columns})])
    return _one_batch(both.sort_by("submission"))


def _rung(messages: MessageSet, rows: Numbers) -> dict[str, pa.Array]:
    """A job for each doorbell that sends some messages. The done bit or the last reply ends it."""
    starts = np.flatnonzero(np.diff(messages.seq[rows], prepend=-1))
    reply, done, first = messages.reply[rows], messages.done[rows], to_arrow(rows[starts])
    ends = np.where(done >= 0, done, np.append(messages.seq, -1)[reply])
    completion, seq = np.maximum.reduceat(ends, starts), to_arrow(messages.seq[rows[starts]])
    failed, is_known = (np.logical_or.reduceat(flags[rows], starts) for flags in messages.failed)
    return {
        **{name: messages.column(name).take(first) for name in ("device", "queue")},
        "submission": seq,
        "doorbell": seq,
        "completion": to_arrow(completion, completion >= 0),
        "interrupt": pa.nulls(len(starts), pa.int64()),
        "completions": to_arrow(np.add.reduceat((ends >= 0).astype(np.int64), starts)),
        "failed": to_arrow(failed, is_known),
        "message": messages.column("name").take(first),
    }


def _submitted(run: RunData) -> pa.RecordBatch:
    """The jobs that events tell of. Where one doorbell has several completions, the last ends the job."""
    events = _queue_events(run.capture)
    seq, (link, has_link) = to_numpy(events["seq"])[0], to_numpy(events["link"])
    link = np.where(has_link, link, -1)
    kinds, (codes, names) = kind_codes(events), text_codes(events["name"])
    submits, completes, kicks = (
        np.flatnonzero((kinds == _QUEUE) & np.array([name == wanted for name in names])[codes])
        for wanted in ("submit", "complete", "kick")
    )
    # QEMU notifies a virtio queue by itself at start-up, which is a job only if it found work.
    submits = np.union1d(submits, kicks[np.isin(seq[kicks], link[completes])])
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
        failed[job[position]] |= attrs.get("failed") is True or (
            type(status := attrs.get("status")) is int and status != 0
        )
        if type(earlier := attrs.get("interrupt")) is int and 0 <= earlier < len(run.capture):
            announcer[position] = earlier
    np.maximum.at(interrupt, job, announcer[:-1])
    completion, interrupt, doorbell = completion[:-1], interrupt[:-1], link[submits]
    return pa.record_batch(
        {
            "device": events["device"].take(to_arrow(submits)),
            "queue": events["queue"].take(to_arrow(submits)),
            "submission": to_arrow(seq[submits]),
            "doorbell": to_arrow(doorbell, doorbell >= 0),
            "completion": to_arrow(completion, completion >= 0),
            "interrupt": to_arrow(interrupt, interrupt >= 0),
            "completions": to_arrow(np.bincount(job[job >= 0], minlength=count)),
            "failed": to_arrow(failed[:-1], completion >= 0),
            "message": pa.nulls(count, TEXT),
        }
    )
