"""A dataflow table in words: its rows, its totals and a chart."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from captures.arrays import to_arrow, to_numpy
from workbench.analysis.ane.dataflow import SUMMED, dataflow_totals
from workbench.core.run import RunData
from workbench.core.text import count_of, printable
from workbench.render.columns import aligned
from workbench.render.figures import count_text, ratio_text

__all__ = ["HEADINGS", "TO_RIGHT", "dataflow_cells", "dataflow_lines", "figure_text", "reuse_text"]

HEADINGS = ("task", "op", "MACs", "weights", "input", "from", "output", "to", "MACs/wB", "cores")
TO_RIGHT = (True, False, True, True, True, False, True, False, True, True)
_CHARTED = 20


def _mark(row: dict[str, Any], *names: str) -> str:
    assumed = row["assumed"] or ()
    return "~" * any(name in (assumed.split(", ") if isinstance(assumed, str) else assumed) for name in names)


def figure_text(row: dict[str, Any], name: str, exact: bool = True) -> str:
    """A figure of a task or of the totals, with `~` if it is assumed, or `?` if it can't be known."""
    value = row[name]
    return "?" if value is None else _mark(row, name) + (value if isinstance(value, str) else count_text(value, exact))


def reuse_text(row: dict[str, Any], of: str) -> str:
    """The MACs for each byte of `weight` or `dram`."""
    if row["macs"] == 0 or row[f"{of}_bytes"] == 0:
        return "-"
    ratio = row[f"macs_per_{of}_byte"]
    return "?" if ratio is None else _mark(row, "macs", f"{of}_bytes") + ratio_text(ratio)


def dataflow_cells(row: dict[str, Any], exact: bool = True) -> list[str]:
    """What stands under `HEADINGS` for a task, or for the totals."""
    macs, weights, inputs, output = (figure_text(row, name, exact) for name in SUMMED[:4])
    reuse = reuse_text(row, "weight")
    if "task" not in row:
        return ["", "total", macs, weights, inputs, "", output, "", reuse, ""]
    source = "+".join([row["input_from"] or "?", *filter(None, [row["input2_from"]])])
    goal, cores = figure_text(row, "output_to"), figure_text(row, "cores")
    return [str(row["task"]), printable(row["op"]), macs, weights, inputs, source, output, goal, reuse, cores]


def _share(ratio: float | None) -> str:
    return "?" if ratio is None else "-" if not ratio else "<1%" if ratio < 0.01 else f"{ratio:.0%}"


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
            *(text for name in ("macs", "dram_bytes") for text in (figure_text(row, name), bar(row, name))),
            reuse_text(row, "dram"),
        ]
        for row in rows
    ]
    yield from aligned(cells, (True, True, False, True, False, True))


def dataflow_lines(run: RunData, table: pa.Table, width: int = 100, block: str = "\u2588") -> Iterator[str]:
    """The lines of `mmio dataflow`, for all or some rows of a run's dataflow table."""
    memory = run.chip.generation.weight_memory if run.chip.generation else None
    totals = dataflow_totals(table)
    rows = (row for batch in table.to_batches(4096) for row in batch.to_pylist())
    tasks = ([*dataflow_cells(row), _share(row["weight_memory_ratio"]) if memory else ""] for row in rows)
    heading, last = [*HEADINGS, "wmem" if memory else ""], [*dataflow_cells(totals), ""]
    yield from aligned([heading, *tasks, last], (*TO_RIGHT, True))
    yield ""
    yield from _chart(table, width, block)
    yield ""
    yield f"To and from DRAM: {figure_text(totals, 'dram_bytes')} bytes. MACs for each: {reuse_text(totals, 'dram')}."
    yield "Sizes are bytes, without padding. MACs/wB: multiply-accumulates for each byte of weights."
    if memory:
        yield f"wmem: the weights as a share of the chip's weight memory, reported to be {memory:,} bytes."
    else:
        yield "The size of this chip's weight memory is not known."
    if table["assumed"].null_count < len(table):
        yield "~ is assumed: the task doesn't write all that it rests on. --format json lists the assumptions."
    for name, count in totals["unknown"].items():
        yield f"? can't be known: the total of {name} leaves out {count_of(count, 'task')}."
