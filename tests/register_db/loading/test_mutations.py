"""Damaged input gives our error or a result, never a traceback."""

import re
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.findings import BASE
from support.svd import SVD

from register_db import Database, DatabaseError
from register_db.editing.draft import Draft
from register_db.editing.svd_import import add_device
from register_db.exchange import export
from register_db.exchange.svd_reader import read_svd
from register_db.lookup.describing import entries_of, field_data

MORE = """
[field.core.size]
aliases = ["core.length"]
renames = "core.mode"
default = 1
at = [{ chips = "all !g3 s1", addr = 0x110, bits = "9:2", count = [2, 2], stride = [8, 4], status = "hypothesis" }]

[device.port]
size = 0x10
regions = ["port0"]
at = [{ name = "port0", within = "uart", offset = 0x20, status = "reported", sources = ["seen"] }]

[structure.message]
size = 0x10
"""
TOML_VALUES = (
    *("0", "-1", "1", "65", "0xffffffffffffffff", "9" * 400, "1.5", "nan", "inf", "true", "2020-01-01"),
    *('""', '"x"', '"g1"', '"99:0"', '"core.mode"', '"uart"', '"port"', '"enum"', '"fp16"', '"signed"', '"rejected"'),
    *("[]", "[[]]", "[1]", '["x"]', "[{}]", "{}", "{ a = [] }", "{ a = 1.5 }", "{ a = 1, b = { c = 2 } }"),
)
XML_TEXTS = ("", "0", "-1", "1", "64", "65", "4096", "0xffffffffffffffff", "9" * 30, "x", "%s", "A[%s]", "[99:0]", "é")


@st.composite
def damaged(draw, text, values, replacements):
    for _ in range(draw(st.integers(1, 3))):
        how = draw(st.sampled_from(("value", "value", "value", "line", "character")))
        spans = [match.span() for match in re.finditer(values if how == "value" else r".*\n", text)]
        start, end = draw(st.sampled_from(spans))
        if how == "value":
            new = draw(st.sampled_from(replacements))
        elif how == "line":
            new = text[start:end] * draw(st.sampled_from((0, 2)))
        else:
            start = draw(st.integers(start, max(start, end - 1)))
            new, end = draw(st.characters(codec="utf-8")), start + 1
        text = text[:start] + new + text[end:]
    return text


def use(db):
    for field in entries_of(db):
        field_data(db, field)
        for chip in (None, *db.chips.generations):
            for placed in db.layout(field.space, chip).fields.values():
                placed.format(placed.decode(0xFFFFFFFF))
    for format in ("svd", "c", "m1n1", "markdown"):
        with suppress(DatabaseError):
            export(db, format, next(iter(db.chips.generations), None))


VALUE = r'(?<== )(?:"[^"\n]*"|\w+|\[[^\[\]\n]*\]|\{[^{}\n]*\})'


@pytest.mark.slow
@settings(max_examples=250)
@given(damaged(f"{BASE}\n#--\n{MORE}", VALUE, TOML_VALUES))
def test_damaged_toml(text):
    lower, _, upper = text.partition("#--")
    db = Database([{"base.toml": lower}, {"mine.toml": upper}], check=False)
    assert all(fault.path in ("base.toml", "mine.toml") for fault in db.faults())
    if not db.faults():
        use(db)


@pytest.mark.slow
@settings(max_examples=100)
@given(damaged(SVD, r'(?<=>)[^<>\s][^<>]*(?=</)|(?<=From=")[^"]*', XML_TEXTS))
def test_damaged_svd(tmp_path, text):
    (tmp_path / "tiny.svd").write_text(text, encoding="utf-8")
    draft = Draft(tmp_path, {}, {})
    try:
        add_device(draft, read_svd(tmp_path / "tiny.svd"), None, "")
    except DatabaseError as refusal:
        assert refusal.path.endswith("tiny.svd")
    else:
        assert draft.new_faults() == []
