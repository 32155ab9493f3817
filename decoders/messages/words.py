"""Messages as columns of 32-bit words, for the searches that go word by word."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from captures.arrays import Numbers, rows_by_key
from decoders.messages.message import MessageKind
from decoders.messages.message_set import MessageSet
from decoders.words import WordField, word_layout
from register_db.model.queues import IndexData

__all__ = ["SEARCHED_BYTES", "WordColumn", "word_columns"]

SEARCHED_BYTES = 4096
"""How far into a message the searches look."""
_ROWS_AT_A_TIME = 65_536


class WordColumn(NamedTuple):
    """One word of some messages of one kind. A word that a message holds in part has zeros for the rest."""

    kind: MessageKind
    space: str
    addr: int
    size: int
    rows: Numbers
    values: Numbers
    fields: Sequence[WordField]
    named: int


def _column(messages: MessageSet, kind: MessageKind, rows: Numbers, addr: int, start: int, size: int) -> WordColumn:
    layouts = [word_layout(part.layout, addr, size) for part in kind.parts]
    fields, named = [field for found, _ in layouts for field in found], 0
    for _, mask in layouts:
        named |= mask
    return WordColumn(kind, kind.space_at(addr), addr, size, *messages.held_words(rows, start, size), fields, named)


def word_columns(messages: MessageSet) -> Iterator[list[WordColumn]]:
    """The words of each kind of message, some rows at a time. An access to an inner space is one word."""
    for same in rows_by_key(np.arange(len(messages)), messages.kind):
        kind = messages.kinds[messages.kind[same[0]]]
        for rows in np.split(same, range(_ROWS_AT_A_TIME, len(same), _ROWS_AT_A_TIME)):
            sizes = messages.size[rows]
            if kind.declared and isinstance(kind.declared.transport, IndexData):
                origins = messages.origin[rows]
                alike = (each for same in rows_by_key(rows, origins) for each in rows_by_key(same, messages.size[same]))
                places = [
                    (each, int(messages.origin[each[0]]) % (1 << 64), 0, int(messages.size[each[0]])) for each in alike
                ]
            else:
                places = [(rows, at, at, 4) for at in range(0, min(int(sizes.max()), SEARCHED_BYTES), 4)]
            if columns := [column for place in places if len((column := _column(messages, kind, *place)).rows)]:
                yield columns
