"""The released path of `workbench.analysis.register_state`."""

from workbench.analysis.register_state import *  # noqa: F403
