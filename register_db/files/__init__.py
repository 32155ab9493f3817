"""A database folder on disk, and the TOML in it."""
