"""Two runs side by side."""

from collections import Counter
from dataclasses import replace
from typing import ClassVar

from textual.app import ComposeResult

from captures.progress import Progress
from decoders.words import BitRange, bit_runs
from workbench.api.diff import Diff
from workbench.core.text import count_of
from workbench.render.overview import chip_text
from workbench.tui.base.keys import Keys, key
from workbench.tui.base.theme import Line, cell, clip_left
from workbench.tui.dialogs.list_dialog import ListDialog
from workbench.tui.models.diff_rows import DiffRows
from workbench.tui.models.diff_sides import Side
from workbench.tui.models.opened import Opened
from workbench.tui.models.requests import Jump, Promote
from workbench.tui.views.noise_rules import ComparingView
from workbench.tui.widgets.bars import TextBar
from workbench.tui.widgets.diff_list import BITS_HEIGHT, DiffList, bits_lines, differing_bits
from workbench.tui.widgets.lists import RowList

__all__ = ["DiffView"]

_SIGNS = {"changed": "~", "added": "+", "removed": "-"}


def _tally(counts: Counter[str]) -> Line:
    return [(f" {sign}{counts[change]:,}", change) for change, sign in _SIGNS.items() if counts[change]]


def _summary(diff: Diff) -> Line:
    line: Line = [(f" {count_of(len(diff), 'change')}" if diff else " No differences", "bold")]
    if probable := diff.probable_noise_count():
        line.append((f" ({probable:,} probable noise)", "dim"))
    if diff.approximate:
        line += [(" ", ""), (" APPROXIMATE ", "badge")]
    for block, counts in list(diff.counts_by_block().items())[:20]:
        line += [(f"  {block}", "name"), *_tally(counts)]
    return line


class DiffView(ComparingView):
    """A summary, the rules, the two runs, and the bits of the row under the cursor."""

    DEFAULT_CSS = "DiffView > DiffList { height: 1fr; }"
    BINDINGS: ClassVar[Keys] = [
        key("right_square_bracket", "change(1)", "Next change", "change", "[ ]"),
        key("left_square_bracket", "change(-1)", "Previous change"),
        key("right_curly_bracket", "change(1, True)", "Next run of changes"),
        key("left_curly_bracket", "change(-1, True)", "Previous run of changes"),
        key("z", "collapse", "Open or collapse all equal stretches", "equal"),
        key("s", "summary", "Show the changes by block", "summary"),
        key("M", "moved", "List the fields that moved, appeared or went between the chips", "moved"),
    ]
    title = "Diff"
    main: DiffList

    def __init__(self, opened: Opened, number: int) -> None:
        super().__init__(opened, number)
        self.main = DiffList()
        self.bits_title, self.bits = TextBar(under="heading"), TextBar(under="")

    def compose(self) -> ComposeResult:
        yield from (*super().compose(), self.bits_title, self.bits)

    def load(self) -> None:
        (a, b), baseline, options = self.opened.runs, self.opened.baseline, self.options

        def work(progress: Progress) -> tuple[DiffRows, Line, dict[str, int]]:
            diff = Diff(a, b, baseline, replace(options, progress=progress))
            return DiffRows(diff, progress), _summary(diff), diff.set_aside_counts()

        def done(result: tuple[DiffRows, Line, dict[str, int]]) -> None:
            rows, summary, aside = result
            was = self._side()
            self.result = rows.diff
            self.summary.show(summary)
            self.show_rules(aside)
            self.blocks |= {*rows.diff.counts_by_block(), *rows.diff.a.db.blocks}
            same_rows = self.main.count == len(rows)
            row = self.main.cursor if same_rows else rows.next_change(-1, 1)
            if was and not same_rows and not self.filter_text:
                row = rows.find(was[0], was[1].kind, was[1].number)
            self.main.rows, self.main.empty = rows, "There is nothing to compare."
            self.main.reset(len(rows), self.main.cursor if was else 0)
            self.main.move(row or 0)
            self.refresh_bindings()

        self.main.names = [
            (name, chip_text(run) if run.chip and self.app.size.width >= 120 else run.chip.name * bool(run.chip))
            for name, run in zip(self.opened.names, (a, b), strict=True)
        ]
        self.main.empty = "Comparing…"
        self.show_rules({})
        self.app.start(self, "Comparing", work, done, self.show_fault, self.show_cancelled)

    def use_run(self, number: int) -> None:
        self.number = self.main.side = number

    def _side(self) -> tuple[int, Side] | None:
        """The chosen side of the row under the cursor, or the other if only that has it."""
        row = self.main.current
        sides = [(number, side) for number, side in enumerate((row.a, row.b) if row else ()) if side and side.kind]
        return min(
            sides, key=lambda each: (each[1].is_field and not each[1].value, each[0] != self.main.side), default=None
        )

    def _bits_of(self, number: int, side: Side) -> BitRange | None:
        row = self.main.current
        differs = differing_bits(row)[number] if row else 0
        unnamed = differs & ~side.word.named if side.word else 0
        runs = list(bit_runs(unnamed or side.mask or differs or (side.word.unknown if side.word else 0)))
        if not side.word or not side.word.space or not runs:
            return None
        end = sum(runs[-1]) if side.mask else sum(runs[0])
        return BitRange(side.word.space, side.word.addr, runs[0][0], end - runs[0][0])

    def here(self) -> Jump | None:
        found = self._side()
        return found and Jump(found[0], found[1].kind, found[1].number, self._bits_of(*found))

    def go_to(self, jump: Jump) -> None:
        if rows := self.main.rows:
            row = rows.find(jump.run, jump.kind, jump.number)
            self.main.reset(len(rows))
            self.main.move(row)

    def promotion(self) -> Promote | None:
        if (found := self._side()) and (bits := self._bits_of(*found)) and (word := found[1].word):
            return Promote(found[0], word, bits, (found[1].kind, found[1].number))
        return None

    def forget(self) -> None:
        self.main.rows = None
        super().forget()

    def on_resize(self) -> None:
        self.on_line_list_moved()

    def on_line_list_moved(self) -> None:
        title, *lines = bits_lines(self.main.current, self.size.width)
        self.bits_title.show(title)
        self.bits.show(*lines, *[[]] * (BITS_HEIGHT - 1 - len(lines)))

    def on_line_list_chosen(self) -> None:
        rows = self.main.rows
        if rows and rows.toggle(self.main.cursor):
            self.main.reset(len(rows))
        elif jump := self.here():
            self.post_message(jump)

    def action_change(self, direction: int, by_run: bool = False) -> None:
        row = self.main.rows.next_change(self.main.cursor, direction, by_run) if self.main.rows else None
        if row is None:
            self.app.say(f"No change {'follows' if direction > 0 else 'comes before'}")
        else:
            self.main.move(row)

    def action_collapse(self) -> None:
        if rows := self.main.rows:
            anchor = rows.anchor_of(self.main.cursor)
            self.app.say("Equal stretches are open" if rows.toggle_all() else "Equal stretches are collapsed")
            self.main.reset(len(rows), rows.row_of(anchor))

    def action_summary(self) -> None:
        if self.main.rows is None:
            return
        blocks, rows = list(self.main.rows.diff.counts_by_block().items()), RowList()
        most = max([1, *(counts.total() for _, counts in blocks)])

        def line(row: int) -> Line:
            block, counts = blocks[row]
            numbers = [cell(f"{counts[change]:,}" if counts[change] else "", 8, change, True) for change in _SIGNS]
            scale = min(1, (rows.room - 50) / most)
            return [
                cell(clip_left(block, 20), 20, "name"),
                *numbers,
                *((sign * -int(-counts[change] * scale // 1), change) for change, sign in _SIGNS.items()),
            ]

        heading = [cell("block", 20), *(cell(change, 8, right=True) for change in _SIGNS)]
        rows.empty = "No differences."
        self.app.push_screen(
            ListDialog(
                "Changes by block: enter keeps only one",
                rows,
                lambda: rows.show(lambda: heading, len(blocks), line),
                lambda row: self.set_filter(blocks[row][0]),
            )
        )

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if action == "moved":
            return bool(self.main.rows and self.main.rows.diff.a.chip != self.main.rows.diff.b.chip)
        return super().check_action(action, parameters)

    def action_moved(self) -> None:
        assert self.main.rows is not None
        diff, rows = self.main.rows.diff, RowList()
        moved = sorted(diff.moved, key=lambda field: (not field.written, field.change != "moved"))

        def line(row: int) -> Line:
            field = moved[row]
            places = ((field.addr_a, field.bits_a), (field.addr_b, field.bits_b))
            return [
                cell(field.change, 8, {"appeared": "added", "went": "removed"}.get(field.change, "changed")),
                cell(field.name, 28, "name" if field.written else "dim"),
                *(cell("—" if addr is None else f"{addr:#x}[{bits}]", 15) for addr, bits in places),
                ("" if field.written else "unused here", "absent"),
            ]

        heading = [cell("", 8), cell("field", 28), cell(f"on {diff.a.chip}", 15), cell(f"on {diff.b.chip}", 15)]
        rows.empty = "Every field that these runs use is in the same place on both."
        self.app.push_screen(ListDialog("Layout changes", rows, lambda: rows.show(lambda: heading, len(moved), line)))
