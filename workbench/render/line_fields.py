"""The fields that a log's line spelled out itself, which an event keeps in its `attrs`."""

from typing import Any

from captures.events import attrs_of

__all__ = ["format_line_fields", "line_fields"]


def line_fields(event: dict[str, Any]) -> dict[str, Any]:
    """Each field's value, or its value's name where the line gave one."""
    attrs = attrs_of(event) if event["attrs"] else {}
    fields, names = attrs.get("fields"), attrs.get("value_names")
    return fields | (names if isinstance(names, dict) else {}) if isinstance(fields, dict) else {}


def format_line_fields(event: dict[str, Any]) -> str:
    """Such as `FOUR_LEVELS=1 ADDR=0x212840`. Not yet safe to print."""
    return " ".join(
        f"{name}={value:#x}" if isinstance(value, int) and value > 9 else f"{name}={value}"
        for name, value in line_fields(event).items()
    )
