"""The `mmio db` commands."""

import hashlib
import json

import pytest
from support.findings import m1n1_log
from support.svd import SVD

import register_db
from decoders.ane.task_builder import make_stream, make_task

PLACE = ("--chip", "h13", "--addr", "0x2f000", "--bits", "7:6")


@pytest.fixture
def db(mmio, tmp_path, monkeypatch):
    """Runs `mmio db` in a new folder, and gives the output of a command that must succeed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MMIO_AUTHOR", "Ada")

    def run(*arguments):
        status, out, err = mmio("db", *arguments)
        assert status == 0, err
        return out

    return run


def test_the_loop_from_promotion_to_an_earlier_revision(db, mmio, tmp_path):
    log = m1n1_log(tmp_path / "run.log", ("dptx-phy[1]", 0x24, 0x12340024, 0x50))
    place = ("--space", "dptx-phy[1]", "--addr", "0x24", "--bits", "7:4", "--values", "slow=1,fast=5")
    db("promote", "phy.rate", *place, "--why", "Follows the link rate.", "--evidence", "run.log:event=0")
    db("rename", "phy.rate", "phy.speed")
    assert "phy.speed" in mmio("decode", log)[1] and "fast" in mmio("decode", log)[1]
    newest, first = json.loads(db("log", "phy.speed", "--format", "json"))
    digest = hashlib.sha256(log.read_bytes()).hexdigest()
    assert first["evidence"] == [{"sha256": digest, "file": "run.log", "event": 0, "task": None}]
    assert "phy.rate" in mmio("decode", log, "--db", f"@{first['id']}")[1]
    assert "phy.speed" not in mmio("decode", log, "--db", "@documentation")[1]
    assert db("diff", first["id"], newest["id"]).split() == ["renamed", "phy.speed", "phy.rate", "->", "phy.speed"]
    db("undo")
    assert "(undone)" in db("log")
    assert "no faults" in db("check")


def test_search_finds_fields_rejected_ideas_and_notes(db, mmio):
    db("reject", "pad.mode", *PLACE, "--why", "It follows the Zebra stride.")
    db("note", "Swept zebra padding", "--chip", "M1", "--conditions", "macOS 13.5", "--outcome", "No bit moved.")
    found = json.loads(db("search", "ZEBRA", "--format", "json"))
    assert [field["name"] for field in found["rejected"]] == ["pad.mode"]
    assert [note["outcome"] for note in found["notes"]] == ["No bit moved."]
    assert "macOS 13.5" in db("search", "moved", "zebra", "--chip", "h13")
    assert db("search", "zebra", "--chip", "h16") == ""
    assert "tile_src.row_stride" in db("search", "0x1380c")
    status, _, err = mmio("db", "promote", "pad.mode", *PLACE, "--why", "Surely.")
    assert (status, "It follows the Zebra stride." in err) == (2, True)


def test_show_gives_places_credit_and_the_model_mark(db):
    shown = db("show", "tile_src.row_stride")
    assert all(words in shown for words in ("model-labelled", "0x1380c[31:6]", "rejected", "disassembly", "freedomtan"))
    assert "pe.op" in db("show", "pe") and "pe.op" in db("show")
    assert "disassembly" not in db("show", "tile_src.row_stride", "--basis", "observation")
    db("promote", "pad.mode", *PLACE, "--why", "Seen.")
    assert "model-labelled" not in db("show", "pad.mode")


def test_text_cannot_drive_the_terminal(db):
    evil = "\x1b[2J\x9b\u202e zebra"
    out = db("promote", "pad.mode", *PLACE, "--why", evil, "--description", evil, "--unit", evil, "--author", evil)
    out += db("reject", "pad.mode", "--why", evil) + db("note", evil, "--field", evil, "--outcome", evil)
    out += db("show", "pad") + db("show", "pad.mode") + db("log") + db("search", "zebra") + db("diff", "shipped")
    assert "zebra" in out
    assert not set(out) & set("\x1b\x9b\u202e")


def test_diff_of_two_generations(db):
    rows = {row["name"]: row for row in json.loads(db("diff", "M4", "h18", "--format", "json"))}
    stride = rows["tile_src.row_stride"]
    assert (stride["change"], stride["a"][:6], stride["b"][:6]) == ("moved", "0x4d18", "0x4d20")
    assert "pe.op" not in rows


def test_coverage_counts_set_bits_by_status(db, tmp_path):
    known = register_db.load()
    for name, words in (("empty", {}), ("full", {0x7000: 0xFF})):
        task = make_task(known, "h16", {"common.in_width": 7}, {0x7000: 0} | words)
        (tmp_path / f"{name}.bin").write_bytes(make_stream(known, "h16", [task]).data)
    db("promote", "pad.mode", "--chip", "h16", "--addr", "0x7000", "--bits", "2:0", "--why", "Seen.")
    empty, full = (
        json.loads(db("coverage", f"{n}.bin", "--chip", "M4", "--format", "json"))[0] for n in ("empty", "full")
    )
    assert {key: full["bits"][key] - empty["bits"][key] for key in full["bits"]} == {
        "confirmed": 0,
        "reported": 0,
        "hypothesis": 3,
        "unnamed": 5,
    }
    assert full["shares"]["unnamed_or_hypothesis"] == 8 / full["set_bits"]
    m1n1_log(tmp_path / "run.log", ("ane[0]", 0x1C24008, 0x26BC24008, 0x8000_0700))
    assert db("coverage", "run.log", "--chip", "M1").splitlines()[1].split() == (
        ["h13", "accesses", "1", "1", "4", "0.0%", "75.0%", "0.0%", "25.0%", "25.0%", "0.0%"]
    )


def test_import_then_export_to_a_file(db, mmio, tmp_path):
    (tmp_path / "tiny.svd").write_text(SVD)
    assert "4 devices" in db("import", "tiny.svd")
    db("export", "--space", "timer1", "-o", "timer.h")
    assert "#define TIMER1_BASE 0x40001000ull" in (tmp_path / "timer.h").read_text()
    assert "already exists" in mmio("db", "export", "-o", "timer.h")[2]


def test_check_lists_every_fault(db, mmio, tmp_path):
    (tmp_path / "mmio-db").mkdir()
    (tmp_path / "mmio-db/a.toml").write_bytes(b"\xff")
    (tmp_path / "mmio-db/b.toml").write_text("[field.nowhere.x]")
    status, out, err = mmio("db", "check")
    assert (status, len(out.splitlines()), err) == (2, 2, "mmio: 2 faults\n")


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("promote a.b --chip h13 --addr 1f800 --bits 1 --why x", "--addr takes a number"),
        ("promote a.b --chip h13 --addr 0x2f000 --bits 1 --why x --values a", "NAME=NUMBER"),
        ("promote a.b --chip h13 --addr 0x2f000 --bits 1 --why x --evidence gone.log", "gone.log"),
        ("reject pe.op --space header --why x", "--space needs --addr"),
        ("reject pe.op --source nobody --why x", "nobody"),
        ("reject a.b --why x", "--addr and --bits"),
        ("confirm pe.op --chip h11 --why x", "no place on h11"),
        ("show pe.opp", "did you mean pe.op"),
        ("show in_width", "did you mean common.in_width"),
        ("show --basis hearsay", "basis must be"),
        ("diff h13", "is a chip"),
        ("diff h16 h18 --space tsak", "no space 'tsak'"),
        ("undo", "nothing to undo"),
        ("export -o map.txt", "--format"),
        ("import gone.svd", "no such file"),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_nothing(db, mmio, tmp_path, command, cause):
    status, out, err = mmio("db", *command.split())
    assert (status, out, err.count("\n"), list(tmp_path.iterdir())) == (2, "", 1, [])
    assert cause in err


def test_a_rejection_keeps_the_credit_that_it_is_given(db):
    db("promote", "pad.mode", *PLACE, "--why", "A guess.")
    db("reject", "pad.mode", "--why", "Constant.", "--source", "corpus", "--labelled-by", "model")
    (place,) = register_db.load().field("pad.mode").places
    assert (place.status, place.sources, place.labelled_by) == ("rejected", ("corpus",), "model")


def test_a_release_is_restored_by_a_later_one_on_another_machine(db, mmio, shipped, tmp_path, monkeypatch):
    db("note", "Release 1", "--db", str(shipped))
    db("promote", "pad.mode", *PLACE, "--why", "A guess.")
    names = [register_db.load(folder).revision for folder in ("@shipped", None)]
    described = register_db.load().field("common.in_height").description
    file = shipped / "task" / "common.toml"
    file.write_text(file.read_text().replace(described, "Reworded."))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "elsewhere"))
    assert "Reworded." in db("show", "common.in_height")
    for name in names:
        status, out, err = mmio("db", "show", "common.in_height", "--db", f"@{name}")
        assert (status, err) == (0, "") and described in out


def test_a_warning_of_the_loader_is_one_line(db, mmio, shipped):
    db("promote", "pad.mode", *PLACE, "--why", "A guess.")
    place = '{ chips = "h13", addr = 0x2f000, bits = "7", status = "reported" }'
    (shipped / "later.toml").write_text(f'[block.edge]\nspace = "task"\n[field.edge.on]\nat = [{place}]\n')
    status, _, err = mmio("db", "show", "pad.mode")
    assert status == 0 and err.startswith("mmio: this release's edge.on overlaps") and err.count("\n") == 1
