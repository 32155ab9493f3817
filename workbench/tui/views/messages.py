"""The messages of one run."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from textual.app import ComposeResult

from captures.arrays import Numbers, to_arrow
from captures.progress import Progress
from decoders.messages.message_set import MessageSet
from workbench.render.events import EventText, describe_batch
from workbench.render.messages import describe_message
from workbench.tui.base.keys import Keys, key
from workbench.tui.base.theme import Line, cell, clip_left
from workbench.tui.dialogs.list_dialog import ListDialog
from workbench.tui.models.inspected import Inspected, inspect_message
from workbench.tui.models.opened import Opened
from workbench.tui.models.requests import Jump, Promote
from workbench.tui.views.view import View
from workbench.tui.widgets.inspector import Inspector
from workbench.tui.widgets.lists import RowList
from workbench.where import MessageFilter, complete

__all__ = ["MessagesView"]

_READING = "Reading messages"
_NOTHING = "No queue in the database has messages here. `mmio db queue` declares one."


class MessagesView(View):
    """A line a message, and the message under the cursor in detail."""

    DEFAULT_CSS = """
    MessagesView > RowList { height: 1fr; }
    MessagesView > Inspector { height: 50%; min-height: 8; max-height: 22; }
    """
    BINDINGS: ClassVar[Keys] = [
        key("a", "accesses", "List the events that carry the message", "accesses"),
        key("u", "answer", "Go to the message's reply, or from a reply to its request", "reply"),
        key("right_square_bracket", "other(1)", "Next message with another name", "other", "[ ]"),
        key("left_square_bracket", "other(-1)", "Previous message with another name"),
    ]
    title = "Messages"
    filter_hint = "direction == to_device and name != ping"
    formats = (".csv", ".parquet", ".jsonl", ".txt")
    main: RowList

    def __init__(self, opened: Opened, number: int) -> None:
        super().__init__(opened, number)
        self.main, self.inspector = RowList(), Inspector()
        self._messages: MessageSet | None = None
        self._rows: Numbers = np.zeros(0, np.int64)
        self._where: MessageFilter | None = None
        self._wanted: Jump | None = None
        self._widths = 6, 5, 4

    def compose(self) -> ComposeResult:
        yield from (self.main, self.inspector)

    @property
    def current(self) -> int | None:
        """The message under the cursor, as a row of the run's messages."""
        return int(self._rows[self.main.cursor]) if self.main.count else None

    def load(self) -> None:
        run, where = self.run, self._where

        def work(_: Progress) -> Numbers:
            return np.flatnonzero(where.mask(run)) if where else np.arange(len(run.message_set))

        def done(rows: Numbers) -> None:
            cursor = int(np.searchsorted(rows, self.current or 0))
            self._messages, self._rows = run.message_set, rows
            kinds = run.message_set.kinds
            device, queue, name = (
                min(most, max([len(part), *(len(getattr(kind, part) or "memory") for kind in kinds)]))
                for part, most in (("device", 14), ("queue", 16), ("name", 24))
            )
            self._widths = device, queue, name
            self.opened.add_notices(self.number, run.message_set.notices)
            self.main.empty = "No message matches the filter. Press esc to clear it." if where else _NOTHING
            self.main.show(self._heading, len(rows), self._line, cursor)
            self._inspect()
            if self._wanted:
                self.show(self._wanted)

        self.main.empty = "Working…"
        self.app.start(self, _READING, work, done, self.show_fault, self.show_cancelled)

    def grow(self) -> None:
        if (self, _READING) not in self.app.jobs:
            self.load()

    def _cells(self, seq: object, arrow: str, device: str, queue: str, name: str, roles: Sequence[str]) -> Line:
        widths = self._widths
        return [
            cell(seq, max(3, len(str(len(self.run.capture)))), roles[0], True),
            cell(arrow, 1, roles[1]),
            *([cell(clip_left(device, widths[0]), widths[0], roles[0])] if self.main.room >= 110 else []),
            cell(queue, widths[1], roles[0]),
            cell(name, widths[2], roles[2]),
        ]

    def _heading(self) -> Line:
        return [*self._cells("#", "", "device", "queue", "name", ("", "", "")), ("fields", "")]

    def _line(self, position: int) -> Line:
        assert self._messages
        row = int(self._rows[position])
        text = describe_message(self._messages, row)
        note = self.opened.notes[self.number].get(("event", text.seq))
        return [
            *self._cells(*text[:5], ("dim", "write" if text.arrow == ">" else "read", "name bold")),
            ("failed " * bool(self._messages.failed[0][row]), "error"),
            ("" if note is None else f"★ {note} ", "mark"),
            (text.detail.replace("  (failed)", ""), ""),
        ]

    def apply_filter(self, text: str) -> None:
        self._where = MessageFilter(text, self.run) if text else None
        self.load()

    def complete(self, text: str) -> tuple[int, Sequence[str]]:
        return complete(text, self.run, table="messages")

    def here(self) -> Jump | None:
        row = self.current
        return Jump(self.number, "event", int(self._messages.seq[row])) if self._messages and row is not None else None

    def go_to(self, jump: Jump) -> None:
        self.show(jump)

    def show(self, jump: Jump) -> None:
        """Put the cursor on the message that an event carries, or else on the next."""
        self._wanted = jump
        if (self, _READING) in self.app.jobs or not (messages := self._messages):
            return
        carried = messages.rows_at(jump.number) if jump.number < len(messages.carrier) else []
        if carried and self._where and not np.isin(carried, self._rows).any():
            self.set_filter("")
            self.app.say("That message was hidden, so the filter is cleared")
            return
        self._wanted = None
        if not carried:
            self.app.say(f"Event {jump.number:,} carries no message; this is the nearest")
        if self.current not in carried:
            self._move_to(carried[0] if carried else int(np.searchsorted(messages.seq, jump.number)))
        if jump.bits:
            self.inspector.select(jump.bits.space, jump.bits.addr, jump.bits.mask)

    def _move_to(self, row: int) -> None:
        self.main.move(max(0, min(int(np.searchsorted(self._rows, row)), self.main.count - 1)), quietly=True)
        self._inspect()

    def promotion(self) -> Promote | None:
        return self.inspector.promotion(self.number)

    def _inspect(self) -> None:
        messages, row = self._messages, self.current
        inspected = inspect_message(messages, row) if messages and row is not None else Inspected()
        if inspected != self.inspector.fields.inspected:
            self.inspector.show(self.run.db, inspected)

    def on_line_list_moved(self) -> None:
        self._inspect()

    def on_line_list_chosen(self) -> None:
        if jump := self.here():
            self.post_message(jump)

    def action_answer(self) -> None:
        if not (messages := self._messages) or (row := self.current) is None:
            return
        other = int(messages.request[row] if messages.request[row] >= 0 else messages.reply[row])
        if other >= 0 and other in self._rows:
            self._move_to(other)
        elif other >= 0:
            self.show(Jump(self.number, "event", int(messages.last_seq[other])))
        elif messages.done[row] >= 0:
            self.post_message(Jump(self.number, "event", int(messages.done[row])))
        else:
            self.app.say("No reply or request is known for this message")

    def action_other(self, direction: int) -> None:
        if not (messages := self._messages) or (row := self.current) is None:
            return
        found = np.flatnonzero(messages.kind[self._rows] != messages.kind[row])
        if len(found := found[(found - self.main.cursor) * direction > 0][::direction]):
            self.main.move(int(found[0]))
        else:
            self.app.say(f"No message of another kind {'follows' if direction > 0 else 'comes before'}")

    def action_accesses(self) -> None:
        if not (messages := self._messages) or (row := self.current) is None:
            return
        run, seqs, rows = self.run, messages.events_of(row), RowList()
        events: list[EventText] = []
        for group in dict.fromkeys(map(run.capture.group_of, seqs.tolist())):
            batch = run.capture.read_group(group)
            inside = seqs - run.capture.group_starts[group]
            events += describe_batch(run, batch.take(to_arrow(inside[(inside >= 0) & (inside < len(batch))])))

        def line(at: int) -> Line:
            event = events[at]
            value = f" = {event.value}" * bool(event.value)
            return [cell(event.seq, 8, "dim", True), cell(event.verb, 7), (event.name + value, "")]

        self.app.push_screen(
            ListDialog(
                f"Events of message {messages.seq[row]:,}",
                rows,
                lambda: rows.show(lambda: [cell("#", 8, right=True), ("event", "")], len(events), line),
                lambda at: self.post_message(Jump(self.number, "event", events[at].seq)),
            )
        )
