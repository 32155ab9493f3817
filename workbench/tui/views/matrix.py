"""Three or more runs: what varies, with one column a run."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate

from captures.progress import Progress
from decoders.words import BitRange
from workbench.analysis.diffing.matrix import Matrix, MatrixRow
from workbench.core.text import count_of
from workbench.tui.base.theme import Line, cell, clip, length, skip
from workbench.tui.models.arrays import fold_arrays
from workbench.tui.models.opened import Opened
from workbench.tui.models.requests import Jump
from workbench.tui.views.noise_rules import ComparingView
from workbench.tui.widgets.lists import RowList

__all__ = ["MatrixView"]

_ROWS_MEASURED = 2_000


class _RunColumns(RowList):
    """Scrolls sideways a run at a time, and says in its heading how many runs are out of sight on each side."""

    edges: Sequence[int] = (0,)
    """Where each run's column starts among the others, and where the last ends."""

    def _hidden(self) -> tuple[int, int]:
        edges = self.edges
        return bisect_left(edges, self._pan), len(edges) - max(
            1, bisect_right(edges, self._pan + self.room - self.frozen + 1)
        )

    def paint(self, width: int, height: int) -> list[Line]:
        heading, *rows = super().paint(width, height)
        before, after = self._hidden()
        if before:
            heading = [
                *clip([(f" ◂ {count_of(before, 'more run')}: h", "badge")], self.frozen),
                *skip(heading, 0, self.frozen),
            ]
        if after:
            sign = [(f" {after} more: l ▸", "badge")]
            heading = [*clip(heading, width - length(sign)), *sign]
        return [heading, *rows]

    def action_pan(self, direction: int) -> None:
        before, after = self._hidden()
        if direction < 0 or after:
            self._pan = self.edges[max(0, min(before + direction, len(self.edges) - 2))]
            self.refresh()


class MatrixView(ComparingView):
    """A value that differs from the first run's has a `≠` before it."""

    DEFAULT_CSS = "MatrixView > RowList { height: 1fr; }"
    title = "Matrix"
    main: _RunColumns

    def __init__(self, opened: Opened, number: int) -> None:
        super().__init__(opened, number)
        self.main = _RunColumns()
        self._rows: list[tuple[str, list[MatrixRow]]] = []

    def load(self) -> None:
        runs, options, baseline = self.opened.runs, self.options, self.opened.baseline

        def work(progress: Progress) -> tuple[Matrix, list[tuple[str, list[MatrixRow]]]]:
            matrix = Matrix(runs, replace(options, progress=progress), baseline)
            return matrix, fold_arrays(
                matrix.rows, lambda row: row.name, lambda row: (row.task, row.task is None and row.seq, row.texts)
            )

        self.main.empty = "Comparing…"
        self.show_rules({})
        self.app.start(self, "Comparing", work, lambda made: self._show(*made), self.show_fault, self.show_cancelled)

    def _show(self, matrix: Matrix, rows: list[tuple[str, list[MatrixRow]]]) -> None:
        self.result, self._rows, sample = matrix, rows, matrix.rows[:_ROWS_MEASURED]
        widths = [
            min(max(12, self.main.room // 6), max(len(column), 3, *(len(row.texts[at]) for row in sample)))
            for at, column in enumerate(matrix.columns)
        ]
        spare = self.main.room - 10 - sum(width + 2 for width in widths)
        longest = max((len(name) for name, _ in rows[:_ROWS_MEASURED]), default=4)
        names = min(max(self.main.room // 3, spare), longest, 40)

        def line(number: int) -> Line:
            name, (row, *_) = rows[number]
            where = f"task {row.task}" if row.task is not None else "" if row.seq is None else f"#{row.seq}"
            line = [
                cell(where, 8, "dim"),
                cell(name, names, "name"),
            ]
            for value, text, width in zip(row.values, row.texts, widths, strict=True):
                differs = repr(value) != repr(row.values[0])
                role = "absent" if value is None else "changed" if differs else ""
                line += [
                    ("≠" if differs and value is not None else " ", "changed"),
                    cell(text or ("—" if value is None else "yes"), width, role),
                ]
            return line

        heading = [
            cell("where", 8),
            cell("name", names),
            *(cell(f" {c}", w + 1) for c, w in zip(matrix.columns, widths, strict=True)),
        ]
        approximate = [(" ", ""), (" APPROXIMATE ", "badge")] if matrix.approximate else []
        legend = "   ≠ differs from the first run   — absent"
        self.summary.show(
            [(f" {count_of(len(matrix), 'row')} over {len(matrix.runs)} runs", "bold"), *approximate, (legend, "dim")]
        )
        self.main.empty = "Nothing varies."
        self.main.frozen, self.main.edges = 10 + names, list(accumulate((width + 2 for width in widths), initial=0))
        self.main.show(lambda: heading, len(rows), line)
        self.show_rules({})

    def here(self) -> Jump | None:
        if not self.main.count:
            return None
        row = self._rows[self.main.cursor][1][0]
        number = next((at for at, value in enumerate(row.values) if value is not None), 0)
        if row.task is None:
            return None if row.seq is None else Jump(number if row.values[0] is None else 0, "event", row.seq)
        number = number if row.name == "task" else 0
        run = self.opened.runs[number]
        field = run.db.fields.get(row.name.partition("[")[0])
        placed = run.db.layout(field.space, run.chip).find(row.name) if field else None
        return Jump(
            number,
            "task",
            row.task,
            BitRange(placed.field.space, placed.addr, placed.place.lsb, placed.place.width) if placed else None,
        )

    def on_line_list_chosen(self) -> None:
        if jump := self.here():
            self.post_message(jump)
