"""The list of events, and the list of one register's values."""

from collections.abc import Mapping

from captures.progress import Progress
from workbench.api.run import Run
from workbench.render.events import EventText, describe_event
from workbench.tui.base.theme import Line, cell, clip_left, without_device
from workbench.tui.models.event_rows import EventRows, Shown
from workbench.tui.models.inspected import access_word
from workbench.tui.widgets.bits import hex_digits
from workbench.tui.widgets.lists import LineList

__all__ = ["KIND_MARKS", "EventList", "HistoryList", "event_line", "first_time"]

KIND_MARKS = {"queue": "»", "irq": "!", "memory": "≡", "mark": "◆"}


def first_time(run: Run) -> int | None:
    """The time that the lists count from, if the run has times."""
    bounds = run.capture.bounds(0, "time_ns") if run.capture.group_count else None
    return int(bounds[0]) if bounds else None


def event_line(text: EventText, shown: Shown, names: int, devices: int = 0, value_role: str = "") -> Line:
    """An event in columns. `names` and `devices` are their widths."""
    role = text.kind if text.kind in ("read", "write", *KIND_MARKS) else ""
    if shown.target is None:
        words = f"{text.verb:<{devices + 2}} {text.name}"
        lead = f"{KIND_MARKS.get(text.kind, ' ')} {words}".ljust(4 + names + devices + bool(devices))
        line = [(lead + " ", role), (text.value.rjust(10) + " " if text.value else "", value_role or role)]
    else:
        line = [cell(text.verb, 3, role), *([cell(clip_left(text.device, devices), devices, "dim")] if devices else [])]
        line += [
            cell(text.name, names, "name" if shown.target.register else ""),
            cell(text.value, 10, value_role or "bold", True),
        ]
    if shown.repeats > 1:
        line.append((f"×{shown.repeats:,} ", "warning bold"))
    known = text.detail.partition(text.unknown)[0] if text.unknown else text.detail
    return [*line, (known, "dim"), (without_device(text.detail.removeprefix(known), text.device), "warning")]


class EventList(LineList):
    """Events, one a row."""

    def __init__(self, rows: EventRows) -> None:
        super().__init__()
        self.rows = rows
        self.notes: Mapping[tuple[str, int], str] = {}
        self._zero = first_time(rows.run)

    @property
    def current(self) -> Shown | None:
        """The row under the cursor."""
        return self.rows[self.cursor] if self.count else None

    @property
    def position(self) -> str:
        total = len(self.rows.run.capture)
        hidden = f"{self.count:,} rows of " if self.count != total else ""
        return f"{hidden}{total:,} events" + (f"  {self.cursor * 100 // max(1, self.count - 1)}%" if self.count else "")

    def take(self, rows: EventRows, seq: int | None = None) -> None:
        """Show other rows, with the cursor on the same event or the next that they have."""
        if seq is None:
            seq = self.rows[self.cursor].seq if self.count else 0
        self.rows, self._zero = rows, first_time(rows.run)
        self.reset(len(rows), rows.row_of(seq))

    def _lead(self, seq: str, time: str) -> Line:
        line = [cell(seq, max(3, len(str(len(self.rows.run.capture)))), "dim", True)]
        return line if self._zero is None else [*line, cell(time, 10, "dim", True)]

    def _stamp(self, shown: Shown) -> Line:
        time = shown.event.get("time_ns")
        return self._lead(str(shown.seq), "" if time is None else f"{(time - (self._zero or 0)) / 1e9:.6f}")

    @property
    def _widths(self) -> tuple[int, int]:
        return (30, 12) if self.room >= 110 else (23, 0)

    def heading(self) -> Line:
        names, devices = self._widths
        line = [*self._lead("#", "seconds"), cell("", 3), *([cell("device", devices)] if devices else [])]
        return [
            (text, "") for text, _ in (*line, cell("register", names), cell("value", 10, right=True), ("fields", ""))
        ]

    def line(self, row: int) -> Line:
        shown = self.rows[row]
        if shown.fault:
            return [*self._stamp(shown), (shown.fault, "error")]
        line = event_line(describe_event(self.rows.run, shown.event, shown.target), shown, *self._widths)
        if (note := self.notes.get(("event", shown.seq))) is not None:
            line.insert(-2, (f"★ {note} ", "mark"))
        return [*self._stamp(shown), *line]

    def find(self, needle: str, start: int, direction: int, progress: Progress) -> int | None:
        rows = self.rows
        row = rows.find(needle, start, direction, progress)
        return row if row is None or rows is self.rows else self.rows.row_of(rows[row].seq)


class HistoryList(EventList):
    """One register's values in order, with the digits that changed marked."""

    def heading(self) -> Line:
        return [(text, "") for text, _ in (*self._lead("#", "seconds"), ("    value      changed    fields", ""))]

    def line(self, row: int) -> Line:
        shown, before = self.rows[row], self.rows[max(0, row - 1)].event.get("value")
        if shown.target is None or shown.event["value"] is None:
            return super().line(row)
        text = describe_event(self.rows.run, shown.event, shown.target)
        word = access_word(shown.target, shown.event["value"], shown.event["width"])
        changed = 0 if before is None else word.value ^ before
        return [
            *self._stamp(shown),
            cell(text.verb, 3, text.kind),
            ("0x", "dim"),
            *hex_digits(word._replace(space=""), changed, "changed"),
            (" ", ""),
            cell(f"{changed:#x}" if changed else "", word.bits // 4 + 2, "changed"),
            (f"×{shown.repeats:,} " if shown.repeats > 1 else "", "warning bold"),
            (text.detail, "dim"),
        ]
