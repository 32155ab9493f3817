"""The bits that have no name, over all open runs, the most telling first."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from textual.app import ComposeResult

from captures.arrays import to_arrow
from captures.atomic import atomic_output
from captures.progress import Progress
from decoders.words import BitRange, Word, decode_word
from register_db.model.definitions import DESCRIPTOR_SPACES
from workbench.analysis.unknowns.ranking import Ranking, UnknownBits, rank_bits
from workbench.core.text import count_of
from workbench.export import write_csv, write_jsonl
from workbench.tui.base.theme import Line, cell, shorten_device
from workbench.tui.models.event_rows import EventRows
from workbench.tui.models.inspected import access_word, inspect_message
from workbench.tui.models.opened import Opened
from workbench.tui.models.requests import Jump, Promote
from workbench.tui.views.view import View, complete_names
from workbench.tui.widgets.bits import BitDiagram
from workbench.tui.widgets.lists import Notes, RowList
from workbench.where import TableFilter

__all__ = ["UnknownsView"]


def _range(bits: UnknownBits) -> BitRange:
    return BitRange(bits.space, bits.addr, bits.lsb, bits.width)


def _kind(bits: UnknownBits) -> str:
    return "task" if bits.space in DESCRIPTOR_SPACES else "event"


class UnknownsView(View):
    """The ranking, and for the row under the cursor its values and the first word that sets it."""

    DEFAULT_CSS = """
    UnknownsView > RowList { height: 1fr; }
    UnknownsView > Notes { height: 5; }
    """
    title = "Unknowns"
    spans_runs = True
    filter_hint = "varies > 0 and width < 8"
    formats = (".csv", ".jsonl", ".txt")
    main: RowList

    def __init__(self, opened: Opened, number: int) -> None:
        super().__init__(opened, number)
        self.main, self.about, self.bits = RowList(), Notes(), BitDiagram()
        self._ranking = Ranking([], [])
        self._rows: list[int] = []
        self._events: dict[int, EventRows] = {}

    def compose(self) -> ComposeResult:
        yield from (self.main, self.about, self.bits)

    @property
    def current(self) -> UnknownBits | None:
        """The row under the cursor."""
        return self._ranking.rows[self._rows[self.main.cursor]] if self.main.count else None

    def load(self) -> None:
        runs = self.opened.runs

        def done(ranking: Ranking) -> None:
            self._ranking, self._events = ranking, {number: EventRows(run) for number, run in enumerate(runs)}
            self.refilter()
            if ranking.notices:
                self.app.say("; ".join(ranking.notices))

        self.main.empty = "Ranking…"
        self.app.start(
            self,
            "Ranking unknown bits",
            lambda tell: rank_bits(runs, progress=tell),
            done,
            self.show_fault,
            self.show_cancelled,
        )

    def apply_filter(self, text: str) -> None:
        table = self._ranking.table()
        self._rows = np.flatnonzero(TableFilter(text, table).mask(table)).tolist() if text else list(range(len(table)))
        self.main.empty = "No row matches the filter." if text else "Every bit that is set has a name."
        self.main.show(self._heading, len(self._rows), self._line)

    def complete(self, text: str) -> tuple[int, Sequence[str]]:
        return complete_names(text, self._ranking.table().column_names)

    def _columns(self, texts: Sequence[str], roles: Sequence[str]) -> Line:
        wide = self.main.room >= 110
        widths = (30 if wide else 26, 7 * wide, 20 * wide, 7, 6, 34 if wide else 17)
        line = [
            cell(text, width, role, at in (3, 4))
            for at, (text, width, role) in enumerate(zip(texts, widths, roles, strict=False))
            if width
        ]
        return [*line, (texts[-1], roles[-1])]

    def _heading(self) -> Line:
        return self._columns(("bits", "chip", "in", "set in", "varies", "values (count)", "moves with"), [""] * 7)

    def _line(self, row: int) -> Line:
        bits = self._ranking.rows[self._rows[row]]
        varies = f"{max(bits.varies, 0.01):.0%}" if bits.varies else "never"
        texts = (
            "? " + shorten_device(str(_range(bits)), 28 if self.main.room >= 110 else 24),
            bits.chip,
            bits.register,
            f"{bits.nonzero:,}",
            varies,
            bits.values_text,
            ", ".join(bits.moves_with),
        )
        return self._columns(texts, ("unknown", "dim", "dim", "", "bold" if bits.varies else "dim", "", "name"))

    def _word(self, bits: UnknownBits) -> Word | None:
        run = self._events[bits.run].run
        if _kind(bits) == "task":
            value = int(run.task_set.column(bits.space, bits.addr)[0][bits.first])
            return decode_word(run.db.layout(bits.space, run.chip), bits.addr, value)
        if bits.space in run.db.structures:
            messages = run.message_set
            words = (word for row in messages.rows_at(bits.first) for word in inspect_message(messages, row).words)
            return next((word for word in words if word.addr == bits.addr), None)
        shown = self._events[bits.run][bits.first]
        return access_word(shown.target, shown.event["value"] or 0, shown.event["width"]) if shown.target else None

    def on_line_list_moved(self) -> None:
        if (bits := self.current) is None:
            self.about.show([], [])
            self.bits.show(None, 0)
            return
        holder = "message" if bits.space in self._events[bits.run].run.db.structures else "access"
        words = count_of(bits.seen, "task" if _kind(bits) == "task" else holder)
        first = f"{_kind(bits)} {bits.first:,} of {self.opened.names[bits.run]}"
        facts = {
            "set in": f"{bits.nonzero:,} of {words}; first in {first}",
            "values": bits.values_text,
            "moves with": ", ".join(bits.moves_with) or "no named field, as far as these runs show",
        }
        title = [(f"{_range(bits)}  in {bits.register}, chip {bits.chip}", "")]
        self.about.show(title, [[cell(name, 10, "dim"), (text, "")] for name, text in facts.items()])
        self.bits.show(self._word(bits), _range(bits).mask)

    def here(self) -> Jump | None:
        bits = self.current
        return bits and Jump(bits.run, _kind(bits), bits.first, _range(bits))

    def promotion(self) -> Promote | None:
        bits, word, chosen = self.current, self.bits.word, self.bits.chosen
        return Promote(bits.run, word, chosen, (_kind(bits), bits.first)) if bits and word and chosen else None

    def export(self, path: Path, progress: Progress) -> None:
        if path.suffix.lower() == ".txt":
            super().export(path, progress)
            return
        table = self._ranking.table().take(to_arrow(np.array(self._rows, np.int64)))
        with atomic_output(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
            (write_csv if path.suffix.lower() == ".csv" else write_jsonl)(table.to_reader(), file)

    def on_line_list_chosen(self) -> None:
        if jump := self.here():
            self.post_message(jump)
