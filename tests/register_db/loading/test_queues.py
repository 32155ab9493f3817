import struct

import pytest
from support.queues import CARD, WINDOW, database, fields

import register_db
from decoders.messages.found import Route
from decoders.messages.message import read_message
from register_db import DatabaseError

RING = '[queue.tx]\nspace = "nvme"\nentry_size = 16\ntail = 0x1000\nbase = "nvme.admin_sq_low"\n'


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('[queue.box]\nspace = "nvme"\n', "queue box: it needs a window and a doorbell"),
        (WINDOW + "send = [1]\n", "window and send belong to different kinds"),
        (WINDOW.replace("0x20", "0x7fffffff"), "size may be at most 0x10000"),
        (WINDOW.replace('"dev"', '"deb"'), "unknown space 'deb'"),
        (WINDOW.replace("queue.box", "queue.dev"), "dev is already a space"),
        (WINDOW + "done = { addr = 4, bit = 64 }\n", "bit must be from 0 to 63"),
        (WINDOW + 'selector = "command.id"\n', "command.id is in space command, not in box"),
        (WINDOW + '[structure.a]\nextends = "box"\nid = 1\n', "box, which has no selector"),
        (CARD + '[structure.a]\nextends = "box"\nid = 2\n', "id 0x2 of box is taken by set"),
        (CARD + '[structure.a]\nextends = "box"\nid = 0x10000\n', "id 0x10000 doesn't fit box.opcode"),
        ('[structure.a]\nextends = "b"\nid = 1\n[structure.b]\nextends = "a"\nid = 1\n', "it extends itself"),
        (RING, "either entries or bytes"),
        (RING + 'entries = "nvme.admin_sq_entires"\n', "did you mean"),
    ],
)
def test_a_faulty_declaration_is_refused(text, cause):
    with pytest.raises(DatabaseError, match=cause) as fault:
        database(text)
    assert "own.toml" in str(fault.value)


def test_ids_belong_to_their_queue_and_the_released_key_still_selects():
    released = "[structure.mine]\ncommand = 2\n[structure.twice]\ncommand = 0x200\n" + fields("mine", it=(8, "7:0"))
    db = database(CARD + released)

    def names(space, data):
        message = read_message(db, db.chip("h14"), Route(None, space, "to_device", space), data)
        return {placed.field.space for placed, _ in message.values}

    data = bytes([2, 0, 0, 0, 2, 0, 0, 0, 1, 0, 0, 0])
    assert names("ane_firmware", data) == {"command", "mine"}
    assert names("box", bytes([2, 0, 0, 0, 4, 0, 0, 0, 1, 0, 0, 0])) == {"box", "set"}
    assert (db.structures["mine"].command, db.structures["load_program"].command) == (2, 0x200)


def test_a_queue_is_a_finding_with_history_and_undo(mmio, tmp_path):
    def edit(*words):
        return mmio("db", *words, "--why", "Seen.", "--db", tmp_path)

    assert edit("queue", "box", "--space", "00:09.0:region0", "--doorbell", "0x8&3=1", "--window", "0x100+32")[0] == 0
    assert edit("queue", "box", "--done", "0xc:3=0")[0] == 0
    window = register_db.load(tmp_path).queues["box"].transport
    assert (window.size, window.doorbell.mask, window.done.mask, window.done.value) == (32, 3, 8, 0)
    assert "queue box" in mmio("db", "diff", "--db", tmp_path)[1]
    assert "queue box: done" in mmio("db", "log", "box", "--db", tmp_path)[1]
    assert "window" in mmio("db", "show", "box", "--db", tmp_path)[1]
    for words, cause in (
        (("box", "--length", "box.size+8"), "unknown field 'box.size'"),
        (("box", "--window", "0x100"), "--window takes something like"),
        (("nvme", "--space", "nvme", "--index", "0", "--data", "4"), "nvme is already a space"),
    ):
        status, _, error = edit("queue", *words)
        assert status == 2 and cause in error
    edit("undo")
    assert register_db.load(tmp_path).queues["box"].transport.done is None
    edit("undo")
    assert "box" not in register_db.load(tmp_path).queues


def test_a_revision_from_before_queues_still_reads_the_firmwares_commands():
    db = register_db.load("@8e1d589e0699")
    message = read_message(
        db, db.chip("h14"), Route("ane", "IO", "to_device", "ane_firmware"), struct.pack("<3I", 0, 0x25, 9)
    )
    assert (message.kind.name, message.values[-1][1]) == ("dsid_set", 9)
