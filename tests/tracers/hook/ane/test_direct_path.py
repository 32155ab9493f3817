import struct

import pytest
from support.hook_bench import Bench, named

from captures.events import CUT_SHORT, UNMAPPED
from tracers.simulated.ane.direct_driver import DirectDriver
from tracers.simulated.steps import Access, Interrupt, Store

# By eiln/ane's ane_tm.c and m1n1's dart8020.py, not by our database.
TM, TQ, DART = 0x26BC24000, 0x26BC25000, 0x26B800000
RAM = 0x8_0000_0000


def submit(addr, size, count, queue=4, network=0x40, stream=None):
    yield Access(True, TQ + 0x148 * queue + 0x20, addr if stream is None else stream)
    yield Access(True, TQ + 0x148 * queue + 0xA0, network << 8 | 1)
    yield Access(True, TM, addr)
    yield Access(True, TM + 4, (size // 4 - 1) << 16 | count)
    yield Access(True, TM + 8, queue << 8 | 5)


def finished(network=0x40, fifo=0):
    return Access(False, TM + 0x18 + 0x14 * fifo, network << 16)


def upload(bench, data):
    return bench.play(bench.machine.power_up(), bench.machine.upload(data))


def test_a_submission_is_tied_to_its_doorbell_tasks_interrupt_and_completion(tmp_path):
    bench = Bench(tmp_path)
    bench.play(bench.started("direct").run(0))
    rows = bench.finish()
    [submission], [tasks], [completion] = (named(rows, name) for name in ("submit", "tasks", "complete"))
    assert (rows[submission["link"]]["addr"], submission["queue"]) == (TM + 8, "4")
    assert (tasks["link"], tasks["data"]) == (submission["seq"], bench.stream.data)
    assert tasks["attrs"] == {"first_size": bench.stream.first_size, "count": 4}
    assert completion["link"] == submission["seq"]
    assert rows[completion["attrs"]["interrupt"]]["kind"] == "irq"
    assert [stop.addr for stop in bench.hv.stops] == [TM + 8]
    assert bench.info.notices == []


def test_page_tables_laid_out_by_hand_are_followed(tmp_path):
    bench = Bench(tmp_path)
    top, leaf, first, second = (RAM + 0x4000 * n for n in (5, 9, 40, 3))
    data, addr = bench.stream.data, 3 << 25 | 7 << 14 | 0x3F00
    bench.play(
        Store(top + 8 * 3, struct.pack("<Q", leaf | 1)),
        Store(leaf + 8 * 7, struct.pack("<QQ", 0xFFF << 40 | first | 3, 0xFFF << 40 | second | 3)),
        Store(first + 0x3F00, data[:0x100]),
        Store(second, data[0x100:]),
        Access(True, DART + 0x200, 1 << 31 | top >> 12),
        Access(True, DART + 0x100, 0x80),
        submit(addr, bench.stream.first_size, 4),
    )
    assert named(bench.finish(), "tasks")[0]["data"] == data


def test_equal_contents_are_stored_once(tmp_path):
    bench = Bench(tmp_path)
    driver = bench.started("direct")
    bench.play(driver.run(0), driver.run(0), driver.run(0))
    first, *later = named(bench.finish(), "tasks")
    assert [(row["data"], row["same_as"]) for row in later] == [(None, first["seq"])] * 2


def test_a_remapped_page_is_read_afresh_even_without_an_invalidation(tmp_path):
    bench = Bench(tmp_path)
    machine, stream = bench.machine, bench.stream
    addr = upload(bench, stream.data)
    changed = stream.data[:-4] + b"\1\2\3\4"
    bench.play(submit(addr, stream.first_size, 4), machine.remap(addr, 1), machine.store(addr, changed))
    bench.play(submit(addr, stream.first_size, 4), machine.remap(addr, 1, False), submit(addr, stream.first_size, 4))
    tasks = named(bench.finish(), "tasks")
    assert [(row["data"], row["flags"]) for row in tasks] == [(stream.data, None), (changed, None), (None, UNMAPPED)]


def test_a_chain_that_runs_into_an_unmapped_page_keeps_its_start(tmp_path):
    bench = Bench(tmp_path)
    start = upload(bench, bytes(0x3E00) + bench.stream.data[:0x200]) + 0x3E00
    bench.play(submit(start, bench.stream.first_size, 4))
    [tasks] = named(bench.finish(), "tasks")
    assert (tasks["data"], tasks["flags"]) == (bench.stream.data[:0x200], UNMAPPED | CUT_SHORT)


def test_a_snapshot_is_bounded(tmp_path):
    bench = Bench(tmp_path, max_snapshot=0x300)
    bench.play(bench.started("direct").run(0))
    [tasks] = named(bench.finish(), "tasks")
    assert (tasks["data"], tasks["flags"]) == (bench.stream.data[:0x300], CUT_SHORT)
    assert bench.noticed("--max-snapshot")


@pytest.mark.parametrize("link", [4, 0xFFFFFFF0, 0x101])
def test_a_broken_chain_is_kept_as_it_is(tmp_path, link):
    bench = Bench(tmp_path)
    data = bench.stream.data[:28] + struct.pack("<I", link) + bench.stream.data[32:]
    bench.play(submit(upload(bench, data), bench.stream.first_size, 4))
    assert named(bench.finish(), "tasks")[0]["data"].startswith(data[: bench.stream.first_size])


def test_a_table_entry_that_points_at_a_device_is_not_followed(tmp_path):
    bench = Bench(tmp_path)
    bench.play(Access(True, DART + 0x200, 1 << 31 | DART >> 12), submit(0x4000, 0x274, 1))
    assert named(bench.finish(), "tasks")[0]["flags"] == UNMAPPED


def test_memory_is_unmapped_until_the_dart_has_been_seen(tmp_path):
    bench = Bench(tmp_path)
    bench.play(Access(True, TM + 8, 0), submit(0x4000, 0x274, 1))
    rows = bench.finish()
    assert (len(named(rows, "submit")), named(rows, "tasks")[0]["flags"]) == (2, UNMAPPED)
    assert bench.noticed("has not been seen to set up")
    assert bench.noticed("a doorbell rang before")


def test_completions_go_by_network_and_come_once(tmp_path):
    bench = Bench(tmp_path)
    addr, size = upload(bench, bench.stream.data), bench.stream.first_size
    bench.play(submit(addr, size, 4, 1, 7), submit(addr, size, 4, 2, 8), submit(addr, size, 4, 3, 8))
    bench.play(finished(8), finished(8, fifo=1), finished(9), finished(7))
    assert [row["queue"] for row in named(bench.finish(), "complete")] == ["2", "1"]


def test_an_interrupt_after_a_polled_completion_links_back_to_it(tmp_path):
    bench = Bench(tmp_path)
    addr = upload(bench, bench.stream.data)
    bench.play(submit(addr, bench.stream.first_size, 4), finished(), Interrupt(416), Interrupt(416))
    rows = bench.finish()
    assert [row["link"] for row in rows if row["kind"] == "irq"] == [named(rows, "complete")[0]["seq"], None]


def test_an_edited_copy_of_the_first_task_is_pointed_out(tmp_path):
    bench = Bench(tmp_path)
    stream = bench.stream
    edited = stream.data[: stream.first_size - 1] + b"\xff"
    addr, copy = upload(bench, stream.data), upload(bench, edited)
    bench.play(submit(copy, stream.first_size, 4, stream=addr))
    assert named(bench.finish(), "first_task")[0]["data"] == edited
    assert bench.noticed("differs from the task in its stream")


def test_every_engine_of_a_large_chip_is_followed(tmp_path):
    bench = Bench(tmp_path, "t6002", engine=2)
    driver = bench.started("direct")
    assert isinstance(driver, DirectDriver)
    bench.play(driver.run(0))
    rows = bench.finish()
    assert [(row["device"], row["data"]) for row in named(rows, "tasks")] == [("ane2", bench.stream.data)]
    assert rows[named(rows, "submit")[0]["link"]]["addr"] == 0x2285C24008
