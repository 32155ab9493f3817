"""The filter language of `--where`, `where=` and the TUI. It is parsed, never evaluated as Python."""

from workbench.where.completion import Completion, complete
from workbench.where.filters import EventFilter, Filter, MessageFilter, TableFilter, TaskFilter, filter_for
from workbench.where.tokens import FilterError

__all__ = [
    "Completion",
    "EventFilter",
    "Filter",
    "FilterError",
    "MessageFilter",
    "TableFilter",
    "TaskFilter",
    "complete",
    "filter_for",
]
