import numpy as np
import pytest
from support.programs import shipped_db
from support.runnable import SIGMOID, table_bytes

import workbench
from decoders.ane.activation import decode_table, fit_table
from decoders.ane.weights import Constants
from workbench.render.ane.activation import plot_table

STEPS, INF = np.arange(33), np.inf
with np.errstate(divide="ignore"):
    TABLES = {
        "sigmoid": SIGMOID,
        "tanh": table_bytes(np.tanh(STEPS / 8), (0, 4), (0, 1), s=3, mode=0, sign=3),
        "elu": table_bytes(np.expm1(STEPS / 4 - 8), lines=(0, -1, 1, 0), s=2, mode=2),
        "frac": table_bytes(mode=3, sign=3),
        "trunc": table_bytes(mode=4, sign=3),
        "sqrt": table_bytes(np.sqrt(STEPS / 16), (0, INF), (0, INF), s=4, mode=5, sign=6),
        "rsqrt": table_bytes((STEPS.clip(8) / 16) ** -0.5, (0, INF), (INF, 0), s=4, mode=6, sign=6),
        "reciprocal": table_bytes(1 / (0.5 + STEPS / 64), (0, INF), (INF, 0), s=6, mode=7, sign=3),
        "log2": table_bytes(np.log2(0.5 + STEPS / 64), (0, INF), (-INF, 0), s=6, mode=9, sign=6),
        "exp2": table_bytes(2 ** (STEPS / 32), (-25, 16), (0, INF), s=5, mode=10),
        "relu6": table_bytes(limits=(0, 6), outside=(0, 6), lines=(1, 0, 1, 0), s=64),
        "clamp": table_bytes(limits=(-2, 3), outside=(-2, 3), lines=(1, 0, 1, 0), s=64),
        "leaky_relu": table_bytes(lines=(0.25, 0, 1, 0), s=64),
    }


@pytest.mark.parametrize(
    ("name", "inputs", "outputs"),
    [
        ("sigmoid", [-20, 0, 0.25, 20], [0, 0.5, (0.5 + 0.6225) / 2, 1]),
        ("tanh", [-9, -1, 1], [-1, -0.7616, 0.7616]),
        ("elu", [-100, -1, 7], [-1, -0.6321, 7]),
        ("frac", [-2.25, 3.5], [-0.25, 0.5]),
        ("trunc", [-2.25, 3.5], [-2, 3]),
        ("sqrt", [-4, 0, 0.0625, 2, 9, 10000], [0, 0, 0.25, 1.4142, 3, 100]),
        ("rsqrt", [-4, 0, 0.25, 100], [0, INF, 2, 0.1]),
        ("reciprocal", [-4, 0, 0.125, 3], [-0.25, INF, 8, 1 / 3]),
        ("log2", [-1, 0, 0.25, 1000], [0, -INF, -2, 9.9658]),
        ("exp2", [-30, -1.5, 10, 16], [0, 0.35355, 1024, INF]),
        ("leaky_relu", [-8, 8], [-2, 8]),
    ],
)
def test_each_mode_gives_its_function(name, inputs, outputs):
    np.testing.assert_allclose(decode_table(TABLES[name])(inputs), outputs, rtol=1e-3)


@pytest.mark.parametrize("name", TABLES)
def test_a_table_is_named_for_the_function_that_it_samples(name):
    assert fit_table(decode_table(TABLES[name])).name == name


def test_the_error_is_that_of_joining_samples_by_lines():
    # Half a unit apart, and the curvature is at most 0.0962: 0.5 ** 2 / 8 * 0.0962.
    assert fit_table(decode_table(SIGMOID)).error == pytest.approx(0.003, abs=0.0003)
    assert str(fit_table(decode_table(TABLES["leaky_relu"]))) == "leaky_relu with slope 0.25 (exact)"


@pytest.mark.parametrize(
    "data",
    [
        bytes(128),
        table_bytes(np.sin(STEPS / 2), s=1),
        table_bytes(1 / (1 + np.exp(-np.linspace(-8, 8, 33))), (-8, 8), (0, 2), s=1),
        table_bytes(np.where(STEPS == 20, 0.5, 1 / (1 + np.exp(-np.linspace(-8, 8, 33)))), (-8, 8), (0, 1), s=1),
        table_bytes([INF] * 33, outside=(INF, INF), lines=(INF, -INF, INF, -INF)),
    ],
)
def test_a_table_that_strays_anywhere_has_no_name_and_still_plots(data):
    assert fit_table(decode_table(data)) is None
    assert len(plot_table(decode_table(data), 30, 6)) == 6


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (bytes(100), "128 bytes, not 100"),
        (table_bytes(mode=8), "mode 8"),
        (table_bytes(sign=1), "sign rule 1"),
        (table_bytes(s=64, mode=7), "spacing 64"),
        (table_bytes(limits=(np.nan, 0)), "NaN"),
        (SIGMOID[:-1] + b"\1", "halfwords from 43"),
    ],
)
def test_unknown_settings_are_refused(data, cause):
    with pytest.raises(workbench.InputError, match=cause):
        decode_table(data)


def test_the_plot_rises_with_the_function_and_fits_its_box():
    lines = plot_table(decode_table(SIGMOID), 40, 8)
    assert len(lines) == 8 and max(map(len, lines)) == 40
    assert lines[0].startswith("   1.00┤") and lines[5].startswith("   0.00┤") and lines[-1].split() == ["-8", "8"]
    indents = [len(line[8:]) - len(line[8:].lstrip()) for line in lines[:6]]
    assert indents == sorted(indents, reverse=True) and indents[0] > 16 and indents[-1] == 0


# What each operation needs of its tables, in task order. Neither half of atan is a known function.
NEEDED = {
    **{op: [op] for op in ("gelu", "hardtanh", "relu6", "selu", "exp2", "log2", "rsqrt", "sign", "sqrt", "tanh")},
    **{op: ["leaky_relu"] for op in ("leakyrelu", "rrelu")},
    **{op: ["exp2"] for op in ("exp", "softmax", "softmin")},
    **{op: ["log2"] for op in ("log", "log10")},
    **{op: ["reciprocal"] for op in ("inv", "div")},
    **{op: ["centred_sigmoid"] for op in ("sigmoid", "silu")},
    "logsoftmax": ["exp2", "log2"],
    "ceil": ["frac", "step", "trunc"],
    "frac": ["sign"],
    "norm": ["sqrt", "relu", "reciprocal"],
}


@pytest.mark.slow
def test_the_tables_of_real_programs_get_the_right_names(corpus):
    def names(path):
        run = workbench.load(path, "h13", db=shipped_db())
        return list(Constants(run.operands, run.program).table_names().values())

    found = {path.stem.partition("-")[2]: names(path) for path in (corpus / "programs/dumps").iterdir()}
    assert {op: each for op, each in found.items() if each} == NEEDED
    assert names(corpus / "programs/hwx/sigmoid.hwx") == ["sigmoid"]
    assert names(corpus / "programs/streams/h13/unary_sigmoid_c512.bin") == []
