"""The commands that record on the simulated target."""

from pathlib import Path
from typing import Annotated

import typer

from workbench.cli import diff
from workbench.cli.options import ChipOption, DbOption, ForceOption, LabelOption, parse_labels
from workbench.cli.terminal import warn

__all__ = ["app"]

app = typer.Typer()


@app.command("demo")
def demo(
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="The folder for its files.")] = Path(
        "demo"
    ),
) -> None:
    """Record a small network on two simulated generations, and open their diff."""
    from register_db import load
    from tracers.simulated.demo import record_demo

    made = record_demo(load("@shipped"), output)
    warn(f"recorded {made.older}, {made.repeat} and {made.newer} on the simulated target")
    diff.show_diff([made.older, made.newer])


@app.command("simulate")
def simulate(
    programs: Annotated[
        list[Path], typer.Argument(metavar="PROGRAM...", help="An .hwx, an .ane/.anec or a bare task stream.")
    ],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="CAPTURE", help="The capture to write.")],
    chip: ChipOption = None,
    path: Annotated[
        str | None,
        typer.Option(
            "--path", metavar="direct|firmware", help="How to submit. By default, direct where a chip has it."
        ),
    ] = None,
    seed: Annotated[int, typer.Option("--seed", help="Varies the polling and the addresses.")] = 0,
    runs: Annotated[int, typer.Option("--runs", min=1, max=100_000, help="How often to run each program.")] = 1,
    label: LabelOption = None,
    db: DbOption = None,
    force: ForceOption = False,
) -> None:
    """Submit programs to the simulated target, and record them through the m1n1 hook."""
    from register_db import load
    from tracers.simulated.ane.target import simulate_files

    labels = parse_labels(label)
    count = simulate_files(
        load(db), chip, programs, output, path=path, seed=seed, runs=runs, labels=labels, overwrite=force
    )
    warn(f"{output}: {count:,} simulated events")
