"""Suggestions as text."""

import json
import textwrap
from collections.abc import Iterator
from itertools import groupby

from decoders.words import unknown_name
from workbench.analysis.inference.suggestions import Inference, Suggestion
from workbench.analysis.inference.verdicts import AGREES
from workbench.core.text import count_of, printable
from workbench.render.columns import aligned

__all__ = ["inference_lines"]

_UNFOUND_NAMES = 12


def _reading(row: Suggestion) -> str:
    if row.codes:
        return "named values"
    bits = f"(bits + {row.bias})" if row.bias else "bits"
    signed = ", signed" if row.type == "signed" else ""
    return row.relation + signed + (f": {bits} x {row.scale:.12g}" if row.scale != 1 else "")


def _cells(number: int, row: Suggestion) -> list[str]:
    verdict = {"new": "new", "overlaps": "overlaps"}.get(row.database, f"{row.database} with")
    return [
        f"{number:>3}",
        unknown_name(row.space, row.addr, row.lsb, row.width),
        row.position,
        _reading(row),
        f"up to [{row.possible}]" if row.possible != row.bits else "",
        f"{row.support}/{row.samples}",
        f"chance {row.chance:.1g}" if row.chance else "chance <1e-300",
        f"{verdict} {row.field}".strip(),
    ]


def _wrapped(text: str, width: int) -> list[str]:
    return textwrap.wrap(printable(text), width, initial_indent=" " * 5, subsequent_indent=" " * 5)


def inference_lines(result: Inference, width: int, per_label: int = 0, only_new: bool = False) -> Iterator[str]:
    """Each label's suggestions, numbered as in the whole result, with the first one's experiment; then the rest."""
    hidden = 0
    for (label, chip), group in groupby(enumerate(result.suggestions, 1), lambda at: (at[1].label, at[1].chip)):
        rows = list(group)
        if only_new and any(row.database == AGREES for _, row in rows):
            hidden += 1
            continue
        shown, best = rows[: per_label or None], rows[0][1]
        tied = f": {count_of(len(rows), 'place')}, which the samples can't tell apart" if len(rows) > 1 else ""
        yield printable(label + ("" if chip == "unknown" else f" on {chip}") + tied)
        columns = [column for column in zip(*(_cells(*at) for at in shown), strict=True) if any(column)]
        cells = [list(map(printable, cells)) for cells in zip(*columns, strict=True)]
        for line, (_, row) in zip(aligned(cells, [False] * len(columns)), shown, strict=True):
            yield line
            if row.codes:
                yield from _wrapped(
                    ", ".join(f"{code} = {word}" for word, code in json.loads(row.codes).items()), width
                )
            yield from _wrapped(row.detail, width)
        if len(shown) < len(rows):
            yield f"     and {len(rows) - len(shown):,} more (--limit 0 shows all)"
        yield from _wrapped(best.experiment, width)
        yield ""
    if hidden:
        yield f"Left out: {count_of(hidden, 'result')} that the database agrees with."
    misses: dict[tuple[str, str], list[str]] = {}
    for label, chip, reason in result.unfound:
        misses.setdefault((chip, reason), []).append(label)
    for (chip, reason), labels in misses.items():
        more = f" and {len(labels) - _UNFOUND_NAMES} more" if len(labels) > _UNFOUND_NAMES else ""
        where = "" if chip == "unknown" else f" on {chip}"
        yield printable(f"Nothing for {', '.join(labels[:_UNFOUND_NAMES])}{more}{where}: {reason}.")
    if not result.suggestions and not result.unfound:
        yield "Nothing: no field varies between the paired models."
