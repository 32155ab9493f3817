"""Running a program in NumPy."""

import os
from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from captures.errors import InputError
from decoders.ane.execution.machine import Machine, Results
from decoders.ane.execution.ports import Inputs
from decoders.ane.weights import Constants
from workbench.analysis.ane.weights import constants_of, given_by_task, naming_file
from workbench.core.array_files import read_arrays
from workbench.core.loading import DbArgument, PathArgument, open_run, warn_of_notices
from workbench.core.run import RunData

__all__ = ["execute", "machine_for", "run_machine"]


def machine_for(run: RunData) -> Machine:
    """A run's one whole program, checked and ready."""
    with naming_file(run):
        tasks = run.task_set
        if (streams := len(np.unique(tasks.stream))) > 1:
            raise InputError(f"it holds {streams} task streams, and only a single program can be run")
        if tasks.faults:
            raise InputError("only a part of its tasks could be read, so it can't be run")
        return Machine(run.operands, run.program.container if run.program else None)


def run_machine(
    run: RunData,
    machine: Machine,
    inputs: Inputs,
    weights: Mapping[str, Any],
    constants: bytes | None,
    tasks: Iterable[int],
) -> Results:
    """Its outputs by name, and the results of some of its tasks."""
    given = given_by_task(run, weights)
    stored = constants_of(run) if constants is None else Constants(run.operands, None, bytes(constants))
    with naming_file(run):
        if strays := [t for t in tasks if not isinstance(t, Integral) or not 0 <= t < len(machine.steps)]:
            raise InputError(f"there is no task {strays[0]!r}; its tasks are 0 to {len(machine.steps) - 1}")
        return machine.run(inputs, stored, *given, frozenset(tasks))


def execute(
    run_or_path: RunData | PathArgument,
    inputs: Inputs,
    *,
    weights: Mapping[str, Any] | PathArgument | None = None,
    constants: bytes | None = None,
    tasks: Iterable[int] | None = None,
    chip: str | None = None,
    db: DbArgument = None,
) -> list[NDArray[Any]]:
    """Compute a program from its decoded fields, and give its outputs as NCHW arrays.

    `inputs` is a list in the container's order, or by rising slot; or a dictionary by name or slot. `weights` has
    entries such as `layer3.weights`, `layer3.bias`, `task7.table` and `task7.input2`, or names an `.npz` of them.
    `constants` stands for all those in the file. With `tasks`, the list has those tasks' results instead.
    """
    if isinstance(run_or_path, RunData):
        if chip is not None or db is not None:
            raise InputError("chip and db go with a path; a loaded run has its own", run_or_path.name)
        run = run_or_path
    else:
        run = open_run(run_or_path, chip, db)
        warn_of_notices([run], stacklevel=3)
    machine, wanted = machine_for(run), [] if tasks is None else list(tasks)
    given = read_arrays(weights) if isinstance(weights, str | os.PathLike) else weights or {}
    results = run_machine(run, machine, inputs, given, constants, wanted)
    return list(results.outputs.values()) if tasks is None else [results.tensors[task] for task in wanted]
