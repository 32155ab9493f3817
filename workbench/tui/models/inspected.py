"""Tasks and events in one form for the inspector: words, and the entries that name their bits."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from decoders.messages.message import Message
from decoders.messages.message_set import MessageSet
from decoders.mmio.address_map import Target
from decoders.words import BitRange, Word, WordField, bit_runs
from register_db import Placed
from register_db.model.queues import IndexData
from workbench.api.run import Run
from workbench.core.message_columns import messages_in
from workbench.render.events import describe_event
from workbench.render.messages import describe_message

__all__ = ["Entry", "Inspected", "Margin", "access_word", "inspect_event", "inspect_message", "word_entries"]

_BYTES_SHOWN = 16_384
_ZERO_WORDS_SHOWN = 16
"""In a message of more words than this, those that are zero and have no name are left out."""


class Margin(NamedTuple):
    """What stands beside a word: its offset in the task or the message, and a note such as `overwritten`."""

    offset: int = 0
    note: str = ""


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
    """Its position among the words; None if it has no bits here."""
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
    words: Sequence[Word] = ()
    margins: Sequence[Margin] = ()
    entries: Sequence[Entry] = ()
    evidence: tuple[str, int] | None = None
    """Which `task` or `event` it is."""
    text: str = ""
    """The whole of a line that its list may have had to cut."""


def access_word(target: Target, value: int, width: int | None) -> Word:
    """The value of a read or write, widened if it is more than its width can hold."""
    word = target.word(value, width)
    return word._replace(bits=min(64, max(word.bits, 64 if value >> 32 else 8, -value.bit_length() // 8 * -8)))


def word_entries(block: str, word: Word, number: int, note: str = "") -> list[Entry]:
    """A word's fields and its runs of unknown bits, lowest first."""
    found = []
    for field, (placed, value) in zip(word.fields, word.values, strict=True):
        text = placed.format(value) + (f" ({note})" if note else "")
        where, is_zero = f"{placed.addr:#x}[{placed.place.bits}]", not word.value & field.mask
        found.append(Entry(block, placed.name, text, placed.place.status, where, number, field.mask, placed, is_zero))
    is_whole = word.space and not word.named and not (block and word.unknown)
    for lsb, width in [(0, word.bits)] if is_whole else bit_runs(word.unknown):
        bits = BitRange(word.space, word.addr, lsb, width)
        raw = bits.raw(word.value)
        found.append(Entry(block, str(bits), f"{raw:#x}", "unknown", "", number, bits.mask, None, not raw))
    return sorted(found, key=lambda entry: entry.mask & -entry.mask)


def _data_words(message: Message | None, data: bytes) -> list[Word]:
    """Some bytes as words, with the fields of the message that they are, if any."""
    if message and message.kind.declared and isinstance(message.kind.declared.transport, IndexData):
        return [word._replace(fields=message.fields) for word in message.words()]
    fields: dict[int, list[Placed]] = {}
    for placed, _ in message.values if message else ():
        fields.setdefault(placed.addr, []).append(placed)
    words, offset = [], 0
    while offset < min(len(data), _BYTES_SHOWN):
        size = 8 if any(placed.place.mask >> 32 for placed in fields.get(offset, ())) else 4
        inside = [WordField(placed, 8 * at) for at in range(size) for placed in fields.get(offset + at, ())]
        space = message.kind.space_at(offset) if message else ""
        value, named = int.from_bytes(data[offset : offset + size], "little"), 0
        for field in inside:
            named |= field.mask
        words.append(Word(value, space, offset, 8 * min(size, len(data) - offset), inside, named))
        offset += size
    return words


def inspect_event(run: Run, event: dict[str, Any], target: Target | None) -> Inspected:
    """The fields of an access or a command, then what else the capture holds about the event."""
    if target is None:
        held = messages_in(run, event)
        words = _data_words(held[0] if len(held) == 1 else None, run.capture.data_of(event) or b"")
    else:
        words = [] if event["value"] is None else [access_word(target, event["value"], event["width"])]
    entries = [
        entry
        for number, word in enumerate(words)
        for entry in word_entries("" if target else word.space, word, number)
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
    margins = [Margin(0 if target else word.addr) for word in words]
    return Inspected(f"Event {event['seq']}", words, margins, entries, ("event", event["seq"]), text)


def inspect_message(messages: MessageSet, row: int) -> Inspected:
    """The fields and unnamed bits of a message, then where it went and what became of it."""
    message, seq = messages.message(row), int(messages.seq[row])
    words = _data_words(message, message.data)
    margins = [Margin(word.addr, "not written" * bool(message.missing >> 8 * word.addr & 1)) for word in words]
    entries = [
        entry
        for number, word in enumerate(words)
        for entry in word_entries(word.space, word, number)
        if entry.placed or not entry.is_zero or (len(words) <= _ZERO_WORDS_SHOWN and not margins[number].note)
    ]
    for name in ("device", "queue", "direction", "size", "ring", "index", "link", "reply", "done", "failed"):
        if (fact := messages.column(name, slice(row, row + 1))[0].as_py()) is not None:
            entries.append(Entry("message", name, str(fact)))
    text = " ".join(str(describe_message(messages, row)).split())
    return Inspected(f"Message {seq}", words, margins, entries, ("event", seq), text)
