"""Containers with several task streams, their counts and their slots. They are packed apart from build_hwx."""

import struct

import pytest
from support.programs import GENERATIONS, add_fields, save_hwx, shipped_db, stream_of

import workbench
from decoders.ane.container import Buffer, Tensor
from decoders.ane.programs import read_program

TEXT, PAGE = 0x30004000, 0x4000
NAMES = ("main__bonded_ane0", "main__nonbonded_ane0", "main__bonded_ane1")
WIDTHS = ([2], [4, 6, 8], [3, 5])


def command(kind, body):
    return struct.pack("<2I", kind, 8 + len(body)) + body


def segment(name, section, addr, size, offset):
    head = struct.pack("<16s4Q4I", name, addr, size, offset, size, 0, 0, 1, 0)
    return command(0x19, head + struct.pack("<16s16s2QI28x", section, name, addr, size, offset))


def thread(chip, start, stream, name, count=None):
    body = bytearray(0x8A0)
    count = stream.task_count if count is None else count
    if chip == "h13":
        words = {8: 1, 0x810: start, 0x818: stream.first_size // 4 - 1, 0x81C: count, 0x83C: 0x898}
    else:
        words = {8: 4, 0x810: start, 0x824: len(stream.data) // 4, 0x830: count, 0x848: 0x898}
    for offset, word in words.items():
        struct.pack_into("<I", body, offset, word)
    body[0x898 : 0x898 + len(name)] = name
    return command(4, bytes(body[8:]))


def hwx(path, chip, streams, commands=(), symbols=()):
    text = b"".join(stream.data.ljust(PAGE, b"\0") for stream in streams[:-1]) + streams[-1].data
    strings, table = b"\0", b""
    for addr, name in symbols:
        table += struct.pack("<IBBHQ", len(strings), 0xF, 1, 0, addr)
        strings += name.encode() + b"\0"
    end = PAGE + len(text)
    commands = [
        segment(b"__RUNTIME", b"__runtime", 0x30000000, 4, end),
        segment(b"__TEXT", b"__text", TEXT, len(text), PAGE),
        segment(b"__DEBUG", b"__debug_info", 0x30100000, 4, end + 4),
        segment(b"__KERN_0", b"__kern_0", 0x30200000, 4, end + 8),
        command(2, struct.pack("<4I", end + 12, len(symbols), end + 12 + len(table), len(strings))),
        *commands,
    ]
    subtype = shipped_db().chip(chip).generation.subtype
    head = struct.pack("<8I", 0xBEEFFACE, 0x80, subtype, 2, len(commands), sum(map(len, commands)), 0, 0)
    path.write_bytes((head + b"".join(commands)).ljust(PAGE, b"\0") + text + b"run.dbg.kern" + table + strings)
    return path


def streams_of(chip):
    return [stream_of(chip, [add_fields(width) for width in widths]) for widths in WIDTHS]


@pytest.fixture
def pair(tmp_path):
    symbols = [(TEXT + number * PAGE, f"text_section_start_for_{name}") for number, name in enumerate(NAMES)]
    return hwx(tmp_path / "m6.hwx", "h19", streams_of("h19"), symbols=symbols)


def widths(path):
    return workbench.load(path, db=shipped_db()).tasks()["common.in_width"].tolist()


def test_the_stream_for_one_engine_is_read_and_the_others_are_listed(pair, mmio):
    with pytest.warns(workbench.Notice, match="3 task streams .#0 main__bonded_ane0, #1 .* only #1 is read"):
        assert widths(pair) == [4, 6, 8]
    listed = [line.split()[1:3] for line in mmio("info", pair)[1].splitlines() if line.startswith("stream ")]
    assert listed == [[f"#{number}", name] for number, name in enumerate(NAMES)]


@pytest.mark.parametrize(("choice", "number"), [("0", 0), ("main__bonded_ane1", 2), ("bonded_ane0", 0), ("ane1", 2)])
def test_a_stream_is_chosen_after_the_files_name(pair, choice, number):
    assert widths(f"{pair}#{choice}") == WIDTHS[number]


def test_two_streams_of_one_file_can_be_compared(pair, mmio):
    assert mmio("diff", f"{pair}#0", f"{pair}#2")[0] == 1
    assert mmio("diff", f"{pair}#2", f"{pair}#ane1")[0] == 0


@pytest.mark.parametrize("choice", ["3", "ane0", "-1", ""])
def test_a_choice_that_names_no_one_stream_is_refused(pair, choice):
    with pytest.raises(workbench.InputError, match="doesn't name one of its task streams: #0 main__bonded_ane0, #1"):
        workbench.load(f"{pair}#{choice}")


def test_a_file_may_have_the_mark_in_its_name(pair):
    assert widths(save_hwx(pair.with_name("m6.hwx#0"), "h16", [add_fields(7)])) == [7]


@pytest.mark.parametrize("command", [["import"], ["export", "--format", "csv"]])
def test_a_file_named_with_its_stream_is_never_replaced(pair, mmio, command):
    before = pair.read_bytes()
    status, _, error = mmio(*command, f"{pair}#0", "-o", pair, "--force")
    assert (status, "replace" in error) == (2, True)
    assert pair.read_bytes() == before


def test_only_weights_are_constants(pair):
    program = read_program(f"{pair}#0", shipped_db())
    assert (program.constants(), program.container.weight_bytes) == (b"kern", 4)


def test_streams_that_nothing_names_are_not_added_up_in_silence(tmp_path):
    with pytest.warns(workbench.Notice, match="another stream seems to start at task 1"):
        workbench.load(hwx(tmp_path / "stripped.hwx", "h19", streams_of("h19")))


@pytest.mark.parametrize("chip", ["h13", "h17"])
def test_each_procedure_is_a_stream(tmp_path, chip):
    streams = streams_of(chip)
    threads = [thread(chip, TEXT + n * PAGE, streams[n], name) for n, name in enumerate((b"main", b"fill", b"step"))]
    path = hwx(tmp_path / "model.hwx", chip, streams, threads)
    with pytest.warns(workbench.Notice, match="#0 main, #1 fill, #2 step"):
        assert widths(path) == WIDTHS[0]
    assert widths(f"{path}#step") == WIDTHS[2]
    hwx(path, chip, streams, [threads[0], thread(chip, TEXT + 9 * PAGE, streams[1], b"far")])
    with pytest.raises(workbench.InputError, match="not all inside __TEXT,__text"):
        workbench.load(path)


@pytest.mark.parametrize("chip", GENERATIONS)
@pytest.mark.parametrize(
    ("count", "cause"),
    [(2, "3 tasks, but 2 were announced"), (4, "before task 3 of 4|after 3 tasks, but 4"), (0, "0 tasks")],
)
def test_the_task_count_is_checked(tmp_path, chip, count, cause):
    stream = streams_of(chip)[1]
    with pytest.raises(workbench.InputError, match=cause):
        workbench.load(hwx(tmp_path / "model.hwx", chip, [stream], [thread(chip, TEXT, stream, b"main", count)]))


@pytest.mark.parametrize("chip", ["h13", "h16"])
def test_slots_are_stored_and_read(tmp_path, chip):
    x, y = (Tensor(name, (1, 1, 1, 8), (64, 64, 64, 2)) for name in "xy")
    buffers = {3: Buffer("scratch", 2 * PAGE), 6: Buffer("input", PAGE, x), 7: Buffer("output", PAGE, y)}
    path = save_hwx(tmp_path / "model.hwx", chip, [add_fields()], tensors=[x, y], weights=b"w" * 64, buffers=buffers)
    found = read_program(path, shipped_db()).container.buffers
    assert found.pop(0).kind == "tasks"
    assert found == {1: Buffer("constants", 64), **buffers}


def test_the_slots_of_a_real_file_are_those_that_its_tasks_use(corpus):
    for path in sorted(corpus.glob("*/*/*.hwx")):
        run = workbench.load(path)
        kinds = {slot: buffer.kind for slot, buffer in run.program.container.buffers.items()}
        assert {(kinds[task.src.slot], kinds[task.dst.slot]) for task in run.operands} == {("input", "output")}


def test_the_converter_keeps_the_constants(corpus):
    names = ("programs/hwx/sigmoid.hwx", "networks/whole/sigmoid.ane")
    first, second = (read_program(corpus / name, shipped_db()).constants() for name in names)
    assert first == second
    assert len(first) == 128
