"""Reading a program file: finding its container, its generation and its tasks."""

import mmap
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import BinaryIO, cast

import numpy as np

from captures.errors import InputError
from decoders.ane.anec import is_anec, read_anec
from decoders.ane.container import MAX_STREAM_BYTES, Container, fault_at, read_at
from decoders.ane.framing import FramingError
from decoders.ane.hwx import is_hwx, list_streams, read_hwx
from decoders.ane.task_set import Stream, TaskSet, framing_of
from register_db import Chip, Database, DatabaseError
from register_db.model.chips import Generation
from register_db.model.definitions import TASK

__all__ = ["Program", "is_same_file", "read_program", "split_stream", "stray_addresses"]

_TASKS_TO_DETECT_BY = 64
_LONGEST_PADDING = 16
_CONSTANTS_ALIGNMENT = 16
_PARTIAL_HINT = "--partial shows what can be read"


@dataclass
class Program:
    """A program's container and tasks. Its weights stay in the file."""

    container: Container
    chip: Chip
    chip_basis: str
    stream: Stream
    tasks: TaskSet
    notices: list[str]
    path: Path

    def constant_ranges(self) -> list[tuple[int, int]]:
        """Where its weights and other constants lie in the file, as offsets and sizes."""
        container = self.container
        if container.format == "hwx":
            return [(section.offset, section.size) for section in container.constant_sections]
        if self.tasks.faults:
            return []
        is_dump = container.format == "stream"
        task_bytes = len(self.tasks.data) if is_dump else container.stream_size
        start = container.stream_offset + task_bytes + -task_bytes % _CONSTANTS_ALIGNMENT
        size = container.stream_size - start if is_dump else container.weight_bytes or 0
        # What follows the last of a packed stream's tasks has framed as padding.
        return [(start, size)] if size > 0 and not (is_dump and self.tasks.framing.announces(self.tasks.data)) else []

    def constants(self) -> bytes:
        """Its weights and other constants, read from the file now. Tasks' weight offsets count from their start."""
        try:
            with open(self.path, "rb") as file:
                return b"".join(read_at(file, *place, "the block of constants") for place in self.constant_ranges())
        except InputError as error:
            raise InputError(error.cause, self.path, error.place) from None


def split_stream(path: str | os.PathLike[str]) -> tuple[Path, str | None]:
    """`model.hwx#1` as a file and one of its streams, unless a file has that very name."""
    file, mark, stream = os.fspath(path).rpartition("#")
    return (Path(file), stream) if mark and os.path.isfile(file) and not os.path.lexists(path) else (Path(path), None)


def is_same_file(source: str | os.PathLike[str], output: str | os.PathLike[str]) -> bool:
    """Whether writing `output` would replace an input, which may be named with one of its streams."""
    file = split_stream(source)[0]
    return file.exists() and os.path.exists(output) and file.samefile(output)


def read_program(
    path: str | os.PathLike[str],
    db: Database,
    chip: str | Chip | None = None,
    partial: bool = False,
) -> Program:
    """Read an `.hwx`, an `.anec`, a bare stream or a memory dump. With `partial`, damage becomes a notice."""
    given = db.chip(chip)
    location, wanted = split_stream(path)
    try:
        with open(location, "rb") as file:
            return _read(file, location, wanted, db, given, partial)
    except InputError as error:
        raise InputError(error.cause, path, error.place) from None
    except DatabaseError as error:
        raise InputError(str(error), path) from None


def _read(file: BinaryIO, path: Path, wanted: str | None, db: Database, chip: Chip, partial: bool) -> Program:
    suffix = path.suffix.lower()
    head, end = file.read(64), file.seek(0, 2)
    if not head:
        raise fault_at(0, "the file is empty")
    if is_hwx(head) or (suffix == ".hwx" and not is_anec(head)):
        container = read_hwx(file, list(db.chips.generations.values()), wanted)
    elif wanted is not None:
        raise InputError(f"only an .hwx has task streams to choose from, so #{wanted} means nothing here")
    elif is_anec(head) or suffix in (".ane", ".anec"):
        container = read_anec(file)
    else:
        container = Container("stream", 0, end)
    if container.format != "stream" and container.stream_size > MAX_STREAM_BYTES:
        cause = f"its task stream has {container.stream_size:,} bytes; the limit is {MAX_STREAM_BYTES:,}"
        raise fault_at(container.stream_offset, cause)
    start, stop = container.stream_offset, container.stream_offset + min(container.stream_size, MAX_STREAM_BYTES)
    faults = container.faults
    if stop > end and not faults:
        faults.append(fault_at(end, f"cut short: the file ends here, but its tasks need bytes up to {stop:#x}"))
    if container.format == "stream":
        # Mapped, so that the weights behind the tasks of a dump are never read.
        data = cast(bytes, mmap.mmap(file.fileno(), stop, access=mmap.ACCESS_READ))
    else:
        file.seek(min(start, end))
        data = file.read(stop - start)
    stream = Stream(data, container.first_size, container.task_count)
    generation, basis = _generation(db, chip, container, stream)
    chip = chip if chip.generation else db.chip(generation.name)
    tasks = TaskSet(framing_of(generation), [stream])
    faults += [_in_file(fault, start) for fault in tasks.faults.values()]
    has_more = container.format == "hwx" and not faults and data[len(tasks.data) :].strip(b"\0")
    if has_more and (found := len(TaskSet(tasks.framing, [Stream(data, container.first_size)]))) > len(tasks):
        faults.append(fault_at(start + len(tasks.data), f"it has {found} tasks, but {len(tasks)} were announced"))
    if faults and not (partial and len(tasks)):
        raise InputError(faults[0].cause + (f" ({_PARTIAL_HINT})" if len(tasks) else ""), place=faults[0].place)
    notices = [f"read in part, up to task {len(tasks) - 1}: {fault}" for fault in faults]
    if len(container.streams) > 1 and wanted is None:
        notices.append(
            f"it has {len(container.streams)} task streams ({list_streams(container.streams)}), and only "
            f"#{container.chosen} is read; choose another as in {path.name}#{int(not container.chosen)}"
        )
    whole = Stream(tasks.data, int(tasks.sizes[0]), len(tasks))
    return Program(
        container, chip, basis, whole, tasks, [*notices, *_doubts(db, chip, container, tasks)], path.absolute()
    )


def _doubts(db: Database, chip: Chip, container: Container, tasks: TaskSet) -> Iterator[str]:
    """Signs of damage or of another generation, where the format can't tell for sure."""
    closing, first = tasks.framing.closing_record, tasks.blank_task(0)
    measured = closing is not None and container.first_size is None
    if measured and closing not in tasks.framing.addresses(first.records[-1].word):
        yield f"the first task ends at a zero word, at {first.size:#x}, without the usual record for {closing:#x}"
    is_whole_file = container.format == "stream" and tasks.framing.announces(tasks.data)
    if is_whole_file and not tasks.faults and 0 < container.stream_size - len(tasks.data) < _LONGEST_PADDING:
        yield f"it may be cut short: from offset {len(tasks.data):#x} it has only the padding that precedes a task"
    ends = tasks.offsets[:-1] + tasks.sizes[:-1]
    gaps = np.flatnonzero(tasks.offsets[1:] - ends >= _LONGEST_PADDING).tolist() if tasks.framing.opening else []
    for task in gaps:
        if tasks.framing.announces(tasks.data[tasks.offsets[task + 1] - _LONGEST_PADDING : tasks.offsets[task + 1]]):
            yield f"another stream seems to start at task {task + 1}, and nothing names it; totals add the two up"
            break
    if strays := stray_addresses(db, chip, tasks):
        yield (
            f"{len(strays)} of the registers written, such as {strays[0]:#x}, lie in no known block of "
            f"{chip.generation.name if chip.generation else chip}; it may be of another generation"
        )


def _in_file(fault: FramingError, start: int) -> InputError:
    origin = f" (counting from the stream's start, at {start:#x})" if start else ""
    return fault_at(start + fault.offset, fault.cause + origin)


def _generation(db: Database, chip: Chip, container: Container, stream: Stream) -> tuple[Generation, str]:
    if container.subtype is not None and (stated := _stated_generation(db, chip, container.subtype)):
        return stated, "from the container"
    if chip.generation is not None:
        return chip.generation, "as given"
    framed = [generation for generation in db.chips.generations.values() if generation.framing]
    fitting = [generation for generation in framed if _fits(db, generation, stream)]
    # Generations with the same blocks differ only in header length, and most streams frame with either.
    fitting = [g for g in framed if any(_same_blocks(db, g, fits) for fits in fitting)]
    if len(fitting) == 1:
        return fitting[0], "the only generation that its tasks fit"
    if fitting:
        names = ", ".join(generation.name for generation in fitting)
        raise InputError(f"nothing in the file says its generation, and it could be {names}; give one with --chip")
    raise container.faults[0] if container.faults else _why_none_fits(framed, container, stream)


def _stated_generation(db: Database, chip: Chip, subtype: int) -> Generation | None:
    known = {generation.subtype: generation for generation in db.chips.generations.values() if generation.subtype}
    stated = known.get(subtype)
    if stated is None and chip.generation is None:
        listed = ", ".join(f"{number} ({generation.name})" for number, generation in known.items())
        raise fault_at(8, f"unknown CPU subtype {subtype}; the database has {listed}. --chip reads it as one of those")
    if stated is not None and chip.generation not in (None, stated):
        raise fault_at(8, f"its CPU subtype {subtype} is {stated.name}, but --chip says {chip}")
    if stated is not None and stated.framing is None:
        raise fault_at(8, f"its CPU subtype {subtype} is {stated.name}, whose task framing is not known")
    return stated


def _why_none_fits(framed: list[Generation], container: Container, stream: Stream) -> InputError:
    """The fault that comes latest, if the file shows its framing; otherwise the first fault of each framing."""
    faults = {known: TaskSet(framing_of(known), [stream]).faults.get(0) for known in framed}
    shown = [known for known in framed if framing_of(known).announces(stream.data)]
    if not shown and container.format == "anec":
        shown = [known for known in framed if known.framing == "linked"]
    found = [fault for known in shown if (fault := faults[known])]
    if found and len(found) == len(shown):
        return _in_file(max(found, key=lambda fault: fault.offset), container.stream_offset)
    if shown:
        return fault_at(container.stream_offset, "its tasks fit the blocks of no generation; give one with --chip")
    firsts = {known.framing: known for known in reversed(framed)}
    tried = "".join(f" As {known.name} tasks: {faults[known]}." for known in reversed(firsts.values()) if faults[known])
    cause = f"no known format: not a capture, a log, an .hwx (wrong magic), an .anec or a task stream.{tried}"
    return fault_at(container.stream_offset, cause)


def _same_blocks(db: Database, first: Generation, second: Generation) -> bool:
    spans, others = (db.layout(TASK, generation.name).spans for generation in (first, second))
    shared = spans.keys() & others.keys()
    return first.framing == second.framing and all(spans[block].addr == others[block].addr for block in shared)


def _fits(db: Database, generation: Generation, stream: Stream) -> bool:
    """Whether the first tasks, up to any damage, write only to this generation's blocks."""
    framing = framing_of(generation)
    frames = []
    with suppress(FramingError):
        for frame in islice(framing.frames(*stream), _TASKS_TO_DETECT_BY):
            frames.append(frame)  # one by one, to keep those before a fault
    if not frames:
        return False
    tasks = TaskSet(framing, [Stream(stream.data, frames[0].size, len(frames))])
    layout = db.layout(TASK, generation.name)
    blocks = {layout.block_at(addr) for addr in tasks.addresses(TASK)}
    # Zeros and small numbers read as writes to the first block on any generation, so they prove nothing.
    return None not in blocks and len(blocks) > 1


def stray_addresses(db: Database, chip: Chip, tasks: TaskSet) -> list[int]:
    """The registers that tasks write outside every block of a chip."""
    layout = db.layout(TASK, chip)
    return [addr for addr in tasks.addresses(TASK) if layout.block_at(addr) is None] if layout.spans else []
