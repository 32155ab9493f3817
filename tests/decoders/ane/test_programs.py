import builtins
import csv
import json
import re
import struct

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.programs import GENERATIONS, add_fields, save_hwx, shipped_db, stream_of

import workbench
from decoders.ane.anec import build_anec
from decoders.ane.container import Tensor
from decoders.ane.hwx import build_hwx
from decoders.ane.programs import read_program

IMAGE = Tensor("image", (1, 3, 8, 77), (4608, 1536, 192, 2))
TWO = [add_fields(8), add_fields(4)]


def sample(form, chip="h13"):
    stream = stream_of(chip, TWO)
    if form == "hwx":
        return build_hwx(shipped_db().chip(chip).generation, stream, [IMAGE], b"\x11" * 256)
    return build_anec(stream, [IMAGE], [IMAGE], b"\x11" * 256) if form == "ane" else stream.data


@pytest.mark.parametrize("chip", GENERATIONS)
def test_an_hwx_tells_its_generation_and_tensors(tmp_path, chip):
    program = read_program(save_hwx(tmp_path / "any name", chip, TWO, tensors=[IMAGE]), shipped_db())
    assert (program.chip.name, len(program.tasks), program.container.tensors) == (chip, 2, [IMAGE])


@pytest.mark.parametrize("offset", [0x800, 0x1000])
def test_an_anec_payload_starts_at_either_offset(tmp_path, offset):
    (tmp_path / "model").write_bytes(build_anec(stream_of("h13", TWO), [IMAGE], [], payload_offset=offset))
    run = workbench.load(tmp_path / "model")
    assert run.tasks()["common.in_width"].tolist() == [8, 4]
    assert run.info.details["program"]["tensors"][0]["strides"] == list(IMAGE.strides)


@pytest.mark.parametrize("chip", GENERATIONS)
def test_a_bare_stream_is_detected_only_where_that_is_certain(tmp_path, chip):
    (tmp_path / "s.bin").write_bytes(sample("bin", chip))
    if chip in ("h13", "h14"):
        assert workbench.load(tmp_path / "s.bin").chip.name == chip
    else:
        with pytest.raises(workbench.InputError, match="could be h15, h16, h17, h18, h19; give one with --chip"):
            workbench.load(tmp_path / "s.bin")


def test_a_wrong_chip_is_refused_or_flagged(tmp_path):
    with pytest.raises(workbench.InputError, match="subtype 5 is h14, but --chip says h15"):
        workbench.load(save_hwx(tmp_path / "a.hwx", "h14", TWO), chip="h15")
    (tmp_path / "s.bin").write_bytes(sample("bin", "h14"))
    with pytest.warns(workbench.Notice, match="may be of another generation"):
        workbench.load(tmp_path / "s.bin", chip="h15")


def test_a_bare_first_task_that_stops_at_a_zero_word_says_so(tmp_path):
    (tmp_path / "s.bin").write_bytes(bytes(40) + struct.pack("<4I", 0x4800, 1, 0, 0))
    with pytest.warns(workbench.Notice, match="ends at a zero word, at 0x30"):
        workbench.load(tmp_path / "s.bin", chip="h13")
    (tmp_path / "s.bin").write_bytes(bytes(1000))
    with pytest.raises(workbench.InputError, match="offset 0x28: the first task has no records"):
        workbench.load(tmp_path / "s.bin", chip="h13")


def patched(data, offset, word):
    return data[:offset] + struct.pack("<I", word) + data[offset + 4 :]


DAMAGE = {
    "wrong magic": ("hwx", lambda data: patched(data, 0, 0xFEEDFACF), "offset 0x0: wrong magic", None),
    "unknown subtype": ("hwx", lambda data: patched(data, 8, 8), "offset 0x8: unknown CPU subtype 8", None),
    "subtype with no sample": ("hwx", lambda data: patched(data, 8, 1), "offset 0x8: .* h11", None),
    "cut in the commands": ("hwx", lambda data: data[:100], "offset 0x20: cut short", None),
    "cut in the tasks": ("hwx", lambda data: data[:0x4110], "offset 0x4110: cut short", 1),
    "cut in the symbols": ("hwx", lambda data: data[:-3], "cut short: the string table", 2),
    "loop": ("hwx", lambda data: patched(data, 0x411C, 0x100), "offset 0x411c: the task list loops", 2),
    "list ends early": ("hwx", lambda data: patched(data, 0x401C, 0), "offset 0x401c: .* 2 were announced", 1),
    "long record": ("hwx", lambda data: patched(data, 0x4128, 63 << 26), "offset 0x4128: record .* past the end", 1),
    "anec loop": ("ane", lambda data: patched(data, 0x111C, 0x100), "offset 0x111c: the task list loops", 2),
    "anec first task": ("ane", lambda data: patched(data, 0x1028, 63 << 26), ": offset 0x1028: record", None),
    "stream loop": (
        "bin",
        lambda data: patched(data, 0x11C, 0x100),
        "bin: (read in .*)?offset 0x11c: the task list",
        2,
    ),
    "anec cut in the weights": ("ane", lambda data: data[:-8], "cut short: the header announces", 2),
    "stream cut": ("bin", lambda data: data[:-4], "offset 0x100: cut short", 1),
    "empty": ("bin", lambda data: b"", "offset 0x0: the file is empty", None),
    "first task cut": ("bin", lambda data: data[:46], "As h13 tasks: offset 0x28: cut short", None),
    "text": ("bin", lambda data: b"hello\n", "no line is in a known format", None),
    "noise": ("bin", lambda data: bytes(range(256)) * 4, "offset 0x0: no known format", None),
}


@pytest.mark.parametrize(("form", "damage", "message", "readable"), DAMAGE.values(), ids=DAMAGE)
def test_damage_gets_status_2_and_partial_shows_the_rest(mmio, tmp_path, form, damage, message, readable):
    path = tmp_path / f"model.{form}"
    path.write_bytes(damage(sample(form)))
    status, out, err = mmio("decode", path)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert str(path) in err and re.search(message, err)
    status, out, err = mmio("decode", path, "--partial", "--brief")
    assert (status, out.count("\ntask ")) == ((0, readable) if readable else (2, 0))
    assert re.search(message, err)


@pytest.mark.parametrize(("form", "chip"), [("hwx", "h13"), ("hwx", "h16"), ("ane", "h13"), ("bin", "h13")])
def test_no_cut_passes_in_silence(tmp_path, form, chip):
    data, path, db = sample(form, chip), tmp_path / f"cut.{form}", shipped_db()
    for size in (*range(0, len(data), 1 if len(data) < 1000 else 37), len(data) - 0x800, len(data) - 1):
        path.write_bytes(data[: max(0, size)])
        with pytest.raises(workbench.InputError, match="offset 0x"):
            read_program(path, db, chip)


def test_a_packed_stream_cut_anywhere_but_at_a_tasks_end_says_so(tmp_path):
    stream, path, db = stream_of("h14", [add_fields(8, pe__scale=2.0), *TWO]), tmp_path / "cut.bin", shipped_db()
    first_end = 16 + stream.first_size
    assert first_end % 16, "the first task must be followed by padding"
    for size in range(17, first_end + 30):
        path.write_bytes(stream.data[:size])
        try:
            said = " ".join(read_program(path, db).notices)
        except workbench.InputError as error:
            said = str(error)
        assert ("cut short" in said and "offset 0x" in said) == (size != first_end), size
        assert "no known format" not in said


EDITS = st.lists(st.tuples(st.floats(0, 1, exclude_max=True), st.sampled_from([0, 1, 3, 0x7F, 0x80, 0xFF])), max_size=6)


@pytest.mark.slow
@settings(max_examples=300)
@given(
    st.sampled_from([("hwx", "h13"), ("hwx", "h18"), ("ane", "h13"), ("bin", "h13"), ("bin", "h14")]),
    EDITS,
    st.booleans(),
)
def test_mutations_give_a_result_or_our_error(tmp_path_factory, kind, edits, partial):
    data = bytearray(sample(*kind))
    telling = [at for at in range(len(data)) if any(data[at & ~7 : (at | 7) + 1])]
    for where, byte in edits:
        data[telling[int(where * len(telling))]] = byte
    path = tmp_path_factory.getbasetemp() / f"mutated.{kind[0]}"
    path.write_bytes(data)
    try:
        program = read_program(path, shipped_db(), partial=partial)
    except workbench.InputError as error:
        assert error.path == str(path)
    else:
        assert len(program.tasks) and program.tasks.task(len(program.tasks) - 1).header


def test_weights_are_never_read(tmp_path, monkeypatch):
    path, opened = save_hwx(tmp_path / "big.hwx", "h13", TWO, weights=bytes(1 << 24)), builtins.open
    sizes = []

    def spying(name, *arguments, **options):
        file = opened(name, *arguments, **options)
        read = file.read
        file.read = lambda *size: sizes.append(len(data := read(*size))) or data
        return file

    db = shipped_db()
    monkeypatch.setattr(builtins, "open", spying)
    assert len(read_program(path, db).tasks) == 2
    assert 0 < sum(sizes) < 1 << 16


def listed(corpus):
    with (corpus / "programs.csv").open() as table:
        return list(csv.DictReader(table))


def test_the_corpus_gives_its_tasks_and_builds_back(corpus):
    total = 0
    for row in listed(corpus):
        program = read_program(corpus / row["file"], shipped_db(), row["chip"])
        tasks, content = program.tasks, (corpus / row["file"]).read_bytes()[program.container.stream_offset :]
        assert (len(tasks), program.notices) == (int(row["tasks"]), [])
        for number, (offset, size) in enumerate(zip(tasks.offsets, tasks.sizes, strict=True)):
            assert tasks.framing.build_task(tasks.task(number)) == content[offset : offset + size]
        total += len(tasks)
        if row["file"].endswith(".hwx"):
            shapes = [f"{t.name}={'x'.join(map(str, t.shape))}" for t in program.container.tensors]
            assert set(row["tensors"].split()) <= set(shapes)
            assert program.container.compiler.startswith("zin_ane_compiler v")
    assert (len(listed(corpus)), total) == (101, 146)


def test_the_streams_match_their_published_words(corpus):
    streams = corpus / "programs" / "streams"
    for name, published in json.loads((streams / "expected.json").read_text()).items():
        run = workbench.load(streams / name, chip=name[:3], db=shipped_db())
        writes = run.writes()
        for number, task in enumerate(published):
            own = writes[writes.task == number]
            assert {hex(addr): hex(value) for addr, value in zip(own.addr, own.value, strict=True)} == task["words"]
            assert [hex(word) for word in run.task_set.task(number).header][: len(task["header"])] == task["header"]
