"""Where findings go, earlier revisions, git, and writers that race or die."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from support.findings import FREE, contents, git, spot

import register_db
from register_db import DatabaseError, Editor

STORED = Path(__file__).with_name("stored") / "format-1"


def test_the_folder_comes_from_the_argument_then_the_environment_then_the_project(tmp_path, monkeypatch):
    for name, folder in (("given", "given"), ("usual", "usual"), ("near", "project/mmio-db")):
        Editor(tmp_path / folder).promote(f"pad.{name}", bits="0", **FREE)
    (tmp_path / "project/deep/down").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "project/deep/down")
    assert "pad.near" in register_db.load().fields
    assert Editor().folder == tmp_path / "project/mmio-db"
    monkeypatch.setenv("MMIO_DB", str(tmp_path / "usual"))
    assert "pad.usual" in register_db.load().fields
    assert "pad.given" in register_db.load(tmp_path / "given").fields
    assert "pad" not in register_db.load("@shipped").blocks


def test_with_no_folder_one_is_started_here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Editor().promote("pad.mode", bits="0", **FREE)
    assert "pad.mode" in register_db.load(tmp_path / "mmio-db").fields


def test_a_misspelt_folder_or_revision_is_refused(editor):
    with pytest.raises(DatabaseError, match="no such database folder"):
        register_db.load(editor.folder)
    editor.promote("pad.mode", bits="0", **FREE)
    for word in ("abcdef", "~2", "observaton", "0" * 12):
        with pytest.raises(DatabaseError, match="no revision"):
            register_db.load(f"{editor.folder}@{word}")


def test_a_folder_may_have_an_at_sign_in_its_name(tmp_path):
    (tmp_path / "me@home").mkdir()
    Editor(tmp_path / "me@home").promote("pad.mode", bits="0", **FREE)
    assert "pad.mode" in register_db.load(f"{tmp_path}/me@home@~0").fields


def test_every_revision_that_was_reported_comes_back(editor):
    seen = []

    def look(suffix=""):
        db = register_db.load(f"{editor.folder}{suffix}")
        seen.append((db.revision, db.fields))

    first = editor.promote("pad.mode", bits="7:6", **FREE)
    look()
    file = editor.folder / "fields" / "pad.mode.toml"
    for bits in ("9:8", "11:10"):
        file.write_text(file.read_text().replace(spot(editor.load(), "pad.mode")[1], bits))
        look()
    editor.rename("pad.mode", "pad.kind", why="Clearer.")
    look()
    look("@observation")
    editor.reject("pad.kind", why="No.")
    assert seen[0][0] == first.revision.id == first.db.revision
    assert len({revision for revision, _ in seen}) == 5
    for revision, fields in seen:
        again = register_db.load(f"{editor.folder}@{revision}")
        assert (again.fields, again.revision) == (fields, revision)
    assert [old.action for old in editor.log()] == ["reject", "rename", "edit", "promote"]
    assert spot(register_db.load(f"{editor.folder}@~2"), "pad.mode")[1] == "11:10"
    assert "pad" not in register_db.load(f"{editor.folder}@~4").blocks
    with pytest.raises(DatabaseError, match="earlier revision"):
        Editor(again).undo()


def test_a_revision_outlives_a_change_of_the_shipped_data(shipped, editor, tmp_path, monkeypatch):
    (shipped / "new.toml").write_text("# So that no other test has seen this state.\n")
    revision = editor.promote("pad.mode", bits="7:6", **FREE).db.revision
    shutil.rmtree(shipped / "mmio")
    assert editor.load().revision != revision
    assert "tm.queue" in register_db.load(f"{editor.folder}@{revision}").fields
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "empty"))
    with pytest.warns(UserWarning, match="which is not here"):
        assert "pad.mode" in register_db.load(f"{editor.folder}@{revision}").fields


def test_findings_stand_when_a_later_release_names_the_same_bits(shipped, editor):
    editor.promote("pad.mode", bits="7:4", **FREE)
    fields = (
        f'[field.edge.{name}]\nat = [{{ chips = "h13-h14", addr = 0x2f000, bits = "{bit}", status = "reported" }}]\n'
        for name, bit in (("low", 4), ("high", 7))
    )
    (shipped / "edge.toml").write_text('[block.edge]\nspace = "task"\n' + "".join(fields))
    with pytest.warns(UserWarning, match="overlaps your pad.mode on h13"):
        db = register_db.load(editor.folder)
    assert [placed.name for placed in db.layout("task", "h13").fields_at(0x2F000)] == ["pad.mode"]
    assert [placed.name for placed in db.layout("task", "h14").fields_at(0x2F000)] == ["edge.low", "edge.high"]
    assert register_db.check(editor.folder)
    assert spot(editor.reject("pad.mode", why="Theirs is better.").db, "edge.low")
    (editor.folder / "mine.toml").write_text(
        '[field.pad.new]\nat = [{ addr = 0x2f000, bits = "4", status = "reported" }]'
    )
    with pytest.raises(DatabaseError, match="overlap"):
        register_db.load(editor.folder)


def merged(folder, ada, bob):
    """Let two people work on branches of their own, then merge them."""
    folder.mkdir(exist_ok=True)
    git(folder, "init", "-q", "-b", "start")
    git(folder, "add", ".")
    git(folder, "commit", "-q", "--allow-empty", "-m", "Start")
    for name, work in (("ada", ada), ("bob", bob)):
        git(folder, "checkout", "-q", "-b", name, "start")
        work(Editor(folder, name))
        git(folder, "add", ".")
        git(folder, "commit", "-q", "-m", name)
    git(folder, "merge", "-q", "--no-edit", "ada")


def test_two_branches_merge_though_both_start_the_same_block_and_device(editor):
    def work(name, bits, known):
        def do(editor):
            editor.promote(f"pad.{name}", bits=bits, **FREE)
            editor.promote(f"phy.{name}", space="dptx-phy[1]", addr=int(bits) << 16, bits=bits, why="Seen.")
            editor.confirm(known, why="Sure.")
            editor.note(f"{name} was tried")

        return do

    merged(editor.folder, work("left", "1", "tm.queue"), work("right", "2", "tm.priority"))
    assert register_db.check(editor.folder) == []
    assert {"pad.left", "pad.right", "phy.left", "phy.right"} <= set(editor.load().fields)
    log = editor.log()
    assert [old.author for old in log] == ["bob"] * 4 + ["ada"] * 4
    assert "pad.left" not in register_db.load(f"{editor.folder}@{log[0].id}").fields
    after = editor.undo(log[-1].id)
    assert len(editor.log()) == 9
    assert register_db.load(f"{editor.folder}@{after.revision.id}").fields == after.db.fields
    assert ("pad.left" in after.db.fields, "pad.right" in after.db.fields) == (False, True)


def test_maintainers_merge_neighbouring_fields_of_one_file(shipped):
    merged(
        shipped,
        lambda editor: editor.promote("pe.op", chip="h12", addr=0x900, bits="4:2", why="Seen.", unit="steps"),
        lambda editor: editor.rename("pe.subtract", "pe.negate", why="Clearer."),
    )
    db = register_db.load()
    assert (spot(db, "pe.op", "h12")[0], db.field("pe.subtract").name) == (0x900, "pe.negate")


def test_check_lists_every_clash_of_a_merge_and_they_can_be_put_right(editor):
    def work(name):
        def do(editor):
            editor.promote(f"pad.{name}", bits="7:6", **FREE)
            editor.rename("pe.op", f"pe.{name}", why="Clearer.")

        return do

    merged(editor.folder, work("left"), work("right"))
    duplicate, overlap = register_db.check(editor.folder)
    assert "pe.left" in str(duplicate) and "pe.right" in str(duplicate)
    assert "pad.left" in str(overlap) and "pad.right" in str(overlap)
    editor.undo()
    editor.reject("pad.left", why="Bob is right.")
    assert register_db.check(editor.folder) == []


def test_work_goes_on_after_a_cherry_pick_without_its_ancestors(editor):
    first = editor.promote("pad.mode", bits="7:6", **FREE).revision
    second = editor.promote("pad.size", bits="3:0", **FREE).revision
    for path in editor.folder.rglob(f"*{first.id}*"):
        path.unlink()
    last = editor.undo(second.id).revision
    assert {name for name in register_db.load(f"{editor.folder}@{last.id}").fields if "pad." in name} == {"pad.mode"}


@pytest.mark.slow
def test_writers_at_once_lose_nothing_and_only_one_gets_the_same_bits(editor):
    script = """
import sys
from register_db import DatabaseError, Editor
folder, me = sys.argv[1:]
for name, bit in [(f"own{me}_{n}", 4 * int(me) + n) for n in range(3)] + [(f"same{me}", 31)]:
    try:
        Editor(folder, me).promote(f"pad.{name}", chip="h13", addr=0x2f000, bits=bit, why="Seen.")
    except DatabaseError as error:
        assert bit == 31 and "overlap" in str(error)
"""
    writers = [subprocess.Popen([sys.executable, "-c", script, editor.folder, str(me)]) for me in range(3)]
    assert [writer.wait() for writer in writers] == [0] * 3
    assert len([name for name in editor.load().fields if name.startswith("pad.")]) == len(editor.log()) == 10


KILLED = """
import os, signal, sys
from register_db import Editor
left, real = [int(sys.argv[2])], os.replace
def replace(old, new):
    left[0] -= str(new).startswith(sys.argv[1])
    if left[0] < 0:
        os.kill(os.getpid(), signal.SIGKILL)
    real(old, new)
os.replace = replace
Editor(sys.argv[1], "Ada").rename("pad.mode", "edge.kind", why="Clearer.")
"""


@pytest.mark.parametrize("renames", range(5))
def test_a_kill_at_any_step_leaves_all_of_a_change_or_none(editor, renames):
    editor.promote("pad.mode", bits="7:6", **FREE)
    killed = subprocess.run([sys.executable, "-c", KILLED, os.path.realpath(editor.folder), str(renames)])
    assert killed.returncode == -signal.SIGKILL
    name, count = ("edge.kind", 2) if renames else ("pad.mode", 1)
    assert (editor.load().field("pad.mode").name, len(editor.log())) == (name, count)
    editor.promote("pad.size", bits="3:0", **FREE)
    assert (editor.load().field("pad.mode").name, len(editor.log())) == (name, count + 1)
    assert register_db.check(editor.folder) == []
    assert not [path for path in contents(editor.folder) if "/." in f"/{path}"]


@pytest.mark.filterwarnings("ignore:the revision was made over")
def test_a_folder_of_format_1_opens_and_can_be_edited(tmp_path):
    editor = Editor(shutil.copytree(STORED, tmp_path / "old"), "Ada")
    log = editor.log()
    assert [old.action for old in log] == ["note", "reject", "rename", "confirm", "promote", "promote"]
    assert (log[0].outcome, log[-1].evidence[0].task) == ("Nothing changed.", 2)
    assert editor.load().layout("task", "h13").find("example.mode").decode(0x80) == "mirror"
    assert spot(register_db.load(f"{editor.folder}@{log[-1].id}"), "example.mode") == (0x2F000, "7:6", "hypothesis")
    assert spot(editor.undo(log[1].id).db, "example_phy.lane", None) == (0x24, "7:4", "hypothesis")


def test_history_from_a_later_release_is_refused_by_name(editor):
    editor.promote("pad.mode", bits="7:6", **FREE)
    (file,) = (editor.folder / "history").glob("*.toml")
    file.write_text(file.read_text().replace("format = 1", "format = 2"))
    with pytest.raises(DatabaseError, match=f"{file.name}.*upgrade"):
        editor.log()
    assert "pad.mode" in editor.load().fields
