"""The help command."""

from typing import Annotated

import typer

__all__ = ["app"]

app = typer.Typer()


@app.command("help")
def help_(
    context: typer.Context,
    words: Annotated[list[str] | None, typer.Argument(metavar="[COMMAND]", help="Such as diff, or db promote.")] = None,
) -> None:
    """Show this list, or the options of one command."""
    context.find_root().command.main([*(words or ()), "--help"], "mmio", standalone_mode=False)
