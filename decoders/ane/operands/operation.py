"""What tasks compute, in the same words on every generation."""

from functools import cached_property, reduce
from itertools import product
from operator import mul
from typing import NamedTuple

import numpy as np

from decoders.ane.figures import FieldReader, Figure, Labels

__all__ = ["OperationColumns"]

_PAIRWISE = ("add", "mul", "max", "min", "sum_of_squares")
_COMPARISONS = ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal")
_POOLS = {"sum": "sum_pool", "average": "avg_pool", "max": "max_pool", "min": "min_pool"}
_REDUCTIONS = {"sum": "reduce_sum", "average": "reduce_mean", "max": "reduce_max", "min": "reduce_min"}
_OTHER_CORE_MODES = ("elementwise", "elementwise_sqrt", "rcas", "transposed_conv")
_NAMES = (
    *("conv", "copy", "unity_conv", "unary", "sub", "gain_offset", "reduce_sum_of_squares"),
    *(*_PAIRWISE, *_COMPARISONS, *_POOLS.values(), *_REDUCTIONS.values(), *_OTHER_CORE_MODES),
)
_CODE = {name: code for code, name in enumerate(_NAMES)}
_FIRST_TO_ROUND_KERNELS = 10  # from the subtype of H18, paired outputs turn 1x9 into 1x10
_MEAN_TOLERANCE = 2e-3  # a compiler may round 1/n to fp16


class _Axis(NamedTuple):
    """A window along rows or columns, and how many results it gives."""

    kernel: Figure
    stride: Figure
    upsample: Figure
    results: Figure
    paired: Figure


class OperationColumns:
    """The operation of each task. Kernel, stride and upsampling are the model's: see `paired`."""

    def __init__(self, fields: FieldReader) -> None:
        self._fields = fields
        generation = fields.chip.generation
        self._rounds_kernels = bool(generation and (generation.subtype or 0) >= _FIRST_TO_ROUND_KERNELS)
        self.task_type = fields.labels("common.task_type")
        self.on_cores = self.task_type.among("ne") if self.task_type.present("ne") else fields.constant(None)
        self.engine = Labels(self.on_cores, ("planar", "cores"))

    def size(self, name: str) -> Figure:
        """A field of `common` that counts something, and so can't be 0."""
        figure = self._fields.number(f"common.{name}")
        return figure.only_if(figure.values > 0)

    @cached_property
    def name(self) -> Labels:
        """Such as `conv`, `add` or `reduce_mean`."""
        fields = self._fields
        pe_op, pool_mode = fields.labels("pe.op"), fields.labels("pe.pool_mode")
        pairwise = pe_op.meaning(_CODE.get)
        compared = fields.labels("pe.condition") if fields.place("pe.condition") else None
        binary = pe_op.among("add").choose(fields.number("pe.subtract").choose(_CODE["sub"], _CODE["add"]), pairwise)
        unary = pe_op.among("add").choose(_CODE["unary"], pairwise)
        if compared:
            binary, unary = (
                compared.among(*_COMPARISONS).choose(compared.meaning(_CODE.get), code) for code in (binary, unary)
            )
        window = self.kernel_height * self.kernel_width
        pool = self._summing(pool_mode, _POOLS, window)
        plane = self.size("in_height") * self.size("in_width") * self.size("in_depth")
        reduction = pe_op.among("sum_of_squares").choose(
            _CODE["reduce_sum_of_squares"], self._summing(pool_mode, _REDUCTIONS, plane)
        )
        cases: dict[str, Figure | int] = {
            "ne": self._core_operation(window),
            "binary": binary,
            "unary": unary,
            "pool": pool,
        }
        cases |= {"reduce": reduction, "binary_reduce": reduction}
        return Labels(self.task_type.select({**cases, "gain_offset": _CODE["gain_offset"]}), _NAMES)

    def _summing(self, mode: Labels, names: dict[str, str], count: Figure) -> Figure:
        """A sum that is scaled by one over its count is a mean."""
        with np.errstate(invalid="ignore"):
            is_mean = abs(self._fields.real("pe.final_scale") * count.values - 1) < _MEAN_TOLERANCE
        mean = mode.among("sum").map(lambda is_sum: is_sum & is_mean & count.known & (count.values > 1))
        return mean.choose(_CODE[names["average"]], mode.meaning(lambda name: _CODE.get(names.get(name, ""))))

    def _core_operation(self, window: Figure) -> Figure:
        fields = self._fields
        mode = fields.labels("ne.op_mode")
        is_copy = (window * self.inputs_per_output).combine(1, np.equal)
        unity = is_copy.choose(_CODE["copy"], _CODE["unity_conv"])
        conv = fields.labels("ne.kernel_mode").select({"weights": _CODE["conv"], "unity": unity})
        conv = fields.number("ne.max_pool", 0).choose(_CODE["max_pool"], conv)
        return mode.select({"conv": conv, "bypass": _CODE["copy"], **{name: _CODE[name] for name in _OTHER_CORE_MODES}})

    @cached_property
    def has_weights(self) -> Figure:
        """1 for a convolution."""
        return self.on_cores.choose(self.name.among("conv", "transposed_conv"), 0)

    @cached_property
    def reduces(self) -> Figure:
        """1 where rows, columns and depth collapse to one value."""
        return self.task_type.among("reduce", "binary_reduce")

    def _windowed(self, name: str, otherwise: int) -> Figure:
        figure = self.size(name) if otherwise else self._fields.number(f"common.{name}")
        return self.task_type.among("ne", "pool").choose(figure, otherwise)

    def _upsample(self, axis: str) -> Figure:
        return self._windowed(f"upsample_{axis}", 0).map(lambda factor: np.maximum(factor, 1))

    def _axis(self, axis: str, side: str, pad: Figure) -> _Axis:
        kernel, stride = self._windowed(f"kernel_{side}", 1), self._windowed(f"stride_{axis}", 1)
        upsample = self._upsample(axis)
        inputs, steps = self.size(f"in_{side}"), self.size(f"out_{side}")
        # A wide kernel of stride 1 is run two outputs at a time, as stride 2 with upsampling.
        paired = stride.combine(upsample, lambda down, up: (down == 2) & (up == 2))
        if not paired.values.any():
            return _Axis(kernel, stride, upsample, steps * upsample, paired)
        centred = pad * self._fields.constant(2, "a centred kernel where outputs are paired") + 1
        fits = np.isin(kernel.values - centred.values, (0, 1)) & ((inputs.values + 1) // 2 == steps.values)
        return _Axis(
            paired.choose((centred if self._rounds_kernels else kernel).only_if(fits & kernel.known), kernel),
            paired.choose(1, stride),
            paired.choose(1, upsample),
            paired.choose(inputs.only_if(fits & steps.known), steps * upsample),
            paired,
        )

    @cached_property
    def rows(self) -> _Axis:
        """The window down the rows."""
        return self._axis("y", "height", self.pad_top)

    @cached_property
    def columns(self) -> _Axis:
        """The window along the columns."""
        return self._axis("x", "width", self.pad_left)

    @property
    def kernel_height(self) -> Figure:
        return self.rows.kernel

    @property
    def kernel_width(self) -> Figure:
        return self.columns.kernel

    @property
    def stride_y(self) -> Figure:
        return self.rows.stride

    @property
    def stride_x(self) -> Figure:
        return self.columns.stride

    @property
    def upsample_y(self) -> Figure:
        return self.rows.upsample

    @property
    def upsample_x(self) -> Figure:
        return self.columns.upsample

    @cached_property
    def pad_top(self) -> Figure:
        return self._windowed("pad_top", 0)

    @cached_property
    def pad_left(self) -> Figure:
        return self._windowed("pad_left", 0)

    @cached_property
    def paired(self) -> Figure:
        """1 where the fields say stride 2 and upsampling by 2 for what is a convolution of stride 1."""
        return self.rows.paired.combine(self.columns.paired, np.maximum)

    @cached_property
    def inputs_per_output(self) -> Figure:
        """How many input channels each output channel of a convolution reads."""
        return self._fields.number("common.unicast").choose(self.size("unicast_channels"), self.size("in_channels"))

    @cached_property
    def groups(self) -> Figure:
        """The groups of a convolution, as the model counts them. For other work, the size of the batch."""
        return self.size("groups") * self.has_weights.choose(self.size("in_channels") // self.inputs_per_output, 1)

    @cached_property
    def depthwise(self) -> Figure:
        """1 where a convolution has several groups, of one input channel each."""
        alone = self.inputs_per_output.combine(self.groups, lambda inputs, groups: (inputs == 1) & (groups > 1))
        return self.has_weights.choose(alone, 0)

    @cached_property
    def bias(self) -> Figure:
        """1 where the cores add a bias to each channel."""
        return self.on_cores.choose(self._fields.number("ne.bias_mode"), 0)

    @cached_property
    def transpose(self) -> Figure:
        """1 where the result's channels and columns are swapped."""
        fields = self._fields
        return self.on_cores.choose(fields.number("common.transpose_output"), fields.number("common.result_transpose"))

    @cached_property
    def weight_count(self) -> Figure:
        """How many weights a convolution has, without its biases."""
        sizes = (self.size("out_channels"), self.size("groups"), self.size("kernel_depth"), self.inputs_per_output)
        return self.has_weights.choose(reduce(mul, sizes, self.kernel_height * self.kernel_width), 0)

    @cached_property
    def macs(self) -> Figure:
        """Multiplications by a weight."""
        dense = self.weight_count * self.rows.results * self.columns.results * self.size("out_depth")
        # A transposed convolution skips some of its kernel for each output, and no sample shows how much.
        upsamples = (self.upsample_x * self.upsample_y * self._upsample("z")).map(lambda steps: steps > 1)
        on_cores = self.name.select({"conv": upsamples.choose(None, dense), "copy": 0, "unity_conv": 0, "max_pool": 0})
        return self.on_cores.choose(on_cores, 0)

    @cached_property
    def activation(self) -> Labels:
        """What is applied to the result: `none`, `relu`, `lut`, `abs`, `reciprocal`, or several with spaces between."""
        fields = self._fields
        cores, last = fields.labels("ne.nonlinear_mode"), fields.labels("pe.nonlinear_mode")
        steps = product(("none", "abs"), ("none", "relu"), last.names)
        planar = [" ".join(step for step in each if step != "none") or "none" for each in steps]
        names = tuple(dict.fromkeys([*cores.names, *planar]))
        is_abs = fields.labels("pe.condition").among("abs") if fields.place("pe.condition") else fields.constant(0)
        combined = (is_abs * 2 + fields.number("pe.relu")) * len(last.names) + last.figure
        on_planar = Labels(combined, tuple(planar)).meaning(names.index)
        # The maps' other names are guesses.
        on_planar = on_planar.only_if(last.is_("none", "reciprocal", "rsqrt"))
        return Labels(self.on_cores.choose(cores.meaning(names.index), on_planar), names)
