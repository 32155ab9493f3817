"""Changing a database folder, a revision at a time."""
