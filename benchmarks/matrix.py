"""The matrix of three programs in which every task changed, beside the diffs of the first with each other one."""

from __future__ import annotations

import re
import tempfile
from pathlib import Path

import register_db
from benchmarks.harness import MMIO, report, run_command, scale_argument
from decoders.ane.framing import Task
from decoders.ane.hwx import build_hwx
from decoders.ane.task_builder import make_stream, make_task
from register_db import Database, Value

_TASKS = 30_000
_KINDS = 500
_OPERATIONS = ("add", "mul", "max")
_HALVES = (0, 0x100000)


def _task(db: Database, chip: str, number: int, operation: str) -> Task:
    """A link in a chain through L2. Another operation also takes other cycles, so that two fields change."""
    fields: dict[str, Value] = {"common.task_type": "binary", "pe.op": operation, "pe.use_src2": True}
    fields |= {"header.cycles": 3 * number + _OPERATIONS.index(operation)}
    for end in ("in", "out"):
        fields |= {f"common.{end}_{axis}": 8 for axis in ("width", "height", "channels")} | {f"common.{end}_depth": 1}
    for name, half in (("src", number % 2), ("src2", number % 2), ("result", 1 - number % 2)):
        place: dict[str, Value] = {"type": "resident", "base": _HALVES[half], "channel_stride": 16, "row_stride": 128}
        fields |= {f"l2.{name}_{key}": value for key, value in place.items()}
    return make_task(db, chip, fields)


def _write(path: Path, db: Database, chip: str, operation: str, count: int) -> Path:
    kinds = [_task(db, chip, number, operation) for number in range(_KINDS)]
    generation = db.chip(chip).generation
    assert generation is not None
    path.write_bytes(build_hwx(generation, make_stream(db, chip, [kinds[n % _KINDS] for n in range(count)])))
    return path


def main() -> None:
    """Time whole commands, within one generation and across three."""
    count, db = max(2, int(_TASKS * scale_argument(__doc__))), register_db.load()
    for title, chips in (("one generation", ("h16", "h16", "h16")), ("three generations", ("h13", "h16", "h18"))):
        with tempfile.TemporaryDirectory() as folder:
            first, *others = (
                _write(Path(folder, f"{operation}.hwx"), db, chip, operation, count)
                for chip, operation in zip(chips, _OPERATIONS, strict=True)
            )
            pairwise = sum(run_command([MMIO, "diff", first, other], statuses=(1,)).seconds for other in others)
            matrix = run_command([MMIO, "diff", first, *others], statuses=(1,))
        rows = int(re.split(r"\s", matrix.output)[0].replace(",", ""))
        assert rows >= 2 * count, "the matrix lacks changes"
        ratio = matrix.seconds / pairwise
        figure = f"{matrix.seconds:.1f} s, {matrix.peak_mb:.0f} MB; {ratio:.2f} x its two diffs ({pairwise:.1f} s)"
        report(f"matrix of 3 x {count:,} changed tasks, {title}", figure, "2 x", ratio <= 2)


if __name__ == "__main__":
    main()
