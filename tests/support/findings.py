"""Small databases, logs and folders for the register database's tests."""

import subprocess

from register_db import Database

BASE = """
[source.seen]
title = "Watching"
basis = "observation"

[source.taken_apart]
title = "Reading the driver"
basis = "disassembly"

[generation.g1]
framing = "packed"
header_words = 8

[generation.g2]

[generation.g3]

[soc]
s1 = { generation = "g1", names = ["One"] }
s2 = { generation = "g1", names = ["One Pro"] }
s3 = { generation = "g2" }

[block.core]
space = "task"
at = [{ chips = "g1", addr = 0x100, size = 0x100 }]

[field.core.mode]
type = "enum"
values = { off = 0, on = 1 }
sources = ["seen"]
at = [{ chips = "g1-g2", addr = 0x100, bits = "1:0", status = "reported" }]

[device.uart]
size = 0x100
at = [{ base = 0x1000, status = "reported" }]

[block.uart]
space = "uart"

[register.uart.control]
at = [{ addr = 0x8, status = "reported" }]

[field.uart.enable]
type = "flag"
sources = ["taken_apart"]
at = [{ register = "uart.control", bits = "0", status = "reported" }]
"""

# A word of the task space that no shipped block covers.
FREE = {"chip": "h13", "addr": 0x2F000, "why": "It follows the padding."}


def beside(text):
    """The small database, with one more file in the same layer."""
    return Database([{"base.toml": BASE, "more.toml": text}])


def over(*texts):
    """The small database, with layers over it."""
    return Database([{"base.toml": BASE}, *({f"mine{number}.toml": text} for number, text in enumerate(texts))])


def contents(folder):
    """Every file and folder below one, with its bytes."""
    return {path.relative_to(folder).as_posix(): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def spot(db, name, chip="h13"):
    """A field's address, bits and status on a chip, or None."""
    field = db.find(name)
    place = field and field.place_on(db.chip(chip))
    return place and (place.addr, place.bits, place.status)


def git(folder, *arguments):
    who = ("-c", "user.name=Test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false")
    done = subprocess.run(["git", *who, *arguments], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def m1n1_log(path, *accesses):
    """A hypervisor log of 32-bit writes, each a region, an offset, an address and a value."""
    lines = (
        f"# [cpu0] [0xfffffe00135b8a24] MMIO: W.4   {addr:#x} ({region}, offset {offset:#x}) = {value:#x}\n"
        for region, offset, addr, value in accesses
    )
    path.write_text("".join(lines))
    return path
