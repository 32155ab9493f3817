"""How long work reports its progress."""

from collections.abc import Callable

__all__ = ["Progress"]

Progress = Callable[[int, int | None], object]
"""Hears how much is done, and of how much if that is known."""
