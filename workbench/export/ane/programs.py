"""Writing patched programs: one, or a sweep of them with its table."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from captures.arrays import to_arrow, to_text
from captures.atomic import atomic_output, check_target
from captures.errors import InputError
from captures.lazy import pa
from decoders.ane.hwx import is_hwx
from decoders.ane.patching.assignments import find_settable
from decoders.ane.patching.tasks import FieldChange
from decoders.ane.programs import read_program
from decoders.words import BitRange
from workbench.analysis.ane.checks import Fault, check_program
from workbench.analysis.ane.patching import NewWeights, Patch, TaskEdit, make_patch, program_of
from workbench.core.run import RunData
from workbench.export.text_tables import write_csv

__all__ = ["MAX_SWEEP", "Patched", "read_back", "save_patch", "save_sweep"]

MAX_SWEEP = 4096
_DRIVER_SUFFIXES = (".ane", ".anec")
_NUMBER = r"-?(?:0x[0-9a-fA-F]{1,16}|[1-9][0-9]{0,17}|0)"
_RANGE = re.compile(rf"({_NUMBER})\.\.({_NUMBER})(?::({_NUMBER}))?")


class Patched(NamedTuple):
    """A program that was written: each change with its tasks, the faults that `check` finds in it, and notices."""

    path: Path
    changes: dict[FieldChange, list[int]]
    faults: list[Fault]
    notices: list[str]


def read_back(run: RunData, patch: Patch, path: Path) -> RunData:
    """Write a patch to a scratch file, and load it as any program is loaded."""
    path.write_bytes(patch.data)
    container = program_of(run).container
    chosen = f"{path}#{container.chosen}" if len(container.streams) > 1 and is_hwx(patch.data) else path
    try:
        return RunData(run.name, read_program(chosen, run.db, run.chip), run.db, run.chip)
    except InputError as error:
        raise InputError(
            f"the patched program would not be sound, so it is not written: {error.cause}", run.name
        ) from None


@contextmanager
def _patched(
    run: RunData, edits: Sequence[TaskEdit], output: Path, weights: NewWeights | None, overwrite: bool
) -> Iterator[Patched]:
    """The file takes its name when the block ends well."""
    program = program_of(run)
    if output.exists() and output.samefile(program.path):
        raise InputError("the output would replace the input; choose another name", output)
    if output.suffix.lower() == ".hwx" and program.container.format != "hwx":
        raise InputError(f"only an .hwx can be saved as one, and {run.name} is not", output)
    check_target(output, overwrite)
    patch = make_patch(run, edits, output.suffix.lower() in _DRIVER_SUFFIXES, weights)
    with atomic_output(output, overwrite) as scratch:
        yield Patched(output, patch.changes, check_program(read_back(run, patch, scratch)).faults, patch.notices)


def save_patch(
    run: RunData,
    edits: Sequence[TaskEdit],
    output: str | os.PathLike[str],
    weights: NewWeights | None = None,
    overwrite: bool = False,
) -> Patched:
    """Write a program with some edits, whole or not at all."""
    with _patched(run, edits, Path(output), weights, overwrite) as patched:
        return patched


def _sweep_values(text: str) -> list[str]:
    values: list[str] = []
    for part in filter(None, map(str.strip, text.split(","))):
        if (ends := _RANGE.fullmatch(part)) is None:
            values.append(part)
            continue
        first, last, step = (int(end or "1", 0) for end in ends.groups())
        if step < 1 or last < first:
            raise InputError(f"a range is FIRST..LAST or FIRST..LAST:STEP, rising, not {part!r}")
        values += map(str, range(first, last + 1, step)[: MAX_SWEEP + 1])
    if not 0 < len(values) <= MAX_SWEEP:
        raise InputError(f"a sweep has from 1 to {MAX_SWEEP:,} values")
    return list(dict.fromkeys(values))


def _sweep_steps(run: RunData, tasks: Sequence[int], sweep: str) -> list[tuple[str, str, str]]:
    """Each program's label, and the name and value that it sets. With no values, one bit is flipped in each."""
    name, equals, values = (part.strip() for part in sweep.partition("="))
    if equals:
        return [(re.sub(r"[^\w.+-]", "_", value), name, value) for value in _sweep_values(values)]
    (space, addr, lsb, width), _ = (found := find_settable(run.db, run.chip, name))[0]
    words, is_written = (column[list(tasks)] for column in run.task_set.column(space, addr))
    if len(found) > 1 or not is_written.all() or len(set((words >> lsb & (1 << width) - 1).tolist())) > 1:
        raise InputError(f"to flip the bits of {name}, choose one element, and tasks that all write it alike", run.name)
    return [
        (f"bit{bit:02}", str(BitRange(space, addr, bit, 1)), str(~int(words[0]) >> bit & 1))
        for bit in range(lsb, lsb + width)
    ]


def save_sweep(
    run: RunData,
    edits: Sequence[TaskEdit],
    tasks: Sequence[int],
    sweep: str,
    output: str | os.PathLike[str],
    weights: NewWeights | None = None,
    overwrite: bool = False,
) -> tuple[list[Patched], Path]:
    """Write one program a value, and a table with a row for each: all of them, or none.

    `output` is a folder, or a name such as `sweep/min.ane` that each program's name is made from.
    """
    model = Path(output)
    model = model if model.suffix and not model.is_dir() else model / program_of(run).path.name
    steps, table = _sweep_steps(run, tasks, sweep), model.with_suffix(".csv")
    if model == table:
        raise InputError("the table takes this name; name the programs, such as sweep/min.hwx", model)
    model.parent.mkdir(parents=True, exist_ok=True)
    with ExitStack() as pending:
        scratch = pending.enter_context(atomic_output(table, overwrite))
        written = []
        for label, name, value in steps:
            path, step = model.with_stem(f"{model.stem}-{label}"), TaskEdit(tasks, name, value)
            written.append(pending.enter_context(_patched(run, [*edits, step], path, weights, overwrite)))
        values = [value for _, _, value in steps]
        are_whole = all(re.fullmatch(r"-?[0-9]{1,18}", value) for value in values)
        columns = {
            "file": to_text([patched.path.name for patched in written]),
            "chip": to_text([run.chip.name] * len(steps)),
            **({"task": to_arrow(np.full(len(steps), tasks[0]))} if len(tasks) == 1 else {}),
            "field": to_text([name for _, name, _ in steps]),
            "value": to_arrow(np.array(list(map(int, values)))) if are_whole else to_text(values),
            "faults": to_arrow(np.array([len(patched.faults) for patched in written])),
            "outcome": to_text([None] * len(steps)),
        }
        with scratch.open("w", encoding="utf-8", newline="") as stream:
            write_csv(pa.table(columns).to_reader(), stream)
    return written, table
