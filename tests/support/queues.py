"""Small databases with queues, and the accesses that send their messages."""

import struct

from support.traces import write

import register_db
from register_db.files.selection import SHIPPED
from register_db.history.versions import read_texts


def fields(space, **places):
    """TOML for a block and its fields, each given as an address, bits and any more keys of its place."""
    text = f'[block.{space}]\nspace = "{space}"\n'
    for name, (addr, bits, *more) in places.items():
        keys = "".join(f"{key}\n" for key in more if not key.startswith("count"))
        shape = "".join(f", {key}" for key in more if key.startswith("count"))
        text += (
            f'[field.{space}.{name}]\n{keys}at = [{{ addr = {addr}, bits = "{bits}", status = "reported"{shape} }}]\n'
        )
    return text


WINDOW = """
[device.dev]
[queue.box]
space = "dev"
window = { addr = 0x100, size = 0x20 }
doorbell = { addr = 0x8, value = 1 }
"""
CARD = (
    WINDOW
    + """
payload = { addr = 8, length = "box.length" }
done = { addr = 0xc, bit = 3 }
reply = { addr = 0x200, size = 8 }
failed = "box_reply.error"
[structure.set]
extends = "box"
id = 2
"""
    + fields(
        "box",
        opcode=(0, "15:0", 'type = "enum"', "values = { poll = 1, set = 2 }"),
        length=(4, "15:0"),
        number=(4, "31:16", "volatile = true"),
    )
    + fields("set", control=(8, "31:0"), level=(12, "7:0"))
    + fields("box_reply", error=(0, "7:0"))
)


def database(text):
    return register_db.Database([read_texts(SHIPPED), {"own.toml": text}])


def send(opcode, payload=b"", number=0, length=None):
    """The writes of one command of `CARD`. Its last word is padded with stale bytes."""
    data = struct.pack("<IHH", opcode, len(payload) if length is None else length, number) + payload
    words = struct.iter_unpack("<I", data + b"\xee" * (-len(data) % 4))
    return [*(write(0x100 + 4 * at, word) for at, (word,) in enumerate(words)), write(0x8, 1)]


def setting(control, level, number=0):
    return send(2, struct.pack("<IB", control, level), number)
