"""`run.survey()` beside `run.events()`, on a few hundred registers and on a million distinct addresses."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from benchmarks.harness import MMIO, report, run_command, run_python, scale_argument
from captures.arrays import coded_text, to_arrow
from captures.events import CaptureInfo
from captures.schema import batch_from_columns
from captures.store import GROUP_ROWS, write_capture

_BASE, _RAM, _DOORBELL, _POINTER = 0x80_0000_0000, 0x4000_0000, 0x18, 0x20


def _events(count: int, registers: int) -> Iterator[pa.RecordBatch]:
    """Random accesses to two devices, a third with random values, and among them a ring's base and tail."""
    random = np.random.default_rng(1)
    for start in range(0, count, GROUP_ROWS):
        seq = np.arange(start, min(count, start + GROUP_ROWS))
        place = np.where(seq < registers, seq, random.integers(0, registers, len(seq)))
        offset, is_write = 0x100 + 4 * place, random.integers(0, 2, len(seq))
        value = np.where(place % 3 == 0, random.integers(0, 1 << 32, len(seq)), random.integers(0, 16, len(seq)))
        for every, at, values in (
            (101, _DOORBELL, seq // 101 % 256),
            (10_007, _POINTER, _RAM + 0x1230 * 4096 + 0 * seq),
        ):
            own = seq % every == 0
            offset[own], is_write[own], value[own] = at, 1, values[own]
        yield batch_from_columns(
            {
                "time_ns": to_arrow(seq * 2_000 + random.integers(0, 1_000, len(seq))),
                "kind": coded_text(is_write, ["read", "write"]),
                "cpu": to_arrow(random.integers(0, 8, len(seq), np.int16)),
                "device": coded_text((offset >= 0x100 + 2 * registers).astype(np.int32), ["card", "memory"]),
                "addr": to_arrow((offset + _BASE).astype(np.uint64)),
                "offset": to_arrow(offset.astype(np.uint64)),
                "width": to_arrow(np.full(len(seq), 4, np.uint8)),
                "value": to_arrow(value.astype(np.uint64)),
            }
        )


_EVENTS = "import sys, workbench; print(len(workbench.load(sys.argv[1]).events()))"
_SURVEY = f"""
import sys, workbench
found = workbench.load(sys.argv[1]).survey("{_RAM}+0x10000000")
print(found.reads.sum() + found.writes.sum(), *found.roles[:2], len(found))
"""


def main() -> None:
    """Measure and print."""
    scale = scale_argument(__doc__)
    count = int(10_000_000 * scale)
    with tempfile.TemporaryDirectory() as scratch:
        for registers in (400, max(1000, int(1_000_000 * scale))):
            capture = Path(scratch, f"{registers}.parquet")
            write_capture(capture, _events(count, registers), CaptureInfo("benchmark", None, simulated=True))
            events, survey = (run_python(code, capture, repeats=2) for code in (_EVENTS, _SURVEY))
            *found, rows = survey.output.split()
            if found != [str(count), "doorbell", "pointer"]:
                raise RuntimeError(f"the survey found {survey.output}")
            figure = f"{events.seconds:.2f} s, {events.peak_mb:.0f} MB"
            report(f"events() of {count:,} accesses to {int(rows):,} registers", figure)
            for what, taken in (("survey()", survey), ("mmio survey", run_command([MMIO, "survey", capture]))):
                ratio = taken.seconds / events.seconds
                figure = f"{taken.seconds:.2f} s, {taken.peak_mb:.0f} MB, {ratio:.2f}x"
                report(f"  {what}", figure, "3x, 1 GB", ratio <= 3 and taken.peak_mb < 1000)


if __name__ == "__main__":
    main()
