"""Comparing runs' events: reading them, folding waits, pairing steps and judging each pair."""

from collections.abc import Sequence

import numpy as np

from workbench.analysis.diffing.background import Background, drop_background, routine_tokens
from workbench.analysis.diffing.change import CHANGED, Change
from workbench.analysis.diffing.devices import has_lone_devices, pair_devices
from workbench.analysis.diffing.events import EventDiff, Judged
from workbench.analysis.diffing.keys import Masks
from workbench.analysis.diffing.options import Options
from workbench.analysis.diffing.pairing import Context, Pairing
from workbench.analysis.diffing.parts import compare_in_parts, first_spans
from workbench.analysis.diffing.payloads import Difference, Payloads
from workbench.analysis.diffing.places import Place, Places
from workbench.analysis.diffing.selection import parse_where
from workbench.analysis.diffing.sides import Side, SideReader, read_sides
from workbench.analysis.diffing.tracks import fold_sides, side_by_side
from workbench.core.run import RunData

__all__ = ["compare_events"]

_CUT_SHORT = "A and the baseline differ much in length, so only what both do often is taken for noise."


def compare_events(runs: Sequence[RunData], options: Options) -> EventDiff:
    """Compare the first two runs; a third is the baseline. The result's runs have one name for each device."""
    notices: list[str] = []
    readers = _readers(runs, options)
    sides, places = read_sides(readers, first_spans(readers), options)
    used = [np.bincount(side.place, minlength=len(places)) > 0 for side in sides]
    if options.same_devices or options.where or options.devices or has_lone_devices(places, used):
        paired, notices = pair_devices(runs, options.same_devices)
        if any(new is not old for new, old in zip(paired, runs, strict=True)):
            readers = _readers(paired, options)
            sides, places = read_sides(readers, first_spans(readers), options)

    def compare(spans: Sequence[range], moves: dict[int, int]) -> EventDiff:
        if sides:  # the first part, which comparing empties
            return _compare(sides, places, options, moves)
        return _compare(*read_sides(readers, spans, options), options, moves)

    found = compare_in_parts(readers, compare)
    found.notices = [*notices, *found.notices]
    return found


def _readers(runs: Sequence[RunData], options: Options) -> list[SideReader]:
    where = parse_where(options.where, runs)
    return [SideReader(run, side, options, where) for side, run in enumerate(runs)]


def _compare(sides: list[Side], places: Places, options: Options, moves: dict[int, int]) -> EventDiff:
    runs, payloads = [side.run for side in sides], [side.payloads for side in sides]
    masks, folds = Masks(sides, places, options.rules), "polls" in options.rules
    routine = routine_tokens(sides, places) if folds else np.zeros(0, np.uint64)
    background = drop_background(sides, places) if folds else []
    tracks, polling = fold_sides(sides, places, folds)
    context = Context(places, masks, polling, routine, moves, options)
    noise = Pairing(tracks[0], tracks.pop(), context).as_noise() if len(tracks) > 2 else None
    pairing = Pairing(tracks[0], tracks[1], context, noise)
    steps, step_a = side_by_side(tracks[0], tracks[1], pairing.partner, pairing.verdicts, places.streams)
    wanted = places.having(lambda place: place.is_wanted(options))
    if not wanted.all():
        step_a, steps = step_a[wanted[steps.place]], steps.select(wanted[steps.place])
    differences = {}
    for step in np.flatnonzero((steps.state == CHANGED) & places.having(lambda p: p.carrier)[steps.place]).tolist():
        rows, wrong = (
            (int(steps.value_a[step]), int(steps.value_b[step])),
            pairing.wrong_buffers.get(int(step_a[step]), []),
        )
        if judged := _compare_payloads(payloads, rows, wrong, masks):
            differences[step] = judged
    repeats = [_background_row(places[each.place], each) for each in background if wanted[each.place]]
    notices = [f"The message {row.name} only repeats ({row.detail}), and is set aside." for row in repeats]
    notices += [_CUT_SHORT] if noise and noise.is_cut_short else []
    rearranged = [places[number] for number in np.flatnonzero(pairing.layout_differs).tolist()]
    return EventDiff(runs, places, steps, payloads, differences, repeats, rearranged, pairing.approximate, notices)


def _compare_payloads(
    payloads: Sequence[Payloads], rows: tuple[int, int], wrong: Sequence[str], masks: Masks
) -> Judged:
    """`wrong` names the address fields that are no mere move."""
    found = {difference.name: difference for difference in payloads[0].against(rows[0], payloads[1], rows[1])}
    for placed, value in payloads[0].message(rows[0]).values if wrong else ():
        if placed.name in wrong:
            found.setdefault(placed.name, Difference(placed.name, placed.addr, value, value, placed))

    def rule(difference: Difference) -> str | None:
        placed = difference.placed
        if not placed or None in (difference.a, difference.b) or placed.name in wrong:
            return None
        return "volatile" if masks.is_volatile(placed) else "addresses" if masks.is_address(placed) else None

    judged = [(difference, rule(difference)) for difference in found.values()]
    return [] if all(rule for _, rule in judged) else judged


def _background_row(place: Place, found: Background) -> Change:
    named = ("changed", place.label, place.device, None, None, None, place.kind, place.device or None, place.block)
    detail = f"{found.counts[0]:,} times in A and {found.counts[1]:,} in B"
    if found.unusual:
        detail += f"; {found.unusual:,} kept, for a write more or less than usual"
    return Change(*named, found.seqs[0], found.seqs[1], detail=detail, rule="polls")
