import struct
from random import Random

import pytest
from support.hook_bench import Bench, named

from captures.events import UNMAPPED
from tracers.simulated.ane.firmware_driver import FirmwareDriver
from tracers.simulated.steps import Access, Store

RAM = 0x8_0000_0000


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path, "t6021")


def messages(rows, queue):
    return [(row["name"], row["value"]) for row in rows if row["queue"] == queue]


@pytest.mark.parametrize("chip", ["t8103", "t6000", "t8112", "t6021", "t6030", "t8132", "t8142"])
def test_a_call_is_tied_to_its_program_completion_and_interrupt(tmp_path, chip):
    bench = Bench(tmp_path, chip)
    bench.play(bench.started("firmware").run(0))
    rows = bench.finish()
    [tasks], [call], [completion] = (named(rows, name) for name in ("tasks", "submit", "complete"))
    assert (tasks["data"], rows[tasks["link"]]["value"]) == (bench.stream.data, 0x200)
    assert (call["value"], call["attrs"]) == (0x204, {"program": tasks["seq"]})
    assert (completion["value"], completion["link"], completion["queue"]) == (0x300, call["seq"], "IO_T2H")
    assert completion["attrs"]["interrupt"] == max(row["seq"] for row in rows if row["kind"] == "irq")
    assert messages(rows, "IO")[-2:] == [("submit", 0x204), ("reply", 0x204)]
    assert messages(rows, "SHAREDMALLOC") == [("command", None), ("reply", None)]
    assert [row["data"] for row in rows if row["queue"] == "TERMINAL"] == [b"simulated firmware is up\n"]
    assert bench.info.notices == []


def test_only_doorbells_the_handshake_and_pending_reads_stop_the_guest(bench):
    bench.play(bench.started("firmware").run(0))
    assert {stop.addr - 0x284000000 for stop in bench.hv.stops} == {0x1840048, 0x184004C, 0x1844000, 0x184C000}


@pytest.mark.parametrize(
    ("chip", "control", "base", "levels"),
    [
        ("t6000", (0x100, 0x80), (0x200, lambda table: 1 << 31 | table >> 12), 2),
        ("t6021", (0x1000, 1), (0x1400, lambda table: table >> 14 << 2 | 1), 2),
        ("t6021", (0x1000, 9), (0x1400, lambda table: table >> 14 << 2 | 1), 3),
        ("t6021", (0x1000, 2), (0x1400, lambda table: 0), 0),
    ],
    ids=["t6000", "t8110 with three levels", "t8110 with four levels", "bypass"],
)
def test_tables_and_rings_laid_out_by_hand_are_followed(tmp_path, chip, control, base, levels):
    """By m1n1's dart8020.py and dart8110.py and omarchy-ane's driver, not by our database."""
    bench = Bench(tmp_path, chip)
    engine, dart = 0x284000000, 0x285800000
    page = RAM + 0x40000
    addr = {0: page, 2: 5 << 25 | 6 << 14, 3: 16 << 36 | 0x405 << 25 | 6 << 14}[levels]
    tables = [*[RAM + 16384 * n for n in (2, 7, 4)][:levels], page]
    for table, target, shift in zip(tables, tables[1:], (36, 25, 14)[-levels:], strict=False):
        bench.play(Store(table + 8 * (addr >> shift & 0x7FF), struct.pack("<Q", target >> 14 << 10 | 1)))
    load = bytearray(0x1C0)
    struct.pack_into("<H", load, 4, 0x200)
    struct.pack_into("<QQ", load, 8 + 2 * 0x30 + 0x18, addr + 0x3000, 5)
    bench.play(
        Access(False, dart + control[0], control[1]),  # a locked DART is only ever read
        Access(False, dart + base[0], base[1](tables[0])),
        Store(page, struct.pack("<64sIIQQ", b"IO", 0, 1, 16, addr + 0x1000)),
        Access(True, engine + 0x1840064, 0xF7FBDFF9),
        Access(False, engine + 0x1840064, 0x08042006),
        Access(False, engine + 0x1840048, addr, 8),
        Store(page + 0x1000, struct.pack("<QQQ", addr + 0x2000, 0x1C0, 0x1C0)),
        Store(page + 0x2000, bytes(load)),
        Store(page + 0x3000, b"tasks"),
        Access(True, engine + 0x1844000, 2),
    )
    rows = bench.finish()
    assert named(rows, "command")[0]["data"] == load
    assert named(rows, "tasks")[0]["data"] == b"tasks"


def test_rings_wrap_and_each_call_finds_its_own_program(bench):
    driver = bench.started("firmware")
    other = bench.stream._replace(data=bench.stream.data + bytes(16))
    bench.play(driver.load(other), *(driver.run(number % 2) for number in range(40)))
    rows = bench.finish()
    calls = named(rows, "submit")
    assert [rows[call["attrs"]["program"]]["data"] for call in calls] == [bench.stream.data, other.data] * 20
    assert [row["link"] for row in named(rows, "complete")] == [call["seq"] for call in calls]
    assert bench.info.notices == []


def test_an_unknown_command_keeps_its_bytes(bench):
    request, answer = struct.pack("<IHH8s", 0, 0x6543, 0, b"question"), struct.pack("<IHH8s", 0, 0x6543, 0, b"response")
    bench.play(bench.started("firmware").exchange("DEBUG", request, answer))
    sent, received = [row for row in bench.finish() if row["queue"] == "DEBUG"]
    assert (sent["value"], sent["data"], received["data"], received["link"]) == (0x6543, request, answer, sent["seq"])


def test_calls_that_overlap_end_oldest_first_and_a_refused_one_never_ends(bench):
    driver = bench.started("firmware")
    call = driver.call(0)
    bench.play(driver.exchange("IO", call, call[:6] + b"\1\0" + call[8:]))
    bench.play(driver.exchange("IO", call), driver.exchange("IO", call))
    bench.play(driver.notify("IO_T2H", driver.event(0, "finished")), driver.notify("IO_T2H", driver.event(0, "failed")))
    rows = bench.finish()
    ends = [(row["link"], row["attrs"].get("failed")) for row in named(rows, "complete")]
    assert ends == [(named(rows, "submit")[1]["seq"], None), (named(rows, "submit")[2]["seq"], True)]


def test_a_driver_that_polls_and_reuses_its_buffer_loses_only_the_answers(bench):
    machine = bench.machine
    driver = FirmwareDriver(machine)
    bench.play(machine.power_up(), driver.start())
    driver.signal = lambda channel: iter(())
    bench.play(driver.load(bench.stream), *(driver.run(0) for _ in range(40)))
    rows = bench.finish()
    [tasks], calls = named(rows, "tasks"), named(rows, "submit")
    assert [call["attrs"] for call in calls] == [{"program": tasks["seq"]}] * 40
    assert [row["link"] for row in named(rows, "complete")] == [call["seq"] for call in calls]
    assert [(row["data"], row["attrs"]) for row in named(rows, "reply", value=0x200)] == [(None, {"missed": True})]
    assert bench.noticed("given the next new id")


def test_a_command_answered_before_its_doorbell_is_still_recorded(bench):
    driver = bench.started("firmware")
    ping = driver.message("ping", {})
    for _ in range(9):
        slot = bench.play(driver.post("DEBUG", driver.command_buffer, ping))
        bench.play(driver.settle(slot, driver.command_buffer, ping), driver.ring_bell("DEBUG"))
    # The ninth left its slot and buffer just as they were, and shows only when the next one skips its slot.
    bench.play(driver.exchange("DEBUG", ping))
    rows = bench.finish()
    commands = named(rows, "command", queue="DEBUG")
    assert [row["attrs"] for row in commands] == [{"answered": True}] * 8 + [{"missed": True}, {}]
    assert [row["link"] for row in named(rows, "reply", queue="DEBUG")] == [
        row["seq"] for row in commands[:8] + commands[9:]
    ]


def test_spurious_signals_record_no_message(bench):
    driver = bench.started("firmware")
    bench.play(*(driver.run(0) for _ in range(70)))
    before = bench.hv.mmio_workbench.recorder.count
    bench.play(bench.machine.write("fw.doorbell", 0xFF), bench.machine.read("fw.pending", 0xFF))
    assert [row["kind"] for row in bench.finish()[before:]] == ["write", "read"]


def test_a_restarted_firmware_is_followed_from_its_new_table(bench):
    bench.play(bench.started("firmware").run(0))
    bench.stream = bench.stream._replace(data=bench.stream.data + bytes(16))
    bench.play(bench.started("firmware").run(0))
    rows = bench.finish()
    assert [call["attrs"]["program"] for call in named(rows, "submit")] == [row["seq"] for row in named(rows, "tasks")]
    assert len(named(rows, "channels")) == len(named(rows, "complete")) == 2


def test_unmapped_commands_and_programs_are_recorded_as_such(bench):
    driver = bench.started("firmware")
    bench.play(driver.exchange("IO", driver.message("load_program", {"tasks_address": 0x4000, "tasks_size": 1 << 60})))
    bench.play(
        driver.post("DEBUG", driver.command_buffer, bytes(8)), bench.machine.remap(driver.command_buffer, 1, False)
    )
    bench.play(driver.ring_bell("DEBUG"))
    rows = bench.finish()
    assert [(row["data"], row["flags"]) for row in (named(rows, "tasks")[1], rows[-1])] == [(None, UNMAPPED)] * 2


def test_a_doorbell_without_a_handshake_is_pointed_out(bench):
    bench.play(bench.machine.write("fw.doorbell", 2))
    assert [row["kind"] for row in bench.finish()] == ["write"]
    assert bench.noticed("its handshake was not seen")


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(12))
def test_garbage_in_the_guests_memory_harms_nothing(bench, seed):
    random, machine = Random(seed), bench.machine
    driver = FirmwareDriver(machine)
    for part in (machine.power_up(), driver.start(), driver.load(bench.stream), driver.run(0), driver.run(0)):
        for step in part:
            if isinstance(step, Store) and random.random() < 0.15:
                data = bytearray(step.data)
                data[random.randrange(min(len(data), 0x90))] = random.randrange(256)
                step = step._replace(data=bytes(data))
            bench.play(step)
    rows = bench.finish()
    assert sum(row["kind"] in ("read", "write") for row in rows) == sum(type(s) is Access for s in bench.steps)


@pytest.mark.parametrize("unloads", [False, True])
def test_a_call_is_never_given_a_program_that_may_not_be_its_own(bench, unloads):
    driver = bench.started("firmware")
    if unloads:
        bench.play(driver.exchange("IO", driver.message("unload_program", {})))
    driver.signal = lambda channel: iter(())
    other = bench.stream._replace(data=bench.stream.data + bytes(16))
    bench.play(driver.load(other), driver.run(0), driver.run(1))
    rows = bench.finish()
    first, second = (row["seq"] for row in named(rows, "tasks"))
    # After an unload, the load whose answer was missed could have taken the first program's id.
    assert [call["attrs"].get("program") for call in named(rows, "submit")] == [None if unloads else first, second]
