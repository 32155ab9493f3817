"""Numbers for people: `exact` where there is room, and otherwise rounded, with a unit."""

from collections.abc import Sequence

__all__ = ["count_text", "duration_text", "ratio_text", "size_text"]


def _rounded(value: int, units: Sequence[str], digits: int) -> str:
    """Each unit is a thousand times the one before."""
    power = sum(value >= 1000**power for power in range(1, len(units)))
    return f"{value / 1000**power:.{digits}g}{units[power]}"


def count_text(count: int, exact: bool = True) -> str:
    """Such as `9,437,184` or `9.437M`."""
    return f"{count:,}" if exact or count < 10_000 else _rounded(count, ("", "k", "M", "G", "T"), 4)


def duration_text(nanoseconds: int, exact: bool = False) -> str:
    """Such as `1,250.0 us` or `1.25 ms`."""
    return f"{nanoseconds / 1000:,.1f} us" if exact else _rounded(nanoseconds, (" ns", " µs", " ms", " s"), 4)


def size_text(size: int) -> str:
    """Such as `1.25 MB`."""
    return _rounded(size, (" B", " kB", " MB", " GB"), 3)


def ratio_text(ratio: float) -> str:
    """Such as `1,024`, `4.5` or `0.25`."""
    return f"{ratio:,.{0 if ratio >= 100 else 1 if ratio >= 1 else 2}f}"
