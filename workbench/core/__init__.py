"""A loaded run's data, and loading it."""
