"""The task streams in a capture, each with the submission that ran it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from captures.arrays import Numbers
from captures.errors import InputError
from captures.events import TASKS, UNMAPPED, attrs_of
from decoders.ane.framing import Framing
from decoders.ane.procedures import Procedures
from decoders.ane.task_set import Stream, TaskSet
from register_db import Chip, Database

if TYPE_CHECKING:
    from captures.store import Capture

__all__ = ["MAX_CAPTURE_TASKS", "RunTasks", "find_streams", "read_tasks"]

MAX_CAPTURE_TASKS = 5_000_000


class RunTasks(NamedTuple):
    """A run's tasks, and for each the `seq` of its snapshot and of its submission (-1 for none)."""

    set: TaskSet
    snapshot: Numbers
    submission: Numbers
    notices: list[str]


class _Use(NamedTuple):
    snapshot: int
    submission: int
    stream: Stream


def _count(attrs: dict[str, Any], key: str) -> int | None:
    value = attrs.get(key)
    return value if type(value) is int and value >= 0 else None


def find_streams(capture: Capture, db: Database, chip: Chip) -> tuple[list[_Use], list[str]]:
    """Each task stream once for every submission of it, or once if it has none, in order; and what is amiss."""
    memory = capture.rows_of_kind("memory")
    snapshots = [event for event in memory if event["name"] == TASKS]
    if not snapshots:
        return [], []
    queued = capture.rows_of_kind("queue")
    content = {event["seq"]: event["data"] for event in (*memory, *queued) if event["data"] is not None}
    submits = {event["seq"]: event for event in queued if event["name"] == "submit"}
    copies = {event["seq"]: event["same_as"] for event in memory}
    calls: dict[int | None, list[int]] = {}
    for seq, event in submits.items():
        calls.setdefault(_count(attrs_of(event), "program"), []).append(seq)
    uses, notices = [], []
    for event in snapshots:
        seq, attrs = event["seq"], attrs_of(event)
        data = content.get(seq) or content.get(event["same_as"])
        if not data:
            why = "its memory was unmapped" if (event["flags"] or 0) & UNMAPPED else "it holds no bytes"
            notices.append(f"the task snapshot at event {seq} has no tasks: {why}")
            continue
        stream = Stream(data, _count(attrs, "first_size"), _count(attrs, "count") or None)
        runs = sorted({*calls.get(seq, []), *([event["link"]] if event["link"] in submits else [])})
        kept = attrs["sections"] if isinstance(attrs.get("sections"), dict) else {}
        sections = {name: _count(kept, name) for name in kept}
        held = {name: content.get(at) or content.get(copies.get(at)) or b"" for name, at in sections.items()}
        procedures = Procedures(db, chip, stream, held)
        called = {submission: _count(attrs_of(submits[submission]), "procedure") or 0 for submission in runs}
        chosen = {}
        for number in dict.fromkeys(called.values()):
            chosen[number], doubt = procedures.tasks_of(number)
            if doubt:
                notices.append(f"the program at event {seq}: {doubt}")
        followed = [_Use(seq, run, tasks) for run, number in called.items() if (tasks := chosen[number])]
        uses += followed if len(followed) == len(runs) > 0 else [_Use(seq, -1, stream), *followed]
    return sorted(uses, key=lambda use: use.snapshot if use.submission < 0 else use.submission), notices


def read_tasks(framing: Framing, uses: list[_Use], name: str) -> RunTasks:
    """Decode streams. One that is damaged gives its whole tasks and a notice, since a recording can't be redone."""
    sizes = (
        {stream: len(TaskSet(framing, [stream])) for stream in {use.stream for use in uses}} if len(uses) > 1 else {}
    )
    if (total := sum(sizes.get(use.stream, 0) for use in uses)) > MAX_CAPTURE_TASKS:
        raise InputError(
            f"its submissions run {total:,} tasks; the limit for one capture is {MAX_CAPTURE_TASKS:,}", name
        )
    tasks = TaskSet(framing, [use.stream for use in uses])
    faults = {uses[position].snapshot: fault for position, fault in tasks.faults.items()}
    notices = [f"the task snapshot at event {seq} is read in part: {fault}" for seq, fault in faults.items()]
    snapshot, submission = np.array([use[:2] for use in uses], np.int64).reshape(-1, 2)[tasks.stream].T
    return RunTasks(tasks, snapshot, submission, notices)
