"""A promoted suggestion decodes to its label, whatever the name has been through."""

import struct

import pytest
from support.sweeps import FREE, write_program, write_table

import workbench
from workbench import DatabaseError, Editor, InputError

NUMBERS = [77, -123, 300, -19, 1001, 640, -45, 902, 8, -513, 250, 31] * 2


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    folder, rows = tmp_path_factory.mktemp("swept"), []
    for n, number in enumerate(NUMBERS):
        row = {"gain": number / 4, "shift": number + n, "size": 37 * n + 900, "is_on": "yes" if n % 5 < 2 else "no"}
        half = int.from_bytes(struct.pack("<e", row["gain"]), "little")
        words = half, row["shift"] & 0xFFF, row["size"], int(row["is_on"] == "no")
        file = write_program(folder / f"{n}.bin", [{FREE + 4 * at: word for at, word in enumerate(words)}])
        rows.append({"file": file, "chip": "h16", **row})
    found = workbench.infer(write_table(folder, rows))
    return folder, rows, {row.label: row for row in found.drop_duplicates("label").itertuples()}


def decoded(swept, name, db):
    folder, rows, _ = swept
    return list(workbench.load_many([folder / row["file"] for row in rows], "h16", db).tasks([name])[name])


@pytest.mark.parametrize("label", ["gain", "shift", "is_on"])
def test_a_name_that_was_rejected_elsewhere_gets_the_suggested_type(swept, tmp_path, label):
    Editor(tmp_path).reject("cache_dma.x", chip="h16", addr=FREE + 0x40, bits="3:0", why="Constant.")
    workbench.promote_suggestion(swept[2][label], "cache_dma.x", tmp_path)
    assert decoded(swept, "cache_dma.x", tmp_path) == [row[label] for row in swept[1]]


@pytest.mark.parametrize(
    ("known", "label", "cause"),
    [
        ("unsigned", "gain", "can't be fp16"),
        ("unsigned", "shift", "can't be signed"),
        ("fp32", "size", "can't be unsigned"),
        ("signed", "size", "reach up to its sign"),
    ],
)
def test_a_known_field_that_would_misread_the_bits_is_refused(swept, tmp_path, known, label, cause):
    Editor(tmp_path).promote("pad.x", chip="h13", addr=0x2F000, bits="31:0", type=known, why="A sweep.")
    with pytest.raises((DatabaseError, InputError), match=cause):
        workbench.promote_suggestion(swept[2][label], "pad.x", tmp_path)


def test_a_float_may_have_another_size_on_another_chip(swept, tmp_path):
    Editor(tmp_path).promote("pad.x", chip="h13", addr=0x2F000, bits="31:0", type="fp32", why="A sweep.")
    workbench.promote_suggestion(swept[2]["gain"], "pad.x", tmp_path)
    assert decoded(swept, "pad.x", tmp_path) == [row["gain"] for row in swept[1]]


def test_a_table_is_no_suggestion(swept, tmp_path):
    with pytest.raises(InputError, match="iloc"):
        workbench.promote_suggestion(workbench.infer(swept[0] / "labels.csv"), "pad.x", tmp_path)


def test_text_says_that_bits_are_signed(swept, mmio):
    assert "direct, signed" in mmio("infer", swept[0] / "labels.csv", "--label", "shift")[1]
