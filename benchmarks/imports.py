"""The whole `mmio import` command: on made-up tables against pandas, and on logs against a plain regex loop."""

from __future__ import annotations

import argparse
import json
import random
import sys
import tempfile
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path

from benchmarks.harness import MMIO, Measured, report, run_command, run_python
from captures.store import Capture

_BLOCK_LINES = 500_000

# What people write today. It keeps nothing and writes nothing, which flatters it.
_M1N1_LOOP = r"""
import re, sys
pattern = re.compile(r"\[cpu(\d+)\] \[0x([0-9a-f]+)\] MMIO: ([RW])\.(\d+) *\+? 0x([0-9a-f]+) "
                     r"\((.+?), offset 0x([0-9a-f]+)\) = 0x([0-9a-f]+)")
def main():
    count = 0
    for line in open(sys.argv[1]):
        if match := pattern.match(line):
            cpu, pc, kind, width, addr, device, offset, value = match.groups()
            event = int(cpu), int(pc, 16), kind, int(width), int(addr, 16), device, int(offset, 16), int(value, 16)
            count += 1
    print(count)
main()
"""
_MMIOTRACE_LOOP = r"""
import re, sys
pattern = re.compile(r"([RW]) (\d+) (\d+\.\d+) (\d+) 0x([0-9a-f]+) 0x([0-9a-f]+) 0x([0-9a-f]+)")
def main():
    count = 0
    for line in open(sys.argv[1]):
        if match := pattern.match(line):
            kind, width, time, mapping, addr, value, pc = match.groups()
            event = kind, int(width), float(time), int(mapping), int(addr, 16), int(value, 16), int(pc, 16)
            count += 1
    print(count)
main()
"""
_DEVICES = (("ane[0]", 0x26A000000, 0x2000000), ("dart-ane[0]", 0x26B800000, 0x4000), ("pmgr[0]", 0x23B700000, 0x8000))

Access = tuple[str, int, int, int, int]
"""R or W, the device's index, the offset, the value and the pc."""


def _accesses(rng: random.Random, distinct: bool) -> Iterator[Access]:
    """A driver: 200 routines over 2,000 registers, with polls, and a fresh value in one access of twenty or in all."""

    def register() -> tuple[int, int]:
        device = rng.choice((0, 0, 0, 1, 2))
        return device, rng.randrange(0, _DEVICES[device][2], 4)

    registers = [register() for _ in range(2000)]
    routines = [
        [
            (rng.choice("RW"), *rng.choice(registers), rng.getrandbits(rng.choice((1, 8, 16, 32))), rng.getrandbits(12))
            for _ in range(rng.randint(5, 60))
        ]
        for _ in range(200)
    ]
    while True:
        routine = rng.choice(routines)
        for kind, device, offset, value, site in routine + routine[-1:] * rng.randrange(8):
            fresh = distinct or site % 20 == 0
            yield kind, device, offset, rng.getrandbits(32) if fresh else value, 0xFFFFFE0013870000 + 4 * site


def _m1n1_line(index: int, access: Access) -> str:
    kind, device, offset, value, pc = access
    name, base, _ = _DEVICES[device]
    place = f"{base + offset:#x} ({name}, offset {offset:#04x})"
    return f"[cpu{index >> 9 & 7}] [{pc:#018x}] MMIO: {kind}.4   {place} = {value:#x}\n"


def _mmiotrace_line(index: int, access: Access) -> str:
    kind, device, offset, value, _ = access
    time = 1_185_000_000 + 7 * index + value % 5
    return (
        f"{kind} 4 {time // 10**6}.{time % 10**6:06} {device + 1} {_DEVICES[device][1] + offset:#x} {value:#x} 0x0 0\n"
    )


def _other_line(rng: random.Random) -> str:
    if rng.random() < 0.5:
        message = rng.getrandbits(40)
        return f"[cpu3] [DCPTracer@/arm-io/dcp0] [dcpep] <{message:#x} (TYPE=0x2, LEN={message >> 31:#x})\n"
    words = ("AppleH11ANEInterface::", "power", "state", "IOService", "start", "done", "wait", "for", "client", "open")
    return " ".join(rng.choices(words, k=rng.randint(3, 9))) + f" {rng.getrandbits(20)}\n"


def _write_log(path: Path, lines: int, line_of: Callable[[int, Access], str], others: float, distinct: bool) -> None:
    """A block of lines is written over and over. It is far longer than a chunk or a row group, so that is no help."""
    rng = random.Random(7)
    count = min(lines, _BLOCK_LINES)
    accesses = _accesses(random.Random(11), distinct)
    block = [_other_line(rng) if rng.random() < others else line_of(index, next(accesses)) for index in range(count)]
    if line_of is _mmiotrace_line:
        block[:3] = [
            f"MAP 1184.000000 {n} {d[1]:#x} 0xffffcd373a000000 {d[2]:#x} 0x0 0\n" for n, d in enumerate(_DEVICES, 1)
        ]
    data = "".join(block).encode()
    with path.open("wb") as file:
        for _ in range(lines // count):
            file.write(data)


def _import(log: Path, repeats: int) -> tuple[Measured, int, float]:
    """The command's time and memory, its accesses, and the capture's bytes for each."""
    output = log.with_suffix(".parquet")
    measured = run_command([MMIO, "import", log, "-o", output, "--force"], repeats)
    capture = Capture(output)
    kinds = capture.info.details["account"]["kinds"]
    return measured, kinds["read"] + kinds["write"], output.stat().st_size / len(capture)


def _row(index: int, access: Access, spell: Callable[[int], str | int]) -> dict[str, object]:
    kind, device, offset, value, _ = access
    name, base, _ = _DEVICES[device]
    place = {"device": name, "addr": spell(base + offset), "width": 4}
    return {"time_s": round(index * 7e-6 + 1, 6), "op": kind, **place, "value": spell(value)}


def _tables(folder: str, count: int) -> None:
    for numbers, spell in (("hexadecimal", hex), ("decimal", int)):
        accesses = islice(_accesses(random.Random(11), distinct=True), count)
        table, objects = Path(folder, "trace.csv"), Path(folder, "trace.jsonl")
        with table.open("w") as cells, objects.open("w") as lines:
            for index, access in enumerate(accesses):
                row = _row(index, access, spell)
                cells.write(f"{','.join(row)}\n" * (index == 0) + ",".join(map(str, row.values())) + "\n")
                lines.write(json.dumps(row) + "\n")
        for name, path, call in (
            ("CSV", table, "read_csv(path)"),
            ("JSON Lines", objects, "read_json(path, lines=True)"),
        ):
            baseline = run_python(f"import sys, pandas; path = sys.argv[1]; pandas.{call}", path, repeats=2)
            measured, events, _ = _import(path, repeats=2)
            if events != count:
                sys.exit(f"{name}, {numbers}: {events} accesses of {count}")
            ratio = measured.seconds / baseline.seconds
            figure = f"{ratio:.1f}x pandas ({measured.seconds:.2f} s against {baseline.seconds:.2f} s)"
            report(f"import {count:,} rows of {name}, {numbers}", figure, "2x at most", ratio <= 2)


def _log(log: Path, lines: int, source: str, case: str) -> tuple[Measured, float]:
    """Report one log, and give the loop's time and the capture's bytes an event."""
    line_of, loop = (_m1n1_line, _M1N1_LOOP) if source == "m1n1" else (_mmiotrace_line, _MMIOTRACE_LOOP)
    _write_log(log, lines, line_of, 0.1 * (case == "10% other lines"), case == "distinct values")
    baseline = run_python(loop, log)
    measured, events, size = _import(log, repeats=2)
    if events != int(baseline.output):
        sys.exit(f"{source}, {case}: {events} accesses, but the loop finds {baseline.output}")
    ratio = baseline.seconds / measured.seconds
    figure = f"{ratio:.1f}x ({measured.seconds:.2f} s against {baseline.seconds:.2f} s), {size:.1f} B/event"
    report(f"import {lines:,} {source} lines, {case}", figure, "3x", ratio >= 3)
    return baseline, size


def _long_log(log: Path, lines: int, loop_seconds: float) -> None:
    _write_log(log, lines, _m1n1_line, 0, False)
    large, _, _ = _import(log, repeats=1)
    what, ratio = f"import {lines:,} m1n1 lines", loop_seconds / large.seconds
    report(what, f"{ratio:.1f}x the loop's rate ({large.seconds:.1f} s)", "3x", ratio >= 3)
    report(f"{what}, peak memory", f"{large.peak_mb:.0f} MB", "600 MB", large.peak_mb < 600)


def main() -> None:
    """Run the benchmark."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1.0, help="fraction of the published sizes to run")
    parser.add_argument("--long", action="store_true", help="also harder logs, and one of 40 million lines")
    options = parser.parse_args()
    lines = max(1000, int(4_000_000 * options.scale))
    with tempfile.TemporaryDirectory() as folder:
        _tables(folder, lines // 4)
        log = Path(folder, "trace.log")
        for source in ("mmiotrace", "m1n1"):
            for case in ("distinct values", "10% other lines", "plain") if options.long else ("plain",):
                baseline, size = _log(log, lines, source, case)
        report("m1n1 capture, bytes an event", f"{size:.2f}", "4", size <= 4)
        if options.long:
            _long_log(log, 10 * lines, 10 * baseline.seconds)


if __name__ == "__main__":
    main()
