"""A message in words, and as plain data."""

from typing import Any, NamedTuple

from decoders.messages.message import Message
from decoders.messages.message_set import MessageSet
from decoders.messages.text import message_detail
from register_db.model.queues import FROM_DEVICE, TO_DEVICE
from workbench.core.text import printable
from workbench.render.json_lines import json_value

__all__ = ["MessageText", "describe_message", "message_data", "message_text"]

_ARROWS = {TO_DEVICE: ">", FROM_DEVICE: "<", None: " "}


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
