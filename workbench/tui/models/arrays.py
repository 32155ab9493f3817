"""Neighbouring elements of an array that read alike, as one row."""

import re
from collections.abc import Callable, Iterable
from typing import TypeVar

__all__ = ["fold_arrays"]

Row = TypeVar("Row")
_ELEMENT = re.compile(r"([\w.]+)\[(\d+)\]")


def fold_arrays(
    rows: Iterable[Row], name_of: Callable[[Row], str], reading: Callable[[Row], object]
) -> list[tuple[str, list[Row]]]:
    """Groups of rows, each at its first member's place and with a name such as `kernel.size[0..15]`."""
    groups: list[list[Row]] = []
    ends: dict[tuple[str, int], list[Row]] = {}
    for row in rows:
        element = _ELEMENT.fullmatch(name_of(row))
        group = ends.pop((element[1], int(element[2]) - 1), None) if element else None
        if group is None or reading(group[0]) != reading(row):
            groups.append(group := [])
        group.append(row)
        if element:
            ends[element[1], int(element[2])] = group
    return [
        (f"{name_of(first)[:-1]}..{name_of(rest[-1]).rpartition('[')[2]}" if rest else name_of(first), [first, *rest])
        for first, *rest in groups
    ]
