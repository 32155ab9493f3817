"""A program's inputs and outputs: from its container, or else from what its tasks read and write."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate
from operator import mul
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from captures.errors import InputError
from decoders.ane.container import Container, Tensor
from decoders.ane.execution.memory import L2, MAX_ELEMENTS, TYPES, Memory, View, buffer_sizes
from decoders.ane.execution.steps import Step
from decoders.ane.operands import CONSTANTS_SLOT
from decoders.ane.weights import as_array, as_fp16

__all__ = ["Inputs", "Port", "find_ports", "match_inputs", "nchw"]

Inputs = Sequence[ArrayLike] | Mapping[Any, ArrayLike]


class Port(NamedTuple):
    """An input or output, with its NCHW shape."""

    name: str
    view: View
    shape: tuple[int, ...]

    def __str__(self) -> str:
        return f"{self.name} ({'x'.join(map(str, self.shape))})"


def nchw(step: Step, shape: tuple[int, ...]) -> tuple[int, ...]:
    """A step's tensor as the model has it. Depth counts among the channels, and so do a convolution's groups."""
    groups, channels, depth, height, width = shape
    if step.has_batch:
        return groups, channels * depth, height, width
    return 1, groups * channels * depth, height, width


def find_ports(
    steps: list[Step], container: Container | None, weight_reads: Mapping[int, int]
) -> tuple[list[Port], list[Port]]:
    """Unless the container says, inputs are the buffers that are only read, and outputs those that are written last.

    `weight_reads` has the slot of each task whose weights another task writes.
    """
    reads: dict[int, dict[View, Step]] = {}
    writes: dict[int, dict[View, Step]] = {}
    unread: set[int] = set()
    for step in steps:
        unread.discard(weight_reads.get(step.task, L2))
        for view in (view for source in step.sources for view in source.views if view.slot != L2):
            reads.setdefault(view.slot, {}).setdefault(view, step)
            unread.discard(view.slot)
        for view in (view for view in step.result.views if view.slot != L2):
            writes.setdefault(view.slot, {}).setdefault(view, step)
            unread.add(view.slot)
    buffers, listed = (container.buffers, container.tensors) if container else ({}, [])
    if any(buffer.kind == "output" for buffer in buffers.values()):
        slots = [{slot for slot, buffer in buffers.items() if buffer.kind == kind} for kind in ("input", "output")]
    else:
        slots = [reads.keys() - writes.keys() - {CONSTANTS_SLOT}, unread]
    tensors = {slot: tensor for slot, (_, _, tensor) in buffers.items() if tensor and tensor.axes == "nchw"}
    if len({tensor.name for tensor in tensors.values()}) < len(tensors):
        raise InputError("two of the container's tensors have the same name")

    def ports(slots: set[int], views: dict[int, dict[View, Step]]) -> list[Port]:
        declared = sorted(slots & tensors.keys(), key=lambda slot: listed.index(tensors[slot]))
        found = [_declared(tensors[slot], slot) for slot in declared]
        return found + [_inferred(slot, views[slot]) for slot in sorted(slots & views.keys() - tensors.keys())]

    return ports(slots[0], reads), ports(slots[1], writes)


def _declared(tensor: Tensor, slot: int) -> Port:
    (batch, channels, height, width), (whole, plane, row, column) = tensor.shape, tensor.strides
    type = TYPES.get((tensor.type or "").replace("float", "fp"))
    if type is None:
        raise InputError(f"the container's tensor {tensor.name} is {tensor.type or 'untyped'}, which is not modelled")
    view = View(slot, 0, (batch, channels, 1, height, width), (whole, plane, 0, row, column), type)
    if not 0 < view.size <= MAX_ELEMENTS or view.overlaps_itself:
        raise InputError(f"the container's tensor {tensor.name} is empty, overlaps itself or is beyond the limit")
    return Port(tensor.name, view, tensor.shape)


def _inferred(slot: int, views: Mapping[View, Step]) -> Port:
    """The one tensor that is made up of all these views."""
    if len(views) == 1:
        ((view, step),) = views.items()
        return Port(f"slot{slot}", _in_storage_order(view), nchw(step, _in_storage_order(view).shape))
    sizes = buffer_sizes(views)
    touched = Memory(sizes)
    for view in views:
        touched.mark(view)
    count = int(np.count_nonzero(touched.written[slot]))
    for view, step in sorted(views.items(), key=lambda item: item[0].shape[0]):
        for whole in _stretched(view, count // view.type.itemsize, sorted({each.base for each in views})):
            if whole.end <= sizes[slot] and not whole.overlaps_itself and touched.is_written(whole):
                return Port(f"slot{slot}", _in_storage_order(whole), nchw(step, _in_storage_order(whole).shape))
    raise InputError(f"its tasks use parts of slot {slot} that don't make up one tensor")


def _stretched(view: View, elements: int, bases: list[int]) -> Iterator[View]:
    """A view from the first base, made longer along each axis in turn so that it has this many elements."""
    for axis in (1, 2, 3, 4, 0):  # a batch is the least likely
        length, rest = divmod(elements * view.shape[axis], view.size)
        shape, strides = list(view.shape), list(view.strides)
        shape[axis], strides[axis] = length, strides[axis] or bases[min(1, len(bases) - 1)] - bases[0]
        if length and not rest and elements <= MAX_ELEMENTS:
            yield view._replace(base=bases[0], shape=tuple(shape), strides=tuple(strides))


def _in_storage_order(view: View) -> View:
    """A task may take a tensor's axes in another order than the model's, which has the longest stride first."""
    if view.interleave > 1:
        return view
    long = [axis for axis in range(4) if view.shape[axis] > 1]
    order = list(range(5))
    for axis, source in zip(long, sorted(long, key=lambda axis: -view.strides[axis]), strict=True):
        order[axis] = source
    return view._replace(shape=tuple(view.shape[a] for a in order), strides=tuple(view.strides[a] for a in order))


def match_inputs(ports: list[Port], inputs: Inputs) -> list[NDArray[Any]]:
    """The user's arrays, in the order, shape and type of the ports' views."""
    listed = ", ".join(map(str, ports)) or "none"
    if isinstance(inputs, np.ndarray):
        raise InputError(f"give the inputs as a list of arrays; it takes {listed}")
    if isinstance(inputs, Mapping):
        keys = {key: n for n, port in enumerate(ports) for key in _keys(port)}
        if strays := [key for key in inputs if key not in keys]:
            raise InputError(f"it has no input {strays[0]!r}; it takes {listed}")
        if sorted(keys[key] for key in inputs) != list(range(len(ports))):
            raise InputError(f"give each input once; it takes {listed}")
        inputs = [inputs[key] for key in sorted(inputs, key=keys.__getitem__)]
    if len(inputs) != len(ports):
        raise InputError(f"it takes {len(ports)} input{'s' * (len(ports) != 1)}, not {len(inputs)}: {listed}")
    return [_fitted(port, as_array(array, f"input {port.name}")) for port, array in zip(ports, inputs, strict=True)]


def _keys(port: Port) -> tuple[str | int, ...]:
    slot = port.view.slot
    return slot, str(slot), f"slot{slot}", port.name


def _fitted(port: Port, array: NDArray[Any]) -> NDArray[Any]:
    # Axes may be joined or split, as tasks do. They may not be in another order.
    given, wanted = (set(accumulate(reversed(shape), mul, initial=1)) for shape in (array.shape, port.view.shape))
    if array.size != port.view.size or not (given <= wanted or wanted <= given):
        raise InputError(f"input {port} can't take an array of {'x'.join(map(str, array.shape)) or 'one number'}")
    if port.view.type.kind == "f":
        return as_fp16(array, f"numbers of input {port.name}").reshape(port.view.shape)
    limits = np.iinfo(port.view.type)
    if array.dtype.kind not in "iub" or array.min() < limits.min or array.max() > limits.max:
        raise InputError(f"input {port} takes whole numbers from {limits.min} to {limits.max}")
    return array.astype(port.view.type).reshape(port.view.shape)
