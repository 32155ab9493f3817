"""The ways in which a guest hands work to the engine."""

from __future__ import annotations

from tracers.hook.ane.direct import DirectPath
from tracers.hook.ane.engine import Engine
from tracers.hook.ane.firmware import FirmwarePath

__all__ = ["paths_of"]


def paths_of(engine: Engine) -> list[DirectPath | FirmwarePath]:
    """Those for which the database has the registers on this engine's chip."""
    return [path(engine) for path in (DirectPath, FirmwarePath) if path.exists_on(engine.profile)]
