"""Whether a fit agrees or clashes with the database."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from decoders.words import WordField, unknown_name
from register_db import Database, Layout, Placed
from register_db.model.definitions import DESCRIPTOR_SPACES
from workbench.analysis.inference.fits import Fit
from workbench.analysis.inference.relations import NAMED
from workbench.analysis.inference.samples import Samples
from workbench.core.text import count_of

__all__ = ["AGREES", "Verdict", "is_taken", "judge"]

NEW, AGREES, OVERLAPS, CLASHES = "new", "agrees", "overlaps", "clashes"


class Verdict(NamedTuple):
    """`new`, `agrees`, `overlaps` or `clashes`, the fields that it is about, and the particulars."""

    kind: str
    field: str = ""
    detail: str = ""


def _touched(fit: Fit, samples: Samples) -> list[WordField]:
    return [field for field in samples.fields[fit.column.word] if field.mask & fit.mask]


def is_taken(fit: Fit, samples: Samples) -> bool:
    """Whether a field that the label isn't named after has any of its bits."""
    return any(placed.name != fit.label.name for placed, _ in _touched(fit, samples))


def _namesake(fit: Fit, layouts: Sequence[Layout]) -> Placed | None:
    """The field that the label is named after, in full."""
    return next(filter(None, (layout.find(fit.label.name) for layout in layouts)), None)


def judge(fit: Fit, rivals: Sequence[Fit], samples: Samples, db: Database) -> Verdict:
    """Compare a fit with the fields at its bits. `rivals` are all the fits of its label."""
    word = fit.column.word
    chip = db.chips.one_of(word.chip.split("|")) if word.chip != "unknown" else db.chip(None)
    spaces = DESCRIPTOR_SPACES if word.space in DESCRIPTOR_SPACES else (word.space,)
    namesake = _namesake(fit, [db.layout(space, chip) for space in spaces])
    touched = _touched(fit, samples)
    names = ", ".join(placed.name for placed, _ in touched)
    if len(touched) == 1 and not fit.mask & ~touched[0].mask:
        verdict = _inside(fit, touched[0], is_namesake=namesake is not None and namesake.name == names)
    elif touched:
        extents = ", ".join(f"{placed.name} has bits {placed.place.bits}" for placed, _ in touched)
        verdict = Verdict(OVERLAPS if fit.relation == NAMED else CLASHES, names, extents)
    else:
        verdict = Verdict(NEW)
        for field in db.fields.values():
            for place in field.places if field.space == word.space else ():
                is_here = place.addr == word.addr and place.mask & fit.mask and chip.within(place.chips)
                if is_here and place.status == "rejected":
                    verdict = Verdict(NEW, "", f"{field.name} was rejected here: {place.note}")
    if namesake and not any(namesake.name == p.name for rival in rivals for p, _ in _touched(rival, samples)):
        home = unknown_name(namesake.field.space, namesake.addr, namesake.place.lsb, namesake.place.width)
        if fault := _fault_of(namesake, fit, samples):
            return Verdict(
                CLASHES, names or namesake.name, f"the database has {namesake.name} at {home}, which {fault}"
            )
        verdict = verdict._replace(detail=f"the database has {namesake.name} at {home}, which fits no worse")
    if verdict.kind == AGREES and (namesake or fit.label.origin) and names != (namesake or fit.label).name:
        return Verdict(OVERLAPS, names, verdict.detail or "another field, with the same values so far")
    return verdict


def _fault_of(namesake: Placed, fit: Fit, samples: Samples) -> str | None:
    """How the place that the database gives a field does worse than a fit elsewhere, if it does."""
    having, agreeing = set(), set()
    for sample, word in samples.words_of(namesake.name):
        if (value := fit.label.values[sample]) is not None:
            having.add(sample)
            is_code = namesake.place.type == "enum" and not isinstance(value, str)
            if (namesake.raw(word) if is_code else namesake.decode(word)) == value:
                agreeing.add(sample)
    if not having:
        # Sparse tasks leave many registers unwritten, and two values fit a bit of many others.
        return "no sample writes" if len(set(fit.raw)) > 2 else None
    wrong = len(having - agreeing)
    return f"differs in {count_of(wrong, 'sample')}" if wrong and len(agreeing) < len(fit.rows) else None


def _inside(fit: Fit, field: WordField, is_namesake: bool) -> Verdict:
    placed, words = field.placed, map(field.own_word, fit.words.tolist())
    pairs = {(fit.label.values[row], word & placed.place.mask) for row, word in zip(fit.rows, words, strict=True)}
    unlike = CLASHES if is_namesake else OVERLAPS
    if fit.relation == NAMED:
        codes = placed.place.values
        for value, word in sorted(pairs, key=lambda pair: pair[1]):
            if isinstance(value, str) and codes.get(value, placed.raw(word)) != placed.raw(word):
                return Verdict(
                    CLASHES, placed.name, f"it calls {codes[value]} {value}, which is {placed.raw(word)} here"
                )
        if len({value for value, _ in pairs}) < len(pairs):
            return Verdict(unlike, placed.name, f"its other bits ({placed.place.bits}) don't follow the label")
        if is_namesake or placed.place.type in ("enum", "flag"):
            return Verdict(AGREES, placed.name)
        return Verdict(OVERLAPS, placed.name, "it is a number that the label decides")
    read = [
        (float(value), float(placed.raw(word) if placed.place.type == "enum" else placed.decode(word)))
        for value, word in pairs
        if value is not None
    ]
    if fit.relation == "log2":
        read = [(math.log2(value), natural) for value, natural in read]
    tolerance = 2**-10 if fit.relation == "fp16" else 2**-23
    if all(math.isclose(value, natural, rel_tol=tolerance, abs_tol=2**-24) for value, natural in read):
        return Verdict(AGREES, placed.name)
    value, natural = max(read, key=lambda pair: abs(pair[0]))
    if natural and all(math.isclose(v * natural / value, n, rel_tol=tolerance) for v, n in read):
        return Verdict(unlike, placed.name, f"it reads as {natural / value:g} times the label")
    value, natural = max(pair for pair in read if pair[0] != pair[1])
    if not is_namesake and any(word & field.mask & ~fit.mask for word in fit.words.tolist()):
        return Verdict(OVERLAPS, placed.name, "they are only a part of its value")
    return Verdict(CLASHES, placed.name, f"it reads as {natural:.10g} where the label is {value:.10g}")
