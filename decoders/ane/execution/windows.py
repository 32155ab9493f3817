"""Convolution and pooling: a window that slides over rows and columns."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from decoders.ane.activation import Floats

__all__ = ["Window", "convolve", "pool"]

_UNFOLDED_ELEMENTS = 1 << 23


class Window(NamedTuple):
    """Each pair is rows, then columns. The padding after the input is as much as the output needs."""

    size: tuple[int, int]
    stride: tuple[int, int]
    padding: tuple[int, int]
    output: tuple[int, int]

    def pads(self, shape: tuple[int, ...]) -> list[tuple[int, int]]:
        """The padding before and after the last two axes of an input."""
        return [
            (before, max((output - 1) * stride + size - before - length, 0))
            for length, size, stride, before, output in zip(shape[-2:], *self, strict=True)
        ]

    def over(self, x: Floats, fill: float) -> Floats:
        """A view with two more axes: each output position's rows and columns."""
        if np.any(pads := self.pads(x.shape)):
            x = np.pad(x, [(0, 0)] * (x.ndim - 2) + pads, constant_values=fill)
        rows, columns = (slice(0, count * step, step) for count, step in zip(self.output, self.stride, strict=True))
        return sliding_window_view(x, self.size, (-2, -1))[..., rows, columns, :, :]


def convolve(x: Floats, weights: Floats, window: Window) -> Floats:
    """`x` is groups, channels, depth, height, width. Fewer channels in `weights` divide each group further."""
    outputs, inputs = weights.shape[:2]
    groups, depth = x.shape[0] * x.shape[1] // inputs, x.shape[2]
    taps = window.over(x.reshape(groups, inputs, *x.shape[2:]), 0).transpose(0, 1, 5, 6, 2, 3, 4)
    matrices = weights.astype(np.float32).reshape(groups, outputs // groups, -1)
    result = np.empty((groups, outputs // groups, depth, *window.output), np.float32)
    band = max(_UNFOLDED_ELEMENTS // taps[..., 0, :].size, 1)
    for top in range(0, window.output[0], band):
        part = result[..., top : top + band, :]
        part[...] = (matrices @ taps[..., top : top + band, :].reshape(groups, matrices.shape[2], -1)).reshape(
            part.shape
        )
    return result.reshape(x.shape[0], -1, depth, *window.output)


def pool(x: Floats, window: Window, combine: np.ufunc, fill: float) -> Floats:
    """Combine each window's elements."""
    taps = window.over(x, fill)
    result = np.full(taps.shape[:-2], fill, np.float32)
    for row, column in np.ndindex(window.size):
        combine(result, taps[..., row, column], out=result)
    return result
