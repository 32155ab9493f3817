"""Parsed lines as NumPy columns."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from captures.arrays import Mask, Numbers, coded_text, to_arrow, to_bytes, to_text
from captures.schema import SCHEMA, TEXT, batch_from_columns

__all__ = ["NumberColumn", "Rows", "TextColumn"]

_FEW_WORDS = 16
# By width in bytes. A row with no width has 0 there.
_WIDTH_MASKS = np.array([(1 << 8 * (width or 8)) - 1 for width in range(9)], np.uint64)


@dataclass
class NumberColumn:
    """A column of unsigned 64-bit values, null where `valid` is false. Negative numbers are in two's complement."""

    values: Numbers
    valid: Mask

    def put(self, where: Any, values: Any) -> None:
        """Set some rows."""
        self.values[where] = values
        self.valid[where] = True


@dataclass
class TextColumn:
    """A column of text: each row's position among `words`, or -1 for null."""

    codes: Numbers
    words: dict[str, int] = field(default_factory=dict)

    @classmethod
    def of(cls, texts: Sequence[str | None]) -> TextColumn:
        """Encode a list."""
        words: dict[str, int] = {}
        codes = [-1 if text is None else words.setdefault(text, len(words)) for text in texts]
        return cls(np.array(codes, np.int32), words)

    def code(self, word: str) -> int:
        """The code of a word, which is added if new."""
        return self.words.setdefault(word, len(self.words))

    def put(self, where: Any, word: str) -> None:
        """Set some rows."""
        self.codes[where] = self.code(word)

    def take(self, rows: Numbers) -> TextColumn:
        """Some rows, in any order."""
        return TextColumn(self.codes.take(rows), self.words)

    def among(self, *words: str) -> Mask:
        """Which rows hold one of these words."""
        found = np.zeros(len(self.codes), bool)
        for word in words:
            if word in self.words:
                found |= self.codes == self.words[word]
        return found


@dataclass
class Rows:
    """A row for each line of a chunk that means something. Columns that a capture lacks are the reader's own."""

    line: Numbers
    numbers: dict[str, NumberColumn] = field(default_factory=dict)
    texts: dict[str, TextColumn] = field(default_factory=dict)
    data: dict[int, bytes] = field(default_factory=dict)
    """The bytes of the rows that have any."""

    @classmethod
    def of(cls, lines: Sequence[int], columns: Mapping[str, Sequence[Any]]) -> Rows:
        """Make rows from lists of numbers or of text, with None for null."""
        rows = cls(np.array(lines, np.int64))
        for name, values in columns.items():
            first = next((value for value in values if value is not None), None)
            if isinstance(first, str):
                rows.texts[name] = TextColumn.of(values)
            elif first is not None:
                numbers = np.array([(value or 0) % 2**64 for value in values], np.uint64)
                rows.numbers[name] = NumberColumn(numbers, np.array([value is not None for value in values]))
        return rows

    @classmethod
    def merged(cls, parts: Sequence[Rows]) -> Rows:
        """Rows without bytes, as one in the order of their lines."""
        rows = cls(np.concatenate([part.line for part in parts]))
        start = 0
        for part in parts:
            own = slice(start, start := start + len(part))
            for name, numbers in part.numbers.items():
                rows.number(name).values[own], rows.number(name).valid[own] = numbers.values, numbers.valid
            for name, texts in part.texts.items():
                rows.text(name).codes[own] = np.array([*map(rows.text(name).code, texts.words), -1])[texts.codes]
        return rows.take(np.argsort(rows.line, kind="stable"))

    def take(self, at: Numbers) -> Rows:
        """Some rows, without their bytes."""
        numbers = {name: NumberColumn(each.values.take(at), each.valid.take(at)) for name, each in self.numbers.items()}
        return Rows(self.line.take(at), numbers, {name: texts.take(at) for name, texts in self.texts.items()})

    def __len__(self) -> int:
        return len(self.line)

    def number(self, name: str) -> NumberColumn:
        """A column of numbers, which starts as all null."""
        if name not in self.numbers:
            self.numbers[name] = NumberColumn(np.zeros(len(self), np.uint64), np.zeros(len(self), bool))
        return self.numbers[name]

    def text(self, name: str) -> TextColumn:
        """A column of text, which starts as all null."""
        if name not in self.texts:
            self.texts[name] = TextColumn(np.full(len(self), -1, np.int32))
        return self.texts[name]

    def trim_values(self) -> None:
        """Drop the bits of each access's value that lie beyond its width."""
        value, width = self.numbers.get("value"), self.numbers.get("width")
        if value and width:
            value.values &= _WIDTH_MASKS.take(width.values.view(np.int64), mode="clip")

    def each(self, where: Mask, *names: str) -> Iterator[tuple[Any, ...]]:
        """For the rows of a mask: the row's index, then its values in these columns."""
        at = np.flatnonzero(where)
        columns: list[list[Any]] = [at.tolist()]
        for name in names if len(at) else ():
            if name == "line":
                columns.append(self.line[at].tolist())
            elif name in self.texts:
                words = [*self.texts[name].words, None]
                columns.append([words[code] for code in self.texts[name].codes[at].tolist()])
            elif name in self.numbers:
                pairs = zip(self.numbers[name].values[at].tolist(), self.numbers[name].valid[at].tolist(), strict=True)
                columns.append([value if valid else None for value, valid in pairs])
            else:
                columns.append([None] * len(at))
        return zip(*columns, strict=True)

    def to_batch(self, keep: Mask) -> pa.RecordBatch:
        """The rows of a mask, in a capture's schema."""
        at = slice(None) if keep.all() else keep
        columns = {"line": to_arrow(self.line[at])}
        self.text("kind")
        for column in SCHEMA:
            if numbers := self.numbers.get(column.name):
                signed = "i" if pa.types.is_signed_integer(column.type) else "u"
                values = numbers.values[at]
                size = column.type.byte_width
                values = values.view(f"{signed}8").astype(f"{signed}{size}", copy=False)
                columns[column.name] = to_arrow(values, None if numbers.valid.all() else numbers.valid[at])
            elif texts := self.texts.get(column.name):
                columns[column.name] = _arrow_texts(texts.codes[at], list(texts.words), column.type)
        if self.data:
            columns["data"] = to_bytes([self.data.get(row) for row in np.flatnonzero(keep).tolist()])
        return batch_from_columns(columns)


def _arrow_texts(codes: Numbers, words: list[str], kind: pa.DataType) -> pa.Array:
    # Words that no row uses would show in the file's statistics and among pandas' categories.
    if len(words) <= _FEW_WORDS:
        used = [bool((codes == code).any()) for code in range(len(words))]
    else:
        used = np.bincount(codes + 1, minlength=len(words) + 1)[1:].tolist()
    if not any(used):
        return pa.nulls(len(codes), kind)
    if all(used) and codes.min() >= 0:
        coded = pa.DictionaryArray.from_arrays(to_arrow(codes), to_text(words), safe=False)
    else:
        coded = coded_text(codes, [word if wanted else None for word, wanted in zip(words, used, strict=True)])
    return coded if kind == TEXT else coded.dictionary.take(coded.indices)
