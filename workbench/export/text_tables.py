"""Arrow streams as CSV and JSON Lines. Each distinct text is escaped once, and Arrow joins the lines."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Collection, Sequence
from decimal import Decimal
from typing import Any, TextIO

import numpy as np

from captures.arrays import to_text
from captures.lazy import pa, pc
from workbench.core.text import printable
from workbench.render.json_lines import json_value

__all__ = ["write_csv", "write_jsonl"]

# Spreadsheets look past leading blanks, and some take the full-width signs too.
_FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]|^\s|\s$|^$')
_CELLS_AT_ONCE = 1 << 20


def _plain(value: Any) -> Any:
    """A value as JSON can hold it."""
    if isinstance(value, bytes):
        return value.hex()
    if isinstance(value, Decimal):
        return int(value) if value == value.to_integral_value() else float(value)
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return json_value(value) if value is None or isinstance(value, str | int | float) else str(value)


def _json_cell(value: Any) -> str:
    """One value as JSON in ASCII. Bytes become hex, and a float that isn't finite becomes text."""
    return json.dumps(_plain(value))


def _csv_cell(value: Any, for_terminal: bool) -> str:
    if isinstance(value, bool | int | float | Decimal):
        return str(value).lower()
    text = value if isinstance(value, str) else _plain(value)
    text = text if isinstance(text, str) else json.dumps(text)
    text = "'" + text if _FORMULA.match(text) else text
    text = printable(text) if for_terminal else text
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text


def _cells(array: pa.Array, spell: Callable[[Any], str], absent: str, in_hex: bool) -> pa.Array | str:
    """A column as text, or the one text that all its rows have."""
    if array.null_count == len(array):
        return absent
    if pa.types.is_integer(array.type) and not in_hex:
        texts = array.cast(pa.string())
    else:
        is_simple = pa.types.is_primitive(array.type) or pa.types.is_string(array.type)
        coded = array.dictionary_encode() if is_simple and not pa.types.is_temporal(array.type) else array
        values = getattr(coded, "dictionary", coded).to_pylist()
        in_hex = in_hex and pa.types.is_integer(array.type)
        texts = to_text([None if v is None else spell(f"{v:#x}" if in_hex and v >= 0 else v) for v in values])
        texts = texts.take(coded.indices) if pa.types.is_dictionary(coded.type) else texts
    return pc.coalesce(texts, to_text([absent])[0]) if texts.null_count else texts


def _write_lines(
    reader: pa.RecordBatchReader,
    stream: TextIO,
    joints: Sequence[str],
    spell: Callable[[Any], str],
    absent: str,
    hexadecimal: Collection[str],
) -> int:
    """Write each row as its cells, with `joints` before, between and after them."""
    count, step = 0, max(1, _CELLS_AT_ONCE // len(joints))
    in_hex = [name.partition("[")[0] in hexadecimal for name in reader.schema.names]
    for whole in reader:
        for start in range(0, len(whole), step):
            batch = whole.slice(start, step)
            parts, fixed = [], joints[0]
            for array, is_hex, joint in zip(batch.columns, in_hex, joints[1:], strict=True):
                cells = _cells(array, spell, absent, is_hex)
                if isinstance(cells, str):
                    fixed += cells + joint
                else:
                    parts += [to_text([fixed])[0], cells]
                    fixed = joint
            if parts:
                lines = pc.binary_join_element_wise(*parts, *to_text([fixed, ""]))
                _, offsets, data = lines.buffers()
                stream.write(data[: int(np.frombuffer(offsets, np.int32)[len(lines)])].to_pybytes().decode())
            else:
                stream.write(fixed * len(batch))
        count += len(whole)
    return count


def write_csv(reader: pa.RecordBatchReader, stream: TextIO, hexadecimal: Collection[str] = ()) -> int:
    """Write CSV and return its rows. Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    for_terminal = stream.isatty()

    def spell(value: Any) -> str:
        return _csv_cell(value, for_terminal)

    names = reader.schema.names
    stream.write(",".join(map(spell, names)) + "\n")
    absent = '""' if len(names) == 1 else ""  # readers skip a blank line
    return _write_lines(reader, stream, ["", *[","] * (len(names) - 1), "\n"], spell, absent, hexadecimal)


def write_jsonl(reader: pa.RecordBatchReader, stream: TextIO, hexadecimal: Collection[str] = ()) -> int:
    """Write one JSON object a row, and return how many."""
    keys = [f"{', ' if position else '{'}{json.dumps(name)}: " for position, name in enumerate(reader.schema.names)]
    return _write_lines(reader, stream, [*keys, "}\n"], _json_cell, "null", hexadecimal)
