"""Comparing the bytes of messages and snapshots: field by field, and the rest in runs of differing words."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from captures.arrays import Numbers
from decoders.messages.byte_rows import ByteRows, binary_column
from decoders.messages.formats import byte_range
from decoders.messages.message import Message, MessageKind
from decoders.messages.message_set import MessageSet
from decoders.words import short_name
from register_db import Placed, Value

__all__ = ["Difference", "Payloads"]

_MOST_RUNS = 1_000
"""Of one pair of payloads. Beyond that, the runs that lie closest together are joined."""
_BYTES_SHOWN = 32
_BARE = MessageKind(None, None, None, "", (), None, "")


class Difference(NamedTuple):
    """A field, or a run of unnamed bytes, that differs."""

    name: str
    addr: int | None
    a: Value | None
    b: Value | None
    placed: Placed | None = None


class Payloads:
    """A run's messages, then the bytes of its other events, by number."""

    def __init__(self, messages: MessageSet, others: Sequence[bytes]) -> None:
        self.messages, self._others = messages, others
        sizes = np.array([len(data) for data in others], np.int64)
        joined = np.frombuffer(b"".join(others), np.uint8)
        pieces = [messages.column("data"), binary_column(joined, np.cumsum(sizes) - sizes, sizes)]
        self._rows = ByteRows(pieces, np.arange(len(messages) + len(others)))
        self.sizes, self._starts, self._kept = self._rows.sizes, self._rows.starts, self._rows.flat.copy()
        # Bytes that no access gave read as zero, and the set's own hash tells them apart.
        self.whole: Numbers = self._rows.digests(self._kept)
        self._absent = np.append(messages.digests() - self.whole[: len(messages)], np.zeros(len(others), np.uint64))
        self.whole += self._absent
        """A hash of each with nothing set aside."""

    def digests(self) -> Numbers:
        """A hash of each, without the bits that have been cleared."""
        return np.asarray(self._rows.digests(self._kept) + self._absent)

    def words(self, rows: Numbers, addr: int) -> Numbers:
        """What is left of four bytes of each of some payloads."""
        at_each_byte = np.ndarray((len(self._kept) - 3,), "<u4", self._kept, strides=(1,))
        return np.asarray(at_each_byte[self._starts[rows] + addr])

    def clear(self, rows: Numbers, addr: int | Numbers, mask: int) -> None:
        """Leave some bits of some payloads out of the comparison."""
        for byte in range(-(-mask.bit_length() // 8)):
            if bits := mask >> 8 * byte & 0xFF:
                self._kept[self._starts[rows] + addr + byte] &= 0xFF ^ bits

    def fields(self, chosen: Callable[[Placed], bool]) -> list[Placed]:
        """Some of the fields that the messages have."""
        return [
            placed for part in self.messages.parts.values() for placed in part.layout.fields.values() if chosen(placed)
        ]

    def clear_field(self, placed: Placed) -> None:
        """Leave a field out of the comparison."""
        rows = self.messages.field_words(placed)[0]
        inner = np.flatnonzero(self.sizes[rows] < byte_range(placed)[1])
        origins = np.zeros(len(rows), np.int64)
        origins[inner] = [self.messages.message(row).origin for row in rows[inner].tolist()]
        self.clear(rows, placed.addr - origins, placed.place.mask)

    def message(self, row: int) -> Message:
        """One of them, with its fields if it has any."""
        count = len(self.messages)
        return self.messages.message(row) if row < count else Message(_BARE, self._others[row - count])

    def text(self, row: int) -> str:
        """One of them in a line: its fields, and its first unnamed words that are not zero."""
        message = self.message(row)
        parts = [f"{short_name(placed)}={placed.format(value)}" for placed, value in message.values[:_BYTES_SHOWN]]
        words = self._unnamed(row, message, message.named, len(message.data))
        found = np.flatnonzero(words)
        parts += [f"+{4 * word:#x}={words[word]:#x}" for word in found[:8].tolist()] + ["..."] * (len(found) > 8)
        return " ".join(parts) or f"{len(message.data):,} zero bytes"

    def _unnamed(self, row: int, message: Message, named: int, size: int) -> Numbers:
        words = np.zeros(-(-size // 4), "<u4")
        words.view(np.uint8)[:size] = self._kept[self._starts[row] :][:size]
        mask = np.frombuffer(named.to_bytes(-(-named.bit_length() // 32) * 4, "little"), "<u4")[: len(words)]
        words[: len(mask)] &= ~mask
        return words

    def against(self, row: int, other: "Payloads", its_row: int) -> Iterator[Difference]:
        """Every field that differs, and the unnamed bytes that do and have not been cleared."""
        first, second = self.message(row), other.message(its_row)
        if len(first.data) != len(second.data):
            yield Difference("length", None, len(first.data), len(second.data))
        if (first.missing ^ second.missing) & ~first.named & ~second.named:
            yield Difference("bytes not written", None, first.missing.bit_count() // 8, second.missing.bit_count() // 8)
        in_a, in_b = ({placed.name: (placed, value) for placed, value in each.values} for each in (first, second))
        for name in in_a | in_b:
            (placed_a, a), (placed_b, b) = in_a.get(name, (None, None)), in_b.get(name, (None, None))
            if repr(a) != repr(b) and (placed := placed_a or placed_b):
                yield Difference(name, placed.addr, a, b, placed)
        size = min(len(first.data), len(second.data))
        left, right = self._unnamed(row, first, first.named, size), other._unnamed(its_row, second, second.named, size)
        for start, stop in _runs(np.flatnonzero(left != right)):
            if stop - start == 1:
                yield Difference(f"bytes+{4 * start:#x}", 4 * start, int(left[start]), int(right[start]))
            else:
                end = min(size, 4 * stop)
                a, b = (_hex(each.data, 4 * start, end) for each in (first, second))
                yield Difference(f"bytes+{4 * start:#x}..{end - 1:#x}", 4 * start, a, b)


def _hex(data: bytes, start: int, stop: int) -> str:
    return data[start : min(stop, start + _BYTES_SHOWN)].hex(" ", -4) + " ..." * (stop - start > _BYTES_SHOWN)


def _runs(words: Numbers) -> Iterator[tuple[int, int]]:
    gaps = np.diff(words)
    cuts = np.flatnonzero(gaps > 1)
    if len(cuts) >= _MOST_RUNS:
        cuts = np.sort(cuts[np.argsort(-gaps[cuts], kind="stable")[: _MOST_RUNS - 1]])
    if len(words):
        yield from zip(words[np.append(0, cuts + 1)].tolist(), (words[np.append(cuts, -1)] + 1).tolist(), strict=True)
