"""What the hook is told of the Neural Engine."""
