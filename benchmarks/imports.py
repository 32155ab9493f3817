"""The whole `mmio import` command against a plain Python regex loop, on made-up logs of 4 and 40 million lines."""

from __future__ import annotations

import random
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.harness import MMIO, Measured, report, run_command, run_python, scale_argument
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


def main() -> None:
    """Run the benchmark."""
    lines = max(1000, int(4_000_000 * scale_argument(__doc__)))
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "trace.log")
        for name, line_of, loop in (("mmiotrace", _mmiotrace_line, _MMIOTRACE_LOOP), ("m1n1", _m1n1_line, _M1N1_LOOP)):
            for case, others, distinct in (
                ("distinct values", 0, True),
                ("10% other lines", 0.1, False),
                ("plain", 0, False),
            ):
                _write_log(log, lines, line_of, others, distinct)
                baseline = run_python(loop, log, repeats=3)
                measured, events, size = _import(log, repeats=3)
                if events != int(baseline.output):
                    sys.exit(f"{name}, {case}: {events} accesses, but the loop finds {baseline.output}")
                ratio = baseline.seconds / measured.seconds
                figure = f"{ratio:.1f}x ({measured.seconds:.2f} s against {baseline.seconds:.2f} s), {size:.1f} B/event"
                report(f"import {lines:,} {name} lines, {case}", figure, "3x", ratio >= 3)
        report("m1n1 capture, bytes an event", f"{size:.2f}", "4", size <= 4)
        _write_log(log, 10 * lines, _m1n1_line, 0, False)
        large, _, _ = _import(log, repeats=1)
        ratio = 10 * baseline.seconds / large.seconds
        report(
            f"import {10 * lines:,} m1n1 lines",
            f"{ratio:.1f}x the loop's rate ({large.seconds:.1f} s)",
            "3x",
            ratio >= 3,
        )
        report(
            f"import {10 * lines:,} m1n1 lines, peak memory", f"{large.peak_mb:.0f} MB", "600 MB", large.peak_mb < 600
        )


if __name__ == "__main__":
    main()
