import random as randomness
import tracemalloc

import numpy as np
import pytest
from support.runnable import CHAINED, SCRATCH, SIGMOID, B, activation, convolution, l2, load, random, task

import workbench
from decoders.ane.execution.machine import Machine
from decoders.ane.operands import Operands
from decoders.ane.task_set import Stream, TaskSet
from decoders.ane.weights import Constants

SHAPE = (3, 4, 5)
X = random(1, *SHAPE)


def add(**fields):
    return task("binary", SHAPE, src2=B, **fields)


@pytest.mark.parametrize(
    ("made", "cause"),
    [
        (add(common__task_type="9"), "common.task_type = 0x9"),
        (add(pe__op="5"), "pe.op = 0x5"),
        (add(pe__condition="less"), "pe.condition = less"),
        (add(pe__op="mul", pe__subtract=1), "pe.subtract = 1"),
        (add(pe__scale=2, pe__bias=1), "pe.bias = 1 .* order is not known"),
        (add(pe__final_scale=2), "pe.final_scale = 2"),
        (add(pe__final_scale=0), "pe.final_scale = 0"),
        (add(pe__src_zero_point=3), "pe.src_zero_point = 3"),
        (add(pe__use_src2=0), "pe.use_src2 = 0"),
        (add(l2__src_relu=1), "l2.src_relu = 1"),
        (add(tile_src__compressed=1), "tile_src.compressed = 1"),
        (add(tile_dst__memory_format=1), "tile_dst.memory_format = 1"),
        (add(tile_src__enable2=0), "tile_src.enable2 = 0"),
        (add(common__kernel_width=3), "common.kernel_width = 3"),
        (add(common__out_width=4), "computes 1x3x1x4x5 .* common.out_"),
        (add(common__in_width=0), "width of its first input is 0"),
        (add(tile_dst__plane_stride=64), "elements overlap"),
        (task("reduce", SHAPE, pe__pool_mode="average"), "pe.pool_mode = average"),
        (task("reduce", SHAPE, pe__scale=0), "pe.scale = 0"),
        (task("pool", SHAPE, pe__pool_mode="max", common__kernel_width=2), "l2.padding_mode = 0"),
        (task("ne", SHAPE, ne__op_mode="rcas"), "ne.op_mode = rcas"),
        (task("ne", SHAPE, ne__post_shift=1), "ne.post_shift = 1"),
        (task("ne", SHAPE, ne__bias_mode=1), "ne.bias_mode = 1"),
        (task("ne", SHAPE, common__in_format="int8"), "common.in_format = int8"),
        (task("ne", SHAPE, common__src_broadcast=1), "common.src_broadcast = 1"),
        (task("ne", SHAPE, src=CHAINED), "chained input"),
        (task("ne", SHAPE, src=l2(64)), "reads bytes of L2, between 0x40 and .* that nothing wrote"),
        (convolution(SHAPE, SHAPE, common__upsample_x=2), "common.upsample_x = 2"),
        (convolution(SHAPE, (3, 4, 9)), "outside the input"),
        (convolution(SHAPE, SHAPE), "its weights are not in the file"),
        (activation("h16", SHAPE), "its activation table is not in the file"),
    ],
)
def test_what_is_not_modelled_is_refused_by_task_and_field(tmp_path, made, cause):
    run = load(tmp_path, "h16", [task("ne", SHAPE, result=7), made])
    with pytest.raises(workbench.InputError, match=rf"program.hwx: task 1: .*{cause}"):
        workbench.execute(run, [X] * (1 + (made[0]["common.task_type"] == "binary")))


def test_an_unnamed_bit_of_the_engine_at_work_is_refused(tmp_path):
    with pytest.raises(workbench.InputError, match=r"task 0: task\+0x8800\[30\] is set, and has no name"):
        workbench.execute(load(tmp_path, "h13", [add()], words={0x8800: 1 << 30}), [X, X])


def test_reading_past_what_was_written_is_refused(tmp_path):
    run = load(tmp_path, "h13", [task("ne", SHAPE, result=SCRATCH), task("ne", (3, 4, 6), src=SCRATCH)])
    with pytest.raises(workbench.InputError, match="task 1: it reads bytes of slot 3"):
        workbench.execute(run, [X])


@pytest.mark.parametrize(
    "tasks",
    [
        [task("ne", (100_000, 30_000, 30_000))],
        [task("ne", SHAPE, tile_dst__plane_stride=0xF000_0000)],
        [task("reduce", (10_000, 10_000, 10_000), common__src_broadcast=11)],
        [convolution((1024, 1000, 32), (1024, 1000, 32), 15)],
        [task("ne", SHAPE, result=(slot, 1 << 29)) for slot in (7, 8, 9)],
    ],
    ids=["tensor", "stride", "broadcast", "work", "buffers"],
)
def test_an_absurd_program_is_refused_before_anything_is_allocated(tmp_path, tasks):
    run = load(tmp_path, "h13", tasks)
    tracemalloc.start()
    try:
        with pytest.raises(workbench.InputError, match="limit"):
            workbench.execute(run, [X])
        assert tracemalloc.get_traced_memory()[1] < 20_000_000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("inputs", "options", "cause"),
    [
        ([X], {}, r"takes 2 inputs, not 1: slot5 \(1x3x4x5\), slot6"),
        (np.stack([X, X]), {}, "as a list"),
        ([X, X.transpose(0, 2, 3, 1)], {}, r"slot6 \(1x3x4x5\) can't take an array of 1x4x5x3"),
        ([X, X * 1e6], {}, "beyond 65504"),
        ([X, X + 1j], {}, "real numbers"),
        ([X, [[1], [2, 3]]], {}, "not an array"),
        ({5: X, "image": X}, {}, "no input 'image'"),
        ({5: X, "slot5": X}, {}, "each input once"),
        ([X, X], {"tasks": [1]}, "no task 1"),
        ([X, X], {"weights": {"w": X}}, "named as layer3.weights"),
        ([X, X], {"weights": {"layer0.weights": X}}, "layer 0: it has no weights"),
        ([X, X], {"weights": {"layer7.weights": X}}, "no layer 7"),
        ([X, X], {"weights": {"task0.table": "tanh"}}, "no such task that uses one"),
    ],
)
def test_wrong_arguments_are_explained(tmp_path, inputs, options, cause):
    with pytest.raises(workbench.InputError, match=cause):
        workbench.execute(load(tmp_path, "h13", [add()]), inputs, **options)


@pytest.mark.slow
@pytest.mark.parametrize("chip", ["h13", "h16"])
def test_a_program_with_any_bits_flipped_runs_or_is_refused(tmp_path, chip):
    tasks = [
        convolution(SHAPE, SHAPE, 3, offset=128, result=SCRATCH),
        activation(chip, SHAPE, src=SCRATCH, result=l2(0)),
        task("binary", SHAPE, src=l2(0), src2=B, result=CHAINED),
        task("reduce", SHAPE, src=CHAINED),
    ]
    run, rng, outcomes = load(tmp_path, chip, tasks, SIGMOID + bytes(192)), randomness.Random(0), set()
    for _ in range(200):
        data = bytearray(run.task_set.data)
        for _ in range(2):
            data[rng.randrange(len(data))] ^= 1 << rng.randrange(8)
        operands = Operands(
            run.db, run.chip, TaskSet(run.task_set.framing, [Stream(bytes(data), *run.program.stream[1:])])
        )
        try:
            machine = Machine(operands)
            inputs = [np.ones(port.shape, np.int8) for port in machine.inputs]
            machine.run(inputs, Constants(operands, run.program), {}, {}, {})
            outcomes.add("ran")
        except workbench.InputError:
            outcomes.add("refused")
    assert outcomes == {"ran", "refused"}
