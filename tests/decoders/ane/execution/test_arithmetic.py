"""Programs that we build, on every generation, against plain NumPy."""

import numpy as np
import pytest
from support.models import convolution as reference_convolution
from support.models import sigmoid
from support.programs import GENERATIONS
from support.runnable import CHAINED, OUT, SCRATCH, SIGMOID, A, B, activation, convolution, l2, load, random, task

import workbench

SHAPE = (3, 4, 5)
X, Y = random(1, *SHAPE), random(1, *SHAPE, seed=1)


def close(outputs, expected):
    (output,) = outputs
    assert output.shape == expected.shape
    np.testing.assert_allclose(output, expected, rtol=0.005, atol=0.005)


@pytest.mark.parametrize("chip", GENERATIONS)
def test_a_small_network_passes_through_scratch_and_l2(tmp_path, chip):
    tasks = [
        convolution(SHAPE, (6, 4, 5), 3, bias=True, offset=128, result=SCRATCH, ne__nonlinear_mode="relu"),
        activation(chip, (6, 4, 5), src=SCRATCH, result=l2(64)),
        task("binary", (6, 4, 5), src=l2(64), src2=B, pe__op="mul"),
    ]
    weights, bias, other = random(6, 3, 3, 3) / 4, random(6), random(1, 6, 4, 5) / 4
    packed = np.column_stack([bias, weights.reshape(6, -1)]).astype("<f2").tobytes()
    run = load(tmp_path, chip, tasks, SIGMOID + packed.ljust(384, b"\0"))
    first = reference_convolution(X, weights, bias, relu=True)
    close(workbench.execute(run, [X, other]), sigmoid(first) * other)
    close(workbench.execute(run, [X, other], tasks=[0]), first)


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({}, X + Y),
        ({"pe__op": "mul"}, X * Y),
        ({"pe__op": "max"}, np.maximum(X, Y)),
        ({"pe__op": "min"}, np.minimum(X, Y)),
        ({"pe__subtract": 1}, X - Y),
        ({"pe__pre_scale": -2}, Y - 2 * X),
        ({"pe__scale": 0.5}, (X + Y) / 2),
        ({"pe__bias": 3}, X + Y + 3),
        ({"pe__condition": "abs"}, abs(X + Y)),
        ({"pe__relu": 1}, np.maximum(X + Y, 0)),
    ],
)
def test_element_wise_work(tmp_path, fields, expected):
    close(workbench.execute(load(tmp_path, "h16", [task("binary", SHAPE, src2=B, **fields)]), [X, Y]), expected)


@pytest.mark.parametrize(("mask", "shape"), [(1, (3, 4, 1)), (2, (3, 1, 5)), (8, (1, 4, 5)), (11, (1, 1, 1))])
def test_broadcasts(tmp_path, mask, shape):
    run, other = load(tmp_path, "h15", [task("binary", SHAPE, src2=B, common__src2_broadcast=mask)]), random(1, *shape)
    close(workbench.execute(run, [X, other]), X + other)


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"pe__final_scale": 1 / 20}, X.mean((2, 3))),
        ({"pe__pool_mode": "max"}, X.max((2, 3))),
        ({"pe__pool_mode": "min"}, X.min((2, 3))),
        ({"pe__nonlinear_mode": "reciprocal"}, 1 / X.sum((2, 3))),
        (
            {"pe__op": "sum_of_squares", "pe__nonlinear_mode": "rsqrt", "pe__epsilon": 9},
            ((X**2).sum((2, 3)) + 9) ** -0.5,
        ),
    ],
)
def test_reductions(tmp_path, fields, expected):
    close(workbench.execute(load(tmp_path, "h13", [task("reduce", SHAPE, **fields)]), [X]), expected[..., None, None])


def test_a_norm_takes_the_mean_then_the_variance_then_applies_both(tmp_path):
    mean = {"pe__final_scale": 1 / 20}
    variance = {"pe__op": "sum_of_squares", "pe__nonlinear_mode": "rsqrt", "common__src_broadcast": 3}
    variance |= {"pe__src_select": 1}
    tasks = [
        task("reduce", SHAPE, result=l2(0), **mean),
        task("binary_reduce", SHAPE, src=l2(0), src2=A, result=l2(4096), **mean, **variance),
        task("gain_offset", SHAPE, src2=l2(0), pe__subtract=1),
    ]
    expected = (X - X.mean((2, 3), keepdims=True)) / X.std((2, 3), keepdims=True)
    close(workbench.execute(load(tmp_path, "h13", tasks), [X]), expected)


@pytest.mark.parametrize(
    ("fields", "fill", "combine"),
    [({"pe__pool_mode": "max", "l2__padding_mode": 1}, -np.inf, np.max), ({"pe__final_scale": 1 / 6}, 0, np.mean)],
)
def test_pooling(tmp_path, fields, fill, combine):
    window = {"common__kernel_height": 2, "common__kernel_width": 3, "common__stride_x": 2, "common__pad_left": 1}
    padded = np.pad(X[0], [(0, 0), (0, 0), (1, 1)], constant_values=fill)
    expected = [combine(padded[c, y : y + 2, 2 * x : 2 * x + 3]) for c, y, x in np.ndindex(3, 3, 3)]
    run = load(tmp_path, "h16", [task("pool", SHAPE, (3, 3, 3), **window, **fields)])
    close(workbench.execute(run, [X]), np.reshape(expected, (1, 3, 3, 3)))


@pytest.mark.parametrize(("kind", "field"), [("ne", "transpose_output"), ("unary", "result_transpose")])
def test_transposes_swap_channels_and_columns(tmp_path, kind, field):
    run = load(tmp_path, "h16", [task(kind, SHAPE, **{f"common__{field}": 1})])
    close(workbench.execute(run, [X]), X.swapaxes(1, 3))


def test_a_transposed_input_is_turned_back(tmp_path):
    run = load(tmp_path, "h16", [task("unary", SHAPE, common__src_transpose=1)])
    close(workbench.execute(run, [X.swapaxes(1, 3)]), X)


def test_the_cores_add_and_scale_before_a_chained_task(tmp_path):
    cores = {"ne__op_mode": "conv", "ne__bias": 0x3C00, "ne__post_scale": 2}  # the bias is 1 in fp16
    tasks = [task("ne", SHAPE, result=CHAINED, **cores), task("unary", SHAPE, src=CHAINED, pe__bias=0.5)]
    close(workbench.execute(load(tmp_path, "h13", tasks), [X]), 2 * X + 2.5)


def test_interleaved_channels_share_a_column(tmp_path):
    # Written two channels a column, and read back as plain rows that are twice as long.
    tasks = [task("ne", (2, 4, 5), result=SCRATCH, tile_dst__interleave=2), task("ne", (1, 4, 10), src=SCRATCH)]
    expected = X[:, :2].transpose(0, 2, 3, 1).reshape(1, 1, 4, 10)
    close(workbench.execute(load(tmp_path, "h13", tasks), [X[:, :2]]), expected)


def test_slices_of_one_buffer_make_one_output(tmp_path):
    tasks = [task("ne", SHAPE, result=(OUT, 3 * 256)), task("ne", SHAPE, src=B)]
    close(workbench.execute(load(tmp_path, "h14", tasks), [X, Y]), np.concatenate([Y, X], 1))


def test_an_input_that_is_kept_in_l2_can_be_read_there(tmp_path):
    kept = {"l2__src_type": "dma_kept", "l2__src_base": 0, "l2__src_channel_stride": 64, "l2__src_row_stride": 4096}
    tasks = [task("unary", SHAPE, result=SCRATCH, **kept), task("binary", SHAPE, src=SCRATCH, src2=l2(0), pe__op="mul")]
    close(workbench.execute(load(tmp_path, "h13", tasks), [X]), X * X)


def test_eight_bit_results_are_rounded_and_saturate(tmp_path):
    narrow = {"common__out_format": "int8", "tile_dst__memory_format": 1, "pe__scale": 8}
    run = load(tmp_path, "h16", [task("unary", (1, 1, 4), **narrow)])
    (output,) = workbench.execute(run, [np.array([-100, -0.3, 1.1, 100])])
    assert output.dtype == np.int8 and output.ravel().tolist() == [-128, -2, 9, 127]


@pytest.mark.parametrize(
    ("fields", "shape", "out", "weights", "stride"),
    [
        ({"common__stride_x": 2, "common__stride_y": 2, "ne__sparse": 1}, (3, 5, 5), (4, 3, 3), (4, 3, 3, 3), 2),
        ({"common__unicast": True}, SHAPE, SHAPE, (3, 1, 3, 3), 1),
        (
            {"common__groups": 2, "tile_src__group_stride": 768, "tile_dst__group_stride": 512},
            SHAPE,
            (2, 4, 5),
            (4, 3, 3, 3),
            1,
        ),
    ],
    ids=["strided and sparse", "depthwise", "grouped"],
)
def test_convolutions_take_weights_from_the_user(tmp_path, fields, shape, out, weights, stride):
    run, given = load(tmp_path, "h16", [convolution(shape, out, 3, **fields)]), random(*weights)
    x = random(1, shape[0] * fields.get("common__groups", 1), *shape[1:])
    close(workbench.execute(run, [x], weights={"layer0.weights": given}), reference_convolution(x, given, None, stride))


def test_weights_may_come_from_an_earlier_task(tmp_path):
    product = convolution((32, 1, 5), (3, 1, 5), header__kernel_slot0=SCRATCH)
    run = load(tmp_path, "h13", [task("ne", (3, 1, 32), src=B, result=SCRATCH), product])
    x, matrix = random(32, 5), random(3, 32)
    close(workbench.execute(run, [x, matrix]), (matrix @ x).reshape(1, 3, 1, 5))
    run = load(tmp_path, "h13", [task("ne", (3, 1, 31), src=B, result=SCRATCH), product])
    with pytest.raises(workbench.InputError, match=r"task 1: .* need bytes up to"):
        workbench.execute(run, [x, matrix[:, :31]])


@pytest.mark.parametrize("table", ["sigmoid", sigmoid, SIGMOID, np.frombuffer(SIGMOID, "<f2")])
def test_a_table_may_be_given_by_name_as_a_function_or_as_stored(tmp_path, table):
    run = load(tmp_path, "h18", [activation("h18", SHAPE)])
    close(workbench.execute(run, [X], weights={"task0.table": table}), sigmoid(X))


@pytest.mark.parametrize("chip", ["h13", "h16"])
def test_a_tensor_may_be_among_the_constants(tmp_path, chip):
    tasks = [task("binary", SHAPE, src2=1, common__src2_broadcast=3, tile_src__plane_stride2=64)]
    constants = np.repeat([1, 2, 3], 32).astype("<f2").tobytes()
    close(workbench.execute(load(tmp_path, chip, tasks, constants), [X]), X + np.reshape([1, 2, 3], (3, 1, 1)))
    with pytest.raises(workbench.InputError, match=r"task 0: it reads bytes of slot 1, .* nothing wrote"):
        workbench.execute(load(tmp_path, chip, tasks, constants[:128]), [X])


def test_given_constants_stand_for_those_of_the_file(tmp_path):
    run = load(tmp_path, "h13", [activation("h13", SHAPE)], bytes(128))
    close(workbench.execute(run, [X], constants=SIGMOID), sigmoid(X))
