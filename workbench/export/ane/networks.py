"""Writing a run's layers as a graph."""

from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import TextIO

from captures.errors import InputError
from workbench.analysis.ane.layers.graph import find_layers
from workbench.analysis.ane.layers.model import Layer
from workbench.core.run import RunData
from workbench.export.ane.diagrams import dot_lines, mermaid_lines
from workbench.render.overview import headline
from workbench.tables.selection import Selection

__all__ = ["DIAGRAMS", "GRAPH_FORMATS", "chosen_layers", "write_diagram", "write_onnx"]

DIAGRAMS = {"dot": dot_lines, "mermaid": mermaid_lines}
GRAPH_FORMATS = (*DIAGRAMS, "onnx")
_LARGEST_MODEL = (1 << 31) - 1


def chosen_layers(run: RunData, where: str | None) -> list[Layer]:
    """The layers that match a filter."""
    if not len(run.task_set):
        raise InputError("it holds no task descriptors, so it has no layers", run.name)
    layers = find_layers(run).layers
    if not where:
        return layers
    return [
        layers[number] for number in Selection([run], "layers", ["layer"], where).reader().read_all()[0].to_pylist()
    ]


def _graph(runs: Sequence[RunData], where: str | None) -> tuple[list[Layer], str]:
    if len(runs) > 1:
        raise InputError("a graph is of one run; give one file")
    if not (layers := chosen_layers(runs[0], where)):
        raise InputError("no layer matches the filter", runs[0].name)
    return layers, f"{Path(runs[0].name).name}: {headline(runs[0])}"


def write_diagram(runs: Sequence[RunData], where: str | None, stream: TextIO, format: str) -> int:
    """Write Graphviz or Mermaid text, and return how many layers it has."""
    layers, title = _graph(runs, where)
    stream.writelines(f"{line}\n" for line in DIAGRAMS[format](layers, title))
    return len(layers)


def write_onnx(runs: Sequence[RunData], where: str | None, path: Path) -> int:
    """Write an ONNX model, and return how many layers it has."""
    if not find_spec("onnx"):
        raise InputError("writing ONNX needs the onnx package: pip install 'mmio-workbench[onnx]'")
    from workbench.export.ane.onnx_model import onnx_model

    layers, title = _graph(runs, where)
    model = onnx_model(runs[0], layers, title)
    if sum(len(tensor.raw_data) for tensor in model.graph.initializer) > _LARGEST_MODEL:
        raise InputError("its weights are past ONNX's limit of 2 GiB; choose fewer layers with --where", runs[0].name)
    path.write_bytes(model.SerializeToString())
    return len(layers)
