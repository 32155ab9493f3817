"""What the captures that a finding cites say of it: which device lies at an address, and whether it names anything."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from captures.arrays import text_codes, to_numpy
from decoders.mmio.accesses import NAMING_COLUMNS, Located
from decoders.mmio.regions import is_nameless
from decoders.words import WordField
from register_db import Field
from register_db.model.definitions import DESCRIPTOR_SPACES
from workbench.analysis.unknowns.unnamed_bits import descriptor_words, message_words
from workbench.core.run import RunData
from workbench.core.text import listed

__all__ = ["regions_at", "why_unused"]

_LISTED = 6


def regions_at(runs: Sequence[RunData], base: int, size: int) -> tuple[list[str], int | None]:
    """What the first log that can tell calls the accesses in a range, and the size of a PCI BAR that starts there."""
    found: dict[str, None] = {}
    bar_size = None
    for run in runs:
        for batch in () if run.is_program else run.capture.batches(["device", "addr"]):
            (codes, names), (addrs, has_addr) = text_codes(batch["device"]), to_numpy(batch["addr"])
            rows = np.flatnonzero(has_addr & (addrs - np.uint64(base) <= np.uint64(size - 1)))
            for row in rows[np.unique(codes[rows], return_index=True)[1]].tolist():
                if not is_nameless(region := names[codes[row]]):
                    bar = run.locate.address_map.bar_at(region, int(addrs[row]))
                    found[bar.name if bar else region] = None
                    bar_size = bar.size if bar and bar.base == base else bar_size
        if found:
            break
    return list(found), bar_size


def why_unused(run: RunData, field: Field) -> str | None:
    """Why a field or register names nothing in a run; None if it names something."""
    if field.place_on(run.chip) is None:
        return f"it has no place on that file's chip ({run.chip})"
    if field.space in DESCRIPTOR_SPACES:
        is_used = any(_has(field, words.fields) for words in descriptor_words(run))
        return None if is_used else "no task there writes that word"
    if field.space in run.db.structures:
        is_used = any(_has(field, words.fields) for kind in message_words(run) for words in kind)
        return None if is_used else f"no message there has that word of {field.space}"
    spaces, offsets = Counter[str](), []
    for batch in () if run.is_program else run.capture.batches([*NAMING_COLUMNS, "width"]):
        codes, targets, at = run.locate.pooled(batch)
        for target, width, rows in Located(codes, targets).by_target(to_numpy(batch["width"])[0]):
            if (target.register and target.register.field.name == field.name) or _has(field, target.fields(width)):
                return None
            spaces[target.space] += len(rows)
            if target.space == field.space:
                offsets += [int(at[rows].min()), int(at[rows].max())]
    if offsets:
        return f"no access to {field.space} there reaches it; they lie from {min(offsets):#x} to {max(offsets):#x}"
    others = listed([space for space, _ in spaces.most_common()], _LISTED)
    return f"it has no access to {field.space}" + (f", only to {others}" if spaces else "")


def _has(field: Field, fields: Sequence[WordField]) -> bool:
    return any(each.placed.field.name == field.name for each in fields)
