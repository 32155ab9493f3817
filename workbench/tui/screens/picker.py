"""Choosing files: a folder's captures, logs and programs, with what each says about itself."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import ClassVar, NamedTuple

from textual.app import ComposeResult
from textual.dom import DOMNode

import register_db
from captures.errors import InputError
from captures.journal import JOURNAL_SUFFIX
from captures.journal_reader import is_journal
from captures.progress import Progress
from captures.recovery import live_journal
from captures.store import Capture
from workbench.core.loading import DbArgument, open_run
from workbench.core.text import count_of, printable
from workbench.render.figures import size_text
from workbench.tui.base.guard import FAULTS, reason
from workbench.tui.base.keys import Keys, key
from workbench.tui.base.theme import Line, cell, clip_left
from workbench.tui.screens.page import Page
from workbench.tui.widgets.bars import TextBar
from workbench.tui.widgets.lists import RowList
from workbench.tui.widgets.prompt import Prompt

__all__ = ["Picker"]

_PROGRAMS = (".hwx", ".ane", ".anec", ".bin")
_LOGS = (".log", ".txt", ".trace", ".csv", ".tsv", ".jsonl", ".gz", ".xz", ".bz2", ".zst")


class _About(NamedTuple):
    chip: str = ""
    source: str = ""
    content: str = ""
    labels: str = ""
    fault: str = ""


def _size(path: Path) -> str:
    try:
        return size_text(path.stat().st_size)
    except OSError:
        return ""


def _describe(path: Path, chip: str | None, db: DbArgument) -> _About:
    """Read as little as will do, and change nothing: a journal is not sealed, and a log is not imported."""
    try:
        if is_journal(path):
            if reader := live_journal(path):
                reader.close()
            return _About(source="journal", labels="LIVE" if reader else "to be recovered")
        if path.suffix.lower() == ".parquet":
            capture = Capture(path)
            info, content = capture.info, count_of(len(capture), "event")
        elif path.suffix.lower() in _PROGRAMS:
            run = open_run(path, chip, db)
            info, content = run.info, count_of(len(run.task_set), "task")
        else:
            return _About(source="log" if path.suffix.lower() in _LOGS else "")
    except FAULTS as fault:
        cause = getattr(fault, "cause", None) or reason(fault)
        return _About("?", "stream") if _wants_chip(fault) else _About(fault=cause)
    marks = ["RECOVERED"] * info.recovered
    labels = " ".join(marks + [f"{name}={value}" for name, value in info.labels.items()])
    return _About(info.chip or "", "SIMULATED" if info.simulated else info.source, content, labels)


def _wants_chip(fault: Exception) -> bool:
    return isinstance(fault, InputError) and fault.cause.endswith("give one with --chip")


class Picker(Page):
    """Enter opens the file under the cursor, together with any that are marked."""

    DEFAULT_CSS = "Picker > RowList { height: 1fr; }"
    BINDINGS: ClassVar[Keys] = [
        key("enter", "open", "Open the marked files and this one, or go into the folder", "open"),
        key("space", "mark", "Mark a file to compare; marks last across folders", "mark"),
        key("c", "chip", "Say which chip the file is from", "chip"),
        key("backspace,minus", "up", "Go to the folder above", "up", "-"),
        key("full_stop", "everything", "Show or hide files with other endings", "all files"),
    ]

    def __init__(
        self, start: Path, chip: str | None, db: DbArgument, choose: Callable[[list[str], list[str | None]], object]
    ) -> None:
        super().__init__()
        self._start, self._chip, self._db, self._choose = Path(os.path.abspath(start)), chip, db, choose
        self.folder = next(path for path in (self._start, *self._start.parents) if os.path.isdir(path))
        self.title_bar, self.files = TextBar(), RowList()
        self.marked: list[Path] = []
        self._paths: list[tuple[Path, bool]] = []
        self._about: dict[Path, _About] = {}
        self._chips: dict[Path, str] = {}
        self._everything = False

    def body(self) -> ComposeResult:
        yield from (self.title_bar, self.files)

    def topics(self) -> Sequence[tuple[str, DOMNode]]:
        return [("Choosing files", self)]

    @property
    def hint(self) -> Line:
        about = self._about.get(self._paths[self.files.cursor][0]) if self._paths else None
        if about and about.fault:
            return [(about.fault, "warning")]
        if self.marked:
            return [(f"{len(self.marked)} marked: ", "key"), (", ".join(path.name for path in self.marked), "")]
        return [("To compare, mark a file with space, then press enter on another.", "dim")]

    def on_mount(self) -> None:
        self._list(self.folder, self._start)

    def _list(self, folder: Path, cursor: Path | None = None) -> None:
        try:
            with os.scandir(folder) as entries:
                found = [
                    (Path(entry.path), os.path.isdir(entry.path)) for entry in entries if not entry.name.startswith(".")
                ]
        except OSError as fault:
            self.app.complain(fault)
            if self._paths:
                return
            found = []
        endings = (".parquet", JOURNAL_SUFFIX, *_PROGRAMS, *_LOGS)
        kept = [
            (path, is_folder)
            for path, is_folder in found
            if is_folder or self._everything or path.suffix.lower() in endings
        ]
        self.folder = folder
        self._paths = [(folder.parent, True)] * (folder != folder.parent) + sorted(
            kept, key=lambda each: (not each[1], each[0].name.lower())
        )
        rows = [path for path, _ in self._paths]
        first = next((row for row, (_, is_folder) in enumerate(self._paths) if not is_folder), min(1, len(rows) - 1))
        self.title_bar.show(
            [(" MMIO Workbench ", "tab"), (f" {clip_left(str(folder), self.app.size.width - 18)}", "bold")]
        )
        self.files.show(self._heading, len(rows), self._line, 0)
        self.files.move(rows.index(cursor) if cursor in rows else first)
        self._read_all([path for path, is_folder in self._paths if not is_folder])

    def _read_all(self, paths: list[Path]) -> None:
        def work(progress: Progress) -> None:
            db = register_db.load(self._db)
            for done, path in enumerate(paths):
                progress(done, len(paths))
                self._about[path] = (
                    _describe(path, self._chips.get(path, self._chip), db) if path.is_file() else _About()
                )
                if done % 32 == 31:
                    self.app.call_later(self.files.redraw)

        self.app.start(self, "Reading the folder", work, lambda _: self.files.redraw())

    @property
    def _names(self) -> int:
        return max(
            16, min(max(30, self.files.room - 70), max((len(path.name) + 1 for path, _ in self._paths[1:]), default=0))
        )

    def _heading(self) -> Line:
        return [
            cell("  name", self._names + 2),
            cell("chip", 6),
            cell("source", 9),
            cell("size", 7, right=True),
            cell("holds", 11, right=True),
            (" labels", ""),
        ]

    def _line(self, row: int) -> Line:
        path, is_folder = self._paths[row]
        if is_folder:
            return [("  ../" if path == self.folder.parent else f"  {path.name}/", "name bold")]
        about = self._about.get(path, _About())
        mark = f"{chr(ord('A') + self.marked.index(path) % 26)} " if path in self.marked else "  "
        line = [
            (mark, "key"),
            cell(path.name, self._names, "dim" if about.fault else "bold" if path in self.marked else ""),
        ]
        if about.fault:
            return [*line, (f"✗ {about.fault}", "removed")]
        return [
            *line,
            cell(self._chips.get(path, about.chip), 6, "read"),
            cell(about.source, 9, "warning" if about.source.isupper() else "dim"),
            cell(_size(path), 7, "dim", True),
            cell(about.content, 11, "", True),
            *(
                (f" {word}", "warning" if word.isupper() and "=" not in word else "dim")
                for word in about.labels.split(" ")
            ),
        ]

    def on_line_list_chosen(self) -> None:
        self.action_open()

    def action_open(self) -> None:
        if self._paths:
            path, is_folder = self._paths[self.files.cursor]
            if is_folder:
                self._list(path, self.folder if path == self.folder.parent else None)
            else:
                self._open(list(dict.fromkeys([*self.marked, path])))

    def _open(self, paths: list[Path]) -> None:
        for path in paths:
            if self._about.get(path, _About()).chip == "?" and path not in self._chips:
                self._ask_chip(path, lambda: self._open(paths))
                return
        self._choose([str(path) for path in paths], [self._chips.get(path, self._chip) for path in paths])

    def _ask_chip(self, path: Path, then: Callable[[], object]) -> None:
        def accept(text: str) -> Callable[[], object]:
            if text.strip():
                register_db.load(self._db).chip(text.strip())
                self._chips[path] = text.strip()
            else:
                self._chips.pop(path, None)
            self._read_all([path])
            return then

        guess = path.parent.name if path.parent.name[:1] == "h" and path.parent.name[1:].isdecimal() else ""
        hint = "A generation (h13), a SoC (t8103) or a name (M1)"
        self.app.push_screen(
            Prompt(f"Chip of {clip_left(printable(path.name), 40)}", accept, self._chips.get(path, guess), hint)
        )

    def action_chip(self) -> None:
        if self._paths and not self._paths[self.files.cursor][1]:
            self._ask_chip(self._paths[self.files.cursor][0], self.files.redraw)

    def action_mark(self) -> None:
        if self._paths and not self._paths[self.files.cursor][1]:
            path = self._paths[self.files.cursor][0]
            self.marked = (
                [other for other in self.marked if other != path] if path in self.marked else [*self.marked, path]
            )
            self.files.redraw()
            self.files.action_step(1)

    def action_up(self) -> None:
        self._list(self.folder.parent, self.folder)

    def action_everything(self) -> None:
        self._everything = not self._everything
        self._list(self.folder, self._paths[self.files.cursor][0] if self._paths else None)

    def clear(self) -> None:
        if self.marked:
            self.marked = []
            self.files.redraw()
            self.app.say("")
        elif any(isinstance(screen, Page) for screen in self.app.screen_stack[1:-1]):
            self.dismiss()
