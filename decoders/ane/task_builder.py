"""Descriptors from named fields, for samples, sweeps and tests."""

from collections.abc import Mapping, Sequence
from itertools import groupby

from decoders.ane.framing import Task
from decoders.ane.task_set import Stream, framing_of
from register_db import Chip, Database, DatabaseError, Value
from register_db.errors import did_you_mean
from register_db.model.definitions import DESCRIPTOR_SPACES, HEADER, TASK

__all__ = ["make_stream", "make_task"]

_LONGEST_RECORD = 64


def make_task(
    db: Database,
    chip: str | Chip,
    fields: Mapping[str, Value],
    words: Mapping[int, int] | None = None,
    slots: Mapping[str, int] | None = None,
) -> Task:
    """A task that writes these natural values, over raw `words` by address. `slots` gives addresses' buffers."""
    chip = db.chip(chip)
    if chip.generation is None:
        raise DatabaseError(f"chip {chip} has no generation, so its tasks can't be built")
    framing = framing_of(chip.generation)
    spaces: dict[str, dict[int, int]] = {HEADER: {}, TASK: dict(words or {})}
    slot_at = {}
    layouts = [db.layout(space, chip) for space in DESCRIPTOR_SPACES]
    for name, value in fields.items():
        placed = layouts[0].find(name) or layouts[1].find(name)
        if placed is None:
            raise DatabaseError(f"{chip} has no field {name}{did_you_mean(name, layouts[1].fields)}")
        space = spaces[placed.field.space]
        space[placed.addr] = space.get(placed.addr, 0) & ~placed.place.mask | placed.encode(value)
        if slots and name in slots:
            slot_at[placed.addr] = slots[name]
    header = [spaces[HEADER].get(4 * number, 0) for number in range(framing.header_words + 1)]
    registers = spaces[TASK]
    closing = framing.closing_record
    if closing is not None:
        registers.setdefault(closing, 0)
        # The closing record ends the task, so it must hold all of its block.
        top = max(addr for addr in registers if closing <= addr < closing + 4 * _LONGEST_RECORD)
        registers = dict.fromkeys(range(closing, top, 4), 0) | registers
    if 0 in registers and 4 not in registers and closing is not None:
        registers[4] = 0  # a lone write to address 0 would have a zero record word, which ends a task
    runs = []
    for (_, slot), run in groupby(enumerate(sorted(registers)), lambda at: (at[1] - 4 * at[0], slot_at.get(at[1]))):
        addresses = [addr for _, addr in run]
        runs += [(addresses[at : at + _LONGEST_RECORD], slot) for at in range(0, len(addresses), _LONGEST_RECORD)]
    runs.sort(key=lambda run: run[0][0] == closing)
    records = tuple(framing.record(run[0], [registers[addr] for addr in run], slot) for run, slot in runs)
    return Task(tuple(header if framing.is_extended(header[-2]) else header[:-1]), records)


def make_stream(db: Database, chip: str | Chip, tasks: Sequence[Task]) -> Stream:
    """Lay tasks out as a generation frames them."""
    generation = db.chip(chip).generation
    if generation is None:
        raise DatabaseError(f"chip {chip} has no generation, so its tasks can't be built")
    return Stream(framing_of(generation).build_stream(tasks), tasks[0].size, len(tasks))
