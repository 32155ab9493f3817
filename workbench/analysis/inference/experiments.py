"""What the samples can't tell apart, and the sample that would."""

from collections.abc import Sequence

from decoders.words import unknown_name
from register_db.model.definitions import bits_text
from workbench.analysis.inference.fits import Fit
from workbench.analysis.inference.relations import NAMED, PRODUCT
from workbench.analysis.inference.samples import Samples
from workbench.core.text import count_of

__all__ = ["experiments", "place_of"]


def place_of(fit: Fit) -> str:
    """Such as `task+0x4[7:0]`."""
    word = fit.column.word
    return unknown_name(word.device or word.space, word.addr, fit.lsb, fit.width)


def _other_labels(fit: Fit, sharing: Sequence[Fit]) -> str:
    names = list(dict.fromkeys(other.label.name for other in sharing))
    listed = " and ".join(names) if len(names) < 4 else f"{', '.join(names[:3])} and {len(names) - 3} more"
    return f"To tell it from {listed}, add a sample that changes {fit.label.name} and keeps {listed}."


def _other_places(fit: Fit, rivals: Sequence[Fit], samples: Samples) -> str:
    text = (
        f"To tell its {len(rivals)} places apart, add a sample in which things that equal {fit.label.name} so far "
        "differ, such as an input's and an output's; if they stay equal, patch one place at a time and rerun."
    )
    best = max(rivals, key=lambda rival: len(rival.rows))
    if lacking := sorted(set(best.rows.tolist()) - set(fit.rows.tolist())):
        first = samples.rows[lacking[0]].file
        text += f" This place is absent from {count_of(len(lacking), 'sample')}, such as {first}."
    return text


def _extent(fit: Fit) -> list[str]:
    low, width = fit.possible
    high, name, found = fit.lsb + fit.width, fit.label.name, []
    if fit.relation == NAMED:
        return [f"Another value of {name} may use more of bits {bits_text(low, width)}."] * (width > fit.width)
    if low + width > high and not fit.is_flag:
        least = f"2**{1 << fit.width}" if fit.relation == "log2" else ((1 << fit.width) + fit.bias) * fit.scale
        shown = least if isinstance(least, str) else least.numerator if least.denominator == 1 else float(least)
        found.append(f"To test bit {high}, make {name} {shown} or more.")
    if low < fit.lsb:
        finer = 1 << fit.lsb - low
        whole = "unscaled" if finer == fit.scale else f"in steps of {float(fit.scale / finer):g}"
        step = float(fit.scale) if fit.scale.denominator > 1 else fit.scale.numerator
        found.append(f"It may start as low as bit {low}, {whole}: try a value that is no multiple of {step}.")
    return found


def experiments(fit: Fit, rivals: Sequence[Fit], sharing: Sequence[Fit], samples: Samples) -> list[str]:
    """`rivals` are all the fits of its label, and `sharing` those of other labels to its bits."""
    found = []
    if sharing:
        found.append(_other_labels(fit, sharing))
    if len(rivals) > 1:
        found.append(_other_places(fit, rivals, samples))
    others = {other.relation for other in fit.also if other.column == fit.column and other.mask == fit.mask}
    if others := others - {fit.relation, PRODUCT}:
        found.append(f"These bits also fit as {' and '.join(sorted(others))}: add another value of {fit.label.name}.")
    if not fit.is_one_to_one:
        found.append("Some words share a code here, so other bits must tell those apart.")
    return found + _extent(fit)
