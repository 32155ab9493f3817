"""Layers in the making: one for each task at first, and fewer as they are merged."""

from dataclasses import dataclass, field
from functools import cached_property

from workbench.analysis.ane.layers.memory import Read, follow_reads
from workbench.analysis.ane.layers.model import ORIGIN, Operation, Shape, Slice
from workbench.analysis.ane.layers.steps import read_steps, weight_places
from workbench.core.run import RunData

__all__ = ["Draft", "Node"]


@dataclass(eq=False, slots=True)
class Node:
    """`reads` has the first input, second input and weights; a concatenation has all its inputs."""

    operation: Operation
    tasks: list[int]
    slices: list[Slice]
    reads: list[Read | None]
    out_shape: Shape | None
    macs: int | None
    notes: tuple[str, ...] = ()
    rows_are_groups: bool = False
    """Whether its tasks write each row of the output as a group."""
    readers: set["Node"] = field(default_factory=set)


class Draft:
    """The nodes of a run."""

    def __init__(self, run: RunData) -> None:
        self._run = run
        self.steps = steps = read_steps(run)
        self.node_of = [
            Node(step.operation, [task], [Slice(task, ORIGIN, step.shape)], reads, step.shape, step.macs)
            for task, (step, reads) in enumerate(zip(steps, follow_reads(steps), strict=True))
        ]
        self.reads = [node.reads for node in self.node_of]
        """What each task reads."""
        self.offsets = [ORIGIN] * len(steps)
        """Where each task's result lies in its node's output."""
        for node in self.node_of:
            for read in node.reads:
                for task, _ in read.writers if read else ():
                    self.node_of[task].readers.add(node)

    @cached_property
    def weights(self) -> list[list[int]]:
        """Where each task's weights are."""
        places: list[list[int]] = weight_places(self._run.operands).T.tolist()
        return places

    def nodes(self) -> list[Node]:
        """In the order of their last tasks."""
        return [node for task, node in enumerate(self.node_of) if node.tasks[-1] == task]

    def producers(self, read: Read | None) -> list[Node]:
        """The nodes whose results a read holds."""
        return list(dict.fromkeys([self.node_of[task] for task, _ in read.writers])) if read else []

    def producer(self, read: Read | None) -> Node | None:
        """The node that wrote all of what is read, if one did."""
        found = self.producers(read)
        return found[0] if len(found) == 1 and read and read.is_known and read.slot is None else None

    def merge(self, into: Node, others: list[Node]) -> None:
        """Give a node the tasks, readers and notes of others."""
        for node in others:
            for read in node.reads:
                for task, _ in read.writers if read else ():
                    readers = self.node_of[task].readers
                    readers.discard(node)
                    readers.add(into)
            for task in node.tasks:
                self.node_of[task] = into
            into.readers |= node.readers
            into.notes += node.notes
            into.tasks += node.tasks
        into.readers.difference_update([into, *others])
        into.tasks.sort()
