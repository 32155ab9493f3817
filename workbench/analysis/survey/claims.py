"""A role that some registers seem to have, with the evidence for each in words."""

import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from captures.arrays import Mask, Numbers, hex_texts, to_arrow, to_text

__all__ = ["HINTS", "ROLES", "Claim", "claim", "phrases"]

HINTS = ("id", "status", "w1c", "read_clear")
"""The roles whose rules are often wrong."""
ROLES = ("pointer", "pointer_high", "doorbell", "window", "index", "data", "table", *HINTS)


class Claim(NamedTuple):
    """`evidence` has a text for each of `registers`."""

    role: str
    registers: Numbers
    evidence: pa.Array


def _decimal_texts(values: Numbers) -> pa.Array:
    return to_arrow(values).cast(pa.string())


def phrases(template: str, *columns: Numbers) -> pa.Array:
    """A text for each row of some columns. `{}` is a number, and `{x}` a number in hex."""
    pieces, pending = re.split(r"(\{x?\})", template), iter(columns)
    spellings = {"{x}": hex_texts, "{}": _decimal_texts}
    parts = [spellings[piece](next(pending)) if piece in spellings else to_text([piece])[0] for piece in pieces]
    return pc.binary_join_element_wise(*parts, to_text([""])[0])


def claim(role: str, chosen: Mask, template: str, *columns: Numbers) -> Claim:
    """The chosen registers have a role. `columns` have an element for every register."""
    registers = np.flatnonzero(chosen)
    return Claim(role, registers, phrases(template, *(column[registers] for column in columns)))
