"""Timestamps written as seconds and a fraction."""

import re

from tracers.logs.fields import Digits, Fields, Ignored, digits
from tracers.logs.rows import NumberColumn, Rows

__all__ = ["SECONDS", "join_time", "time_fields"]

SECONDS = r"(?P<seconds>[0-9]++)[.,](?P<fraction>[0-9]++)"

_LAST_SECOND = 2**63 // 10**9 - 1


def time_fields(match: re.Match[str] | None) -> Fields:
    """The fields of a match with the groups of `SECONDS`."""
    if match is None or not (match["seconds"] or match["fraction"]):
        return {}
    fields: Fields = {"seconds": digits(match, "seconds", 10)}
    if match["fraction"]:
        start, end = match.span("fraction")
        kept = min(end - start, 9)
        fields |= {"fraction": Digits(start, start + kept, 10), "fraction_ns": 10 ** (9 - kept)}
        fields["below_a_nanosecond"] = Ignored(start + kept, end)
    return fields


def join_time(rows: Rows) -> None:
    """Make `time_ns` from the columns of `time_fields`. A time that 64 bits can't hold is null."""
    if seconds := rows.numbers.get("seconds"):
        time = rows.number("fraction").values * rows.number("fraction_ns").values
        time += seconds.values * 10**9
        rows.numbers["time_ns"] = NumberColumn(time, seconds.valid & (seconds.values <= _LAST_SECOND))
