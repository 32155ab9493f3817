"""One run, as scripts see it."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from workbench.api.tables import Tables
from workbench.core.loading import DbArgument, Notice, PathArgument, open_run, warn_of_notices
from workbench.core.run import RunData

if TYPE_CHECKING:
    from decoders.ane.activation import ActivationTable, Floats
    from tracers.logs import Patterns

__all__ = ["Run", "load"]


class Run(RunData, Tables):
    """One run. Names come from `db` each time that a table is asked for. Use `workbench.load` to make one."""

    def _members(self) -> Sequence[RunData]:
        return [self]

    def weights(self, layer: int) -> Floats:
        """A layer's dense fp16 weights: out channels, in channels, height, width. All zeros give a `Notice`."""
        from workbench.analysis.ane.weights import LayerWeights, layer_numbered

        weights = LayerWeights(self, layer_numbered(self, layer)).read().weights
        if not weights.any():
            warnings.warn(f"{self.name}: the weights of layer {layer} are all zeros", Notice, stacklevel=2)
        return weights

    def biases(self, layer: int) -> Floats | None:
        """The bias of each of a convolution's output channels, if it adds any."""
        from workbench.analysis.ane.weights import LayerWeights, layer_numbered

        return LayerWeights(self, layer_numbered(self, layer)).read().bias

    def activation_table(self, task: int) -> ActivationTable | None:
        """A task's activation table, if it uses one. Calling it on an array evaluates it."""
        from workbench.analysis.ane.weights import table_of

        return table_of(self, task)

    def _repr_html_(self) -> str:
        from workbench.render.jupyter import run_html

        return run_html(self)


def load(
    path: PathArgument,
    chip: str | None = None,
    db: DbArgument = None,
    *,
    partial: bool = False,
    maps: Sequence[Any] = (),
    pattern: Patterns = None,
) -> Run:
    """Load a capture, a log, an `.hwx`, an `.anec` or a bare task stream. Its notices come as `Notice` warnings.

    `partial` reads what it can of a damaged program. `maps` ties a log's virtual addresses to devices.
    `pattern` reads a tool's own lines, as `mmio import --pattern` does.
    """
    run = Run.of(open_run(path, chip, db, partial=partial, maps=maps, pattern=pattern))
    warn_of_notices([run], stacklevel=3)
    return run
