"""What each task or layer computes and how much data it moves, with totals and a chart."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
from textual.app import ComposeResult

from captures.arrays import to_arrow, to_numpy
from workbench.analysis.ane.dataflow import dataflow_table, dataflow_totals, layer_dataflow_table, ranking
from workbench.analysis.ane.layers.graph import find_layers
from workbench.api.run import Run
from workbench.core.text import count_of
from workbench.render.ane.dataflow import HEADINGS, TO_RIGHT, UNITS, dataflow_cells, figure_text, reuse_text
from workbench.render.ane.layers import numbers_text
from workbench.tui.base.keys import Keys, key
from workbench.tui.base.theme import Line, cell
from workbench.tui.models.opened import Opened
from workbench.tui.models.requests import Jump
from workbench.tui.views.table import TableView
from workbench.tui.widgets.bars import TextBar
from workbench.tui.widgets.lists import LineList, RowList

__all__ = ["DataflowView"]

_WIDTHS = (5, 10, 7, 7, 7, 11, 7, 6, 7, 5)
_WIDE_WIDTHS = (5, 14, 15, 12, 12, 11, 12, 6, 9, 5)
_ORDERS = (None, "dram_bytes", "macs", "weight_bytes", "macs_per_dram_byte")


def _traffic(row: dict[str, Any]) -> str:
    reuse = reuse_text(row, "dram")
    return f"{figure_text(row, 'dram_bytes')} bytes to and from DRAM" + f"; {reuse} MACs for each" * (reuse != "-")


class DataflowView(TableView):
    """The table with its totals, a chart that follows its cursor, and what the figures rest on."""

    DEFAULT_CSS = """
    DataflowView > RowList { height: 1fr; }
    DataflowView > Notes { height: 6; }
    """
    BINDINGS: ClassVar[Keys] = [
        key("s", "sort", "Sort by the next figure, largest and unknown first", "sort"),
        key("t", "regroup", "Total by layer, or show tasks again", "by layer"),
    ]
    title = "Dataflow"
    nothing = "This run has no tasks."
    filter_hint = "macs_per_weight_byte < 1"

    def __init__(self, opened: Opened, number: int) -> None:
        super().__init__(opened, number)
        self.total, self.chart = TextBar(), RowList()
        self._totals: dict[str, Any] = {}
        self._by_layer = False
        self._order: str | None = None
        self._most = {"macs": 1, "dram_bytes": 1}

    def compose(self) -> ComposeResult:
        yield from (self.main, self.total, self.chart, self.about)

    def make(self, run: Run) -> pa.Table:
        return layer_dataflow_table(run) if self._by_layer else dataflow_table(run)

    @property
    def table_name(self) -> str:
        return "layer_dataflow" if self._noun == "layer" else "dataflow"

    @property
    def _noun(self) -> str:
        return "layer" if "layer" in self.table.column_names else "task"

    def action_sort(self) -> None:
        if self._totals:
            self._order = _ORDERS[(_ORDERS.index(self._order) + 1) % len(_ORDERS)]
            self.apply_filter(self.filter_text)
            self.main.move(0)
            self.app.say(f"Sorted by {self._order or self._noun}")

    def action_regroup(self) -> None:
        # The two tables have other columns, so a filter for one may not fit the other.
        self._by_layer, self.filter_text = not self._by_layer, ""
        self.load()

    @property
    def _is_wide(self) -> bool:
        return self.main.room >= 112

    def _columns(self, texts: Sequence[str], roles: list[str]) -> Line:
        widths = [*(_WIDE_WIDTHS if self._is_wide else _WIDTHS)]
        widths[1] += min(8, max(0, self.main.room - sum(widths) - len(widths)))
        return [
            cell("—" if text == "-" else text, width, "warning" if text[:1] in ("~", "?") else role, TO_RIGHT[at])
            for at, (text, width, role) in enumerate(zip(texts, widths, roles, strict=True))
            if at < len(widths) - 1 or self.main.room >= 88
        ]

    def heading(self) -> Line:
        return self._columns([self._noun, *HEADINGS[1:]], [""] * 10)

    def line(self, row: dict[str, Any]) -> Line:
        texts = dataflow_cells(row, self._is_wide)
        if "op" not in row:
            return self._columns(texts, ["bold"] * 10)
        place = ["write" if "dram" in texts[HEADINGS.index(name)] else "dim" for name in ("from", "to")]
        return self._columns(texts, ["dim", "name", "", "", "", place[0], "", place[1], "bold", ""])

    def _chart_heading(self) -> Line:
        room = (self.chart.room - 24) // 2
        legend = [("DRAM bytes  ", ""), ("▇", "memory"), (" weights ", ""), ("▒", "write"), (" rest", "")]
        return [cell(self._noun, 5, right=True), cell("MACs", room + 8), *legend]

    def _chart_line(self, number: int) -> Line:
        row, room = self.row(number), (self.chart.room - 24) // 2
        macs, dram = (-(-(row[name] or 0) * room // most) for name, most in self._most.items())
        if None in (row["macs"], row["dram_bytes"]):
            texts = (figure_text(row, name, False) for name in self._most)
            return [cell(row[self._noun], 5, "dim", True), *(cell(text, room + 8, "warning") for text in texts)]
        weights = min(dram, round((row["weight_bytes"] or 0) * room / self._most["dram_bytes"]))
        return [
            cell(row[self._noun], 5, "dim", True),
            ("▇" * macs, "read"),
            cell(f" {figure_text(row, 'macs', False)}", room + 8 - macs, "dim"),
            ("▇" * weights, "memory"),
            ("▒" * (dram - weights), "write"),
            (f" {figure_text(row, 'dram_bytes', False)}", "dim"),
        ]

    def summarize(self) -> None:
        if self._order:
            self.table = self.table.take(to_arrow(ranking(self.table, self._order)))
        self._totals = dataflow_totals(self.table)
        self._most = {
            name: int(np.max(to_numpy(self.table[name].combine_chunks())[0], initial=1)) for name in self._most
        }
        for rows in (self.main, self.chart):
            rows.styles.max_height = max(1, len(self.table)) + 1
        self.about.styles.height = "1fr" if 2 * len(self.table) + 12 < self.app.size.height else 6
        self.chart.show(self._chart_heading, len(self.table), self._chart_line)
        self.on_resize()

    def on_resize(self) -> None:
        if self._totals:
            self.call_after_refresh(lambda: self.total.show([(" ", ""), *self.line(self._totals)]))

    def on_line_list_moved(self, message: LineList.Moved) -> None:
        (self.chart if message.source is self.main else self.main).move(message.source.cursor, quietly=True)
        if (row := self.current) is None:
            self.about.show([], [])
            return
        memory = self.run.chip.generation.weight_memory if self.run.chip.generation else None
        share, totals = row["weight_memory_ratio"], self._totals
        fit = "the size of this chip's weight memory is not known"
        if memory and share is not None:
            fit = f"{share:.1%} of the chip's weight memory, reported to be {memory:,} bytes"
        left_out = ", ".join(
            f"{name} leaves out {count_of(count, self._noun)}" for name, count in totals["unknown"].items()
        )
        facts = {
            "work": f"{figure_text(row, 'macs')} MACs on {figure_text(row, 'cores')} cores; " + _traffic(row),
            "weights": f"{figure_text(row, 'weight_bytes')} bytes from {row['weights_from']}; {fit}"
            if row["weights_from"]
            else "",
            "padding": f"with all of it, {figure_text(row, 'stored_dram_bytes')} bytes in DRAM; with none, "
            f"{figure_text(row, 'useful_dram_bytes')}, of which {figure_text(row, 'useful_weight_bytes')} are weights",
            "all tasks": _traffic(totals),
            "? unknown": left_out and f"the total of {left_out}",
            "~ assumed": row["assumptions"] and f"the task doesn't write {row['assumptions']}",
            "units": UNITS,
        }
        title = f"Task {row['task']}" if "task" in row else f"Layer {row['layer']}, tasks {numbers_text(row['tasks'])}"
        self.about.show([(title, "")], [[cell(name, 9, "dim"), (text, "")] for name, text in facts.items() if text])

    def here(self) -> Jump | None:
        row = self.current
        return Jump(self.number, "task", row["task"] if "task" in row else row["tasks"][0]) if row else None

    def show(self, jump: Jump) -> None:
        if len(self.table):
            wanted = find_layers(self.run).layer_of_task[jump.number] if self._noun == "layer" else jump.number
            self.main.move(int(np.abs(to_numpy(self.table[self._noun].combine_chunks())[0] - wanted).argmin()))

    def go_to(self, jump: Jump) -> None:
        self.show(jump)
