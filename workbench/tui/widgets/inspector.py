"""The panes under a list: a tree of fields, the raw words, what a field means, and its bits. They light each other."""

from dataclasses import dataclass
from typing import ClassVar

from textual.app import ComposeResult
from textual.containers import Container
from textual.message import Message

from decoders.words import Word
from register_db import Database, Placed
from register_db.model.definitions import HEADER
from workbench.core.text import count_of
from workbench.tui.base.guard import Guarded
from workbench.tui.base.keys import Keys, key
from workbench.tui.base.theme import STATUS_MARKS, Line, cell, without_device
from workbench.tui.models.arrays import fold_arrays
from workbench.tui.models.inspected import Entry, Inspected, Margin
from workbench.tui.models.requests import Promote
from workbench.tui.widgets.bits import BitDiagram, hex_digits
from workbench.tui.widgets.lists import LineList, Notes

__all__ = ["Inspector", "about_field", "status_mark"]

_ROWS_FOR_ALL_PANES = 13
_LAST_DIGIT = 22
"""The column of a word's lowest hex digit."""


def status_mark(status: str | None) -> tuple[str, str]:
    """The sign of how sure a name is."""
    return STATUS_MARKS.get(status or "", "?" if status == "unknown" else " ") + " ", status or ""


def about_field(db: Database, placed: Placed) -> tuple[Line, list[Line]]:
    """A field's name and status, then its description, reading and sources."""
    field, place = placed.field, placed.place
    title = [(placed.name + "  ", ""), status_mark(place.status), (place.status, place.status)]
    reading = [place.type, field.unit, place.scale != 1 and f"times {place.scale}", place.bias and f"bias {place.bias}"]
    facts = {
        "sources": ", ".join(place.sources),
        "basis": ", ".join(
            [*place.basis, *(["model-labelled"] if (place.labelled_by or field.labelled_by) == "model" else [])]
        ),
        "note": place.note,
        "type": ", ".join(str(word) for word in reading if word),
        "values": ", ".join(f"{name}={number}" for name, number in place.values.items()),
        "default": "" if place.default is None else f"{place.default}, assumed where it is absent",
        "place": f"{field.space}+{placed.addr:#x}[{place.bits}] on {db.chips.describe(place.chips)}",
        "credit": "; ".join(db.sources[name].title for name in place.sources if name in db.sources),
    }
    return title, [
        *[[(field.description, "")]] * bool(field.description),
        *([cell(name, 7, "dim"), (text, "")] for name, text in facts.items() if text),
    ]


class FieldTree(LineList):
    """Blocks that open and close, and their fields."""

    has_neighbour = True
    BINDINGS: ClassVar[Keys] = [
        key("Z", "sparse", "Hide or show the fields that are zero or absent", "zeros"),
        key("minus", "close_all", "Close or open all blocks"),
    ]

    def __init__(self) -> None:
        super().__init__()
        self.inspected = Inspected()
        self.rows: list[Entry | str] = []
        self._blocks: dict[str, list[Entry]] = {}
        self._shut: set[str] = set()
        self._sparse = False
        self._folds: dict[str, str] = {}
        """The rows that stand for equal elements of an array, with their names."""
        self._unfolded: set[str] = set()

    @property
    def entry(self) -> Entry | None:
        """The entry under the cursor."""
        row = self.rows[self.cursor] if self.rows else None
        return row if isinstance(row, Entry) else None

    def show(self, inspected: Inspected) -> None:
        """Take another task or event. If it is of the same sort, the cursor stays on the same field or bits."""
        was, before = self.rows[self.cursor] if self.rows else None, self.inspected
        if inspected.evidence == before.evidence and isinstance(was, Entry) and was.mask:
            was = next((entry for entry in inspected.entries if entry.word == was.word and entry.mask & was.mask), was)
        elif [entry.name for entry in inspected.entries[:1]] != [entry.name for entry in before.entries[:1]]:
            was = None
        self.inspected, self._blocks = inspected, {}
        for entry in inspected.entries:
            self._blocks.setdefault(entry.block, []).append(entry)
        self._arrange(was)

    def _arrange(self, wanted: Entry | str | None) -> None:
        self.rows, self._folds = [], {}
        for block, entries in self._blocks.items():
            shown = [entry for entry in entries if not (self._sparse and entry.is_zero) or entry is wanted]
            shown = self._folded(shown, wanted)
            self.rows += [block, *([] if block in self._shut else shown)] if block else shown
        names = [row if isinstance(row, str) else (row.block, row.name) for row in self.rows]
        choices = [(wanted.block, wanted.name), wanted.block] if isinstance(wanted, Entry) else [wanted]
        row = next((names.index(choice) for choice in choices if choice in names), None)
        if row is None:
            self.top = 0
            row = int(bool(self.rows) and isinstance(self.rows[0], str))
            self.cursor = row
        self.reset(len(self.rows), row)

    def _folded(self, entries: list[Entry], wanted: Entry | str | None) -> list[Entry]:
        """An array stays open while the user wants one of its later elements."""
        kept = []
        for name, (first, *rest) in fold_arrays(entries, lambda entry: entry.name, lambda entry: entry.value):
            is_wanted = isinstance(wanted, Entry) and any(entry.name == wanted.name for entry in rest)
            if rest and not is_wanted and first.name not in self._unfolded:
                self._folds[first.name], rest = name, []
            kept += [first, *rest]
        return kept

    def reveal(self, entry: Entry) -> None:
        """Put the cursor on an entry without telling anyone, opening its block if need be."""
        if entry not in self.rows:
            self._shut.discard(entry.block)
            with self.prevent(LineList.Moved):
                self._arrange(entry)
        self.move(self.rows.index(entry), quietly=True)

    def heading(self) -> Line:
        block = f": {self.entry.block}" if self.entry and self.entry.block else ""
        return [(self.inspected.title + block, ""), ("  without zero and absent fields" if self._sparse else "", "")]

    def line(self, row: int) -> Line:
        entry = self.rows[row]
        if isinstance(entry, str):
            unknown = sum(one.status == "unknown" and not one.is_zero for one in self._blocks[entry])
            note = f"  ? {count_of(unknown, 'unknown run')}" if unknown else ""
            return [("▸ " if entry in self._shut else "▾ ", "dim"), (entry, "bold"), (note, "warning")]
        is_unknown = entry.status == "unknown"
        stands_out = is_unknown and not entry.is_zero
        wide = self.room >= 72
        names = min(26, self.room * 2 // 5 + 2)
        role = "unknown" if stands_out else "dim" if entry.is_zero or not entry.status else "name"
        value_role = "absent" if entry.is_absent else "unknown" if stands_out else "dim" if entry.is_zero else "bold"
        label = self._folds.get(entry.name, entry.name)
        label = label.partition(".")[2] if (entry.mask and entry.placed) or entry.is_absent else label
        name = cell(
            label,
            max(names, min(len(label), self.room - 16)) if is_unknown or entry.name in self._folds else names,
            role,
        )
        if not entry.status:
            return [("    ", ""), name, (entry.value, "")]
        value = f"— {entry.value}" if entry.is_absent else entry.value
        mark = ("? ", role) if is_unknown else status_mark(entry.status)
        values = max(len(value), min(22, self.room - names - 21 - 11 * wide))
        line = [
            ("  ", ""),
            mark,
            name,
            cell(value, values, value_role),
            cell(entry.where, 15, "dim"),
        ]
        return [*line, (entry.status, entry.status)] if wide and not is_unknown else line

    def action_choose(self) -> None:
        if self.rows:
            row = self.rows[self.cursor]
            if isinstance(row, Entry) and (row.name in self._folds or row.name in self._unfolded):
                self._unfolded ^= {row.name}
                self._arrange(row)
                return
            block = row if isinstance(row, str) else row.block
            self._shut ^= {block}
            self._arrange(block or row)

    def action_sparse(self) -> None:
        self._sparse = not self._sparse
        entry = self.entry
        self._arrange(entry.block if entry and entry.is_zero else entry)

    def action_close_all(self) -> None:
        self._shut = set() if self._shut >= self._blocks.keys() else set(self._blocks)
        self._arrange(self.entry)


class WordList(LineList):
    """The words as they lie in memory."""

    has_neighbour = True

    @dataclass
    class DigitClicked(Message):
        """A click on the hex digit that holds some bits of the word under the cursor."""

        mask: int

    def __init__(self) -> None:
        super().__init__()
        self.words: list[Word] = []
        self.margins: list[Margin] = []
        self.lit: tuple[int | None, int] = None, 0

    def heading(self) -> Line:
        return [("at   address   word", "")]

    def line(self, row: int) -> Line:
        word, (offset, note) = self.words[row], self.margins[row]
        address = (f"h+{word.addr:#x}" if word.space == HEADER else f"{word.addr:#x}") if word.space else note
        digits = hex_digits(word, self.lit[1] if row == self.lit[0] else 0)
        role = "dim" if note == "record" or not word.value else ""
        marks = "?" * bool(word.unknown) + "x" * ("overwritten" in note)
        return [
            cell(f"{offset:04x}", 4, "dim"),
            cell(address, 9, "name" if word.space else "absent") if word.bits <= 32 else ("  ", ""),
            *((digit, own or role) for digit, own in digits),
            (marks, "unknown"),
        ]

    def clicked(self, column: int) -> None:
        bits = self.words[self.cursor].bits
        if 0 <= _LAST_DIGIT - column < bits // 4:
            self.post_message(self.DigitClicked(15 << 4 * (_LAST_DIGIT - column)))


class Inspector(Guarded, Container):
    """One task or event in detail."""

    SCOPED_CSS = False
    DEFAULT_CSS = """
    Inspector { layout: grid; grid-size: 2; grid-columns: 1fr 27; grid-rows: 1fr 4 4; }
    Inspector > LineList { height: 100%; }
    Inspector > BitDiagram, Inspector > Notes { column-span: 2; }
    .-wide Inspector { grid-size: 3; grid-columns: 3fr 27 2fr; grid-rows: 1fr 4; }
    .-wide Inspector > BitDiagram { column-span: 3; }
    .-wide Inspector > Notes, Inspector.-no-words > Notes { column-span: 1; }
    Inspector.-no-words, .-wide Inspector.-no-words { grid-size: 2; grid-columns: 1fr 1fr; grid-rows: 1fr 4; }
    .-wide Inspector.-no-words > BitDiagram { column-span: 2; }
    Inspector.-no-words > WordList { display: none; }
    """

    def __init__(self) -> None:
        super().__init__(classes="-no-words")
        self.fields, self.words, self.about, self.bits = FieldTree(), WordList(), Notes(), BitDiagram()
        self._db: Database | None = None

    def compose(self) -> ComposeResult:
        yield from (self.fields, self.words, self.about, self.bits)

    def show(self, db: Database, inspected: Inspected) -> None:
        """Take another task or event."""
        self._db = db
        self.words.words, self.words.margins = list(inspected.words), list(inspected.margins)
        self.on_resize()
        with self.prevent(LineList.Moved):
            self.words.reset(len(inspected.words))
            self.fields.show(inspected)
        self._light(self.fields.entry)

    def on_resize(self) -> None:
        is_cramped = 0 < self.size.height < _ROWS_FOR_ALL_PANES and not self.screen.has_class("-wide")
        self.set_class(len(self.words.words) <= 1 or is_cramped, "-no-words")

    def select(self, space: str, addr: int, mask: int) -> None:
        """Choose whatever holds some bits of an address."""
        words = self.words.words
        if found := [row for row, word in enumerate(words) if (word.space, word.addr) == (space, addr)]:
            self._choose_bits(found[-1], mask)

    def promotion(self, run: int) -> Promote | None:
        """The request to name the lit bits, if there are any."""
        word, bits = self.bits.word, self.bits.chosen
        return Promote(run, word, bits, self.fields.inspected.evidence) if word and bits else None

    def next_unknown(self) -> bool:
        """Choose the next run of unknown bits that are set, going round the end; tell whether there is one."""
        entries, current = list(self.fields.inspected.entries), self.fields.entry
        start = entries.index(current) + 1 if current else 0
        for entry in entries[start:] + entries[:start]:
            if entry.status == "unknown" and not entry.is_zero:
                self.fields.reveal(entry)
                self.fields.focus()
                self._light(entry)
                return True
        return False

    def _choose_bits(self, row: int, mask: int) -> None:
        entries = [entry for entry in self.fields.inspected.entries if entry.word == row and entry.mask & mask]
        if entry := next(iter(entries), None):
            self.fields.reveal(entry)
        self._light(entry or Entry("", "", "", word=row, mask=mask))

    def _light(self, entry: Entry | None, keep_bits: bool = False) -> None:
        row, mask = (entry.word, entry.mask) if entry else (None, 0)
        if keep_bits:
            mask = self.bits.lit
        elif entry and entry.is_absent:
            self.bits.show(None, 0, "This task doesn't write the register, which is not the same as writing zero.")
        else:
            only = self.words.words[0] if len(self.words.words) == 1 else None
            self.bits.show(only if row is None else self.words.words[row], mask)
        self.words.lit = row, mask
        self.words.redraw()
        if row is not None:
            self.words.move(row, quietly=True)
        self.about.show(*self._describe(entry))

    def _describe(self, entry: Entry | None) -> tuple[Line, list[Line]]:
        if entry and entry.placed and self._db:
            return about_field(self._db, entry.placed)
        if bits := self.bits.chosen:
            advice = (
                "The database has no name for these bits. Press p to give them one, or choose others in the diagram."
            )
            return [(f"{without_device(str(bits), bits.space)}  ", ""), ("? unknown", "unknown")], [[(advice, "dim")]]
        row = self.fields.rows[self.fields.cursor] if self.fields.rows else None
        if entry is None and isinstance(row, str) and self._db and row in self._db.blocks:
            return [(row, "")], [[(self._db.blocks[row].description, "")]]
        return [(self.fields.inspected.title, "")], [[(self.fields.inspected.text, "")]]

    def on_line_list_moved(self, message: LineList.Moved) -> None:
        message.stop()
        if message.source is self.fields:
            self._light(self.fields.entry)
        elif message.source is self.words and self.words.words:
            self._choose_bits(self.words.cursor, (1 << self.words.words[self.words.cursor].bits) - 1)

    def on_word_list_digit_clicked(self, message: WordList.DigitClicked) -> None:
        self._choose_bits(self.words.cursor, message.mask)

    def on_line_list_chosen(self, message: LineList.Chosen) -> None:
        message.stop()

    def on_bit_diagram_picked(self, message: BitDiagram.Picked) -> None:
        row = self.words.lit[0] or 0
        entries = [entry for entry in self.fields.inspected.entries if entry.word == row]
        entry = next((entry for entry in entries if entry.mask >> message.bit & 1), None)
        if entry:
            self.fields.reveal(entry)
            if not message.is_range and entry.placed:
                self.bits.lit = entry.mask
        self._light(entry or Entry("", "", "", word=row), keep_bits=True)
