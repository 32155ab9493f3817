"""One JSON object, written as it is made."""

import json
import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

__all__ = ["json_lines", "json_value"]


def json_value(value: Any) -> Any:
    """A value that JSON can hold: infinities and NaN become strings."""
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def json_lines(head: Mapping[str, Any], lists: Mapping[str, Iterable[Any]]) -> Iterator[str]:
    """The lines of an object with `head`'s keys and then some long lists, one item a line."""
    yield "{"
    yield from (f"  {json.dumps(key)}: {json.dumps(value)}," for key, value in head.items())
    for number, (key, items) in enumerate(lists.items(), 1):
        held = f"  {json.dumps(key)}: ["
        for position, item in enumerate(items):
            yield held + "," * bool(position)
            held = f"    {json.dumps(item)}"
        yield from (held, "  ]" + "," * (number < len(lists)))
    yield "}"
