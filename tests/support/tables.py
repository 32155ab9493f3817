"""Small runs for the tests of filters, tables and exports."""

from support.traces import DOORBELL, M1_ANE, TM_STATUS, ane_write

import register_db
from captures.events import CaptureInfo
from captures.schema import batch_from_rows
from captures.store import write_capture
from decoders.ane.hwx import build_hwx
from decoders.ane.task_builder import make_stream, make_task
from workbench import load

BIG = 0xFFFF_FFFF_FFFF_FFFF
QUEUE_STATUS = 0x1C25000
QUEUE_STRIDE = 0x148


def ane_read(offset, value):
    return {**ane_write(offset, value), "kind": "read"}


EVENTS = [
    {"kind": "mark", "name": "Start Here", "time_ns": 1_000},
    {**ane_write(DOORBELL, 0x402), "pc": BIG, "cpu": 1, "time_ns": 2_000},  # queue 4, priority 2
    {"kind": "queue", "name": "submit", "queue": "4", "device": "ane", "link": 1, "time_ns": 2_500},
    {**ane_read(TM_STATUS, 0), "pc": BIG - 1, "time_ns": 3_000},
    {**ane_read(TM_STATUS, 1), "time_ns": 4_000},
    {"kind": "queue", "name": "complete", "queue": "4", "device": "ane", "link": 2, "time_ns": 9_000},
    {"kind": "irq", "value": 416, "link": 5, "time_ns": 9_500},
    {**ane_write(DOORBELL, 0x005), "time_ns": 10_000},  # queue 0, priority 5
    {**ane_write(QUEUE_STATUS + 2 * QUEUE_STRIDE, 1), "time_ns": 11_000},
    {"kind": "write", "addr": M1_ANE + 0x40, "width": 8, "value": BIG, "note": "=1+1", "time_ns": 12_000},
    {"kind": "mark", "name": "end", "time_ns": 13_000},
]


def capture_file(path, events=EVENTS, chip="t8103", **info):
    batches = [batch_from_rows(events)] if events else []
    write_capture(path, batches, CaptureInfo("test", chip, **{"clock": "a test's", **info}))
    return path


def program_file(path, chip, tasks):
    """An `.hwx` of tasks that write these fields."""
    db = register_db.load()
    stream = make_stream(db, chip, [make_task(db, chip, fields) for fields in tasks])
    path.write_bytes(build_hwx(db.chip(chip).generation, stream))
    return path


def program_run(folder, chip, tasks):
    return load(program_file(folder / f"{chip}.hwx", chip, tasks))
