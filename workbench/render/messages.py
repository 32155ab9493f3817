"""A message in words, and as plain data."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from decoders.messages.message import Message
from decoders.messages.message_set import MessageSet
from decoders.words import short_name
from register_db import Placed, Value
from register_db.model.queues import FROM_DEVICE, TO_DEVICE
from workbench.core.text import printable
from workbench.render.json_lines import json_value

__all__ = ["MessageText", "describe_message", "format_fields", "message_data", "message_detail", "message_text"]

_ARROWS = {TO_DEVICE: ">", FROM_DEVICE: "<", None: " "}
_WORDS_SHOWN = 16


class MessageText(NamedTuple):
    """The parts of a message's line. All are safe to print."""

    seq: int
    arrow: str
    """`>` to the device, and `<` from it."""
    device: str
    queue: str
    name: str
    detail: str

    def __str__(self) -> str:
        return f"{self.arrow} {self.device:<12} {self.queue:<12} {self.name}  {self.detail}".rstrip()


def format_fields(fields: Iterable[tuple[Placed, Value]], indexed: bool = True) -> str:
    """Such as `queue=4 priority=2`."""
    names = ((short_name(placed), placed.format(value)) for placed, value in fields)
    return " ".join(
        f"{name if indexed else name.partition('[')[0] + '?' * name.endswith(']?')}={text}" for name, text in names
    )


def _words(message: Message) -> str:
    """Its bytes as 32-bit words, with `??` for a byte that no access gave."""
    shown, missing = message.data[: 4 * _WORDS_SHOWN], message.missing
    digits = ["??" if missing >> 8 * at & 1 else f"{byte:02x}" for at, byte in enumerate(shown)]
    words = ("".join(reversed(digits[at : at + 4])) for at in range(0, len(digits), 4))
    return f"[{' '.join(words)}{' ...' * (len(message.data) > len(shown))}]"


def message_detail(message: Message, nonzero: bool = False, words: bool = True) -> str:
    """Its fields, then its words if they have bits without a name. An array's zero elements are left out."""
    selectors = {part.selector.name for part in message.kind.parts if part.selector}
    name = message.kind.name
    fields = format_fields(
        (placed, value)
        for placed, value in message.values
        if (value or not (nonzero or placed.index))
        and not (placed.name in selectors and (value == name or name == f"{placed.raw(placed.encode(value)):#x}"))
    )
    has_more = words and (message.missing or not message.fields or next(message.unknown_ranges(), None))
    return "  ".join(filter(None, (fields, _words(message) if has_more and message.data else "")))


def message_text(message: Message) -> str:
    """Such as `set_value  offset=24 length=1`."""
    return printable(f"{message.kind.name}  {message_detail(message)}".rstrip())


def describe_message(messages: MessageSet, row: int, nonzero: bool = False) -> MessageText:
    """One message with its outcome, and the way to its request or reply."""
    message = messages.message(row)
    kind, details = message.kind, [message_detail(message, nonzero)]
    if messages.failed[0][row]:
        details.append("(failed)")
    if messages.link[row] >= 0:
        details.append(f"<- #{messages.link[row]}")
    if messages.reply[row] >= 0:
        details.append(f"-> #{messages.seq[messages.reply[row]]}")
    texts = (kind.device or "", kind.queue or "memory", kind.name, "  ".join(filter(None, details)))
    return MessageText(int(messages.seq[row]), _ARROWS[kind.direction], *map(printable, texts))


def message_data(messages: MessageSet, row: int) -> dict[str, Any]:
    """One message for JSON."""
    message, reply = messages.message(row), int(messages.reply[row])
    numbers = {
        "link": messages.link[row],
        "reply": messages.seq[reply] if reply >= 0 else -1,
        "done": messages.done[row],
    }
    return {
        "seq": int(messages.seq[row]),
        **dict(zip(("device", "queue", "direction", "name"), message.kind.key, strict=True)),
        "data": message.data.hex(),
        **{name: int(number) if number >= 0 else None for name, number in numbers.items()},
        "failed": bool(messages.failed[0][row]) if messages.failed[1][row] else None,
        "events": messages.events_of(row).tolist(),
        "fields": {placed.name: json_value(value) for placed, value in message.values}
        | {name: payload.hex() for name, payload in message.payloads.items()},
    }
