"""What a task does to its inputs. Making one of these checks the task's fields; calling it computes, in float32.

Tensors have five axes: groups, channels, depth, height and width.
"""

from math import prod

import numpy as np

from captures.errors import InputError
from decoders.ane.activation import Floats
from decoders.ane.execution.memory import MAX_ELEMENTS
from decoders.ane.execution.settings import Settings
from decoders.ane.execution.windows import Window, convolve, pool
from decoders.ane.operands.rows import Operation
from decoders.ane.weights import Kernel

__all__ = ["Cores", "Planar"]

Shape = tuple[int, ...]

_MOST_PRODUCTS = 1 << 38
_MINUS_ZERO = 0x80000000
_PAIRWISE = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}
_COMBINING = {"sum": (np.add, 0.0), "max": (np.maximum, -np.inf), "min": (np.minimum, np.inf)}
_WINDOW_FIELDS = ("kernel_height", "kernel_width", "stride_y", "stride_x", "upsample_y", "upsample_x")
_DEPTH_FIELDS = ("kernel_depth", "stride_z", "upsample_z")
_WEIGHT_STORAGE = ("kernel_format", "palettized", "palette_bits", "sparse", "sparse_block_size", "kernel_aligned")
_CORE_SCHEDULING = ("small_source_mode", "round_seed", "zero_detection")


def _no_window(settings: Settings) -> None:
    for name in _WINDOW_FIELDS:
        settings.choice(f"common.{name}", 1, context="without weights or pooling")
    for name in ("pad_top", "pad_left"):
        settings.choice(f"common.{name}", 0, context="without weights or pooling")


def _window(settings: Settings, op: Operation, source: Shape, result: Shape, per_output: int) -> Window:
    for axis, upsampling in (("y", op.upsample_y), ("x", op.upsample_x)):
        if upsampling != 1:
            raise settings.refusal(f"common.upsample_{axis}")
    if not (op.kernel_height and op.kernel_width and op.stride_y and op.stride_x):
        raise InputError("its window's size or stride is 0 or not known (common.kernel_*, common.stride_*)")
    padding = int(settings.number("common.pad_top")), int(settings.number("common.pad_left"))
    window = Window((op.kernel_height, op.kernel_width), (op.stride_y, op.stride_x), padding, (result[3], result[4]))
    pads = window.pads(source)
    for axis, pad, size in zip(("height", "width"), pads, window.size, strict=True):
        if max(pad) >= size:
            raise InputError(f"some of its windows lie wholly outside the input (common.out_{axis}, common.pad_*)")
    padded = prod(source[:3]) * prod(size + sum(pad) for size, pad in zip(source[3:], pads, strict=True))
    unfolded_row = prod(source[:3]) * prod(window.size) * result[4]
    if max(padded, unfolded_row) > MAX_ELEMENTS or prod(result) * prod(window.size) * per_output > _MOST_PRODUCTS:
        raise InputError(f"its window takes more than the limit of {_MOST_PRODUCTS:,} steps, or too much memory")
    return window


def _flat(settings: Settings) -> None:
    for name in _DEPTH_FIELDS:
        settings.choice(f"common.{name}", 1)
    settings.choice("common.pad_front", 0)


class Cores:
    """Accumulate, add the bias, scale, then apply the activation."""

    def __init__(self, settings: Settings, op: Operation, source: Shape, result: Shape) -> None:
        mode = settings.choice("ne.op_mode", "conv", "bypass")
        kernel = settings.choice("ne.kernel_mode", *(("unity", "weights") if mode == "conv" else ("unity",)))
        _flat(settings)
        self.shape = source
        self.window: Window | None = None
        self._offset = 0.0
        if kernel == "weights":
            if settings.get("common.unicast") and source[1] != result[1]:
                raise settings.refusal("common.unicast", "where the channels in and out differ")
            if settings.get("common.unicast"):
                settings.choice("common.unicast_channels", 1, context="with weights")
            settings.choice("l2.padding_mode", 0, context="in a convolution")
            settings.ignore("ne.bias_mode")
            self.window = _window(settings, op, source, result, 1 if op.depthwise else source[1])
            self.shape = (source[0], result[1], source[2], *self.window.output)
        else:
            _no_window(settings)
            if op.name != "copy":
                raise settings.refusal("common.unicast", "with a kernel of one")
            if mode == "conv":
                self._offset = float(np.uint16(settings.number("ne.bias")).view(np.float16))
        self._scale = settings.number("ne.post_scale")
        self.activation = settings.choice("ne.nonlinear_mode", "none", "relu", "lut")
        # Compilers write either binary point for fp16, to no visible effect.
        settings.choice("ne.binary_point", 0, -4)
        settings.choice("ne.arg_select", 1)
        settings.ignore(*(f"ne.{name}" for name in (*_WEIGHT_STORAGE, *_CORE_SCHEDULING)))
        settings.refuse_rest("ne")

    def __call__(self, x: Floats, kernel: Kernel | None = None) -> Floats:
        """All but the table, if it has one."""
        if self.window and kernel:
            x = convolve(x, kernel.weights, self.window)
            if kernel.bias is not None:
                x += kernel.bias.astype(np.float32).reshape(*x.shape[:2], 1, 1, 1)
        if self._offset:
            x += self._offset
        if self._scale != 1:
            x *= self._scale
        return np.maximum(x, 0, out=x) if self.activation == "relu" else x


class Planar:
    """The planar engine: element-wise work, pooling and reductions."""

    def __init__(self, settings: Settings, op: Operation, sources: list[Shape], result: Shape) -> None:
        self._kind = kind = str(settings.get("common.task_type"))
        self._context = f"in a {kind} task"
        self._settings = settings
        self._reduces = kind in ("reduce", "binary_reduce")
        self._window: Window | None = None
        _flat(settings)
        self._choice("pe.use_src2", len(sources) == 2)
        sizes = (
            settings.number(f"common.{name}") for name in ("groups", "in_channels", "in_depth", "in_height", "in_width")
        )
        self.shape = self._whole = tuple(map(int, sizes))
        if prod(self._whole) > MAX_ELEMENTS:
            raise InputError(f"it works on {prod(self._whole):,} elements; the limit is {MAX_ELEMENTS:,}")
        if kind == "pool":
            self._window = _window(settings, op, self._whole, result, 1)
            self.shape = (*self._whole[:3], *self._window.output)
        else:
            _no_window(settings)
        if kind == "pool" or self._reduces:
            self._read_combining()
        else:
            self._read_elementwise()
        for name in ("pe.pre_scale", "pe.scale", "pe.final_scale"):
            if not settings.was_asked(name):
                self._choice(name, 1)
        settings.refuse_rest("pe")

    def _choice(self, name: str, *modelled: str | float) -> str:
        return str(self._settings.choice(name, *modelled, context=self._context))

    def _read_elementwise(self) -> None:
        settings = self._settings
        self._op = self._choice("pe.op", *(_PAIRWISE if self._kind == "binary" else ("add",)))
        self._subtracts = self._kind != "unary" and self._op == "add" and bool(settings.get("pe.subtract"))
        self._pre_scale = settings.number("pe.pre_scale") if self._kind != "gain_offset" else 1
        self._takes_abs = self._choice("pe.condition", "none", "abs") == "abs"
        self._scale, self._bias = settings.number("pe.scale"), settings.number("pe.bias")
        self._is_rectified = bool(settings.get("pe.relu"))
        if self._is_rectified:
            self._choice("pe.lut[0]", 0, _MINUS_ZERO)  # as H16 writes with a ReLU
        # Each of these is checked alone. Their order is not.
        if self._bias and (self._scale != 1 or self._takes_abs or self._is_rectified):
            raise settings.refusal("pe.bias", "together with pe.scale, abs or relu, since their order is not known")
        if self._scale < 0 and (self._takes_abs or self._is_rectified):
            raise settings.refusal("pe.scale", "together with abs or relu, since their order is not known")

    def _read_combining(self) -> None:
        settings = self._settings
        operations = {"pool": ("add",), "reduce": ("add", "sum_of_squares"), "binary_reduce": ("sum_of_squares",)}
        self._op = self._choice("pe.op", *operations[self._kind])
        self._mode = self._choice("pe.pool_mode", *(_COMBINING if self._op == "add" else ("sum",)))
        self._scale = settings.number("pe.final_scale")
        self._last = self._choice("pe.nonlinear_mode", "none", *(("reciprocal", "rsqrt") if self._reduces else ()))
        self._epsilon = settings.number("pe.epsilon") if self._last == "rsqrt" else 0
        if self._kind == "binary_reduce":
            self._choice("pe.src_select", 1)
        if self._reduces:
            self.shape = (*self._whole[:2], 1, 1, 1)
        elif self._window and np.any(self._window.pads(self._whole)):
            # Compilers pad a maximum in mode 1, with something that never wins. Mode 0 pads convolutions with zeros.
            if self._mode == "min":
                raise settings.refusal("pe.pool_mode", "with padding")
            settings.choice("l2.padding_mode", int(self._mode == "max"), context=f"in a padded {self._mode} pool")

    def __call__(self, x: Floats, other: Floats | None = None) -> Floats:
        if self._window or self._reduces:
            return self._combine(np.broadcast_to(x if other is None else other - x, self._whole))
        if self._pre_scale != 1:
            x *= self._pre_scale
        if other is not None:
            if self._kind == "gain_offset":
                offset, gain = np.split(other, 2, axis=3)
                x = (x - offset if self._subtracts else x + offset) * gain
            else:
                x = np.subtract(x, other) if self._subtracts else _PAIRWISE[self._op](x, other)
        if self._takes_abs:
            np.abs(x, out=x)
        if self._scale != 1:
            x *= self._scale
        if self._bias:
            x += self._bias
        return np.broadcast_to(np.maximum(x, 0, out=x) if self._is_rectified else x, self.shape)

    def _combine(self, x: Floats) -> Floats:
        combine, fill = _COMBINING[self._mode]
        if self._window:
            return pool(x, self._window, combine, fill) * self._scale
        x = combine.reduce(x * x if self._op == "sum_of_squares" else x, (2, 3, 4), keepdims=True) * self._scale
        if self._last == "rsqrt":
            x = np.sqrt(x + self._epsilon)
        return x if self._last == "none" else 1 / x
