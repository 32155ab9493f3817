import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rapidfuzz.distance import Levenshtein
from support.traces import BUFFER_SLOTS, ane_write, irq, read, run_of, write

import workbench
from workbench.analysis.diffing import align
from workbench.analysis.diffing.align import Aligner

DEVICES = st.sampled_from(["one", "two"])
EVENTS = st.lists(
    st.one_of(
        st.builds(read, st.sampled_from([0, 4, 8]), st.integers(0, 2), DEVICES),
        st.builds(write, st.sampled_from([0, 4]), st.integers(0, 2), DEVICES),
        st.builds(ane_write, st.just(BUFFER_SLOTS), st.sampled_from([0, 0x4000, 0x8000, 0xC000])),
        st.builds(irq, st.integers(1, 2)),
    ),
    max_size=40,
)
MIRROR = {"added": "removed", "removed": "added", "changed": "changed"}


@given(EVENTS, st.booleans())
def test_a_run_equals_itself(events, strict):
    assert not workbench.diff(run_of(events, "m1"), run_of(events, "m1"), strict=strict)


@given(EVENTS, EVENTS)
def test_swapping_the_sides_mirrors_the_result(a, b):
    a, b = run_of(a, "m1"), run_of(b, "m1")
    forward = {(row.change, row.seq_a, row.seq_b, row.a, row.b) for row in workbench.diff(a, b).rows()}
    assert forward == {(MIRROR[row.change], row.seq_b, row.seq_a, row.b, row.a) for row in workbench.diff(b, a).rows()}


@given(EVENTS, EVENTS)
def test_strictly_every_event_is_shown_once_and_in_order(a, b):
    found = workbench.diff(run_of(a, "m1"), run_of(b, "m1"), strict=True)
    assert [seq for seq in found.steps.seq_a if seq >= 0] == list(range(len(a)))
    assert [seq for seq in found.steps.seq_b if seq >= 0] == list(range(len(b)))
    assert bool(found) == (a != b)


def workload(rng, length):
    """Steps that are writes, plain reads, waits on one register or two, and uses of a buffer."""
    kinds = ["write", "write", "read", "wait", "double wait", "buffer"]
    steps = [
        (rng.choice(kinds), rng.choice(["one", "two"]), rng.randrange(4), rng.getrandbits(24)) for _ in range(length)
    ]
    # Two waits on one register with nothing between them are one wait to any observer.
    return [part for step in steps for part in ([("write", step[1], 9, 1), step] if "wait" in step[0] else [step])]


def play(steps, rng):
    buffers = [0x4000 * page for page in rng.sample(range(1, 1 << 16), 4)]
    streams = {"one": [], "two": [], "ane": []}
    spun = set()
    for kind, device, register, value in steps:
        # A register's first wait spins, since a busy value that one run never reads is shown.
        waited = (kind, device, register * (kind == "wait"))
        spins = rng.choice([0, 0, 1, 2, 5, 40] if waited in spun else [3, 9])
        spun.add(waited)
        if kind == "buffer":
            streams["ane"].append(ane_write(BUFFER_SLOTS + 4 * (value % 8), buffers[register]))
        elif kind == "wait":
            streams[device] += [read(0x100 + 4 * register, 0, device)] * spins + [
                read(0x100 + 4 * register, value | 1, device)
            ]
        elif kind == "double wait":
            streams[device] += [read(0x200, 0, device), read(0x204, 3, device)] * spins
            streams[device] += [read(0x200, value | 1, device), read(0x204, 3, device)]
        else:
            streams[device].append((write if kind == "write" else read)(4 * register, value, device))
    turns = [name for name, events in streams.items() for _ in events]
    rng.shuffle(turns)
    pending = {name: iter(events) for name, events in streams.items()}
    return [next(pending[name]) for name in turns]


@given(st.integers(0, 2**32), st.integers(0, 6))
def test_every_planted_edit_is_found_under_noise_and_nothing_else(seed, edits):
    rng = random.Random(seed)
    steps = workload(rng, 300)
    edited, planted = list(steps), []
    spots = [i for i in range(0, len(steps), 25) if steps[i][0] != "buffer" and steps[i][2] != 9]
    for spot in sorted(rng.sample(spots, min(edits, len(spots))), reverse=True):
        kind, device, register, value = steps[spot]
        old = value | 1 if "wait" in kind else value
        how = rng.choice(["changed", "added", "removed"] if kind == "write" else ["changed", "added"])
        if how == "changed":
            edited[spot] = (kind, device, register, old ^ 1 << 28)
            planted.append((how, old, old ^ 1 << 28))
        elif how == "added":
            edited.insert(spot, ("write", device, 7, spot))
            planted.append((how, None, spot))
        else:
            del edited[spot]
            planted.append((how, old, None))
    found = workbench.diff(run_of(play(steps, rng), "m1"), run_of(play(edited, rng), "m1"))
    assert sorted(((row.change, row.a, row.b) for row in found.rows()), key=str) == sorted(planted, key=str)


def edited_tokens(rng, tokens, edits):
    result = tokens.copy()
    for spot in sorted(rng.choice(len(tokens) - 1, edits, replace=False), reverse=True):
        result = np.delete(result, spot) if spot % 2 else np.insert(result, spot, 99)
    return result


def aligned(a, b):
    a, b = (align.mix(np.zeros(len(side)), side) for side in (a, b))
    aligner = Aligner(a, b, lambda *_: (np.empty(0, int), np.empty(0, int)))
    rows = np.flatnonzero(aligner.partner >= 0)
    assert (np.diff(aligner.partner[rows]) > 0).all()
    assert (a[rows] == b[aligner.partner[rows]]).all()
    return len(a) + len(b) - 2 * len(rows), aligner.approximate


@pytest.mark.parametrize("shape", ["varied", "periodic", "few values"])
def test_long_sequences_align_with_the_fewest_edits(shape):
    rng = np.random.default_rng(1)
    size = 60_000
    a = {
        "varied": rng.integers(100, 1 << 40, size),
        "periodic": np.arange(size) % 7,
        "few values": rng.integers(0, 4, size),
    }[shape]
    b = edited_tokens(rng, a, 40)
    assert aligned(a, b) == (Levenshtein.distance(a.tolist(), b.tolist(), score_hint=64), False)


def test_a_long_insertion_does_not_lose_the_rest():
    rng = np.random.default_rng(2)
    a = rng.integers(0, 1 << 40, 100_000)
    b = np.concatenate([[1], a[:50_000], rng.integers(0, 1 << 40, 70_000), a[50_000:], [2]])
    assert aligned(a, b) == (70_002, False)


def test_unrelated_sequences_say_that_they_are_aligned_approximately():
    rng = np.random.default_rng(3)
    assert aligned(rng.integers(0, 50, 60_000), rng.integers(0, 50, 70_000))[1]
