"""A task field means the same thing on every generation, and the shipped entries say what they rest on."""

import re

import pandas as pd
import pytest
from support.programs import shipped_db

import workbench

GENERATIONS = ["h13", "h14", "h15", "h16", "h17", "h18"]
EVERYWHERE = [
    *(f"common.{side}_{axis}" for side in ("in", "out") for axis in ("width", "height", "channels", "depth")),
    *(f"common.{name}" for name in ("kernel_width", "kernel_height", "task_type", "groups", "in_format")),
    *(f"{block}.{name}" for block in ("tile_src", "tile_dst") for name in ("row_stride", "plane_stride", "enable")),
    *("pe.op", "pe.subtract", "ne.nonlinear_mode", "ne.op_mode", "l2.src_type", "l2.src2_type"),
    "kernel_dma.coeff_size[15]",
]
# The compiler's own choices, which differ between generations whatever the model.
TUNED = re.compile(r"header\.(cycles|task_size|\w*log_events)|tile_dst\.cache_hint|tile_\w+\.dataset_id")


@pytest.fixture(scope="module")
def descriptor_fields():
    return [field for field in shipped_db().fields.values() if field.space in ("header", "task")]


def written(corpus, chip, model):
    (task,) = (
        workbench.load(corpus / "programs/streams" / chip / f"{model}.bin", chip=chip, db=shipped_db())
        .tasks()
        .to_dict("records")
    )
    return {name: value for name, value in task.items() if "." in name and not pd.isna(value)}


@pytest.mark.parametrize("chip", GENERATIONS)
def test_the_promised_names_exist(chip):
    layout = shipped_db().layout("task", chip)
    assert [name for name in EVERYWHERE if name not in layout.fields] == []
    assert {"common", "l2", "pe", "ne", "tile_src", "tile_dst", "kernel_dma"} <= set(layout.spans)


def test_hypotheses_and_rejections_give_their_evidence(descriptor_fields):
    bare = [
        field.name
        for field in descriptor_fields
        for place in field.places
        if not place.sources or (place.status in ("hypothesis", "rejected") and not place.note)
    ]
    assert bare == []


def test_no_name_is_a_placeholder(descriptor_fields):
    placeholder = re.compile(r"[._](unk\w*|res|reserved|spare|pad|misc|word|[rw])_?\d*$")
    assert [field.name for field in descriptor_fields if placeholder.search(field.name)] == []


@pytest.mark.parametrize("chip", GENERATIONS[1:])
@pytest.mark.parametrize("model", ["binary_add_1x3x224x224", "binary_mul_1x64x8x8", "binary_sub_1x2048x1x1"])
def test_one_model_reads_the_same_as_on_h13(corpus, chip, model):
    old, new = written(corpus, "h13", model), written(corpus, chip, model)
    shared = [name for name in old if name in new and not TUNED.match(name)]
    assert len(shared) > 60
    assert {name: new[name] for name in shared} == {name: old[name] for name in shared}


@pytest.mark.parametrize(
    ("model", "blocks", "chips"),
    [
        ("binary_add_1x128x16x16", ("common", "pe", "tile_src", "tile_dst"), GENERATIONS[1:]),
        ("conv_k1_c256_n1024_s1_bias0", ("common", "ne", "kernel_dma"), ["h14"]),
    ],
)
def test_defaults_are_what_h13_writes(corpus, model, blocks, chips):
    old = written(corpus, "h13", model)
    for chip in chips:
        new = written(corpus, chip, model)
        assumed = {
            name: placed.place.default
            for name, placed in shipped_db().layout("task", chip).fields.items()
            if name.startswith(blocks) and name in old and name not in new and placed.place.default is not None
        }
        if "ne" in blocks:
            # A task with one input leaves the second one's format at 0.
            del assumed["common.in2_format"]
        else:
            # The planar engine has no use for it, so H13 writes 0. ResNet-50 checks its default.
            del assumed["common.channel_group_log2"]
        assert len(assumed) > 10
        assert assumed == {name: old[name] for name in assumed}
