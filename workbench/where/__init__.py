"""The filter language of `--where`, `where=` and the TUI. It is parsed, never evaluated as Python."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from workbench.where.tokens import FilterError

if TYPE_CHECKING:
    from workbench.where.completion import Completion, complete
    from workbench.where.filters import EventFilter, Filter, MessageFilter, TableFilter, TaskFilter, filter_for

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


def __getattr__(name: str) -> Any:
    """On first use, since these import Arrow and a diff of small programs needs only the grammar."""
    if name not in __all__:
        raise AttributeError(name)
    module = "completion" if name in ("Completion", "complete") else "filters"
    return getattr(import_module(f"{__name__}.{module}"), name)
