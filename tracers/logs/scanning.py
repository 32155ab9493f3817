"""Parsing millions of lines with a parser that sees only a few.

A log has few different lines once their numbers are left out. So, for each chunk:

1. Every hexadecimal digit is blanked, which gives each line's *shape*. Shapes without a keyword are other lines.
2. One line of each shape is parsed, which tells where its numbers are. Blanking just those gives each line's
   *template*, which keeps what the shape lost: `ane[0]` and `ane[1]` have one shape, and two templates.
3. One line of each template is parsed. Its text holds for all the others, whose numbers NumPy reads in place.

A line is parsed by itself if its template puts the numbers elsewhere than its shape did.
"""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from captures.arrays import Numbers, to_arrow, to_numpy
from captures.events import CUT_SHORT, KINDS
from captures.schema import SCHEMA
from tracers.logs.digit_words import read_digits
from tracers.logs.fields import UNREADABLE, Digits, Fields, Ignored, Span, unreadable
from tracers.logs.rows import NumberColumn, Rows, TextColumn
from tracers.logs.source import Chunk

__all__ = ["Scanner"]

_CACHE_BYTES = 24 << 20
_BLOCK = 1 << 18
_BLANKED = bytes.maketrans(b"0123456789abcdef", bytes(16))
# From a byte to its mask. A decimal digit keeps the bit that letters have, so a letter there makes a new template.
_MASKS = {
    10: bytes(0x40 if byte in b"0123456789" else 0xFF for byte in range(256)),
    16: bytes(0x00 if byte in b"0123456789abcdef" else 0xFF for byte in range(256)),
}
_RANGES = {"cpu": range(-1, 2**15), "width": range(256), "flags": range(256), "time_ns": range(-(2**63), 2**63)}
_SAFE_DIGITS = {"cpu": 3, "width": 1, "flags": 1, "time_ns": 15}


class _Template(NamedTuple):
    """What holds for all the lines that are alike under `mask`."""

    mask: bytes
    texts: dict[str, str]
    # A column's base (0 for a constant), then where its digits end and their count, or the constant's two halves.
    numbers: dict[str, bytes]
    spans: dict[str, tuple[int, int]]
    open_ended: bool


_ABSENT = np.array([-1, 0, 0], np.int64).tobytes()


class Scanner:
    """Turns chunks into rows with a reader's `parse`. Several threads may scan at once."""

    def __init__(self, keywords: Sequence[str], parse: Callable[[str], Fields | None]) -> None:
        words = ([_escaped(word) for word in keyword.split()] for keyword in keywords)
        self._keywords = "|".join(r"\s+".join(parts) for parts in words)
        self._parse = parse
        self._masks: dict[bytes, bytes] = {}
        self._templates: dict[bytes, _Template] = {}
        self._cached_bytes = 0

    def scan(self, chunk: Chunk) -> Rows:
        """Parse a chunk."""
        if self._cached_bytes > _CACHE_BYTES:
            self._masks, self._templates, self._cached_bytes = {}, {}, 0
        data = chunk.data if chunk.data.endswith(b"\n") else chunk.data + b"\n"
        text = np.frombuffer(data, np.uint8)
        bounds, blanked = _split_and_blank(text)
        shapes = _as_lines(blanked, bounds).dictionary_encode()
        wanted = pc.indices_nonzero(pc.match_substring_regex(shapes.dictionary, self._keywords))
        if not len(wanted):
            return Rows(np.zeros(0, np.int64))
        shape_of = _indices(shapes)
        line = np.arange(len(shape_of))
        if len(wanted) < len(shapes.dictionary):
            renumbered = np.full(len(shapes.dictionary), -1)
            renumbered[to_numpy(wanted)[0]] = np.arange(len(wanted))
            shape_of = renumbered[shape_of]
            line = np.flatnonzero(shape_of >= 0)
            shape_of = shape_of[line]
            kept = _as_lines(text, bounds).take(to_arrow(line))
            bounds = np.frombuffer(kept.buffers()[1], np.int32, len(line) + 1)
            text = np.frombuffer(kept.buffers()[2], np.uint8, bounds[-1])
        templates, template_of = self._match(text, bounds, shapes.dictionary.take(wanted).to_pylist(), shape_of)
        rows = _columns(templates, template_of, text, bounds[:-1].astype(np.intp), line + chunk.first_line)
        if data is not chunk.data and line[-1] == len(shapes) - 1 and templates[template_of[-1]].open_ended:
            flags = rows.number("flags")
            flags.put(-1, flags.values[-1] | CUT_SHORT)
        return rows

    def _match(
        self, text: Numbers, bounds: Numbers, shapes: list[bytes], shape_of: Numbers
    ) -> tuple[list[_Template], Numbers]:
        """The templates of some lines, and each line's position among them."""

        def parsed(row: int) -> _Template:
            return self._template(text[bounds[row] : bounds[row + 1]].tobytes())

        masks = [self._masks.get(shape, b"") for shape in shapes]
        if not all(masks):
            for at, row in enumerate(_examples(shape_of, len(shapes))):
                if not masks[at]:
                    masks[at] = parsed(row).mask
                    # A damaged line has no numbers to blank, and must not speak for sound lines to come.
                    if masks[at].strip(b"\xff"):
                        self._masks[shapes[at]] = masks[at]
                        self._cached_bytes += 2 * len(masks[at]) + 200
        mask_bounds = np.cumsum([0, *map(len, masks)], dtype=np.int32)
        mask = _as_lines(np.frombuffer(b"".join(masks), np.uint8), mask_bounds).take(to_arrow(shape_of))
        keys = _as_lines(text & np.frombuffer(mask.buffers()[2], np.uint8, len(text)), bounds).dictionary_encode()
        template_of = _indices(keys)
        templates: list[_Template] = []
        misfits = []
        examples = _examples(template_of, len(keys.dictionary))
        for key, row, shape in zip(keys.dictionary.to_pylist(), examples, shape_of[examples].tolist(), strict=True):
            template = self._templates.get(key)
            if template is None or template.mask != masks[shape]:
                template = parsed(row)
                if template.mask == masks[shape]:
                    self._templates[key] = template
                    self._cached_bytes += 2 * len(key) + 1500
                elif masks[shape].strip(b"\xff"):
                    misfits.append(len(templates))
            templates.append(template)
        if misfits:
            for row in np.flatnonzero(np.isin(template_of, misfits)).tolist():
                template_of[row] = len(templates)
                templates.append(parsed(row))
        return templates, template_of

    def _template(self, line: bytes) -> _Template:
        text = line[:-1].decode()
        try:
            return _compile(line, text, self._parse(text) or {})
        except ValueError as error:
            return _compile(line, text, unreadable(str(error)))


def _compile(line: bytes, text: str, fields: Fields) -> _Template:
    """Work out a line's template from its fields."""
    mask = bytearray(b"\xff" * len(line))
    texts, numbers, spans = {}, {}, {}
    for name, value in fields.items():
        if isinstance(value, Digits) and value.end - value.start > _SAFE_DIGITS.get(name, 16):
            value = int(text[value.start : value.end], value.base) if value.end - value.start < 100 else 2**64
        if isinstance(value, Digits | Ignored | Span):
            start, end, base = value
            if len(text) + 1 != len(line):
                start, end = len(text[:start].encode()), len(text[:end].encode())
            mask[start:end] = line[start:end].translate(_MASKS[base])
            if isinstance(value, Digits):
                numbers[name] = np.array([base, end, end - start], np.int64).tobytes()
            elif isinstance(value, Span):
                spans[name] = start, end
        elif isinstance(value, str):
            texts[name] = value
        elif isinstance(value, int):
            if value not in _RANGES.get(name, range(2**64)):
                raise ValueError(f"its {name if name in SCHEMA.names else 'number'} is out of range")
            numbers[name] = np.array([0, value >> 32 & 0xFFFFFFFF, value & 0xFFFFFFFF], np.int64).tobytes()
    if texts.get("kind") == UNREADABLE:
        texts["text"] = text.strip()
    return _Template(bytes(mask), texts, numbers, spans, texts.get("kind") in KINDS and _is_open_ended(text, fields))


def _is_open_ended(text: str, fields: Fields) -> bool:
    """Whether the event would read differently if the line went on."""
    value, width = fields.get("value"), fields.get("width")
    if isinstance(value, Digits) and value.end == len(text):
        return not (isinstance(width, int) and value.base == 16 and value.end - value.start >= 2 * width)
    return bool(fields.get("open_ended"))


def _columns(templates: list[_Template], template_of: Numbers, text: Numbers, starts: Numbers, line: Numbers) -> Rows:
    rows = Rows(line)
    for name in set().union(*(template.texts for template in templates)):
        rows.texts[name] = TextColumn.of([template.texts.get(name) for template in templates]).take(template_of)
    for name in set().union(*(template.spans for template in templates)):
        spans = np.array([template.spans.get(name, (0, 0)) for template in templates])
        at = np.flatnonzero((spans[:, 1] > 0).take(template_of))
        codes, words = _cut_out(text, spans[template_of[at]] + starts[at, None])
        column = rows.text(name)
        column.codes[at] = np.array([column.code(word) for word in words], np.int32)[codes]
    padded = np.concatenate((np.zeros(16, np.uint8), text))
    for name in set().union(*(template.numbers for template in templates)):
        packed = b"".join([template.numbers.get(name, _ABSENT) for template in templates])
        bases, ends, counts = np.frombuffer(packed, np.int64).reshape(-1, 3).T
        parts = [(np.where(bases == 0, ends << 32 | counts, 0).view(np.uint64)).take(template_of)] if 0 in bases else []
        for base in (10, 16):
            if (used := bases == base).any():
                parts.append(read_digits(padded, starts, ends * used, counts * used, template_of, base))
        for part in parts[1:]:
            parts[0] |= part
        valid = np.ones(len(line), bool) if bases.min() >= 0 else (bases >= 0).take(template_of)
        rows.numbers[name] = NumberColumn(parts[0], valid)
    return rows


def _cut_out(text: Numbers, spans: Numbers) -> tuple[Numbers, list[str]]:
    """The texts between pairs of bounds: each one's number, and the distinct ones."""
    if not len(spans):
        return np.zeros(0, np.intp), []
    pieces = _as_lines(text, spans.astype(np.int32).ravel())  # and the gaps between them
    encoded = pieces.take(to_arrow(np.arange(0, len(pieces), 2))).dictionary_encode()
    return _indices(encoded), encoded.dictionary.cast(pa.string()).to_pylist()


def _split_and_blank(text: Numbers) -> tuple[Numbers, Numbers]:
    """Where each line starts and the last ends, and the text with zero bytes for its hexadecimal digits."""
    blanked = np.empty_like(text)
    scratch, other, letter = np.empty(_BLOCK, np.uint8), np.empty(_BLOCK, bool), np.empty(_BLOCK, bool)
    bounds = [np.zeros(1, np.intp)]
    for start in range(0, len(text), _BLOCK):  # In blocks that stay in the processor's cache.
        block = text[start : start + _BLOCK]
        if len(block) < _BLOCK:
            scratch, other, letter = scratch[: len(block)], other[: len(block)], letter[: len(block)]
        bounds.append(np.equal(block, 10, out=other).nonzero()[0] + (start + 1))
        np.greater(np.subtract(block, ord("0"), out=scratch), 9, out=other)
        np.greater(np.subtract(block, ord("a"), out=scratch), 5, out=letter)
        np.multiply(block, np.logical_and(other, letter, out=other).view(np.uint8), out=blanked[start : start + _BLOCK])
    return np.concatenate(bounds, dtype=np.int32), blanked


def _as_lines(text: Numbers, bounds: Numbers) -> pa.Array:
    return pa.Array.from_buffers(pa.binary(), len(bounds) - 1, [None, pa.py_buffer(bounds), pa.py_buffer(text)])


def _indices(encoded: pa.DictionaryArray) -> Numbers:
    """In the type that NumPy indexes with, which spares a conversion at each use."""
    return to_numpy(encoded.indices)[0].astype(np.intp)


def _examples(group_of: Numbers, count: int) -> list[int]:
    """A row of each group."""
    examples = np.empty(count, np.intp)
    examples[group_of] = np.arange(len(group_of))
    return list(examples.tolist())


def _escaped(word: str) -> str:
    """A pattern for a keyword as it looks in a shape."""
    return re.sub(r"\W", lambda match: rf"\x{ord(match[0]):02x}", word.encode().translate(_BLANKED).decode("latin-1"))
