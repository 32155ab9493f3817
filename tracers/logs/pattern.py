"""A tool's own debug lines, read with the user's regular expressions."""

import re
from collections.abc import Iterable, Iterator, Sequence

from captures.errors import InputError
from tracers.logs.columns import Heading, recognise_columns
from tracers.logs.delimited import column_key
from tracers.logs.maps import MappedRange
from tracers.logs.source import Line
from tracers.logs.tabular import Record, TabularReader

__all__ = ["PatternReader", "Patterns"]

Patterns = str | re.Pattern[str] | Sequence[str | re.Pattern[str]] | None
"""One pattern or several, of which a line takes the first that it matches."""

_EXAMPLE = r"(?P<kind>read|write)l: (?P<addr>\w+): (?P<value>\w+)"
_FUNCTION = re.compile(r"(?:read|write)(?:_?(?:8|16|32|64)|[bwlq])?(?![a-z0-9])", re.IGNORECASE)


class PatternReader(TabularReader):
    """A pattern's named groups are a table's columns, and each line that matches is a row."""

    name = "pattern"
    clock = "the log's own"

    def __init__(self, patterns: Patterns, maps: Sequence[MappedRange] = ()) -> None:
        super().__init__(maps)
        each = [patterns] if isinstance(patterns, str | re.Pattern) else patterns or ()
        self._patterns = [self._compile(pattern) for pattern in each]

    def _compile(self, given: str | re.Pattern[str]) -> tuple[re.Pattern[str], list[str], dict[str, Heading]]:
        try:
            pattern = re.compile(given)
        except (re.error, OverflowError, RecursionError) as error:
            raise InputError(f"--pattern is no regular expression: {error}") from None
        groups = list(pattern.groupindex)
        columns = recognise_columns([column_key(group) for group in groups])
        needed = {"kind": {"kind", "is_write"}, "addr or offset": {"addr", "offset", "name"}, "value": {"value"}}
        if missing := [words for words, roles in needed.items() if not roles & columns.keys()]:
            raise InputError(f"--pattern has no group named {', nor '.join(missing)}; write it like {_EXAMPLE}")
        for at in sorted(set(range(len(groups))) - {column.at for column in columns.values()}):
            self.account.warn(f"the pattern's group {groups[at]} is no column of a capture, and is left out")
        return pattern, groups, columns

    def records(self, lines: Iterable[Line], unended: int | None) -> Iterator[Record]:
        for number, line in lines:
            for pattern, groups, columns in self._patterns:
                if match := pattern.search(line):
                    cells = [_cell(match, group) for group in groups]
                    if (kind := columns.get("kind")) and (word := _FUNCTION.search(cells[kind.at])):
                        cells[kind.at] = word[0]  # of a name such as bus_writel
                    open_ended = number == unended and match.end(groups[-1]) == len(line)
                    yield Record(number, columns, cells, open_ended=open_ended)
                    break


def _cell(match: re.Match[str], group: str) -> str:
    """A group's text, with the 0x that the pattern left outside it."""
    text, start = (match[group] or "").strip(), match.start(group)
    return f"0x{text}" if text and match.string[max(0, start - 2) : start] in ("0x", "0X") else text
