"""Finding each step's partner in another run, stream by stream."""

import zlib
from collections.abc import Sequence
from functools import partial

import numpy as np

from captures.arrays import Numbers
from workbench.analysis.diffing.align import Aligner, mix, pair_equal
from workbench.analysis.diffing.options import Options
from workbench.analysis.diffing.places import Place, Places
from workbench.analysis.diffing.tracks import Track

__all__ = ["find_partners"]

_SHORT_STREAM = 2048


def find_partners(
    tracks: Sequence[Track], keys: Sequence[Numbers], places: Places, options: Options
) -> tuple[Numbers, bool]:
    """For each step of the first track, its step in the second or -1; and whether that is only approximate."""
    a, b = tracks
    salts, streams = _salts(places), places.streams
    partner, approximate = np.full(len(a.seq), -1, np.int32), False
    numbers = np.arange(int(streams.max(initial=0)) + 2)
    bounds_a, bounds_b = (np.searchsorted(streams[track.place], numbers).tolist() for track in tracks)
    for stream in range(len(numbers) - 1):
        options.report(bounds_a[stream], len(partner))
        in_a, in_b = slice(*bounds_a[stream : stream + 2]), slice(*bounds_b[stream : stream + 2])
        if b.is_baseline and np.array_equal(a.place[in_a], b.place[in_b]):
            # A repeat did the same things. Going by values would slide a counter against itself.
            partner[in_a] = np.arange(in_b.start, in_b.stop)
            continue
        sides = [
            (mix(salts[track.place[rows]], key[rows]), track.place[rows])
            for track, key, rows in zip(tracks, keys, (in_a, in_b), strict=True)
        ]
        # Ties are broken by content rather than by side, so that swapping the runs mirrors the result.
        swapped = _goes_first(sides[1][0], sides[0][0])
        (first, first_places), (second, second_places) = sides[::-1] if swapped else sides
        aligner = Aligner(first, second, partial(_pair_by_place, first_places, second_places))
        approximate |= aligner.approximate
        rows = np.flatnonzero(aligner.partner >= 0)
        pairs = rows, aligner.partner[rows]
        if len(rows) < min(len(first), len(second)) <= _SHORT_STREAM:
            # To edit distance, another register in a register's stead is one edit, but it makes two rows.
            pairs = max(pairs, pair_equal(first_places, second_places), key=partial(_rows_saved, first, second))
        rows_a, rows_b = pairs[::-1] if swapped else pairs
        partner[in_a.start + rows_a] = in_b.start + rows_b
    return partner, approximate


def _salts(places: Places) -> Numbers:
    """A hash of each place. It breaks ties and chooses anchors, so it must not change when a register is named."""

    def offset(place: Place) -> int | None:
        return 0 if place.is_pool else next((target.offset for target in place.targets.values()), None)

    def kind(place: Place) -> int:
        return zlib.crc32(repr((place.kind, place.width, place.label * (offset(place) is None))).encode())

    in_page = (places.offsets + places.column(lambda place: offset(place) or 0, np.uint64)) & np.uint64(0xFFF)
    salts = mix(places.column(kind, np.uint64), in_page) << np.uint64(32)
    return np.asarray(salts + _ranks_among_equals(salts))


def _ranks_among_equals(values: Numbers) -> Numbers:
    order = np.argsort(values, kind="stable")
    ranks = np.empty(len(values), np.uint64)
    in_order = values[order]
    rows = np.arange(len(values))
    ranks[order] = rows - np.maximum.accumulate(rows * (in_order != np.roll(in_order, 1)))
    return ranks


def _goes_first(tokens: Numbers, others: Numbers) -> bool:
    if len(tokens) != len(others) or not len(tokens):
        return len(tokens) < len(others)
    first = (tokens != others).argmax()
    return bool(tokens[first] < others[first])


def _pair_by_place(first: Numbers, second: Numbers, in_first: slice, in_second: slice) -> tuple[Numbers, Numbers]:
    left, right = first[in_first], second[in_second]
    if len(left) == len(right) and (left == right).all():
        return np.arange(len(left)), np.arange(len(left))
    return pair_equal(left, right)


def _rows_saved(first: Numbers, second: Numbers, pairs: tuple[Numbers, Numbers]) -> int:
    return len(pairs[0]) + int(np.count_nonzero(first[pairs[0]] == second[pairs[1]]))
