"""All fields of 50,000 tasks of mixed layouts: against compiled Construct, and against a plain loop."""

from __future__ import annotations

import random
import tempfile
from pathlib import Path

import register_db
import workbench
from benchmarks.harness import best_of, report, run_python, scale_argument
from decoders.ane.hwx import build_hwx
from decoders.ane.task_builder import make_stream, make_task
from decoders.ane.task_fields import task_values
from register_db.model.definitions import TASK

_LAYOUTS = 40
_CONSTRUCT_SAMPLE = 2_000

RAW_WORDS = """
import struct, sys

def raw_words(path, chip, size):
    data, start, size = open(path, "rb").read(), 0 if chip == "h13" else 16, int(size)
    while start < len(data):
        if chip == "h16":
            size = 4 * (struct.unpack_from("<I", data, start)[0] >> 16 & 0x7FF)
        words = struct.unpack_from(f"<{size // 4}I", data, start)
        at = 10 if chip == "h13" else 9
        at += words[at - 1] & 3 == 3
        task = {-1 - number: word for number, word in enumerate(words[:at])}
        while at < len(words):
            record = words[at]
            if chip == "h13":
                first, steps = record & 0x3FFFFFF, range((record >> 26) + 1)
            elif record >> 31:
                first, steps = 4 * (record & 0x7FFF), [0] + [bit + 1 for bit in range(16) if record >> 15 + bit & 1]
            else:
                first, steps = 4 * (record & 0x7FFF), range((record >> 15 & 63) + 1)
            at += 1
            for step in steps:
                task[first + 4 * step] = words[at]
                at += 1
        yield task
        if chip == "h13":
            start, size = words[7] or len(data), 4 * (words[1] >> 16 & 0x1FF) + 4
        else:
            start += size + -size % 16
"""
"""The baseline: each task of a bare stream as a dictionary of raw words, with no names and no checks."""

# The libraries are imported before the clock starts. Our own modules, the database and the file are read after.
_FIRST_CALL = """
import sys, time, construct, pandas, workbench
start = time.perf_counter()
rows = len(workbench.load(sys.argv[1]).tasks())
print(time.perf_counter() - start, rows)
"""
_COLLECT = f"""{RAW_WORDS}
import time
start = time.perf_counter()
rows = len(list(raw_words(*sys.argv[1:])))
print(time.perf_counter() - start, rows)
"""


def _timed(code: str, count: int, *arguments: str | Path) -> tuple[float, float]:
    """The least of three fresh processes: the seconds that the code reports, and those of the whole process."""
    runs = [run_python(code, *arguments) for _ in range(3)]
    assert all(int(run.output.split()[1]) == count for run in runs)
    return min(float(run.output.split()[0]) for run in runs), min(run.seconds for run in runs)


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
    stream = path.with_suffix(".bin")
    stream.write_bytes(tasks.data)
    (first, whole), (loop, whole_loop) = (
        _timed(_FIRST_CALL, count, path),
        _timed(_COLLECT, count, stream, chip, str(tasks.sizes[0])),
    )
    figure = f"{first:.2f} s, {loop / first:.1f}x as fast as its {loop:.2f} s"
    report("  the first call, against a loop that collects raw words", figure, "5x", loop >= 5 * first)
    report("  the same as whole processes, with pandas's import", f"{whole:.2f} s, {whole_loop / whole:.1f}x as fast")


def main() -> None:
    count = int(50_000 * scale_argument(__doc__))
    with tempfile.TemporaryDirectory() as folder:
        for chip in ("h13", "h16"):
            measure(Path(folder, f"{chip}.hwx"), chip, count)


if __name__ == "__main__":
    main()
