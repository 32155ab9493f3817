"""Operations with a constant, as Apple's compiler writes them for H16.

The words are those of mil-hwx-compiler's published cases. `binary_mul_c64_constant_blob`,
`binary_sub_c64_constant_blob` and `binary_real_div_c64_constant_scalar` have the same task, and differ only in a row of
offsets and a row of gains.
"""

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator
from support.runnable import random, table_bytes

import register_db
import workbench
from decoders.ane.container import Section
from decoders.ane.hwx import build_hwx
from decoders.ane.task_builder import make_stream, make_task
from decoders.ane.weights import ConstantOperand, Constants

X = random(1, 64, 1, 1)
SHARED = {4: 1, 8: 1, 0xC: 64, 0x14: 1, 0x18: 1, 0x1C: 64, 0x34: 1, 0x4104: 0x500172, 0x4114: 0x10, 0x4148: 0x50017A}
SHARED |= {0x4D00: 0x21, 0x4D1C: 0x40, 0x4D68: 0x1002031, 0x5100: 0x1000031, 0x5114: 0x40, 0x5138: 0x1302031}
GAIN_OFFSET = {0x3C: 0x40, 0x44: 4, 0x48: 0x200, 0x4108: 0x500172, 0x4128: 0x80, 0x4500: 0x80000}
GAIN_OFFSET |= {0x4D04: 0x21, 0x4D30: 0x80, 0x4D6C: 0x1002031}
TABLE = {0x30: 0x14000, 0x3C: 0x200000, 0x4900: 0x10082, 0x4904: 0x123C0C, 0x4910: 0x3C00}
TABLE |= {0x5500: 0x102C0, 0x5610: 0x21, 0x5614: 0x80}
HALVING = np.repeat([0, 2], 64).astype("<f2").tobytes()  # the constants of x / 0.5


def program(folder, words, slots, constants):
    db, slots = register_db.load(), {"tile_src.base": 6, "tile_dst.base": 7} | slots
    stream = make_stream(db, "h16", [make_task(db, "h16", dict.fromkeys(slots, 0), SHARED | words, slots)])
    (folder / "a.hwx").write_bytes(build_hwx(db.chip("h16").generation, stream, [], constants))
    return workbench.load(folder / "a.hwx")


@pytest.fixture
def divide(tmp_path):
    return program(tmp_path, GAIN_OFFSET, {"tile_src.base2": 1}, HALVING)


def test_a_maximum_with_a_number_is_a_table(tmp_path):
    """As in `binary_maximum_c64_constant_scalar`."""
    table = table_bytes((0.5,) * 33, (0.5, np.inf), (0.5, np.inf), (1, 0, 1, 0), s=64)
    run = program(tmp_path, TABLE, {"kernel_dma.lut_base": 8}, table)
    assert run.layers()["activation"].tolist() == ["clamp"]
    assert np.array_equal(workbench.execute(run, [X])[0], np.maximum(X, 0.5))


def test_the_constants_are_no_input_of_the_program(divide, mmio, tmp_path):
    assert np.array_equal(workbench.execute(divide, [X])[0], X / 0.5)
    assert "slot 6,constants" in mmio("layers", divide.name)[1]
    divide.export(tmp_path / "a.onnx")
    onnx.checker.check_model(model := onnx.load(tmp_path / "a.onnx"), full_check=True)
    assert np.array_equal(ReferenceEvaluator(model).run(None, {"slot6": np.float16(X)})[0], X / 0.5)


def test_they_are_listed_given_and_replaced(divide, mmio, tmp_path):
    assert mmio("weights", divide.name, "-o", tmp_path / "a.npz")[0] == 0
    assert np.load(tmp_path / "a.npz")["task0.input2"].tolist() == [[[[0] * 64, [2] * 64]]]
    subtract = {"task0.input2": np.reshape([-np.arange(64), np.ones(64)], (1, 1, 2, 64))}
    with pytest.warns(workbench.Notice, match="task0.input2 is new"):
        patched = workbench.patch(divide, tmp_path / "b.hwx", weights=subtract).path
    for (output,) in (workbench.execute(divide, [X], weights=subtract), workbench.execute(patched, [X])):
        assert np.allclose(output.ravel(), X.ravel() - np.arange(64), rtol=1e-3)


@pytest.mark.parametrize(
    ("key", "shape", "cause"),
    [
        ("task0.input2", (2, 64), "is 1x1x2x64, but"),
        ("task0.input", (1, 64, 1, 1), "no such input"),
        ("task5.input2", (1, 1, 2, 64), "no such input"),
    ],
)
def test_what_does_not_fit_is_refused(divide, key, shape, cause):
    with pytest.raises(workbench.InputError, match=cause):
        workbench.execute(divide, [X], weights={key: np.ones(shape)})


def test_a_section_of_weights_may_come_before_them(divide):
    divide.program.container.constant_sections.insert(0, Section("__KERN_0", "__kern_0", 0, 64, 0))
    array = Constants(divide.operands, divide.program).operand(ConstantOperand(0, 1))
    assert array.tolist() == [[[[0] * 64, [2] * 64]]]
    assert np.array_equal(workbench.execute(divide, [X])[0], X / 0.5)
