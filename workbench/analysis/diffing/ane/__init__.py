"""Comparing the Neural Engine's tasks."""
