"""The `.ane` or `.anec` container, which the Linux driver loads.

Rests on `struct anec` in eiln/ane's libane, and on files written by the eiln/anecc converter.
"""

from collections.abc import Sequence
from typing import Any, BinaryIO

from construct import Array, Int32ul, Int64ul, Struct

from decoders.ane.container import Buffer, Container, Tensor, fault_at, read_at
from decoders.ane.task_set import Stream

__all__ = ["FIRST_TENSOR_SLOT", "SCRATCH_SLOT", "build_anec", "is_anec", "padded", "read_anec", "with_payload"]

_BUFFERS = 32
SCRATCH_SLOT, FIRST_TENSOR_SLOT = 3, 4
_PAYLOAD_OFFSETS = (0x1000, 0x800)  # the converter's, then the library's
_TILE = 0x4000

_SIZES = Struct(
    "size" / Int64ul,
    "first_size" / Int32ul,
    "task_count" / Int32ul,
    "task_bytes" / Int64ul,
    "weight_bytes" / Int64ul,
    "inputs" / Int32ul,
    "outputs" / Int32ul,
)
HEADER = Struct(*_SIZES.subcons, "tiles" / Array(_BUFFERS, Int32ul), "shapes" / Array(_BUFFERS, Array(6, Int64ul)))


def is_anec(head: bytes) -> bool:
    """Whether a file's first numbers agree with each other as this header's do. The format has no magic."""
    if len(head) < _SIZES.sizeof():
        return False
    sizes = _SIZES.parse(head)
    return bool(
        0 < sizes.first_size <= sizes.task_bytes <= sizes.size < 1 << 40
        and sizes.weight_bytes < sizes.size
        and 0 < sizes.inputs + sizes.outputs <= _BUFFERS
    )


def read_anec(file: BinaryIO) -> Container:
    """Read the header. Its size field tells where the payload starts."""
    header = HEADER.parse(read_at(file, 0, HEADER.sizeof(), "the .anec header"))
    if not header.task_count:
        raise fault_at(12, "the program announces 0 tasks")
    if header.task_bytes > header.size:
        raise fault_at(16, f"its {header.task_bytes:#x} bytes of tasks are more than its payload of {header.size:#x}")
    end = file.seek(0, 2)
    found = Container("anec", end - header.size, header.task_bytes, None, header.first_size, header.task_count)
    found.weight_bytes, found.tensors = header.weight_bytes, _tensors(header)
    found.buffers = _buffers(header, found.tensors)
    first, second = _PAYLOAD_OFFSETS
    # Between the two offsets the converter's files have only zeros, so a cut of just that many bytes still shows.
    file.seek(second)
    is_blank = not any(file.read(first - second))
    if found.stream_offset != (first if is_blank else second):
        found.stream_offset = first if is_blank else second
        expected = found.stream_offset + header.size
        problem = "cut short" if end < expected else "too long"
        found.faults.append(
            fault_at(
                min(end, expected), f"{problem}: the header announces {expected:#x} bytes, and the file has {end:#x}"
            )
        )
    return found


def _tensors(header: Any) -> list[Tensor]:
    names = [f"output{n}" for n in range(min(header.outputs, _BUFFERS))]
    names += [f"input{n}" for n in range(min(header.inputs, _BUFFERS))]
    return [
        Tensor(name, (n, c, h, w), (c * plane, plane, row, 2))
        for name, (n, c, h, w, plane, row) in zip(names, header.shapes[FIRST_TENSOR_SLOT:], strict=False)
    ]


def _buffers(header: Any, tensors: Sequence[Tensor]) -> dict[int, Buffer]:
    buffers = {0: Buffer("tasks", header.task_bytes), 1: Buffer("constants", header.weight_bytes)}
    buffers |= {slot: Buffer("scratch", _TILE * header.tiles[slot]) for slot in (2, SCRATCH_SLOT) if header.tiles[slot]}
    for slot, tensor in enumerate(tensors, FIRST_TENSOR_SLOT):
        if header.tiles[slot]:
            buffers[slot] = Buffer(tensor.name.rstrip("0123456789"), _TILE * header.tiles[slot], tensor)
    return buffers


def padded(tasks: bytes) -> bytes:
    """Tasks, up to where the driver and a memory dump have the constants."""
    return tasks + bytes(-len(tasks) % 16)


def with_payload(head: bytes, stream: Stream, weights: bytes) -> bytes:
    """An `.anec` of a header with its padding, in which only the sizes change, and these tasks and weights."""
    header, payload = HEADER.parse(head), padded(stream.data) + weights
    header.update({"size": len(payload), "first_size": stream.first_size, "task_count": stream.task_count})
    header.update({"task_bytes": len(stream.data), "weight_bytes": len(weights)})
    header.tiles[0] = -(-len(payload) // _TILE)
    built: bytes = HEADER.build(header)
    return built + head[len(built) :] + payload


def build_anec(
    stream: Stream,
    inputs: Sequence[Tensor],
    outputs: Sequence[Tensor],
    weights: bytes = b"",
    payload_offset: int = 0x1000,
    scratch_bytes: int = 0,
) -> bytes:
    """An `.anec` of a stream with linked framing."""
    header = HEADER.parse(bytes(HEADER.sizeof()))
    header.update({"inputs": len(inputs), "outputs": len(outputs)})
    header.tiles[SCRATCH_SLOT] = -(-scratch_bytes // _TILE)
    for slot, tensor in enumerate([*outputs, *inputs], FIRST_TENSOR_SLOT):
        header.tiles[slot] = -(-tensor.shape[0] * tensor.strides[0] // _TILE)
        header.shapes[slot] = [*tensor.shape, *tensor.strides[1:3]]
    return with_payload(HEADER.build(header).ljust(payload_offset, b"\0"), stream, weights)
