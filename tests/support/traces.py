"""Small traces written out event by event."""

import register_db
from captures.events import CaptureInfo
from captures.schema import batch_from_rows
from captures.store import Capture, write_capture
from workbench.api.run import Run

M1_ANE = 0x26A000000
M1_MAX_ANE = 0x284000000
TASK_ADDRESS, DOORBELL, TM_STATUS, BUFFER_SLOTS = 0x1C24000, 0x1C24008, 0x1C24054, 0x1C25020


def read(offset, value, device="dev"):
    return {"kind": "read", "device": device, "offset": offset, "width": 4, "value": value}


def write(offset, value, device="dev"):
    return {**read(offset, value, device), "kind": "write"}


def ane_write(offset, value, base=M1_ANE):
    return {"kind": "write", "addr": base + offset, "width": 4, "value": value}


def irq(number):
    return {"kind": "irq", "device": "dev", "value": number}


def mark(text):
    return {"kind": "mark", "name": text}


def run_of(events, chip=None, db=None):
    database = register_db.load(db)
    capture = Capture.in_memory([batch_from_rows(events)] if events else [], CaptureInfo("test"), "trace")
    return Run("trace", capture, database, database.chip(chip))


def save(path, events, chip=None):
    write_capture(path, [batch_from_rows(events)], CaptureInfo("test", chip))
    return path
