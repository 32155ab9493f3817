"""Very long runs are compared a part at a time, with the same result."""

import random

import pytest
from support.traces import BUFFER_SLOTS, ane_write, irq, mark, read, run_of, write

import workbench
from workbench.analysis.diffing import parts


def trace(seed, edits):
    rng, events = random.Random(seed), []
    for number in range(1500):
        events += [write(4 * (number % 50), number), *[read(0x400, 0)] * rng.randrange(4), read(0x400, 1)]
        events += [irq(3), mark("tick"), {"kind": "memory", "name": "ram", "data": b"%8d" % number}] * (
            number % 99 == 0
        )
        events += [ane_write(BUFFER_SLOTS, 0x4000 * (seed * 8 + 1 + number % 3))] * (number % 10 == 0)
        events += edits.get(number, [])
    return events


EDITS = {
    "none": ({}, {}, 0),
    "a few": ({100: [write(0, 1 << 40)], 700: [irq(4)]}, {100: [write(0, 2)], 1400: [write(8, 9)]}, 3),
    "an insertion longer than a part": ({}, {500: [write(0x800, n) for n in range(2500)]}, 2500),
    "snapshots": (*({at: [{"kind": "memory", "name": "x", "data": d}] for at in (9, 900)} for d in (b"a", b"b")), 2),
    "a buffer of an earlier part": (
        {5: [ane_write(BUFFER_SLOTS, 0x900000)], 1400: [ane_write(BUFFER_SLOTS, 0x900000)]},
        {5: [ane_write(BUFFER_SLOTS, 0xA00000)], 1400: [ane_write(BUFFER_SLOTS, 0xB00000)]},
        1,
    ),
}


@pytest.mark.parametrize(("in_a", "in_b", "count"), EDITS.values(), ids=EDITS)
def test_parts_give_the_rows_of_the_whole(monkeypatch, in_a, in_b, count):
    a, b = run_of(trace(1, in_a), "m1"), run_of(trace(2, in_b), "m1")
    whole = workbench.diff(a, b)
    monkeypatch.setattr(parts, "PART", 1000)
    found = workbench.diff(a, b)
    assert len(found.events.places) > 2 * 50  # each part numbers its own
    assert len(found) == count
    assert list(found.rows()) == list(whole.rows())
    assert found.set_aside_counts() == whole.set_aside_counts()
    assert found.changes().equals(whole.changes())
