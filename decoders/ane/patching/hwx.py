"""Making room in an `.hwx` for tasks that have changed size. Offsets are those of Apple's mach-o/loader.h."""

import struct
from collections.abc import Iterator

from captures.errors import InputError
from decoders.ane.hwx import COMMAND, HEADER, LC_SEGMENT_64, LC_SYMTAB, SECTION, SEGMENT, SYMBOL_TABLE
from decoders.ane.hwx_symbols import SYMBOL
from decoders.ane.patching.streams import EditedStream

__all__ = ["resize_tasks"]

_FIRST_SECTION = 72
_SECTION = struct.Struct("<32xQQIIII")  # address, size, offset, log2 of the alignment, relocations' offset and count
_SLOT_ADDRESSES = range(0x10, 0x810, 8)
_FIRST_TASK_SIZE, _STREAM_WORDS = 0x818, 0x824
_SYMBOL_SECTION, _SYMBOL_VALUE = 5, 8


def _commands(data: bytearray, kind: int) -> Iterator[int]:
    offset = HEADER.sizeof()
    for _ in range(HEADER.parse(data).command_count):
        command = COMMAND.parse(data[offset : offset + COMMAND.sizeof()])
        if command.id == kind:
            yield offset
        offset += command.size


def _add(data: bytearray, layout: str, offset: int, amount: int) -> None:
    struct.pack_into(layout, data, offset, struct.unpack_from(layout, data, offset)[0] + amount)


def resize_tasks(data: bytearray, start: int, stream: EditedStream, thread: int | None, is_linked: bool) -> None:
    """Put a stream in the section that starts at `start`, moving the sections behind it within their segment."""
    entries: list[tuple[int, int]] = []  # each section's entry, and where its segment's bytes end
    for command in _commands(data, LC_SEGMENT_64):
        segment = SEGMENT.parse(data[command + COMMAND.sizeof() :])
        first = command + _FIRST_SECTION
        end = segment.offset + min(segment.file_size, segment.size)
        entries += [(first + SECTION.sizeof() * n, end) for n in range(segment.section_count)]
    sections = {entry: _SECTION.unpack_from(data, entry) for entry, _ in entries}
    text, end = next(pair for pair in entries if sections[pair[0]][2] == start)
    behind = [entry for entry, section in sections.items() if entry != text and start < section[2] < end]
    low = min((sections[entry][2] for entry in behind), default=end)
    high = max((sections[entry][2] + sections[entry][1] for entry in behind), default=low)
    shift = max(0, start + len(stream.data) - low)
    shift += -shift % max((1 << min(sections[entry][3], 32) for entry in behind), default=1)
    if high + shift > end or any(data[high : high + shift]):
        way_out = "; an output that ends in .ane has no such limit" * is_linked
        raise InputError(
            f"its segment __TEXT lacks room for {shift} more bytes, and other segments can't move{way_out}"
        )

    data[start : high + shift] = stream.data.ljust(low + shift - start, b"\0") + data[low:high]
    struct.pack_into("<Q", data, text + 40, len(stream.data))
    *_, relocations, count = sections[text]
    for at in range(relocations, relocations + 8 * count, 8):
        struct.pack_into("<I", data, at, stream.moved(struct.unpack_from("<I", data, at)[0]))
    for entry in behind:
        _add(data, "<Q", entry + 32, shift)
        _add(data, "<I", entry + 48, shift)
    numbers = {number for number, (entry, _) in enumerate(entries, 1) if entry in behind}
    for command in _commands(data, LC_SYMTAB):
        table = SYMBOL_TABLE.parse(data[command + COMMAND.sizeof() :])
        for at in range(table.offset, table.offset + table["count"] * SYMBOL.sizeof(), SYMBOL.sizeof()):
            if data[at + _SYMBOL_SECTION] in numbers:
                _add(data, "<Q", at + _SYMBOL_VALUE, shift)
    if thread is not None:
        at, words = (
            (_FIRST_TASK_SIZE, stream.frames[0].size // 4 - 1) if is_linked else (_STREAM_WORDS, len(stream.data) // 4)
        )
        struct.pack_into("<I", data, thread + at, words)
        for at in (thread + offset for offset in _SLOT_ADDRESSES):
            if any(struct.unpack_from("<Q", data, at)[0] == sections[entry][0] for entry in behind):
                _add(data, "<Q", at, shift)
