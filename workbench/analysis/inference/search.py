"""All the labels of one generation's samples against all their bits, and the choice among the fits."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from decoders.words import unknown_name
from workbench.analysis.inference.chance import Rivals
from workbench.analysis.inference.fits import Fit
from workbench.analysis.inference.labels import Label
from workbench.analysis.inference.named import named_fits
from workbench.analysis.inference.numeric import numeric_fits
from workbench.analysis.inference.relations import Target, label_targets, product_targets
from workbench.analysis.inference.samples import Samples, WordKey
from workbench.core.text import count_of

__all__ = ["MAX_FACTORS", "Found", "search"]

MAX_FACTORS = 32
"""Products are tried among this many numeric labels."""

_FEW_SAMPLES = 12


class Found(NamedTuple):
    """The fits of each label or product that has any, and why each other label has none."""

    fits: list[list[Fit]]
    reasons: dict[str, str]


class _Claims:
    """Fits by their word, for finding those that overlap."""

    def __init__(self, fits: Iterable[Fit] = ()) -> None:
        self._by_word: dict[WordKey, list[Fit]] = {}
        for fit in fits:
            self.add(fit)

    def add(self, fit: Fit) -> None:
        self._by_word.setdefault(fit.column.word, []).append(fit)

    def on(self, fit: Fit) -> Fit | None:
        return next((other for other in self._by_word.get(fit.column.word, ()) if other.overlaps(fit)), None)


def _best_per_place(fits: Iterable[Fit], limit: float) -> list[Fit]:
    """Of the fits that chance doesn't explain, the simplest one for any bits."""
    kept, claims = [], _Claims()
    for fit in sorted((fit for fit in fits if fit.exception is None), key=lambda fit: fit.merit):
        if better := claims.on(fit):
            better.also.append(fit)
            if fit.column == better.column:
                better.chance = min(better.chance, fit.chance)
        else:
            claims.add(fit)
            kept.append(fit)
    return [fit for fit in kept if fit.chance <= limit]


def search(samples: Samples, labels: Sequence[Label], max_chance: float, factors: Sequence[Label] = ()) -> Found:
    """Search for each label, and for the products of `factors`."""
    blocks, limit = samples.blocks, math.log(max_chance) if max_chance < 1 else 1e9
    rivals = Rivals(blocks, len(samples))

    def fits_of(targets: Sequence[Target], tried: int) -> list[Fit]:
        return [fit for target in targets for block in blocks for fit in numeric_fits(block, target, rivals, tried)]

    every, chosen = {}, {}
    for label in labels:
        targets = list(label_targets(label))
        every[label.name] = fits_of(targets, len(targets))
        chosen[label.name] = _best_per_place(every[label.name], limit)
    claims = _Claims(fit for fits in chosen.values() for fit in fits)
    products: dict[str, list[Fit]] = {}
    for target in product_targets(factors):
        fits = fits_of([target], math.comb(len(factors), 2))
        products.setdefault(target.label.name, []).extend(fit for fit in fits if not claims.on(fit))
    multiplied = [_best_per_place(fits, limit) for fits in products.values()]
    # Whatever is computed from a number is also a code for it, so codes count only where the number isn't found.
    coded = [label for label in labels if not chosen[label.name]]
    for label in coded:
        every[label.name] += (fits := [fit for block in blocks for fit in named_fits(block, label, rivals)])
        chosen[label.name] = _best_per_place((fit for fit in fits if fit.is_one_to_one), limit)
    claims = _Claims(fit for fits in (*chosen.values(), *multiplied) for fit in fits)
    for label in coded:
        shared = (fit for fit in every[label.name] if not fit.is_one_to_one and not claims.on(fit))
        chosen[label.name] = chosen[label.name] or _best_per_place(shared, limit)
    reasons = {
        label.name: _reason(samples, label, every[label.name], limit) for label in labels if not chosen[label.name]
    }
    for product in (fits[0].label for fits in multiplied if fits):
        reasons |= {name: f"no bits hold it alone; see {product.name}" for name in product.factors if name in reasons}
    return Found([fits for fits in (*chosen.values(), *multiplied) if fits], reasons)


def _reason(samples: Samples, label: Label, fits: list[Fit], limit: float) -> str:
    known = [value for value in label.values if value is not None]
    if len(set(known)) < 2:
        return "it has one value in every sample; vary it" if len(known) > 1 else "fewer than two samples give it"
    near = [fit for fit in fits if fit.exception is not None and fit.chance <= limit]
    if near:
        fit = min(near, key=lambda fit: fit.merit)
        row = samples.rows[fit.exception or 0]
        place = unknown_name(fit.column.word.space, fit.column.word.addr, fit.lsb, fit.width)
        return f"{place} would fit ({fit.relation}) but for {row.file} on line {row.line}; check its label"
    if label.is_words and len(set(known)) == len(known):
        return "every sample has its own word, which any varying bits would fit; repeat each word in other samples"
    if weak := [fit for fit in fits if fit.exception is None and limit < fit.chance < math.inf]:
        best = math.exp(min(0.0, *(fit.chance for fit in weak)))
        figure = f" ({best:.1g})" if best < 0.95 else ""
        if figure or len(known) < _FEW_SAMPLES:
            return f"with {count_of(len(known), 'sample')}, chance would explain its best fit{figure}; add more"
    return "no bits encode it"
