"""The table of samples and their labels."""

import os
import re
import unicodedata
from collections.abc import Sequence
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

from captures.errors import InputError
from register_db import Placed
from register_db.errors import did_you_mean
from tracers.logs import read_table

__all__ = ["Label", "LabelTable", "LabelValue", "LabelledSample", "read_labels"]

LabelValue = int | Fraction | str

MAX_ROWS = 100_000
MAX_LABELS = 1_000
_STRAY_SHARE = 5
"""Up to one cell in this many may be no number in a column of numbers."""

_BLANK = frozenset(("", "-", "--", "?", "na", "n/a", "<na>", "nan", "null", "#n/a", "\u2013", "\u2014"))
_TRUTH = {"true": 1, "yes": 1, "on": 1, "1": 1, "false": 0, "no": 0, "off": 0, "0": 0}
_PREFIXED = re.compile(r"[-+]?0(?:x[0-9a-f][0-9a-f_]{0,40}|b[01][01_]{0,90})")
_DECIMAL = re.compile(r"[-+]?(?:[0-9]{1,40}(?:\.[0-9]{0,60})?|\.[0-9]{1,60})(?:e[-+]?[0-9]{1,3})?")
_SPACED = re.compile(r"(?<=[0-9])[ _'\u2019](?=[0-9]{3}(?![0-9]))")
_THOUSANDS = {mark: re.compile(rf"[-+]?[1-9][0-9]{{0,2}}(?:[{mark}][0-9]{{3}})+(?:[^0-9{mark}].*)?") for mark in ".,"}
_MINUS_AS_IN_ACCOUNTS = re.compile(r"^(?:\(([0-9.,]+)\)|([0-9.,]+)-)$")
_NO_VALUE = re.compile(r"#(?:div/0|value|ref|num|null|name)[!?]|[-+]?inf(?:inity)?")
_TOTAL = re.compile(r"(?:grand |sub)?totals?:?|sum:?", re.IGNORECASE)
_UNIT = re.compile(r"([-+]?[0-9][0-9.,]*) *([a-z%]+)")


class LabelledSample(NamedTuple):
    """One sample: a file, or one task of it."""

    line: int
    file: str
    path: Path
    chip: str | None
    task: int | None
    model: str | None


class Label(NamedTuple):
    """A value for each sample, or None. Either all are numbers or all are words."""

    name: str
    values: list[LabelValue | None]
    origin: Placed | None = None
    """The field of another generation that the values were read from."""
    factors: tuple[str, ...] = ()
    """The two labels that it is the product of."""

    @property
    def is_words(self) -> bool:
        """Whether its values are words."""
        return any(isinstance(value, str) for value in self.values)


class LabelTable(NamedTuple):
    """What a table says, and what a reader should know about how it was read."""

    name: str
    rows: list[LabelledSample]
    labels: list[Label]
    notices: list[str]


def read_labels(path: str | os.PathLike[str], wanted: Sequence[str] = (), pairing: bool = False) -> LabelTable:
    """Read a table. `wanted` picks labels. With `pairing`, a `model` column is no label."""
    table, name = read_table(path, ["file"]), os.fspath(path)
    if not table.rows:
        raise InputError("the table has a header and no rows", name)
    for count, limit, what in ((len(table.rows), MAX_ROWS, "rows"), (len(table.header), MAX_LABELS, "columns")):
        if count > limit:
            raise InputError(f"it has {count:,} {what}; the limit is {limit:,}", name)
    lines = [line for line, _ in table.rows]
    columns = {title: [cells[at] for _, cells in table.rows] for at, title in enumerate(table.header)}
    titles = {title.casefold(): title for title in columns}

    def take(key: str) -> list[str | None]:
        cells = columns.pop(titles.get(key, ""), [""] * len(lines))
        return [None if cell.casefold() in _BLANK else cell for cell in cells]

    files, chips = take("file"), take("chip")
    numbers = [re.fullmatch(r"([0-9]{1,9})(?:[.,]0*)?|", cell) for cell in columns.get(titles.get("task", ""), [])]
    tasks: list[int | None] = [None] * len(lines)
    if numbers and all(numbers):
        tasks = [int(match[1]) if match and match[1] else None for match in numbers]
        take("task")
    models = take("model" if pairing else "")
    notices: list[str] = []
    rows, kept, seen = [], [], dict[tuple[object, ...], int]()
    for at, (line, file, chip, task, model) in enumerate(zip(lines, files, chips, tasks, models, strict=True)):
        if file is None:
            notices.append(f"{name}: line {line} names no file and is left out")
            continue
        row = LabelledSample(line, file, _beside(name, file), chip, task, model)
        if _TOTAL.fullmatch(file) and not row.path.exists():
            notices.append(f"{name}: line {line} is a row of totals and is left out")
            continue
        earlier = seen.setdefault((os.path.normpath(row.path), chip, task), at)
        if earlier == at:
            rows.append(row)
            kept.append(at)
        elif any(cells[at] != cells[earlier] for cells in columns.values()):
            raise InputError(f"{file} is also on line {lines[earlier]}, with other labels", name, f"line {line}")
        else:
            notices.append(f"{name}: line {line} repeats line {lines[earlier]} and is counted once")
    if not rows:
        raise InputError("no row names a file", name)
    for title in wanted:
        if titles.get(title.casefold()) not in columns:
            raise InputError(f"it has no label {title!r}{did_you_mean(title, columns)}", name)
    labels = []
    for title in dict.fromkeys(titles[title.casefold()] for title in wanted) or columns:
        cells = [(lines[at], columns[title][at]) for at in kept]
        labels.append(Label(title, _values(title, cells, table.separator, name, notices)))
    if not labels and not pairing:
        raise InputError("it has no labels: add a column for each thing that differs between the files", name)
    return LabelTable(name, rows, labels, notices)


def _beside(table: str, file: str) -> Path:
    folder = Path(table).parent
    path = folder / os.path.expanduser(file)
    return folder / file.replace("\\", "/") if "\\" in file and not os.path.exists(path) else path


def _plain(cell: str) -> str:
    """A cell without its letter case, full-width forms, extra spaces or a word's full stop."""
    return re.sub(r"(?<=[a-z])\.$", "", " ".join(unicodedata.normalize("NFKC", cell).casefold().split()))


def _number(text: str, decimal_mark: str) -> int | Fraction | None:
    if _PREFIXED.fullmatch(text):
        return int(text.replace("_", ""), 0)
    grouping = "," if decimal_mark == "." else "."
    if _THOUSANDS[grouping].fullmatch(text):
        text = text.replace(grouping, "")
    if grouping in text or not _DECIMAL.fullmatch(text := text.replace(",", ".")):
        return None
    if text.isdecimal():
        return int(text)
    number = Fraction(text)
    return number.numerator if number.denominator == 1 else number


def _values(
    title: str, cells: list[tuple[int, str]], separator: str, table: str, notices: list[str]
) -> list[LabelValue | None]:
    words = {line: word for line, cell in cells if (word := _plain(cell)) not in _BLANK}
    for line in [line for line, word in words.items() if _NO_VALUE.fullmatch(word)]:
        notices.append(f"{table}: line {line}: {title} is {words.pop(line)!r}, and is taken as blank")
    texts = {line: _SPACED.sub("", word.replace("\u2212", "-").lstrip("'")) for line, word in words.items()}
    texts = {line: _MINUS_AS_IN_ACCOUNTS.sub(r"-\1\2", text) for line, text in texts.items()}
    if all(text in _TRUTH for text in texts.values()):
        return [_TRUTH.get(texts.get(line, "")) for line, _ in cells]
    units = [_UNIT.fullmatch(text) for text in texts.values()]
    if all(units) and len({match[2] for match in units if match}) == 1:
        texts = {line: match[1] for line, match in zip(texts, units, strict=True) if match}
    readings = [{line: _number(text, mark) for line, text in texts.items()} for mark in ".,"]
    whole = [reading for reading in readings if None not in reading.values()]
    if len(whole) == 2 and whole[0] != whole[1] and separator != ",":
        line = next(line for line in texts if whole[0][line] != whole[1][line])
        cause = f"{title} is {words[line]!r}, which may be a fraction or over a thousand"
        raise InputError(f"{cause}; write it with no thousands mark, or with a fourth decimal", table, f"line {line}")
    if whole:
        return [whole[0].get(line) for line, _ in cells]
    odd = min(([line for line, number in reading.items() if number is None] for reading in readings), key=len)
    if _STRAY_SHARE * len(odd) <= len(words):
        notices += [
            f"{table}: line {line}: {title} is {words[line]!r}, no number, and is taken as blank" for line in odd
        ]
        numbers = [(line, "" if line in odd else words.get(line, "")) for line, _ in cells]
        return _values(title, numbers, separator, table, notices)
    if 2 * len(odd) < len(words):
        notices.append(f"{table}: line {odd[0]}: {words[odd[0]]!r} is not a number, so all of {title} is read as words")
    return [words.get(line) for line, _ in cells]
