"""The words of many samples, laid side by side as columns."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import NamedTuple

import numpy as np

from captures.arrays import Mask, Numbers
from captures.errors import InputError
from decoders.words import WordField
from register_db import Database, DatabaseError
from workbench.analysis.inference.labels import LabelledSample, LabelTable
from workbench.analysis.unknowns.activity import chip_for
from workbench.analysis.unknowns.unnamed_bits import Words, access_words, descriptor_words, message_words
from workbench.core.loading import open_run
from workbench.core.run import RunData
from workbench.core.text import count_of

__all__ = ["MAX_ADDRESSES", "Block", "Samples", "WordChoice", "WordKey", "open_rows"]

MAX_ADDRESSES = 200_000

NUMBERED = 16
"""How many of a word's first tasks or accesses are compared by their position."""
KEPT_VALUES = 256
"""How many different values of a word one sample contributes."""

_BLOCK_CELLS = 2_000_000
_BLOCK_COLUMNS = 512

_Entry = tuple[int, int, int]
"""A value's ordinal among the sample's tasks or the word's accesses, the value, and its task or event."""


class WordKey(NamedTuple):
    """An address. Each device instance, direction, access size and kind of message counts apart."""

    chip: str
    space: str
    addr: int
    device: str = ""
    access: str = "task"
    size: int = 4


class WordChoice(NamedTuple):
    """One way to take a word's value from each sample. `ordinal` is a position, -1 for the last, None for any."""

    word: WordKey
    ordinal: int | None
    where: str


@dataclass
class Block:
    """Some columns. `values` is indexed by sample, column and choice; columns of any value have several choices."""

    columns: list[WordChoice]
    values: Numbers
    present: Mask

    @property
    def has_choices(self) -> bool:
        """Whether a sample may match with any of several values."""
        return bool(self.values.shape[2] > 1)

    @cached_property
    def varying(self) -> Numbers:
        """The bits of each column that take both values."""
        present = self.present[:, :, None]
        ever = np.bitwise_or.reduce(self.values, (0, 2), where=present, initial=0)
        always = np.bitwise_and.reduce(self.values, (0, 2), where=present, initial=~np.uint64(0))
        return np.asarray(ever & ~always)

    @cached_property
    def sizes(self) -> Numbers:
        """Each column's width in bits."""
        return np.array([min(64, 8 * column.word.size) for column in self.columns])


def open_rows(
    table: LabelTable, db: Database, chip: str | None, notices: list[str]
) -> Iterator[tuple[LabelledSample, RunData]]:
    """Open each row's file in turn, so that they are never all held. Errors name the table's line."""
    opened: tuple[object, RunData] | None = None
    for row in table.rows:
        try:
            if opened is None or opened[0] != (row.path, row.chip):
                opened = (row.path, row.chip), open_run(row.path, row.chip or chip, db)
                notices += [f"{row.file}: {notice}" for notice in opened[1].notices]
            count = len(opened[1].task_set)
            if row.task is not None and row.task >= count:
                raise InputError(f"{row.file} has {count_of(count, 'task')}, numbered from 0, so no task {row.task}")
        except (InputError, DatabaseError, ValueError) as error:
            raise InputError(str(error), table.name, f"line {row.line}") from None
        yield row, opened[1]


class Samples:
    """The samples of one generation. Of each word it keeps the first values, the last, and the different ones."""

    def __init__(self, chip: str) -> None:
        self.chip = chip
        self.rows: list[LabelledSample] = []
        self.fields: dict[WordKey, Sequence[WordField]] = {}
        self.skipped = 0
        self._entries: dict[WordKey, dict[int, list[_Entry]]] = {}
        self._several_tasks = False

    def __len__(self) -> int:
        return len(self.rows)

    def add(self, row: LabelledSample, run: RunData, descriptors: Iterable[Words] | None = None) -> None:
        """Take in a run, or the one task of it that the row names."""
        self.rows.append(row)
        self._several_tasks |= row.task is None and len(run.task_set) > 1
        chip = chip_for(run, "task")
        for words in descriptor_words(run) if descriptors is None else descriptors:
            values, tasks = words.values, words.positions
            if row.task is not None:
                values, tasks = values[tasks == row.task], tasks[tasks == row.task]
            self._take(WordKey(chip, words.space, words.addr), words, tasks - (row.task or 0), values, tasks)
        counts: Counter[WordKey] = Counter()
        for batch in access_words(run) if row.task is None else ():
            for words in batch:
                is_read = np.asarray(words.is_read)
                for access, rows in (("write", ~is_read), ("read", is_read)):
                    word = WordKey(run.chip.name, words.space, words.addr, words.device, access, words.size)
                    values, start = words.values[rows], counts[word]
                    if self._take(word, words, np.arange(start, start + len(values)), values, words.positions[rows]):
                        counts[word] += len(values)
        for words in chain.from_iterable(message_words(run) if row.task is None else ()):
            word = WordKey(run.chip.name, words.space, words.addr, words.device, "message", words.size)
            ordinals = np.arange(len(words.values)) + counts[word]
            if self._take(word, words, ordinals, words.values, words.positions):
                counts[word] += len(ordinals)

    def _take(self, word: WordKey, words: Words, ordinals: Numbers, values: Numbers, positions: Numbers) -> bool:
        if not len(values):
            return False
        if word not in self._entries:
            if len(self._entries) >= MAX_ADDRESSES:
                self.skipped += len(values)
                return False
            self._entries[word], self.fields[word] = {}, words.fields
        if len(values) > NUMBERED:
            firsts = np.sort(np.unique(values, return_index=True)[1])[:KEPT_VALUES]
            rows = np.union1d(firsts, [*range(NUMBERED), len(values) - 1])
            ordinals, values, positions = ordinals[rows], values[rows], positions[rows]
        entries = self._entries[word].setdefault(len(self.rows) - 1, [])
        entries += zip(ordinals.tolist(), values.tolist(), positions.tolist(), strict=True)
        if len(entries) > NUMBERED + 1:
            different = sorted({entry[1]: entry for entry in reversed(entries)}.values())[:KEPT_VALUES]
            entries[:] = sorted({*entries[:NUMBERED], *different, entries[-1]})
        return True

    def position(self, column: WordChoice, sample: int, value: int) -> int:
        """The task or event of a sample at which a column has a value."""
        entries = self._entries[column.word][sample]
        if column.ordinal == -1:
            return entries[-1][2]
        return next(at for ordinal, held, at in entries if held == value and column.ordinal in (None, ordinal))

    def words_of(self, name: str) -> Iterator[tuple[int, int]]:
        """Each sample that has a field, with every word that was kept of it, aligned as the field's own."""
        for word, fields in self.fields.items():
            for field in (field for field in fields if field.placed.name == name):
                for sample, entries in self._entries[word].items():
                    yield from ((sample, field.own_word(value)) for _, value, _ in entries)

    @cached_property
    def blocks(self) -> list[Block]:
        """Every column that varies between samples."""
        single: list[tuple[WordChoice, dict[int, list[int]]]] = []
        several: list[tuple[WordChoice, dict[int, list[int]]]] = []
        for word in sorted(self._entries):
            for column, cells in self._columns(word):
                (single if column.ordinal is not None else several).append((column, cells))
        return [*self._pack(single), *self._pack(several)]

    def _columns(self, word: WordKey) -> Iterator[tuple[WordChoice, dict[int, list[int]]]]:
        by_sample = self._entries[word]
        if len({entry[1] for entries in by_sample.values() for entry in entries}) < 2:
            return
        views: dict[int | None, dict[int, list[int]]] = {}
        for sample, entries in by_sample.items():
            for ordinal, value, _ in entries[:NUMBERED]:
                if ordinal < NUMBERED:
                    views.setdefault(ordinal, {})[sample] = [value]
        is_plain = list(views) == [0] and all(len(entries) == 1 for entries in by_sample.values())
        if not is_plain:
            views[-1] = {sample: [entries[-1][1]] for sample, entries in by_sample.items()}
            choices = {sample: sorted({entry[1] for entry in entries}) for sample, entries in by_sample.items()}
            if any(len(values) > 1 for values in choices.values()):
                views[None] = choices
        made: list[dict[int, list[int]]] = []
        for view, cells in views.items():
            first = next(iter(cells.values()))
            if cells not in made and any(values != first for values in cells.values()):
                made.append(cells)
                yield WordChoice(word, view, self._where(word, view, is_plain)), cells

    def _where(self, word: WordKey, ordinal: int | None, is_plain: bool) -> str:
        if word.access == "task" and not self._several_tasks:
            return ""
        if word.access != "task" and is_plain:
            return word.access
        if ordinal is None or ordinal < 0:
            return f"{'some' if ordinal is None else 'last'} {word.access}"
        return f"{word.access} {ordinal}"

    def _pack(self, columns: list[tuple[WordChoice, dict[int, list[int]]]]) -> Iterator[Block]:
        pending = sorted(((max(map(len, cells.values())), column, cells) for column, cells in columns), key=_depth)
        while pending:
            depth = pending[0][0]
            count = min(_BLOCK_COLUMNS, max(1, _BLOCK_CELLS // (len(self) * depth)))
            chosen, pending = pending[:count], pending[count:]
            values = np.zeros((len(self), len(chosen), depth), np.uint64)
            present = np.zeros(values.shape[:2], np.bool_)
            for at, (_, _, cells) in enumerate(chosen):
                padded = [held + held[:1] * (depth - len(held)) for held in cells.values()]
                values[list(cells), at], present[list(cells), at] = np.array(padded, np.uint64), True
            yield Block([column for _, column, _ in chosen], values, present)


def _depth(item: tuple[int, WordChoice, object]) -> int:
    return -item[0]
