"""The dialog that gives bits a name."""

import os
from collections.abc import Callable
from typing import ClassVar

from textual.app import ComposeResult
from textual.containers import Horizontal
from textual.widget import Widget
from textual.widgets import Input, Label, Select

from captures.progress import Progress
from register_db import DatabaseError, Evidence, Field, Place, Placed, RejectedError
from register_db.editing.editor import Edit
from register_db.editing.findings import read_bits
from register_db.model.definitions import DESCRIPTOR_SPACES, STATUSES, TYPES, bits_text
from workbench.analysis.unknowns.ranking import Preview, chip_for, preview_bits
from workbench.tui.base.guard import reason
from workbench.tui.base.keys import Keys, key
from workbench.tui.base.theme import Line, cell
from workbench.tui.dialogs.list_dialog import Dialog
from workbench.tui.models.opened import Opened
from workbench.tui.models.requests import Promote, Promoted
from workbench.tui.widgets.bits import BitDiagram
from workbench.tui.widgets.lists import Notes
from workbench.tui.widgets.prompt import TextInput

__all__ = ["PromotionDialog"]

_SAVING = "Saving"
_VALUES_SHOWN = 12


def _value_names(text: str) -> dict[str, int]:
    names = {}
    for pair in filter(str.strip, text.split(",")):
        name, _, number = (part.strip() for part in pair.partition("="))
        try:
            names[name] = int(number, 0)
        except ValueError:
            raise DatabaseError(
                f"values are written as name=number with commas between them, not {pair.strip()!r}"
            ) from None
    return names


def _row(*parts: tuple[str, Widget]) -> Horizontal:
    return Horizontal(*(widget for label, field in parts for widget in (Label(label), field)))


class PromotionDialog(Dialog):
    """Choose bits, say what they are and why, see their values in the open runs, and save."""

    DEFAULT_CSS = """
    PromotionDialog > .frame { margin: 0 1; max-height: 26; }
    PromotionDialog Horizontal { height: 1; padding-right: 1; }
    PromotionDialog Label { width: 13; padding-right: 1; text-align: right; color: $text-muted; }
    PromotionDialog TextInput, PromotionDialog Select { width: 1fr; }
    PromotionDialog TextInput, PromotionDialog SelectCurrent { background: $panel; }
    PromotionDialog TextInput:focus, PromotionDialog Select:focus > SelectCurrent { background: $primary 30%; }
    PromotionDialog BitDiagram { margin-bottom: 1; }
    PromotionDialog Notes { height: 1fr; margin-top: 1; }
    """
    BINDINGS: ClassVar[Keys] = [
        key("ctrl+s", "save", "Save the field", "save", "enter"),
        key("tab", "app.focus_next", "Next box", "next box"),
    ]
    AUTO_FOCUS = "#name"

    def __init__(self, opened: Opened, request: Promote, saved: Callable[[Promoted], object]) -> None:
        self._editor = opened.editor()
        super().__init__(f"Name bits of {request.bits.space}+{request.bits.addr:#x}")
        self._opened, self._request, self._saved = opened, request, saved
        run, bit_range = opened.runs[request.run], request.bits
        known = next((field.placed for field in request.word.fields if field.mask == bit_range.mask), None)
        block = run.db.layout(bit_range.space, run.chip).block_at(bit_range.addr)
        chips = chip_for(run, bit_range.space).replace("|", " ") if run.chip else ""
        self.diagram, self.preview = BitDiagram(), Notes()
        self.boxes = {
            "name": TextInput(known.field.name if known else f"{block}." if block else "", "block.name", "name"),
            "bits": TextInput(bits_text(bit_range.lsb, bit_range.width), "7:6", "bits"),
            "values": TextInput(
                ", ".join(f"{n}={v}" for n, v in known.place.values.items()) if known else "", "off=0, on=1", "values"
            ),
            "scale": TextInput("", "1", "scale"),
            "chips": TextInput(chips, "h13 h15-h18" if bit_range.space in DESCRIPTOR_SPACES else "all", "chips"),
            "description": TextInput("", "What it means", "description"),
            "why": TextInput("", "What shows it; required", "why"),
        }
        self.type, self.status = (
            Select([(choice, choice) for choice in choices], value=value, allow_blank=False, compact=True)
            for choices, value in (
                (TYPES, known.place.type if known else "flag" if bit_range.width == 1 else "unsigned"),
                (STATUSES[-2::-1], known.place.status if known else "hypothesis"),
            )
        )
        self._previews: list[Preview] = []
        self._fault = ""
        self._refused: object = None

    def body(self) -> ComposeResult:
        boxes = self.boxes
        yield self.diagram
        yield _row(("name", boxes["name"]))
        yield _row(("reason", boxes["why"]))
        yield _row(("bits", boxes["bits"]), ("type", self.type))
        yield _row(("value names", boxes["values"]), ("scale", boxes["scale"]))
        yield _row(("generations", boxes["chips"]), ("status", self.status))
        yield _row(("description", boxes["description"]))
        yield self.preview

    def on_mount(self) -> None:
        self.diagram.show(self._request.word, self._request.bits.mask)
        self.boxes["name"].action_end()

    def on_bit_diagram_picked(self) -> None:
        if bit_range := self.diagram.chosen:
            self.boxes["bits"].value = bits_text(bit_range.lsb, bit_range.width)

    def on_input_changed(self, message: Input.Changed) -> None:
        self._fault = ""
        if message.input is self.boxes["values"] and message.value.strip():
            self.type.value = "enum"
        elif message.input is self.boxes["scale"] and message.value.strip() and self.type.value == "unsigned":
            self.type.value = "scaled"
        elif message.input is self.boxes["bits"]:
            self._take_bits()
        self._show_preview()

    def on_select_changed(self) -> None:
        self._show_preview()

    def _bits(self) -> tuple[int, int]:
        try:
            lsb, width = read_bits(self.boxes["bits"].value.strip())
        except ValueError as error:
            raise DatabaseError(getattr(error, "cause", str(error))) from None
        if lsb + width > self._request.word.bits:
            raise DatabaseError(f"bits must lie within {self._request.word.bits - 1}:0")
        return lsb, width

    def _scale(self) -> float | None:
        text = self.boxes["scale"].value.strip()
        try:
            return (
                (int(text, 0) if text.lower().startswith("0x") or text.isdecimal() else float(text)) if text else None
            )
        except ValueError:
            raise DatabaseError(f"the scale must be a number, not {text!r}") from None

    def _take_bits(self) -> None:
        self._previews = []
        try:
            lsb, width = self._bits()
        except DatabaseError:
            self.app.stop(self)
            return
        bit_range, runs = self._request.bits._replace(lsb=lsb, width=width), self._opened.runs
        if self.diagram.lit != bit_range.mask:
            self.diagram.show(self._request.word, bit_range.mask)
        if self.type.value == "flag" and width > 1:
            self.type.value = "unsigned"

        def done(previews: list[Preview]) -> None:
            self._previews = previews
            self._show_preview()

        self.app.start(self, "Reading values", lambda tell: preview_bits(runs, *bit_range, progress=tell), done)

    def _preview_lines(self) -> list[Line]:
        _, width = self._bits()
        kind, bit_range = str(self.type.value), self._request.bits
        if kind in ("fp16", "fp32") and width != int(kind[2:]):
            raise DatabaseError(f"{kind} needs {kind[2:]} bits, not {width}")
        place = Place(
            frozenset(),
            0,
            0,
            width,
            "",
            type=kind,
            scale=self._scale() or 1,
            values=_value_names(self.boxes["values"].value),
        )
        placed = Placed("", 0, (), Field("", bit_range.space, "", ()), place)
        text = self.boxes["chips"].value.strip()
        chips = self._opened.db.chips.select(text or None)
        names, lines = self._opened.names, []
        for name, run, preview in zip(names, self._opened.runs, self._previews, strict=False):
            values = [
                f"{placed.format(placed.decode(raw))} ×{count:,}" for raw, count in preview.values[:_VALUES_SHOWN]
            ]
            shown = ",  ".join(values + ["…"] * (len(preview.values) > _VALUES_SHOWN)) or "never seen"
            applies = bool(run.chip.keys & chips)
            remark = "" if applies else f"  (not named on {preview.chip})"
            lines.append(
                [
                    cell(name, min(24, max(map(len, names))), "dim"),
                    (shown + remark, "bold" if applies and values else "absent"),
                ]
            )
        return lines

    def _rejections(self) -> list[Line]:
        """The ideas about the chosen bits that were tried and rejected."""
        db, (space, addr, *_), chip = self._opened.db, self._request.bits, self._opened.runs[self._request.run].chip
        fields = {each.name: each for kind in ("register", "field") for each in db.in_space(kind, space)}
        return [
            [
                ("! ", "warning"),
                (f"{name} at bits {place.bits} was rejected: {place.note or 'no reason is given'}", "warning"),
            ]
            for name, field in fields.items()
            for place in field.places
            if place.status == "rejected" and place.chips & chip.keys and place.mask & self.diagram.lit
            if any(at == addr for _, at in place.elements())
        ]

    def _show_preview(self) -> None:
        try:
            lines = self._preview_lines()
        except DatabaseError as error:
            lines = [[("✗ ", "error"), (error.cause, "warning")]]
        fault = [[("✗ ", "error"), (self._fault, "error")]] if self._fault else self._rejections()
        folder = os.path.relpath(self._editor.folder)
        where = [
            ("saves to the folder ", "dim"),
            (str(self._editor.folder) if folder.startswith("..") else folder, "dim"),
        ]
        self.preview.show([("Values in the open runs", "")], [*fault, *lines, [], where])

    def on_input_submitted(self) -> None:
        self.action_save()

    def action_close(self) -> None:
        if (self, _SAVING) not in self.app.jobs:
            super().action_close()

    def action_save(self) -> None:
        if (self, _SAVING) in self.app.jobs:
            return
        typed = {name: box.value.strip() for name, box in self.boxes.items()}
        kind, status, force = str(self.type.value), str(self.status.value), self._refused == typed
        bit_range, path = self._request.bits, self._opened.runs[self._request.run].name
        cited = dict([self._request.evidence]) if self._request.evidence else {}

        def work(_: Progress) -> Edit:
            if not typed["why"]:
                raise DatabaseError("give a reason: what shows that the bits mean this?")
            return self._editor.promote(
                typed["name"],
                addr=bit_range.addr,
                space=bit_range.space,
                bits=self._bits(),
                why=typed["why"],
                chip=typed["chips"] or None,
                type=kind,
                values=_value_names(typed["values"]),
                scale=self._scale(),
                description=typed["description"],
                status=status,
                evidence=[Evidence.of(path, **cited)] if os.path.isfile(path) else [],
                force=force,
            )

        def failed(fault: Exception) -> None:
            self._fault = fault.cause if isinstance(fault, DatabaseError) else reason(fault)
            if isinstance(fault, RejectedError):
                self._refused = typed
                self._fault += ". Press enter again to promote it all the same."
            self._show_preview()

        def done(edit: Edit) -> None:
            self.action_close()
            self._saved(Promoted(edit))

        self.app.start(self, _SAVING, work, done, failed, quiet=True)
