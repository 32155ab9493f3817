"""The vocabulary of a capture. Only the standard library is used, since this also runs inside m1n1."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, field, fields
from typing import Any

from captures.errors import InputError

__all__ = ["CUT_SHORT", "FORMAT_VERSION", "KINDS", "PIECE", "TASKS", "UNMAPPED", "CaptureInfo", "attrs_of"]

FORMAT_VERSION = 1
KINDS = ("read", "write", "irq", "queue", "memory", "mark", "text")

# Bits of the `flags` column.
PIECE = 1
CUT_SHORT = 2
UNMAPPED = 4

TASKS = "tasks"
"""The `name` of a memory event that holds a task stream."""


@dataclass
class CaptureInfo:
    """What a capture says about itself."""

    source: str = "unknown"
    chip: str | None = None
    labels: dict[str, str] = field(default_factory=dict)
    simulated: bool = False
    recovered: bool = False
    clock: str | None = None
    notices: list[str] = field(default_factory=list)
    details: dict[str, Any] = field(default_factory=dict)

    def to_json(self) -> str:
        """Serialise, with the format version."""
        return json.dumps({"format": FORMAT_VERSION, **asdict(self)})

    @classmethod
    def from_json(cls, text: str | bytes, path: str) -> CaptureInfo:
        """Parse, refusing a format that is newer than this release."""
        try:
            stored = json.loads(text)
            version = int(stored["format"])
        except (ValueError, TypeError, KeyError, OverflowError, RecursionError) as error:
            raise InputError(f"its metadata is damaged ({error!r})", path) from None
        if version > FORMAT_VERSION:
            raise InputError(
                f"capture format {version} is newer than format {FORMAT_VERSION}, which this release reads; "
                "upgrade mmio-workbench",
                path,
            )
        info = cls()
        for known in fields(cls):
            default = getattr(info, known.name)
            value = stored.get(known.name, default)
            if not isinstance(value, (str, type(None)) if default is None else type(default)):
                raise InputError(f"its metadata is damaged ({known.name} is {value!r})", path)
            setattr(info, known.name, value)
        return info


def attrs_of(event: dict[str, Any]) -> dict[str, Any]:
    """An event's extras; none if they aren't a JSON object."""
    try:
        attrs = json.loads(event["attrs"] or "{}")
    except (ValueError, RecursionError):
        return {}
    return attrs if isinstance(attrs, dict) else {}
