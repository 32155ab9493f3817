"""Simulated drivers of the Neural Engine, and a network for them to run."""
