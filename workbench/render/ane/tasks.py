"""Everything that tasks write, as plain data, and as text with equal neighbours of an array on one line.

A task's records decide which passages its text has, and each passage depends on one word or a few. So the order is
worked out once for all tasks with the same records, and a passage is written once for each value.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import groupby, repeat
from operator import call, getitem, itemgetter
from typing import Any, NamedTuple

from decoders.ane.summary import summarize_tasks
from decoders.ane.task_fields import TaskWord, task_words
from decoders.words import BitRange, Word, WordField, bit_runs, decode_word, word_layout
from register_db import Placed, Value
from register_db.model.definitions import DESCRIPTOR_SPACES, bits_text
from workbench.core.run import RunData
from workbench.render.json_lines import json_value
from workbench.render.memo import Memo

__all__ = ["TaskListing", "task_data"]

_STATUS_STYLES = {"unknown": "red", "hypothesis": "yellow"}
_TASKS_REMEMBERED = 8192


def task_data(run: RunData, task: int) -> dict[str, Any]:
    """A task as JSON holds it. A field that the task doesn't write is left out."""
    values: dict[str, Value] = {}
    unknown = []
    parsed = run.task_set.task(task)
    words = task_words(run.task_set.framing, parsed)
    layouts = {space: run.db.layout(space, run.chip) for space in DESCRIPTOR_SPACES}
    for (space, addr), last in sorted({(word.space, word.addr): word.value for word in words}.items()):
        decoded = decode_word(layouts[space], addr, last)
        values |= {placed.name: value for placed, value in decoded.values}
        unknown += [BitRange(space, addr, *bits)._asdict() for bits in bit_runs(decoded.unknown)]
    submission = int(run.run_tasks.submission[task])
    return {
        "task": task,
        "submission": submission if submission >= 0 else None,
        "summary": run.summary(task),
        "fields": {name: json_value(value) for name, value in values.items()},
        "unknown_set_bits": unknown,
        "header": list(parsed.header),
        "writes": [
            {"record": word.record, "slot": word.slot, "addr": word.addr, "value": word.value, "tag": word.tag}
            for word in words
            if word.record is not None
        ],
    }


class _Write(NamedTuple):
    """All but the value of a word that a task writes."""

    space: str
    addr: int
    remark: str
    is_last: bool
    offset: int | None


class _Item(NamedTuple):
    """What may get a line: a field of a word, or else the word's bits that have no name."""

    field: WordField | None
    word: Word
    block: str
    write: _Write


class _Plan(NamedTuple):
    """For each passage of a task: what picks its values from the task's words, and its text by those values."""

    pickers: list[Callable[[list[int]], Any]]
    passages: list[Memo[Any]]


class TaskListing:
    """Writes a run's tasks. `offsets` adds where each word lies in its task."""

    def __init__(self, run: RunData, paint: Callable[[str, str], str], nonzero: bool, offsets: bool) -> None:
        self._run, self._paint, self._nonzero, self._offsets = run, paint, nonzero, offsets
        self._layouts = {space: run.db.layout(space, run.chip) for space in DESCRIPTOR_SPACES}
        self._plans: dict[int, _Plan] = {}
        self._items: dict[_Write, list[_Item]] = {}
        self._passages: dict[tuple[object, ...], Memo[Any]] = {}

    def text(self, tasks: Sequence[int], brief: bool) -> Iterator[str]:
        """The lines of each task, as one piece."""
        run = self._run
        submissions = run.run_tasks.submission[tasks].tolist()
        rows = zip(tasks, summarize_tasks(run.operands, tasks), submissions, strict=True)
        for count, (task, summary, submission) in enumerate(rows):
            if not count % _TASKS_REMEMBERED:
                self._plans, self._passages = {}, {}
            title = f"task {task}  {summary}" + (f"  (submitted at event {submission})" if submission >= 0 else "")
            yield f"{title}\n" if brief else f"\n{self._paint(title, 'bold')}\n{self._body(task)}"

    def _body(self, task: int) -> str:
        tasks = self._run.task_set
        arrangement = int(tasks.arrangements[task])
        if arrangement not in self._plans:
            self._plans[arrangement] = self._plan(task_words(tasks.framing, tasks.blank_task(task)))
        pickers, passages = self._plans[arrangement]
        return "".join(map(getitem, passages, map(call, pickers, repeat(tasks.words(task)))))

    def _plan(self, words: list[TaskWord]) -> _Plan:
        last = {word[:2]: word for word in words}
        # An array's elements come together, at the place of the first.
        blocks: dict[str, dict[object, list[tuple[int, _Item]]]] = {}
        for word in sorted(words, key=itemgetter(0, 1)):
            position, is_last = word.offset // 4, last[word[:2]] is word
            items = self._items_of(word, is_last)
            groups = blocks.setdefault(items[0].block, {})
            for item in items:
                key = item.field.placed.field.name if item.field and is_last else position
                groups.setdefault(key, []).append((position, item))
        plan = _Plan([], [])
        in_order = (group for groups in blocks.values() for group in groups.values())
        for positions, same in groupby(in_order, lambda group: [*dict(group)]):
            groups_here = [[(positions.index(position), item) for position, item in group] for group in same]
            identity = tuple([(at, id(item)) for group in groups_here for at, item in group])
            if identity not in self._passages:
                self._passages[identity] = Memo(partial(self._passage, groups_here))
            plan.pickers.append(itemgetter(*positions))
            plan.passages.append(self._passages[identity])
        return plan

    def _items_of(self, word: TaskWord, is_last: bool) -> list[_Item]:
        remark = "" if word.slot is None else f" in slot {word.slot}"
        if word.tag and word.tag != self._run.task_set.framing.tag_of_slot(word.slot):
            remark += f" (record bits {word.tag:#x})"
        remark += "" if is_last else " (overwritten)"
        write = _Write(word.space, word.addr, remark, is_last, word.offset if self._offsets else None)
        if write not in self._items:
            layout = self._layouts[word.space]
            blank = Word(0, word.space, word.addr, 32, *word_layout(layout, word.addr))
            block = layout.block_at(word.addr) or word.space
            self._items[write] = [_Item(field, blank, block, write) for field in (*blank.fields, None)]
        return self._items[write]

    def _passage(self, groups: list[list[tuple[int, _Item]]], picked: int | tuple[int, ...]) -> str:
        values = picked if isinstance(picked, tuple) else (picked,)
        return "".join([line for group in groups for line in self._lines([(item, values[at]) for at, item in group])])

    def _lines(self, group: list[tuple[_Item, int]]) -> Iterator[str]:
        fields = [(item, item.field, value) for item, value in group if item.field]
        texts = [field.placed.format(field.placed.decode(field.own_word(value))) for _, field, value in fields]
        start = 0
        for stop, (item, field, _) in enumerate(fields, 1):
            following = fields[stop] if stop < len(fields) else None
            is_alike = following and texts[stop] + following[0].write.remark == texts[start] + item.write.remark
            if not (following and is_alike and _are_neighbours(field.placed, following[1].placed)):
                (item, (first, _), value), last = fields[start], field.placed
                name = first.name if first is last else f"{first.field.name}[{first.index[0]}..{last.index[0]}]"
                yield self._line(item, name, texts[start], first.place.bits, first.place.status, first.raw(value))
                start = stop
        item, value = group[-1]
        if not item.field and (value & ~item.word.named or not item.word.fields):
            space, addr = item.write[:2]
            whole = [BitRange(space, addr, 0, item.word.bits)]
            for bits in item.word._replace(value=value).unknown_ranges() if item.word.fields else whole:
                name, raw = str(bits) if space == item.block else f"{item.block} {bits}", bits.raw(value)
                yield self._line(item, name, f"{raw:#x}", bits_text(bits.lsb, bits.width), "unknown", raw)

    def _line(self, item: _Item, name: str, value: str, bits: str, status: str, raw: int) -> str:
        write = item.write
        is_zero = not raw and not write.remark
        if is_zero and self._nonzero:
            return ""
        offset = "" if write.offset is None else f"@{write.offset:<#6x} "
        text = f"  {name:<44} {value + write.remark:<18} {f'{write.addr:#x}[{bits}]':<16} {offset}{status}"
        return self._paint(text, _STATUS_STYLES.get(status, "dim" if is_zero else "")) + "\n"


def _are_neighbours(one: Placed, following: Placed) -> bool:
    return one.field.name == following.field.name and len(one.index) == 1 and following.index[0] == one.index[0] + 1
