"""Pairing two runs' tasks: by their networks' graphs where those can be made, and otherwise in sequence."""

from collections.abc import Iterable, Iterator, Sequence, Set
from functools import cached_property
from itertools import product
from math import prod

import numpy as np

from captures.arrays import Mask, Numbers
from workbench.analysis.ane.layers.graph import find_layers
from workbench.analysis.ane.layers.model import Layer, Slice
from workbench.analysis.diffing.align import rising
from workbench.analysis.diffing.ane.layer_matching import identity, match_layers
from workbench.analysis.diffing.ane.sequence import TaskSequences, inverse, most_voted
from workbench.core.run import RunData

__all__ = ["Alignment", "out_of_order"]

_MOST_OVERLAPS = 10_000
_MOST_TASKS = 50_000
"""Layers cost five times as much as the rest of a diff, and no network comes near this."""


def out_of_order(places: list[int]) -> Mask:
    """The fewest of some distinct numbers without which the rest rise."""
    moved = np.ones(len(places), np.bool_)
    moved[rising(places) if places else []] = False
    return moved


def _overlap(first: Slice, second: Slice) -> float:
    """The share of two slices' output that both compute."""
    if not (first.shape and second.shape and first.offset and second.offset):
        return 0
    spans = zip(first.offset, first.shape, second.offset, second.shape, strict=True)
    shared = prod(max(0, min(a + size_a, b + size_b) - max(a, b)) for a, size_a, b, size_b in spans)
    return shared / max(1, prod(first.shape) + prod(second.shape) - shared)


def _task_pairs(first: Layer, second: Layer) -> Iterator[tuple[int, int]]:
    """Pairs of two layers' tasks, the best first: slices by the output that they share, then the others in order."""
    if len(first.slices) != len(second.slices) and len(first.slices) * len(second.slices) <= _MOST_OVERLAPS:
        ranked = sorted(product(first.slices, second.slices), key=lambda pair: -_overlap(*pair))
        yield from ((a.task, b.task) for a, b in ranked)
    else:
        yield from ((a.task, b.task) for a, b in zip(first.slices, second.slices, strict=False))
    others = (sorted({*layer.tasks} - {each.task for each in layer.slices}) for layer in (first, second))
    yield from zip(*others, strict=False)


def _has_graph(layers: Sequence[Layer]) -> bool:
    """Whether it is known where most layers' inputs come from."""
    traced = [
        bool(layer.sources) and all(s.layer is not None or s.slot is not None for s in layer.sources)
        for layer in layers
    ]
    return 2 * sum(traced) > len(traced)


class Alignment:
    """Which task of B stands for each chosen task of A, and which layer for each layer."""

    def __init__(
        self, a: RunData, b: RunData, chosen: tuple[Numbers, Numbers], noisy: Set[str], given: Numbers | None
    ) -> None:
        self._runs, self._chosen = (a, b), chosen
        self.partner = np.full(len(a.task_set), -1, np.int64)
        self.approximate = False
        self.has_layers = max(len(a.task_set), len(b.task_set)) <= _MOST_TASKS
        self.notices: list[str] = []
        """Why tasks that differ are not paired by layer."""
        self._matched: dict[int, int] = {}
        if given is not None:
            self.partner = given
        elif len(chosen[0]) == len(chosen[1]) == 1:
            self.partner[chosen[0]] = chosen[1]
        elif len(chosen[0]) and len(chosen[1]):
            sequences = TaskSequences(a, b, chosen, noisy)
            self.partner, self.approximate = sequences.partner, sequences.approximate
            self._follow_graphs(sequences)

    @cached_property
    def layers(self) -> dict[int, int]:
        """The layer of B for each layer of A that has one."""
        if not self.has_layers or not (self.partner >= 0).any():
            return {}
        tasks = np.flatnonzero(self.partner >= 0)
        in_a, in_b = (find_layers(run).layer_of_task for run in self._runs)
        taken = set(self._matched.values())
        votes = zip(in_a[tasks].tolist(), in_b[self.partner[tasks]].tolist(), strict=True)
        return self._matched | most_voted((a, b) for a, b in votes if a not in self._matched and b not in taken)

    def _streams_that_differ(self, sequences: TaskSequences) -> list[tuple[int, int]]:
        tasks = np.flatnonzero(self.partner >= 0)
        equal = tasks[sequences.tokens[0][tasks] == sequences.tokens[1][self.partner[tasks]]]
        streams = [run.task_set.stream for run in self._runs]
        sides = zip(streams, self._chosen, (equal, self.partner[equal]), strict=True)
        in_a, in_b = (
            set(stream[np.setdiff1d(chosen, same, assume_unique=True)].tolist()) for stream, chosen, same in sides
        )
        if not in_a and not in_b:
            return []
        paired = most_voted(zip(streams[0][tasks].tolist(), streams[1][self.partner[tasks]].tolist(), strict=True))
        return [(a, b) for a, b in paired.items() if a in in_a or b in in_b]

    def _follow_graphs(self, sequences: TaskSequences) -> None:
        if not (streams := self._streams_that_differ(sequences)):
            return
        if not self.has_layers:
            self.notices = [f"With more than {_MOST_TASKS:,} tasks, they are paired in sequence and not by layer."]
            return
        by_stream: list[dict[int, list[Layer]]] = [{}, {}]
        for run, chosen, found in zip(self._runs, self._chosen, by_stream, strict=True):
            network = find_layers(run)
            for number in sorted(set(network.layer_of_task[chosen].tolist())):
                found.setdefault(network.layers[number].stream, []).append(network.layers[number])
        # As for sequences, the side that goes first is chosen by content.
        order = slice(None, None, -1 if sequences.swapped else 1)
        in_sequence = inverse(self.partner, len(self._runs[1].task_set)) if sequences.swapped else self.partner
        pairing = _Pairing(list(self._runs)[order], list(self._chosen)[order], sequences.tokens[order], in_sequence)
        lacking = set()
        for pair in streams:
            layers = [found[stream] for found, stream in zip(by_stream, pair, strict=True)]
            if without := {side for side, each in zip("AB", layers, strict=True) if not _has_graph(each)}:
                lacking |= without
            else:
                matched = pairing.add(*layers[order])
                self._matched |= {a: b for b, a in matched.items()} if sequences.swapped else matched
        if sides := " and ".join(sorted(lacking)):
            self.has_layers = False
            self.notices = [f"No graph of layers can be made for {sides}, so tasks are paired in sequence."]
        partner = pairing.finished()
        self.partner = inverse(partner, len(self.partner)) if sequences.swapped else partner


class _Pairing:
    """Tasks paired through their layers. What that leaves over keeps its partner from the sequence."""

    def __init__(
        self, runs: Sequence[RunData], chosen: Sequence[Numbers], tokens: Sequence[Numbers], in_sequence: Numbers
    ) -> None:
        self._networks = [find_layers(run) for run in runs]
        self._tokens = [each.tolist() for each in tokens]
        self._in_sequence = in_sequence.tolist()
        self._free = [set(each.tolist()) for each in chosen]
        self._partner = np.full(len(in_sequence), -1, np.int64)

    def add(self, first: Sequence[Layer], second: Sequence[Layer]) -> dict[int, int]:
        """Pair the tasks of two streams, and give their layers' matching."""
        of_task, numbers = self._networks[1].layer_of_task, {layer.number for layer in second}
        in_sequence = [(layer, task, self._in_sequence[task]) for layer in first for task in layer.tasks]
        votes = ((layer.number, int(of_task[other])) for layer, _, other in in_sequence if other >= 0)
        matched = match_layers((first, second), self._tokens, most_voted(v for v in votes if v[1] in numbers))
        pairs = [(self._networks[0].layers[a], self._networks[1].layers[b]) for a, b in matched.items()]
        for a, b in pairs:
            if identity(a) == identity(b):
                self._pair(_task_pairs(a, b))
                # A slice that only one side has is no other layer's task.
                self._free[0] -= {*a.tasks}
                self._free[1] -= {*b.tasks}
        # One changed field can split or join layers, and must not part the tasks that stayed the same.
        self._pair((a, b) for _, a, b in in_sequence if b >= 0 and self._tokens[0][a] == self._tokens[1][b])
        for a, b in pairs:
            self._pair((task, self._in_sequence[task]) for task in a.tasks if self._in_sequence[task] in b.tasks)
            self._pair(
                zip(
                    *([t for t in each.tasks if t in free] for each, free in zip((a, b), self._free, strict=True)),
                    strict=False,
                )
            )
        return matched

    def finished(self) -> Numbers:
        """The partner of each task of the first side."""
        self._pair((task, self._in_sequence[task]) for task in sorted(self._free[0]))
        return self._partner

    def _pair(self, pairs: Iterable[tuple[int, int]]) -> None:
        for a, b in pairs:
            if a in self._free[0] and b in self._free[1]:
                self._partner[a] = b
                self._free[0].remove(a)
                self._free[1].remove(b)
