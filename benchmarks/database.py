"""Loading the register database, against only parsing its TOML; and editing a long history and a large import."""

from __future__ import annotations

import os
import tempfile
import time
from pathlib import Path

from benchmarks.harness import MMIO, report, run_command, run_python, scale_argument
from register_db import Editor

_TIMED = """
import sys, time, tomllib
from register_db import load
from register_db.files.selection import SHIPPED
start = time.perf_counter()
{}
print(time.perf_counter() - start)
"""
_PARSE = "[tomllib.loads(path.read_text()) for path in SHIPPED.rglob('*.toml') if 'history' not in path.parts]"


def _seconds(code: str, repeats: int) -> float:
    return min(float(run_python(_TIMED.format(code)).output) for _ in range(repeats))


def _svd(peripherals: int) -> str:
    """A microcontroller with 50 registers of 8 fields in each peripheral."""
    fields = "".join(
        f"<field><name>F{n}</name><description>Setting {n} of the register.</description>"
        f"<bitOffset>{4 * n}</bitOffset><bitWidth>3</bitWidth></field>"
        for n in range(8)
    )
    registers = "".join(
        f"<register><name>R{n}</name><addressOffset>{4 * n}</addressOffset><fields>{fields}</fields></register>"
        for n in range(50)
    )
    listed = "".join(
        f"<peripheral><name>P{n}</name><baseAddress>{0x40000000 + 0x1000 * n}</baseAddress>"
        f"<registers>{registers}</registers></peripheral>"
        for n in range(peripherals)
    )
    return f"<device><name>Large</name><size>32</size><peripherals>{listed}</peripherals></device>"


def _after_import(scratch: Path, scale: float) -> None:
    peripherals = max(1, round(100 * scale))
    (scratch / "large.svd").write_text(_svd(peripherals))
    imported = run_command([MMIO, "db", "import", scratch / "large.svd", "--db", scratch / "large"])
    report(f"importing an SVD of {400 * peripherals:,} fields", f"{imported.seconds:.1f} s")

    def promote(folder: str, number: int) -> float:
        place = ["--space", "p0", "--addr", hex(4 * number), "--bits", "3", "--why", "A test."]
        return run_command([MMIO, "db", "promote", f"p0.found{number}", *place, "--db", scratch / folder]).seconds

    empty, large = map(min, zip(*((promote(f"empty{n}", n), promote("large", n)) for n in range(5)), strict=True))
    figure = f"{large:.2f} s, {large / empty:.2f} times one in an empty folder"
    report("`mmio db promote` into one of its devices", figure, "at most 2", large <= 2 * empty)


def main() -> None:
    """Run the benchmark."""
    scale = scale_argument(__doc__)
    findings = max(2, round(100 * scale))
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["XDG_CACHE_HOME"] = scratch
        baseline, first = _seconds(_PARSE, 3), _seconds("load('@shipped')", 1)
        editor, times = Editor(Path(scratch, "findings"), "benchmark"), []
        for number in range(findings):
            start = time.perf_counter()
            editor.promote(f"sweep.word{number}", chip="h13", addr=0x2F000 + 4 * number, bits="7:0", why="A sweep.")
            times.append(time.perf_counter() - start)
        for what, seconds in {
            "first load, with an empty cache": first,
            "later loads": _seconds("load('@shipped')", 5),
            "a later load, and one chip's task fields": _seconds("load('@shipped').layout('task', 'h13')", 5),
            f"a load with {findings} findings": _seconds(f"load({str(editor.folder)!r})", 5),
            f"promoting one more after {findings}": min(times[-3:]),
        }.items():
            report(what, f"{1000 * seconds:.0f} ms, {seconds / baseline:.2f} times parsing the shipped TOML")
        _after_import(Path(scratch), scale)


if __name__ == "__main__":
    main()
