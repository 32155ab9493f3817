"""The Neural Engine's tasks and their dataflow in words."""
