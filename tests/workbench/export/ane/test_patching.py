"""`mmio patch`: what changes, what stays, and what is refused."""

import csv
import struct

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import runnable
from support.programs import GENERATIONS, add_fields, save_hwx, shipped_db, stream_of

import register_db
import workbench
from decoders.ane.container import Buffer, Tensor
from workbench import InputError

pytestmark = pytest.mark.filterwarnings("ignore::workbench.Notice")
TASKS = [add_fields(), add_fields(channels=32), add_fields(width=4)]
WEIGHTS = bytes(range(1, 129))


def words_of(path, chip=None):
    writes = (
        workbench.load(path, chip, db=shipped_db()).arrow("writes", ["task", "addr", "value"]).read_all().to_pylist()
    )
    return {(write["task"], write["addr"]): write["value"] for write in writes}


@pytest.fixture
def program(tmp_path):
    return save_hwx(tmp_path / "a.hwx", "h13", TASKS, weights=WEIGHTS)


@pytest.fixture(scope="module")
def programs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("programs")
    return {
        chip: workbench.load(save_hwx(folder / f"{chip}.hwx", chip, TASKS, weights=WEIGHTS), db=shipped_db())
        for chip in GENERATIONS
    }


def test_a_named_value_changes_its_two_bits_of_the_file_and_says_so(program, mmio):
    before, output = program.read_bytes(), program.with_name("b.hwx")
    status, out, _ = mmio("patch", program, "pe.op=min", "--task", 1, "-o", output)
    assert (status, out.split("\n")[1].split()) == (0, ["task", "1", "pe.op", "add", "->", "min"])
    assert program.read_bytes() == before
    assert [a ^ b for a, b in zip(before, output.read_bytes(), strict=True) if a != b] == [3 << 2]
    assert workbench.load(output, db=shipped_db()).tasks()["pe.op"].tolist() == ["add", "min", "add"]


@pytest.mark.parametrize(
    ("edit", "column", "values"),
    [
        ("tile_src.row_stride=0x80", "tile_src.row_stride", [64, 128, 64]),
        ("pe.scale=-0.5", "pe.scale", [None, -0.5, None]),
        ("pe.use_src2=on", "pe.use_src2", [False, True, False]),
        ("task+0x8800[3:2]=2", "pe.op", ["add", "max", "add"]),
        ("kernel_dma.coeff_enable=1", "kernel_dma.coeff_enable[15]", [None, True, None]),
    ],
)
def test_each_spelling_in_the_tasks_that_a_filter_picks(program, mmio, edit, column, values):
    assert mmio("patch", program, edit, "--where", "common.in_channels == 32", "-o", program.with_name("b.hwx"))[0] == 0
    assert workbench.load(program.with_name("b.hwx")).arrow("tasks", [column]).read_all()[column].to_pylist() == values


@settings(max_examples=40)
@given(st.sampled_from(GENERATIONS), st.integers(0, 2), st.data())
def test_an_edit_changes_that_field_alone(programs, chip, task, data):
    run = programs[chip]
    fields = [p for p in run.db.layout("task", chip).fields.values() if p.place.type != "address" or chip == "h13"]
    placed = data.draw(st.sampled_from([p for p in fields if p.place.type not in ("fp16", "fp32")]))
    raw = data.draw(st.integers(0, (1 << placed.place.width) - 1))
    output = run.program.path.with_name("out.hwx")
    workbench.patch(run, output, {placed.name: placed.decode(raw << placed.place.lsb)}, task=task, overwrite=True)
    before, after = words_of(run.name), words_of(output)
    old, new = before.pop((task, placed.addr), None), after.pop((task, placed.addr))
    assert before == after
    assert new >> placed.place.lsb & (1 << placed.place.width) - 1 == raw
    assert workbench.load(output, db=shipped_db()).program.constants() == WEIGHTS
    if old is not None:
        original, patched = (np.fromfile(path, np.uint8) for path in (run.name, output))
        assert int(np.unpackbits(original ^ patched).sum()) == (old ^ new).bit_count()
        assert (old ^ new) & ~placed.place.mask == 0


@pytest.mark.parametrize("chip", ["h13", "h16"])
def test_tasks_that_grow_push_the_others_and_a_dumps_weights_along(tmp_path, chip):
    data = stream_of(chip, TASKS).data
    (tmp_path / "a.bin").write_bytes(data + (bytes(-len(data) % 16) + WEIGHTS) * (chip == "h13"))
    edits = {"kernel_dma.coeff_size": 128, "kernel_dma.coeff_enable": 1}
    patched = workbench.patch(tmp_path / "a.bin", tmp_path / "b.bin", edits, chip=chip)
    before, after = words_of(tmp_path / "a.bin", chip), words_of(patched.path, chip)
    assert before.items() < after.items() and len(after) == len(before) + 3 * 32
    assert workbench.load(patched.path, chip).program.constants() == WEIGHTS * (chip == "h13")


def test_an_added_register_gets_its_defaults_and_names_the_fields_that_have_none(tmp_path):
    source = save_hwx(tmp_path / "a.hwx", "h16", [{"common.in_width": 8, "tile_src.row_stride": 64}])
    workbench.patch(source, tmp_path / "b.hwx", {"common.kernel_width": 3})
    task = workbench.load(tmp_path / "b.hwx").task_values(0)
    assert (task["common.kernel_width"], task["common.kernel_height"], task["common.stride_x"]) == (3, 1, 1)


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        ("pe.op=mean", "no value 'mean'; it takes add, mul"),
        ("pe.op=8", "3 bits, which can't hold 8"),
        ("common.in_width=-1", "can't hold -1"),
        ("common.in_width=1.5", "steps of 1"),
        ("common.in_width=nan", "steps of 1"),
        ("tile_src.row_stride=65", "steps of 64"),
        ("pe.scale=1e9", "can't hold 1e9"),
        ("pe.scale=1e-12", "would become 0"),
        ("pe.opp=min", "did you mean pe.op"),
        ("pe.op", "FIELD=VALUE"),
        ("kernel_dma.coeff_size[16]=64", "the last is kernel_dma.coeff_size[15]"),
        ("header.task_size=9", "no place for it on h13"),
        ("header.next_offset=4", "a size or a link"),
        ("header.dependency_task=0", "header+0x24[1:0]=3 too"),
        ("header+0x24[1:0]=3", "give header+0x28 too"),
        ("task+0x8801=0", "multiple of 4"),
        ("task+0x8800[3:2]=4", "from 0 to 0x3"),
        ("task+0x30000=1", "lies in no block"),
    ],
)
def test_a_refusal_names_the_cause_and_writes_nothing(program, mmio, edit, cause):
    status, _, err = mmio("patch", program, edit, "-o", program.with_name("b.hwx"))
    assert (status, cause in err, err.count("\n")) == (2, True, 1), err
    assert list(program.parent.iterdir()) == [program]


def test_other_refusals(program, programs, tmp_path):
    (tmp_path / "link.hwx").symlink_to(program)
    workbench.import_file(program, tmp_path / "a.parquet")
    full = save_hwx(tmp_path / "full.hwx", "h13", TASKS, weights=WEIGHTS)
    for source, output, edits, more, cause in [
        (program, "link.hwx", {}, {"overwrite": True}, "would replace the input"),
        (program, "a.parquet", {}, {}, "already exists"),
        (program, "b.hwx", {}, {"task": 3}, "the last is 2"),
        (program, "b.hwx", {}, {"where": "task > 5"}, "none of its 3 tasks"),
        (program, "b.hwx", {"pe.op": "min", "task+0x8800": 0}, {}, "different values"),
        (program, "b.ane", {}, {}, "doesn't say which slots"),
        (full, "b.hwx", {"kernel_dma.coeff_size": 64, "kernel_dma.coeff_enable": 1}, {}, "lacks room"),
        (tmp_path / "a.parquet", "b.hwx", {}, {}, "only a program's own file"),
        (programs["h16"], "b.ane", {}, {}, "runs H13's tasks"),
        (programs["h16"], "b.hwx", {"tile_src.base": 64}, {}, "names its buffer's slot"),
    ]:
        with pytest.raises(InputError, match=cause):
            workbench.patch(source, tmp_path / output, edits, **more)
    assert not list(tmp_path.glob("*b.*"))


def test_an_edit_says_that_it_breaks_a_signature(program):
    data = bytearray(program.read_bytes())
    count, size = struct.unpack_from("<II", data, 16)
    struct.pack_into("<II", data, 16, count + 1, size + 16)
    struct.pack_into("<IIII", data, 32 + size, 0x1D, 16, 0, 0)  # LC_CODE_SIGNATURE
    program.write_bytes(data)
    assert workbench.patch(program, program.with_name("same.hwx")).notices == []
    assert "code signature" in workbench.patch(program, program.with_name("b.hwx"), {"pe.op": "min"}).notices[0]


def test_conversion_puts_outputs_before_inputs_as_the_driver_does(tmp_path):
    x, y = (
        Tensor(name, (1, channels, 8, 8), (512 * channels, 512, 64, 2)) for name, channels in (("x", 64), ("y", 32))
    )
    buffers = {4: Buffer("input", 0x8000, x), 5: Buffer("output", 0x4000, y), 3: Buffer("scratch", 0x4001)}
    task = add_fields(header__src_slot=4, header__dst_slot=5)
    source = save_hwx(tmp_path / "a.hwx", "h13", [task], tensors=[x, y], buffers=buffers, weights=WEIGHTS)
    data = workbench.patch(source, tmp_path / "a.ane").path.read_bytes()
    # libane's struct anec: counts at 32, tiles at 40, and six numbers a slot from 168.
    assert struct.unpack_from("<II", data, 32) == (1, 1)
    assert struct.unpack_from("<6I", data, 40) == (1, 0, 0, 2, 1, 2)
    assert struct.unpack_from("<12Q", data, 168 + 4 * 48) == (1, 32, 8, 8, 512, 64, 1, 64, 8, 8, 512, 64)
    values = workbench.load(tmp_path / "a.ane").task_values(0)
    assert (values["header.src_slot"], values["header.dst_slot"], data[-128:]) == (5, 4, WEIGHTS)


def test_a_sweep_feeds_inference_and_its_rows_become_notes(program, tmp_path, mmio):
    assert mmio("patch", program, "--task", 2, "--sweep", "common.in_width=1..7,100", "-o", tmp_path / "s")[0] == 0
    rows = list(csv.DictReader((tmp_path / "s" / "a.csv").read_text().splitlines()))
    widths = [workbench.load(tmp_path / "s" / row["file"]).task_values(2)["common.in_width"] for row in rows]
    assert widths == [int(row["value"]) for row in rows] == [1, 2, 3, 4, 5, 6, 7, 100]
    assert "no row has an outcome" in mmio("db", "notes", tmp_path / "s" / "a.csv", "--db", tmp_path / "db")[2]

    with (table := tmp_path / "s" / "tried.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, [*rows[0], "columns"])
        writer.writeheader()
        writer.writerows(row | {"columns": row["value"]} for row in rows)
    found = workbench.infer(table, labels=["columns"])
    assert (found["addr"][0], found["lsb"][0]) == (0, 0)

    table.write_text("".join(table.read_text().splitlines(keepends=True)[:3]))
    assert "2 new notes" in mmio("db", "notes", table, "--db", tmp_path / "db", "--author", "A")[1]
    assert "0 new notes" in mmio("db", "notes", table, "--db", tmp_path / "db", "--author", "A")[1]
    note = register_db.Editor(tmp_path / "db").log()[0]
    assert (note.why, note.outcome) == ("Set common.in_width=2 in task 2 of a-2.hwx", "columns: 2")
    assert (note.names, note.evidence[0].task) == (("common.in_width",), 2)


def test_a_table_that_a_spreadsheet_saved_gives_the_same_notes(tmp_path, mmio):
    table, options = tmp_path / "a.csv", ["--db", tmp_path / "db", "--dry-run"]
    table.write_text("File;Task;Field;Value;Time;Outcome\na.ane;1.0;pe.scale;'-0.5;3;hangs\n")
    assert mmio("db", "notes", table, *options)[1].startswith("Set pe.scale=-0.5 in task 1 of a.ane: hangs; time: 3\n")
    table.write_text(table.read_text() + "Total;1;;;3;\n")
    status, _, errors = mmio("db", "notes", table, *options)
    assert (status, "line 3: it has an outcome, but lacks" in errors) == (2, True)


def test_a_sweep_flips_each_bit_and_is_written_whole_or_not_at_all(program, tmp_path, mmio):
    assert mmio("patch", program, "--task", 0, "--sweep", "task+0x0[4:2]", "-o", tmp_path / "s" / "w.hwx")[0] == 0
    widths = [workbench.load(path).task_values(0)["common.in_width"] for path in sorted(tmp_path.glob("s/*.hwx"))]
    assert widths == [8 ^ 4, 8 ^ 8, 8 ^ 16]
    for sweep, cause in [("pe.op=min,mean", "mean"), ("common.in_width", "alike"), ("pe.op=0..99999999999", "4,096")]:
        status, _, err = mmio("patch", program, "--sweep", sweep, "-o", tmp_path / "t")
        assert (status, cause in err, list(tmp_path.glob("t/*"))) == (2, True, [])


def test_weights_are_replaced_and_nothing_else(tmp_path, mmio):
    source = runnable.save(tmp_path / "a.hwx", "h13", [runnable.convolution((3, 1, 1), (2, 1, 1))], bytes(64) + WEIGHTS)
    np.save(tmp_path / "w.npy", np.arange(1, 7).reshape(2, 3, 1, 1))
    assert mmio("patch", source, "--weights", f"0={tmp_path / 'w.npy'}", "-o", tmp_path / "b.hwx")[0] == 0
    halves = struct.pack("<6e", 1, 2, 3, 4, 5, 6)
    assert (tmp_path / "b.hwx").read_bytes() == source.read_bytes().replace(
        bytes(64) + WEIGHTS, halves + bytes(52) + WEIGHTS
    )
    with pytest.raises(InputError, match="layer 0"):
        workbench.patch(source, tmp_path / "c.hwx", weights={0: np.ones((3, 3, 1, 1))})


@pytest.mark.parametrize("name", ["sum", "mul-compiler9"])
def test_a_real_program_patched_for_the_driver_runs_as_a_minimum(corpus, tmp_path, mmio, name):
    assert mmio("patch", corpus / "programs" / "hwx" / f"{name}.hwx", "pe.op=min", "-o", tmp_path / "min.ane")[0] == 0
    a, b = (runnable.random(1, 64, 1, 1, seed=seed) for seed in (1, 2))
    assert np.array_equal(workbench.execute(tmp_path / "min.ane", [a, b])[0], np.minimum(a, b))


def corpus_programs(corpus):
    for table in ("programs.csv", "networks.csv"):
        for row in csv.DictReader((corpus / table).read_text().splitlines()):
            yield corpus / row["file"], row["chip"]


@pytest.mark.slow
def test_every_real_program_passes_the_check_and_comes_back_unchanged(corpus, tmp_path):
    for path, chip in corpus_programs(corpus):
        patched = workbench.patch(path, tmp_path / path.name, chip=chip, overwrite=True)
        assert (patched.faults, patched.path.read_bytes() == path.read_bytes()) == ([], True), path


@pytest.mark.parametrize("name", ["concat", "relu", "sigmoid", "sum"])
def test_conversion_gives_the_published_files(corpus, tmp_path, name):
    converted = workbench.patch(corpus / "programs" / "hwx" / f"{name}.hwx", tmp_path / "a.ane").path
    assert converted.read_bytes() == next(corpus.glob(f"*/*/{name}.ane")).read_bytes()


def test_a_real_container_is_mended_around_a_task_that_grows(corpus, tmp_path):
    source = corpus / "programs" / "hwx" / "conv.hwx"
    old = source.read_bytes()
    new = workbench.patch(source, tmp_path / "a.hwx", {"task+0x1f8f8": 7, "task+0x40": 9}).path.read_bytes()
    # Read by hand, as Mach-O lays it out: __text's entry is at 0xb0, and __const's follows it.
    assert struct.unpack_from("<QQI", new, 0xD0) == (0x30000000, 0x274 + 16, 0x4000)
    assert struct.unpack_from("<QQI", new, 0x120) == (0x300002C0, 0xC0, 0x42C0)
    assert new[0x42C0:0x4380] == old[0x4280:0x4340] and len(new) == len(old)
    offsets = [struct.unpack_from("<I", new, 0x1148 + 8 * number)[0] for number in range(3)]
    assert [struct.unpack_from("<I", new, 0x4000 + offset)[0] for offset in offsets] == [0, 0x40, 0x80]
    assert [struct.unpack_from("<Q", new, 0xE08 + 16 * number + 8)[0] for number in range(3)] == [
        0x300002C0,
        0x30000300,
        0x30000340,
    ]
    assert struct.pack("<QQ", 0x30000000, 0x300002C0) in new and struct.pack("<QII", 0x30000000, 0xA0, 1) in new
