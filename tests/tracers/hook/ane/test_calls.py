"""Which tasks a call runs, and calls that the database can't read."""

import struct

import pytest
from support.hook_bench import Bench, named

import workbench
from decoders.ane.task_builder import make_stream, make_task
from tracers.simulated.ane.firmware_driver import FirmwareDriver

pytestmark = pytest.mark.filterwarnings("ignore::workbench.Notice")


def procedure_section(*chains, kind=3, segments=1):
    """As omarchy-ane lists an H14 one, word by word."""
    first = 8 + 16 * len(chains)
    table = b"".join(struct.pack("<QQ", first + 32 * number, 32) for number in range(len(chains)))
    bodies = b"".join(struct.pack("<8I", 1, kind, 0, 0, segments, chain, 0xFFFFFFFF, 4) for chain in chains)
    return struct.pack("<Q", len(chains)) + table + bodies


def record(folder, chip, procedures, calls, output=None):
    """Load a program with chains of widths [10] and [20, 30], and call it."""
    bench = Bench(folder, chip)
    one, two = (
        make_stream(bench.db, chip, [make_task(bench.db, chip, {"common.in_width": w}) for w in ws])
        for ws in ([10], [20, 30])
    )
    start = len(one.data) + -len(one.data) % 16
    chains = struct.pack("<Q4IQQ4IQQ", 2, 0, 1, 0, 0, 0, len(one.data), 0, 2, 0, 0, start, len(two.data))
    stream = one._replace(data=one.data.ljust(start, b"\0") + two.data) if chip == "t6021" else two
    driver = FirmwareDriver(bench.machine)
    bench.play(bench.machine.power_up(), driver.start())
    bench.play(driver.load(stream, procedures=procedures, task_properties=chains, operations=b"\1\0\0\0"))
    if output:
        bench.load(output)
    bench.play(*(driver.run(0, procedure) for procedure in calls))
    rows = bench.finish(output)
    run = workbench.load(output or bench.output)
    tasks = run.tasks()
    widths = [tasks[tasks.submission == row["seq"]]["common.in_width"].tolist() for row in named(rows, "submit")]
    return widths, run, rows


@pytest.mark.parametrize("second_capture", [False, True])
def test_a_call_gets_its_own_procedures_tasks(tmp_path, second_capture):
    section = procedure_section(1, 0)
    widths, run, rows = record(
        tmp_path, "t6021", section, [0, 1, 0], tmp_path / "2.parquet" if second_capture else None
    )
    assert widths == [[20, 30], [10], [20, 30]]
    assert (len(run.tasks()), run.notices) == (5, [])
    assert [named(rows, name)[0]["bytes"] for name in ("procedures", "operations")] == [section, b"\1\0\0\0"]


@pytest.mark.parametrize(
    ("chip", "section", "procedure", "why"),
    [
        ("t8103", procedure_section(0, 1), 0, "has no procedure.kind on t8103"),
        ("t8132", procedure_section(0, 1), 1, "has no procedures.count"),
        ("t6021", procedure_section(0, 1), 2, "lists 2 in all"),
        ("t6021", procedure_section(0, 7), 1, "chain 7"),
        ("t6021", procedure_section(0, 1, kind=0), 1, "of kind 0"),
        ("t6021", procedure_section(0, 1, segments=2), 1, "2 chains"),
        ("t6021", procedure_section(0, 1)[:50], 1, "not recorded as far as"),
    ],
    ids=["h13", "h16", "id", "chain", "kind", "segments", "short"],
)
def test_a_procedure_that_cannot_be_followed_gets_a_notice_and_no_tasks(tmp_path, chip, section, procedure, why):
    widths, run, _ = record(tmp_path, chip, section, [procedure])
    assert widths == [[]]
    assert len(run.tasks()) >= 2
    assert [why in notice for notice in run.notices] == [True]


@pytest.mark.parametrize(("chip", "doubts"), [("t8103", 0), ("t8132", 1)])
def test_the_first_procedure_has_all_tasks_unless_others_are_listed(tmp_path, chip, doubts):
    widths, run, _ = record(tmp_path, chip, procedure_section(0), [0])
    assert (widths, len(run.notices)) == ([[20, 30]], doubts)


@pytest.mark.parametrize(("command", "is_named"), [(0x209, True), (0x20B, True), (0x2F0, True), (0x20D, False)])
def test_a_call_without_a_layout_says_what_to_do(tmp_path, command, is_named):
    bench = Bench(tmp_path, "t6021")
    driver = bench.started("firmware")
    call = driver.call(0)
    bench.play(driver.exchange("IO", call[:4] + struct.pack("<H", command) + call[6:]))
    bench.play(driver.notify("IO_T2H", driver.event(0, "finished")))
    assert named(bench.finish(), "submit") == []
    assert bench.noticed(f"command {command:#x}") == is_named
    assert bench.noticed("a call that was not seen")
    assert all("mmio hook --db" in notice for notice in bench.info.notices)
