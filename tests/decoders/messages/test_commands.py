import struct

import register_db
from decoders.messages.found import Route
from decoders.messages.message import read_message


def described(data):
    db = register_db.load()
    message = read_message(db, db.chip("t6021"), Route("ane", "IO", "to_device", "ane_firmware"), data)
    return message.kind.name, {placed.name: value for placed, value in message.values}


def test_a_program_event_as_omarchy_ane_documents_it():
    name, fields = described(struct.pack("<IIQIIII8x", 9, 0x300, 0xADD0, 3, 4, 0, 1))
    assert name == "program_event"
    wanted = {"cookie": 0xADD0, "program_id": 3, "process_id": 4, "state": "finished"}
    assert {key: fields[f"program_event.{key}"] for key in wanted} == wanted


def test_only_fields_that_fit_are_given():
    name, fields = described(struct.pack("<IHHIH", 0, 0x204, 0, 7, 1))
    assert (name, fields["procedure_call.program_id"]) == ("procedure_call", 7)
    assert "procedure_call.process_id" not in fields
    assert described(b"\1\2") == ("ane_firmware", {})


def test_commands_without_a_layout_or_a_name_have_their_header():
    assert described(struct.pack("<IHH", 0, 0x11, 0))[0] == "ping"
    name, fields = described(struct.pack("<IHH", 0, 0x6543, 2))
    assert (name, fields["command.status"]) == ("0x6543", 2)
