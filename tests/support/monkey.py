"""A user who presses keys, clicks and resizes at random, from a seed."""

import random

from textual import events
from textual.geometry import Size
from textual.widgets import Input

from workbench.tui.dialogs.list_dialog import Dialog
from workbench.tui.widgets.prompt import Prompt

SIZES = [(80, 24), (80, 24), (140, 40), (100, 30), (119, 25), (200, 12), (40, 50), (24, 8), (9, 4), (1, 1)]
STRAY_KEYS = ["enter", "enter", "enter", "tab", "escape", "j", "j", "space", "G", "x", "0", "f12"]
ODD_TEXTS = ["", " ", "0", "-1", "1e999", "9" * 30, "(", "==", "[b]\x1b[2J", "名前", "'", "nan", "a" * 300]
TEXTS = {
    "Filter": [
        *("kind == write", "kind == read and value > 0", "seq < 0", "seq > 5", "offset == 0x408", "value & 1"),
        *("task > 0", "common.in_channels > 64", "pe.op == add", "op == conv", "macs > 1", "layer < 3", "ne", "dev"),
        *("name == set", "set.level == 1", "width > 4", "latency_ns > 0", "reads > 1", "not value", "name ~ 'a'"),
    ],
    "Go to": ["1", "3", "17", "50%", "100%", "0x10", "900", "inf%"],
    "Search": ["0x", "a", "task", "equal", "0x408", "width", "?"],
    "Set in": ["pe.op=min", "common.in_width=3", "common.in_width=-1", "task+0x3f0[3]=1", "ne.nonlinear_mode=lut", "="],
    "Chip of": ["h13", "h16", "M1", "g9"],
    "Export to": [
        f"out.{end}" for end in ["txt", "csv", "parquet", "jsonl", "md", "html", "json", "onnx", "dot", "mmd"]
    ],
    "Save as": ["edited.hwx", "edited.ane", "edited.bin", "none/edited.hwx"],
    "name": ["dev.speed", "common.guess", "box.extra", "card.mode", "pe.op", "Bad Name"],
    "why": ["It follows the clock."],
    "bits": ["0", "7:4", "31:0", "63:32", "15:0", "3:9"],
    "values": ["off=0, on=1", "big=99999"],
    "scale": ["16", "0.5"],
    "chips": ["h13", "h13-h18", "all", "h99"],
}


class Monkey:
    """Most of its keys are ones that are bound where it is. `acts` says what it did."""

    def __init__(self, user, seed):
        self.user, self.app, self.acts = user, user.app, []
        self._random = random.Random(seed)

    async def act(self):
        pick = self._random
        if isinstance(self.app.focused, Input):
            await self._fill_in(self.app.focused)
        else:
            await pick.choices([self._press, self._turn, self._use_mouse, self._resize], [70, 9, 17, 4])[0]()
        # Some acts land while the work of the last is still running.
        await self.user.settle(jobs=pick.random() < 0.8)
        assert len(self.user.lines) == self.app.size.height

    def _key(self, key):
        self.acts.append(key)
        self.app.simulate_key(key)

    async def _press(self):
        pick, bound = self._random, self.app.screen.active_bindings
        if isinstance(self.app.screen, Dialog) and pick.random() < 0.15:
            self._key("escape")
        elif pick.random() < 0.3:
            self._key(pick.choice(STRAY_KEYS))
        else:
            self._key(pick.choice(sorted({each.binding.action: key for key, each in bound.items()}.values())))

    async def _turn(self):
        self._key(self._random.choice("0123456789r"))

    async def _fill_in(self, box):
        """Texts are put in whole, so that no path that is typed can lead out of the test's folder."""
        pick, screen = self._random, self.app.screen
        if isinstance(screen, Prompt):
            boxes = {next((start for start in TEXTS if screen.label.startswith(start)), ""): box}
        else:
            boxes = getattr(screen, "boxes", {"Search": box})
        for name, each in boxes.items():
            if pick.random() < (0.8 if len(boxes) == 1 or name in ("name", "why") else 0.1):
                each.value = pick.choice(TEXTS[name] if name in TEXTS and pick.random() < 0.85 else ODD_TEXTS)
                self.acts.append(f"{name}: {each.value!r}")
        await self.user.settle(jobs=False)
        if pick.random() < 0.1:
            await pick.choice([self._resize, self._use_mouse])()
        else:
            self._key(pick.choices(["enter", "escape", "tab", "shift+tab"], [60, 25, 10, 5])[0])

    async def _use_mouse(self):
        pick, (width, height) = self._random, self.app.size
        down, up = events.MouseDown, events.MouseUp
        kinds = pick.choice(
            [[down, up], [down, up], [down, up] * 2, [down, events.MouseMove, up]]
            + [[wheel] * 3 for wheel in (events.MouseScrollDown, events.MouseScrollUp)]
        )
        x, y = pick.choice([pick.randrange(width)] * 4 + [0, width - 1]), pick.randrange(height)
        for kind in kinds:
            if kind is events.MouseMove:
                x, y = pick.randrange(width), pick.randrange(height)
            self.acts.append(f"{kind.__name__} {x},{y}")
            self.app.post_message(kind(None, x, y, 0, 0, 1, pick.random() < 0.1, False, False, x, y))

    async def _resize(self):
        size = Size(*self._random.choice(SIZES))
        self.acts.append(f"{size.width}x{size.height}")
        await self.user.pilot.resize_terminal(*size)
