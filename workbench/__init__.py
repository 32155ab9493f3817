"""MMIO Workbench: load captures, logs and programs as tables, compare them, and find what their bits mean."""

from __future__ import annotations

import sys
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any

from workbench.version import __version__

if TYPE_CHECKING:
    from captures.errors import InputError
    from register_db import DatabaseError, Editor, Evidence
    from workbench.analysis.inference.promotion import promote_suggestion
    from workbench.api.diff import Diff, diff, matrix
    from workbench.api.execution import execute
    from workbench.api.inference import infer, rank_unknowns
    from workbench.api.patching import check, patch
    from workbench.api.run import Run, load
    from workbench.api.runs import Runs, load_many
    from workbench.api.sql import sql
    from workbench.core.bookmarks import Bookmarks
    from workbench.core.loading import Notice, import_file
    from workbench.tables.numbers import delta, in_hex
    from workbench.where import FilterError

__all__ = [
    "Bookmarks",
    "DatabaseError",
    "Diff",
    "Editor",
    "Evidence",
    "FilterError",
    "InputError",
    "Notice",
    "Run",
    "Runs",
    "__version__",
    "check",
    "delta",
    "diff",
    "execute",
    "import_file",
    "in_hex",
    "infer",
    "load",
    "load_many",
    "matrix",
    "patch",
    "promote_suggestion",
    "rank_unknowns",
    "sql",
]

# Imported on first use, so that `mmio --help` needs neither Arrow nor pandas.
_HOMES = {
    "captures.errors": ("InputError",),
    "register_db": ("DatabaseError", "Editor", "Evidence"),
    "workbench.analysis.inference.promotion": ("promote_suggestion",),
    "workbench.api.diff": ("Diff", "diff", "matrix"),
    "workbench.api.execution": ("execute",),
    "workbench.api.inference": ("infer", "rank_unknowns"),
    "workbench.api.patching": ("check", "patch"),
    "workbench.api.run": ("Run", "load"),
    "workbench.api.runs": ("Runs", "load_many"),
    "workbench.api.sql": ("sql",),
    "workbench.core.bookmarks": ("Bookmarks",),
    "workbench.core.loading": ("Notice", "import_file"),
    "workbench.tables.numbers": ("delta", "in_hex"),
    "workbench.where": ("FilterError",),
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(module), name)
    raise AttributeError(f"module 'workbench' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__


# The released path `workbench.diff.result`. A package on disk would take the place of the function `diff`.
for _released in ("workbench.diff", "workbench.diff.result"):
    sys.modules[_released] = ModuleType(_released)
    vars(sys.modules[_released])["__getattr__"] = __getattr__
