"""The graph of a program's layers, with what is known of the chosen one."""

from collections.abc import Sequence
from functools import partial
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
from textual.app import ComposeResult

from captures.arrays import to_numpy
from workbench.analysis.ane.layers.graph import find_layers
from workbench.analysis.ane.layers.model import Layer, Network
from workbench.analysis.ane.layers.table import layers_table
from workbench.api.run import Run
from workbench.core.text import count_of
from workbench.render.ane.layers import (
    HEADINGS,
    TO_RIGHT,
    lanes_of,
    layer_cells,
    layer_details,
    layer_summary,
    macs_total_text,
    shape_text,
    slice_text,
    source_text,
)
from workbench.render.ane.weights import weight_lines
from workbench.tui.base.keys import Keys, key
from workbench.tui.base.theme import Line, cell
from workbench.tui.models.opened import Opened
from workbench.tui.models.requests import Jump
from workbench.tui.views.table import TableView
from workbench.tui.widgets.bars import TextBar
from workbench.tui.widgets.lists import LineList, RowList

__all__ = ["LayersView"]

_ROLES = ("dim", "name", "", "", "memory", "", "dim", "dim", "dim")
_MEASURED = 2_000
_WIDEST = 24


class LayersView(TableView):
    """The graph above, and below it the chosen layer's tasks, edges, weights and activation table."""

    DEFAULT_CSS = """
    LayersView > #graph { height: 3fr; }
    LayersView > #layer { height: 2fr; }
    """
    BINDINGS: ClassVar[Keys] = [
        key("i", "follow(-1)", "Go to the layer's first input", "input"),
        key("c", "follow(1)", "Go to the first layer that consumes its result", "consumer"),
    ]
    title = "Layers"
    nothing = "This run has no tasks."
    filter_hint = "op == conv and stride == 2"
    formats = (".onnx", ".dot", ".mmd", *TableView.formats)

    def __init__(self, opened: Opened, number: int) -> None:
        super().__init__(opened, number)
        self.main, self.total, self.detail = RowList("graph"), TextBar(), RowList("layer")
        self._network = Network([], np.zeros(0, np.int64))
        self._readers: list[list[int]] = []
        self._made = self._network, self._readers
        self._shown: list[Layer] = []
        self._lanes, self._widths = lanes_of([]), [0] * len(HEADINGS)
        self._jumps: list[Jump | int | None] = []
        """For each line below, the task or layer that it leads to."""

    def compose(self) -> ComposeResult:
        yield from (self.main, self.total, self.detail)

    def make(self, run: Run) -> pa.Table:
        table = layers_table(run)
        self._made = find_layers(run), find_layers(run).readers()
        return table

    def summarize(self) -> None:
        self._network, self._readers = self._made
        numbers = to_numpy(self.table["layer"].combine_chunks())[0].tolist()
        self._shown = [self._network.layers[number] for number in numbers]
        self._lanes = lanes_of(self._shown)
        rows = [HEADINGS, *(layer_cells(layer, False) for layer in self._shown[:_MEASURED] + self._shown[-1:])]
        self._widths = [min(_WIDEST, max(map(len, column))) for column in zip(*rows, strict=True)]
        self.main.styles.max_height = max(1, len(numbers)) + 1
        self.total.show([(f" {count_of(len(numbers), 'layer')}: {macs_total_text(self._shown)}", "bold")])

    def _columns(self, graph: str, texts: Sequence[str], roles: Sequence[str]) -> Line:
        cells = [
            cell(text, width, "warning" if "?" in text else role, right)
            for text, width, role, right in zip(texts[:-1], self._widths, roles, TO_RIGHT, strict=False)
        ]
        return [cell(graph, self._lanes.width, "read"), *cells, (texts[-1], roles[-1])]

    def heading(self) -> Line:
        return self._columns("", HEADINGS, [""] * len(HEADINGS))

    def _row_of(self, number: int) -> int:
        return int(np.searchsorted(to_numpy(self.table["layer"].combine_chunks())[0], number))

    def line(self, row: dict[str, Any]) -> Line:
        at = self._row_of(row["layer"])
        return self._columns(self._lanes.draw(at), layer_cells(self._shown[at], False), _ROLES)

    @property
    def _layer(self) -> Layer | None:
        return self._shown[self.main.cursor] if self.main.count else None

    def _facts(self, layer: Layer) -> list[tuple[str, str, Jump | int | None]]:
        """A label, a text and where Enter leads, for each line below."""
        layers, parts = self._network.layers, {part.task: part for part in layer.slices}
        facts: list[tuple[str, str, Jump | int | None]] = [("? unknown", note, None) for note in layer.notes]
        for task in layer.tasks:
            part = parts.get(task) if len(parts) > 1 else None
            place = f"{slice_text(part, layer.out_shape)}: " if part else ""
            facts.append((f"task {task}", place + self.run.summary(task), Jump(self.number, "task", task)))
        for source in layer.sources:
            if source.layer is None:
                facts.append((source.role, f"{source_text(source)}: {shape_text(source.shape)}", None))
            else:
                facts.append(
                    (source.role, f"layer {source.layer}: {layer_summary(layers[source.layer])}", source.layer)
                )
        facts += [("read by", f"layer {at}: {layer_summary(layers[at])}", at) for at in self._readers[layer.number]]
        return facts + [("output", f"slot {layer.output}", None)] * (layer.output is not None)

    def on_line_list_moved(self, message: LineList.Moved) -> None:
        if message.source is not self.main:
            return
        if (layer := self._layer) is None:
            self.detail.show(list, 0, lambda _: [])
            return
        self._show_detail(layer, [])
        work = partial(weight_lines, self.run, layer, min(72, self.detail.room - 2))
        self.app.start(self, "Weights", lambda _: work(), partial(self._show_detail, layer), quiet=True)

    def _show_detail(self, layer: Layer, weights: list[str]) -> None:
        if layer is not self._layer:
            return
        facts = self._facts(layer)
        lines: list[Line] = [
            [cell(label, 10, "dim"), (text, "warning" if label[0] == "?" else "")] for label, text, _ in facts
        ]
        # The weights come after the tasks, since the edges are in the graph too.
        at = len(layer.notes) + len(layer.tasks)
        lines[at:at] = [[(text, "memory")] for text in weights]
        self._jumps = [jump for *_, jump in facts]
        self._jumps[at:at] = [None] * len(weights)
        submission = [f"submission {layer.submission}"] * (layer.submission >= 0)
        about = ", ".join([*layer_details(layer), *submission])
        title = f"Layer {layer.number}: {layer_summary(layer)}  {about}"
        self.detail.show(lambda: [(title, "")], len(lines), lines.__getitem__, 0)

    def on_line_list_chosen(self, message: LineList.Chosen) -> None:  # type: ignore[override]
        message.prevent_default()
        target = self._jumps[self.detail.cursor] if message.source is self.detail else self.here()
        if isinstance(target, int):
            self._go_to_layer(target)
        elif target:
            self.post_message(target)

    def _go_to_layer(self, number: int) -> None:
        row = self._row_of(number)
        if row == len(self._shown) or self._shown[row].number != number:
            self.set_filter("")
            row = number
        self.main.move(row)
        self.main.focus()

    def action_follow(self, direction: int) -> None:
        if (layer := self._layer) is None:
            return
        if others := layer.inputs if direction < 0 else self._readers[layer.number]:
            self._go_to_layer(others[0])
        else:
            self.app.say(f"Layer {layer.number} {'reads no other' if direction < 0 else 'is read by no other'}")

    def here(self) -> Jump | None:
        return self._layer and Jump(self.number, "task", self._layer.tasks[0])

    def show(self, jump: Jump) -> None:
        if jump.number < len(self._network.layer_of_task):
            self._go_to_layer(int(self._network.layer_of_task[jump.number]))

    def go_to(self, jump: Jump) -> None:
        self.show(jump)
