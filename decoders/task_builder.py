"""The released path of `decoders.ane.task_builder`."""

from decoders.ane.task_builder import *  # noqa: F403
