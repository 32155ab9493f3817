"""Promoting, confirming, rejecting, renaming and undoing."""

import hashlib

import pytest
from support.findings import FREE, contents, m1n1_log, spot

import register_db
import workbench
from decoders.ane.task_builder import make_stream, make_task
from register_db import DatabaseError, Editor, Evidence, RejectedError


def test_a_promoted_field_shows_in_a_program_made_before(editor, tmp_path):
    db = register_db.load()
    program = tmp_path / "tasks.bin"
    program.write_bytes(make_stream(db, "h16", [make_task(db, "h16", {"common.in_width": 8}, {0x7000: 0x380})]).data)
    editor.promote("pad.mode", chip="M4", addr=0x7000, bits="7:6", values={"zero": 0, "mirror": 2}, why="Seen.")
    editor.promote("pad.bytes", chip="h16", addr=0x7000, bits=(8, 4), scale=16, bias=1, why="Seen.")
    task = workbench.load(program, chip="h16", db=editor.folder).tasks().iloc[0]
    assert (task["pad.mode"], task["pad.bytes"]) == ("mirror", 64)
    assert spot(editor.load(), "pad.mode", "h16") == (0x7000, "7:6", "hypothesis")


def test_a_dry_run_previews_and_writes_nothing(editor):
    edit = editor.promote("pad.mode", bits="7:6", dry_run=True, **FREE)
    assert edit.db.layout("task", "h13").fields["pad.mode"].decode(0x80) == 2
    assert not editor.folder.exists()


REFUSALS = [
    ({"name": "pe.mine", "addr": 0x8800, "bits": "3"}, "overlap pe.op"),
    ({"name": "Pad.Mode"}, "snake case"),
    ({"name": "mode"}, "block.name"),
    ({"name": "../../x.y"}, "block.name"),
    ({"name": "pe.op", "addr": 0x8900}, "already at bits 4:2 of 0x8800"),
    ({"name": "pe.mine"}, "outside block pe"),
    ({"name": "tm.mine", "space": "task"}, "is in space ane"),
    ({"bits": "33:30"}, "32 bits"),
    ({"bits": "6:7"}, "HIGH:LOW"),
    ({"bits": None}, "give --bits"),
    ({"addr": 0x2F001}, "multiples of 4"),
    ({"chip": "h99"}, "unknown chip"),
    ({"chip": None}, "needs a chip"),
    ({"why": " "}, "reason"),
    ({"values": {"big": 4}}, "doesn't fit"),
    ({"values": {"Bad Name": 1}}, "snake case"),
    ({"type": "fp16"}, "takes 16 bits"),
    ({"scale": float("nan")}, "positive"),
    ({"status": "rejected"}, "status must be"),
    ({"sources": ["nobody"]}, "unknown source"),
    ({"space": "ane", "addr": 0x1800010}, "--space dart --addr 0x10"),
    ({"name": "tm.queue", "bits": None}, "is a field"),
    ({"name": "tm.push"}, "is a register"),
    ({"space": "pl011", "addr": 0x2000}, "outside device pl011"),
]


@pytest.mark.parametrize(("given", "cause"), REFUSALS)
def test_a_refusal_says_why_and_changes_nothing(editor, tmp_path, given, cause):
    with pytest.raises(DatabaseError, match=cause):
        editor.promote(**{"name": "pad.mode", "bits": "7:6", **FREE, **given})
    assert contents(tmp_path) == {}


def test_a_refusal_leaves_an_existing_folder_as_it_was(editor):
    editor.promote("pad.mode", bits="7:6", **FREE)
    before = contents(editor.folder)
    with pytest.raises(DatabaseError, match=r"overlap pad\.mode"):
        editor.promote("other.mode", bits="6:5", **FREE)
    assert contents(editor.folder) == before


@pytest.mark.parametrize("region", ["dptx-phy[1]", "widget[0]", "0000:09:00.0:region0"])
def test_a_device_starts_from_the_region_that_unknowns_shows(editor, tmp_path, region):
    if ":" in region:
        log = tmp_path / "vfio.log"
        log.write_text(f"vfio_region_write  ({region}+0x24, 0x50, 4)\n")
    else:
        log = m1n1_log(tmp_path / "run.log", (region, 0x24, 0x12340024, 0x50))
    unknown = workbench.load(log).unknowns().iloc[0]
    editor.promote("phy.lane", space=unknown.space, addr=unknown.addr, bits="7:4", why="Seen.")
    editor.promote("phy.spare", space=unknown.space, addr=0x28, bits="0", why="Seen.")
    run = workbench.load(log, db=editor.folder)
    assert list(run.events().register) == ["phy.lane"]
    assert run.unknowns().empty


@pytest.mark.parametrize("given", [{"space": "unknown"}, {"base": 0x12340000, "size": 0x4000}])
def test_a_device_starts_from_an_absolute_address(editor, tmp_path, given):
    log = tmp_path / "run.csv"
    log.write_text("op,addr,value\nwrite,0x12340024,0x50\nwrite,0x12340028,0x1\n")
    editor.promote("phy.lane", addr=0x12340024, bits="7:4", why="Seen.", **given)
    edit = editor.promote("phy.control", addr=0x12340028, why="Seen.", **given)
    assert edit.addr == 0x28
    assert list(workbench.load(log, db=editor.folder).events().register) == ["phy.lane", "phy.control"]


@pytest.mark.parametrize("space", ["dart", "ane.dart0", "ane2.dart1", "/arm-io/dart-ane"])
def test_an_instance_or_region_stands_for_its_device(editor, space):
    assert editor.promote("dart.mine", space=space, addr=0x3F00, bits="0", why="Seen.").space == "dart"


def test_a_known_field_gains_a_chip_and_keeps_its_reading(editor):
    db = editor.promote("tile_src.row_stride", chip="h12", addr=0x40, bits="31:6", why="Seen.").db
    assert db.layout("task", "h12").fields["tile_src.row_stride"].decode(0x80) == 128
    assert spot(db, "tile_src.row_stride") == (0x1380C, "31:6", "confirmed")


def test_a_field_moves_only_when_asked_and_only_on_that_chip(editor):
    editor.promote("pad.mode", bits="7:6", **FREE | {"chip": "h13-h15"})
    db = editor.promote("pad.mode", bits="9:8", replace=True, **FREE | {"chip": "h14"}).db
    assert [spot(db, "pad.mode", chip)[1] for chip in ("h13", "h14", "h15")] == ["7:6", "9:8", "7:6"]


def test_naming_values_keeps_a_place_confirmed_and_credited(editor):
    edit = editor.promote("pe.op", chip="h13", addr=0x8800, bits="4:2", values={"add": 0, "mine": 7}, why="Seen.")
    placed = edit.db.layout("task", "h13").fields["pe.op"]
    assert (placed.decode(0x1C), placed.place.status) == ("mine", "confirmed")
    assert placed.place.sources == register_db.load().layout("task", "h13").fields["pe.op"].place.sources


def test_confirming_on_one_soc_leaves_the_others(editor):
    db = editor.confirm("tm.queue", chip="M1", why="Traced.").db
    assert [spot(db, "tm.queue", chip)[2] for chip in ("t8103", "t6000", "h13")] == ["confirmed", *["reported"] * 2]


def test_rejecting_frees_the_bits_and_promoting_again_says_why(editor):
    db = editor.reject("pe.op", chip="h16", why="It never varies.").db
    assert spot(db, "pe.op", "h16") is None
    assert spot(db, "pe.op", "h15")
    again = {"chip": "h16", "addr": 0x4500, "bits": "4:2", "why": "Surely."}
    with pytest.raises(RejectedError, match="It never varies"):
        editor.promote("pe.op", **again)
    assert "It never varies" in editor.promote("pe.other", dry_run=True, **again).warnings[0]
    assert spot(editor.promote("pe.op", force=True, **again).db, "pe.op", "h16") == (0x4500, "4:2", "hypothesis")


def test_rejecting_a_move_says_that_the_shipped_place_is_back(editor):
    editor.promote("pe.op", chip="h13", addr=0x8900, bits="2:0", replace=True, why="Perhaps.")
    edit = editor.reject("pe.op", chip="h13", why="No.")
    assert spot(edit.db, "pe.op") == (0x8800, "4:2", "confirmed")
    assert edit.warnings == ["the shipped place stands again: bits 4:2 of 0x8800 on h13"]


def test_an_idea_is_rejected_without_ever_being_promoted(editor):
    editor.reject("pad.mode", bits="7:6", **FREE | {"why": "It follows the stride."})
    with pytest.raises(RejectedError, match="follows the stride"):
        editor.promote("pad.mode", bits="7", **FREE)
    edit = editor.promote("pad.mode", bits="9:8", values={"zero": 0}, **FREE)
    assert "follows the stride" in edit.warnings[0]
    assert edit.db.layout("task", "h13").fields["pad.mode"].decode(0) == "zero"


@pytest.mark.parametrize("old", ["pe.op", "pad.mode"])
def test_old_names_stay_as_aliases(editor, old):
    editor.promote("pad.mode", bits="7:6", **FREE)
    block, before = old.partition(".")[0], spot(editor.load(), old)
    editor.rename(old, f"{block}.second", why="Clearer.")
    db = editor.rename(old, f"{block}.third", why="Clearer.").db
    layout = db.layout("task", "h13")
    assert [layout.find(name).name for name in (old, f"{block}.second")] == [f"{block}.third"] * 2
    assert old not in layout.fields
    with pytest.raises(DatabaseError, match="old name"):
        editor.promote(old, bits="0", **FREE)
    back = editor.rename(f"{block}.third", old, why="It was fine.").db
    assert (back.field(f"{block}.third").name, spot(back, old)) == (old, before)


def test_a_renamed_register_keeps_its_fields(editor):
    assert spot(editor.rename("tm.push", "tm.go", why="Shorter.").db, "tm.queue") == (0x1C24008, "10:8", "reported")
    with pytest.raises(DatabaseError, match="taken"):
        editor.rename("tm.queue", "tm.push", why="Free now?")


def test_undo_walks_back_and_can_itself_be_undone(editor):
    editor.promote("pad.mode", bits="7:6", **FREE)
    editor.confirm("pad.mode", why="Sure.")
    assert spot(editor.undo().db, "pad.mode")[2] == "hypothesis"
    last = editor.undo()
    assert "pad" not in last.db.blocks
    with pytest.raises(DatabaseError, match="nothing to undo"):
        editor.undo()
    assert spot(editor.undo(last.revision.id).db, "pad.mode")[2] == "hypothesis"


def test_undoing_an_earlier_revision_keeps_later_ones(editor):
    first = editor.promote("pad.mode", bits="7:6", **FREE).revision
    second = editor.promote("pad.size", bits="3:0", **FREE).revision
    db = editor.undo(first.id[:6]).db
    assert (spot(db, "pad.mode"), spot(db, "pad.size")[1]) == (None, "3:0")
    editor.rename("pad.size", "pad.length", why="Clearer.")
    with pytest.raises(DatabaseError, match="has changed since"):
        editor.undo(second.id)


def test_a_revision_keeps_its_author_reason_and_evidence(editor, tmp_path):
    (tmp_path / "run.log").write_bytes(b"abc")
    why = 'Two lines,\nwith "quotes", a \\ and \x1b[31m.'
    editor.promote("pad.mode", bits="7:6", evidence=Evidence.of(tmp_path / "run.log", task=3), **FREE | {"why": why})
    (revision,) = Editor(editor.folder).log()
    assert (revision.author, revision.action, revision.why) == ("Ada", "promote", why)
    assert revision.evidence == (Evidence(hashlib.sha256(b"abc").hexdigest(), "run.log", None, 3),)
    assert editor.load().fields["pad.mode"].places[0].note == why


def test_maintainers_edit_the_shipped_files_in_place(shipped):
    file, editor = shipped / "task" / "pe.toml", Editor(shipped, "Ada")
    before = file.read_text()
    first = editor.reject("pe.op", chip="h16", why="No.").revision
    editor.rename("pe.subtract", "pe.negate", why="Clearer.")
    editor.promote("pe.use_src2", chip="h12", addr=0x900, bits="19", why="Seen.")
    db = register_db.load()
    assert (spot(db, "pe.op", "h16"), db.field("pe.subtract").name) == (None, "pe.negate")
    mine = db.layout("task", "h12").fields["pe.use_src2"].place
    assert (mine.sources, mine.labelled_by) == ((), "Ada")
    assert [line for line in file.read_text().splitlines() if "#" in line] == [
        line for line in before.splitlines() if "#" in line
    ]
    assert "pe.negate" not in register_db.load(f"@{first.id}").fields
    editor.undo(first.id)
    editor.undo()
    editor.undo()
    assert file.read_text() == before


KEYS = 'chips = "h13 h14", addr = 0x2f000, bits = "7:6", status = "reported"'
BY_HAND = {
    "lines": f"at = [\n  # First.\n  {{ {KEYS} }},  # Second.\n]",
    "one line": f"at = [{{ {KEYS} }}]  # First. # Second.",
    "no list": f"# First. # Second.\nat = {{ {KEYS} }}",
    "tables": "[[field.pad.mode.at]]  # First.\n" + KEYS.replace(", ", "  # Second.\n"),
}


@pytest.mark.parametrize("places", BY_HAND.values(), ids=BY_HAND)
def test_a_file_written_by_hand_keeps_its_comments_and_line_ends(editor, places):
    editor.folder.mkdir()
    file = editor.folder / "mine.toml"
    text = f'# Top.\n[block.pad]\nspace = "task"\n\n[field.pad.mode]  # Header.\n{places}\n\n# End.'
    file.write_bytes(text.replace("\n", "\r\n").encode())
    editor.confirm("pad.mode", chip="h14", why="Sure.")
    editor.promote("pad.mode", bits="9:8", replace=True, description="Padding.", **FREE)
    db = editor.rename("pad.mode", "pad.kind", why="Clearer.").db
    assert [spot(db, "pad.kind", chip)[1:] for chip in ("h13", "h14")] == [("9:8", "hypothesis"), ("7:6", "confirmed")]
    after = file.read_bytes()
    assert all(f"# {word}.".encode() in after for word in ("Top", "Header", "First", "Second", "End"))
    assert after.count(b"\n") == after.count(b"\r\n")
