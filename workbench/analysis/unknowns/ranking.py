"""Unnamed bits over many runs, ranked by how much there is to learn from them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from captures.arrays import Numbers, to_arrow, to_text
from captures.errors import InputError
from captures.progress import Progress
from decoders.words import bit_runs
from register_db.model.definitions import DESCRIPTOR_SPACES, bits_text
from workbench.analysis.unknowns.companions import Companions
from workbench.analysis.unknowns.unnamed_bits import Advance, Words, word_groups
from workbench.core.run import RunData

__all__ = ["Preview", "Ranking", "UnknownBits", "bit_groups", "chip_for", "preview_bits", "rank_bits"]

MAX_ADDRESSES = 200_000
MAX_RANKED_WORDS = 10_000
KEPT_VALUES = 64
_SHOWN_VALUES = 8
_LISTED_SPACES = 20
_LONGEST_GAP = 3
_COLUMN_NAMES = {"nonzero": "count", "values": "commonest"}

_Key = tuple[str, str, int]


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
            "values": [row.values_text for row in rows],
            "moves_with": [", ".join(row.moves_with) for row in rows],
        }
        types = {"addr": np.uint64, "varies": np.float64, "more": np.bool_}
        return pa.table(
            {
                _COLUMN_NAMES.get(name, name): to_text(texts[name])
                if name in texts
                else to_arrow(np.array([getattr(row, name) for row in rows], types.get(name, np.int64)))
                for name in UnknownBits._fields[:-2]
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


@dataclass(slots=True)
class _Extent:
    register: str
    named: int = 0
    ever: int = 0
    always: int = -1
    seen: int = 0


def _advancer(runs: Sequence[RunData], passes: int, progress: Progress | None) -> Advance:
    total, done = passes * sum(1 if run.is_program else 1 + len(run.capture) for run in runs), 0

    def advance(events: int) -> None:
        nonlocal done
        done += events
        if progress:
            progress(done, total)

    return advance


def chip_for(run: RunData, space: str) -> str:
    """The chip under which a run's bits are pooled: its generation for descriptors, and its SoC for devices."""
    generation = run.chip.generation
    return generation.name if generation and space in DESCRIPTOR_SPACES else run.chip.name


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


def _unnamed(words: Words) -> Numbers:
    return words.values & ~np.uint64(words.named)


def _extents(
    runs: Sequence[RunData], spaces: Sequence[str], notices: list[str], advance: Advance
) -> dict[_Key, _Extent]:
    extents: dict[_Key, _Extent] = {}
    skipped, present = 0, set()
    for run in runs:
        advance(1)
        for words in (words for group in word_groups(run, None, advance) for words in group):
            present.add(words.space)
            if spaces and words.space not in spaces:
                continue
            key = chip_for(run, words.space), words.space, words.addr
            if key not in extents and len(extents) >= MAX_ADDRESSES:
                skipped += len(words.values)
                continue
            extent = extents.get(key) or extents.setdefault(key, _Extent(words.register))
            if words.space in run.db.structures and extent.register != words.register:
                extent.register = words.space  # several kinds of message have the word
            unnamed = _unnamed(words)
            extent.named |= words.named
            extent.ever |= int(np.bitwise_or.reduce(unnamed))
            extent.always &= int(np.bitwise_and.reduce(unnamed))
            extent.seen += len(unnamed)
    for space in spaces:
        if space not in present:
            others = ", ".join(sorted(present)[:_LISTED_SPACES]) + ", ..." * (len(present) > _LISTED_SPACES)
            raise InputError(f"no file has space {space!r}; they have {others or 'none'}")
    if skipped:
        notices.append(f"{skipped:,} accesses were left out: they go beyond the first {MAX_ADDRESSES:,} addresses")
    return extents


def rank_bits(runs: Sequence[RunData], spaces: Sequence[str] = (), progress: Progress | None = None) -> Ranking:
    """Rank the unnamed bits that runs set: those that move with a field, then others that vary, then constants."""
    notices: list[str] = []
    advance = _advancer(runs, 2, progress)
    extents = _extents(runs, spaces, notices, advance)
    keys = sorted(
        (key for key, extent in extents.items() if extent.ever),
        key=lambda key: (extents[key].ever == extents[key].always, -extents[key].seen),
    )
    if len(keys) > MAX_RANKED_WORDS:
        notices.append(f"{len(keys):,} words have unnamed bits; only the {MAX_RANKED_WORDS:,} most active are ranked")
    extents = {key: extents[key] for key in keys[:MAX_RANKED_WORDS]}
    tallies = {key: [_Tally(*bits) for bits in bit_groups(e.ever, e.named)] for key, e in extents.items()}
    companions = Companions(len(runs))
    for number, run in enumerate(runs if extents else ()):
        advance(1)
        for group in word_groups(run, None, advance):
            chip, varying = chip_for(run, group[0].space), []
            for words in group:
                if extent := extents.get((chip, words.space, words.addr)):
                    unnamed = _unnamed(words)
                    for tally in tallies[chip, words.space, words.addr]:
                        tally.add(number, unnamed, words.positions)
                    varying += [words] * (extent.ever != extent.always)
            companions.add(number, chip, group, varying)
    rows = [row for key in extents for row in _rows(key, extents[key], tallies[key], companions)]
    rows.sort(key=lambda row: (not row.moves_with, not row.varies, -round(row.varies * row.seen), -row.nonzero, row))
    return Ranking(rows, notices)


def _rows(key: _Key, extent: _Extent, tallies: list[_Tally], companions: Companions) -> Iterator[UnknownBits]:
    for tally in tallies:
        values = tuple(tally.counts.most_common(_SHOWN_VALUES))
        yield UnknownBits(
            *key,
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
            companions.of(*key, tally.lsb, tally.width) if len(values) > 1 else (),
            *(tally.first or (0, 0)),
        )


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
        for group in word_groups(run, (space, addr), advance):
            for words in group:
                tally.add(0, words.values, words.positions)
                first = int(words.positions[0]) if first is None else first
        first = tally.first[1] if tally.first else first
        values = tuple(tally.counts.most_common())
        previews.append(Preview(run.name, chip_for(run, space), tally.seen, values, tally.more, first))
    return previews
