"""The lists of a JSON report that are about programs."""

from collections.abc import Iterable
from typing import Any

from workbench.analysis.diffing.comparison import Comparison

__all__ = ["task_tables"]


def task_tables(diff: Comparison) -> dict[str, Iterable[dict[str, Any]]]:
    """The paired layers, the fields that moved, and the bits that can't be matched."""
    return {
        "layers": (row._asdict() for row in diff.tasks.plans.rows()),
        "layout": (row._asdict() for row in diff.moved),
        "unmatched": (row._asdict() for row in diff.unmatched_bits),
    }
