"""One run, as scripts see it."""

from collections.abc import Sequence
from typing import Any

from tracers.logs import Patterns
from workbench.api.tables import Tables
from workbench.core.loading import DbArgument, PathArgument, open_run, warn_of_notices
from workbench.core.run import RunData

__all__ = ["Run", "load"]


class Run(RunData, Tables):
    """One run. Names come from `db` each time that a table is asked for. Use `workbench.load` to make one."""

    def _members(self) -> Sequence[RunData]:
        return [self]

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
