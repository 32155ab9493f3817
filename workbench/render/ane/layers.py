"""Layers in words, and the listing of `mmio layers`."""

from collections.abc import Iterator, Sequence
from math import prod

from workbench.analysis.ane.layers.model import Layer, Operation, Shape, Slice, Source
from workbench.analysis.ane.layers.table import pair_text
from workbench.core.text import count_of, number_spans, printable
from workbench.render.columns import aligned
from workbench.render.figures import count_text
from workbench.render.graph_lanes import Lanes

__all__ = [
    *("HEADINGS", "TO_RIGHT", "lanes_of", "layer_cells", "layer_details", "layer_lines", "layer_summary"),
    *("macs_total_text", "numbers_text", "operation_text", "shape_text", "slice_text", "source_text"),
]

HEADINGS = ("layer", "op", "input", "output", "activation", "MACs", "from", "tasks", "")
TO_RIGHT = (True, False, False, False, False, True, False, False, False)


def shape_text(shape: Shape | None) -> str:
    """Such as `64x56x56`, or `?`."""
    return str(shape or "?")


def numbers_text(numbers: Sequence[int]) -> str:
    """Such as `3,7-9`."""
    return ",".join(number_spans(numbers))


def _steps(pair: tuple[int, int]) -> str | None:
    return str(pair[0]) if pair[0] == pair[1] else pair_text(pair)


def operation_text(operation: Operation) -> str:
    """Such as `conv 3x3 stride 2`."""
    words = [operation.op]
    if operation.kernel and operation.op not in ("linear", "matmul", "upsample") and not operation.axes:
        words.append(f"{pair_text(operation.kernel)}")
    if operation.stride not in (None, (1, 1)):
        words.append(f"stride {_steps(operation.stride or (1, 1))}")
    if operation.upsample != (1, 1):
        words.append(f"by {_steps(operation.upsample)}")
    return " ".join(words)


def layer_details(layer: Layer) -> list[str]:
    """What else identifies a layer, such as `pad 1` and `bias`."""
    does = layer.operation
    shapes = {source.shape for source in layer.sources if source.role in ("input", "input2") and source.shape}
    reals = {"input scale": (does.pre_scale, 1), "scale": (does.scale, 1), "shift": (does.shift, 0)}
    reals["epsilon"] = does.epsilon, 0
    is_broadcast = len(set(map(prod, shapes))) > 1 and does.op not in ("concat", "gain_offset")
    details = {
        f"over {' '.join(does.axes)}": does.axes and does.op != "concat",
        f"along {' '.join(does.axes)}": does.op == "concat",
        f"pad {_steps(does.padding or (0, 0))}": does.padding and any(does.padding),
        "depthwise": does.depthwise and does.op != "upsample",
        f"{does.groups} groups": (does.groups or 1) > 1 and not does.depthwise,
        "bias": does.bias,
        f"broadcast {min(shapes, key=prod, default='')}": is_broadcast,
        "offset subtracted": does.subtracts_offset,
        "transposed": does.transpose and does.op != "transpose",
        "input transposed": does.transpose_first[0],
        "second input transposed": does.transpose_first[1],
        "relu on input": does.relu_first[0],
        "relu on second input": does.relu_first[1],
        **{
            f"{name} {'?' if value is None else f'{value:.4g}'}": value != usual
            for name, (value, usual) in reals.items()
        },
        f"{does.element or '?'} to {does.out_element or '?'}": does.element != does.out_element,
        f"{does.element or 'element type ?'}": does.element == does.out_element != "fp16",
        count_of(len(layer.slices), "slice"): len(layer.slices) > 1 and does.op != "concat",
    }
    return [text for text, applies in details.items() if applies]


def _activation_text(operation: Operation) -> str:
    return "" if operation.activation == "none" else operation.activation or "?"


def layer_summary(layer: Layer) -> str:
    """Such as `conv 3x3 stride 2  128x56x56 -> 128x28x28  relu`."""
    shapes = f"{shape_text(layer.in_shape)} -> {shape_text(layer.out_shape)}"
    return "  ".join(filter(None, [operation_text(layer.operation), shapes, _activation_text(layer.operation)]))


def slice_text(part: Slice, whole: Shape | None) -> str:
    """Such as `channels 192-255`."""
    spans = zip(Shape._fields, part.offset, part.shape or (), whole or (), strict=False)
    return ", ".join(f"{axis} {numbers_text(range(at, at + size))}" for axis, at, size, full in spans if size != full)


def source_text(source: Source) -> str:
    """A layer's number, `slot 4` for one of the program's inputs, `constants`, or `?`."""
    if source.is_constant:
        return "constants"
    return str(source.layer) if source.layer is not None else "?" if source.slot is None else f"slot {source.slot}"


def layer_cells(layer: Layer, exact: bool = True) -> list[str]:
    """What stands under `HEADINGS`."""
    output = [] if layer.output is None else [f"to slot {layer.output}"]
    return [
        str(layer.number),
        printable(operation_text(layer.operation)),
        shape_text(layer.in_shape),
        shape_text(layer.out_shape),
        printable(_activation_text(layer.operation)),
        "?" if layer.macs is None else count_text(layer.macs, exact) if layer.macs else "-",
        ",".join(dict.fromkeys(map(source_text, layer.sources))),
        numbers_text(layer.tasks),
        printable(", ".join([*layer_details(layer), *output])),
    ]


def lanes_of(layers: Sequence[Layer], is_ascii: bool = False) -> Lanes:
    """The edges among some layers."""
    rows = {layer.number: row for row, layer in enumerate(layers)}
    return Lanes([[rows[number] for number in layer.inputs if number in rows] for layer in layers], is_ascii)


def macs_total_text(layers: Sequence[Layer]) -> str:
    """Such as `1,024 MACs`. It says so if some aren't known."""
    total = count_of(sum(layer.macs or 0 for layer in layers), "MAC")
    unknown = sum(layer.macs is None for layer in layers)
    return f"at least {total}; those of {count_of(unknown, 'layer')} are not known" if unknown else total


def layer_lines(layers: Sequence[Layer], is_ascii: bool = False) -> Iterator[str]:
    """The graph with a row for each layer, a heading for each submission, the total, and what isn't known."""
    lanes = lanes_of(layers, is_ascii)
    rows = [["", *HEADINGS], *([lanes.draw(row), *layer_cells(layer)] for row, layer in enumerate(layers))]
    lines = aligned(rows, (False, *TO_RIGHT), widest=32)
    yield next(lines)
    is_many = layers[0].stream != layers[-1].stream
    for at, (layer, line) in enumerate(zip(layers, lines, strict=True)):
        if is_many and (not at or layer.stream != layers[at - 1].stream):
            yield "never submitted:" if layer.submission < 0 else f"submission at event {layer.submission}:"
        yield line
    yield ""
    tasks = count_of(sum(len(layer.tasks) for layer in layers), "task")
    yield f"{count_of(len(layers), 'layer')} in {tasks}: {macs_total_text(layers)}."
    noted: dict[str, list[int]] = {}
    for layer in layers:
        for note in layer.notes:
            noted.setdefault(note, []).append(layer.number)
    for note, numbers in noted.items():
        yield f"Layer {numbers_text(numbers)}: {note}."
