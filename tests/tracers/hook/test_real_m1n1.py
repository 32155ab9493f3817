"""The generated script in other interpreters, and inside m1n1's own Python."""

import os
import sys

import pytest
from support.hook_bench import accesses, named, played, rows_of
from support.hook_runner import run
from support.logs import read

import register_db
from captures.store import Capture
from tracers.hook_script import Settings, hook_script
from tracers.simulated.ane.machine import Machine
from tracers.simulated.ane.network import network_stream
from tracers.simulated.ane.target import guest_steps
from tracers.simulated.steps import Access, Interrupt, Mark

M1N1 = os.environ.get("M1N1_PATH") and os.path.abspath(os.environ["M1N1_PATH"])
OLD_PYTHON = os.environ.get("MMIO_OLD_PYTHON")
needs_m1n1 = pytest.mark.skipif(not M1N1, reason="M1N1_PATH names no m1n1 checkout")
needs_old_python = pytest.mark.skipif(not OLD_PYTHON, reason="MMIO_OLD_PYTHON names no interpreter")
pytestmark = pytest.mark.slow
COMPARED = (
    "kind",
    "cpu",
    "pc",
    "device",
    "addr",
    "offset",
    "width",
    "value",
    "name",
    "queue",
    "link",
    "bytes",
    "attrs",
)


def prepare(folder, chip, path, **settings):
    folder.mkdir(exist_ok=True)
    db = register_db.load()
    machine, stream = Machine(db, chip, seed=3), network_stream(db, chip)
    script = folder / "trace.py"
    script.write_text(hook_script(db, Settings(str(folder / "run.parquet"), sealer=sys.executable, **settings), [chip]))
    return machine, stream, list(guest_steps(machine, [stream], path, runs=2)), script


def check_session(folder, stream, steps, seen):
    assert seen["violations"] == []
    assert "Traceback" not in seen["errors"]
    assert Capture(folder / "run.parquet").info.notices == []  # sealed at exit, by our own interpreter
    rows = rows_of(folder / "run.parquet")
    assert accesses(rows) == played(steps)
    assert [row["value"] for row in rows if row["kind"] == "irq"] == [s.number for s in steps if type(s) is Interrupt]
    assert [row["name"] for row in rows if row["kind"] == "mark"] == [s.text for s in steps if type(s) is Mark]
    assert {row["bytes"] for row in named(rows, "tasks")} == {stream.data}
    completions = named(rows, "complete")
    assert [row["link"] for row in completions] == [row["seq"] for row in named(rows, "submit")]
    assert [rows[row["attrs"]["interrupt"]]["kind"] for row in completions] == ["irq", "irq"]
    return rows


@needs_m1n1
@pytest.mark.parametrize(("chip", "path"), [("t8103", "direct"), ("t6000", "direct"), ("t6021", "firmware")])
def test_m1n1_records_what_the_simulated_hypervisor_does(tmp_path, chip, path):
    outcomes = []
    for folder, m1n1 in ((tmp_path / "real", M1N1), (tmp_path / "simulated", None)):
        machine, stream, steps, script = prepare(folder, chip, path)
        seen = run(folder, machine.describe(), steps, [script], m1n1)
        rows = check_session(folder, stream, steps, seen)
        assert Capture(folder / "run.parquet").info.simulated == (m1n1 is None)
        outcomes.append(([[row[column] for column in COMPARED] for row in rows], seen["stops"]))
    assert outcomes[0] == outcomes[1]


@needs_m1n1
@pytest.mark.parametrize("mode", ["ASYNC", "SYNC"])
def test_m1n1s_other_tracers_keep_working(tmp_path, mode):
    machine, stream, steps, script = prepare(tmp_path, "t8112", "firmware")
    zone = f"range({machine.base}, {machine.base + 0x2000000})"
    setup = f"trace_range({zone}, TraceMode.{mode}); trace_irq('theirs', {machine.interrupt}, 1, 1)"
    seen = run(tmp_path, machine.describe(), steps, [script], M1N1, setup=setup)
    check_session(tmp_path, stream, steps, seen)
    printed = seen["printed"].read_text()
    assert printed.count(" MMIO: ") == sum(0 <= addr - machine.base < 0x2000000 for _, addr, _ in played(steps))
    assert printed.count("IRQ: theirs") == sum(type(step) is Interrupt for step in steps)
    assert "ERROR" not in printed


@needs_m1n1
def test_loading_again_from_m1n1s_shell_goes_on_in_the_same_capture(tmp_path):
    machine, stream, steps, script = prepare(tmp_path, "t6021", "firmware")
    steps.insert(steps.index(Mark("end inference")), f"run_script({str(script)!r})")
    check_session(tmp_path, stream, steps, run(tmp_path, machine.describe(), steps, [script, script], M1N1))
    assert [path.name for path in tmp_path.glob("run*")] == ["run.parquet"]


@needs_m1n1
def test_m1n1_takes_filters_and_wide_accesses(tmp_path):
    machine, stream, steps, script = prepare(tmp_path, "t8112", "firmware", writes_only=True, ignore=["dart.command"])
    wide = Access(True, machine.base + 0x100, 2 << 64 | 1, 16)
    seen = run(tmp_path, machine.describe(), [*steps, wide], [script], M1N1)
    rows = rows_of(tmp_path / "run.parquet")
    commands = {dart + 0x80 for dart in machine.darts}
    kept = [access for access in played(steps) if access[0] and access[1] not in commands]
    assert accesses(rows) == [*kept, (True, wide.addr, 1), (True, wide.addr + 8, 2)]
    assert [row["flags"] for row in rows[-2:]] == [1, 1]
    assert named(rows, "tasks")[0]["bytes"] == stream.data
    assert seen["violations"] == []


@needs_m1n1
@pytest.mark.parametrize("read_ahead", [True, False])
def test_bursts_through_pyserial_arrive_whole_across_the_shell_and_a_second_load(tmp_path, read_ahead):
    machine, _, _, script = prepare(tmp_path, "t8103", "direct", read_ahead=read_ahead)
    sent = [Access(True, machine.base + 4 * n, 0xAA55FF + n) for n in range(300)]
    burst = {"accesses": sent, "repeats": 3, "terminal": True}
    look = "hv.shell_locals.setdefault('seen', []).append(iface.readfull.__self__ is not iface)"
    steps = [burst, f"run_script({str(script)!r})", burst, look, "stop_recording()", burst, look]
    seen = run(tmp_path, machine.describe(), steps, [script], M1N1)
    assert accesses(rows_of(tmp_path / "run.parquet")) == played(sent) * 6
    assert (seen["seen"], seen["violations"]) == ([read_ahead, False], [])


@needs_m1n1
def test_what_m1n1_prints_of_a_session_is_imported_whole(tmp_path):
    machine, _, steps, _ = prepare(tmp_path, "t8103", "direct")
    dart = machine.darts[0]
    setup = (
        "from m1n1.hw.dart8020 import DART8020Regs; set_logfile(open('m1n1.log', 'w', buffering=1)); "
        f"trace.Tracer(hv, verbose=3, ident='T@/arm-io/dart-ane').trace_regmap({dart}, 0x4000, DART8020Regs)"
    )
    steps = [step for step in steps if type(step) is Access and 0 <= step.addr - dart < 0x4000]
    seen = run(tmp_path, machine.describe(), steps, [], M1N1, setup=setup)
    for path in (seen["printed"], tmp_path / "m1n1.log"):
        log = read(path.read_bytes())
        assert [(event["kind"] == "write", event["value"]) for event in log.events] == [s[:3:2] for s in steps]
        assert "TTBR[0][0]" in {event.get("name") for event in log.events}


@needs_old_python
@pytest.mark.parametrize("m1n1", [None, pytest.param(M1N1, marks=needs_m1n1)], ids=["simulated", "real"])
@pytest.mark.parametrize("path", ["direct", "firmware"])
def test_the_script_needs_only_python_3_9_and_m1n1s_requirements(tmp_path, path, m1n1):
    machine, stream, steps, script = prepare(tmp_path, "t8103", path)
    seen = run(tmp_path, machine.describe(), steps, [script], m1n1, python=OLD_PYTHON)
    assert seen["version"] == [3, 9]
    check_session(tmp_path, stream, steps, seen)


def test_the_script_imports_nothing_of_ours_into_its_host(tmp_path):
    machine, stream, steps, script = prepare(tmp_path, "t8103", "direct")
    seen = run(tmp_path, machine.describe(), steps, [script])
    check_session(tmp_path, stream, steps, seen)
    assert not {"captures", "decoders", "tracers", "register_db", "numpy", "pyarrow"} & set(seen["packages"])


@needs_m1n1
def test_a_lost_serial_link_leaves_a_capture_that_says_so(tmp_path):
    machine, _, steps, script = prepare(tmp_path, "t8103", "direct")
    with pytest.raises(AssertionError, match="SerialException"):
        run(tmp_path, machine.describe(), [*steps[:-5], None], [script], M1N1)
    info = Capture(tmp_path / "run.parquet").info
    assert (info.recovered, "SerialException" in info.notices[0]) == (True, True)
    assert accesses(rows_of(tmp_path / "run.parquet")) == played(steps[:-5])


@needs_m1n1
def test_a_typo_in_m1n1s_shell_is_not_taken_for_a_crash(tmp_path):
    machine, _, steps, script = prepare(tmp_path, "t8103", "direct")
    run(tmp_path, machine.describe(), [*steps, "mrak('x')"], [script], M1N1)
    assert not Capture(tmp_path / "run.parquet").info.recovered
