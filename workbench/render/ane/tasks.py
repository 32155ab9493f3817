"""A task's fields, unknown bits and slots, as plain data and as lines of text."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any, NamedTuple

from decoders.ane.task_fields import TaskWord, task_words
from decoders.words import BitRange, Word, bit_runs, decode_word
from register_db import Placed, Value
from register_db.model.definitions import DESCRIPTOR_SPACES, bits_text
from workbench.core.run import RunData
from workbench.render.json_lines import json_value

__all__ = ["Line", "task_data", "task_lines"]


class Line(NamedTuple):
    """A field, a run of equal array elements, or bits with no name."""

    block: str
    name: str
    value: str
    where: str
    status: str
    is_zero: bool


def _decoded(run: RunData, task: int) -> Iterator[tuple[TaskWord, bool, Word]]:
    """Each word in address order, whether it is the last write to its address, and its fields."""
    words = task_words(run.task_set.framing, run.task_set.task(task))
    last = {(word.space, word.addr): word for word in words}
    layouts = {space: run.db.layout(space, run.chip) for space in DESCRIPTOR_SPACES}
    for word in sorted(words, key=lambda word: (word.space, word.addr)):
        yield word, last[word.space, word.addr] is word, decode_word(layouts[word.space], word.addr, word.value)


def task_data(run: RunData, task: int) -> dict[str, Any]:
    """A task as JSON holds it. A field that the task doesn't write is left out."""
    values: dict[str, Value] = {}
    unknown, writes = [], []
    for word, is_last, decoded in _decoded(run, task):
        if is_last:
            values |= {placed.name: value for placed, value in decoded.values}
            unknown += [BitRange(word.space, word.addr, *bits)._asdict() for bits in bit_runs(decoded.unknown)]
        if word.record is not None:
            writes.append(word)
    submission = int(run.run_tasks.submission[task])
    return {
        "task": task,
        "submission": submission if submission >= 0 else None,
        "summary": run.summary(task),
        "fields": {name: json_value(value) for name, value in values.items()},
        "unknown_set_bits": unknown,
        "header": list(run.task_set.task(task).header),
        "writes": [
            {"record": word.record, "slot": word.slot, "addr": word.addr, "value": word.value, "tag": word.tag}
            for word in sorted(writes, key=lambda word: word.offset)
        ],
    }


def task_lines(run: RunData, task: int) -> Iterator[Line]:
    """Everything that a task writes, block by block, with equal neighbours of an array on one line."""
    found: dict[tuple[str, object], list[tuple[Placed | None, Line]]] = {}
    for word, is_last, decoded in _decoded(run, task):
        layout = run.db.layout(word.space, run.chip)
        block = layout.block_at(word.addr) or word.space
        extra = "" if word.slot is None else f" in slot {word.slot}"
        if word.tag and word.tag != run.task_set.framing.tag_of_slot(word.slot):
            extra += f" (record bits {word.tag:#x})"
        extra += "" if is_last else " (overwritten)"
        for placed, value in decoded.values:
            where, is_zero = f"{word.addr:#x}[{placed.place.bits}]", not placed.raw(word.value) and not extra
            line = Line(block, placed.name, placed.format(value) + extra, where, placed.place.status, is_zero)
            found.setdefault((block, placed.field.name if is_last else word), []).append((placed, line))
        for bits in decoded.unknown_ranges() if decoded.fields else [BitRange(word.space, word.addr, 0, decoded.bits)]:
            where, raw = f"{word.addr:#x}[{bits_text(bits.lsb, bits.width)}]", bits.raw(word.value)
            line = Line(block, str(bits), f"{raw:#x}{extra}", where, "unknown", not raw and not extra)
            found.setdefault((block, word), []).append((None, line))
    blocks = list(dict.fromkeys(block for block, _ in found))
    for key in sorted(found, key=lambda key: blocks.index(key[0])):
        yield from _collapsed(found[key])


def _collapsed(entries: list[tuple[Placed | None, Line]]) -> Iterator[Line]:
    def alike(numbered: tuple[int, tuple[Placed | None, Line]]) -> object:
        number, (placed, line) = numbered
        return (
            (placed.field.name, line.value, placed.index[0] - number) if placed and len(placed.index) == 1 else number
        )

    for _, run in groupby(enumerate(entries), alike):
        same = [entry for _, entry in run]
        (first, line), (last, _) = same[0], same[-1]
        if first and last and first is not last:
            line = line._replace(name=f"{first.field.name}[{first.index[0]}..{last.index[0]}]")
        yield line
