"""How two networks' plans differ: the totals, then the layers."""

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from itertools import groupby

from workbench.analysis.ane.layers.model import Layer
from workbench.analysis.diffing.ane.plans import COMPUTES, LayerPair, Plans
from workbench.analysis.diffing.change import ASIDE, EQUAL
from workbench.analysis.diffing.comparison import Comparison
from workbench.core.text import count_of, listed, number_spans
from workbench.render.ane.layers import layer_summary
from workbench.render.diff.sections import ABSENT, ReportRow, Section

__all__ = ["plan_sections"]

_ROWS_SHOWN = 36
_PAIRINGS_SHOWN = 8
_OF_THE_MODEL = {COMPUTES, "inputs", "weights", "biases", "constants", "table"}
"""What makes it another network, and not another plan for the same one."""


def plan_sections(diff: Comparison, everything: bool) -> Iterator[Section]:
    """Nothing, unless tasks or constants differ and layers have more to say about it than the tasks do."""
    state = diff.task_pairs.state
    if not diff.tasks.loose_rows and (len(state) < 2 or ((state == EQUAL) | (state == ASIDE)).all()):
        return
    plans = diff.tasks.plans
    if len(state) > 1 and plans.partner:
        yield _totals(plans, everything)
    if plans.partner and any(pair.differs for pair in plans.pairs):
        yield _layers(plans, everything)


def _pairings(partner: Mapping[int, int]) -> list[str]:
    runs = (
        list(run) for _, run in groupby(enumerate(partner.items()), lambda at: (at[1][0] - at[0], at[1][1] - at[0]))
    )
    return [" with ".join(number_spans(pair[side] for _, pair in run)[0] for side in (0, 1)) for run in runs]


def _is_of_the_model(pair: LayerPair) -> bool:
    return not pair.a or not pair.b or any(aspect.what in _OF_THE_MODEL for aspect in pair.aspects)


def _totals(plans: Plans, everything: bool) -> Section:
    changed = sum(map(_is_of_the_model, plans.pairs))
    replanned = sum(pair.differs for pair in plans.pairs) - changed
    what = (
        f"The networks differ in {count_of(changed, 'layer')}." if changed else "Both have the same layers and edges."
    )
    how = f"The plans differ in {count_of(replanned, 'other layer' if changed else 'layer')}." if replanned else ""
    if not changed and not replanned:
        how = "Order, slices, what stays in L2 and bytes moved are the same."
    pairings = _pairings(plans.partner)
    lines = [
        f"{what} {how}".strip(),
        f"Layers of A with B: {listed(pairings, len(pairings) if everything else _PAIRINGS_SHOWN)}",
    ]
    figures = [
        (len(plan.layers), len(plan.tasks), plan.kept, plan.bytes_moved(plan.tasks)) for plan in (plans.a, plans.b)
    ]
    rows = [
        ReportRow("", [name, *("unknown" if each is None else f"{each:,}" for each in sides)])
        for name, *sides in zip(("layers", "tasks", "results that stay in L2", "bytes moved"), *figures, strict=True)
    ]
    return Section("Plans", lines, ("", "A", "B"), rows)


def _where(layers: Sequence[Layer | None]) -> str:
    numbers = sorted(layer.number for layer in layers if layer)
    tasks = sorted(task for layer in layers if layer for task in layer.tasks)
    if len(numbers) > 1:
        return f"{len(numbers):,} layers: {listed(number_spans(numbers))}"
    return f"layer {numbers[0]}, task{'s' * (len(tasks) > 1)} {listed(number_spans(tasks))}" if numbers else ABSENT


def _layer_rows(alike: Sequence[LayerPair]) -> Iterator[ReportRow]:
    a, b, aspects = alike[0]
    summaries = [layer_summary(layer) for layer in (a, b) if layer]
    places = _where([pair.a for pair in alike]), _where([pair.b for pair in alike])
    yield ReportRow("+" if not a else "-" if not b else "~", [summaries[0], *places, ""])
    for what, in_a, in_b, note in aspects:
        cells = [f"in B: {summaries[1]}", "", "", ""] if what == COMPUTES else [what, in_a, in_b, note]
        yield ReportRow("~", [f"  {cells[0]}", *cells[1:]])


def _rank(pair: LayerPair) -> int:
    return 0 if _is_of_the_model(pair) else 1 if any(each.what != "bytes moved" for each in pair.aspects) else 2


def _layers(plans: Plans, everything: bool) -> Section:
    """Changes of the model first. Layers that are alike and changed alike share their rows."""
    groups: dict[Hashable, list[LayerPair]] = {}
    for number, pair in enumerate(plans.pairs):
        if pair.differs:
            looks = (layer and (layer.operation, layer.in_shape, layer.out_shape) for layer in (pair.a, pair.b))
            groups.setdefault(number if everything else (*looks, *pair.aspects), []).append(pair)
    rows: list[ReportRow] = []
    left: Counter[str] = Counter()
    for alike in sorted(groups.values(), key=lambda alike: _rank(alike[0])):
        a, _, aspects = alike[0]
        if everything or len(rows) < _ROWS_SHOWN:
            rows += _layer_rows(alike)
        else:
            left[aspects[0].what if aspects else "only in A" if a else "only in B"] += len(alike)
    kinds = ", ".join(f"{what}: {count:,}" for what, count in left.items())
    more = [f"and {count_of(left.total(), 'more layer')} ({kinds}); --all lists them."] if left else []
    return Section("Layers that differ", (), ("", "A", "B", ""), rows, more)
