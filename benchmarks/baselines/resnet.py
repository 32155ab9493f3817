"""ResNet-50 v1.5 in plain NumPy, from its published architecture, with TensorFlow's `SAME` padding.

As a script: resnet.py WEIGHTS.npz IMAGE.npy OUT.npy. It imports nothing of the workbench.
"""

import sys
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

Array = NDArray[Any]


class Node(NamedTuple):
    """A layer. `shape` is that of a convolution's weights."""

    name: str
    op: str
    inputs: tuple[str, ...]
    shape: tuple[int, ...] = ()
    stride: int = 1
    relu: bool = False


def architecture() -> Iterator[Node]:
    """The 72 layers, each after its inputs."""
    yield Node("conv1", "conv", ("image",), (64, 3, 7, 7), 2, True)
    yield Node("maxpool", "max_pool", ("conv1",))
    last, channels = "maxpool", 64
    for stage, (blocks, width) in enumerate(((3, 64), (4, 128), (6, 256), (3, 512)), 1):
        for block in range(blocks):
            name, stride, skip = f"layer{stage}.{block}", 2 if stage > 1 and not block else 1, last
            yield Node(f"{name}.conv1", "conv", (last,), (width, channels, 1, 1), 1, True)
            yield Node(f"{name}.conv2", "conv", (f"{name}.conv1",), (width, width, 3, 3), stride, True)
            yield Node(f"{name}.conv3", "conv", (f"{name}.conv2",), (4 * width, width, 1, 1))
            if not block:
                skip = f"{name}.downsample"
                yield Node(skip, "conv", (last,), (4 * width, channels, 1, 1), stride)
            last, channels = f"{name}.add", 4 * width
            yield Node(last, "add", (f"{name}.conv3", skip), relu=True)
    yield Node("avgpool", "mean", (last,))
    yield Node("fc", "conv", ("avgpool",), (1000, 2048, 1, 1))


def random_weights(seed: int = 0) -> dict[str, Array]:
    """Weights that keep every layer's values near 1."""
    rng, arrays = np.random.default_rng(seed), {}
    for node in architecture():
        if node.shape:
            gain = 2 if node.relu else 0.1 if node.name.endswith("conv3") else 1
            weights = rng.standard_normal(node.shape, np.float32) * np.float32(gain / np.prod(node.shape[1:])) ** 0.5
            arrays[f"{node.name}.weights"] = weights.astype(np.float16)
            arrays[f"{node.name}.bias"] = rng.normal(0, 0.1, node.shape[0]).astype(np.float16)
    return arrays


def _windows(x: Array, size: int, stride: int, fill: float) -> Array:
    total = max((-(-x.shape[1] // stride) - 1) * stride + size - x.shape[1], 0)
    if total:
        x = np.pad(x, [(0, 0), *[(total // 2, total - total // 2)] * 2], constant_values=fill)
    return sliding_window_view(x, (1, size, size))[:, ::stride, ::stride, 0].transpose(0, 3, 4, 1, 2)


def forward(weights: Mapping[str, Array], image: Array) -> Array:
    """The 1000 logits of a 3x224x224 image, in float32."""
    values = {"image": image.reshape(3, 224, 224).astype(np.float32)}
    for node in architecture():
        x = values[node.inputs[0]]
        if node.op == "conv":
            taps = _windows(x, node.shape[2], node.stride, 0)
            matrix = weights[f"{node.name}.weights"].astype(np.float32).reshape(node.shape[0], -1)
            x = (matrix @ taps.reshape(matrix.shape[1], -1)).reshape(-1, *taps.shape[3:])
            x += weights[f"{node.name}.bias"].astype(np.float32)[:, None, None]
        elif node.op == "max_pool":
            x = np.ascontiguousarray(_windows(x, 3, 2, -np.inf)).max((1, 2))
        else:
            x = x + values[node.inputs[1]] if node.op == "add" else x.mean((1, 2), keepdims=True)
        values[node.name] = np.maximum(x, 0, out=x) if node.relu else x
    return values["fc"].ravel()


if __name__ == "__main__":
    np.save(sys.argv[3], forward(np.load(sys.argv[1]), np.load(sys.argv[2])))
