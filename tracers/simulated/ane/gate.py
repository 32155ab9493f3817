"""A program with weights and an activation table, to try `mmio weights` and `mmio run` on.

It multiplies its input by the sigmoid of a 3x3 convolution of it. No compiler made it, and no device has run it.
"""

import numpy as np

from decoders.ane.activation import TABLE_BYTES
from decoders.ane.container import Buffer, Tensor
from decoders.ane.hwx import build_hwx
from decoders.ane.task_builder import make_stream, make_task
from register_db import Database, Value

__all__ = ["gate_program"]

_CHIP = "h13"
_CHANNELS, _SIDE, _ROW = 4, 8, 64
_CONSTANTS, _SCRATCH, _OUTPUT, _INPUT = 1, 3, 4, 5
_WEIGHT_BYTES = 320  # each channel's bias and 36 weights, padded to 64
_PAGE = 0x4000


def gate_program(db: Database) -> bytes:
    """The program as an `.hwx` file."""
    convolution: dict[str, Value] = {
        **{f"common.kernel_{side}": 3 for side in ("width", "height")},
        **{f"common.pad_{side}": 1 for side in ("left", "top")},
        "ne.op_mode": "conv",
        "ne.kernel_mode": "weights",
        "ne.kernel_format": "fp16",
        "ne.bias_mode": True,
        "ne.nonlinear_mode": "lut",
        "ne.post_scale": 1.0,
        "ne.arg_select": 1,
        "header.kernel_slot0": _CONSTANTS,
        "header.kernel_slot0_enable": True,
        "kernel_dma.enable": True,
        "kernel_dma.coeff_enable[0]": True,
        "kernel_dma.coeff_size[0]": TABLE_BYTES + _WEIGHT_BYTES,
    }
    product: dict[str, Value] = {
        "pe.op": "mul",
        "pe.use_src2": True,
        **{f"pe.{name}": 1.0 for name in ("pre_scale", "scale", "final_scale")},
        **_in_buffer("src2", "src2", "tile_src.{}2", _INPUT),
        "header.task_id": 1,
        "header.last_task": True,
    }
    tasks = [_task("ne", _INPUT, _SCRATCH) | convolution, _task("binary", _SCRATCH, _OUTPUT) | product]
    stream = make_stream(db, _CHIP, [make_task(db, _CHIP, fields) for fields in tasks])
    image, gated = (
        Tensor(name, (1, _CHANNELS, _SIDE, _SIDE), (_ROW * _SIDE * _CHANNELS, _ROW * _SIDE, _ROW, 2))
        for name in ("image", "gated")
    )
    buffers = {_SCRATCH: Buffer("scratch", _PAGE), _OUTPUT: Buffer("output", _PAGE, gated)}
    buffers[_INPUT] = Buffer("input", _PAGE, image)
    generation = db.chip(_CHIP).generation
    assert generation is not None  # its tasks were built
    return build_hwx(generation, stream, [image, gated], _constants(), buffers=buffers)


def _constants() -> bytes:
    samples = 1 / (1 + np.exp(-np.linspace(-8, 8, 33)))
    table = np.array([-8, 8, 0, 1, *samples, 0, 0, 0, 1], "<f2").tobytes() + np.array([1, 1], "<i2").tobytes()
    # Each channel finds the edges in itself alone.
    edges = np.array([[0, -1, 0], [-1, 4, -1], [0, -1, 0]]) / 4
    weights = (np.eye(_CHANNELS)[:, :, None, None] * edges).reshape(_CHANNELS, -1)
    rows = np.column_stack([np.linspace(-0.75, 0.75, _CHANNELS), weights]).astype("<f2")
    return table.ljust(TABLE_BYTES, b"\0") + rows.tobytes().ljust(_WEIGHT_BYTES, b"\0")


def _task(kind: str, source: int, result: int) -> dict[str, Value]:
    sizes = {"width": _SIDE, "height": _SIDE, "depth": 1, "channels": _CHANNELS}
    return {
        "common.task_type": kind,
        "common.dma_sources": "both" if kind == "binary" else "first",
        "common.groups": 1,
        "common.channel_group_log2": 0,
        **{f"common.{end}_{axis}": size for end in ("in", "out") for axis, size in sizes.items()},
        **{f"common.{end}_format": "fp16" for end in ("in", "in2", "out")},
        **{f"common.kernel_{side}": 1 for side in ("width", "height", "depth")},
        **{f"common.{step}_{axis}": 1 for step in ("stride", "upsample") for axis in "xyz"},
        **{f"{dma}.{name}": 1 for dma in ("tile_src", "tile_dst") for name in ("enable", "format_mode", "interleave")},
        **_in_buffer("src", "src", "tile_src.{}", source),
        **_in_buffer("dst", "result", "tile_dst.{}", result),
    }


def _in_buffer(header: str, l2: str, dma: str, slot: int) -> dict[str, Value]:
    place = {"base": 0, "row_stride": _ROW, "plane_stride": _ROW * _SIDE, "memory_format": 2}
    return {
        f"header.{header}_slot": slot,
        f"header.{header}_slot_enable": True,
        f"l2.{l2}_type": "dma",
        **{dma.format(name): value for name, value in place.items()},
    }
