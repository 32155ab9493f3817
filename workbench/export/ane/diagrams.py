"""A network as Graphviz or Mermaid text."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from workbench.analysis.ane.layers.model import Layer
from workbench.core.text import count_of, printable
from workbench.render.ane.layers import layer_details, numbers_text, operation_text, shape_text

__all__ = ["dot_lines", "mermaid_lines"]


class _Box(NamedTuple):
    name: str
    lines: list[str]
    is_layer: bool


class _Edge(NamedTuple):
    start: str
    end: str
    label: str


class _Cluster(NamedTuple):
    """What one submission runs."""

    title: str
    boxes: list[_Box]
    edges: list[_Edge]


def _layer_box(layer: Layer) -> _Box:
    activation = layer.operation.activation
    details = [*layer_details(layer), *[activation or "activation ?"] * (activation != "none")]
    work = "MACs ?" if layer.macs is None else count_of(layer.macs, "MAC") if layer.macs else ""
    tasks = f"task{'s' * (len(layer.tasks) > 1)} {numbers_text(layer.tasks)}"
    lines = [f"{layer.number}: {operation_text(layer.operation)}", ", ".join(details), work, tasks, *layer.notes]
    return _Box(f"layer{layer.number}", list(filter(None, lines)), True)


def _cluster(layers: list[Layer], shapes: dict[int, str]) -> _Cluster:
    boxes: dict[str, _Box] = {}
    edges = []
    for layer in layers:
        box = boxes[f"layer{layer.number}"] = _layer_box(layer)
        for source in layer.sources:
            if source.layer is not None:
                name, text = f"layer{source.layer}", f"layer {source.layer}"
            elif source.is_constant:
                name, text = f"constants{layer.number}", "constants"
            elif source.slot is not None:
                name, text = f"input{layer.stream}_{source.slot}", f"input: slot {source.slot}"
            else:
                name, text = f"unknown{layer.number}", "not known"
            boxes.setdefault(name, _Box(name, [text], False))
            shape = shapes.get(source.layer) if source.layer is not None else None
            label = "weights " * (source.role == "weights") + (shape or shape_text(source.shape))
            edges.append(_Edge(name, box.name, label))
        if layer.output is not None:
            name = f"output{layer.stream}_{layer.output}"
            boxes.setdefault(name, _Box(name, [f"output: slot {layer.output}"], False))
            edges.append(_Edge(box.name, name, shapes[layer.number]))
    submission = layers[0].submission
    title = "never submitted" if submission < 0 else f"submission at event {submission}"
    return _Cluster(title, list(boxes.values()), edges)


def _clusters(layers: Sequence[Layer]) -> list[_Cluster]:
    shapes = {layer.number: shape_text(layer.out_shape) for layer in layers}
    return [_cluster(list(group), shapes) for _, group in groupby(layers, lambda layer: layer.stream)]


def _dot_text(*lines: str) -> str:
    escaped = (re.sub(r'[\\"]', r"\\\g<0>", printable(line)).replace("&", "&amp;") for line in lines)
    return '"' + "\\n".join(escaped) + '"'


def dot_lines(layers: Sequence[Layer], title: str) -> Iterator[str]:
    """Graphviz's DOT language."""
    yield "digraph layers {"
    yield f'  label={_dot_text(title)}; labelloc=t; fontname="Helvetica";'
    yield '  node [shape=box, style=rounded, fontname="Helvetica"]; edge [fontname="Helvetica", fontsize=10];'
    clusters = _clusters(layers)
    for number, cluster in enumerate(clusters):
        if len(clusters) > 1:
            yield f"  subgraph cluster_{number} {{ label={_dot_text(cluster.title)};"
        for box in cluster.boxes:
            yield f"  {box.name} [label={_dot_text(*box.lines)}{'' if box.is_layer else ', shape=ellipse'}];"
        yield from (f"  {edge.start} -> {edge.end} [label={_dot_text(edge.label)}];" for edge in cluster.edges)
        yield from ["  }"] * (len(clusters) > 1)
    yield "}"


def _mermaid_text(*lines: str) -> str:
    escaped = (re.sub(r"[^\w ,.:?()-]", lambda match: f"#{ord(match[0])};", printable(line)) for line in lines)
    return '"' + "<br>".join(escaped) + '"'


def mermaid_lines(layers: Sequence[Layer], title: str) -> Iterator[str]:
    """A Mermaid flowchart."""
    yield "flowchart TD"
    yield f"  %% {_mermaid_text(title)}"
    clusters = _clusters(layers)
    for number, cluster in enumerate(clusters):
        if len(clusters) > 1:
            yield f"  subgraph submission{number} [{_mermaid_text(cluster.title)}]"
        for box in cluster.boxes:
            label = f"[{_mermaid_text(*box.lines)}]"
            yield f"  {box.name}{label if box.is_layer else f'({label})'}"
        yield from (f"  {edge.start} -->|{_mermaid_text(edge.label)}| {edge.end}" for edge in cluster.edges)
        yield from ["  end"] * (len(clusters) > 1)
