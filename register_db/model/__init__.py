"""What the database holds, and one chip's view of it."""
