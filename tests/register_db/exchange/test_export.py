"""Each export, judged by the tool that it is for."""

import ast
import os
import shutil
import subprocess
import sys
from importlib.resources import files

import pytest
from cmsis_svd import SVDParser
from lxml import etree
from markdown_it import MarkdownIt
from support.findings import FREE

import register_db
from register_db import DatabaseError, Editor
from register_db.exchange import export

HOSTILE = '*/ #error out /* ??/\nraise SystemExit(3) """ \r\x00\x1b\u2028 <b>&amp;]]> | [a](b) `c` coding: ascii \\'


@pytest.fixture(scope="module")
def db(tmp_path_factory):
    """The shipped data, with text that tries to get out, and names that collide once they are flattened."""
    editor = Editor(tmp_path_factory.mktemp("export"), "Ada")
    values = {"mask": 1, "8bit": 2, "_x_": 3}
    editor.promote("pad.a_b", bits="1:0", values=values, description=HOSTILE, unit=HOSTILE, **FREE | {"why": HOSTILE})
    return editor.promote("pad_a.b", bits="63:40", space="new", base=0x5000, addr=8, why="Seen.").db


@pytest.mark.parametrize("chip", [None, "h13", "t6002", "h16", "t8142"])
def test_svd_is_valid_against_arms_schema(db, chip):
    schema = etree.XMLSchema(etree.fromstring((files("cmsis_svd") / "schemas/CMSIS-SVD_1_3_9.xsd").read_bytes()))
    schema.assertValid(etree.fromstring(export(db, "svd", chip).encode()))
    schema.assertValid(etree.fromstring(export(db, "svd", chip, list(db.structures)).encode()))


@pytest.mark.slow
def test_another_parser_finds_our_fields_in_the_svd(db):
    device = SVDParser(etree.ElementTree(etree.fromstring(export(db, "svd", "t8103").encode()))).get_device()
    peripherals = {peripheral.name: peripheral for peripheral in device.get_peripherals()}
    (push,) = [register for register in peripherals["ANE"].get_registers() if register.name == "TM_PUSH"]
    assert peripherals["ANE"].base_address + push.address_offset == 0x26BC24008
    assert ("QUEUE", 8, 3) in [(field.name, field.bit_offset, field.bit_width) for field in push.get_fields()]
    assert peripherals["ANE_DART2"].base_address == 0x26B820000


@pytest.mark.skipif(not shutil.which("cc"), reason="there is no C compiler")
def test_the_c_header_compiles_and_has_the_right_numbers(db, tmp_path):
    (tmp_path / "m1.h").write_text(export(db, "c", "t8103"))
    (tmp_path / "m4.h").write_text(export(db, "c", "t8132"))
    facts = (
        "ANE_BASE + TM_PUSH_ADDR == 0x26bc24008",
        "TM_QUEUE_GET(0x1234) == 2",
        "TILE_SRC_ROW_STRIDE_GET(0x1c0) * TILE_SRC_ROW_STRIDE_SCALE == 448",
        "PE_OP_MUL == 1",
        "DART_TABLE_BASE_ADDR(1, 2) == 0x218",
        "PAD_A_B_MASK == 3 && PAD_A_B_MASK_2 == 1 && PAD_A_B_2_MASK == 0xffffff0000000000",
    )
    checks = "".join(f'_Static_assert({fact}, "");\n' for fact in facts)
    (tmp_path / "m1.c").write_text(f'#include "m1.h"\n#include "m1.h"\n{checks}')
    (tmp_path / "m4.c").write_text('#include "m4.h"\n_Static_assert(PE_OP_ADDR == 0x4500, "");\n')
    flags = ["-std=c11", "-Wall", "-Wextra", "-pedantic", "-Werror", "-fsyntax-only"]
    done = subprocess.run(["cc", *flags, "m1.c", "m4.c"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_text_stays_in_the_comments_of_the_m1n1_map(db):
    tree = ast.parse(export(db, "m1n1", "h13").encode())
    assert {type(node) for node in tree.body} == {ast.ImportFrom, ast.ClassDef}
    assert "SystemExit" not in ast.unparse(tree)


@pytest.mark.skipif(not os.environ.get("M1N1_PATH"), reason="M1N1_PATH names no m1n1 checkout")
def test_real_m1n1_loads_the_register_map(db, tmp_path):
    (tmp_path / "m1.py").write_text(export(db, "m1n1", "t8103"))
    (tmp_path / "m4.py").write_text(export(db, "m1n1", "t8132"))
    script = """
import m1, m4
name, _, push = m1.AneRegs.lookup_offset(0x1c24008)
assert (name, push(0x300).QUEUE) == ("TM_PUSH", 3)
assert m1.DartRegs.lookup_offset(0x218)[:2] == ("DART_TABLE_BASE", (1, 2))
word = m4.TaskRegs.lookup_offset(0x4500)[2]
assert "OP=1(MUL)" in str(word(4)) and "OP=7(?)" in str(word(0x1c))
"""
    env = os.environ | {"PYTHONPATH": os.path.abspath(os.path.join(os.environ["M1N1_PATH"], "proxyclient"))}
    done = subprocess.run([sys.executable, "-B", "-c", script], cwd=tmp_path, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_markdown_renders_text_as_text(db):
    page = etree.HTML(MarkdownIt("js-default", {"html": True}).render(export(db, "markdown", spaces=["task"])))
    (row,) = page.xpath("//tr[td/code='pad.a_b']")
    assert [child.tag for child in row.iterdescendants()].count("td") == 7
    assert {child.tag for child in row.iterdescendants()} == {"td", "code"}
    assert "<b>&amp;]]> | [a](b) `c`" in row[6].text
    assert page.xpath("//tr[td/code='tile_src.row_stride'][td='h18']/td/code/text()")[1] == "0x4d20[31:6]"


@pytest.mark.parametrize("format", ["svd", "c", "m1n1", "markdown"])
def test_an_export_records_its_revision_credits_sources_and_heeds_the_basis(db, format):
    text = export(db, format, "h13")
    assert all(words in text for words in (db.revision, "model-labelled", "freedomtan"))
    assert "freedomtan" not in export(db.only("observation"), format, "h13")


def test_an_export_of_nothing_is_refused():
    with pytest.raises(DatabaseError, match="give --chip"):
        export(register_db.load(), "c", spaces=["task"])
