"""A toy chip with its own database, runs of it, and a user at the keyboard."""

import asyncio
import time
from contextlib import asynccontextmanager
from functools import cache
from pathlib import Path

from captures.events import CaptureInfo
from captures.schema import batch_from_rows
from captures.store import write_capture
from decoders.ane.hwx import build_hwx
from decoders.ane.task_builder import make_stream, make_task
from register_db import load_folders
from workbench.tui.app import WorkbenchApp
from workbench.tui.base.theme import plain

HUNG_SECONDS = 600
BASE = 0x10000
STATUS, CONFIG, PUSH, NAMELESS = 0x0, 0x4, 0x8, 0x40
CONV = {"common.in_width": 8, "common.in_channels": 16, "ne.nonlinear_mode": "none"}
RELU = CONV | {"common.in_channels": 128, "ne.nonlinear_mode": "relu", "ne.gain": 0}


@cache
def toy_db():
    return load_folders([Path(__file__).with_name("toy_db")])


def stream(tasks, chip="g1"):
    """Each task is a mapping of fields, or a pair of that and raw words."""
    made = [make_task(toy_db(), chip, *(task if isinstance(task, tuple) else (task,))) for task in tasks]
    return make_stream(toy_db(), chip, made)


def save_program(path, tasks, chip="g1"):
    path.write_bytes(build_hwx(toy_db().chip(chip).generation, stream(tasks, chip)))
    return path


def read(offset, value):
    return {"kind": "read", "addr": BASE + offset, "width": 4, "value": value}


def write(offset, value):
    return read(offset, value) | {"kind": "write"}


def save_events(path, events, chip="toy1", **info):
    timed = [{"time_ns": 1_000_000 * at, **event} for at, event in enumerate(events)]
    write_capture(path, [batch_from_rows(timed)] if events else [], CaptureInfo("test", chip, **info))
    return path


def job_events(config=0x21, tasks=(CONV, (RELU, {0x100: 0x40})), polls=6):
    """With six polls: 0 mark, 1-2 set-up, 3 doorbell, 4 submit, 5 tasks, 6-11 polls, 12 complete, 13-14 irqs, 15-16."""
    data = stream(tasks).data
    return [
        {"kind": "mark", "name": "start"},
        write(CONFIG, config),
        write(NAMELESS, 0x30),
        write(PUSH, 0x4),
        {"kind": "queue", "name": "submit", "queue": "4", "device": "toy", "link": 3},
        {"kind": "memory", "name": "tasks", "data": data, "value": len(data), "addr": 0x8000, "link": 4},
        *[read(STATUS, 0)] * (polls - 1),
        read(STATUS, 1),
        {"kind": "queue", "name": "complete", "queue": "4", "device": "toy", "link": 4},
        {"kind": "irq", "name": "timer", "value": 1},
        {"kind": "irq", "name": "done", "value": 7, "link": 6 + polls},
        write(CONFIG, 0x20),
        read(CONFIG, 0x120),
    ]


class User:
    """Presses keys and reads the screen. Each act returns once the app's background work is over."""

    def __init__(self, pilot):
        self.pilot, self.app = pilot, pilot.app

    async def settle(self, jobs=True):
        calm, deadline = 0, time.monotonic() + HUNG_SECONDS
        while calm < 2:
            assert time.monotonic() < deadline, f"the app never came to rest: {self.app.jobs}"
            await self.pilot.pause(0.001)
            nodes = [self.app, *self.app.screen.walk_children(with_self=True)]
            is_busy = any(node.message_queue_size for node in nodes) or not all(node.is_mounted for node in nodes[1:])
            # Textual puts these off with timers, so they are in no queue.
            is_put_off = self.app._resize_event is not None or self.app.screen._callbacks
            calm = 0 if is_busy or is_put_off or (jobs and self.app.jobs) else calm + 1

    async def press(self, *keys):
        for key in keys:
            self.app.simulate_key(key)
            await self.settle()

    async def type(self, text):
        for character in text:
            self.app.focused.insert_text_at_cursor(character)
        await self.settle()

    async def answer(self, key, text):
        """Open a prompt, replace what is in it, and press enter."""
        await self.press(key)
        self.app.focused.value = ""
        await self.type(text)
        await self.press("enter")

    async def click(self, text, shift=0, times=1, after=0):
        """Click on the first place on the screen, from line `after`, that shows a text."""
        y, line = next((y, line) for y, line in enumerate(self.lines) if text in line and y >= after)
        await self.pilot.click(offset=(line.index(text) + shift, y), times=times)
        await self.settle()

    async def until(self, text):
        async with asyncio.timeout(HUNG_SECONDS):
            while text not in self.screen:
                await self.pilot.pause(0.02)
        await self.settle()

    @property
    def lines(self):
        return [strip.text.rstrip() for strip in self.app.screen._compositor.render_strips()]

    @property
    def screen(self):
        return "\n".join(self.lines)

    @property
    def view(self):
        return next(screen.view for screen in reversed(self.app.screen_stack) if hasattr(screen, "view"))

    @property
    def row(self):
        """The row under the cursor of the focused list, with single spaces."""
        rows = self.app.focused
        return " ".join(plain(rows.line(rows.cursor)).split())

    @property
    def rows(self):
        rows = self.app.focused
        return [" ".join(plain(rows.line(row)).split()) for row in range(rows.count)]

    @property
    def complaints(self):
        return [notification.message for notification in self.app._notifications]


@asynccontextmanager
async def using(*paths, size=(80, 24), **options):
    """Open the TUI, with the toy database unless `db` is given. An error that the app survived still fails."""
    async with WorkbenchApp(paths, **{"db": toy_db(), **options}).run_test(size=size) as pilot:
        user = User(pilot)
        await user.settle()
        try:
            yield user
        finally:
            assert not pilot.app.bugs, "\n".join(pilot.app.bugs.values())
