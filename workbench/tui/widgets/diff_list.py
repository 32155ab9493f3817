"""Drawing a diff: two runs side by side, and the bits of the row under the cursor."""

from collections.abc import Sequence

from workbench.tui.base.theme import Line, cell, clip, clip_left, length, tint
from workbench.tui.models.diff_rows import DiffRows
from workbench.tui.models.diff_sides import DiffRow, Side
from workbench.tui.widgets.bits import BitGrid, hex_digits
from workbench.tui.widgets.inspector import status_mark
from workbench.tui.widgets.lists import LineList

__all__ = ["BITS_HEIGHT", "DiffList", "bits_lines", "differing_bits"]

BITS_HEIGHT = 6
_HOT = ("was", "now")


def differing_bits(row: DiffRow) -> tuple[int, int]:
    """The bits to mark in each side's word. Across generations they lie at each side's own place."""
    a, b = row.a, row.b
    if not (a and b and a.word and b.word):
        return (a.mask if a else 0), (b.mask if b else 0)
    if not a.mask or not b.mask:
        return (a.word.value ^ b.word.value,) * 2
    low_a, low_b = ((mask & -mask).bit_length() - 1 for mask in (a.mask, b.mask))
    differs = (a.word.value & a.mask) >> low_a ^ (b.word.value & b.mask) >> low_b
    return differs << low_a & a.mask, differs << low_b & b.mask


def _field_half(side: Side, width: int, hot: str, moved: bool) -> Line:
    value = (side.value, hot) if side.value else ("— absent", "absent")
    places = 15 if width >= 52 else 0  # the pane below has them too
    names = min(width - 3 - places, 42) - len(value[0])
    name = side.name.partition(".")[2] if len(side.name) > names and side.placed else side.name
    mark = status_mark(side.placed.place.status if side.placed else "unknown" if side.word else None)
    line = [mark, cell(name, max(names, 8), "name" if side.placed else "unknown" if side.word else ""), value]
    return [*line, (f" {side.detail}" * bool(places), "warning" if moved else "dim")]


def _event_half(side: Side, other: Side | None, width: int, hot: str, digits: int) -> Line:
    line = [cell(side.number, digits, "dim", True)] if width >= 48 else []
    if side.word:
        values = max(10, len(side.value))
        names = min(24, width - length(line) - 5 - values)
        line += [cell(side.verb, 3, side.role), cell(side.name, names, "name" if side.placed else "")]
        value: Line = [(side.value, "")]
        if hot and other and other.word:
            shown = max(1, -(-max(side.word.value, other.word.value).bit_length() // 4))
            value = [
                ("0x", ""),
                *hex_digits(side.word._replace(space=""), side.word.value ^ other.word.value, hot, shown),
            ]
        line += [(" " * (values - length(value)), ""), *value]
    else:
        line += [
            (f"{side.verb} {side.name} ", side.role),
            (side.value, hot if other and other.value != side.value else ""),
        ]
    theirs = other.detail.split() if other and hot else None
    words = [(word, hot if theirs and "=" in word and word not in theirs else "dim") for word in side.detail.split()]
    words.sort(key=lambda word: word[1] == "dim")
    return [*line, *(span for word in words if length(line) + 4 < width for span in ((" ", ""), word))]


class DiffList(LineList):
    """Both runs in one list, so that they scroll together."""

    def __init__(self) -> None:
        super().__init__()
        self.rows: DiffRows | None = None
        self.names: Sequence[tuple[str, str]] = [("", "")] * 2
        """Each run's name and chip."""
        self.side = 0

    @property
    def current(self) -> DiffRow | None:
        """The row under the cursor."""
        return self.rows[self.cursor] if self.rows and self.count else None

    @property
    def half(self) -> int:
        """The cells that each side has."""
        return (self.room - 5) // 2

    @property
    def position(self) -> str:
        row = self.current
        sides = zip("AB", (row.a, row.b), strict=True) if row else ()
        where = [
            f"{letter} {'task ' if side.kind == 'task' else '#'}{side.number}"
            for letter, side in sides
            if side and side.kind
        ]
        return "  ".join([*where, super().position])

    def heading(self) -> Line:
        a, b = (
            clip([(f"{letter} {clip_left(name, self.half - 4 - len(chip))}  {chip}", "")], self.half)
            for letter, (name, chip) in zip("AB", self.names, strict=True)
        )
        return [("  ", ""), *a, (" │ ", "rule"), *b]

    def _half(self, row: DiffRow, number: int, width: int) -> Line:
        side, other = (row.a, row.b) if number == 0 else (row.b, row.a)
        if side is None or self.rows is None:
            return [("╱" * width, "rule")] if row.state in ("added", "removed", "aside") else []
        hot = _HOT[number] if row.state in ("changed", "added", "removed") else ""
        if side.is_field:
            return _field_half(side, width, hot, bool(other and other.detail != side.detail))
        if not side.kind:
            line = [(f"{side.name} ", "name"), (side.value, hot)]
        elif side.kind == "task":
            line = [
                (f"{side.name} ", "bold"),
                (side.detail if self.half >= 56 else " ".join(side.detail.replace(" -> ", "→").split()), ""),
            ]
        else:
            digits = len(str(max(len(run.capture) for run in (self.rows.diff.a, self.rows.diff.b))))
            line = _event_half(side, other, width, hot if other else "", digits)
        return line if other or row.state == "aside" else tint(line, row.state)

    def line(self, number: int) -> Line:
        assert self.rows is not None
        row = self.rows[number]
        if row.state == "title":
            return [(f"{row.label} ", "bold"), ("─" * (self.room - len(row.label) - 1), "rule")]
        if not row.a and not row.b:
            return [
                (f"{row.mark} ", "key"),
                (f"{row.label} ", "absent"),
                ("┄" * (self.room - len(row.label) - 3), "rule"),
            ]
        label = ("probable noise" if self.half >= 56 else "noise?") if row.is_probable_noise else row.label
        note = [(f" {label}", "absent")] if label else []
        left, right = (
            clip(self._half(row, side, width), width)
            for side, width in enumerate((self.half, self.half - length(note)))
        )
        mark = row.state if row.state in ("changed", "added", "removed") else "unknown" if row.mark == "?" else "dim"
        return [(f"{row.mark} ", f"{mark} bold"), *left, (" │ ", "rule"), *right, *note]

    def clicked(self, column: int) -> None:
        self.side = int(column > self.half + 3)


def bits_lines(row: DiffRow | None, width: int) -> list[Line]:
    """A heading, then each side's word with the differing bits marked."""
    sides = [row.a, row.b] if row else []
    side = next((side for side in sides if side), None)
    if row is None or side is None:
        return [[(" Press enter to open or close this stretch", "")] if row and row.mark else []]
    placed = next((each.placed for each in sides if each and each.placed), None)
    title: Line = [(f" {side.verb} {side.name}".replace("  ", " ") + "  ", "text bar bold")]
    title += [("probable noise  ", "absent")] * row.is_probable_noise
    if places := dict.fromkeys(each.detail for each in sides if each and each.is_field and each.detail):
        title.append((" → ".join(places) + "  ", "warning" if len(places) > 1 else ""))
    if placed:
        status = placed.place.status
        title += [status_mark(status), (f"{status}  ", status), (placed.field.description, "")]
    elif side.word:
        title.append(("? no name yet: p gives it one", "warning"))
    words = [each.word for each in sides if each and each.word]
    if not words:
        halves = (
            [(f" {letter} ", "key"), (f"{each.value}  {each.detail}".strip(), "")]
            for letter, each in zip("AB", sides, strict=True)
            if each
        )
        return [title, *halves]
    grid = BitGrid(max(word.bits for word in words), width - 5 - 15 * (width >= 110))
    lines = [title, [("   ", ""), *grid.ruler()]]
    for letter, hot, each, lit in zip("AB", _HOT, sides, differing_bits(row), strict=True):
        if each and each.word:
            word = each.word
            where = [(f"  {word.space}+{word.addr:#x}", "dim")] if word.space and width >= 110 else []
            lines.append([(f" {letter} ", "key"), *grid.values(word, lit, hot), *where])
            lines.append([("   ", ""), *grid.names(word, each.mask or lit)])
        else:
            lines += [[(f" {letter} ", "key"), ("absent: this run doesn't have it", "absent")], []]
    return lines
