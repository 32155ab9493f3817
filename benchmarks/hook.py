"""The hook's event rate inside m1n1's own event loop, against m1n1's PrintTracer, and its memory over a long run."""

from __future__ import annotations

import os
import runpy
import tempfile
from pathlib import Path
from random import Random
from typing import Any

import register_db
from benchmarks.harness import report, run_python, scale_argument
from captures.journal import journal_path
from tracers.hook_script import Settings, hook_script
from tracers.simulated.ane.machine import Machine
from tracers.simulated.steps import Access

_RUNNER = Path(__file__).resolve().parents[1] / "tests" / "support" / "hook_runner.py"
_BLOCK = 1000
_LONG_RUN = 20_000_000
_SEAL = "import sys; from captures.recovery import seal; print(seal(sys.argv[1]))"

# Events go straight to the handler that the hook has given m1n1, which leaves out only m1n1's own framing.
_LONG_RUN_CODE = """
import struct, sys
from tracers.simulated.hypervisor import SimulatedHypervisor
from tracers.simulated.steps import Description
script, base, blocks = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
nodes = {"/chosen": {"chip-id": 0x8103}, "/arm-io": {}, "/arm-io/ane": {"reg": [(base, 0x2000000)], "interrupts": [1]}}
hv = SimulatedHypervisor(Description(range(1 << 35, 1 << 36), nodes, {}))
hv.run_script(script)
hv.started = True
handle, interrupt = hv.iface.evt_handlers.values()
events = [struct.pack("<IIQQQ", 2 | n % 2 << 5, 0, 1 << 63 | 4 * n, base + 4 * (n % 97), n * n) for n in range(999)]
for _ in range(blocks):
    for event in events:
        handle(event)
    interrupt(struct.pack("<IHH", 1, 1, 1))
"""


def _script(folder: str, name: str) -> tuple[Path, Path]:
    capture, script = Path(folder, f"{name}.parquet"), Path(folder, f"{name}.py")
    script.write_text(hook_script(register_db.load(), Settings(str(capture)), ["t8103"]))
    return capture, script


def _compare_rates(folder: str, machine: Machine, m1n1: str, scale: float) -> None:
    run: Any = runpy.run_path(str(_RUNNER))["run"]
    random = Random(1)
    accesses = [
        Access(random.random() < 0.5, machine.base + 4 * random.randrange(4096), random.getrandbits(32), pc=1 << 63)
        for _ in range(_BLOCK)
    ]

    def floods(blocks: int, terminal: bool) -> list[dict[str, Any]]:
        return [{"accesses": accesses, "repeats": max(1, int(blocks * scale)), "terminal": terminal}] * 3

    def rates(seen: dict[str, Any]) -> list[float]:
        each = [count / seconds for count, seconds, _ in seen["timings"]]
        return [max(each[:3]), max(each[3:])]

    setup = f"set_logfile(open('m1n1.log', 'w')); trace_range(range({machine.base}, {machine.base + 0x2000000}))"
    theirs = rates(run(folder, machine.describe(), floods(15, False) + floods(10, True), [], m1n1, setup=setup))
    script = _script(folder, "rate")[1]
    ours = rates(run(folder, machine.describe(), floods(100, False) + floods(20, True), [script], m1n1))
    ratio = ours[0] / theirs[0]
    report("m1n1's PrintTracer with a log file, in m1n1's event loop", f"{theirs[0]:,.0f} events/s")
    report("the hook, in the same loop", f"{ours[0]:,.0f} events/s, {ratio:.1f} x", "5 x", ratio >= 5)
    report("PrintTracer, with pyserial reading a pseudo-terminal", f"{theirs[1]:,.0f} events/s")
    report("the hook, likewise", f"{ours[1]:,.0f} events/s, {ours[1] / theirs[1]:.1f} x")


def _compare_memory(folder: str, machine: Machine, scale: float) -> None:
    recording, sealing = [], []
    for events in (_LONG_RUN // 20, _LONG_RUN):
        blocks = max(1, int(events * scale) // _BLOCK)
        capture, script = _script(folder, f"long-{events}")
        recorded = run_python(_LONG_RUN_CODE, script, str(machine.base), str(blocks))
        journal_bytes = os.path.getsize(journal_path(capture))
        sealed = run_python(_SEAL, capture)
        count = int(sealed.output)
        if count != blocks * _BLOCK:
            raise RuntimeError(f"{blocks * _BLOCK:,} events were sent, but the capture has {count:,}")
        report(f"recording {count:,} events", f"{recorded.seconds:.1f} s, peak {recorded.peak_mb:.0f} MB")
        report(
            f"sealing their journal of {journal_bytes / 1e6:,.0f} MB",
            f"{sealed.seconds:.1f} s, peak {sealed.peak_mb:.0f} MB",
        )
        recording.append(recorded.peak_mb)
        sealing.append(sealed.peak_mb)
    growth = recording[1] / recording[0]
    report("peak memory of recording, with 20 times the events", f"{growth:.2f} x", "flat", growth < 1.1)
    report("peak memory of sealing, with 20 times the events", f"{sealing[1] / sealing[0]:.2f} x")


def main() -> None:
    """Run the benchmark."""
    scale = scale_argument(__doc__)
    machine = Machine(register_db.load(), "t8103")
    with tempfile.TemporaryDirectory() as folder:
        if m1n1 := os.environ.get("M1N1_PATH"):
            _compare_rates(folder, machine, os.path.abspath(m1n1), scale)
        else:
            print("M1N1_PATH names no m1n1 checkout, so the comparison with its PrintTracer is skipped.")
        _compare_memory(folder, machine, scale)


if __name__ == "__main__":
    main()
