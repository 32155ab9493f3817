"""Programs written against a release keep working, and what they stored still opens."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import surface

import register_db
import workbench
from tracers.simulated.demo import record_demo

RELEASE = Path(__file__).with_name("e7a2e9b")
OFFERED = json.loads((RELEASE / "surface.json").read_text())
COLUMNS = json.loads((RELEASE / "columns.json").read_text())
OPTIONAL_KINDS = ("VAR_POSITIONAL", "VAR_KEYWORD")


def assert_takes_the_same_calls(then, now):
    if then is None:
        return
    by_position = [parameter for parameter in then if "POSITIONAL" in parameter[1]]
    assert [parameter[0] for parameter in now[: len(by_position)]] == [parameter[0] for parameter in by_position]
    today = {name: (kind, default) for name, kind, default in now}
    for name, kind, default in then:
        kind_now, default_now = today.pop(name)
        assert kind_now in (kind, "POSITIONAL_OR_KEYWORD")
        assert default in ("required", default_now)
    assert [
        name for name, (kind, default) in today.items() if default == "required" and kind not in OPTIONAL_KINDS
    ] == []


def test_every_command_takes_what_it_took():
    today = surface.commands()
    for command, parameters in OFFERED["commands"].items():
        for flag, then in parameters.items():
            now = today[command].pop(flag)
            assert now["takes"] in (then["takes"], "many" if then["takes"] == "one" else None), (command, flag)
            assert now["required"] <= then["required"], (command, flag)
            assert not now["choices"] or set() < set(then["choices"]) <= set(now["choices"]), (command, flag)
        assert [flag for flag, added in today[command].items() if added["required"]] == [], command


@pytest.mark.parametrize("path", OFFERED["names"])
def test_a_name_takes_the_calls_that_it_took(path):
    then, now = OFFERED["names"][path], surface.describe(*path.split(":"))
    assert_takes_the_same_calls(then["signature"], now["signature"])
    for member, signature in then["members"].items():
        assert_takes_the_same_calls(signature, now["members"][member])


def test_every_field_answers_to_its_name():
    db = register_db.load("@shipped")
    today = {name for field in (*db.fields.values(), *db.registers.values()) for name in (field.name, *field.aliases)}
    assert set(OFFERED["fields"]) - today == set()


def test_runs_and_diffs_keep_their_columns_and_attributes(tmp_path):
    record_demo(register_db.load(), tmp_path)
    run, diff = (
        workbench.load(tmp_path / "h13.parquet"),
        workbench.diff(tmp_path / "h13.parquet", tmp_path / "h16.parquet"),
    )
    for name, owner in (("run", run), ("diff", diff)):
        for table, columns in COLUMNS[name].items():
            assert [column for column in getattr(owner, table)().columns if column in columns] == columns
        assert [attribute for attribute in COLUMNS["attributes"][name] if not hasattr(owner, attribute)] == []
    assert isinstance(diff, workbench.Diff)
    assert {type(diff.a), type(diff.b), type(run.with_db(run.db))} == {workbench.Run}


@pytest.mark.parametrize("old_path_first", [True, False])
def test_the_old_path_of_diff_leaves_the_function_in_place(old_path_first):
    lines = ["from workbench.diff.result import Diff", "import workbench; function = workbench.diff"]
    check = (
        "import workbench.diff.result as r\n"
        "assert Diff is r.Diff is workbench.Diff and workbench.diff is function and function.__name__ == 'diff'"
    )
    subprocess.run([sys.executable, "-c", "\n".join([*lines[:: 1 if old_path_first else -1], check])], check=True)


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(RELEASE / "stored", tmp_path / "stored")


@pytest.mark.filterwarnings("ignore::workbench.Notice")
@pytest.mark.parametrize("name", ["sealed.parquet", "unsealed.parquet.journal"])
def test_a_stored_capture_and_journal_open_whole(stored, name):
    run = workbench.load(stored / name)
    assert (run.chip.name, run.info.labels, run.info.simulated) == ("t8103", {"model": "café"}, True)
    events = run.arrow("events", ["kind", "name", "addr", "value", "link", "data", "same_as"]).read_all().to_pylist()
    assert [tuple(event.values()) for event in events] == [
        ("mark", "start", None, None, None, None, None),
        ("write", None, 0x26BC24008, 0x405, None, None, None),
        ("queue", "submit", None, None, 1, None, None),
        ("memory", "input", 0x40, 4, 2, b"\1\2\3\4", None),
        ("memory", "input", 0x40, 4, 2, None, 3),
        ("read", None, 0x1000, 0xFFFFFFFFFFFFFFFE, None, None, None),
        ("queue", "complete", None, None, 2, None, None),
        ("irq", "ane", None, 416, 6, None, None),
    ]


def test_stored_bookmarks_open(stored):
    assert list(workbench.Bookmarks(stored / "sealed.parquet")) == [("event", 1, "the doorbell é"), ("task", 0, "")]


@pytest.mark.filterwarnings("error")
def test_a_stored_database_folder_opens_with_its_history_and_takes_edits(stored):
    editor = register_db.Editor(stored / "mmio-db", "Example")
    log = editor.log()
    assert [revision.action for revision in log] == ["note", "reject", "rename", "promote"]
    placed = editor.load().layout("task", "h13").find("pad.mode")
    assert (placed.name, placed.decode(0x80)) == ("pad.kind", "mirror")
    assert register_db.load(f"{editor.folder}@{log[-1].id}").field("pad.mode").name == "pad.mode"
    assert editor.confirm("pad.kind", why="Seen again").db.field("pad.kind").places[0].status == "confirmed"
