"""The plain rows of a table, read a column at a time.

A row is plain if each of its cells has one of a few common forms. The first row of each form is left to be read
alone, as all other rows are. So those rows show all that settles a column's base or unit, and the rest follow them.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from captures.arrays import Mask, Numbers, factorize, to_arrow, to_numpy, to_text
from tracers.logs.cells import IS_WRITE, TIME_UNITS, in_bytes, is_empty, read_cpu, read_kind, read_width
from tracers.logs.columns import NUMBER_ROLES, TEXT_ROLES, Heading
from tracers.logs.rows import NumberColumn, Rows, TextColumn

__all__ = ["ENOUGH_FOR_A_LETTER", "Cells", "PlainRows", "matches"]

ENOUGH_FOR_A_LETTER = 20
"""So many different numbers in hexadecimal would have a letter among them."""

_FRACTION_DIGITS = 18
_Read = TypeVar("_Read")


class Cells(NamedTuple):
    """Rows that have the same columns: their line numbers, and the cells of each role as Arrow strings."""

    line: Numbers
    columns: dict[str, Heading]
    cells: dict[str, pa.Array]


class PlainRows:
    """Those of some rows that need not be read alone. `bases` are the columns' bases that are settled so far."""

    def __init__(self, given: Cells, bases: Mapping[str, int]) -> None:
        self._rows, self._bases = Rows(given.line), bases
        self._is_plain = np.ones(len(given.line), bool)
        self._form = np.zeros(len(given.line), np.int64)
        self._bare: dict[str, tuple[pa.Array, Mask]] = {}
        self._read_kinds(given.cells)
        for role, cells in given.cells.items():
            if role in NUMBER_ROLES:
                self._read_numbers(role, pc.ascii_trim(cells, " "), given.columns[role].base)
            elif role in TEXT_ROLES:
                codes, texts = self._each(cells, lambda cell: cell)
                self._rows.texts[role] = TextColumn.of([text or None for text in texts]).take(codes)
            elif role == "width":
                self._read_widths(cells, given.columns[role].unit)
            elif role == "cpu":
                self._put("cpu", *self._each(cells, lambda cell: None if is_empty(cell) else read_cpu(cell)))
            elif role == "time":
                self._read_times(pc.ascii_trim(cells, " "), given.columns[role].unit)
        self._require_place_and_value()
        self._leave_examples()
        self.line: Numbers = given.line[self._is_plain]

    def settled(self, bases: Mapping[str, int], width_unit: str | None) -> Rows:
        """The rows, once the examples have settled what the cells leave open."""
        rows = self._rows
        for role, (cells, is_bare) in self._bare.items():
            if bases.get(role) != 16:
                is_bare &= self._is_plain
                rows.number(role).put(is_bare, _parsed(cells, is_bare))
        if sizes := rows.numbers.pop("unsettled_width", None):
            rows.number("width").put(sizes.valid, sizes.values[sizes.valid] // (8 if width_unit == "bit" else 1))
        return rows.take(np.flatnonzero(self._is_plain))

    def _each(self, cells: pa.Array, read: Callable[[str], _Read]) -> tuple[Numbers, list[_Read | None]]:
        """Read each distinct cell. A row whose cell can't be read is not plain."""
        encoded = cells.dictionary_encode()
        codes = to_numpy(encoded.indices)[0]
        results: list[_Read | None] = [None] * len(encoded.dictionary)
        is_read = np.ones(len(results), bool)
        for code, cell in enumerate(encoded.dictionary.to_pylist()):
            try:
                results[code] = read(cell.strip())
            except ValueError:
                is_read[code] = False
        self._is_plain &= is_read[codes]
        return codes, results

    def _put(self, name: str, codes: Numbers, numbers: Sequence[int | None]) -> None:
        where = np.array([number is not None for number in numbers])[codes]
        values = np.array([number or 0 for number in numbers], np.int64).view(np.uint64)
        self._rows.number(name).put(where, values[codes[where]])

    def _tell_apart(self, *traits: Numbers) -> None:
        for trait in traits:
            self._form = self._form * (int(trait.max()) + 1) + trait

    def _read_kinds(self, cells: dict[str, pa.Array]) -> None:
        if "is_write" in cells:
            codes, kinds = self._each(cells["is_write"], lambda cell: read_kind(IS_WRITE.get(cell.casefold(), "")))
        else:
            codes, kinds = self._each(cells["kind"], read_kind)
        self._rows.texts["kind"] = TextColumn.of([kind and kind[0] for kind in kinds]).take(codes)
        self._put("width", codes, [kind[1] if kind else None for kind in kinds])

    def _read_widths(self, cells: pa.Array, column_unit: str | None) -> None:
        def read(cell: str) -> tuple[int | None, int | None]:
            if is_empty(cell):
                return None, None
            size, unit = read_width(cell)
            return (in_bytes(size, known), None) if (known := unit or column_unit) else (None, size)

        codes, widths = self._each(cells, read)
        self._put("width", codes, [width[0] if width else None for width in widths])
        self._put("unsettled_width", codes, [width[1] if width else None for width in widths])
        self._tell_apart(self._rows.numbers["unsettled_width"].values.astype(np.int64))

    def _read_numbers(self, role: str, cells: pa.Array, base: int | None) -> None:
        column, sizes = self._rows.number(role), _lengths(cells)
        is_decimal = to_numpy(pc.ascii_is_decimal(cells))[0]
        is_marked = matches(cells, "0x[0-9a-fA-F]{1,16}", ~is_decimal)
        column.put(is_marked, _parsed(cells, is_marked))
        is_digits = is_decimal & (sizes <= 16)
        if base != 10:
            is_digits |= matches(cells, "[0-9a-fA-F]{1,16}", ~is_decimal & ~is_marked)
        is_known = is_digits if base else is_decimal & (sizes == 1)
        if (base or self._bases.get(role)) == 10 and (sizes > 16).any():
            fits = (sizes < 20) | (sizes == 20) & to_numpy(pc.less_equal(cells, to_text([str(2**64 - 1)])[0]))[0]
            is_known |= is_decimal & (sizes > 16) & fits & ~to_numpy(pc.starts_with(cells, "0"))[0]
        column.put(is_known, _parsed(cells, is_known, base or 10))
        is_bare = is_digits & ~is_known
        self._is_plain &= is_marked | is_known | is_bare | (sizes == 0)
        self._tell_apart(is_marked, column.values > 0xFF, is_known & (sizes > 16))
        if is_bare.any():
            self._bare[role] = cells, is_bare
            column.put(is_bare, _parsed(cells, is_bare, 16))
            digits, is_padded = column.values * is_bare, to_numpy(pc.starts_with(cells, "0"))[0]
            is_over = (digits > 9, digits > 0xFF, digits > 0x255)  # one digit, and a byte in each base
            self._tell_apart(is_bare, is_bare & is_decimal, is_bare & is_padded, digits & 0xB == 2, *is_over)

    def _read_times(self, cells: pa.Array, unit: str | None) -> None:
        fraction = "" if unit == "ns" else rf"|[0-9]{{1,10}}[.,][0-9]{{1,{_FRACTION_DIGITS}}}"
        is_time = matches(cells, f"[0-9]{{1,19}}{fraction}")
        has_comma = to_numpy(pc.match_substring(cells, ","))[0]
        if has_comma.any():
            is_time &= ~matches(cells, "[0-9]{1,3},[0-9]{3}")
            cells = pc.replace_substring(cells, ",", ".")
        self._is_plain &= is_time | (_lengths(cells) == 0)
        self._tell_apart(is_time)
        if unit is None or not is_time.any():
            return
        parts = pc.split_pattern(cells.filter(to_arrow(is_time)), ".")
        has_fraction = to_numpy(pc.list_value_length(parts))[0] > 1
        firsts, scale = to_numpy(parts.offsets)[0][:-1], TIME_UNITS[unit]
        whole = _parsed(parts.values.take(to_arrow(firsts)))
        below = np.zeros(len(whole), np.uint64)
        fractions = parts.values.take(to_arrow(firsts[has_fraction] + 1))
        below[has_fraction] = _parsed(pc.ascii_rpad(fractions, _FRACTION_DIGITS, "0"))
        step = 10**_FRACTION_DIGITS // scale
        time, rest = whole * np.uint64(scale) + below // step, below % step
        self._rows.number("time_ns").put(is_time, time + (2 * rest + (time & 1) > step))  # a half goes to even
        self._is_plain[is_time] &= whole < 2**63 // scale - 1
        is_small, is_whole = np.zeros((2, len(is_time)), bool)
        is_small[is_time], is_whole[is_time] = (whole > 0) & (whole < 1000), ~has_fraction
        self._tell_apart(has_comma, is_small, is_whole)

    def _require_place_and_value(self) -> None:
        absent = NumberColumn(np.zeros(len(self._rows), np.uint64), np.zeros(len(self._rows), bool))
        addr, offset, value = (self._rows.numbers.get(role, absent).valid for role in ("addr", "offset", "value"))
        is_placed = addr | offset
        if names := self._rows.texts.get("name"):
            is_placed |= np.array([*(not name.casefold().startswith("0x") for name in names.words), False])[names.codes]
        self._is_plain &= is_placed & (value | self._rows.texts["kind"].among("read"))

    def _leave_examples(self) -> None:
        rows = np.flatnonzero(self._is_plain)
        examples = [rows[_firsts(factorize(self._form[rows])[0])]]
        for role, (cells, is_bare) in self._bare.items():
            if role not in self._bases:
                rows = np.flatnonzero(is_bare & self._is_plain)
                codes = to_numpy(pc.ascii_lower(cells.take(to_arrow(rows))).dictionary_encode().indices)[0]
                examples.append(rows[_firsts(codes)[:ENOUGH_FOR_A_LETTER]])
        self._is_plain[np.concatenate(examples)] = False


def matches(texts: pa.Array, pattern: str, among: Mask | None = None) -> Mask:
    """Which texts a pattern matches whole, of all or of some."""
    if among is None or among.all():
        return to_numpy(pc.match_substring_regex(texts, f"^(?:{pattern})$"))[0]
    found = among.copy()
    found[among] = matches(texts.filter(to_arrow(among)), pattern)
    return found


def _lengths(cells: pa.Array) -> Numbers:
    return to_numpy(pc.binary_length(cells))[0]


def _parsed(cells: pa.Array, where: Mask | None = None, base: int = 10) -> Numbers:
    """The numbers in some cells. Arrow reads one that starts with 0x as hexadecimal."""
    cells = cells if where is None or where.all() else cells.filter(to_arrow(where))
    return to_numpy((pc.binary_replace_slice(cells, 0, 0, "0x") if base == 16 else cells).cast(pa.uint64()))[0]


def _firsts(codes: Numbers) -> Numbers:
    """Where each code first comes, for codes that are numbered in that order."""
    return np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1))
