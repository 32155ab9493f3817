"""Showing a log as it comes through a pipe."""

import sys
from collections.abc import Callable, Iterable, Iterator

from workbench.cli.terminal import warn
from workbench.core.run import RunData

__all__ = ["print_as_it_grows"]


def print_as_it_grows(runs: Iterator[RunData], text_from: Callable[[RunData, int], Iterable[str]]) -> None:
    """For each longer run, print its new notices and the lines of its new events."""
    shown, warned = 0, set()
    for run in runs:
        for notice in run.notices:
            if notice not in warned:
                warned.add(notice)
                warn(f"{run.name}: {notice}")
        # Unlike `print_text`, this stops when its own reader leaves: the pipe may never end.
        sys.stdout.writelines(text_from(run, shown))
        sys.stdout.flush()
        shown = len(run.capture)
