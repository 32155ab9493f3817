"""The parts of a diff's report that are about the Neural Engine's programs."""
