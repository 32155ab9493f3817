"""A jobs table in words."""

from collections.abc import Iterator
from statistics import median_low
from typing import Any

import pyarrow as pa

from workbench.core.run import RunData
from workbench.core.text import count_of, printable
from workbench.render.columns import aligned
from workbench.render.figures import duration_text

__all__ = ["jobs_lines", "latency_range"]

_SHOWN = ("job", "device", "queue", "tasks", "doorbell", "completion", "interrupt")


def latency_range(table: pa.Table, exact: bool = False) -> str:
    """The least, median and most of some jobs' latencies; empty if they have none."""
    latencies = table["latency_ns"].drop_null().to_pylist()
    if not latencies:
        return ""
    least, middle, most = (duration_text(pick(latencies), exact) for pick in (min, median_low, max))
    return f"least {least}, median {middle}, most {most}"


def _cells(job: dict[str, Any]) -> list[str]:
    remarks = ["failed"] * bool(job["failed"]) + [f"last of {job['completions']} completions"] * (
        job["completions"] > 1
    )
    remarks[:0] = [printable(job["message"])] if job["message"] else []
    return [
        *("-" if job[name] is None else printable(job[name]) for name in _SHOWN),
        "-" if job["latency_ns"] is None else duration_text(job["latency_ns"], exact=True),
        ", ".join(remarks),
    ]


def jobs_lines(run: RunData, table: pa.Table) -> Iterator[str]:
    """The lines of `mmio jobs`, for all or some rows of a run's jobs table."""
    rows = (_cells(job) for batch in table.to_batches(4096) for job in batch.to_pylist())
    yield from aligned([[*_SHOWN, "latency", ""], *rows], (True, False, False, True, True, True, True, True, False))
    yield ""
    yield "The doorbell, completion and interrupt are event numbers."
    if latencies := latency_range(table, exact=True):
        yield f"Latency from doorbell to completion: {latencies}."
        simulated = ", in a simulation" if run.info.simulated else ""
        yield f"Clock: {printable(run.info.clock or 'unstated')}{simulated}. It includes the time that tracing takes."
    elif table["doorbell_ns"].null_count == len(table):
        yield "These events have no times, so there is no latency."
    if unfinished := table["completion"].null_count:
        yield f"No completion was seen for {count_of(unfinished, 'job')}."
