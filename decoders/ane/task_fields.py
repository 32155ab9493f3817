"""Words to fields: one task through Construct, or whole columns through NumPy."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from captures.lazy import pa
from decoders.ane.framing import Framing, Task
from decoders.ane.task_set import TaskSet
from decoders.columns import decode_column
from decoders.words import decode_word
from register_db import Chip, Database, Layout, Placed, Value
from register_db.model.definitions import DESCRIPTOR_SPACES, HEADER, TASK

__all__ = ["TaskWord", "field_arrays", "task_values", "task_words"]


class TaskWord(NamedTuple):
    """One word of a descriptor: of its header, or a register write."""

    space: str
    addr: int
    value: int
    offset: int
    """Where the value lies in the task, in bytes."""
    record: int | None = None
    slot: int | None = None
    tag: int = 0


def task_words(framing: Framing, task: Task) -> list[TaskWord]:
    """The header's words, then every register write in order."""
    words = [TaskWord(HEADER, 4 * number, value, 4 * number) for number, value in enumerate(task.header)]
    offset = 4 * len(task.header)
    for number, record in enumerate(task.records):
        slot, tag = framing.slot(record.word), framing.tag(record.word)
        for addr, value in zip(framing.addresses(record.word), record.values, strict=True):
            offset += 4
            words.append(TaskWord(TASK, addr, value, offset, number, slot, tag))
        offset += 4
    return words


def task_values(db: Database, chip: Chip, framing: Framing, task: Task) -> dict[str, Value]:
    """The natural value of each field that a task writes. The last write to a register counts."""
    layouts = {space: db.layout(space, chip) for space in DESCRIPTOR_SPACES}
    return {
        placed.name: value
        for word in task_words(framing, task)
        for placed, value in decode_word(layouts[word.space], word.addr, word.value).values
    }


def field_arrays(tasks: TaskSet, layout: Layout, fields: list[Placed] | None = None) -> Iterator[pa.Array]:
    """The column of each of some fields, or of all the layout's, made one at a time."""
    addr, column = None, tasks.column(layout.space, 0)
    for placed in layout.fields.values() if fields is None else fields:
        if placed.addr != addr:
            addr, column = placed.addr, tasks.column(layout.space, placed.addr)
        yield decode_column(placed, *column)
