"""Comparing the lines of two logs that could not be read."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from captures.errors import InputError
from workbench.analysis.diffing.change import Change, change_of
from workbench.analysis.diffing.options import Options
from workbench.core.run import RunData

__all__ = ["check_readable", "unreadable_rows"]

_KIND = "unreadable"


def _count(run: RunData) -> int:
    return int(run.info.details.get("account", {}).get(_KIND, 0))


def check_readable(run: RunData) -> None:
    """Two logs of which nothing could be read would seem to be the same."""
    if not run.is_program and "account" in run.info.details and not len(run.capture):
        raise InputError(
            f"none of its events could be read, so there is nothing to compare: {'; '.join(run.notices[:1])}", run.name
        )


def _row(name: str, a: str | None, b: str | None, detail: str = "") -> Change:
    return Change(
        change_of(a, b), name, _KIND, None, a, b, _KIND, None, _KIND, a_text=a or "", b_text=b or "", detail=detail
    )


def unreadable_rows(a: RunData, b: RunData, options: Options) -> Iterator[Change]:
    """A row for each that the other log lacks. Under a filter, which can't judge them, the notices tell of them."""
    if not options.wants(_KIND, _KIND) or options.devices or options.between or options.where:
        return
    kept: list[dict[str, Any]] = [run.info.details.get(_KIND, {}) for run in (a, b)]
    for side, (own, other) in enumerate((kept, kept[::-1])):
        theirs = Counter(line["text"] for line in other.get("lines", ()))
        for line in own.get("lines", ()):
            theirs[line["text"]] -= 1
            if theirs[line["text"]] < 0:
                in_a, in_b = (None, line["text"]) if side else (line["text"], None)
                yield _row(f"line {line['line']}", in_a, in_b, line["cause"])
    more = [_count(run) - len(own.get("lines", ())) for run, own in zip((a, b), kept, strict=True)]
    if more[0] != more[1] or kept[0].get("rest") != kept[1].get("rest"):
        yield _row("further lines", f"{more[0]:,}", f"{more[1]:,}", "they differ, but their text was not kept")
