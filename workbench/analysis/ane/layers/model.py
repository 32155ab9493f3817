"""What a network is made of."""

from dataclasses import dataclass
from typing import NamedTuple

from captures.arrays import Numbers
from decoders.ane.operands import CONSTANTS_SLOT

__all__ = ["ORIGIN", "Layer", "Network", "Operation", "Pair", "Shape", "Slice", "Source"]

Pair = tuple[int, int]
"""Down, then across."""


class Shape(NamedTuple):
    """The size of a tensor, or a place in one."""

    batch: int
    channels: int
    height: int
    width: int
    depth: int = 1

    @property
    def transposed(self) -> "Shape":
        """With its channels and columns swapped."""
        return self._replace(channels=self.width, width=self.channels)

    def __str__(self) -> str:
        batch = "" if self.batch == 1 else f"{self.batch}x"
        if self.depth != 1:
            return f"{self.batch}x{self.channels}x{self.depth}x{self.height}x{self.width}"
        return f"{batch}{self.channels}x{self.height}x{self.width}"


ORIGIN = Shape(0, 0, 0, 0, 0)


class Operation(NamedTuple):
    """What a layer does, in the same words on every generation. None doesn't apply, or isn't known."""

    op: str
    kernel: Pair | None = None
    stride: Pair | None = None
    padding: Pair | None = None
    """At the top and on the left. That on the other sides follows from the shapes."""
    upsample: Pair = (1, 1)
    groups: int | None = None
    depthwise: bool = False
    bias: bool = False
    activation: str | None = "none"
    transpose: bool = False
    """Whether the result's channels and columns change places."""
    axes: tuple[str, ...] = ()
    """Those that it reduces or normalizes over, named as in `Shape`."""
    element: str | None = "fp16"
    out_element: str | None = "fp16"
    relu_first: tuple[bool, bool] = (False, False)
    """For each input, whether it is rectified as it is read."""
    transpose_first: tuple[bool, bool] = (False, False)
    """Likewise, whether its channels and columns change places."""
    pre_scale: float | None = 1.0
    """Multiplies the first input."""
    scale: float | None = 1.0
    shift: float | None = 0.0
    """The result is multiplied by `scale`, and this is added, before the activation."""
    subtracts_offset: bool = False
    """Whether `gain_offset` takes its offset away before the gain, rather than adding it."""
    epsilon: float | None = 0.0
    """Added under the root of a reduction's `rsqrt`, and so to a layer norm's variance."""


class Source(NamedTuple):
    """Where an operand, or a part of one, comes from. With neither `layer` nor `slot`, that isn't known."""

    role: str
    """`input`, `input2` or `weights`."""
    layer: int | None
    slot: int | None
    """The buffer, if it is one of the program's own inputs."""
    shape: Shape | None
    """Of the whole operand."""
    offset: Shape | None = None
    """Where the layer's output starts in the operand; negative if only a later part of it is read."""
    order: tuple[tuple[int, ...], tuple[int, ...]] | None = None
    """If the same bytes are read in another shape: the axes of the output and of the operand, in memory's order."""
    base: int = 0
    """Where it starts in `slot`."""

    @property
    def is_constant(self) -> bool:
        """Whether it is part of the program, and no input of the caller's."""
        return self.slot == CONSTANTS_SLOT


class Slice(NamedTuple):
    """The part of a layer's output that one task computes."""

    task: int
    offset: Shape
    shape: Shape | None


class Layer(NamedTuple):
    """One operation of the model, and the tasks that carry it out."""

    number: int
    stream: int
    submission: int
    operation: Operation
    tasks: tuple[int, ...]
    slices: tuple[Slice, ...]
    """In the order of their places in the output, which need not be that of the tasks."""
    sources: tuple[Source, ...]
    inputs: tuple[int, ...]
    """The layers that it reads."""
    in_shape: Shape | None
    out_shape: Shape | None
    macs: int | None
    output: int | None
    """The buffer in which the program leaves its result, if no later layer reads it."""
    notes: tuple[str, ...]
    """What could not be worked out."""


@dataclass(frozen=True)
class Network:
    """A run's layers, each after those that it reads. Every task is in exactly one."""

    layers: list[Layer]
    layer_of_task: Numbers

    def readers(self) -> list[list[int]]:
        """For each layer, the layers that read it."""
        readers: list[list[int]] = [[] for _ in self.layers]
        for layer in self.layers:
            for number in layer.inputs:
                readers[number].append(layer.number)
        return readers
