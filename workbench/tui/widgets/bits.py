"""The bit diagram: a word's bits over the names of its fields."""

from dataclasses import dataclass
from typing import ClassVar

from textual import events
from textual.message import Message

from decoders.words import BitRange, Word, bit_runs, short_name
from register_db.model.definitions import bits_text
from workbench.tui.base.keys import Keys, key
from workbench.tui.base.theme import Line, lay_on
from workbench.tui.widgets.canvas import Canvas

__all__ = ["BitDiagram", "BitGrid", "hex_digits"]


def hex_digits(word: Word, lit: int, role: str = "lit", digits: int | None = None) -> Line:
    """A word in hex, with the digits that hold lit or unknown bits marked."""
    return [
        (f"{word.value >> at & 15:x}", role if lit >> at & 15 else "unknown" if word.unknown >> at & 15 else "")
        for at in range(4 * (digits or word.bits // 4) - 4, -1, -4)
    ]


class BitGrid:
    """Where each bit of a word stands in a line of a given width."""

    def __init__(self, bits: int, width: int) -> None:
        self.bits = bits
        self._step = max(1, min(4, (width - bits // 4) // bits))
        self._group = 4 if self._step * bits + bits // 4 <= width else 8

    def column(self, bit: int) -> int:
        """The first cell of a bit."""
        before = self.bits - 1 - bit
        return before * self._step + before // self._group

    def bit_at(self, column: int) -> int:
        """The bit at or nearest to a cell."""
        return next((bit for bit in range(self.bits) if self.column(bit) <= column), self.bits - 1)

    def _placed(self, pieces: list[tuple[int, str, str]]) -> Line:
        line, at = [], 0
        for column, text, role in sorted(pieces):
            if column >= at:
                line += [(" " * (column - at), ""), (text, role)]
                at = column + len(text)
        return line

    def ruler(self) -> Line:
        """The bits' numbers."""
        marked = [bit for bit in range(self.bits) if self._step > 2 or bit % self._group == self._group - 1 or not bit]
        return self._placed([(self.column(bit), f"{bit:>{self._step - 1}}", "dim") for bit in marked])

    def values(self, word: Word, lit: int, role: str = "lit", cursor: int | None = None) -> Line:
        """The bits."""
        pieces = []
        for bit in range(self.bits):
            value = word.value >> bit & 1
            own = "unknown" if word.unknown >> bit & 1 else "bold" if value else "dim"
            own = "found" if bit == cursor else role if lit >> bit & 1 else own
            pieces.append((self.column(bit), f"{value:>{self._step - 1}}".ljust(self._step), own))
        return self._placed(pieces)

    def names(self, word: Word, lit: int) -> Line:
        """A bracket under each field, and question marks under set bits that have none."""
        pieces = [
            (self.column(bit), f"{'?':>{self._step - 1}}", "unknown")
            for bit in range(self.bits)
            if word.unknown >> bit & 1
        ]
        for field in word.fields:
            lsb, width = next(bit_runs(field.mask))
            start = self.column(min(self.bits, lsb + width) - 1)
            size = self.column(lsb) + max(1, self._step - 1) - start
            name = short_name(field.placed)
            if len(name) > size - 2:
                last = name.rpartition("_")[2]
                name = last if 3 < len(last) <= size - 2 else name[: size - 3] + "…" if size > 5 else ""
            text = "└" + name.center(size - 2, "─") + "┘" if width > 1 else "╵".rjust(size)
            pieces.append((start, text, "key" if field.mask & lit else "dim"))
        return self._placed(pieces)


class BitDiagram(Canvas, can_focus=True):
    """Shows a word, and lets the user choose bits of it with the keys or the mouse."""

    DEFAULT_CSS = "BitDiagram { height: 4; }"
    BINDINGS: ClassVar[Keys] = [
        key("h,left", "step(1)", "Choose the next higher bit", "bit", "←→"),
        key("l,right", "step(-1)", "Choose the next lower bit"),
        key("H,shift+left", "step(1, True)", "Extend the choice to the left", "extend", "⇧←→"),
        key("L,shift+right", "step(-1, True)", "Extend the choice to the right"),
    ]

    @dataclass
    class Picked(Message):
        """The user chose a bit, or a range of them."""

        bit: int
        is_range: bool

    def __init__(self) -> None:
        super().__init__()
        self.word: Word | None = None
        self.lit = 0
        self._why_empty = ""
        self._cursor = self._anchor = 0

    def show(self, word: Word | None, lit: int, why_empty: str = "") -> None:
        """Show a word with some bits lit."""
        self.word, self.lit, self._why_empty = word, lit, why_empty
        if not lit >> self._cursor & 1:
            self._cursor = max(0, (lit & -lit).bit_length() - 1)
        self._anchor = self._cursor
        self.refresh()

    @property
    def chosen(self) -> BitRange | None:
        """The lit bits, if they are in a word that can have names."""
        if not self.word or not self.word.space or not self.lit:
            return None
        return BitRange(self.word.space, self.word.addr, *next(bit_runs(self.lit)))

    def paint(self, width: int, height: int) -> list[Line]:
        word, title = self.word, [(" Bits", "")]
        lines: list[Line] = [[], [(self._why_empty, "absent")]]
        if word:
            title += [
                (f"  {word.space}+{word.addr:#x} = 0x" if word.space else "  0x", ""),
                *hex_digits(word, self.lit),
            ]
            grid, cursor = BitGrid(word.bits, width - 2), self._cursor if self.has_focus else None
            lines = [grid.ruler(), grid.values(word, self.lit, cursor=cursor), grid.names(word, self.lit)]
        if word and self.lit:
            lsb, size = next(bit_runs(self.lit))
            raw = (word.value & self.lit) >> lsb
            title.append((f"   [{bits_text(lsb, size)}] = {raw}" + (f" = {raw:#x}" if raw > 9 else ""), ""))
        heading = lay_on(title, width, "focused" if self.has_focus else "heading")
        return [heading, *([(" ", ""), *line] for line in lines)]

    def _pick(self, bit: int, extend: bool) -> None:
        if self.word is None:
            return
        self._cursor = max(0, min(bit, self.word.bits - 1))
        self._anchor = self._anchor if extend else self._cursor
        low, high = sorted((self._anchor, self._cursor))
        self.lit = (2 << high) - (1 << low)
        self.refresh()
        self.post_message(self.Picked(self._cursor, extend))

    def action_step(self, direction: int, extend: bool = False) -> None:
        self._pick(self._cursor + direction, extend)

    def on_mouse_down(self, event: events.MouseDown) -> None:
        if self.word and event.y:
            self._pick(BitGrid(self.word.bits, self.size.width - 2).bit_at(event.x - 1), event.shift)

    def on_mouse_move(self, event: events.MouseMove) -> None:
        if self.word and event.button == 1:
            bit = BitGrid(self.word.bits, self.size.width - 2).bit_at(event.x - 1)
            if bit != self._cursor:
                self._pick(bit, True)
