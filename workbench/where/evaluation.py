"""A checked filter applied to columns. A comparison with an absent value is false."""

import math
import operator
import re
from collections.abc import Callable, Mapping
from fnmatch import fnmatchcase
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from captures.arrays import Mask, Numbers, text_codes, to_numpy
from register_db import Place
from workbench.where.checking import TRUTHS
from workbench.where.syntax import Joined, Node, Not, Test
from workbench.where.tokens import Number, Token

__all__ = ["OPERATORS", "ColumnValues", "Fetch", "evaluate"]

OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_NUMBER = re.compile(r"\d{1,19}|(0x[0-9a-f]{1,16})")


class ColumnValues(NamedTuple):
    """A name's values, with its place if it is a field. `rename` gives a value's name today."""

    array: pa.Array
    place: Place | None = None
    rename: Callable[[str], str] = str


Fetch = Callable[[str], list[ColumnValues]]
"""The columns of a name: one for each element of an array, and none if the chip lacks it."""


def evaluate(node: Node, fetch: Fetch, rows: int, second_names: Mapping[Test, Token | None]) -> Mask:
    """Which rows match. A test of an array holds where it holds for any element."""
    if isinstance(node, Not):
        return ~evaluate(node.part, fetch, rows, second_names)
    if isinstance(node, Joined):
        masks = (evaluate(part, fetch, rows, second_names) for part in node.parts)
        return reduce(np.logical_and if node.op == "and" else np.logical_or, masks)
    found = np.zeros(rows, np.bool_)
    second = second_names[node]
    for column in fetch(node.name.text):
        if second is None:
            found |= _test(node, column)
        for other in fetch(second.text) if second else ():
            found |= _against(node, column, other)
    return ~found if node.op == "absent" else found


def _is_text(column: ColumnValues) -> bool:
    return not pa.types.is_primitive(column.array.type)


def _codes(column: ColumnValues) -> tuple[Numbers, list[Any]]:
    array = column.array
    return text_codes(array if pa.types.is_dictionary(array.type) else array.dictionary_encode())


def _number_in(text: str) -> int | None:
    """What has no name is called by its number."""
    match = _NUMBER.fullmatch(text)
    return int(text, 16 if match[1] else 10) if match else None


def _numbers(column: ColumnValues, bits: int | None = None) -> tuple[Numbers, Mask]:
    if _is_text(column):
        codes, texts = _codes(column)
        named = column.place.values if column.place else {}
        numbers = [named.get(t, _number_in(t or "")) for t in texts]
        values = np.array([number or 0 for number in numbers], np.uint64)[codes]
        present = np.array([number is not None for number in numbers])[codes]
    else:
        values, present = to_numpy(column.array)
    if bits is not None:
        values = values.astype(np.uint64) & np.uint64(bits)
    return (values.view(np.uint8) if values.dtype == np.bool_ else values), present


def _compare(values: Numbers, op: str, number: Number, place: Place | None) -> Mask:
    if values.dtype.kind == "f":
        # As the field would store it, so that `pe.scale == 0.1` finds the nearest half float.
        stored = np.dtype(f"f{place.width // 8}" if place and place.type in ("fp16", "fp32") else "f8")
        real = float(number)
        fits = abs(real) <= float(np.finfo(stored).max)
        return np.asarray(OPERATORS[op](values, float(stored.type(real)) if fits else real))
    if isinstance(number, int):
        return np.asarray(OPERATORS[op](values, number))
    if op in ("==", "!="):
        return np.full(len(values), op == "!=")
    return values <= math.floor(number) if op in ("<", "<=") else values >= math.ceil(number)


def _text_matches(column: ColumnValues, accepts: Callable[[str], bool]) -> Mask:
    codes, texts = _codes(column)
    return np.array([text is not None and accepts(text) for text in texts], np.bool_)[codes]


def _test(test: Test, column: ColumnValues) -> Mask:
    present = to_numpy(column.array.is_valid())[0]
    if test.op in ("absent", "present"):
        return present
    if test.op == "contains":
        part = test.values[0].text.casefold()
        return _text_matches(column, lambda text: part in text.casefold())
    if test.op == "matches":
        pattern = test.values[0].text.casefold().replace("[", "[[]")  # brackets are indexes here, not sets
        return _text_matches(column, lambda text: fnmatchcase(text.casefold(), pattern))
    is_text = _is_text(column) and test.bits is None
    rename = column.place.value_name if column.place else column.rename
    words = {rename(value.text) for value in test.values if is_text and value.kind != "number"}
    numbers = [
        TRUTHS[v.text.lower()] if v.number is None else v.number
        for v in test.values
        if v.kind == "number" or not is_text
    ]
    found = np.zeros(len(present), np.bool_)
    if words:
        found |= _text_matches(column, lambda text: text in words or text.partition("[")[0] in words)
    if numbers or not words:
        values, is_number = _numbers(column, test.bits)
        if test.op == "true":
            return present & values.astype(np.bool_)
        op = test.op if test.op in OPERATORS and test.op != "!=" else "=="
        for number in numbers:
            found |= is_number & _compare(values, op, number, column.place)
    for first, last in test.ranges:
        values, is_number = _numbers(column, test.bits)
        above = _compare(values, ">=", first.number or 0, column.place)
        found |= is_number & above & _compare(values, "<=", last.number or 0, column.place)
    return present & ~found if test.op in ("!=", "not in") else found


def _against(test: Test, column: ColumnValues, other: ColumnValues) -> Mask:
    if _is_text(other):
        numbering: dict[str | None, int] = {None: 0}
        left, right = (
            np.array([numbering.setdefault(text, len(numbering)) for text in texts])[codes]
            for codes, texts in (_codes(column), _codes(other))
        )
        present = (left > 0) & (right > 0)
    else:
        (left, has_left), (right, has_right) = _numbers(column, test.bits), _numbers(other)
        present = has_left & has_right
    return np.asarray(present & OPERATORS[test.op](left, right))
