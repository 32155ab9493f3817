"""The unknowns view and the promotion dialog, over the shipped database."""

import csv
import hashlib

import pytest
from support import queues
from support.programs import add_fields, save_hwx
from support.traces import save, write
from support.tui import using

import workbench
from register_db import Editor


@pytest.fixture
def findings(tmp_path):
    (tmp_path / "findings").mkdir()
    return tmp_path / "findings"


async def fill(user, **boxes):
    for name, text in boxes.items():
        user.app.screen.boxes[name].value = text
    await user.settle()


async def test_a_promoted_field_shows_at_once_and_in_a_capture_made_earlier(tmp_path, findings):
    earlier = save(tmp_path / "earlier.parquet", [write(0x10, 0x80, "gadget")])
    now = save(tmp_path / "now.parquet", [write(0x10, value, "gadget") for value in (0x40, 0x80, 0x80)])
    async with using(now, earlier, db=findings) as user:
        await user.press("4")
        assert user.row.split()[:4] == ["?", "gadget+0x10[31:0]", "4", "25%"]
        await user.press("enter")
        assert (user.view.title, user.view.main.current.seq) == ("Events", 0)
        await user.press("p")
        await fill(user, name="gadget.speed", bits="7:6", values="slow=1, fast=2", why="It follows the clock.")
        assert "now.parquet     fast ×2,  slow ×1" in user.screen
        assert "earlier.parquet fast ×1" in user.screen
        await user.press("enter")
        assert "gadget.speed" in user.row
        assert "slow" in user.row
        await user.press("r")
        assert "fast" in user.row
        await user.press("4")
        assert "Every bit that is set has a name" in user.screen
    assert workbench.load(earlier, db=findings).events(["gadget.speed"])["gadget.speed"].tolist() == ["fast"]
    [revision] = Editor(findings).log()
    [evidence] = revision.evidence
    assert (evidence.sha256, evidence.event) == (hashlib.sha256(now.read_bytes()).hexdigest(), 0)


async def test_undo_takes_back_own_changes_in_turn_and_leaves_another_shells(tmp_path, findings):
    async with using(save(tmp_path / "a.parquet", [write(0x10, 0x81, "gadget")]), db=findings) as user:
        await user.press("p")
        await fill(user, name="gadget.speed", bits="7:6", why="It follows the clock.")
        await user.press("enter")
        await user.answer("m", "look")
        await user.answer("f", "gadget.speed == 2")
        Editor(findings).promote("gadget.on", space="gadget", addr=0x10, bits="0", why="Seen elsewhere.")
        user.app.screen.watch_database()
        await user.settle()
        assert "★ look on?=1 speed?=2" in user.row
        await user.press("ctrl+z")
        assert "★" not in user.row and not list(workbench.Bookmarks(tmp_path / "a.parquet"))
        await user.press("ctrl+z")
        assert "gadget.on" in user.row and "speed" not in user.row
        assert user.complaints[-1].startswith("The filter is cleared")
        await user.press("ctrl+z")
        assert "Nothing to undo" in user.screen
        assert user.view.opened.changed_db() is None
    assert [revision.action for revision in Editor(findings).log()] == ["undo", "promote", "promote"]


async def test_a_new_folder_is_noticed_by_itself_and_a_broken_one_changes_nothing(tmp_path):
    async with using(save(tmp_path / "a.parquet", queues.setting(7, 1)), db=None) as user:
        await user.press("9")
        assert user.lines[0].split() == ["1", "Events", "4", "Unknowns", "7", "Info", "0", "Survey"]
        assert "No known queue has messages here" in user.screen
        (tmp_path / "staged").mkdir()
        (tmp_path / "staged" / "card.toml").write_text(queues.CARD)
        (tmp_path / "staged").rename("mmio-db")
        await user.until("9 Messages")
        await user.press("9")
        assert "control=7" in user.row
        (tmp_path / "mmio-db" / "more.toml").write_text("[field")
        user.app.screen.watch_database()
        await user.settle()
        assert "more.toml" in user.complaints[0] and "control=7" in user.row


async def test_a_long_device_name_is_cut_and_never_the_offset(tmp_path):
    device = "0000:09:00.0:some-long-region0"
    a, b = (save(tmp_path / f"{n}.parquet", [write(0x8024, n, device)]) for n in (4, 12))
    async with using(a, b, b, db=None) as user:
        for keys in ("3", "1", "s", ("escape", "4")):
            await user.press(*keys)
            assert "0+0x8024" in user.row, keys
    async with using(a, b, db=None) as user:
        assert user.row.count("0+0x8024") == 2


async def test_refusals_say_why_and_change_nothing(tmp_path, findings):
    program = save_hwx(tmp_path / "add.hwx", "h16", [(add_fields(), {0x3F0: 0x300})])
    Editor(findings).reject("common.guess", why="It never varied.", chip="h16", addr=0x3F0, bits="9:7")
    async with using(program, db=findings) as user:
        await user.answer("slash", "0x3f0")
        await user.press("p")
        boxes = user.app.screen.boxes
        assert [boxes[name].value for name in ("name", "bits", "chips")] == ["common.", "9:8", "h16"]
        await user.press("shift+tab", "l", "H", "H")
        assert boxes["bits"].value == "9:7"
        assert "6 ×1" in user.screen
        assert "common.guess at bits 9:7 was rejected: It never varied." in user.screen
        good = {"name": "common.guess", "why": "A hunch.", "values": "", "bits": "9:7", "scale": "", "chips": "h16"}
        faults = {"name": "Bad Name", "why": "", "values": "x", "bits": "40:7", "scale": "big", "chips": "h99"}
        for box, text in faults.items():
            await fill(user, **good | {"name": "common.other", box: text})
            await user.press("ctrl+s")
            assert "✗" in user.screen, box
        await fill(user, **good | {"scale": "16"})
        user.app.screen.type.value = "scaled"
        await user.press("ctrl+s")
        assert "Press enter again" in user.screen
        assert len(Editor(findings).log()) == 1
        await user.press("ctrl+s")
        assert user.row.split()[:3] == ["○", "guess", "96"]


async def test_unknowns_filter_export_and_promote_from_a_diff(tmp_path, findings):
    a, b = (save(tmp_path / f"{n}.parquet", [write(0, n, "gadget"), write(4, 0xFF00, "gadget")]) for n in (1, 3))
    async with using(a, b, db=findings) as user:
        await user.press("p")
        assert user.app.screen.boxes["bits"].value == "1"
        await user.press("escape", "4")
        await user.answer("f", "addr > 0")
        assert [row.split()[1] for row in user.rows] == ["gadget+0x4[31:0]"]
        await user.answer("e", "unknowns.csv")
        [row] = csv.DictReader((tmp_path / "unknowns.csv").read_text().splitlines())
        assert (row["lsb"], row["width"]) == ("0", "32")
        await user.press("p")
        assert user.app.screen.boxes["bits"].value == "31:0"
