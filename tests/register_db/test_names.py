"""Value names, names for one direction of access, and other projects' names."""

import json

import pytest
from support.traces import read, run_of, write

import register_db
import workbench
from register_db import DatabaseError, Editor
from register_db.lookup.other_names import OtherNames

UART = """<device><name>Uart</name><size>32</size><peripherals><peripheral>
<name>UART</name><baseAddress>0x4000</baseAddress><access>read-only</access><registers>
<register><name>RBR</name><addressOffset>0</addressOffset>
  <fields><field><name>DATA</name><bitRange>[7:0]</bitRange></field></fields></register>
<register><name>THR</name><addressOffset>0</addressOffset><access>write-only</access>
  <alternateRegister>RBR</alternateRegister>
  <fields><field><name>DATA</name><bitRange>[7:0]</bitRange></field></fields></register>
<register><name>DLL</name><addressOffset>0</addressOffset><access>read-write</access>
  <alternateRegister>RBR</alternateRegister></register>
<register><name>FCR</name><addressOffset>8</addressOffset><access>read-write</access>
  <fields><field><name>ON</name><bitRange>[0:0]</bitRange><access>write-only</access></field></fields></register>
<register><name>IIR</name><addressOffset>8</addressOffset></register>
<register><name>LSR</name><addressOffset>12</addressOffset></register>
</registers></peripheral></peripherals></device>"""


def test_a_write_only_register_names_the_writes_at_a_shared_address(editor, tmp_path, mmio):
    (tmp_path / "uart.svd").write_text(UART)
    assert "left out register UART.DLL" in editor.import_svd(tmp_path / "uart.svd").warnings[0]
    events = [make(offset, 65 + offset, "uart") for offset in (0, 8, 12) for make in (read, write)]
    names = ["uart.rbr", "uart.thr", "uart.iir", "uart.fcr", "uart.lsr", "uart.lsr"]
    rows = run_of(events, db=editor.folder).events(columns=["register", "uart.thr_data"])
    assert rows.register.tolist() == names
    assert rows["uart.thr_data"].dropna().to_dict() == {1: 65}
    changed = [{**event, "value": 66} if at == 1 else event for at, event in enumerate(events)]
    changes = workbench.diff(*(run_of(side, db=editor.folder) for side in (events, changed))).changes()
    assert "uart.thr" in changes.to_csv() and "uart.rbr" not in changes.to_csv()
    assert mmio("db", "export", "-o", tmp_path / "again.svd", "--space", "uart", "--db", editor.folder)[0] == 0
    again = Editor(tmp_path / "again", "Ada").import_svd(tmp_path / "again.svd").db
    assert run_of(events, db=again).events().register.tolist() == names


def test_reads_and_writes_may_be_promoted_apart(editor):
    editor.promote("dev.status", space="dev", addr=0, access="read", why="Polled.")
    editor.promote("dev.command", addr=0, access="write", why="Starts it.")
    editor.confirm("dev.command", why="Seen again.")
    rows = run_of([read(0, 1), write(0, 1)], db=editor.folder).events()
    assert rows.register.tolist() == ["dev.status", "dev.command"]
    with pytest.raises(DatabaseError, match="overlap"):
        editor.promote("dev.both", addr=0, why="A third.")
    with pytest.raises(DatabaseError, match="task is no device"):
        editor.promote("pe.x", chip="h13", addr=0x8800, bits="31", access="read", why="No.")


def test_one_value_is_named_and_the_rest_stay(editor):
    before = register_db.load().layout("task", "h13").fields["pe.op"]
    assert before.format(before.decode(6 << 2)) == "0x6" and before.encode("0x6") == before.encode("6") == 6 << 2
    db = editor.add_values("pe.op", {"sixth": 6}, chip="h13", why="Seen.").db
    assert db.layout("task", "h13").fields["pe.op"].place.values == {**before.place.values, "sixth": 6}
    assert "sixth" not in db.layout("task", "h16").fields["pe.op"].place.values
    after = editor.add_values("pe.op", {"product": 1}, why="Clearer.").db.layout("task", "h13").fields["pe.op"]
    assert (after.decode(1 << 2), after.encode("mul"), after.encode("sixth")) == ("product", 1 << 2, 6 << 2)
    for values, cause in (({"add": 5}, "add is value 0"), ({"big": 8}, "doesn't fit"), ({}, "NAME=NUMBER")):
        with pytest.raises(DatabaseError, match=cause):
            editor.add_values("pe.op", values, why="No.")


def test_a_plain_field_becomes_an_enum(editor, mmio):
    editor.promote("dev.rate", space="dev", addr=0, bits="7:4", why="Follows the rate.")
    assert mmio("db", "value", "dev.rate", "fast=5", "--why", "Seen.", "--db", editor.folder)[0] == 0
    assert editor.load().layout("dev", None).fields["dev.rate"].decode(0x50) == "fast"


@pytest.mark.parametrize(
    ("words", "field"),
    [("PECfg", "pe.op"), ("maccfg", "ne.op_mode"), ("aneRegs.Common.InDim.Win", "common.in_width"), ("0x22c", "pe.op")],
)
def test_search_finds_other_projects_names(mmio, words, field):
    found = json.loads(mmio("db", "search", words, "--chip", "h13", "--format", "json")[1])
    assert field in [each["name"] for each in found["fields"]] and found["other_names"][0]["sources"]


def test_a_clean_room_search_leaves_out_names_from_disassembly(mmio):
    assert "MACCfg" not in mmio("db", "search", "0x244", "--basis", "observation")[1]


def test_a_faulty_naming_is_reported(tmp_path):
    (tmp_path / "x.toml").write_text('[naming.x]\nat = [{ addr = 0, name = "A", fields = { B = "1:9" } }]\n')
    assert "naming x: bits must be HIGH:LOW" in str(*register_db.check(tmp_path))


def test_offsets_are_those_of_real_tasks(corpus):
    words = [word for word in OtherNames(register_db.load()).words if word.offset is not None]
    path = next(
        path
        for path in sorted(corpus.rglob("*.hwx"))
        if path.read_bytes()[0x4254:0x4258] == (6 << 26 | 0x17800).to_bytes(4, "little")
    )
    raw, tasks = path.read_bytes()[0x4000:0x4274], workbench.load(path).task_set
    assert len(words) == 0x274 // 4 - 7  # all but the record words
    for word in words:
        values, present = tasks.column(word.space, word.addr)
        assert present[0] and values[0] == int.from_bytes(raw[word.offset : word.offset + 4], "little")
