"""`Run`, `Runs`, `Diff` and the public functions. Heavy libraries are imported on use."""
