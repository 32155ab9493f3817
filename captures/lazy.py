"""Arrow, imported on first use: it takes longer to import than a command on a small program takes to run.

A module that such a command reaches says `from captures.lazy import pa`, and uses it only inside functions.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__all__ = ["pa", "pc"]


class _LazyModule:
    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> Any:
        if attribute.startswith("__"):
            raise AttributeError(attribute)
        value = vars(self)[attribute] = getattr(import_module(self._name), attribute)
        return value


if TYPE_CHECKING:
    import pyarrow as pa
    import pyarrow.compute as pc
else:
    pa, pc = _LazyModule("pyarrow"), _LazyModule("pyarrow.compute")
