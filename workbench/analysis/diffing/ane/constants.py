"""Comparing two programs' weights and other constants, or saying why they can't be."""

from typing import NamedTuple

import numpy as np

from captures.arrays import Numbers
from captures.errors import InputError
from workbench.analysis.ane.weights import constants_of
from workbench.analysis.diffing.change import Change, change_of
from workbench.core.ane.program_capture import Fingerprint, fingerprint, stored_fingerprint
from workbench.core.run import RunData
from workbench.core.text import count_of

__all__ = ["CONSTANTS", "ConstantsDiff", "compare_constants", "differing_ranges"]

CONSTANTS = "constants"

_GAP = 64
"""Fewer equal bytes than this don't end a range: unrelated weights agree in a byte now and then."""
_MOST_RANGES = 10_000
_CHUNK = 1 << 20
_BYTES_SHOWN = 8
_NOT_COMPARED = "Weights and other constants were not compared"


class ConstantsDiff(NamedTuple):
    """The rows, and what could not be compared. `read` says whether both sides have bytes at hand."""

    rows: list[Change]
    notices: list[str]
    read: bool = False


def _joined(ranges: Numbers, gap: int) -> Numbers:
    firsts = np.flatnonzero(np.append(True, ranges[1:, 0] - ranges[:-1, 1] >= gap))
    lasts = np.append(firsts[1:], len(ranges)) - 1
    return np.stack([ranges[firsts, 0], ranges[lasts, 1], np.add.reduceat(ranges[:, 2], firsts)], axis=1)


def differing_ranges(a: bytes, b: bytes) -> Numbers:
    """As far as both reach, a row for each range: its start, its end, and how many bytes in it differ."""
    size, gap = min(len(a), len(b)), _GAP
    first, second = np.frombuffer(a, np.uint8, size), np.frombuffer(b, np.uint8, size)
    ranges = np.empty((0, 3), np.int64)
    for start in range(0, size, _CHUNK):
        at = start + np.flatnonzero(first[start : start + _CHUNK] != second[start : start + _CHUNK])
        if len(at):
            ranges = _joined(np.concatenate([ranges, np.stack([at, at + 1, np.ones_like(at)], axis=1)]), gap)
        while len(ranges) > _MOST_RANGES:
            gap *= 2
            ranges = _joined(ranges, gap)
    return ranges


def _row(change: str, name: str, addr: int | None, a: str | None, b: str | None, detail: str) -> Change:
    named = (change, name, CONSTANTS, addr, a, b, CONSTANTS, None, CONSTANTS)
    return Change(*named, a_text=a or "", b_text=b or "", detail=detail)


def _range_row(a: bytes, b: bytes, start: int, stop: int, differing: int | None = None) -> Change:
    first, second = (
        data[start : min(stop, start + _BYTES_SHOWN)].hex(" ") + " ..." * (stop - start > _BYTES_SHOWN)
        if start < len(data)
        else None
        for data in (a, b)
    )
    size = count_of(stop - start, "byte")
    detail = size if differing in (None, stop - start) else f"{differing:,} of {size}"
    row = _row(change_of(first, second), f"{CONSTANTS}+{start:#x}..{stop - 1:#x}", start, first, second, detail)
    return row._replace(width=8 * (stop - start))


def _range_rows(a: bytes, b: bytes) -> list[Change]:
    rows = [_range_row(a, b, *found) for found in differing_ranges(a, b).tolist()]
    shorter, longer = sorted((a, b), key=len)
    if len(shorter) < len(longer):
        tail = _range_row(a, b, len(shorter), len(longer))
        # Containers pad differently, but zeros can be weights too.
        is_zero = not np.frombuffer(longer, np.uint8)[len(shorter) :].any()
        rows.append(tail._replace(detail=f"{tail.detail}, all zero", probable_noise=True) if is_zero else tail)
    return rows


def _constants(run: RunData) -> bytes | Fingerprint | str:
    """A run's constants, or their hash, or why there is neither."""
    if not run.is_program:
        return "a trace holds none"
    try:
        found = constants_of(run).data if run.program else stored_fingerprint(run.info)
    except InputError as error:
        return error.cause
    if found is None:
        return "it was imported without a hash of them, so import the program again"
    size = found.size if isinstance(found, Fingerprint) else len(found)
    return "a bare stream holds none" if not size and run.info.source == "stream" else found


def _fetches_constants(run: RunData) -> bool:
    return not (run.operands.weights.where.is_("none") & run.operands.table.where.is_("none")).all()


def compare_constants(a: RunData, b: RunData) -> ConstantsDiff:
    """Reads the constants of both runs."""
    if not len(a.task_set) and not len(b.task_set):
        return ConstantsDiff([], [])
    first, second = _constants(a), _constants(b)
    if isinstance(first, bytes) and isinstance(second, bytes):
        return ConstantsDiff(_range_rows(first, second), [], read=bool(first and second))
    if isinstance(first, str) or isinstance(second, str):
        if isinstance(first, str) and first == second:
            # Two traces or bare streams whose tasks fetch nothing have nothing to leave out.
            imported = a.is_program and a.program is None and stored_fingerprint(a.info) is None
            needed = imported or _fetches_constants(a) or _fetches_constants(b)
            return ConstantsDiff([], [f"{_NOT_COMPARED}: {first}."] * needed)
        causes = [f"{side}: {cause}" for side, cause in (("A", first), ("B", second)) if isinstance(cause, str)]
        return ConstantsDiff([], [f"{_NOT_COMPARED} ({'; '.join(causes)})."])
    hashes = [each if isinstance(each, Fingerprint) else fingerprint(each) for each in (first, second)]
    if hashes[0] == hashes[1]:
        return ConstantsDiff([], [])
    in_a, in_b = (f"{count_of(each.size, 'byte')}, sha256 {each.sha256[:16]}" for each in hashes)
    notice = "An imported program keeps only a hash of its constants; diff the programs to see where they differ."
    return ConstantsDiff([_row("changed", CONSTANTS, None, in_a, in_b, "")], [notice])
