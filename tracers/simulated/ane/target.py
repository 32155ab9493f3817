"""Running programs on the simulated target, through the script that `mmio hook` writes."""

import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from captures.errors import InputError
from captures.recovery import seal
from decoders.ane.programs import is_same_file, read_program
from decoders.ane.task_set import Stream
from register_db import Chip, Database
from tracers.hook_script import Settings, hook_script
from tracers.recorder import check_output
from tracers.simulated.ane.direct_driver import DirectDriver
from tracers.simulated.ane.firmware_driver import FirmwareDriver
from tracers.simulated.ane.machine import Machine
from tracers.simulated.hypervisor import SimulatedHypervisor
from tracers.simulated.steps import Mark, Step

__all__ = ["PATHS", "guest_steps", "load_hook", "simulate", "simulate_files"]

PATHS = ("direct", "firmware")

_MAX_SNAPSHOT = 128 << 20


def simulate(
    db: Database,
    chip: str | Chip,
    programs: Sequence[Stream],
    output: str | os.PathLike[str],
    *,
    path: str | None = None,
    seed: int = 0,
    runs: int = 1,
    labels: Mapping[str, str] | None = None,
    overwrite: bool = False,
) -> int:
    """Record a guest that loads programs and runs each `runs` times. Returns the number of events.

    `path` is `direct` or `firmware`; by default, direct on the chips that have it.
    """
    check_output(output, overwrite)
    machine = Machine(db, chip, seed)
    steps = guest_steps(machine, programs, path, runs)
    borrowed = None if machine.registers_of == machine.soc else machine.registers_of
    settings = Settings(
        os.fspath(output), overwrite, labels=dict(labels or {}), chip=borrowed, max_snapshot=_MAX_SNAPSHOT
    )
    hv = SimulatedHypervisor(machine.describe())
    load_hook(hv, hook_script(db, settings, [machine.soc]))
    if not hasattr(hv, "mmio_workbench"):
        raise InputError("can't be written", output)
    try:
        hv.play(steps)
    finally:
        hv.shell_locals["stop_recording"]()
    return seal(output)


def simulate_files(
    db: Database,
    chip: str | Chip | None,
    files: Sequence[str | os.PathLike[str]],
    output: str | os.PathLike[str],
    **options: Any,
) -> int:
    """As `simulate`, for program files of one generation."""
    programs = [read_program(file, db, chip) for file in files]
    for file, program in zip(files, programs, strict=True):
        if program.chip != programs[0].chip:
            raise InputError(f"it is for {program.chip}, but {files[0]} is for {programs[0].chip}", file)
        if is_same_file(file, output):
            raise InputError("is both a program and the output", file)
    return simulate(db, programs[0].chip, [program.stream for program in programs], output, **options)


def load_hook(hv: SimulatedHypervisor, script: str) -> None:
    """Load a script's text, as `run_guest.py -m` loads its file."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "trace.py")
        file.write_text(script)
        hv.run_script(str(file))


def guest_steps(machine: Machine, programs: Sequence[Stream], path: str | None = None, runs: int = 1) -> Iterator[Step]:
    """All that a guest does to start the engine and run programs."""
    has_direct = machine.has("tm.push")
    path = path or ("direct" if has_direct else "firmware")
    if path not in PATHS:
        raise InputError(f"the submission path is {' or '.join(PATHS)}, not {path!r}")
    if path == "firmware":
        return _drive(FirmwareDriver(machine), programs, runs)
    if not has_direct:
        raise InputError(f"on {machine.soc} the firmware owns the task manager, so it has no direct path")
    most = (1 << machine.place("tm.task_count").place.width) - 1
    if any((stream.task_count or 0) > most for stream in programs):
        raise InputError(f"the direct path takes at most {most:,} tasks at once; use the firmware path")
    return _drive(DirectDriver(machine), programs, runs)


def _drive(driver: DirectDriver | FirmwareDriver, programs: Sequence[Stream], runs: int) -> Iterator[Step]:
    yield from driver.machine.power_up()
    yield from driver.start()
    for number, stream in enumerate(programs):
        yield from driver.load(stream)
        for _ in range(runs):
            yield Mark("start inference")
            yield from driver.run(number)
            yield Mark("end inference")
