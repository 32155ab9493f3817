"""What the hook may read and what it records, in the simulated hypervisor and in m1n1's own Python."""

import csv
import os
import subprocess
import sys

import pytest
from support.hook_bench import accesses, named, played, rows_of
from support.hook_runner import run

import register_db
import workbench
from captures.events import CUT_SHORT, UNMAPPED
from captures.recovery import open_capture
from tracers.hook_script import Settings, hook_script
from tracers.simulated.ane.machine import Machine
from tracers.simulated.ane.network import network_stream
from tracers.simulated.ane.target import guest_steps
from tracers.simulated.steps import Access, Store

M1N1 = os.environ.get("M1N1_PATH") and os.path.abspath(os.environ["M1N1_PATH"])
needs_m1n1 = pytest.mark.skipif(not M1N1, reason="M1N1_PATH names no m1n1 checkout")
in_both = pytest.mark.parametrize("m1n1", [None, pytest.param(M1N1, marks=needs_m1n1)], ids=["simulated", "m1n1"])
# From Apple's device tree for the M2 Max.
ANE0 = [(0x284000000, 0x2000000), (0x28E080000, 0x4034), (0x28E08C000, 0x4000)]


def record(folder, steps, m1n1, setup="", machine=None):
    db = register_db.load()
    tree = (machine or Machine(db, "t6021")).describe()
    tree.nodes["/arm-io/ane"]["reg"] = ANE0
    script = folder / "trace.py"
    script.write_text(hook_script(db, Settings(str(folder / "run.parquet")), ["t6021"]))
    seen = run(folder, tree, steps, [script], m1n1, setup=setup)
    assert seen["violations"] == []
    return rows_of(folder / "run.parquet"), open_capture(folder / "run.parquet").info, seen


@in_both
def test_a_carve_out_is_never_read(tmp_path, m1n1):
    machine = Machine(register_db.load(), "t6021")
    stream = network_stream(machine.db, "t6021")
    steps = list(guest_steps(machine, [stream], "firmware"))
    start = next(step.addr for step in steps if type(step) is Store and step.data == stream.data) + 0x40
    setup = f"""
for name in ("RAM-LOW", "RAM-HIGH"):  # as HV.unmap_carveouts does
    hv.del_tracer(range({start}, {start + 0x40}), name)
seen = []
iface.readmem = lambda addr, size, seen=seen, read=iface.readmem: seen.append((addr, size)) or read(addr, size)
"""
    rows, info, seen = record(tmp_path, steps, m1n1, setup, machine)
    assert seen["seen"]
    assert not [addr for addr, size in seen["seen"] if addr < start + 0x40 and addr + size > start]
    assert [(row["bytes"], row["flags"]) for row in named(rows, "tasks")] == [
        (stream.data[:0x40], UNMAPPED | CUT_SHORT)
    ]
    assert "protected memory" in info.notices[0]


@in_both
def test_the_power_gates_and_the_domains_around_the_engine_are_recorded(tmp_path, m1n1):
    wanted = [Access(True, addr, 3) for addr in (0x28E08C000, 0x28E08D2CC, 0x28E08D3CC, 0x28E080218, 0x2902803E0)]
    rows, info, _ = record(tmp_path, [*wanted, Access(True, 0x28E080400, 15)], m1n1)
    assert accesses(rows) == played(wanted)
    assert (info.notices, info.details["only_power_registers"]) == ([], ["0x28e080000+0x4034"])


def test_every_write_of_a_real_bring_up_is_recorded(tmp_path, corpus):
    with open(corpus / "traces/table/m2max-macos13.5-ane-bringup.csv") as table:
        steps = [Access(True, int(row["addr"], 16), int(row["value"], 16)) for row in csv.DictReader(table)]
    assert len(steps) == 151
    assert accesses(record(tmp_path, steps, M1N1)[0]) == played(steps)


@pytest.mark.slow
@needs_m1n1
def test_registers_that_m1n1_takes_at_the_start_are_named(tmp_path):
    # On a real machine, the fabric's domains are the parents of the serial port's.
    setup = """
def parents_too(hv=hv, reserved=TraceMode.RESERVED, essential=hv.map_essential):
    essential()
    hv.add_tracer(range(0x28e080100, 0x28e080104), "PMGR HACK", reserved)
hv.map_essential = parents_too
"""
    _, info, _ = record(tmp_path, [Access(True, 0x28E08C000, 1)], M1N1, setup)
    assert ["keeps them to itself: 0x28e080100+0x4;" in notice for notice in info.notices] == [True]


@pytest.mark.slow
@needs_m1n1
def test_a_replay_stops_at_a_fault(tmp_path):
    log = tmp_path / "m1n1.log"
    log.write_text("".join(f"[0x0] MMIO: W.4   {addr:#x} (x, offset 0x0) = 0x1\n" for addr in (0x1000, 0x2000, 0x3000)))
    workbench.load(log).export(tmp_path / "replay.py")
    host = f"""
import runpy, sys, types
sys.path += [{os.path.join(M1N1, "proxyclient")!r}, {os.path.dirname(sys.modules[run.__module__].__file__)!r}]
from hook_runner import real_hypervisor
from tracers.simulated.hypervisor import Ram
from tracers.simulated.ane.machine import Machine
import register_db
hv, port = real_hypervisor({M1N1!r}, Machine(register_db.load(), "t8103").describe(), Ram(), [])
faults = [0]
def write32(addr, value):
    print("wrote", hex(addr))
    faults[0] += addr == 0x2000
hv.p.write32, hv.p.get_exc_count = write32, lambda: faults[0]
sys.modules["m1n1.setup"] = types.SimpleNamespace(p=hv.p, u=hv.u)
runpy.run_path("replay.py")
"""
    done = subprocess.run([sys.executable, "-B", "-c", host], cwd=tmp_path, capture_output=True, text=True)
    assert [line for line in done.stdout.splitlines() if line.startswith("wrote")] == ["wrote 0x1000", "wrote 0x2000"]
    assert "event 1: the access to 0x2000 failed" in done.stderr
    assert "ProxyError" in done.stderr
