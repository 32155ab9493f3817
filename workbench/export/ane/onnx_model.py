"""A network as an ONNX model. This is the only module that needs the `onnx` extra, with the two below it."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import groupby

import numpy as np
import onnx
from onnx import TensorProto

from captures.errors import InputError
from workbench.analysis.ane.layers.graph import find_layers
from workbench.analysis.ane.layers.model import ORIGIN, Layer, Shape, Source
from workbench.analysis.ane.weights import LayerWeights, constants_of
from workbench.core.run import RunData
from workbench.core.text import printable
from workbench.export.ane.onnx_graph import Inexpressible, OnnxGraph
from workbench.export.ane.onnx_operators import activate, axis_numbers, compute, dims_of
from workbench.render.ane.layers import layer_details, layer_summary, numbers_text
from workbench.version import __version__

__all__ = ["onnx_model"]

_HALF = TensorProto.FLOAT16
_SWAP = (0, 3, 2, 1)
_INTEGERS = {"int8": np.int8, "uint8": np.uint8}
_ELEMENTS = {"int8": TensorProto.INT8, "uint8": TensorProto.UINT8}


def onnx_model(run: RunData, layers: Sequence[Layer], title: str) -> onnx.ModelProto:
    """What the chosen layers read from elsewhere becomes an input, and so do weights that the file lacks."""
    writer = _Writer(run)
    for layer in layers:
        writer.add(layer)
    read = {number for layer in layers for number in layer.inputs}
    outputs = [writer.results[layer.number] for layer in layers if layer.number not in read]
    facts = {"producer_name": "mmio-workbench", "producer_version": __version__, "doc_string": printable(title)}
    return writer.graph.model("layers", outputs, **facts)


class _Writer:
    def __init__(self, run: RunData) -> None:
        self._run, self._layers = run, find_layers(run).layers
        self.graph = OnnxGraph()
        self.results: dict[int, str] = {}
        self._inputs: dict[object, str] = {}

    def add(self, layer: Layer) -> None:
        graph = self.graph
        graph.scope = f"layer{layer.number}"
        operands = [self._operand(layer, list(parts)) for _, parts in groupby(layer.sources, lambda each: each.role)]
        first, result = len(graph.nodes), None
        with graph.attempt():
            result = self._standard(layer, operands)
        if result is None:
            name = layer.operation.op.title().replace("_", "")
            element = _ELEMENTS.get(layer.operation.out_element or "", _HALF)
            result = graph.opaque(name, operands, dims_of(layer.out_shape), element, summary=layer_summary(layer))
        about = [layer_summary(layer), *layer_details(layer), f"tasks {numbers_text(layer.tasks)}", *layer.notes]
        graph.nodes[first].doc_string = printable("; ".join(about))
        self.results[layer.number] = result

    def _standard(self, layer: Layer, operands: list[str]) -> str:
        graph, does, count = self.graph, layer.operation, len(self.graph.nodes)
        is_typed = {does.element, does.out_element} <= {"fp16", *_INTEGERS}
        if (
            None in (does.pre_scale, does.scale, does.shift, does.epsilon, layer.in_shape, layer.out_shape)
            or not is_typed
        ):
            raise Inexpressible
        values = [each if graph.element(each) == _HALF else graph.add("Cast", each, to=_HALF) for each in operands]
        for at, value in enumerate(values[:2]):
            value = graph.add("Relu", value) if does.relu_first[at] else value
            values[at] = graph.add("Transpose", value, perm=_SWAP) if does.transpose_first[at] else value
        if does.pre_scale != 1:
            values[0] = graph.add("Mul", values[0], graph.constant("input_scale", does.pre_scale))
        value = compute(graph, layer, values, lambda: self._parameters(layer))
        if does.scale != 1:
            value = graph.add("Mul", value, graph.constant("scale", does.scale))
        if does.shift:
            value = graph.add("Add", value, graph.constant("shift", does.shift))
        if does.epsilon and does.op != "layer_norm":
            value = graph.add("Add", value, graph.constant("epsilon", does.epsilon))
        value = activate(graph, value, does.activation)
        if does.transpose:
            value = graph.add("Transpose", value, perm=_SWAP)
        if does.out_element in _INTEGERS:
            zero = graph.constant("zero_point", 0, _INTEGERS[does.out_element])
            value = graph.add("QuantizeLinear", value, graph.constant("step", 1), zero)
        if graph.dims(value) != dims_of(layer.out_shape):
            raise Inexpressible
        return value if len(graph.nodes) > count else graph.add("Identity", value)

    def _parameters(self, layer: Layer) -> list[str]:
        graph, does, before, after = self.graph, layer.operation, layer.in_shape, layer.out_shape
        if not (before and after and does.groups and does.kernel) or before.channels % does.groups:
            raise Inexpressible
        outputs = after.width if does.transpose else after.channels
        dims = {"weight": [outputs, before.channels // does.groups, *does.kernel], "bias": [outputs]}
        names = ["weight", "bias"][: 1 + does.bias]
        try:
            kernel = LayerWeights(self._run, layer).read()
        except InputError:
            return [graph.input(f"{graph.scope}.{name}", dims[name]) for name in names]
        return [graph.constant(name, each) for name, each in zip(names, (kernel.weights, kernel.bias), strict=False)]

    def _operand(self, layer: Layer, parts: list[Source]) -> str:
        graph, shape = self.graph, parts[0].shape
        values = [self._value(layer, part) for part in parts]
        if len(parts) == 1 and parts[0].offset == ORIGIN and graph.dims(values[0]) == dims_of(shape):
            return values[0]
        if len(parts) == 1 and parts[0].layer is None:
            return values[0]
        with graph.attempt():
            pieces = [self._view(value, part) for value, part in zip(values, parts, strict=True)]
            starts = zip(Shape._fields, *(part.offset or ORIGIN for part in parts), strict=True)
            axes = axis_numbers(shape, [name for name, *offsets in starts if len(set(offsets)) > 1])
            whole = graph.add("Concat", *pieces, axis=axes[0]) if len(axes) == 1 else pieces[0]
            if graph.dims(whole) != dims_of(shape) or len(axes) != (len(parts) > 1):
                raise Inexpressible
            return whole
        return graph.opaque("Rearrange", values, dims_of(shape), graph.element(values[0]))

    def _value(self, layer: Layer, source: Source) -> str:
        """All of a layer's output, or an input of the model."""
        shape, element = source.shape, layer.operation.element
        if source.layer is not None:
            if source.layer in self.results:
                return self.results[source.layer]
            maker = self._layers[source.layer]
            key: object = source.layer
            name, shape, element = f"layer{source.layer}", maker.out_shape, maker.operation.out_element
        elif source.is_constant and (constant := self._constant(layer, source)):
            return constant
        elif source.slot is not None:
            key = layer.stream, source._replace(role="")
            name = f"layer{layer.number}.{source.role}" if source.is_constant else f"slot{source.slot}"
        else:
            key, name = (layer.number, source.role), f"layer{layer.number}.unknown_{source.role}"
        if key not in self._inputs:
            self._inputs[key] = self.graph.input(name, dims_of(shape), _ELEMENTS.get(element or "", _HALF))
        return self._inputs[key]

    def _constant(self, layer: Layer, source: Source) -> str | None:
        """An operand that is in the file, if one task reads all of it."""
        with suppress(InputError):
            if len(found := LayerWeights(self._run, layer).constant_operands) == 1:
                array = constants_of(self._run).operand(found[0])
                if list(array.shape) == dims_of(source.shape):
                    return self.graph.constant(source.role, array)
        return None

    def _view(self, value: str, source: Source) -> str:
        """As much of a layer's output as an operand takes, in the operand's shape."""
        graph, wanted = self.graph, source.shape
        made = None if source.layer is None else self._layers[source.layer].out_shape
        if not (made and wanted and (source.order or source.offset)):
            raise Inexpressible
        if source.order:
            value = self._reordered(value, made, source.order[0], False)
            return self._reordered(value, wanted, source.order[1], True)
        offset = source.offset or ORIGIN
        starts = Shape(*(max(0, -at) for at in offset))
        ends = Shape(*(min(size, room - at) for size, room, at in zip(made, wanted, offset, strict=True)))
        if (starts, ends) == (ORIGIN, made):
            return value
        return graph.add(
            "Slice", value, graph.indexes("starts", dims_of(made, starts)), graph.indexes("ends", dims_of(made, ends))
        )

    def _reordered(self, value: str, shape: Shape, order: Sequence[int], from_memory: bool) -> str:
        """Between a tensor and its elements in the order in which memory holds them."""
        graph, dims = self.graph, dims_of(shape)
        axes = [number for axis in order for number in axis_numbers(shape, [Shape._fields[axis]])]
        long = [axis for axis in axes if dims[axis] != 1]
        axes = sorted(axes) if long == sorted(long) else axes
        if from_memory:
            value = graph.add("Reshape", value, graph.indexes("shape", [dims[axis] for axis in axes]))
            axes = [axes.index(axis) for axis in sorted(axes)]
        return value if axes == sorted(axes) else graph.add("Transpose", value, perm=axes)
