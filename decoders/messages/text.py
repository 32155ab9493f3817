"""A message's fields and bytes in a line, for listings and for a diff's rows."""

from collections.abc import Iterable

from decoders.messages.message import Message
from decoders.words import short_name
from register_db import Placed, Value

__all__ = ["format_fields", "message_detail"]

_WORDS_SHOWN = 16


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
