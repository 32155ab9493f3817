"""The bits of a run that are set and have no name."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from captures.arrays import Mask, Numbers, coded_text, to_arrow, to_numpy
from decoders.messages.words import word_columns
from decoders.mmio.accesses import NAMING_COLUMNS, READ, Located, kind_codes
from decoders.words import WordField, bit_runs, word_layout
from register_db.model.definitions import DESCRIPTOR_SPACES, STATUSES
from register_db.model.queues import FROM_DEVICE
from workbench.core.run import RunData

__all__ = [
    "UNNAMED",
    "Advance",
    "Words",
    "access_words",
    "descriptor_words",
    "message_words",
    "seen_words",
    "set_bits_by_status",
    "unknown_runs",
    "word_groups",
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


def descriptor_words(run: RunData, only: tuple[str, int] | None = None) -> Iterator[Words]:
    """Each word that a run's tasks write, or only that at one space and address."""
    tasks = run.task_set
    for space in DESCRIPTOR_SPACES:
        layout = run.db.layout(space, run.chip)
        for addr in tasks.addresses(space):
            if only in (None, (space, addr)):
                values, present = tasks.column(space, addr)
                rows, block = present.nonzero()[0], layout.block_at(addr) or space
                fields, named = word_layout(layout, addr)
                yield Words(space, addr, values[rows].astype(np.uint64), named, rows, block, fields)


def access_words(
    run: RunData, only: tuple[str, int] | None = None, advance: Advance | None = None
) -> Iterator[list[Words]]:
    """Each batch's accesses that have an offset and a value. Unless asked for, none that carries a message."""
    start, carrier = 0, run.message_set.carrier[: None if only is None else 0]
    for batch in () if run.is_program else run.capture.batches([*NAMING_COLUMNS, "width", "value"]):
        values, has_value = to_numpy(batch["value"])
        if len(carrier):
            has_value = has_value & (carrier[start : start + len(batch)] < 0)
        is_read = kind_codes(batch) == READ
        codes, targets = run.locate(batch)
        wanted = [target.offset is not None and only in (None, (target.space, target.offset)) for target in targets]
        located = Located(np.where(np.array([*wanted, False])[codes] & has_value, codes, -1), targets)
        yield [
            Words(
                target.space,
                target.offset or 0,
                values[rows],
                target.named_mask(size),
                rows + start,
                target.label,
                target.fields(size),
                target.device,
                size or 4,
                is_read[rows],
            )
            for target, size, rows in located.by_target(to_numpy(batch["width"])[0])
        ]
        start += len(batch)
        if advance:
            advance(len(batch))


def message_words(run: RunData, only: tuple[str, int] | None = None) -> Iterator[list[Words]]:
    """The words of a run's messages, a kind at a time. Each stands at the last event that carries its message."""
    messages = run.message_set
    for columns in word_columns(messages):
        kind = columns[0].kind
        label = kind.name + " from the device" * (kind.direction == FROM_DEVICE)
        yield [
            Words(c.space, c.addr, c.values, c.named, messages.last_seq[c.rows], label, c.fields, label, c.size)
            for c in columns
            if only in (None, (c.space, c.addr))
        ]


def word_groups(
    run: RunData, only: tuple[str, int] | None = None, advance: Advance | None = None
) -> Iterator[list[Words]]:
    """A run's descriptor words, then each batch of its accesses and its messages. No group is empty."""
    in_descriptor = only is not None and only[0] in DESCRIPTOR_SPACES
    if (only is None or in_descriptor) and (words := list(descriptor_words(run, only))):
        yield words
    if not in_descriptor:
        yield from filter(None, access_words(run, only, advance))
        yield from filter(None, message_words(run, only))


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
