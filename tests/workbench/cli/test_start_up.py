"""What commands on small programs import, and the help that lists the commands."""

import inspect
import pkgutil
import subprocess
import sys
from importlib import import_module

import pytest
import typer

from workbench import cli
from workbench.cli.commands import COMMANDS, DB_COMMANDS
from workbench.cli.main import app, main

REPORTING = """
import shlex, sys
from workbench.cli.main import main
for line in sys.argv[1:]:
    assert main(shlex.split(line)) in (0, 1), line
    heavy = {"pyarrow", "pandas", "pydantic", "textual", "duckdb"} & set(sys.modules)
    assert not heavy, f"`mmio {line}` imports {heavy}: see Start-up in docs/reference/architecture.md"
"""


def test_commands_on_small_programs_import_neither_arrow_nor_pandas(tmp_path):
    assert main(["demo", "-o", str(tmp_path / "demo")]) == 0
    lines = [
        "--help",
        "info h13.hwx h16.hwx",
        "decode h13.hwx",
        "decode h16.hwx --format json",
        "patch h13.hwx ne.nonlinear_mode=none --task 0 -o patched.hwx",
    ]
    done = subprocess.run(
        [sys.executable, "-c", REPORTING, *lines], cwd=tmp_path / "demo", capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


def test_every_command_has_a_heading():
    modules = [each.name for each in pkgutil.iter_modules(cli.__path__) if not each.name.startswith(("db", "main"))]
    apps = {name: getattr(import_module(f"workbench.cli.{name}"), "app", typer.Typer()) for name in modules}
    defined = {command.name: name for name, each in apps.items() for command in each.registered_commands}
    assert {name: module for group in COMMANDS.values() for name, module in group.items()} == defined | {"db": "db"}
    assert {name for group in DB_COMMANDS.values() for name in group} == set(
        typer.main.get_command(app).commands["db"].commands
    )


@pytest.mark.parametrize("words", [[], ["db"]])
def test_the_help_cuts_no_sentence_short(words, capsys):
    assert main([*words, "-h"]) == 0
    shown = "".join(capsys.readouterr().out.split())
    group = typer.main.get_command(app)
    for name, command in (group.commands["db"] if words else group).commands.items():
        sentence = inspect.cleandoc(command.help).replace("\n", " ").partition(". ")[0].removesuffix(".")
        assert "".join(f"{name} {sentence}.".split()) in shown


@pytest.mark.parametrize("words", [[], ["diff"], ["record"], ["db"], ["db", "promote"]])
def test_three_ways_to_ask_for_help(words, capsys):
    shown = [(main(asked), capsys.readouterr().out) for asked in ([*words, "--help"], [*words, "-h"], ["help", *words])]
    assert shown[0] == shown[1] == shown[2]
    assert shown[0][0] == 0 and shown[0][1].startswith(" ".join(["Usage: mmio", *words, "[OPTIONS]"]))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["help", "decod"], "Did you mean 'decode'"),
        (["decode", "a", "--format", "yaml"], "'yaml' is not one of"),
        (["diff", "a", "b", "-C", "1001"], "less than or equal to 1000"),
        (["diff", "a", "b", "-C", "-1"], "greater than or equal to 0"),
        (["patch", "a", "-o", "b", "--task", "1", "--task", "x"], "valid integer"),
        (["info"], "Missing argument"),
    ],
)
def test_bad_arguments_are_still_refused(words, message, capsys):
    assert main(words) == 2
    assert message in capsys.readouterr().err
