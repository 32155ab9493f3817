"""How task descriptors are framed, as Construct definitions that parse and build.

Rests on docs/reference/neural-engine.md. This also runs inside m1n1, so it has only the standard library and construct.
"""

from __future__ import annotations

import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, ClassVar, NamedTuple

from captures.errors import InputError

__all__ = ["MAX_TASKS", "Bits", "Frame", "Framing", "FramingError", "Record", "Task", "framing_for"]

MAX_TASKS = 1_000_000

Span = tuple[int, int]


class FramingError(InputError):
    """A task stream breaks off or contradicts itself at a byte offset."""

    def __init__(self, cause: str, offset: int, needs: int | None = None) -> None:
        super().__init__(cause, place=f"offset {offset:#x}")
        self.offset = offset
        self.needs = needs
        """If more bytes could mend it: how long the stream has to be."""


class Bits(NamedTuple):
    """A run of bits in a word. `of` also takes a NumPy array or a Construct expression."""

    lsb: int
    width: int

    @property
    def mask(self) -> int:
        return ((1 << self.width) - 1) << self.lsb

    def of(self, word: Any) -> Any:
        """The value of these bits."""
        return (word >> self.lsb) & ((1 << self.width) - 1)

    def put(self, word: int, value: int) -> int:
        """The word with these bits replaced."""
        if not 0 <= value < 1 << self.width:
            raise ValueError(f"{value:#x} does not fit in {self.width} bits")
        return word & ~self.mask | value << self.lsb


class Record(NamedTuple):
    """A word that names registers, and the values for them."""

    word: int
    values: tuple[int, ...]


class Frame(NamedTuple):
    """Where a task lies in its stream, in bytes."""

    offset: int
    size: int


class Task(NamedTuple):
    """One descriptor. `header` has the extra word of an extended header, and `padding` counts trailing zero words."""

    header: tuple[int, ...]
    records: tuple[Record, ...]
    padding: int = 0

    @property
    def size(self) -> int:
        """Its length in bytes."""
        return 4 * (len(self.header) + sum(1 + len(record.values) for record in self.records) + self.padding)


def _word(data: bytes, offset: int) -> int:
    return int.from_bytes(data[offset : offset + 4], "little")


@dataclass(frozen=True)
class Framing:
    """What both framings share: a header, perhaps one more word, then records to the end of the task."""

    header_words: int
    closing_record: int | None = None
    alignment: ClassVar[int] = 4
    largest_task: ClassVar[int] = 0
    opening: ClassVar[bytes] = b""

    def is_extended(self, last_header_word: Any) -> Any:
        """Whether one more word follows the header."""
        return last_header_word & 3 == 3

    def count(self, word: Any) -> Any:
        """How many values follow a record word. Also takes a NumPy array or a Construct expression."""
        raise NotImplementedError

    def addresses(self, word: int) -> Sequence[int]:
        """The byte addresses that a record word names."""
        raise NotImplementedError

    def tag(self, word: int) -> int:
        """The bits of a record word that name no register."""
        return 0

    def slot(self, word: int) -> int | None:
        """The buffer slot that a record's addresses count from, if it has one."""
        return self.slot_in_tag(self.tag(word))

    def slot_in_tag(self, tag: int) -> int | None:
        """The buffer slot that a tag gives, if any."""
        return None

    def tag_of_slot(self, slot: int | None) -> int:
        """The tag that gives a slot and nothing else."""
        return self.tag(self.record(0, [0], slot).word)

    def record(self, addr: int, values: Sequence[int], slot: int | None = None) -> Record:
        """Make a record for consecutive registers."""
        raise NotImplementedError

    def frames(self, data: bytes, first_size: int | None = None, count: int | None = None) -> Iterator[Frame]:
        """Find the tasks of a stream. The first task's size and the count come from a container or a doorbell."""
        return map(Frame._make, self.spans(data, first_size, count))

    def spans(self, data: bytes, first_size: int | None = None, count: int | None = None) -> Iterator[Span]:
        """`frames` as plain pairs, which are much quicker to make."""
        raise NotImplementedError

    def build_stream(self, tasks: Sequence[Task]) -> bytes:
        """Lay tasks out as a stream, filling in their sizes and links."""
        stream = bytearray(self.opening)
        for task, following in zip(tasks, [*tasks[1:], None]):
            room = task.size + -task.size % self.alignment if following else 0
            frame = Frame(len(stream) + room, following.size) if following else None
            stream += self.build_task(self.positioned(task, frame)).ljust(room, b"\0")
        return bytes(stream)

    def positioned(self, task: Task, following: Frame | None) -> Task:
        """A task whose header gives its own size, or the place of the next task."""
        raise NotImplementedError

    def announces(self, data: bytes) -> bool:
        """Whether a stream opens in a way that only this framing has."""
        return False

    def position_bits(self) -> dict[int, int]:
        """The header bits that only say how long a task is and where the next one lies, by byte offset."""
        raise NotImplementedError

    def parse_task(self, data: bytes, frame: Frame) -> Task:
        """Parse the task in a frame."""
        header_struct, record_struct = _definitions(self)
        position, end = frame.offset, frame.offset + frame.size
        self._need_header(data, frame)
        parsed = header_struct.parse(data[position:end])
        header = (*parsed.words, *parsed.extension)
        position += 4 * len(header)
        records = []
        while position < end and not self.is_padding(data, position, end):
            word = _word(data, position)
            stop = position + 4 + 4 * self.count(word)
            if stop > end:
                raise FramingError(
                    f"record {word:#010x} has {self.count(word)} values and runs {stop - end} bytes past "
                    f"the end of its task ({frame.offset:#x} to {end:#x})",
                    position,
                )
            parsed = record_struct.parse(data[position:stop])
            records.append(Record(parsed.word, tuple(parsed["values"])))
            position = stop
        return Task(header, tuple(records), (end - position) // 4)

    def build_task(self, task: Task) -> bytes:
        """The bytes of a task, exactly as given."""
        header_struct, record_struct = _definitions(self)
        words, extension = task.header[: self.header_words], task.header[self.header_words :]
        parts = [header_struct.build({"words": list(words), "extension": list(extension)})]
        parts += [record_struct.build({"word": record.word, "values": list(record.values)}) for record in task.records]
        return b"".join(parts) + bytes(4 * task.padding)

    def _header_size(self, data: bytes, offset: int) -> int:
        return 4 * (self.header_words + int(self.is_extended(_word(data, offset + 4 * self.header_words - 4))))

    def _need_header(self, data: bytes, frame: Frame) -> None:
        needed = self._header_size(data, frame.offset)
        if frame.size < needed:
            raise FramingError(f"a task of {frame.size} bytes is shorter than its header of {needed}", frame.offset)

    def is_padding(self, data: bytes, position: int, end: int) -> bool:
        """Whether the rest of a task is filler rather than records."""
        return False

    def _need(self, data: bytes, number: int, offset: int, size: int) -> None:
        if number >= MAX_TASKS:
            raise FramingError(f"more than {MAX_TASKS:,} tasks, which is the limit for one program", offset)
        if offset + size > len(data):
            cause = (
                f"cut short: task {number} needs bytes up to {offset + size:#x}, but the stream ends at {len(data):#x}"
            )
            raise FramingError(cause, offset, offset + size)


@cache
def _definitions(framing: Framing) -> tuple[Any, Any]:
    from construct import Array, Int32ul, Struct, this  # slow to import, and listings do without it

    last = this.words[framing.header_words - 1]
    header = Struct(
        "words" / Array(framing.header_words, Int32ul),
        "extension" / Array(last & last >> 1 & 1, Int32ul),
    )
    record = Struct("word" / Int32ul, "values" / Array(framing.count(this.word), Int32ul))
    return header.compile(), record.compile()


class _Linked(Framing):
    """Each header gives the next task's offset and size."""

    NEXT_SIZE = Bits(16, 9)
    NEXT_SIZE_AT, NEXT_OFFSET_AT = 4, 28
    LINK = struct.Struct(f"<{NEXT_SIZE_AT}xI{NEXT_OFFSET_AT - NEXT_SIZE_AT - 4}xI")
    ADDRESS, COUNT = Bits(0, 26), Bits(26, 6)
    alignment = 0x100
    largest_task = 4 << NEXT_SIZE.width

    def count(self, word: Any) -> Any:
        return self.COUNT.of(word) + 1

    def addresses(self, word: int) -> Sequence[int]:
        return range(self.ADDRESS.of(word), self.ADDRESS.of(word) + 4 * self.count(word), 4)

    def record(self, addr: int, values: Sequence[int], slot: int | None = None) -> Record:
        return Record(self.COUNT.put(self.ADDRESS.put(0, addr), len(values) - 1), tuple(values))

    def position_bits(self) -> dict[int, int]:
        return {self.NEXT_SIZE_AT: self.NEXT_SIZE.mask, self.NEXT_OFFSET_AT: 0xFFFFFFFF}

    def spans(self, data: bytes, first_size: int | None = None, count: int | None = None) -> Iterator[Span]:
        offset, size = 0, self._measure_first(data) if first_size is None else first_size
        seen: set[int] = set()
        end, surely_enough = len(data), 4 * self.header_words + 4
        size_shift, size_mask = self.NEXT_SIZE.lsb, self.NEXT_SIZE.mask
        while True:
            if (size | offset) & 3:
                raise FramingError(f"task {len(seen)} of {size} bytes is not made of aligned words", offset)
            if offset + size > end or size < surely_enough or len(seen) >= MAX_TASKS:
                self._need(data, len(seen), offset, size)
                self._need_header(data, Frame(offset, size))
            yield offset, size
            seen.add(offset)
            link = offset + self.NEXT_OFFSET_AT
            sizes, following = self.LINK.unpack_from(data, offset)
            if following in seen and following:
                raise FramingError(f"the task list loops: task {len(seen) - 1} links back to {following:#x}", link)
            if len(seen) == count:
                return
            if not following:
                break
            if offset <= following < offset + size:
                raise FramingError(f"task {len(seen) - 1} links to {following:#x}, inside itself", link)
            offset, size = following, 4 * ((sizes & size_mask) >> size_shift) + 4
        if count is not None:
            raise FramingError(f"the task list ends after {len(seen)} tasks, but {count} were announced", link)

    def positioned(self, task: Task, following: Frame | None) -> Task:
        header, size_word = list(task.header), self.NEXT_SIZE_AT // 4
        header[size_word] = self.NEXT_SIZE.put(header[size_word], following.size // 4 - 1 if following else 0)
        header[self.NEXT_OFFSET_AT // 4] = following.offset if following else 0
        return task._replace(header=tuple(header))

    def is_padding(self, data: bytes, position: int, end: int) -> bool:
        return not _word(data, position) and not any(data[position:end])

    def _measure_first(self, data: bytes) -> int:
        self._need(data, 0, 0, self._header_size(data, 0))
        position: int = self._header_size(data, 0)
        limit = self.largest_task
        while position < len(data) and (word := _word(data, position)):
            stop: int = position + 4 + 4 * self.count(word)
            if stop > limit:
                raise FramingError(
                    f"the first task runs past {limit:#x} bytes, the most that a task can have", position
                )
            if stop > len(data):
                cause = (
                    f"cut short: record {word:#010x} needs bytes up to {stop:#x}, but the stream ends at {len(data):#x}"
                )
                raise FramingError(cause, position, stop)
            position = stop
            # Weights may follow at once, and would read as plausible records.
            if self.ADDRESS.of(word) == self.closing_record:
                return position
        if self.closing_record is not None and position + 4 > len(data):
            cause = f"cut short: the first task ends before its last record, the one for {self.closing_record:#x}"
            raise FramingError(cause, position, position + 4)
        if position == self._header_size(data, 0):
            raise FramingError("the first task has no records", position)
        return position


class _Packed(Framing):
    """Tasks follow each other, and each gives its own size."""

    SIZE = Bits(16, 11)
    INDEX, RUN, MASK, IS_MASKED = Bits(0, 15), Bits(15, 6), Bits(15, 16), Bits(31, 1)
    TAG, SLOT, HAS_SLOT = Bits(21, 10), Bits(23, 6), Bits(29, 1)
    alignment = 16
    largest_task = 4 * ((1 << SIZE.width) - 1)
    opening = (1).to_bytes(16, "little")

    def count(self, word: Any) -> Any:
        masked = self.IS_MASKED.of(word)
        # The mask's set bits, summed in pairs, fours and eights: plain arithmetic serves all three kinds of word.
        ones = self.MASK.of(word)
        ones = ones - ((ones >> 1) & 0x5555)
        ones = (ones & 0x3333) + ((ones >> 2) & 0x3333)
        ones = ((ones + (ones >> 4)) & 0x0F0F) % 255
        return 1 + masked * ones + (masked ^ 1) * self.RUN.of(word)

    def addresses(self, word: int) -> Sequence[int]:
        first = 4 * self.INDEX.of(word)
        if not self.IS_MASKED.of(word):
            return range(first, first + 4 * self.RUN.of(word) + 4, 4)
        mask = self.MASK.of(word)
        return [first] + [first + 4 + 4 * bit for bit in range(self.MASK.width) if mask >> bit & 1]

    def tag(self, word: int) -> int:
        return 0 if self.IS_MASKED.of(word) else int(self.TAG.of(word))

    def slot_in_tag(self, tag: int) -> int | None:
        word = self.TAG.put(0, tag)
        return int(self.SLOT.of(word)) if self.HAS_SLOT.of(word) else None

    def record(self, addr: int, values: Sequence[int], slot: int | None = None) -> Record:
        word = self.RUN.put(self.INDEX.put(0, addr // 4), len(values) - 1)
        return Record(word if slot is None else self.HAS_SLOT.put(self.SLOT.put(word, slot), 1), tuple(values))

    def announces(self, data: bytes) -> bool:
        return data[: len(self.opening)] == self.opening

    def position_bits(self) -> dict[int, int]:
        return {0: self.SIZE.mask}

    def spans(self, data: bytes, first_size: int | None = None, count: int | None = None) -> Iterator[Span]:
        offset = found = 0
        end, size_shift, size_mask = len(data), self.SIZE.lsb, self.SIZE.mask
        unpack, alignment = struct.Struct("<I").unpack_from, self.alignment
        while found != count and offset < end:
            word = unpack(data, offset)[0] if offset + 4 <= end else _word(data, offset)
            size = 4 * ((word & size_mask) >> size_shift)
            if size:
                if offset + size > end or found >= MAX_TASKS:
                    self._need(data, found, offset, size)
                yield offset, size
                found += 1
            elif offset + self.alignment > len(data) and any(data[offset:]):
                self._need(data, found, offset, self.alignment)
            offset += size + -size % alignment or alignment
        if count is None and found and end % 4:
            raise FramingError(f"cut short: the stream ends inside a word, after task {found - 1}", end, offset)
        if found < (1 if count is None else count):
            wanted = "any task" if count is None else f"task {found} of {count}"
            raise FramingError(f"cut short: the stream ends before {wanted}", len(data), offset + self.alignment)

    def positioned(self, task: Task, following: Frame | None) -> Task:
        return task._replace(header=(self.SIZE.put(task.header[0], task.size // 4), *task.header[1:]))


def framing_for(name: str, header_words: int, closing_record: int | None = None) -> Framing:
    """The framing that a generation's database entry describes."""
    return {"linked": _Linked, "packed": _Packed}[name](header_words, closing_record)
