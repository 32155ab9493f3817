import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.programs import shipped_db
from support.runnable import OUT, SCRATCH, SIGMOID, B, activation, convolution, load, random, task

import workbench
from decoders.ane.weights import Constants, Kernel, KernelLayout
from workbench.analysis.ane.weights import LayerWeights, layer_numbered


def halves(*numbers):
    return np.array(numbers, "<f2").tobytes().ljust(64, b"\0")


def test_runs_of_channels_are_dealt_to_the_cores_in_turn(tmp_path):
    # Weight 10 * o + i, and bias -o. Core 0 has channels 0, 1, then 4, 5; core 1 has 2, 3, then 6, 7.
    cores = halves(-0, -1, 0, 10, 1, 11, -4, -5, 40, 50, 41, 51) + halves(
        -2, -3, 20, 30, 21, 31, -6, -7, 60, 70, 61, 71
    )
    run = load(tmp_path, "h16", [convolution((2, 1, 1), (8, 1, 1), length=2, cores=2, bias=True)], cores)
    assert run.weights(0).shape == (8, 2, 1, 1) and run.weights(0).dtype == np.float16
    assert run.weights(0).reshape(8, 2).tolist() == [[10 * o, 10 * o + 1] for o in range(8)]
    assert run.biases(0).tolist() == [-o for o in range(8)]


def test_the_last_round_is_shared_out_evenly(tmp_path):
    cores = halves(0, 10, 20, 1, 11, 21) + halves(30, 40, 31, 41)
    run = load(tmp_path, "h13", [convolution((2, 1, 1), (5, 1, 1), length=4, cores=2)], cores)
    assert run.weights(0).reshape(5, 2).tolist() == [[10 * o, 10 * o + 1] for o in range(5)]
    assert run.biases(0) is None


def test_a_channels_weights_go_by_input_then_row_then_column(tmp_path):
    run = load(tmp_path, "h14", [convolution((2, 4, 4), (1, 4, 4), 3)], halves(*range(18)))
    assert run.weights(0).tolist() == np.arange(18).reshape(1, 2, 3, 3).tolist()


def test_on_h13_a_table_comes_before_the_weights(tmp_path):
    fields, slots = convolution((2, 1, 1), (1, 1, 1), ne__nonlinear_mode="lut")
    run = load(tmp_path, "h13", [(fields | {"kernel_dma.coeff_size[0]": 192}, slots)], SIGMOID + halves(5, 7))
    assert run.weights(0).ravel().tolist() == [5, 7]
    assert run.activation_table(0)([0]).tolist() == [0.5]


def test_cores_with_different_tables_are_refused(tmp_path):
    fields, slots = activation("h13", (2, 1, 1))
    fields |= {"kernel_dma.coeff_enable[1]": 1, "kernel_dma.coeff_offset[1]": 128, "kernel_dma.coeff_size[1]": 128}
    assert load(tmp_path, "h13", [(fields, slots)], SIGMOID * 2).activation_table(0)([0]).tolist() == [0.5]
    with pytest.raises(workbench.InputError, match="task 0: core 1 has another activation table"):
        load(tmp_path, "h13", [(fields, slots)], SIGMOID + bytes(128)).activation_table(0)


def sliced(folder):
    """As in ResNet-50, the first task computes the last channels."""
    tasks = [convolution((2, 1, 1), (1, 1, 1), result=(OUT, 128)), convolution((2, 1, 1), (2, 1, 1), offset=64)]
    return load(folder, "h13", tasks, halves(20, 21) + halves(0, 1, 10, 11))


def test_a_layers_slices_are_joined_in_the_order_of_their_channels(tmp_path):
    assert sliced(tmp_path).weights(0).reshape(3, 2).tolist() == [[0, 1], [10, 11], [20, 21]]


def test_packing_gives_each_slice_its_channels(tmp_path):
    run, constants = sliced(tmp_path), bytearray(128)
    weights = LayerWeights(run, layer_numbered(run, 0))
    weights.write(constants, Kernel(np.array([[1, 2], [3, 4], [5, 6]])))
    assert constants == halves(5, 6) + halves(1, 2, 3, 4)
    for kernel, cause in (
        (Kernel(np.ones((2, 3))), "its weights are 3x2x1x1, but those given are 2x3"),
        (Kernel(np.ones((3, 2)), np.ones(3)), "adds no biases"),
        (Kernel(np.full((3, 2), 1e5)), "beyond 65504"),
    ):
        with pytest.raises(workbench.InputError, match=f"layer 0: .*{cause}"):
            weights.write(constants, kernel)
    assert constants == halves(5, 6) + halves(1, 2, 3, 4)


@settings(max_examples=8)
@given(st.integers(1, 5), st.integers(1, 9), st.sampled_from([1, 2, 8]), st.sampled_from([1, 4, 16]), st.booleans())
def test_packing_touches_as_many_bytes_as_there_are_weights_and_reads_back(tmp_path, inputs, each, length, cores, bias):
    made = convolution((inputs, 4, 4), (each * cores, 4, 4), 3, length, cores, bias)
    layout = KernelLayout(load(tmp_path, "h16", [made]).operands, 0)
    kernel = Kernel(random(each * cores, inputs, 3, 3), random(each * cores) if bias else None)
    layout.write(buffer := bytearray(b"\xff" * 20_000), kernel)
    assert (np.frombuffer(buffer, "<u2") != 0xFFFF).sum() == each * cores * (9 * inputs + bias)
    np.testing.assert_equal(tuple(layout.read(buffer)), tuple(kernel))


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"ne__sparse": 1}, r"sparse \(ne.sparse\)"),
        ({"ne__palettized": 1}, "palettized"),
        ({"ne__kernel_format": "1"}, r"int8 \(ne.kernel_format\)"),
        ({"ne__post_scale_mode": 1}, "a scale for each channel"),
        ({"common__stride_x": 2}, "reordered for a stride"),
        ({"common__in_channels": 1}, "core 0 fetches 128 bytes .* would take 64"),
        ({"offset": 64}, "need bytes up to 0xac, but there are only 0x80"),
        ({"header__kernel_slot0": B}, "filled at run time"),
    ],
)
def test_other_forms_are_refused_by_name(tmp_path, fields, cause):
    run = load(tmp_path, "h13", [convolution((3, 4, 4), (2, 4, 4), 3, **fields)], bytes(128))
    with pytest.raises(workbench.InputError, match=f"program.hwx: layer 0, task 0: .*{cause}"):
        run.weights(0)


def test_layers_without_weights_and_numbers_without_layers(tmp_path):
    run = load(tmp_path, "h13", [task("binary", (1, 1, 1), src2=B, result=SCRATCH)])
    assert run.activation_table(0) is None
    for layer, cause in ((0, "it has no weights: its operation is add"), (-1, "no layer -1"), ("0", "no layer '0'")):
        with pytest.raises(workbench.InputError, match=cause):
            run.weights(layer)


def test_real_weights(corpus):
    index, biased = (workbench.load(corpus / f"networks/whole/conv-{name}.hwx") for name in ("index", "bias"))
    assert index.weights(0).view(np.uint16).reshape(3, 3).tolist() == [[0, 1, 2], [3, 4, 5], [6, 7, 8]]
    assert biased.weights(0).reshape(2, 3).tolist() == [[3] * 3] * 2 and biased.biases(0).tolist() == [1, 1]
    with pytest.warns(workbench.Notice, match="layer 0 are all zeros"):
        assert workbench.load(corpus / "programs/hwx/gemm.hwx").weights(0).shape == (512, 512, 1, 1)


@pytest.mark.slow
def test_the_layout_accounts_for_each_cores_size_in_every_dense_convolution(corpus):
    """The sizes are the compiler's. Equal sizes say nothing of the order inside a core."""
    laid_out = 0
    for path in [*corpus.glob("networks/h1[3-8]/*.bin"), *corpus.glob("programs/streams/*/*.bin")]:
        operands = workbench.load(path, path.parent.name, db=shipped_db()).operands
        is_plain = operands.op.name.is_("conv") & operands.weights.form.is_("dense") & (operands.op.paired.values == 0)
        for number in np.flatnonzero(is_plain).tolist():
            KernelLayout(operands, number)
            with pytest.raises(workbench.InputError, match=r"not in the file|at run time"):
                Constants(operands, None).kernel(number)
            laid_out += 1
    assert laid_out > 100
