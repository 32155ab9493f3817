"""The commands that people wait for, as whole processes: start-up, and long listings against plain Python loops."""

from __future__ import annotations

import os
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

import register_db
import workbench
from benchmarks.decode import RAW_WORDS, write_program
from benchmarks.diff import workload, write_log
from benchmarks.harness import MMIO, report, run_command, run_python, scale_argument
from captures.events import CaptureInfo
from captures.schema import batch_from_columns
from captures.store import write_capture
from decoders.ane.hwx import build_hwx
from decoders.ane.task_builder import make_stream
from decoders.mmio.address_map import AddressMap

_NETWORKS = Path("../shared/corpus/networks")
_EVENTS_A_STEP = 1.78
_CHIPS = ("h13", "h16")

_PRINT_WORDS = f"""{RAW_WORDS}
for task in raw_words(*sys.argv[1:]):
    for addr, value in task.items():
        print(f"{{addr:#x}} {{value:#x}}")
"""
_PRINT_EVENTS = """
import sys, pyarrow.parquet
for batch in pyarrow.parquet.ParquetFile(sys.argv[1]).iter_batches(columns=["seq", "addr", "value"]):
    for seq, addr, value in zip(*(column.to_pylist() for column in batch.columns)):
        print(f"{seq} {addr:#x} {value:#x}")
"""


def _compare(
    what: str, ours: Sequence[str | Path], plain: Sequence[str | Path], most: float | None, turns: int
) -> None:
    """Time two commands in turns, so that a busy moment costs both alike."""
    timings = [[run_command(each, statuses=(0, 1)).seconds for each in ([MMIO, *ours], plain)] for _ in range(turns)]
    seconds, baseline = np.min(timings, axis=0)
    figure = f"{seconds:.2f} s, {seconds / baseline:.2f}x the {baseline:.2f} s"
    report(f"  {what}", figure, f"{most}x" if most else "", seconds <= most * baseline if most else None)


def _start_up(folder: Path) -> None:
    run_command([MMIO, "demo", "-o", folder / "demo"])
    program, patched = folder / "demo/h13.hwx", folder / "patched.hwx"
    report("The demo's program, against importing numpy, construct and typer", "")
    for command in (
        ["decode", program],
        ["info", program],
        ["patch", program, "ne.nonlinear_mode=none", "--task", "0", "-o", patched, "--force"],
        ["diff", program, patched],
    ):
        words = list(map(str, command))
        _compare(f"mmio {words[0]}", words, [sys.executable, "-c", "import numpy, construct, typer"], 1.5, 7)


def _write_resnet(path: Path, chip: str, count: int) -> None:
    """ResNet-50's tasks over and over, each with its own number and place in the stream."""
    run = workbench.load(_NETWORKS / chip / "resnet50_224.bin", chip)
    assert run.chip.generation
    once = [run.task_set.task(number) for number in range(len(run.task_set))]
    tasks = [once[number % len(once)] for number in range(count)]
    tasks = [t._replace(header=(t.header[0] & ~0xFFFF | n & 0xFFFF, *t.header[1:])) for n, t in enumerate(tasks)]
    path.write_bytes(build_hwx(run.chip.generation, make_stream(run.db, chip, tasks)))


def _tasks(folder: Path, count: int) -> None:
    report(f"{count:,} tasks as text, against a loop that prints each raw word", "")
    path, stream = folder / "tasks.hwx", folder / "tasks.bin"
    for chip in _CHIPS:
        if _NETWORKS.is_dir():
            _write_resnet(path, chip, count)
        else:
            write_program(path, chip, count)
        stream.write_bytes(workbench.load(path).program.stream.data)  # type: ignore[union-attr]
        plain = [sys.executable, "-c", _PRINT_WORDS, str(stream), chip, str(workbench.load(path).task_set.sizes[0])]
        what = "ResNet-50" if _NETWORKS.is_dir() else "generated, since the corpus is absent"
        _compare(f"{chip}, {what}", ["decode", path], plain, 1.5, 3)


def _write_random_accesses(path: Path, count: int) -> None:
    """The worst case: no line repeats, and each has fields and unnamed bits to spell out."""
    db, rng = register_db.load(), np.random.default_rng(0)
    chip = db.chip("t8103")
    base = next(window.base for window in AddressMap(db, chip).windows if window.name == "ane")
    places = np.array(sorted({base + placed.addr for placed in db.layout("ane", chip).fields.values()}), np.uint64)
    columns = {"addr": rng.choice(places, count), "value": rng.integers(0, 1 << 32, count, np.uint64)}
    batch = batch_from_columns({"kind": ["write"] * count, "width": np.full(count, 4, np.uint8), **columns})
    write_capture(path, [batch], CaptureInfo(chip=chip.name))


def _events(folder: Path, count: int) -> None:
    report(f"{count:,} events as text, against a loop that prints three numbers", "")
    log, driver, noise = folder / "driver.log", folder / "driver.parquet", folder / "random.parquet"
    write_log(log, workload(int(count / _EVENTS_A_STEP), 0), 0)
    workbench.import_file(log, driver)
    _write_random_accesses(noise, count)
    for what, path, flags in (
        ("a driver's writes and polls", driver, []),
        ("the same with --no-fold", driver, ["--no-fold"]),
        ("random values in named registers", noise, []),
    ):
        _compare(what, ["decode", path, *flags], [sys.executable, "-c", _PRINT_EVENTS, path], 3, 2)
    first_screen = run_command(["sh", "-c", '"$0" decode "$1" | head -50', MMIO, driver], 3).seconds
    arrow = run_python("import numpy, construct, typer, pyarrow.parquet", repeats=3).seconds
    report("  the first 50 lines", f"{first_screen:.2f} s, {first_screen / arrow:.2f}x importing the libraries")


def main() -> None:
    scale = scale_argument(__doc__)
    os.environ.pop("PYTHONUNBUFFERED", None)  # it would slow the plain loops, to our advantage
    with tempfile.TemporaryDirectory() as folder:
        _start_up(Path(folder))
        _tasks(Path(folder), int(5_000 * scale))
        _events(Path(folder), int(1_000_000 * scale))


if __name__ == "__main__":
    main()
