"""What is worked out from runs, as data."""
