"""Two networks layer by layer: what each computes, in which order and slices, what stays in L2, and the bytes moved."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from captures.arrays import Numbers
from workbench.analysis.ane.dataflow import task_figures
from workbench.analysis.ane.layers.graph import find_layers
from workbench.analysis.ane.layers.model import Layer, Network
from workbench.analysis.ane.weights import LayerWeights
from workbench.analysis.diffing.ane.alignment import out_of_order
from workbench.analysis.diffing.ane.differences import Aspect, TaskPairs
from workbench.analysis.diffing.ane.layer_matching import identity
from workbench.analysis.diffing.ane.layer_weights import weight_aspects
from workbench.core.run import RunData
from workbench.core.text import number_spans

__all__ = ["COMPUTES", "LayerPair", "LayerRow", "Plan", "Plans"]

COMPUTES = "computes"
_ROLES = {"src": "input from", "src2": "second input from", "dst": "result to"}
_PLACES = {"buffer": "memory", "l2": "L2", "chained": "chained", "none": "", None: "unknown"}


class LayerPair(NamedTuple):
    """A layer of each network, or of only one, and how they differ."""

    a: Layer | None
    b: Layer | None
    aspects: Sequence[Aspect] = ()

    @property
    def differs(self) -> bool:
        """Whether there is anything to report."""
        return bool(self.aspects) or self.a is None or self.b is None


class LayerRow(NamedTuple):
    """A pair of layers as a row of a table. `op` and `out_shape` are A's, if A has the layer."""

    layer_a: int | None
    layer_b: int | None
    op: str
    out_shape: str | None
    tasks_a: list[int]
    tasks_b: list[int]
    dram_bytes_a: int | None
    dram_bytes_b: int | None
    differs: str


def _named(layers: Sequence[int]) -> str:
    return f"layer{'s' * (len(layers) > 1)} {', '.join(number_spans(layers))}"


class Plan:
    """How one run carries out the layers that have any of some tasks."""

    def __init__(self, run: RunData, tasks: Numbers) -> None:
        network = find_layers(run) if len(tasks) else Network([], tasks)
        self.layers = {n: network.layers[n] for n in sorted(set(network.layer_of_task[tasks].tolist()))}
        self.tasks = [task for layer in self.layers.values() for task in layer.tasks]
        self.run = run

    @cached_property
    def _moved(self) -> list[int]:
        return list(task_figures(self.run.operands)["dram_bytes"].filled(-1).tolist())

    @cached_property
    def _places(self) -> dict[str, list[str]]:
        """Where each task's operands are."""
        found = {}
        for role in ("src", "src2", "dst"):
            where = getattr(self.run.operands, role).where
            words = [_PLACES[name] for name in (*where.names, None)]
            found[role] = [words[code] for code in where.codes.tolist()]
        return found

    def bytes_moved(self, tasks: Iterable[int]) -> int | None:
        """To and from memory, weights included. None if any task's are unknown."""
        sizes = [self._moved[task] for task in tasks]
        return None if -1 in sizes else sum(sizes)

    def place(self, layer: Layer, role: str) -> str:
        """Where a layer's `src`, `src2` or `dst` is."""
        tasks = [each.task for each in layer.slices] or layer.tasks
        places = self._places[role]
        return places[tasks[0]] if len(tasks) == 1 else " and ".join(sorted({places[task] for task in tasks} - {""}))

    @property
    def kept(self) -> int:
        """How many layers' results never go to memory."""
        stays = [place in (_PLACES["l2"], _PLACES["chained"]) for place in self._places["dst"]]
        return sum(all(stays[task] for task in layer.tasks) for layer in self.layers.values())


def _slices(layer: Layer) -> str:
    """Such as `3: channels 128+672+224`."""
    if len(layer.slices) < 2:
        return str(len(layer.slices))
    parts = []
    for axis, noun in (("batch", "batch"), ("channels", "channels"), ("height", "rows"), ("width", "columns")):
        cuts = sorted({(getattr(s.offset, axis), getattr(s.shape, axis)) for s in layer.slices if s.offset and s.shape})
        if len(cuts) > 1:
            parts.append(f"{noun} {'+'.join(str(size) for _, size in cuts)}")
    return f"{len(layer.slices)}: {', '.join(parts)}" if parts else str(len(layer.slices))


class Plans:
    """The layers of the tasks in some pairs. `partner` gives the layer of B for each layer of A that has one."""

    def __init__(
        self, a: RunData, b: RunData, pairs: TaskPairs, partner: Mapping[int, int], with_weights: bool
    ) -> None:
        self.a, self.b = Plan(a, pairs.task_a[pairs.task_a >= 0]), Plan(b, pairs.task_b[pairs.task_b >= 0])
        self.partner = dict(sorted(partner.items()))
        self._with_weights = with_weights
        self._in_a, self._in_b = np.array([*self.partner], np.int64), np.array([*self.partner.values()], np.int64)
        self._moved = set(self._in_a[out_of_order(self._in_b.tolist())].tolist())
        self.pairs: list[LayerPair] = []
        """In A's order, then the layers that only B has."""
        for number, first in self.a.layers.items():
            second = self.b.layers.get(self.partner.get(number, -1))
            self.pairs.append(LayerPair(first, second, list(self._aspects(first, second)) if second else ()))
        taken = set(self.partner.values())
        self.pairs += [LayerPair(None, layer) for number, layer in self.b.layers.items() if number not in taken]

    def rows(self) -> Iterator[LayerRow]:
        """Each pair as a row."""
        for a, b, aspects in self.pairs:
            either = a or b
            assert either is not None
            yield LayerRow(
                a.number if a else None,
                b.number if b else None,
                either.operation.op,
                str(either.out_shape) if either.out_shape else None,
                list(a.tasks if a else ()),
                list(b.tasks if b else ()),
                self.a.bytes_moved(a.tasks) if a else None,
                self.b.bytes_moved(b.tasks) if b else None,
                "added" if a is None else "removed" if b is None else ", ".join(each.what for each in aspects),
            )

    def _aspects(self, a: Layer, b: Layer) -> Iterator[Aspect]:
        if identity(a) != identity(b):
            yield Aspect(COMPUTES, "", "")
        if {self.partner.get(number, -1) for number in a.inputs} != set(b.inputs):
            yield Aspect("inputs", *(_named(each.inputs) if each.inputs else "no layer" for each in (a, b)))
        if self._with_weights:
            yield from weight_aspects(LayerWeights(self.a.run, a), LayerWeights(self.b.run, b))
        if a.number in self._moved:
            yield self._order(a.number, b.number)
        moved = self.a.bytes_moved(a.tasks), self.b.bytes_moved(b.tasks)
        found = [
            ("slices", _slices(a), _slices(b)),
            ("other tasks", len(a.tasks) - len(a.slices), len(b.tasks) - len(b.slices)),
            *((what, self.a.place(a, role), self.b.place(b, role)) for role, what in _ROLES.items()),
        ]
        yield from (Aspect(what, str(x) or "none", str(y) or "none") for what, x, y in found if x != y)
        if moved[0] != moved[1]:
            first, second = ("unknown" if size is None else f"{size:,}" for size in moved)
            yield Aspect("bytes moved", first, second)

    def _order(self, a: int, b: int) -> Aspect:
        """The layers that one has passed, by each side's own numbers."""
        passed = (self._in_a < a) != (self._in_b < b)
        texts = []
        for own, others in ((a, self._in_a[passed]), (b, np.sort(self._in_b[passed]))):
            parts = (("after", others[others < own]), ("before", others[others > own]))
            texts.append(", ".join(f"{word} {_named(layers.tolist())}" for word, layers in parts if len(layers)))
        return Aspect("order", *texts)
