"""What loading knows of the Neural Engine."""
