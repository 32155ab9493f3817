"""The released path of `decoders.ane.hwx`."""

from decoders.ane.hwx import *  # noqa: F403
