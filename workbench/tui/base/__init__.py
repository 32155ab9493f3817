"""What all of the TUI stands on: colours, keys, the status message and background work."""
