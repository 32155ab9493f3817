"""A field's values in a whole column of words, through NumPy."""

from __future__ import annotations

import numpy as np

from captures.arrays import Mask, Numbers, coded_text, factorize, to_arrow
from captures.lazy import pa
from decoders.words import WordField
from register_db import Placed

__all__ = ["decode_column", "field_words", "natural_values"]


def field_words(field: WordField, words: Numbers) -> Numbers:
    """`WordField.own_word` for a column of words."""
    return words >> np.uint64(field.shift) if field.shift >= 0 else words << np.uint64(-field.shift)


def natural_values(placed: Placed, words: Numbers) -> Numbers:
    """`Placed.decode` for a column of words, except that an `enum` stays a number."""
    place = placed.place
    raw: Numbers = (words >> place.lsb if place.lsb else words) & words.dtype.type((1 << place.width) - 1)
    if place.type == "flag":
        return raw.astype(np.bool_)
    if place.type in ("fp16", "fp32"):
        with np.errstate(invalid="ignore"):  # a signalling NaN is a value like any other here
            return raw.astype(f"u{place.width // 8}").view(f"f{place.width // 8}").astype(np.float64)
    numbers: Numbers
    if place.type == "signed":
        numbers = (raw.astype(np.uint64) << np.uint64(64 - place.width)).view(np.int64) >> (64 - place.width)
    else:
        fits = ((1 << place.width) - 1 + place.bias) * place.scale < 1 << 63
        numbers = raw.astype(np.int64 if fits else np.uint64)
    if place.bias:
        numbers += place.bias
    return numbers if place.scale == 1 else numbers * place.scale


def decode_column(placed: Placed, words: Numbers, present: Mask) -> pa.Array:
    """A field's natural values as an Arrow array: null where absent, and a dictionary of names for an `enum`."""
    numbers = natural_values(placed, words)
    if placed.place.type != "enum":
        return to_arrow(numbers, present)
    names = {number: name for name, number in placed.place.values.items()}
    codes, distinct = factorize(numbers[present])
    order = {number: code for code, number in enumerate(sorted({*names, *distinct.tolist()}))}
    spread = np.full(len(words), -1, np.int32)
    spread[present] = np.array([order[number] for number in distinct.tolist()], np.int32)[codes]
    return coded_text(spread, [names.get(number, str(number)) for number in order])
