"""Opening files, and the habits that every screen shares."""

import os
import pty
import select
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from support.tui import CONV, job_events, save_events, save_program, stream, using
from textual import events

from captures.events import CaptureInfo
from tracers.recorder import Recorder
from workbench.tui.views import unknowns as unknowns_view


@pytest.fixture
def folder(tmp_path):
    save_events(tmp_path / "a.parquet", job_events(), labels={"op": "relu"}, simulated=True)
    (tmp_path / "broken.hwx").write_bytes(b"\xce\xfa\xef\xbe")
    save_program(tmp_path / "net.hwx", [CONV] * 3)
    (tmp_path / "notes.md").write_text("Not a run.")
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub" / "bare.bin").write_bytes(stream([CONV | {"common.in_width": 9}]).data)
    return tmp_path


async def test_the_picker_lists_and_opens(folder):
    with Recorder(folder / "z.parquet", CaptureInfo("test", "toy1")):
        async with using() as user:
            words = [row.split() for row in user.rows]
            assert [row[0] for row in words] == [
                "../",
                "sub/",
                "a.parquet",
                "broken.hwx",
                "net.hwx",
                "z.parquet.journal",
            ]
            assert words[2][1:3] + words[2][4:] == ["toy1", "SIMULATED", "kB", "17", "events", "op=relu"]
            assert (words[3][1], words[4][1:3], words[4][-2:], words[5][-1]) == (
                "✗",
                ["g1", "hwx"],
                ["3", "tasks"],
                "LIVE",
            )
            await user.press("full_stop")
            assert "notes.md" in user.screen
            await user.press("j", "enter")
            assert "broken.hwx: offset" in user.complaints[0]
            await user.click("net.hwx", times=2)
            assert (user.view.title, len(user.rows)) == ("Tasks", 3)
            await user.press("o", "escape")
            assert user.view.is_on_screen


async def test_marks_last_across_folders_and_a_bare_stream_is_asked_its_chip(folder):
    async with using(folder) as user:
        await user.press("space", "escape", "G", "space", "g", "j", "enter", "minus", "enter", "enter")
        assert "Chip of bare.bin" in user.screen
        await user.type("g9")
        await user.press("enter")
        assert "unknown chip 'g9'" in user.screen
        await user.press("backspace")
        await user.type("1")
        await user.press("enter")
        assert [Path(run.name).name for run in user.view.opened.runs] == ["net.hwx", "bare.bin"]
        assert user.view.title == "Diff"
        await user.press("o")
        await user.answer("c", "toy1")
        assert user.row.split()[:2] == ["net.hwx", "toy1"]


@pytest.mark.parametrize("name", ["missing[/].parquet", "broken.hwx"])
async def test_a_bad_file_gives_a_message_and_the_picker(folder, name):
    async with using(name) as user:
        assert user.complaints[0].startswith(name)
        await user.press("g", "j", "j", "enter")
        assert user.view.title == "Events"


async def test_notices_and_recovery_show(tmp_path):
    path = save_events(tmp_path / "cut.parquet", job_events(), recovered=True, notices=["3 events were lost"])
    async with using(path) as user:
        assert "RECOVERED" in user.lines[0]
        assert "1 notice (7) cut.parquet: 3 events were lost" in user.lines[-2]
        await user.click("Info")
        assert "! notice   3 events were lost" in user.screen
        assert "events     17" in user.screen


async def test_long_work_shows_progress_and_can_be_cancelled(job, monkeypatch):
    stopped, real = threading.Event(), unknowns_view.rank_bits

    def endless(runs, progress):
        try:
            while not stopped.wait(0.005):
                progress(1, 4)
        finally:
            stopped.set()

    async with using(job) as user:
        monkeypatch.setattr(unknowns_view, "rank_bits", endless)
        await user.pilot.press("4")
        while "25%  esc cancel" not in user.screen:
            await user.pilot.pause(0.02)
        await user.press("escape")
        assert stopped.wait(30)
        assert "Cancelled: Ranking" in user.screen
        monkeypatch.setattr(unknowns_view, "rank_bits", real)
        await user.press("4")
        assert "toy+0x40[31:0]" in user.screen


async def test_help_palette_theme_footer_and_quit(job):
    def paper():
        return user.app.screen.get_style_at(40, 8).bgcolor.triplet

    async with using(job) as user:
        dark = paper()
        await user.press("T")
        assert sum(dark) < 100 < 700 < sum(paper())
        await user.click("help", after=23)
        assert "v Show the register's history of values" in user.rows
        await user.press("G")
        assert "set aside as noise" in user.screen
        await user.press("escape", "ctrl+p")
        await user.type("unfold polls")
        await user.until("Key: z")
        await user.press("enter")
        await user.until("Polls are unfolded")
        await user.press("tab")
        assert user.app.focused is user.view.inspector.fields
        await user.press("shift+tab")
        assert user.app.focused is user.view.main
        await user.pilot.press("q")
        assert user.app.return_code == 0


async def test_keys_typed_ahead_reach_the_prompt(job):
    async with using(job) as user:
        for key, character in (("colon", ":"), ("1", "1"), ("4", "4"), ("enter", None)):
            user.app.post_message(events.Key(key, character))
        await user.settle()
        assert "irq done" in user.row


async def test_no_color_leaves_only_greys(job, monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    async with using(job) as user:
        styles = {segment.style for strip in user.app.screen._compositor.render_strips() for segment in strip}
        assert all(len(set(style.color.triplet)) == 1 for style in styles if style and style.color)


async def test_a_tiny_terminal_survives_every_view(job):
    async with using(job, job, size=(24, 8)) as user:
        await user.press(*"1j2j4j5j6j73", "question_mark", "escape", "f", "escape")
        await user.pilot.resize_terminal(120, 30)
        await user.settle()
        assert "No differences" in user.screen


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [((), "needs a terminal"), (("-",), "standard input"), (("a", "--baseline", "b"), "needs two files")],
)
def test_the_command_refuses_with_a_reason(mmio, arguments, cause):
    status, out, err = mmio("tui", *arguments)
    assert (status, out, cause in err) == (2, "", True)


def test_the_command_on_a_real_terminal_paints_without_pandas(job):
    code = "import sys; from workbench.cli.main import main; sys.exit(main(sys.argv[1:]) or 'pandas' in sys.modules)"
    terminal, child = pty.openpty()
    environment = {**os.environ, "TERM": "xterm-256color", "COLUMNS": "80", "LINES": "24"}
    command = [sys.executable, "-c", code, "tui", job]
    with subprocess.Popen(command, stdin=child, stdout=child, stderr=child, env=environment) as process:
        seen = b""
        while process.poll() is None:
            if select.select([terminal], [], [], 0.1)[0]:
                seen += os.read(terminal, 1 << 16)
                if b"17 ms" in seen or b"16 ms" in seen:
                    os.write(terminal, b"q")
                    seen = b""
    os.close(terminal)
    os.close(child)
    assert process.returncode == 0
