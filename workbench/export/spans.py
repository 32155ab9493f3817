"""A stretch of a run, given by event numbers or marks."""

from captures.errors import InputError
from register_db.errors import did_you_mean
from workbench.core.run import RunData

__all__ = ["find_span"]


def find_span(run: RunData, span: str) -> tuple[int, int]:
    """The first and last event of `FIRST..LAST`. Each end is an event's number, a mark's text, or left out."""
    first, dots, last = (part.strip() for part in span.partition(".."))
    if not dots:
        raise InputError(f"a span is FIRST..LAST, such as 100..250 or 'start..end' for two marks, not {span!r}")
    start = _event(run, first, 0) if first else 0
    end = _event(run, last, start + 1) if last else len(run.capture) - 1
    if start >= len(run.capture):
        raise InputError(f"the span starts at event {start}, but there are {len(run.capture):,} events", run.name)
    if end < start:
        raise InputError(f"the span ends at event {end}, before it starts at {start}", run.name)
    return start, end


def _event(run: RunData, end: str, earliest: int) -> int:
    if end.isdecimal() and len(end) < 20:
        return int(end)
    marks = run.capture.rows_of_kind("mark")
    named = [mark["seq"] for mark in marks if mark["name"] == end]
    if not named:
        hint = did_you_mean(end, {mark["name"] or "" for mark in marks})
        raise InputError(f"it has no mark {end!r}{hint}", run.name)
    return int(next((seq for seq in named if seq >= earliest), named[-1]))
