"""Networks that are built here, so that what each task reads is known by construction."""

import pandas as pd
import pytest
from support.runnable import CHAINED, OUT, SCRATCH, SIGMOID, A, B, activation, convolution, l2, load, save, task
from support.tables import capture_file

import register_db
import workbench
from captures.errors import InputError
from decoders.ane.task_builder import make_stream
from workbench.analysis.ane.layers import graph
from workbench.analysis.ane.layers.graph import find_layers
from workbench.render.ane.layers import layer_summary

X = (4, 4, 4)
PLANE = 4 * 64
both_framings = pytest.mark.parametrize("chip", ["h13", "h16"])


def binary(op, shape=X, out=None, **more):
    return task("binary", shape, out, pe__op=op, **more)


def reduce(mode, shape=X, **more):
    return task("reduce", shape, pe__pool_mode=mode, **more)


def found(tmp_path, tasks, chip="h16", constants=b""):
    layers = find_layers(load(tmp_path, chip, tasks, constants)).layers
    return [(layer_summary(layer), list(layer.tasks), list(layer.inputs)) for layer in layers]


RESIDUAL = [
    convolution(X, (8, 4, 4), 3, result=l2(0), ne__nonlinear_mode="relu"),
    # The last channels first, as Apple's compiler has them.
    convolution((8, 4, 4), (2, 4, 4), src=l2(0), result=(SCRATCH, 6 * PLANE), offset=1024),
    convolution((8, 4, 4), (6, 4, 4), src=l2(0), result=SCRATCH, offset=2048),
    convolution((8, 4, 4), (8, 4, 4), src=SCRATCH, result=CHAINED, offset=3072),
    binary("add", (8, 4, 4), src=CHAINED, src2=l2(0), result=l2(0), pe__relu=True),
    reduce("sum", (8, 4, 4), src=l2(0), pe__final_scale=1 / 16),
]


@pytest.mark.parametrize("chip", ["h13", "h14", "h15", "h16", "h17", "h18"])
def test_a_residual_block_through_a_buffer_l2_and_a_chain(tmp_path, chip):
    assert found(tmp_path, RESIDUAL, chip) == [
        ("conv 3x3  4x4x4 -> 8x4x4  relu", [0], []),
        ("conv 1x1  8x4x4 -> 8x4x4", [1, 2], [0]),
        ("conv 1x1  8x4x4 -> 8x4x4", [3], [1]),
        ("add  8x4x4 -> 8x4x4  relu", [4], [2, 0]),
        ("mean  8x4x4 -> 8x1x1", [5], [3]),
    ]


def test_the_table_in_python_sql_and_files(tmp_path):
    run = load(tmp_path, "h16", RESIDUAL)
    table = run.layers()
    fixed = "layer op tasks inputs in_shape out_shape kernel stride groups activation macs"
    assert list(table.columns[:11]) == fixed.split()
    assert table["macs"].tolist() == [8 * 16 * 4 * 9, 8 * 16 * 8, 8 * 16 * 8, 0, 0]
    assert [(part.task, part.offset.channels) for part in find_layers(run).layers[1].slices] == [(2, 0), (1, 6)]
    for where, layers in {"tasks == 2": [1], "inputs == 0": [1, 3], "kernel == '3x3' or op == mean": [0, 4]}.items():
        assert run.layers(["layer"], where)["layer"].tolist() == layers
    other = save(tmp_path / "other.hwx", "h13", RESIDUAL[:1])
    assert workbench.load_many([run.name, other]).layers()["layer"].tolist() == [0, 1, 2, 3, 4, 0]
    assert workbench.sql("SELECT layer FROM layers WHERE len(tasks) = 2", run)["layer"].tolist() == [1]
    run.export(tmp_path / "layers.parquet", "layers")
    assert list(map(list, pd.read_parquet(tmp_path / "layers.parquet")["inputs"])) == [[], [0], [1], [2, 0], [3]]


@both_framings
def test_slices_interleave_in_l2_and_share_an_input_that_was_kept(tmp_path, chip):
    kept = {
        "l2__src_type": "dma_kept",
        "l2__src_base": 0x8000,
        "l2__src_channel_stride": 64,
        "l2__src_row_stride": 4096,
    }
    tasks = [
        convolution(X, (2, 4, 4), result=l2(3 * 64), **kept),
        convolution(X, (3, 4, 4), src=l2(0x8000), result=l2(0), offset=512),
        reduce("max", (5, 4, 4), src=l2(0)),
    ]
    assert found(tmp_path, tasks, chip) == [
        ("conv 1x1  4x4x4 -> 5x4x4", [0, 1], []),
        ("reduce_max  5x4x4 -> 5x1x1", [2], [0]),
    ]


def row_slices(second_weights=0):
    """Two layers in two halves each. The first has a 3x3 kernel, so its halves overlap by two rows."""
    planes = {"tile_src__plane_stride": 8 * 64, "tile_dst__plane_stride": 8 * 64}
    return [
        convolution((2, 5, 4), (2, 4, 4), 3, result=SCRATCH, **planes),
        convolution((2, 5, 4), (2, 4, 4), 3, src=(A, 3 * 64), result=(SCRATCH, 4 * 64), common__pad_top=0, **planes),
        convolution((2, 4, 4), (3, 4, 4), src=SCRATCH, **planes),
        convolution((2, 4, 4), (3, 4, 4), src=(SCRATCH, 4 * 64), result=(OUT, 4 * 64), offset=second_weights, **planes),
    ]


def test_slices_of_rows_are_merged_back_from_the_output(tmp_path):
    assert found(tmp_path, row_slices()) == [
        ("conv 3x3  2x8x4 -> 2x8x4", [0, 1], []),
        ("conv 1x1  2x8x4 -> 3x8x4", [2, 3], [0]),
    ]


def test_rows_with_other_weights_are_another_layer(tmp_path):
    assert [tasks for _, tasks, _ in found(tmp_path, row_slices(512))] == [[0], [1], [2], [3]]


def test_depthwise_slices_add_up_their_groups(tmp_path):
    half = {"shape": (2, 4, 4), "out": (2, 4, 4), "size": 3, "common__unicast": True}
    tasks = [convolution(**half), convolution(**half, src=(A, 2 * PLANE), result=(OUT, 2 * PLANE), offset=512)]
    (layer,) = find_layers(load(tmp_path, "h16", tasks)).layers
    assert (layer_summary(layer), layer.operation.groups, layer.macs) == ("conv 3x3  4x4x4 -> 4x4x4", 4, 4 * 16 * 9)


def test_neighbours_that_are_read_apart_stay_apart(tmp_path):
    tasks = [
        convolution(X, X, result=SCRATCH),
        convolution(X, X, result=(SCRATCH, 4 * PLANE), offset=512),
        binary("mul", src=SCRATCH, src2=(SCRATCH, 4 * PLANE)),
    ]
    assert [inputs for *_, inputs in found(tmp_path, tasks)] == [[], [], [0, 1]]


@pytest.mark.parametrize("change", [{"size": 3}, {"src": B}, {"ne__nonlinear_mode": "relu"}, {"bias": True}])
def test_branches_that_write_one_tensor_are_not_slices(tmp_path, change):
    tasks = [
        convolution(X, X, result=(SCRATCH, 4 * PLANE), **change),
        convolution(X, X, result=SCRATCH, offset=512),
        reduce("max", (8, 4, 4), src=SCRATCH),
    ]
    assert [inputs for *_, inputs in found(tmp_path, tasks)] == [[], [], [1, 0]]


def test_one_place_with_new_contents_is_another_input(tmp_path):
    tasks = [
        convolution(X, X, result=l2(0)),
        convolution(X, X, src=l2(0), offset=512),
        convolution(X, X, src=B, result=l2(0), offset=1024),
        convolution(X, X, src=l2(0), result=(OUT, 4 * PLANE), offset=2048),
    ]
    assert [inputs for *_, inputs in found(tmp_path, tasks)] == [[], [0], [], [2]]


@both_framings
def test_copies_join_the_layers_that_they_serve(tmp_path, chip):
    tasks = [
        task("ne", X, src=B, result=l2(0)),
        binary("mul", src2=l2(0), result=l2(0x8000)),
        task("unary", X, src=l2(0x8000), pe__op="add"),
    ]
    (layer,) = find_layers(load(tmp_path, chip, tasks)).layers
    assert (layer.tasks, [source.slot for source in layer.sources], layer.output) == ((0, 1, 2), [A, B], OUT)


def test_copies_end_to_end_are_a_concatenation(tmp_path):
    tasks = [task("ne", (2, 4, 4), src=B, result=(OUT, 4 * PLANE)), task("ne", X)]
    (layer,) = find_layers(load(tmp_path, "h16", tasks)).layers
    assert (layer_summary(layer), [source.slot for source in layer.sources]) == ("concat  4x4x4 -> 6x4x4", [A, B])


def test_weights_that_a_task_wrote_make_a_matrix_product(tmp_path):
    fields, slots = convolution((4, 1, 4), (2, 1, 4))
    tasks = [activation("h16", (2, 1, 4), src=B, result=SCRATCH), (fields, slots | {"kernel_dma.base": SCRATCH})]
    assert found(tmp_path, tasks, constants=SIGMOID) == [
        ("activation  2x1x4 -> 2x1x4  sigmoid", [0], []),
        ("matmul  4x1x4 -> 2x1x4", [1], [0]),
    ]


ROW = (4, 1, 8)
STATISTIC = {"common__src2_broadcast": 1}


def softmax(scale=1.4427):
    return [
        reduce("max", ROW, result=l2(0)),
        binary("add", ROW, src2=l2(0), result=CHAINED, pe__subtract=True, pe__scale=scale, **STATISTIC),
        activation("h13", ROW, src=CHAINED, result=SCRATCH),
        reduce("sum", ROW, src=SCRATCH, result=l2(0), pe__nonlinear_mode="reciprocal"),
        binary("mul", ROW, src=SCRATCH, src2=l2(0), **STATISTIC),
    ]


def test_softmax_is_one_layer_and_says_what_it_assumes(tmp_path):
    (layer,) = find_layers(load(tmp_path, "h13", softmax())).layers
    assert (layer_summary(layer), layer.operation.axes) == ("softmax  4x1x8 -> 4x1x8", ("width",))
    assert "exp2 is assumed" in layer.notes[0]


def test_what_only_looks_like_softmax_stays_its_steps(tmp_path):
    assert len(found(tmp_path, softmax(2.0), "h13")) == 5
    assert len(found(tmp_path, softmax(), "h13", SIGMOID)) == 5
    assert len(found(tmp_path, [*softmax(), reduce("min", ROW, src=SCRATCH, result=7)], "h13")) == 6


def layer_norm():
    spread = {"pe__op": "sum_of_squares", "pe__nonlinear_mode": "rsqrt", "pe__final_scale": 1 / 8, "pe__epsilon": 0.5}
    return [
        reduce("sum", ROW, result=l2(0), pe__final_scale=1 / 8),
        binary("add", ROW, src2=l2(0), result=SCRATCH, pe__subtract=True, **STATISTIC),
        reduce("sum", ROW, src=SCRATCH, result=l2(0), **spread),
        binary("mul", ROW, src=SCRATCH, src2=l2(0), **STATISTIC),
    ]


def test_layer_norm_is_one_layer_with_its_epsilon(tmp_path):
    (layer,) = find_layers(load(tmp_path, "h13", layer_norm())).layers
    assert (layer_summary(layer), layer.operation.epsilon) == ("layer_norm  4x1x8 -> 4x1x8", 0.5)


@pytest.mark.parametrize(
    ("number", "change"),
    [
        (0, {"pe.nonlinear_mode": "reciprocal"}),
        (1, {"pe.subtract": False}),
        (2, {"pe.scale": 2}),
        (3, {"pe.pre_scale": 2}),
        (3, {"common.src_broadcast": 1}),
    ],
)
def test_what_only_looks_like_layer_norm_stays_its_steps(tmp_path, number, change):
    tasks = layer_norm()
    tasks[number][0].update(change)
    assert len(found(tmp_path, tasks, "h13")) == 4


def test_a_sum_over_channels_includes_its_transposition_if_it_is_turned_back(tmp_path):
    rows = {"common__groups": 2, "l2__src_group_stride": 4096, "tile_dst__group_stride": 256}
    for is_turned_back, expected in ((True, "sum  6x2x3 -> 1x2x3"), (False, "sum  2x3x1x6 -> 2x3x1x1")):
        tasks = [
            task("ne", (6, 2, 3), result=l2(0), common__transpose_output=True),
            reduce("sum", (3, 1, 6), src=l2(0), common__result_transpose=is_turned_back, **rows),
        ]
        assert found(tmp_path, tasks)[-1][0] == expected


def test_a_linear_layer_that_is_stored_as_a_row_keeps_its_channels(tmp_path):
    tasks = [convolution((8, 1, 1), (5, 1, 1), common__transpose_output=True)]
    assert found(tmp_path, tasks) == [("linear  8x1x1 -> 5x1x1", [0], [])]


@pytest.mark.parametrize(
    ("tasks", "note"),
    [
        ([convolution(X, X, src=l2(0))], "what wrote its input is not known"),
        ([convolution(X, X, src=CHAINED)], "what wrote its input is not known"),
        ([convolution(X, (2, 4, 4), result=l2(0)), convolution(X, X, src=l2(0))], "what wrote its input is not known"),
        ([task("9", X)], "its operation is not known"),
        ([convolution(X, X, common__in_channels=0)], "its MACs are not known"),
        # The second task may have overwritten the first one's result.
        (
            [convolution(X, X, result=SCRATCH), convolution(X, (0, 4, 4), result=SCRATCH), reduce("max", src=SCRATCH)],
            "what wrote its input is not known",
        ),
    ],
)
def test_what_is_not_known_says_so(tmp_path, mmio, tasks, note):
    run = load(tmp_path, "h16", tasks)
    assert note in run.layers()["notes"].iloc[-1]
    assert note in mmio("layers", run.name)[1]


def test_each_submission_is_a_graph_of_its_own(tmp_path, mmio):
    tasks = load(tmp_path, "h16", [convolution(X, X, src=SCRATCH, result=l2(0)), reduce("max", src=l2(0), result=3)])
    data = make_stream(register_db.load(), "h16", [tasks.task_set.task(number) for number in range(2)]).data
    events = []
    for seq in (0, 2):
        events.append({"kind": "queue", "name": "submit", "queue": "4", "device": "ane"})
        events.append({"kind": "memory", "name": "tasks", "data": data, "value": len(data), "link": seq})
    path = capture_file(tmp_path / "twice.parquet", events, "h16")
    table = workbench.load(path).layers()
    assert table["submission"].tolist() == [0, 0, 2, 2]
    assert list(map(list, table["inputs"])) == [[], [0], [], [2]]
    assert "submission at event 2:" in mmio("layers", path)[1]
    assert mmio("layers", path, "--format", "dot")[1].count("subgraph") == 2


def test_a_run_without_tasks_has_no_layers(tmp_path, mmio):
    path = capture_file(tmp_path / "a.parquet")
    assert len(workbench.load(path).layers(where="tasks == 1")) == len(workbench.load(path).layer_dataflow()) == 0
    status, _, errors = mmio("layers", path)
    assert (status, "no task descriptors" in errors) == (2, True)


def test_too_many_tasks_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(graph, "MAX_TASKS", 5)
    with pytest.raises(InputError, match="6 tasks; the limit for finding layers is 5"):
        load(tmp_path, "h16", RESIDUAL).layers()
