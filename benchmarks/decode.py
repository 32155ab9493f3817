"""All fields of 50,000 tasks of mixed layouts: the NumPy path against the compiled Construct path."""

from __future__ import annotations

import random
import sys
import tempfile
from pathlib import Path

import register_db
import workbench
from benchmarks.harness import MMIO, best_of, report, run_command, run_python, scale_argument
from decoders.ane.hwx import build_hwx
from decoders.ane.task_builder import make_stream, make_task
from decoders.ane.task_fields import task_values
from register_db.model.definitions import TASK

_LAYOUTS = 40
_CONSTRUCT_SAMPLE = 2_000


def write_program(path: Path, chip: str, count: int) -> int:
    """Tasks in many layouts, each writing its own choice of the chip's blocks and registers. Gives their mean size."""
    db, rng = register_db.load(), random.Random(0)
    layout, generation = db.layout(TASK, chip), db.chip(chip).generation
    assert generation is not None
    known = sorted({placed.addr for placed in layout.fields.values()})
    tasks = []
    for _ in range(_LAYOUTS):
        runs = [known[start : start + rng.randint(1, 12)] for start in rng.sample(range(len(known)), 22)]
        tasks.append(make_task(db, chip, {}, {addr: rng.getrandbits(32) for run in runs for addr in run}))
    stream = make_stream(db, chip, rng.choices(tasks, k=count))
    path.write_bytes(build_hwx(generation, stream))
    return sum(task.size for task in tasks) // _LAYOUTS


def measure(path: Path, chip: str, count: int) -> None:
    size = write_program(path, chip, count)
    run = workbench.load(path)
    sample, tasks = min(count, _CONSTRUCT_SAMPLE), run.task_set
    words = sample / best_of(3, lambda: [tasks.task(number) for number in range(sample)])
    fields = sample / best_of(
        3, lambda: [task_values(run.db, run.chip, tasks.framing, tasks.task(n)) for n in range(sample)]
    )
    columns = len(run.tasks().columns)
    bulk = count / best_of(5, lambda: workbench.load(path).tasks())
    peak = run_python("import sys, workbench; workbench.load(sys.argv[1]).tasks()", path).peak_mb
    report(f"{chip}: {count:,} tasks of {size} bytes, file to {columns} pandas columns", f"{bulk:,.0f} tasks/s")
    report(
        "  against compiled Construct, all fields",
        f"{fields:,.0f} tasks/s, {bulk / fields:.0f}x",
        "10x",
        bulk >= 10 * fields,
    )
    report("  against compiled Construct, whole words only", f"{words:,.0f} tasks/s, {bulk / words:.1f}x")
    report("  peak memory of the process", f"{peak:.0f} MB", "500 MB", peak < 500)


def main() -> None:
    count = int(50_000 * scale_argument(__doc__))
    with tempfile.TemporaryDirectory() as folder:
        for chip in ("h13", "h16"):
            measure(Path(folder, f"{chip}.hwx"), chip, count)
        small = Path(folder, "small.hwx")
        write_program(small, "h13", 1)
        pandas = run_command([sys.executable, "-c", "import pandas"], 5).seconds
        for name, arguments in (("mmio --help", ["--help"]), ("mmio decode of one task", ["decode", str(small)])):
            seconds = run_command([MMIO, *arguments], 5).seconds
            report(f"{name}, against importing pandas", f"{seconds:.2f} s, {seconds / pandas:.2f}x the time")


if __name__ == "__main__":
    main()
