"""A graph drawn beside a list, one row a node, as `git log --graph` does."""

from bisect import bisect_right
from collections.abc import Sequence
from heapq import heappop, heappush

__all__ = ["Lanes"]

_WIDEST = 12
_UP, _DOWN, _LEFT, _RIGHT = 1, 2, 4, 8
_BOXES = " ╵╷│╴╯╮┤╶╰╭├─┴┬┼"
_ASCII = " |||-'.+-'.+-+++"


class Lanes:
    """Each node's result runs down a lane of its own to the last node that reads it. Rows are drawn on demand."""

    def __init__(self, inputs: Sequence[Sequence[int]], is_ascii: bool = False) -> None:
        """`inputs` gives the earlier rows that each row reads."""
        self._inputs, self._is_ascii = inputs, is_ascii
        self._last = list(range(len(inputs)))
        for row, sources in enumerate(inputs):
            for source in sources:
                self._last[source] = row
        self._lane: list[int] = []
        self._nodes: list[list[int]] = []
        free: list[int] = []
        for row, sources in enumerate(inputs):
            ended = sorted(self._lane[source] for source in sources if self._last[source] == row)
            lane = ended.pop(0) if ended else heappop(free) if free else len(self._nodes)
            if lane == len(self._nodes):
                self._nodes.append([])
            self._lane.append(lane)
            self._nodes[lane].append(row)
            for each in ended + [lane] * (self._last[row] == row):
                heappush(free, each)
        self._shown = min(len(self._nodes), _WIDEST)
        self.width = max(1, 2 * self._shown - 1 + 2 * (len(self._nodes) > _WIDEST))

    def draw(self, row: int) -> str:
        """One row. A lane that only passes behind an edge is unbroken, and lanes past the twelfth become a `>`."""
        boxes, dot, root = (_ASCII, "*", "o") if self._is_ascii else (_BOXES, "●", "○")
        own = self._lane[row]
        read = {self._lane[source] for source in self._inputs[row]}
        left, right = min([own, *read]), max([own, *read])
        cells = []
        for lane in range(self._shown):
            before = bisect_right(self._nodes[lane], row - 1)
            last = self._last[self._nodes[lane][before - 1]] if before else -1
            ends = _UP * (last >= row) | _DOWN * (last > row)
            if lane in read or not ends:
                ends |= _LEFT * (left < lane <= right) | _RIGHT * (left <= lane < right)
            cells += [(dot if read else root) if lane == own else boxes[ends], boxes[12 * (left <= lane < right)]]
        return "".join([*cells, ">" * (right >= _WIDEST)]).ljust(self.width)[: self.width]
