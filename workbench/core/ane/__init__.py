"""The Neural Engine's tasks in a run."""
