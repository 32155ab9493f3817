"""Inference: the bits that encode each label of a set of samples."""

__all__ = ["MAX_CHANCE"]

MAX_CHANCE = 0.001
