"""Which columns of a result people read in hex."""

import re

from workbench.core.event_columns import HEX_COLUMNS

__all__ = ["is_hex_name"]

_WORDS = frozenset((*HEX_COLUMNS, "varying"))
_FIELD = re.compile(r'^\w+\.[\w.\[\]]+$|"\w+\.[^"]*"')  # such as pe.bias_value, whose own type says how it is read


def is_hex_name(name: object) -> bool:
    """Whether an unsigned column holds addresses or values, as `value`, `max(value)` and `first_addr` do."""
    words = set(re.findall(r"[a-z]+", _FIELD.sub("", str(name).lower())))
    return not words.isdisjoint(_WORDS) and words.isdisjoint(("count", "size", "nunique"))
