"""Decoded tables: events into pandas beside `pandas.read_parquet`, a filter, many tasks, and SQL beyond memory."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

import register_db
from benchmarks.harness import MMIO, Measured, report, run_command, run_python, scale_argument
from captures.arrays import coded_text, to_arrow
from captures.events import CaptureInfo
from captures.schema import batch_from_columns
from captures.store import GROUP_ROWS, write_capture
from decoders.ane.task_builder import make_stream, make_task
from decoders.mmio.address_map import AddressMap

_CHIP = "t8103"
_SQL_FILES = 10
_QUERY = "SELECT register, kind, count(*) AS n, max(value) FROM events GROUP BY ALL"

# Imports are outside the clock on both sides. Loading the database and opening the file are inside.
_TIMED = """
import sys, time, pandas, pyarrow.dataset, workbench.api.run, workbench.tables.selection, workbench.tables.display
start = time.perf_counter()
rows = len({})
print(time.perf_counter() - start, rows)
"""


def _events(count: int) -> Iterator[pa.RecordBatch]:
    """Accesses spread over the engine's named registers and as many unnamed ones, a third with random values."""
    db = register_db.load()
    base = next(window.base for window in AddressMap(db, db.chip(_CHIP)).windows if window.name == "ane")
    named = [placed.addr for placed in db.layout("ane", _CHIP).registers.values()]
    offsets = np.array(named + [0x10000 + 4 * number for number in range(len(named))], np.uint64)
    random = np.random.default_rng(1)
    for start in range(0, count, GROUP_ROWS):
        rows = min(GROUP_ROWS, count - start)
        place = (random.random(rows) ** 3 * len(offsets)).astype(np.int64)
        values = np.where(place % 3 == 0, random.integers(0, 1 << 32, rows), random.integers(0, 16, rows))
        yield batch_from_columns(
            {
                "time_ns": to_arrow(np.arange(start, start + rows) * 2_000 + random.integers(0, 1_000, rows)),
                "kind": coded_text(random.integers(0, 2, rows), ["read", "write"]),
                "cpu": to_arrow(random.integers(0, 8, rows, np.int16)),
                "pc": to_arrow(place.astype(np.uint64) * np.uint64(16) + np.uint64(0xFFFFFE0012340000)),
                "device": coded_text(np.zeros(rows, np.int64), ["ane[0]"]),
                "addr": to_arrow(offsets[place] + np.uint64(base)),
                "offset": to_arrow(offsets[place]),
                "width": to_arrow(np.full(rows, 4, np.uint8)),
                "value": to_arrow(values.astype(np.uint64)),
            }
        )


def _write_tasks(path: Path, count: int) -> None:
    """Tasks that write every field of the newest generation, which is the worst case for memory."""
    db = register_db.load()
    words = {placed.addr: 1 for placed in db.layout("task", "h18").fields.values()}
    tasks = [make_task(db, "h18", {"common.in_width": width}, words) for width in range(1, 101)]
    path.write_bytes(make_stream(db, "h18", (tasks * -(-count // len(tasks)))[:count]).data)


def _timed(expression: str, path: Path, rows: int | None = None) -> Measured:
    runs = [run_python(_TIMED.format(expression), path) for _ in range(3)]
    if rows is not None and int(runs[0].output.split()[1]) != rows:
        raise RuntimeError(f"{expression} gave {runs[0].output.split()[1]} rows, not {rows}")
    return min(run._replace(seconds=float(run.output.split()[0])) for run in runs)


def main() -> None:
    """Measure and print."""
    scale = scale_argument(__doc__)
    events, tasks = int(10_000_000 * scale), int(50_000 * scale)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        capture = folder / "0.parquet"
        write_capture(capture, _events(events), CaptureInfo("benchmark", _CHIP, simulated=True))

        raw = _timed("pandas.read_parquet(sys.argv[1])", capture, events)
        report(f"pandas.read_parquet of {events:,} raw events", f"{raw.seconds:.2f} s, {raw.peak_mb:.0f} MB")
        decoded = _timed("workbench.load(sys.argv[1]).events()", capture, events)
        ratio = decoded.seconds / raw.seconds
        figure = f"{decoded.seconds:.2f} s, {decoded.peak_mb:.0f} MB, {ratio:.2f}x"
        report("load and events(), decoded", figure, "3x", ratio <= 3)
        for what, arguments in (
            ("a field as column and filter", "['seq', 'tm.queue'], 'kind == write and tm.queue == 4'"),
            ("1,000 events found by statistics", "where='seq in 5000..5999'"),
        ):
            found = _timed(f"workbench.load(sys.argv[1]).events({arguments})", capture)
            report(f"  {what}", f"{found.seconds:.2f} s, {found.peak_mb:.0f} MB, {found.seconds / raw.seconds:.2f}x")

        _write_tasks(stream := folder / "tasks.bin", tasks)
        table = _timed("workbench.load(sys.argv[1], 'h18').tasks()", stream, tasks)
        figure = f"{table.seconds:.2f} s, {table.peak_mb:.0f} MB"
        report(f"tasks() of {tasks:,} tasks that write every field", figure, "500 MB", table.peak_mb < 500)

        for number in range(1, _SQL_FILES):
            os.link(capture, folder / f"{number}.parquet")
        grouped = run_command([MMIO, "sql", _QUERY, folder, "--format", "csv"])
        counted = sum(int(line.split(",")[2]) for line in grouped.output.splitlines()[1:])
        if counted != events * _SQL_FILES:
            raise RuntimeError(f"the query counted {counted} events")
        figure = f"{grouped.seconds:.1f} s, {grouped.peak_mb:.0f} MB"
        report(f"mmio sql, grouping {counted:,} events by register", figure, "1 GB", grouped.peak_mb < 1000)


if __name__ == "__main__":
    main()
