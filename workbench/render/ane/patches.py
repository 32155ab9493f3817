"""What a patch changed and what a check found, in words."""

from collections.abc import Iterator, Mapping, Sequence

from decoders.ane.patching.tasks import FieldChange
from workbench.analysis.ane.checks import Checked, Fault
from workbench.core.text import count_of, number_spans, printable
from workbench.render.columns import aligned

__all__ = ["change_lines", "check_lines", "fault_texts"]

_RANGES_SHOWN = 4


def _tasks_text(tasks: Sequence[int]) -> str:
    """Such as `task 3`, `tasks 0-5, 9`, or `40 tasks` where they are scattered."""
    if len(spans := number_spans(tasks)) > _RANGES_SHOWN:
        return f"{count_of(len(tasks), 'task')} from {tasks[0]}"
    return f"task{'s' * (len(tasks) > 1)} {', '.join(spans)}"


def change_lines(changes: Mapping[FieldChange, Sequence[int]]) -> Iterator[str]:
    """A line for each change, however many tasks it is made in."""
    rows = (
        (_tasks_text(tasks), name, before or "absent", "->", after or "absent")
        for (name, before, after), tasks in changes.items()
    )
    return aligned((list(map(printable, row)) for row in rows), [False] * 5)


def fault_texts(faults: Sequence[Fault]) -> list[str]:
    """A line for each fault, however many tasks have it. They are not yet safe to print."""
    tasks: dict[str, list[int]] = {}
    for fault in faults:
        tasks.setdefault(fault.text, []).append(fault.task)
    return [f"{_tasks_text(numbers)}: {text}" for text, numbers in tasks.items()]


def check_lines(checked: Checked, tasks: int) -> Iterator[str]:
    """The lines of `mmio check`."""
    found = count_of(len(checked.faults), "fault") if checked.faults else "No fault found"
    yield f"{found} in {count_of(tasks, 'task')}."
    yield from (f"  {printable(text)}" for text in fault_texts(checked.faults))
    yield "Not checked:"
    yield from (f"  {printable(what)} ({_tasks_text(numbers)})" for what, numbers in checked.unchecked.items())
    yield "  bits with no name, and whatever else only a device can show"
