"""Each operation and activation as ONNX's operators."""

from collections.abc import Callable, Sequence
from math import log, prod

from workbench.analysis.ane.layers.model import Layer, Shape
from workbench.export.ane.onnx_graph import Inexpressible, OnnxGraph

__all__ = ["activate", "axis_numbers", "compute", "dims_of"]

_PAIRWISE = {"add": "Add", "sub": "Sub", "mul": "Mul", "max": "Max", "min": "Min"}
_REDUCTIONS = {
    "sum": "ReduceSum",
    "mean": "ReduceMean",
    "reduce_max": "ReduceMax",
    "reduce_min": "ReduceMin",
    "sum_of_squares": "ReduceSumSquare",
}
_PASSING = ("copy", "scale", "activation", "transpose", "quantize", "dequantize", "convert")
_FUNCTIONS = {
    name.lower(): name
    for name in (
        *("Relu", "Sigmoid", "Tanh", "Erf", "Atan", "Gelu", "HardSwish", "Elu", "Selu", "Softplus", "Softsign"),
        *("Exp", "Log", "Sqrt", "Reciprocal", "Abs", "Sign"),
    )
}
_COMPOSED: dict[str, Callable[[OnnxGraph, str], str]] = {
    "none": lambda _, x: x,
    "identity": lambda _, x: x,
    "relu6": lambda graph, x: graph.add("Clip", x, graph.constant("min", 0), graph.constant("max", 6)),
    "hardtanh": lambda graph, x: graph.add("Clip", x, graph.constant("min", -1), graph.constant("max", 1)),
    "hardsigmoid": lambda graph, x: graph.add("HardSigmoid", x, alpha=1 / 6),
    "centred_sigmoid": lambda graph, x: graph.add("Sub", graph.add("Sigmoid", x), graph.constant("half", 0.5)),
    "silu": lambda graph, x: graph.add("Mul", x, graph.add("Sigmoid", x)),
    "exp2": lambda graph, x: graph.add("Pow", graph.constant("two", 2), x),
    "log2": lambda graph, x: graph.add("Div", graph.add("Log", x), graph.constant("ln2", log(2))),
    "rsqrt": lambda graph, x: graph.add("Reciprocal", graph.add("Sqrt", x)),
    "step": lambda graph, x: graph.add("Relu", graph.add("Sign", x)),
}


def _axis_names(shape: Shape | None) -> list[str]:
    return ["batch", "channels", *["depth"] * bool(shape and shape.depth != 1), "height", "width"]


def dims_of(shape: Shape | None, place: Shape | None = None) -> list[int | None]:
    """A shape, or a place in it, in ONNX's order."""
    return [getattr(place or shape, name) if shape else None for name in _axis_names(shape)]


def axis_numbers(shape: Shape | None, names: Sequence[str]) -> list[int]:
    """ONNX's numbers for some axes of a shape."""
    return [number for number, name in enumerate(_axis_names(shape)) if name in names]


def activate(graph: OnnxGraph, value: str, activation: str | None) -> str:
    """A function that has no operator, or no name, is a node of our own."""
    for name in (activation or "unknown").split():
        if name in _FUNCTIONS:
            value = graph.add(_FUNCTIONS[name], value)
        elif name in _COMPOSED:
            value = _COMPOSED[name](graph, value)
        else:
            value = graph.opaque("Activation", [value], graph.dims(value), graph.element(value), function=name)
    return value


def _window(layer: Layer) -> dict[str, list[int]]:
    """The padding after the last row and column is whatever gives the output's size."""
    does, before, after = layer.operation, layer.in_shape, layer.out_shape
    if not (does.kernel and does.stride and does.padding and before and after) or does.upsample != (1, 1):
        raise Inexpressible
    results = after.height, after.channels if does.transpose else after.width
    ends = [
        max(0, (count - 1) * stride + kernel - size - pad)
        for count, stride, kernel, size, pad in zip(
            results, does.stride, does.kernel, before[2:4], does.padding, strict=True
        )
    ]
    return {"kernel_shape": [*does.kernel], "strides": [*does.stride], "pads": [*does.padding, *ends]}


def compute(graph: OnnxGraph, layer: Layer, operands: list[str], parameters: Callable[[], list[str]]) -> str:
    """A layer's operation, without its scaling and activation. `parameters` makes its weights and bias."""
    does, first = layer.operation, operands[0]
    op, axes = does.op, axis_numbers(layer.in_shape, does.axes)
    if op in ("conv", "linear") and does.groups:
        return graph.add("Conv", first, *parameters(), group=does.groups, **_window(layer))
    if does.bias:
        raise Inexpressible
    if op in _PASSING or op == "abs":
        return graph.add("Abs", first) if op == "abs" else first
    if op == "broadcast" and not does.transpose:
        return graph.add("Expand", first, graph.indexes("shape", dims_of(layer.out_shape)))
    if op in _PAIRWISE:
        return graph.add(_PAIRWISE[op], *operands)
    if op == "gain_offset" and len(operands) == 2 and does.pre_scale == 1:
        rows = axis_numbers(layer.in_shape, ["height"])[0]
        offset, gain = (graph.add("Gather", operands[1], graph.indexes("row", [row]), axis=rows) for row in (0, 1))
        return graph.add("Mul", graph.add("Sub" if does.subtracts_offset else "Add", first, offset), gain)
    if op in _REDUCTIONS and len(operands) == 1:
        return graph.add(_REDUCTIONS[op], first, graph.indexes("axes", axes))
    if op == "upsample" and does.groups:
        weights = graph.input(f"{graph.scope}.weight", [does.groups, 1, *does.upsample])
        return graph.add("ConvTranspose", first, weights, group=does.groups, strides=does.upsample)
    if op == "max_pool":
        return graph.add("MaxPool", first, **_window(layer))
    if op == "min_pool":
        return graph.add("Neg", graph.add("MaxPool", graph.add("Neg", first), **_window(layer)))
    if op in ("avg_pool", "sum_pool"):
        window = _window(layer)
        mean = graph.add("AveragePool", first, count_include_pad=1, **window)
        return (
            mean if op == "avg_pool" else graph.add("Mul", mean, graph.constant("area", prod(window["kernel_shape"])))
        )
    if op == "matmul" and len(operands) == 2:
        # The weights' channels are the output's, and their columns the input's channels.
        data, weights = (graph.add("Transpose", each, perm=[0, 2, 1, 3]) for each in operands)
        return graph.add("Transpose", graph.add("MatMul", weights, data), perm=[0, 2, 1, 3])
    if op == "concat" and len(axes := axis_numbers(layer.out_shape, does.axes)) == 1:
        return graph.add("Concat", *operands, axis=axes[0])
    if op == "softmax":
        return _softmax(graph, first, axes)
    if op == "layer_norm":
        return _layer_norm(graph, first, axes, does.epsilon or 0.0)
    raise Inexpressible


def _softmax(graph: OnnxGraph, value: str, axes: list[int]) -> str:
    if len(axes) == 1:
        return graph.add("Softmax", value, axis=axes[0])
    dims = graph.dims(value)
    flat = graph.add("Softmax", graph.add("Flatten", value, axis=axes[0]), axis=1)
    return graph.add("Reshape", flat, graph.indexes("shape", dims))


def _layer_norm(graph: OnnxGraph, value: str, axes: list[int], epsilon: float) -> str:
    """ONNX normalizes only the last axes."""
    order = [axis for axis in range(len(graph.dims(value))) if axis not in axes] + axes
    is_moved = order != sorted(order)
    value = graph.add("Transpose", value, perm=order) if is_moved else value
    ones = graph.add("Expand", graph.constant("one", 1), graph.indexes("shape", graph.dims(value)[-len(axes) :]))
    value = graph.add("LayerNormalization", value, ones, axis=-len(axes), epsilon=epsilon)
    return graph.add("Transpose", value, perm=[order.index(axis) for axis in sorted(order)]) if is_moved else value
