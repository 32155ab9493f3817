"""Which of a run's events, messages and tasks a diff's `where` lets through."""

from collections.abc import Sequence

from workbench.core.run import RunData
from workbench.where.filters import EventFilter, MessageFilter, TaskFilter, filter_for

__all__ = ["Where", "parse_where", "table_name"]

Where = EventFilter | MessageFilter | TaskFilter | None


def parse_where(text: str | None, runs: Sequence[RunData]) -> Where:
    """A filter whose names are known to any of the runs."""
    return filter_for(text, *runs) if text and text.strip() else None


def table_name(where: Where) -> str:
    """The table that a filter speaks of, which is then the only one compared."""
    return "tasks" if isinstance(where, TaskFilter) else "messages" if isinstance(where, MessageFilter) else "events"
