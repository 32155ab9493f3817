"""A dataflow table in words: its rows, its totals and a chart."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from captures.arrays import to_arrow
from workbench.analysis.ane.dataflow import SUMMED, dataflow_totals, ranking
from workbench.core.run import RunData
from workbench.core.text import count_of, printable
from workbench.render.ane.layers import numbers_text
from workbench.render.columns import aligned
from workbench.render.figures import count_text, ratio_text

__all__ = [
    "HEADINGS",
    "TO_RIGHT",
    "UNITS",
    "dataflow_cells",
    "dataflow_lines",
    "figure_text",
    "reuse_text",
    "summary_lines",
]

HEADINGS = ("task", "op", "MACs", "weights", "input", "from", "output", "to", "MACs/wB", "cores")
TO_RIGHT = (True, False, True, True, True, False, True, False, True, True)
UNITS = "Tensors count without padding, weights as stored. MACs/wB: multiply-accumulates for each byte of weights."
_CHARTED = 20


def _mark(row: dict[str, Any], *names: str) -> str:
    assumed = row["assumed"] or ()
    return "~" * any(name in (assumed.split(", ") if isinstance(assumed, str) else assumed) for name in names)


def figure_text(row: dict[str, Any], name: str, exact: bool = True) -> str:
    """A figure of a row or the totals: `~` if it is assumed, `?` if it is unknown, and `>=` if a part of it is."""
    value = row[name]
    if least := row.get("at_least", {}).get(name):
        return f">={count_text(least, exact)}"
    return "?" if value is None else _mark(row, name) + (value if isinstance(value, str) else count_text(value, exact))


def reuse_text(row: dict[str, Any], of: str) -> str:
    """The MACs for each byte of `weight` or `dram`."""
    if row["macs"] == 0 or row[f"{of}_bytes"] == 0:
        return "-"
    ratio = row[f"macs_per_{of}_byte"]
    return "?" if ratio is None else _mark(row, "macs", f"{of}_bytes") + ratio_text(ratio)


def dataflow_cells(row: dict[str, Any], exact: bool = True) -> list[str]:
    """What stands under `HEADINGS` for a task or layer, or for the totals."""
    macs, weights, inputs, output = (figure_text(row, name, exact) for name in SUMMED[:4])
    reuse = reuse_text(row, "weight")
    if "op" not in row:
        return ["", "total", macs, weights, inputs, "", output, "", reuse, ""]
    source = "+".join([row["input_from"] or "?", *filter(None, [row["input2_from"]])])
    goal, cores = figure_text(row, "output_to"), figure_text(row, "cores")
    number = row["task"] if "task" in row else row["layer"]
    return [str(number), printable(row["op"]), macs, weights, inputs, source, output, goal, reuse, cores]


def _share(ratio: float | None) -> str:
    return "?" if ratio is None else "-" if not ratio else "<1%" if ratio < 0.01 else f"{ratio:.0%}"


def _chart(table: pa.Table, width: int, block: str, by: str) -> Iterator[str]:
    """Arithmetic beside traffic, for the rows that lead in a figure."""
    noun = _noun(table)
    rows = table.take(to_arrow(np.sort(ranking(table, by)[:_CHARTED]))).to_pylist()
    length = max(8, min(30, (width - 58) // 2))

    def bar(row: dict[str, Any], name: str) -> str:
        most = max(other[name] or 0 for other in rows)
        return "?" * length if row[name] is None else block * -(-row[name] * length // (most or 1))

    if len(table) > _CHARTED:
        leading = "that move most" if by == "dram_bytes" else f"with the largest {by}"
        doubt = ", counting unknown as largest" * any(row[by] is None for row in rows)
        yield f"The {_CHARTED} {noun}s {leading}{doubt}:"
    cells = [[noun, "MACs", "", "DRAM bytes", "", "MACs/DRAM byte"]] + [
        [
            str(row[noun]),
            *(text for name in ("macs", "dram_bytes") for text in (figure_text(row, name), bar(row, name))),
            reuse_text(row, "dram"),
        ]
        for row in rows
    ]
    yield from aligned(cells, (True, True, False, True, False, True))


def _noun(table: pa.Table) -> str:
    return str(table.column_names[0])


def summary_lines(table: pa.Table) -> Iterator[str]:
    """The totals of a dataflow table, and what they rest on."""
    totals = dataflow_totals(table)
    text = {name: figure_text(totals, name) for name in SUMMED}
    yield f"MACs: {text['macs']}."
    yield f"Weights: {text['weight_bytes']} bytes as stored, {text['useful_weight_bytes']} useful."
    yield f"To and from DRAM: {text['dram_bytes']} bytes. MACs for each: {reuse_text(totals, 'dram')}."
    yield f"With all padding that is {text['stored_dram_bytes']} bytes, and with none {text['useful_dram_bytes']}."
    if table["assumed"].null_count < len(table):
        yield "~ is assumed: the task doesn't write all that it rests on. --format json lists the assumptions."
    for name, count in totals["unknown"].items():
        yield f"? can't be known: the total of {name} leaves out {count_of(count, _noun(table))}."


def dataflow_lines(
    run: RunData, table: pa.Table, width: int = 100, block: str = "\u2588", chart_by: str = "dram_bytes"
) -> Iterator[str]:
    """The lines of `mmio dataflow`, for all or some rows of a run's table by task or by layer."""
    memory = run.chip.generation.weight_memory if run.chip.generation else None
    rows = (row for batch in table.to_batches(4096) for row in batch.to_pylist())
    cells = (
        [
            *dataflow_cells(row),
            _share(row["weight_memory_ratio"]) if memory else "",
            numbers_text(row.get("tasks", ())),
        ]
        for row in rows
    )
    heading = [_noun(table), *HEADINGS[1:], "wmem" if memory else "", "tasks" * (_noun(table) == "layer")]
    yield from aligned([heading, *cells, [*dataflow_cells(dataflow_totals(table)), "", ""]], (*TO_RIGHT, True, False))
    yield ""
    yield from _chart(table, width, block, chart_by)
    yield ""
    yield from summary_lines(table)
    yield UNITS
    if memory:
        yield f"wmem: the weights as a share of the chip's weight memory, reported to be {memory:,} bytes."
    else:
        yield "The size of this chip's weight memory is not known."
