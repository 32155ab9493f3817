"""Running a program's steps in order."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from captures.errors import InputError
from decoders.ane.activation import Floats
from decoders.ane.container import Container
from decoders.ane.execution.arithmetic import Cores
from decoders.ane.execution.memory import Memory, buffer_sizes, place_name
from decoders.ane.execution.ports import Inputs, find_ports, match_inputs, nchw
from decoders.ane.execution.steps import Step, in_task, plan_steps
from decoders.ane.operands import CONSTANTS_SLOT, Operands
from decoders.ane.weights import ConstantOperand, Constants, Kernel, KernelLayout, checked_kernel, kernel_shape

__all__ = ["Function", "Machine", "Results"]

Function = Callable[[Floats], Floats]


class Results(NamedTuple):
    """What a run gives, as NCHW arrays."""

    outputs: dict[str, NDArray[Any]]
    tensors: dict[int, NDArray[Any]]
    """The results of the tasks that were asked for."""


class Machine:
    """A program that is ready to run. Making one checks every task, and allocates no tensor."""

    def __init__(self, operands: Operands, container: Container | None = None) -> None:
        if not len(operands):
            raise InputError("it has no tasks")
        self._operands = operands
        self.steps = plan_steps(operands)
        views = [view for step in self.steps for tensor in (*step.sources, step.result) for view in tensor.views]
        buffer_sizes(views)
        written = {view.slot for step in self.steps for view in step.result.views}
        if CONSTANTS_SLOT in written:
            raise InputError("its tasks write to the slot of its constants")
        slots = {step.task: operands.weights.slot.at(step.task) for step in self.steps if step.is_convolution}
        self._computed = {task: slot for task, slot in slots.items() if slot is not None and slot in written}
        """The tasks whose weights an earlier task writes, each with their slot."""
        self.inputs, self.outputs = find_ports(self.steps, container, self._computed)
        self._sizes = buffer_sizes(views + [port.view for port in self.inputs + self.outputs])

    def run(
        self,
        inputs: Inputs,
        constants: Constants,
        kernels: Mapping[int, Kernel],
        functions: Mapping[int, Function],
        operands: Mapping[ConstantOperand, Floats],
        keep: frozenset[int] = frozenset(),
    ) -> Results:
        """Compute the outputs, and keep the results of some tasks.

        `kernels` and `functions`, by task, and `operands` take the place of what is among the constants.
        """
        arrays = match_inputs(self.inputs, inputs)
        weights = dict(self._weights(constants, kernels))
        tables = dict(self._tables(constants, functions))
        memory = Memory(self._sizes)
        if CONSTANTS_SLOT in self._sizes:
            memory.load(CONSTANTS_SLOT, constants.data[constants.tensors])
        for (task, position), array in operands.items():
            view = self.steps[task].sources[position].views[0]
            memory.write(view, array.reshape(view.shape))
        for port, array in zip(self.inputs, arrays, strict=True):
            memory.write(port.view, array)
        result, kept = np.empty(0), {}
        for step in self.steps:
            with in_task(step.task), np.errstate(all="ignore"):
                kernel = weights.get(step.task)
                if isinstance(kernel, KernelLayout):
                    kernel = self._fetch(step.task, kernel, constants, memory)
                result = _run_step(step, memory, result, kernel, tables.get(step.task))
            if step.task in keep:
                kept[step.task] = result.reshape(nchw(step, result.shape))
        for port in self.outputs:
            if not memory.is_written(port.view):
                raise InputError(f"its tasks leave part of the output {port} unwritten")
        return Results({port.name: memory.read(port.view).reshape(port.shape) for port in self.outputs}, kept)

    def _weights(
        self, constants: Constants, given: Mapping[int, Kernel]
    ) -> Iterator[tuple[int, Kernel | KernelLayout]]:
        operands = self._operands
        for task in (step.task for step in self.steps if step.is_convolution):
            with in_task(task):
                if task in given:
                    has_bias = bool(operands.op.bias.at(task))
                    yield task, checked_kernel(given[task], kernel_shape(operands, task), has_bias)
                elif task in self._computed:
                    yield task, KernelLayout(operands, task)
                else:
                    with _hinting("give them with --weights (weights= in Python)"):
                        layout = constants.layout(task)
                    yield task, layout

    def _tables(self, constants: Constants, given: Mapping[int, Function]) -> Iterator[tuple[int, Function]]:
        for step in self.steps:
            if isinstance(step.arithmetic, Cores) and step.arithmetic.activation == "lut":
                with _hinting(f"give one with --table {step.task}=FUNCTION or --weights (weights= in Python)"):
                    table = given.get(step.task) or constants.table(step.task)
                yield step.task, table

    def _fetch(self, task: int, layout: KernelLayout, constants: Constants, memory: Memory) -> Kernel:
        if (slot := self._computed.get(task)) is None:
            return layout.read(constants.data)
        if not all(part is None or part.view(np.int16).max() < 0 for part in layout.read(memory.written[slot])):
            raise InputError(f"it takes weights from bytes of {place_name(slot)} that nothing wrote")
        return layout.read(memory.data[slot])


@contextmanager
def _hinting(hint: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{error.cause}; {hint}", error.path, error.place) from None


def _run_step(
    step: Step, memory: Memory, chained: NDArray[Any], kernel: Kernel | None, table: Function | None
) -> NDArray[Any]:
    sources = []
    for source in step.sources:
        stored = memory.read(source.views[0]) if source.views else chained
        for copy in source.views[1:]:
            memory.write(copy, stored)
        sources.append((stored.swapaxes(1, 4) if source.is_transposed else stored).astype(np.float32))
    arithmetic, result = step.arithmetic, step.result
    x = arithmetic(sources[0], kernel) if isinstance(arithmetic, Cores) else arithmetic(*sources)
    x = table(x) if table else x
    if result.type.kind != "f":
        x = np.clip(np.rint(x), np.iinfo(result.type).min, np.iinfo(result.type).max)
    stored = (x.swapaxes(1, 4) if result.is_transposed else x).astype(result.type, order="C")
    for view in result.views:
        memory.write(view, stored)
    return stored
