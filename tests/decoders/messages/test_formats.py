"""Construct, the NumPy columns and the words of one message are three readings of one definition."""

import random
import struct

import pytest
from support.queues import CARD, database, fields
from support.traces import run_of

from decoders.messages.formats import message_format
from decoders.messages.found import Route
from decoders.messages.message import read_message
from workbench.core.message_columns import message_column

DB = database(
    CARD
    + """
[structure.table]
extends = "box"
id = [3, 4]
selector = "table.kind"
payload = { addr = 12, length = "table.count", unit = 2 }
[structure.gain]
extends = "table"
id = 1
"""
    + fields(
        "table", kind=(8, "1:0"), count=(8, "10:8"), items=(12, "13:2", 'type = "signed"', "count = 6, stride = 2")
    )
    + fields("gain", half=(22, "31:16", 'type = "fp16"'), wide=(26, "63:4", 'type = "address"', "scale = 16"))
)
CHIP = DB.chip("t6021")


def samples(space, choose):
    for _ in range(60):
        data = bytearray(choose.randbytes(choose.choice([1, 3, 9, 13, 16, 17, 25, 40, 40, 64, 100])) + bytes(16))
        if space == "box":
            data[0:2], data[4:6] = struct.pack("<H", choose.randrange(6)), struct.pack("<H", choose.randrange(40))
        elif space == "ane_firmware":
            data[4:6] = struct.pack("<H", choose.choice([0x11, 0x25, 0x200, 0x204, 0x300, 0x999]))
        elif space == "asc_mailbox":
            data[6:9] = struct.pack("<HB", choose.randrange(12) << 4, choose.choice([0, 0, 0, 2, 0x21]))
        else:
            data[0] = choose.randrange(8)
        yield bytes(data[:-16])


@pytest.mark.parametrize("space", ["box", "ane_firmware", "asc_mailbox"])
def test_all_three_agree_and_what_is_parsed_builds_again(space):
    blobs = list(samples(space, random.Random(1)))
    run = run_of([{"kind": "memory", "name": space, "data": blob} for blob in blobs], "t6021", DB)
    form, messages = message_format(DB, CHIP, space), run.message_set
    names = [
        name
        for part in messages.parts.values()
        for name in (*part.layout.fields, *[part.payload_name] * bool(part.length))
    ]
    columns = {name: message_column(run, name).to_pylist() for name in names}
    assert len(messages.parts) > 3
    for row, blob in enumerate(blobs):
        parsed, alone = form.parse(blob), read_message(DB, CHIP, Route(None, space, None, space), blob)
        in_columns = {name: column[row] for name, column in columns.items() if column[row] is not None}
        in_words = {placed.name: value for placed, value in alone.values} | alone.payloads
        assert len({repr(sorted(each.items())) for each in (parsed, in_columns, in_words)}) == 1
        assert alone.kind.name == messages.message(row).kind.name
        assert form.definition.build(form.definition.parse(blob)) == blob


def test_a_message_is_built_from_its_values():
    form = message_format(DB, CHIP, "box")
    values = {"box.opcode": "set", "box.number": 3, "box.length": 5, "set.control": 0x18, "set.level": 1}
    assert form.build(values) == struct.pack("<IHHIB", 2, 5, 3, 0x18, 1)
    assert form.build({"box.opcode": "poll", "box.payload": b"abc"}) == struct.pack("<IHH3s", 1, 3, 0, b"abc")
    assert form.build({"box.number": 1}, onto=b"\xff" * 8) == b"\xff" * 6 + b"\1\0"
    with pytest.raises(ValueError, match=r"has no set\.level"):
        form.build({"box.opcode": "poll", "set.level": 1})


def test_an_array_ends_where_its_payload_does():
    parsed = message_format(DB, CHIP, "box").parse(struct.pack("<IHHBBxx4h", 3, 12, 0, 0, 2, -4, 8, 12, 16))
    assert [value for name, value in parsed.items() if name.startswith("table.items")] == [-1, 2]
