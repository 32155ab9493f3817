"""The released path of `tracers.simulated.ane.network`."""

from tracers.simulated.ane.network import *  # noqa: F403
