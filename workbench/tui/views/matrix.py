"""Three or more runs: what varies, with one column a run."""

from dataclasses import replace

from textual.app import ComposeResult

from decoders.words import BitRange
from workbench.analysis.diffing.matrix import Matrix
from workbench.core.text import count_of
from workbench.tui.base.theme import Line, cell
from workbench.tui.models.opened import Opened
from workbench.tui.models.requests import Jump
from workbench.tui.views.noise_rules import ComparingView
from workbench.tui.widgets.lists import RowList

__all__ = ["MatrixView"]

_ROWS_MEASURED = 2_000


class MatrixView(ComparingView):
    """A value that differs from the first run's has a `≠` before it."""

    DEFAULT_CSS = "MatrixView > RowList { height: 1fr; }"
    title = "Matrix"
    main: RowList

    def __init__(self, opened: Opened, number: int) -> None:
        super().__init__(opened, number)
        self.main = RowList()
        self._matrix: Matrix | None = None

    def compose(self) -> ComposeResult:
        yield from (self.summary, self.rule_bar, self.main)

    def load(self) -> None:
        runs, options, baseline = self.opened.runs, self.options, self.opened.baseline
        self.main.empty = "Comparing…"
        self.show_rules({})
        self.app.start(
            self,
            "Comparing",
            lambda tell: Matrix(runs, replace(options, progress=tell), baseline),
            self._show,
            self.show_fault,
            self.show_cancelled,
        )

    def _show(self, matrix: Matrix) -> None:
        self._matrix, sample = matrix, matrix.rows[:_ROWS_MEASURED]
        names = min(32, max((len(row.name) for row in sample), default=4))
        widths = [
            min(24, max(len(column), 3, *(len(row.texts[at]) for row in sample)))
            for at, column in enumerate(matrix.columns)
        ]

        def line(number: int) -> Line:
            row = matrix.rows[number]
            line = [
                cell(f"#{row.seq}" if row.task is None else f"task {row.task}", 8, "dim"),
                cell(row.name, names, "name"),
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
        self.main.show(lambda: heading, len(matrix), line)

    def here(self) -> Jump | None:
        if not self._matrix or not self.main.count:
            return None
        row = self._matrix.rows[self.main.cursor]
        number = next((at for at, value in enumerate(row.values) if value is not None), 0)
        if row.task is None:
            return Jump(number, "event", row.seq or 0)
        number = number if row.name == "task" else 0
        run = self._matrix.runs[number]
        field = run.db.fields.get(row.name.partition("[")[0])
        placed = run.db.layout(field.space, run.chip).find(row.name) if field else None
        return Jump(
            number,
            "task",
            row.task,
            BitRange(placed.field.space, placed.addr, placed.place.lsb, placed.place.width) if placed else None,
        )

    @property
    def result(self) -> Matrix | None:
        return self._matrix

    def on_line_list_chosen(self) -> None:
        if jump := self.here():
            self.post_message(jump)
