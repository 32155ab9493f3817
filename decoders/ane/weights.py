"""Dense fp16 weights: where each output channel's lie, reading them, and packing them.

Rests on tinygrad's `conv-index.hwx` and `conv-bias.hwx`, on matmuls whose first task writes the weights, and on the
packing that mil-hwx-compiler reports. docs/reference/neural-engine.md says which part rests on which.
"""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from math import prod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from captures.errors import InputError
from decoders.ane.activation import TABLE_BYTES, ActivationTable, Floats, decode_table, fit_table
from decoders.ane.operands import CONSTANTS_SLOT, Operands
from decoders.ane.programs import Program

__all__ = [
    "ConstantOperand",
    "Constants",
    "Kernel",
    "KernelLayout",
    "as_array",
    "as_fp16",
    "checked_kernel",
    "kernel_shape",
    "shape_text",
    "task_error",
]

Bytes = bytes | bytearray | memoryview | NDArray[np.uint8]

_FETCH = 64
"""A core's weights are padded to a multiple of this many bytes."""
_MOST_RUNS = 1 << 20


class Kernel(NamedTuple):
    """A convolution's weights, as out channels, in channels of a group, height and width; and its biases."""

    weights: Floats
    bias: Floats | None = None


def task_error(task: int, cause: str) -> InputError:
    """An error about one task."""
    return InputError(cause, place=f"task {task}")


def shape_text(shape: tuple[int, ...]) -> str:
    """Such as `64x3x7x7`."""
    return "x".join(map(str, shape)) or "a single number"


def kernel_shape(operands: Operands, task: int) -> tuple[int, int, int, int]:
    """The shape of a task's weights, in whatever form they are stored."""
    one = operands[task]
    if one.op.name != "conv":
        raise task_error(task, "it has no weights" if one.op.name else "its operation is not known")
    groups, outputs, inputs = (
        operands.fields.number(f"common.{name}").at(task) for name in ("groups", "out_channels", "in_channels")
    )
    inputs = 1 if one.op.depthwise else inputs
    height, width = one.op.kernel_height, one.op.kernel_width
    if not (groups and outputs and inputs and height and width):
        raise task_error(task, "the shape of its weights is empty or not known")
    return groups * outputs, inputs, height, width


def checked_kernel(kernel: Kernel, shape: tuple[int, ...], has_bias: bool) -> Kernel:
    """A user's weights as fp16, if they are what a convolution takes. A matrix may stand for a 1x1 kernel."""
    weights = as_array(kernel.weights, "what is given for its weights")
    if weights.shape != shape and (*weights.shape, 1, 1) != shape:
        raise InputError(f"its weights are {shape_text(shape)}, but those given are {shape_text(weights.shape)}")
    if kernel.bias is None:
        if has_bias:
            raise InputError(f"it adds {shape[0]} biases, but none are given")
        return Kernel(as_fp16(weights, "weights").reshape(shape))
    if not has_bias:
        raise InputError("it adds no biases, but some are given")
    bias = as_array(kernel.bias, "what is given for its biases")
    if bias.shape != shape[:1]:
        raise InputError(f"it adds {shape[0]} biases, but those given are {shape_text(bias.shape)}")
    return Kernel(as_fp16(weights, "weights").reshape(shape), as_fp16(bias, "biases"))


def as_array(given: ArrayLike, what: str) -> NDArray[Any]:
    """What a user gave, as an array."""
    try:
        return np.asarray(given)
    except ValueError:
        raise InputError(f"{what} is not an array: its rows differ in length") from None


def as_fp16(array: NDArray[Any], what: str) -> Floats:
    """Real numbers, rounded to fp16. One that would overflow is refused."""
    if array.dtype.kind not in "fiub":
        raise InputError(f"the {what} must be real numbers, not {array.dtype}")
    try:
        with np.errstate(over="raise", under="ignore", invalid="ignore"):
            return array.astype(np.float16, copy=False)
    except FloatingPointError:
        raise InputError(f"the {what} go beyond 65504, the largest fp16 number") from None


class _Run(NamedTuple):
    """Neighbouring output channels, whose weights for each input are side by side in `lanes` halfwords."""

    offset: int
    first: int
    channels: int
    lanes: int


class KernelLayout:
    """Where a task's dense weights lie in their buffer. Any other form is refused by name."""

    def __init__(self, operands: Operands, task: int) -> None:
        self._operands, self._task = operands, task
        self.shape = kernel_shape(operands, task)
        self._weights = operands[task].weights
        self.has_bias = bool(operands[task].op.bias)
        self._rows = prod(self.shape[1:]) + self.has_bias
        self._refuse_other_forms()
        self._runs = list(self._find_runs())
        self.end = max(run.offset + 2 * (run.lanes * (self._rows - 1) + run.channels) for run in self._runs)

    def read(self, buffer: Bytes) -> Kernel:
        """The weights in a buffer."""
        self._check_fits(buffer)
        rows = np.empty((self.shape[0], self._rows), np.float16)
        for run in self._runs:
            rows[run.first : run.first + run.channels] = self._view(buffer, run)
        return Kernel(rows[:, self.has_bias :].reshape(self.shape), rows[:, 0].copy() if self.has_bias else None)

    def write(self, buffer: bytearray, kernel: Kernel) -> None:
        """Put weights in a buffer. The padding between them stays as it is."""
        self._check_fits(buffer)
        weights, bias = checked_kernel(kernel, self.shape, self.has_bias)
        rows = weights.reshape(len(weights), -1)
        rows = rows if bias is None else np.column_stack([bias, rows])
        for run in self._runs:
            self._view(buffer, run)[:] = rows[run.first : run.first + run.channels]

    def _view(self, buffer: Bytes, run: _Run) -> Floats:
        return np.ndarray((run.channels, self._rows), "<f2", buffer, run.offset, (2, 2 * run.lanes))

    def _check_fits(self, buffer: Bytes) -> None:
        if self.end > len(buffer):
            raise self._error(f"its weights need bytes up to {self.end:#x}, but there are only {len(buffer):#x}")

    def _error(self, cause: str) -> InputError:
        return task_error(self._task, cause)

    def _field(self, name: str) -> int | None:
        return self._operands.fields.number(name).at(self._task)

    def _refuse_other_forms(self) -> None:
        op, weights = self._operands[self._task].op, self._weights
        is_strided = (op.paired or (op.stride_y, op.stride_x) != (1, 1)) and self.shape[2:] != (1, 1)
        forms = {
            "sparse (ne.sparse)": self._field("ne.sparse"),
            "palettized (ne.palettized)": self._field("ne.palettized"),
            f"{weights.type or 'of an unknown type'} (ne.kernel_format)": weights.type != "fp16",
            "those of an earlier task (kernel_dma.reuse_kernel)": weights.reused,
            "shared by its groups (ne.reuse_kernel)": self._field("ne.reuse_kernel"),
            "stored with a scale for each channel (ne.post_scale_mode)": self._field("ne.post_scale_mode"),
            "stored apart from their biases (ne.kernel_aligned)": self.has_bias and self._field("ne.kernel_aligned"),
            "split for upsampling (common.upsample_x, upsample_y)": (op.upsample_y, op.upsample_x) != (1, 1),
            "reordered for a stride (common.stride_x, stride_y)": is_strided,
            "three-dimensional (common.kernel_depth)": self._field("common.kernel_depth") != 1,
        }
        if found := [form for form, is_so in forms.items() if is_so]:
            raise self._error(f"its weights are {' and '.join(found)}; only plain dense fp16 weights can be read")

    def _rounds(self, channels: int, cores: int, length: int) -> list[list[int]]:
        """How many channels each core takes in each round. The last round is shared out evenly."""
        whole, rest = divmod(channels, cores * length)
        last = [rest // cores + (core < rest % cores) for core in range(cores)]
        if self._field("common.fill_lower_cores"):
            last = [min(max(rest - core * length, 0), length) for core in range(cores)]
        return [[length] * cores] * whole + [last] * bool(rest)

    def _find_runs(self) -> Iterator[_Run]:
        weights, groups = self._weights, self._field("common.groups") or 1
        cores, length = weights.cores, weights.run_length
        if not cores or not length or None in (*weights.offsets, *weights.sizes) or cores > len(weights.offsets):
            raise self._error("where its weights lie is not known")
        if self.shape[0] // length > _MOST_RUNS:
            raise self._error(f"its weights have {self.shape[0]:,} output channels, which is beyond the limit")
        rounds = self._rounds(self.shape[0] // groups, cores, length)
        is_aligned = bool(self._field("ne.kernel_aligned"))
        # In the aligned form a core fetches one run at a time, and a short run is padded to full length.
        lanes = [[length if is_aligned and count else count for count in counts] for counts in rounds]
        fetched = lanes[:1] if weights.channel_group_stride else lanes
        sizes = [-(-2 * self._rows * sum(counts) // _FETCH) * _FETCH for counts in zip(*fetched, strict=True)]
        for core, size in enumerate(sizes):
            wanted = size * (1 if weights.group_stride else groups)
            if size and weights.sizes[core] != wanted:
                raise self._error(
                    f"core {core} fetches {weights.sizes[core]:,} bytes (kernel_dma.coeff_size), "
                    f"but dense weights of {shape_text(self.shape)} would take {wanted:,}"
                )
        first = 0
        for group in range(groups):
            for number, counts in enumerate(rounds):
                for core, count in enumerate(counts):
                    offset = (weights.offsets[core] or 0) + group * (weights.group_stride or sizes[core])
                    offset += number * (weights.channel_group_stride or 2 * self._rows * length)
                    if count:
                        yield _Run(offset, first, count, lanes[number][core])
                    first += count


class ConstantOperand(NamedTuple):
    """A task's first or second input that lies among the constants, such as a gain and an offset for each channel."""

    task: int
    position: int

    def __str__(self) -> str:
        return f"task{self.task}.input{'2' * self.position}"

    def is_in(self, operands: Operands) -> bool:
        """Whether the program has it."""
        slots = (operands.src, operands.src2)[self.position].slot
        return self.task < len(operands) and slots.at(self.task) == CONSTANTS_SLOT

    def shape(self, operands: Operands) -> tuple[int, ...]:
        """NCHW, as it is stored."""
        one = (operands[self.task].src, operands[self.task].src2)[self.position]
        if None in one.shape or (one.type, one.interleave, one.depth) != ("fp16", 1, 1):
            raise task_error(self.task, "its constant input is not known to be a plain fp16 tensor")
        return tuple(size or 0 for size in (one.groups, one.channels, one.height, one.width))

    def checked(self, operands: Operands, given: ArrayLike) -> Floats:
        """A user's array as fp16, if it has this shape."""
        array, shape = as_array(given, str(self)), self.shape(operands)
        if array.shape != shape:
            raise InputError(f"{self} is {shape_text(shape)}, but what is given is {shape_text(array.shape)}")
        return as_fp16(array, f"numbers of {self}")

    def view(self, operands: Operands, buffer: Bytes) -> Floats:
        """Its elements in the constants."""
        one, shape = (operands[self.task].src, operands[self.task].src2)[self.position], self.shape(operands)
        if one.base is None or one.extent is None or one.base + one.extent > len(buffer):
            raise task_error(self.task, "its constant input is not in the file")
        if prod(shape) > one.extent:
            raise task_error(self.task, "the elements of its constant input overlap")
        strides = [stride or 0 for stride in (one.group_stride, one.plane_stride, one.row_stride)]
        return np.ndarray(shape, "<f2", buffer, one.base, (*strides, 2))


class Constants:
    """The weights and tables in a program's file, or in `data` given in its place. Nothing is read until asked for."""

    def __init__(self, operands: Operands, program: Program | None, data: bytes | None = None) -> None:
        self._operands, self._program, self._given = operands, program, data

    @cached_property
    def data(self) -> bytes:
        """All of them, as stored."""
        if self._given is not None:
            return self._given
        return self._program.constants() if self._program else b""

    @cached_property
    def tensors(self) -> slice:
        """The part of `data` that holds constant inputs. From H16 a section of weights may come before it."""
        start = 0
        for section in self._program.container.constant_sections if self._program else ():
            if (section.segment, section.name) == ("__TEXT", "__const"):
                return slice(start, start + section.size)
            start += section.size
        return slice(start, None)

    def operand(self, operand: ConstantOperand, data: bytearray | None = None) -> Floats:
        """A constant input's elements. With a copy of `data`, writing to them changes that."""
        return operand.view(self._operands, memoryview(self.data if data is None else data)[self.tensors])

    def layout(self, task: int) -> KernelLayout:
        """Where a task's weights lie in `data`."""
        kernel_shape(self._operands, task)
        self._require(task, "weights are", self._operands[task].weights.constant)
        return KernelLayout(self._operands, task)

    def kernel(self, task: int) -> Kernel:
        """A task's weights and biases."""
        return self.layout(task).read(self.data)

    def stored(self, task: int) -> bytes | None:
        """A task's weights as stored, in any form, if they are in the file."""
        weights = self._operands[task].weights
        if not weights.constant or weights.base is None or not weights.extent:
            return None
        end = weights.base + weights.extent
        return self.data[weights.base : end] if end <= len(self.data) else None

    def table(self, task: int) -> ActivationTable:
        """A task's activation table."""
        table = self._operands[task].table
        if table.where == "none":
            raise task_error(task, "it fetches no activation table")
        self._require(task, "activation table is", table.constant)
        if table.base is None or table.base + TABLE_BYTES > len(self.data):
            raise task_error(task, f"its activation table is not within the {len(self.data):#x} bytes of constants")
        stored = self.data[table.base : table.base + TABLE_BYTES]
        if self._operands.table.with_weights.at(task):
            for core, end in enumerate(self._operands[task].weights.offsets):
                is_on = self._operands.fields.number(f"kernel_dma.coeff_enable[{core}]").at(task)
                if is_on and (end is None or self.data[end - TABLE_BYTES : end] != stored):
                    raise task_error(task, f"core {core} has another activation table than core 0")
        try:
            return decode_table(stored)
        except InputError as error:
            raise task_error(task, error.cause) from None

    def table_names(self) -> dict[int, str]:
        """For each task whose table fits a known function, the function's name."""
        table = self._operands.table
        tasks = np.flatnonzero(table.where.is_("buffer") & (table.constant.filled(0) != 0) & table.base.known)
        bases, firsts, shared = np.unique(table.base.values[tasks], return_index=True, return_inverse=True)
        names: list[str | None] = [None] * len(bases)
        for number, task in enumerate(tasks[firsts].tolist() if len(tasks) and self.data else ()):
            with suppress(InputError):
                names[number] = fit.name if (fit := fit_table(self.table(task))) else None
        return {task: name for task, at in zip(tasks.tolist(), shared.tolist(), strict=True) if (name := names[at])}

    def _require(self, task: int, what: str, is_constant: int | None) -> None:
        if is_constant == 0:
            raise task_error(task, f"its {what} in a buffer that is filled at run time, not among the constants")
        if is_constant is None or not self.data:
            raise task_error(task, f"its {what} not in the file")
