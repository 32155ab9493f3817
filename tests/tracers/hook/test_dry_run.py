"""`mmio hook --dry-run`, in the simulated hypervisor and in m1n1's own Python."""

import os
import re

import pytest
from support.hook_bench import Bench, accesses, played, rows_of
from support.hook_runner import run

import register_db
from tracers.hook.tap import TRACER_NAME
from tracers.simulated.ane.machine import Machine
from tracers.simulated.steps import Access

M1N1 = os.environ.get("M1N1_PATH") and os.path.abspath(os.environ["M1N1_PATH"])


def ours(hv):
    zones = hv.mmio_maps.overlaps(range(1 << 48))
    return [(zone, tracers[TRACER_NAME][0].name) for zone, tracers in zones if TRACER_NAME in tracers]


@pytest.mark.parametrize("chip", ["t8103", "t6021"])
def test_it_touches_nothing_and_tells_what_a_recording_then_does(tmp_path, capsys, chip):
    bench = Bench(tmp_path, chip, dry_run=True)
    told = capsys.readouterr().err
    assert (ours(bench.hv), bench.hv.interrupt_map, list(tmp_path.iterdir())) == ([], {}, [])
    assert f"dry run on {chip} (in the database)" in told and "notice" not in told
    assert f"interrupts: {bench.machine.interrupt} (ane)" in told
    assert " ".join(map(hex, bench.machine.darts)) in told

    bench.hv.shell_locals["start_recording"]()
    spans = re.findall(r"(0x\w+)\+(0x\w+)", re.search("would record reads.*?would", told, re.DOTALL)[0])
    promised = [range(int(start, 16), int(start, 16) + int(size, 16)) for start, size in spans]
    zones = ours(bench.hv)
    assert all(any(zone.start in span for span in promised) for zone, _ in zones)
    assert all(any(span.start in zone for zone, _ in zones) for span in promised)
    stops = {addr for zone, mode in zones if mode != "ASYNC" for addr in zone[::4]}
    assert {int(addr, 16) for addr in re.findall(r"\((0x\w+)\)", told)} == stops != set()
    bench.finish()


def test_it_says_what_is_missing(tmp_path, capsys):
    def rename(tree):
        tree.nodes["/arm-io/ane-core"] = tree.nodes.pop("/arm-io/ane")

    Bench(tmp_path, change_tree=rename, dry_run=True)
    told = capsys.readouterr().err
    assert "  nothing\n" in told
    assert re.search(r"notice: the device tree has no Neural Engine under /arm-io \(it has .*ane-core", told)


@pytest.mark.slow
@pytest.mark.skipif(not M1N1, reason="M1N1_PATH names no m1n1 checkout")
@pytest.mark.parametrize("typed", [[], ["start_recording()"]])
def test_in_m1n1_only_start_recording_records(tmp_path, mmio, typed):
    machine, script = Machine(register_db.load(), "t8103"), tmp_path / "trace.py"
    script.write_text(mmio("hook", "--dry-run", "-o", tmp_path / "run.parquet")[1])
    steps = [Access(True, machine.base + 0x100, 7)] * len(typed)
    setup = "\n".join([f"hv.run_script({str(script)!r})", *(f"hv.run_code({line!r})" for line in typed)])
    seen = run(tmp_path, machine.describe(), steps, [], M1N1, setup=setup)
    assert "the direct path, stopping the guest at tm.push (0x26bc24008)" in seen["errors"]
    assert f"may read {len(machine.describe().ram) >> 20:,} MiB" in seen["errors"]
    assert seen["violations"] == []
    assert (tmp_path / "run.parquet").exists() == bool(typed)
    assert not typed or accesses(rows_of(tmp_path / "run.parquet")) == played(steps)
