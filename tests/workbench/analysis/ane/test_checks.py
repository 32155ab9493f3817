"""`mmio check`: a sound program passes, and each kind of planted fault is caught."""

import json
import struct

import pytest
from support.programs import shipped_db
from support.runnable import CHAINED, OUT, SCRATCH, A, convolution, l2, task

import workbench
from decoders.ane.container import Buffer, Tensor
from decoders.ane.hwx import build_hwx
from decoders.ane.task_builder import make_stream, make_task

SHAPE = (4, 2, 8)  # 4 planes of 2 rows of 64 bytes
X, Y = (Tensor(name, (1, *SHAPE), (512, 128, 64, 2)) for name in "xy")
BUFFERS = {A: Buffer("input", 0x4000, X), OUT: Buffer("output", 0x4000, Y), SCRATCH: Buffer("scratch", 0x400)}


def sound():
    return [
        convolution(SHAPE, SHAPE, result=SCRATCH),
        task("ne", SHAPE, src=SCRATCH, result=l2(0x1FF000)),
        task("ne", SHAPE, src=l2(0x1FF000), result=CHAINED),
        task("ne", SHAPE, src=CHAINED),
    ]


def save(folder, chip, tasks):
    db, built = shipped_db(), []
    for number, (fields, slots) in enumerate(tasks):
        fields = {
            "common.dma_sources": "first",
            "common.tile_height": 2,
            "l2.src_channel_stride": 64,
            "header.task_id": number,
            "header.last_task": number == len(tasks) - 1,
        } | fields
        known = {k: v for k, v in fields.items() if any(db.layout(space, chip).find(k) for space in ("header", "task"))}
        built.append(make_task(db, chip, known, None, None if chip == "h13" else slots))
    stream = make_stream(db, chip, built)
    (folder / "a.hwx").write_bytes(build_hwx(db.chip(chip).generation, stream, [X, Y], bytes(64), buffers=BUFFERS))
    return folder / "a.hwx"


def changed(number, **fields):
    tasks = sound()
    tasks[number][0].update({name.replace("__", "."): value for name, value in fields.items()})
    return tasks


def replaced(number, made):
    return [made if at == number else each for at, each in enumerate(sound())]


@pytest.mark.parametrize("chip", ["h13", "h16"])
@pytest.mark.parametrize(
    ("tasks", "expected"),
    [
        (sound(), None),
        (changed(3, tile_dst__base=64), (3, "dma", "the output runs 16 bytes past the 512 of slot 4")),
        (changed(0, tile_dst__plane_stride=0x180000), (0, "dma", "runs 4,717,648 bytes past the 1,024 of slot 3")),
        (changed(0, **{"kernel_dma.coeff_size[0]": 128}), (0, "dma", "the weights runs 64 bytes past")),
        (changed(1, l2__result_channel_stride=0x100000), (1, "l2", "more than the 2,097,152 of L2")),
        (changed(1, tile_src__base=64), (1, "unwritten", "read from slot 3")),
        (changed(0, common__out_height=1), (1, "unwritten", "read from slot 3")),
        (changed(2, l2__src_base=0x1000), (2, "unwritten", "read from L2")),
        (replaced(3, task("ne", SHAPE, src=CHAINED, result=9)), (3, "slot", "slot 9, for the output, has no buffer")),
        (
            replaced(3, task("ne", SHAPE, src=CHAINED, result=A)),
            (3, "slot", "overwrite slot 5, which holds the input x"),
        ),
        (replaced(3, task("ne", SHAPE)), (2, "dependency", "the next task doesn't take it")),
        (replaced(2, task("ne", SHAPE)), (3, "dependency", "the task before gives none")),
        (changed(3, common__out_height=1), (3, "unwritten", "ends with part of the output y unwritten")),
        (changed(1, tile_src__enable=0), (1, "dma", "the first input, but tile_src.enable is 0")),
        (changed(3, tile_dst__enable=0), (3, "dma", "the output, but tile_dst.enable is 0")),
        (changed(3, tile_dst__memory_format=0), (3, "dma", "tile_dst.memory_format is 0")),
        (changed(3, l2__result_type="resident"), (3, "dma", "DMA is given nothing")),
        (changed(2, ne__nonlinear_mode="lut"), (2, "dependency", "no task so far has fetched one")),
        (changed(1, common__out_channels=5), (1, "value", "no weights make the rest")),
        (changed(1, ne__nonlinear_mode="3"), (1, "value", "ne.nonlinear_mode is 3")),
        (changed(3, common__out_channels=0), (3, "value", "common.out_channels is 0")),
    ],
)
def test_a_planted_fault_is_caught(tmp_path, chip, tasks, expected):
    faults = workbench.check(save(tmp_path, chip, tasks), db=shipped_db()).faults
    if expected is None:
        assert faults == []
    else:
        assert any(fault[:2] == expected[:2] and expected[2] in fault.text for fault in faults), faults


# Words of relu.hwx, by their position in its task, that allbilly/ane changed on an M1 (experimental/expt.md).
HUNG = [
    *((at, 0) for at in (0x12C, 0x140, 0x144, 0x14C, 0x150, 0x16C, 0x1A4, 0x1EC, 0x210, 0x244, 0x270)),
    *((0x138, 0x40), (0x154, 4), (0x15C, 0x33), (0x1EC, 0x10), (0x1EC, 0x9F), (0x244, 0x12000C)),
]
UNHARMED = [
    *((at, 0) for at in (0x148, 0x160, 0x1E4, 0x1F0, 0x214, 0x240)),
    *((at, 0x40) for at in (0x134, 0x178, 0x17C, 0x180, 0x184, 0x260, 0x264, 0x268, 0x26C)),
    *((0x158, 1), (0x164, 1), (0x1A4, 0x1302031), (0x1E0, 0x100), (0x1E4, 0x1500172), (0x1E8, 0xA0), (0x1F0, 0x30)),
    *((0x214, 0x100), (0x218, 0x10), (0x22C, 0x80004), (0x240, 0x82), (0x248, 0x3C00), (0x24C, 0x3C00), (0x258, 0xC1)),
]


@pytest.mark.slow
def test_changes_that_were_tried_on_a_real_m1(corpus, tmp_path):
    def is_faulty(at, word):
        data = bytearray((corpus / "programs/hwx/relu.hwx").read_bytes())
        struct.pack_into("<I", data, 0x4000 + at, word)
        (tmp_path / "a.hwx").write_bytes(data)
        return bool(workbench.check(tmp_path / "a.hwx").faults)

    # Real programs have such patch widths and short strides too, so no rule is known that tells these.
    assert [change for change in HUNG if not is_faulty(*change)] == [(0x154, 4), (0x1EC, 0x10), (0x1EC, 0x9F)]
    # These ask for more channels than the input has, and for an input in L2. The M1 gave the right result anyway.
    assert [change for change in UNHARMED if is_faulty(*change)] == [(0x1E4, 0), (0x134, 0x40)]


def test_only_the_last_task_ends_the_program(tmp_path):
    early, late = (workbench.check(save(tmp_path, "h13", changed(n, header__last_task=n == 1))).faults for n in (1, 3))
    assert [fault[:2] for fault in (*early, *late)] == [(1, "dependency"), (3, "dependency")]


def test_l2_wraps_round(tmp_path):
    # The second row of what task 1 wrote lies at 0x200000, which is 0.
    tasks = [*sound()[:2], task("ne", (4, 1, 8), src=l2(0), result=SCRATCH), task("ne", SHAPE)]
    assert workbench.check(save(tmp_path, "h13", tasks)).faults == []


@pytest.mark.filterwarnings("ignore::workbench.Notice")
def test_a_wait_needs_an_earlier_task(tmp_path):
    source = save(tmp_path, "h13", sound())
    for awaited, kinds in ((0, []), (2, ["dependency"])):
        edits = {"header+0x24[1:0]": 3, "header.dependency_task": awaited}
        patched = workbench.patch(source, tmp_path / f"{awaited}.ane", edits, task=1)
        assert [fault.kind for fault in patched.faults] == kinds


def test_the_command_and_the_warning_of_patch(tmp_path, mmio):
    source = save(tmp_path, "h13", sound())
    status, out, _ = mmio("check", source)
    assert (status, out.split("\n")[:2]) == (0, ["No fault found in 4 tasks.", "Not checked:"])
    status, _, err = mmio("patch", source, "tile_dst.base=64", "--task", 3, "-o", tmp_path / "b.hwx")
    assert (status, "check: task 3: DMA of the output runs 16 bytes past" in err) == (0, True)
    status, out, _ = mmio("check", tmp_path / "b.hwx", "--format", "json")
    assert (status, [fault["kind"] for fault in json.loads(out)["faults"]]) == (1, ["dma", "unwritten"])


def test_a_bare_stream_says_that_its_buffers_are_unknown(tmp_path):
    (tmp_path / "a.bin").write_bytes(workbench.load(save(tmp_path, "h16", sound())).task_set.data)
    checked = workbench.check(tmp_path / "a.bin", "h16")
    assert checked.faults == []
    assert [tasks for what, tasks in checked.unchecked.items() if "list its buffers" in what] == [[0, 1, 3]]


@pytest.mark.filterwarnings("ignore::workbench.Notice")
def test_a_stream_that_is_cut_short_says_so(tmp_path):
    (tmp_path / "a.bin").write_bytes(workbench.load(save(tmp_path, "h16", sound())).task_set.data[:-32])
    checked = workbench.check(workbench.load(tmp_path / "a.bin", "h16", partial=True))
    assert checked.unchecked["the tasks after these, which could not be read"] == [2]
