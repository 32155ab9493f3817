"""What every screen shares: the status message, the last search, and work in the background."""

import threading
import time
import traceback
from collections.abc import Callable
from contextvars import copy_context
from dataclasses import dataclass, field
from typing import Any, TypeVar, cast

from textual import events
from textual.app import App
from textual.dom import DOMNode
from textual.signal import Signal

from captures.progress import Progress
from workbench.core.text import printable
from workbench.tui.base.guard import FAULTS, Guarded, reason
from workbench.tui.base.theme import LIGHT

__all__ = ["Job", "Shell"]

Result = TypeVar("Result")

_RIGHT_OF_WAY_SECONDS = 0.05
_PARTING_SECONDS = 2.0


class _Cancelled(BaseException):
    """Unwinds a job from inside its progress callback, past any `except Exception`."""


@dataclass(eq=False)
class Job:
    """Work that runs in a thread."""

    label: str
    fraction: float | None = None
    cancelled: bool = False
    started: float = field(default_factory=time.monotonic)
    on_cancel: Callable[[], object] | None = None
    is_quiet: bool = False
    """Whether it is hidden from the user, who then can't cancel it."""

    def progress(self, done: int, total: int | None) -> None:
        """Note how far the work is, and stop it here if it was cancelled."""
        if self.cancelled:
            raise _Cancelled
        self.fraction = min(1.0, done / total) if total else None


class Shell(Guarded, App[None]):
    """The part of the app that its widgets call."""

    def __init__(self) -> None:
        super().__init__()
        self.jobs: dict[tuple[DOMNode, str], Job] = {}
        self.message = ""
        self.needle = ""
        self.unsaved: dict[DOMNode, Callable[[], bool]] = {}
        """For each view that can hold edits, whether it has some that are not saved."""
        self.undo_stack: list[Callable[[], str]] = []
        """Each takes back one change to the open files or the database, and says what that was."""
        self.bugs: dict[object, str] = {}
        """The traceback of each error that nothing expected, by the place that raised it."""
        self._keys_since_warning = 2
        self._pressed_at = 0.0
        self._threads: list[threading.Thread] = []
        self.status_changed: Signal[None] = Signal(self, "status")

    @property
    def is_dark(self) -> bool:
        """Whether the theme is dark."""
        return self.theme != LIGHT.name

    def say(self, message: str) -> None:
        """Show a message in the status line, until the next key."""
        self.message = message
        self.status_changed.publish(None)

    def note_bug(self, error: Exception) -> None:
        """Keep an unexpected error's traceback, once however often it recurs."""
        place = type(error), *((frame.f_code, line) for frame, line in traceback.walk_tb(error.__traceback__))
        self.bugs.setdefault(place, "".join(traceback.format_exception(error)))

    def _handle_exception(self, error: Exception) -> None:
        # Textual sends here what handlers, timers and layout raise, and would exit.
        self.note_bug(error)
        if reason(error) not in (shown.message for shown in self._notifications):
            self.complain(error)

    @property
    def has_unsaved(self) -> bool:
        """Whether any view holds edits that are not saved."""
        return any(is_unsaved() for is_unsaved in self.unsaved.values())

    def may_leave(self) -> bool:
        """Whether nothing unsaved would be lost, or the last key was answered with a warning."""
        if not self.has_unsaved or self._keys_since_warning <= 1:
            return True
        self._keys_since_warning = 0
        self.say("Unsaved edits: s in Tasks saves them; this key again drops them")
        return False

    async def action_quit(self) -> None:
        if self.may_leave():
            await super().action_quit()

    def complain(self, fault: Exception | str) -> None:
        """Show what went wrong."""
        text = printable(fault) if isinstance(fault, str) else reason(fault)
        self.notify(text, severity="error", timeout=12, markup=False)

    def start(
        self,
        owner: DOMNode,
        label: str,
        work: Callable[[Progress], Result],
        done: Callable[[Result], object],
        failed: Callable[[Exception], object] | None = None,
        cancelled: Callable[[], object] | None = None,
        quiet: bool = False,
    ) -> None:
        """Run `work` in a thread, in place of the owner's job of the same label, and hand its result to `done`."""
        self.stop(owner, label)
        job = self.jobs[owner, label] = Job(label, on_cancel=cancelled, is_quiet=quiet)

        def finish(callback: Callable[[Any], object], outcome: object) -> None:
            if not job.cancelled:
                del self.jobs[owner, label]
                if owner.is_attached:
                    callback(outcome)
                self.status_changed.publish(None)

        def progress(so_far: int, total: int | None) -> None:
            # Threads share the interpreter, so work that began before a key press stands back until that is drawn.
            if self._pressed_at > job.started:
                time.sleep(max(0.0, self._pressed_at + _RIGHT_OF_WAY_SECONDS - time.monotonic()))
            job.progress(so_far, total)

        def run() -> None:
            callback: Callable[[Any], object]
            try:
                callback, outcome = done, cast(object, work(progress))
            except _Cancelled:
                return
            except Exception as error:
                if not isinstance(error, FAULTS) and not job.cancelled:
                    self.note_bug(error)
                callback, outcome = failed or self.complain, error
            if not job.cancelled:
                self.call_later(finish, callback, outcome)

        # Not one of Textual's workers, since quitting would wait for those however long they take to notice.
        thread = threading.Thread(target=copy_context().run, args=(run,), name=label, daemon=not quiet)
        self._threads = [*filter(threading.Thread.is_alive, self._threads), thread]
        thread.start()

    def wait_briefly(self) -> None:
        """After quitting, give cancelled work a moment to tidy up, such as an export to remove its scratch file."""
        deadline = time.monotonic() + _PARTING_SECONDS
        for thread in self._threads:
            thread.join(max(0.0, deadline - time.monotonic()))

    def stop(self, owner: DOMNode, label: str | None = None) -> None:
        """Drop one job of an owner, or all of its own and its descendants'."""
        for node, name in list(self.jobs):
            if (node is owner and name == label) or (label is None and owner in node.ancestors_with_self):
                self.jobs.pop((node, name)).cancelled = True

    def cancel_jobs(self) -> bool:
        """Cancel all work at the user's wish, and tell whether there was any."""
        jobs = [self.jobs.pop(name) for name, job in list(self.jobs.items()) if not job.is_quiet]
        for job in jobs:
            job.cancelled = True
            if job.on_cancel:
                job.on_cancel()
        if jobs:
            self.say(f"Cancelled: {', '.join(job.label for job in jobs)}")
        return bool(jobs)

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.Key | events.MouseDown) and not event.is_forwarded:
            self._pressed_at = time.monotonic()
            self._keys_since_warning += isinstance(event, events.Key)
            if self.message:
                self.say("")
        await super().on_event(event)

    def on_unmount(self) -> None:
        for job in self.jobs.values():
            job.cancelled = True
