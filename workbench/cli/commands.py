"""The commands by job, each imported only when it is run, and the help that lists them."""

import inspect
import re
from collections.abc import Iterator, Mapping
from functools import cache
from importlib import import_module
from typing import Any

import typer
from typer.core import TyperGroup

from workbench.cli.arguments import skip_needless_checks

__all__ = ["COMMANDS", "DB_COMMANDS", "Commands"]

COMMANDS = {
    "Try it": {"demo": "demo", "simulate": "demo", "help": "help"},
    "Capture": {"record": "record", "hook": "hook", "import": "imports"},
    "Read": {"info": "info", "decode": "decode", "survey": "survey", "jobs": "tables", "tui": "tui"},
    "Compare and query": {"diff": "diff", "sql": "tables", "export": "tables"},
    "Name bits": {"unknowns": "annotate", "infer": "annotate", "db": "db"},
    "Neural Engine programs": {
        "layers": "tables",
        "dataflow": "tables",
        "weights": "weights",
        "patch": "patch",
        "check": "patch",
        "run": "run",
    },
}
"""Under each heading of the help, each command and its module in `workbench.cli`."""

DB_COMMANDS = {
    "Look up": ("show", "search", "coverage"),
    "Record findings": ("promote", "confirm", "reject", "rename", "value", "device", "note", "notes"),
    "Declare queues": ("queue", "structure"),
    "History": ("log", "diff", "undo", "check"),
    "Exchange": ("import", "export"),
}

_MODULES = {name: module for commands in COMMANDS.values() for name, module in commands.items()}
_FIRST_SENTENCE = re.compile(r".*?(?:\.(?= [A-Z`-])|$)")


class _GroupedHelp(TyperGroup):
    """Lists commands under headings, each with the whole first sentence of its help."""

    headings: Mapping[str, Any] = DB_COMMANDS

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        skip_needless_checks(self, ctx)
        return super().parse_args(ctx, args)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        return skip_needless_checks(self.commands[cmd_name], ctx) if cmd_name in self.commands else None

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        listed = {name for names in self.headings.values() for name in names}
        others = [name for name in self.commands if name not in listed]
        width = max(map(len, self.commands))
        for heading, names in {**self.headings, "Other commands": others}.items():
            if rows := [(name.ljust(width), _first_sentence(self.commands[name].help or "")) for name in names]:
                with formatter.section(heading):
                    formatter.write_dl(rows)


def _first_sentence(text: str) -> str:
    paragraph = " ".join(inspect.cleandoc(text).partition("\n\n")[0].split())
    return next(_FIRST_SENTENCE.finditer(paragraph))[0]


@cache
def _commands_of(module: str) -> Mapping[str, Any]:
    holder = typer.Typer(pretty_exceptions_enable=False, rich_markup_mode=None)
    app = import_module(f"workbench.cli.{module}").app
    if module == "db":
        app.command("notes")(import_module("workbench.cli.patch").notes)
        holder.add_typer(app, name="db", cls=_GroupedHelp)
    else:
        holder.add_typer(app)
    return typer.main.get_group(holder).commands


class _OnDemand(Mapping[str, Any]):
    def __getitem__(self, name: str) -> Any:
        return _commands_of(_MODULES[name])[name]

    def __iter__(self) -> Iterator[str]:
        return iter(_MODULES)

    def __len__(self) -> int:
        return len(_MODULES)


class Commands(_GroupedHelp):
    """The group that `mmio` is."""

    headings = COMMANDS

    def __init__(self, **settings: Any) -> None:
        settings["commands"] = _OnDemand()
        super().__init__(**settings)
