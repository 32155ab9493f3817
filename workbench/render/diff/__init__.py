"""A diff or a matrix as a report."""
