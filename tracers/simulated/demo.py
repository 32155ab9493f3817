"""The demo's files: one small network, recorded on two generations and then once more, and a program to run."""

import os
from pathlib import Path
from typing import NamedTuple

from captures.atomic import atomic_output
from captures.errors import InputError
from captures.journal import journal_path
from captures.recovery import open_capture
from register_db import Database
from tracers.simulated.ane.gate import gate_program
from tracers.simulated.ane.network import network_program, network_stream
from tracers.simulated.ane.target import simulate

__all__ = ["Demo", "record_demo"]

_OLDER, _NEWER = "h13", "h16"
_LABELS = {"network": "demo"}
_OUR_COMPILER = b"mmio-workbench sample compiler"
_LARGEST_PROGRAM = 4 << 20


class Demo(NamedTuple):
    """The demo's captures."""

    older: Path
    repeat: Path
    newer: Path


def record_demo(db: Database, folder: str | os.PathLike[str]) -> Demo:
    """Write the demo's captures and programs into a folder. Only files of an earlier demo are replaced."""
    demo = Demo(*(Path(folder, f"{name}.parquet") for name in (_OLDER, f"{_OLDER}-repeat", _NEWER)))
    programs = {chip: Path(folder, f"{chip}.hwx") for chip in (_OLDER, _NEWER)}
    gate = Path(folder, "runnable", "gate.hwx")  # apart, so that the folder stands for the one network
    for each in (folder, gate.parent):
        if os.path.lexists(each) and not os.path.isdir(each):
            raise InputError("is not a folder; choose another with -o", each)
    for path in (*demo, *programs.values(), gate):
        if (os.path.lexists(path) or os.path.lexists(journal_path(path))) and not _is_ours(path):
            raise InputError("already exists, and no demo made it; choose another folder with -o", path)
    os.makedirs(gate.parent, exist_ok=True)
    with atomic_output(gate, overwrite=True) as scratch:
        scratch.write_bytes(gate_program(db))
    streams = {_OLDER: network_stream(db, _OLDER), _NEWER: network_stream(db, _NEWER, fuse=True)}
    for chip, path in programs.items():
        with atomic_output(path, overwrite=True) as scratch:
            scratch.write_bytes(network_program(db, chip, streams[chip]))
    for seed, (path, chip) in enumerate(zip(demo, (_OLDER, _OLDER, _NEWER), strict=True), 1):
        simulate(db, chip, [streams[chip]], path, seed=seed, labels=_LABELS, overwrite=True)
    return demo


def _is_ours(path: Path) -> bool:
    try:
        if path.suffix == ".hwx":
            return path.is_file() and path.stat().st_size < _LARGEST_PROGRAM and _OUR_COMPILER in path.read_bytes()
        info = open_capture(path).info
    except (InputError, OSError):
        return False
    return info.simulated and info.labels == _LABELS
