"""The diff of two long runs with 100 edits under poll and relocation noise, against GNU diff on the same logs."""

from __future__ import annotations

import argparse
import re
import shutil
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.harness import MMIO, Measured, report, run_command, run_python
from captures.arrays import Numbers
from captures.events import CaptureInfo
from captures.schema import batch_from_rows
from captures.store import write_capture

EDITS = 100
_ANE, _FRAME = 0x26A000000, 0x9E0000000
_SLOTS, _STATUS, _SECOND_STATUS, _PLAIN = 0x1C25020, 0x1C24054, 0x1C24060, 0x1000
_WRITE, _READ, _BUFFER, _WAIT, _DOUBLE_WAIT = range(5)
_EVENTS_A_STEP = 2.0


def workload(steps: int, seed: int) -> tuple[Numbers, Numbers, Numbers]:
    """The kind, register and value of each step. Values come from a small set, as a driver's do."""
    rng = np.random.default_rng(seed)
    kinds = rng.choice(5, steps, p=[0.4, 0.15, 0.15, 0.22, 0.08])
    kinds[1:][(kinds[1:] >= _WAIT) & (kinds[:-1] != _WRITE) & (kinds[:-1] != _BUFFER)] = _WRITE
    return kinds, rng.integers(0, 64, steps), rng.integers(1, 256, steps)


def with_edits(steps: tuple[Numbers, Numbers, Numbers]) -> tuple[Numbers, Numbers, Numbers]:
    """Change 60 values, add 20 writes and remove 20, evenly spread."""
    kinds, registers, values = (column.copy() for column in steps)
    inner = np.flatnonzero((kinds[:-1] == _WRITE) & (kinds[1:] == _WRITE))
    waits = np.flatnonzero(kinds >= _WAIT)
    spread = np.linspace(0.01, 0.99, EDITS)
    spots = np.where(np.arange(EDITS) % 5 == 0, *(pool[(spread * len(pool)).astype(int)] for pool in (waits, inner)))
    values[spots.reshape(-1, 5)[:, :3]] += 0x1000
    copies = np.ones(len(kinds), np.int64)
    copies[spots[3::5]], copies[spots[4::5]] = 2, 0
    return np.repeat(kinds, copies), np.repeat(registers, copies), np.repeat(values, copies)


def write_log(path: Path, steps: tuple[Numbers, Numbers, Numbers], seed: int) -> int:
    """Play steps as an m1n1 log, with spins and buffer addresses drawn from `seed`."""
    rng = np.random.default_rng(seed)
    kinds, registers, values = steps
    buffers = 0x4000 * (64 * seed + 1 + rng.permutation(64))
    turns = np.where(kinds >= _WAIT, rng.geometric(0.22, len(kinds)), 1)
    counts = turns * np.where(kinds == _DOUBLE_WAIT, 2, 1)
    step = np.repeat(np.arange(len(kinds)), counts)
    to_go = np.cumsum(counts)[step] - np.arange(len(step)) - 1
    kind, register, value = kinds[step], registers[step], values[step]
    second = (kind == _DOUBLE_WAIT) & (to_go % 2 == 0)
    offset = np.select(
        [kind == _BUFFER, second, kind >= _WAIT],
        [_SLOTS + 4 * (value % 32), _SECOND_STATUS, _STATUS],
        _PLAIN + 4 * register,
    )
    busy = (kind >= _WAIT) & (to_go > (kind == _DOUBLE_WAIT))
    value = np.select([kind == _BUFFER, second, busy], [buffers[register], 3, 0], value)
    is_write = (kind == _WRITE) | (kind == _BUFFER)
    distinct, which = np.unique(offset << 33 | value << 1 | is_write, return_inverse=True)
    lines = np.array([_line(key) for key in distinct.tolist()], object)
    with path.open("w") as log:
        for start in range(0, len(which), 1 << 20):
            log.write("".join(lines[which[start : start + (1 << 20)]]))
    return len(which)


def _line(key: int) -> str:
    offset, value, verb = key >> 33, key >> 1 & 0xFFFFFFFF, "RW"[key & 1]
    return (
        f"[cpu0] [0xfffffe001387b1c0] MMIO: {verb}.4   {_ANE + offset:#x} (ane[0], offset {offset:#x}) = {value:#x}\n"
    )


def ours(a: Path, b: Path, repeats: int) -> tuple[Measured, int]:
    """The whole command, from the two text logs, and the number of changes that it reports."""
    measured = run_command([MMIO, "diff", a, b, "--chip", "t8103"], repeats, statuses=(1,))
    return measured, int(re.split(r"\s", measured.output)[0].replace(",", ""))


def framebuffers(folder: Path, scale: float) -> None:
    """Two logs that write a million distinct addresses once each, and differ in 100 values."""
    count, logs = int(1e6 * scale), (folder / "frame-a.log", folder / "frame-b.log")
    pixels = np.random.default_rng(1).integers(0, 1 << 24, count)
    for path in logs:
        with path.open("w") as log:
            for pixel, value in enumerate(pixels.tolist()):
                place = f"{_FRAME + 4 * pixel:#x} (frame[0], offset {4 * pixel:#x})"
                log.write(f"[cpu0] [0xfffffe001387b1c0] MMIO: W.4   {place} = {value:#x}\n")
        pixels[np.linspace(0, count - 1, EDITS).astype(int)] ^= 1
    gnu, (found, changes) = run_command(["diff", *logs], 3, statuses=(1,)), ours(*logs, 3)
    report(f"{count:,} distinct addresses: changes", f"{changes:,}", f"{EDITS}", changes == EDITS)
    ratio = found.seconds / gnu.seconds
    report(
        f"  its time against GNU diff's {gnu.seconds:.2f} s", f"{found.seconds:.2f} s, {ratio:.1f}x", "4x", ratio <= 4
    )
    report("  its peak memory", f"{found.peak_mb:,.0f} MB", "600 MB", found.peak_mb < 600)
    ranked = run_command([MMIO, "unknowns", logs[0]], 3)
    ratio = ranked.seconds / gnu.seconds
    report("  mmio unknowns on one, against that GNU diff", f"{ranked.seconds:.2f} s, {ratio:.1f}x", "4x", ratio <= 4)
    report("  its peak memory", f"{ranked.peak_mb:,.0f} MB", "600 MB", ranked.peak_mb < 600)


def snapshots(folder: Path, scale: float) -> None:
    """Two snapshots of random bytes that differ in 100 ranges, and two that differ throughout."""
    rng, size = np.random.default_rng(1), int(scale * (16 << 20)) // 4096 * 4096
    data = rng.integers(0, 256, size, np.uint8)
    edited = data.copy()
    for start in np.linspace(0, size - 1024, EDITS).astype(int) // 4 * 4:
        edited[start : start + 256] ^= 0xFF
    paths = [folder / f"ram-{name}.parquet" for name in "abc"]
    for path, each in zip(paths, (data, edited, rng.integers(0, 256, size, np.uint8)), strict=True):
        event = {"kind": "memory", "name": "ram", "addr": _FRAME, "value": size, "data": each.tobytes()}
        write_capture(path, [batch_from_rows([event])], CaptureInfo("benchmark"))
    pandas = run_python("import pandas", repeats=3)
    for other, how, rows in ((paths[1], f"in {EDITS} ranges", EDITS), (paths[2], "throughout", 1)):
        found, changes = ours(paths[0], other, 3)
        report(
            f"Two snapshots of {size / (1 << 20):.0f} MiB that differ {how}: rows",
            f"{changes:,}",
            f"{rows}",
            changes == rows,
        )
        ratio = found.seconds / pandas.seconds
        report("  its time against importing pandas", f"{found.seconds:.2f} s, {ratio:.1f}x", "3x", ratio <= 3)


def tenfold(a: Path, b: Path, events: int, once: Measured) -> None:
    """Each log ten times over."""
    if (needed := 11 * (a.stat().st_size + b.stat().st_size)) > shutil.disk_usage(a.parent).free:
        raise SystemExit(f"--huge needs {needed / 1e9:.0f} GB free in {a.parent}")
    longer = [path.with_suffix(".tenfold.log") for path in (a, b)]
    for source, path in zip((a, b), longer, strict=True):
        with path.open("wb") as log:
            for _ in range(10):
                with source.open("rb") as copy:
                    shutil.copyfileobj(copy, log)
    huge, changes = ours(longer[0], longer[1], 1)
    report(f"{10 * events:,} events a log: changes", f"{changes:,}", f"{10 * EDITS:,}", changes == 10 * EDITS)
    ratio = huge.seconds / once.seconds
    report("  its time against a tenth of the events", f"{huge.seconds:.1f} s, {ratio:.1f}x", "12x", ratio <= 12)
    report("  its peak memory", f"{huge.peak_mb:,.0f} MB", "4,000 MB", huge.peak_mb < 4000)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1.0, help="fraction of the published sizes to run")
    parser.add_argument("--huge", action="store_true", help="also 100 million events: minutes, and 21 GB of disk")
    arguments = parser.parse_args()
    scale = arguments.scale
    with tempfile.TemporaryDirectory() as folder:
        framebuffers(Path(folder), scale)
        snapshots(Path(folder), scale)
        a, b = Path(folder, "a.log"), Path(folder, "b.log")
        steps = workload(int(1e6 * scale / _EVENTS_A_STEP * 1.12), 1)
        events = write_log(a, steps, 1)
        write_log(b, with_edits(steps), 2)
        gnu = run_command(["diff", a, b], 3, statuses=(1,))
        small, changes = ours(a, b, 3)
        report(f"GNU diff, {events:,} events a log", f"{gnu.seconds:.2f} s, {gnu.output.count(chr(10)):,} lines")
        report("mmio diff on the same logs: changes", f"{changes:,}", f"{EDITS}", changes == EDITS)
        ratio = gnu.seconds / small.seconds
        report("  its speed against GNU diff", f"{small.seconds:.2f} s, {ratio:.1f}x", "2x", ratio >= 2)

        write_log(b, workload(len(steps[0]), 2), 2)
        unrelated, changes = ours(a, b, 2)
        says = "says" if "approximate" in unrelated.output else "does not say"
        figure = f"{unrelated.seconds:.2f} s, {unrelated.seconds / small.seconds:.1f}x the time, {changes:,} changes"
        report(f"Two unrelated runs ({says} approximate)", figure)

        steps = workload(10 * len(steps[0]), 1)
        events = write_log(a, steps, 1)
        write_log(b, with_edits(steps), 2)
        large, changes = ours(a, b, 1)
        report(f"{events:,} events a log: changes", f"{changes:,}", f"{EDITS}", changes == EDITS)
        ratio = large.seconds / small.seconds
        report("  its time against a tenth of the events", f"{large.seconds:.1f} s, {ratio:.1f}x", "12x", ratio <= 12)
        report("  its peak memory", f"{large.peak_mb:,.0f} MB", "2,000 MB", large.peak_mb < 2000)
        if arguments.huge:
            tenfold(a, b, events, large)


if __name__ == "__main__":
    main()
