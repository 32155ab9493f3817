"""How often each word is seen and which of its unnamed bits are ever set, as columns: there may be millions."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from captures.arrays import Numbers, rows_by_key
from decoders.mmio.address_map import Target
from register_db.model.definitions import ACCESSES, DESCRIPTOR_SPACES
from workbench.analysis.unknowns.unnamed_bits import Accesses, Words
from workbench.core.run import RunData

__all__ = ["Activity", "Extent", "WordKey", "chip_for"]

MAX_WORDS = 2_000_000
_MERGED_AT = 1 << 20
_POSITION_BITS = 40


class WordKey(NamedTuple):
    """A word on a chip. `access` is `read` or `write` for a device's word, and otherwise empty."""

    chip: str
    space: str
    addr: int
    access: str


class Extent(NamedTuple):
    """One word over all runs. `ever` and `always` are of its unnamed bits."""

    register: str
    size: int
    named: int
    ever: int
    always: int
    seen: int
    files: int
    first: tuple[int, int]
    """The first run that has the word, and the task or event there."""


class _Columns(NamedTuple):
    """`kind` numbers a chip, space and access, and `label` a target or a name."""

    kind: Numbers
    addr: Numbers
    label: Numbers
    size: Numbers
    named: Numbers
    ever: Numbers
    always: Numbers
    seen: Numbers
    files: Numbers
    first: Numbers


_TYPES = ("i4", "u8", "i4", "u1", "u8", "u8", "u8", "i8", "i4", "i8")


def chip_for(run: RunData, space: str) -> str:
    """The chip under which a run's bits are pooled: its generation for descriptors, and its SoC for devices."""
    generation = run.chip.generation
    return generation.name if generation and space in DESCRIPTOR_SPACES else run.chip.name


class Activity:
    """Takes the words of one run after another."""

    def __init__(self) -> None:
        self.skipped = 0
        """Accesses to words beyond the limit."""
        self._kinds: dict[tuple[str, str, str], int] = {}
        self._labels: dict[Target | str, int] = {}
        self._of_runs: list[_Columns] = []
        self._of_this_run: list[_Columns] = []
        self._run = 0

    def add_words(self, run: RunData, group: Sequence[Words]) -> None:
        """Take words of tasks or of messages."""
        rows = []
        for words in group:
            unnamed = words.values & ~np.uint64(words.named)
            where = self._kind(run, words.space, ""), words.addr, self._label(words.register), words.size, words.named
            bits = np.bitwise_or.reduce(unnamed), np.bitwise_and.reduce(unnamed)
            rows.append((*where, *bits, len(unnamed), 1, self._run << _POSITION_BITS | int(words.positions[0])))
        columns = zip(zip(*rows, strict=True), _TYPES, strict=True)
        self._of_this_run.append(_Columns(*(np.array(column, kind) for column, kind in columns)))

    def add_accesses(self, run: RunData, batch: Accesses) -> None:
        """Take a batch of accesses."""
        codes, targets, count = batch.codes, batch.targets, len(batch.codes)
        named = np.zeros(count, np.uint64)
        rows = np.flatnonzero(np.array([not target.is_pooled for target in targets])[codes])
        for same in rows_by_key(rows, codes[rows].astype(np.int64) << 8 | batch.sizes[rows]):
            named[same] = targets[codes[same[0]]].named_mask(int(batch.sizes[same[0]]))
        kinds = np.array([[self._kind(run, t.space, access) for access in ACCESSES] for t in targets], np.int32)
        where = kinds[codes, (~batch.is_read).astype(np.int8)], batch.offsets
        labels, unnamed = np.array(list(map(self._label, targets)), np.int32)[codes], batch.values & ~named
        counts = np.ones(count, np.int64), np.ones(count, np.int32), batch.positions | self._run << _POSITION_BITS
        each = _Columns(*where, labels, batch.sizes, named, unnamed, unnamed, *counts)
        self._of_this_run.append(self._merged([each], np.maximum))
        if sum(len(part.addr) for part in self._of_this_run[1:]) > _MERGED_AT:
            self._of_this_run = [self._merged(self._of_this_run, np.maximum)]

    def end_run(self) -> None:
        """What comes next is of another run."""
        if self._of_this_run:
            self._of_runs.append(self._merged(self._of_this_run, np.maximum))
        if sum(len(part.addr) for part in self._of_runs[1:]) > _MERGED_AT:
            self._of_runs = [self._merged(self._of_runs, np.add)]
        self._of_this_run, self._run = [], self._run + 1

    def busiest(self, most: int) -> tuple[dict[WordKey, Extent], int]:
        """Words with unnamed bits set: those that vary, then those seen most. Also how many there are in all."""
        if not self._of_runs:
            return {}, 0
        whole = self._merged(self._of_runs, np.add) if self._of_runs[1:] else self._of_runs[0]
        rows = np.flatnonzero(whole.ever)
        order = rows[np.lexsort((-whole.seen[rows], whole.ever[rows] == whole.always[rows]))[:most]]
        kinds, labels, extents = list(self._kinds), list(self._labels), {}
        for kind, addr, label, *facts, first in zip(*(column[order].tolist() for column in whole), strict=True):
            chip, space, access = kinds[kind]
            # Where a word has several names, as when several kinds of message have it, none of them is shown.
            owner = labels[label] if label >= 0 else space
            register = owner if isinstance(owner, str) else owner.at(addr).label
            extent = Extent._make((register, *facts, divmod(first, 1 << _POSITION_BITS)))
            extents[WordKey(chip, space, addr, access)] = extent
        return extents, len(rows)

    def _kind(self, run: RunData, space: str, access: str) -> int:
        return self._kinds.setdefault((chip_for(run, space), space, access), len(self._kinds))

    def _label(self, label: Target | str) -> int:
        return self._labels.setdefault(label, len(self._labels))

    def _merged(self, parts: Sequence[_Columns], add_files: np.ufunc) -> _Columns:
        """One row for each word. The parts are in order of time."""
        kind, addr = (np.concatenate([part[at] for part in parts]) for at in (0, 1))
        order = np.lexsort((addr, kind))
        kind, addr = kind[order], addr[order]
        starts = np.flatnonzero(np.append(True, (kind[1:] != kind[:-1]) | (addr[1:] != addr[:-1])))

        def column(name: str, combine: np.ufunc) -> Numbers:
            values: Numbers = np.concatenate([getattr(part, name) for part in parts])[order]
            return values if len(starts) == len(order) else combine.reduceat(values, starts).astype(values.dtype)

        label = column("label", np.minimum)
        is_message = np.array([not access for _, _, access in self._kinds])[kind[starts]]
        if is_message.any():
            label = np.where(is_message & (label != column("label", np.maximum)), np.int32(-1), label)
        merged = _Columns(
            *(kind[starts], addr[starts], label, column("size", np.maximum), column("named", np.bitwise_or)),
            *(column("ever", np.bitwise_or), column("always", np.bitwise_and), column("seen", np.add)),
            *(column("files", add_files), column("first", np.minimum)),
        )
        if len(starts) <= MAX_WORDS:
            return merged
        by_time = np.argsort(merged.first, kind="stable")
        self.skipped += int(merged.seen[by_time[MAX_WORDS:]].sum())
        return _Columns(*(each[by_time[:MAX_WORDS]] for each in merged))
