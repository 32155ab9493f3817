"""Weights and activation tables by layer, and the names that they go by in an `.npz`."""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from numbers import Integral
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from captures.errors import InputError
from decoders.ane.activation import FUNCTIONS, ActivationTable, Floats, decode_table
from decoders.ane.weights import ConstantOperand, Constants, Kernel, checked_kernel, kernel_shape
from register_db.errors import did_you_mean
from workbench.analysis.ane.layers.graph import find_layers
from workbench.analysis.ane.layers.model import Layer
from workbench.core.run import RunData

__all__ = [
    "LayerWeights",
    "Spread",
    "constants_of",
    "given_by_task",
    "layer_numbered",
    "naming_file",
    "replaced_constants",
    "table_of",
]

_KEY = re.compile(r"layer([0-9]{1,9})\.(weights|bias)|task([0-9]{1,9})\.(table|input2?)")
_LAYER_KEY = re.compile(r"(?:layer)?([0-9]{1,9})(?:\.(weights|bias))?")
_constants: WeakKeyDictionary[RunData, Constants] = WeakKeyDictionary()


def constants_of(run: RunData) -> Constants:
    """A run's constants, which are read from its file once."""
    if run not in _constants:
        _constants[run] = Constants(run.operands, run.program)
    return _constants[run]


@contextmanager
def naming_file(run: RunData, place: str | None = None) -> Iterator[None]:
    """Name the run's file in any error, and a place before the one that the error has."""
    try:
        yield
    except InputError as error:
        if error.path:
            raise
        raise InputError(error.cause, run.name, ", ".join(filter(None, (place, error.place))) or None) from None


def layer_numbered(run: RunData, number: int) -> Layer:
    """One of a run's layers."""
    layers = find_layers(run).layers
    if not isinstance(number, Integral) or not 0 <= number < len(layers):
        has = f"its layers are 0 to {len(layers) - 1}" if layers else "it has no tasks"
        raise InputError(f"there is no layer {number!r}; {has}", run.name)
    return layers[number]


def table_of(run: RunData, task: int) -> ActivationTable | None:
    """A task's activation table, if it uses one."""
    if not isinstance(task, Integral) or not 0 <= task < len(run.task_set):
        raise InputError(f"there is no task {task!r}; it has {len(run.task_set)}", run.name)
    with naming_file(run):
        return None if run.operands.table.where.at(task) == "none" else constants_of(run).table(task)


class Spread(NamedTuple):
    """What an array's values are like. The range is that of the finite ones."""

    least: float | None
    most: float | None
    zeros: float
    """Their share, from 0 to 1."""
    not_finite: int

    @classmethod
    def of(cls, array: Floats) -> "Spread":
        """That of an array with at least one element."""
        values = array.astype(np.float32)
        finite = values[np.isfinite(values)]
        least, most = (float(finite.min()), float(finite.max())) if finite.size else (None, None)
        return cls(least, most, 1 - int(np.count_nonzero(values)) / values.size, values.size - finite.size)


class LayerWeights:
    """One layer's weights, which its slices share out by output channel, and its activation tables."""

    def __init__(self, run: RunData, layer: Layer) -> None:
        self.run, self.layer = run, layer
        op, table = run.operands.op, run.operands.table
        self._slices = [part for part in layer.slices if op.name.at(part.task) == "conv"]
        self.has_weights = bool(self._slices)
        self.has_bias = any(op.bias.at(part.task) for part in self._slices)
        self.table_tasks = [task for task in layer.tasks if table.where.at(task) != "none"]
        inputs = (ConstantOperand(task, position) for task in layer.tasks for position in (0, 1))
        self.constant_operands = [each for each in inputs if each.is_in(run.operands)]

    @cached_property
    def _channels(self) -> dict[int, slice]:
        """The output channels of each task."""
        if not self._slices:
            raise InputError(f"it has no weights: its operation is {self.layer.operation.op}")
        shapes = {part.task: kernel_shape(self.run.operands, part.task) for part in self._slices}
        spans = {task: (offset.channels, offset.channels + shapes[task][0]) for task, offset, _ in self._slices}
        starts, ends = zip(*sorted(set(spans.values())), strict=True)
        if starts != (0, *ends[:-1]) or len({shape[1:] for shape in shapes.values()}) > 1:
            raise InputError("the weights of its tasks don't join into one array")
        return {task: slice(*span) for task, span in spans.items()}

    @property
    def shape(self) -> tuple[int, ...]:
        """Out channels, in channels of a group, height and width."""
        with self._named():
            outputs = max(span.stop for span in self._channels.values())
            return outputs, *kernel_shape(self.run.operands, self._slices[0].task)[1:]

    def read(self) -> Kernel:
        """Its weights and biases, from the file."""
        with self._named():
            parts: dict[int, Kernel] = {}
            for task, span in self._channels.items():
                kernel = constants_of(self.run).kernel(task)
                first = parts.setdefault(span.start, kernel)
                if first is not kernel and _bytes(first) != _bytes(kernel):
                    raise InputError("its tasks have different weights for the same channels", place=f"task {task}")
        weights, biases = zip(*(parts[start] for start in sorted(parts)), strict=True)
        return Kernel(np.concatenate(weights), np.concatenate(biases) if self.has_bias else None)

    def split(self, kernel: Kernel) -> dict[int, Kernel]:
        """Each task's share of weights that are given for the whole layer."""
        with self._named():
            weights, bias = checked_kernel(kernel, self.shape, self.has_bias)
        return {task: Kernel(weights[at], None if bias is None else bias[at]) for task, at in self._channels.items()}

    def write(self, constants: bytearray, kernel: Kernel) -> None:
        """Pack weights into a copy of the program's constants. If they are refused, it is left as it was."""
        parts = self.split(kernel)
        with self._named():
            layouts = {task: constants_of(self.run).layout(task) for task in parts}
            for task, layout in sorted(layouts.items(), key=lambda item: -item[1].end):
                layout.write(constants, parts[task])

    def _named(self) -> Any:
        return naming_file(self.run, f"layer {self.layer.number}")


def _bytes(kernel: Kernel) -> list[bytes]:
    return [part.tobytes() for part in kernel if part is not None]


class Given(NamedTuple):
    """What a user gives in place of the constants: by task, kernels and activations, and constant inputs."""

    kernels: dict[int, Kernel]
    functions: dict[int, Any]
    operands: dict[ConstantOperand, Floats]


def given_by_task(run: RunData, arrays: Mapping[str, Any]) -> Given:
    """Entries such as `layer3.weights`, `layer3.bias`, `task7.table` and `task7.input2`, checked."""
    given = Given({}, {}, {})
    for key, value in arrays.items():
        if not (match := _KEY.fullmatch(str(key))):
            names = "layer3.weights, layer3.bias, task7.table or task7.input2"
            raise InputError(f"weights are named as {names}, not {key!r}", run.name)
        if match[4] == "table":
            with naming_file(run, f"task {int(match[3])}"):
                given.functions[int(match[3])] = _function(run, int(match[3]), value)
        elif match[4]:
            operand = ConstantOperand(int(match[3]), match[4] == "input2")
            with naming_file(run):
                if not operand.is_in(run.operands):
                    raise InputError(f"{key} is given, but no such input lies among the constants")
                given.operands[operand] = operand.checked(run.operands, value)
        elif match[2] == "weights":
            kernel = Kernel(value, arrays.get(f"layer{match[1]}.bias"))
            given.kernels.update(LayerWeights(run, layer_numbered(run, int(match[1]))).split(kernel))
        elif f"layer{match[1]}.weights" not in arrays:
            raise InputError(f"{key} is given without layer{match[1]}.weights", run.name)
    return given


def _function(run: RunData, task: int, table: Any) -> Any:
    if task >= len(run.task_set) or run.operands.table.where.at(task) == "none":
        raise InputError("a table is given for it, but there is no such task that uses one")
    if isinstance(table, str):
        if table not in FUNCTIONS:
            raise InputError(f"no function is called {table!r}{did_you_mean(table, FUNCTIONS)}")
        return FUNCTIONS[table]
    return (
        table if callable(table) else decode_table(table if isinstance(table, bytes) else np.asarray(table).tobytes())
    )


def replaced_constants(run: RunData, weights: Mapping[Any, Any], notices: list[str]) -> bytes | None:
    """The constants with some weights, biases or constant inputs replaced. What isn't given stays as it is."""
    given: dict[int, dict[str, Any]] = {}
    inputs = given_by_task(run, {key: array for key, array in weights.items() if ".input" in str(key)}).operands
    for key, array in weights.items():
        if match := _LAYER_KEY.fullmatch(str(key)):
            given.setdefault(int(match[1]), {})[match[2] or "weights"] = array
        elif str(key).endswith(".table"):
            notices.append(f"{key} is left as it is: activation tables are not replaced")
        elif ".input" not in str(key):
            raise InputError(f"weights are named by a layer's number, or as layer3.weights or layer3.bias, not {key!r}")
    if not (given or inputs):
        return None
    constants = bytearray(constants_of(run).data)
    for operand, array in inputs.items():
        constants_of(run).operand(operand, constants)[...] = array
        notices.append(f"{operand} is new")
    for number, parts in given.items():
        layer = LayerWeights(run, layer_numbered(run, number))
        layer.write(constants, layer.read()._replace(**parts))
        notices.append(f"layer {number} has new {' and '.join(parts)}")
    return bytes(constants)
