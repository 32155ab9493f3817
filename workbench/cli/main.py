"""The entry point: gathers the commands, and turns every expected failure into one line and status 2."""

import atexit
import gc
import io
import os
import sys
from collections.abc import Sequence
from functools import cache
from typing import Annotated, Any

import typer

from captures.errors import InputError
from register_db.errors import DatabaseError
from workbench.cli.commands import Commands
from workbench.cli.terminal import print_lines, warn
from workbench.version import __version__

__all__ = ["app", "main"]

app = typer.Typer(
    cls=Commands,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog="`mmio help COMMAND` shows a command's options.",
)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"mmio-workbench {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """Record, decode and compare hardware register traces, starting with Apple's Neural Engine."""


@cache
def _command() -> Any:
    return typer.main.get_command(app)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command line and return its exit status."""
    # NumPy's pool of threads for linear algebra costs every command more at the start than it saves `run`.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if arguments is None:
        # The process is ours. Looking for cycles among all that imports make is a sixth of a small command.
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        status = _command()(args=arguments, prog_name="mmio", standalone_mode=False)
        print_lines([])
    except SystemExit as stop:
        return 0 if isinstance(stop.__context__, BrokenPipeError) else int(stop.code or 0)
    except typer.TyperException as error:
        message = error.format_message()
        if message.startswith("Usage:"):
            print(message, file=sys.stderr)
        else:
            warn(f"{message} (see --help)")
        return 2
    except (InputError, DatabaseError) as error:
        warn(str(error))
        return 2
    except OSError as error:
        warn(f"{error.filename}: {error.strerror}" if error.filename else str(error))
        return 2
    return status if isinstance(status, int) else 0
