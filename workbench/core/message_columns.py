"""The columns of the messages table."""

import warnings
from collections.abc import Iterable, Iterator
from typing import Any
from weakref import WeakKeyDictionary

import pyarrow as pa

from captures.arrays import coded_text, to_numpy
from captures.schema import TEXT
from decoders.messages.formats import message_format
from decoders.messages.message import Message, read_message
from decoders.messages.message_set import MessageSet
from decoders.messages.routing import Router
from register_db import Database, Placed
from workbench.core.event_columns import event_times
from workbench.core.loading import Notice
from workbench.core.run import RunData

__all__ = [
    "MESSAGE_COLUMNS",
    "MESSAGE_TYPES",
    "held_fields",
    "hex_text",
    "message_column",
    "messages_in",
    "messages_of",
    "payload_names",
    "selector_name",
]

MESSAGE_COLUMNS = ("seq", "device", "queue", "direction", "name", "data", "link")
"""The columns that come before the fields, unless others are asked for."""

MESSAGE_TYPES: dict[str, pa.DataType] = {
    "seq": pa.int64(),
    **dict.fromkeys(("device", "queue", "direction", "name"), TEXT),
    "data": pa.large_binary(),
    **dict.fromkeys(("link", "reply", "done", "time_ns", "first_seq", "size", "ring", "index"), pa.int64()),
    "failed": pa.bool_(),
}
_routers: WeakKeyDictionary[RunData, Router] = WeakKeyDictionary()
_told: WeakKeyDictionary[RunData, set[str]] = WeakKeyDictionary()


def messages_of(run: RunData) -> MessageSet:
    """A run's messages. Their notices come as `Notice` warnings when they are first read."""
    for notice in run.message_set.notices:
        if notice not in _told.setdefault(run, set()):
            _told[run].add(notice)
            warnings.warn(f"{run.name}: {notice}", Notice, stacklevel=2)
    return run.message_set


def _router(run: RunData) -> Router:
    return _routers.get(run) or _routers.setdefault(run, Router(run.locate.address_map, run.info))


def messages_in(run: RunData, event: dict[str, Any]) -> list[Message]:
    """The messages that one event holds in its bytes, without reading the rest of the run."""
    is_possible = event["kind"] == "queue" or event["name"] in run.db.structures
    held = _router(run).messages_in(event, data) if is_possible and (data := run.capture.data_of(event)) else ()
    return [read_message(run.db, run.chip, each.route, each.data) for each in held]


def selector_name(run: RunData, event: dict[str, Any]) -> str | None:
    """What the `value` of a queue event is called, where the message's bytes were not kept."""
    queue = _router(run).queue_of(event)
    choosing = message_format(run.db, run.chip, queue.name).choosing if queue else []
    return choosing[0].name_for(event["value"]) if choosing else None


def payload_names(databases: Iterable[Database]) -> dict[str, str]:
    """The columns that hold a counted payload, each with its structure."""
    return {f"{name}.payload": name for db in databases for name, known in db.structures.items() if known.payload}


def held_fields(messages: MessageSet) -> Iterator[Placed | str]:
    """The fields that some message holds, and the names of their payloads, structure by structure."""
    for part in messages.parts.values():
        rows = messages.rows_of(part.name)
        few = rows[:: max(1, len(rows) // 64)]
        for placed in part.layout.fields.values():
            if any(len(messages.field_words(placed, some)[0]) for some in (few, rows)):
                yield placed
        if part.length:
            yield part.payload_name


def message_column(run: RunData, name: str, rows: slice = slice(None)) -> pa.Array:
    """A column, a field or a payload of some of a run's messages."""
    messages = run.message_set
    if name == "time_ns":
        return event_times(run.capture, messages.seq[rows])
    if name.endswith(".payload") and (space := payload_names([run.db]).get(name)):
        return messages.payload_column(space, rows)
    return messages.column(name, rows)


def hex_text(column: pa.Array) -> pa.Array:
    """Bytes as hexadecimal text, which is how filters see them."""
    distinct = column.dictionary_encode()
    codes, valid = to_numpy(distinct.indices)
    return coded_text(codes - ~valid, [data.hex() for data in distinct.dictionary.to_pylist()])
