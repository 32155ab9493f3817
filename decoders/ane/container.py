"""What a program's container says, and reading pieces of one with the bounds checked."""

from dataclasses import dataclass, field
from typing import Any, BinaryIO, NamedTuple

from construct import ConstructError

from captures.errors import InputError

__all__ = [
    "MAX_STREAM_BYTES",
    "Buffer",
    "Container",
    "Section",
    "StreamPlace",
    "Tensor",
    "fault_at",
    "parse_at",
    "read_at",
    "text_of",
]

MAX_STREAM_BYTES = 1 << 30


class Tensor(NamedTuple):
    """An input, output or inner buffer. Strides are in bytes, and `axes` has a letter for each, such as `nchw`."""

    name: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    axes: str = "nchw"
    type: str | None = "float16"


class Section(NamedTuple):
    """A named range of the file or of the device's memory."""

    segment: str
    name: str
    addr: int
    size: int
    offset: int


class Buffer(NamedTuple):
    """What a slot holds: `tasks`, `constants`, `scratch`, `input` or `output`, and how many bytes are mapped for it."""

    kind: str
    size: int
    tensor: Tensor | None = None


class StreamPlace(NamedTuple):
    """One of a container's task streams. `command` is the offset of the thread command that describes it."""

    name: str
    offset: int
    size: int
    first_size: int | None = None
    task_count: int | None = None
    command: int | None = None


@dataclass
class Container:
    """Where a file's task stream lies, and what else the file tells."""

    format: str
    stream_offset: int = 0
    stream_size: int = 0
    subtype: int | None = None
    first_size: int | None = None
    task_count: int | None = None
    compiler: str | None = None
    compiler_flags: list[str] = field(default_factory=list)
    weight_bytes: int | None = None
    sections: list[Section] = field(default_factory=list)
    constant_sections: list[Section] = field(default_factory=list)
    """The sections of weights and other constants. The one that tasks read weights from is first."""
    tensors: list[Tensor] = field(default_factory=list)
    buffers: dict[int, Buffer] = field(default_factory=dict)
    """By slot; empty where the container doesn't say."""
    streams: list[StreamPlace] = field(default_factory=list)
    """All the streams of an `.hwx`. The other attributes describe number `chosen`."""
    chosen: int = 0
    is_signed: bool = False
    faults: list[InputError] = field(default_factory=list)
    """Damage that leaves the stream findable."""


def fault_at(offset: int, cause: str) -> InputError:
    """An error at a byte offset of the file being read."""
    return InputError(cause, place=f"offset {offset:#x}")


def text_of(raw: bytes) -> str:
    """A string that ends at its first zero byte."""
    return raw.partition(b"\0")[0].decode(errors="replace")


def read_at(file: BinaryIO, offset: int, size: int, what: str) -> bytes:
    """Exactly these bytes of a file."""
    end = file.seek(0, 2)
    if offset + size > end:
        raise fault_at(offset, f"cut short: {what} needs bytes up to {offset + size:#x}, but the file ends at {end:#x}")
    file.seek(offset)
    return file.read(size)


def parse_at(definition: Any, data: bytes, offset: int, what: str) -> Any:
    """Parse bytes that were read at an offset."""
    try:
        return definition.parse(data)
    except (ConstructError, UnicodeError):
        raise fault_at(offset, f"{what} doesn't fit its {len(data)} bytes") from None
