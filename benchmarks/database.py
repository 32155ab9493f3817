"""Loading the register database, against only parsing its TOML; and editing a folder that has a long history."""

from __future__ import annotations

import os
import tempfile
import time
from pathlib import Path

from benchmarks.harness import report, run_python, scale_argument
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


def main() -> None:
    """Run the benchmark."""
    findings = max(2, round(100 * scale_argument(__doc__)))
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


if __name__ == "__main__":
    main()
