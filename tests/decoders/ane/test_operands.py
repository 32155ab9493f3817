"""Operands and summaries: on tasks built here, and on the corpus against its models."""

import csv
import re

import pytest
from support.programs import GENERATIONS, add_fields, shipped_db, stream_of

import workbench
from decoders.ane.operands import Operands
from decoders.ane.summary import summarize_task
from decoders.ane.task_builder import make_stream, make_task
from decoders.ane.task_set import TaskSet, framing_of

ALL = (*GENERATIONS, "h19")
ONES = ("in_depth", "out_depth", "kernel_depth", "groups", "stride_x", "stride_y", "kernel_width", "kernel_height")


def fields(**more):
    """A task of 6x4x10 in and out, from a buffer to a buffer."""
    sizes = {"channels": 6, "height": 4, "width": 10}
    found = {f"common.{end}_{axis}": size for end in ("in", "out") for axis, size in sizes.items()}
    found |= {f"common.{name}": 1 for name in ONES} | {f"common.{end}_format": "fp16" for end in ("in", "in2", "out")}
    found |= {"l2.src_type": "dma", "l2.result_type": "dma", "tile_dst.enable": True}
    for dma in ("tile_src", "tile_dst"):
        found |= {f"{dma}.base": 0, f"{dma}.row_stride": 64, f"{dma}.plane_stride": 256}
    return found | {name.replace("__", "."): value for name, value in more.items()}


def conv(**more):
    given = {"common__task_type": "ne", "ne__op_mode": "conv", "ne__kernel_format": "fp16"}
    return fields(**given | more)


def operands(chip, *tasks):
    db = shipped_db()
    stream = stream_of(chip, tasks)
    return Operands(db, db.chip(chip), TaskSet(framing_of(db.chip(chip).generation), [stream]))


SUMMARIES = {
    "conv 3x1  6x4x10 -> 6x2x10  stride 2,1  pad 1,0  bias  relu": conv(
        common__kernel_height=3,
        common__stride_y=2,
        common__pad_top=1,
        common__out_height=2,
        ne__bias_mode=True,
        ne__nonlinear_mode="relu",
    ),
    "depthwise conv 1x1  6x4x10 -> 6x8x20  upsample 2": conv(
        common__unicast=True, common__unicast_channels=1, common__upsample_x=2, common__upsample_y=2
    ),
    "conv 1x1  18x4x10 -> 18x4x10  3 groups": conv(common__groups=3),
    "copy  6x4x10 -> 10x4x6  transposed": conv(ne__op_mode="bypass", common__transpose_output=True),
    "sub  6x4x10 -> 6x4x10  second input broadcast over height, width  relu": fields(
        common__task_type="binary", pe__subtract=True, pe__relu=True, common__src2_broadcast=3
    ),
    "unary  6x4x10 -> 6x4x10  fp16 to int8  abs": fields(
        common__task_type="unary", common__out_format="int8", pe__condition="abs"
    ),
    "reduce mean  6x4x10 -> 6x1x1": fields(common__task_type="reduce", pe__final_scale=1 / 40),
    "reduce sum  6x4x10 -> 6x1x1  final_scale 0.5": fields(common__task_type="reduce", pe__final_scale=0.5),
    "max pool 1x2  6x4x10 -> 6x4x9": fields(
        common__task_type="pool", pe__pool_mode="max", common__kernel_width=2, common__out_width=9
    ),
    "unknown operation of type 9  6x4x10 -> 6x4x10": fields(common__task_type="9"),
}


@pytest.mark.parametrize("chip", ALL)
def test_summaries_have_the_same_words_on_every_generation(chip):
    found = operands(chip, *SUMMARIES.values())
    assert [summarize_task(found, task) for task in range(len(found))] == list(SUMMARIES)


@pytest.mark.parametrize("chip", ALL)
def test_an_extent_ends_with_the_last_row(chip):
    plain, packed = operands(
        chip, conv(), conv(tile_src__interleave=4, tile_src__row_stride=128, tile_src__plane_stride=512)
    )
    assert (plain.src.bytes, plain.src.extent) == (480, 5 * 256 + 3 * 64 + 20)
    assert (packed.src.bytes, packed.src.extent) == (480, 512 + 3 * 128 + 80)
    assert (plain.src2.where, plain.src2.bytes, plain.op.macs) == ("none", 0, 6 * 6 * 40)


def test_a_stride_that_is_left_out_is_unknown_unless_its_axis_has_one_step():
    unstrided = {name: value for name, value in conv().items() if name != "tile_src.row_stride"}
    rows, row = operands("h16", unstrided, unstrided | {"common.in_height": 1})
    assert (rows.src.row_stride, rows.src.extent, rows.src.bytes) == (None, None, 480)
    assert (row.src.row_stride, row.src.extent) == (0, 5 * 256 + 20)


@pytest.mark.parametrize("chip", ALL)
def test_a_fetched_input_can_also_stay_in_l2(chip):
    in_l2 = {"l2__src_base": 0x400, "l2__src_channel_stride": 32, "l2__src_row_stride": 192}
    passing, kept, resident = operands(chip, *(conv(l2__src_type=t, **in_l2) for t in ("dma", "dma_kept", "resident")))
    assert [(task.src.where, task.src.kept) for task in (passing, kept, resident)] == [
        ("buffer", 0),
        ("buffer", 1),
        ("l2", 1),
    ]
    assert passing.src.l2.extent is None
    assert (kept.src.l2.base, kept.src.l2.extent) == (resident.src.base, resident.src.extent) == (0x400, 756)


def cores(*offsets, size):
    found = {"kernel_dma.enable": True}
    for core, offset in enumerate(offsets):
        found |= {
            f"kernel_dma.coeff_{key}[{core}]": v for key, v in (("enable", 1), ("offset", offset), ("size", size))
        }
    return found


def test_weights_start_at_one_address_however_a_chip_writes_it():
    (old,) = operands("h13", conv() | cores(0x1000, 0x1080, size=128))
    (new,) = operands("h16", conv(kernel_dma__base=0x1000) | cores(0, 0x80, size=128))
    for weights in (old.weights, new.weights):
        assert (weights.offsets[:2], weights.sizes[:3]) == ([0x1000, 0x1080], [128, 128, 0])
        assert (weights.base, weights.bytes, weights.extent, weights.useful_bytes) == (0x1000, 256, 256, 72)


def test_a_table_that_all_cores_share_counts_once():
    (task,) = operands("h13", conv(ne__op_mode="bypass", ne__nonlinear_mode="lut") | cores(*[0x40] * 16, size=128))
    assert (task.table.base, task.table.bytes, task.weights.where, task.weights.bytes) == (0x40, 128, "none", 0)


@pytest.mark.parametrize(
    ("chip", "written", "kernel"), [("h16", 9, 9), ("h16", 10, 10), ("h18", 10, 9), ("h18", 12, None)]
)
def test_paired_outputs_are_a_convolution_of_stride_1(chip, written, kernel):
    paired = {"common__stride_x": 2, "common__upsample_x": 2, "common__pad_left": 4}
    (task,) = operands(chip, conv(common__in_width=15, common__out_width=8, common__kernel_width=written, **paired))
    assert (task.op.kernel_width, task.op.stride_x, task.dst.width) == (kernel, 1, kernel and 15)


def test_a_size_too_large_to_count_is_unknown():
    sizes = {f"common__in_{axis}": 100_000 for axis in ("width", "height", "depth", "channels")}
    assert operands("h16", conv(**sizes))[0].src.bytes is None


@pytest.mark.parametrize("chip", ALL)
def test_slots_are_columns_of_the_tasks(tmp_path, chip):
    db = shipped_db()
    named = {"src_slot": 5, "src_slot_enable": True, "dst_slot": 4, "dst_slot_enable": True} if chip == "h13" else {}
    header = {f"header.{name}": value for name, value in named.items()}
    slots = None if named else {"tile_src.base": 5, "tile_dst.base": 4}
    tasks = [make_task(db, chip, conv(l2__src_type=kind) | header, slots=slots) for kind in ("resident", "dma")]
    (tmp_path / "s.bin").write_bytes(make_stream(db, chip, tasks).data)
    run = workbench.load(tmp_path / "s.bin", chip, db=shipped_db())
    assert run.tasks()[["src_slot", "src2_slot", "dst_slot"]].fillna(-1).to_numpy().tolist() == [
        [-1, -1, 4],
        [5, -1, 4],
    ]
    assert run.tasks(where="src_slot == 5")["task"].tolist() == [1]


def test_a_corrected_value_answers_to_its_earlier_name(tmp_path):
    (tmp_path / "s.bin").write_bytes(stream_of("h14", [add_fields(), add_fields(pe__nonlinear_mode="relu")]).data)
    found = workbench.load(tmp_path / "s.bin", "h14").tasks(where="pe.nonlinear_mode == relu")
    assert found[["task", "pe.nonlinear_mode"]].to_numpy().tolist() == [[1, "reciprocal"]]


@pytest.mark.parametrize(
    ("chip", "words", "summary"),
    [
        # Words of mil-hwx-compiler's published cases, which are named after their models.
        pytest.param(
            "h16",
            {0x34: 2, 0x3C: 0x100000, 0x40: 0x1A, 0x4904: 0x113C10, 0x4910: 0x3C00},
            "conv 1x1  16x256x256 -> 16x256x256  bias  relu",
            id="conv_sweep_pw_c16_o16_256x256",
        ),
        pytest.param(
            "h14",
            {0: 0x10001, 0xC: 0x80, 0x10: 0x80, 0x14: 0x10001, 0x38: 0x21, 0x900: 0x40},
            "unary  128x1x1 -> 128x1x1  abs",
            id="unary_abs_c128",
        ),
        pytest.param(
            "h14",
            {0: 0x10001, 0xC: 0x200, 0x10: 0x200, 0x14: 0x10001, 0x38: 0x33, 0x504: 0x1500172, 0x900: 0x80020},
            "add  512x1x1 -> 512x1x1  relu",
            id="chain_add_relu_c512",
        ),
        pytest.param(
            "h17",
            {4: 1, 8: 1, 0xC: 0x40, 0x14: 1, 0x18: 1, 0x1C: 0x40, 0x3C: 0x20, 0x4504: 0x3F000000},
            "unary  64x1x1 -> 64x1x1  bias 0.5",
            id="binary_add_c64_constant_scalar",
        ),
    ],
)
def test_published_cases(chip, words, summary):
    assert summarize_task(operands(chip, ({}, words)), 0) == summary


@pytest.fixture(scope="module")
def networks(corpus):
    with (corpus / "networks.csv").open() as rows:
        return [
            (row, workbench.load(corpus / row["file"], row["chip"], db=shipped_db()).operands)
            for row in csv.DictReader(rows)
        ]


def test_macs_and_constant_bytes_are_the_models(networks):
    checked = 0
    for row, found in networks:
        assert len(found) == int(row["tasks"])
        if macs := re.search(r"([\d +]+) MACs", row["model"]):
            checked += 1
            assert found.op.macs.filled(-1).sum() == sum(map(int, macs[1].split("+"))), row["file"]
        size = re.search(
            r"(\d+) (?:constant bytes|weight bytes|bytes of weights)|(?:constants|operand) (\d+)", row["model"]
        )
        if size:
            checked += 1
            assert found.weights.bytes.filled(-1).sum() == int(size[1] or size[2]), row["file"]
    assert checked == 31


def test_buffers_have_the_strides_of_the_models_tensors(networks):
    checked = 0
    for row, found in networks:
        buffers = [each for task in found for each in (task.src, task.src2, task.dst) if each.where == "buffer"]
        for shape, strides in re.findall(r"([\dx]+):([\d,]+)", row["tensors"]):
            sizes, steps = list(map(int, shape.split("x"))), list(map(int, strides.split(",")))
            extent = sum((size - 1) * step for size, step in zip(sizes, steps, strict=True)) + steps[-1]
            count = sizes[0] * sizes[1] * sizes[2] * sizes[3]
            assert (count * steps[-1], extent) in [(each.bytes, each.extent) for each in buffers], row["file"]
            checked += 1
    assert checked > 50


def test_no_operand_of_a_real_task_is_unknown(networks):
    for row, found in networks:
        for task in found:
            tensors = [each for each in (task.src, task.src2, task.dst) if each.where != "none"]
            assert None not in (task.op.name, task.op.activation, task.weights.bytes, task.table.bytes), row["file"]
            assert all(None not in (each.where, each.base, each.bytes) for each in tensors), row["file"]
