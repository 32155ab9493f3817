"""Values and tables as TOML text, in the style of the shipped data."""

import re
from collections.abc import Mapping
from typing import Any

__all__ = ["table_text", "value_text"]

_HEX_KEYS = (
    "addr",
    "base",
    "offset",
    "size",
    "stride",
    "data",
    "head",
    "id",
    "index",
    "index_mask",
    "mask",
    "receive",
    "send",
    "tail",
)
_BARE_KEY = re.compile(r"[A-Za-z0-9_-]+")
_ESCAPED = r'["\\\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]'
_SHORT_ESCAPES = {'"': '\\"', "\\": "\\\\", "\n": "\\n", "\t": "\\t"}


def _escape(match: re.Match[str]) -> str:
    code = ord(match[0])
    return _SHORT_ESCAPES.get(match[0]) or f"\\u{0xFFFD if 0xD800 <= code <= 0xDFFF else code:04x}"


def _pair(key: str, value: Any, numbers_are_plain: bool = False) -> str:
    spelt = key if _BARE_KEY.fullmatch(key) else value_text(key)
    return f"{spelt} = {value_text(value, '' if numbers_are_plain else key)}"


def value_text(value: Any, key: str = "") -> str:
    """One value. Addresses and sizes, known by their key, are in hexadecimal."""
    if isinstance(value, str):
        return f'"{re.sub(_ESCAPED, _escape, value)}"'
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int):
        return f"{value:#x}" if key in _HEX_KEYS and value >= 0 else str(value)
    if isinstance(value, Mapping):
        pairs = ", ".join(_pair(name, item, key == "values") for name, item in value.items())
        return f"{{ {pairs} }}" if pairs else "{}"
    if isinstance(value, list | tuple):
        items = [value_text(item, key) for item in value]
        if value and isinstance(value[0], Mapping):
            return "[\n" + "".join(f"  {item},\n" for item in items) + "]"
        return f"[{', '.join(items)}]"
    return repr(float(value))


def table_text(header: str | None, table: Mapping[str, Any]) -> str:
    """A table with its header line. Keys whose value is None are left out."""
    lines = [_pair(key, value) for key, value in table.items() if value is not None]
    return "".join(f"{line}\n" for line in ([f"[{header}]", *lines] if header else lines))
