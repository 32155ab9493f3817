"""Unnamed bits over many runs, ranked by how much there is to learn from them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from captures.arrays import Numbers, to_arrow, to_text
from captures.errors import InputError
from captures.progress import Progress
from decoders.words import bit_runs
from register_db.model.definitions import DESCRIPTOR_SPACES, bits_text
from workbench.analysis.unknowns import activity
from workbench.analysis.unknowns.activity import Activity, Extent, WordKey, chip_for
from workbench.analysis.unknowns.companions import Companions
from workbench.analysis.unknowns.unnamed_bits import (
    Advance,
    Chosen,
    Words,
    access_batches,
    descriptor_words,
    message_words,
    words_at,
)
from workbench.core.run import RunData
from workbench.core.text import listed

__all__ = ["FEW_VALUES", "Preview", "Ranking", "UnknownBits", "bit_groups", "chip_for", "preview_bits", "rank_bits"]

MAX_RANKED_WORDS = 10_000
KEPT_VALUES = 64
_SHOWN_VALUES = 8
FEW_VALUES = _SHOWN_VALUES
"""A device's or a message's word with no more values than this is shown whole."""
_LISTED_SPACES = 20
_LONGEST_GAP = 3
_COLUMN_NAMES = {"nonzero": "count", "values": "commonest"}


class UnknownBits(NamedTuple):
    """Unnamed bits of one word on one chip. A word here is one task's or one access's value."""

    chip: str
    space: str
    addr: int
    lsb: int
    width: int
    register: str
    """The register's name, or else its block or device."""
    seen: int
    """Words at this address."""
    nonzero: int
    """Words that set any of the bits."""
    files: int
    """Runs that set any of the bits."""
    varies: float
    """The share of words that differ from the commonest value."""
    distinct: int
    more: bool
    """Whether there are over `KEPT_VALUES` values, so that `distinct` and the values' counts are lower bounds."""
    values: tuple[tuple[int, int], ...]
    """The commonest values, each with its count."""
    moves_with: tuple[str, ...]
    run: int
    """The position of the first run that sets the bits."""
    first: int
    """The first task (in a descriptor's spaces) or event of that run that sets them."""
    access: str = ""
    """`read` or `write`, for a device's word."""

    @property
    def bits(self) -> str:
        """Such as `14:0`."""
        return bits_text(self.lsb, self.width)

    @property
    def in_descriptor(self) -> bool:
        """Whether it is a descriptor's word, so that `first` is a task."""
        return self.space in DESCRIPTOR_SPACES

    @property
    def values_text(self) -> str:
        """Such as `0x40 (12), 0 (3), ...`."""
        shown = [f"{value if value < 10 else hex(value)} ({count:,})" for value, count in self.values]
        return ", ".join(shown + ["..."] * (self.distinct > len(shown)))


class Ranking(NamedTuple):
    """Unnamed bits, the most telling first, and what was left out."""

    rows: list[UnknownBits]
    notices: list[str]

    def table(self) -> pa.Table:
        """The rows as Arrow columns."""
        rows = self.rows
        texts = {
            "chip": [row.chip for row in rows],
            "space": [row.space for row in rows],
            "register": [row.register for row in rows],
            "access": [row.access for row in rows],
            "values": [row.values_text for row in rows],
            "moves_with": [", ".join(row.moves_with) for row in rows],
        }
        types = {"addr": np.uint64, "varies": np.float64, "more": np.bool_}
        return pa.table(
            {
                _COLUMN_NAMES.get(name, name): to_text(texts[name])
                if name in texts
                else to_arrow(np.array([getattr(row, name) for row in rows], types.get(name, np.int64)))
                for name in UnknownBits._fields
                if name not in ("run", "first")
            }
        )


class Preview(NamedTuple):
    """What some bits hold in one run. `values` has the commonest first, each with its count."""

    run: str
    chip: str
    seen: int
    values: tuple[tuple[int, int], ...]
    more: bool
    first: int | None
    """The first task or event that sets the bits, or else the first that has the word."""


@dataclass
class _Tally:
    """The commonest values of some bits, in bounded memory."""

    lsb: int
    width: int
    counts: Counter[int] = field(default_factory=Counter)
    more: bool = False
    seen: int = 0
    nonzero: int = 0
    files: int = 0
    last_run: int = -1
    first: tuple[int, int] | None = None

    def add(self, run: int, values: Numbers, positions: Numbers) -> None:
        raw = values >> np.uint64(self.lsb) & np.uint64((1 << self.width) - 1)
        self.seen += len(raw)
        if nonzero := int(np.count_nonzero(raw)):
            self.nonzero += nonzero
            self.files += run != self.last_run
            self.last_run = run
            self.first = self.first or (run, int(positions[np.argmax(raw != 0)]))
        if len(raw) <= KEPT_VALUES:
            self.counts.update(raw.tolist())
        else:
            distinct, counts = np.unique(raw, return_counts=True)
            common = np.argsort(-counts, kind="stable")[: KEPT_VALUES + 1]
            self.counts.update(dict(zip(distinct[common].tolist(), counts[common].tolist(), strict=True)))
        if len(self.counts) > KEPT_VALUES:
            self.counts, self.more = Counter(dict(self.counts.most_common(KEPT_VALUES))), True


def _advancer(runs: Sequence[RunData], passes: int, progress: Progress | None) -> Advance:
    total, done = passes * sum(1 if run.is_program else 1 + len(run.capture) for run in runs), 0

    def advance(events: int) -> None:
        nonlocal done
        done += events
        if progress:
            progress(done, total)

    return advance


def bit_groups(mask: int, fences: int = 0, gap: int = _LONGEST_GAP) -> list[tuple[int, int]]:
    """`bit_runs`, with runs joined over gaps of up to `gap` bits that hold none of `fences`."""
    groups: list[tuple[int, int]] = []
    for lsb, width in bit_runs(mask):
        end = sum(groups[-1]) if groups else 0
        if groups and lsb - end <= gap and not fences & (1 << lsb) - (1 << end):
            groups[-1] = groups[-1][0], lsb + width - groups[-1][0]
        else:
            groups.append((lsb, width))
    return groups


def _chosen(runs: Sequence[RunData], where: str | None) -> list[Chosen]:
    """A filter is of tasks, of messages or of events. A message matches with the last event that carries it."""
    if not where:
        return [Chosen()] * len(runs)
    from workbench.where.filters import MessageFilter, TaskFilter, filter_for

    wanted, found = filter_for(where, *runs), []
    for run in runs:
        tasks, events = np.zeros(len(run.task_set), np.bool_), np.zeros(len(run.capture), np.bool_)
        if isinstance(wanted, TaskFilter):
            tasks = wanted.mask(run)
        elif not isinstance(wanted, MessageFilter):
            for seqs in wanted.matches(run):
                events[seqs] = True
        messages = wanted.mask(run) if isinstance(wanted, MessageFilter) else events[run.message_set.last_seq]
        found.append(Chosen(tasks, events, messages))
    return found


def _other_words(run: RunData, chosen: Chosen) -> Iterator[list[Words]]:
    """A run's words that are not accesses, in groups that stand beside each other. No group is empty."""
    groups = chain([list(descriptor_words(run, None, chosen.tasks))], message_words(run, None, chosen.messages))
    return filter(None, groups)


def _activity(runs: Sequence[RunData], chosen: list[Chosen], spaces: Sequence[str], advance: Advance) -> Activity:
    found, present = Activity(), set[str]()
    for run, its in zip(runs, chosen, strict=True):
        advance(1)
        for group in _other_words(run, its):
            present |= {words.space for words in group}
            if group := [words for words in group if not spaces or words.space in spaces]:
                found.add_words(run, group)
        for batch in access_batches(run, advance, its.events):
            present |= {batch.targets[code].space for code in np.flatnonzero(np.bincount(batch.codes))}
            if len((batch := batch.where(batch.in_spaces(spaces)) if spaces else batch).codes):
                found.add_accesses(run, batch)
        found.end_run()
    for space in spaces:
        if space not in present:
            others = listed(sorted(present), _LISTED_SPACES)
            within = "" if chosen[0].events is None else " within the filter"
            raise InputError(f"no file has space {space!r}{within}; they have {others or 'none'}")
    return found


def rank_bits(
    runs: Sequence[RunData], spaces: Sequence[str] = (), progress: Progress | None = None, where: str | None = None
) -> Ranking:
    """Rank the unnamed bits that runs set: those that move with a field, then others that vary, then constants."""
    notices, advance, chosen = [], _advancer(runs, 2, progress), _chosen(runs, where)
    found = _activity(runs, chosen, spaces, advance)
    extents, count = found.busiest(MAX_RANKED_WORDS)
    if found.skipped:
        notices.append(
            f"{found.skipped:,} accesses were left out: they go beyond the first {activity.MAX_WORDS:,} words"
        )
    if count > len(extents):
        notices.append(f"{count:,} words have unnamed bits; only the {len(extents):,} most active are ranked")
    if where and not any(mask is not None and mask.any() for masks in chosen for mask in masks):
        notices.append("nothing matches the filter")
    tallies = {key: _tallies(key, extent) for key, extent in extents.items() if extent.ever != extent.always}
    companions, varying = Companions(len(runs)), np.array([key.addr for key in tallies], np.uint64)
    for number, (run, its) in enumerate(zip(runs, chosen, strict=True) if tallies else ()):
        advance(1)
        for group in chain(_other_words(run, its), _near_names(run, its, varying, advance)):
            chip, counted = chip_for(run, group[0].space), []
            for words in group:
                if own := tallies.get(WordKey(chip, words.space, words.addr, words.access)):
                    unnamed = words.values & ~np.uint64(words.named)
                    for tally in own:
                        tally.add(number, unnamed, words.positions)
                    counted.append(words)
            companions.add(number, chip, group, counted)
    rows = [
        row
        for key, extent in extents.items()
        for row in (_varying(key, extent, tallies[key], companions) if key in tallies else _constant(key, extent))
    ]
    rows.sort(key=lambda row: (not row.moves_with, not row.varies, -round(row.varies * row.seen), -row.nonzero, row))
    return Ranking(rows, notices)


def _near_names(run: RunData, chosen: Chosen, offsets: Numbers, advance: Advance) -> Iterator[list[Words]]:
    """The accesses at some offsets, with those that may have a field for them to move with."""
    for batch in access_batches(run, advance, chosen.events):
        is_known = np.array([not target.is_pooled for target in batch.targets])[batch.codes]
        if group := batch.where(is_known | np.isin(batch.offsets, offsets)).words(apart=True):
            yield group


def _whole(key: WordKey, extent: Extent) -> tuple[int, int] | None:
    """The bits of a word that may be shown whole. A task's words are packed with fields, so they never are."""
    is_plain = key.space not in DESCRIPTOR_SPACES and not extent.named
    return (0, min(max(8 * extent.size, extent.ever.bit_length()), 64)) if is_plain else None


def _tallies(key: WordKey, extent: Extent) -> list[_Tally]:
    """One for each group of bits, then one for the whole word if it may be shown so."""
    return [_Tally(*bits) for bits in (*bit_groups(extent.ever, extent.named), _whole(key, extent)) if bits]


def _constant(key: WordKey, extent: Extent) -> Iterator[UnknownBits]:
    whole, seen = _whole(key, extent), extent.seen
    for lsb, width in [whole] if whole else bit_groups(extent.ever, extent.named):
        values = ((extent.ever >> lsb & (1 << width) - 1, seen),)
        place = key.chip, key.space, key.addr, lsb, width, extent.register
        yield UnknownBits(*place, seen, seen, extent.files, 0.0, 1, False, values, (), *extent.first, key.access)


def _varying(key: WordKey, extent: Extent, tallies: list[_Tally], companions: Companions) -> list[UnknownBits]:
    def row(tally: _Tally) -> UnknownBits:
        values = tuple(tally.counts.most_common(_SHOWN_VALUES))
        return UnknownBits(
            *key[:3],
            tally.lsb,
            tally.width,
            extent.register,
            tally.seen,
            tally.nonzero,
            tally.files,
            1 - values[0][1] / tally.seen,
            len(tally.counts) + tally.more,
            tally.more,
            values,
            companions.of(key, tally.lsb, tally.width) if len(values) > 1 else (),
            *(tally.first or (0, 0)),
            key.access,
        )

    if not _whole(key, extent):
        return list(map(row, tallies))
    parts = list(map(row, tallies[:-1]))
    # Bits that move with a field are worth a row of their own.
    is_few = len(tallies[-1].counts) <= FEW_VALUES and not any(part.moves_with for part in parts)
    return [row(tallies[-1])] if is_few else parts


def preview_bits(
    runs: Sequence[RunData], space: str, addr: int, lsb: int, width: int, progress: Progress | None = None
) -> list[Preview]:
    """The raw values that some bits, named or not, take in each run."""
    if lsb < 0 or not 0 < width <= 64 - lsb:
        raise ValueError(f"bits {bits_text(lsb, width)} don't lie in a 64-bit word")
    previews, advance = [], _advancer(runs, 1, progress)
    for run in runs:
        advance(1)
        tally, first = _Tally(lsb, width), None
        for words in words_at(run, space, addr, advance):
            tally.add(0, words.values, words.positions)
            first = int(words.positions[0]) if first is None else first
        first = tally.first[1] if tally.first else first
        values = tuple(tally.counts.most_common())
        previews.append(Preview(run.name, chip_for(run, space), tally.seen, values, tally.more, first))
    return previews
