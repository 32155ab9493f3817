"""A task, for the inspector."""

from decoders.ane.task_fields import task_words
from decoders.words import Word, decode_word
from register_db.model.definitions import HEADER, TASK
from workbench.api.run import Run
from workbench.tui.models.inspected import Entry, Inspected, Margin, word_entries

__all__ = ["inspect_task"]


def inspect_task(run: Run, number: int) -> Inspected:
    """Every word of a task, and every field that its chip has, written or not."""
    task = run.task_set.task(number)
    layouts = {space: run.db.layout(space, run.chip) for space in (TASK, HEADER)}
    written = task_words(run.task_set.framing, task)
    last = {(word.space, word.addr): word for word in written}
    words: list[Word] = []
    margins: list[Margin] = []
    position: dict[tuple[str, int], int] = {}
    record = None
    for word in written:
        if word.record is not None and word.record != record:
            record = word.record
            words.append(Word(task.records[record].word))
            margins.append(Margin(word.offset - 4, "record"))
        notes = [] if word.slot is None else [f"slot {word.slot}"]
        notes += [] if last[word.space, word.addr] is word else ["overwritten"]
        position[word.space, word.addr] = len(words)
        words.append(decode_word(layouts[word.space], word.addr, word.value))
        margins.append(Margin(word.offset, ", ".join(notes)))
    entries: list[Entry] = []
    for space, layout in layouts.items():
        for addr in sorted({placed.addr for placed in layout.fields.values()} | {a for s, a in last if s == space}):
            block = layout.block_at(addr) or space
            if (at := position.get((space, addr))) is not None:
                entries += word_entries(block, words[at], at, margins[at].note)
                continue
            for placed in layout.fields_at(addr):
                where = f"{addr:#x}[{placed.place.bits}]"
                entries.append(Entry(block, placed.name, "absent", placed.place.status, where, None, 0, placed, True))
    return Inspected(f"Task {number}", words, margins, entries, ("task", number))
