"""The script for m1n1's `run_guest.py -m`. It carries the hook's code and data, so m1n1 needs nothing of ours."""

import json
import os
import re
from collections.abc import Sequence
from dataclasses import asdict, replace
from importlib.resources import files

from captures.errors import InputError
from register_db import Database
from tracers.ane.hook_profile import check_register_names, resolve_ignored, resolve_profile
from tracers.hook.settings import Settings

__all__ = ["Settings", "hook_script", "parse_range"]

_SHARED = (
    "captures.atomic",
    "captures.errors",
    "captures.events",
    "captures.journal",
    "decoders.ane.framing",
    "tracers.console",
    "tracers.recorder",
)
_CARRIED_PACKAGES = ("tracers.hook", "tracers.hook.ane")
_LOADER = "tracers.hook.loader"
# An address needs its 0x: 230000000 would otherwise be taken as decimal, and cost a boot that records nothing.
_ADDRESS = "0x[0-9a-f_]{1,24}"
_RANGE = re.compile(
    rf"\s*(?P<start>{_ADDRESS})\s*(?:\+\s*(?P<size>{_ADDRESS}|[0-9]{{1,20}})|(?:-|\.\.)\s*(?P<end>{_ADDRESS}))?\s*",
    re.I,
)
_ADDRESS_SPACE = 1 << 48

# m1n1's shell puts its own `exec` among a script's globals, so built-in names are reached through their module.
_SCRIPT = """\
# The MMIO Workbench hook, written by `mmio hook`. Load it with:  run_guest.py -m THIS_FILE ...
# In m1n1's shell, mark("text") puts a note into the capture, and stop_recording() seals it.

_mmio_settings = {settings}

# The register database, resolved for each SoC.
_mmio_database = {database}

_mmio_sources = {{
{sources}}}


def _mmio_start(scope, settings, database, sources):
    import builtins
    import json

    if "hv" not in scope:
        raise builtins.SystemExit("This script runs inside m1n1: pass it to run_guest.py with -m.")
    loader = {{"__name__": "_mmio_loader"}}
    builtins.exec(sources["{loader}"], loader)
    session = loader["import_carried"](sources, "tracers.hook.session")
    scope.update(session.load(scope["hv"], scope["TraceMode"], {{"settings": settings, **json.loads(database)}}))


_mmio_start(__import__("builtins").globals(), _mmio_settings, _mmio_database, _mmio_sources)
del _mmio_start, _mmio_settings, _mmio_database, _mmio_sources
"""


def parse_range(text: str) -> tuple[int, int]:
    """The start and size of `START+SIZE`, `START-END` with the end left out, or one word's address."""
    match = _RANGE.fullmatch(text)
    try:
        if match is None:
            raise ValueError
        start = int(match["start"], 16)
        size = int(match["end"], 16) - start if match["end"] else int(match["size"] or "4", 0)
    except ValueError:
        raise InputError(f"{text!r} is no address range; write 0xSTART+SIZE, as in 0x26a000000+0x4000") from None
    if size <= 0 or start + size > _ADDRESS_SPACE:
        raise InputError(f"the range {text!r} is empty or runs past {_ADDRESS_SPACE:#x}")
    return start, size


def hook_script(db: Database, settings: Settings, socs: Sequence[str] | None = None) -> str:
    """The script's text. It carries the offsets of `socs`, or of every SoC in the database."""
    check_register_names(db, settings.ignore)
    settings = replace(
        settings, output=os.path.abspath(settings.output), chip=settings.chip and db.chip(settings.chip).name
    )
    chips = {name: db.chip(name) for name in ([settings.chip] if settings.chip else socs or db.chips.socs)}
    database = {
        "socs": list(db.chips.socs),
        "profiles": {name: resolve_profile(db, chip) for name, chip in chips.items()},
        "ignored": {name: resolve_ignored(db, chip, settings.ignore) for name, chip in chips.items()},
    }
    return _SCRIPT.format(
        settings="{\n" + "".join(f"    {key!r}: {value!a},\n" for key, value in asdict(settings).items()) + "}",
        database=ascii(json.dumps(database, separators=(",", ":"))),
        sources="".join(f"    {name!r}: (\n{_quoted(name)}    ),\n" for name in _carried_modules()),
        loader=_LOADER,
    )


def _carried_modules() -> list[str]:
    own = (f"{package}.{file.name}" for package in _CARRIED_PACKAGES for file in files(package).iterdir())
    return [*_SHARED, *sorted(name[:-3] for name in own if name.endswith(".py") and not name.endswith("__.py"))]


def _quoted(module: str) -> str:
    package, _, name = module.rpartition(".")
    source = files(package).joinpath(f"{name}.py").read_text("utf-8")
    return "".join(f"        {line!a}\n" for line in source.splitlines(keepends=True))
