"""An ONNX graph that knows the type of every value, so that a node that doesn't fit is noticed as it is added."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper, shape_inference

__all__ = ["DOMAIN", "OPSET", "Inexpressible", "OnnxGraph"]

OPSET = 20
DOMAIN = "mmio.workbench"
"""Of the nodes that stand for what ONNX can't say, or what isn't known."""

Dims = Sequence[int | None]


class Inexpressible(Exception):
    """Standard operators can't say this."""


class OnnxGraph:
    """Nodes, inputs and constants are named after `scope`."""

    def __init__(self) -> None:
        self.scope = ""
        self.nodes: list[onnx.NodeProto] = []
        self.inputs: list[str] = []
        self.constants: dict[str, TensorProto] = {}
        self.types: dict[str, onnx.TypeProto] = {}

    def _declare(self, name: str, kind: onnx.TypeProto) -> str:
        unique, count = name, 1
        while unique in self.types:
            count += 1
            unique = f"{name}_{count}"
        self.types[unique] = kind
        return unique

    def dims(self, value: str) -> list[int | None]:
        """A value's shape."""
        return [dim.dim_value or None for dim in self.types[value].tensor_type.shape.dim]

    def element(self, value: str) -> int:
        """A value's element type."""
        return int(self.types[value].tensor_type.elem_type)

    def input(self, name: str, dims: Dims, element: int = TensorProto.FLOAT16) -> str:
        """A value that the caller gives."""
        self.inputs.append(self._declare(name, helper.make_tensor_type_proto(element, dims)))
        return self.inputs[-1]

    def constant(self, name: str, values: Any, dtype: Any = np.float16) -> str:
        """An initializer."""
        with np.errstate(over="ignore"):
            tensor = numpy_helper.from_array(np.asarray(values, dtype))
        tensor.name = self._declare(
            f"{self.scope}.{name}", helper.make_tensor_type_proto(tensor.data_type, tensor.dims)
        )
        self.constants[tensor.name] = tensor
        return str(tensor.name)

    def indexes(self, name: str, values: Sequence[int | None]) -> str:
        """A list of axes or sizes."""
        if None in values:
            raise Inexpressible
        return self.constant(name, values, np.int64)

    def add(self, op: str, *inputs: str, **attributes: Any) -> str:
        """A standard operator's result."""
        node = helper.make_node(op, inputs, ["result"], **attributes)
        known = {name: self.constants[name] for name in inputs if self.element(name) == TensorProto.INT64}
        try:
            kinds = shape_inference.infer_node_outputs(
                onnx.defs.get_schema(op, OPSET), node, {name: self.types[name] for name in inputs}, known
            )
        except (shape_inference.InferenceError, onnx.checker.ValidationError):
            raise Inexpressible from None
        if "result" not in kinds:
            raise Inexpressible
        return self._append(node, kinds["result"])

    def opaque(self, op: str, inputs: Sequence[str], dims: Dims, element: int, **attributes: Any) -> str:
        """The result of a node of our own domain."""
        node = helper.make_node(op, inputs, ["result"], domain=DOMAIN, **attributes)
        return self._append(node, helper.make_tensor_type_proto(element, dims))

    def _append(self, node: onnx.NodeProto, kind: onnx.TypeProto) -> str:
        node.name = node.output[0] = self._declare(f"{self.scope}.{node.op_type.lower()}", kind)
        self.nodes.append(node)
        return str(node.name)

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """Take back all that the block added, if it turns out to be inexpressible."""
        nodes, inputs, values = len(self.nodes), len(self.inputs), len(self.types)
        try:
            yield
        except Inexpressible:
            del self.nodes[nodes:], self.inputs[inputs:]
            while len(self.types) > values:
                self.constants.pop(self.types.popitem()[0], None)

    def model(self, name: str, outputs: Sequence[str], **facts: Any) -> onnx.ModelProto:
        """The whole model."""

        def described(values: Sequence[str]) -> list[onnx.ValueInfoProto]:
            return [helper.make_value_info(value, self.types[value]) for value in values]

        last = set(outputs)
        inner = described([node.name for node in self.nodes if node.name not in last])
        graph = helper.make_graph(
            self.nodes, name, described(self.inputs), described(outputs), [*self.constants.values()], value_info=inner
        )
        opsets = [helper.make_opsetid("", OPSET)]
        version = helper.find_min_ir_version_for(opsets)
        opsets += [helper.make_opsetid(DOMAIN, 1)] * any(node.domain for node in self.nodes)
        return helper.make_model(graph, opset_imports=opsets, ir_version=version, **facts)
