"""The views of the Neural Engine's tasks."""
