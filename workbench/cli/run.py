"""The run command."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from captures.errors import InputError
from workbench.cli.options import ChipOption, DbOption, ForceOption, load_runs
from workbench.cli.terminal import print_lines

if TYPE_CHECKING:
    from decoders.ane.execution.ports import Inputs

__all__ = ["app"]

app = typer.Typer()


@app.command("run")
def run(
    file: Annotated[str, typer.Argument(help="A program.")],
    inputs: Annotated[
        list[str] | None,
        typer.Option(
            "--input",
            "-i",
            metavar="[NAME=]A.npy",
            help="An NCHW array for each input: in the container's order, by rising slot, or by name or slot.",
        ),
    ] = None,
    output: Annotated[str | None, typer.Option("--output", "-o", metavar="OUT.npz", help="Save the results.")] = None,
    weights: Annotated[
        str | None, typer.Option("--weights", metavar="W.npz", help="Weights and tables, named as mmio weights does.")
    ] = None,
    table: Annotated[
        list[str] | None,
        typer.Option("--table", metavar="TASK=FUNCTION", help="A function, such as sigmoid, for a task's table."),
    ] = None,
    constants: Annotated[
        str | None, typer.Option("--constants", metavar="FILE", help="Bytes to stand for the program's constants.")
    ] = None,
    task: Annotated[
        list[int] | None, typer.Option("--task", metavar="N", help="Also give this task's result. Repeatable.")
    ] = None,
    all_tasks: Annotated[bool, typer.Option("--all-tasks", help="Also give every task's result.")] = False,
    chip: ChipOption = None,
    db: DbOption = None,
    force: ForceOption = False,
) -> None:
    """Compute a program in NumPy from its decoded fields. It predicts neither hangs, timing nor exact rounding."""
    from decoders.ane.execution.memory import MAX_MEMORY_BYTES
    from workbench.api.execution import machine_for, run_machine
    from workbench.core.array_files import check_output, read_arrays, regular_file, write_arrays
    from workbench.render.ane.weights import tensor_lines

    named = [("", text) if os.path.exists(text) else text.partition("=")[::2] for text in inputs or ()]
    named = [(name, path) if path else ("", name) for name, path in named]
    if output:
        check_output(output, force, filter(None, (file, weights, constants, *(path for _, path in named))))
    (loaded,) = load_runs([file], chip, db)
    machine = machine_for(loaded)
    given: dict[str, Any] = dict(read_arrays(weights)) if weights else {}
    for pair in table or ():
        number, equals, function = pair.partition("=")
        if not equals or not number.isdecimal():
            raise InputError(f"--table takes TASK=FUNCTION, such as 0=sigmoid, not {pair!r}")
        given[f"task{number}.table"] = function
    if constants and os.path.getsize(regular_file(constants)) > MAX_MEMORY_BYTES:
        raise InputError(f"is larger than the limit of {MAX_MEMORY_BYTES:,} bytes", constants)
    stored = Path(constants).read_bytes() if constants else None
    tasks = range(len(machine.steps)) if all_tasks else task or ()
    results = run_machine(loaded, machine, _arrays(named), given, stored, tasks)
    arrays = {f"task{number}": tensor for number, tensor in results.tensors.items()} | results.outputs
    if output:
        write_arrays(output, arrays, force)
    print_lines(tensor_lines(arrays) if arrays else ["It leaves no output in a buffer; --all-tasks gives each result."])


def _arrays(named: list[tuple[str, str]]) -> Inputs:
    from workbench.core.array_files import read_array

    names = {name for name, _ in named}
    if names <= {""}:
        return [read_array(path) for _, path in named]
    if "" in names or len(names) < len(named):
        raise InputError("give every --input a name of its own, or give none a name")
    return {name: read_array(path) for name, path in named}
