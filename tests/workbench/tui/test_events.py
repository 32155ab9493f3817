import csv

import numpy as np
import pytest
from support.tui import BASE, CONFIG, STATUS, job_events, read, save_events, using, write
from textual import events

from captures.arrays import coded_text
from captures.events import CaptureInfo
from captures.schema import batch_from_columns
from captures.store import GROUP_ROWS, Capture, write_capture
from tracers.recorder import Recorder

LONG = 3 * GROUP_ROWS + 100


@pytest.fixture(scope="module")
def long_run(tmp_path_factory):
    """Each event writes its own number, except that the second row group is one long poll."""
    path, seq = tmp_path_factory.mktemp("long") / "long.parquet", np.arange(LONG)
    is_poll = seq // GROUP_ROWS == 1
    columns = {
        "kind": coded_text(is_poll.astype(int), ["write", "read"]),
        "addr": BASE + np.where(is_poll, STATUS, CONFIG),
        "width": np.full(LONG, 4),
        "value": np.where(is_poll, 0, seq),
    }
    write_capture(path, [batch_from_columns(columns)], CaptureInfo("test", "toy1"))
    return path


def seq(user):
    return user.view.main.current.seq


async def test_polls_fold_and_unfold_around_the_cursor(job):
    async with using(job) as user:
        assert [row.split()[0] for row in user.rows] == "0 1 2 3 4 5 11 12 13 14 15 16".split()  # noqa: SIM905
        assert user.rows[6] == "11 0.011000 R.4 toy.status 0x1 ×6 idle=1"
        await user.press("G", "z")
        assert (len(user.rows), seq(user)) == (17, 16)
        await user.press("z")
        assert (len(user.rows), seq(user)) == (12, 16)


async def test_every_key_that_moves(long_run):
    async with using(long_run, size=(48, 24)) as user:
        page = user.view.main.page_rows
        moves = {"j": 1, "down": 1, "space": page, "pagedown": page, "ctrl+f": page, "ctrl+d": page // 2}
        moves |= {"k": -1, "up": -1, "b": -page, "pageup": -page, "ctrl+b": -page, "ctrl+u": -(page // 2)}
        for key, rows in moves.items():
            before = seq(user)
            await user.press(key)
            assert seq(user) == before + rows, key
        for key, end in (("G", LONG - 1), ("g", 0), ("end", LONG - 1), ("home", 0)):
            await user.press(key)
            assert f"{end:#x} mode=" in user.row
        await user.press("l")
        assert "W.4" not in user.lines[4]
        await user.press("h")
        assert "W.4" in user.lines[4]


async def test_rows_run_on_across_row_groups(long_run):
    async with using(long_run) as user:
        await user.answer("colon", str(GROUP_ROWS - 1))
        await user.press("j")
        assert (seq(user), "×65,536" in user.row) == (2 * GROUP_ROWS - 1, True)
        await user.press("j")
        assert f"{2 * GROUP_ROWS:#x}" in user.row
        await user.answer("colon", "50%")
        assert seq(user) == (LONG - 1) // 2
        assert "polls are unfolded" in user.screen
        await user.answer("colon", str(LONG))
        assert f"the last is {LONG - 1:,}" in user.screen
        await user.press("escape")
        await user.answer("f", "value in (5, 140000, 196700)")
        assert [row.split()[0] for row in user.rows] == ["5", "140000", "196700"]
        await user.press("escape")
        await user.answer("slash", "0x2abcd")
        assert seq(user) == 0x2ABCD


async def test_the_mouse(long_run):
    async with using(long_run) as user:
        rows = user.view.main
        await user.click("0x3 mode")
        assert seq(user) == 3
        rows.post_message(events.MouseScrollDown(rows, 5, 5, 0, 1, 0, False, False, False))
        await user.settle()
        assert (rows.top, seq(user)) == (3, 3)
        await user.pilot.click(rows, offset=(79, rows.page_rows))
        await user.settle()
        assert f"{LONG - 1:#x}" in user.screen
        await user.pilot.click(user.view.strip, offset=(1 + 51, 0))
        await user.settle()
        assert seq(user) == pytest.approx(LONG * 51 / 68, rel=0.01)
        assert user.lines[2].index("▲") == 52


async def test_from_a_doorbell_to_its_tasks_and_its_interrupt(job):
    async with using(job) as user:
        await user.press("t")
        assert "No tasks belong" in user.screen
        await user.press("right_square_bracket")
        assert "toy.push" in user.row
        await user.press("i")
        assert "irq done" in user.row  # not the timer's, which comes first
        await user.press("u")
        assert "complete" in user.row
        await user.press("backspace", "ctrl+o", "enter")
        assert (user.view.title, user.row.split()[:2]) == ("Tasks", ["0", "#4"])
        await user.press("u")
        assert "submit" in user.row
        await user.press("left_square_bracket", "left_square_bracket", "i")
        assert "irq timer" in user.row
        assert "No interrupt is linked to event 0" in user.screen


async def test_history_and_state(job):
    async with using(job) as user:
        await user.press("v")
        assert "Put the cursor on a read or write" in user.screen
        await user.press("j", "v")
        assert [row.split()[2:5] for row in user.rows] == [
            ["W.4", "0x00000021", "mode=fast"],
            ["W.4", "0x00000020", "0x1"],
            ["R.4", "0x00000120", "0x100"],
        ]
        await user.press("j", "enter")
        assert seq(user) == 15
        await user.press("s")
        assert [row.split()[1:6] for row in user.rows] == [
            ["toy.status", "—", "0x1", "R", "#11"],
            ["toy.config", "0x20", "—", "W", "#15"],
            ["toy.push", "0x4", "—", "W", "#3"],
            ["toy+0x40", "0x30", "—", "W", "#2"],
        ]
        await user.press("G", "enter")
        assert seq(user) == 2


async def test_filter_completion_and_errors(job, tmp_path):
    async with using(job) as user:
        await user.answer("f", "kind == wrte")
        typed, marks, cause = user.lines[-3:]
        assert (marks.index("^"), marks.count("^")) == (typed.index("wrte"), 4)
        assert "did you mean write" in cause
        await user.press("escape", "ampersand")
        await user.type("kind == write and toy.q")
        assert "toy.queue" in user.lines[-1]
        await user.press("tab")
        await user.type(" == 4")
        await user.press("enter")
        assert [row.split()[3] for row in user.rows] == ["toy.push"]
        await user.answer("e", "out.csv")
        assert [row["register"] for row in csv.DictReader((tmp_path / "out.csv").read_text().splitlines())] == [
            "toy.push"
        ]
        await user.answer("e", "out.csv")
        assert "already exists" in user.screen
        await user.press("escape")
        await user.answer("f", "__import__('os').mkdir('ran')")
        assert "✗" in user.screen
        assert not (tmp_path / "ran").exists()
        await user.press("escape", "escape")
        assert (len(user.rows), seq(user)) == (12, 3)
        await user.answer("f", "common.in_channels > 64")
        assert (user.view.title, [row.split()[0] for row in user.rows]) == ("Tasks", ["1"])


async def test_search_and_copy(job):
    async with using(job) as user:
        await user.answer("slash", "CONFIG")
        found = [seq(user)]
        for key in "nnnN":
            await user.press(key)
            found.append(seq(user))
        assert found == [1, 15, 16, 1, 16]
        await user.press("y")
        assert user.app.clipboard == "16 0.016000 R.4 toy.config 0x120 mode=slow depth?=2 toy+0x4[8]=0x1"
        await user.answer("slash", "nowhere")
        assert "Not found: nowhere" in user.screen


async def test_bookmarks_outlast_the_app(job):
    async with using(job) as user:
        await user.press("j")
        await user.answer("m", "look here")
        assert "★ look here" in user.row
        await user.press("2", "j")
        await user.answer("m", "")
    async with using(job) as user:
        await user.press("apostrophe")
        assert user.rows == ["job.parquet event 1 look here", "job.parquet task 1"]
        await user.press("j", "enter")
        assert (user.view.title, user.row.split()[0]) == ("Tasks", "1")
        await user.press("apostrophe", "d", "q", "1", "j")
        assert "★" not in user.row


async def test_a_damaged_row_group_leaves_the_rest_readable(long_run, tmp_path):
    data, metadata = bytearray(long_run.read_bytes()), Capture(long_run).metadata
    column = metadata.row_group(2).column(metadata.schema.names.index("value"))
    data[column.data_page_offset + column.total_compressed_size // 2] ^= 0xFF
    (tmp_path / "hurt.parquet").write_bytes(data)
    async with using("hurt.parquet") as user:
        await user.press("G")
        assert seq(user) == LONG - 1
        await user.answer("colon", str(3 * GROUP_ROWS))
        await user.press("k", "v", "s")
        assert "65,536 events can't be read" in user.row
        assert "row group 2" in user.complaints[0]


async def test_an_empty_run_takes_every_key(tmp_path):
    async with using(save_events(tmp_path / "empty.parquet", [])) as user:
        assert "This run has no events" in user.screen
        await user.press(*"jGtiuvmpyzn", "enter", "right_square_bracket", "tab", "enter", "Z", "tab", "tab", "h")
        for tab in "2456":
            await user.press(tab, "j", "enter", "m", "p", "x", "u", "t", "y")
        await user.press("6")
        assert "No work was submitted" in user.screen and "Jobs" not in user.lines[0]


async def test_a_recording_is_followed_until_it_ends(tmp_path):
    recorder = Recorder(tmp_path / "live.parquet", CaptureInfo("test", "toy1"))
    recorder.mark("first")
    async with using("live.parquet") as user:
        assert "LIVE" in user.lines[0]
        count = GROUP_ROWS + 5
        columns = {"kind": ["write"] * count, "addr": np.full(count, BASE + CONFIG), "value": np.arange(count)}
        recorder.extend(batch_from_columns(columns))
        recorder.mark("second")
        await user.until("mark second")
        assert seq(user) == count + 1
        await user.press("g")
        recorder.mark("third")
        recorder.close()
        await user.until("The recording has ended")
        assert (seq(user), user.view.main.count, "LIVE" in user.lines[0]) == (0, count + 3, False)
        await user.answer("f", f"seq == {count + 2}")
        assert "third" in user.row


async def test_users_text_stays_text(tmp_path):
    nasty = "[bold red]x[/] \x1b[2J[/]"
    shown = "[bold red]x[/] \\x1b[2J[/]"
    rows = [{"kind": "mark", "name": nasty}, read(0x5000, 1) | {"device": nasty, "note": nasty}, write(CONFIG, 1)]
    path = save_events(tmp_path / "[b]\x1b.parquet", rows + job_events()[:1], labels={nasty: nasty}, notices=[nasty])
    async with using(path, size=(160, 30)) as user:
        for keys in ((), ("j", "v"), ("escape", "s"), ("escape", "4"), ("7",), ("o",)):
            await user.press(*keys)
            assert "\x1b" not in user.screen
            assert shown[:9] in user.screen or shown[-9:] in user.screen, keys
        await user.press("escape", "1")
        await user.answer("m", nasty)
        assert f"★ {shown}" in user.row
        await user.answer("f", nasty)
        assert "\x1b" not in user.screen


async def test_doorbell_keys_typed_ahead_add_up(tmp_path):
    marks = [{"kind": "mark", "name": f"mark {number}"} for number in range(5)]
    async with using(save_events(tmp_path / "marks.parquet", marks)) as user:
        for direction in (1, 1, 1, -1):
            user.view.action_submission(direction)
        await user.settle()
        assert "mark 2" in user.row
