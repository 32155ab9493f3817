"""Remembering pieces of text, since a long listing says the same few things again and again."""

from collections.abc import Callable
from typing import TypeVar

__all__ = ["Memo"]

Key = TypeVar("Key")


class Memo(dict[Key, str]):
    """`memo[key]` is `make(key)`. Unlike `lru_cache`, a hit through `map` or a subscript makes no call."""

    def __init__(self, make: Callable[[Key], str], most: int = 1024) -> None:
        self._make, self._most = make, most

    def __missing__(self, key: Key) -> str:
        if len(self) >= self._most:
            self.clear()
        text = self[key] = self._make(key)
        return text
