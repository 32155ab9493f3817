"""From rows of cells to events, for CSV and JSON Lines alike. What a cell leaves open, its column settles."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from captures.arrays import to_arrow
from captures.errors import InputError
from captures.events import CUT_SHORT
from tracers.logs.cells import (
    IS_WRITE,
    Bare,
    Cell,
    Hex,
    comma_groups_thousands,
    has_unclear_comma,
    in_bytes,
    is_empty,
    read_cpu,
    read_kind,
    read_number,
    read_time,
    read_width,
)
from tracers.logs.columns import NUMBER_ROLES, TEXT_ROLES, Heading
from tracers.logs.fields import UNREADABLE, note_of
from tracers.logs.maps import MappedRange
from tracers.logs.plain_rows import ENOUGH_FOR_A_LETTER, Cells, PlainRows
from tracers.logs.reader import Evidence, Reader, worked_ahead
from tracers.logs.rows import Rows
from tracers.logs.source import Chunk, Line

__all__ = ["Record", "TabularReader"]

_BATCH_ROWS = 65_536
_SAMPLE_BYTES = 1 << 15
_FEW_LINES = 100

Event = dict[str, Any]


class Record(NamedTuple):
    """A row of a table. `fault` says why it can't be read; `open_ended` that the file ends inside its last cell."""

    line: int
    columns: dict[str, Heading]
    cells: Sequence[Cell]
    note: str = ""
    fault: str = ""
    open_ended: bool = False


class TabularReader(Reader):
    """A format whose rows have named cells."""

    clock = "the table's own"
    may_have_decimal_commas = False

    def __init__(self, maps: Sequence[MappedRange] = ()) -> None:
        super().__init__(maps)
        self._bases: dict[str, int] = {}
        self._width_unit: str | None = None
        self._comma_groups: bool | None = None
        self._has_seen_times = False

    def split(self, lines: pa.Array, first_line: int) -> Iterator[Cells]:
        """The cells of those of a chunk's lines that surely are one row each. It runs in other threads."""
        yield from ()

    @abstractmethod
    def records(self, lines: Iterable[Line], unended: int | None) -> Iterator[Record]:
        """The rows that may be events. `unended` is the number of a last line that has no newline."""

    def held_records(self) -> Iterator[Record]:
        """The rows that `records` held back to see what follows them."""
        yield from ()

    def recognise(self, chunk: Chunk) -> Evidence:
        end = chunk.data.find(b"\n", _SAMPLE_BYTES) + 1 or len(chunk.data)
        lines = enumerate(Chunk(chunk.data[:end], 0).lines(), chunk.first_line)
        placed = list(filter(_has_place, chain(self.records(lines, None), self.held_records())))
        sure = sum(map(_has_kind, placed))
        # Rounded up, so that a table that quotes a log's lines is read as a table.
        return Evidence(sure if end == len(chunk.data) else 2 * sure * len(chunk.data) // end, len(placed) - sure)

    def read(self, chunks: Iterable[Chunk]) -> Iterator[pa.RecordBatch]:
        events: list[Event] = []
        plain: list[PlainRows] = []
        for chunk, found, others in worked_ahead(chunks, self._divide):
            unended = others[-1][0] if others and not chunk.data.endswith(b"\n") else None
            events += filter(None, map(self._event_or_fault, self.records(others, unended)))
            plain += found
            if len(events) + sum(len(some.line) for some in plain) >= (_BATCH_ROWS if chunk.data else 1):
                yield self._batch(events, plain)
                events, plain = [], []
            if not chunk.data:
                yield self._batch([], [])
        events += filter(None, map(self._event_or_fault, self.held_records()))
        yield self._batch(events, plain)

    def _divide(self, chunk: Chunk) -> tuple[Chunk, list[PlainRows], list[Line]]:
        """A chunk's plain rows, and its other lines."""
        if not chunk.data:
            return chunk, [], []
        lines = chunk.line_array()
        split = self.split(lines, chunk.first_line) if len(lines) > _FEW_LINES and chunk.data.endswith(b"\n") else ()
        plain = [PlainRows(cells, self._bases) for cells in split if cells.cells.keys() & {"kind", "is_write"}]
        is_left = np.ones(len(lines), bool)
        for some in plain:
            is_left[some.line - chunk.first_line] = False
        left = np.flatnonzero(is_left)
        texts = lines.take(to_arrow(left)).to_pylist()
        return chunk, plain, list(zip((left + chunk.first_line).tolist(), texts, strict=True))

    def _batch(self, events: list[Event], plain: list[PlainRows]) -> pa.RecordBatch:
        self._settle_bases(events)
        self._settle_widths(events)
        self._settle_times(events)
        names = set().union(*events) - {"line", "unsettled_width", "time_cell"}
        columns = {name: [event.get(name) for event in events] for name in names}
        alone = Rows.of([event["line"] for event in events], columns)
        return self.finish(Rows.merged([alone, *(some.settled(self._bases, self._width_unit) for some in plain)]))

    def _event_or_fault(self, record: Record) -> Event | None:
        try:
            if record.fault:
                raise ValueError(record.fault)
            return self._event(record)
        except InputError:
            raise
        except ValueError as error:
            if record.fault or _has_place(record) or _has_kind(record):
                text = ", ".join(map(str, record.cells)) or record.note
                return {"line": record.line, "kind": UNREADABLE, "name": str(error), "text": text or None}
            return None

    def _event(self, record: Record) -> Event:
        columns, count = record.columns, len(record.cells)
        cells = {role: record.cells[column.at] for role, column in columns.items() if column.at < count}
        kind, width = _kind(record, cells)
        event: Event = {"line": record.line, "kind": kind, "width": width}
        notes = [record.note]
        for role, cell in cells.items():
            column = columns[role]
            if column.twice:
                raise InputError(f"two columns are called {column.key!r}; remove one", place=f"line {record.line}")
            if role in NUMBER_ROLES:
                event[role], note = read_number(cell, column.base)
                notes.append(note)
            elif role in TEXT_ROLES:
                event[role] = str(cell) or None
            elif role == "kind" or is_empty(cell):
                continue
            elif role == "width":
                size, unit = read_width(cell)
                if unit := unit or column.unit:
                    event["width"] = in_bytes(size, unit)
                else:
                    event["unsettled_width"] = size
            elif role == "cpu":
                event["cpu"] = read_cpu(cell)
            elif role == "time":
                event["time_ns"], event["time_cell"] = self._time(cell, column), (str(cell), column)
        if kind in ("read", "write"):
            _check_access(event, record, cells)
        if any(notes):
            event["note"] = "; ".join(filter(None, (*map(note_of, notes), event.get("note")))) or None
        return event

    def _time(self, cell: Cell, column: Heading) -> int | None:
        try:
            time = read_time(cell, column.unit)
        except (ValueError, OverflowError):
            self.account.warn(
                f"some times in the column {column.key} are neither numbers nor ISO dates, and are left out"
            )
            return None
        if time is None:
            self.account.warn(
                f"the column {column.key} has no unit, so it is left out; call it time_s, time_us or time_ns"
            )
        return time

    def _settle_bases(self, events: list[Event]) -> None:
        """Digits without 0x are hexadecimal if their column has letters, and decimal if nothing hints otherwise."""
        bare = {role: [event for event in events if isinstance(event.get(role), Bare)] for role in NUMBER_ROLES}
        lettered = {role: next((e for e in found if not e[role].text.isdigit()), None) for role, found in bare.items()}
        decimal = _surely_decimal(bare)
        for role, found in bare.items():
            if not found:
                continue
            plain = [event for event in found if event[role].text.isdigit() and int(event[role].text) > 9]
            marked = any(isinstance(event.get(role), Hex) for event in events)
            padded = next((event for event in plain if event[role].text.startswith("0")), None)
            example = lettered[role]
            if example and (self._bases.get(role) == 10 or (marked and plain)):
                raise _unclear_base(role, plain[0] if plain else example)
            if example and role not in self._bases:
                self._bases[role] = 16
                self.account.warn(
                    f"the {role} column is read as hexadecimal, since line {example['line']} has {example[role].text}"
                )
            if plain and role not in self._bases:
                if padded or any(lettered.values()):
                    raise _unclear_base(role, padded or plain[0])
                self._bases[role] = 10
                if marked:
                    self.account.warn(
                        f"in the {role} column, numbers without 0x are read as decimal, as on line {plain[0]['line']}"
                    )
                elif role not in decimal:
                    self.account.warn(
                        f"the {role} column is read as decimal, as {plain[0][role].text} on line {plain[0]['line']}; "
                        f"call it {role}_hex if that is wrong, or {role}_dec"
                    )
            for event in found:
                text = event[role].text
                event[role] = int(text, self._bases.get(role, 10))
                if event[role] >= 2**64:
                    event |= {"kind": UNREADABLE, "name": f"its {role} has more than 64 bits", "text": text}

    def _settle_times(self, events: list[Event]) -> None:
        """The comma of "1,024" marks thousands or a fraction. The column's other times may show which."""
        timed: list[tuple[Event, str, Heading]] = [
            (event, event["time_cell"][0], event["time_cell"][1])
            for event in events
            if event.get("time_ns") is not None
        ]
        unclear = [(event, text, column) for event, text, column in timed if has_unclear_comma(text, column.unit)]
        if self._comma_groups is None:
            shown = {comma_groups_thousands(text) for _, text, _ in timed} - {None}
            if len(shown) == 1:
                self._comma_groups = shown.pop()
            elif unclear:
                # A program that prints three decimals prints them for every time.
                self._comma_groups = any(text.isdigit() and 0 < int(text) < 1000 for _, text, _ in timed)
                event, text, column = unclear[0]
                self.account.warn(
                    f"the comma in {column.key}, as in {text} on line {event['line']}, may mark thousands or a "
                    f"fraction; it is read as {text.replace(',', '' if self._comma_groups else '.')}"
                )
        for event, text, column in unclear if self._comma_groups else ():
            event["time_ns"] = read_time(text.replace(",", ""), column.unit)
        if self.may_have_decimal_commas and not self._has_seen_times:
            self._doubt_points(timed)
        self._has_seen_times |= bool(timed)

    def _doubt_points(self, timed: list[tuple[Event, str, Heading]]) -> None:
        """Where decimals have commas, "1.024" is over a thousand. A time such as "0.5" shows that they don't."""
        points = [(event, text, column) for event, text, column in timed if text.count(".") == 1 and "," not in text]
        if points and all(has_unclear_comma(text.replace(".", ","), column.unit) for _, text, column in points):
            event, text, column = points[0]
            self.account.warn(
                f"the point in {column.key}, as in {text} on line {event['line']}, may mark thousands; "
                "it is read as a decimal point"
            )

    def _settle_widths(self, events: list[Event]) -> None:
        """Widths of 1, 2 or 4 are bytes, and of 16, 32 or 64 alone are bits. With only 8, a large value decides."""
        unsettled = [event for event in events if "unsettled_width" in event]
        sizes = {event["unsettled_width"] for event in unsettled}
        if not sizes:
            return
        unit = "byte" if min(sizes) < 8 else self._width_unit or ("bit" if max(sizes) > 8 else None)
        if unit is None and any((event.get("value") or 0) > 0xFF for event in unsettled):
            unit = "byte"
        if unit is None or self._width_unit not in (None, unit):
            first = min(unsettled, key=lambda event: event["unsettled_width"])
            cause = (
                f"a width of {first['unsettled_width']} may be bits or bytes; call the column width_bits or width_bytes"
            )
            raise InputError(cause, place=f"line {first['line']}")
        if unit == "byte" and 32 in sizes:
            self.account.warn("its widths, 32 among them, are read as bytes, since some are under 8")
        self._width_unit = unit
        for event in unsettled:
            event["width"] = in_bytes(event["unsettled_width"], unit)


def _surely_decimal(bare: dict[str, list[Event]]) -> set[str]:
    """The columns of bare numbers in which hexadecimal would have shown, by a letter or by an address out of line."""
    texts = {role: {event[role].text for event in found} for role, found in bare.items()}
    if any(text.endswith(("2", "6")) for text in texts["addr"] | texts["offset"]):
        return set(texts)
    return {role for role, found in texts.items() if len(found) >= ENOUGH_FOR_A_LETTER}


def _kind(record: Record, cells: dict[str, Cell]) -> tuple[str, int | None]:
    if "is_write" in cells and (kind := IS_WRITE.get(str(cells["is_write"]).casefold())):
        return kind, None
    if "kind" in record.columns or "is_write" in record.columns:
        return read_kind(cells.get("kind", cells.get("is_write", "")))
    if not _has_place(record):
        raise ValueError("no event")
    raise InputError("no column says whether this is a read or a write; add one called op", place=f"line {record.line}")


def _check_access(event: Event, record: Record, cells: dict[str, Cell]) -> None:
    if event.get("addr") is None and event.get("offset") is None:
        if not event.get("name") or "addr" in record.columns.keys() - cells.keys():
            raise ValueError("it has no address")
        if event["name"].casefold().startswith("0x"):
            event["offset"], event["name"] = read_number(event["name"])[0], None
    if event.get("value") is None and (event["kind"] == "write" or "value" not in cells or record.open_ended):
        raise ValueError("it has no value")
    if record.open_ended:
        last = next((role for role, column in record.columns.items() if column.at == len(record.cells) - 1), None)
        digits = len(str(record.cells[-1]).casefold().partition("0x")[2])
        size = event.get("unsettled_width") or event["width"] or 8
        whole = last == "value" and digits >= (size // 4 if size > 16 else size * 2)
        if last in ("addr", "offset", "value") and not whole:
            event["flags"] = CUT_SHORT


def _has_place(record: Record) -> bool:
    """Whether a row has a number for an address, or a register and a kind."""
    for role in ("addr", "offset"):
        if (column := record.columns.get(role)) and column.at < len(record.cells):
            try:
                if read_number(record.cells[column.at], column.base)[0] is not None:
                    return True
            except ValueError:
                continue
    return "name" in record.columns and _has_kind(record)


def _has_kind(record: Record) -> bool:
    try:
        if "is_write" in record.columns and str(record.cells[record.columns["is_write"].at]).casefold() in IS_WRITE:
            return True
        return bool(read_kind(record.cells[record.columns["kind"].at]))
    except (ValueError, LookupError):
        return False


def _unclear_base(role: str, event: Event) -> InputError:
    cause = f"{event[role].text} may be decimal or hexadecimal; write 0x, or call the column {role}_hex or {role}_dec"
    return InputError(cause, place=f"line {event['line']}")
