"""What some edits make of a program: the new file's bytes, and every field that differs."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from captures.errors import InputError
from decoders.ane.patching.assignments import Assignment, assignments
from decoders.ane.patching.files import driver_file, driver_slots, same_kind_of_file
from decoders.ane.patching.streams import EditedStream
from decoders.ane.patching.tasks import FieldChange, changed_fields, edit_task
from decoders.ane.programs import Program
from register_db import Value
from register_db.model.definitions import DESCRIPTOR_SPACES
from workbench.core.run import RunData
from workbench.core.text import count_of

__all__ = ["NewWeights", "Patch", "TaskEdit", "chosen_tasks", "make_patch", "program_of"]

NewWeights = Mapping[Any, ArrayLike]
"""Arrays by a layer's number, or by the names that `mmio weights` gives them."""

_SLOT_FIELDS = ("src_slot", "src2_slot", "dst_slot", *(f"kernel_slot{number}" for number in range(4)))


class TaskEdit(NamedTuple):
    """A field or raw bits, and their new value in some tasks."""

    tasks: Sequence[int]
    name: str
    value: Value


class Patch(NamedTuple):
    """A patched file that is not yet written."""

    data: bytes
    changes: dict[FieldChange, list[int]]
    """Each change, with the tasks that it is made in."""
    notices: list[str]


def program_of(run: RunData) -> Program:
    """A run's program, which must be whole."""
    if run.program is None:
        raise InputError("is a capture or a log; only a program's own file can be patched", run.name)
    if run.program.tasks.faults or run.program.container.faults:
        raise InputError("is damaged, so it can't be patched", run.name)
    return run.program


def chosen_tasks(run: RunData, numbers: Collection[int] = (), where: str | None = None) -> list[int]:
    """The tasks with some numbers, those that a filter picks, or else all."""
    count = len(program_of(run).tasks)
    if numbers and where:
        raise InputError("give tasks by number or by a filter, not both")
    if absent := [number for number in numbers if not 0 <= number < count]:
        raise InputError(f"there is no task {absent[0]}; the last is {count - 1}", run.name)
    if not where:
        return sorted(set(numbers or range(count)))
    from workbench.where import TaskFilter

    if not (tasks := np.flatnonzero(TaskFilter(where, run).mask(run)).tolist()):
        raise InputError(f"none of its {count_of(count, 'task')} matches {where!r}", run.name)
    return list(tasks)


def make_patch(
    run: RunData, edits: Iterable[TaskEdit], for_driver: bool = False, weights: NewWeights | None = None
) -> Patch:
    """Apply edits in order, and new weights by layer. `for_driver` asks for an `.ane`."""
    program = program_of(run)
    try:
        return _make(run, program, edits, for_driver and program.container.format != "anec", weights or {})
    except InputError as error:
        raise InputError(error.cause, error.path or run.name, error.place) from None


def _make(run: RunData, program: Program, edits: Iterable[TaskEdit], converts: bool, weights: NewWeights) -> Patch:
    wanted: dict[int, list[Assignment]] = {}
    for numbers, name, value in edits:
        found = assignments(run.db, run.chip, name, value)
        for number in numbers:
            wanted.setdefault(number, []).extend(found)
    tasks, framing = program.tasks, program.tasks.framing
    layouts = {space: run.db.layout(space, run.chip) for space in DESCRIPTOR_SPACES}
    moves = {old: new for old, new in driver_slots(program).items() if old != new} if converts else {}
    edited, notices = {}, []
    changes: dict[FieldChange, list[int]] = {}
    for number in range(len(tasks)) if moves else sorted(wanted):
        before = tasks.task(number)
        try:
            after, assumed = edit_task(framing, layouts, before, wanted.get(number, ()))
            after = edit_task(framing, layouts, after, _moved_slots(run, after.header, moves))[0]
        except InputError as error:
            raise InputError(error.cause, place=f"task {number}") from None
        edited[number] = after
        notices += assumed
        for change in changed_fields(framing, layouts, before, after):
            changes.setdefault(change, []).append(number)
    stream, constants = EditedStream(tasks, edited), None
    if weights:
        from workbench.analysis.ane.weights import replaced_constants  # finding layers is slow to import

        constants = replaced_constants(run, weights, notices)
    data = (driver_file if converts else same_kind_of_file)(program, stream, constants)
    if moves:
        notices.append("the Linux driver has outputs before inputs, so the tasks' slots are renumbered")
    if stream.is_resized:
        notices.append(
            f"the tasks take {len(stream.data):,} bytes, not {len(tasks.data):,}; sizes and links are mended"
        )
        if program.container.format == "hwx" and framing.closing_record is None:
            notices.append(
                "the container is mended as public sources describe it; no real one after H13 has been tried"
            )
    if program.container.is_signed and not converts and (changes or weights):
        notices.append("the file has a code signature, which this edit breaks")
    return Patch(data, changes, list(dict.fromkeys(notices)))


def _moved_slots(run: RunData, header: Sequence[int], moves: Mapping[int, int]) -> list[Assignment]:
    found = []
    for name in _SLOT_FIELDS if moves else ():
        if placed := run.db.layout("header", run.chip).find(f"header.{name}"):
            slot = placed.raw(header[placed.addr // 4])
            found += assignments(run.db, run.chip, placed.name, moves.get(slot, slot))
    return found
