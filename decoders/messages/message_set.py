"""All the messages of a capture, as columns."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from captures.arrays import Mask, Numbers, coded_text, factorize, rows_by_key, to_arrow
from decoders.columns import decode_column, natural_values
from decoders.messages.byte_rows import ByteRows, binary_column
from decoders.messages.formats import Part, byte_range
from decoders.messages.found import Found
from decoders.messages.message import Message, MessageKind
from register_db import Chip, Database, Placed
from register_db.model.queues import FROM_DEVICE, RING_NUMBER, TO_DEVICE, IndexData

__all__ = ["MessageSet"]

_MAX_NAMES = 4096
"""A selector with more unnamed values than this is no selector, and they get no names of their own."""


class MessageSet:
    """One row a message, in the order of `seq`. Where there is no such row or event, a number is -1."""

    def __init__(
        self,
        db: Database,
        chip: Chip,
        events: int,
        found: Sequence[Found],
        done: Sequence[tuple[Numbers, Numbers]] = (),
        notices: Sequence[str] = (),
    ) -> None:
        self.db, self.chip, self.notices = db, chip, list(notices)
        counts = [len(some.seq) for some in found]
        firsts = np.cumsum([0, *counts])
        seq = np.concatenate([np.zeros(0, np.int64), *(some.seq for some in found)])
        order = np.argsort(seq, kind="stable")
        self.seq: Numbers = seq[order]
        self._data = ByteRows([some.data for some in found], order)
        self.size: Numbers = self._data.sizes
        self._missing = None
        if any(some.missing is not None for some in found):
            nothing = [np.zeros(len(some.seq), np.int64) for some in found]
            masks = (some.missing or binary_column(n[:0], n, n) for some, n in zip(found, nothing, strict=True))
            self._missing = ByteRows(list(masks), order)
        self._numbers: dict[str, Numbers] = {}
        for name in {name for some in found for name in some.numbers}:
            absent = (np.full(count, 0 if name == "origin" else -1) for count in counts)
            given = (some.numbers.get(name, other).astype(np.int64) for some, other in zip(found, absent, strict=True))
            self._numbers[name] = np.concatenate(list(given))[order]
        self.origin: Numbers = self._numbers.pop("origin", np.broadcast_to(np.int64(0), len(seq)))
        """The address of each one's first byte: 0, except for an access to an inner space."""
        row_of = np.empty(len(seq), np.int32)
        row_of[order] = np.arange(len(seq))
        self.carrier: Numbers = np.full(events if found else 0, -1, np.int32)
        """For each event, the first message that it carries. It is empty if there are no messages."""
        self.first_seq: Numbers = self.seq.copy()
        self.last_seq: Numbers = self.seq.copy()
        for some, first in zip(found, firsts.tolist(), strict=False):
            carriers, rows = some.carriers[0], row_of[first:][some.carriers[1]]
            self.carrier[carriers[::-1]] = rows[::-1]
            np.minimum.at(self.first_seq, rows, carriers)
            np.maximum.at(self.last_seq, rows, carriers)
        self.kinds: list[MessageKind] = []
        self.kind: Numbers = np.zeros(len(seq), np.int32)
        self._rows_of: dict[str, Numbers] = {}
        routes = list(dict.fromkeys(some.route for some in found))
        numbers = {route: number for number, route in enumerate(routes)}
        route_of = np.repeat(np.array([numbers[some.route] for some in found], np.int32), counts)[order]
        for route, rows in zip(routes, rows_by_key(np.arange(len(seq)), route_of), strict=True):
            kind = MessageKind.of(db, chip, route)
            is_inner = kind.declared and isinstance(kind.declared.transport, IndexData)
            (self._name_by_register if is_inner else self._classify)(kind, rows)
        self.done: Numbers = np.full(len(seq), -1)
        """The read that found each message done."""
        for rung, seen in done:
            self.done[np.searchsorted(self.seq, rung)] = seen

    def __len__(self) -> int:
        return len(self.seq)

    def _classify(self, kind: MessageKind, rows: Numbers) -> None:
        if not kind.choosing:
            self.kind[rows] = len(self.kinds)
            self.kinds.append(kind)
            return
        part = kind.choosing[0]
        assert part.selector
        place, (words, present) = part.selector.place, self._read(part.selector, rows)
        if not present.all():
            self._classify(kind.chosen(None), rows[~present])
            words, rows = words[present], rows[present]
        numbers = (words & np.uint64(place.mask)) >> np.uint64(place.lsb)
        for number, same in _groups(rows, numbers, {*place.values.values(), *part.choices}):
            self._classify(kind.chosen(number), same)

    def _name_by_register(self, kind: MessageKind, rows: Numbers) -> None:
        """An access to an inner space is called as its register is."""
        layout = kind.parts[-1].layout
        names = {
            placed.addr: placed.name for placed in layout.fields.values() if len(layout.fields_at(placed.addr)) == 1
        }
        names |= {placed.addr: placed.name for placed in layout.registers.values()}
        for addr, same in _groups(rows, self.origin[rows].view(np.uint64), set(names)):
            name = kind.name if addr is None else names.get(addr, f"{kind.name}+{addr:#x}")
            self._classify(replace(kind, name=name, choosing=()), same)

    def _read(self, placed: Placed, rows: Numbers) -> tuple[Numbers, Mask]:
        """The word of a field in some messages, and whether each holds all of the field."""
        first, end = byte_range(placed)
        origin = self.origin[rows]
        if end >= 1 << 62:
            return np.zeros(len(rows), np.uint64), np.zeros(len(rows), np.bool_)
        present = (first - origin >= 0) & (end - origin <= self.size[rows])
        start, shift = (first - origin) * present, np.uint64(8 * (first - placed.addr))
        words = self._data.words(rows, start) << shift
        if self._missing:
            holed = np.flatnonzero(present & (self._missing.sizes[rows] > 0))
            lacking = self._missing.words(rows[holed], start[holed]) << shift
            present[holed] = lacking & np.uint64(placed.place.mask) == 0
        return words, present

    def held_words(self, rows: Numbers, start: int, size: int) -> tuple[Numbers, Numbers]:
        """Those of some messages that hold any of `size` bytes from `start` on, and the value of these bytes."""
        rows = rows[self.size[rows] > start]
        beyond = (64 - 8 * np.minimum(self.size[rows] - start, size)).astype(np.uint64)
        values = self._data.words(rows, start) << beyond >> beyond
        if self._missing:
            is_held = self._missing.sizes[rows] == 0
            lacking = self._missing.words(rows[~is_held], start)
            is_held[~is_held] = ~lacking << beyond[~is_held] != 0
            rows, values = rows[is_held], values[is_held]
        return rows, values

    def rows_of(self, space: str) -> Numbers:
        """The messages that have a structure."""
        if space not in self._rows_of:
            has_it = np.array([any(part.name == space for part in kind.parts) for kind in self.kinds], np.bool_)
            self._rows_of[space] = np.flatnonzero(has_it[self.kind])
        return self._rows_of[space]

    @cached_property
    def parts(self) -> dict[str, Part]:
        """The structures that occur, by name."""
        return {part.name: part for kind in self.kinds for part in kind.parts}

    def _payload_ends(self, part: Part, rows: Numbers) -> tuple[int, Numbers, Mask]:
        assert part.length
        words, present = self._read(part.length, rows)
        count = np.clip(natural_values(part.length, words).astype(np.float64), 0, 1 << 40).astype(np.int64)
        return *part.payload_range(count), present

    def field_words(self, placed: Placed, rows: Numbers | None = None) -> tuple[Numbers, Numbers]:
        """The messages that hold a field, among all or some that have its structure, and its word in each."""
        rows = self.rows_of(placed.field.space) if rows is None else rows
        words, present = self._read(placed, rows)
        part, (first, last) = self.parts.get(placed.field.space), byte_range(placed)
        if part and part.length and first >= part.payload_range(0)[0]:
            _, ends, is_counted = self._payload_ends(part, rows)
            present &= ~is_counted | (last <= ends)
        return (rows, words) if present.all() else (rows[present], words[present])

    def _among(self, space: str, rows: slice) -> tuple[Numbers, int, int]:
        start, stop, _ = rows.indices(len(self))
        having = self.rows_of(space)
        return having[slice(*np.searchsorted(having, [start, stop]))], start, max(0, stop - start)

    def field_column(self, placed: Placed, rows: slice = slice(None)) -> pa.Array:
        """A field's natural value, null where a message doesn't hold it."""
        having, start, count = self._among(placed.field.space, rows)
        having, found = self.field_words(placed, having)
        words, present = np.zeros(count, np.uint64), np.zeros(count, np.bool_)
        words[having - start], present[having - start] = found, True
        return decode_column(placed, words, present)

    def payload_column(self, space: str, rows: slice = slice(None)) -> pa.Array:
        """The bytes that a structure's length field counts."""
        having, start, count = self._among(space, rows)
        position = np.full(count, -1)
        if not len(having) or not self.parts[space].length:
            return pa.nulls(count, pa.large_binary())
        first, ends, present = self._payload_ends(self.parts[space], having)
        having, sizes = having[present], self.size[having[present]]
        firsts = np.minimum(first, sizes)
        pieces = binary_column(
            self._data.flat, self._data.starts[having] + firsts, np.minimum(ends[present], sizes) - firsts
        )
        position[having - start] = np.arange(len(having))
        return pieces.take(to_arrow(position, position >= 0))

    def column(self, name: str, rows: slice = slice(None)) -> pa.Array:
        """One of the columns that every message has, or a field by its full name."""
        if name in ("device", "queue", "direction", "name"):
            return coded_text(self.kind[rows], [getattr(kind, name) for kind in self.kinds])
        if name == "data":
            return self._data.column[rows]
        if name == "failed":
            return to_arrow(self.failed[0][rows], self.failed[1][rows])
        if name in ("seq", "link", "size", "first_seq", "done", "reply", "ring", "index"):
            if name in ("ring", "index"):
                numbers = self._numbers[name][rows] if name in self._numbers else np.full(len(self.seq[rows]), -1)
            else:
                numbers = getattr(self, "reply_seq" if name == "reply" else name)[rows]
            return to_arrow(numbers, numbers != -1)
        placed = self.find(name)
        return self.field_column(placed, rows) if placed else pa.nulls(len(self.seq[rows]))

    def find(self, name: str) -> Placed | None:
        """A field of any structure that occurs, by its name or an alias."""
        return next((placed for part in self.parts.values() if (placed := part.layout.find(name))), None)

    @cached_property
    def request(self) -> Numbers:
        """The row that each one answers."""
        request = np.full(len(self), -1)
        if "answers" in self._numbers:
            rows = np.flatnonzero(self._numbers["answers"] >= 0)
            events = self._numbers["answers"][rows]
            own = np.minimum(np.searchsorted(self.seq, events), len(self) - 1)
            is_request = (self.seq[own] == events) & (own < rows) & (self._queue_codes[own] == self._queue_codes[rows])
            request[rows] = np.where(self.carrier[events] >= 0, self.carrier[events], np.where(is_request, own, -1))
        for queue in {kind.declared for kind in self.kinds if kind.declared and kind.declared.answers}:
            asked, asked_keys = self._keyed(queue.answers, TO_DEVICE, list(queue.match.values()))
            replies, reply_keys = self._keyed(queue.name, FROM_DEVICE, list(queue.match))
            rows, keys = np.append(asked, replies), np.hstack([asked_keys, reply_keys])
            order = np.lexsort((rows, *keys))
            is_reply = order >= len(asked)
            follows = is_reply[1:] & ~is_reply[:-1] & (keys[:, order[1:]] == keys[:, order[:-1]]).all(axis=0)
            request[rows[order[1:][follows]]] = rows[order[:-1][follows]]
        return request

    @cached_property
    def _queue_codes(self) -> Numbers:
        codes: dict[object, int] = {}
        return np.array([codes.setdefault((k.device, k.queue), len(codes)) for k in self.kinds], np.int32)[self.kind]

    def _keyed(self, space: str | None, direction: str, names: Sequence[str]) -> tuple[Numbers, Numbers]:
        """The messages of a queue that go one way and hold some fields, with their device and those fields' bits."""
        devices = list(dict.fromkeys(kind.device for kind in self.kinds))
        is_wanted = [bool(k.declared and k.declared.name == space and k.direction == direction) for k in self.kinds]
        present = np.array(is_wanted)[self.kind]
        keys = np.zeros((len(names) + 1, len(self)), np.uint64)
        keys[-1] = np.array([devices.index(kind.device) for kind in self.kinds])[self.kind]
        for key, name in zip(keys, names, strict=False):
            if name == RING_NUMBER:
                key[:] = self._numbers.get("ring", key)
                continue
            holds = np.zeros(len(self), np.bool_)
            if placed := self.find(name):
                rows, words = self.field_words(placed)
                holds[rows], key[rows] = True, (words & np.uint64(placed.place.mask)) >> np.uint64(placed.place.lsb)
            present &= holds
        return np.flatnonzero(present), keys[:, present]

    @cached_property
    def link(self) -> Numbers:
        """The `seq` of the message that each one answers."""
        return np.append(self.seq, -1)[self.request]

    @cached_property
    def reply(self) -> Numbers:
        """The row that first answers each one."""
        reply = np.full(len(self), -1)
        answering = np.flatnonzero(self.request >= 0)[::-1]
        reply[self.request[answering]] = answering
        return reply

    @cached_property
    def reply_seq(self) -> Numbers:
        """The `seq` of that row."""
        return np.append(self.seq, -1)[self.reply]

    @cached_property
    def failed(self) -> tuple[Mask, Mask]:
        """Whether each reply, and each request by its replies, says that it failed; and whether that is known."""
        failed, known = np.zeros(len(self), np.bool_), np.zeros(len(self), np.bool_)
        for queue in {kind.declared for kind in self.kinds if kind.declared and kind.declared.failed}:
            is_reply = np.array([k.declared is queue and k.direction == FROM_DEVICE for k in self.kinds])[self.kind]
            for placed in filter(None, map(self.find, queue.failed)):
                rows, words = self.field_words(placed)
                known[rows] |= is_reply[rows]
                failed[rows] |= is_reply[rows] & (words & np.uint64(placed.place.mask) != 0)
        for flags in (failed, known):
            flags[self.request[flags & (self.request >= 0)]] = True
        return failed, known

    def data(self, row: int) -> bytes:
        """One message's bytes."""
        start = int(self._data.starts[row])
        return self._data.flat[start : start + int(self.size[row])].tobytes()

    def message(self, row: int) -> Message:
        """One message, with its fields."""
        origin = int(self.origin[row]) % (1 << 64)
        missing = int.from_bytes(self._missing.column[row].as_py(), "little") if self._missing else 0
        return Message(self.kinds[self.kind[row]], self.data(row), origin, missing)

    def events_of(self, row: int) -> Numbers:
        """The `seq` of the events that carry a message, with its doorbell."""
        first, last = int(self.first_seq[row]), int(self.last_seq[row])
        return np.union1d(np.flatnonzero(self.carrier[first : last + 1] == row) + first, [self.seq[row], last])

    def rows_at(self, seq: int) -> list[int]:
        """The messages that an event carries or sends."""
        if not len(self):
            return []
        row = int(self.carrier[seq])
        sent = int(self.seq[row]) if row >= 0 else seq
        same = range(*np.searchsorted(self.seq, [sent, sent + 1]))
        return [each for each in same if each == row or seq in (sent, self.last_seq[each])]

    def words_at(self, rows: Numbers, start: int) -> Numbers:
        """Eight bytes from an offset that lies inside each of some messages."""
        return self._data.words(rows, start)

    @property
    def ring(self) -> Numbers:
        """The number of each one's ring."""
        return self._numbers.get("ring", np.full(len(self), -1))

    def digests(
        self, is_ignored: Callable[[Placed], bool] | None = None, cleared: Sequence[tuple[Numbers, int, int]] = ()
    ) -> Numbers:
        """A hash of each one's bytes, without some fields, and without some rows' bytes from a start for a size."""
        flat = self._data.flat.copy()
        for rows, start, size in cleared:
            flat[self._data.starts[rows, None] + np.arange(start, start + size)] = 0
        for part in self.parts.values() if is_ignored else ():
            for placed in filter(is_ignored, part.layout.fields.values()):
                rows, (first, end) = self.field_words(placed)[0], byte_range(placed)
                starts = self._data.starts[rows] - self.origin[rows]
                for addr in range(first, end):
                    flat[starts + addr] &= 0xFF & ~(placed.place.mask >> 8 * (addr - placed.addr))
        digests = self._data.digests(flat)
        if self._missing:
            digests += self._missing.digests(self._missing.flat) * np.uint64(3)
        return digests


def _groups(rows: Numbers, numbers: Numbers, named: set[int]) -> list[tuple[int | None, Numbers]]:
    """Rows by their numbers. If there are too many, those that aren't named come together under None."""
    codes, distinct = factorize(numbers)
    rest: list[tuple[int | None, Numbers]] = []
    if len(distinct) > _MAX_NAMES + len(named):
        is_named = np.isin(numbers, np.array([number for number in named if 0 <= number < 1 << 64], np.uint64))
        rest, rows, (codes, distinct) = [(None, rows[~is_named])], rows[is_named], factorize(numbers[is_named])
    keys = codes.astype(np.min_scalar_type(len(distinct)))  # short keys are sorted by radix
    return [*zip(distinct.tolist(), rows_by_key(rows, keys), strict=True), *rest]
