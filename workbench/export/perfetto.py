"""A timeline of jobs, interrupts and marks in the Trace Event JSON that Perfetto opens."""

import heapq
import json
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, TextIO

import numpy as np
import pyarrow as pa

from captures.arrays import Numbers, text_codes, to_arrow, to_numpy
from captures.errors import InputError
from captures.events import KINDS
from captures.progress import Progress
from decoders.mmio.accesses import WRITE, kind_codes
from workbench.analysis.jobs import jobs_table
from workbench.core.run import RunData
from workbench.tables.selection import Selection

__all__ = ["write_perfetto"]

_COLUMNS = ("seq", "time_ns", "kind", "device", "name", "queue", "value")
_BINS = 2_000
_TASKS_NAMED = 8
_NS_PER_EVENT = 1_000
_JOB_FACTS = ("job", "tasks", "submission", "doorbell", "completion", "interrupt", "completions", "latency_ns", "clock")

Entry = dict[str, Any]


def write_perfetto(runs: Sequence[RunData], where: str | None, stream: TextIO, progress: Progress | None) -> int:
    """Write each run as a process that starts at time 0. A job is kept if `where` keeps its submission."""
    for run in runs:
        if run.is_program:
            raise InputError("a program has no events, so it has no timeline; export its tasks instead", run.name)
    selection = Selection(runs, "events", _COLUMNS, where)
    about = {"database_revision": runs[0].db.revision}
    stream.write(f'{{"displayTimeUnit": "ns", "metadata": {json.dumps(about)}, "traceEvents": [')
    count = 0
    for position, run in enumerate(runs):
        for entry in _Timeline(run, position).entries(selection.batches_of(position, progress)):
            stream.write(f"{',' if count else ''}\n{json.dumps(entry)}")
            count += 1
    stream.write("\n]}\n")
    return count


class _Timeline:
    """One run's entries. Times are in nanoseconds from its start until they are written."""

    def __init__(self, run: RunData, position: int) -> None:
        self.run = run
        self.pid = position + 1
        capture = run.capture
        bounds = [found for group in range(capture.group_count) if (found := capture.bounds(group, "time_ns"))]
        self.is_timed = bool(bounds)
        self.start = min((low for low, _ in bounds), default=0)
        length = max(high for _, high in bounds) - self.start if bounds else len(capture) * _NS_PER_EVENT
        self.bin = length // _BINS + 1
        self._latest = 0
        self._tracks: dict[str, int] = {}
        self._accesses: dict[str, Counter[int]] = {}
        self._submitted: dict[int, int] = {}

    def entries(self, batches: Iterator[pa.RecordBatch]) -> Iterator[Entry]:
        info = self.run.info
        clock = f"clock: {info.clock or 'unstated'}" if self.is_timed else "no times: one event is drawn as 1 us"
        title = f"{self.run.name} ({'simulated; ' if info.simulated else ''}{clock})"
        yield {"ph": "M", "name": "process_name", "pid": self.pid, "args": {"name": title}}
        for batch in batches:
            yield from self._events(batch)
        yield from self._jobs()
        for device, counts in self._accesses.items():
            name = f"{device} accesses in {self.bin / 1000:g} us"
            for number in sorted({*counts, *(number + 1 for number in counts)}):
                yield {
                    "ph": "C",
                    "name": name,
                    "pid": self.pid,
                    "ts": number * self.bin / 1000,
                    "args": {"count": counts[number]},
                }
        for name, tid in self._tracks.items():
            yield {"ph": "M", "name": "thread_name", "pid": self.pid, "tid": tid, "args": {"name": name}}

    def _on(self, track: str, name: str, time: int, args: Entry, length: int | None = None) -> Entry:
        tid = self._tracks.setdefault(track, self.pid * 100_000 + len(self._tracks))
        shape = {"ph": "i", "s": "t"} if length is None else {"ph": "X", "dur": length / 1000}
        given = {key: value for key, value in args.items() if value is not None}
        return {**shape, "name": name, "pid": self.pid, "tid": tid, "ts": time / 1000, "args": given}

    def _times(self, batch: pa.RecordBatch) -> Numbers:
        """An event without a time takes that of the event before it."""
        if not self.is_timed:
            return to_numpy(batch["seq"])[0] * _NS_PER_EVENT
        times, known = to_numpy(batch["time_ns"])
        last_known = np.maximum.accumulate(np.where(known, np.arange(len(times)), -1))
        filled = np.append(times - self.start, self._latest)[last_known]
        self._latest = int(filled[-1])
        return filled

    def _events(self, batch: pa.RecordBatch) -> Iterator[Entry]:
        times, kinds = self._times(batch), kind_codes(batch)
        codes, devices = text_codes(batch["device"])
        keys, counts = np.unique((times // self.bin * len(devices) + codes)[kinds <= WRITE], return_counts=True)
        for key, count in zip(keys.tolist(), counts.tolist(), strict=True):
            self._accesses.setdefault(str(devices[key % len(devices)]), Counter())[key // len(devices)] += count
        rest = (kinds > WRITE) & (kinds != KINDS.index("memory"))
        for event, time in zip(batch.filter(to_arrow(rest)).to_pylist(), times[rest].tolist(), strict=True):
            name, args = event["name"], {"seq": event["seq"], "device": event["device"], "value": event["value"]}
            if event["kind"] == "mark":
                yield self._on("marks", name or "mark", time, args)
            elif event["kind"] == "irq":
                label = "irq" if event["value"] is None else f"irq {event['value']}"
                yield self._on("interrupts", f"{label} {name or ''}".strip(), time, args)
            elif name == "submit":
                self._submitted[event["seq"]] = time
            elif name != "complete":
                yield self._on(f"{_queue(event)} messages", name or str(event["kind"]), time, args)

    def _jobs(self) -> Iterator[Entry]:
        jobs = [job for job in jobs_table(self.run).to_pylist() if job["submission"] in self._submitted]
        spans = []
        for job in jobs:
            if not self.is_timed:
                first = job["submission"] if job["doorbell"] is None else job["doorbell"]
                length = None if job["completion"] is None else (job["completion"] - first) * _NS_PER_EVENT
                spans.append((first * _NS_PER_EVENT, length))
            elif job["doorbell_ns"] is None:
                spans.append((self._submitted[job["submission"]], None))
            else:
                spans.append((job["doorbell_ns"] - self.start, job["latency_ns"]))
        # Slices of one track must nest, so jobs that overlap go in lanes of their own.
        lanes: dict[str, list[tuple[int, int]]] = {}
        for (start, length), job in sorted(zip(spans, jobs, strict=True), key=lambda pair: pair[0][0]):
            length = None if length is None else max(length, 0)
            busy = lanes.setdefault(_queue(job), [])
            lane = heapq.heappop(busy)[1] if busy and busy[0][0] < start else len(busy)
            heapq.heappush(busy, (start + (length or 0), lane))
            state = " (failed)" if job["failed"] else " (no completion seen)" if job["completion"] is None else ""
            tasks = (
                range(job["first_task"], job["first_task"] + min(job["tasks"], _TASKS_NAMED)) if job["tasks"] else ()
            )
            args = {key: job[key] for key in _JOB_FACTS} | {f"task {task}": self.run.summary(task) for task in tasks}
            track = f"{_queue(job)} jobs" + (f" ({lane + 1})" if lane else "")
            yield self._on(track, f"job {job['job']}{state}", start, args, length)


def _queue(row: Entry) -> str:
    return f"{row['device'] or ''} queue {row['queue'] or '?'}".strip()
