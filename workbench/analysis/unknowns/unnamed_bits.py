"""The bits of a run that are set and have no name."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import chain
from operator import itemgetter
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from captures.arrays import Mask, Numbers, coded_text, to_arrow, to_numpy
from decoders.messages.words import word_columns
from decoders.mmio.accesses import NAMING_COLUMNS, READ, kind_codes
from decoders.mmio.address_map import Target
from decoders.words import WordField, bit_runs, word_layout
from register_db.model.definitions import DESCRIPTOR_SPACES, STATUSES
from register_db.model.queues import FROM_DEVICE
from workbench.core.run import RunData

__all__ = [
    "UNNAMED",
    "Accesses",
    "Advance",
    "Chosen",
    "Words",
    "access_batches",
    "access_words",
    "descriptor_words",
    "message_words",
    "seen_words",
    "set_bits_by_status",
    "unknown_runs",
    "words_at",
]

UNNAMED = "unnamed"

Advance = Callable[[int], None]
"""Told how many more events have been read."""


class Words(NamedTuple):
    """Values seen at one address, and the bits of it that have a name."""

    space: str
    addr: int
    values: Numbers
    named: int
    positions: Numbers
    """The task or the event of each value."""
    register: str
    """The register's name, or else its block or device."""
    fields: Sequence[WordField]
    device: str = ""
    size: int = 4
    is_read: Mask | None = None
    access: str = ""
    """`read` or `write`, if all are accesses of that kind and were asked for apart."""


class Chosen(NamedTuple):
    """Which of a run's tasks, events and messages count. None stands for all."""

    tasks: Mask | None = None
    events: Mask | None = None
    messages: Mask | None = None


class Accesses(NamedTuple):
    """Accesses that have an offset and a value. Row i goes to `targets[codes[i]].at(offsets[i])`."""

    targets: list[Target]
    codes: Numbers
    offsets: Numbers
    values: Numbers
    sizes: Numbers
    is_read: Mask
    positions: Numbers

    def where(self, wanted: Mask) -> "Accesses":
        """Some of the rows."""
        return self if wanted.all() else Accesses(self.targets, *(column[wanted] for column in self[1:]))

    def in_spaces(self, spaces: Collection[str]) -> Mask:
        """Which rows are in any of some spaces."""
        return np.array([target.space in spaces for target in self.targets], np.bool_)[self.codes]

    def words(self, apart: bool = False) -> list[Words]:
        """The rows of each place and size, by their first row. With `apart`, reads and writes are not put together."""
        keys = (self.offsets, self.sizes, self.codes, *([self.is_read] if apart else []))
        order = np.lexsort(keys)
        edges = np.flatnonzero(np.any([np.diff(key[order]) != 0 for key in keys], axis=0)) + 1
        found = []
        for rows in sorted(np.split(order, edges), key=itemgetter(0)) if len(order) else ():
            offset, size = int(self.offsets[rows[0]]), int(self.sizes[rows[0]])
            target = self.targets[self.codes[rows[0]]].at(offset)
            word, access = target.word(0, size), ("read" if self.is_read[rows[0]] else "write") if apart else ""
            about = target.label, word.fields, target.device, size, self.is_read[rows], access
            found.append(Words(target.space, offset, self.values[rows], word.named, self.positions[rows], *about))
        return found


def descriptor_words(run: RunData, only: tuple[str, int] | None = None, chosen: Mask | None = None) -> Iterator[Words]:
    """Each word that a run's tasks write, or only that at one space and address."""
    tasks = run.task_set
    for space in DESCRIPTOR_SPACES:
        layout = run.db.layout(space, run.chip)
        for addr in tasks.addresses(space):
            if only in (None, (space, addr)):
                values, present = tasks.column(space, addr)
                rows = np.flatnonzero(present if chosen is None else present & chosen)
                if len(rows):
                    (fields, named), block = word_layout(layout, addr), layout.block_at(addr) or space
                    yield Words(space, addr, values[rows].astype(np.uint64), named, rows, block, fields)


def access_batches(
    run: RunData, advance: Advance | None = None, chosen: Mask | None = None, with_messages: bool = False
) -> Iterator[Accesses]:
    """A run's accesses, and unless asked for, none that carries a message. No batch is empty."""
    if run.is_program:
        return
    start, carrier = 0, run.message_set.carrier[:0] if with_messages else run.message_set.carrier
    for batch in run.capture.batches([*NAMING_COLUMNS, "width", "value"]):
        part = slice(start, start := start + len(batch))
        (values, wanted), widths = to_numpy(batch["value"]), to_numpy(batch["width"])[0]
        wanted = wanted & (carrier[part] < 0) if len(carrier) else wanted
        wanted = wanted if chosen is None else wanted & chosen[part]
        if wanted.any():
            codes, targets, offsets = run.locate.pooled(batch)
            wanted = wanted & np.array([t.is_pooled or t.offset is not None for t in targets] + [False])[codes]
        if wanted.any():
            sizes, is_read = np.where(widths == 0, np.uint8(4), widths), kind_codes(batch) == READ
            positions = np.arange(part.start, part.stop)
            yield Accesses(targets, codes, offsets, values, sizes, is_read, positions).where(wanted)
        if advance:
            advance(len(batch))


def access_words(
    run: RunData, only: tuple[str, int] | None = None, advance: Advance | None = None
) -> Iterator[list[Words]]:
    """The words of each batch of accesses. One that is asked for alone comes even where it carries a message."""
    for batch in access_batches(run, advance, with_messages=only is not None):
        yield (batch.where(batch.in_spaces(only[:1]) & (batch.offsets == only[1])) if only else batch).words()


def message_words(
    run: RunData, only: tuple[str, int] | None = None, chosen: Mask | None = None
) -> Iterator[list[Words]]:
    """The words of a run's messages, a kind at a time. Each stands at the last event that carries its message."""
    if run.is_program:
        return
    messages = run.message_set
    for columns in word_columns(messages):
        kind = columns[0].kind
        label = kind.name + " from the device" * (kind.direction == FROM_DEVICE)
        kept = ((c, slice(None) if chosen is None else chosen[c.rows]) for c in columns)
        yield [
            Words(c.space, c.addr, values, c.named, messages.last_seq[c.rows[at]], label, c.fields, label, c.size)
            for c, at in kept
            if only in (None, (c.space, c.addr)) and len(values := c.values[at])
        ]


def words_at(run: RunData, space: str, addr: int, advance: Advance) -> Iterator[Words]:
    """Every value of one word, be it of tasks, of a device or of messages."""
    if space in DESCRIPTOR_SPACES:
        return descriptor_words(run, (space, addr))
    return chain.from_iterable(chain(access_words(run, (space, addr), advance), message_words(run, (space, addr))))


def seen_words(run: RunData) -> Iterator[Words]:
    """Every word of a run's descriptors, then of its accesses and messages. An address may come several times."""
    yield from descriptor_words(run)
    for batch in chain(access_words(run), message_words(run)):
        yield from batch


def unknown_runs(run: RunData) -> pa.Table:
    """Runs of adjacent unnamed bits that are each set somewhere, with how many words set any of them."""
    masks: dict[tuple[str, int], int] = {}
    for space, addr, values, named, *_ in seen_words(run):
        if unnamed := int(np.bitwise_or.reduce(values)) & ~named:
            masks[space, addr] = masks.get((space, addr), 0) | unnamed
    counts = {(*where, *bits): 0 for where, mask in masks.items() for bits in bit_runs(mask)}
    for space, addr, values, named, *_ in seen_words(run):
        for lsb, width in bit_runs(masks.get((space, addr), 0)):
            mask = np.uint64((1 << width) - 1 << lsb & ~named)
            counts[space, addr, lsb, width] += int(np.count_nonzero(values & mask))
    spaces = list(dict.fromkeys(space for space, _ in masks))
    rows = sorted((spaces.index(space), *rest, count) for (space, *rest), count in counts.items())
    codes, addresses, *rest = np.array(rows, np.uint64).reshape(-1, 5).T
    numbers = dict(zip(("lsb", "width", "count"), rest, strict=True))
    return pa.table(
        {"space": coded_text(codes.astype(np.int64), spaces), "addr": to_arrow(addresses)}
        | {name: to_arrow(column.astype(np.int64)) for name, column in numbers.items()}
    )


def set_bits_by_status(run: RunData) -> Counter[str]:
    """How many set bits of a run's headers and register values lie in fields of each status, or in none."""
    counts: Counter[str] = Counter(dict.fromkeys((*STATUSES[:-1], UNNAMED), 0))
    tasks = run.task_set
    for space in DESCRIPTOR_SPACES:
        layout = run.db.layout(space, run.chip)
        for addr in tasks.addresses(space):
            values = tasks.column(space, addr)[0]
            fields, named = word_layout(layout, addr)
            masks = [(field.placed.place.status, field.mask) for field in fields]
            for status, mask in (*masks, (UNNAMED, ~named & 0xFFFFFFFF)):
                counts[status] += int(np.bitwise_count(values & np.uint32(mask)).sum())
    return counts
