"""Ten million accesses into messages, beside `run.events()` of the same capture."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

from benchmarks.harness import Measured, report, run_python, scale_argument
from captures.arrays import coded_text, to_arrow
from captures.events import CaptureInfo
from captures.schema import batch_from_columns
from captures.store import GROUP_ROWS, write_capture

_DATABASE = """
[device.card]
[queue.box]
space = "card"
window = { addr = 0x8020, size = 0x410 }
doorbell = { addr = 0x408, value = 1 }
done = { addr = 0x100, bit = 29 }
payload = { addr = 0x10, length = "box.length" }
[structure.set]
extends = "box"
id = 3
[block.box]
space = "box"
[block.set]
space = "set"
[field.box.opcode]
at = [{ addr = 0, bits = "30:0", status = "reported" }]
[field.box.length]
at = [{ addr = 4, bits = "15:0", status = "reported" }]
[field.box.number]
at = [{ addr = 4, bits = "31:16", status = "reported" }]
[field.set.offset]
at = [{ addr = 0x10, bits = "31:0", status = "reported" }]
[field.set.value]
at = [{ addr = 0x14, bits = "7:0", status = "reported" }]
"""
# Six words, the doorbell and one poll: over twice as many messages for each access as the real audio card sends.
_WINDOW = [*range(0x8020, 0x8038, 4), 0x408, 0x100]
# A status poll before each pair of words, in both directions.
_MAILBOX = [0x8110, 0x8800, 0x8808, 0x8114, 0x8830, 0x8838, 0x8114, 0x8114]

_TIMED = """
import sys, time, pandas, workbench.api.run, workbench.tables.selection, workbench.tables.display
start = time.perf_counter()
rows = len(workbench.load(sys.argv[1], db=sys.argv[2]).{}())
print(time.perf_counter() - start, rows)
"""


def _events(count: int, is_window: bool) -> Iterator[pa.RecordBatch]:
    random = np.random.default_rng(1)
    offsets = np.array(_WINDOW if is_window else _MAILBOX, np.uint64)
    is_write = np.array([1] * 7 + [0] if is_window else [0, 1, 1, 0, 0, 0, 0, 0])
    for start in range(0, count, GROUP_ROWS):
        rows = min(GROUP_ROWS, count - start)
        values = random.integers(0, 1 << 32, (rows // 8, 8))
        if is_window:
            values[:, 0], values[:, 1] = values[:, 0] % 8, values[:, 1] & 0xFFFF0000 | 8
            values[:, 2:4], values[:, 6], values[:, 7] = 0, 1, 1 << 29
        else:
            values[:, [2, 5]] = 0x20 + values[:, [2, 5]] % 4
        step = np.arange(rows) % 8
        yield batch_from_columns(
            {
                "time_ns": to_arrow(np.arange(start, start + rows) * 2_000 + random.integers(0, 1_000, rows)),
                "kind": coded_text(is_write[step], ["read", "write"]),
                "device": coded_text(np.zeros(rows, np.int64), ["card" if is_window else "dcp[0]"]),
                "offset": to_arrow(offsets[step]),
                "width": to_arrow(np.full(rows, 4 if is_window else 8, np.uint8)),
                "value": to_arrow(values.ravel().astype(np.uint64)),
            }
        )


def _timed(table: str, capture: Path, db: Path, rows: int) -> tuple[Measured, float]:
    """The call alone, and the seconds of the whole process."""
    runs = [run_python(_TIMED.format(table), capture, db) for _ in range(3)]
    if int(runs[0].output.split()[1]) != rows:
        raise RuntimeError(f"{table}() gave {runs[0].output.split()[1]} rows, not {rows}")
    return min(run._replace(seconds=float(run.output.split()[0])) for run in runs), min(runs).seconds


def main() -> None:
    """Measure and print."""
    count = int(10_000_000 * scale_argument(__doc__)) // 8 * 8
    with tempfile.TemporaryDirectory() as scratch:
        (db := Path(scratch, "db")).mkdir()
        (db / "card.toml").write_text(_DATABASE)
        for what, is_window, messages in (("a window", True, count // 8), ("an ASC mailbox", False, count // 4)):
            capture = Path(scratch, f"{is_window}.parquet")
            write_capture(capture, _events(count, is_window), CaptureInfo("m1n1", "t8103", simulated=True))
            events, baseline = _timed("events", capture, db, count)
            found, whole = _timed("messages", capture, db, messages)
            report(f"events() of {count:,} accesses to {what}", f"{events.seconds:.2f} s, {events.peak_mb:.0f} MB")
            ratio = found.seconds / events.seconds
            figure = f"{found.seconds:.2f} s, {found.peak_mb:.0f} MB, {ratio:.2f}x"
            report(f"  messages(), {messages:,} rows", figure, "3x, 1 GB", ratio <= 3 and found.peak_mb < 1000)
            report("  the same as whole processes", f"{whole:.2f} s, {whole / baseline:.2f}x")


if __name__ == "__main__":
    main()
