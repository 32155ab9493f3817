"""The weights command."""

import json
from typing import Annotated, Literal

import typer

from captures.errors import InputError
from workbench.cli.options import ChipOption, DbOption, ForceOption, load_runs
from workbench.cli.terminal import print_lines, warn

__all__ = ["app"]

app = typer.Typer()


@app.command("weights")
def weights(
    file: Annotated[str, typer.Argument(help="A program.")],
    output: Annotated[str | None, typer.Option("--output", "-o", metavar="OUT.npz", help="Save them.")] = None,
    layer: Annotated[
        list[int] | None, typer.Option("--layer", metavar="N", help="Only this layer. Repeatable.")
    ] = None,
    plot: Annotated[bool, typer.Option("--plot", help="Draw the activation tables.")] = False,
    style: Annotated[Literal["text", "json"], typer.Option("--format")] = "text",
    chip: ChipOption = None,
    db: DbOption = None,
    force: ForceOption = False,
) -> None:
    """List a program's weights, biases and activation tables, and save them for NumPy."""
    from workbench.analysis.ane.layers.graph import find_layers
    from workbench.analysis.ane.weights import layer_numbered
    from workbench.core.array_files import check_output, write_arrays
    from workbench.render.ane.weights import entries_of, listing

    if output:
        check_output(output, force, [file])
    (run,) = load_runs([file], chip, db)
    layers = [layer_numbered(run, number) for number in dict.fromkeys(layer)] if layer else find_layers(run).layers
    entries = [entry for each in layers for entry in entries_of(run, each)]
    if style == "json":
        print_lines([json.dumps([entry.record() for entry in entries], indent=1)])
    else:
        print_lines(listing(entries, plot) if entries else ["No weights and no activation tables."])
    for entry in entries:
        if entry.name.endswith(".weights") and entry.spread and entry.spread.zeros == 1:
            warn(f"{run.name}: the weights of layer {entry.layer} are all zeros")
    if output:
        arrays = {entry.name: entry.array for entry in entries if entry.array is not None}
        if not arrays:
            raise InputError("there is nothing that can be saved", run.name)
        write_arrays(output, arrays, force)
        if len(arrays) < len(entries):
            warn(f"{output} lacks the {len(entries) - len(arrays)} of {len(entries)} that were refused")
            raise typer.Exit(1)
