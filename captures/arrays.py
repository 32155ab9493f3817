"""NumPy to Arrow and back, without the pandas import that pyarrow's own conversions bring."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from captures.lazy import pa, pc

__all__ = [
    "Mask",
    "Numbers",
    "coded_text",
    "distinct_rows",
    "factorize",
    "hex_texts",
    "rows_by_key",
    "text_codes",
    "to_arrow",
    "to_bytes",
    "to_numpy",
    "to_text",
]

Numbers = NDArray[Any]
Mask = NDArray[np.bool_]

_FEW = 2048


def _bitmap(bits: Mask | None) -> pa.Buffer | None:
    return None if bits is None else pa.py_buffer(np.packbits(bits, bitorder="little"))


def _unpacked(buffer: pa.Buffer, array: pa.Array) -> Mask:
    bits = np.unpackbits(np.frombuffer(buffer, np.uint8), count=array.offset + len(array), bitorder="little")
    return bits[array.offset :].view(np.bool_)


def to_arrow(values: Numbers, valid: Mask | None = None) -> pa.Array:
    """An Arrow array of numbers or booleans, null where `valid` is false."""
    data = _bitmap(values) if values.dtype == np.bool_ else pa.py_buffer(np.ascontiguousarray(values))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [_bitmap(valid), data])


def to_numpy(array: pa.Array) -> tuple[Numbers, Mask]:
    """The values of an array of numbers or booleans, with 0 for null, and which of them are not null."""
    name = str(array.type)
    dtype = np.dtype({"double": "float64", "float": "float32"}.get(name, name))
    if array.null_count == len(array):
        return np.zeros(len(array), dtype), np.zeros(len(array), np.bool_)
    nulls, data = array.buffers()
    if dtype == np.bool_:
        values: Numbers = _unpacked(data, array)
    else:
        values = np.frombuffer(data, dtype, len(array), array.offset * dtype.itemsize)
    if not array.null_count:
        return values, np.ones(len(array), np.bool_)
    valid = _unpacked(nulls, array)
    # Multiplying is far quicker than choosing, but would keep a NaN.
    return (np.where(valid, values, 0) if dtype.kind == "f" else values * valid), valid


def to_bytes(items: Sequence[bytes | None]) -> pa.Array:
    """An Arrow array of byte strings."""
    present = [item or b"" for item in items]
    offsets = np.zeros(len(items) + 1, np.int32)
    np.cumsum(np.fromiter(map(len, present), np.int32, len(items)), out=offsets[1:])
    valid = _bitmap(np.array([item is not None for item in items], np.bool_)) if None in items else None
    buffers = [valid, pa.py_buffer(offsets), pa.py_buffer(b"".join(present))]
    return pa.Array.from_buffers(pa.binary(), len(items), buffers)


def to_text(texts: Sequence[str | None]) -> pa.Array:
    """An Arrow array of strings."""
    return to_bytes([None if text is None else text.encode(errors="backslashreplace") for text in texts]).view(
        pa.string()
    )


def coded_text(codes: Numbers, texts: Sequence[str | None]) -> pa.Array:
    """A dictionary array whose row i is `texts[codes[i]]`. Texts may repeat or be None, and code -1 is null."""
    numbers = {text: number for number, text in enumerate(dict.fromkeys(text for text in texts if text is not None))}
    indices = np.array([-1 if text is None else numbers[text] for text in texts] + [-1], np.int32)[codes]
    valid = indices >= 0
    stored = to_arrow(indices) if valid.all() else to_arrow(np.maximum(indices, 0), valid)
    return pa.DictionaryArray.from_arrays(stored, to_text(list(numbers)), safe=False)


def hex_texts(values: Numbers) -> pa.Array:
    """Numbers as texts such as `0x1f`."""
    digits = pa.py_buffer(values.astype(">u8").tobytes().hex().encode())
    whole = pa.Array.from_buffers(pa.binary(16), len(values), [None, digits]).cast(pa.string())
    return pc.binary_replace_slice(pc.ascii_lpad(pc.ascii_ltrim(whole, "0"), 1, "0"), 0, 0, "0x")


def text_codes(array: pa.Array) -> tuple[Numbers, list[Any]]:
    """The codes of a dictionary array and its texts. The last text is None, and stands for null."""
    texts = [*array.dictionary.to_pylist(), None]
    codes, valid = to_numpy(array.indices)
    return (np.where(valid, codes, np.int32(len(texts) - 1)) if array.null_count else codes), texts


def factorize(values: Numbers) -> tuple[Numbers, Numbers]:
    """Number the distinct values in order of first appearance: each row's number, and the distinct values."""
    if len(values) <= _FEW and values.dtype.kind in "iu":  # so that a small program needs no Arrow
        numbers: dict[int, int] = {}
        codes = [numbers.setdefault(value, len(numbers)) for value in values.tolist()]
        return np.array(codes, np.int32), np.array(list(numbers), values.dtype)
    encoded = to_arrow(values).dictionary_encode()
    return to_numpy(encoded.indices)[0], to_numpy(encoded.dictionary)[0]


def distinct_rows(columns: Sequence[Numbers]) -> tuple[Numbers, Numbers]:
    """`factorize` for the rows of some columns: each row's number, and the position of a row that has each number."""
    codes, sample = np.zeros(len(columns[0]), np.int32), np.zeros(min(1, len(columns[0])), np.int64)
    for column in columns:
        # One column often decides the rest, so another is only mixed in when it tells more.
        if not len(column) or column.min() == column.max() or np.array_equal(column[sample].take(codes), column):
            continue
        finer, kinds = factorize(column.view(np.uint8) if column.dtype == np.bool_ else column)
        if len(sample) > 1:
            finer, kinds = factorize(codes.astype(np.int64) * len(kinds) + finer)
        codes, sample = finer, np.empty(len(kinds), np.int64)
        sample[codes] = np.arange(len(codes), dtype=np.int32)
    return codes, sample


def rows_by_key(rows: Numbers, keys: Numbers) -> list[Numbers]:
    """Split rows into groups with equal keys, lowest key first. Rows keep their order within a group."""
    order = np.argsort(keys, kind="stable")
    return np.split(rows[order], np.flatnonzero(np.diff(keys[order])) + 1) if len(rows) else []
