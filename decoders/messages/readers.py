"""Readers that turn one device's accesses into the messages of one queue, a batch at a time."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

import numpy as np

from captures.arrays import Mask, Numbers
from decoders.columns import natural_values
from decoders.messages.assembly import Accesses, Contents, Filling
from decoders.messages.byte_rows import binary_column
from decoders.messages.formats import byte_range, message_format
from decoders.messages.found import Found, Route
from register_db import Chip, Database
from register_db.model.queues import FROM_DEVICE, TO_DEVICE, Address, IndexData, Queue, RegisterWindow, WordPair

__all__ = ["Reader", "reader_for"]

_RESENT_BYTES = 32 << 20
"""The most bytes that a window's messages may hold beyond those that were written for them."""
_CUT_TO = 64
_END = np.iinfo(np.int64).max


class _UnplacedError(Exception):
    """A register that a queue names has no place on this chip."""


class Reader(ABC):
    """`ranges` are the offsets whose accesses it wants, each as a start and a size."""

    def __init__(self, db: Database, chip: Chip, queue: Queue, device: str) -> None:
        self._db, self._chip, self.queue, self._device = db, chip, queue, device
        self.ranges: list[tuple[int, int]] = []
        self.faults: dict[str, tuple[int, int]] = {}
        """What was wrong with some messages: how many, and the first one's seq."""
        self.done: list[tuple[Numbers, Numbers]] = []
        """The seq of some doorbells, and of the reads that found each done."""

    def _watch(self, address: Address, size: int = 1) -> int:
        if isinstance(address, str):
            layout = self._db.layout(self.queue.space or "", self._chip)
            stem, bracket, index = address.partition("[")
            name = self._db.field(stem).name + bracket + index
            if (placed := layout.registers.get(name) or layout.fields.get(name)) is None:
                raise _UnplacedError
            address = placed.addr
        self.ranges.append((address, size))
        return address

    def _route(self, direction: str, space: str | None = None) -> Route:
        return Route(self._device, self.queue.name, direction, space or self.queue.name)

    def _note(self, fault: str, seqs: Numbers) -> None:
        if len(seqs):
            count, first = self.faults.get(fault, (0, int(seqs[0])))
            self.faults[fault] = count + len(seqs), first

    @abstractmethod
    def feed(self, accesses: Accesses) -> Iterator[Found]:
        """The messages that the next accesses complete."""

    def finish(self) -> Iterator[Found]:
        """Those that the capture's end completes."""
        yield from ()


def _through(held: list[Accesses], accesses: Accesses, closing: Mask) -> Accesses | None:
    """The accesses up to the last closing one, with those held before. The rest are held in their place."""
    held.append(accesses)
    if not closing.any():
        return None
    cut = len(closing) - int(closing[::-1].argmax())
    whole = Accesses.joined([*held[:-1], accesses.take(slice(cut))])
    held[:] = [accesses.take(slice(cut, None))]
    return whole


def _from(accesses: Accesses, rows: Mask, addr: int) -> Accesses:
    chosen = accesses.take(rows)
    return chosen._replace(offset=chosen.offset - np.uint64(addr))


def _found(route: Route, seq: Numbers, contents: Contents, **numbers: Numbers) -> Found:
    data, missing = contents.columns()
    return Found(route, seq, data, contents.carriers, missing, numbers)


class _WindowReader(Reader):
    def __init__(self, db: Database, chip: Chip, queue: Queue, device: str, window: RegisterWindow) -> None:
        super().__init__(db, chip, queue, device)
        self._window = window
        self._addr, self._doorbell = self._watch(window.addr, window.size), self._watch(window.doorbell.addr)
        self._reply = None if window.reply_addr is None else self._watch(window.reply_addr, window.reply_size)
        self._done = self._watch(window.done.addr) if window.done else None
        parts = message_format(db, chip, queue.name).parts
        self._counted = next((part for part in parts if part.length), None)
        self._fixed = db.structures[queue.name].size
        room = (window.size + 15) // 8 * 8  # an access may start in its last byte
        self._earlier = np.zeros(room, np.uint8), np.zeros(room, np.bool_)
        self._held: list[Accesses] = []
        self._last_rung, self._last_extent, self._spare = -1, 0, _RESENT_BYTES

    def _rings(self, accesses: Accesses) -> Mask:
        return accesses.is_write & accesses.signals(self._doorbell, self._window.doorbell)

    def feed(self, accesses: Accesses) -> Iterator[Found]:
        if (whole := _through(self._held, accesses, self._rings(accesses))) is None:
            return
        rung = whole.seq[self._rings(whole)]
        fills = whole.is_write & whole.inside(self._addr, self._window.size)
        filling = Filling(_from(whole, fills, self._addr), rung, self._earlier)
        found = _found(self._route(TO_DEVICE), rung, filling.contents(self._sizes(filling, rung)))
        filling.leave()
        # A doorbell that may have any value says something that its message doesn't hold.
        if self._window.doorbell.mask == (1 << 64) - 1:
            found.carriers = (
                np.append(found.carriers[0], rung),
                np.append(found.carriers[1], np.arange(len(rung), dtype=np.int32)),
            )
        yield found
        yield from self._answers(whole, rung)
        self._last_rung = int(rung[-1])

    def finish(self) -> Iterator[Found]:
        if self._held:
            yield from self._answers(Accesses.joined(self._held), np.array([_END]))

    def _sizes(self, filling: Filling, rung: Numbers) -> Numbers:
        limit = self._window.size
        written = np.minimum(filling.extents(), limit)
        # A doorbell with nothing new sends the last message again.
        filled = np.maximum.accumulate(np.where(written > 0, np.arange(1, len(rung) + 1), 0))
        sizes = np.append(self._last_extent, written)[filled]
        self._last_extent = int(sizes[-1])
        if self._fixed:
            sizes = np.full(len(rung), min(self._fixed, limit))
        if (part := self._counted) and (length := part.length) and (end := byte_range(length)[1]) <= limit:
            head = filling.contents(np.full(len(rung), end))
            columns = head.starts[:, None] + np.arange(length.addr, end)
            words = np.zeros((len(rung), 8), np.uint8)
            words[:, : end - length.addr] = head.flat[columns]
            count = np.clip(natural_values(length, words.view("<u8").ravel()).astype(np.float64), 0, 1 << 40)
            stated = np.maximum(part.payload_range(count.astype(np.int64))[1], end)
            is_stated = head.known[columns[:, length.place.lsb // 8 :]].all(axis=1)
            absurd = is_stated & (stated > limit)
            fault = f"{length.name} reaches past the window's {limit:,} bytes, so only what was written is read"
            self._note(fault, rung[absurd])
            sizes = np.where(is_stated & ~absurd, stated, sizes)
        resent = np.cumsum(np.maximum(sizes - np.maximum(written, _CUT_TO), 0))
        if (over := (resent > self._spare) & (sizes > np.maximum(written, _CUT_TO))).any():
            self._note(f"over {_RESENT_BYTES >> 20} MiB were sent again unwritten, so the rest is cut off", rung[over])
            sizes = np.where(over, np.maximum(written, _CUT_TO), sizes)
        self._spare -= int(resent[-1])
        return sizes

    def _answers(self, accesses: Accesses, rung: Numbers) -> Iterator[Found]:
        """What is read between two doorbells answers the first."""
        window, requests = self._window, np.append(self._last_rung, rung[:-1])
        if window.done and self._done is not None:
            seen = accesses.seq[~accesses.is_write & accesses.signals(self._done, window.done)]
            first = np.append(seen, _END)[np.searchsorted(seen, requests)]
            is_done = (first < rung) & (requests >= 0)
            self.done.append((requests[is_done], first[is_done]))
        if self._reply is None:
            return
        inside = accesses.inside(self._reply, window.reply_size)
        # Once the driver writes there, what it reads back is its next request.
        written = accesses.seq[inside & accesses.is_write]
        reused = np.append(written, _END)[np.searchsorted(written, requests, "right")]
        reads = _from(accesses, inside & ~accesses.is_write, self._reply)
        turn = np.searchsorted(rung, reads.seq)
        is_reply = (requests[turn] >= 0) & (reads.seq < reused[turn])
        reads, turn = reads.take(is_reply), turn[is_reply]
        if len(turn):
            last = np.flatnonzero(np.diff(turn, append=-1))
            filling = Filling(reads, reads.seq[last])
            contents = filling.contents(np.minimum(filling.extents(), window.reply_size))
            route = self._route(FROM_DEVICE, self.queue.reply_space)
            yield _found(route, reads.seq[last], contents, answers=requests[turn[last]])


class _PairReader(Reader):
    def __init__(self, db: Database, chip: Chip, queue: Queue, device: str, pair: WordPair) -> None:
        super().__init__(db, chip, queue, device)
        self._width = pair.width
        ways = {TO_DEVICE: pair.send, FROM_DEVICE: pair.receive}
        self._words = {way: [self._watch(word, pair.width) for word in words] for way, words in ways.items() if words}
        self._held: dict[str, list[Accesses]] = {way: [] for way in ways}

    def feed(self, accesses: Accesses) -> Iterator[Found]:
        for way, words in self._words.items():
            size = self._width * len(words)
            position = np.full(len(accesses.seq), size, np.uint64)
            for number, addr in enumerate(words):
                inside = accesses.inside(addr, self._width)
                position[inside] = accesses.offset[inside] - np.uint64(addr) + np.uint64(number * self._width)
            wanted = (position < size) & (accesses.is_write == (way == TO_DEVICE))
            if self.queue.is_on_any_device:
                wanted &= accesses.width == self._width
            own = accesses._replace(offset=position).take(wanted)
            if (whole := _through(self._held[way], own, own.offset + own.width >= size)) is None:
                continue
            moved = whole.seq[whole.offset + whole.width >= size]
            if self.queue.is_on_any_device:
                # On a device that nobody named, only all the words in their order are taken for a message.
                ends = np.searchsorted(whole.seq, moved)[:, None] + np.arange(1 - len(words), 1)
                ends = ends[
                    (ends[:, 0] >= 0) & (whole.offset[ends % len(whole.seq)] == range(0, size, self._width)).all(1)
                ]
                whole, moved = whole.take(ends.ravel()), whole.seq[ends[:, -1]]
            if len(moved):
                yield _found(self._route(way), moved, Filling(whole, moved).contents(np.full(len(moved), size)))


class _IndexReader(Reader):
    def __init__(self, db: Database, chip: Chip, queue: Queue, device: str, pair: IndexData) -> None:
        super().__init__(db, chip, queue, device)
        self._pair = pair
        self._index, self._data = self._watch(pair.index), self._watch(pair.data)
        self._chosen: tuple[int, int, int] = -1, 0, 0
        """The last write to the index: its seq and value, and the accesses to the data since."""

    def feed(self, accesses: Accesses) -> Iterator[Found]:
        pair = self._pair
        chosen = accesses.take(accesses.is_write & (accesses.offset == np.uint64(self._index)))
        data = accesses.take(accesses.offset == np.uint64(self._data))
        seqs, values = np.append(self._chosen[0], chosen.seq), np.append(np.uint64(self._chosen[1]), chosen.value)
        firsts = np.append(-self._chosen[2], np.searchsorted(data.seq, chosen.seq))
        self._chosen = int(seqs[-1]), int(values[-1]), len(data.seq) - int(firsts[-1])
        choice = np.searchsorted(seqs, data.seq) - 1
        steps = np.arange(len(choice)) - firsts[choice]
        index = (values[choice] & np.uint64(pair.mask)) // np.uint64(pair.mask & -pair.mask)
        index += (steps * pair.increment).astype(np.uint64)
        self._note("the index was not written before, so the access is no message", data.seq[seqs[choice] < 0])
        # An index write with other bits set says more than its message does.
        carries = (steps == 0) & (values[choice] & ~np.uint64(pair.mask) == 0)
        for way in (TO_DEVICE, FROM_DEVICE):
            if len(rows := np.flatnonzero((seqs[choice] >= 0) & (data.is_write == (way == TO_DEVICE)))):
                own, first = np.arange(len(rows)), carries[rows]
                column = binary_column(data.value[rows].astype("<u8"), 8 * own, data.width[rows])
                carriers = np.append(seqs[choice[rows]][first], data.seq[rows]), np.append(own[first], own)
                numbers = {"index": index[rows], "origin": index[rows] * np.uint64(pair.scale)}
                yield Found(self._route(way), data.seq[rows], column, carriers, None, numbers)


def reader_for(db: Database, chip: Chip, queue: Queue, device: str) -> Reader | None:
    """A queue's reader for one device. None if its messages aren't made of accesses, or have no place on the chip."""
    way = queue.transport
    try:
        if isinstance(way, RegisterWindow):
            return _WindowReader(db, chip, queue, device, way)
        if isinstance(way, WordPair):
            return _PairReader(db, chip, queue, device, way)
        return _IndexReader(db, chip, queue, device, way) if isinstance(way, IndexData) else None
    except _UnplacedError:
        return None
