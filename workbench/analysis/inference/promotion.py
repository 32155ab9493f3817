"""From a suggestion to a named field, with its evidence."""

import json
import re
from typing import Any

from captures.errors import InputError
from register_db import Edit, Editor, Evidence
from workbench.analysis.inference.suggestions import Suggestion
from workbench.core.loading import DbArgument

__all__ = ["promote_suggestion"]

_FLOATS = ("fp16", "fp32")


def _plain(number: float) -> int | float:
    return int(number) if number == int(number) else float(number)


def _value_names(suggestion: Suggestion) -> dict[str, int]:
    """Its words as names. Words that share a code share a name, and one that starts with a digit gets the label's."""
    words: dict[int, list[str]] = {}
    for word, code in json.loads(suggestion.codes).items():
        word = re.sub(r"^-(?=\d)", "minus ", word)
        words.setdefault(code, []).append(word if word[:1].isalpha() else f"{suggestion.label} {word}")
    names = {re.sub(r"[\W_]+", "_", " or ".join(shared)).strip("_").lower(): code for code, shared in words.items()}
    if len(names) < len(words):
        raise InputError(f"some values of {suggestion.label} differ only in punctuation, so they can't be names")
    return names


def _widened(row: Suggestion, bits: str | None) -> tuple[int, int]:
    def ends(text: str) -> tuple[int, int]:
        match = re.fullmatch(r" *([0-9]{1,2}) *(?:: *([0-9]{1,2}) *)?", text)
        return (int(match[2] or match[1]), int(match[1])) if match else (-1, -1)

    (low, high), (least, most) = ends(bits or row.bits), ends(row.possible)
    if not least <= low <= row.lsb or not row.lsb + row.width - 1 <= high <= most:
        raise InputError(f"bits {bits} must cover the proven {row.bits} and lie within the possible {row.possible}")
    return low, high - low + 1


def _reason(row: Suggestion) -> str:
    text = (
        f"Inferred: bits {row.bits} hold {row.label} ({row.relation}) in {row.support} of {row.samples} samples, "
        f"with {row.distinct} different values; chance {row.chance:.1g}."
    )
    if row.possible != row.bits:
        text += f" The samples allow as much as bits {row.possible}."
    return text + (f" They don't tell it from {row.tied_with}." if row.ties else "")


def promote_suggestion(
    suggestion: Any,
    name: str | None = None,
    db: DbArgument = None,
    *,
    bits: str | None = None,
    why: str = "",
    author: str | None = None,
    **options: Any,
) -> Edit:
    """Name the bits of a row of `workbench.infer`, citing its samples. `options` go to `Editor.promote`, and win.

    `bits` widens the field from the proven bits, within those that are possible.
    """
    if getattr(suggestion, "ndim", 1) != 1:
        raise InputError("give one suggestion, such as found.iloc[0], and not a table of them")
    row = Suggestion(*(getattr(suggestion, column) for column in Suggestion._fields))
    editor, name = Editor(db, author), name or row.label
    lsb, width = _widened(row, bits)
    scale = _plain(row.scale / 2 ** (row.lsb - lsb))
    field = editor.load().fields.get(name)
    reading: dict[str, Any] = {}
    if field and any(place.status != "rejected" for place in field.places):
        if field.type == "signed" and row.type != "signed" and lsb + width == row.lsb + row.width:
            raise InputError(f"{name} is signed, and no sample is negative: give --bits that reach up to its sign")
        # A plain number suits an enum or a signed field. The editor refuses any other change of type.
        if row.type in ("signed", *_FLOATS) or field.type in _FLOATS:
            reading = {"type": row.type}
    else:
        held = f"The base 2 logarithm of {row.label}." if row.relation == "log2" else f"Holds {row.label}."
        is_plain = (row.type == "scaled" and scale == 1) or (row.type == "flag" and width > 1)
        reading = {"type": "unsigned" if is_plain else row.type, "description": held}
    if row.codes:
        # The bits that are added never vary, but they needn't be zero.
        constant = json.loads(row.evidence)[0]["word"] >> lsb & (1 << width) - 1
        constant &= ~((1 << int(row.width)) - 1 << int(row.lsb) - lsb)
        reading["values"] = {word: code << int(row.lsb) - lsb | constant for word, code in _value_names(row).items()}
    elif row.type not in _FLOATS:
        reading |= {"scale": scale, "bias": int(row.bias)}
    place: dict[str, Any] = {
        "chip": None if row.chip == "unknown" else row.chip.replace("|", " "),
        "space": row.space,
        "addr": int(row.addr),
        "bits": (lsb, width),
        "why": f"{why} {_reason(row)}".strip(),
        "evidence": [Evidence.of(at["file"], at.get("event"), at.get("task")) for at in json.loads(row.evidence)],
    }
    return editor.promote(name, **(place | reading | options))
