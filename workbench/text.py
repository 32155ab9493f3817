"""The released path of `workbench.core.text`."""

from workbench.core.text import *  # noqa: F403
