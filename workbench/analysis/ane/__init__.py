"""What the Neural Engine's tasks compute and move."""
