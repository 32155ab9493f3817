"""From layers of TOML to a checked `Database`."""
