"""Differences and hex for pandas, under the names that they have in SQL."""

from typing import Any

import numpy as np
import pandas as pd

from captures.errors import InputError

__all__ = ["delta", "in_hex"]


def delta(a: "pd.Series[Any]", b: "pd.Series[Any] | int") -> "pd.Series[Any]":
    """`a - b`, exact and signed, where unsigned columns would wrap round: `delta(e.value, e.value.shift())`.

    The result is `Int64`, or Python's integers if a difference needs more bits.
    """
    other = b if isinstance(b, pd.Series) else pd.Series(pd.array([b]).repeat(len(a)), a.index)
    sides = a.align(other)
    if not all(side.dtype.kind in "iu" for side in sides):
        raise InputError(f"delta takes whole numbers, not {a.dtype} and {other.dtype}")
    absent = (sides[0].isna() | sides[1].isna()).to_numpy()
    left, right = (side.to_numpy(f"{side.dtype.kind}8", na_value=0) for side in sides)
    wrapped = (left.view(np.uint64) - right.view(np.uint64)).view(np.int64)
    # A difference that wrapped is off by 2**64, which even floats can tell.
    if (absent | (abs(left.astype(float) - right.astype(float) - wrapped) < 2.0**62)).all():
        return pd.Series(pd.arrays.IntegerArray(wrapped, absent), sides[0].index, name="delta")
    exact = pd.Series(left.astype(object) - right.astype(object), sides[0].index, object, name="delta")
    return exact.mask(absent, pd.NA)


def in_hex(numbers: Any) -> Any:
    """A number, a Series or a DataFrame with its whole numbers as text such as `0x1f`. The index stays as it is."""
    if isinstance(numbers, pd.DataFrame):
        return numbers.apply(in_hex) if numbers.size else numbers
    if isinstance(numbers, pd.Series):
        if numbers.dtype.kind not in "iu" and numbers.dtype != object:
            return numbers
        # Mapping the column as it is would pass integers beside <NA> through floats.
        texts = pd.Series(list(map(in_hex, numbers.astype(object))), numbers.index, object, name=numbers.name)
        return texts.astype("string") if numbers.dtype.kind in "iu" else texts
    return f"{int(numbers):#x}" if isinstance(numbers, int | np.integer) and not isinstance(numbers, bool) else numbers
