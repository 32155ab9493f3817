"""What the views show of the Neural Engine's tasks."""
