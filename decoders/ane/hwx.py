"""The `.hwx` container: a 64-bit Mach-O.

Rests on Apple's mach-o/loader.h and nlist.h, and on docs/reference/neural-engine.md.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, BinaryIO

from construct import Array, Bytes, Default, Int32ul, Int64ul, Padding, Rebuild, Struct, len_, this

from captures.errors import InputError
from decoders.ane.container import Buffer, Container, Section, StreamPlace, Tensor, fault_at, parse_at, read_at, text_of
from decoders.ane.hwx_procedures import (
    LINKED_THREAD,
    PACKED_THREAD,
    SLOTS,
    Procedure,
    buffers_of,
    read_procedure,
    stream_places,
)
from decoders.ane.hwx_symbols import SYMBOL, Symbols, build_symbols, parse_symbols
from decoders.ane.task_set import Stream
from register_db.model.chips import Generation

__all__ = [
    "COMMAND",
    "CPU_TYPE",
    "HEADER",
    "LC_SEGMENT_64",
    "LC_SYMTAB",
    "LINKED_THREAD",
    "MAGIC",
    "PACKED_THREAD",
    "SECTION",
    "SEGMENT",
    "SYMBOL_TABLE",
    "build_hwx",
    "is_hwx",
    "list_streams",
    "read_hwx",
]

MAGIC = 0xBEEFFACE
CPU_TYPE = 0x80
LC_SYMTAB, _LC_THREAD, _LC_IDENT, LC_SEGMENT_64, _LC_CODE_SIGNATURE = 0x2, 0x4, 0x8, 0x19, 0x1D
_MAX_TABLE_BYTES = 64 << 20
_PAGE = 0x4000
_BUFFER_SECTIONS = {"input": ("__FVMLIB", "__const"), "output": ("__FVMLIB", "__data"), "scratch": ("__DATA", "__bss")}

HEADER = Struct(
    "magic" / Int32ul,
    "cpu_type" / Int32ul,
    "subtype" / Int32ul,
    "file_type" / Default(Int32ul, 2),
    "command_count" / Int32ul,
    "command_bytes" / Int32ul,
    "flags" / Default(Int32ul, 0),
    Padding(4),
)
COMMAND = Struct("id" / Int32ul, "size" / Int32ul)
SECTION = Struct(
    "name" / Bytes(16), "segment" / Bytes(16), "addr" / Int64ul, "size" / Int64ul, "offset" / Int32ul, Padding(28)
)
SEGMENT = Struct(
    "name" / Bytes(16),
    "addr" / Int64ul,
    "size" / Int64ul,
    "offset" / Int64ul,
    "file_size" / Int64ul,
    Padding(8),
    "section_count" / Rebuild(Int32ul, len_(this.sections)),
    Padding(4),
    "sections" / Array(this.section_count, SECTION),
)
SYMBOL_TABLE = Struct("offset" / Int32ul, "count" / Int32ul, "strings_offset" / Int32ul, "strings_size" / Int32ul)


def is_hwx(head: bytes) -> bool:
    """Whether a file starts as an `.hwx` does, even if one of its first two words is wrong."""
    magic, cpu_type, subtype, file_type = (int.from_bytes(head[at : at + 4], "little") for at in (0, 4, 8, 12))
    return magic == MAGIC or (cpu_type == CPU_TYPE and 0 < subtype < 64 and file_type == 2)


def read_hwx(file: BinaryIO, generations: Sequence[Generation], stream: str | None = None) -> Container:
    """Read the header, the load commands and the symbols, and no section's content. `stream` picks one of several."""
    header = HEADER.parse(read_at(file, 0, HEADER.sizeof(), "the Mach-O header"))
    if header.magic != MAGIC:
        raise fault_at(0, f"wrong magic: expected {MAGIC:#x}, found {header.magic:#010x}")
    if header.cpu_type != CPU_TYPE:
        raise fault_at(4, f"wrong CPU type: expected {CPU_TYPE:#x}, found {header.cpu_type:#x}")
    linked = any(known.subtype == header.subtype and known.framing == "linked" for known in generations)
    found = Container("hwx", subtype=header.subtype)
    end = file.seek(0, 2)
    procedures: list[Procedure] = []
    segment_ends: dict[Section, int] = {}
    symbols = Symbols([], [])
    for offset, kind, body in _commands(file, header):
        if kind == LC_SEGMENT_64:
            segment = parse_at(SEGMENT, body, offset, "the segment command")
            sections = [
                Section(text_of(s.segment), text_of(s.name), s.addr, s.size, s.offset) for s in segment.sections
            ]
            found.sections += sections
            segment_ends |= dict.fromkeys(sections, segment.addr + segment.size)
            if segment.file_size and segment.offset + segment.file_size > end:
                cause = f"segment {text_of(segment.name)} needs bytes up to {segment.offset + segment.file_size:#x}"
                found.faults.append(fault_at(end, f"cut short: the file ends here, but {cause}"))
        elif kind == _LC_THREAD and (procedure := read_procedure(body, offset, linked)):
            procedures.append(procedure)
        elif kind == _LC_CODE_SIGNATURE:
            found.is_signed = True
        elif kind == _LC_IDENT:
            lines = [line.strip() for line in text_of(body).splitlines()]
            found.compiler = next((line for line in lines if "compiler" in line.lower()), None)
            found.compiler_flags = [line for line in lines if line.startswith("-")]
        elif kind == LC_SYMTAB:
            try:
                symbols = _symbols(file, parse_at(SYMBOL_TABLE, body, offset, "the symbol table command"))
            except InputError as fault:
                found.faults.append(fault)
    named = {(section.segment, section.name): section for section in found.sections}
    if (text := named.get(("__TEXT", "__text"))) is None:
        raise fault_at(HEADER.sizeof(), "no load command has the section __TEXT,__text, which holds the tasks")
    found.tensors, found.streams = symbols.tensors, stream_places(text, procedures, symbols)
    found.chosen = _choose(found.streams, stream)
    _, found.stream_offset, found.stream_size, found.first_size, found.task_count, command = found.streams[found.chosen]
    if procedure := next((each for each in procedures if each.offset == command), None):
        found.buffers = buffers_of(procedure, segment_ends, symbols)
    stored = [s for s in found.sections if s.offset and s is not text and _holds_constants(s)]
    found.constant_sections = sorted(stored, key=lambda s: (not s.segment.startswith("__KERN"), s.name != "__const"))
    found.weight_bytes = sum(section.size for section in stored)
    return found


def _holds_constants(section: Section) -> bool:
    return not section.name.startswith("__debug") and not section.segment.startswith(
        ("__DEBUG", "__DWARF", "__RUNTIME")
    )


def _choose(streams: Sequence[StreamPlace], wanted: str | None) -> int:
    """A stream by its number, its name or the end of its name. By default, the one that runs on a single engine."""
    names = [stream.name for stream in streams]
    if wanted is None:
        return next((number for number, name in enumerate(names) if "nonbonded" in name), 0)
    for fits in (
        [number for number in range(len(names)) if str(number) == wanted],
        [number for number, name in enumerate(names) if name == wanted],
        [number for number, name in enumerate(names) if name.endswith(f"_{wanted}")],
    ):
        if len(fits) == 1:
            return fits[0]
    raise InputError(f"{wanted!r} doesn't name one of its task streams: {list_streams(streams)}")


def list_streams(streams: Sequence[StreamPlace]) -> str:
    """Such as `#0 main, #1 decode`."""
    return ", ".join(f"#{number} {stream.name}".rstrip() for number, stream in enumerate(streams))


def _table(file: BinaryIO, offset: int, size: int, what: str) -> bytes:
    if size > _MAX_TABLE_BYTES:
        raise fault_at(offset, f"{what} has {size:,} bytes; the limit is {_MAX_TABLE_BYTES:,}")
    return read_at(file, offset, size, what)


def _commands(file: BinaryIO, header: Any) -> Iterator[tuple[int, int, bytes]]:
    start, head = HEADER.sizeof(), COMMAND.sizeof()
    commands = _table(file, start, header.command_bytes, "the list of load commands")
    position = 0
    for number in range(header.command_count):
        what = f"load command {number} of {header.command_count}"
        command = parse_at(COMMAND, commands[position : position + head], start + position, what)
        if not head <= command.size <= len(commands) - position:
            raise fault_at(
                start + position, f"{what} has size {command.size}, but {len(commands) - position} bytes are left"
            )
        yield start + position, command.id, commands[position + head : position + command.size]
        position += command.size


def _symbols(file: BinaryIO, table: Any) -> Symbols:
    entries = _table(file, table.offset, table["count"] * SYMBOL.sizeof(), "the symbol table")
    return parse_symbols(entries, _table(file, table.strings_offset, table.strings_size, "the string table"))


def build_hwx(
    generation: Generation,
    stream: Stream,
    tensors: Sequence[Tensor] = (),
    weights: bytes = b"",
    compiler: str = "mmio-workbench sample compiler",
    buffers: Mapping[int, Buffer] | None = None,
) -> bytes:
    """An `.hwx` with the parts that `read_hwx` reads. It lacks what a real device needs to run it.

    `buffers` gives the slots of its inputs, outputs and scratch memory.
    """
    weights_offset = _PAGE + len(stream.data) + -len(stream.data) % 64
    content = stream.data.ljust(weights_offset - _PAGE, b"\0") + weights
    places = (("__text", _PAGE, len(stream.data)), ("__const", weights_offset, len(weights)))
    sections = [
        {"name": _name(name), "segment": _name("__TEXT"), "addr": at, "size": size, "offset": at}
        for name, at, size in places
    ]
    extent = {"addr": _PAGE, "size": len(content), "offset": _PAGE, "file_size": len(content)}
    bodies = [(LC_SEGMENT_64, SEGMENT.build({"name": _name("__TEXT"), **extent, "sections": sections}))]
    names: dict[int, str] = {}
    slots, free = {0: _PAGE, 1: weights_offset}, _PAGE + len(content)
    for slot, buffer in (buffers or {}).items():
        slots[slot] = free + -free % _PAGE
        free = slots[slot] + buffer.size
        bodies.append((LC_SEGMENT_64, _buffer_segment(buffer, slots[slot])))
        names |= {slots[slot]: buffer.tensor.name} if buffer.tensor else {}
    thread = {"slots": [slots.get(slot, 0) for slot in range(SLOTS)], "start": _PAGE, "count": stream.task_count}
    if generation.framing == "linked" and stream.first_size and stream.task_count:
        thread |= {"first_last_word": stream.first_size // 4 - 1} | ({} if buffers else {"slots": [0] * SLOTS})
        bodies.append((_LC_THREAD, LINKED_THREAD.build(thread)))
    elif buffers and stream.task_count:
        bodies.append((_LC_THREAD, PACKED_THREAD.build({**thread, "words": len(stream.data) // 4})))
    bodies.append((_LC_IDENT, f"ANEC v1\n{compiler}\n\t-t {generation.name}\n\0".encode()))
    symbols, strings = build_symbols(tensors, names)
    start = _PAGE + len(content)
    table = {"offset": start, "count": len(symbols) // SYMBOL.sizeof(), "strings_offset": start + len(symbols)}
    bodies.append((LC_SYMTAB, SYMBOL_TABLE.build({**table, "strings_size": len(strings)})))
    padded = [(kind, body + bytes(-len(body) % 8)) for kind, body in bodies]
    commands = b"".join(COMMAND.build({"id": kind, "size": len(body) + 8}) + body for kind, body in padded)
    counts = {"command_count": len(bodies), "command_bytes": len(commands)}
    header: bytes = HEADER.build({"magic": MAGIC, "cpu_type": CPU_TYPE, "subtype": generation.subtype, **counts})
    return (header + commands).ljust(_PAGE, b"\0") + content + symbols + strings


def _buffer_segment(buffer: Buffer, addr: int) -> bytes:
    segment, name = _BUFFER_SECTIONS[buffer.kind]
    place = {"addr": addr, "size": buffer.size, "offset": 0}
    section = {"name": _name(name), "segment": _name(segment), **place}
    built: bytes = SEGMENT.build({"name": _name(segment), **place, "file_size": 0, "sections": [section]})
    return built


def _name(name: str) -> bytes:
    return name.encode().ljust(16, b"\0")
