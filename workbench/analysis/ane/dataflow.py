"""How much each task and layer computes, and how much data it moves to do so."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from operator import add, or_
from typing import Any

import numpy as np

from captures.arrays import Numbers, coded_text, text_codes, to_arrow, to_numpy
from captures.errors import InputError
from captures.lazy import pa
from decoders.ane.figures import Figure, names_of_bits
from decoders.ane.operands import Operands, TensorColumns
from decoders.ane.summary import operation_name
from register_db.errors import did_you_mean
from workbench.analysis.ane.layers.graph import find_layers
from workbench.analysis.ane.layers.table import layers_table
from workbench.core.run import RunData

__all__ = ["SUMMED", "dataflow_table", "dataflow_totals", "layer_dataflow_table", "ranking", "task_figures"]

SUMMED = (
    *("macs", "weight_bytes", "input_bytes", "output_bytes", "dram_bytes"),
    *("useful_weight_bytes", "useful_dram_bytes", "stored_dram_bytes"),
)

_PLACES = ("local", "dram", "both")
_LARGEST = float(1 << 62)


def _stored_bytes(tensor: TensorColumns) -> Figure:
    """The room that it takes, with each row as long as the narrowest stride that a row fits in."""
    row = tensor.width * tensor.interleave * tensor.element_bytes
    planes = (tensor.channels + tensor.interleave - 1) // tensor.interleave
    counts = tensor.height, planes, tensor.depth, tensor.groups
    strides = tensor.row_stride, tensor.plane_stride, tensor.depth_stride, tensor.group_stride
    pitch = row * 0
    for count, stride in zip(counts, strides, strict=True):
        step = (count - 1).choose(stride.combine(row, np.maximum), 0)
        pitch = pitch.combine(step, lambda a, b: np.where(a * b > 0, np.minimum(a, b), a + b))
    return pitch.combine(row, np.maximum) * counts[0] * counts[1] * counts[2] * counts[3]


def task_figures(operands: Operands) -> dict[str, Figure]:
    """Each task's work and bytes, by the names of the table's columns."""
    tensors = operands.src, operands.src2, operands.dst
    weights = operands.weights.bytes + operands.table.bytes
    useful = operands.weights.useful_bytes + operands.table.bytes

    def in_dram(size: Callable[[TensorColumns], Figure]) -> Figure:
        return reduce(add, (tensor.where.among("buffer").choose(size(tensor), 0) for tensor in tensors))

    moved = in_dram(lambda tensor: tensor.bytes)
    return {
        "macs": operands.op.macs,
        "weight_bytes": weights,
        "input_bytes": operands.src.bytes + operands.src2.bytes,
        "output_bytes": operands.dst.bytes,
        "dram_bytes": weights + moved,
        "cores": operands.weights.cores,
        "useful_weight_bytes": useful,
        "useful_dram_bytes": useful + moved,
        "stored_dram_bytes": weights + in_dram(_stored_bytes),
    }


def _places(operands: Operands, weights: Figure) -> dict[str, Figure]:
    """Bit 0 for local memory and bit 1 for DRAM; neither if there is no such operand."""
    tensors = {"input_from": operands.src, "input2_from": operands.src2, "output_to": operands.dst}
    bits = {"none": 0, "l2": 1, "chained": 1, "buffer": 2}
    places = {name: tensor.where.meaning(bits.get) for name, tensor in tensors.items()}
    return {"weights_from": weights.choose(2, operands.op.has_weights), **places}


def _ratio(above: Figure, below: Figure) -> pa.Array:
    valid = above.known & below.known & (below.values > 0)
    return to_arrow(above.values / np.where(valid, below.values, 1), valid)


def _columns(run: RunData, gather: Callable[[Figure, np.ufunc], Figure]) -> dict[str, pa.Array]:
    """`gather` turns the figures of tasks into those of rows, given how to combine two."""
    operands = run.operands
    of_tasks = task_figures(operands)
    figures = {name: gather(figure, np.add if name in SUMMED else np.maximum) for name, figure in of_tasks.items()}
    places = {name: gather(bits, np.bitwise_or) for name, bits in _places(operands, of_tasks["weight_bytes"]).items()}
    generation = run.chip.generation
    memory = gather(operands.fields.constant(generation.weight_memory if generation else None), np.maximum)
    marked = {**figures, "output_to": places["output_to"]}
    leaning = [np.where(figure.known, figure.assumed, np.uint64(0)) for figure in marked.values()]
    which = reduce(add, ((bits != 0).astype(np.int64) << position for position, bits in enumerate(leaning)))
    arrays = {name: figure.to_arrow() for name, figure in figures.items()}
    later = {name: arrays.pop(name) for name in SUMMED[5:]}
    return {
        **arrays,
        **{name: coded_text(bits.filled(0) - 1, _PLACES) for name, bits in places.items()},
        "macs_per_weight_byte": _ratio(figures["macs"], figures["weight_bytes"]),
        "macs_per_dram_byte": _ratio(figures["macs"], figures["dram_bytes"]),
        "weight_memory_ratio": _ratio(figures["weight_bytes"], memory),
        "assumed": names_of_bits(which, list(marked)),
        "assumptions": names_of_bits(reduce(or_, leaning), operands.fields.assumptions),
        **later,
    }


def _operations(operands: Operands) -> pa.Array:
    op = operands.op
    keys = np.stack([op.name.codes, op.task_type.codes, op.kernel_height.filled(0), op.kernel_width.filled(0)])
    _, samples, codes = np.unique(reduce(lambda key, more: key << 12 | more + 1, keys, 0), True, True)
    return coded_text(codes, [operation_name(operands, task) for task in samples.tolist()])


def dataflow_table(run: RunData) -> pa.Table:
    """One row a task. A figure is null where it can't be known, and named in `assumed` where it rests on a default."""
    submission = run.run_tasks.submission
    return pa.table(
        {
            "task": to_arrow(np.arange(len(submission))),
            "submission": to_arrow(submission, submission >= 0),
            "op": _operations(run.operands),
            **_columns(run, lambda figure, _: figure),
        }
    )


def layer_dataflow_table(run: RunData) -> pa.Table:
    """One row a layer, with the sums of its tasks' figures. A sum is null if any of them can't be known."""
    layer_of_task = find_layers(run).layer_of_task
    order = np.argsort(layer_of_task, kind="stable")
    starts = np.flatnonzero(np.diff(layer_of_task[order], prepend=-1))

    def gather(figure: Figure, combine: np.ufunc) -> Figure:
        values = figure.filled(0)[order]
        known = np.logical_and.reduceat(figure.known[order], starts)
        known &= np.add.reduceat(values, starts, dtype=np.float64) < _LARGEST
        return Figure(combine.reduceat(values, starts), known, np.bitwise_or.reduceat(figure.assumed[order], starts))

    layers = layers_table(run)
    return pa.table({name: layers[name] for name in ("layer", "submission", "op", "tasks")} | _columns(run, gather))


def ranking(table: pa.Table, column: str) -> Numbers:
    """The rows from the largest figure to the smallest. Unknown ones come first, since they may be the largest."""
    figures = [each.name for each in table.schema if pa.types.is_integer(each.type) or pa.types.is_floating(each.type)]
    if column not in figures:
        hint = did_you_mean(column, figures) or f"; there are {', '.join(figures)}"
        raise InputError(f"there is no figure {column!r} to sort by{hint}")
    values, known = to_numpy(table[column].combine_chunks())
    if column.startswith("macs_per_"):
        # A row that moves no bytes has no ratio, which is not the same as an unknown one.
        below, is_counted = to_numpy(table[f"{column.removeprefix('macs_per_')}s"].combine_chunks())
        known = known | (is_counted & (below == 0))
    return np.lexsort((-values, known))


def dataflow_totals(table: pa.Table) -> dict[str, Any]:
    """The sums of a dataflow table. One with an unknown part is None: see `at_least`, and `unknown` for the rows."""
    totals: dict[str, Any] = {"layers": len(table)} if "layer" in table.column_names else {}
    totals["tasks"] = len(table["tasks"].combine_chunks().flatten()) if totals else len(table)
    sums = {name: sum(to_numpy(table[name].combine_chunks())[0].tolist()) for name in SUMMED}
    unknown = {name: table[name].null_count for name in SUMMED if table[name].null_count}
    totals |= {name: None if name in unknown else total for name, total in sums.items()}
    for ratio, below in (("macs_per_weight_byte", "weight_bytes"), ("macs_per_dram_byte", "dram_bytes")):
        totals[ratio] = totals["macs"] / totals[below] if totals[below] and totals["macs"] is not None else None
    codes, texts = text_codes(table["assumed"].combine_chunks())
    marks = {name for code in np.unique(codes).tolist() for name in (texts[code] or "").split(", ")}
    assumed = [name for name in SUMMED if name in marks]
    return totals | {"unknown": unknown, "at_least": {name: sums[name] for name in unknown}, "assumed": assumed}
