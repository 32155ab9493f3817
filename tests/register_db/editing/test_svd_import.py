"""Importing CMSIS-SVD."""

import pytest
from cmsis_svd import SVDParser
from support.findings import contents
from support.svd import SVD

import register_db
import workbench
from register_db import DatabaseError, Editor
from register_db.exchange import export


@pytest.fixture(scope="module")
def imported(tmp_path_factory):
    folder = tmp_path_factory.mktemp("svd")
    (folder / "tiny.svd").write_text(SVD)
    return Editor(folder / "db", "Ada").import_svd(folder / "tiny.svd")


def test_a_log_decodes_by_address_with_no_chip(imported, tmp_path):
    expected = {
        0x40000000: "timer0.ctrl",
        0x40001004: "timer1.shadow",
        0x40000008: "timer0.count",
        0x40000018: "timer0.cc[2]",
        0x40000024: "timer0.outb",
        0x40000144: "timer0.ch_limit[2]",
        0x4000112C: "timer1.ch_dma_ptr[1][1]",
        0x400003F0: "timer0+0x3f0",
        0x40002004: "clock.start",
        0x40002008: "power.ram",
        0x40003000: "tiny1_pl011.dr",
    }
    (tmp_path / "run.csv").write_text("op,addr,value\n" + "".join(f"write,{addr:#x},0x1\n" for addr in expected))
    events = workbench.load(tmp_path / "run.csv", db=imported.db.folder).events()
    assert dict(zip(events.addr, events.register, strict=True)) == expected


def test_fields_in_every_style_read_their_bits(imported):
    layout = imported.db.layout("timer1", None)
    assert {placed.name.removeprefix("timer1.shadow_"): placed.decode(0x9_0425) for placed in layout.fields_at(4)} == {
        "en": True,
        "mode": "free_run",
        "next": "free_run",
        "last": "4",
        "pin0": 1,
        "pin1": 2,
    }
    assert layout.fields["timer1.ctrl_mode"].place.values == {"one_shot": 1, "free_run": 2}
    count = layout.fields["timer1.count"]
    assert (count.place.width, count.place.basis, count.place.labelled_by) == (16, ("documentation",), None)
    assert imported.db.registers["timer0.ctrl"].description == "Control, on two lines."


def test_what_overlaps_is_reported_and_not_fatal(imported):
    assert "left out register TIMER0.PEEK, which shares its address with TIMER0.COUNT" in imported.warnings
    assert "left out field TIMER0.CTRL.LOW, whose bits 1:0 overlap another field" in imported.warnings


def test_an_import_is_one_revision_that_can_be_undone(editor, tmp_path):
    (tmp_path / "tiny.svd").write_bytes(b"\n" + SVD.replace("A timer.", "A 1 \xb5s timer.").encode("latin-1"))
    assert editor.import_svd(tmp_path / "tiny.svd").db.devices["timer0"].description == "A 1 \xb5s timer."
    with pytest.raises(DatabaseError, match="imported already"):
        editor.import_svd(tmp_path / "tiny.svd")
    with pytest.raises(DatabaseError, match="lies where timer"):
        editor.import_svd(tmp_path / "tiny.svd", prefix="other")
    assert editor.undo().db.fields == register_db.load().fields


def test_an_address_block_does_not_hide_the_far_registers_of_another_peripheral(editor, tmp_path):
    wide = "<register><name>FAR</name><addressOffset>0x1300</addressOffset></register>"
    wide += "<register><name>END</name><addressOffset>0x1800</addressOffset></register>"
    wide = f"<name>WIDE</name><baseAddress>0x3ffff000</baseAddress><registers>{wide}</registers>"
    (tmp_path / "tiny.svd").write_text(SVD.replace("</peripherals>", f"<peripheral>{wide}</peripheral></peripherals>"))
    (tmp_path / "run.csv").write_text("op,addr,value\nwrite,0x40000300,0x1\nwrite,0x40000008,0x1\n")
    db = editor.import_svd(tmp_path / "tiny.svd").db
    assert list(workbench.load(tmp_path / "run.csv", db=db).events().register) == ["wide.far", "timer0.count"]


def test_two_chips_may_have_the_same_addresses(editor, tmp_path):
    (tmp_path / "tiny.svd").write_text(SVD)
    (tmp_path / "run.csv").write_text("op,addr,value\nwrite,0x40000000,0x1\n")
    for name in ("a", "b"):
        editor.import_svd(tmp_path / "tiny.svd", chip=f"Tiny {name}", prefix=name)
    assert list(workbench.load(tmp_path / "run.csv", "Tiny B", editor.folder).events().register) == ["b_timer0.ctrl"]


def test_our_export_comes_back_with_the_same_bits(editor, tmp_path):
    (tmp_path / "m1.svd").write_text(export(None, "svd", "t8103", ["dart"]))
    db = editor.import_svd(tmp_path / "m1.svd", chip="copy").db

    def bits(space, chip):
        return {(p.addr, p.place.mask, *p.place.values.items()) for p in db.layout(space, chip).fields.values()}

    assert bits("dart", "t8103") <= bits("ane_dart1", "copy")
    assert db.devices["ane_dart1"].instances[0].base == 0x26B810000
    assert SVDParser.for_xml_file(str(tmp_path / "m1.svd")).get_device().name == "T8103"


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("</device>", "", "not valid XML: .*line"),
        ("device", "html", "not CMSIS-SVD"),
        ("<device ", '<!DOCTYPE d [<!ENTITY a "b">]><device ', "entities"),
        ("0x40001000", "soon", "peripheral TIMER1: <baseAddress> must be a number"),
        ("[3:1]", "3..1", "field TIMER0.CTRL.MODE: <bitRange>"),
        ('"CTRL"', '"NONE"', "register TIMER0.SHADOW: it is derived from 'NONE', which is not there"),
        ("<peripheral>\n      <name>TIMER0", '<peripheral derivedFrom="TIMER1"><name>TIMER0', "leads back"),
        ("<cluster>\n            <name>DMA", '<cluster derivedFrom="CH[%s]"><name>DMA', "holds it"),
        ("<dim>4</dim>", "<dim>4000000000</dim>", "too large"),
    ],
)
def test_a_bad_file_is_refused_with_the_element(editor, tmp_path, old, new, said):
    assert old in SVD
    (tmp_path / "bad.svd").write_text(SVD.replace(old, new))
    with pytest.raises(DatabaseError, match=f"bad.svd: .*{said}"):
        editor.import_svd(tmp_path / "bad.svd")
    assert list(contents(tmp_path)) == ["bad.svd"]


@pytest.mark.parametrize(("encoding", "text"), [("gbk", "定时器"), ("shift_jis", "タイマ"), ("utf-16", "µs → ms")])
def test_a_file_is_read_in_the_encoding_that_it_declares(editor, tmp_path, encoding, text):
    (tmp_path / "tiny.svd").write_bytes(SVD.replace("utf-8", encoding).replace("A timer.", text).encode(encoding))
    assert editor.import_svd(tmp_path / "tiny.svd").db.devices["timer0"].description == text
