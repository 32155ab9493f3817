"""A small network's task descriptors, for the demo.

The values are plausible but invented: no compiler made them.
"""

from collections.abc import Iterable
from typing import NamedTuple

from decoders.ane.container import Tensor
from decoders.ane.framing import Task
from decoders.ane.hwx import build_hwx
from decoders.ane.task_builder import make_stream, make_task
from decoders.ane.task_set import Stream
from register_db import Chip, Database, Layout, Value
from register_db.model.definitions import HEADER, TASK

__all__ = ["network_program", "network_stream"]

_CORES = 16
_ELEMENT = 2
_LINE = 64
_INPUT_SLOT, _OUTPUT_SLOT, _INNER_SLOT = 4, 5, 3


class _Layer(NamedTuple):
    side: int
    inputs: int
    outputs: int
    kernel: int | None
    """None for an add."""
    activation: str = "none"


_LAYERS = (
    _Layer(32, 16, 64, 3, "relu"),
    _Layer(32, 64, 16, 1),
    _Layer(32, 16, 16, None),
    _Layer(1, 1024, 1024, 1),  # a transformer's decoding step: each weight is used once
)


def network_stream(db: Database, chip: str | Chip, fuse: bool = False, twin: str | None = None) -> Stream:
    """The network's tasks. With `fuse`, the first layer's result stays in local memory.

    With `twin`, they write every field that the same network writes on that chip, so that only values differ.
    """
    return make_stream(db, chip, [_task(db, db.chip(chip), number, fuse, twin) for number in range(len(_LAYERS))])


def network_program(db: Database, chip: str | Chip, stream: Stream) -> bytes:
    """The network as an `.hwx` file."""
    first, last = _LAYERS[0], _LAYERS[-1]
    tensors = [
        _tensor("image", first.side, first.inputs),
        _tensor("features", first.side, _LAYERS[-2].outputs),
        _tensor("token", last.side, last.inputs),
        _tensor("logits", last.side, last.outputs),
    ]
    generation = db.chip(chip).generation
    assert generation is not None  # its tasks were built
    return build_hwx(generation, stream, tensors)


def _row_stride(side: int) -> int:
    return -(-side * _ELEMENT // _LINE) * _LINE


def _tensor(name: str, side: int, channels: int) -> Tensor:
    row = _row_stride(side)
    return Tensor(name, (1, channels, side, side), (row * side * channels, row * side, row, _ELEMENT))


def _task(db: Database, chip: Chip, number: int, fuse: bool, twin: str | None) -> Task:
    layer = _LAYERS[number]
    loads, stores = not (fuse and number == 1), not (fuse and number == 0)
    row, kernel = _row_stride(layer.side), layer.kernel or 1
    work = layer.side**2 * layer.inputs * (layer.outputs * kernel**2 if layer.kernel else 1)
    fields: dict[str, Value] = {
        "header.task_id": number,
        "header.cycles": 2 + work // (1 << 20) + 2 * loads + 2 * stores,
        "common.task_type": "ne" if layer.kernel else "binary",
        "common.in_channels": layer.inputs,
        "common.out_channels": layer.outputs,
        "l2.src_type": "dma" if loads else "resident",
        "l2.result_type": "dma" if stores else "resident",
        "tile_src.enable": loads,
        "tile_dst.enable": stores,
        **{f"common.{end}_{side}": layer.side for end in ("in", "out") for side in ("width", "height")},
        **{f"common.{name}": 1 for name in ("in_depth", "out_depth", "kernel_depth", "groups", "stride_x", "stride_y")},
        **{f"common.{name}": "fp16" for name in ("in_format", "out_format")},
        **{f"common.kernel_{side}": kernel for side in ("width", "height")},
        **{f"common.pad_{side}": kernel // 2 for side in ("left", "top")},
        **{f"{dma}.row_stride": row for dma in ("tile_src", "tile_dst")},
        **{f"{dma}.plane_stride": row * layer.side for dma in ("tile_src", "tile_dst")},
        **{f"{dma}.base": 0 for dma in ("tile_src", "tile_dst")},
        **(_convolution(layer) if layer.kernel else _addition(row, row * layer.side)),
    }
    source = _INNER_SLOT if number in (1, 2) else _INPUT_SLOT
    result = _INNER_SLOT if number in (0, 1) else _OUTPUT_SLOT
    where_present: dict[str, Value] = {
        "header.last_task": number == len(_LAYERS) - 1,
        "header.src_slot": source,
        "header.dst_slot": result,
        "tile_src.enable2": layer.kernel is None,
    }
    layouts = [db.layout(space, chip) for space in (HEADER, TASK)]
    fields |= {name: value for name, value in where_present.items() if any(each.find(name) for each in layouts)}
    # Real tasks set bits that have no name yet, so this one does too.
    mode = layouts[1].fields["ne.op_mode"].addr
    unnamed = ~layouts[1].named_mask(mode) & 0xFFFFFFFF
    words = dict.fromkeys(_shared_words(layouts[1], db.layout(TASK, twin or chip), fields | where_present), 0)
    words |= {mode: unnamed & -unnamed} if kernel > 1 else {}
    return make_task(db, chip, fields, words, {"tile_src.base": source, "tile_dst.base": result})


def _shared_words(ours: Layout, theirs: Layout, fields: Iterable[str]) -> list[int]:
    """Our words for these fields, and for all that come along with them by sharing a word on either chip."""
    names, waiting = set(fields), list(fields)
    for name in waiting:
        for layout in (ours, theirs):
            neighbours = layout.fields_at(layout.fields[name].addr) if name in layout.fields else []
            waiting += [placed.name for placed in neighbours if placed.name not in names]
            names.update(waiting)
    return sorted(ours.fields[name].addr for name in names if name in ours.fields)


def _convolution(layer: _Layer) -> dict[str, Value]:
    share = layer.inputs * layer.outputs * (layer.kernel or 1) ** 2 * _ELEMENT // _CORES
    fields: dict[str, Value] = {
        "common.active_cores_log2": _CORES.bit_length() - 1,
        "ne.op_mode": "conv",
        "ne.kernel_mode": "weights",
        "ne.kernel_format": "fp16",
        "ne.nonlinear_mode": layer.activation,
        "kernel_dma.enable": True,
    }
    for core in range(_CORES):
        for name, value in (("enable", True), ("offset", core * share), ("size", share)):
            fields[f"kernel_dma.coeff_{name}[{core}]"] = value
    return fields


def _addition(row: int, plane: int) -> dict[str, Value]:
    return {
        "common.in2_format": "fp16",
        "l2.src2_type": "dma",
        "pe.op": "add",
        "pe.use_src2": True,
        "tile_src.row_stride2": row,
        "tile_src.plane_stride2": plane,
    }
