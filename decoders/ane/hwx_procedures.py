"""The task streams of an `.hwx`, and the buffers in their slots.

A thread command describes one procedure. Its layout on H13 is checked on real files; the later one rests on the
commands that mil-hwx-compiler publishes. H19 has symbols instead, as 751K's study reports.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from construct import Array, Default, FocusedSeq, Int32ul, Int64ul, Padding, Struct

from decoders.ane.container import Buffer, Section, StreamPlace, fault_at, parse_at, text_of
from decoders.ane.hwx_symbols import Symbols

__all__ = ["LINKED_THREAD", "PACKED_THREAD", "SLOTS", "Procedure", "buffers_of", "read_procedure", "stream_places"]

SLOTS = 32
_COMMAND_HEAD = 8
_STREAM_SYMBOL = "text_section_start_for_"
_KINDS = {("__FVMLIB", "__const"): "input", ("__FVMLIB", "__data"): "output", ("__TEXT", "__text"): "tasks"}

LINKED_THREAD = Struct(
    "flavour" / Default(Int32ul, 1),
    Padding(4),
    "slots" / Default(Array(SLOTS, Int64ul), [0] * SLOTS),
    Padding(0x800 - 8 * SLOTS),
    "start" / Default(Int64ul, 0),
    "first_last_word" / Int32ul,
    "count" / Int32ul,
)
PACKED_THREAD = Struct(
    "flavour" / Default(Int32ul, 4),
    Padding(4),
    "slots" / Array(SLOTS, FocusedSeq("addr", "addr" / Int64ul, Padding(8))),
    Padding(0x800 - 16 * SLOTS),
    "start" / Int64ul,
    Padding(12),
    "words" / Int32ul,
    Padding(8),
    "count" / Int32ul,
)
# By flavour: the layout, and where in the command the count and the offset of the procedure's name are.
_THREADS: dict[int, tuple[Any, int, int]] = {1: (LINKED_THREAD, 0x81C, 0x83C), 4: (PACKED_THREAD, 0x830, 0x848)}


class Procedure(NamedTuple):
    """What a thread command says."""

    name: str
    start: int
    first_size: int | None
    task_count: int
    slots: Sequence[int]
    offset: int
    """Where the command is in the file."""


def read_procedure(body: bytes, offset: int, linked: bool) -> Procedure | None:
    """Read a thread command. Those of other flavours describe tensors."""
    flavour = int.from_bytes(body[:4], "little")
    if flavour != (1 if linked else 4):
        return None
    definition, count_at, name_at = _THREADS[flavour]
    thread = parse_at(definition, body, offset, "the thread command")
    if not thread["count"]:
        raise fault_at(offset + count_at, "the program announces 0 tasks")
    name_offset = int.from_bytes(body[name_at - _COMMAND_HEAD :][:4], "little")
    name = text_of(body[name_offset - _COMMAND_HEAD :][:256]) if name_offset > name_at else ""
    first_size = 4 * thread.first_last_word + 4 if linked else None
    return Procedure(name, thread.start, first_size, thread["count"], thread.slots, offset)


def stream_places(text: Section, procedures: Sequence[Procedure], symbols: Symbols) -> list[StreamPlace]:
    """Cut the section of tasks into its streams. Each runs to the start of the next."""
    marked = {
        at: name.removeprefix(_STREAM_SYMBOL) for at, name in symbols.addresses if name.startswith(_STREAM_SYMBOL)
    }
    # A lone procedure has the whole section, whatever address it gives.
    is_lone = len(procedures) == 1 and len(marked) < 2
    described = {text.addr if is_lone else procedure.start: procedure for procedure in reversed(procedures)}
    starts = sorted({*marked, *described}) or [text.addr]
    places = []
    for start, stop in zip(starts, [*starts[1:], text.addr + text.size], strict=True):
        procedure = described.get(start)
        name = marked.get(start) or (procedure.name if procedure else "")
        if not text.addr <= start <= stop <= text.addr + text.size:
            cause = f"its streams start at {starts[0]:#x} to {starts[-1]:#x}, not all inside __TEXT,__text"
            raise fault_at(procedure.offset if procedure else text.offset, cause)
        known = (procedure.first_size, procedure.task_count, procedure.offset) if procedure else (None, None, None)
        places.append(StreamPlace(name, text.offset + start - text.addr, stop - start, *known))
    return places


def buffers_of(procedure: Procedure, sections: Mapping[Section, int], symbols: Symbols) -> dict[int, Buffer]:
    """What is in each slot. `sections` gives the address at which each one's segment ends."""
    names, tensors = dict(symbols.addresses), {tensor.name: tensor for tensor in symbols.tensors}
    buffers = {}
    for slot, addr in enumerate(procedure.slots):
        # An empty section can share its address with the next.
        holding = [section for section in sections if addr and section.addr <= addr < section.addr + section.size]
        if section := next(iter(holding or [each for each in sections if addr and each.addr == addr]), None):
            kind = _KINDS.get((section.segment, section.name), "constants" if section.offset else "scratch")
            end = section.addr + section.size if section.offset else sections[section]
            buffers[slot] = Buffer(kind, end - addr, tensors.get(names.get(addr, "")))
    return buffers
