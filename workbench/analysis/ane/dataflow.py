"""How much each task computes, and how much data it moves to do so."""

import re
from functools import reduce
from operator import add, mul
from typing import Any

import numpy as np
import pyarrow as pa

from captures.arrays import coded_text, factorize, to_arrow, to_numpy
from decoders.ane.summary import operation
from workbench.analysis.ane.figures import FieldReader, Figure, names_of_bits
from workbench.core.field_names import with_earlier_names
from workbench.core.run import RunData

__all__ = ["SUMMED", "dataflow_table", "dataflow_totals"]

SUMMED = ("macs", "weight_bytes", "input_bytes", "output_bytes", "dram_bytes")

_AXES = ("width", "height", "depth", "channels")  # in the order of the broadcast masks' bits
_WEIGHT_PARTS = ("coeff", "lut", "bias", "post_scale", "palette")
_PLACES = ("local", "dram")
_OPERATION_FIELDS = (
    *("common.task_type", "common.kernel_width", "common.kernel_height"),
    *("ne.op_mode", "ne.kernel_mode", "pe.op", "pe.subtract", "pe.pool_mode"),
)


def _size(fields: FieldReader, name: str) -> Figure:
    figure = fields.number(f"common.{name}")
    return figure.only_if(figure.values > 0)


def _element_bytes(fields: FieldReader, name: str) -> Figure:
    return fields.by_name(name, lambda text: int(bits[0]) // 8 if (bits := re.search(r"\d+$", text)) else None)


def _macs(fields: FieldReader) -> Figure:
    sizes = (*(f"out_{axis}" for axis in _AXES), "groups", "kernel_width", "kernel_height", "kernel_depth")
    inputs = fields.number("common.unicast").choose(_size(fields, "unicast_channels"), _size(fields, "in_channels"))
    dense = reduce(mul, (_size(fields, name) for name in sizes), inputs)
    zero, unknown = fields.constant(0), fields.constant(None)
    for axis in "xyz":
        # A transposed convolution skips some of its kernel for each output, and no sample shows how much.
        dense = fields.number(f"common.upsample_{axis}").map(lambda steps: steps > 1).choose(unknown, dense)
    is_conv = fields.by_name("ne.op_mode", {"conv": 1, "bypass": 0}.get)
    on_cores = is_conv.choose(fields.is_named("ne.kernel_mode", "weights").choose(dense, zero), zero)
    return fields.is_named("common.task_type", "ne").choose(on_cores, zero)


def _weight_bytes(fields: FieldReader) -> Figure:
    zero = fields.constant(0)
    parts = (
        fields.number(f"kernel_dma.{part}_enable{index}").choose(fields.number(f"kernel_dma.{part}_size{index}"), zero)
        for part in _WEIGHT_PARTS
        for placed in fields.places(f"kernel_dma.{part}_enable")
        for index in [placed.name.removeprefix(placed.field.name)]
    )
    return fields.number("kernel_dma.enable").choose(reduce(add, parts, zero), zero)


def _input_bytes(fields: FieldReader, broadcast: str, element: str) -> Figure:
    total = _size(fields, "groups") * _element_bytes(fields, element)
    one = fields.constant(1)
    # Only the planar engine repeats an input.
    mask = fields.is_named("common.task_type", "ne").choose(fields.constant(0), fields.number(broadcast))
    for bit, axis in enumerate(_AXES):
        is_repeated = Figure(mask.values >> bit & 1, mask.known, mask.assumed)
        total *= is_repeated.choose(one, _size(fields, f"in_{axis}"))
    return total


def _output_bytes(fields: FieldReader) -> Figure:
    plane = _size(fields, "out_width") * _size(fields, "out_height")
    # A reduction writes its input's shape as its output's.
    plane = fields.is_named("common.task_type", "reduce").choose(
        fields.constant(1, "a reduction of whole planes"), plane
    )
    sizes = (_size(fields, name) for name in ("out_depth", "out_channels", "groups"))
    return reduce(mul, sizes, plane * _element_bytes(fields, "common.out_format"))


def _operations(run: RunData, fields: FieldReader) -> pa.Array:
    codes = np.zeros(len(run.task_set), np.int64)
    for figure in map(fields.number, _OPERATION_FIELDS):
        is_written = figure.known & (figure.assumed == 0)
        codes = factorize(codes.astype(np.int64) << 32 | np.where(is_written, figure.values + 1, 0))[0]
    samples = np.unique(codes, return_index=True)[1].tolist()
    return coded_text(codes, [operation(with_earlier_names(run.db, run.task_values(task))) for task in samples])


def _ratio(above: Figure, below: Figure) -> pa.Array:
    valid = above.known & below.known & (below.values > 0)
    return to_arrow(above.values / np.where(valid, below.values, 1), valid)


def _place(in_dram: Figure, used: Figure) -> pa.Array:
    return coded_text(np.where(in_dram.known & used.known & (used.values != 0), in_dram.values, -1), _PLACES)


def dataflow_table(run: RunData) -> pa.Table:
    """One row a task. A figure is null where it can't be known, and named in `assumed` where it rests on a default."""
    fields = FieldReader(run)
    zero, one = fields.constant(0), fields.constant(1)
    macs, weights, output = _macs(fields), _weight_bytes(fields), _output_bytes(fields)
    has_second = fields.is_named("common.task_type", "binary")
    first = _input_bytes(fields, "common.src_broadcast", "common.in_format")
    second = _input_bytes(fields, "common.src2_broadcast", "common.in2_format")
    first_in_dram, second_in_dram = (fields.is_named(f"l2.{name}_type", "dma") for name in ("src", "src2"))
    stores = fields.number("tile_dst.enable")
    fetched = first_in_dram.choose(first, zero) + has_second.choose(second_in_dram.choose(second, zero), zero)
    dram = weights + fetched + stores.choose(output, zero)
    cores = fields.number("common.active_cores_log2").map(lambda power: 1 << power)
    figures = {
        "macs": macs,
        "weight_bytes": weights,
        "input_bytes": first + has_second.choose(second, zero),
        "output_bytes": output,
        "dram_bytes": dram,
        "cores": fields.is_named("common.task_type", "ne").choose(cores, zero),
    }
    marked = {**figures, "output_to": stores}
    leaning = [np.where(figure.known, figure.assumed, np.uint64(0)) for figure in marked.values()]
    which = reduce(add, ((bits != 0).astype(np.int64) << position for position, bits in enumerate(leaning)))
    generation = run.chip.generation
    submission = run.run_tasks.submission
    return pa.table(
        {
            "task": to_arrow(np.arange(len(submission))),
            "submission": to_arrow(submission, submission >= 0),
            "op": _operations(run, fields),
            **{name: figure.to_arrow() for name, figure in figures.items()},
            "weights_from": _place(weights.map(np.sign), weights.choose(one, macs)),
            "input_from": _place(first_in_dram, one),
            "input2_from": _place(second_in_dram, has_second),
            "output_to": _place(stores, one),
            "macs_per_weight_byte": _ratio(macs, weights),
            "macs_per_dram_byte": _ratio(macs, dram),
            "weight_memory_ratio": _ratio(weights, fields.constant(generation.weight_memory if generation else None)),
            "assumed": names_of_bits(which, list(marked)),
            "assumptions": names_of_bits(reduce(np.bitwise_or, leaning), fields.assumptions),
        }
    )


def dataflow_totals(table: pa.Table) -> dict[str, Any]:
    """The sums of a dataflow table. `unknown` counts the tasks that a sum leaves out, and `assumed` names sums."""
    totals: dict[str, Any] = {"tasks": len(table)}
    for name in SUMMED:
        values, known = to_numpy(table[name].combine_chunks())
        totals[name] = sum(values.tolist()) if known.any() or not len(table) else None
    unknown = {name: table[name].null_count for name in SUMMED if table[name].null_count}
    for ratio, below in (("macs_per_weight_byte", "weight_bytes"), ("macs_per_dram_byte", "dram_bytes")):
        is_whole = totals[below] and not {"macs", below} & set(unknown)
        totals[ratio] = totals["macs"] / totals[below] if is_whole else None
    marks = table["assumed"].combine_chunks().dictionary_decode().unique().drop_null().to_pylist()
    assumed = [name for name in SUMMED if any(name in mark.split(", ") for mark in marks)]
    return totals | {"unknown": unknown, "assumed": assumed}
