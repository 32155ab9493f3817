"""Register accesses: the address map, and which chip a trace is of."""
