import random

import numpy as np
import pytest
from support.traces import (
    BUFFER_SLOTS,
    DOORBELL,
    M1_MAX_ANE,
    TASK_ADDRESS,
    ane_write,
    irq,
    mark,
    read,
    run_of,
    write,
)

import workbench
from workbench.analysis.diffing.polls import Streaks, fold, learn


def compare(a, b, baseline=None, chip=None, **options):
    return workbench.diff(run_of(a, chip), run_of(b, chip), baseline and run_of(baseline, chip), **options)


def rows(*arguments, **options):
    found = compare(*arguments, **options)
    listed = [(row.change, row.addr, row.a, row.b) for row in found.rows()]
    table = found.changes()
    assert len(found) == len(table) == len(listed)
    assert list(zip(table.change, table.a, table.b, strict=True)) == [(c, a, b) for c, _, a, b in listed]
    return listed


def wait(spins, final=1):
    return [write(0, 1), *[read(4, 0)] * spins, read(4, final), write(0, 2)]


@pytest.mark.parametrize("spins", [(1, 2), (1, 10_000), (3, 7), (2, 2)])
def test_a_wait_is_one_step_and_only_its_final_value_counts(spins):
    assert rows(wait(spins[0]), wait(spins[1])) == []
    assert rows(wait(spins[0]), wait(spins[1], final=3)) == [("changed", 4, 1, 3)]


LOOPS = {
    "both registers": lambda n: [read(4, 0), read(8, 0)] * n + [read(4, 1), read(8, 1)],
    "a constant second": lambda n: [read(4, 0), read(8, 7)] * n + [read(4, 1), read(8, 7)],
    "a constant first": lambda n: [read(8, 7), read(4, 0)] * n + [read(8, 7), read(4, 1)],
    "leaves early": lambda n: [read(4, 0), read(8, 7)] * n + [read(4, 1)],
    "three registers": lambda n: [read(4, 0), read(8, 0), read(12, 5)] * n + [read(4, 1), read(8, 0), read(12, 5)],
    "one after another": lambda n: [read(4, 0)] * n + [read(4, 1)] + [read(8, 0)] * (2 * n) + [read(8, 1)],
}


@pytest.mark.parametrize("loop", LOOPS.values(), ids=LOOPS)
@pytest.mark.parametrize("spins", [(0, 1), (1, 2), (0, 500), (9, 4)])
def test_waits_of_every_shape_fold(loop, spins):
    # The first wait shows both runs the busy values.
    a, b = ([write(0, 1), *loop(3), write(0, 1), *loop(n), write(0, 2)] for n in spins)
    assert rows(a, b) == []
    final = max(i for i, event in enumerate(b) if event["offset"] == 4)
    b[final] = read(4, 9)
    assert rows(a, b) == [("changed", 4, 1, 9)]


@pytest.mark.parametrize("companions", [[], [read(8, 7)]], ids=["alone", "in a loop"])
@pytest.mark.parametrize("seed", range(5))
def test_waits_that_follow_each_other_keep_their_final_values(companions, seed):
    rng = random.Random(seed)

    def run(finals):
        events = []
        for number, final in enumerate(finals):
            events += [write(0, 1)] * (number % 3 == 0)
            events += [read(4, 0), *companions] * rng.choice([0, 1, 3, 40]) + [read(4, final), *companions]
        return events

    finals = list(range(1, 31))
    assert rows(run(finals), run(finals)) == []
    assert rows(run(finals), run([99 if final == 13 else final for final in finals])) == [("changed", 4, 13, 99)]


def test_a_rare_wait_on_another_busy_value_still_folds():
    def run(spins):
        pairs = [[write(0, 1), *wait(spins + n % 3, n + 10)[1:-1], *wait(spins)[1:-1]] for n in range(30)]
        return [*(event for pair in pairs for event in pair), write(0, 1), *[read(4, 2)] * spins, read(4, 1)]

    assert rows(run(2), run(9)) == []


def test_values_that_flicker_during_a_wait_are_folded():
    rng = random.Random(1)

    def run():
        spins = ([read(4, rng.choice([0, 0, 0, 2])) for _ in range(rng.randrange(9))] for _ in range(200))
        return [event for spin in spins for event in (write(0, 1), *spin, read(4, 1))]

    assert rows(run(), run()) == []


def test_a_long_wait_between_two_plain_reads_does_not_make_them_a_wait():
    def run(spins, first):
        return [e for n in spins for e in (write(0, 1), read(8, first), *wait(n)[1:-1], read(8, 6))]

    assert rows(run([1, 50], 5), run([50, 2], 5)) == []
    assert rows(run([1], 5), run([50], 9)) == [("changed", 8, 5, 9)]


def test_a_register_that_is_always_read_twice_is_no_wait():
    a = [read(4, 5), read(4, 6), write(0, 1)] * 20
    assert rows(a, a[:30] + a[31:]) == [("removed", 4, 5, None)]


def test_removing_what_parts_two_reads_is_one_change():
    a = [*wait(3), read(4, 5), write(8, 1), read(4, 6), *wait(0)]
    assert rows(a, [*wait(0), read(4, 5), read(4, 6), *wait(9)]) == [("removed", 8, 1, None)]


def test_writes_are_never_folded():
    assert rows([write(0, 1)] * 3, [write(0, 1)] * 5) == [("added", 0, None, 1)] * 2


def test_reads_of_a_fifo_are_each_compared():
    assert rows([read(8, v) for v in (5, 9, 2, 7)], [read(8, v) for v in (5, 3, 2, 7)]) == [("changed", 8, 9, 3)]
    assert rows([read(8, v) for v in (0, 0, 5, 0, 0)], [read(8, v) for v in (0, 0, 6, 0, 0)]) == [("changed", 8, 5, 6)]
    longer = [read(8, v) for v in (5, 9, 2, 40, 7, 1, 30, 3)]
    assert rows(longer[:3] + longer[4:], longer) == [("added", 8, None, 40)]


def test_something_that_breaks_into_a_wait_is_the_only_change():
    for intruder, row in ((write(12, 5), ("added", 12, None, 5)), (read(12, 5), ("added", 12, None, 5))):
        assert rows(wait(2), [*wait(6)[:4], intruder, *wait(6)[4:]]) == [row]


def test_a_rule_can_be_turned_off_and_says_what_it_set_aside():
    found = compare(wait(1), wait(4))
    assert found.set_aside_counts() == {"polls": 1}
    assert found.set_aside()[["rule", "seq_a", "seq_b"]].values.tolist() == [["polls", 2, 5]]
    assert len(compare(wait(1), wait(4), off=["polls"])) == len(compare(wait(1), wait(4), strict=True)) == 3
    with pytest.raises(workbench.InputError, match="unknown rule 'pols'"):
        compare(wait(1), wait(4), off=["pols"])


def slots(*addresses):
    return [ane_write(BUFFER_SLOTS + 4 * slot, address) for slot, address in enumerate(addresses)]


def test_a_moved_buffer_is_no_change():
    found = compare(slots(0x4000, 0x8000, 0x4000), slots(0x8000, 0xC000, 0x8000), chip="m1")
    assert not found
    assert found.set_aside_counts() == {"addresses": 3}


@pytest.mark.parametrize(
    ("a", "b", "changed"),
    [
        ((0x4000, 0x8000), (0x8000, 0x4000), [0, 1]),
        ((0x4000, 0x8000, 0x4000, 0x8000), (0x14000, 0x18000, 0x18000, 0x14000), [2, 3]),
        ((0x4000, 0x8000), (0x14000, 0x14000), [1]),
        ((0x4000, 0x8000), (0x14000, 0), [1]),
    ],
    ids=["swapped", "moved and swapped", "now one buffer", "now null"],
)
def test_naming_another_buffer_is_a_change(a, b, changed):
    assert compare(slots(*a), slots(*b), chip="m1").changes().seq_a.tolist() == changed


def test_devices_match_whatever_their_base():
    a = run_of([ane_write(TASK_ADDRESS, 0x4000), ane_write(DOORBELL, 0x402)], "m1")
    b = run_of([ane_write(TASK_ADDRESS, 0x8000, M1_MAX_ANE), ane_write(DOORBELL, 0x502, M1_MAX_ANE)], "M1 Max")
    (row,) = workbench.diff(a, b).rows()
    assert (row.name, row.detail) == ("tm.push", "queue 4 -> 5")


def test_a_register_laid_out_anew_is_compared_by_its_fields():
    # t8020 DARTs keep the table's address >> 12 with bit 31 valid; t8110 DARTs >> 14 from bit 2, with bit 0 valid.
    old = run_of([ane_write(0x1800200, 1 << 31 | 0x800004000 >> 12)], "t8103")
    new, invalid = (run_of([ane_write(0x1801400, 0x900008000 >> 14 << 2 | valid)], "t8112") for valid in (1, 0))
    assert not workbench.diff(old, new)
    assert len(workbench.diff(old, invalid)) == 1
    assert "dart.table_valid" in set(workbench.diff(old, new).layout().name)
    stray = run_of([ane_write(0x1801400, 1 << 31 | 1)], "t8112")
    assert workbench.diff(old, stray).unmatched()[["run", "space", "lsb"]].values.tolist() == [["b", "dart", 31]]


def test_volatile_fields_are_set_aside(tmp_path):
    (tmp_path / "dev.toml").write_text(
        '[device.dev]\nsize = 0x100\n[block.dev]\nspace = "dev"\n'
        '[field.dev.ticks]\nvolatile = true\nat = [{ addr = 0, bits = "31:8", status = "hypothesis" }]\n'
    )
    found = compare([write(0, 0x1201), write(0, 0x1301)], [write(0, 0x7701), write(0, 0x7802)], db=tmp_path)
    assert found.changes().seq_a.tolist() == [1]
    assert found.set_aside_counts() == {"volatile": 1}


def test_the_baseline_teaches_bits_registers_and_interrupts():
    def run(start, flag, ticks, stray):
        events = [write(0, (start + 37 * i & 0xFF) << 8 | (flag and i == 5)) for i in range(20)]
        return events + [irq(27)] * ticks + [irq(40)] + [read(8, 0)] * stray + [write(4, 1)]

    a, again, b = run(1, 0, 5, 0), run(2, 0, 9, 1), [*run(5, 1, 15, 1), irq(40)]
    assert len(compare(a, b)) > 30
    found = compare(a, b, again)
    assert [(row.change, row.name) for row in found.rows()] == [("changed", "dev+0x0"), ("added", "irq 40")]
    assert found.set_aside_counts()["baseline"] == 19 + 10 + 1


NOISY_VALUES = {
    "a clock whose slow bits agree in the baseline": (lambda start, i: start + 37 * i, (0x10000, 0x10404, 0x10203)),
    "a sequence number that wraps": (lambda start, i: (start + i & 0xFF) << 8 | 3, (0x10, 0x18, 0xF3)),
}


@pytest.mark.parametrize(("value", "starts"), NOISY_VALUES.values(), ids=NOISY_VALUES)
def test_the_baseline_covers_bits_of_a_number_that_agreed_by_chance(value, starts):
    a, again, b = ([write(0, value(start, i)) for i in range(100)] for start in starts)
    assert rows(a, b, again) == []
    b[50] = write(0, b[50]["value"] | 1 << 31)
    assert [row.seq_a for row in compare(a, b, again).rows()] == [50]


def test_values_in_neither_repeat_are_shown_as_probable_noise_unless_they_count():
    starts = ((0x111, 0x222), (0x155, 0x2A3), (0x3EE, 0x4D))
    a, again, b = ([write(0, pages[i % 2] << 14) for i in range(100)] for pages in starts)
    b[50] = write(0, b[50]["value"] | 1 << 31)
    assert compare(a, b, again).changes().probable_noise.tolist() == [i != 50 for i in range(100)]


def test_bits_above_a_counter_that_differ_throughout_are_one_row():
    a, again, b = ([write(0, start + 37 * i) for i in range(100)] for start in (0x10000, 0x10404, 0x50003))
    assert [(row.seq_a, row.probable_noise) for row in compare(a, b, again).rows()] == [(0, True)]


def test_a_flag_beside_a_counter_is_still_compared():
    a, again, b = ([write(0, start + i & 0xFF) for i in range(300)] for start in (3, 70, 200))
    b[50] = write(0, b[50]["value"] | 0x100)
    assert [row.seq_a for row in compare(a, b, again).rows()] == [50]


def test_a_borrowed_chip_is_pointed_out():
    assert workbench.diff(run_of([write(0, 1)], "m1"), run_of([write(0, 1)])).chip_assumed == "B"
    assert compare([write(0, 1)], [write(0, 1)], chip="m1").chip_assumed is None


def test_interleaving_of_devices_is_no_change():
    one, two = [write(0, n, "one") for n in range(3)], [write(0, n, "two") for n in range(3)]
    assert compare(one + two, two + one).set_aside_counts() == {"interleaving": 1}
    assert not compare(one + two, two + one)
    assert len(compare(one + two, two + one, off=["interleaving"])) == 6


def test_filters():
    def run(n):
        return [write(0, n, "one"), mark("go"), read(0, n, "one"), write(0, n, "two"), mark("stop"), write(4, n, "two")]

    def seqs(**options):
        return compare(run(1), run(2), **options).changes().seq_a.tolist()

    assert seqs() == [0, 2, 3, 5]
    assert seqs(devices=["one"]) == [0, 2]
    assert seqs(blocks=["two"]) == [3, 5]
    assert seqs(kinds=["read"]) == [2]
    assert seqs(between=("go", "stop")) == [2, 3]
    assert seqs(between=("stop", None)) == [5]
    with pytest.raises(workbench.InputError, match="did you mean one"):
        seqs(devices=["onee"])
    with pytest.raises(workbench.InputError, match="no mark 'og'; its marks: 'go', 'stop'"):
        seqs(between=("og", None))


def test_commands_are_compared_field_by_field():
    def load(address, size, spare=0):
        # From byte 8 come 0x30-byte sections (address at +0x18, size at +0x20). The third is the tasks'.
        data = bytearray(0x1C0)
        data[4:6], data[0x80:0x88], data[0x88] = b"\x00\x02", address.to_bytes(8, "little"), size
        data += spare.to_bytes(4, "little")
        return [{"kind": "queue", "name": "command", "queue": "IO", "value": 0x200, "data": bytes(data)}]

    assert not compare(load(0x4000, 16), load(0x8000, 16), chip="m2")
    found = compare(load(0x4000, 16), load(0x8000, 32, spare=7), chip="m2").changes()
    assert found[["name", "a", "b"]].values.tolist() == [["load_program.tasks_size", 16, 32], ["bytes+0x1c0", 0, 7]]


def test_values_stay_exact_and_empty_runs_compare():
    big = {**write(0, 2**64 - 1), "width": 8}
    assert rows([big], [{**big, "value": 2**64 - 2}]) == [("changed", 0, 2**64 - 1, 2**64 - 2)]
    assert rows([], [big, mark("x")]) == [("added", 0, None, 2**64 - 1), ("added", None, None, "x")]
    assert rows([], []) == []
    assert compare([], [big]).arrow().read_all()["b"].to_pylist() == [str(2**64 - 1)]


def test_real_guests(corpus):
    qemu = corpus / "traces" / "qemu"
    uboot = workbench.diff(qemu / "uboot-nvme-a1.log.xz", qemu / "uboot-nvme-a2.log.xz").changes()
    assert set(uboot.device) == {"pl011"}
    assert len(uboot) < 98 / 2
    a1, a2, b = (qemu / f"linux-nvme-{name}.log.xz" for name in ("a1", "a2", "b"))
    linux = workbench.diff(a1, b, baseline=a2)
    assert next(iter(linux.counts_by_block())) == "nvme queue"
    # The workloads are 40 and 64 requests on queue 1.
    assert (linux.changes().query("name == 'queue 1 submit'").change == "added").sum() >= 24
    assert not workbench.diff(a1, a2, baseline=a2)


def test_a_value_that_only_one_run_reads_shows_even_in_a_wait():
    assert [(row.a, row.probable_noise) for row in compare(wait(5), wait(0)).rows()] == [(0, True)]
    glitch = compare(wait(4), [*wait(9)[:5], read(4, 2), *wait(9)[5:]])
    assert [(row.change, row.b) for row in glitch.rows() if not row.probable_noise] == [("added", 2)]


def test_a_done_bit_that_clears_on_reading_is_compared():
    def run(spins, done):
        return [event for n in spins for event in (write(0, 1), *[read(4, 0)] * n, read(4, done), read(4, 0))]

    assert rows(run([3, 0, 1], 1), run([1, 5, 0], 1)) == []
    assert rows(run([3, 0], 1), run([1], 1) + run([0], 3)) == [("changed", 4, 1, 3)]
    assert rows(run([3, 0], 1), [*run([1], 1), write(0, 1), read(4, 0)]) == [("removed", 4, 1, None)]


@pytest.mark.parametrize("values", [[1, 0], [0, 1, 0], [0, 0, 0, 1, 0], [0, 1, 0, 0]])
def test_a_listing_keeps_every_read_of_a_done_bit(values):
    reads = np.array([-1, 1, 1, 0, *[-1, *values] * 3])  # -1 is a write; the first burst makes 1 look busy
    streaks = Streaks(np.zeros(len(reads), np.int32), reads.astype(np.uint64), reads >= 0)
    folded = fold(streaks, learn([streaks]))
    assert set(np.flatnonzero(reads == 1)[2:]) <= set(folded.rows)
    assert folded.reads.sum() == len(reads)


@pytest.mark.parametrize(
    ("count", "shown", "probable"), [(48, 0, 0), (53, 0, 0), (60, 10, 10), (70, 20, 0), (0, 50, 0)]
)
def test_a_baseline_excuses_about_as_much_as_it_saw(count, shown, probable):
    a, b, again = ([write(0, 1), *[irq(3)] * n] for n in (50, count, 51))
    found = compare(a, b, again)
    assert (len(found), found.probable_noise_count()) == (shown, probable)
