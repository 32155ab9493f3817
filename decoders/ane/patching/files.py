"""A program's file with other tasks or constants in it, or converted for the Linux driver."""

from captures.errors import InputError
from decoders.ane.anec import FIRST_TENSOR_SLOT, SCRATCH_SLOT, build_anec, padded, with_payload
from decoders.ane.container import Buffer
from decoders.ane.patching.hwx import resize_tasks
from decoders.ane.patching.streams import EditedStream
from decoders.ane.programs import Program
from decoders.ane.task_set import Stream

__all__ = ["driver_file", "driver_slots", "same_kind_of_file"]

_DRIVER_TENSORS = 28


def same_kind_of_file(program: Program, stream: EditedStream, constants: bytes | None) -> bytes:
    """The program's own file, in which only the tasks, what records their size, and any new constants differ."""
    container, old = program.container, program.tasks.data
    data, start = bytearray(program.path.read_bytes()), container.stream_offset
    if data[start : start + len(old)] != old:
        raise InputError("it has changed since it was read")
    used = 0
    for offset, size in program.constant_ranges() if constants else ():
        data[offset : offset + size] = (constants or b"")[used : (used := used + size)]
    if not stream.is_resized:
        data[start : start + len(old)] = stream.data
        return bytes(data)
    if container.format == "stream":
        behind = data[len(padded(old)) :]
        return padded(stream.data) + behind if behind else stream.data
    if len(container.streams) > 1:
        raise InputError("its tasks would change size, and the file's other task streams can't move")
    if any(data[start + len(old) : start + container.stream_size]):
        raise InputError("its tasks would change size, and more than padding follows them")
    if container.format == "anec":
        return with_payload(bytes(data[:start]), _whole(stream), constants or program.constants())
    resize_tasks(data, start, stream, container.streams[0].command, program.tasks.framing.closing_record is not None)
    return bytes(data)


def _whole(stream: EditedStream) -> Stream:
    return Stream(stream.data, stream.frames[0].size, len(stream.frames))


def _by_kind(program: Program, kind: str) -> dict[int, Buffer]:
    return {slot: buffer for slot, buffer in sorted(program.container.buffers.items()) if buffer.kind == kind}


def driver_slots(program: Program) -> dict[int, int]:
    """The slot that the Linux driver gives each of a program's own: scratch is 3, then come outputs, then inputs."""
    refusal = "it can't be converted for the Linux driver"
    if program.tasks.framing.closing_record is None:
        raise InputError(f"{refusal}, which runs H13's tasks and not those of {program.chip}")
    scratch, outputs, inputs = (_by_kind(program, kind) for kind in ("scratch", "output", "input"))
    if not inputs or not outputs:
        raise InputError(f"{refusal}: the file doesn't say which slots hold its inputs and outputs")
    if len(scratch) > 1 or len(program.constant_ranges()) > 1:
        raise InputError(f"{refusal}, which has one scratch buffer and one block of constants")
    if len(inputs) + len(outputs) > _DRIVER_TENSORS:
        raise InputError(f"{refusal}, which takes at most {_DRIVER_TENSORS} tensors")
    for slot, buffer in (outputs | inputs).items():
        if buffer.tensor is None or buffer.tensor.axes != "nchw" or buffer.tensor.type != "float16":
            raise InputError(f"{refusal}, which takes NCHW tensors of float16: slot {slot} is not known to hold one")
    tensors = {slot: number for number, slot in enumerate([*outputs, *inputs], FIRST_TENSOR_SLOT)}
    return dict.fromkeys(scratch, SCRATCH_SLOT) | tensors


def driver_file(program: Program, stream: EditedStream, constants: bytes | None) -> bytes:
    """An `.ane` of tasks that use `driver_slots`."""
    inputs, outputs = ([b.tensor for b in _by_kind(program, kind).values() if b.tensor] for kind in ("input", "output"))
    scratch = sum(buffer.size for buffer in _by_kind(program, "scratch").values())
    return build_anec(_whole(stream), inputs, outputs, constants or program.constants(), scratch_bytes=scratch)
