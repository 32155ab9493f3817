"""Matching the layers of two networks by their graphs."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence

from workbench.analysis.ane.layers.model import Layer

__all__ = ["ORDERLESS", "identity", "match_layers"]

ORDERLESS = ("add", "mul", "max", "min")
"""The operations whose inputs may change places."""

_Key = Callable[["_Graph", int], Hashable]


def identity(layer: Layer) -> Hashable:
    """What a layer computes. A table counts as a table, since only a file with its constants can name it."""
    operation = layer.operation
    if operation.activation not in ("none", "relu"):
        operation = operation._replace(activation="lut")
    return operation, layer.in_shape, layer.out_shape


class _Graph:
    """One stream's layers, each with a number for itself, for all that leads to it, and for all that follows it."""

    def __init__(self, layers: Sequence[Layer], tokens: Sequence[int], numbers: dict[Hashable, int]) -> None:
        def number(*key: Hashable) -> int:
            return numbers.setdefault(key, len(numbers))

        self.layers = {layer.number: layer for layer in layers}
        self.own = {layer.number: number(identity(layer)) for layer in layers}
        self.words = {layer.number: tuple(tokens[task] for task in layer.tasks) for layer in layers}
        self.producers = {layer.number: [n for n in layer.inputs if n in self.layers] for layer in layers}
        self.consumers: dict[int, list[int]] = {layer.number: [] for layer in layers}
        self.before: dict[int, int] = {}
        self.after: dict[int, int] = {}
        for n, layer in self.layers.items():
            inputs = [self.before.get(each, -1) for each in self.producers[n]]
            self.before[n] = number(self.own[n], *(sorted(inputs) if layer.operation.op in ORDERLESS else inputs))
            for producer in self.producers[n]:
                self.consumers[producer].append(n)
        for n in reversed(self.layers):
            self.after[n] = number(self.own[n], *sorted(self.after.get(each, -1) for each in self.consumers[n]))


def _own(graph: _Graph, n: int) -> Hashable:
    return graph.own[n]


def _surroundings(graph: _Graph, n: int) -> Hashable:
    return graph.before[n], graph.after[n]


def _kind(graph: _Graph, n: int) -> Hashable:
    return graph.layers[n].operation.op, graph.layers[n].operation.kernel


_ALIKE: tuple[_Key, ...] = (
    lambda graph, n: (graph.before[n], graph.words[n]),
    lambda graph, n: (graph.after[n], graph.words[n]),
    lambda graph, n: graph.before[n],
    lambda graph, n: graph.after[n],
    lambda graph, n: (graph.own[n], graph.words[n]),
    _own,
)
"""Ways to know a layer in a network that changed elsewhere, the surest first."""


class _Matching:
    def __init__(self, first: _Graph, second: _Graph) -> None:
        self._graphs = first, second
        self.partner: dict[int, int] = {}
        self._taken: set[int] = set()

    def groups(self, key: _Key, among: Sequence[Iterable[int]] = ()) -> Iterator[tuple[list[int], list[int]]]:
        """The unmatched layers of each side that have the same key."""
        first, second = self._graphs
        left: dict[Hashable, list[int]] = {}
        right: dict[Hashable, list[int]] = {}
        for n in among[0] if among else first.layers:
            if n not in self.partner:
                left.setdefault(key(first, n), []).append(n)
        for n in () if not left else among[1] if among else second.layers:
            if n not in self._taken and (its := key(second, n)) in left:
                right.setdefault(its, []).append(n)
        return ((layers, right[its]) for its, layers in left.items() if its in right)

    def unique(self, key: _Key, among: Sequence[Iterable[int]] = ()) -> list[tuple[int, int]]:
        """The pairs of unmatched layers that share a key with no other."""
        return [(left[0], right[0]) for left, right in self.groups(key, among) if len(left) == len(right) == 1]

    def add(self, pairs: Iterable[tuple[int, int]], *keys: _Key) -> None:
        """Match those that are still free, and then along the edges the neighbours that the keys single out."""
        waiting = [pair for pair in pairs if self._match(*pair) or self.partner.get(pair[0]) == pair[1]]
        first, second = self._graphs
        for a, b in waiting if keys and len(self.partner) < min(len(first.layers), len(second.layers)) else ():
            for among in ((first.producers[a], second.producers[b]), (first.consumers[a], second.consumers[b])):
                for key in keys:
                    waiting += [pair for pair in self.unique(key, among) if self._match(*pair)]

    def _match(self, a: int, b: int) -> bool:
        if is_free := a not in self.partner and b not in self._taken:
            self.partner[a] = b
            self._taken.add(b)
        return is_free


def match_layers(
    layers: Sequence[Sequence[Layer]], tokens: Sequence[Sequence[int]], in_sequence: Mapping[int, int]
) -> dict[int, int]:
    """The layer of the second stream for each layer of the first that has one.

    `tokens` are equal where tasks are, and `in_sequence` pairs layers by their tasks' order where edges can't.
    """
    numbers: dict[Hashable, int] = {}
    first, second = (_Graph(*side, numbers) for side in zip(layers, tokens, strict=True))
    matching = _Matching(first, second)
    matching.add(matching.unique(_surroundings))
    matching.add(matching.partner.copy().items(), _surroundings)
    # Twins, such as two equal branches: once one is settled, its edges settle the layers behind it.
    matching.add(matching.unique(lambda graph, n: (_surroundings(graph, n), graph.words[n])), _surroundings)
    for left, right in list(matching.groups(_surroundings)):
        if len(left) == len(right):
            for pair in zip(left, right, strict=True):
                matching.add([pair], _surroundings)
    for key in _ALIKE:
        matching.add(matching.unique(key))
    matching.add(matching.partner.copy().items(), _own)
    for key in (_own, _kind):
        matching.add(matching.partner.copy().items(), _own, key)
        matching.add(((a, b) for a, b in in_sequence.items() if key(first, a) == key(second, b)), _own)
    for left, right in list(matching.groups(_own)):
        matching.add(zip(left, right, strict=False))
    matching.add(matching.partner.copy().items(), _own, _kind, lambda graph, n: None)
    matching.add(in_sequence.items())
    return matching.partner
