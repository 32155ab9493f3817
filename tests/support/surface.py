"""What the code on the import path offers to other programs, as plain data.

To record a release, run this in its checkout: `python surface.py > surface.json`.
"""

import dataclasses
import inspect
import json
import re
import sys
from importlib import import_module
from pathlib import Path
from typing import Literal, get_args, get_origin

import typer

import register_db
from workbench.cli.main import app

PACKAGES = "workbench|register_db|decoders|captures|tracers"


def commands(command=None, words=()):
    """Each command's arguments in order, and its options by flag."""
    command = command or typer.main.get_command(app)
    described = {}
    for parameter in command.params:
        takes = "nothing" if getattr(parameter, "is_flag", False) else "one"
        takes = "many" if parameter.multiple or parameter.nargs == -1 else takes
        choices = choices_of(parameter.type_descriptor.annotation)
        facts = {"takes": takes, "required": parameter.required, "choices": choices}
        if parameter.param_type_name == "argument":
            described[f"argument {sum(key.startswith('argument') for key in described)}"] = facts
        else:
            described |= dict.fromkeys([*parameter.opts, *parameter.secondary_opts], facts)
    found = {" ".join(["mmio", *words]): described}
    for name, inner in getattr(command, "commands", {}).items():
        found |= commands(inner, (*words, name))
    return found


def choices_of(annotation):
    parts = get_args(annotation)
    return list(parts) if get_origin(annotation) is Literal else [each for part in parts for each in choices_of(part)]


def signature(value):
    """Each parameter as its name, its kind, and its default or `required`. None for what can't be called."""
    try:
        parameters = inspect.signature(value).parameters.values()
    except (TypeError, ValueError):
        return None
    return [[p.name, p.kind.name, "required" if p.default is p.empty else plain(p.default)] for p in parameters]


def plain(default):
    return repr(default) if isinstance(default, int | float | str | tuple | None) else "optional"


def members(kind):
    """The public methods, properties and fields that a class gets from this project."""
    ours = [base for base in kind.__mro__ if re.match(PACKAGES, base.__module__)]
    names = {name for base in ours for name in vars(base) if not name.startswith("_")}
    names |= {name for base in ours for name in vars(base)} & {"__len__", "__iter__", "__getitem__", "__enter__"}
    names |= {field.name for field in dataclasses.fields(kind)} if dataclasses.is_dataclass(kind) else set()
    return {
        name: signature(member) if inspect.isroutine(member := getattr(kind, name, None)) else None
        for name in sorted(names)
    }


def describe(module, name):
    value = getattr(import_module(module), name)
    return {"signature": signature(value), "members": members(value) if inspect.isclass(value) else {}}


def documented_imports(root):
    """Each module and name that the manual and the notebooks import, or cite in full."""
    texts = [
        path.read_text()
        for pattern in ("README.md", "docs/**/*.md", "notebooks/*.ipynb")
        for path in root.glob(pattern)
    ]
    lines = re.findall(rf"from ((?:{PACKAGES})[\w.]*) import ([\w, ]+)", "\n".join(texts))
    cited = re.findall(rf"`((?:{PACKAGES})(?:\.\w+)+)\.(\w+)`", "\n".join(texts))
    return {(module, name.strip()) for module, names in lines + cited for name in names.split(",")}


def surface(root):
    exported = {(module, name) for module in ("workbench", "register_db") for name in import_module(module).__all__}
    db = register_db.load("@shipped")
    return {
        "commands": commands(),
        "names": {
            f"{module}:{name}": describe(module, name) for module, name in sorted(exported | documented_imports(root))
        },
        "fields": sorted(
            {name for f in (*db.fields.values(), *db.registers.values()) for name in (f.name, *f.aliases)}
        ),
    }


if __name__ == "__main__":
    found = surface(Path.cwd())
    entries = {
        key: [f"{json.dumps(k)}: {json.dumps(v)}" for k, v in found[key].items()] for key in ("commands", "names")
    }
    parts = [f'"{key}": {{\n' + ",\n".join(lines) + "\n}" for key, lines in entries.items()]
    sys.stdout.write("{\n" + ",\n".join([*parts, f'"fields": {json.dumps(found["fields"], indent=0)}']) + "\n}\n")
