"""Small programs made with our own builders."""

from functools import cache

import register_db
from decoders.ane.hwx import build_hwx
from decoders.ane.task_builder import make_stream, make_task

GENERATIONS = ("h13", "h14", "h15", "h16", "h17", "h18")
shipped_db = cache(register_db.load)
"""Loading it again for each small program would take longer than the test."""


def add_fields(width=8, channels=64, **more):
    shape = {"width": width, "height": width, "channels": channels}
    fields = {f"common.{side}_{axis}": size for side in ("in", "out") for axis, size in shape.items()}
    fields |= {"common.task_type": "binary", "pe.op": "add", "tile_src.row_stride": 64, "tile_dst.row_stride": 64}
    return fields | {name.replace("__", "."): value for name, value in more.items()}


def stream_of(chip, tasks):
    """Each task is a mapping of fields, or a pair of that and raw words."""
    db = shipped_db()
    return make_stream(
        db, chip, [make_task(db, chip, *(task if isinstance(task, tuple) else (task,))) for task in tasks]
    )


def save_hwx(path, chip, tasks, **parts):
    path.write_bytes(build_hwx(shipped_db().chip(chip).generation, stream_of(chip, tasks), **parts))
    return path
