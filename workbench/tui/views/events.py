"""The events of one run."""

from collections.abc import Callable, Sequence
from typing import ClassVar

from textual.app import ComposeResult

from captures.progress import Progress
from workbench.analysis.register_state import Access, RegisterState, register_state
from workbench.render.events import format_fields
from workbench.tui.base.guard import FAULTS
from workbench.tui.base.keys import Keys, key
from workbench.tui.base.theme import Line, cell, clip_left
from workbench.tui.dialogs.list_dialog import ListDialog
from workbench.tui.models.event_rows import Chooser, EventRows, accesses_to, every_event, matching, polls_folded
from workbench.tui.models.inspected import Inspected, inspect_event
from workbench.tui.models.links import Links
from workbench.tui.models.opened import Opened
from workbench.tui.models.requests import Jump, Promote
from workbench.tui.views.view import View
from workbench.tui.widgets.activity import Activity, ActivityStrip, measure_activity
from workbench.tui.widgets.event_list import EventList, HistoryList
from workbench.tui.widgets.inspector import Inspector
from workbench.tui.widgets.lists import LineList, RowList
from workbench.where import EventFilter, complete

__all__ = ["EventsView"]

_SCANNING = "Scanning events"
_FOLLOWING = "Following links"
_READ_AHEAD = 100


def _state_line(state: RegisterState, with_fields: bool) -> Line:
    def columns(access: Access | None, role: str) -> Line:
        role = f"{role} bold" if access == state.latest else "dim"
        return [cell(f"{access.value:#x}" if access else "—", 10, role, True)]

    target, latest = state.target, state.latest
    return [
        cell(clip_left(target.device, 10), 10, "dim"),
        cell(target.label, 24, "name" if target.register else ""),
        *columns(state.write, "write"),
        *columns(state.read, "read"),
        cell(f"{'W' if latest == state.write else 'R'} #{latest.seq}", 11, "dim"),
        (format_fields(target.decode(latest.value, latest.width), indexed=False) * with_fields, "dim"),
    ]


class EventsView(View):
    """The activity strip, the list, and the event under the cursor in detail."""

    DEFAULT_CSS = """
    EventsView > EventList { height: 1fr; }
    EventsView > Inspector { height: 42%; min-height: 8; max-height: 18; }
    """
    BINDINGS: ClassVar[Keys] = [
        key("t", "tasks", "Go from a doorbell to its tasks (also enter)", "tasks"),
        key("i", "interrupt", "Go from a doorbell to its interrupt", "irq"),
        key("v", "history", "Show the register's history of values", "values"),
        key("s", "state", "Show the state of all registers at the cursor", "state"),
        key("right_square_bracket", "submission(1)", "Next doorbell or mark", "doorbell"),
        key("left_square_bracket", "submission(-1)", "Previous doorbell or mark"),
        key("u", "up", "Go to the event that this one belongs to"),
        key("a", "message", "Go to the message that this event carries"),
        key("z", "fold", "Fold or unfold polls", "fold"),
    ]
    title = "Events"
    filter_hint = "kind == write and tm.queue == 4"
    formats = (".csv", ".parquet", ".jsonl", ".txt")
    main: EventList

    def __init__(self, opened: Opened, number: int) -> None:
        super().__init__(opened, number)
        self.strip, self.main, self.inspector = ActivityStrip(), EventList(EventRows(self.run)), Inspector()
        self._folds = True
        self._where: EventFilter | None = None
        self._links: Links | None = None
        self._hops = 0

    def compose(self) -> ComposeResult:
        yield from (self.strip, self.main, self.inspector)

    @property
    def _chooser(self) -> Chooser:
        return matching(self._where) if self._where else polls_folded if self._folds else every_event

    @property
    def _known_rows(self) -> EventRows | None:
        """The rows on screen, if a longer or newly named form of the run needs only what they lack."""
        return self.main.rows if self.main.rows.run.chip == self.run.chip else None

    def load(self) -> None:
        self.main.notes = self.opened.notes[self.number]
        self.main.empty = "Waiting for the first event." if self.opened.is_live else "This run has no events."
        if not self.main.count:
            # The first row group is folded before the first paint, so that the top of the list never jumps.
            first = EventRows(self.run, polls_folded if self._folds else every_event)
            self.main.take(first.scanned(self.run, lambda *_: None, groups=1))
        is_first = not self.strip.activity.groups
        self.call_after_refresh(self._scan, None if self._where else self._known_rows, is_first and self.opened.is_live)
        self.call_after_refresh(self._measure, Activity())

    def grow(self) -> None:
        if (self, _SCANNING) not in self.app.jobs:
            self._scan(self._known_rows)
            self._measure(self.strip.activity)

    def _measure(self, known: Activity) -> None:
        run = self.run
        self.app.start(self, "Measuring activity", lambda tell: measure_activity(run, known, tell), self.strip.show)

    def _scan(self, known: EventRows | None = None, to_end: bool = False) -> None:
        run, rows = self.run, EventRows(self.run, self._chooser) if known is None else known
        if known is not None and known.run is run and known.is_whole and not to_end:
            return

        def done(scanned: EventRows) -> None:
            if self._where:
                self.main.empty = "No event matches the filter. Press esc to clear it."
            has_grown = len(run.capture) > len(self.main.rows.run.capture)
            was_at_end = self.main.cursor >= self.main.count - 1
            self.main.take(scanned)
            if to_end or (has_grown and was_at_end):
                self.main.action_edge(1)
            if self.run is not run and self.opened.follower:
                self.grow()

        def cancelled() -> None:
            if self._where and self.main.rows.choose is not rows.choose:
                self._where, self.filter_text = None, ""
                self.main.take(EventRows(self.run))

        self.app.start(self, _SCANNING, lambda tell: rows.scanned(run, tell), done, cancelled=cancelled)

    def apply_filter(self, text: str) -> None:
        self._where = EventFilter(text, self.run) if text else None
        if not text:
            self.main.take(EventRows(self.run))
        self._scan()

    def complete(self, text: str) -> tuple[int, Sequence[str]]:
        return complete(text, self.run)

    def here(self) -> Jump | None:
        shown = self.main.current
        return shown and Jump(self.number, "event", shown.seq)

    def show(self, jump: Jump) -> None:
        rows = self.main.rows
        if not len(rows) or rows[rows.row_of(jump.number)].seq != jump.number:
            self.app.stop(self, _SCANNING)
            undone = "the filter is cleared" if self._where else "polls are unfolded"
            self.app.say(f"Event {jump.number:,} was hidden, so {undone}")
            self._where, self.filter_text, self._folds = None, "", False
            self.main.take(EventRows(self.run))
        self.main.move(self.main.rows.row_of(jump.number), quietly=True)
        self._inspect()
        if jump.bits:
            self.inspector.select(jump.bits.space, jump.bits.addr, jump.bits.mask)

    def promotion(self) -> Promote | None:
        return self.inspector.promotion(self.number)

    def _inspect(self) -> None:
        shown, run, inspected = self.main.current, self.main.rows.run, Inspected()
        if shown and not shown.fault:
            self.strip.point_at(shown.seq)
            try:
                inspected = inspect_event(run, shown.event, shown.target)
            except FAULTS as fault:
                self.app.complain(fault)
        if inspected != self.inspector.fields.inspected:
            self.inspector.show(run.db, inspected)

    def on_line_list_moved(self) -> None:
        self._inspect()
        rows, row = self.main.rows, self.main.cursor
        if len(rows) and rows.is_near_edge(row, _READ_AHEAD):
            ends = max(0, row - _READ_AHEAD), min(len(rows) - 1, row + _READ_AHEAD)
            self.app.start(self, "Reading ahead", lambda _: [rows[end] for end in ends], len, quiet=True)

    def on_line_list_chosen(self, message: LineList.Chosen) -> None:
        self.action_tasks()

    def on_activity_strip_picked(self, message: ActivityStrip.Picked) -> None:
        self.main.move(self.main.rows.row_of(message.seq))
        self.main.focus()

    def _follow(self, find: Callable[[Links, int, int | None], tuple[str, int | None, str]]) -> None:
        """`find` gives the kind and number of where to go, and what to say."""
        run, shown = self.main.rows.run, self.main.current

        def work(progress: Progress) -> tuple[str, int | None, str]:
            if self._links is None or self._links.run is not run:
                self._links = Links(run, progress)
            return find(self._links, shown.seq, shown.event.get("link")) if shown else ("event", None, "")

        def done(found: tuple[str, int | None, str]) -> None:
            kind, number, remark = found
            self.app.say(remark)
            if number is not None:
                self.post_message(Jump(self.number, kind, number))

        self.app.start(self, _FOLLOWING, work, done)

    def action_tasks(self) -> None:
        def find(links: Links, seq: int, link: int | None) -> tuple[str, int | None, str]:
            task = links.task(seq, link)
            return "task", task, "No tasks belong to this event. ] goes to the next doorbell." * (task is None)

        self._follow(find)

    def action_interrupt(self) -> None:
        def find(links: Links, seq: int, link: int | None) -> tuple[str, int | None, str]:
            if (found := links.interrupt(seq, link)) is not None:
                return "event", found, ""
            found = links.next_interrupt(seq)
            remark = (
                "No interrupt follows"
                if found is None
                else f"No interrupt is linked to event {seq:,}; this is the next"
            )
            return "event", found, remark

        self._follow(find)

    def action_up(self) -> None:
        link = shown.event.get("link") if (shown := self.main.current) else None
        if link is not None and 0 <= link < len(self.run.capture):
            self.post_message(Jump(self.number, "event", link))
        else:
            self.app.say("This event belongs to no other")

    def action_message(self) -> None:
        if shown := self.main.current:
            self.post_message(Jump(self.number, "message", shown.seq))

    def action_submission(self, direction: int) -> None:
        # Keys typed ahead replace the job before it has moved the cursor, so they add up.
        hops = self._hops = direction + (self._hops if (self, _FOLLOWING) in self.app.jobs else 0)

        def find(links: Links, seq: int, link: int | None) -> tuple[str, int | None, str]:
            found = links.landmark(seq, hops) if hops else seq
            return "event", found, f"No doorbell or mark {'follows' if hops > 0 else 'comes before'}" * (found is None)

        self._follow(find)

    def action_fold(self) -> None:
        if self._where:
            self.app.say("A filter shows every event that matches, so nothing is folded")
            return
        self._folds = not self._folds
        self.app.say("Polls are folded" if self._folds else "Polls are unfolded")
        self._scan()

    def _go(self, seq: int) -> None:
        self.post_message(Jump(self.number, "event", seq))

    def action_history(self) -> None:
        shown, run = self.main.current, self.main.rows.run
        if shown is None or (target := shown.target) is None:
            self.app.say("Put the cursor on a read or write to see its register's values")
            return

        def done(rows: EventRows) -> None:
            values = HistoryList(rows)
            title = f"Values of {target.label} on {target.device}"
            self.app.push_screen(
                ListDialog(title, values, lambda: values.take(rows, shown.seq), lambda row: self._go(rows[row].seq))
            )

        self.app.start(
            self, "Finding values", lambda tell: EventRows(run, accesses_to(target)).scanned(run, tell), done
        )

    def action_state(self) -> None:
        shown, run = self.main.current, self.main.rows.run
        seq = shown.seq if shown else 0

        def done(states: list[RegisterState]) -> None:
            rows = RowList()
            rows.empty = "No register has been read or written yet."
            heading = [
                cell("device", 10),
                cell("register", 24),
                cell("written", 10, right=True),
                cell("read", 10, right=True),
                ("last", ""),
            ]
            latest = max(range(len(states)), key=lambda row: states[row].latest, default=0)
            self.app.push_screen(
                ListDialog(
                    f"Registers after event {seq:,}",
                    rows,
                    lambda: rows.show(
                        lambda: heading, len(states), lambda row: _state_line(states[row], rows.room > 85), latest
                    ),
                    lambda row: self._go(states[row].latest.seq),
                )
            )

        self.app.start(self, "Reading registers", lambda tell: register_state(run, seq, tell), done)
