"""Small programs that can be run, on any generation. Tensors have rows of 64 bytes and a slot each."""

import numpy as np
from support.programs import shipped_db

import workbench
from decoders.ane.container import Buffer, Tensor
from decoders.ane.hwx import build_hwx
from decoders.ane.task_builder import make_stream, make_task

SCRATCH, OUT, A, B = 3, 4, 5, 6
CHAINED = "chained"
_OPERANDS = {"src": ("tile_src.{}", "src"), "src2": ("tile_src.{}2", "src2"), "result": ("tile_dst.{}", "dst")}
_PLAIN = {
    "common": ("in_depth", "out_depth", "groups", "unicast_channels", "kernel_width", "kernel_height", "kernel_depth"),
    "pe": ("scale", "pre_scale", "final_scale"),
    "ne": ("post_scale", "arg_select"),
}


def l2(base):
    return "l2", base


def task(kind, shape, out=None, src=A, src2=None, result=OUT, **more):
    """A task's fields. Each operand is a slot, a slot and a base, `l2(base)` or CHAINED. Shapes are CxHxW."""
    fields = {f"{block}.{name}": 1 for block, names in _PLAIN.items() for name in names}
    fields |= {f"common.{name}_{axis}": 1 for name in ("stride", "upsample") for axis in "xyz"}
    fields |= {f"common.{name}_format": "fp16" for name in ("in", "in2", "out")}
    fields |= {"common.task_type": kind, "pe.use_src2": src2 is not None, "common.channel_group_log2": 0}
    for side, sizes in (("in", shape), ("out", out or shape)):
        fields |= {f"common.{side}_{axis}": n for axis, n in zip(("channels", "height", "width"), sizes, strict=True)}
    if kind == "ne":
        fields |= {"ne.op_mode": "bypass", "ne.kernel_mode": "unity", "common.unicast": True}
    else:
        del fields["ne.post_scale"], fields["ne.arg_select"]
    slots = {}
    for name, place in {"src": src, "src2": src2, "result": result}.items():
        dma, height = _OPERANDS[name][0], (out or shape if name == "result" else shape)[1]
        where, base = place if isinstance(place, tuple) else (place, 0)
        if where == CHAINED:
            fields[f"l2.{name}_type"] = CHAINED
        elif where == "l2":
            fields |= {f"l2.{name}_type": "resident", f"l2.{name}_base": base}
            fields |= {f"l2.{name}_channel_stride": 64, f"l2.{name}_row_stride": 4096}
        elif where is not None:
            written = {"enable": 1, "base": base, "row_stride": 64, "plane_stride": 64 * height, "interleave": 1}
            written |= {"format_mode": 1, "memory_format": 2}
            fields |= {dma.format(key): value for key, value in written.items()} | {f"l2.{name}_type": "dma"}
            slots[dma.format("base")] = where
            fields |= {f"header.{_OPERANDS[name][1]}_slot": where, f"header.{_OPERANDS[name][1]}_slot_enable": 1}
    return fields | {name.replace("__", "."): value for name, value in more.items()}, slots


def _fetching(made, fields):
    slot = {"header.kernel_slot0": 1, "header.kernel_slot0_enable": 1, "kernel_dma.enable": 1, "kernel_dma.base": 0}
    return slot | fields | made[0], made[1] | {"kernel_dma.base": 1, "kernel_dma.lut_base": 1}


def convolution(shape, out, size=1, length=1, cores=1, bias=False, offset=0, **more):
    """A convolution whose cores each take an equal share of the channels, in runs of `length`."""
    inputs = 1 if more.get("common__unicast") else shape[0]
    each = -(-2 * -(-out[0] // cores) * (inputs * size * size + bias) // 64) * 64
    fields = {}
    for core in range(cores):
        places = {"enable": 1, "offset": offset + core * each, "size": each}
        fields |= {f"kernel_dma.coeff_{name}[{core}]": value for name, value in places.items()}
    settings = {"ne__op_mode": "conv", "ne__kernel_mode": "weights", "ne__kernel_format": "fp16", "ne__bias_mode": bias}
    settings |= {"common__kernel_width": size, "common__kernel_height": size, "common__unicast": False}
    settings |= {"common__pad_left": size // 2, "common__pad_top": size // 2}
    settings |= {"common__channel_group_log2": length.bit_length() - 1}
    return _fetching(
        task("ne", shape, out, common__active_cores_log2=cores.bit_length() - 1, **settings | more), fields
    )


def activation(chip, shape, **more):
    """A task whose table is at the start of the constants."""
    parts = ("coeff_enable[0]", "coeff_size[0]") if chip == "h13" else ("lut_enable", "lut_size")
    fields = {f"kernel_dma.{parts[0]}": 1, f"kernel_dma.{parts[1]}": 128, "kernel_dma.lut_base": 0}
    return _fetching(task("ne", shape, ne__nonlinear_mode="lut", **more), fields)


def table_bytes(samples=(0,) * 33, limits=(-np.inf, np.inf), outside=(0, 0), lines=(0, 0, 0, 0), s=0, mode=1, sign=0):
    halves = np.array([*limits, *outside, *samples, *lines], "<f2").tobytes()
    return (halves + np.array([s, mode | sign << 5], "<i2").tobytes()).ljust(128, b"\0")


SIGMOID = table_bytes(1 / (1 + np.exp(-np.linspace(-8, 8, 33))), (-8, 8), (0, 1), s=1)


def buffer(kind, name, channels, height, width):
    tensor = Tensor(name, (1, channels, height, width), (64 * height * channels, 64 * height, 64, 2))
    return Buffer(kind, 0x4000, tensor)


def save(path, chip, tasks, constants=b"", words=None, buffers=None):
    """Write the tasks as an `.hwx`. Fields that the generation lacks are left out."""
    db = shipped_db()
    layouts = [db.layout(space, db.chip(chip)) for space in ("header", "task")]
    built = []
    for fields, slots in tasks:
        if layouts[1].find("tile_src.enable2") is None and fields.get("tile_src.enable2"):
            fields = fields | {"tile_src.enable": 1}
        known = {name: value for name, value in fields.items() if any(layout.find(name) for layout in layouts)}
        built.append(make_task(db, chip, known, words, None if chip == "h13" else slots))
    stream, tensors = make_stream(db, chip, built), [each.tensor for each in (buffers or {}).values()]
    path.write_bytes(build_hwx(db.chip(chip).generation, stream, tensors, constants, buffers=buffers))
    return path


def load(folder, chip, tasks, constants=b"", words=None):
    return workbench.load(save(folder / "program.hwx", chip, tasks, constants, words), db=shipped_db())


def random(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(0, 1, shape).astype(np.float16).astype(np.float64)
