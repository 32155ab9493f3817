"""Activation tables: decoding one, evaluating it, and finding the function that it stands for.

The layout was fitted to the tables in eiln's dumps and tinygrad's `sigmoid.hwx`: see docs/reference/neural-engine.md.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from captures.errors import InputError
from decoders.ane.operands.kernels import TABLE_BYTES

__all__ = ["FUNCTIONS", "TABLE_BYTES", "ActivationTable", "Fit", "Floats", "decode_table", "fit_table"]

Floats = NDArray[np.floating[Any]]

_LAST_SAMPLE = 32
_LINES_ONLY = 64
_ZERO_AT = {0: 0, 1: 16, 2: 32}
"""The plain modes, each with the sample that stands at x = 0."""
_FRACTION, _WHOLE, _ROOT, _INVERSE_ROOT, _INVERSE, _LOG, _POWER = 3, 4, 5, 6, 7, 9, 10
_MODES = {*_ZERO_AT, _FRACTION, _WHOLE, _ROOT, _INVERSE_ROOT, _INVERSE, _LOG, _POWER}
_AS_GIVEN, _ODD, _POSITIVE = 0, 3, 6
# The coarsest table seen, selu's, is off by 0.012. The closest two functions, sigmoid and hardsigmoid, differ by 0.069.
_WORST_FIT = 0.02


@dataclass(frozen=True)
class ActivationTable:
    """A piecewise linear function. Calling it on an array evaluates it, in float32."""

    limits: tuple[float, ...]
    outside: tuple[float, ...]
    """The outputs at or beyond the two limits."""
    samples: tuple[float, ...]
    left: tuple[float, ...]
    """Slope and intercept, left of the samples."""
    right: tuple[float, ...]
    spacing_log2: int
    """Samples are 2 ** -spacing_log2 apart."""
    mode: int
    sign_rule: int

    def __call__(self, inputs: ArrayLike) -> Floats:
        given = np.asarray(inputs, np.float32)
        x = np.abs(given) if self.sign_rule == _ODD else given
        with np.errstate(all="ignore"):
            y = np.where(x >= self.limits[1], np.float32(self.outside[1]), self._between_limits(x))
            y = np.where(x <= self.limits[0], np.float32(self.outside[0]), y)
        if self.sign_rule == _ODD:
            y = np.where(np.signbit(given), -y, y)
        return np.where(given < 0, np.float32(0), y) if self.sign_rule == _POSITIVE else y

    @property
    def span(self) -> tuple[float, float]:
        """The inputs over which its shape shows."""
        low, high = -4.0, 4.0
        if self.mode in _ZERO_AT and self.spacing_log2 != _LINES_ONLY:
            step = 2.0**-self.spacing_log2
            low, high = -_ZERO_AT[self.mode] * step, (_LAST_SAMPLE - _ZERO_AT[self.mode]) * step
        elif self.mode in _ZERO_AT:
            high = max([3.0, *(abs(limit) for limit in self.limits if math.isfinite(limit))]) * 4 / 3
        reach = max(-low, high)
        return (0.0 if self.sign_rule == _POSITIVE else -reach), reach

    def _between_limits(self, x: Floats) -> Floats:
        if self.mode in (_FRACTION, _WHOLE):
            return np.asarray(np.modf(x)[self.mode == _WHOLE])
        if self.mode == _POWER:
            whole = np.floor(x)
            return np.asarray(self._sample(x - whole) * np.exp2(whole))
        if self.mode in _ZERO_AT:
            return self._samples_or_lines(x)
        mantissa, exponent = np.frexp(x)
        if self.mode == _LOG:
            return np.asarray(self._sample(mantissa - 0.5) + exponent.astype(np.float32))
        if self.mode == _INVERSE:
            return np.asarray(np.ldexp(self._sample(mantissa - 0.5), -exponent))
        half = exponent >> 1
        root = self._sample(np.ldexp(mantissa, exponent & 1))
        return np.asarray(np.ldexp(root, half if self.mode == _ROOT else -half))

    def _samples_or_lines(self, x: Floats) -> Floats:
        left, right = (np.float32(slope) * x + np.float32(at_zero) for slope, at_zero in (self.left, self.right))
        if self.spacing_log2 == _LINES_ONLY:
            return np.where(x > 0, right, left)  # zero is on the left, or the step in ceil would round whole numbers up
        step = 2.0**-self.spacing_log2
        along = x + np.float32(_ZERO_AT[self.mode] * step)
        return np.where(along < 0, left, np.where(along > _LAST_SAMPLE * step, right, self._sample(along)))

    def _sample(self, along: Floats) -> Floats:
        places = np.arange(_LAST_SAMPLE + 1) * 2.0**-self.spacing_log2
        return np.asarray(np.interp(along, places, self.samples), np.float32)


def decode_table(data: bytes) -> ActivationTable:
    """The table in 128 bytes. One with a setting that no known table has is refused."""
    if len(data) != TABLE_BYTES:
        raise InputError(f"an activation table has {TABLE_BYTES} bytes, not {len(data):,}")
    numbers, words = tuple(np.frombuffer(data, "<f2").tolist()), np.frombuffer(data, "<i2").tolist()
    spacing, mode, sign_rule = words[41], words[42] & 31, (words[42] & 0xFFFF) >> 5
    unknown = {
        f"mode {mode}": mode not in _MODES,
        f"sign rule {sign_rule}": sign_rule not in (_AS_GIVEN, _ODD, _POSITIVE),
        f"spacing {spacing}": abs(spacing) > 24 and not (spacing == _LINES_ONLY and mode in _ZERO_AT),
        "use of the halfwords from 43": any(words[43:]),
        "NaN": any(map(math.isnan, numbers[:41])),
    }
    for what, found in unknown.items():
        if found:
            raise InputError(f"the activation table's {what} is not modelled")
    parts = (numbers[0:2], numbers[2:4], numbers[4:37], numbers[37:39], numbers[39:41])
    return ActivationTable(*parts, spacing, mode, sign_rule)


def _erf(x: Floats) -> Floats:
    return np.asarray(np.vectorize(math.erf, otypes=[x.dtype])(x))


def _elu(x: Floats, alpha: float = 1.0) -> Floats:
    return np.where(x > 0, x, alpha * np.expm1(x))


FUNCTIONS: dict[str, Callable[[Floats], Floats]] = {
    "identity": lambda x: x,
    "relu": lambda x: np.maximum(x, 0),
    "relu6": lambda x: np.clip(x, 0, 6),
    "hardtanh": lambda x: np.clip(x, -1, 1),
    "sigmoid": lambda x: np.tanh(x / 2) / 2 + 0.5,
    "centred_sigmoid": lambda x: np.tanh(x / 2) / 2,
    "hardsigmoid": lambda x: np.clip(x / 6 + 0.5, 0, 1),
    "tanh": np.tanh,
    "erf": _erf,
    "atan": np.arctan,
    "gelu": lambda x: x * (1 + _erf(x / 2**0.5)) / 2,
    "silu": lambda x: x * (np.tanh(x / 2) + 1) / 2,
    "hardswish": lambda x: x * np.clip(x / 6 + 0.5, 0, 1),
    "elu": _elu,
    "selu": lambda x: 1.0507009873554805 * _elu(x, 1.6732632423543772),
    "softplus": lambda x: np.logaddexp(x, 0),
    "softsign": lambda x: x / (1 + np.abs(x)),
    "exp2": np.exp2,
    "exp": np.exp,
    "log2": np.log2,
    "log": np.log,
    "sqrt": np.sqrt,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "reciprocal": lambda x: 1 / x,
    "abs": np.abs,
    "sign": np.sign,
    "step": lambda x: (x > 0).astype(x.dtype),
    "frac": lambda x: np.modf(x)[0],
    "trunc": np.trunc,
}
"""The functions that a table may be named for."""


class Fit(NamedTuple):
    """The function that a table stands for."""

    name: str
    error: float
    """The worst over all fp16 inputs: absolute where the function is within 1 of zero, and relative elsewhere."""
    parameters: str = ""

    def __str__(self) -> str:
        return f"{self.name}{self.parameters} ({f'error {self.error:.2g}' if self.error else 'exact'})"


@cache
def _inputs() -> Floats:
    every = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    return np.asarray(every[np.isfinite(every)], np.float32)


def _error(table: ActivationTable, function: Callable[[Floats], Floats], inputs: Floats) -> float:
    with np.errstate(all="ignore"):
        wanted = function(inputs)
        errors = np.abs(table(inputs) - wanted) / np.maximum(np.abs(wanted), 1)
    # The function counts only where it is defined and fp16 can hold it.
    counted = errors[np.abs(wanted) <= np.finfo(np.float16).max]
    return float(counted.max()) if counted.size else math.inf


@lru_cache(maxsize=1024)
def fit_table(table: ActivationTable) -> Fit | None:
    """The known function that is closest to a table, if it is within 0.02 of it everywhere."""
    slope, (low, high) = table.left[0], table.limits
    candidates = [(name, "", function) for name, function in FUNCTIONS.items()]
    if table.spacing_log2 == _LINES_ONLY:
        candidates.append(("leaky_relu", f" with slope {slope:.3g}", lambda x: np.where(x < 0, slope * x, x)))
        candidates.append(("clamp", f" to {low:g} .. {high:g}", lambda x: np.clip(x, low, high)))
    few = _inputs()[::251]
    fits = [
        Fit(name, _error(table, function, _inputs()), parameters)
        for name, parameters, function in candidates
        if _error(table, function, few) <= _WORST_FIT
    ]
    return min((fit for fit in fits if fit.error <= _WORST_FIT), key=lambda fit: fit.error, default=None)
