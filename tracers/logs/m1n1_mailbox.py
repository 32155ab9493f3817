"""Making one event, of the lines that m1n1's ASC tracer prints for a message."""

import struct
from typing import NamedTuple

from tracers.logs.rows import Rows

__all__ = ["Mailboxes"]

# `ASCTracer.ENDPOINTS`. The log announces the numbers of the others.
_SYSTEM_ENDPOINTS = {"management": 0, "syslog": 2}


class _Raw(NamedTuple):
    """A `SEND:` or `RECV:` line, which a second line about the same message may follow."""

    rows: Rows
    row: int
    direction: str
    word0: int


class Mailboxes:
    """Remembers, across chunks, each device's endpoints and its last raw message."""

    def __init__(self) -> None:
        self._endpoints: dict[tuple[str, str], int] = {}
        self._raw: dict[str, _Raw] = {}

    def waits_in(self, rows: Rows) -> bool:
        """Whether a later line may still add to one of these rows."""
        return any(raw.rows is rows for raw in self._raw.values())

    def refine(self, rows: Rows) -> None:
        """Fill `data`, and strike out the lines that repeat a message."""
        kind = rows.text("kind")
        if "queue" not in kind.words and "announced" not in rows.numbers:
            return
        wanted = kind.among("queue") | rows.number("announced").valid
        columns = ("device", "announced", "endpoint_name", "endpoint", "name", "value", "word1", "attrs", "note")
        for row, device, announced, name, endpoint, direction, word0, word1, attrs, note in rows.each(wanted, *columns):
            if announced is not None:
                self._endpoints[device, name] = announced
                continue
            raw = self._raw.pop(device, None)
            if word1 is not None:
                self._raw[device] = _Raw(rows, row, direction, word0)
            elif raw is not None and (raw.direction, raw.word0) == (direction, word0):
                kind.codes[row] = -1
                for column, text in (("attrs", attrs), ("note", note)):
                    if text is not None:
                        raw.rows.text(column).put(raw.row, text)
                continue
            else:
                endpoint = self._endpoints.get((device, name), _SYSTEM_ENDPOINTS.get(name, endpoint))
            # Of the second word, most lines give only the endpoint, which is its first byte.
            rest = struct.pack("<Q", word1) if word1 is not None else b"" if endpoint is None else bytes([endpoint])
            rows.data[row] = struct.pack("<Q", word0) + rest
