"""Hardware knowledge as data: the model, loading, checking, editing and history."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from register_db.editing.editor import Edit, Editor
    from register_db.errors import DatabaseError, RejectedError
    from register_db.history.revisions import Evidence, Revision
    from register_db.loading.database import Database
    from register_db.loading.folders import check, load, load_folders
    from register_db.model.chips import Chip
    from register_db.model.definitions import Field, Place
    from register_db.model.layout import Layout, Placed, Value

__all__ = [
    "Chip",
    "Database",
    "DatabaseError",
    "Edit",
    "Editor",
    "Evidence",
    "Field",
    "Layout",
    "Place",
    "Placed",
    "RejectedError",
    "Revision",
    "Value",
    "check",
    "load",
    "load_folders",
]

# Imported on first use, so that a command pays only for what it does.
_HOMES = {
    "model.chips": ("Chip",),
    "loading.database": ("Database",),
    "loading.folders": ("check", "load", "load_folders"),
    "editing.editor": ("Edit", "Editor"),
    "errors": ("DatabaseError", "RejectedError"),
    "history.revisions": ("Evidence", "Revision"),
    "model.layout": ("Layout", "Placed", "Value"),
    "model.definitions": ("Field", "Place"),
}


def __getattr__(name: str) -> Any:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"register_db.{module}"), name)
    raise AttributeError(f"module 'register_db' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
