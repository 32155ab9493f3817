"""A dataflow table in words: its rows, its totals and a chart."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from captures.arrays import to_arrow, to_numpy
from workbench.analysis.ane.dataflow import SUMMED, dataflow_totals
from workbench.core.text import count_of, printable
from workbench.render.grid import aligned

if TYPE_CHECKING:
    from workbench.core.run import RunData

__all__ = ["dataflow_lines"]

_HEADINGS = ("task", "op", "MACs", "weights", "input", "from", "output", "to", "MACs/wB", "cores")
_TO_RIGHT = (True, False, True, True, True, False, True, False, True, True, True)
_CHARTED = 20


def _figure(row: dict[str, Any], name: str) -> str:
    assumed = row["assumed"] or ()
    mark = "~" if name in (assumed.split(", ") if isinstance(assumed, str) else assumed) else ""
    return "?" if row[name] is None else f"{mark}{row[name]:,}" if isinstance(row[name], int) else mark + row[name]


def _reuse(row: dict[str, Any], name: str, below: str) -> str:
    if row["macs"] == 0 or row[below] == 0:
        return "-"
    mark = "~" if "~" in _figure(row, "macs") + _figure(row, below) else ""
    return "?" if row[name] is None else f"{mark}{row[name]:,.{0 if row[name] >= 100 else 1 if row[name] >= 1 else 2}f}"


def _cells(row: dict[str, Any], has_memory: bool) -> list[str]:
    source = "+".join([row["input_from"] or "?", *filter(None, [row["input2_from"]])])
    share = row["weight_memory_ratio"]
    return [
        *(str(row["task"]), printable(row["op"])),
        *(_figure(row, name) for name in ("macs", "weight_bytes", "input_bytes")),
        *(source, _figure(row, "output_bytes"), _figure(row, "output_to")),
        *(_reuse(row, "macs_per_weight_byte", "weight_bytes"), _figure(row, "cores")),
        *(["?" if share is None else "-" if not share else "<1%" if share < 0.01 else f"{share:.0%}"] * has_memory),
    ]


def _chart(table: pa.Table, width: int, block: str) -> Iterator[str]:
    """Arithmetic beside traffic, for the tasks that move most."""
    traffic = to_numpy(table["dram_bytes"].combine_chunks())[0]
    rows = table.take(to_arrow(np.sort(np.argsort(-traffic, kind="stable")[:_CHARTED]))).to_pylist()
    length = max(8, min(30, (width - 58) // 2))

    def bar(row: dict[str, Any], name: str) -> str:
        most = max(other[name] or 0 for other in rows)
        return block * -(-(row[name] or 0) * length // (most or 1))

    if len(table) > _CHARTED:
        yield f"The {_CHARTED} tasks that move most:"
    cells = [["task", "MACs", "", "DRAM bytes", "", "MACs/DRAM byte"]] + [
        [
            str(row["task"]),
            *(text for name in ("macs", "dram_bytes") for text in (_figure(row, name), bar(row, name))),
            _reuse(row, "macs_per_dram_byte", "dram_bytes"),
        ]
        for row in rows
    ]
    yield from aligned(cells, (True, True, False, True, False, True))


def dataflow_lines(run: RunData, table: pa.Table, width: int = 100, block: str = "\u2588") -> Iterator[str]:
    """The lines of `mmio dataflow`, for all or some rows of a run's dataflow table."""
    memory = run.chip.generation.weight_memory if run.chip.generation else None
    totals = dataflow_totals(table)
    headings = [*_HEADINGS, *["wmem"] * bool(memory)]
    macs, weights, inputs, outputs, dram = (_figure(totals, name) for name in SUMMED)
    reuse = _reuse(totals, "macs_per_weight_byte", "weight_bytes")
    last = ["", "total", macs, weights, inputs, "", outputs, "", reuse, "", ""][: len(headings)]
    rows = (_cells(row, bool(memory)) for batch in table.to_batches(4096) for row in batch.to_pylist())
    yield from aligned([headings, *rows, last], _TO_RIGHT[: len(headings)])
    yield ""
    yield from _chart(table, width, block)
    yield ""
    yield f"To and from DRAM: {dram} bytes. MACs for each: {_reuse(totals, 'macs_per_dram_byte', 'dram_bytes')}."
    yield "Sizes are bytes, without padding. MACs/wB: multiply-accumulates for each byte of weights."
    if memory:
        yield f"wmem: the weights as a share of the chip's weight memory, reported to be {memory:,} bytes."
    else:
        yield "The size of this chip's weight memory is not known."
    if table["assumed"].null_count < len(table):
        yield "~ is assumed: the task doesn't write all that it rests on. --format json lists the assumptions."
    for name, count in totals["unknown"].items():
        yield f"? can't be known: the total of {name} leaves out {count_of(count, 'task')}."
