"""Tasks and events in one form for the inspector: raw words, and the entries that name their bits."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from decoders.ane.task_fields import task_words
from decoders.messages.commands import describe_command
from decoders.mmio.address_map import Target
from decoders.words import bit_runs, unknown_name
from register_db import Placed
from register_db.model.definitions import HEADER, TASK
from workbench.api.run import Run
from workbench.render.events import describe_event

__all__ = ["BitRange", "Entry", "Inspected", "RawWord", "access_word", "inspect_event", "inspect_task", "task_word"]

_BYTES_SHOWN = 16_384


class BitRange(NamedTuple):
    """A run of bits in the word at an address."""

    space: str
    addr: int
    lsb: int
    width: int

    def __str__(self) -> str:
        return unknown_name(*self)

    @property
    def mask(self) -> int:
        """Its bits in the word."""
        return (1 << self.width) - 1 << self.lsb


class RawWord(NamedTuple):
    """A word with the mask of each of its fields. One without a `space` is framing or plain data, and has no names."""

    value: int
    space: str = ""
    addr: int = 0
    bits: int = 32
    fields: Sequence[tuple[Placed, int]] = ()
    named: int = 0
    offset: int = 0
    note: str = ""

    @property
    def unknown(self) -> int:
        """The bits that are set and have no name."""
        return self.value & ~self.named if self.space else 0


class Entry(NamedTuple):
    """A field, a run of unknown bits, or a fact about an event."""

    block: str
    """Empty for entries that stand above all blocks."""
    name: str
    value: str
    status: str = ""
    """A field's status, or `unknown`."""
    where: str = ""
    word: int | None = None
    """Its position among the raw words; None if it has no bits here."""
    mask: int = 0
    placed: Placed | None = None
    is_zero: bool = False

    @property
    def is_absent(self) -> bool:
        """Whether it is a field whose register isn't written."""
        return self.placed is not None and self.word is None


class Inspected(NamedTuple):
    """What the inspector shows."""

    title: str = ""
    words: Sequence[RawWord] = ()
    entries: Sequence[Entry] = ()
    evidence: tuple[str, int] | None = None
    """Which `task` or `event` it is."""
    text: str = ""
    """The whole of a line that its list may have had to cut."""


def _shifted(number: int, shift: int) -> int:
    return number << shift if shift >= 0 else number >> -shift


def task_word(run: Run, space: str, addr: int, value: int) -> RawWord:
    """A word of a descriptor."""
    layout = run.db.layout(space, run.chip)
    fields = [(placed, placed.place.mask) for placed in layout.fields_at(addr)]
    return RawWord(value, space, addr, 32, fields, layout.named_mask(addr))


def access_word(target: Target, value: int, width: int | None) -> RawWord:
    """The value of a read or write."""
    fields = [(placed, _shifted(placed.place.mask, shift)) for placed, shift in target.fields(width)]
    bits = min(64, max(8 * (width or 4), 64 if value >> 32 else 8, -value.bit_length() // 8 * -8))
    space = "" if target.offset is None else target.space
    return RawWord(value, space, target.offset or 0, bits, fields, target.named_mask(width))


def _entries(block: str, word: RawWord, number: int) -> Iterator[Entry]:
    found = []
    for placed, mask in word.fields:
        raw = (word.value & mask) >> (mask & -mask).bit_length() - 1
        value = placed.format(placed.decode(raw << placed.place.lsb))
        value += f" ({word.note})" if word.note else ""
        where = f"{placed.addr:#x}[{placed.place.bits}]"
        found.append(Entry(block, placed.name, value, placed.place.status, where, number, mask, placed, not raw))
    is_whole = word.space and not word.named and not (block and word.unknown)
    unnamed = [(0, word.bits)] if is_whole else list(bit_runs(word.unknown))
    for spot in (BitRange(word.space, word.addr, *bits) for bits in unnamed):
        raw = (word.value & spot.mask) >> spot.lsb
        where = str(spot).rpartition("+")[2]
        name = f"unknown {where}" if block else f"unknown [{where.partition('[')[2]}"
        found.append(Entry(block, name, f"{raw:#x}", "unknown", where, number, spot.mask, None, not raw))
    yield from sorted(found, key=lambda entry: entry.mask & -entry.mask)


def inspect_task(run: Run, number: int) -> Inspected:
    """Every word of a task, and every field that its chip has, written or not."""
    task = run.task_set.task(number)
    written = task_words(run.task_set.framing, task)
    last = {(word.space, word.addr): word for word in written}
    words: list[RawWord] = []
    position: dict[tuple[str, int], int] = {}
    record = None
    for word in written:
        if word.record is not None and word.record != record:
            record = word.record
            words.append(RawWord(task.records[record].word, offset=word.offset - 4, note="record"))
        notes = [] if word.slot is None else [f"slot {word.slot}"]
        notes += [] if last[word.space, word.addr] is word else ["overwritten"]
        position[word.space, word.addr] = len(words)
        words.append(
            task_word(run, word.space, word.addr, word.value)._replace(offset=word.offset, note=", ".join(notes))
        )
    entries: list[Entry] = []
    for space in (TASK, HEADER):
        layout = run.db.layout(space, run.chip)
        for addr in sorted({placed.addr for placed in layout.fields.values()} | {a for s, a in last if s == space}):
            block = layout.block_at(addr) or space
            if (at := position.get((space, addr))) is not None:
                entries += _entries(block, words[at], at)
                continue
            for placed in layout.fields_at(addr):
                where = f"{addr:#x}[{placed.place.bits}]"
                entries.append(Entry(block, placed.name, "absent", placed.place.status, where, None, 0, placed, True))
    return Inspected(f"Task {number}", words, entries, ("task", number))


def _data_words(run: Run, event: dict[str, Any]) -> list[RawWord]:
    data = run.capture.data_of(event) or b""
    fields: dict[int, list[Placed]] = {}
    for placed, _ in describe_command(run.db, run.chip, data)[1] if data and event["kind"] == "queue" else ():
        fields.setdefault(placed.addr, []).append(placed)
    words, offset, space = [], 0, ""
    while offset < min(len(data), _BYTES_SHOWN):
        size = 8 if any(placed.place.mask >> 32 for placed in fields.get(offset, ())) else 4
        inside = [(p, p.place.mask << 8 * at) for at in range(size) for p in fields.get(offset + at, ())]
        space = inside[-1][0].field.space if inside else space
        value = int.from_bytes(data[offset : offset + size], "little")
        words.append(RawWord(value, space, offset, 8 * size, inside, sum(mask for _, mask in inside), offset))
        offset += size
    return words


def inspect_event(run: Run, event: dict[str, Any], target: Target | None) -> Inspected:
    """The fields of an access or a command, then what else the capture holds about the event."""
    if target is None:
        words = _data_words(run, event)
    else:
        words = [] if event["value"] is None else [access_word(target, event["value"], event["width"])]
    entries = [
        entry
        for number, word in enumerate(words)
        for entry in _entries("" if target else word.space, word, number)
        if target or entry.placed or not entry.is_zero
    ]
    if target and target.register and words and all(entry.placed != target.register for entry in entries):
        register = target.register
        value, status = f"{words[0].value:#x}", register.place.status
        entries.insert(0, Entry("", register.name, value, status, "", 0, 0, register))
    text = " ".join(str(describe_event(run, event, target)).split())
    facts = {**event, "device": target.device, "offset": target.offset} if target else dict(event)
    for name, fact in facts.items():
        if fact is not None and name not in ("seq", "data", "flags"):
            is_hex = name in ("pc", "addr", "offset") or (name == "value" and target)
            entries.append(Entry("event", name, f"{fact:#x}" if is_hex else str(fact)))
    return Inspected(f"Event {event['seq']}", words, entries, ("event", event["seq"]), text)
