"""Setting bits in one task, with a new record where the task doesn't write their register."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from captures.errors import InputError
from decoders.ane.framing import Framing, Record, Task
from decoders.ane.patching.assignments import Assignment
from decoders.ane.task_fields import task_words
from decoders.words import BitRange, decode_word
from register_db import Layout
from register_db.model.definitions import HEADER, TASK

__all__ = ["FieldChange", "changed_fields", "edit_task"]


class FieldChange(NamedTuple):
    """A field or unnamed bits before and after an edit, as text. None is absent."""

    name: str
    before: str | None
    after: str | None


def edit_task(
    framing: Framing, layouts: Mapping[str, Layout], task: Task, edits: Sequence[Assignment]
) -> tuple[Task, list[str]]:
    """The task with the bits set, and what had to be assumed. Its size and links are for the stream to mend."""
    words: dict[str, dict[int, tuple[int, int]]] = {HEADER: {}, TASK: {}}
    for (bits, _), word in edits:
        mask, value = words[bits.space].get(bits.addr, (0, 0))
        if (value ^ word) & mask & bits.mask:
            raise InputError(f"two edits give {bits} different values")
        words[bits.space][bits.addr] = mask | bits.mask, value | word
    records, notices = list(task.records), []
    for addr, (mask, value) in sorted(words[TASK].items()):
        written = [at for at, record in enumerate(records) if addr in framing.addresses(record.word)]
        if written:
            record = records[written[-1]]
            values, position = list(record.values), framing.addresses(record.word).index(addr)
            values[position] = values[position] & ~mask | value
            records[written[-1]] = record._replace(values=tuple(values))
        else:
            usual, zeroed = _default_word(layouts[TASK], addr, mask)
            _add_record(framing, layouts[TASK], records, addr, usual & ~mask | value)
            notices += [f"{', '.join(zeroed)}: in the added register, and with no known default, so 0"] * bool(zeroed)
    return Task(_edit_header(framing, task.header, words[HEADER]), tuple(records), task.padding), notices


def _edit_header(framing: Framing, header: Sequence[int], words: Mapping[int, tuple[int, int]]) -> tuple[int, ...]:
    extra = 4 * framing.header_words
    edited = [*header, 0][: framing.header_words + 1]
    for addr, (mask, value) in words.items():
        if addr > extra:
            raise InputError(f"a header ends at {extra:#x}, so it has no word {addr:#x}")
        if (edited[addr // 4] ^ value) & mask & framing.position_bits().get(addr, 0):
            raise InputError(f"these bits of header+{addr:#x} give a size or a link, which follow from the tasks")
        edited[addr // 4] = edited[addr // 4] & ~mask | value
    is_extended, announcing = framing.is_extended(edited[-2]), BitRange(HEADER, extra - 4, 0, 2)
    if extra in words and not is_extended:
        raise InputError(f"it has no word header+{extra:#x}; set {announcing}=3 too, which announces that word")
    if is_extended and extra not in words and len(header) == framing.header_words:
        raise InputError(f"{announcing}=3 announces one more header word, so give header+{extra:#x} too")
    return tuple(edited if is_extended else edited[:-1])


def _default_word(layout: Layout, addr: int, given: int) -> tuple[int, list[str]]:
    """A register with each field at its default, and the fields outside the given bits that have none."""
    fields = layout.fields_at(addr)
    word = sum(placed.encode(placed.place.default) for placed in fields if placed.place.default is not None)
    return word, [placed.name for placed in fields if placed.place.default is None and placed.place.mask & ~given]


def _add_record(framing: Framing, layout: Layout, records: list[Record], addr: int, value: int) -> None:
    refusal = f"it doesn't write task+{addr:#x}, and no record can be added"
    if layout.spans and layout.block_at(addr) is None:
        raise InputError(f"{refusal}: that address lies in no block of {layout.chip}")
    record = framing.record(addr, [value])
    if not record.word and framing.closing_record is not None:
        raise InputError(f"{refusal}: its record word would be 0, which ends a task")
    takes_slots = framing.slot(framing.record(addr, [value], 1).word) is not None
    if takes_slots and any(placed.place.type == "address" for placed in layout.fields_at(addr)):
        raise InputError(f"{refusal}: an address's record names its buffer's slot, which only the compiler knows")
    starts = [framing.addresses(other.word)[0] for other in records]
    # Beside the record before it in address, and never behind the one that closes a task.
    earlier = max((start for start in starts if start < addr), default=None)
    position = 0 if earlier is None else starts.index(earlier) + (earlier != framing.closing_record)
    records.insert(position, record)


def changed_fields(framing: Framing, layouts: Mapping[str, Layout], before: Task, after: Task) -> Iterator[FieldChange]:
    """Every field and run of unnamed bits that differs between two forms of a task."""
    old, new = ({(w.space, w.addr): w.value for w in task_words(framing, task)} for task in (before, after))
    for space, addr in sorted(old.keys() | new.keys()):
        sides = old.get((space, addr)), new.get((space, addr))
        if sides[0] == sides[1]:
            continue
        differing = (sides[0] or 0) ^ (sides[1] or 0)
        word = decode_word(layouts[space], addr, differing)
        for placed, _ in word.fields:
            if None in sides or differing & placed.place.mask:
                yield FieldChange(placed.name, *(None if w is None else placed.format(placed.decode(w)) for w in sides))
        unnamed = word.unknown_ranges() if word.fields or differing else (BitRange(space, addr, 0, 32),)
        for bits in unnamed:
            yield FieldChange(str(bits), *(None if w is None else f"{bits.raw(w):#x}" for w in sides))
