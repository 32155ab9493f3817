"""Plain programs that benchmarks measure against."""
