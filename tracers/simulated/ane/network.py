"""A small network's task descriptors, for the demo.

The values are plausible but invented: no compiler made them.
"""

import struct
from collections.abc import Mapping
from typing import NamedTuple

from decoders.ane.container import Buffer, Tensor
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
_WEIGHTS, _INNER, _IMAGE, _FEATURES, _TOKEN, _LOGITS = 1, 3, 4, 5, 6, 7


class _Layer(NamedTuple):
    side: int
    inputs: int
    outputs: int
    kernel: int | None
    """None for an add."""
    source: tuple[int, int]
    result: tuple[int, int]
    """A buffer's slot, and an offset in it."""
    activation: str = "none"

    @property
    def weight_bytes(self) -> int:
        return self.inputs * self.outputs * (self.kernel or 0) ** 2 * _ELEMENT


_LAYERS = (
    _Layer(32, 16, 64, 3, (_IMAGE, 0), (_INNER, 0), "relu"),
    _Layer(32, 64, 16, 1, (_INNER, 0), (_INNER, 0x20000)),
    _Layer(32, 16, 16, None, (_INNER, 0x20000), (_FEATURES, 0)),  # adds the image
    _Layer(1, 1024, 1024, 1, (_TOKEN, 0), (_LOGITS, 0)),  # a transformer's decoding step: each weight is used once
)


def network_stream(db: Database, chip: str | Chip, fuse: bool = False, twin: str | None = None) -> Stream:
    """The network's tasks. With `fuse`, the first layer's result stays in local memory.

    Like Apple's compiler, it leaves out registers that hold their defaults from H14 on, unless a `twin` chip is named
    whose tasks these are to match field for field.
    """
    return make_stream(db, chip, [_task(db, db.chip(chip), number, fuse, twin) for number in range(len(_LAYERS))])


def network_program(db: Database, chip: str | Chip, stream: Stream) -> bytes:
    """The network as an `.hwx` file."""
    first, last = _LAYERS[0], _LAYERS[-1]
    buffers = {
        _INNER: Buffer("scratch", 0x28000),
        _IMAGE: _buffer("input", "image", first.side, first.inputs),
        _FEATURES: _buffer("output", "features", first.side, _LAYERS[-2].outputs),
        _TOKEN: _buffer("input", "token", last.side, last.inputs),
        _LOGITS: _buffer("output", "logits", last.side, last.outputs),
    }
    tensors = [buffer.tensor for buffer in buffers.values() if buffer.tensor]
    generation = db.chip(chip).generation
    assert generation is not None  # its tasks were built
    return build_hwx(generation, stream, tensors, b"".join(map(_averaging_weights, _LAYERS)), buffers=buffers)


def _averaging_weights(layer: _Layer) -> bytes:
    count = layer.weight_bytes // _ELEMENT
    return struct.pack("<e", layer.outputs / count) * count if count else b""


def _row_stride(side: int) -> int:
    return -(-side * _ELEMENT // _LINE) * _LINE


def _buffer(kind: str, name: str, side: int, channels: int) -> Buffer:
    row = _row_stride(side)
    size = row * side * channels
    return Buffer(kind, size, Tensor(name, (1, channels, side, side), (size, row * side, row, _ELEMENT)))


def _task(db: Database, chip: Chip, number: int, fuse: bool, twin: str | None) -> Task:
    layer = _LAYERS[number]
    loads, stores = not (fuse and number == 1), not (fuse and number == 0)
    row, kernel = _row_stride(layer.side), layer.kernel or 1
    work = layer.side**2 * layer.inputs * (layer.outputs * kernel**2 if layer.kernel else 1)
    header, layout = (db.layout(space, chip) for space in (HEADER, TASK))
    fields: dict[str, Value] = {
        "header.task_id": number,
        "header.last_task": number == len(_LAYERS) - 1,
        "header.cycles": 2 + work // (1 << 20) + 2 * loads + 2 * stores,
        "common.task_type": "ne" if layer.kernel else "binary",
        "common.in_channels": layer.inputs,
        "common.out_channels": layer.outputs,
        "l2.src_type": "dma" if loads else "resident",
        "l2.result_type": "dma" if stores else "resident",
        "tile_src.enable": loads,
        "tile_dst.enable": stores,
        **{f"common.{end}_{side}": layer.side for end in ("in", "out") for side in ("width", "height")},
        **{f"common.kernel_{side}": kernel for side in ("width", "height")},
        **{f"common.pad_{side}": kernel // 2 for side in ("left", "top")},
        **(_convolution(number, "kernel_dma.base" in layout.fields) if layer.kernel else _addition(layer.side)),
    }
    slots = {"kernel_dma.base": _WEIGHTS, "tile_src.base2": _IMAGE}
    for end, in_l2, in_memory, (slot, base) in (
        ("src", "src", loads, layer.source),
        ("dst", "result", stores, layer.result),
    ):
        if in_memory:
            fields |= _transfer(f"tile_{end}.{{}}", base, layer.side)
            fields |= {f"header.{end}_slot": slot, f"header.{end}_slot_enable": True}
            slots[f"tile_{end}.base"] = slot
        else:
            fields |= {f"l2.{in_l2}_row_stride": row, f"l2.{in_l2}_channel_stride": row * layer.side}
    fields = {name: value for name, value in fields.items() if header.find(name) or layout.find(name)}
    # Real tasks set bits that have no name yet, so this one does too.
    mode = layout.fields["ne.op_mode"].addr
    unnamed = ~layout.named_mask(mode) & 0xFFFFFFFF
    words = _default_words(layout)
    if not twin and chip.generation and chip.generation.framing != "linked":
        fields, words = _without_defaults(layout, fields, words, slots)
    if kernel > 1:
        words[mode] = words.get(mode, 0) | unnamed & -unnamed
    return make_task(db, chip, fields, words, slots)


def _default_words(layout: Layout) -> dict[int, int]:
    words: dict[int, int] = {}
    for placed in layout.fields.values():
        if placed.place.default is not None:
            words[placed.addr] = words.get(placed.addr, 0) | placed.encode(placed.place.default)
    return words


def _without_defaults(
    layout: Layout, fields: Mapping[str, Value], words: Mapping[int, int], slots: Mapping[str, int]
) -> tuple[dict[str, Value], dict[int, int]]:
    """Only the registers in which some field differs from its default, or that name a buffer."""
    places = {name: placed for name in fields if (placed := layout.find(name))}
    needed = {placed.addr for name, placed in places.items() if fields[name] != placed.place.default or name in slots}
    return (
        {name: value for name, value in fields.items() if name not in places or places[name].addr in needed},
        {addr: word for addr, word in words.items() if addr in needed},
    )


def _convolution(number: int, has_base: bool) -> dict[str, Value]:
    layer, start = _LAYERS[number], sum(earlier.weight_bytes for earlier in _LAYERS[:number])
    share = layer.weight_bytes // _CORES
    fields: dict[str, Value] = {
        "header.kernel_slot0": _WEIGHTS,
        "header.kernel_slot0_enable": True,
        "common.active_cores_log2": _CORES.bit_length() - 1,
        "common.dma_sources": "first",
        "ne.op_mode": "conv",
        "ne.kernel_mode": "weights",
        "ne.post_scale": 1.0,
        "ne.nonlinear_mode": layer.activation,
        "kernel_dma.enable": True,
        "kernel_dma.base": start,
    }
    for core in range(_CORES):
        for name, value in (("enable", True), ("offset", (0 if has_base else start) + core * share), ("size", share)):
            fields[f"kernel_dma.coeff_{name}[{core}]"] = value
    return fields


def _transfer(pattern: str, base: int, side: int) -> dict[str, Value]:
    """The DMA settings for a plain fp16 tensor. `pattern` makes a field's name of each."""
    row = _row_stride(side)
    place = {"base": base, "row_stride": row, "plane_stride": row * side}
    form = {"format_mode": 1, "truncate": 3, "memory_format": 2, "interleave": 1}
    hints = {"cache_hint": 2, "cache_hint_reuse": 14, "cache_hint_no_reuse": 12}
    return {pattern.format(name): value for name, value in (place | form | hints).items()}


def _addition(side: int) -> dict[str, Value]:
    return {
        "header.src2_slot": _IMAGE,
        "header.src2_slot_enable": True,
        "common.dma_sources": "both",
        "l2.src2_type": "dma",
        "pe.op": "add",
        "pe.use_src2": True,
        "tile_src.enable2": True,
        **_transfer("tile_src.{}2", 0, side),
    }
