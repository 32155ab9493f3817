import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.programs import GENERATIONS

import register_db
from decoders.ane.framing import Frame, FramingError, Record, Task, framing_for
from decoders.ane.task_fields import field_arrays, task_values, task_words
from decoders.ane.task_set import Stream, TaskSet, framing_of

H13, H14 = framing_for("linked", 10, 0x17800), framing_for("packed", 8)


def words(*numbers):
    return struct.pack(f"<{len(numbers)}I", *numbers)


def by_construct(framing, data):
    tasks = [framing.parse_task(data, frame) for frame in framing.frames(data)]
    return [
        (number, word.record, word.slot, word.addr, word.value)
        for number, task in enumerate(tasks)
        for word in task_words(framing, task)
        if word.space == "task"
    ]


def by_numpy(framing, data):
    tasks = TaskSet(framing, [Stream(data)])
    if tasks.faults:
        raise tasks.faults[0]
    columns = tasks.writes()
    rows = zip(*(columns[name].tolist() for name in ("task", "record", "slot", "addr", "value")), strict=True)
    return [(task, record, None if slot < 0 else slot, addr, value) for task, record, slot, addr, value in rows]


@pytest.fixture(params=[by_construct, by_numpy])
def writes(request):
    return request.param


def packed(*body, last=0):
    return words(1, 0, 0, 0, (8 + len(body)) << 16, 0, 0, 0, 0, 0, 0, last, *body)


def linked(*body, next_size=0, next_offset=0, last=0):
    return words(0, max(0, next_size // 4 - 1) << 16, 0, 0, 0, 0, 0, next_offset, 0, last, *body)


def test_packed_runs_masks_and_slots(writes):
    run, masked, addressed = 1 << 15 | 3, 1 << 31 | 0b101 << 15 | 0x140, 1 << 29 | 5 << 23 | 0x444
    assert writes(H14, packed(run, 11, 12, masked, 21, 22, 23, addressed, 31, 3, 41)) == [
        (0, 0, None, 0xC, 11),
        (0, 0, None, 0x10, 12),
        (0, 1, None, 0x500, 21),
        (0, 1, None, 0x504, 22),
        (0, 1, None, 0x50C, 23),
        (0, 2, 5, 0x1110, 31),
        (0, 3, None, 0xC, 41),
    ]


def test_an_extended_header_has_one_more_word(writes):
    assert writes(H14, packed(0x77, 3, 64, last=3)) == [(0, 0, None, 0xC, 64)]
    assert writes(H13, linked(0x77, 0x17800, 64, last=0x23)) == [(0, 0, None, 0x17800, 64)]


def test_linked_tasks_are_followed_and_weights_are_left(writes):
    second = linked(1 << 26 | 0x4800, 5, 6, 0x17800, 7)
    data = linked(0x17800, 4, next_size=len(second), next_offset=0x100).ljust(0x100, b"\0") + second + words(8, 1)
    assert [row[3:] for row in writes(H13, data)] == [(0x17800, 4), (0x4800, 5), (0x4804, 6), (0x17800, 7)]
    assert [row[3:] for row in writes(H13, linked(0x17800, 4) + words(8, 1))] == [(0x17800, 4)]


@pytest.mark.parametrize(
    ("framing", "data", "offset", "cause"),
    [
        (H14, packed(3, 1)[:-4], 0x10, "cut short"),
        (H14, packed(2 << 15 | 3, 1), 0x30, "runs 8 bytes past the end of its task"),
        (H14, words(1, 0, 0, 0, 2 << 16, 0), 0x10, "shorter than its header"),
        (H14, words(1, 0, 0, 0), 0x10, "ends before any task"),
        (H13, linked(0x4800, 1), 0x30, "before its last record"),
        (H13, linked(3 << 26 | 0x17800, 1), 0x28, "cut short"),
        (H13, linked(0x17800, 1, next_size=48, next_offset=0x100), 0x100, "cut short"),
        (H13, linked(0x17800, 1, next_size=48, next_offset=48) * 2, 0x4C, "loops"),
    ],
)
def test_damage_is_named_with_its_offset(writes, framing, data, offset, cause):
    with pytest.raises(FramingError, match=cause) as caught:
        writes(framing, data)
    assert caught.value.offset == offset


def test_too_many_tasks_are_refused(monkeypatch):
    monkeypatch.setattr("decoders.ane.framing.MAX_TASKS", 2)
    with pytest.raises(FramingError, match="more than 2 tasks"):
        list(H14.frames(packed() * 3))


WORD = st.integers(0, 2**32 - 1)


@st.composite
def programs(draw):
    db = register_db.load()
    chip = db.chip(draw(st.sampled_from(GENERATIONS)))
    framing = framing_of(chip.generation)
    known = st.sampled_from(sorted({placed.addr for placed in db.layout("task", chip).fields.values()}))
    tasks = []
    for _ in range(draw(st.integers(1, 4))):
        header = draw(st.lists(WORD, min_size=framing.header_words, max_size=framing.header_words))
        records = []
        for addr in draw(st.lists(known, max_size=8)):
            is_packed = chip.generation.framing == "packed"
            word = draw(WORD) & ~0x7FFF | addr // 4 if is_packed else draw(st.integers(1, 15)) << 26 | addr
            seed = draw(WORD)
            records.append(Record(word, tuple(seed * (2 * n + 1) % 2**32 for n in range(framing.count(word)))))
        tasks.append(Task((*header, *[9] * (header[-1] & 3 == 3)), tuple(records)))
    return chip, framing, tasks


@given(programs())
def test_the_numpy_path_equals_the_construct_path(program):
    chip, framing, tasks = program
    db, data = register_db.load(), framing.build_stream(tasks)
    bulk = TaskSet(framing, [Stream(data, tasks[0].size, len(tasks))])
    columns = {}
    for space in ("header", "task"):
        layout = db.layout(space, chip)
        columns |= {
            name: array.to_pylist() for name, array in zip(layout.fields, field_arrays(bulk, layout), strict=True)
        }
    for number, built in enumerate(tasks):
        frame = Frame(int(bulk.offsets[number]), int(bulk.sizes[number]))
        task = framing.parse_task(data, frame)
        assert task.records == built.records
        assert framing.build_task(task) == data[frame.offset : frame.offset + frame.size]
        expected = {name: repr(value) for name, value in task_values(db, chip, framing, task).items()}
        assert {
            name: repr(column[number]) for name, column in columns.items() if column[number] is not None
        } == expected
