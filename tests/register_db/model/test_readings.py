"""An edit changes how a field reads only where it is asked to, and says what that costs."""

import pytest

from register_db import DatabaseError

HEIGHT = {"chip": "h16", "addr": 0x8, "bits": "16:0", "why": "A second look."}
ELSEWHERE = {"chip": "h16", "addr": 0x7000, "bits": "15:0", "why": "The same sweep."}


@pytest.mark.parametrize("reading", [{"type": "signed"}, {"type": "fp16"}, {"values": {"one": 1}}])
def test_a_place_on_another_chip_does_not_retype_the_first(editor, reading):
    editor.promote("pad.size", chip="h13", addr=0x2F000, bits="15:0", why="A sweep.")
    with pytest.raises(DatabaseError, match="is unsigned on h13"):
        editor.promote("pad.size", **ELSEWHERE, **reading)
    db = editor.promote("pad.size", **ELSEWHERE, type="scaled", scale=4).db
    assert [db.layout("task", chip).find("pad.size").decode(0xFFFF) for chip in ("h13", "h16")] == [65535, 262140]


@pytest.mark.parametrize(
    ("change", "status"),
    [
        ({"scale": 2}, "hypothesis"),
        ({"bias": 1}, "hypothesis"),
        ({"type": "signed"}, "hypothesis"),
        ({"scale": 2, "status": "confirmed"}, "confirmed"),
        ({"scale": 1, "description": "Rows."}, "confirmed"),
    ],
)
def test_a_new_reading_is_not_confirmed_by_the_old_evidence(editor, change, status):
    edit = editor.promote("common.in_height", **HEIGHT, **change)
    assert edit.db.layout("task", "h16").find("common.in_height").place.status == status
    assert any("is a hypothesis" in warning for warning in edit.warnings) == (status == "hypothesis")


def test_what_else_an_amendment_changes_is_said(editor):
    assert "is now signed on h13" in editor.promote("common.in_height", **HEIGHT, type="signed").warnings[0]
    edit = editor.promote("pe.op", chip="h16", addr=0x4500, bits="4:2", values={"add": 0, "odd": 7}, why="Seen once.")
    assert "these go: mul" in edit.warnings[0]


def test_an_undo_that_would_bring_back_a_clash_says_so(editor):
    editor.promote("pad.size", **ELSEWHERE)
    rejection = editor.reject("pad.size", why="No.").revision.id
    editor.promote("pad.mode", **ELSEWHERE)
    with pytest.raises(DatabaseError, match=f"undoing {rejection} would leave a fault"):
        editor.undo(rejection)
