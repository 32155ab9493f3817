"""The result of inference: fits as rows that explain themselves."""

import json
import math
import os
from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import NamedTuple, get_type_hints

import numpy as np
import pyarrow as pa

from captures.arrays import to_arrow, to_text
from register_db import Database
from register_db.model.definitions import bits_text
from workbench.analysis.inference.experiments import experiments, place_of
from workbench.analysis.inference.fits import Fit
from workbench.analysis.inference.labels import Label, LabelValue
from workbench.analysis.inference.relations import NAMED, RELATIONS
from workbench.analysis.inference.samples import Samples
from workbench.analysis.inference.verdicts import is_taken, judge

__all__ = ["Inference", "Suggestion", "Unfound", "suggest"]

_LISTED_TIES = 8
_EVIDENCE_SAMPLES = 8


class Suggestion(NamedTuple):
    """Bits that encode a label. A number is `(bits + bias) * scale`. See docs/guides/inference.md."""

    label: str
    space: str
    addr: int
    lsb: int
    width: int
    relation: str
    chip: str
    position: str
    type: str
    scale: float
    bias: int
    codes: str
    possible: str
    support: int
    samples: int
    distinct: int
    chance: float
    tier: int
    ties: int
    tied_with: str
    database: str
    field: str
    detail: str
    experiment: str
    evidence: str

    @property
    def bits(self) -> str:
        """Such as `14:0`."""
        return bits_text(self.lsb, self.width)


class Unfound(NamedTuple):
    """A label with no suggestion on a chip."""

    label: str
    chip: str
    reason: str


class Inference(NamedTuple):
    """Suggestions, best first; the labels that have none; and what a reader should know."""

    suggestions: list[Suggestion]
    unfound: list[Unfound]
    notices: list[str]

    def table(self) -> pa.Table:
        """The suggestions as Arrow columns."""
        columns = {}
        for name, kind in get_type_hints(Suggestion).items():
            cells = [getattr(row, name) for row in self.suggestions]
            dtype = np.uint64 if name == "addr" else {int: np.int64, float: np.float64}.get(kind)
            columns[name] = to_arrow(np.array(cells, dtype)) if dtype else to_text(cells)
        return pa.table(columns)


def _word(label: Label, value: LabelValue | None) -> str:
    is_truth = set(label.values) <= {0, 1, None}
    names = label.origin.place.values if label.origin else {"no": 0, "yes": 1} if is_truth else {}
    return next((name for name, code in names.items() if code == value), None) or str(
        float(value) if isinstance(value, Fraction) else value
    )


def _evidence(fit: Fit, samples: Samples) -> str:
    """The samples with the greatest values, one for each value."""
    by_value = dict(zip(fit.raw, zip(fit.rows.tolist(), fit.words.tolist(), strict=True), strict=True))
    kind = "task" if fit.column.word.access == "task" else "event"
    return json.dumps(
        [
            {
                "file": os.path.abspath(samples.rows[row].path),
                kind: samples.position(fit.column, row, word),
                "word": word,
            }
            for _, (row, word) in sorted(by_value.items(), reverse=True)[:_EVIDENCE_SAMPLES]
        ]
    )


def _strangeness(fit: Fit, samples: Samples, db: Database) -> tuple[bool, ...]:
    """For a field from another generation: whether it would displace another, change block, and change bits."""
    origin, word = fit.label.origin, fit.column.word
    if origin is None:
        return ()
    block = db.layout(word.space, word.chip).block_at(word.addr) or word.space
    return is_taken(fit, samples), block != origin.field.block, fit.lsb != origin.place.lsb


def suggest(groups: Sequence[list[Fit]], samples: Samples, db: Database) -> Iterator[tuple[float, list[Suggestion]]]:
    """Each label's suggestions, best first, with the logarithm of their least chance."""
    by_word: dict[object, list[Fit]] = {}
    for fit in (fit for fits in groups for fit in fits):
        by_word.setdefault(fit.column.word, []).append(fit)
    for fits in groups:
        strange = {fit: _strangeness(fit, samples, db) for fit in fits}
        tier = {fit: (strange[fit][:2], -len(fit.rows)) for fit in fits}
        fits = sorted(
            fits,
            key=lambda fit: (tier[fit], strange[fit], RELATIONS.index(fit.relation), fit.column.word, fit.lsb),
        )
        tiers, rows = sorted(set(tier.values())), []
        for fit in fits:
            sharing = [other for other in by_word[fit.column.word] if other.overlaps(fit)]
            sharing = [other for other in sharing if other.label.name != fit.label.name]
            sharing = [other for other in sharing if _columns(other) & _columns(fit)]
            rows.append(_suggestion(fit, fits, sharing, tiers.index(tier[fit]) + 1, samples, db))
        yield min(fit.chance for fit in fits), rows


def _type(fit: Fit) -> str:
    if fit.relation in (NAMED, "fp16", "fp32"):
        return "enum" if fit.relation == NAMED else fit.relation
    return "flag" if fit.is_flag else "signed" if fit.is_signed else "unsigned" if fit.scale == 1 else "scaled"


def _columns(fit: Fit) -> set[object]:
    return {fit.column, *(other.column for other in fit.also)}


def _suggestion(
    fit: Fit, rivals: Sequence[Fit], sharing: Sequence[Fit], tier: int, samples: Samples, db: Database
) -> Suggestion:
    word, values = fit.column.word, [fit.label.values[row] for row in fit.rows]
    equals = (o for o in fit.also if o.mask == fit.mask and o.column.ordinal is not None)
    columns = [fit.column, *(other.column for other in equals if len(other.rows) == len(fit.rows))]
    where = ", ".join(dict.fromkeys(column.where for column in columns))
    pairs = set(zip(fit.raw, values, strict=True)) if fit.relation == NAMED else ()
    codes = sorted((code, _word(fit.label, value)) for code, value in pairs)
    ties = [f"{other.label.name} here" for other in sharing]
    ties += [place_of(other) for other in rivals[: _LISTED_TIES + 1] if other is not fit]
    tie_count = len(sharing) + len(rivals) - 1
    return Suggestion(
        fit.label.name,
        word.space,
        word.addr,
        fit.lsb,
        fit.width,
        fit.relation,
        word.chip,
        where if word.device in ("", word.space) else f"{word.device} {where}",
        _type(fit),
        float(fit.scale),
        fit.bias,
        json.dumps({name: code for code, name in codes}, ensure_ascii=False) if codes else "",
        bits_text(*fit.possible),
        len(fit.rows),
        sum(value is not None for value in fit.label.values),
        len(set(values)),
        math.exp(min(fit.chance, 0)),
        tier,
        tie_count,
        ", ".join(ties[:_LISTED_TIES] + ["..."] * (tie_count > _LISTED_TIES)),
        *judge(fit, rivals, samples, db),
        " ".join(experiments(fit, rivals, sharing, samples)),
        _evidence(fit, samples),
    )
