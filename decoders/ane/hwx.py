"""The `.hwx` container: a 64-bit Mach-O.

Rests on Apple's mach-o/loader.h and nlist.h, and on docs/neural-engine.md.
"""

import re
from collections.abc import Iterator, Sequence
from typing import Any, BinaryIO

from construct import Array, Bytes, Default, Int8ul, Int32ul, Int64ul, Padding, Rebuild, Struct, len_, this

from captures.errors import InputError
from decoders.ane.container import Container, Section, Tensor, fault_at, parse_at, read_at
from decoders.ane.task_set import Stream
from register_db.model.chips import Generation

__all__ = ["CPU_TYPE", "MAGIC", "build_hwx", "is_hwx", "read_hwx"]

MAGIC = 0xBEEFFACE
CPU_TYPE = 0x80
_SYMBOLS, _THREAD, _IDENT, _SEGMENT = 0x2, 0x4, 0x8, 0x19
_GLOBAL_SYMBOL, _TYPE_SYMBOL = 0x20, 0x80
_MAX_TABLE_BYTES = 64 << 20
_PAGE = 0x4000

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
SYMBOL = Struct("name" / Int32ul, "type" / Int8ul, Padding(11))
# The first thread command of a program with linked framing. Later generations lay it out in other ways.
LINKED_THREAD = Struct("flavour" / Default(Int32ul, 1), Padding(0x80C), "first_last_word" / Int32ul, "count" / Int32ul)

_AXIS = re.compile(r"ar\d+;0;(\d{1,18});\d+=s(\d{1,18})([a-z]):")
_TENSOR = re.compile(rf"(.*):t\d+=((?:{_AXIS.pattern})+)(\d+)")
_TYPE = re.compile(r"(\w+):t(\d+)=")


def is_hwx(head: bytes) -> bool:
    """Whether a file starts as an `.hwx` does, even if one of its first two words is wrong."""
    magic, cpu_type, subtype, file_type = (int.from_bytes(head[at : at + 4], "little") for at in (0, 4, 8, 12))
    return magic == MAGIC or (cpu_type == CPU_TYPE and 0 < subtype < 64 and file_type == 2)


def read_hwx(file: BinaryIO, generations: Sequence[Generation]) -> Container:
    """Read the header, the load commands and the symbols, and no section's content."""
    header = HEADER.parse(read_at(file, 0, HEADER.sizeof(), "the Mach-O header"))
    if header.magic != MAGIC:
        raise fault_at(0, f"wrong magic: expected {MAGIC:#x}, found {header.magic:#010x}")
    if header.cpu_type != CPU_TYPE:
        raise fault_at(4, f"wrong CPU type: expected {CPU_TYPE:#x}, found {header.cpu_type:#x}")
    linked = any(known.subtype == header.subtype and known.framing == "linked" for known in generations)
    found = Container("hwx", subtype=header.subtype)
    end = file.seek(0, 2)
    for offset, kind, body in _commands(file, header):
        if kind == _SEGMENT:
            segment = parse_at(SEGMENT, body, offset, "the segment command")
            found.sections += [
                Section(_text(s.segment), _text(s.name), s.addr, s.size, s.offset) for s in segment.sections
            ]
            if segment.file_size and segment.offset + segment.file_size > end:
                cause = f"segment {_text(segment.name)} needs bytes up to {segment.offset + segment.file_size:#x}"
                found.faults.append(fault_at(end, f"cut short: the file ends here, but {cause}"))
        elif kind == _THREAD and linked and found.task_count is None:
            thread = parse_at(LINKED_THREAD, body, offset, "the thread command")
            if not thread["count"]:
                raise fault_at(offset + 0x81C, "the program announces 0 tasks")
            found.first_size, found.task_count = 4 * thread.first_last_word + 4, thread["count"]
        elif kind == _IDENT:
            lines = [line.strip() for line in _text(body).splitlines()]
            found.compiler = next((line for line in lines if "compiler" in line.lower()), None)
            found.compiler_flags = [line for line in lines if line.startswith("-")]
        elif kind == _SYMBOLS:
            try:
                found.tensors = _tensors(file, parse_at(SYMBOL_TABLE, body, offset, "the symbol table command"))
            except InputError as fault:
                found.faults.append(fault)
    named = {(section.segment, section.name): section for section in found.sections}
    if (text := named.get(("__TEXT", "__text"))) is None:
        raise fault_at(HEADER.sizeof(), "no load command has the section __TEXT,__text, which holds the tasks")
    found.stream_offset, found.stream_size = text.offset, text.size
    stored = [s for s in found.sections if s.offset and s is not text and not _is_debugging(s)]
    found.constant_sections = sorted(stored, key=lambda s: (not s.segment.startswith("__KERN"), s.name != "__const"))
    found.weight_bytes = sum(section.size for section in stored)
    return found


def _is_debugging(section: Section) -> bool:
    return section.name.startswith("__debug") or section.segment.startswith(("__DEBUG", "__DWARF"))


def _text(raw: bytes) -> str:
    return raw.partition(b"\0")[0].decode(errors="replace")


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


def _tensors(file: BinaryIO, table: Any) -> list[Tensor]:
    symbols = _table(file, table.offset, table["count"] * SYMBOL.sizeof(), "the symbol table")
    strings = _table(file, table.strings_offset, table.strings_size, "the string table")
    types: dict[str, str] = {}
    tensors = []
    for symbol in Array(table["count"], SYMBOL).parse(symbols):
        text = _text(strings[symbol.name : symbol.name + 4096])
        if symbol.type == _TYPE_SYMBOL and (match := _TYPE.match(text)):
            types[match[2]] = match[1]
        elif match := _TENSOR.fullmatch(text):
            sizes, strides, axes = zip(*_AXIS.findall(match[2]), strict=True)
            shape, steps = tuple(map(int, sizes)), tuple(map(int, strides))
            tensors.append(Tensor(match[1], shape, steps, "".join(axes), types.get(match[6])))
    return tensors


def build_hwx(
    generation: Generation,
    stream: Stream,
    tensors: Sequence[Tensor] = (),
    weights: bytes = b"",
    compiler: str = "mmio-workbench sample compiler",
) -> bytes:
    """An `.hwx` with the parts that `read_hwx` reads. It lacks what a real device needs to run it."""
    weights_offset = _PAGE + len(stream.data) + -len(stream.data) % 64
    content = stream.data.ljust(weights_offset - _PAGE, b"\0") + weights
    places = (("__text", _PAGE, len(stream.data)), ("__const", weights_offset, len(weights)))
    sections = [
        {"name": _name(name), "segment": _name("__TEXT"), "addr": at, "size": size, "offset": at}
        for name, at, size in places
    ]
    extent = {"addr": _PAGE, "size": len(content), "offset": _PAGE, "file_size": len(content)}
    bodies = [(_SEGMENT, SEGMENT.build({"name": _name("__TEXT"), **extent, "sections": sections}))]
    if generation.framing == "linked" and stream.first_size and stream.task_count:
        thread = {"first_last_word": stream.first_size // 4 - 1, "count": stream.task_count}
        bodies.append((_THREAD, LINKED_THREAD.build(thread)))
    bodies.append((_IDENT, f"ANEC v1\n{compiler}\n\t-t {generation.name}\n\0".encode()))
    symbols, strings = _symbols(tensors)
    start = _PAGE + len(content)
    table = {"offset": start, "count": len(symbols) // SYMBOL.sizeof(), "strings_offset": start + len(symbols)}
    bodies.append((_SYMBOLS, SYMBOL_TABLE.build({**table, "strings_size": len(strings)})))
    padded = [(kind, body + bytes(-len(body) % 8)) for kind, body in bodies]
    commands = b"".join(COMMAND.build({"id": kind, "size": len(body) + 8}) + body for kind, body in padded)
    counts = {"command_count": len(bodies), "command_bytes": len(commands)}
    header: bytes = HEADER.build({"magic": MAGIC, "cpu_type": CPU_TYPE, "subtype": generation.subtype, **counts})
    return (header + commands).ljust(_PAGE, b"\0") + content + symbols + strings


def _name(name: str) -> bytes:
    return name.encode().ljust(16, b"\0")


def _symbols(tensors: Sequence[Tensor]) -> tuple[bytes, bytes]:
    types = {name: number for number, name in enumerate(dict.fromkeys(t.type or "void" for t in tensors), 1)}
    stabs = [(_TYPE_SYMBOL, f"{name}:t{number}=") for name, number in types.items()]
    for tensor in tensors:
        axes = "".join(map("ar1;0;{};0=s{}{}:".format, tensor.shape, tensor.strides, tensor.axes))
        stabs.append((_GLOBAL_SYMBOL, f"{tensor.name}:t0={axes}{types[tensor.type or 'void']}"))
    symbols, strings = b"", b"\0"
    for kind, text in stabs:
        symbols += SYMBOL.build({"name": len(strings), "type": kind})
        strings += text.encode() + b"\0"
    return symbols, strings
